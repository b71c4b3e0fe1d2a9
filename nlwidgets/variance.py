"""Variance functions: an observation's SD is sigma * g(v; parameters).

The built-in ones are those of R's nlme (Pinheiro and Bates 2000, section 5.2). A new one derives
from `VarianceFunction`, and gives its `starts` and `sd`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from types import MappingProxyType
from typing import ClassVar, cast

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError

FITTED = "fitted"
_STEEPEST_POWER = 10


class Variance:
    #: The column, or the crossing of columns, whose levels have parameters of their own.
    by: str | None
    #: Each parameter, with the value that its estimation starts from.
    starts: ClassVar[Mapping[str, float]]
    #: Those that are estimated by their logarithms.
    positive: ClassVar[tuple[str, ...]] = ()
    #: What a summary calls it, and what the SD is in a sentence.
    title: ClassVar[str] = "function"
    phrase: ClassVar[str] = "an estimated function of"

    @property
    def held(self) -> Mapping[str, float]:
        """The parameters that the user has fixed."""
        return {}

    def sd(self, v: Array, **parameters: Array) -> Array:
        """Relative to sigma. The arguments broadcast together."""
        raise NotImplementedError

    def log_sd(self, v: Array, *free: Array) -> tuple[Array, list[Array]]:
        """And its slope for each parameter, where the `positive` ones are logarithms."""

        def moved(name: str, step: float) -> Array:
            given = {n: at + step * (n == name) for n, at in zip(self.starts, free, strict=True)}
            return np.log(self.sd(v, **given | {n: np.exp(given[n]) for n in self.positive}))

        return moved("", 0.0), [(moved(n, 1e-6) - moved(n, -1e-6)) / 2e-6 for n in self.starts]


@dataclass(frozen=True)
class VarianceFunction(Variance):
    """The residual SD follows `of`: the fitted value, or a column. `by` gives strata."""

    of: str = FITTED
    by: str | None = None


def _log_size(v: Array) -> Array:
    return np.log(np.maximum(np.abs(v), 1e-300))


@dataclass(frozen=True)
class Power(VarianceFunction):
    """SD = sigma * abs(v)**power. `power` fixes it: 0.5 is weights of 1/y, and 1 of 1/y²."""

    power: float | None = field(default=None, kw_only=True)
    starts = MappingProxyType({"power": 0.0})
    title, phrase = "power", "proportional to an estimated power of"

    def __post_init__(self) -> None:
        power: object = self.power
        if power is None:
            return
        is_number = isinstance(power, Real) and not isinstance(power, bool)
        if not is_number or not abs(cast(float, power)) <= _STEEPEST_POWER:
            raise InputError(
                f"A fixed power is a number from -{_STEEPEST_POWER} to {_STEEPEST_POWER}, such as "
                f"1, not {power!r:.40}."
            )
        if self.by is not None:
            raise InputError("A fixed power is the same for all rows, so it can have no strata.")
        object.__setattr__(self, "power", float(cast(float, power)))

    @property
    def held(self) -> Mapping[str, float]:
        return {} if self.power is None else {"power": self.power}

    def log_sd(self, v: Array, *free: Array) -> tuple[Array, list[Array]]:
        log_v = _log_size(v)
        # With no slope, a fixed power stays where it starts under every estimator.
        return free[0] * log_v, [log_v if self.power is None else np.zeros_like(log_v)]


class Exponential(VarianceFunction):
    """SD = sigma * exp(expon * v)."""

    starts = MappingProxyType({"expon": 0.0})
    title, phrase = "exponential", "an exponential function of"

    def log_sd(self, v: Array, *free: Array) -> tuple[Array, list[Array]]:
        return free[0] * v, [v]


class ConstPower(VarianceFunction):
    """SD = sigma * (const + abs(v)**power)."""

    starts, positive = MappingProxyType({"const": 1.0, "power": 0.5}), ("const",)
    title, phrase = "constant plus power", "proportional to a constant plus an estimated power of"

    def log_sd(self, v: Array, *free: Array) -> tuple[Array, list[Array]]:
        log_v = _log_size(v)
        total = np.logaddexp(free[0], free[1] * log_v)
        share = np.exp(free[0] - total)
        return total, [share, (1 - share) * log_v]


@dataclass(frozen=True)
class PerGroup(Variance):
    """SD = sigma * ratio[level], with a ratio of 1 for the first level."""

    by: str
    starts, positive = MappingProxyType({"ratio": 1.0}), ("ratio",)

    def log_sd(self, v: Array, *free: Array) -> tuple[Array, list[Array]]:
        return free[0] * v, [v]


@dataclass(frozen=True)
class Constant(Variance):
    """One SD for all values. Several responses otherwise have one each."""

    by, starts, title = None, MappingProxyType({}), "constant"


BUILT_IN = (Power, Exponential, ConstPower, PerGroup, Constant)
