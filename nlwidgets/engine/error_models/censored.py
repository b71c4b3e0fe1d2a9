"""Normal errors where some values are known only to lie beyond a limit (Tobin 1958).

A measured value adds its normal density to the likelihood. A limit L adds Phi(u), where u is the
distance by which the curve lies beyond L, in SDs. `eta` holds any variance function's parameters
and then log sigma. They are estimated at fixed fitted values, in turn with the curve.

Sigma and the standard errors are those of maximum likelihood, as in R's survreg. Tests and limits
count only the measured rows, as least squares would if the limits said nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any
from zlib import crc32

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.generalised import Generalised, inverted
from nlwidgets.engine.error_models.interface import ErrorModel, Fitted, Misfit, Sample
from nlwidgets.engine.error_models.row_misfit import RowMisfit, Working
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.lsq.bfgs import minimise
from nlwidgets.engine.rows import Rows
from nlwidgets.thresholds import ENOUGH_ROWS, WIDEST_LOG_SD


def _tail(u: Array) -> tuple[Array, Array, Array]:
    """-log Phi(u); the hazard phi(u)/Phi(u), which is minus its slope; and the hazard plus u."""
    from scipy.special import erfcx, log_ndtr

    hazard = np.sqrt(2 / np.pi) / erfcx(-u / np.sqrt(2))
    # Far on the wrong side the two cancel.
    return -log_ndtr(u), hazard, np.where(u < -1e3, -1 / np.minimum(u, -1), hazard + u)


@dataclass(frozen=True, eq=False)
class Censoring(RowMisfit):
    """A mark is 1/SD where the value lies above y, and -1/SD where it lies below."""

    @property
    def measured(self) -> Array:
        return np.asarray(self.marks == 0)

    def flat(self, y: Array, level: Array) -> Working:
        gap, marks = np.broadcast_arrays(y - level, self.marks)
        shares, residuals, factor = gap * gap, gap.copy(), np.ones(gap.shape)
        own = marks[at := marks != 0]
        surprise, hazard, excess = _tail(-gap[at] * own)
        shares[at], factor[at] = 2 * surprise / own**2, np.sqrt(hazard * excess)
        residuals[at] = np.sqrt(hazard / excess) / own
        return Working(shares, residuals, factor)


def _limits_in_force(y: Array, is_limit: Array) -> Array:
    """The highest of the lower limits that each value is not below; -inf if there is none."""
    limits = np.append(-np.inf, np.unique(y[is_limit]))
    return np.asarray(limits[np.searchsorted(limits, y, side="right") - 1])


class Censored(Generalised):
    usual_bootstrap = "parametric"
    refused_bootstraps = MappingProxyType(
        {"wild": 'A limit has no residual for a wild bootstrap to turn over. Use kind="case".'}
    )
    sides: Array
    row_misfit: Censoring

    def __init__(
        self,
        spread: VarianceStructure | None,
        sides: Array,
        weights: Array | None,
        known_sd: bool,
        which: Array,
    ) -> None:
        """`which` is each row's response."""
        super().__init__(spread, None)
        self.sides, self.scale_is_known, self._which = sides, known_sd, which
        self.is_reestimated_in_profiles = self.links_groups = not known_sd
        self._roots = np.ones(len(sides)) if weights is None else np.sqrt(weights)
        self.row_misfit = Censoring((sides * self._roots)[None])

    def on_rows(self, own: Array, rows: Rows) -> ErrorModel:
        spread, weights = self.spread and self.spread.for_rows(rows), self._roots[own] ** 2
        return Censored(spread, self.sides[own], weights, self.scale_is_known, self._which[own])

    @property
    def names(self) -> tuple[str, ...]:
        return (*super().names, *["sigma"] * (not self.scale_is_known))

    @property
    def n_parameters(self) -> int:
        return super().n_parameters - (not self.scale_is_known)

    def initial(self) -> Array:
        """Sigma has the units of y, and so waits for residuals."""
        return np.append(super().initial(), [np.nan] * (not self.scale_is_known))

    def extra(self, eta: Array) -> Array:
        return np.ones((len(eta), 1)) if self.scale_is_known else np.exp(eta[:, -1:])

    def _log_sd(self, eta: Array, fitted: Array) -> tuple[Array, list[Array]]:
        """An SD that follows the curve may all but vanish with it, far below a limit."""
        log_sd, slopes = super()._log_sd(eta, fitted)
        if self.spread is None or self.spread.covariate is not None:
            return log_sd, slopes
        slopes = [np.nan_to_num(slope, neginf=0.0) for slope in slopes]
        return np.clip(log_sd, -WIDEST_LOG_SD, WIDEST_LOG_SD), slopes

    def log_volume(self, eta: Array, fitted: Array, counts: Array) -> Array:
        return super().log_volume(eta, fitted, counts * (self.sides == 0))

    def criterion(self, value: Array, eta: Array, misfit: Misfit) -> Array:
        """The likelihood to the power -2/m, for m measured rows: as a sum of squares would be."""
        m, variance = misfit.counts @ (self.sides == 0), self.extra(eta)[:, 0] ** 2
        volume = self.log_volume(eta, misfit.fitted, misfit.counts)
        return np.asarray(m * variance * np.exp((value / variance + 2 * volume) / m - 1))

    def _cost(self, eta: Array, misfit: Misfit) -> tuple[Array, Array]:
        relative, slopes = self._log_sd(eta, misfit.fitted)
        log_sd, at = relative + eta[:, -1:], misfit.sides != 0
        z = misfit.weighted * np.exp(-log_sd)
        costs, by_log_sd, u = z * z / 2 + log_sd, 1 - z * z, -z[at] * misfit.sides[at]
        costs[at], hazard, _ = _tail(u)
        by_log_sd[at] = hazard * u
        by_log_sd *= misfit.counts
        gradient = by_log_sd.sum(axis=1, keepdims=True)
        if self.spread is not None:
            own = self.spread.gradient(slopes, by_log_sd) * (not self.spread.is_held)
            gradient = np.hstack([own, gradient])
        wild = np.abs(relative * ~at).max(axis=1) >= WIDEST_LOG_SD
        return np.where(wild, np.inf, np.vecdot(costs, misfit.counts)), gradient

    def _rough_log_sigma(self, eta: Array, misfit: Misfit, counts: Array) -> tuple[Array, Array]:
        """From the measured rows and the limits that the curve breaks; and that of rounding."""
        z = misfit.weighted * np.exp(-self._log_sd(eta, misfit.fitted)[0])
        squares = np.vecdot(np.where(z * misfit.sides >= 0, z * z, 0.0), misfit.counts)
        sizes = misfit.y * self._roots * self.root_weights(eta, misfit)
        least = 1e-30 * np.vecdot(sizes * sizes, counts) + 1e-300
        return tuple(np.log([squares + least, least] / counts.sum(axis=1)) / 2)

    def update(self, eta: Array, misfit: Misfit, memory: dict[str, Any]) -> Array:
        counts, eta = misfit.counts * (misfit.sides == 0), eta.copy()
        rough, least = self._rough_log_sigma(eta, misfit, counts)
        eta[:, -1] = np.where(np.abs(eta[:, -1] - rough) < 2, eta[:, -1], rough)
        if not memory:
            rows = counts.sum(axis=1, keepdims=True)
            inverse = np.zeros((*eta.shape, eta.shape[1]))
            inverse[:, -1:, -1] = 1 / (2 * rows)
            if self.spread is not None and not self.spread.is_held:
                # The spread's information is for sigma estimated too, which must then follow it.
                slopes = self._log_sd(eta, misfit.fitted)[1]
                own = inverted(self.spread.information(slopes, counts + 0.01 * misfit.counts))
                follows = -self.spread.gradient(slopes, counts) / rows
                turn = np.hstack([np.eye(own.shape[1]) + 0 * own, follows[:, None]])
                inverse += turn @ own @ turn.swapaxes(1, 2)
            memory["inverse"] = inverse
            memory["longest"] = np.sqrt(2 * rows * inverse.diagonal(0, 1, 2)) + 1e-300
        found = minimise(
            lambda at, who: self._cost(at, misfit.of(who)),
            eta,
            memory["inverse"],
            memory["longest"],
        )
        found[:, -1] = np.maximum(found[:, -1], least)
        return found

    def reported(self, fit: Fitted) -> dict[str, float]:
        if self.spread is None:
            return {}
        return dict(zip(self.spread.names, self.spread.reported(fit.eta[:-1]), strict=True))

    def at_limit(self, fit: Fitted) -> Array:
        limits = super().at_limit(fit)
        if self.spread is not None:
            log_sd = self._log_sd(fit.eta[None], fit.fitted[None])[0] * (self.sides == 0)
            limits[:-1] &= self.spread.ratios | (np.abs(log_sd).max() > 0.9 * WIDEST_LOG_SD)
        return limits

    def contrast_df(self, fit: Fitted, residual_df: int) -> int:
        uncounted = 0 if self.scale_is_known else int(np.count_nonzero(self.sides))
        return max(residual_df - uncounted, 1)

    def relative_sd(self, fit: Fitted, fitted: Array, rows: Rows | None) -> Array:
        widest = np.exp(WIDEST_LOG_SD)
        return np.clip(super().relative_sd(fit, fitted, rows), 1 / widest, widest)

    def _beyond(self, fit: Fitted, sigma: float) -> tuple[Array, Array]:
        """Each row's SD; and u, or minus the standardised residual of a measured row."""
        sd = sigma * self.relative_sd(fit, fit.fitted, None) / self._roots
        return sd, (fit.fitted - fit.y) / sd * np.where(self.sides, self.sides, 1)

    @np.errstate(all="ignore")
    def residuals(self, fit: Fitted) -> Array:
        """For a limit, the mean of the residuals that it allows."""
        sd, u = self._beyond(fit, self.sigma(fit))
        return np.where(self.sides, self.sides * sd * _tail(u)[1], fit.y - fit.fitted)

    @np.errstate(all="ignore")
    def scaled_residuals(self, fit: Fitted) -> Array:
        """For a limit, one drawn from those that it allows (Dunn and Smyth 1996)."""
        from scipy.special import log_ndtr, ndtri_exp

        _, u = self._beyond(fit, sigma := self.new_sigma(fit))
        # Seeded by the data, so that no one pattern of draws is in every analysis.
        shares = 1 - np.random.default_rng(crc32(fit.y.tobytes())).random(fit.n)
        drawn = -self.sides * ndtri_exp(np.log(shares) + log_ndtr(u))
        return np.asarray(sigma * np.where(self.sides, drawn, -u))

    @np.errstate(all="ignore")
    def rss(self, fit: Fitted) -> float:
        """With the mean of the squares that each limit allows."""
        _, u = self._beyond(fit, sigma := self.sigma(fit))
        return float(sigma**2 * np.where(self.sides, 1 - u * _tail(u)[1], u * u).sum())

    def sigma(self, fit: Fitted) -> float:
        return float(self.extra(fit.eta[None])[0, 0])

    def loglik(self, fit: Fitted) -> float:
        if self.spread and self.at_limit(fit)[:-1][self.spread.ratios].any():
            return np.nan
        sd, u = self._beyond(fit, self.sigma(fit))
        densities = u * u / 2 + np.log(sd * np.sqrt(2 * np.pi))
        return -float(np.where(self.sides, _tail(u)[0], densities).sum())

    def cost(self, fit: Fitted, floor: float) -> float:
        return float(np.nan_to_num(-self.loglik(fit), nan=np.inf))

    def is_uncertain(self, fit: Fitted) -> bool:
        if self.spread is None or self.spread.is_held or self.at_limit(fit).any():
            return False
        return self.spread.rows_per_parameter * fit.df / fit.n < ENOUGH_ROWS

    def free_parameters(self, fit: Fitted) -> tuple[Array, Callable[[Array], Array]]:
        """Sigma follows the others, so that the typical SD of a measured row stays as it is."""
        start, way_back = super().free_parameters(fit)
        counts = (self.sides == 0)[None] / np.sum(self.sides == 0)

        def typical(eta: Array) -> float:
            return float(self.log_volume(eta[None], fit.fitted[None], counts)[0])

        def eta_at(x: Array) -> Array:
            eta = way_back(x)
            eta[-1] += typical(fit.eta) - typical(eta)
            return eta

        return start, eta_at

    def working_rows(self, fit: Fitted) -> Working:
        """Under the SDs of this `eta`, which need not be those that the curve was fitted with."""
        sd, _ = self._beyond(fit, self.sigma(fit))
        return Censoring(self.sides / sd).flat(fit.y, fit.fitted)

    def _shortfall(self, fit: Fitted) -> float:
        """Maximum likelihood's sigma ignores that the curve was fitted, and is so much too low."""
        return 1.0 if self.scale_is_known else float(np.sqrt(np.sum(self.sides == 0) / fit.df))

    def student(self, fit: Fitted, df: float) -> tuple[float, float]:
        return df, max(self._shortfall(fit), 1.0)

    def new_sigma(self, fit: Fitted) -> float:
        return self.sigma(fit) * self.student(fit, fit.df)[1]

    def error_pool(self, fit: Fitted, residuals: Array) -> Array:
        return super().error_pool(fit, residuals) * self.new_sigma(fit) / fit.sigma

    def sample(
        self,
        fit: Fitted,
        shape: tuple[int, int],
        curves: Callable[[], Array],
        rng: Generator,
        errors: Array | None,
    ) -> Sample:
        """A measured row is given the nearest limits that its own value respects."""
        errors = self.new_sigma(fit) * rng.standard_normal(shape) if errors is None else errors
        y, (low, high) = self.simulate(fit, shape, curves, rng, errors), np.empty((2, fit.n))
        for own in (self._which == at for at in np.unique(self._which)):
            low[own] = _limits_in_force(fit.y[own], self.sides[own] < 0)
            high[own] = -_limits_in_force(-fit.y[own], self.sides[own] > 0)
        sides = 1.0 * (y > high) - (y < low)
        return Sample(np.clip(y, low, high), Censoring(sides * self._roots))
