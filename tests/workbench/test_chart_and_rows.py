"""What the chart shows, and excluding rows or replacing the data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.workbench.axes import axis_for
from nlwidgets.workbench.drawing import draw
from tests.workbench.benches import (
    bench_on,
    enzyme,
    fitted,
    growth,
    refused,
    send,
    settled,
    soybean,
)

PUROMYCIN = nl.datasets.load("puromycin")


def lines(drawing, kind):
    return [line.y for line in drawing.lines if line.kind == kind]


@pytest.mark.parametrize("band", ["confidence", "prediction"])
def test_each_group_has_its_fitted_curve_and_band(band):
    bench = enzyme(by="state")
    fit = fitted(bench)
    send(bench, "set_view", field="band", value=band)
    drawing = settled(bench, draw)
    for at, state in enumerate(["treated", "untreated"]):
        new = pd.DataFrame({"conc": drawing.grid[20:], "state": state})
        expected = fit.predict(new, interval=band)
        assert lines(drawing, "fit")[at][20:] == approx(expected["fit"])
        assert drawing.bands[at].y[:, 20:] == approx(expected[["lower", "upper"]].to_numpy().T)
    send(bench, "set_view", field="band", value=False)
    assert not settled(bench, draw).bands


def test_of_very_many_groups_some_are_drawn_and_always_the_handles_own():
    plots, x = np.repeat(np.arange(700), 6), np.tile(np.arange(1.0, 7), 700)
    y = (5 + plots / 100) * x / (2 + x) + np.random.default_rng(0).normal(0, 0.01, len(x))
    bench = bench_on({"x": x, "y": y, "plot": plots}, "x", "y", "michaelis_menten", by="plot")
    send(bench, "fit")
    send(bench, "set_view", field="group", value="650")
    drawing = settled(bench, draw)
    assert (len(lines(drawing, "fit")), len(drawing.bands)) == (61, 1)
    assert lines(drawing, "fit")[-1][50:] == approx(
        (11.5 * drawing.grid / (2 + drawing.grid))[50:], rel=0.02
    )
    assert "no group" in refused(bench, "set_view", field="group", value="700")


def test_rivals_are_overlaid_on_request():
    bench = growth()
    send(bench, "fit")
    send(bench, "add", value="gompertz")
    assert not lines(draw(bench), "rival")
    send(bench, "set_view", field="rivals", value=True)
    drawing, rival = draw(bench), bench.results.fits["gompertz"].fit
    assert lines(drawing, "rival")[0] == approx(nl.models["gompertz"](drawing.grid, **rival.params))


def test_the_smoother_is_loess_with_the_chosen_span():
    bench = growth()
    send(bench, "set_view", field="smoother", value=True)
    send(bench, "set_view", field="span", value=0.5)
    drawing = settled(bench, draw)
    (guide,) = lines(drawing, "smoother")
    inside = np.isfinite(guide)
    loess = nl.loess("N ~ Time", nl.datasets.load("xia_logistic"), span=0.5)
    assert guide[inside] == approx(loess.predict({"Time": drawing.grid[inside]})["fit"])
    assert "span" in refused(bench, "set_view", field="span", value=0)


def test_random_effects_draw_a_curve_for_each_unit():
    bench = bench_on("orange", "age", "circumference", "logistic", random=nl.Random("ymax", "Tree"))
    fit = fitted(bench)
    drawing = settled(bench, draw)
    tops = np.array([unit[-1] for unit in lines(drawing, "unit")]) / lines(drawing, "fit")[0][-1]
    assert tops == approx(1 + fit.random_effects["ymax"] / fit.params["ymax"])


def test_a_robust_fit_shows_what_it_down_weighted():
    data = PUROMYCIN.assign(rate=PUROMYCIN["rate"].mask(PUROMYCIN.index == 5, 400))
    bench = bench_on(data, "conc", "rate", "michaelis_menten", loss="bisquare")
    send(bench, "fit")
    assert np.flatnonzero(settled(bench, draw).weights < 0.1).tolist() == [5]


def test_sds_are_error_bars():
    bench = bench_on(PUROMYCIN.assign(sd=np.arange(1.0, 24)), "conc", "rate", "power", sd="sd")
    low, high, _ = draw(bench).error_bars[1].reshape(-1, 3).T
    assert ((high - low) / 2).tolist() == list(range(1, 24))


def test_other_predictors_are_held_at_stated_values():
    bench = bench_on("trees", "Girth", "Volume", "a*x**2*`Height`")
    a = fitted(bench).params["a"]
    drawing = draw(bench)
    assert lines(drawing, "fit")[0] == approx(a * drawing.grid**2 * 76)
    send(bench, "hold", name="Height", value="60")
    assert lines(draw(bench), "fit")[0] == approx(a * drawing.grid**2 * 60)


def test_a_log_axis_gives_zero_a_place_beyond_a_gap():
    axis = axis_for("dose", np.array([0, 0.1, 1, 100]), log=True)
    assert axis.low < axis.zero < axis.gap < -1
    assert axis.value(axis.place([0, 0.1, 100])) == approx([0, 0.1, 100])
    assert list(axis.ticks().values()) == ["0", "0.1", "1", "10", "100"]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values", [[], [0], [5, 5], [-3, -1], [1e-12, 3e-12], [2001, 2003], [1, 1e30]]
)
def test_any_values_get_an_axis_with_distinct_ticks(values, log):
    axis = axis_for("x", np.array(values, dtype=float), log=log)
    ticks = axis.ticks()
    assert 2 <= len(set(ticks.values())) == len(ticks) <= 10
    assert axis.low <= min(ticks) < max(ticks) <= axis.high


def test_log_axes_and_zoom_change_no_fit_and_can_be_undone():
    bench = soybean()
    fit = fitted(bench)
    send(bench, "set_view", field="log_y", value=True)
    send(bench, "zoom", x=[20, 40], y=[0.1, 10])
    assert (draw(bench).x.ends, draw(bench).y.ends) == ((20, 40), approx((0.1, 10)))
    assert bench.results.current.fit is fit
    assert "zoom" in refused(bench, "zoom", x=[2, 1])
    send(bench, "undo")
    assert draw(bench).x.ends[1] > 84


@pytest.mark.parametrize("index", [range(23), [7] * 23, [f"r{i}" for i in range(23)]])
def test_excluding_refits_every_candidate_whatever_the_index(index):
    bench = bench_on(PUROMYCIN.set_axis(index), "conc", "rate", "michaelis_menten")
    send(bench, "fit")
    send(bench, "add", value="power")
    send(bench, "toggle_rows", rows=[2])
    for name, one in bench.results.fits.items():
        assert one.fit.rss == approx(nl.fit(f"rate ~ {name}(conc)", PUROMYCIN.drop(2)).rss)
    assert len(draw(bench).points.y) == 23
    send(bench, "toggle_rows", rows=[2])
    assert [one.fit.n for one in bench.results.in_order] == [23, 23]
    assert "not among" in refused(bench, "toggle_rows", rows=[23])


def test_brushing_and_restoring():
    bench = enzyme()
    send(bench, "brush", x=[0, 0.07], y=[0, 80], exclude=True)
    assert list(bench.state.excluded) == list(PUROMYCIN.query("conc <= 0.07 and rate <= 80").index)
    send(bench, "brush", x=[0, 1], y=[0, 60], exclude=False)
    assert len(bench.state.excluded) == 2
    send(bench, "restore_rows")
    assert bench.state.excluded == ()


def test_a_whole_group_can_be_excluded_from_a_fit_with_a_start():
    bench = enzyme(by="state")
    send(bench, "move", values={"km": 0.1})
    send(bench, "fit")
    send(bench, "toggle_rows", rows=PUROMYCIN.query("state == 'untreated'").index.tolist())
    assert bench.results.current.fit.params["vmax[treated]"] == approx(212.68, rel=1e-4)
    assert len(lines(settled(bench, draw), "fit")) == 1


def test_new_data_keep_the_settings_that_still_apply():
    bench = enzyme(exclude=[0, 5], bounds={"km": (0, 1)})
    send(bench, "fit")
    send(bench, "set_group", value="state")
    send(bench, "fit")
    before = bench.state
    corrected = PUROMYCIN.assign(rate=PUROMYCIN["rate"].mask(PUROMYCIN.index == 0, 60))
    bench.replace_data(corrected.iloc[::-1].drop(columns="state"))
    assert [candidate.name for candidate in bench.state.candidates] == ["michaelis_menten"]
    assert fitted(bench).spec.exclude == [5]
    assert bench.state.draft.bounds == {"km": (0, 1)}
    bench.replace_data(nl.datasets.load("onofri_mm"))
    assert (bench.state.x, bench.state.draft.model) == ("X", "michaelis_menten")
    for _ in range(3):
        send(bench, "undo")
    assert (bench.state, len(bench.source.table)) == (before, 23)


def test_a_log_axis_of_molar_doses_has_one_notation():
    axis = axis_for("dose", np.array([0, 1e-8, 1e-4]), log=True)
    assert list(axis.ticks().values()) == ["0", "1e-8", "1e-7", "1e-6", "1e-5", "1e-4"]


def test_the_legend_says_which_curve_of_a_mixed_model_its_rmse_is_for():
    bench = bench_on("orange", "age", "circumference", "logistic", random=nl.Random("ymax", "Tree"))
    send(bench, "fit")
    assert draw(bench).legend[0].text.startswith("fit, mean curve · RMSE")


def test_a_groups_curve_and_band_end_near_its_own_rows():
    data = PUROMYCIN[(PUROMYCIN["state"] == "treated") | (PUROMYCIN["conc"] < 0.6)]
    bench = bench_on(data, "conc", "rate", "michaelis_menten", by="state")
    send(bench, "fit")
    drawing = settled(bench, draw)
    for treated, untreated in (drawing.lines, drawing.bands):
        assert np.isfinite(np.atleast_2d(treated.y)[-1][drawing.grid > 0]).all()
        assert 0.56 < drawing.grid[np.isfinite(np.atleast_2d(untreated.y)[-1])].max() < 0.62


DOSES = {"dose": [0, 0, 0.01, 0.1, 1, 10, 100], "y": [99, 101, 98, 85, 48, 12, 3]}


def notes(drawing):
    return [key.text for key in drawing.legend if key.kind in ("note", "excluded")]


def test_a_zoom_that_reaches_the_gap_shows_the_zeros_and_any_other_says_what_it_hides():
    bench = bench_on(DOSES, "dose", "y", "log_logistic4")
    send(bench, "zoom", x=[0.05, 20], y=[0, 0])
    assert notes(draw(bench)) == ["4 points not shown, but fitted"]
    send(bench, "zoom", x=[1e-6, 1e5], y=[0, 0])
    drawing = draw(bench)
    assert drawing.x.low < drawing.x.place(0) < drawing.x.gap < -2
    assert notes(drawing) == []


def test_an_excluded_outlier_does_not_set_the_axis_and_waits_at_its_edge():
    data = PUROMYCIN.assign(rate=PUROMYCIN["rate"].mask(PUROMYCIN.index == 5, 5000), sd=3)
    bench = bench_on(data, "conc", "rate", "michaelis_menten", exclude=[5], sd="sd")
    drawing = draw(bench)
    assert drawing.y.high < 300
    assert 0.95 * drawing.y.high < drawing.places(np.array([5]))[1][0] < drawing.y.high
    assert notes(drawing) == ["1 excluded, 1 off the axes"]


def test_no_line_is_drawn_across_a_pole():
    x = np.r_[np.linspace(0, 4, 12), np.linspace(6, 10, 12)]
    y = 2 / (x - 5.01) + np.random.default_rng(0).normal(0, 0.01, len(x))
    bench = bench_on({"x": x, "y": y}, "x", "y", "a/(x - b)", start={"a": 2, "b": 5})
    plotted = max(fitted(bench).plot().axes[0].lines, key=lambda line: len(line.get_ydata()))
    for heights in (lines(settled(bench, draw), "fit")[0], plotted.get_ydata()):
        assert np.isnan(heights).sum() == 1
        assert not (heights[1:] * heights[:-1] < 0).any()
