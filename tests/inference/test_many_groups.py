"""The allowance for estimated errors, with many groups or strata. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import nlwidgets as nl
from nlwidgets.inference import restricted, satterthwaite, tangent_plane

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")

FORMULA = "y ~ michaelis_menten(x)"
ERRORS = {
    "serial": {"correlation": nl.AR1("g")},
    "strata": {"variance": nl.PerGroup("g")},
    "both": {"variance": nl.PerGroup("g"), "correlation": nl.AR1("g")},
    "counts": {"family": "negative_binomial"},
}


def groups(errors, count, seed=0):
    """Eight rows in each, all on the curve with a `vmax` of 400."""
    rng, x = np.random.default_rng(seed), np.tile(np.geomspace(0.5, 32, 8), count)
    curve, noise = 400 * x / (2 + x), rng.normal(0, 5, (count, 28))
    if errors in ("serial", "both"):
        noise = lfilter([1], [1, -0.6], noise)
    if errors in ("strata", "both"):
        noise *= rng.lognormal(0, 0.5, (count, 1))
    y = curve + noise[:, -8:].ravel()
    if errors == "counts":
        y = rng.negative_binomial(30, 30 / (30 + curve))
    return pd.DataFrame({"x": x, "y": y, "g": np.arange(count).repeat(8).astype(str)})


def half_widths(errors, count, by):
    fit = nl.fit(FORMULA, groups(errors, count), by=by, **ERRORS[errors])
    return fit.trust.coefficient_reference(fit.estimated).critical(0.95)


@pytest.mark.parametrize("errors", ["serial", "strata", "counts"])
def test_intervals_cover_with_hundreds_of_groups(errors):
    limits = nl.fit(FORMULA, groups(errors, 600), by="g", **ERRORS[errors]).conf_int()
    own = limits.filter(like="vmax", axis=0)
    assert 0.925 < np.mean((own["lower"] < 400) & (own["upper"] > 400)) < 0.975


@pytest.mark.parametrize("count", [20, 400])
def test_a_group_with_its_own_curve_and_sd_has_the_interval_of_its_own_fit(count):
    data = groups("strata", count)
    fit = nl.fit("y ~ a*x/(2 + x) + b", data, by="g", variance=nl.PerGroup("g"))
    at = pd.DataFrame({"x": 4.0, "g": ["7"]})
    alone = nl.fit("y ~ a*x/(2 + x) + b", data[data["g"] == "7"])
    ours, own = (one.predict(at, interval="prediction") for one in (fit, alone))
    assert (ours["upper"] - ours["fit"]).item() == pytest.approx(
        (own["upper"] - own["fit"]).item(), rel=1e-3
    )


@pytest.mark.parametrize("errors", ["serial", "counts", "both"])
@pytest.mark.parametrize("by", ["g", {"km": "g"}], ids=str)
def test_block_by_block_is_the_same_as_all_at_once(errors, by, monkeypatch):
    dense = half_widths(errors, 15, by)
    monkeypatch.setattr(tangent_plane, "_FEW", 0)
    np.testing.assert_allclose(half_widths(errors, 15, by), dense, rtol=1e-4)


@pytest.mark.parametrize("errors", ["strata", "both"])
def test_scoring_finds_the_same_variances_as_differences_do(errors, monkeypatch):
    def best():
        fit = nl.fit(FORMULA, groups(errors, 8), by={"km": "g"}, **ERRORS[errors])
        return fit.trust.restricted.best.fit.eta

    by_differences = best()
    monkeypatch.setattr(restricted, "_SCORED_ABOVE", 0)
    np.testing.assert_allclose(best(), by_differences, atol=5e-3)


@pytest.mark.parametrize(("errors", "count"), [("serial", 60), ("strata", 14)])
def test_groups_that_do_not_differ_are_seldom_said_to(errors, count):
    """The likelihood ratio's bias, which grows with the groups, would pass in most of them."""
    found = []
    for seed in range(12):
        pooled = nl.fit(FORMULA, groups(errors, count, seed), **ERRORS[errors])
        found.append(nl.compare(pooled, pooled.update(by="g"))["p_lrt"].iloc[1])
    assert np.sum(np.array(found) < 0.05) <= 2


@pytest.mark.parametrize("errors", ["serial", "strata"])
def test_groups_that_differ_are_said_to(errors):
    data = groups(errors, 30)
    data["y"] *= 1 + 0.1 * (data["g"].astype(int) % 2)
    pooled = nl.fit(FORMULA, data, **ERRORS[errors])
    assert nl.compare(pooled, pooled.update(by={"vmax": "g"}))["p_lrt"].iloc[1] < 1e-3


def test_an_sd_for_each_group_is_tested_as_bartlett_did():
    data = pd.DataFrame({"g": np.arange(40).repeat(5), "x": 1.0})
    data["y"] = np.random.default_rng(0).normal(10, 1, 200)
    plain = nl.fit("y ~ a*x", data, by="g")
    ours = nl.compare(plain, plain.update(variance=nl.PerGroup("g")))["p_lrt"].iloc[1]
    assert ours == pytest.approx(stats.bartlett(*data["y"].to_numpy().reshape(40, 5))[1], rel=1e-4)


def test_too_many_coefficients_to_compare_get_no_misleading_p():
    pooled = nl.fit(FORMULA, groups("serial", 800), **ERRORS["serial"])
    row = nl.compare(pooled, pooled.update(by="g")).iloc[1]
    assert np.isnan(row["p_lrt"])
    assert row["note"] == "too many coefficients"


