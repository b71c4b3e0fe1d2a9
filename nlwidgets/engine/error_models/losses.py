"""Robust losses by iterated reweighting, with the scale and standard errors of R's nlrob.

The scale is the median absolute residual over 0.6745, renewed at each iteration. Several responses
have one each: `eta` is then their log ratios, and last the first one's scale.
"""

from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import ErrorModel, Fitted, Misfit
from nlwidgets.engine.error_models.response_variances import ResponseVariances
from nlwidgets.thresholds import WIDEST_NEW_ERROR

#: Of errors for which a robust loss is chosen, once they are clipped. A small sample cannot tell:
#: it is the one that shows no outlier whose band is too narrow.
_EXPECTED_KURTOSIS = 1.5


def _median(values: Array, counts: Array) -> Array:
    order = np.argsort(values, axis=1)
    below = np.cumsum(np.take_along_axis(counts, order, axis=1), axis=1)
    half = below[:, -1:] / 2
    middle = np.stack([np.argmax(below >= half, axis=1), np.argmax(below > half, axis=1)], axis=1)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=1), axis=1).mean(1)


class Robust(ErrorModel):
    """A subclass gives the loss, for residuals in units of the scale."""

    has_likelihood = maximises_likelihood = False
    links_groups = True
    #: The one that keeps 95% of the efficiency of least squares when the errors are normal.
    tuning: float
    spread: ResponseVariances | None

    def __init__(self, spread: ResponseVariances | None = None) -> None:
        self.spread = spread

    def weights(self, scaled: Array) -> Array:
        raise NotImplementedError

    def penalty(self, scaled: Array) -> Array:
        """The loss that those weights minimise, scaled to be the square for small residuals."""
        raise NotImplementedError

    def curvature(self, scaled: Array) -> Array:
        """Half the penalty's second derivative."""
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.spread.names if self.spread else ()), "scale")

    @property
    def n_parameters(self) -> int:
        return len(self.names)

    def update(self, eta: Array, misfit: Misfit, memory: dict[str, Any]) -> Array:
        size = np.abs(misfit.weighted)
        # When most points lie exactly on the curve, the median alone would be zero.
        least = 1e-9 * size.max(axis=1) + 1e-300
        codes = self.spread.responses.codes if self.spread else 0
        medians = [_median(size, misfit.counts * (codes == at)) for at in range(eta.shape[1])]
        first, *others = np.maximum(np.divide(medians, 0.6745), least)
        return np.column_stack([*(np.log(scale / first) for scale in others), first])

    def root_weights(self, eta: Array, misfit: Misfit) -> Array:
        ratios = np.exp(self.spread.log_sd(eta[:, :-1], misfit.fitted)[0]) if self.spread else 1.0
        return np.asarray(np.sqrt(self.weights(misfit.weighted / ratios / eta[:, -1:])) / ratios)

    def reported(self, fit: Fitted) -> dict[str, float]:
        ratios = self.spread.reported(fit.eta[:-1]) if self.spread else ()
        return dict(zip(self.names, [*ratios, fit.eta[-1]], strict=True))

    def _levelled(self, fit: Fitted) -> Array:
        """The residuals, all on the scale of the first response."""
        return np.asarray(fit.weighted_residuals / self.relative_sd(fit, fit.fitted, None))

    def robustness_weights(self, fit: Fitted) -> Array:
        return np.minimum(self.weights(self._levelled(fit) / fit.sigma), 1.0)

    def rss(self, fit: Fitted) -> float:
        return float(np.sum(self._levelled(fit) ** 2))

    def sigma(self, fit: Fitted) -> float:
        return float(fit.eta[-1])

    def dispersion(self, fit: Fitted) -> float:
        scaled = self._levelled(fit) / fit.sigma
        return float(
            fit.sigma**2 * np.mean(self.weights(scaled) ** 2) / np.mean(self.curvature(scaled)) ** 2
        )

    def student(self, fit: Fitted, df: float) -> tuple[float, float]:
        """The standard errors are nlrob's, which are too large. Tests use Huber's (1981, 7.6)."""
        scaled = self._levelled(fit) / fit.sigma
        weights, curvature = self.weights(scaled), self.curvature(scaled)
        few_rows = 1 + fit.n_coefficients / fit.n * np.var(curvature) / np.mean(curvature) ** 2
        # They are those of J'WJ, where Huber's are those of J'J.
        variance = np.sum((weights * scaled) ** 2) / fit.df * np.mean(weights)
        scale = few_rows * np.sqrt(variance / np.mean(weights**2))
        return df, float(scale) if 0 < scale < np.inf else 1.0

    def scale_doubt(self, fit: Fitted) -> float:
        """Huber's allowance for few rows may itself be off by about p/n."""
        return (fit.n_coefficients / fit.n) ** 2

    def new_df(self, fit: Fitted, df: float) -> float:
        """A variance has a relative variance of 2/df + kurtosis/n, and heavy tails are expected."""
        return 2 / (2 / df + _EXPECTED_KURTOSIS / fit.n)

    def new_sigma(self, fit: Fitted) -> float:
        """The scale describes the middle of the errors, and a new one may come from their tails."""
        most = WIDEST_NEW_ERROR * fit.sigma
        return float(np.sqrt(np.sum(np.clip(self._levelled(fit), -most, most) ** 2) / fit.df))

    def loglik(self, fit: Fitted) -> float:
        return np.nan

    def cost(self, fit: Fitted, floor: float) -> float:
        # The scale alone is the same for curves that differ at up to half of the points.
        size = np.log(np.sqrt(fit.value / fit.n) + fit.sigma + np.sqrt(floor))
        return float(fit.n * size + np.log(self.relative_sd(fit, fit.fitted, None)).sum())

    def error_pool(self, fit: Fitted, residuals: Array) -> Array:
        return np.asarray(residuals * np.sqrt(fit.n / fit.df))


