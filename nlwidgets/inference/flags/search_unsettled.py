"""The flag for a search that may have missed the best fit.

It takes both signs: the best optimum was reached only once, and a strong pattern remains. A model
that simply does not suit the data leaves a pattern too, but its starts agree.
"""

from collections.abc import Iterator

import numpy as np

from nlwidgets.engine.estimators.refinement import beyond_range
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.starts.patterns import pattern_in
from nlwidgets.inference.flag import Flag, named
from nlwidgets.spec import EFFORTS
from nlwidgets.thresholds import STRONG_PATTERN


def greater_effort(solution: Solution) -> int | None:
    return next((one for one in EFFORTS if one > solution.problem.spec.effort), None)


def search_unsettled(solution: Solution) -> Iterator[Flag]:
    if not solution.unsettled.any() or solution.better is not None:
        return
    if beyond_range(solution.objective, solution.theta).any():
        # `not_converged` then names the cause.
        return
    problem, mean = solution.problem, solution.problem.mean
    cell = np.broadcast_to(mean.cells[1], solution.n)
    order = np.lexsort((next(iter(problem.variables.values()), cell), cell, problem.which))
    residuals = solution.whitened_residuals[order[solution.unsettled[cell[order]]]]
    if pattern_in(residuals, bool(mean.shape.phases)) < STRONG_PATTERN:
        return
    remedy = "Fit fewer parameters, or give a start near the data."
    if effort := greater_effort(solution):
        remedy = f"Search harder with `effort={effort}`, or give a start near the data."
    if mean.has_extreme_slopes:
        remedy += " x is also far from zero, which can hide the best fit: subtract a reference."
    yield Flag(
        "search_unsettled",
        named(solution, ~mean.limits.held),
        "The search may have missed the best fit: it reached this one only once, and the points "
        f"still stray from the curve in a pattern. {remedy}",
    )
