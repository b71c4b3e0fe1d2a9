"""Errors in x, against York's line and against the whole problem with every true x in it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import nlwidgets as nl

CASES = json.loads((Path(__file__).parents[1] / "answers" / "errors_in_x.json").read_text())[
    "cases"
]
YORK, DECAY = CASES


def fitted(case, **changes):
    return nl.fit(case["formula"], case["data"], **case["options"] | changes)


def least_misfit(curve, theta, data, sy, sx):
    """With each true x found on a fine grid."""
    x, y = (np.asarray(data[name])[:, None] for name in "xy")
    t = np.linspace(-5, 5, 40_001)
    return np.min(((y - curve(x + sx * t, *theta)) / sy) ** 2 + t**2, axis=1).sum()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_estimates_and_chi_squared(case):
    fit, right = fitted(case), case["results"]
    assert fit.params.to_dict() == pytest.approx(right["params"], rel=1e-6)
    assert fit.se.to_dict() == pytest.approx(right["se"], rel=1e-5)
    row, df = fit.glance().iloc[0], fit.n - len(fit.params)
    assert row["chi2"] == pytest.approx(right["chi2"], rel=1e-9)
    assert row["chi2_p"] == pytest.approx(stats.chi2.sf(right["chi2"], df))
    relative = fitted(case, known_sd=False)
    assert relative.se.to_numpy() == pytest.approx(fit.se.to_numpy() * np.sqrt(row["chi2"] / df))


def test_the_summary_and_the_figure():
    fit = fitted(YORK)
    assert "chi-squared 11.87 on 8 df (P 0.16)" in str(fit.summary())
    bars = [np.ptp(one.get_segments(), axis=1) for one in fit.plot().axes[0].collections[:2]]
    assert np.sum(bars, axis=0) / 2 == pytest.approx(
        pd.DataFrame(YORK["data"])[["sx", "sy"]].values
    )


def test_a_line_is_the_same_whichever_way_round():
    fit = fitted(YORK)
    turned = nl.fit("x ~ (y - a)/b", YORK["data"], sd="sx", sd_x="sy", known_sd=True)
    assert turned.params[["a", "b"]].to_numpy() == pytest.approx(fit.params.to_numpy(), rel=1e-6)
    assert turned.conf_int().loc[["a", "b"]].values == pytest.approx(
        fit.conf_int().values, rel=1e-4
    )


def test_two_numbers_give_demings_line():
    x, y = (np.array(YORK["data"][name]) for name in "xy")
    ((xx, xy), (_, yy)), ratio = np.cov(x, y), 4
    slope = (yy - ratio * xx + np.hypot(yy - ratio * xx, 2 * np.sqrt(ratio) * xy)) / (2 * xy)
    assert fitted(YORK, sd=2, sd_x=1, known_sd=False).params["b"] == pytest.approx(slope, rel=1e-7)


def test_exact_x_is_weighted_least_squares():
    exact, plain = fitted(DECAY, sd_x=0), fitted(DECAY, sd_x=None)
    assert exact.tidy().values == pytest.approx(plain.tidy().values, rel=1e-4)
    assert exact.loglik == pytest.approx(plain.loglik)


@pytest.mark.parametrize(
    ("formula", "curve", "truth"),
    [
        ("a*exp(-((x - b)/c)^2)", lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)), (5, 5, 1)),
        ("a*sin(b*x + c)", lambda x, a, b, c: a * np.sin(b * x + c), (2, 2, 0.5)),
        ("a + b*min(x, c)", lambda x, a, b, c: a + b * np.minimum(x, c), (1, 2, 5)),
    ],
)
def test_a_bent_curve_reaches_the_true_optimum(formula, curve, truth):
    rng, x = np.random.default_rng(3), np.linspace(1, 9, 24)
    data = {"x": rng.normal(x, 0.2), "y": rng.normal(curve(x, *truth), 0.1)}
    fit = nl.fit(f"y ~ {formula}", data, sd=0.1, sd_x=0.2, known_sd=True)
    theta = fit.params[["a", "b", "c"]].to_numpy()
    assert fit.rss == pytest.approx(least_misfit(curve, theta, data, 0.1, 0.2), rel=1e-4)

    def whole(p):
        return np.append((data["y"] - curve(p[3:], *p[:3])) / 0.1, (data["x"] - p[3:]) / 0.2)

    assert fit.rss <= 2 * optimize.least_squares(whole, np.append(truth, x)).cost + 1e-6


def test_groups_and_fit_each():
    data = pd.DataFrame(DECAY["data"]).assign(g=np.tile(["p", "q"], 10))
    together = nl.fit(DECAY["formula"], data, by="g", **DECAY["options"])
    apart = nl.fit_each(DECAY["formula"], data, each="g", **DECAY["options"])
    assert together.params.to_numpy() == pytest.approx(apart.params.values.T.ravel(), rel=1e-5)
    test = nl.compare(together, fitted(DECAY))
    assert test["lrt"].max() == pytest.approx(fitted(DECAY).rss - together.rss)


def test_the_bootstrap_draws_x_too():
    fit = fitted(YORK)
    drawn = fit.bootstrap(600).params["b"]
    assert abs(drawn.mean() - fit.params["b"]) < 0.2 * fit.se["b"]
    assert drawn.std() == pytest.approx(fit.se["b"], rel=0.12)


def test_a_cloud_sets_no_limit_to_the_slope():
    data = dict(zip("xy", np.random.default_rng(2).normal(size=(2, 15)), strict=True))
    with pytest.warns(nl.FitWarning, match="limit"):
        fit = nl.fit("y ~ a + b*x", data, sd=1, sd_x=1)
    assert np.isinf(fit.conf_int().loc["b"]).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sd": None, "known_sd": False}, "`sd_x` needs `sd`"),
        ({"sd_x": -1.0}, "above zero"),
        ({"sd_x": "-sx"}, "is negative in 10 rows"),
        ({"sd_x": [1, 2]}, "cannot be a list"),
        ({"known_sd": False, "loss": "huber"}, "`sd_x` cannot be combined with `loss`"),
    ],
)
def test_what_cannot_be_done_is_named(changes, message):
    with pytest.raises(nl.InputError, match=message):
        fitted(YORK, **changes)


def test_one_predictor_and_one_set_of_sds():
    with pytest.raises(nl.InputError, match="one predictor"):
        fitted(YORK | {"formula": "y ~ a + b*x + c*sx"})
    with pytest.raises(nl.InputError, match="different SDs of x"):
        nl.compare(fitted(YORK), fitted(YORK, sd_x=None))


def test_the_scatter_on_a_peaks_flanks_is_not_counted_as_peaks():
    rng, true = np.random.default_rng(0), np.linspace(0, 10, 150)
    curve = 6 * np.exp(-((true - 3) ** 2)) + 2 * np.exp(-2 * (true - 7) ** 2)
    data = {"x": rng.normal(true, 0.08), "y": rng.normal(curve, 0.03)}
    fit = nl.fit_peaks(data, "x", "y", sd=0.03, sd_x=0.08, known_sd=True)
    assert fit.peaks()["center"].tolist() == pytest.approx([3, 7], abs=0.05)
