"""Correlation between the rows of a unit, in time and memory linear in the rows.

With R the correlation matrix, `whiten` applies a W with W'W = inverse(R) along the last axis, and
`rho` has shape (batch, 1). The rows of a unit are adjacent (Pinheiro and Bates 2000, section 5.3).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array


@dataclass(frozen=True, eq=False)
class Serial:
    """Correlation rho**gap with the row before: AR(1) for whole gaps, and its continuous form."""

    #: The distance from the previous row; infinite at the start of a unit.
    gaps: Array
    continuous: bool
    #: The one that `rho` is for.
    typical_gap: float = 1.0

    def rho(self, free: Array) -> Array:
        """The correlation over one typical gap, from a number that may take any value."""
        return (1 + np.tanh(free)) / 2 if self.continuous else np.tanh(free)

    def take(self, rows: Array) -> "Serial":
        """Of some whole units."""
        return Serial(self.gaps[rows], self.continuous, self.typical_gap)

    def reported(self, rho: float) -> float:
        """The correlation over one unit of time."""
        return rho ** (1 / self.typical_gap)

    def independent(self, rho: float) -> float:
        """About how many independent rows would say as much of the mean."""
        carry = np.abs(self._carry(np.array(rho))[0])
        return float(np.sum((1 - carry) / (1 + carry)))

    @cached_property
    def _distinct_gaps(self) -> tuple[Array, Array]:
        """Most schedules have few, and powers are slow. Also says which is each row's."""
        return np.unique(self.gaps, return_inverse=True)

    def _by_gap(self, rho: Array) -> tuple[Array, Array]:
        gaps = self._distinct_gaps[0]
        follows = np.isfinite(gaps)
        carry = rho ** np.where(follows, gaps / self.typical_gap, 1.0) * follows
        return carry, np.sqrt(1 - carry * carry)

    def _carry(self, rho: Array) -> tuple[Array, Array]:
        """The share of the row before that each row keeps, and the SD of what is new in it."""
        carry, fresh = self._by_gap(rho)
        return carry.take(self._distinct_gaps[1], -1), fresh.take(self._distinct_gaps[1], -1)

    def log_determinant(self, rho: Array, counts: Array) -> Array:
        return 2 * np.vecdot(np.log(self._by_gap(rho)[1]).take(self._distinct_gaps[1], -1), counts)

    def whiten(self, z: Array, rho: Array) -> Array:
        carry, fresh = self._carry(rho)
        return (z - carry * np.roll(z, 1, axis=-1)) / fresh

    def whiten_transposed(self, z: Array, rho: Array) -> Array:
        carry, fresh = self._carry(rho)
        return z / fresh - np.roll(carry * z / fresh, -1, axis=-1)

    def colour(self, z: Array, rho: Array) -> Array:
        """The inverse of `whiten`, by doubling the reach of each row until it spans its unit."""
        carry, fresh = self._carry(rho)
        total, reach = z * fresh, 1
        while carry.any():
            total = total + carry * np.roll(total, reach, axis=-1)
            carry, reach = carry * np.roll(carry, reach, axis=-1), 2 * reach
        return total


@dataclass(frozen=True, eq=False)
class Exchangeable:
    """One correlation for every pair of rows in a unit (compound symmetry)."""

    sizes: Array
    #: Of any unit. It limits how negative the correlation can be.
    largest: int

    def take(self, rows: Array) -> "Exchangeable":
        """Of some whole units."""
        units = np.unique(np.searchsorted(np.cumsum(self.sizes), rows, side="right"))
        return Exchangeable(self.sizes[units], self.largest)

    def rho(self, free: Array) -> Array:
        least = -1 / (self.largest - 1)
        return least + (1 - least) * (1 + np.tanh(free + np.log(-least) / 2)) / 2

    def reported(self, rho: float) -> float:
        return rho

    def independent(self, rho: float) -> float:
        return len(self.sizes)

    def log_determinant(self, rho: Array, counts: Array) -> Array:
        per_unit = (self.sizes - 1) * np.log1p(-rho) + np.log1p((self.sizes - 1) * rho)
        return np.vecdot(per_unit, counts[..., np.cumsum(self.sizes) - 1])

    def _power(self, z: Array, rho: Array, exponent: float) -> Array:
        """R has one eigenvalue for a unit's mean and another for all that is left."""
        means = np.add.reduceat(z, np.cumsum(self.sizes) - self.sizes, axis=-1) / self.sizes
        within = (1 - rho) ** exponent
        extra = means * ((1 + (self.sizes - 1) * rho) ** exponent - within)
        return z * within + np.repeat(extra, self.sizes, axis=-1)

    def whiten(self, z: Array, rho: Array) -> Array:
        return self._power(z, rho, -0.5)

    whiten_transposed = whiten

    def colour(self, z: Array, rho: Array) -> Array:
        return self._power(z, rho, 0.5)


Structure = Serial | Exchangeable