class Huber(Robust):
    estimator, tuning = "Huber M-estimation", 1.345

    def weights(self, scaled: Array) -> Array:
        return self.tuning / np.maximum(np.abs(scaled), self.tuning)

    def penalty(self, scaled: Array) -> Array:
        size = np.abs(scaled)
        return np.where(size < self.tuning, size**2, self.tuning * (2 * size - self.tuning))

    def curvature(self, scaled: Array) -> Array:
        return np.abs(scaled) <= self.tuning


class Bisquare(Robust):
    estimator, tuning = "bisquare M-estimation", 4.685

    def weights(self, scaled: Array) -> Array:
        return np.maximum(1 - (scaled / self.tuning) ** 2, 0) ** 2

    def penalty(self, scaled: Array) -> Array:
        return self.tuning**2 / 3 * (1 - self.weights(scaled) ** 1.5)

    def curvature(self, scaled: Array) -> Array:
        reach = (scaled / self.tuning) ** 2
        return (reach <= 1) * (1 - reach) * (1 - 5 * reach)


class Absolute(Robust):
    estimator = "least absolute deviations"

    def weights(self, scaled: Array) -> Array:
        """Rounded off next to zero, where they would be infinite."""
        return 1 / np.maximum(np.abs(scaled), 1e-5)

    def penalty(self, scaled: Array) -> Array:
        return np.abs(scaled)

    def dispersion(self, fit: Fitted) -> float:
        """The width of the middle residuals gives their density at 0 (McKean and Schrader 1984)."""
        left = np.sort(self.error_pool(fit, fit.weighted_residuals))
        k = max(round((len(left) + 1) / 2 - 1.96 * np.sqrt(len(left) / 4)), 1)
        return float(len(left) * ((left[-k] - left[k - 1]) / (2 * 1.96)) ** 2) or np.nan

    def student(self, fit: Fitted, df: float) -> tuple[float, float]:
        return df, 1.0

    def scale_doubt(self, fit: Fitted) -> float:
        """The width spans about 2 sqrt(df) gaps between residuals, and is squared."""
        return float(2 / np.sqrt(fit.df))

    def cost(self, fit: Fitted, floor: float) -> float:
        return fit.n * float(np.log(np.abs(fit.weighted_residuals).sum() + np.sqrt(floor)))

    def error_pool(self, fit: Fitted, residuals: Array) -> Array:
        # The curve passes through as many points as it has coefficients.
        return residuals[np.sort(np.argsort(np.abs(residuals))[fit.n_coefficients :])]


BY_LOSS: dict[str, type[Robust]] = {"huber": Huber, "bisquare": Bisquare, "absolute": Absolute}
