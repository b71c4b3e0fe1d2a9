"""The errors' parameters by REML, on the model linearised at the estimates.

Maximum likelihood forgets that the curve was fitted, which makes a variance between few units, or a
correlation, too small. REML adds log|X' inv(V) X|/2 to the negative log-likelihood (Patterson and
Thompson 1971), which for a family is the adjusted likelihood of Cox and Reid (1987).
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from weakref import WeakKeyDictionary

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.censored import Censored
from nlwidgets.engine.estimators.mixed.linear_mixed import Eliminated
from nlwidgets.engine.estimators.mixed.mixed_effects import MixedModel
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.problem.coefficients import full_gradient
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.inference.evaluation import linearised, row_weights

_STEP = 1e-3
#: Of rows, times columns, times the square of the errors' parameters. It takes a few seconds.
_MOST_WORK = 2e7
_MOST_PARAMETERS, _MOST_COEFFICIENTS = 60, 500


@dataclass(frozen=True, eq=False)
class Trial:
    """Generalised least squares under one value of the errors' parameters."""

    #: The fit, with those parameters in place of its own.
    fit: Solution
    variance: float
    #: The move of the coefficients, and their covariance over `variance`, along `Restricted.axes`.
    shift: Array
    inverse: Array
    #: With random effects: L, and what was found as they were eliminated.
    factor: Array
    units: Eliminated | None


@dataclass(frozen=True, eq=False)
class Restricted:
    #: (coefficients, rank): the directions that the data determine, one standard error long.
    axes: Array
    best: Trial
    #: Either side of it along each axis of the likelihood, and how many standard errors apart.
    pairs: list[tuple[Trial, Trial, float]]


def _determined_axes(solution: Solution) -> Array:
    """F, with F F' the inverse of J'J. In them an ill-conditioned fit is a well-conditioned one."""
    inverse = solution.tangent_inverse.first(len(solution.theta))
    common, own = np.split(inverse.factor, [inverse.shared], axis=1)
    blocks = np.unique(inverse.block[own.any(axis=1)])
    axes = np.hstack([common, *(own * (inverse.block == block)[:, None] for block in blocks)])
    return axes[:, axes.any(axis=0)]


class _Likelihood:
    """Of x: L's entries, then the error model's `free_parameters`. Sigma is concentrated out."""

    def __init__(self, solution: Solution, moves_eta: bool) -> None:
        problem, effects = solution.problem, solution.effects
        self._solution, self.axes = solution, _determined_axes(solution)
        self._df = solution.n - self.axes.shape[1]
        self._eta: Callable[[Array], Array] = lambda x: solution.eta
        self.start, self._own = np.zeros(0), 0
        self._sd = solution.relative_sd(solution.fitted, solution.weights)
        if moves_eta:
            self.start, self._eta = solution.errors.free_parameters(solution)
        if not effects.names:
            _, slopes, index = linearised(solution, problem.rows)
            padded = np.vstack([self.axes, np.zeros(self.axes.shape[1])])
            turned = sum(slope * padded[at].T for slope, at in zip(slopes, index, strict=True))
            self._columns = np.vstack([turned, solution.residuals])
            return
        model = MixedModel.of(problem)
        linear = model.linearise(ONE_SET, solution.theta[None], effects.values.T[None])
        random, fixed, response = np.split(linear.columns[:, 0], [linear.q, -1])
        columns = np.vstack([random, self.axes.T @ fixed, response])
        self._linear = replace(linear, columns=columns[:, None])
        (felt,) = linear.unit_information(linear.root_weights(solution.eta[None])[0])
        size = np.linalg.norm(effects.factor, axis=1) + unit_scale(felt)
        self._entries, self._size = model.entries, size[model.entries[0]]
        # Zero is a stationary point whether or not it is the best, so begin a little way off it.
        x = effects.factor[model.entries] / np.where(self._size > 0, self._size, 1.0)
        x = np.where((np.abs(x) < 0.1) & np.equal(*model.entries), 0.1, x)
        self.start, self._own = np.append(x, self.start), len(x)

    def at(self, x: Array) -> tuple[float, Trial]:
        solution, errors = self._solution, self._solution.errors
        fit, factor, units = copy(solution), np.zeros(solution.effects.factor.shape), None
        vars(fit)["eta"] = eta = self._eta(x[self._own :])
        sd = fit.relative_sd(solution.fitted, solution.weights)
        if isinstance(errors, Censored):
            return self._censored(fit, errors, sd)
        if self._own:
            # A variance function rescales sigma, and L must follow for the two to stay apart.
            drift = np.exp(np.mean(np.log(sd / self._sd)))
            factor[self._entries] = x[: self._own] * self._size * drift
            units = self._linear.eliminated(factor[None], eta[None])
            gram, volume = units.rest[0], units.volume[0]
        else:
            white = errors.whiten(fit, self._columns * unit_scale(sd * sd))
            gram = white @ white.T
            volume = errors.log_volume(eta[None], solution.fitted[None], np.ones((1, fit.n)))[0]
        inverse = np.linalg.inv(gram[:-1, :-1])
        shift = inverse @ gram[:-1, -1]
        if errors.scale_is_known:
            variance, misfit = 1.0, -errors.loglik(fit)
        else:
            variance = (gram[-1, -1] - gram[-1, :-1] @ shift) / self._df
            misfit = self._df * np.log(variance) / 2 + volume
        cost = misfit - np.linalg.slogdet(inverse)[1] / 2
        return float(cost), Trial(fit, variance, shift, inverse, factor, units)

    def _censored(self, fit: Solution, errors: Censored, sd: Array) -> tuple[float, Trial]:
        """Sigma is among x, and the likelihood is taken as quadratic in the coefficients."""
        rows, variance = errors.working_rows(fit), errors.sigma(fit) ** 2
        white = np.vstack([self._columns[:-1] * rows.factor, rows.residuals]) / sd
        gram = white @ white.T
        inverse = np.linalg.inv(gram[:-1, :-1])
        shift = inverse @ gram[:-1, -1]
        gain = gram[-1, :-1] @ shift / variance + np.linalg.slogdet(inverse * variance)[1]
        trial = Trial(fit, variance, shift, inverse, fit.effects.factor, None)
        return float(-errors.loglik(fit) - gain / 2), trial

    def cost(self, x: Array) -> float:
        try:
            return float(np.nan_to_num(self.at(x)[0], nan=np.inf, posinf=np.inf, neginf=np.inf))
        except np.linalg.LinAlgError:
            return np.inf

    def least(self) -> Array:
        from scipy.optimize import minimize

        if not len(self.start):
            return self.start
        return np.asarray(minimize(self.cost, self.start, jac="3-point", options={"gtol": 1e-6}).x)

    def curvature(self, x: Array) -> Array:
        steps, found = _STEP * np.eye(len(x)), np.empty((len(x), len(x)))
        for i, j in combinations_with_replacement(range(len(x)), 2):
            along, across = steps[i] + steps[j], steps[i] - steps[j]
            rise = sum(self.cost(x + s * along) - self.cost(x + s * across) for s in (1, -1))
            found[i, j] = found[j, i] = rise / (2 * _STEP) ** 2
        return found


