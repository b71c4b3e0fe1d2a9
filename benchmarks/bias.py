"""Coverage as units, groups or uncertain x are added, and the estimates' bias comes to matter.

    python -m benchmarks.bias [replicates]

The data are simulated and seeded, and each fit begins at the truth.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import nlwidgets as nl

Truth = dict[str, float]
#: From a size to a fit, and the true values of its shared parameters.
Design = Callable[[int, Generator], tuple[nl.Fit, Truth]]

_DOSES, _TIMES = np.geomspace(0.5, 32, 6), np.linspace(0, 10, 6)
_ENZYME, _GROWTH = {"vmax": 100.0, "km": 4.0}, {"ymax": 10.0, "k": 1.0, "tm": 5.0}


def _fit(curve: str, x: np.ndarray, y: np.ndarray, start: Truth, **options: Any) -> nl.Fit:
    data = {"x": np.tile(x, len(y)), "y": y.ravel(), "unit": np.arange(len(y)).repeat(len(x))}
    return nl.fit(f"y ~ {curve}", data, start=start, search=False, **options)


def enzyme(sds: Truth, units: int, rng: Generator) -> tuple[nl.Fit, Truth]:
    vmax, km = (rng.normal(value, sds.get(name, 0), (units, 1)) for name, value in _ENZYME.items())
    y, random = rng.normal(vmax * _DOSES / (km + _DOSES), 8), nl.Random(list(sds), by="unit")
    return _fit("michaelis_menten(x)", _DOSES, y, _ENZYME, random=random), _ENZYME


def growth(units: int, rng: Generator) -> tuple[nl.Fit, Truth]:
    ymax, tm = rng.normal(10, 1.5, (units, 1)), rng.normal(5, 1, (units, 1))
    y, random = rng.normal(ymax * expit(_TIMES - tm), 0.8), nl.Random(["ymax", "tm"], by="unit")
    return _fit("logistic(x)", _TIMES, y, _GROWTH, random=random), _GROWTH


def own_midpoints(groups: int, rng: Generator) -> tuple[nl.Fit, Truth]:
    y = rng.normal(10 * expit(_TIMES - rng.normal(5, 1, (groups, 1))), 0.8)
    return _fit("logistic(x)", _TIMES, y, _GROWTH, by={"tm": "unit"}), {"ymax": 10, "k": 1}


def bioassay(groups: int, rng: Generator) -> tuple[nl.Fit, Truth]:
    y = rng.binomial(6, expit(_TIMES - rng.normal(5, 1, (groups, 1))))
    options = {"by": {"tm": "unit"}, "family": nl.Binomial(6), "fixed": {"ymax": 1}}
    return _fit("logistic(x)", _TIMES, y, {"k": 1, "tm": 5}, **options), {"k": 1}


def uncertain_x(rows: int, rng: Generator) -> tuple[nl.Fit, Truth]:
    x = rng.uniform(0, 10, rows)
    y = rng.normal(10 * expit(x - 5), 0.3)[None]
    return _fit("logistic(x)", rng.normal(x, 0.4), y, _GROWTH, sd=0.3, sd_x=0.4), _GROWTH


DESIGNS: dict[str, tuple[Design, str, tuple[int, ...]]] = {
    "Michaelis-Menten, random `vmax`": (partial(enzyme, {"vmax": 20}), "units", (12, 50, 300)),
    "the same, and random `km`": (partial(enzyme, {"vmax": 15, "km": 0.8}), "units", (12, 50, 300)),
    "logistic, random `ymax` and `tm`": (growth, "units", (12, 50, 300)),
    "logistic, `tm` by group": (own_midpoints, "groups", (20, 100, 1_000)),
    "the same, of six trials a row": (bioassay, "groups", (20, 40, 300)),
    "logistic, errors in x": (uncertain_x, "rows", (200, 2_000)),
}


def judged(fit: nl.Fit, values: Truth) -> np.ndarray:
    """For each parameter: its error in SEs, and whether plain Wald and the default cover it."""
    truth = pd.Series(values)
    found = pd.concat({name: fit.derive(name).iloc[0] for name in values}, axis=1).T
    miss = (found["estimate"] - truth) / found["se"]
    covers = (found["lower"] <= truth) & (truth <= found["upper"])
    return np.array([miss, miss.abs() <= fit.solution.critical(0.95), covers], dtype=float)


def _range(shares: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{100 * end:.1f}" for end in (shares.min(), shares.max())))


def main(count: int) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Model | Size | Largest bias, SE | Plain Wald | Default |\n|---|--:|--:|--:|--:|")
    for number, (name, (design, kind, sizes)) in enumerate(DESIGNS.items()):
        for size in sizes:
            rng = np.random.default_rng([number, size])
            bias, *shares = np.nanmean([judged(*design(size, rng)) for _ in range(count)], axis=0)
            cells = name, f"{size:,} {kind}", f"{np.abs(bias).max():.1f}", *map(_range, shares)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
