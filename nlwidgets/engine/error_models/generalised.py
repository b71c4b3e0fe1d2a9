"""Generalised least squares: a variance function, a correlation, or both.

With z the residuals over their relative SDs, R their correlation and sigma concentrated out, the
negative log-likelihood is (n/2) log(z' inv(R) z) + sum(log SD) + log|R|/2. Minimising it at fixed
fitted values, in turn with weighted least squares, is R's gnls (Pinheiro and Bates 2000, 7.5).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.correlations import Exchangeable, Structure
from nlwidgets.engine.error_models.interface import ErrorModel, Fitted, Misfit
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.lsq.bfgs import minimise
from nlwidgets.thresholds import (
    ENOUGH_ROWS,
    ENOUGH_UNITS,
    FREEST_CORRELATION,
    MANY_COEFFICIENTS,
    ROWS_PER_COEFFICIENT,
    WIDEST_LOG_RATIO,
    WIDEST_LOG_SD,
)


def inverted(information: Array) -> Array:
    scale = unit_scale(information.diagonal(0, 1, 2))
    scales = scale[:, :, None] * scale[:, None, :]
    steady = np.nan_to_num(information * scales) + 1e-6 * np.eye(scale.shape[1])
    return np.linalg.inv(steady) * scales


class Generalised(ErrorModel):
    is_reestimated_in_profiles = links_groups = True

    def __init__(self, spread: VarianceStructure | None, correlation: Structure | None) -> None:
        self.spread, self.correlation = spread, correlation
        if spread is not None and spread.covariate is None:
            self.maximises_likelihood, self.estimator = False, "pseudo-likelihood"
            if spread.is_held and correlation is None:
                self.estimator = "iteratively reweighted least squares"

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.spread.names if self.spread else ()), *["rho"] * bool(self.correlation))

    @property
    def n_parameters(self) -> int:
        return super().n_parameters - (len(self.spread.function.held) if self.spread else 0)

    def initial(self) -> Array:
        own = self.spread.initial() if self.spread else np.zeros(0)
        return np.append(own, [0.0] * bool(self.correlation))

    def _log_sd(self, eta: Array, fitted: Array) -> tuple[Array, list[Array]]:
        if self.spread is None:
            return np.zeros((len(eta), 1)), []
        return self.spread.log_sd(eta[:, : len(self.spread.names)], fitted)

    def root_weights(self, eta: Array, misfit: Misfit) -> Array:
        return np.exp(-self._log_sd(eta, misfit.fitted)[0])

    def extra(self, eta: Array) -> Array:
        return self.correlation.rho(eta[:, -1:]) if self.correlation else super().extra(eta)

    def log_volume(self, eta: Array, fitted: Array, counts: Array) -> Array:
        volume = np.sum(self._log_sd(eta, fitted)[0] * counts, axis=1)
        if self.correlation is not None:
            volume += self.correlation.log_determinant(self.extra(eta), counts) / 2
        return volume

    def _cost(self, eta: Array, misfit: Misfit) -> tuple[Array, Array]:
        counts, n = misfit.counts, misfit.counts.sum(axis=1)
        log_sd, slopes = self._log_sd(eta, misfit.fitted)
        z = pulled = misfit.weighted * np.exp(-log_sd)
        value, gradient = np.sum(log_sd * counts, axis=1), []
        if self.correlation is not None:
            rho = self.correlation.rho(eta[:, -1:] + np.array([0, 1e-5, -1e-5])[:, None, None])
            white = self.correlation.whiten(z, rho)
            costs = n / 2 * np.log(np.vecdot(white * white, counts))
            costs += self.correlation.log_determinant(rho, counts) / 2
            if self.spread is not None:
                pulled = self.correlation.whiten_transposed(white[0], rho[0])
            value += costs[0]
            gradient.append((costs[1] - costs[2])[:, None] / 2e-5)
        shares = counts * z * pulled
        total = shares.sum(axis=1)
        if self.correlation is None:
            value += n / 2 * np.log(total)
        if self.spread is not None:
            gradient.insert(0, self.spread.gradient(slopes, counts - shares * (n / total)[:, None]))
        wild = np.abs(log_sd).max(axis=1) > WIDEST_LOG_SD
        wild |= (self.correlation is not None) & (np.abs(eta[:, -1]) > FREEST_CORRELATION)
        return np.where(wild, np.inf, value), np.concatenate(gradient, axis=1)

    def update(self, eta: Array, misfit: Misfit, memory: dict[str, Any]) -> Array:
        if self.spread and self.spread.is_held and self.correlation is None:
            return eta
        if not memory:
            information = np.zeros((*eta.shape, eta.shape[1]))
            information[:, -1, -1] = misfit.counts.sum(axis=1)
            if self.spread is not None:
                own = len(self.spread.names)
                slopes = self._log_sd(eta, misfit.fitted)[1]
                information[:, :own, :own] = self.spread.information(slopes, misfit.counts)
            memory["inverse"] = inverted(information)
            rows = misfit.counts.sum(axis=1, keepdims=True)
            memory["longest"] = np.sqrt(2 * rows * memory["inverse"].diagonal(0, 1, 2)) + 1e-300
        return minimise(
            lambda at, who: self._cost(at, misfit.of(who)),
            eta,
            memory["inverse"],
            memory["longest"],
        )

    def reported(self, fit: Fitted) -> dict[str, float]:
        values = (
            list(self.spread.reported(fit.eta[: len(self.spread.names)])) if self.spread else []
        )
        if self.correlation is not None:
            values.append(self.correlation.reported(float(self.extra(fit.eta[None])[0, 0])))
        return dict(zip(self.names, values, strict=True))

    def at_limit(self, fit: Fitted) -> Array:
        eta, limits = fit.eta, super().at_limit(fit)
        if self.spread is not None and not self.spread.is_held:
            own, log_sd = len(self.spread.names), self._log_sd(eta[None], fit.fitted[None])[0]
            is_wide = np.abs(log_sd).max() > 0.9 * WIDEST_LOG_SD
            limits[:own] = np.where(
                self.spread.ratios, np.abs(eta[:own]) > WIDEST_LOG_RATIO, is_wide
            )
        if self.correlation is not None:
            limits[-1] = abs(eta[-1]) > FREEST_CORRELATION - 1
        return limits

    def is_uncertain(self, fit: Fitted) -> bool:
        if self.at_limit(fit)[: len(self.spread.names) if self.spread else 0].any():
            return False
        if self.correlation is not None:
            units = self.correlation.independent(float(self.extra(fit.eta[None])[0, 0]))
            # The bias grows with the coefficients too, however many units there are.
            if units < ENOUGH_UNITS * max(1, fit.n_coefficients / 5):
                return True
        if self.spread is None or self.spread.is_held:
            return False
        spare = self.spread.rows_per_parameter * (1 - fit.n_coefficients / fit.n)
        return spare < ENOUGH_ROWS or self.has_biased_trend(fit)

    def has_biased_trend(self, fit: Fitted) -> bool:
        """Many curves of a few rows each are drawn to the same rows, which seem to scatter less."""
        has_trend = self.spread is not None and self.spread.kinds and not self.spread.ratios.any()
        return bool(has_trend) and fit.n_coefficients > max(
            MANY_COEFFICIENTS, fit.n / ROWS_PER_COEFFICIENT
        )

    def free_parameters(self, fit: Fitted) -> tuple[Array, Callable[[Array], Array]]:
        start, step, most = fit.eta.copy(), np.ones(len(fit.eta)), np.full(len(fit.eta), np.inf)
        if self.spread is not None:
            information = self.spread_score(fit, np.zeros(fit.n), np.ones(fit.n))[1].diagonal()
            rows = fit.n / len(self.spread.strata.levels)
            step[: len(information)] = unit_scale(information / rows)
            # A logarithm that has run off to where it changes nothing would get an endless step.
            logged = np.flatnonzero(self.spread.logged)
            step[logged] = np.minimum(step[logged], 1)
        if self.correlation is not None:
            start[-1], most[-1] = np.clip(start[-1], -3, 3), FREEST_CORRELATION
        return 0 * start, lambda x: np.clip(start + step * x, -most, most)

    def spread_score(self, fit: Fitted, by_log_sd: Array, counts: Array) -> tuple[Array, Array]:
        """For the variance function's parameters: a gradient from that for each row's log SD, and
        the information of rows that count so many times."""
        assert self.spread is not None
        slopes = self._log_sd(fit.eta[None], fit.fitted[None])[1]
        gradient = self.spread.gradient(slopes, by_log_sd[None])
        return gradient[0], self.spread.information(slopes, counts[None])[0]

    def whiten(self, fit: Fitted, errors: Array) -> Array:
        return (
            self.correlation.whiten(errors, self.extra(fit.eta[None]))
            if self.correlation
            else errors
        )

    def colour(self, fit: Fitted, errors: Array) -> Array:
        return (
            self.correlation.colour(errors, self.extra(fit.eta[None]))
            if self.correlation
            else errors
        )

    def loglik(self, fit: Fitted) -> float:
        """NaN where it diverges, as when a stratum's or a unit's residuals are all fitted away."""
        limits, own = self.at_limit(fit), len(self.spread.names) if self.spread else 0
        if self.spread and limits[:own][self.spread.ratios].any():
            return np.nan
        if isinstance(self.correlation, Exchangeable) and limits[-1]:
            return np.nan
        volume = self.log_volume(fit.eta[None], fit.fitted[None], np.ones((1, fit.n)))[0]
        return super().loglik(fit) - float(volume)
