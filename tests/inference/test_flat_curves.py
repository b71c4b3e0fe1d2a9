"""A flat curve is a result, and keeps what is defined on it. All the data are simulated."""

import numpy as np
import pytest
from scipy import optimize, stats

import nlwidgets as nl

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")


def test_a_flat_control_group_keeps_its_standard_error_and_its_contrast():
    """A decay by group, where the control does not decay. SciPy's curve_fit gives every SE, and
    the rates differ by 35 SEs."""
    x, is_treated = np.tile(np.linspace(0, 10, 20), 2), np.repeat([False, True], 20)
    y = 10 * np.exp(-0.2 * is_treated * x) + np.random.default_rng(0).normal(0, 0.3, 40)

    def curve(x, a0, a1, k0, k1):
        return np.where(is_treated, a1 * np.exp(k1 * x), a0 * np.exp(k0 * x))

    _, cov = optimize.curve_fit(curve, x, y, [10, 10, 0.01, -0.2])
    data = {"x": x, "y": y, "g": np.where(is_treated, "treated", "control")}
    fit = nl.fit("y ~ a*exp(k*x)", data, by="g")
    names = ["a[control]", "a[treated]", "k[control]", "k[treated]"]
    assert fit.se[names].to_numpy() == pytest.approx(np.sqrt(np.diag(cov)), rel=0.01)
    assert fit.contrasts("k")["p"].iloc[0] < 1e-6


def test_a_poisson_regression_with_no_trend_keeps_its_standard_errors():
    """Counts with no trend, fitted as exp(a + b*x). The SEs are those of the Fisher information,
    as in R's glm."""
    x, y = np.linspace(0, 10, 20), np.random.default_rng(0).poisson(20, 20)
    design, beta = np.column_stack([np.ones(20), x]), np.array([3.0, 0.0])
    for _ in range(25):
        mu = np.exp(design @ beta)
        information = design.T @ (design * mu[:, None])
        beta += np.linalg.solve(information, design.T @ (y - mu))
    fit = nl.fit("y ~ exp(a + b*x)", {"x": x, "y": y}, family="poisson")
    expected = np.sqrt(np.diag(np.linalg.inv(information)))
    assert fit.se[["a", "b"]].to_numpy() == pytest.approx(expected, rel=0.01)


def test_a_rate_of_zero_gets_a_finite_interval_that_covers_zero():
    """y ~ a*exp(k*x) on level data. The profile is all but straight, so the limits are close to
    curve_fit's estimate ± t × SE, which cover 0."""
    x, y = np.linspace(0, 10, 20), 5 + np.random.default_rng(0).normal(0, 0.3, 20)
    (_, k), cov = optimize.curve_fit(lambda x, a, k: a * np.exp(k * x), x, y, [5, 0.01])
    reach = stats.t.ppf(0.975, 18) * np.sqrt(cov[1, 1])
    limits = nl.fit("y ~ a*exp(k*x)", {"x": x, "y": y}).conf_int().loc["k", ["lower", "upper"]]
    assert limits.to_numpy() == pytest.approx([k - reach, k + reach], abs=0.05 * reach)
    assert limits["lower"] < 0 < limits["upper"]


@pytest.mark.parametrize(
    ("curve", "undefined"), [("logistic4(x)", "tm"), ("c + h*exp(-(x - m)**2/w)", "m")]
)
def test_the_place_of_a_change_of_no_size_is_still_withheld(curve, undefined):
    x, y = np.linspace(0, 10, 20), 5 + np.random.default_rng(0).normal(0, 0.3, 20)
    fit = nl.fit(f"y ~ {curve}", {"x": x, "y": y})
    assert any(f.code == "no_response" and undefined in f.params for f in fit.flags)
    assert np.isnan(fit.se[undefined])
