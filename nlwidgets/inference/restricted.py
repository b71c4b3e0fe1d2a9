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

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.error_models.censored import Censored
from nlwidgets.engine.error_models.generalised import Generalised
from nlwidgets.engine.estimators.mixed.linear_mixed import Eliminated
from nlwidgets.engine.estimators.mixed.mixed_effects import MixedModel
from nlwidgets.engine.estimators.reweighting import fit_under
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.inference.evaluation import row_weights
from nlwidgets.inference.scoring import scored
from nlwidgets.inference.tangent_plane import TangentPlane, projected

_STEP = 1e-3
#: Of rows, times columns, times the values of the likelihood. It takes a few seconds.
_MOST_WORK = 2e7
#: Differences give the curvature for so few parameters at any size, and for so many at most.
_FEW_PARAMETERS, _MOST_PARAMETERS = 3, 60
#: Above this many, scoring is the quicker.
_SCORED_ABOVE = 12
#: The fewest and the most directions that stand in for the axes of a likelihood that has more.
_PROBES = 16, 256


@dataclass(frozen=True, eq=False)
class Trial:
    """Generalised least squares under one value of the errors' parameters."""

    #: The fit, with those parameters in place of its own.
    fit: Solution
    variance: float
    #: Along `Restricted.axes`: the move of the coefficients, and F with `variance` F F' their
    #: covariance.
    shift: Array
    root: Matrix
    #: With random effects: L, and what was found as they were eliminated.
    factor: Array
    units: Eliminated | None


@dataclass(frozen=True, eq=False)
class Restricted:
    #: (coefficients, rank): the directions that the data determine, one standard error long.
    axes: Matrix
    best: Trial
    #: Either side of it along each axis of the likelihood, and how many standard errors apart.
    pairs: list[tuple[Trial, Trial, float]]


class _Likelihood:
    """Of x: L's entries, then the error model's `free_parameters`. Sigma is concentrated out."""

    def __init__(self, solution: Solution, moves_eta: bool) -> None:
        problem, effects = solution.problem, solution.effects
        self._solution, self.plane = solution, TangentPlane(solution)
        self.axes = self.plane.axes
        self._df = solution.n - self.axes.shape[1]
        self._eta: Callable[[Array], Array] = lambda x: solution.eta
        self.start, self._own = np.zeros(0), 0
        self._sd = solution.relative_sd(solution.fitted, solution.weights)
        if moves_eta:
            self.start, self._eta = solution.errors.free_parameters(solution)
        if not effects.names:
            self._columns = np.vstack([self.plane.columns(), solution.residuals])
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
            found, volume = projected(units.rest[0]), units.volume[0]
        else:
            found = self.plane.project(errors.whiten(fit, self._columns * unit_scale(sd * sd)))
            volume = errors.log_volume(eta[None], solution.fitted[None], np.ones((1, fit.n)))[0]
        if errors.scale_is_known:
            variance, misfit = 1.0, -errors.loglik(fit)
        else:
            variance = found.rest / self._df
            misfit = self._df * np.log(variance) / 2 + volume
        trial = Trial(fit, variance, found.shift, found.root, factor, units)
        return float(misfit + found.volume), trial

    def _censored(self, fit: Solution, errors: Censored, sd: Array) -> tuple[float, Trial]:
        """Sigma is among x, and the likelihood is taken as quadratic in the coefficients."""
        rows, variance = errors.working_rows(fit), errors.sigma(fit) ** 2
        white = np.vstack([self._columns[:-1] * rows.factor, rows.residuals]) / sd
        found = self.plane.project(white)
        gain = (white[-1] @ white[-1] - found.rest) / variance
        gain += len(found.shift) * np.log(variance) - 2 * found.volume
        trial = Trial(fit, variance, found.shift, found.root, fit.effects.factor, None)
        return float(-errors.loglik(fit) - gain / 2), trial

    def cost(self, x: Array) -> float:
        try:
            return float(np.nan_to_num(self.at(x)[0], nan=np.inf, posinf=np.inf, neginf=np.inf))
        except np.linalg.LinAlgError:
            return np.inf

    def _score(self, x: Array) -> tuple[Array, Array]:
        """See `scoring`. A correlation comes last, and has its own by differences."""
        least, trial = self.at(x)
        fit, errors = trial.fit, trial.fit.errors
        assert isinstance(errors, Generalised)
        sd = fit.relative_sd(fit.fitted, fit.weights)
        scaled = pulled = self._columns * unit_scale(sd * sd)
        if errors.correlation is not None:
            rho = errors.extra(fit.eta[None])
            pulled = errors.correlation.whiten_transposed(errors.whiten(fit, scaled), rho)
        left, right = self.plane.matrix(scaled[:-1]), self.plane.matrix(pulled[:-1])
        spare = 1 - ((left @ trial.root) * (right @ trial.root)).sum(axis=1)
        squares = (scaled[-1] - left @ trial.shift) * (pulled[-1] - right @ trial.shift)
        slopes, known = errors.spread_score(fit, spare - squares / trial.variance, spare)
        gradient, information, own = np.zeros(len(x)), np.zeros((len(x), len(x))), len(slopes)
        units = (self._eta(np.ones(len(x))) - self._eta(np.zeros(len(x))))[:own]
        gradient[:own], information[:own, :own] = slopes * units, known * np.outer(units, units)
        if own < len(x):
            nudge = _STEP * (np.arange(len(x)) == own)
            ahead, behind = self.cost(x + nudge), self.cost(x - nudge)
            gradient[own] = (ahead - behind) / (2 * _STEP)
            information[own, own] = max(abs(ahead + behind - 2 * least) / _STEP**2, _STEP)
        return gradient, information

    def _curvature(self, x: Array) -> Array:
        steps, found = _STEP * np.eye(len(x)), np.empty((len(x), len(x)))
        for i, j in combinations_with_replacement(range(len(x)), 2):
            along, across = steps[i] + steps[j], steps[i] - steps[j]
            rise = sum(self.cost(x + s * along) - self.cost(x + s * across) for s in (1, -1))
            found[i, j] = found[j, i] = rise / (2 * _STEP) ** 2
        return found

    def least(self) -> tuple[Array, Array]:
        """The best x, and the curvature there."""
        from scipy.optimize import minimize

        x = self.start
        if len(x) and _is_scored(self._solution) and np.isfinite(self.cost(x)):
            return scored(self.cost, self._score, x)
        if len(x):
            x = minimize(self.cost, x, jac="3-point", options={"gtol": 1e-6}).x
        return x, self._curvature(x)


