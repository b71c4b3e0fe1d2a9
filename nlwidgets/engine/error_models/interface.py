"""What the engine and inference ask of a model of the errors.

The defaults are those of normal errors with Var(y) = sigma**2 * SD**2 / weight, and a kind of error
model overrides what differs. The statistics are defined as in R's nls, gnls, glm and nlme.

`eta` (batch, m) are the model's own parameters. `counts` (batch, rows) says how often each row is
present, which is how a resample or a held-out fold is fitted without copying the data.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.correlations import Structure
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.error_models.row_misfit import RowMisfit, Working
from nlwidgets.engine.error_models.unit_effects import UnitEffects
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.rows import Rows


@dataclass(frozen=True)
class Misfit:
    """What `eta` is estimated from; every array is (batch, rows)."""

    y: Array
    fitted: Array
    #: y - fitted, times the root of the user's weights.
    weighted: Array
    counts: Array
    #: Where y is a limit, the side of it that the value lies on; elsewhere 0.
    sides: Array

    def of(self, positions: Array) -> "Misfit":
        if len(positions) == len(self.y):
            return self
        return Misfit(*(part[positions] for part in vars(self).values()))


@dataclass(frozen=True)
class Sample:
    """Simulated data sets, (batch, rows), with whatever else has changed beside y."""

    y: Array
    row_misfit: RowMisfit | None = None
    variables: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)


class Fitted(Protocol):
    """What an error model may read of one finished fit. `Solution` says what each is."""

    @property
    def y(self) -> Array: ...
    @property
    def weights(self) -> Array | None: ...
    @property
    def fitted(self) -> Array: ...
    @property
    def weighted_residuals(self) -> Array: ...
    @property
    def working(self) -> Working: ...
    @property
    def pearson_dispersion(self) -> float: ...
    @property
    def value(self) -> float: ...
    @property
    def eta(self) -> Array: ...
    @property
    def effects(self) -> UnitEffects: ...
    @property
    def n(self) -> int: ...
    @property
    def n_coefficients(self) -> int: ...
    @property
    def df(self) -> int: ...
    @property
    def sigma(self) -> float: ...


def normal_loglik(
    rss: Array | float, n: Array | int, log_weights: Array | float, known_sd: bool
) -> Array:
    misfit = rss if known_sd else n * (1 + np.log(np.divide(rss, n)))
    return np.asarray(log_weights - n * np.log(2 * np.pi) - misfit) / 2


class ErrorModel:
    #: The parts that it is made of, if any.
    family: Family | None = None
    spread: VarianceStructure | None = None
    correlation: Structure | None = None
    #: The parameters of the curve that differ from unit to unit, and whether they do so together.
    effect_names: tuple[str, ...] = ()
    has_correlated_effects = False
    #: What takes the place of each row's squared residual, if anything does.
    row_misfit: RowMisfit | None = None
    #: As in `Misfit`, if any value is a limit.
    sides: Array | None = None

    #: What a report calls the method.
    estimator = "maximum likelihood"
    #: Whether this is ordinary or weighted least squares, for which F tests and R2 hold.
    is_least_squares = False
    has_likelihood = True
    #: Whether the estimates maximise that likelihood exactly, so that it can be profiled.
    maximises_likelihood = True
    #: Whether a profile must estimate `eta` again at each point.
    is_reestimated_in_profiles = False
    #: Whether groups that share no coefficient still share something else that is estimated.
    links_groups = False
    #: Whether a distant optimum with a lower value is a better fit.
    ranks_by_value = True
    #: Whether the reweighting loop is its whole estimator, which makes refits cheap.
    is_reweighted = True
    scale_is_known = False
    #: The kinds of bootstrap that it cannot serve, each with the reason; and its usual kind.
    refused_bootstraps: Mapping[str, str] = MappingProxyType({})
    usual_bootstrap = "residual"

    @property
    def has_independent_rows(self) -> bool:
        return self.correlation is None and not self.effect_names

    @property
    def is_estimated(self) -> bool:
        """Whether it has anything to estimate in turn with the curve."""
        return bool(self.names or self.effect_names)

    def on_rows(self, own: Array, rows: Rows) -> "ErrorModel":
        """For the fit's rows at `own`, which are `rows`, and are correlated with no others."""
        part = copy(self)
        part.spread = self.spread and self.spread.for_rows(rows)
        part.correlation = self.correlation and self.correlation.take(own)
        return part

    # Its own parameters, and their update between fits of the curve.

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    @property
    def n_parameters(self) -> int:
        """What AIC counts beside the coefficients."""
        return len(self.names) + (not self.scale_is_known)

    def initial(self) -> Array:
        return np.zeros(len(self.names))

    def update(self, eta: Array, misfit: Misfit, memory: dict[str, Any]) -> Array:
        """The best parameters for these residuals. `memory` keeps arrays with a row per member."""
        return eta

    def root_weights(self, eta: Array, misfit: Misfit) -> Array:
        """What multiplies each residual, beside the user's weights."""
        return np.ones((len(eta), 1))

    def extra(self, eta: Array) -> Array:
        """(batch, 1): the correlation or the family's size, as an `Objective` takes it."""
        return np.ones((len(eta), 1))

    def log_volume(self, eta: Array, fitted: Array, counts: Array) -> Array:
        """Half the log-determinant of the errors' covariance, relative to sigma."""
        return np.zeros(len(eta))

    def criterion(self, value: Array, eta: Array, misfit: Misfit) -> Array:
        """What the whole fit minimises, on the scale of the `value` under frozen weights."""
        volume = self.log_volume(eta, misfit.fitted, misfit.counts)
        return np.asarray(value * np.exp(2 * volume / misfit.counts.sum(axis=1)))

    # The statistics of one fit.

    def residuals(self, fit: Fitted) -> Array:
        return fit.y - fit.fitted

    def se_of_x(self, fit: Fitted) -> dict[str, Array]:
        """For a predictor whose true values the fit estimates: each row's standard error."""
        return {}

    def scaled_residuals(self, fit: Fitted) -> Array | None:
        """Where they are not simply the residuals over their relative SDs."""
        return None

    def reported(self, fit: Fitted) -> dict[str, float]:
        """Its parameters as users know them."""
        return dict(zip(self.names, fit.eta, strict=True))

    def at_limit(self, fit: Fitted) -> Array:
        """Which of `eta` have run as far as they may."""
        return np.zeros(len(fit.eta), dtype=bool)

    def contrast_df(self, fit: Fitted, residual_df: int) -> int:
        return residual_df

    def relative_sd(self, fit: Fitted, fitted: Array, rows: Rows | None) -> Array:
        """An observation's SD over sigma at a weight of 1; at the fit's rows, or at new ones."""
        if self.spread is None:
            return np.ones(np.shape(fitted))
        spread = self.spread if rows is None else self.spread.for_rows(rows)
        return np.exp(spread.log_sd(fit.eta[None, : len(spread.names)], fitted)[0][0])

    def whiten(self, fit: Fitted, errors: Array) -> Array:
        """Remove the correlation between rows, along the last axis."""
        return errors

    def colour(self, fit: Fitted, errors: Array) -> Array:
        """The inverse of `whiten`."""
        return errors

    def robustness_weights(self, fit: Fitted) -> Array | None:
        return None

    def rss(self, fit: Fitted) -> float:
        return fit.value

    def sigma(self, fit: Fitted) -> float:
        return 1.0 if self.scale_is_known else float(np.sqrt(fit.value / fit.df))

    def dispersion(self, fit: Fitted) -> float:
        """What multiplies the inverse of J'J, to give the coefficients' covariance."""
        return fit.sigma**2

    def loglik(self, fit: Fitted) -> float:
        log_weights = 0.0 if fit.weights is None else np.log(fit.weights).sum()
        return float(normal_loglik(fit.value, fit.n, log_weights, self.scale_is_known))

    def cost(self, fit: Fitted, floor: float) -> float:
        """What ranks two optima: a negative log-likelihood, or its like. `floor` is rounding."""
        if self.is_estimated:
            return float(np.nan_to_num(-self.loglik(fit), nan=np.inf))
        return fit.n / 2 * float(np.log(fit.value + floor))

    # What tests and intervals must allow for.

    def is_uncertain(self, fit: Fitted) -> bool:
        """Whether `eta` rests on so few rows or units that it may not be taken as known."""
        return False

    def free_parameters(self, fit: Fitted) -> tuple[Array, Callable[[Array], Array]]:
        """A start near `eta`, on a scale where a step of 1 is large; and the way back to `eta`."""
        raise NotImplementedError

    def student(self, fit: Fitted, df: float) -> tuple[float, float]:
        """The df and the scale of the t that estimates over their standard errors follow."""
        return df, 1.0

    def scale_doubt(self, fit: Fitted) -> float:
        """The relative variance of the dispersion, beyond that of `student`'s df.

        One estimate hardly feels it, but it is common to all the contrasts of a joint test.
        """
        return 0.0

    def new_df(self, fit: Fitted, df: float) -> float:
        """The degrees of freedom of `new_sigma`."""
        return df

    def new_sigma(self, fit: Fitted) -> float:
        """What takes the place of sigma in a prediction band."""
        return fit.sigma

    # Simulation.

    def error_pool(self, fit: Fitted, residuals: Array) -> Array:
        """Residuals of one variance, made as large as the errors that they stand for."""
        spread = np.std(residuals)
        return (residuals - residuals.mean()) * fit.sigma / spread if spread else residuals

    def sample(
        self,
        fit: Fitted,
        shape: tuple[int, int],
        curves: Callable[[], Array],
        rng: Generator,
        errors: Array | None,
    ) -> Sample:
        """As `simulate`, and as it would have been recorded."""
        return Sample(self.simulate(fit, shape, curves, rng, errors))

    def simulate(
        self,
        fit: Fitted,
        shape: tuple[int, int],
        curves: Callable[[], Array],
        rng: Generator,
        errors: Array | None,
    ) -> Array:
        """New responses (batch, rows) about `curves()`, from whitened `errors` or by chance."""
        errors = fit.sigma * rng.standard_normal(shape) if errors is None else errors
        mean = curves()
        sd = self.relative_sd(fit, mean[0], None)
        return mean + self.colour(fit, errors) * (
            sd if fit.weights is None else sd / np.sqrt(fit.weights)
        )
