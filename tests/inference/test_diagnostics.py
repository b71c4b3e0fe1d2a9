"""Each check finds its own fault, and seldom finds one that is not there."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import nlwidgets as nl
from benchmarks.coverage import simulate
from nlwidgets.inference.diagnostics.serial_correlation import Series
from nlwidgets.inference.residuals import Residuals
from tests.inference.zoo import SOUND, counts, fit_named, many_groups, sigmoid, simulated

X = np.linspace(0, 10, 120)
NOISE = np.random.default_rng(3).normal(0, 0.2, 120)
CURVE = 2 + sigmoid(X)


def diagnosed(y, x=X, formula="y ~ logistic4(x)", **options):
    return nl.fit(formula, pd.DataFrame({"x": x, "y": y}), **options).diagnostics()


def test_a_correct_model_passes():
    found = diagnosed(CURVE + NOISE)
    assert found.passed and "no fault" in found.verdict and found.outliers.empty


def test_a_wrong_shape_is_found_with_and_without_replicates():
    assert "runs" in diagnosed(CURVE + NOISE, formula="y ~ a + b*x").failed
    x = np.rint(X)
    assert diagnosed(sigmoid(x) + NOISE, x, "y ~ a + b*x").failed[0] == "lack_of_fit"


def test_growing_scatter_is_found_and_its_remedy_works():
    found = diagnosed(y := CURVE + NOISE * CURVE / 4)
    assert found.failed[0] == "constant_variance" and "nl.Power()" in found.verdict
    assert diagnosed(y, variance=nl.Power()).passed


@pytest.mark.parametrize("seed", range(8))
def test_a_constant_relative_error_is_not_taken_for_outliers(seed):
    x = np.repeat([0, *np.geomspace(0.01, 100, 7)], 8)
    y = (8 + 92 / (1 + x)) * np.random.default_rng(seed).normal(1, 0.1, 64)
    assert diagnosed(y, x, "y ~ log_logistic4(x)").failed[0] == "constant_variance"


def test_scatter_that_follows_x_across_a_peak_is_found():
    y = 9 * np.exp(-((X - 5) ** 2) / 4) + NOISE * np.exp(0.25 * X) / 3
    assert "Exponential(of='x')" in diagnosed(y, formula="y ~ gaussian(x)").verdict


def test_correlation_is_found_and_its_remedy_works():
    y = CURVE + lfilter([1], [1, -0.7], NOISE)
    found = diagnosed(y)
    assert "autocorrelation" in found.failed
    assert found.autocorrelation.acf[1] > found.autocorrelation.upper[1]
    assert diagnosed(y, correlation=nl.AR1()).passed


def test_an_outlier_is_named_and_a_robust_fit_shrugs_it_off():
    y = CURVE + NOISE + 3 * (np.arange(120) == 77)
    assert diagnosed(y).outliers.tolist() == [77] and "`77`" in diagnosed(y).verdict
    robust = diagnosed(y, loss="bisquare")
    assert robust.passed and "`77`" in robust.table.verdict["outliers"]


def test_overdispersed_replicates_are_not_taken_for_a_wrong_shape():
    rng, x = np.random.default_rng(1), np.repeat([1, 2, 4, 8, 16, 32], 8)
    y = rng.poisson(rng.gamma(5, 40 * x / (4 + x)))
    found = diagnosed(y, x, "y ~ michaelis_menten(x)", family="poisson")
    assert found.failed[0] == "dispersion" and "lack_of_fit" not in found.failed


def test_skewed_errors_are_found():
    assert "normality" in diagnosed(CURVE + NOISE**2).failed


def test_groups_that_scatter_differently_are_found():
    data = pd.DataFrame({"y": NOISE * np.tile([1, 4], 60), "g": np.tile(["a", "b"], 60)})
    fit = nl.fit("y ~ mu", data, by="g")
    assert fit.diagnostics().failed[0] == "equal_variance"
    assert fit.update(variance=nl.PerGroup("g")).diagnostics().passed


def test_overdispersion_is_found_and_its_remedies_work():
    found = nl.fit("y ~ a*exp(b*x)", counts(size=4), family="poisson").diagnostics()
    assert found.failed[0] == "dispersion" and "quasi=True" in found.verdict
    assert fit_named("poisson").diagnostics().passed
    assert fit_named("negative_binomial").diagnostics().passed


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "gamma", "binomial"])
def test_quantile_residuals_follow_the_others_and_are_normal(name):
    rows = fit_named(name).augment()
    assert (
        rows.quantile_residual - rows.deviance_residual / fit_named(name).sigma
    ).abs().median() < 0.3
    assert stats.kstest(rows.quantile_residual, "norm").pvalue > 0.05


@pytest.mark.parametrize("name", [name for name in SOUND if name != "mixed"])
def test_leverages_add_up_to_the_number_of_coefficients(name):
    fit = fit_named(name)
    assert_allclose(fit.augment().leverage.sum(), len(fit.params), rtol=1e-4)


def test_the_lag_one_test_has_durbin_and_watsons_moments():
    data = (
        many_groups()
        .drop(index=[5, 40])
        .reindex(range(360))
        .assign(x=many_groups().x, g=many_groups().g)
    )
    fit = nl.fit("y ~ a*exp(-k*x)", data, by={"a": "g"})
    rows = fit.augment()
    by_a = pd.get_dummies(rows.g).to_numpy() * rows.fitted.to_numpy()[:, None]
    jacobian, e, df = np.c_[by_a, rows.x * rows.fitted], rows.residual.to_numpy(), fit.df_resid
    apart, group = np.abs(rows.index.to_numpy()[:, None] - rows.index.to_numpy()), rows.g.to_numpy()
    pairing = (apart == 1) * (group[:, None] == group) / 2
    product = (np.eye(len(e)) - jacobian @ np.linalg.pinv(jacobian)) @ pairing
    variance = 2 * (df * np.trace(product @ product) - np.trace(product) ** 2) / (df**2 * (df + 2))
    expected = (e @ pairing @ e / (e @ e) - np.trace(product) / df) / np.sqrt(variance)
    assert_allclose(Series(Residuals(fit.solution)).lag_one_z(fit.solution.residuals), expected)


@pytest.mark.parametrize("name", ["exact", "tiny"])
def test_nothing_is_claimed_without_evidence(name):
    found = fit_named(name).diagnostics()
    assert found.passed and "too few or too small" in found.verdict


def test_a_flagged_fit_is_not_called_sound():
    assert "flags" in fit_named("flat").diagnostics().verdict


def test_the_envelope_holds_normal_residuals():
    table = nl.fit("y ~ a + b*x", simulated(lambda x: x, np.arange(6000), 1)).diagnostics().qq
    assert table["sample"].between(table.lower, table.upper).mean() > 0.95


def test_intervals_cover_and_alarms_are_rare():
    rates = simulate("exponential_decay", 120)
    alarms = rates.index.str.startswith("alarm")
    assert rates[~alarms].between(89, 99.5).all() and rates[alarms].max() < 11


def test_a_missed_peak_is_put_down_to_the_shape_and_not_the_variance():
    x = np.linspace(400, 700, 150)
    y = 2 * np.exp(-((x - 480) ** 2) / 400) + np.exp(-((x - 600) ** 2) / 600)
    y += np.random.default_rng(0).normal(0, 0.05, 150)
    failed = nl.fit("y ~ gaussian_baseline(x)", {"x": x, "y": y}).diagnostics().failed
    assert (failed[0], "constant_variance" in failed) == ("runs", True)


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": nl.AR1(within="unit")},
        {"correlation": nl.CompoundSymmetry(within="unit")},
        {"random": nl.Random(["a"], by="unit")},
        {"loss": "huber"},
    ],
    ids=["ar1", "compound_symmetry", "random", "huber"],
)
def test_a_wrong_shape_fails_the_checks_whatever_the_model_of_the_errors(options):
    """A straight line through a saturating curve misses the means by six times the noise, and the
    plain fit fails `lack_of_fit`."""
    rng = np.random.default_rng(11)
    unit, x = np.repeat(np.arange(6), 5), np.tile([1.0, 2, 4, 8, 16], 6)
    y = 20 * x / (3 + x) * (1 + rng.normal(0, 0.1, 6)[unit]) + rng.normal(0, 0.4, 30)
    data = {"unit": unit, "x": x, "y": y}
    assert not nl.fit("y ~ a + b*x", data).diagnostics().passed
    fit = nl.fit("y ~ a + b*x", data, **options)
    assert "lack_of_fit" in fit.diagnostics().failed


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": nl.AR1(within="unit")},
        {"random": nl.Random(["a"], by="unit")},
        {"loss": "huber"},
    ],
    ids=str,
)
def test_the_right_shape_seldom_fails_under_any_model_of_the_errors(options):
    rng, unit, x = (
        np.random.default_rng(0),
        np.repeat(np.arange(6), 6),
        np.tile(np.geomspace(0.5, 30, 6), 6),
    )
    found = []
    for _ in range(60):
        top = 20 + rng.normal(0, 2, 6)[unit] * ("random" in options)
        noise = lfilter([0.5], [1, -0.6 * ("correlation" in options)], rng.normal(size=(6, 26)))[
            :, 20:
        ]
        data = {"unit": unit, "x": x, "y": top * x / (3 + x) + noise.ravel()}
        fit = nl.fit("y ~ a*x/(b + x)", data, **options)
        found.append(fit.diagnostics().table.p["lack_of_fit"])
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_the_check_of_independence_finds_the_plots():
    """Soybean plots are weighed again and again, and AR1 within them has a rho of 0.49."""
    fit = nl.fit(
        "weight ~ logistic(Time)", nl.datasets.load("soybean"), by="Variety", variance=nl.Power()
    )
    row = fit.diagnostics().table.loc["autocorrelation"]
    assert (row.status, row.statistic) == ("failed", pytest.approx(0.49, abs=0.05))
    assert "nl.AR1(within='Plot')" in row.verdict
    assert "too large" not in row.verdict
