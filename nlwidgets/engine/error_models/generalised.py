"""Generalised least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.correlations import Structure
from nlwidgets.engine.error_models.interface import ErrorModel, Residuals
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.lsq.bfgs import minimise

#: How far a log SD and a correlation's free parameter may go before the arithmetic suffers.
_WIDEST, _FREEST_RHO = 200.0, 9.0


def inverted(information: Array) -> Array:
    scale = unit_scale(information.diagonal(0, 1, 2))
    scales = scale[:, :, None] * scale[:, None, :]
    steady = np.nan_to_num(information * scales) + 1e-6 * np.eye(scale.shape[1])
    return np.linalg.inv(steady) * scales


@dataclass(frozen=True, eq=False)
class Generalised(ErrorModel):
    """A variance function, a correlation, or both, by maximum likelihood at fixed fitted values.

    With z the residuals over their relative SDs, R their correlation and sigma concentrated out,
    the negative log-likelihood is (n/2) log(z' inv(R) z) + sum(log SD) + log|R|/2. Alternating
    this with weighted least squares is the iteration of R's gnls.
    """

    spread: VarianceStructure | None
    correlation: Structure | None

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.spread.names if self.spread else ()), *["rho"] * bool(self.correlation))

    @property
    def maximises_likelihood(self) -> bool:
        return self.spread is None or self.spread.covariate is not None

    def initial(self) -> Array:
        own = self.spread.initial() if self.spread else np.zeros(0)
        return np.append(own, [0.0] * bool(self.correlation))

    def reported(self, eta: Array) -> Array:
        own = self.spread.reported(eta[: len(self.spread.names)]) if self.spread else np.zeros(0)
        if self.correlation is None:
            return own
        return np.append(own, self.correlation.reported(float(self.extra(eta[None])[0, 0])))

    def _log_sd(self, eta: Array, fitted: Array) -> tuple[Array, list[Array]]:
        if self.spread is None:
            return np.zeros((len(eta), 1)), []
        return self.spread.log_sd(eta[:, : len(self.spread.names)], fitted)

    def root_weights(self, eta: Array, residuals: Residuals) -> Array:
        return np.exp(-self._log_sd(eta, residuals.fitted)[0])

    def extra(self, eta: Array) -> Array:
        return self.correlation.rho(eta[:, -1:]) if self.correlation else super().extra(eta)

    def log_volume(self, eta: Array, fitted: Array, counts: Array) -> Array:
        volume = np.sum(self._log_sd(eta, fitted)[0] * counts, axis=1)
        if self.correlation is not None:
            volume += self.correlation.log_determinant(self.extra(eta), counts) / 2
        return volume

    def _cost(self, eta: Array, residuals: Residuals) -> tuple[Array, Array]:
        counts, n = residuals.counts, residuals.counts.sum(axis=1)
        log_sd, slopes = self._log_sd(eta, residuals.fitted)
        z = pulled = residuals.weighted * np.exp(-log_sd)
        value, gradient = np.sum(log_sd * counts, axis=1), []
        if self.correlation is not None:
            rho = self.correlation.rho(eta[:, -1:] + np.array([0, 1e-5, -1e-5])[:, None, None])
            white = self.correlation.whiten(z, rho)
            costs = n / 2 * np.log(np.vecdot(white * white, counts))
            costs += self.correlation.log_determinant(rho, counts) / 2
            pulled = self.correlation.whiten_transposed(white[0], rho[0])
            value += costs[0]
            gradient.append((costs[1] - costs[2])[:, None] / 2e-5)
        shares = counts * z * pulled
        total = shares.sum(axis=1)
        if self.correlation is None:
            value += n / 2 * np.log(total)
        if self.spread is not None:
            gradient.insert(0, self.spread.gradient(slopes, counts - shares * (n / total)[:, None]))
        wild = np.abs(log_sd).max(axis=1) > _WIDEST
        wild |= (self.correlation is not None) & (np.abs(eta[:, -1]) > _FREEST_RHO)
        return np.where(wild, np.inf, value), np.concatenate(gradient, axis=1)

    def update(self, eta: Array, residuals: Residuals, memory: dict[str, Any]) -> Array:
        if not memory:
            information = np.zeros((*eta.shape, eta.shape[1]))
            information[:, -1, -1] = residuals.counts.sum(axis=1)
            if self.spread is not None:
                own = len(self.spread.names)
                slopes = self._log_sd(eta, residuals.fitted)[1]
                information[:, :own, :own] = self.spread.information(slopes, residuals.counts)
            memory["inverse"] = inverted(information)
            rows = residuals.counts.sum(axis=1, keepdims=True)
            memory["longest"] = np.sqrt(2 * rows * memory["inverse"].diagonal(0, 1, 2)) + 1e-300
        return minimise(
            lambda at, who: self._cost(at, residuals.of(who)),
            eta,
            memory["inverse"],
            memory["longest"],
        )

    def at_limit(self, eta: Array, fitted: Array) -> Array:
        limits = np.zeros(len(eta), dtype=bool)
        if self.spread is not None:
            own, log_sd = len(self.spread.names), self._log_sd(eta[None], fitted[None])[0]
            ratios = self.spread.kinds == ("ratio",)
            limits[:own] = (
                np.abs(eta[:own]) > 12 if ratios else np.abs(log_sd).max() > 0.9 * _WIDEST
            )
        if self.correlation is not None:
            limits[-1] = abs(eta[-1]) > _FREEST_RHO - 1
        return limits
