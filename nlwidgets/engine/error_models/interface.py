"""Models of the scatter about the curve: what the outer loop re-estimates between curve fits.

`eta` (batch, m) are the scatter's own parameters. `counts` (batch, rows) says how often each row
is present, which is how a resample or a held-out fold is fitted without copying the data.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlwidgets.arrays import Array


@dataclass(frozen=True)
class Residuals:
    """What a scatter model is estimated from; every array is (batch, rows)."""

    y: Array
    fitted: Array
    #: y - fitted, times the root of the user's weights.
    weighted: Array
    counts: Array

    def of(self, members: Array) -> "Residuals":
        if len(members) == len(self.y):
            return self
        return Residuals(*(a[members] for a in (self.y, self.fitted, self.weighted, self.counts)))


class ErrorModel:
    """ErrorModel that the weights or the family describe in full, with nothing to re-estimate."""

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    @property
    def maximises_likelihood(self) -> bool:
        return True

    def initial(self) -> Array:
        return np.zeros(len(self.names))

    def reported(self, eta: Array) -> Array:
        """The parameters of one fit as users know them."""
        return eta

    def update(self, eta: Array, residuals: Residuals, memory: dict[str, Any]) -> Array:
        """The best parameters for these residuals. `memory` keeps arrays with a row per member."""
        return eta

    def root_weights(self, eta: Array, residuals: Residuals) -> Array:
        """What multiplies each residual, beside the user's weights."""
        return np.ones((len(eta), 1))

    def extra(self, eta: Array) -> Array:
        """(batch, 1): the correlation or the family's size, as an `Objective` takes it."""
        return np.ones((len(eta), 1))

    def at_limit(self, eta: Array, fitted: Array) -> Array:
        """Which of one fit's parameters have run as far as they may."""
        return np.zeros(len(eta), dtype=bool)

    def log_volume(self, eta: Array, fitted: Array, counts: Array) -> Array:
        """Half the log-determinant of the errors' covariance, relative to sigma."""
        return np.zeros(len(eta))
