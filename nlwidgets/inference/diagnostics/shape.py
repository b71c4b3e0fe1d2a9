"""A test of the curve's shape that keeps its power under any model of the errors.

A correlation, a random effect or a robust loss can absorb a wrong shape, and leave residuals that
look right. So the mean is given extra columns Z, which can draw other shapes. With e the whitened
residuals and H the hat matrix, they gain u' inv(Z'(I - H)Z) u, where u = Z'e. That is a score test
(Seber and Wild 1989, section 5.4), and the gain is set against the scatter that is left after it.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.constant import Constant
from nlwidgets.engine.estimators.covariance import factorise
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.engine.problem.coefficients import full_gradient
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.evaluation import groups_of, linearised, moved_x
from nlwidgets.inference.residuals import Residuals
from nlwidgets.thresholds import NEW_SHAPE

_MOST_COLUMNS = 60
_MOST_VALUES = 5_000_000
_EXTRA_DEGREES = 2
#: The share of a direction of the coefficients that one response must bear, for it to count there.
_FELT = 0.05


def _other_shapes(solution: Solution, place: Array) -> Array:
    """(columns, rows): a mean for each set of replicates, or a polynomial in each predictor."""
    problem, most = solution.problem, min(_MOST_COLUMNS, _MOST_VALUES // solution.n)
    if place.max() < min(most, solution.n / 2):
        return 1.0 * (place == np.arange(place.max() + 1)[:, None])
    degree = min(len(problem.mean.names), 8) + _EXTRA_DEGREES - 1
    if WHICH in problem.rows.numbers:
        # The coefficients are shared among the responses, so one may have few rows for so many.
        degree = min(degree, max(solution.n // 4, 1))
    # Ranks spread doses and other skewed values evenly.
    numbers = {**problem.variables, **moved_x(solution)}
    ranks = [np.unique(x, return_inverse=True)[1] for x in numbers.values()]
    columns = np.vstack([chebvander(2 * r / max(r.max(), 1) - 1, degree).T for r in ranks])
    groups = groups_of(problem).codes
    if len(columns) * (groups.max() + 1) > min(most, solution.n / 2):
        return columns
    return np.vstack([columns * (groups == group) for group in range(groups.max() + 1)])


def unweighted(solution: Solution) -> Residuals:
    """A robust fit's residuals, with the tangent plane of least squares at its estimates."""
    sd = solution.relative_sd(solution.fitted, solution.weights)
    problem = replace(solution.problem, errors=Constant(), weights=sd**-2.0)
    objective, free = problem.objective, ~(solution.at_bound | problem.mean.limits.held)
    inverse = factorise(
        objective, solution.theta, objective.gram(solution.theta[None], ONE_SET)[0], free
    )
    plain = replace(solution, problem=problem, objective=objective, plain_inverse=inverse)
    return Residuals(plain)


def _within_response(
    residuals: Residuals, errors: Array, columns: Array
) -> tuple[float, float, float]:
    """The scatter is what is left once this response has its own coefficients, and the shapes."""
    tangents = residuals.basis.columns
    sizes, ways = np.linalg.eigh(tangents @ tangents.T)
    own = (ways[:, sizes > _FELT] / np.sqrt(sizes[sizes > _FELT])).T @ tangents
    _, lengths, shapes = np.linalg.svd(columns - columns @ own.T @ own, full_matrices=False)
    every = np.vstack([own, shapes[lengths**2 > NEW_SHAPE]])
    gain, total = float(np.sum((every @ errors) ** 2)), float(errors @ errors)
    df1 = len(every) - float(np.sum((every @ tangents.T) ** 2))
    if df1 < 0.5 or (df2 := residuals.df - df1) < 1:
        return np.nan, df1, 0
    return gain / df1 / (max(total - gain, 1e-12 * total) / df2), df1, df2


def added_shapes_test(
    residuals: Residuals, errors: Array, place: Array
) -> tuple[float, float, float]:
    """F and its degrees of freedom. `errors` are whitened, and `place` numbers the replicates."""
    solution = residuals.solution
    # The residuals that are drawn for limits complete a data set, which least squares can fit.
    is_robust = solution.robustness_weights is not None or solution.errors.sides is not None
    basis = (unweighted(solution) if is_robust else residuals).basis
    errors = basis.unexplained(errors) if is_robust else errors
    total = float(errors @ errors) if is_robust else solution.value
    sd = solution.relative_sd(solution.fitted, solution.weights)
    columns = solution.errors.whiten(solution, _other_shapes(solution, place) / sd)
    columns = columns * reciprocal(np.linalg.norm(columns, axis=1, keepdims=True))
    is_dense = basis.shared == len(basis.columns)
    if residuals.whole and is_dense and not (is_robust or solution.effects.names):
        return _within_response(residuals, errors, columns)
    if solution.effects.names:
        # The units' tangents differ from the population's only through their predicted effects,
        # which come from these same residuals. That difference is no new shape.
        _, slopes, index = linearised(solution, solution.problem.rows)
        tangents = full_gradient(slopes / sd, index, len(solution.theta))
        tangents *= reciprocal(np.linalg.norm(tangents, axis=0))
        columns -= (tangents @ np.linalg.lstsq(tangents, columns.T)[0]).T
    values, vectors = np.linalg.eigh(np.array([basis.unexplained(z) for z in columns]) @ columns.T)
    # A shape that the model can all but draw itself would only be tested on its curvature.
    new = values > NEW_SHAPE
    gain = float(np.sum((errors @ columns.T @ vectors[:, new]) ** 2 / values[new]))
    left = solution.n - solution.n_coefficients if residuals.whole is None else int(residuals.df)
    df1, df2 = int(new.sum()), left - int(new.sum())
    if min(df1, df2) < 1:
        return np.nan, df1, df2
    return gain / df1 / (max(total - gain, 1e-12 * total) / df2), df1, df2
