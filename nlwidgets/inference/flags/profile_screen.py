"""Finding the coefficients that the data set no limit to, without profiling them all."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution, critical_value
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.subsets import LONG, binned
from nlwidgets.engine.starts.starting import by_cell, cell_parameters
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.flag import LEVEL
from nlwidgets.inference.intervals.profile import (
    Surface,
    coefficient_rays,
    holding,
    is_exact_line,
    rounding_check,
    searching,
)
from nlwidgets.inference.intervals.root_batch import HalfProfiles, end_at_wald_limit, find_limits

_MOST_PROFILED = 60
#: From this many on, following profiles one by one costs more than their refits.
_MANY_RAYS = 200
#: Beyond this many rows, a coefficient known to 2% is not worth a pass over all of them.
_MANY_ROWS = 20_000


class Asked(NamedTuple):
    """For each of k coefficients: its fit's estimates and data set, its own position among them,
    and its row of `Covariance.moves`."""

    theta: Array
    sets: Array
    which: Array
    moves: Array


def _beyond_critical(level: float, df: Array | float) -> Array:
    """Wallace's (1959) upper bound on the quantile of t. It spares a sound fit SciPy's import."""
    z, df = NormalDist().inv_cdf((1 + level) / 2), np.minimum(df, 1e9)
    return np.asarray(np.sqrt(df * np.expm1(z * z / (df - 0.5))))


def _is_quadratic(surface: Surface, asked: Asked, reach: Array) -> Array:
    """Whether the surface rises as Wald assumes, out to `reach` standard errors on both sides."""
    theta, sets, move = asked.theta, asked.sets, asked.moves * reach[:, None]
    ends = surface.objective.value(
        np.concatenate([theta - move, theta + move]), np.concatenate([sets, sets])
    )
    rise = (ends.reshape(2, -1) - surface.least[sets]) / (surface.dispersion[sets] * reach * reach)
    near = np.abs(np.log(rise)) < 0.7
    return np.asarray(near[0] & near[1])


def unbounded_sides(
    surface: Surface, asked: Asked, df: Array, level: float = LEVEL, needed: Array | None = None
) -> Array:
    """(k, 2): whether each coefficient lacks a lower and an upper limit. `df` is per data set.

    If the surface out to the Wald limit is near to the quadratic that Wald assumes, that is all.
    `needed` is as for `find_limits`, with an entry per coefficient.
    """
    objective, (theta, sets, which, moves) = surface.objective, asked
    unbounded = np.zeros((len(which), 2), dtype=bool)
    suspect = (
        ~_is_quadratic(surface, asked, _beyond_critical(level, df)[sets]) | surface.is_faint[sets]
    )
    if not np.count_nonzero(suspect):
        return unbounded
    bounds = np.stack([objective.limits.lower[which], objective.limits.upper[which]], axis=1)
    rows, side = np.nonzero(suspect[:, None] & np.isinf(bounds))
    if not rows.size:
        return unbounded
    if objective.rows > LONG and len(objective.y) == 1 and (short := binned(objective)):
        ended = descend(short, theta[:1], project=True, damping=1e-6, tolerance=1e-8)
        surface = replace(surface, objective=short, least=ended.value)
        theta = theta * 0 + ended.theta
    rough = replace(surface, precision=1e-3)
    # Any tau a little above the critical value proves a limit, so aim at the middle of those.
    critical = 1.25 * critical_value(level, df)[sets]

    def rays_of(at: Array, side: Array) -> HalfProfiles:
        rays = coefficient_rays(
            objective, theta[at], which[at], SIDES[side], moves[at], critical[at]
        )
        return replace(rays, is_rounding=rounding_check(rough, sets[at], rays.theta))

    if len(rows) > _MANY_RAYS and not rough.roams:
        left = ~end_at_wald_limit(rays_of(rows, side), holding(rough, sets[rows], which[rows]), 0.2)
        rows, side = rows[left], side[left]
    held = rough, sets[rows], which[rows]
    refit, second_look = holding(*held), searching(*held)
    wanted = None if needed is None else needed[rows]
    unbounded[rows, side] = np.isinf(
        find_limits(rays_of(rows, side), refit, 0.2, second_look, wanted)
    )
    return unbounded


def unbounded_in_sets(surface: Surface, theta: Array, moves: Array, ask: Array, df: Array) -> Array:
    """(sets, p, 2) for ungrouped fits (sets, p), where `ask` (sets, p) says so."""
    sets, which = np.nonzero(ask)
    unbounded = np.zeros((*ask.shape, 2), dtype=bool)
    if sets.size:
        asked = Asked(theta.take(sets, 0), sets, which, moves[sets, which])
        unbounded[sets, which] = unbounded_sides(surface, asked, df)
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
    if not own or len(solution.point) > mean.size:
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
    moves = cells.form.moves(gram, cells.form.scale(gram) * ask) * np.sqrt(dispersion[0])
    df = np.full(len(sets), solution.test_df)
    unbounded[index] = unbounded_in_sets(local, theta, moves, ask, df)[:, columns]
    seen[index] = True
    return seen


def _relative_se(solution: Solution, surface: Surface) -> Array:
    inverse = solution.inverse.first(len(solution.theta))
    se = np.where(inverse.lost, np.inf, inverse.se) * np.sqrt(surface.dispersion)
    return np.asarray(se / np.abs(solution.theta))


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
    surface, lost = Surface.frozen(solution, roam, floor=1e-20), solution.inverse.lost[: mean.size]
    ask = ~(solution.at_bound | mean.limits.held | solution.redundant | skip)
    if solution.n > _MANY_ROWS:
        ask &= ~(_relative_se(solution, surface) < 0.02)
    if np.count_nonzero(ask) > _MOST_PROFILED / 2:
        ask &= ~_unbounded_in_cells(solution, surface, unbounded)
        unbounded &= ~np.asarray(skip)[..., None]
    (which,) = ask.nonzero()
    if which.size > _MOST_PROFILED:
        loosest = np.argsort(-_relative_se(solution, surface)[which], kind="stable")
        which = which[loosest[:_MOST_PROFILED]]
    if which.size:
        rows = solution.inverse.moves(which) * np.sqrt(surface.dispersion)
        rows[lost[which]] = 0
        theta, sets = solution.point[None].repeat(len(which), 0), np.zeros(len(which), dtype=int)
        df, wanted = np.array([solution.test_df]), None if needed is None else needed[which]
        unbounded[which] = unbounded_sides(
            surface, Asked(theta, sets, which, rows), df, level, wanted
        )
    return unbounded
