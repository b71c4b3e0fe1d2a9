"""A profile interval covers what the test accepts, and no more. All the data are simulated."""

import numpy as np
import pytest
from scipy import optimize, stats

import nlwidgets as nl

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")


def linear_rss(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns])
    return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2)


def f_test_accepts(rss, least, df):
    return (rss / least - 1) * df < stats.f.ppf(0.95, 1, df)


def assert_covered_or_flagged(fit, name, value):
    lower, upper = fit.conf_int().loc[name, ["lower", "upper"]]
    assert fit.flags or lower <= value <= upper, f"({lower:g}, {upper:g}) leaves out {value:g}"


def test_a_frequencys_interval_allows_for_a_rival_that_fits_as_well():
    """Two short spells of a wave leave the number of cycles between them open. Linear regression
    at w = 1.145 has F = 0.5 against the best fit."""
    rng = np.random.default_rng(21)
    x = np.round(np.sort(np.r_[rng.uniform(0, 3, 7), rng.uniform(17, 20, 7)]), 2)
    y = np.round(5 + 2 * np.sin(1.5 * x + 0.5) + rng.normal(0, 0.4, 14), 2)
    fit = nl.fit("y ~ c + a*sin(w*x) + b*cos(w*x)", {"x": x, "y": y})
    assert f_test_accepts(linear_rss(y, np.sin(1.145 * x), np.cos(1.145 * x)), fit.rss, 10)
    assert_covered_or_flagged(fit, "w", 1.145)


