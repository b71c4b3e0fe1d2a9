"""Other local optima that fit about as well as the estimates.

The search may have met some. Waves, corners and peaks have many, so for those each group's rows are
searched again by themselves, and the whole fit descends from what they find.
"""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import LONG, pooled, subsample
from nlwidgets.engine.starts.degeneracy import REGULAR
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.optima import best_draws, refine
from nlwidgets.engine.starts.starting import by_cell, cell_parameters, group_degeneracy
from nlwidgets.engine.starts.symmetry import canonical, unflipped
from nlwidgets.inference.intervals.refits import DRAWS
from nlwidgets.inference.intervals.surface import Surface

#: The rows of all the descents of the whole fit, together.
_MOST_ROWS = 2_000_000


def _cells(solution: Solution) -> Objective:
    """A data set for each group, thinned if the table is long."""
    problem, objective = solution.problem, solution.objective
    if not objective.mean.layout.grouped:
        return subsample(pooled(objective, objective.limits), LONG)
    return by_cell(problem, objective, max(LONG // (problem.mean.cells[1].max() + 1), 40))


def _starts(solution: Solution, cells: Objective, own: Array) -> Array:
    """The estimates, each time with one group's parameters moved to an optimum of its rows."""
    mean, sets = solution.problem.mean, np.arange(len(own))
    count = DRAWS // 4 if mean.function.is_costly else DRAWS
    rough = replace(cells, mean=replace(cells.mean, function=mean.function.rough()))
    draws = StartSampler(rough).draw(sets, 8 * count)
    found = refine(rough, best_draws(rough, draws, sets, count, ~cells.limits.held), sets, 30, 1e-6)
    here = rough.value(own, sets)[:, None]
    rise = (found.value - here) / solution.dispersion
    # Generous, for the other groups and the rows that were thinned out may favour it.
    cell, which = np.nonzero(rise < 30 + 0.1 * here / solution.dispersion)
    distinct = np.unique([rise[cell, which].round(2), cell], axis=1, return_index=True)[1]
    distinct = distinct[: max(min(_MOST_ROWS // solution.n, 4 * count), 4)]
    cell, values = cell[distinct], found.theta[cell[distinct], which[distinct]]
    starts = np.tile(solution.theta, (len(cell), 1))
    if cell.size:
        moves = canonical(cells, values, cell, own[cell]) - own[cell]
        for at, name in enumerate(mean.names):
            # In an additive design this is the base, which moves every group.
            term = next(term for term in mean.layout.terms if term.parameter == name)
            moved = np.broadcast_to(term.at(mean.cells[0]), len(own))[cell]
            starts[np.arange(len(cell)), moved] += moves[:, at]
    return mean.limits.inside(starts)


def rises(solution: Solution, starts: Array) -> Array:
    """How much worse each start fits, in dispersions, under the final weights or the search's."""
    surface, sets = Surface.frozen(solution), np.zeros(len(starts), dtype=int)
    rise = (surface.objective.value(starts, sets) - surface.least) / surface.dispersion
    if surface.objective is not (first := solution.problem.objective):
        ratio = first.value(starts, sets) / first.value(solution.theta[None], ONE_SET)
        rise = np.fmin(rise, (ratio - 1) * solution.df)
    return np.asarray(rise)


def accepted_optima(solution: Solution, starts: Array, most_tau: float) -> tuple[Array, Array]:
    """The optima (k, p) that these starts lead to, and the tau of each under the fit's own weights.

    None is another's mirror image.
    """
    surface, mean = Surface.frozen(solution), solution.problem.mean
    none = np.empty((0, mean.size)), np.empty(0)
    if not len(starts):
        return none
    found = refine(surface.objective, starts[None], ONE_SET, 30, 1e-6)
    rise = (found.value[0] - surface.least) / surface.dispersion
    # It is negative for an optimum that is better than the estimates' own.
    tau = np.sign(rise) * np.sqrt(np.abs(rise))
    (near,) = ((np.abs(tau) > 0.01) & (tau < most_tau)).nonzero()
    near = near[np.unique(tau[near].round(2), return_index=True)[1]]
    if not near.size:
        return none
    near = near[group_degeneracy(solution.problem, found.theta[0, near]) == REGULAR]
    cells, own = _cells(solution), cell_parameters(mean, solution.theta)
    rivals, sets = found.theta[0, near], np.arange(len(own))
    for rival, value in zip(rivals, found.value[0, near], strict=True):
        usual = canonical(cells, cell_parameters(mean, rival), sets, own)
        usual = mean.layout.fitted_to(unflipped(cells, usual, sets, own), mean.cells[0])
        if np.isclose(surface.objective.value(usual[None], ONE_SET)[0], value, 1e-6, 0):
            rival[:] = usual
    return rivals, tau[near]


def rival_optima(solution: Solution, most_tau: float) -> tuple[Array, Array]:
    """The `accepted_optima` among those that the search met, and those that a new one finds."""
    mean, starts = solution.problem.mean, np.empty((0, len(solution.theta)))
    if not Surface.frozen(solution).roams or mean.linear.all():
        return starts, np.empty(0)
    if solution.rivals is not None and len(solution.rivals):
        is_other = (np.abs(solution.rivals - solution.theta) > solution.covariance.se).any(axis=1)
        starts = solution.rivals[is_other & (rises(solution, solution.rivals) < 4 * most_tau**2)]
    if mean.shape.phases or mean.shape.corners or mean.shape.centres:
        own = cell_parameters(mean, solution.theta)
        starts = np.vstack([starts, _starts(solution, _cells(solution), own)])
    return accepted_optima(solution, starts, most_tau)
