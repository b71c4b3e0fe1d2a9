"""Iteratively reweighted least squares (Carroll and Ruppert 1988, chapters 2 and 3).

Each cycle estimates the error model from the residuals, which gives weights W, and then takes a
Gauss-Newton step on (y - f)'W(y - f). It ends when the coefficients stop moving.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.error_models.interface import Misfit, Sample
from nlwidgets.engine.error_models.losses import Absolute
from nlwidgets.engine.estimators.least_squares import is_exact
from nlwidgets.engine.estimators.orthogonalisation import orthogonalised
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.safeguards import finish
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.aitken import Aitken
from nlwidgets.engine.lsq.levenberg_marquardt import (
    CONVERGED,
    TOLERANCE,
    UNDEFINED,
    Descent,
    descend,
)
from nlwidgets.engine.problem.objective import ONE_SET, Objective, Pin
from nlwidgets.engine.problem.problem import Problem

_MOST_CYCLES = 300
#: The squared move of the coefficients in one cycle, in standard errors.
_STILL = 1e-10
#: The gain in chi-squared of a long descent, below which a far move is only a run towards infinity.
_FUTILE = 1e-4


@dataclass(frozen=True)
class Estimates:
    """A batch of fits. Member i is data set i of `objective`, whose weights are the final ones."""

    objective: Objective
    descent: Descent
    eta: Array
    #: What the whole fit minimises, on the scale of a sum of squares or a deviance.
    criterion: Array
    #: At the end, if the errors have parameters.
    misfit: Misfit | None = None

    @property
    def theta(self) -> Array:
        return self.descent.theta

    @property
    def converged(self) -> Array:
        return self.descent.status == CONVERGED


def _recast(problem: Problem, y: Sample | None, counts: Array | None, pin: Pin | None) -> Objective:
    objective = problem.exact_objective
    if counts is not None:
        weights = counts if problem.weights is None else counts * problem.weights
        objective = replace(objective, root_weights=np.sqrt(weights))
    if y is not None:
        variables = {**objective.variables, **y.variables}
        objective = replace(objective, y=y.y, variables=variables, row_misfit=y.row_misfit)
    return objective if pin is None else replace(objective, pin=pin)


def _frozen_at(problem: Problem, base: Objective, eta: Array, relative: Array) -> Objective:
    """Under these parameters of the errors, and the `root_weights` that they give."""
    extra, own = problem.errors.extra(eta), base.row_misfit
    return replace(
        base,
        root_weights=relative if base.root_weights is None else base.root_weights * relative,
        correlation=problem.correlation,
        extra=extra,
        row_misfit=own and own.mapped(lambda marks: marks * relative / extra),
    )


def misfit_of(
    problem: Problem, base: Objective, theta: Array, sets: Array, counts: Array
) -> Misfit:
    """`counts` has a row for each of the `sets`."""
    y, fitted = np.broadcast_to(pick(base.y, sets), counts.shape), base.fitted(theta, sets)
    prior = 1.0 if problem.weights is None else np.sqrt(problem.weights)
    sides = 0.0 if base.row_misfit is None else np.sign(pick(base.row_misfit.marks, sets))
    return Misfit(y, fitted, (y - fitted) * prior, counts, np.broadcast_to(sides, counts.shape))


def estimate(
    problem: Problem,
    start: Array,
    eta: Array | None = None,
    *,
    y: Sample | None = None,
    counts: Array | None = None,
    free: Array | None = None,
    pin: Pin | None = None,
    tolerance: float = TOLERANCE,
) -> Estimates:
    """Fit from starts (batch, p), each member to its own `y` and row `counts` if they are given."""
    errors, base = problem.errors, _recast(problem, y, counts, pin)
    batch, shape = len(start), (len(start), base.rows)
    everyone = np.arange(batch)
    eta = np.tile(errors.initial() if eta is None else eta, (batch, 1))
    if not errors.names:
        ended = descend(base, start, everyone, free=free, damping=1e-5, tolerance=tolerance)
        return Estimates(base, finish(base, ended, everyone, free), eta, ended.value)

    free = np.broadcast_to(True if free is None else free, start.shape)
    counts = np.broadcast_to(1.0 if counts is None else counts, shape)
    weights, theta = np.ones(shape), start.copy()
    memory: dict[str, Any] = {}
    live, relaxation = everyone, Aitken(start.shape)
    still = max(_STILL, tolerance * base.rows / 100)
    for cycle in range(_MOST_CYCLES):
        found = misfit_of(problem, base, theta[live], live, counts[live])
        eta[live] = errors.update(eta[live], found, memory)
        weights[live] = errors.root_weights(eta[live], found)
        frozen = _frozen_at(problem, base, eta, weights)
        # The weights will change again, so a full descent in every cycle would be wasted.
        is_long = cycle % 4 == 3
        ended = descend(
            frozen,
            theta[live],
            live,
            free=free[live],
            steps=21 if is_long else 1,
            damping=1e-9,
            tolerance=still / base.rows / 10,
        )
        move = ended.theta - theta[live]
        pull = frozen.form.times(ended.gram, move)
        size = np.vecdot(move, pull) * base.rows / ended.value
        settled = ~(size > still) & ((ended.status == CONVERGED) | is_long)
        if is_long and cycle > 4:
            gain = (frozen.value(theta[live], live) / ended.value - 1) * base.rows
            settled |= (gain < _FUTILE) & (size > 30 * gain)
        share = relaxation.share(live, move, pull, (size < 1) & (not frozen.limits.conditions))
        theta[live] = frozen.limits.inside(theta[live] + share[:, None] * move)
        going = ~(settled | (ended.status == UNDEFINED))
        live, memory = live[going], {key: kept[going] for key, kept in memory.items()}
        if not live.size:
            break
    ended = descend(
        frozen, theta, everyone, free=free, damping=1e-9, tolerance=max(tolerance, 1e-13)
    )
    finish(frozen, ended, everyone, free)
    # Reweighting only creeps towards the corner that an absolute loss ends in.
    if not isinstance(errors, Absolute):
        ended.status[live] = UNDEFINED
    found = misfit_of(problem, base, ended.theta, everyone, counts)
    return Estimates(frozen, ended, eta, errors.criterion(ended.value, eta, found), found)


def reweighted(problem: Problem, plain: Descent) -> tuple[Objective, Descent, Array]:
    """One fit, from the optimum under the user's weights: its final objective, end and `eta`."""
    if not problem.errors.names:
        return problem.objective, plain, np.zeros(0)
    steady = None
    if is_exact(problem.objective):
        steady = orthogonalised(conclude(problem, problem.objective, plain, np.zeros(0)))
    if steady is None:
        found = estimate(problem, plain.theta)
        return found.objective, found.descent, found.eta[0]
    found = estimate(steady.solution.problem, steady.solution.point[None])
    objective = replace(found.objective, mean=problem.mean, variables=problem.objective.variables)
    theta = steady.plain(found.theta)
    ended = replace(found.descent, theta=theta, gram=objective.gram(theta, ONE_SET))
    return objective, ended, found.eta[0]


def fit_reweighted(problem: Problem, plain: Descent) -> Solution:
    return conclude(problem, *reweighted(problem, plain))


def fit_under(problem: Problem, theta: Array, eta: Array) -> Solution:
    """The fit near `theta` with the errors' parameters held at `eta`."""
    base = _recast(problem, None, None, None)
    misfit = misfit_of(problem, base, theta[None], ONE_SET, np.ones((1, base.rows)))
    weights = problem.errors.root_weights(eta[None], misfit) * misfit.counts
    frozen = _frozen_at(problem, base, eta[None], weights)
    ended = finish(frozen, descend(frozen, theta[None], damping=1e-6), ONE_SET, None)
    return conclude(problem, frozen, ended, eta)
