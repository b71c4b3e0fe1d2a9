"""Least absolute deviations: the minimum of sum(|y - f(x; theta)|).

Reweighting comes near it, and successive linear programs finish (Osborne and Watson 1971).
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.reweighting import reweighted
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import Descent
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem


def _by_linear_programs(objective: Objective, theta: Array) -> Array:
    """Finish one fit of the absolute loss, whose optimum is a corner, by linear programs.

    Each program minimises the linearised loss within a box that shrinks when a step fails.
    """
    from scipy.optimize import linprog

    limits = objective.limits
    stack = objective.stack(theta[None], ONE_SET)[:, 0]
    radius = 1.0
    for _ in range(60):
        loss, size = np.abs(stack[-1]).sum(), np.linalg.norm(stack[:-1], axis=1)
        if not loss > 0:
            break
        unit = loss / np.where(size > 0, size, np.inf)
        down = np.fmax(-radius, (limits.inside(theta - radius * unit) - theta) / unit)
        up = np.fmin(radius, (limits.inside(theta + radius * unit) - theta) / unit)
        # The dual has a row per coefficient, and its multipliers are the step.
        columns, p = stack[:-1] * (unit / loss)[:, None], len(theta)
        solved = linprog(
            np.concatenate([-stack[-1] / loss, up, -down]),
            A_eq=np.hstack([columns, -np.eye(p), np.eye(p)]),
            b_eq=np.zeros(p),
            bounds=[(-1, 1)] * objective.rows + [(0, None)] * (2 * p),
        )
        if not solved.success or 1 + solved.fun < 1e-13:
            break
        trial = limits.inside(theta - solved.eqlin.marginals * unit)
        trial_stack = objective.stack(trial[None], ONE_SET)[:, 0]
        if np.abs(trial_stack[-1]).sum() < loss and np.isfinite(
            objective.value(trial[None], ONE_SET)
        ):
            theta, stack = trial, trial_stack
        elif (radius := radius / 8) < 1e-10:
            break
    return theta


def fit_least_absolute(problem: Problem, plain: Descent) -> Solution:
    objective, (_, near, eta) = problem.objective, reweighted(problem, plain)
    theta = (
        near.theta if problem.mean.blocks else _by_linear_programs(objective, near.theta[0])[None]
    )
    gram = objective.gram(theta, ONE_SET)
    ended = Descent(theta, objective.form.value(gram), gram, near.status)
    return conclude(problem, objective, ended, eta, polish=False)
