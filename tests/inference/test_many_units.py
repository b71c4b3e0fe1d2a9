"""With many units, a mixed fit's limits, tests and checks are not misled by nlme's linearisation.

All the data are simulated.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import nlwidgets as nl

X, UNITS = np.geomspace(0.5, 32, 5), 300
MODEL = "y ~ michaelis_menten(x)"


def table(y):
    units = np.arange(len(y)).repeat(len(X))
    return pd.DataFrame({"x": np.tile(X, len(y)), "y": y.ravel(), "unit": units})


def rates(seed, sd_vmax=0.0, sd_km=0.0, noise=8.0, units=UNITS):
    rng = np.random.default_rng(seed)
    vmax, km = rng.normal([[[100]], [[4]]], [[[sd_vmax]], [[sd_km]]], (2, units, 1))
    return rng.normal(vmax * X / (km + X), noise)


def exact_estimates(y, effect, sd):
    """The marginal likelihood on a fine grid of the one effect, maximised by SciPy."""
    z = np.linspace(-4.5, 4.5, 46)

    def cost(p):
        own = {"vmax": p[0], "km": p[1]}
        own[effect] = own[effect] + p[2] * z[:, None, None]
        rows = stats.norm.logpdf(y, own["vmax"] * X / (own["km"] + X), p[3]).sum(axis=2)
        return -special.logsumexp(rows - z[:, None] ** 2 / 2, axis=0).sum()

    return optimize.minimize(cost, [100, 4, sd, 8], method="Powell", tol=1e-8).x[:2]


def middle(limits):
    return ((limits["lower"] + limits["upper"]) / 2).to_numpy()


@pytest.fixture(scope="module")
def fit():
    return nl.fit(MODEL, table(rates(0, sd_vmax=20)), random=nl.Random(["vmax"], by="unit"))


@pytest.mark.parametrize(("effect", "sd"), [("vmax", 20), ("km", 0.7)])
def test_limits_are_centred_on_the_maximum_of_the_exact_likelihood(effect, sd):
    y = rates(1, **{f"sd_{effect}": sd})
    fit = nl.fit(MODEL, table(y), random=nl.Random([effect], by="unit"))
    exact, se = exact_estimates(y, effect, sd), fit.se.to_numpy()
    assert abs(fit.params["km"] - exact[1]) > se[1]
    # One step leaves a little, since the variances are held.
    assert np.abs((middle(fit.conf_int()) - exact) / se).max() < 0.3


def test_every_kind_of_limit_has_that_centre(fit):
    vmax, km = middle(fit.conf_int())
    assert middle(fit.derive("km")) == approx(km)
    assert middle(fit.derive("vmax/km")) == approx(vmax / km, rel=1e-3)
    band = fit.predict([4.0], interval="confidence", per_unit=False)
    assert middle(band) == approx(vmax * 4 / (km + 4), abs=0.05 * band["se"].iloc[0])
    assert middle(fit.inverse(vmax / 2, interval="confidence", method="wald")) == approx(km, 1e-3)


def test_an_inverted_band_ends_where_the_band_does(fit):
    crossing = fit.inverse(20, interval="confidence", method="inversion").iloc[0]
    band = fit.predict(
        crossing[["lower", "upper"]].to_numpy(float), interval="confidence", per_unit=False
    )
    edges = band["upper"].iloc[0], band["lower"].iloc[1]
    assert edges == approx((20, 20), abs=0.1 * band["se"].iloc[0])


@pytest.mark.parametrize("kind", ["case", "residual", "wild", "parametric"])
def test_so_has_a_bootstrap(fit, kind):
    limits = fit.bootstrap(30, kind=kind).conf_int(level=0.5)
    assert (middle(limits) - middle(fit.conf_int())) / fit.se.to_numpy() == approx([0, 0], abs=0.4)


def test_a_test_agrees_with_the_limits(fit):
    upper = fit.conf_int().loc["km", "upper"]
    shifted = fit.update(formula=f"y ~ vmax*x/({upper} + d + x)")
    assert shifted.tidy().loc["d", "statistic"] < -3
    assert shifted.tidy().loc["d", "p"] == approx(0.05, abs=0.002)
    held = fit.update(fixed={"km": fit.conf_int().loc["km", "lower"]})
    assert nl.compare(held, fit)["p_lrt"].max() == approx(0.05, abs=0.005)


def test_groups_whose_biases_differ_are_compared_without_them():
    y = np.vstack([rates(2, sd_vmax=20), rates(3, sd_vmax=20, noise=0.5)])
    data = table(y).assign(g=np.repeat(["noisy", "quiet"], y.size // 2))
    errors = {"random": nl.Random(["vmax"], by="unit"), "variance": nl.PerGroup("g")}
    fit = nl.fit(MODEL, data, by="g", **errors)
    contrast, limits = fit.contrasts("km").iloc[0], fit.conf_int()
    corrected = np.subtract(*middle(limits.loc[["km[noisy]", "km[quiet]"]]))
    assert corrected - contrast["estimate"] > contrast["se"]
    assert middle(fit.contrasts("km")) == approx(corrected)
    assert contrast["p"] == approx(2 * stats.norm.sf(abs(corrected) / contrast["se"]), abs=0.02)
    assert fit.anova().loc["km: g", "p"] == approx(contrast["p"], rel=1e-3)


def test_limits_hold_the_estimate_and_the_summary_gives_the_corrected_one():
    both = nl.Random(["vmax", "km"], by="unit")
    fit = nl.fit(MODEL, table(rates(4, sd_vmax=15, sd_km=1)), random=both)
    lower, upper = fit.conf_int().loc["km"]
    assert lower == fit.params["km"] < 4 - 2.5 * fit.se["km"] < 4 < upper
    assert "centred on corrected estimates, such as `km` = " in " ".join(str(fit.summary()).split())


def test_a_curve_that_is_linear_has_no_bias():
    fit = nl.fit(
        "y ~ a + b*x", table(rates(5, sd_vmax=20)), random=nl.Random(["a", "b"], by="unit")
    )
    assert middle(fit.conf_int()) == approx(fit.params.to_numpy(), rel=1e-12)
    assert "corrected estimates" not in str(fit.summary())


def test_effects_too_many_for_a_grid_are_sampled(fit, monkeypatch):
    monkeypatch.setattr("nlwidgets.engine.estimators.mixed.effects_posterior._MOST_ON_A_GRID", 0)
    sampled = middle(fit.update().conf_int())
    monkeypatch.undo()
    assert (sampled - middle(fit.conf_int())) / fit.se.to_numpy() == approx([0, 0], abs=0.05)


def p_of_effects(data, *names):
    fit = nl.fit(MODEL, data, random=nl.Random(names, by="unit"))
    return fit.diagnostics().table.loc["random_effects", "p"]


def test_normal_effects_pass_their_check_though_their_predictions_are_not_normal():
    curved = table(rates(6, sd_vmax=15, sd_km=1))
    uneven = table(rates(7, sd_vmax=15)).query("unit % 2 == 0 or x < 1")
    assert p_of_effects(curved, "vmax", "km") > 0.05
    assert p_of_effects(uneven, "vmax") > 0.05


def test_units_of_two_kinds_fail_it():
    y = rates(8, sd_vmax=5, units=60) * np.resize([[0.75], [1.25]], (60, 1))
    assert p_of_effects(table(y), "vmax") < 0.001
