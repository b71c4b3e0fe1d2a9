"""The two sides of an interval, and the P values of t, z, F and chi-squared."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution

#: Towards a lower limit, and towards an upper one.
SIDES = np.array([-1.0, 1.0])


def f_tail(f: float, df1: float, df2: float) -> float:
    """The upper tail of F; with an infinite `df2`, of chi-squared over `df1`."""
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(df1, f * df1) if np.isinf(df2) else fdtrc(df1, df2, f))


def two_sided_p(solution: Solution, statistic: Array) -> Array:
    from scipy.special import ndtr, stdtr

    below = -np.abs(statistic)
    return np.asarray(
        2 * (ndtr(below) if solution.errors.scale_is_known else stdtr(solution.df, below))
    )
