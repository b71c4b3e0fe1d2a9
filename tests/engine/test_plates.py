"""The tables, figure and cell of `nl.fit_each` on plates of dose-response curves, all simulated."""

import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.inference.flags.screens import batch_screen
from tests.plates import DOSES, plate

FORMULA = "od ~ dose_response(conc)"
pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")


@pytest.fixture(scope="module")
def fits():
    return nl.fit_each(FORMULA, plate(), each="compound")


def readings(fits, name="ec50"):
    return fits.tidy().xs(name, level="term")["reading"]


@pytest.mark.parametrize(
    "labels",
    [
        ["c1", "c2", "c10", "C11", "d1"],
        ["A2", "A10", "B1", "B12"],
        ["0.25 mM", "0.5 mM", "2 mM", "10 mM"],
        ["-3", "-1", "2", "10"],
    ],
)
def test_groups_are_in_natural_order(labels):
    data = {"g": np.repeat(labels[::-1], 3), "x": [1, 2, 3] * len(labels)}
    data["y"] = np.repeat(np.arange(len(labels))[::-1], 3) + np.tile([1, 2.1, 3], len(labels))
    found = nl.fit_each("y ~ a + b*x", data, each="g")
    assert list(found) == list(found.params.index) == labels
    np.testing.assert_allclose(np.diff(found.params["a"]), 1)
    data["g"] = pd.Categorical(data["g"], labels[::-1])
    assert list(nl.fit_each("y ~ a + b*x", data, each="g")) == labels[::-1]


@pytest.mark.parametrize("options", [{}, {"method": "wald", "level": 0.9}])
def test_the_tables_are_those_of_each_fit_alone(fits, options):
    table, data = fits.tidy(**options), plate()
    asked = {text: fits.derive(text, **options) for text in ("-log10(ec50)", "top - bottom")}
    for group in ("c1", "c2", "c10"):
        alone = nl.fit(FORMULA, data[data.compound == group])
        wanted = alone.tidy(**options)
        np.testing.assert_allclose(table.loc[group][wanted.columns], wanted, 2e-3)
        for text, found in asked.items():
            wanted = alone.derive(text, **options)
            np.testing.assert_allclose(found.loc[[group], wanted.columns], wanted, 2e-3)


def test_a_location_that_the_doses_do_not_reach_is_a_bound_and_no_number(fits):
    table = fits.tidy().xs("ec50", level="term")
    assert table.reading["inactive"] == "> 10"
    assert table.reading["potent"] == f"< {DOSES[0]:.3g}"
    assert table.reading["half"] == table.reading["empty"] == "not determined"
    assert table.loc["inactive", ["lower", "upper"]].tolist() == [10, np.inf]
    lower, upper = fits["partial"].conf_int().loc["ec50"]
    assert (table.reading["partial"], upper) == (f"> {min(lower, 10):.3g}", np.inf)
    assert list(table.index[table.estimate.notna()]) == [f"c{n}" for n in range(1, 11)]
    assert "&gt; 10" in fits._repr_html_()
    assert fits.tidy().loc["inactive", "estimate"].isna().all()


def test_a_bound_passes_through_a_function(fits):
    table = fits.derive("-log10(ec50)")
    assert table.reading[["inactive", "potent", "half"]].tolist() == [
        "< -1",
        "> 3.29",
        "not determined",
    ]
    assert table.estimate[["inactive", "potent", "partial", "empty"]].isna().all()
    assert table.reading["partial"].startswith("<")
    assert fits.derive("1000*ec50").reading["potent"] == "< 0.508"
    with pytest.raises(nl.InputError, match="Did you mean `ec50`"):
        fits.derive("log(ec5)")


@pytest.mark.parametrize(
    ("formula", "name", "top", "options"),
    [
        ("od ~ log_logistic4(conc)", "e", "10", {}),
        ("od ~ dose_response_log(log_conc)", "log_ec50", "1", {}),
        ("od ~ lo + (hi - lo)/(1 + exp(n*(log(conc) - q)))", "q", "2.3", {}),
        (FORMULA, "ec50", "10", {"fixed": {"top": 100, "bottom": 0}}),
        (FORMULA, "ec50", "10", {"loss": "huber"}),
    ],
)
def test_the_location_is_found_by_what_it_does(formula, name, top, options):
    data = plate(3, ["inactive", "potent"]).assign(log_conc=lambda d: np.log10(d.conc))
    found = nl.fit_each(formula, data, each="compound", **options)
    assert found.readings.location.name == name
    assert found.readings.texts(name)[-2] == f"> {top}"
    assert found.readings.texts(name)[-1].startswith("<")


