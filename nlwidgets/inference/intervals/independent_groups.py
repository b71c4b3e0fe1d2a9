"""Groups that share nothing but the dispersion, each as a fit of its own.

Holding one group's coefficient moves no other group, so its profile needs only its own rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.covariance import factorise
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.subsets import ungrouped
from nlwidgets.inference.evaluation import rows_like
from nlwidgets.inference.restricted import restricted
from nlwidgets.progress import track

#: With fewer groups, one batch over all the rows is as quick, so long as its profiles are tame.
_FEWEST_GROUPS = 8


@dataclass(frozen=True, eq=False)
class GroupSolution(Solution):
    whole: Solution = field(kw_only=True)
    #: Where its coefficients stand among the whole's, in rising order.
    coefficients: Array = field(kw_only=True)

    @cached_property
    def df(self) -> int:
        return self.whole.df

    @cached_property
    def sigma(self) -> float:
        return self.whole.sigma

    @cached_property
    def dispersion(self) -> float:
        return self.whole.dispersion


def _coefficients_by_group(solution: Solution) -> Array | None:
    """(groups, parameters), if the groups can be taken apart."""
    problem, (codes, of_row) = solution.problem, solution.problem.mean.cells
    layout, sizes = problem.mean.layout, np.bincount(of_row)
    if problem.errors.links_groups or layout.additive or not layout.grouped or restricted(solution):
        return None
    if len(sizes) < _FEWEST_GROUPS and not (problem.mean.shape.corners or solution.is_loose):
        return None
    if sizes.min() <= len(layout.terms) or any(set(t.factors) != set(codes) for t in layout.terms):
        return None
    return np.stack(layout.index(codes), axis=1)


def _group(solution: Solution, rows: Array, own: Array) -> GroupSolution:
    problem, limits, theta = solution.problem, solution.problem.mean.limits, solution.theta[own]
    limits = replace(limits.select(own), conditions=limits.conditions)
    objective = ungrouped(solution.objective.take_rows(rows), limits)
    gram = objective.gram(theta[None], ONE_SET)
    return GroupSolution(
        problem=replace(
            problem,
            rows=rows_like(problem.rows, rows, {}),
            y=problem.y[rows],
            weights=None if problem.weights is None else problem.weights[rows],
            mean=objective.mean,
        ),
        objective=objective,
        point=theta,
        value=float(objective.form.value(gram)[0]),
        eta=solution.eta,
        converged=solution.converged,
        inverse=factorise(objective, theta, gram[0], ~limits.held & ~solution.at_bound[own]),
        at_bound=solution.at_bound[own],
        redundant=solution.redundant[own],
        n_redundant=0,
        rivals=None if solution.rivals is None else np.unique(solution.rivals[:, own], axis=0),
        whole=solution,
        coefficients=own,
    )


def limits_by_group(
    solution: Solution, index: Array, limits_in: Callable[[GroupSolution, Array], Array]
) -> Array | None:
    """The limits of k quantities that use the coefficients `index` (terms, k), group by group.

    `limits_in` gets a group and the positions of its quantities. None if groups are linked.
    """
    if not index.size or (coefficients := _coefficients_by_group(solution)) is None:
        return None
    group_of = np.empty(coefficients.size, dtype=int)
    group_of[coefficients] = np.arange(len(coefficients))[:, None]
    groups, limits = group_of[index], np.empty((index.shape[1], 2))
    if (groups != groups[0]).any():
        return None
    with np.errstate(all="ignore"):
        for group in track(np.unique(groups[0]).tolist(), "Profiling"):
            rows, asked = (
                np.flatnonzero(v == group) for v in (solution.problem.mean.cells[1], groups[0])
            )
            limits[asked] = limits_in(_group(solution, rows, coefficients[group]), asked)
    return limits
