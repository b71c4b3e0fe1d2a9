"""The estimates of one problem, and the statistics that follow from them (as R defines them)."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.correlations import Exchangeable
from nlwidgets.engine.error_models.families import GAMMA
from nlwidgets.engine.error_models.generalised import Generalised
from nlwidgets.engine.error_models.losses import Robust
from nlwidgets.engine.estimators.covariance import Covariance
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The effects' covariance is sigma**2 * factor @ factor.T."""

    names: tuple[str, ...]
    factor: Array
    #: (units, effects), in the order of `problem.units.levels`.
    effects: Array
    #: Each unit's own curve at its rows.
    fitted: Array
    sigma: float
    loglik: float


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
    random: RandomEffects | None = None
    #: The poorer value that the user's start led to, if the search overruled it.
    overruled: float | None = None
    #: A better optimum than this one, which was kept because the user's start led to it.
    better: "Solution | None" = field(default=None, repr=False)

    @property
    def theta(self) -> Array:
        return self.point[: self.problem.mean.size]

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
        return max(df - len(self.random.effects) + 1, 1) if self.random else df

    @property
    def scale_is_known(self) -> bool:
        problem = self.problem
        return problem.spec.known_sd or bool(
            problem.family and problem.family.discrete and not problem.spec.quasi
        )

    @property
    def test_df(self) -> float:
        """For t and F; infinite where the scale is not estimated."""
        return np.inf if self.scale_is_known else self.df

    def critical(self, level: float) -> float:
        """The two-sided quantile of t."""
        return float(critical_value(level, self.test_df))

    @property
    def maximises_likelihood(self) -> bool:
        return self.random is None and self.problem.scatter.maximises_likelihood

    @property
    def estimator(self) -> str:
        problem, scatter = self.problem, self.problem.scatter
        if self.random:
            return "maximum likelihood (Lindstrom-Bates approximation)"
        if isinstance(scatter, Robust):
            named = {"huber": "Huber M-estimation", "bisquare": "bisquare M-estimation"}
            return named.get(scatter.loss, "least absolute deviations")
        if isinstance(scatter, Generalised):
            return "maximum likelihood" if scatter.maximises_likelihood else "pseudo-likelihood"
        if problem.family:
            return "quasi-likelihood" if problem.spec.quasi else "maximum likelihood"
        return "least squares" if problem.weights is None else "weighted least squares"

    @cached_property
    def fitted(self) -> Array:
        """With random effects, on each unit's own curve."""
        if self.random:
            return self.random.fitted
        mean, family = self.problem.mean, self.problem.family
        curve = mean.fitted if self.inverse.step is None else mean.precisely_fitted
        with np.errstate(all="ignore"):
            fitted = curve(self.point[None], self.objective.variables) + np.zeros((1, self.n))
        return np.clip(fitted[0], *family.support) if family else fitted[0]

    @property
    def residuals(self) -> Array:
        return self.problem.y - self.fitted

    @property
    def weighted_residuals(self) -> Array:
        weights = self.problem.weights
        return self.residuals if weights is None else self.residuals * np.sqrt(weights)

    @property
    def size(self) -> Array:
        """The family's own parameter, as its methods take it."""
        return self.objective.extra[0]

    def relative_sd(self, fitted: Array, weights: Array | None, rows: Rows | None = None) -> Array:
        """The SD of observations over `sigma`, at the fitted rows or at new `rows`."""
        problem, sd = self.problem, np.ones(np.shape(fitted))
        with np.errstate(all="ignore"):
            if problem.family is not None:
                sd = np.sqrt(problem.family.variance(fitted, self.size))
            elif problem.spread is not None:
                spread = problem.spread if rows is None else problem.spread.for_rows(rows)
                sd = np.exp(spread.log_sd(self.eta[None, : len(spread.names)], fitted)[0][0])
        return sd if weights is None else sd / np.sqrt(weights)

    @cached_property
    def whitened_residuals(self) -> Array:
        """Uncorrelated and with an SD of `sigma`, if the model is right; Pearson's for a family."""
        sd = self.relative_sd(self.fitted, self.problem.weights)
        scaled = np.divide(self.residuals, sd, out=np.zeros(self.n), where=sd > 0)
        if self.problem.correlation is None:
            return scaled
        return self.problem.correlation.whiten(scaled[None], self.objective.extra)[0]

    @cached_property
    def robustness_weights(self) -> Array | None:
        scatter = self.problem.scatter
        if not isinstance(scatter, Robust):
            return None
        return np.minimum(scatter.weights(self.weighted_residuals / self.eta[0]), 1.0)

    @cached_property
    def rss(self) -> float:
        """Of whitened residuals, except under a family, a robust loss or random effects."""
        if self.problem.family:
            return float(np.sum(self.residuals**2))
        if self.random or isinstance(self.problem.scatter, Robust):
            return float(np.sum(self.weighted_residuals**2))
        return self.value

    @cached_property
    def pearson_dispersion(self) -> float:
        return float(np.sum(self.whitened_residuals**2)) / self.df

    @cached_property
    def sigma(self) -> float:
        if self.random:
            return self.random.sigma
        if isinstance(self.problem.scatter, Robust):
            return float(self.eta[0])
        if self.scale_is_known:
            return 1.0
        return float(
            np.sqrt(self.pearson_dispersion if self.problem.family else self.value / self.df)
        )

    @cached_property
    def dispersion(self) -> float:
        """What `inverse` is multiplied by."""
        if self.random:
            return self.sigma**2 * self.n / (self.n - self.n_coefficients)
        if isinstance(scatter := self.problem.scatter, Robust):
            return scatter.dispersion(self.weighted_residuals, self.sigma, self.n_coefficients)
        return self.sigma**2

    @cached_property
    def covariance(self) -> Covariance:
        return self.inverse.first(self.problem.mean.size).scaled(self.dispersion)

    @property
    def is_loose(self) -> bool:
        """Whether some coefficient is so uncertain that its profile may lead anywhere."""
        covariance = self.covariance
        return bool(np.count_nonzero((4 * covariance.se > np.abs(self.theta)) | covariance.lost))

    @cached_property
    def log_volume(self) -> float:
        with np.errstate(all="ignore"):
            counts = np.ones((1, self.n))
            return float(
                self.problem.scatter.log_volume(self.eta[None], self.fitted[None], counts)[0]
            )

    @cached_property
    def scatter_at_limit(self) -> Array:
        with np.errstate(all="ignore"):
            return (
                self.problem.scatter.at_limit(self.eta, self.fitted)
                if self.eta.size
                else self.eta > 0
            )

    @property
    def _likelihood_diverges(self) -> bool:
        """As it does when a stratum's or a unit's residuals can all be fitted away."""
        names = compress(self.problem.scatter.names, self.scatter_at_limit)
        exchangeable = isinstance(self.problem.correlation, Exchangeable)
        return any(n.startswith("ratio") or (n == "rho" and exchangeable) for n in names)

    @cached_property
    def loglik(self) -> float:
        """NaN for the estimators that have none."""
        problem, n = self.problem, self.n
        if self.random:
            return self.random.loglik
        if problem.spec.quasi or isinstance(problem.scatter, Robust) or self._likelihood_diverges:
            return np.nan
        with np.errstate(all="ignore"):
            if problem.family is not None:
                weights = np.ones(1) if problem.weights is None else problem.weights
                return problem.family.log_likelihood(problem.y, self.fitted, weights, self.size)
            volume = self.log_volume if problem.scatter.names else 0.0
            log_weights = 0.0 if problem.weights is None else np.log(problem.weights).sum()
            return float(normal_loglik(self.value, n, log_weights, problem.spec.known_sd) - volume)

    @property
    def n_parameters(self) -> int:
        """What AIC counts: the coefficients, sigma, and the parameters of the scatter."""
        problem = self.problem
        has_sigma = problem.family is GAMMA or not (problem.family or problem.spec.known_sd)
        count = self.n_coefficients + has_sigma
        count += 0 if isinstance(problem.scatter, Robust) else len(problem.scatter.names)
        if problem.spec.random:
            q = len(problem.spec.random.params)
            count += q * (q + 1) // 2 if problem.spec.random.correlated else q
        return count


def critical_value(level: float, df: Array | float) -> Array:
    from scipy.special import stdtrit

    return stdtrit(df, (1 + level) / 2)


def normal_loglik(
    rss: Array | float, n: Array | int, log_weights: Array | float, known_sd: bool
) -> Array:
    misfit = rss if known_sd else n * (1 + np.log(np.divide(rss, n)))
    return np.asarray(log_weights - n * np.log(2 * np.pi) - misfit) / 2


def information_criteria(loglik: Array | float, k: Array | int, n: Array | int) -> dict[str, Array]:
    aic = np.asarray(2 * k - 2 * loglik)
    spare = np.asarray(n - k - 1)
    small = np.where(spare > 0, 2 * k * (k + 1) / np.maximum(spare, 1), np.inf)
    with np.errstate(invalid="ignore"):
        return {"aic": aic, "aicc": aic + small, "bic": k * np.log(n) - 2 * loglik}
