"""Variance functions, as the logarithm of each row's SD relative to sigma (as in R's nlme).

`eta` (batch, m) holds the parameters on a scale where any value is allowed: each stratum's first
parameter, then each one's second.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.rows import Rows, units_of
from nlwidgets.errors import InputError, listing
from nlwidgets.variance import (
    FITTED,
    Exponential,
    PerGroup,
    Variance,
    VarianceFunction,
)

MAX_STRATA = 2_000


@dataclass(frozen=True, eq=False)
class VarianceStructure:
    """A variance function on particular rows."""

    function: Variance
    #: The columns whose combinations are the strata.
    factors: tuple[str, ...]
    strata: Factor
    #: None where the SD follows the fitted value.
    covariate: Array | None
    #: Subtracted from a covariate such as the year, whose exponential could overflow.
    centre: float = 0.0

    @classmethod
    def on(cls, function: Variance, factors: tuple[str, ...], rows: Rows) -> "VarianceStructure":
        strata = units_of(rows, factors)
        if len(strata.levels) > MAX_STRATA:
            raise InputError(f"A variance function may have at most {MAX_STRATA:,} strata.")
        if not isinstance(function, VarianceFunction):
            return cls(function, factors, strata, np.ones(len(rows)))
        return cls(
            function, factors, strata, None if function.of == FITTED else rows.numbers[function.of]
        )

    def checked(self) -> "VarianceStructure":
        """Ready to be estimated from its rows."""
        sizes, v = np.bincount(self.strata.codes), self.covariate
        if lonely := [self.strata.levels[at] for at in np.flatnonzero(sizes < 2)]:
            raise InputError(
                f"One row shows no variance, and `{'*'.join(self.factors)}` has only one for "
                f"{listing(lonely)}. Exclude it, or join it to another stratum."
            )
        exponential = isinstance(self.function, Exponential) and not self.factors
        if exponential and v is not None and np.abs(v).min() > 20 * np.ptp(v):
            return replace(self, centre=float(v.mean()))
        return self

    def for_rows(self, rows: Rows) -> "VarianceStructure":
        """The same function and strata on new rows."""
        new = VarianceStructure.on(self.function, self.factors, rows)
        if unseen := set(new.strata.levels).difference(self.strata.levels):
            raise InputError(f"The fit has no variance for {listing(sorted(unseen))}.")
        codes = np.array([self.strata.levels.index(level) for level in new.strata.levels])
        strata = Factor(codes[new.strata.codes], self.strata.levels)
        return VarianceStructure(self.function, self.factors, strata, new.covariate, self.centre)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self.function.starts)

    @property
    def is_held(self) -> bool:
        """Whether the user has left it nothing to estimate."""
        return bool(self.function.held)

    @property
    def rows_per_parameter(self) -> float:
        """In the stratum that has fewest."""
        return float(np.bincount(self.strata.codes).min()) / max(len(self.kinds), 1)

    @property
    def ratios(self) -> Array:
        """A mask of the parameters that are one SD over another."""
        return np.full(len(self.names), isinstance(self.function, PerGroup))

    @property
    def _skipped(self) -> int:
        """The first group's ratio is 1."""
        return int(isinstance(self.function, PerGroup))

    def names_of(self, kind: str) -> list[str]:
        levels = self.strata.levels[self._skipped :]
        return [f"{kind}[{level}]" if self.factors else kind for level in levels]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for kind in self.kinds for name in self.names_of(kind))

    def _by_parameter(self, values: Iterable[float]) -> Array:
        return np.repeat(list(values), len(self.strata.levels) - self._skipped)

    def initial(self) -> Array:
        starts, positive = {**self.function.starts, **self.function.held}, self.function.positive
        return self._by_parameter(math.log(v) if k in positive else v for k, v in starts.items())

    @property
    def logged(self) -> Array:
        return self._by_parameter(kind in self.function.positive for kind in self.kinds)

    def reported(self, eta: Array) -> Array:
        return np.where(self.logged, np.exp(np.minimum(eta, 700)), eta)

    def log_sd(self, eta: Array, fitted: Array) -> tuple[Array, list[Array]]:
        """The log SD (batch, rows), and its slope for each kind of parameter."""
        v = fitted if self.covariate is None else self.covariate - self.centre
        if self._skipped:
            eta = np.concatenate([np.zeros((len(eta), 1)), eta], axis=1)
        own = eta.reshape(len(eta), len(self.kinds), -1)
        own = own[..., self.strata.codes] if self.factors else own
        return self.function.log_sd(v, *own.swapaxes(0, 1))

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        order = np.argsort(self.strata.codes, kind="stable")
        return order, np.searchsorted(self.strata.codes[order], np.arange(len(self.strata.levels)))

    def _by_stratum(self, values: Array) -> Array:
        order, starts = self._runs
        sums = np.add.reduceat(values[:, order] if self.factors else values, starts, axis=1)
        return sums[:, self._skipped :]

    def gradient(self, slopes: list[Array], by_log_sd: Array) -> Array:
        """A gradient with respect to each row's log SD, carried back to the parameters."""
        return np.concatenate([self._by_stratum(by_log_sd * slope) for slope in slopes], axis=1)

    def information(self, slopes: list[Array], counts: Array) -> Array:
        """The Fisher information (batch, m, m), with sigma estimated too."""
        sums = self.gradient(slopes, counts)
        information = -sums[:, :, None] * sums[:, None, :] / counts.sum(axis=1)[:, None, None]
        at = np.arange(sums.shape[1]).reshape(len(slopes), -1)
        for i, first in enumerate(slopes):
            for j, second in enumerate(slopes):
                information[:, at[i], at[j]] += self._by_stratum(counts * first * second)
        return 2 * information
