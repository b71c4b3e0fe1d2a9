import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nlwidgets as nl
from nlwidgets.smoothing import smooth, smoother

GESE = nl.datasets.load("xia_gese")


def wave(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 10, (2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": np.sin(x) + rng.normal(0, 0.3, rows)})


def test_bands_use_t_on_the_fits_degrees_of_freedom():
    fit = nl.loess("SE ~ GE", GESE)
    curve, single = fit.predict([3, 20], level=0.9), fit.predict([3, 20], "prediction", 0.9)
    t = stats.t.ppf(0.95, fit.df_resid)
    assert list(curve.columns[:4]) == ["fit", "se", "lower", "upper"]
    assert_allclose(curve.upper - curve.fit, t * curve.se)
    assert_allclose(single.fit - single.lower, t * np.hypot(curve.se, fit.sigma))
    assert curve.extrapolated.tolist() == [False, True]


def test_new_values_come_in_many_forms():
    fit = nl.loess("SE ~ GE", GESE)
    for new in (3, [3], np.array([3]), pd.Series([3]), {"GE": 3}, GESE[2:3]):
        assert fit.predict(new).fit.item() == pytest.approx(fit.fitted[2])
    assert fit.predict([3, np.nan]).fit.isna().tolist() == [False, True]
    assert fit.predict([]).empty
    assert_allclose(smooth(GESE.GE, GESE.SE, GESE.GE), fit.fitted)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-150), (0, 1e150)])
def test_units_and_row_order_do_not_matter(shift, scale):
    moved = (GESE * [scale, 1] + [shift, 1e6]).sample(frac=1, random_state=1)
    fit, expected = nl.loess("SE ~ GE", moved), nl.loess("SE ~ GE", GESE)
    assert_allclose(fit.fitted.sort_index() - 1e6, expected.fitted, 1e-9)
    assert fit.sigma == pytest.approx(expected.sigma)


def test_expressions_dates_and_gaps():
    dated = GESE.assign(GE=pd.Timestamp("2024-01-01") + pd.to_timedelta(GESE.GE, "D"))
    dated = dated.reindex(range(17)).fillna({"GE": dated.GE[0]})
    with pytest.warns(nl.FitWarning, match="Left out 1 row with a missing value in `SE`"):
        fit = nl.loess("log(SE) ~ GE", dated)
    expected = nl.loess("SE ~ GE", GESE.assign(SE=np.log(GESE.SE)))
    assert_allclose(fit.augment().fitted, expected.fitted)
    assert fit.predict(["2024-01-04"]).fit.item() == pytest.approx(expected.fitted[2])


def test_a_fit_keeps_its_data_and_can_be_pickled():
    frame = GESE.copy()
    fit = nl.loess("SE ~ GE", frame)
    frame.loc[0, "SE"] = 100
    assert pickle.loads(pickle.dumps(fit)).rss == nl.loess("SE ~ GE", GESE).rss


@pytest.mark.parametrize("span", [0.2, 0.5, 0.75])
def test_few_distinct_values_give_their_means_and_nothing_wild_between(span):
    frame = pd.DataFrame({"x": np.repeat([1, 2, 3, 4], 10)})
    frame["y"] = 100 + frame.x + np.tile([-1, 1], 20)
    fit = nl.loess("y ~ x", frame, span)
    assert_allclose(fit.fitted, 100 + frame.x)
    between = fit.predict(np.linspace(1, 4, 13))
    assert_allclose(between.fit, np.linspace(101, 104, 13), atol=0.51)
    assert np.isfinite(between.se).all()


@pytest.mark.parametrize("slope", [0, 2])
def test_a_robust_fit_passes_over_an_outlier_among_exact_values(slope):
    x = np.arange(40.0)
    fit = nl.loess("y ~ x", {"x": x, "y": slope * x + 50 * (x == 20)}, 0.75, 1, robust=True)
    assert_allclose(fit.fitted, slope * x, atol=1e-9)
    assert fit.robustness_weights[20] == 0
    assert fit.sigma < 1e-9


