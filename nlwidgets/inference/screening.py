"""Finding the coefficients that the data set no limit to, without profiling them all."""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.normal_equations import DENSE, unit_scale
from nlwidgets.engine.solution import Solution
from nlwidgets.engine.solver import descend
from nlwidgets.engine.splitting import LONG, binned
from nlwidgets.engine.starting import by_cell, cell_parameters
from nlwidgets.inference.flag import LEVEL
from nlwidgets.inference.profile import (
    Surface,
    coefficient_rays,
    holding,
    is_exact_line,
    is_faint,
    searching,
)
from nlwidgets.inference.rays import Rays, find_limits
from nlwidgets.inference.tails import SIDES

_MOST_PROFILED = 60
#: Beyond this many rows, a coefficient known to 2% is not worth a pass over all of them.
_MANY_ROWS = 20_000


def unbounded_sides(
    surface: Surface,
    theta: Array,
    sets: Array,
    which: Array,
    covariances: Array,
    critical: Array,
    needed: Array | None = None,
) -> Array:
    """(k, 2): whether each of k coefficients lacks a lower and an upper limit.

    Each comes with its fit's `theta`, data set and critical value, and its row of the covariance.
    If the surface out to the Wald limit is near to the quadratic that Wald assumes, that is all.
    `needed` is as for `find_limits`, with an entry per coefficient.
    """
    objective, twice = surface.objective, np.repeat(np.arange(len(which)), 2)
    side = np.tile(SIDES, len(which))

    def rays_of(rows: Array, side: Array) -> Rays:
        return coefficient_rays(
            objective, theta[rows], which[rows], side, covariances[rows], critical[rows]
        )

    rays = rays_of(twice, side)
    ends = rays.theta + rays.trend * (side * rays.reach)[:, None]
    tau = surface.tau(objective.value(ends, sets[twice]), sets[twice])
    quadratic = np.abs(np.log(tau / rays.critical)) < 0.35
    suspect = ~(quadratic[::2] & quadratic[1::2]) | is_faint(surface)[sets]
    suspects = np.flatnonzero(suspect[twice] & np.isinf(rays.bound))
    unbounded = np.zeros(len(twice), dtype=bool)
    if suspects.size:
        rows = twice[suspects]
        if objective.rows > LONG and len(objective.y) == 1 and (short := binned(objective)):
            ended = descend(short, theta[:1], project=True, damping=1e-6, tolerance=1e-8)
            surface, theta = (
                replace(surface, objective=short, least=ended.value),
                theta * 0 + ended.theta,
            )
        rough = replace(surface, precision=1e-3)
        refit = holding(rough, sets[rows], which[rows])
        second_look = searching(rough, sets[rows], which[rows])
        # Any tau a little above the critical value proves a limit, so aim at the middle of those.
        rays = rays_of(rows, side[suspects])
        rays = replace(rays, critical=1.25 * rays.critical, reach=1.25 * rays.reach)
        wanted = None if needed is None else needed[rows]
        unbounded[suspects] = np.isinf(find_limits(rays, refit, 0.2, second_look, wanted))
    return unbounded.reshape(-1, 2)


def unbounded_in_sets(
    surface: Surface, theta: Array, covariance: Array, ask: Array, critical: Array
) -> Array:
    """(sets, p, 2) for ungrouped fits (sets, p), where `ask` (sets, p) says so."""
    sets, which = np.nonzero(ask)
    unbounded = np.zeros((*ask.shape, 2), dtype=bool)
    if sets.size:
        rows = covariance[sets, which]
        unbounded[ask] = unbounded_sides(surface, theta[sets], sets, which, rows, critical[sets])
    return unbounded


def _unbounded_in_cells(solution: Solution, surface: Surface, unbounded: Array) -> Array:
    """Look at each cell's own coefficients with the rest held. Returns which these were."""
    mean = solution.problem.mean
    codes, layout = mean.cells[0], mean.layout
    own = [
        t
        for t in layout.terms
        if set(t.factors) == set(codes) and t.parameter not in layout.additive
    ]
    seen = np.zeros(mean.size, dtype=bool)
    if not own or solution.random:
        return seen
    cells = by_cell(solution.problem, solution.objective, None)
    theta, sets = cell_parameters(mean, solution.theta), np.arange(len(cells.y))
    columns = [mean.names.index(term.parameter) for term in own]
    index = np.stack([term.at(codes) for term in own], axis=1)
    ask = np.zeros(theta.shape, dtype=bool)
    ask[:, columns] = ~(solution.at_bound | mean.limits.held | solution.redundant)[index]
    gram, dispersion = cells.gram(theta, sets), np.full(len(sets), surface.dispersion[0])
    local = Surface(
        cells, cells.form.value(gram), dispersion, hold=ask.sum(axis=0) == 0, roams=surface.roams
    )
    covariance = DENSE.inverse(gram, unit_scale(DENSE.diagonal(gram)) * ask) * dispersion[0]
    critical = np.full(len(sets), solution.critical(LEVEL))
    unbounded[index] = unbounded_in_sets(local, theta, covariance, ask, critical)[:, columns]
    seen[index] = True
    return seen


def unbounded_coefficients(
    solution: Solution,
    level: float = LEVEL,
    skip: Array | bool = False,
    roam: bool = True,
    needed: Array | None = None,
) -> Array:
    """(p, 2): the sides on which the data set no limit.

    Given a mask of the coefficients that are `needed`, the others may be left out, so long as one
    such side is reported if there is any.
    """
    mean = solution.problem.mean
    unbounded = np.zeros((mean.size, 2), dtype=bool)
    if (mean.is_linear and not solution.problem.family) or (
        is_exact_line(solution) and not solution.inverse.lost.any()
    ):
        return unbounded
    surface = Surface.frozen(solution)
    surface = replace(surface, roams=roam and surface.roams)
    surface = replace(
        surface, dispersion=surface.dispersion + 1e-20 * surface.objective.magnitude / solution.n
    )
    ask = ~(solution.at_bound | mean.limits.held | solution.redundant | skip)
    se = np.where(solution.covariance.lost, np.inf, solution.inverse.se[: mean.size]) * np.sqrt(
        surface.dispersion
    )
    if solution.n > _MANY_ROWS:
        ask &= ~(se < 0.02 * np.abs(solution.theta))
    if ask.sum() > _MOST_PROFILED / 2:
        ask &= ~_unbounded_in_cells(solution, surface, unbounded)
    which = np.flatnonzero(ask)
    which = which[
        np.argsort(-se[which] / np.abs(solution.theta[which]), kind="stable")[:_MOST_PROFILED]
    ]
    if which.size:
        rows = solution.inverse.rows(which, solution.objective.wide) * surface.dispersion
        rows[solution.covariance.lost[which]] = 0
        theta, critical = (
            np.tile(solution.point, (len(which), 1)),
            np.full(len(which), solution.critical(level)),
        )
        wanted = None if needed is None else needed[which]
        unbounded[which] = unbounded_sides(surface, theta, which * 0, which, rows, critical, wanted)
    return unbounded & ~np.asarray(skip)[..., None]
