"""Two plateaus whose order is only a convention, as in `bottom < top` with a slope of either sign.

A condition keeps its parameters from being solved exactly, which makes the search three times as
slow. But if swapping the two and negating a third parameter draws the same curve, the search may
have them in any order with the third positive, and its optima are mirrored afterwards.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.formula import Formula
from nlwidgets.engine.problem.grouped_mean import GroupedMean


@dataclass(frozen=True)
class Mirror:
    #: With the slope positive, and without the condition.
    unordered: GroupedMean
    low: int
    high: int
    slope: int

    def _turned(self, theta: Array, where: Array) -> Array:
        other = theta.copy()
        other[..., [self.low, self.high]] = theta[..., [self.high, self.low]]
        other[..., self.slope] *= -1
        return np.where(where[..., None], other, theta)

    def with_positive_slope(self, theta: Array) -> Array:
        return self._turned(theta, theta[..., self.slope] < 0)

    def in_order(self, theta: Array) -> Array:
        return self._turned(theta, theta[..., self.low] > theta[..., self.high])

    def is_exact(self) -> bool:
        function, names = self.unordered.function, self.unordered.names
        rng = np.random.default_rng(0)
        theta = rng.uniform(0.5, 1.5, (8, len(names)))
        at = {name: rng.uniform(0.5, 1.5, (8, 1)) for name in function.variables}
        one, other = (
            function.values(at, dict(zip(names, values.T[..., None], strict=True)))
            for values in (theta, self._turned(theta, np.ones(8, dtype=bool)))
        )
        return bool(np.allclose(one, other, 1e-10, 0))


@lru_cache(maxsize=64)
def mirror_of(mean: GroupedMean) -> Mirror | None:
    limits, margin = mean.limits, mean.limits.conditions[0].margin
    is_order = margin.op == "sub" and all(arg.op == "param" for arg in margin.args)
    if len(limits.conditions) > 1 or not is_order or not isinstance(mean.function, Formula):
        return None
    high, low = (mean.names.index(arg.value) for arg in margin.args)
    open_ended = set(np.flatnonzero(np.isinf(limits.lower) & np.isinf(limits.upper)).tolist())
    for slope in sorted(open_ended - {low, high}) if {low, high} <= open_ended else ():
        is_slope = np.arange(mean.size) == slope
        positive = replace(
            limits,
            lower=np.where(is_slope, 0.0, limits.lower),
            strict_lower=limits.strict_lower | is_slope,
            conditions=(),
        )
        if (mirror := Mirror(replace(mean, limits=positive), low, high, slope)).is_exact():
            return mirror
    return None
