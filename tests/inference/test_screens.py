"""The short cuts that the flags take never change what is flagged."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from scipy import stats

import nlwidgets as nl
from nlwidgets.inference.flag import codes_of
from nlwidgets.inference.flags.collection import doubt_codes
from nlwidgets.inference.flags.no_response import beats_chance
from nlwidgets.inference.flags.screens.profile_screen import _beyond_critical


def quiet_fit(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nl.FitWarning)
        return nl.fit(*arguments, **options)


@pytest.mark.parametrize("level", [0.2, 0.95])
def test_the_surface_is_probed_at_least_as_far_as_the_wald_limit(level):
    df = np.array([1, 2, 3, 5, 10, 50, 1e4, np.inf])
    ratio = _beyond_critical(level, df) / stats.t.ppf((1 + level) / 2, df)
    assert (ratio >= 1 - 1e-9).all()
    assert (ratio[df >= 10] < 1.01).all()


@pytest.mark.parametrize("extra", [1, 2, 5, 400])
@pytest.mark.parametrize("df", [1, 4, 47, 1e6, np.inf])
@pytest.mark.parametrize("places", [1.0, 25.0])
def test_a_gain_beats_chance_exactly_where_the_f_test_says_so(extra, df, places):
    for gain in np.geomspace(0.01, 1e9, 200):
        tail = stats.chi2.sf(gain, extra) if df == np.inf else stats.f.sf(gain / extra, extra, df)
        with np.errstate(all="ignore"):
            assert beats_chance(gain, extra, df, places) == (1 - (1 - tail) ** places <= 0.05)


def test_a_sound_fit_needs_no_scipy():
    code = (
        "import sys, nlwidgets as nl; x = list(range(0, 120, 4));"
        "y = [25/(1 + 2.7**(5 - v/10)) + v % 3/4 for v in x];"
        "fit = nl.fit('y ~ logistic(x)', {'x': x, 'y': y});"
        "print(len(fit.flags), len(fit.se.dropna()), 'scipy' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["0", "3", "False"]


@pytest.mark.parametrize("family", ["enzyme", "photosynthesis", "sigmoid"])
def test_the_codes_alone_are_those_of_the_full_flags(family):
    x = np.linspace(1, 60, 25)
    y = 25 / (1 + np.exp(-0.1 * (x - 50))) + np.random.default_rng(3).normal(0, 0.5, 25)
    seen = set()
    for model in nl.models.family(family).values():
        if None not in model.constants.values() and len(model.predictors) == 1:
            fit = quiet_fit(model, {"x": x, "y": y}, x="x", y="y")
            assert doubt_codes(fit.solution) == codes_of(fit.flags), model.name
            seen.update(codes_of(fit.flags))
    assert "unbounded" in seen


@pytest.mark.parametrize("seed", range(12))
def test_a_profile_that_levels_off_is_seen_to_before_the_arithmetic_gives_out(seed):
    """As b nears 0, y0 and a run off in opposite directions, and the curve becomes a logarithm."""
    x = np.geomspace(0.5, 100, 30)
    data = {"x": x, "y": 5 + 20 * x**0.02 / 0.02 + np.random.default_rng(seed).normal(0, 4, 30)}
    fit, limit = quiet_fit("y ~ y0 + a*x**b", data), quiet_fit("y ~ y0 + a*log(x)", data)
    allowed = limit.rss - fit.rss < stats.t.ppf(0.975, 27) ** 2 * fit.sigma**2
    assert ("unbounded" in codes_of(fit.flags)) == allowed
    assert np.isinf(fit.conf_int().loc["a"]).any() == allowed
    assert sum(sum(pair) for flag in fit.flags for pair in flag.sides) >= 2 * allowed


@pytest.mark.parametrize("seed", range(4))
def test_a_refit_that_fails_from_afar_is_not_taken_for_a_limit(seed):
    """`lactin` needs delta < 1/rho, which a long step in rho breaks."""
    x = np.repeat([0.5, 1, 2, 4, 8, 16, 32], 3)
    data = {"x": x, "y": 200 * x / (3 + x) + np.random.default_rng(seed).normal(0, 8, len(x))}
    fit, held = (quiet_fit("y ~ lactin(x)", data, fixed=fixed) for fixed in ({}, {"rho": 0.9}))
    assert np.sqrt(held.rss - fit.rss) / fit.sigma < stats.t.ppf(0.975, fit.df_resid)
    assert fit.conf_int().loc["rho", "upper"] > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_an_effect_that_a_bound_holds_at_zero_has_not_run_away(seed):
    rng, x = np.random.default_rng(seed), np.tile(np.linspace(20, 120, 10), 8)
    g, u = np.repeat(np.arange(8) // 2, 10), np.repeat(np.arange(8) % 2, 10)
    y = np.array([62, 61, 50, 63])[g] / (1 + np.exp(-0.08 * (x - 55))) + rng.normal(0, 1, 80)
    data = {"x": x, "y": y, "g": g, "u": u}
    fit = quiet_fit("y ~ logistic(x)", data, by={"ymax": "g + u"}, bounds={"ymax": (0, 57)})
    assert codes_of(fit.flags) == ["at_bound"]
    assert not np.isinf(fit.conf_int()).any(axis=None)


def test_many_faint_curves_are_flagged_as_each_would_be_alone():
    rng, x, g = np.random.default_rng(0), np.tile([0.5, 1, 2, 4, 8, 16], 150), np.arange(900) // 6
    y = 10 * x / (x + np.geomspace(1, 40, 150)[g]) + rng.normal(0, 0.4, 900)
    formula, options = "y ~ v*x/(k + x)", {"start": {"v": 10, "k": 5}, "search": False}
    with pytest.warns(nl.FitWarning):
        fits = nl.fit_each(formula, {"x": x, "y": y, "g": g}, each="g", **options)
    alone = [quiet_fit(formula, {"x": x[g == at], "y": y[g == at]}, **options) for at in range(150)]
    assert fits.status.tolist() == [", ".join(codes_of(fit.flags)) or "ok" for fit in alone]
    assert 20 < (fits.status == "unbounded").sum() < 130
