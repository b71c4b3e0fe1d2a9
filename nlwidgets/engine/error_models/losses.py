"""Robust losses by iterated reweighting, with the scale and standard errors of R's nlrob.

The scale is the median absolute residual over 0.6745, renewed at each iteration.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import ErrorModel, Residuals

#: Each keeps 95% of the efficiency of least squares when the errors are normal.
TUNING = {"huber": 1.345, "bisquare": 4.685}
#: In scales: an absolute loss is rounded off within this distance of zero.
_ROUNDED = 1e-5


def _median(values: Array, counts: Array) -> Array:
    order = np.argsort(values, axis=1)
    below = np.cumsum(np.take_along_axis(counts, order, axis=1), axis=1)
    half = below[:, -1:] / 2
    middle = np.stack([np.argmax(below >= half, axis=1), np.argmax(below > half, axis=1)], axis=1)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=1), axis=1).mean(1)


@dataclass(frozen=True)
class Robust(ErrorModel):
    loss: str

    @property
    def names(self) -> tuple[str, ...]:
        return ("scale",)

    @property
    def maximises_likelihood(self) -> bool:
        return False

    def update(self, eta: Array, residuals: Residuals, memory: dict[str, Any]) -> Array:
        size = np.abs(residuals.weighted)
        # When most points lie exactly on the curve, the median alone would be zero.
        least = 1e-9 * size.max(axis=1) + 1e-300
        return np.maximum(_median(size, residuals.counts) / 0.6745, least)[:, None]

    def weights(self, scaled: Array) -> Array:
        """For residuals in units of the scale."""
        if self.loss == "bisquare":
            return np.maximum(1 - (scaled / TUNING[self.loss]) ** 2, 0) ** 2
        if self.loss == "huber":
            return TUNING[self.loss] / np.maximum(np.abs(scaled), TUNING[self.loss])
        return 1 / np.maximum(np.abs(scaled), _ROUNDED)

    def penalty(self, scaled: Array) -> Array:
        """The loss that those weights minimise, scaled to be the square for small residuals."""
        size = np.abs(scaled)
        if self.loss == "absolute":
            return size
        tuning = TUNING[self.loss]
        if self.loss == "bisquare":
            return tuning**2 / 3 * (1 - np.maximum(1 - (size / tuning) ** 2, 0) ** 3)
        return np.where(size < tuning, size**2, tuning * (2 * size - tuning))

    def root_weights(self, eta: Array, residuals: Residuals) -> Array:
        return np.sqrt(self.weights(residuals.weighted / eta))

    def dispersion(self, weighted: Array, scale: float, size: int) -> float:
        """What multiplies the inverse of J'WJ; W is left out for the absolute loss."""
        if self.loss == "absolute":
            # The width of the middle residuals gives their density at 0 (McKean and Schrader 1984).
            left = np.sort(weighted[np.argsort(np.abs(weighted))[size:]])
            k = max(round((len(left) + 1) / 2 - 1.96 * np.sqrt(len(left) / 4)), 1)
            return float(len(left) * ((left[-k] - left[k - 1]) / (2 * 1.96)) ** 2) or np.nan
        scaled = weighted / scale
        reach = (scaled / TUNING[self.loss]) ** 2
        slope = (reach <= 1) * (1.0 if self.loss == "huber" else (1 - reach) * (1 - 5 * reach))
        return float(scale**2 * np.mean(self.weights(scaled) ** 2) / np.mean(slope) ** 2)