def test_a_curve_through_every_row_has_no_bands():
    angles = 2 * np.pi * np.arange(5) / 5
    pentagon = {"x": np.cos(angles), "z": np.sin(angles), "y": [1, 4, 2, 8, 3]}
    fit = nl.loess("y ~ x + z", pentagon, span=1, degree=1, normalize=False)
    assert fit.predict().lower.isna().all()
    assert "no bands" in fit.notes[0]


@pytest.mark.parametrize("criterion", ["cv", "gcv", "aicc"])
def test_a_chosen_span_minimises_its_criterion_and_finds_the_wave(criterion):
    frame = wave(200)
    fit = nl.loess("y ~ x", frame, span=criterion)
    assert fit.span == fit.span_criteria().set_index("span")[criterion].idxmin()
    assert np.std(fit.fitted - np.sin(frame.x)) < 0.09


@pytest.mark.parametrize(
    ("formula", "robust"), [("y ~ x", False), ("y ~ x", True), ("y ~ x + z", False)]
)
def test_interpolation_is_close_to_the_exact_fit(formula, robust, monkeypatch):
    frame = wave(30_000 if "z" in formula else 3000)
    fit = nl.loess(formula, frame, 0.5, robust=robust)
    found = fit.predict()[:100]
    assert any("interpolated" in note for note in fit.notes)
    monkeypatch.setattr(smoother, "EXACT_ROWS", len(frame))
    exact = nl.loess(formula, frame, 0.5, robust=robust)._smoother
    values, variances = exact.at(exact.x[:, :100], with_variance=True)
    errors = abs(found.fit - values) / found.se
    assert errors.mean() < 0.1
    assert errors.max() < (1 if "z" in formula else 0.05)
    assert_allclose(found.se, fit.sigma * np.sqrt(variances), 0.01)


def test_many_rows_take_little_memory():
    frame = wave(200_000)
    tracemalloc.start()
    try:
        fit = nl.loess("y ~ x", frame, span=0.1)
        band = fit.predict()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * len(frame)
    assert abs(band.fit - np.sin(frame.x)).max() < 0.04
    assert fit.sigma == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("SE ~ ge", {}, "Did you mean `GE`"),
        ("SE ~ GE", {"span": 0.1}, r"1 row in each neighbourhood.*0\.313 or more"),
        ("SE ~ GE", {"span": "best"}, "`span` must be"),
        ("SE ~ GE", {"span": np.nan}, "`span` must be"),
        ("SE ~ GE", {"degree": 3}, "`degree` must be 1 or 2"),
        ("SE ~ logistic(GE)", {}, "takes no model"),
        ("SE ~ GE + GE", {}, "distinct predictors"),
        ("SE ~ 1", {}, "distinct predictors"),
        ("SE ~ GE * one", {}, r"with `\+`"),
        ("SE ~ one", {}, "`one` is 1 in every row"),
        ("SE ~ log(GE - 1)", {}, r"undefined in 1 row \(-inf in row 0\)"),
        (GESE, {}, "a formula and then the data"),
    ],
)
def test_bad_input_is_explained(formula, options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.loess(formula, GESE.assign(one=1), **options)


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_too_few_rows(rows):
    with pytest.raises(nl.InputError, match=f"needs 5 rows, and there are {rows}"):
        nl.loess("SE ~ GE", GESE[:rows])


def test_it_prints_as_text_and_as_html_with_the_users_words_left_as_text():
    fit = nl.loess("`<b>SE` ~ GE", GESE.rename(columns={"SE": "<b>SE"}), span="aicc")
    for shown in (repr(fit), fit._repr_html_()):
        assert "chosen by aicc" in shown
        assert f"{fit.sigma:.4g}" in shown
    assert "<b>SE" in repr(fit)
    assert "&lt;b&gt;SE" in fit._repr_html_()


@pytest.mark.parametrize(("option", "value"), [("level", 95), ("interval", "band")])
def test_a_bad_band_is_explained(option, value):
    with pytest.raises(nl.InputError, match=f"`{option}`"):
        nl.loess("SE ~ GE", GESE).predict(**{option: value})


def test_criteria_of_one_span():
    fit = nl.loess("rate ~ conc", nl.datasets.load("puromycin"), span=0.9)
    assert fit.span_criteria(0.9).rss.tolist() == pytest.approx([fit.rss])
