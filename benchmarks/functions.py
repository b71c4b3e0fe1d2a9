"""Python functions that cannot be traced: with no start, from a start, and over the library.

python -m benchmarks.functions [--library] [--draws N] [--seed N]

With `--library`, every model of the library is fitted as such a function.
All data are simulated.
"""

# The functions are as their users would write them.
# ruff: noqa: ANN001, ANN201, ANN202

import argparse
import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from time import process_time
from typing import Any

import lmfit
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import integrate, optimize, special, stats

import nlwidgets as nl
from benchmarks.library import entries, simulate
from benchmarks.timing import Timed
from nlwidgets.arrays import Array

_TIMES = np.arange(200) * 0.1
_RESPONSE = stats.norm.pdf(_TIMES, 2, 0.3) / 10


def voigt(x, area, centre, sigma, gamma, floor):
    return area * special.voigt_profile(x - centre, sigma, gamma) + floor


def lognormal(x, shape, median):
    return stats.lognorm.cdf(x, shape, scale=median)


def convolution(x, amplitude, tau, dark):
    return np.convolve(_RESPONSE, amplitude * np.exp(-x / tau))[: len(x)] + dark


def loop(x, a, b):
    return np.array([a * math.log(1 + b * t) for t in x])


def integral(x, atoms, theta):
    def integrand(u):
        return u**4 * np.exp(-u) / np.expm1(-u) ** 2

    areas = [integrate.quad(integrand, 0, theta / t)[0] for t in x]
    return 9 * 8.314 * atoms * (x / theta) ** 3 * np.array(areas)


def impedance(x, series, transfer, q, alpha):
    return np.abs(series + 1 / (1 / transfer + q * (2j * np.pi * x) ** alpha))


def root(x, a, b):
    return np.array([optimize.brentq(lambda y, t: y + b * y**3 - a * t, 0, 1e4, t) for t in x])


def epidemic(x, beta, gamma):
    def slopes(y, _):
        return -beta * y[0] * y[1] / 1000, beta * y[0] * y[1] / 1000 - gamma * y[1]

    return integrate.odeint(slopes, (999, 1), x)[:, 1]


@dataclass(frozen=True)
class Case:
    function: Callable[..., Array]
    x: Array
    truth: list[float]
    #: Generous, for `differential_evolution`. We are given none.
    bounds: list[tuple[float, float]]

    def data(self, rng: Generator) -> pd.DataFrame:
        y = self.function(self.x, *self.truth)
        return pd.DataFrame({"x": self.x, "y": rng.normal(y, 0.02 * np.ptp(y))})


CASES = [
    Case(
        voigt,
        np.linspace(495, 545, 151),
        [5200, 520.7, 1.6, 1.1, 40],
        [(0, 1e5), (495, 545), (0.01, 50), (0.01, 50), (-1e3, 1e3)],
    ),
    Case(lognormal, np.geomspace(3e5, 3e7, 24), [0.7, 2.8e6], [(0.01, 10), (1e4, 1e8)]),
    Case(convolution, _TIMES, [900, 2.6, 15], [(0, 1e4), (0.01, 100), (-1e3, 1e3)]),
    Case(loop, np.linspace(5, 600, 25), [7.5, 0.04], [(0, 100), (0, 10)]),
    Case(integral, np.linspace(15, 300, 20), [2, 345], [(0, 50), (10, 5000)]),
    Case(
        impedance,
        np.geomspace(1, 1e6, 50),
        [20, 250, 2e-6, 0.85],
        [(0, 1e3), (1, 1e4), (1e-8, 1e-4), (0.3, 1)],
    ),
    Case(root, np.linspace(0.1, 10, 25), [2, 0.5], [(0.01, 50), (0, 50)]),
    Case(epidemic, np.linspace(0, 60, 31), [0.4, 0.1], [(0, 5), (0, 5)]),
]


def _typical(timings: Iterator[Timed]) -> Timed:
    """Geometric means, whose ratio is the geometric mean of the ratios."""
    return Timed(*stats.gmean([(one.ours, one.peer) for one in timings]))


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """In processor time, since calls this long are often interrupted."""
    began = process_time()
    result = work()
    return process_time() - began, result


def _without_start(case: Case, rng: Generator) -> Timed:
    data = case.data(rng)
    y, times = data.y.to_numpy(), []

    def cost(values: Array) -> float:
        return np.sum((y - case.function(case.x, *values)) ** 2)

    for seed in range(5):
        ours, fit = _timed(partial(nl.fit, case.function, data, x="x", y="y", seed=seed))
        with warnings.catch_warnings(action="ignore"):
            peer, found = _timed(
                partial(optimize.differential_evolution, cost, case.bounds, seed=seed)
            )
        times.append((ours, peer))
        assert fit.curve.externals, "it was traced"
        assert fit.rss <= found.fun * (1 + 1e-6), "the peer's optimum is better"
    return Timed(*np.median(times, axis=0))


def _from_start(case: Case, rng: Generator) -> Timed:
    data, model = case.data(rng), lmfit.Model(case.function)
    near = [value * (1.002 if case.x.min() > 400 < value < 600 else 1.2) for value in case.truth]
    start = dict(zip(model.param_names, near, strict=True))

    def ours() -> float:
        return nl.fit(case.function, data, x="x", y="y", start=start, search=False).rss

    def peer() -> float:
        return model.fit(data.y.to_numpy(), x=data.x.to_numpy(), **start).chisqr

    np.testing.assert_allclose(ours(), peer(), 1e-5)
    times = [[_timed(ours)[0], _timed(peer)[0]] for _ in range(40)]
    return Timed(*np.min(times, axis=0))


def without_start(rng: Generator) -> Timed:
    return _typical(_without_start(case, rng) for case in CASES)


def from_start(rng: Generator) -> Timed:
    return _typical(_from_start(case, rng) for case in CASES)


def untraceable(model: nl.Model, names: list[str], fixed: dict[str, float]) -> Callable[..., Array]:
    """With none of the model's limits or hints, and for one set of values at a time."""

    def function(x: Array, *values: float) -> Array:
        return model(x, **fixed, **dict(zip(names, map(float, values), strict=True)))

    arguments = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ["x", *names]
    ]
    function.__signature__ = inspect.Signature(arguments)
    return function


def recoveries(entry: dict[str, Any], rng: Generator, draws: int) -> Iterator[dict[str, Any]]:
    function = untraceable(nl.models[entry["name"]], list(entry["ranges"]), entry["fixed"])
    for _ in range(draws):
        truth, data = simulate(entry, rng)
        fit = nl.fit(function, data, x="x", y="y")
        found = fit.rss <= fit.update(start=truth, search=False).rss * (1 + 1e-6)
        yield {"model": entry["name"], "found": found, "flagged": bool(fit.flags)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", action="store_true")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(arguments.seed)
    if arguments.library:
        table = pd.DataFrame(
            row for one in entries() for row in recoveries(one, rng, arguments.draws)
        )
        print(f"As good as from the truth: {table.found.mean():.1%} of {len(table):,} draws")
        print(table[~table.found].groupby("model").flagged.agg(missed="size", flagged="sum"))
        return
    print(
        "| Function | No start, ms | Evolution, ms | Ratio | From a start, ms | lmfit, ms | Ratio |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        both = _without_start(case, rng), _from_start(case, rng)
        cells = (f"{t.ours * 1e3:.1f} | {t.peer * 1e3:.1f} | {t.peer / t.ours:.2f}x" for t in both)
        print(f"| {case.function.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
