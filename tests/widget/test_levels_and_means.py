"""A curve for each level of a second predictor, and means with bars. All data are simulated."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.workbench import answers
from nlwidgets.workbench.drawing import draw
from tests.data.plates import REPS, SETS, inhibited, wide_plate
from tests.widget.pages import ask, control, controls, drawn, page_of, send, type_in

RATES = inhibited()
TWO_ENZYMES = pd.concat(
    [RATES.assign(enzyme="a"), inhibited((0, 5), 9).assign(enzyme="b")], ignore_index=True
)


def fitted(data=RATES, model="competitive_inhibition", **keywords):
    w = nl.CurveFitter(data, "s", "v", model, **keywords)
    w.fit()
    w.bench.jobs.wait()
    return w


def assert_curves_are_at(w, settings):
    draw(w.bench)
    w.bench.jobs.wait()
    drawing = draw(w.bench)
    assert len(drawing.lines) == len(drawing.bands) == len(settings)
    inside = (drawing.grid > 0.5) & (drawing.grid < 32)
    for line, band, at in zip(drawing.lines, drawing.bands, settings, strict=True):
        expected = w.result.predict(pd.DataFrame({"s": drawing.grid[inside], **at}))
        assert line.y[inside] == pytest.approx(expected["fit"].to_numpy())
        assert band.y[1, inside] == pytest.approx(expected["upper"].to_numpy())
    return drawing


def test_each_level_has_a_curve_and_a_band_in_the_colour_of_its_points():
    w = fitted()
    drawing = assert_curves_are_at(w, [{"i": at} for at in (0, 2, 5, 15)])
    keys = [key.text for key in drawing.legend if key.kind == "group"]
    assert keys == ["i = 0", "i = 2", "i = 5", "i = 15"]
    for line, level in zip(drawing.lines, (0, 2, 5, 15), strict=True):
        assert ((drawing.points.shade == line.color) == (RATES.i == level)).all()
    type_in(w, "i held at", "3")
    assert_curves_are_at(w, [{"i": 3}])
    type_in(w, "i held at", "")
    send(w, "set_rows", rows=np.flatnonzero(RATES.i == 2).tolist(), exclude=True)
    assert_curves_are_at(w, [{"i": at} for at in (0, 5, 15)])


def test_a_group_has_curves_only_at_its_own_levels():
    w = fitted(TWO_ENZYMES, by={"km": "enzyme"})
    cells = TWO_ENZYMES[["enzyme", "i"]].drop_duplicates().to_dict("records")
    assert [line.color for line in assert_curves_are_at(w, cells).lines] == list(range(6))
    ask(w, tab="predict", at_x="4", at_y="30")
    ys, xs = answers.y_at_x(w.bench), answers.x_at_y(w.bench)
    assert list(ys.index[-2:]) == ["b, 4, i = 0", "b, 4, i = 5"]
    assert ys["estimate"].to_numpy() == pytest.approx(
        w.result.predict(pd.DataFrame(cells).assign(s=4))["fit"].to_numpy()
    )
    assert len(xs) == 6
    assert xs.loc[("b", "i = 5"), "estimate"] == pytest.approx(
        w.result.inverse(30, at={"i": 5}).loc["b", "estimate"]
    )


def test_a_predictor_that_is_constant_in_each_group_takes_that_groups_value():
    w = fitted(RATES.assign(tube=RATES.i.map("t{:02}".format)), by={"vmax": "tube"})
    assert_curves_are_at(w, [{"i": at, "tube": f"t{at:02}"} for at in (0, 2, 5, 15)])


def test_a_predictor_with_many_values_is_held_at_its_median():
    spread = RATES.assign(i=RATES.i + np.linspace(0, 0.1, len(RATES)))
    assert_curves_are_at(fitted(spread, "vmax*x/(km*(1 + i/ki) + x)"), [{"i": spread.i.median()}])


@pytest.mark.parametrize(("bars", "spread"), [("sd", "std"), ("se", "sem")])
def test_means_leave_out_excluded_points_change_no_fit_and_are_saved(bars, spread):
    plate = wide_plate()
    w = nl.CurveFitter(plate, "conc", SETS, "dose_response", by="series", exclude=(3, "A2"))
    before = w.fit().params
    type_in(w, "Replicates", bars)
    drawing, wells = draw(w.bench), plate[REPS].copy()
    wells.loc[3, "A2"] = np.nan
    own = drawing.points.group[drawing.means.first] == 0
    order = np.argsort(drawing.points.variables["conc"][drawing.means.first][own])
    assert drawing.means.mean[own][order] == pytest.approx(wells.mean(axis=1).to_numpy())
    assert drawing.means.bar[own][order] == pytest.approx(wells.agg(spread, axis=1).to_numpy())
    assert f"means ± {bars.upper()}, n = 2 to 3" in [key.text for key in drawing.legend]
    assert w.result.params.equals(before)
    again = nl.CurveFitter(plate, state=w.state)
    again.bench.jobs.wait()
    assert drawn(again.children[0]) == drawn(w.children[0])


def test_means_are_offered_only_for_replicates_and_keep_levels_apart():
    lone = nl.CurveFitter(wide_plate(), "conc", "A1", "dose_response")
    assert "Replicates" not in [one.get("aria-label") for one in controls(lone)]
    w = fitted()
    assert control(w, "Replicates")["options"] == [None, "sd", "se"]
    type_in(w, "Replicates", "sd")
    assert draw(w.bench).means.n.tolist() == [2] * 28


def test_the_inhibitor_is_chosen_from_a_menu_and_swaps_with_x():
    w = fitted(RATES.assign(other=RATES.i * 1000))
    assert w.result.name == "competitive_inhibition"
    ki = w.result.params["ki"]
    type_in(w, "Inhibitor column", control(w, "Inhibitor column")["options"][1])
    assert w.fit().params["ki"] == pytest.approx(1000 * ki, rel=1e-5)
    type_in(w, "x column", "other")
    assert w.model == "competitive_inhibition(x, `s`)"


def test_the_headers_of_a_wide_table_can_be_the_levels():
    numbered = RATES.assign(well=RATES.groupby(["s", "i"]).cumcount())
    wide = numbered.pivot(index="s", columns=["i", "well"], values="v")
    wide = wide.set_axis([f"{i} nM" + ".1" * well for i, well in wide], axis=1).reset_index()
    expected = pytest.approx(fitted().result.params["ki"] * 1e-9, rel=1e-5, abs=0)
    assert nl.CurveFitter(wide, model="competitive_inhibition").fit().params["ki"] == expected
    w = nl.CurveFitter(wide)
    type_in(w, "Model", "competitive_inhibition")
    assert w.fit().params["ki"] == expected
    exec(w.to_code(embed_data=True).partition("nl.show")[0], names := {})
    assert names["fit"].params["ki"] == expected
    send(w, "tick_y", columns=["15 nM.1"], value=False)
    assert w.fit().n == 49
    assert len(draw(w.bench).lines) == 4
    type_in(w, "y column", "0 nM")
    assert w.model == "michaelis_menten"


def test_suggest_ranks_the_kinds_of_inhibition_and_pools_no_levels():
    w = fitted(model="uncompetitive_inhibition")
    send(w, "suggest")
    cards = [one for one in controls(w) if "nl-suggested" in one.get("class", "")]
    assert len(cards) == 4 and all("inhibition(x, `i`)" in one["message"]["value"] for one in cards)
    assert page_of(w).tabs.split("nl-suggested")[1].split("</svg>")[0].count("nl-trace") == 4
    send(w, **cards[0]["message"])
    assert w.model == "competitive_inhibition(x, `i`)" and not w.result.flags


def test_the_branch_beyond_a_pole_at_a_negative_substrate_is_not_drawn():
    w = fitted(RATES.assign(v=RATES.v / 100 + 100 * RATES.s / (0.3 + RATES.s)), "michaelis_menten")
    draw(w.bench)
    w.bench.jobs.wait()
    drawing = draw(w.bench)
    beyond, (line,), (band,) = drawing.grid < -0.4, drawing.lines, drawing.bands
    assert beyond.any() and np.isnan(line.y[beyond]).all() and np.isnan(band.y[:, beyond]).all()
    assert np.isfinite(line.y[drawing.grid >= 0]).all()
