"""Coverage of a mixed fit's intervals, as noisy units are added and its bias comes to matter.

    python -m benchmarks.many_units [replicates]

The data are simulated and seeded. Each unit has six rows, and each fit begins at the truth.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

import nlwidgets as nl


class Design(NamedTuple):
    model: str
    x: np.ndarray
    truth: dict[str, float]
    #: The SD of each random effect, and of the errors.
    sds: dict[str, float]
    noise: float


_DOSES, _ENZYME = np.geomspace(0.5, 32, 6), {"vmax": 100, "km": 4}
DESIGNS = {
    "Michaelis-Menten, random `vmax`": Design("michaelis_menten", _DOSES, _ENZYME, {"vmax": 20}, 8),
    "the same, and random `km`": Design(
        "michaelis_menten", _DOSES, _ENZYME, {"vmax": 15, "km": 0.8}, 8
    ),
    "logistic, random `ymax` and `tm`": Design(
        "logistic",
        np.linspace(0, 10, 6),
        {"ymax": 10, "k": 1, "tm": 5},
        {"ymax": 1.5, "tm": 1},
        0.8,
    ),
}


def replicate(design: Design, units: int, rng: Generator) -> np.ndarray:
    """For each parameter: its error in SEs, and whether plain Wald and the default cover it."""
    own = {n: rng.normal(v, design.sds.get(n, 0), units) for n, v in design.truth.items()}
    curves = [
        nl.models[design.model](design.x, **one) for one in pd.DataFrame(own).to_dict("records")
    ]
    data = {
        "x": np.tile(design.x, units),
        "y": rng.normal(curves, design.noise).ravel(),
        "unit": np.arange(units).repeat(len(design.x)),
    }
    random = nl.Random(list(design.sds), by="unit")
    fit = nl.fit(f"y ~ {design.model}(x)", data, start=design.truth, search=False, random=random)
    truth, limits = pd.Series(design.truth)[fit.params.index], fit.conf_int()
    miss = (fit.params - truth) / fit.se
    covers = (limits["lower"] <= truth) & (truth <= limits["upper"])
    return np.array([miss, miss.abs() <= fit.solution.critical(0.95), covers], dtype=float)


def main(count: int) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Model | Units | Largest bias, SE | Plain Wald | Default |\n|---|--:|--:|--:|--:|")
    for number, (name, design) in enumerate(DESIGNS.items()):
        for units in (12, 50, 300):
            rng = np.random.default_rng([number, units])
            bias, *shares = np.nanmean(
                [replicate(design, units, rng) for _ in range(count)], axis=0
            )
            cells = [f"{100 * share.min():.1f} to {100 * share.max():.1f}" for share in shares]
            print(
                f"| {name} | {units} | {np.abs(bias).max():.1f} | {' | '.join(cells)} |", flush=True
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