def test_a_dose_of_zero_is_a_groups_own_reference():
    data = plate(0, ["inactive", "potent"])
    blanks = data[data.conc == 10].assign(conc=0.0, od=[99, 101, 102, 98])
    found = readings(nl.fit_each(FORMULA, pd.concat([data, blanks]), each="compound"))
    assert found["inactive"] == "> 10"
    assert found["potent"].startswith("< 0.00")


def test_a_flat_curve_that_the_model_cannot_begin_with_is_past_its_rise():
    x, noise = np.tile([1, 2, 4, 8, 16, 32], 4), np.random.default_rng(1).normal(0, 1, 24)
    data = {"g": np.repeat(["dead", "full"], 12), "x": x, "y": np.repeat([0, 50], 12) + noise}
    found = nl.fit_each("y ~ v*x/(k + x)", data, each="g")
    assert readings(found, "k").tolist() == ["> 32", "< 1"]
    peaks = nl.fit_each("y ~ y0 + gaussian(x)", data, each="g")
    assert set(readings(peaks, "x0")) == {"not determined"}


def test_groups_with_curves_of_their_own_inside_have_a_row_for_each():
    data = plate(2, ["empty"]).assign(run=lambda d: np.arange(len(d)) % 2)
    found = nl.fit_each(FORMULA, data, each="compound", by={"ec50": "run"})
    assert list(found.tidy().loc["c1"].index) == list(found["c1"].params.index)
    table = found.derive("log(ec50)", method="wald")
    assert table.index.names == ["compound", "run"]
    np.testing.assert_allclose(table.estimate["c2"], np.log(found["c2"].params.filter(like="ec50")))
    assert len(found.plot().axes[0].collections[1].get_segments()) == 4


def test_the_figure_has_a_panel_for_every_group(fits):
    (ax,) = fits.plot().axes
    texts = [text.get_text() for text in ax.texts]
    assert texts.count("no response") == 3
    assert "inactive\nec50 > 10" in texts
    assert texts[texts.index("empty\n") + 1] == "failed"
    assert len(fits.plot(["c2", "c1"], columns=1, share_y=False).axes[0].texts) == 2
    with pytest.raises(nl.InputError, match="no group 'c99'"):
        fits.plot("c99")


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize("is_wide", [False, True])
def test_the_cell_fits_the_same_rows_again(embed, is_wide):
    data, options = plate(3, []), {"each": "compound", "y": "od", "exclude": [3, 25]}
    if is_wide:
        data = pd.DataFrame(
            {"conc": data.conc[:20]} | {g: d.od.to_numpy() for g, d in data.groupby("compound")}
        )
        options = {"each": "series", "y": ["c1", "c2", "c3"], "exclude": [(3, "c1"), (5, "c2")]}
    first = nl.fit_each("dose_response", data, x="conc", fixed={"top": 100}, **options)
    scope = {"wells": data}
    exec(first.to_code(embed_data=embed, data_name="wells"), scope)
    assert scope["fits"].glance().n.tolist() == [19, 19, 20]
    pd.testing.assert_frame_equal(scope["fits"].params, first.params)
    if not embed:
        with pytest.warns(nl.FitWarning, match="have changed"):
            exec(first.to_code(data_name="wells"), {"wells": data.assign(conc=2 * data.conc)})
    with pytest.raises(nl.InputError, match="one group's fit"):
        first.to_code("r")


def test_the_result_can_be_pickled(fits):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits)).tidy(), fits.tidy())


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}])
def test_what_fit_doubts_is_doubted_for_each_group(options):
    t = np.tile(np.arange(1.0, 7), 2)
    data = {"g": np.repeat(["a", "b"], 6), "t": t, "heat": 20 + t**2}
    data["y"] = 9 * np.exp(-0.3 * t) + np.random.default_rng(0).normal(0, 0.1, 12)
    options = options | {"start": {"k": 0.01}, "search": False}
    with pytest.warns(nl.FitWarning, match="`heat` changes along `t`") as caught:
        nl.fit_each("A' = -k*heat*A; A(0) = 9; y ~ A", data, each="g", x="t", **options)
    assert str(caught[0].message).count("changes along") == 1


