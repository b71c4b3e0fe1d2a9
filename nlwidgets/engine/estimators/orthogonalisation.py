"""A change of coefficients under which an ill-conditioned fit becomes a well-conditioned one.

With F F' the inverse of J'J at a fit, the coefficients theta + F z have an orthonormal Jacobian in
z there. Refits of a polynomial in calendar years then keep their digits in the normal equations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.grouped_mean import Mean
from nlwidgets.formula.features import features


@dataclass(frozen=True, eq=False)
class OrthogonalMean(Mean):
    origin: Array = field(default_factory=lambda: np.zeros(0))
    axes: Array = field(default_factory=lambda: np.zeros((0, 0)))

    @cached_property
    def linear_names(self) -> tuple[str, ...]:
        """None can be solved apart, as each z moves every coefficient."""
        return ()

    def plain(self, z: Array) -> Array:
        return self.origin + z @ self.axes.T

    def values(self, theta: Array) -> dict[str, Array]:
        """Large terms cancel in the curve, so it is summed in extended precision."""
        return super().values(self.plain(theta.astype(np.longdouble)))

    def fitted(self, theta: Array, variables: Mapping[str, Array], rows: int = 0) -> Array:
        return super().fitted(theta, variables, rows).astype(float)

    def fill(self, stack: Array, slopes: Sequence[Array]) -> None:
        super().fill(stack, slopes)
        stack[: self.size] = np.tensordot(self.axes.T, stack[: self.size], axes=1)


def turned(solution: Solution) -> tuple[Solution, OrthogonalMean] | None:
    """The solution in turned coefficients, if it is linear, needs them, and has no limits."""
    problem, inverse = solution.problem, solution.inverse
    mean, limits = problem.mean, problem.mean.limits
    limited = limits.boxed or limits.conditions or features(mean.tree).corners
    if inverse.step is None or not mean.is_linear or limited or inverse.rank < len(solution.point):
        return None
    same = {part.name: getattr(mean, part.name) for part in fields(mean)}
    new = OrthogonalMean(**same, origin=solution.theta, axes=inverse.factor)
    found = replace(
        solution,
        problem=replace(problem, mean=new),
        objective=replace(solution.objective, mean=new),
        point=np.zeros(mean.size),
        inverse=replace(inverse, factor=np.eye(mean.size), step=None),
    )
    return found, new
