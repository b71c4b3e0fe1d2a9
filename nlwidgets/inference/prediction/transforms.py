"""A transformed response, such as `log(y)`, seen on the scale of its column."""

from collections.abc import Callable

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import var

_UNDO: dict[str, Callable[..., Array]] = {
    "log": np.exp,
    "log10": lambda v: 10.0**v,
    "log2": np.exp2,
    "log1p": np.expm1,
    "sqrt": lambda v: np.maximum(v, 0) ** 2,
    "exp": np.log,
    "neg": np.negative,
    "sinh": np.arcsinh,
}
# Given the result and the other argument, for an unknown on the left and on the right.
_UNDO_PAIRS: dict[str, tuple[Callable[..., Array], ...]] = {
    "add": (np.subtract, np.subtract),
    "sub": (np.add, lambda v, other: other - v),
    "mul": (np.divide, np.divide),
    "div": (np.multiply, lambda v, other: other / v),
    "pow": (lambda v, other: v ** (1 / other), lambda v, other: np.log(v) / np.log(other)),
}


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
    return float(np.log(np.abs(slope)).sum()) if one_way and not discrete else np.nan


def untransformed(problem: Problem, values: Array, numbers: dict[str, Array]) -> Array | None:
    """Values of the response as values of its column, if the transform can be undone."""
    column, node = measured_column(problem), as_shown(problem.response)
    with np.errstate(all="ignore"):
        while node.op != "var":
            holders = [at for at, arg in enumerate(node.args) if column in arg.variables]
            if len(holders) != 1 or node.op not in (*_UNDO, *_UNDO_PAIRS):
                return None
            if node.op in _UNDO:
                values = _UNDO[node.op](values)
            else:
                other = evaluate(node.args[1 - holders[0]], numbers, {})
                values = _UNDO_PAIRS[node.op][holders[0]](values, other)
            node = node.args[holders[0]]
    return values


def original_residuals(solution: Solution) -> Array | None:
    problem, column = solution.problem, measured_column(solution.problem)
    if problem.response.op == "var":
        return solution.residuals
    fitted = untransformed(problem, solution.fitted, dict(problem.rows.numbers))
    return None if fitted is None or column is None else problem.rows.numbers[column] - fitted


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
    if base and problem.weights is None and problem.spread is None and not solution.random:
        # Undoing a log gives the median. Either factor turns that into the mean.
        with np.errstate(over="ignore"):
            found["lognormal_mean_factor"] = float(np.exp((base * solution.sigma) ** 2 / 2))
            found["smearing_factor"] = float(np.mean(np.exp(base * solution.residuals)))
    return found
