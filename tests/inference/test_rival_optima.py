"""A second optimum that fits as well is flagged and spanned, with groups and weights too."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")

WAVE = "y ~ a*sin(w*x + p) + c"
ERRORS = {
    "variance": {"variance": nl.Exponential("x")},
    "correlation": {"correlation": nl.CAR1("x")},
    "robust": {"loss": "huber"},
    "absolute": {"loss": "absolute"},
}


def two_bursts(seed, x=None):
    """Simulated: the gap between the bursts could hold one wave more or less."""
    x = np.r_[np.linspace(0, 2, 10), np.linspace(40, 42, 10)] if x is None else x
    noise = np.random.default_rng(seed).normal(0, 0.12, len(x))
    return pd.DataFrame({"x": x, "y": 5 + np.sin(3 * x + 1) + noise})


def thermal(seed):
    """Simulated: Lactin's curve has a second optimum, in which its two terms nearly cancel."""
    x = np.linspace(10, 38, 12)
    y = nl.models["lactin"](x, rho=0.008, tmax=42, delta=2.5, lam=-1.08)
    return pd.DataFrame({"x": x, "y": y + np.random.default_rng(seed).normal(0, 0.02, 12)})


def grouped(*tables):
    return pd.concat([one.assign(g=f"g{at}") for at, one in enumerate(tables)], ignore_index=True)


def codes(fit):
    return [flag.code for flag in fit.flags]


@pytest.mark.parametrize("errors", ERRORS)
def test_a_rival_is_flagged_under_any_errors(errors):
    (flag,) = nl.fit(WAVE, two_bursts(0), **ERRORS[errors]).flags
    assert (flag.code, "w" in flag.params) == ("rival_optimum", True)


@pytest.mark.parametrize("errors", ["variance", "robust"])
def test_a_wave_sampled_throughout_has_no_rival(errors):
    data = two_bursts(0, np.sort(np.random.default_rng(1).uniform(0, 42, 120)))
    assert codes(nl.fit(WAVE, data, **ERRORS[errors])) == []


def test_the_flag_names_the_group_that_has_the_rival():
    clear = two_bursts(1, np.sort(np.random.default_rng(1).uniform(0, 42, 120)))
    (flag,) = nl.fit(WAVE, grouped(clear, two_bursts(0)), by="g").flags
    assert flag.code == "rival_optimum"
    assert "w[g1]" in flag.params
    assert not [name for name in flag.params if "g0" in name]


@pytest.mark.parametrize("by", ["g", {"lam": "g"}, {"rho": "g"}], ids=str)
def test_the_interval_of_a_grouped_fit_spans_its_rival(by):
    fit = nl.fit("y ~ lactin(x)", grouped(thermal(2), thermal(52)), by=by)
    name = next(name for name in fit.params.index if name.startswith("rho"))
    other = fit.update(bounds={name: (0.05, 1) if fit.params[name] < 0.05 else (0, 0.05)})
    assert 0 < other.rss - fit.rss < fit.solution.critical(0.95) ** 2 * fit.sigma**2
    limits = fit.conf_int().loc[name]
    assert limits["lower"] < other.params[name] < limits["upper"]
    assert codes(fit) == ["rival_optimum"]


def test_terms_that_only_swap_labels_in_one_group_are_no_rival():
    rng, x = np.random.default_rng(0), np.geomspace(0.05, 30, 40)
    curve = 5 * np.exp(-2 * x) + 3 * np.exp(-0.1 * x)
    tables = [pd.DataFrame({"x": x, "y": rng.normal(curve, 0.03)}) for _ in range(3)]
    assert codes(nl.fit("y ~ a*exp(-k*x) + b*exp(-m*x)", grouped(*tables), by="g")) == []
