"""A transformed response, such as `log(y)`, seen on the scale of its column."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.inverse import solved_for
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import Node, var


def measured_column(problem: Problem) -> str | None:
    """The one column of the response that is not also a predictor."""
    own = problem.response.variables
    own = own.difference(problem.curve.variables) or own
    return next(iter(own)) if len(own) == 1 else None


def log_jacobian(problem: Problem, column: str) -> float:
    """What puts a log-likelihood on the column's scale; NaN if the response is not one-to-one."""
    if problem.response is var(column):
        return 0.0
    (slope,) = evaluate_with_slopes(problem.response, problem.rows.numbers, {}, [var(column)])[1]
    one_way = (slope > 0).all() or (slope < 0).all()
    discrete = problem.family is not None and problem.family.discrete
    return (
        float(np.log(np.abs(slope[problem.measured])).sum()) if one_way and not discrete else np.nan
    )


def undoing(problem: Problem) -> Node | None:
    """The response's column from the response, for which the column's own name stands."""
    if (column := measured_column(problem)) is None:
        return None
    return solved_for(column, as_shown(problem.response), var(column))


def untransformed(problem: Problem, values: Array, rows: Rows) -> Array | None:
    """Values (..., rows) of the responses as values of their columns, if they can be undone."""
    found, which = np.empty(values.shape), problem.responses.codes(rows)
    for at, (_, part) in enumerate(problem.parts.values()):
        if (inverse := undoing(part)) is None:
            return None
        own, column = which == at, measured_column(part)
        given = {
            n: (values if n == column else rows.numbers[n])[..., own] for n in inverse.variables
        }
        found[..., own] = evaluate(inverse, given, {})
    return found


def original_residuals(solution: Solution) -> Array | None:
    problem = solution.problem
    if all(tree.op == "var" for tree in problem.responses.trees):
        return solution.residuals
    if (fitted := untransformed(problem, solution.fitted, problem.rows)) is None:
        return None
    for own, part in problem.parts.values():
        fitted[own] -= part.rows.numbers[str(measured_column(part))]
    return -fitted


def original_scale(solution: Solution) -> dict[str, float]:
    """Statistics that only a transformed response has."""
    problem, column = solution.problem, measured_column(solution.problem)
    if problem.response.op == "var" or column is None:
        return {}
    loglik, residuals = (
        solution.loglik + log_jacobian(problem, column),
        original_residuals(solution),
    )
    found = {
        "rss_original_scale": np.nan if residuals is None else float(residuals @ residuals),
        "loglik_original_scale": loglik,
        "aic_original_scale": 2 * solution.n_parameters - 2 * loglik,
    }
    base = {"log": 1.0, "log10": np.log(10), "log2": np.log(2)}.get(problem.response.op)
    if base and problem.weights is None and problem.spread is None and not solution.effects.names:
        # Undoing a log gives the median. Either factor turns that into the mean.
        with np.errstate(over="ignore"):
            found["lognormal_mean_factor"] = float(np.exp((base * solution.sigma) ** 2 / 2))
            found["smearing_factor"] = float(np.mean(np.exp(base * solution.residuals)))
    return found
