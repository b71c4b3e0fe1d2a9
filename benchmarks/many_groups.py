"""Coverage and false alarms where there are hundreds of groups, with few rows in each.

    python -m benchmarks.many_groups [replicates] [error model ...]

The data are simulated and seeded: 300 groups of 8 rows on one Michaelis-Menten curve, fitted with a
`vmax` for each group. The bias of the errors' estimates does not fade as groups are added.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from numpy.random import Generator

import nlwidgets as nl
from benchmarks.calibration import ERRORS, KM, TRIALS, VMAX

GROUPS, X = 300, np.geomspace(0.5, 32, 8)
#: A group's own `vmax` leaves nothing for its level or its random `vmax` to explain.
_LEFT_OUT = ("SD by group", "compound symmetry", "random effects")
KINDS = {name: kind for name, kind in ERRORS.items() if name not in _LEFT_OUT} | {
    "SD by group": (
        {"variance": nl.PerGroup("unit")},
        lambda rng, mean: rng.normal(mean, rng.lognormal(0, 0.5, (len(mean), 1))),
    )
}


def replicate(errors: str, rng: Generator) -> dict[str, float]:
    options, draw = KINDS[errors]
    data = {
        "x": np.tile(X, GROUPS),
        "y": draw(rng, np.tile(VMAX * X / (KM + X), (GROUPS, 1))).ravel(),
        "unit": np.arange(GROUPS).repeat(len(X)),
        "time": np.tile(np.arange(len(X)) ** 1.5, GROUPS),
    }
    pooled = nl.fit("y ~ michaelis_menten(x)", data, **options)
    fit = pooled.update(by={"vmax": "unit"})
    limits, is_km = fit.conf_int(), fit.params.index == "km"
    truth = np.where(is_km, KM, VMAX / (TRIALS if errors == "binomial" else 1))
    covers = (limits["lower"] <= truth) & (truth <= limits["upper"])
    tests = {} if "loss" in options else nl.compare(pooled, fit).iloc[1][["p_f", "p_lrt"]].dropna()
    return {
        "`vmax`": covers[~is_km].mean(),
        "`km`": covers["km"],
        "`anova`": fit.anova()["p"].iloc[0] < 0.05,
        "`compare`": tests.iloc[0] < 0.05 if len(tests) else np.nan,
        "A check fails": not fit.diagnostics().passed,
    }


def main(count: int, only: list[str]) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    is_first = True
    for number, errors in enumerate(KINDS):
        if only and errors not in only:
            continue
        rng = np.random.default_rng(number)
        shares = pd.DataFrame([replicate(errors, rng) for _ in range(count)], dtype=float).mean()
        if is_first:
            print(f"| Errors | {' | '.join(shares.index)} |\n|---|{'--:|' * len(shares)}")
        cells = ("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares)
        print(f"| {errors} | {' | '.join(cells)} |", flush=True)
        is_first = False


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, sys.argv[2:])
