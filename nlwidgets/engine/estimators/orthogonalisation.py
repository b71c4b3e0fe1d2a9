"""A change of coefficients under which an ill-conditioned linear fit is a well-conditioned one.

With F F' the inverse of X'X, the curve X (theta + F z) has orthonormal columns X F in z (Golub and
Van Loan 2013, section 5.3). They are computed once, with compensated sums. Refits of a polynomial
in calendar years then keep their digits in the normal equations.
"""

from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.compensated import compensated_dot
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.mean.formula import Formula
from nlwidgets.engine.problem.coefficients import build_layout
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.formula.algebra import add, mul
from nlwidgets.formula.tree import param, var


@dataclass(frozen=True, eq=False)
class Orthogonalised:
    """`solution` is the same fit in the coefficients z, where it lies at z = 0."""

    solution: Solution
    origin: Array
    axes: Array

    def plain(self, z: Array) -> Array:
        return self.origin + z @ self.axes.T


@lru_cache(maxsize=64)
def _linear_mean(size: int) -> GroupedMean:
    """The variable `0` plus z1 times the variable `1`, and so on; no column has these names."""
    names = tuple(f"z{k + 1}" for k in range(size))
    terms = (mul(param(name), var(f"\n`{k + 1}")) for k, name in enumerate(names))
    function = Formula(reduce(add, terms, var("\n`0")), names)
    return GroupedMean(function, build_layout(names, {}, {}), Limits.none(size))


def orthogonalised(solution: Solution) -> Orthogonalised | None:
    """None unless the fit is linear, ill-conditioned, of full rank, and has no limits."""
    problem, inverse, mean = solution.problem, solution.inverse, solution.problem.mean
    limited = mean.limits.boxed or mean.limits.conditions or mean.shape.corners
    if problem.errors.row_misfit is not None:
        return None
    if inverse.step is None or not mean.is_linear or limited or inverse.rank < len(solution.point):
        return None
    *slopes, offset = mean.linear_terms(solution.theta[None], problem.inputs)
    design = np.empty((mean.size, 1, solution.n))
    mean.fill(design, slopes)
    centre = compensated_dot(solution.theta, design[:, 0], offset)
    columns = compensated_dot(inverse.factor[:, :, None], design, np.zeros(1))
    numbers = {f"\n`{k}": column.ravel() for k, column in enumerate([centre, *columns])}
    new = replace(
        problem,
        mean=_linear_mean(mean.size),
        curve=replace(problem.curve, variables=tuple(numbers)),
        rows=replace(problem.rows, numbers={**problem.rows.numbers, **numbers}),
    )
    found = replace(
        solution,
        problem=new,
        objective=replace(solution.objective, mean=new.mean, variables=new.objective.variables),
        point=np.zeros(mean.size),
        inverse=replace(inverse, factor=np.eye(mean.size), step=None),
    )
    return Orthogonalised(found, solution.theta, inverse.factor)
