"""From where the solver ended to a `Solution`: active bounds, rank, and the last digits.

Where J is ill-conditioned, Gauss-Newton steps R step = Q'r from J = QR recover the digits that the
normal equations lose (iterative refinement; Björck 1996, section 2.9).
"""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.unit_effects import NO_EFFECTS, UnitEffects
from nlwidgets.engine.estimators.covariance import Covariance, factorise
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.bounds import pressed
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent
from nlwidgets.engine.problem.idle import without_idle
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.problem.units import SORTED_ROWS
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.search import best_draws
from nlwidgets.engine.starts.starting import group_degeneracy, pooled_sample
from nlwidgets.thresholds import BOUND_GAP, LARGEST_DECADE


def _precise_value(objective: Objective, theta: Array) -> float:
    if not objective.is_squares or not np.isfinite(objective.value(theta[None], ONE_SET)[0]):
        return float(objective.value(theta[None], ONE_SET)[0])
    residuals = objective.precise_residuals(theta)
    return float(np.sum(residuals * residuals))


def _polished(
    objective: Objective, theta: Array, inverse: Covariance, free: Array
) -> tuple[Array, float, Covariance]:
    """Gauss-Newton steps by QR, for the digits that the normal equations could not reach."""
    value = _precise_value(objective, theta)
    for _ in range(6):
        if inverse.step is None:
            break
        trial = objective.limits.inside(theta + inverse.step)
        if not (trial_value := _precise_value(objective, trial)) < value:
            break
        theta, gain, value = trial, value - trial_value, trial_value
        inverse = factorise(objective, theta, objective.gram(theta[None], ONE_SET)[0], free)
        if gain < 1e-13 * value:
            break
    return theta, value, inverse


def _on_bounds(objective: Objective, ended: Descent) -> Array:
    limits, theta = objective.limits, ended.theta[0]
    if not limits.boxed:
        return np.zeros(len(theta), dtype=bool)
    touching = (theta == limits.lower) | (theta == limits.upper)
    # A coefficient with no effect left on the curve is as near to any bound as to any other.
    distance = np.minimum(theta - limits.lower, limits.upper - theta)
    near = pressed(limits, ended.theta, objective.form, ended.gram, 1e-5)[0]
    edge = np.where(theta - limits.lower <= distance, limits.lower, limits.upper)
    close = np.where(edge == 0, distance < BOUND_GAP, distance < BOUND_GAP * np.abs(edge))
    return (touching | (near & close)) & ~limits.held


def beyond_range(objective: Objective, theta: Array) -> Array:
    """The coefficients that an x far from zero has driven to the end of the doubles."""
    if not objective.mean.has_extreme_slopes:
        return np.zeros(len(theta), dtype=bool)
    return np.asarray(np.abs(np.log10(np.abs(theta) + (theta == 0))) > LARGEST_DECADE)


def _redundancy(problem: Problem, here: Covariance, free: Array) -> tuple[Array, int]:
    """The coefficients that are confounded wherever they are put, not only at this optimum."""
    objective, mean = problem.objective, problem.mean
    flat = pooled_sample(problem)
    sampler = StartSampler(flat)
    draws = best_draws(flat, sampler.draw(ONE_SET, 64), ONE_SET, 12, np.ones(1, dtype=bool))[0]
    fullest = None
    if objective.rows > SORTED_ROWS and not mean.layout.grouped:
        objective = subsample(objective, SORTED_ROWS)
    for theta in mean.limits.inside(mean.layout.spread(draws)):
        gram = objective.gram(theta[None], ONE_SET)
        if np.isfinite(objective.form.value(gram)[0]):
            there = factorise(objective, theta, gram[0], free)
            fullest = there if fullest is None or there.rank > fullest.rank else fullest
            if there.rank == free.sum():
                break
    if fullest is None:
        return here.lost & False, 0
    return fullest.lost & here.lost, int(free.sum()) - max(fullest.rank, here.rank)


def conclude(
    problem: Problem,
    objective: Objective,
    ended: Descent,
    eta: Array,
    *,
    polish: bool = True,
    effects: UnitEffects = NO_EFFECTS,
) -> Solution:
    """For a descent with one member."""
    theta, value, size = ended.theta[0], float(ended.value[0]), problem.mean.size
    at_bound = _on_bounds(objective, ended)
    free = ~(at_bound | objective.limits.held)
    inverse = factorise(objective, theta, ended.gram[0], free)
    if np.count_nonzero(lost := (inverse.lost | at_bound)[:size] & ~problem.mean.jumps):
        fewer, theta_there = without_idle(problem, theta[:size], lost)
        if fewer is not problem:
            point = np.append(theta_there, theta[size:])
            limits = fewer.mean.limits.with_more(len(theta) - size)
            mean = replace(objective.mean, limits=limits) if effects.names else fewer.mean
            objective = replace(objective, mean=mean)
            ended = replace(ended, theta=point[None], gram=objective.gram(point[None], ONE_SET))
            return conclude(fewer, objective, ended, eta, polish=polish, effects=effects)
    # On a long table, the digits that the normal equations miss are far inside the errors.
    if objective.rows > SORTED_ROWS and not problem.mean.is_linear:
        inverse = replace(inverse, step=None)
    if polish and inverse.step is not None:
        theta, value, inverse = _polished(objective, theta, inverse, free)
    redundant, n_redundant = np.zeros(size, dtype=bool), 0
    if np.count_nonzero(inverse.lost[:size] & (sloped := free[:size] & ~problem.mean.jumps)):
        redundant, n_redundant = _redundancy(problem, inverse.first(size), sloped)
    return Solution(
        problem=problem,
        objective=objective,
        point=theta,
        value=value,
        eta=eta,
        converged=bool(
            ended.status[0] == CONVERGED and not np.count_nonzero(beyond_range(objective, theta))
        ),
        inverse=inverse,
        at_bound=at_bound[:size],
        redundant=redundant & (n_redundant > 0),
        n_redundant=max(n_redundant, 0),
        degeneracy=int(group_degeneracy(problem, ended.theta[:, :size])[0]),
        effects=effects,
    )