def _suits_differences(solution: Solution) -> bool:
    count, mean = len(solution.eta), solution.problem.mean
    width = mean.size if solution.effects.names else mean.width
    work = solution.n * (width + 1) * (count + 1) ** 2
    return count <= _FEW_PARAMETERS or (count <= _MOST_PARAMETERS and work <= _MOST_WORK)


def _is_scored(solution: Solution) -> bool:
    is_needed = len(solution.eta) > _SCORED_ABOVE or not _suits_differences(solution)
    return is_needed and type(solution.errors) is Generalised


def _is_affordable(solution: Solution) -> bool:
    return _is_scored(solution) or _suits_differences(solution)


@np.errstate(all="ignore")
def restricted_loglik(solution: Solution) -> float:
    """Up to a constant that fits of one curve share, whatever their errors. NaN if too large.

    It is that of orthonormal contrasts, so it does not depend on how the curve is written.
    """
    if not _is_affordable(solution):
        return np.nan
    reml = _Likelihood(solution, solution.errors.is_estimated)
    columns = np.vstack([reml.plane.columns(), solution.residuals])
    try:
        volume = reml.plane.project(columns * np.sqrt(row_weights(solution.problem))).volume
    except np.linalg.LinAlgError:
        return np.nan
    return float(volume - reml.cost(reml.least()[0]))


def _deviations(curvature: Array, most: int) -> Array:
    """Rows whose outer products add up to the inverse of the curvature.

    Where that takes more than `most`, they do so on average: each moves every parameter by about
    its standard error, up or down at random (Hutchinson 1989).
    """
    sizes, ways = np.linalg.eigh(curvature)
    found = (ways / np.sqrt(np.maximum(sizes, _STEP))).T
    if len(found) <= most:
        return found
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (most, len(found)))
    return np.asarray(signs @ ways @ found / np.sqrt(most))


def _estimated(solution: Solution) -> Restricted | None:
    moves_eta = _is_affordable(solution) and solution.errors.is_uncertain(solution)
    if not (moves_eta or solution.effects.names):
        return None
    reml = _Likelihood(solution, moves_eta)
    x, curvature = reml.least()
    if not (np.isfinite(curvature).all() and np.isfinite(reml.cost(x))):
        return None
    pairs = []
    for way in _deviations(curvature, int(np.clip(_MOST_WORK / 10 / solution.n, *_PROBES))):
        share = _STEP / np.abs(way).max()
        pairs.append((reml.at(x + share * way)[1], reml.at(x - share * way)[1], 2 * share))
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


@np.errstate(all="ignore")
def under_reml(solution: Solution) -> Solution:
    """The fit at REML's correlation, negative binomial size or trend in the scatter.

    With many coefficients, maximum likelihood's correlation is far too low, and its size too large.
    """
    problem, errors = solution.problem, solution.errors
    has_trend = type(errors) is Generalised and errors.has_biased_trend(solution)
    if not (problem.correlation or problem.family or has_trend):
        return solution
    if (reml := restricted(solution)) is None:
        return solution
    held = fit_under(problem, solution.theta, reml.best.fit.eta)
    return held if held.converged else solution
