"""Tests and intervals allow for errors that rest on few units or rows. The data are simulated."""

import numpy as np
import pytest
from scipy import stats

import nlwidgets as nl

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")


def test_a_treatment_given_to_whole_plots_is_tested_against_the_plots():
    """Three plots a treatment, 20 rows a plot. The design is balanced, so the t test on plot means
    is exact: P = 0.093 on 4 df (0.056 with the ML variance)."""
    plot, x = np.repeat(np.arange(6), 20), np.tile(np.linspace(0, 1, 20), 6)
    effects = np.array([-1, 0, 1, 0.8, 1.8, 2.8])
    y = 10 + effects[plot] + 2 * x + np.random.default_rng(1).normal(0, 0.3, 120)
    means = y.reshape(6, 20).mean(axis=1)
    exact = stats.ttest_ind(means[:3], means[3:])
    width = np.diff(exact.confidence_interval())[0]
    data = {"plot": plot, "x": x, "y": y, "trt": np.where(plot < 3, "A", "B")}
    fit = nl.fit("y ~ a + b*x", data, by={"a": "trt"}, random=nl.Random(["a"], by="plot"))
    contrast, derived = fit.contrasts("a").iloc[0], fit.derive("a[A] - a[B]").iloc[0]
    assert 0.05 < contrast["p"] < 2 * exact.pvalue
    assert 0.05 < fit.anova()["p"].iloc[0] < 2 * exact.pvalue
    for row in (contrast, derived):
        assert row["upper"] - row["lower"] == pytest.approx(width, rel=0.2)


