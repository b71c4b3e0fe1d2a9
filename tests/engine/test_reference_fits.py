"""Estimates, standard errors and likelihoods against R, with no start given."""

import numpy as np
import pytest

from nlwidgets.inference.intervals.profile import profile_limits
from tests.reference import case_named, cases, fit_of


def assert_estimates(fit, expected, in_se, se_relative, key="se"):
    assert set(fit.params.index) >= set(expected["estimates"])
    for name, value in expected["estimates"].items():
        se = expected[key][name]
        assert fit.params[name] == pytest.approx(value, rel=1e-6, abs=in_se * se), name
        assert fit.se[name] == pytest.approx(se, rel=se_relative), name


def assert_likelihood(fit, expected, tolerance):
    assert fit.loglik == pytest.approx(expected["loglik"], abs=tolerance)
    for name in {"aic", "bic"} & set(expected):
        assert getattr(fit, name) == pytest.approx(expected[name], abs=2 * tolerance)


@pytest.mark.parametrize(
    "case", cases("published inference groups paper smoothers_linear", "rss", "nls lm")
)
def test_least_squares(case):
    fit, expected = fit_of(case), case["results"]
    assert_estimates(fit, expected, 1e-5, 1e-5)
    assert_likelihood(fit, expected, 1e-6)
    assert fit.rss == pytest.approx(expected["rss"], rel=1e-9)
    assert fit.sigma == pytest.approx(expected["sigma"], rel=1e-9)
    assert fit.df_resid == expected["df_residual"]
    if "pseudo_r2" in expected:
        assert fit.pseudo_r2 == pytest.approx(expected["pseudo_r2"], abs=1e-9)
    assert fit.converged
    # The beets were weighed only once during their rise, so a sheer step is not ruled out.
    step_fits = case["id"].startswith("beet")
    assert [flag.code for flag in fit.flags] == ["unbounded"] * step_fits


@pytest.mark.parametrize("case", cases("published inference groups", "profile95"))
def test_profile_limits(case):
    fit, expected = fit_of(case), case["results"]
    limits = profile_limits(fit.solution, fit.estimated, 0.95)
    for name, found in zip(fit.params.index, limits, strict=True):
        exact = expected["profile95"][name]["exact"]
        assert found == pytest.approx(exact, abs=1e-5 * expected["se"][name]), name


@pytest.mark.parametrize("case", cases("inference", kinds="nls_bounded"))
def test_a_bound_that_binds_is_treated_as_fixed_but_counted(case):
    fit, expected = fit_of(case), case["results"]["treating_active_as_fixed"]
    (active,) = case["results"]["active"]
    assert_estimates(fit, expected, 1e-5, 1e-5)
    assert fit.params[active] == case["results"]["estimates"][active]
    assert np.isnan(fit.se[active])
    assert fit.aic == pytest.approx(expected["aic"] + 2, abs=1e-6)
    assert [(flag.code, flag.params) for flag in fit.flags] == [("at_bound", (active,))]


@pytest.mark.parametrize("case", cases("gnls paper", kinds="gnls"))
def test_variance_functions_and_correlation(case):
    fit, expected = fit_of(case), case["results"]["iterated"]
    assert_estimates(fit, expected, 1e-4, 1e-4)
    assert_likelihood(fit, expected, 1e-4)
    assert fit.error_params.to_dict() == pytest.approx(expected["error_parameters"], rel=1e-4)
    assert fit.sigma == pytest.approx(expected["sigma"], rel=1e-4)
    assert fit.flags == ()


@pytest.mark.parametrize("case", cases("nonnormal", kinds="glm"))
def test_families(case):
    fit, expected = fit_of(case), case["results"]
    assert_estimates(fit, expected, 1e-5, 1e-5)
    assert_likelihood(fit, expected, 1e-6)
    assert fit.deviance == pytest.approx(expected["deviance"], rel=1e-6)
    if "size" in expected:
        assert fit.error_params["size"] == pytest.approx(expected["size"], rel=1e-5)
    if "se_quasi" in expected:
        quasi = fit.update(quasi=True)
        assert quasi.se.to_dict() == pytest.approx(expected["se_quasi"], rel=1e-5)
        assert np.isnan(quasi.aic)
    assert fit.flags == ()


@pytest.mark.parametrize("case", cases("nonnormal", kinds="robust"))
def test_robust_losses(case):
    fit, expected = fit_of(case), case["results"]
    for name, value in expected["estimates"].items():
        assert fit.params[name] == pytest.approx(value, abs=1e-4 * expected["se"][name])
    assert fit.sigma == pytest.approx(expected["scale"], rel=1e-4)
    if "nlrob" in case["computed_by"]:
        assert fit.se.to_dict() == pytest.approx(expected["se"], rel=1e-4)


@pytest.mark.parametrize("case", cases("nonnormal", kinds="lad"))
def test_least_absolute_deviations(case):
    fit, expected = fit_of(case), case["results"]
    assert fit.params.to_dict() == pytest.approx(expected["estimates"], rel=1e-4)
    total = np.abs(fit.solution.residuals).sum()
    assert total == pytest.approx(expected["sum_absolute_residuals"], abs=1e-4)


def test_random_effects_that_vanish_are_flagged_and_change_little():
    """The recorded run of nlme left all three at zero; from other starts it finds one, as we do."""
    case = case_named("paper", "table2_with_random_plots")
    fit, expected = fit_of(case), case["results"]["nlme"]
    assert fit.converged
    assert expected["loglik"] <= fit.loglik < expected["loglik"] + 0.5
    assert [(flag.code, flag.params) for flag in fit.flags] == [("at_bound", ("sd[tm]", "sd[te]"))]


@pytest.mark.parametrize("case", cases("mixed"))
def test_mixed_effects(case):
    fit, expected = fit_of(case), case["results"]["nlme"]
    assert_estimates(fit, expected, 0.02, 1e-2, key="se_summary")
    assert_likelihood(fit, expected, 0.01)
    assert fit.sigma == pytest.approx(expected["sigma"], rel=1e-2)
    assert fit.flags == ()
    assert {fit.df_resid} == set(expected["df"].values())
    units = [str(unit) for unit in expected["random_effects"]["group"]]
    for name, sd in expected["random_sd"].items():
        assert fit.error_params[f"sd[{name}]"] == pytest.approx(sd, rel=1e-2)
        effects = fit.random_effects.loc[units, name].to_numpy()
        assert effects == pytest.approx(expected["random_effects"][name], abs=0.02 * sd)