@pytest.mark.parametrize(
    ("each", "sd", "options"),
    [
        (7, 0.5, {"by": "g"}),
        (7, 0.5, {"by": {"w": "g", "a": "g", "b": "g"}}),
        (7, 0.7, {"by": {"c": "g", "a": "g", "b": "g"}}),
        (7, 0.7, {"correlation": nl.CompoundSymmetry("unit")}),
        (700, 7.0, {}),
    ],
)
def test_rivals_are_found_with_groups_a_correlation_or_many_rows(each, sd, options):
    """Every frequency on a grid that fits nearly as well is in the interval."""
    formula, name, rivals = "y ~ c + a*sin(w*x) + b*cos(w*x)", "w", 0
    name += "[0]" * (options.get("by") == "g" or "w" in options.get("by", ()))
    for seed in range(4):
        rng, row = np.random.default_rng(seed), np.arange(4 * each)
        x = rng.uniform(0, 3, len(row)) + 27 * (row % 2)
        data = {"x": x, "y": rng.normal(5 + 2 * np.sin(1.5 * x + 0.5), sd), "g": row // (2 * each)}
        fit = nl.fit(formula, data | {"unit": row // 2}, start={"w": 1.5}, **options)
        lower, upper = fit.conf_int().loc[name]
        for turns in (-1, 1):
            start = {**fit.params, name: fit.params[name] + turns * 2 * np.pi / 27}
            rival = fit.update(start=start, search=False)
            if 2 * (fit.loglik - rival.loglik) < 3:
                rivals += abs(rival.params[name] - fit.params[name]) > 0.1
                assert lower < rival.params[name] < upper
    assert rivals


def test_the_interval_reaches_a_rival_of_a_smooth_curve_that_the_search_met():
    model = nl.models["lactin"]
    x = np.linspace(*model.x_range, 14)
    y = model(x, **model.example)
    y += np.random.default_rng(6).normal(0, 0.05 * np.ptp(y), 14)
    fit = nl.fit("y ~ lactin(x)", {"x": x, "y": y})
    lower, upper = fit.conf_int().loc["rho"]
    for rho in (0.008, 0.128):
        assert f_test_accepts(fit.update(fixed={"rho": rho}).rss, fit.rss, 10)
        assert lower < rho < upper


def test_a_breaks_interval_allows_for_a_rival_that_fits_as_well():
    """Two lines. Linear regression with the break at 17.2 has F = 3.7, below the critical 4.49."""
    x = np.arange(1.0, 21)
    noise = np.random.default_rng(222).normal(0, 0.9, 20)
    y = np.round(2 + np.minimum(x, 10) + 0.3 * np.maximum(x - 10, 0) + noise, 2)
    fit = nl.fit("y ~ bilinear(x)", {"x": x, "y": y})
    assert f_test_accepts(linear_rss(y, x, np.maximum(x - 17.2, 0)), fit.rss, 16)
    assert_covered_or_flagged(fit, "xs", 17.2)


def test_an_inhibition_constants_interval_goes_on_beyond_infinity():
    """A weak inhibitor, with Ki = 60. The F test accepts 1/Ki from -0.10 to 0.12, and so every Ki
    above 8.1."""
    s, inhibitor = np.tile([0.5, 1, 2, 4, 8, 16], 3), np.repeat([0.0, 1, 2], 6)
    noise = np.random.default_rng(6).normal(0, 0.3, 18)
    v = np.round(10 * s / (2 * (1 + inhibitor / 60) + s) + noise, 2)
    data = {"sub": s, "inh": inhibitor, "v": v}
    fit = nl.fit("v ~ Vm*sub/(Km*(1 + inh/Ki) + sub)", data)
    held = optimize.least_squares(
        lambda p: v - p[0] * s / (p[1] * (1 + inhibitor / 60) + s), [10, 2]
    )
    assert f_test_accepts(2 * held.cost, fit.rss, 15)
    assert fit.conf_int().loc["Ki"].tolist() == [-np.inf, np.inf]
    low, high = 1 / fit.update("v ~ Vm*sub/(Km*(1 + inh*u) + sub)").conf_int().loc["u"]
    assert f"two pieces, below {low:.3g} and above {high:.3g}" in fit.flags[0].message
    # Bounded, the estimate runs away, and the way back from there must not skip to the bound.
    upper = (
        fit.update("v ~ Vm*sub/(Km*(1 + inh*u) + sub)", bounds={"u": (0, None)}).conf_int().upper
    )
    bounded = fit.update(bounds={"Ki": (0, None)}).conf_int().loc["Ki"]
    assert bounded.tolist() == pytest.approx([1 / upper["u"], np.inf], rel=0.05)


def test_a_plateau_out_of_reach_says_that_its_set_is_in_pieces():
    x = np.arange(1.0, 11)
    data = {"x": x, "y": 10 * x / (300 + x) + np.random.default_rng(0).normal(0, 0.06, 10)}
    typed = nl.fit("y ~ Vm*x/(K + x)", data)
    assert "in pieces" in typed.flags[0].message and typed.conf_int().lower["K"] > 0
    assert "pieces" not in nl.fit("y ~ michaelis_menten(x)", data).flags[0].message


FOUR_PARAMETERS = "y ~ Bottom + (Top - Bottom)/(1 + 10^((logEC50 - x)*Hill))"


LOG_DOSES = np.arange(-9, -4.4, 0.5)


def test_the_tops_limit_does_not_come_from_the_mirrored_curve():
    """A rising four-parameter curve. A grid over logEC50 and Hill > 0 puts Top's lower limit at
    65.25."""
    y = [2.9, 12.5, -4.0, 18.1, 25.6, 18.2, 39.5, 57.3, 70.8, 79.9]
    fit = nl.fit(FOUR_PARAMETERS, {"x": LOG_DOSES, "y": y}, start={"Hill": 1})
    assert fit.params["Top"] > fit.params["Bottom"]
    assert fit.conf_int().loc["Top", "lower"] == pytest.approx(65.25, abs=0.5)


def test_the_unbounded_flag_and_the_interval_agree_on_which_limit_is_missing():
    """The top plateau is not reached. A grid over logEC50 and Hill > 0 gives Top (71.18, inf)."""
    y = [13.4, 24.0, -5.2, 27.4, 14.9, 15.1, 28.4, 45.3, 72.4, 95.2]
    fit = nl.fit(FOUR_PARAMETERS, {"x": LOG_DOSES, "y": y}, start={"Hill": 1})
    flags = [flag for flag in fit.flags if flag.code == "unbounded" and flag.sides]
    sides = {
        name: pair for flag in flags for name, pair in zip(flag.params, flag.sides, strict=True)
    }
    missing = np.isinf(fit.conf_int().loc["Top", ["lower", "upper"]])
    assert tuple(missing) == tuple(sides["Top"]) == (False, True)


def test_limits_are_right_for_an_additive_parameter_with_bounds():
    """top is additive in A and B, and at most 100; no estimate touches that. SciPy's SLSQP, with
    every cell held in bounds, gives the limits."""
    x = np.tile([1.0, 2, 4, 8, 16], 6)
    a, b = np.repeat([0, 1, 2], 10), np.tile(np.repeat([0, 1], 5), 3)
    noise = np.random.default_rng(0).normal(0, 3, 30)
    y = np.round((np.array([80, 86, 92])[a] + 6 * b) * x / (3 + x) + noise, 1)
    data = {"x": x, "y": y, "A": np.array(["a1", "a2", "a3"])[a], "B": np.array(["b1", "b2"])[b]}
    fit = nl.fit("y ~ top*x/(k + x)", data, by={"top": "A + B"}, bounds={"top": (0, 100)})
    expected = {
        "top[base]": (75.4578, 83.9256),
        "top[+A=a2]": (0.6474, 8.6809),
        "top[+A=a3]": (8.5862, 16.5221),
        "top[+B=b2]": (3.1497, 9.6802),
        "k": (2.6984, 3.3377),
    }
    for name, (lower, upper) in expected.items():
        found = fit.conf_int().loc[name, ["lower", "upper"]].to_numpy()
        assert found == pytest.approx([lower, upper], abs=0.01 * (upper - lower)), name