@pytest.mark.parametrize(
    ("errors", "count"), [("serial", 10), ("serial", 100), ("strata", 100), ("counts", 300)]
)
def test_a_correct_model_passes_its_checks(errors, count):
    """Fitting a curve to each group biases the errors' estimates, through no fault of it."""
    fits = [
        nl.fit(FORMULA, groups(errors, count, seed), by="g", **ERRORS[errors]) for seed in range(6)
    ]
    assert sum(not fit.diagnostics().passed for fit in fits) <= 1


def test_the_absolute_loss_passes_its_checks_and_finds_no_difference():
    fits = [
        nl.fit(FORMULA, groups("plain", 100, seed), by="g", loss="absolute") for seed in range(4)
    ]
    assert sum(not fit.diagnostics().passed for fit in fits) <= 1
    assert sum(fit.anova()["p"].iloc[0] < 0.05 for fit in fits) <= 1


def test_a_wrong_shape_still_fails_under_a_correlation():
    data = groups("serial", 10)
    data["y"] += 25 * np.sin(2 * np.log(data["x"]))
    assert "lack_of_fit" in nl.fit(FORMULA, data, by="g", **ERRORS["serial"]).diagnostics().failed


def test_heavy_tails_still_fail_with_an_sd_for_each_group():
    data = groups("strata", 100)
    data["y"] += 10 * np.random.default_rng(1).standard_t(2, len(data))
    assert "normality" in nl.fit(FORMULA, data, **ERRORS["strata"]).diagnostics().failed


def test_the_checks_of_a_gamma_fit_do_not_depend_on_the_unit():
    data = groups("plain", 10)
    tables = [
        nl.fit(FORMULA, data.assign(y=data["y"] * unit), by="g", family="gamma").diagnostics().table
        for unit in (1, 1e-3)
    ]
    np.testing.assert_allclose(tables[0]["p"], tables[1]["p"], rtol=1e-4)


def test_groups_with_their_own_sds_are_compared_as_welch_did():
    """Kenward and Roger's F agrees with Welch's (1951) to first order."""
    rng, sizes = np.random.default_rng(2), np.full(20, 12)
    data = pd.DataFrame({"g": np.arange(20).repeat(sizes), "x": 1.0})
    data["y"] = rng.normal(10 + 0.03 * data["g"], 1)
    by_group = data.groupby("g")["y"]
    weights = sizes / by_group.var()
    centred = by_group.mean() - np.average(by_group.mean(), weights=weights)
    spread = np.sum((1 - weights / weights.sum()) ** 2 / (sizes - 1)) / (20**2 - 1)
    f = weights @ centred**2 / 19 / (1 + 2 * 18 * spread)
    ours = nl.fit("y ~ a*x", data, by="g", variance=nl.PerGroup("g")).anova().iloc[0]
    assert ours["p"] == pytest.approx(stats.f.sf(f, 19, 1 / (3 * spread)), abs=0.02)
    assert 50 < ours["df2"] < 120


def test_replicated_counts_can_be_checked():
    data = groups("counts", 4)
    assert nl.fit(FORMULA, data, **ERRORS["counts"]).diagnostics().table["p"]["lack_of_fit"] > 0.01


def test_errors_in_x_are_not_taken_for_a_wrong_shape():
    """A row's residual goes with the error in its x, and so with its rank among its replicates."""
    data = groups("plain", 100).assign(sy=5.0, sx=lambda data: 0.05 * data["x"])
    data["x"] = np.random.default_rng(1).normal(data["x"], data["sx"])
    assert nl.fit(FORMULA, data, sd="sy", sd_x="sx").diagnostics().failed == ()


def test_skewed_counts_are_not_taken_for_long_runs():
    x = np.tile(np.geomspace(0.5, 32, 8), 600)
    data = {"x": x, "y": 3 * np.random.default_rng(0).poisson(40 * x / (2 + x) / 3)}
    table = nl.fit(FORMULA, data, family="poisson", quasi=True).diagnostics().table
    assert table["p"]["runs"] > 0.05


def test_a_bootstrap_draws_errors_as_correlated_as_they_were():
    """Maximum likelihood's correlation is far too low here, and would make its limits narrow."""
    fit = nl.fit(FORMULA, groups("serial", 30), by="g", **ERRORS["serial"])
    drawn, usual = (
        one["upper"] - one["lower"] for one in (fit.bootstrap(200).conf_int(), fit.conf_int())
    )
    assert 0.8 < (drawn / usual).filter(like="vmax").mean() < 1.1


def own_km_with_a_constant_cv(groups):
    rng, x = np.random.default_rng(0), np.geomspace(0.5, 32, 8)
    mean = 100 * x / (x + rng.lognormal(np.log(4), 0.3, (groups, 1)))
    y = rng.normal(mean, 0.1 * mean).ravel()
    data = {"x": np.tile(x, groups), "y": y, "g": np.arange(groups).repeat(len(x))}
    return nl.fit("y ~ michaelis_menten(x)", data, by={"km": "g"}, variance=nl.Power())


def test_a_power_that_the_groups_own_curves_bias_fails_no_check():
    fit = own_km_with_a_constant_cv(300)
    assert fit.error_params["power"] > 1.05
    assert fit.diagnostics().table.loc["constant_variance", "p"] > 0.05


@pytest.mark.parametrize(("count", "rank"), [(5, 3), (600, 600), (600, 550)])
def test_few_or_many_contrasts_are_made_independent(count, rank):
    root = np.random.default_rng(0).normal(size=(count, rank))
    white = root.T @ satterthwaite._whitening(root @ root.T)
    assert np.abs(white.T @ white - np.eye(rank)).max() < 1e-6
