"""The size of the tests in `nl.compare`, on the small design of `benchmarks.calibration`.

    python -m benchmarks.comparison [replicates] [error model ...]

The data are simulated and seeded, and the simpler model is always the true one. One test asks for a
`vmax` for each group, and the other for the errors' own parameters. Each is given beside
chi-squared on the same likelihood ratios, which is the test of R's `anova`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import chi2

import nlwidgets as nl
from benchmarks.calibration import ERRORS, simulated

#: Each error model that has parameters, and the one that it contains.
SIMPLER = dict.fromkeys(
    ["power", "SD by group", "AR1", "CAR1", "compound symmetry", "random effects"], "constant"
) | {"negative binomial": "Poisson"}


def _alarms(small: nl.Fit, large: nl.Fit) -> list[bool]:
    row = nl.compare(small, large).iloc[1]
    return [row["p_lrt"] < 0.05, chi2.sf(row["lrt"], row["df1"]) < 0.05]


def replicate(errors: str, rng: Generator) -> list[bool]:
    formula, by, options = "y ~ michaelis_menten(x)", {"vmax": "group"}, ERRORS[errors][0]
    pooled = nl.fit(formula, simulated(errors, "small", rng)[0], **options)
    data, _ = simulated(SIMPLER[errors], "small", rng)
    plain = nl.fit(formula, data, by=by, **ERRORS[SIMPLER[errors]][0])
    return [*_alarms(pooled, pooled.update(by=by)), *_alarms(plain, plain.update(**options))]


def main(count: int, only: list[str]) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Errors | Curves differ | by chi-squared | Errors differ | by chi-squared |")
    print(f"|---|{'--:|' * 4}")
    for number, errors in enumerate(SIMPLER):
        if errors in only or not only:
            rng = np.random.default_rng(number)
            shares = 100 * pd.DataFrame([replicate(errors, rng) for _ in range(count)]).mean()
            print(f"| {errors} | {' | '.join(f'{share:.1f}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, sys.argv[2:])
