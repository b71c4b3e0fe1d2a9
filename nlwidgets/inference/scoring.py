"""REML for a variance function with many strata, by Fisher scoring (Verbyla 1993).

With h a row's leverage and z its standardised residual, the slope of the negative restricted
log-likelihood for that row's log SD is 1 - h - z**2. The information is taken as that of maximum
likelihood, with each row counted 1 - h times. This is exact where each stratum has its own curve.
"""

from collections.abc import Callable

import numpy as np

from nlwidgets.arrays import Array

#: From x to the cost's gradient and information.
Score = Callable[[Array], tuple[Array, Array]]

_MOST_STEPS = 50
#: In standard errors, squared and summed.
_STILL = 1e-6


def scored(cost: Callable[[Array], float], score: Score, x: Array) -> tuple[Array, Array]:
    """The x of least cost, and the information there."""
    least = cost(x)
    for _ in range(_MOST_STEPS):
        gradient, information = score(x)
        step = np.linalg.solve(information + 1e-9 * np.eye(len(x)), gradient)
        if not step @ gradient > _STILL:
            break
        steps = np.clip(step, -1, 1) * 0.5 ** np.arange(10)[:, None]
        trials = ((cost(x - one), x - one) for one in steps)
        if (better := next((trial for trial in trials if trial[0] < least), None)) is None:
            break
        least, x = better
    return x, information
