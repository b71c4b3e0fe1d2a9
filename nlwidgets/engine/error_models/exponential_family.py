"""Responses from a family other than the normal, with Var(y) = dispersion * V(mu) / weight.

The dispersion is 1 for counts. For the gamma, and under quasi-likelihood, it is Pearson's
chi-square over its degrees of freedom (McCullagh and Nelder 1989, chapters 2 and 9).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.error_models.interface import ErrorModel, Fitted, Misfit
from nlwidgets.engine.rows import Rows
from nlwidgets.thresholds import ENOUGH_ROWS, LARGEST_LOG_SIZE, ROWS_PER_COEFFICIENT

_IMPOSSIBLE = (
    "A {} bootstrap would make responses that this family cannot have. Use "
    'kind="parametric" or kind="case".'
)


class FamilyErrors(ErrorModel):
    family: Family

    def __init__(self, family: Family, quasi: bool = False) -> None:
        self.family, self.scale_is_known = family, family.discrete and not quasi
        refused = {kind: _IMPOSSIBLE.format(kind) for kind in ("residual", "wild")}
        self.refused_bootstraps, self.usual_bootstrap = refused, "case" if quasi else "parametric"
        if quasi:
            self.estimator, self.has_likelihood = "quasi-likelihood", False
            refused["parametric"] = (
                'A quasi-likelihood has no distribution to draw from. Use kind="case".'
            )

    def _size(self, fit: Fitted) -> Array:
        return self.extra(fit.eta[None])[0]

    @property
    def n_parameters(self) -> int:
        return len(self.names) + (not self.family.discrete)

    def relative_sd(self, fit: Fitted, fitted: Array, rows: Rows | None) -> Array:
        return np.sqrt(self.family.variance(fitted, self._size(fit)))

    def rss(self, fit: Fitted) -> float:
        return float(np.sum((fit.y - fit.fitted) ** 2))

    def sigma(self, fit: Fitted) -> float:
        return 1.0 if self.scale_is_known else float(np.sqrt(fit.pearson_dispersion))

    def loglik(self, fit: Fitted) -> float:
        if not self.has_likelihood:
            return np.nan
        weights = np.ones(1) if fit.weights is None else fit.weights
        return self.family.log_likelihood(fit.y, fit.fitted, weights, self._size(fit))

    def simulate(
        self,
        fit: Fitted,
        shape: tuple[int, int],
        curves: Callable[[], Array],
        rng: Generator,
        errors: Array | None,
    ) -> Array:
        return self.family.draw(rng, curves(), fit.weights, self._size(fit), fit.sigma**2)


class Overdispersed(FamilyErrors):
    """The negative binomial, whose size is estimated by likelihood at fixed fitted values."""

    @property
    def names(self) -> tuple[str, ...]:
        return ("size",)

    def initial(self) -> Array:
        return np.array([1.0])

    def extra(self, eta: Array) -> Array:
        return np.exp(eta)

    def reported(self, fit: Fitted) -> dict[str, float]:
        return {"size": np.inf if fit.eta[0] >= LARGEST_LOG_SIZE - 1e-6 else np.exp(fit.eta[0])}

    def is_uncertain(self, fit: Fitted) -> bool:
        return fit.df < ENOUGH_ROWS or fit.n < ROWS_PER_COEFFICIENT * fit.n_coefficients

    def free_parameters(self, fit: Fitted) -> tuple[Array, Callable[[Array], Array]]:
        """The SD that is added to a typical count's, so that Poisson's is a point within reach."""
        typical = np.log(fit.y.mean())
        start = np.maximum(np.exp((typical - fit.eta) / 2), 0.3)
        return start, lambda x: np.minimum(typical - np.log(x * x), LARGEST_LOG_SIZE)

    def update(self, eta: Array, misfit: Misfit, memory: dict[str, Any]) -> Array:
        """Bisection on the score, which is positive below the estimate and negative above it."""
        from scipy.special import digamma

        y, mu = misfit.y, misfit.fitted
        low, high = np.full(eta.shape, -12.0), np.full(eta.shape, LARGEST_LOG_SIZE)
        for _ in range(38):
            middle = (low + high) / 2
            size = np.exp(middle)
            # For a large size the digammas cancel, and their series is needed.
            series = y / (2 * size * (size + y)) + (size**-2 - (size + y) ** -2) / 12
            exact = digamma(y + size) - digamma(size) - np.log1p(y / size)
            excess = (y - mu) / (mu + size)
            score = np.where(size > 300, series, exact) + np.log1p(excess) - excess
            rising = np.vecdot(score, misfit.counts)[:, None] > 0
            low, high = np.where(rising, middle, low), np.where(rising, high, middle)
        return high