@pytest.fixture(scope="module", params=[2, 3])
def balanced(request):
    """A mixed fit, and the plots' means by treatment, on which the usual tests are exact."""
    rng, plots = np.random.default_rng(4), 3 * request.param
    plot, x = np.repeat(np.arange(plots), 10), np.tile(np.linspace(-1, 1, 10), plots)
    y = rng.normal(10, 1, plots)[plot] + plot // 3 + 2 * x + rng.normal(0, 0.3, len(x))
    data = {"plot": plot, "x": x, "y": y, "trt": plot // 3}
    fit = nl.fit("y ~ a + b*x", data, by={"a": "trt"}, random=nl.Random(["a"], by="plot"))
    return fit, y.reshape(-1, 3, 10).mean(axis=2)


def test_the_f_test_is_that_of_the_plots(balanced):
    fit, means = balanced
    exact, row = stats.f_oneway(*means), fit.anova().iloc[0]
    assert [row.f, row.df2, row.p] == pytest.approx(
        [exact.statistic, 2 * len(means), exact.pvalue], rel=1e-3
    )


def test_the_likelihood_ratio_test_is_that_of_the_plots(balanced):
    fit, means = balanced
    row = nl.compare(fit.update(by=None), fit).iloc[1]
    assert [row.df2, row.p_lrt] == pytest.approx(
        [2 * len(means), stats.f_oneway(*means).pvalue], rel=2e-3
    )
    plain = fit.update(by=None, random=None)
    row = nl.compare(plain, fit).iloc[1]
    assert np.isnan(row.p_lrt) and "two changes" in row.note


@pytest.mark.parametrize(
    ("errors", "ratio"),
    [
        ({"correlation": nl.AR1(within="plot")}, 4.13469),
        ({"variance": nl.Power("x")}, 0.02483454),
        ({"random": nl.Random(["a"], by="plot")}, 4.448792),
        ({"random": nl.Random(["a"], by="plot"), "variance": nl.Power("x")}, 8.646333),
    ],
)
def test_models_of_the_errors_are_compared_by_reml(errors, ratio):
    """The ratios are those of nlme's `gls` and `lme`, however the simpler line is written."""
    rng, plot, x = np.random.default_rng(1), np.repeat(np.arange(6), 5), np.tile(np.arange(1, 6), 6)
    rng.uniform(size=30)
    y = 3 + x + 0.7 * rng.normal(size=6)[plot] + rng.normal(size=30) * x / 3
    data = {"plot": plot, "x": x, "y": y.round(2), "trt": plot // 3}
    small = nl.fit("y ~ a + exp(b)*(x - 9)", data, by={"a": "trt"})
    large = nl.fit("y ~ a + b*x", data, by={"a": "trt"}, **errors)
    row = nl.compare(small, large).iloc[1]
    assert row.p_lrt == pytest.approx(stats.chi2.sf(ratio, row.df1), rel=1e-4)


@pytest.mark.parametrize("loss", ["huber", "bisquare", "absolute"])
def test_a_robust_prediction_band_covers_heavy_tails_on_few_rows(loss):
    rng, x, covered = np.random.default_rng(0), np.linspace(0, 1, 20), []
    for _ in range(60):
        fit = nl.fit("y ~ a + b*x", {"x": x, "y": rng.standard_t(4, 20)}, loss=loss)
        band = fit.predict(x, "prediction")
        covered.append(np.mean(stats.t.cdf(band["upper"], 4) - stats.t.cdf(band["lower"], 4)))
    assert 0.93 < np.mean(covered) < 0.97


def test_contrasts_are_tukeys_on_the_plots(balanced):
    fit, means = balanced
    exact, table = stats.tukey_hsd(*means), fit.contrasts("a")
    pairs = np.triu_indices(len(means), 1)
    assert table.p.tolist() == pytest.approx(exact.pvalue[pairs], rel=2e-3)
    assert table.lower.tolist() == pytest.approx(exact.confidence_interval().low[pairs], rel=2e-3)


def test_every_interval_of_a_treatments_mean_is_the_exact_one(balanced):
    fit, means = balanced
    reach = stats.t.ppf(0.975, 2 * len(means)) * np.sqrt(means.var(axis=1, ddof=1).mean() / 3)
    tables = [fit.conf_int(), fit.tidy(), fit.derive("a"), fit.means("a")]
    tables.append(fit.predict({"x": [0.0], "trt": [0]}))
    for table in tables:
        assert table.upper.iloc[0] == pytest.approx(means[0].mean() + reach, rel=1e-4)


def test_a_slope_within_plots_keeps_the_degrees_of_freedom_of_the_rows(balanced):
    fit = balanced[0]
    limits = fit.conf_int().loc["b"]
    within = nl.fit("y ~ a + b*x", fit.augment(), by={"a": "plot"}).conf_int().loc["b"]
    assert [limits.lower, limits.upper] == pytest.approx([within.lower, within.upper], rel=1e-4)


def test_a_new_plots_observation_has_satterthwaites_interval(balanced):
    fit, means = balanced
    within = nl.fit("y ~ a + b*x", fit.augment(), by={"a": "plot"})
    parts = np.array([means.var(axis=1, ddof=1).mean() * (1 + 1 / 3), within.sigma**2 * 0.9])
    df = parts.sum() ** 2 / np.sum(parts**2 / [2 * len(means), within.df_resid])
    found = fit.predict({"x": [0.0], "trt": [0]}, "prediction").iloc[0]
    reach = stats.t.ppf(0.975, df) * np.sqrt(parts.sum())
    assert found.upper - found.fit == pytest.approx(reach, rel=1e-3)


def test_compound_symmetry_counts_the_plots_too(balanced):
    mixed, means = balanced
    fit = mixed.update(random=None, correlation=nl.CompoundSymmetry("plot"))
    exact, row = stats.f_oneway(*means), fit.anova().iloc[0]
    assert [row.df2, row.p] == pytest.approx([2 * len(means), exact.pvalue], rel=1e-3)
    reach = stats.t.ppf(0.975, 2 * len(means)) * np.sqrt(means.var(axis=1, ddof=1).mean() / 3)
    assert fit.conf_int().attrs["method"] == "profile"
    for table in (fit.conf_int(), fit.derive("a"), fit.predict({"x": [0.0], "trt": [0]})):
        assert table.upper.iloc[0] - means[0].mean() == pytest.approx(reach, rel=1e-3)
    plain = fit.conf_int(method="wald").upper - fit.params
    assert plain.tolist() == pytest.approx(stats.t.ppf(0.975, fit.df_resid) * fit.se)


def test_a_level_that_a_drift_could_explain_is_flagged_where_it_has_no_limit():
    x, endless = np.arange(20.0), 0
    for seed in range(6):
        data = {"x": x, "y": x + np.random.default_rng(seed).normal(size=20).cumsum()}
        fit = nl.fit("y ~ a + b*x", data, correlation=nl.AR1())
        flagged = [name for flag in fit.flags if "drift" in flag.message for name in flag.params]
        assert flagged == fit.params.index[np.isinf(fit.conf_int()).any(axis=1)].tolist()
        endless += len(flagged)
    assert endless


def test_an_sd_for_each_group_gives_welchs_test():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 3, 4), rng.normal(3, 1, 9)
    data = {"y": np.append(a, b), "g": ["a"] * 4 + ["b"] * 9}
    found = nl.fit("y ~ mu", data, by="g", variance=nl.PerGroup("g")).contrasts("mu").iloc[0]
    welch = stats.ttest_ind(a, b, equal_var=False)
    expected = [welch.df, welch.pvalue, welch.confidence_interval().low]
    assert [found.df, found.p, found.lower] == pytest.approx(expected, rel=1e-4)


def test_a_plots_own_band_is_all_but_that_of_its_own_mean(balanced):
    """The plots differ by ten times the error of their means, so they borrow next to nothing."""
    fit, new = balanced[0], {"x": [0.0], "trt": [0], "plot": [0]}
    own = fit.predict(new).iloc[0]
    apart = nl.fit("y ~ a + b*x", fit.augment(), by={"a": "plot"}).predict(new).iloc[0]
    assert own.upper - own.lower == pytest.approx(apart.upper - apart.lower, rel=0.02)


def test_an_average_over_models_is_no_surer_than_they_are(balanced):
    fit = balanced[0]
    table = nl.compare(fit, fit.update("y ~ a + b*x + c*x**3"), derive="a[0]")
    widths = (table.upper - table.lower).tolist()
    assert widths[2] == pytest.approx(widths[0], rel=0.01)


@pytest.mark.parametrize("loss", ["huber", "bisquare", "absolute"])
def test_a_robust_fits_prediction_band_allows_for_heavy_tails(loss):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 2000)
    fit = nl.fit("y ~ a + b*x", {"x": x, "y": x + rng.standard_t(4, 2000)}, loss=loss)
    band = fit.predict([0.5], "prediction").iloc[0]
    assert 0.93 < np.diff(stats.t.cdf([band.lower - 0.5, band.upper - 0.5], 4)) < 0.97


@pytest.mark.parametrize("loss", ["huber", "bisquare"])
def test_a_robust_fit_of_normal_errors_is_95_percent_efficient(loss):
    x = np.linspace(0, 1, 4000)
    data = {"x": x, "y": np.random.default_rng(0).normal(x)}
    plain, robust = (nl.fit("y ~ b*x", data, loss=one).conf_int() for one in ("squares", loss))
    assert np.ptp(plain.to_numpy()) / np.ptp(robust.to_numpy()) == pytest.approx(0.95**0.5, 0.02)
