"""Where each group or row has unknowns of its own, the shared parameters' limits are free of bias.

All the data are simulated, and so many that the bias is several standard errors.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

import nlwidgets as nl

X = np.linspace(0, 10, 6)


def logistic(y, **options):
    data = {"x": np.tile(X, len(y)), "y": y.ravel(), "g": np.arange(len(y)).repeat(len(X))}
    start = {"k": 1, "tm": 5}
    return nl.fit("y ~ logistic(x)", data, by={"tm": "g"}, start=start, search=False, **options)


def shares(groups, seed=0):
    rng = np.random.default_rng(seed)
    return rng, expit(X - rng.normal(5, 1, (groups, 1)))


def plate(groups=3_000, noise=1, **options):
    rng, mean = shares(groups)
    return logistic(rng.normal(10 * mean, noise), **options)


def bioassay(groups=600):
    rng, mean = shares(groups)
    return logistic(rng.binomial(6, mean), family=nl.Binomial(6), fixed={"ymax": 1})


def uncertain_x(rows=10_000):
    x = (rng := np.random.default_rng(0)).uniform(0, 10, rows)
    data = {"x": rng.normal(x, 0.5), "y": rng.normal(10 * expit(x - 5), 0.3)}
    return nl.fit("y ~ logistic(x)", data, sd=0.3, sd_x=0.5)


@pytest.mark.parametrize(
    "fitted",
    [plate, lambda: plate(loss="huber"), bioassay, uncertain_x],
    ids=["plain", "huber", "binomial", "errors in x"],
)
def test_the_limits_hold_the_true_slope_and_plain_wald_does_not(fitted):
    fit = fitted()
    plain, limits = (fit.conf_int(method=way).loc["k"] for way in ("wald", None))
    assert plain["lower"] > 1 > limits["lower"]
    assert plain.mean() == approx(fit.params["k"])
    assert "corrected for the bias" in fit.methods()


def test_a_straight_line_through_uncertain_x_has_no_bias():
    x = (rng := np.random.default_rng(0)).uniform(0, 10, 2_000)
    fit = nl.fit("y ~ a + b*x", {"x": rng.normal(x, 1), "y": rng.normal(x, 1)}, sd=1, sd_x=1)
    assert not fit.trust.recentring.any()


@pytest.mark.parametrize(("groups", "noise", "within"), [(300, 1, 0.03), (24, 2, 0.15)])
def test_the_correction_is_that_of_boxs_formula(groups, noise, within):
    """With `tm` its own and `k` shared: half the bend along `tm`, on what `tm` cannot draw.

    A difference over one standard error is further from the derivative where the noise is large.
    """
    fit = plate(groups, noise, fixed={"ymax": 10})
    k, tm = fit.params["k"], fit.params.drop("k").to_numpy()[:, None]
    p = expit(k * (X - tm))
    by_k, by_tm = 10 * p * (1 - p) * (X - tm), -10 * p * (1 - p) * k
    variance = fit.sigma**2 / np.sum(by_tm**2, axis=1, keepdims=True)
    bend = 10 * p * (1 - p) * (1 - 2 * p) * k**2 * variance
    apart = by_k - by_tm * np.sum(by_k * by_tm, axis=1, keepdims=True) * variance / fit.sigma**2
    move = np.sum(apart * bend) / np.sum(apart**2) / 2
    faded = move * (1 - (0.25 * fit.se["k"] / move) ** 2)
    assert fit.trust.recentring[fit.params.index.get_loc("k")] == approx(faded, rel=within)


def test_profiles_derived_quantities_and_the_bootstrap_move_alike():
    fit = bioassay(60)
    limits, se = fit.conf_int(), fit.se["k"]
    assert limits.attrs["method"] == "profile"
    assert limits.loc["k"].mean() < fit.params["k"] - 0.7 * se
    twice = fit.derive("2*k").iloc[0]
    assert twice[["lower", "upper"]].to_numpy() == approx(2 * limits.loc["k"].to_numpy(), rel=1e-3)
    resampled = fit.bootstrap(100).conf_int(level=0.2).loc["k"]
    assert resampled.mean() == approx(limits.loc["k"].mean(), abs=0.25 * se)


def test_moved_limits_keep_within_bounds():
    fit = bioassay(60)
    least = fit.conf_int().loc["k", "lower"] + 0.2 * fit.se["k"]
    assert fit.update(bounds={"k": (least, None)}).conf_int().loc["k", "lower"] == least


def test_groups_that_share_nothing_have_no_such_bias():
    rng, mean = shares(40)
    y = rng.normal(10 * mean, 0.5)
    data = pd.DataFrame({"x": np.tile(X, 40), "y": y.ravel(), "g": np.arange(40).repeat(len(X))})
    assert not nl.fit("y ~ logistic(x)", data, by="g").trust.recentring.any()


def test_inactive_groups_do_not_swamp_the_correction():
    rng, mean = shares(200)
    mean[::3] = expit(X - rng.uniform(11, 18, (67, 1)))
    fit = logistic(rng.normal(10 * mean, 1))
    limits = fit.conf_int().loc["k"]
    assert limits["lower"] < 1 < limits["upper"]
    assert -1 < (limits.mean() - fit.params["k"]) / fit.se["k"] < 0