def test_limits_of_detection_count_in_the_groups_that_have_them():
    data = plate(3, ["inactive"])
    data["od"] = data.od.astype(object).mask((data.od < 6) & (data.compound != "c3"), "<6")
    found = nl.fit_each(FORMULA, data, each="compound")
    for group in ("c1", "c3"):
        wanted = nl.fit(FORMULA, data[data.compound == group]).tidy()
        np.testing.assert_allclose(found.tidy().loc[group][wanted.columns], wanted, 2e-3)
    assert readings(found)["inactive"] == "> 10"
    below = next(line for line in found.plot().axes[0].lines if line.get_marker() == "v")
    assert len(below.get_xdata()) == (data.od == "<6").sum() > 0
    exec(found.to_code(embed_data=True), scope := {})
    pd.testing.assert_frame_equal(scope["fits"].params, found.params)


def _many(kind, rng):
    """45 curves, of which every fifth is flat, and some miss a row or have x of their own."""
    g, size = np.arange(45)[:, None], (45, 1)
    if kind == "dose_response":
        x = DOSES + 0 * g
        y = 100 / (1 + x / 10 ** rng.uniform(-2, np.where(g % 9, 0, 2), size))
    else:
        x = np.linspace(0, 50, 40) + rng.uniform(0, 1, (45, 40)) * (kind == "gaussian_baseline")
        along = (x - rng.uniform(10, 40, size)) / rng.uniform(2, 5, size)
        y = 100 * (np.cos(along) if kind == "sinusoid" else np.exp(-(along**2) / 2))
    y = np.where(g % (5 if kind == "dose_response" else 23), y, 100) + rng.normal(0, 4, x.shape)
    return pd.DataFrame({"g": g.repeat(x.shape[1]), "x": x.ravel(), "y": y.ravel()}).drop([30, 95])


@pytest.mark.parametrize("kind", ["dose_response", "gaussian_baseline", "sinusoid"])
def test_groups_that_share_their_starts_end_as_each_would_alone(kind, monkeypatch):
    data, formula = _many(kind, np.random.default_rng(0)), f"y ~ {kind}(x)"
    monkeypatch.setattr(batch_screen, "borrowed", spy := Mock(wraps=batch_screen.borrowed))
    found = nl.fit_each(formula, data, each="g")
    assert spy.called
    for group, rows in data.groupby("g"):
        alone, status = nl.fit(formula, rows), found.status[group]
        assert status in ([flag.code for flag in alone.flags] or ["ok"])
        if status == "ok":
            assert (abs(found.params.loc[group] - alone.params) < 1e-3 * alone.se).all()
            np.testing.assert_allclose(found.se.loc[group], alone.se, 1e-3)
        elif status == "unbounded":
            assert "The data set no" in found.glance().message[group]
            assert np.isinf(found.tidy().loc[group, ["lower", "upper"]]).any(axis=None)
    assert {"ok", "no_response"} <= set(found.status)


@pytest.mark.parametrize("count", [1, 45], ids=["alone", "in a batch"])
def test_an_ec50_that_runs_off_keeps_its_limit_on_the_side_of_the_data(count):
    """One curve changes only at the top dose, and one shows only its tail."""
    noise = np.tile([2.0, -2.0], len(DOSES) // 2)
    late, early = np.where(DOSES < 10, 100, 50) + noise, 40 * (DOSES / DOSES[0]) ** -0.6 + noise
    x = np.tile(DOSES, 2 * count)
    data = {"g": np.arange(len(x)) // len(DOSES), "conc": x, "od": np.tile([*late, *early], count)}
    fits = nl.fit_each(FORMULA, data, each="g")
    ec50 = fits.derive("ec50")
    assert ec50.lower[0] == pytest.approx(10 / 3, 1e-3)
    assert ec50.upper[0] == np.inf
    held = nl.fit(FORMULA, {"conc": DOSES, "od": early}, fixed={"ec50": ec50.upper[1]})
    assert held.rss / fits.glance().rss[1] == pytest.approx(1 + 2.1199**2 / 16, 1e-3)
    assert [text[0] for text in ec50.reading[:2]] == [">", "<"]


def test_a_faint_curve_that_a_step_fits_too_is_flagged_in_a_batch():
    y = [
        -2.16,
        -0.67,
        -3.5,
        4.97,
        1.67,
        8.77,
        13.83,
        27.04,
        24.22,
        19.47,
        27.39,
        28.01,
        23.42,
        24.69,
    ]
    data = {"g": np.arange(60).repeat(14), "x": np.tile(np.linspace(0, 120, 14), 60), "y": y * 60}
    assert set(nl.fit_each("y ~ gompertz(x)", data, each="g").status) == {"unbounded"}
