"""The coverage of the default intervals and the size of the default tests, for each error model.

    python -m benchmarks.calibration [replicates] [error model ...]

The data are simulated and seeded: two groups on one Michaelis-Menten curve, fitted with no start
and with a `vmax` for each group. A weak design stops at `km`, far short of the plateau.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

import nlwidgets as nl
from nlwidgets.arrays import Array

VMAX, KM, TRIALS = 40.0, 2.0, 50
#: The units in each group, and the values of x in each unit.
DESIGNS = {
    "small": (3, np.geomspace(0.5, 16, 5)),
    "large": (10, np.geomspace(0.5, 16, 8)),
    "weak": (3, np.geomspace(0.25, 2, 5)),
}


def _serial(rng: Generator, mean: Array) -> Array:
    shocks = rng.normal(size=(len(mean), 30 + mean.shape[1]))
    return mean + lfilter([1.2], [1, -0.6], shocks)[:, 30:]


def _times(count: int) -> Array:
    return np.arange(count) ** 1.5


def _in_time(rng: Generator, mean: Array) -> Array:
    times = _times(mean.shape[1])
    root = np.linalg.cholesky(0.7 ** np.abs(times - times[:, None]))
    return mean + 1.5 * rng.normal(size=mean.shape) @ root.T


def _unequal(rng: Generator, mean: Array) -> Array:
    """The second group's SD is a third of the first's. The last unit is a new one of the first."""
    unit = np.arange(len(mean))[:, None]
    return rng.normal(mean, np.where(unit // (len(mean) // 2) == 1, 0.6, 1.8))


def _heavy_tailed(rng: Generator, mean: Array) -> Array:
    return mean + rng.standard_t(4, mean.shape)


#: The options of the fit, and responses for means of shape (units, rows).
ERRORS: dict[str, tuple[dict[str, Any], Callable[[Generator, Array], Array]]] = {
    "constant": ({}, lambda rng, mean: rng.normal(mean, 1.5)),
    "known SD": ({"sd": 1.5, "known_sd": True}, lambda rng, mean: rng.normal(mean, 1.5)),
    "power": ({"variance": nl.Power()}, lambda rng, mean: rng.normal(mean, 0.07 * mean)),
    "SD by group": ({"variance": nl.PerGroup("group")}, _unequal),
    "AR1": ({"correlation": nl.AR1(within="unit")}, _serial),
    "CAR1": ({"correlation": nl.CAR1("time", "unit")}, _in_time),
    "compound symmetry": (
        {"correlation": nl.CompoundSymmetry(within="unit")},
        lambda rng, mean: rng.normal(mean + rng.normal(size=(len(mean), 1))),
    ),
    "random effects": (
        {"random": nl.Random(["vmax"], by="unit")},
        lambda rng, mean: rng.normal(mean * rng.normal(1, 0.08, (len(mean), 1))),
    ),
    "Huber": ({"loss": "huber"}, _heavy_tailed),
    "bisquare": ({"loss": "bisquare"}, _heavy_tailed),
    "absolute": ({"loss": "absolute"}, _heavy_tailed),
    "binomial": (
        {"family": nl.Binomial(TRIALS)},
        lambda rng, mean: rng.binomial(TRIALS, mean / TRIALS),
    ),
    "Poisson": ({"family": "poisson"}, lambda rng, mean: rng.poisson(mean)),
    "negative binomial": (
        {"family": "negative_binomial"},
        lambda rng, mean: rng.poisson(rng.gamma(15, mean / 15)),
    ),
    "gamma": ({"family": "gamma"}, lambda rng, mean: rng.gamma(100, mean / 100)),
}


def _covers(limits: pd.Series, value: float) -> float:
    """NaN where a flag withholds the interval."""
    return (
        np.nan if np.isnan(limits["lower"]) else float(limits["lower"] <= value <= limits["upper"])
    )


def simulated(errors: str, design: str, rng: Generator) -> tuple[dict[str, Array], Array]:
    """A table, and the responses of one more unit."""
    draw, (units, x) = ERRORS[errors][1], DESIGNS[design]
    *y, new = draw(rng, np.tile(VMAX * x / (KM + x), (2 * units + 1, 1)))
    unit = np.repeat(np.arange(2 * units), len(x))
    data = {"x": np.tile(x, 2 * units), "y": np.ravel(y), "unit": unit, "group": unit // units}
    return data | {"time": np.tile(_times(len(x)), 2 * units)}, new


def replicate(errors: str, design: str, rng: Generator) -> dict[str, float]:
    options, x, (data, new) = ERRORS[errors][0], DESIGNS[design][1], simulated(errors, design, rng)
    curve, middle = VMAX * x / (KM + x), len(x) // 2
    fit = nl.fit("y ~ michaelis_menten(x)", data, by={"vmax": "group"}, **options)
    limits, at = fit.conf_int(), {"x": x[[middle]], "group": [0]}
    # A binomial's curve is a proportion.
    vmax, curve, new = (v / (TRIALS if errors == "binomial" else 1) for v in (VMAX, curve, new))
    reach = fit.solution.critical(0.95) * fit.se["vmax[0]"]
    return {
        "vmax": _covers(limits.loc["vmax[0]"], vmax),
        "vmax, plain Wald": _covers(
            fit.params["vmax[0]"] + pd.Series({"lower": -reach, "upper": reach}), vmax
        ),
        "km": _covers(limits.loc["km"], KM),
        "curve": _covers(fit.predict(at).iloc[0], curve[middle]),
        "new value": _covers(fit.predict(at, interval="prediction").iloc[0], new[middle]),
        "groups differ": float(fit.anova()["p"].iloc[0] < 0.05),
        "a check fails": float(not fit.diagnostics().passed),
    }


def main(count: int, only: list[str]) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    for number, (errors, design) in enumerate((e, d) for e in ERRORS for d in DESIGNS):
        if only and errors not in only:
            continue
        rng = np.random.default_rng(number)
        shares = pd.DataFrame([replicate(errors, design, rng) for _ in range(count)]).mean()
        if not number:
            print(
                f"| Errors | Design | {' | '.join(shares.index)} |\n|---|---|{'--:|' * len(shares)}"
            )
        print(
            f"| {errors} | {design} | {' | '.join(f'{100 * s:.1f}' for s in shares)} |", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, sys.argv[2:])
