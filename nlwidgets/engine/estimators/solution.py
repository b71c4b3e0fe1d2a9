"""The estimates of one problem, and the statistics that follow from them (as R defines them)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import ErrorModel, Misfit
from nlwidgets.engine.error_models.row_misfit import Working
from nlwidgets.engine.error_models.unit_effects import NO_EFFECTS, UnitEffects
from nlwidgets.engine.estimators.covariance import Covariance
from nlwidgets.engine.problem.objective import ONE_SET, Batch, Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays with a value per row follow `problem.rows`."""

    problem: Problem
    #: What was last minimised, with its weights frozen, and where its minimum is. With random
    #: effects, `point` has them after the coefficients.
    objective: Objective
    point: Array
    value: float
    eta: Array
    converged: bool
    #: The inverse of J'J over all of `point`, before it is scaled by the dispersion.
    inverse: Covariance
    at_bound: Array
    #: Coefficients that no data at these x could separate, and how many are one too many.
    redundant: Array
    n_redundant: int
    degeneracy: int = 0
    effects: UnitEffects = NO_EFFECTS
    #: The groups, or the one curve, whose search reached its best optimum only once.
    unsettled: Array = field(default_factory=lambda: np.zeros(1, dtype=bool))
    #: (k, p): at or near the search's other optima, under the weights that it began with.
    rivals: Array | None = field(default=None, repr=False)
    #: The poorer value that the user's start led to, if the search overruled it.
    overruled: float | None = None
    #: A better optimum than this one, which was kept because the user's start led to it.
    better: "Solution | None" = field(default=None, repr=False)
    #: The inverse of J'J itself, where `inverse` is that of a fuller matrix of information.
    plain_inverse: Covariance | None = field(default=None, repr=False)

    @property
    def tangent_inverse(self) -> Covariance:
        return self.plain_inverse or self.inverse

    @property
    def theta(self) -> Array:
        return self.point[: self.problem.mean.size]

    @property
    def errors(self) -> ErrorModel:
        return self.problem.errors

    @property
    def y(self) -> Array:
        return self.problem.y

    @property
    def weights(self) -> Array | None:
        return self.problem.weights

    @property
    def n(self) -> int:
        return len(self.problem.y)

    @cached_property
    def n_coefficients(self) -> int:
        """Those that are estimated and distinct, on a bound or not."""
        return len(self.problem.mean.limits.estimated) - self.n_redundant

    @cached_property
    def df(self) -> int:
        """A coefficient on its bound is treated as fixed."""
        df = self.n - self.n_coefficients + int(np.count_nonzero(self.at_bound))
        return self.errors.contrast_df(self, df)

    @property
    def test_df(self) -> float:
        """For t and F; infinite where the scale is not estimated."""
        return np.inf if self.errors.scale_is_known else self.df

    def critical(self, level: float) -> float:
        """The two-sided quantile of t."""
        return float(critical_value(level, self.test_df))

    @cached_property
    def fitted(self) -> Array:
        """With random effects, on each unit's own curve."""
        if self.effects.fitted is not None:
            return self.effects.fitted
        mean, family = self.problem.mean, self.problem.family
        curve = mean.fitted if self.inverse.step is None else mean.precisely_fitted
        with np.errstate(all="ignore"):
            fitted = curve(self.point[None], self.objective.variables) + np.zeros((1, self.n))
        return np.clip(fitted[0], *family.support) if family else fitted[0]

    @property
    def residuals(self) -> Array:
        return self.errors.residuals(self)

    @cached_property
    def working(self) -> Working:
        """(1, rows), where the errors have a `RowMisfit`."""
        with np.errstate(all="ignore"):
            return Batch(self.objective, ONE_SET).working(self.fitted[None], self.point[None])

    @property
    def misfit(self) -> Misfit:
        """As a batch of one."""
        roots, sides = 1.0 if self.weights is None else np.sqrt(self.weights), self.errors.sides
        parts = self.y, self.fitted, (self.y - self.fitted) * roots, np.ones(self.n)
        return Misfit(*np.array([*parts, np.zeros(self.n) if sides is None else sides])[:, None])

    @cached_property
    def weighted_residuals(self) -> Array:
        weights = self.problem.weights
        return self.residuals if weights is None else self.residuals * np.sqrt(weights)

    @property
    def size(self) -> Array:
        """The family's own parameter, as its methods take it."""
        return self.objective.extra[0]

    def relative_sd(self, fitted: Array, weights: Array | None, rows: Rows | None = None) -> Array:
        """The SD of observations over `sigma`, at the fitted rows or at new `rows`."""
        with np.errstate(all="ignore"):
            sd = self.errors.relative_sd(self, fitted, rows)
        return sd if weights is None else sd / np.sqrt(weights)

    @cached_property
    def scaled_residuals(self) -> Array:
        """With an SD of `sigma`, if the model is right; Pearson's for a family."""
        if (own := self.errors.scaled_residuals(self)) is not None:
            return own
        sd = self.relative_sd(self.fitted, self.weights)
        return np.divide(self.residuals, sd, out=np.zeros(self.n), where=sd > 0)

    @cached_property
    def whitened_residuals(self) -> Array:
        """Scaled, and uncorrelated too."""
        return self.errors.whiten(self, self.scaled_residuals[None])[0]

    @cached_property
    def robustness_weights(self) -> Array | None:
        return self.errors.robustness_weights(self)

    @cached_property
    def rss(self) -> float:
        """Of whitened residuals, except under a family, a robust loss or random effects."""
        return self.errors.rss(self)

    @property
    def pearson_dispersion(self) -> float:
        return float(np.sum(self.whitened_residuals**2)) / self.df

    @cached_property
    def sigma(self) -> float:
        return self.errors.sigma(self)

    @cached_property
    def dispersion(self) -> float:
        """What `inverse` is multiplied by."""
        return self.errors.dispersion(self)

    @cached_property
    def covariance(self) -> Covariance:
        return self.inverse.first(self.problem.mean.size).scaled(self.dispersion)

    @property
    def is_loose(self) -> bool:
        """Whether some coefficient is so uncertain that its profile may lead anywhere."""
        covariance = self.covariance
        return bool(np.count_nonzero((4 * covariance.se > np.abs(self.theta)) | covariance.lost))

    @cached_property
    def loglik(self) -> float:
        """NaN for the estimators that have none."""
        with np.errstate(all="ignore"):
            return self.errors.loglik(self)

    @property
    def n_parameters(self) -> int:
        """What AIC counts: the coefficients, sigma, and the parameters of the errors."""
        return self.n_coefficients + self.errors.n_parameters


def critical_value(level: float, df: Array | float) -> Array:
    from scipy.special import stdtrit

    return stdtrit(df, (1 + level) / 2)


def information_criteria(loglik: Array | float, k: Array | int, n: Array | int) -> dict[str, Array]:
    aic = np.asarray(2 * k - 2 * loglik)
    spare = np.asarray(n - k - 1)
    small = np.where(spare > 0, 2 * k * (k + 1) / np.maximum(spare, 1), np.inf)
    with np.errstate(invalid="ignore"):
        return {"aic": aic, "aicc": aic + small, "bic": k * np.log(n) - 2 * loglik}