def _is_affordable(solution: Solution) -> bool:
    count = len(solution.eta)
    work = solution.n * (len(solution.theta) + 1) * (count + 1) ** 2
    is_small = count <= _MOST_PARAMETERS and len(solution.theta) <= _MOST_COEFFICIENTS
    return is_small and work <= _MOST_WORK


@np.errstate(all="ignore")
def restricted_loglik(solution: Solution) -> float:
    """Up to a constant that fits of one curve share, whatever their errors. NaN if too large.

    It is that of orthonormal contrasts, so it does not depend on how the curve is written.
    """
    if not _is_affordable(solution):
        return np.nan
    reml = _Likelihood(solution, solution.errors.is_estimated)
    _, slopes, index = linearised(solution, solution.problem.rows)
    tangents = full_gradient(slopes, index, len(solution.theta)) @ reml.axes
    weights = row_weights(solution.problem)[:, None]
    volume = np.linalg.slogdet(tangents.T @ (weights * tangents))[1] / 2
    return float(volume - reml.cost(reml.least()))


def _estimated(solution: Solution) -> Restricted | None:
    moves_eta = _is_affordable(solution) and solution.errors.is_uncertain(solution)
    if not (moves_eta or solution.effects.names):
        return None
    reml = _Likelihood(solution, moves_eta)
    x = reml.least()
    if not np.isfinite(curvature := reml.curvature(x)).all():
        return None
    sizes, ways = np.linalg.eigh(curvature)
    pairs = [
        (reml.at(x + way)[1], reml.at(x - way)[1], 2 * _STEP * np.sqrt(max(size, _STEP)))
        for size, way in zip(sizes, _STEP * ways.T, strict=True)
    ]
    return Restricted(reml.axes, reml.at(x)[1], pairs)


_FOUND: WeakKeyDictionary[Solution, Restricted | None] = WeakKeyDictionary()


def restricted(solution: Solution) -> Restricted | None:
    """None where the errors have no parameters, or the data leave little doubt of them."""
    if not (solution.errors.is_estimated and solution.errors.has_likelihood and solution.converged):
        return None
    if solution not in _FOUND:
        with np.errstate(all="ignore"):
            _FOUND[solution] = _estimated(solution)
    return _FOUND[solution]
