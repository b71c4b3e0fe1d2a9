"""The equations of docs/methods, computed as they are written there, give the package's numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from pytest import approx
from scipy import optimize, stats

import nlwidgets as nl

N, P = 24, 2
X = np.geomspace(0.2, 12, N)
W = 1 / (1 + X / 4)
FORMULA = "y ~ top*x/(half + x)"


def curve(top, half, x=X):
    return top * x / (half + x)


def jacobian(top, half, x=X):
    return np.column_stack([x / (half + x), -top * x / (half + x) ** 2])


Y = np.random.default_rng(0).normal(curve(40, 2), 1.2 / np.sqrt(W))
DATA = pd.DataFrame({"x": X, "y": Y, "w": W, "pair": np.arange(N) % 2})
T = stats.t.ppf(0.975, N - P)


@pytest.fixture(scope="module")
def fit():
    return nl.fit(FORMULA, DATA, weights="w")


def test_least_squares_and_its_criteria(fit):
    rss, j, k = W @ (Y - curve(*fit.params)) ** 2, jacobian(*fit.params), P + 1
    loglik = np.log(W).sum() / 2 - N / 2 * (np.log(2 * np.pi * rss / N) + 1)
    aic = 2 * k - 2 * loglik
    assert fit.cov.to_numpy() == approx(rss / (N - P) * inv(j.T * W @ j))
    assert [fit.loglik, fit.aic, fit.aicc, fit.bic] == approx(
        [loglik, aic, aic + 2 * k * (k + 1) / (N - k - 1), k * np.log(N) - 2 * loglik]
    )


def test_profile_limits(fit):
    for half in fit.conf_int().loc["half"]:
        rise = fit.update(fixed={"half": half}).rss - fit.rss
        assert rise / fit.sigma**2 == approx(T**2, rel=1e-3)


def test_wald_limits_and_bands(fit):
    (top, half), cov = fit.params, fit.cov.to_numpy()
    gradient, (j,) = np.array([1 / half, -top / half**2]), jacobian(top, half, np.array([3.0]))
    assert fit.derive("top/half", method="wald").upper.item() == approx(
        top / half + T * np.sqrt(gradient @ cov @ gradient)
    )
    for interval, scatter in ("confidence", 0), ("prediction", fit.sigma**2 / 0.5):
        upper = fit.predict({"x": [3], "w": [0.5]}, interval).upper.item()
        assert upper == approx(curve(top, half, 3) + T * np.sqrt(j @ cov @ j + scatter))


def test_influence(fit):
    j, r = jacobian(*fit.params) * np.sqrt(W)[:, None], fit.residuals * np.sqrt(W)
    h = np.diag(j @ inv(j.T @ j) @ j.T)
    z = r / (fit.sigma * np.sqrt(1 - h))
    expected = [h, z, z * np.sqrt((N - P - 1) / (N - P - z**2)), z**2 / P * h / (1 - h)]
    found = fit.augment()[["leverage", "standardised", "studentised", "cooks_distance"]]
    assert found.to_numpy() == approx(np.column_stack(expected))


def test_goodness(fit):
    r, found = fit.residuals, fit.goodness()
    total = W @ (Y - np.average(Y, weights=W)) ** 2
    spread = Y.var() + fit.fitted.var(ddof=0) + r.mean() ** 2
    assert found["pseudo_r2"] == approx(1 - W @ r**2 / total)
    assert found["concordance"] == approx(1 - np.mean(r**2) / spread)


def test_comparison_and_averaging(fit):
    large = fit.update(f"{FORMULA} + base")
    table = nl.compare(fit, large, derive="half")
    rows, average = table.iloc[:2], table.iloc[2]
    support = np.exp(-rows.aicc / 2) / np.exp(-rows.aicc / 2).sum()
    mean = support @ rows.estimate
    assert rows.f.iloc[1] == approx((fit.rss - large.rss) / (large.rss / (N - 3)))
    assert rows.lrt.iloc[1] == approx(2 * (large.loglik - fit.loglik))
    assert [average.estimate, average.se**2] == approx(
        [mean, support @ (rows.se**2 + (rows.estimate - mean) ** 2)]
    )


def test_the_test_of_groups():
    fit, names = nl.fit(FORMULA, DATA, by={"top": "pair"}), ["top[0]", "top[1]"]
    c, m, cov = np.array([1, -1]), fit.params[names], fit.cov.loc[names, names]
    assert fit.anova().f.iloc[0] == approx((c @ m) ** 2 / (c @ cov @ c))


def test_a_variance_function_with_a_correlation():
    fit = nl.fit(FORMULA, DATA, variance=nl.Power(), correlation=nl.AR1())
    lags = np.abs(np.subtract.outer(range(N), range(N)))

    def cost(parameters):
        g, correlation = fit.fitted ** parameters[0], np.tanh(parameters[1]) ** lags
        z = fit.residuals / g
        volume = np.log(g).sum() + np.linalg.slogdet(correlation)[1] / 2
        return N / 2 * np.log(z @ inv(correlation) @ z) + volume

    power, rho = optimize.minimize(cost, [0, 0]).x
    assert fit.error_params.to_dict() == approx({"power": power, "rho": np.tanh(rho)}, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "variance", "deviance"),
    [
        ("poisson", lambda mu: mu, lambda y, mu: 2 * (y * np.log(y / mu) - (y - mu))),
        ("gamma", lambda mu: mu**2, lambda y, mu: 2 * ((y - mu) / mu - np.log(y / mu))),
    ],
)
def test_families(family, variance, deviance):
    fit = nl.fit(FORMULA, {"x": X, "y": (y := Y.round())}, family=family)
    mu, j = curve(*fit.params), jacobian(*fit.params)
    dispersion = 1 if family == "poisson" else np.sum((y - mu) ** 2 / variance(mu)) / (N - P)
    assert fit.deviance == approx(deviance(y, mu).sum())
    assert fit.cov.to_numpy() == approx(dispersion * inv(j.T / variance(mu) @ j), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "weight"),
    [
        ("huber", lambda u: np.minimum(1, 1.345 / abs(u))),
        ("bisquare", lambda u: np.maximum(0, 1 - u**2 / 4.685**2) ** 2),
    ],
)
def test_robust_losses(fit, loss, weight):
    robust = fit.update(loss=loss)
    r = np.sqrt(W) * robust.residuals.to_numpy()
    scale = np.median(abs(r)) / 0.6745
    assert robust.sigma == approx(scale, rel=1e-5)
    assert robust.augment().robustness_weight.to_numpy() == approx(weight(r / scale), rel=1e-4)


def test_loess():
    def row(at):
        distance, basis = abs(X - at), np.vander(X - at, 3)
        weight = np.maximum(0, 1 - (distance / np.sort(distance)[int(N * 0.7) - 1]) ** 3) ** 3
        return (inv(basis.T * weight @ basis) @ basis.T * weight)[-1]

    smooth, hat = nl.loess("y ~ x", DATA, span=0.7), np.array([row(at) for at in X])
    r, m, t = Y - hat @ Y, (np.eye(N) - hat) @ (np.eye(N) - hat).T, hat.trace()
    assert [smooth.sigma**2, smooth.df_resid] == approx(
        [r @ r / m.trace(), m.trace() ** 2 / (m @ m).trace()]
    )
    assert list(smooth.span_criteria([0.7]).iloc[0][["cv", "gcv", "aicc"]]) == approx(
        [
            np.mean((r / (1 - hat.diagonal())) ** 2),
            r @ r / N / (1 - t / N) ** 2,
            np.log(r @ r / N) + 1 + 2 * (t + 1) / (N - t - 2),
        ]
    )
