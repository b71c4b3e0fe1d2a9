"""Fits whose rows have a misfit of their own: censored values, and errors in x.

With censoring, the estimates and sigma are correlated. Their covariance is then the inverse of the
observed information over both (Efron and Hinkley 1978), whose derivatives are central differences.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.covariance import Covariance
from nlwidgets.engine.estimators.least_squares import least_squares
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.reweighting import estimate, misfit_of
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.estimators.undefined import check_variance_is_positive
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem

_STEP = 1e-3
#: Of rows times the square of the coefficients. With so many rows, curvature changes nothing.
_MOST_WORK = 1e6


def _with_curvature(solution: Solution) -> Covariance:
    """J'J leaves out the curve's second derivatives. They count where they are a small change."""
    inverse, objective = solution.inverse, solution.objective
    axes = inverse.factor
    is_smooth = not (objective.mean.is_linear or objective.mean.shape.corners)
    is_small = solution.n * axes.size <= _MOST_WORK and inverse.shared == axes.shape[1]
    if not (is_smooth and is_small and axes.size):
        return inverse
    step = _STEP * solution.sigma
    points = solution.point + step * np.vstack([-axes.T, axes.T])
    pulls = objective.form.gradient(objective.gram(points, np.zeros(len(points), dtype=int))) @ axes
    information = np.subtract(*np.split(pulls, 2)) / (2 * step)
    sizes, ways = np.linalg.eigh(np.nan_to_num(information + information.T) / 2)
    is_near = 0.5 < sizes[0] <= sizes[-1] < 2
    return replace(inverse, factor=axes @ ways / np.sqrt(sizes)) if is_near else inverse


def _with_sigma(solution: Solution, inverse: Covariance) -> Covariance:
    """Add what the doubt about sigma passes on to the coefficients."""
    objective, own = solution.objective, solution.objective.row_misfit
    assert own is not None
    shifts, sigma = _STEP * np.array([-1.0, 0.0, 1.0]), solution.sigma
    moved = replace(objective, row_misfit=own.mapped(lambda m: m / np.exp(shifts)[:, None]))
    grams = moved.gram(np.tile(solution.point, (3, 1)), np.arange(3))
    variances = np.exp(2 * shifts)[:, None]
    pulls = objective.form.gradient(grams) / variances
    costs = objective.form.value(grams) / variances[:, 0] / (2 * sigma**2)
    coupling = (pulls[2] - pulls[0]) / (2 * _STEP * sigma)
    follows = inverse.times(coupling)
    left = (costs[0] - 2 * costs[1] + costs[2]) / _STEP**2 - coupling @ follows
    return inverse.widened(follows / np.sqrt(left)) if 0 < left < np.inf else inverse


def fit_row_misfit(problem: Problem, start: Array, damping: float) -> Solution | None:
    """The local optimum from one start (1, p). None if the curve is undefined there."""
    errors, objective, eta = problem.errors, problem.exact_objective, np.zeros(0)
    if not math.isfinite(problem.objective.value(start, ONE_SET)[0]):
        return None
    if errors.names:
        # At first the SD is one for all, as it is for any other variance function.
        misfit = misfit_of(problem, objective, start, ONE_SET, np.ones((1, objective.rows)))
        extra = np.sqrt(np.mean(misfit.weighted[:, problem.measured] ** 2)) + 1e-150
        assert objective.row_misfit is not None
        objective = replace(objective, row_misfit=objective.row_misfit.mapped(lambda m: m / extra))
    ended = least_squares(objective, start, damping)
    if not math.isfinite(ended.value[0]):
        return None
    if errors.names:
        check_variance_is_positive(problem, ended.theta)
        found = estimate(problem, ended.theta)
        objective, ended, eta = found.objective, found.descent, found.eta[0]
    solution = conclude(problem, objective, ended, eta)
    if errors.sides is None or not solution.converged:
        return solution
    inverse = _with_curvature(solution)
    inverse = _with_sigma(solution, inverse) if errors.names else inverse
    return replace(solution, inverse=inverse, plain_inverse=solution.inverse)


def other_views(solution: Solution) -> Iterator[Objective]:
    """Least-squares likenesses of the fit, in which the search may find a better optimum."""
    problem, plain = solution.problem, solution.problem.objective
    roots = 1 / solution.relative_sd(solution.fitted, solution.weights)[None]
    if solution.errors.sides is not None:
        # The limits count for next to nothing, and then for the values expected beyond them.
        yield replace(plain, root_weights=np.where(problem.measured, roots, 1e-3 * roots.min()))
        if not solution.converged or solution.degeneracy or solution.is_loose:
            yield replace(plain, y=(solution.fitted + solution.residuals)[None])
        return
    yield replace(plain, root_weights=roots)
    assert problem.errors.row_misfit is not None
    assert plain.root_weights is not None
    # A line that is all but upright is weighted by the SDs of x alone.
    ratios = problem.errors.row_misfit.marks
    upright = plain.root_weights / np.hypot(ratios, 1e-3 * ratios.max() or 1.0)
    if np.ptp(np.log(upright / roots)) > 1:
        yield replace(plain, root_weights=upright)
