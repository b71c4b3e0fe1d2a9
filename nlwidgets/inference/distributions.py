"""The two sides of an interval, and the P values of t, z, F and chi-squared."""

from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import critical_value
from nlwidgets.thresholds import HARMLESS_BIAS

#: Towards a lower limit, and towards an upper one.
SIDES = np.array([-1.0, 1.0])


def f_tail(f: float, df1: float, df2: float) -> float:
    """The upper tail of F; with an infinite `df2`, of chi-squared over `df1`."""
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(df1, f * df1) if np.isinf(df2) else fdtrc(df1, df2, f))


@dataclass(frozen=True)
class Reference:
    """The distribution of some estimates over their standard errors: `scale` times Student's t."""

    df: Array | float
    scale: Array | float = 1.0
    #: The part of `scale` that a profile does not find for itself as it estimates the errors again.
    profile_scale: Array | float = 1.0
    #: In standard errors: what is added to each estimate to take out its bias.
    offset: Array | float = 0.0

    def critical(self, level: float) -> Array:
        return self.scale * critical_value(level, self.df)

    def p(self, statistic: Array) -> Array:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(statistic + self.offset) / self.scale))

    def around(self, estimate: Array, se: Array, critical: Array) -> Array:
        """(k, 2): so many standard errors either side of the corrected estimate.

        They always hold the estimate itself.
        """
        away = np.reshape(critical, (-1, 1)) + SIDES * np.reshape(self.offset, (-1, 1))
        return estimate[:, None] + SIDES * np.maximum(away, 0) * se[:, None]

    def moved(self, limits: Array, estimate: Array, se: Array) -> Array:
        """A profile's limits (k, 2), recentred, unless they would barely move."""
        move = np.nan_to_num(self.offset * se) * (np.abs(self.offset) > HARMLESS_BIAS / 2)
        held = SIDES * np.maximum(SIDES * (limits + move[:, None]), SIDES * estimate[:, None])
        return np.where(move[:, None] == 0, limits, held)

    def limits(self, estimate: Array, se: Array, level: float) -> Array:
        """(k, 2): Wald's."""
        return self.around(estimate, se, self.critical(level))
