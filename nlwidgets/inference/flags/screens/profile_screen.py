"""The coefficients whose profiles level off below the critical value, so that they have no limit.

Most fits are cleared without a refit, as their criterion is near to Wald's quadratic. The others
are profiled roughly. If that leaves any doubt, the profile of the confidence limits decides.
"""

from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution, critical_value
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.subsets import LONG, binned
from nlwidgets.engine.starts.starting import by_cell, cell_parameters
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.limits import default_method
from nlwidgets.inference.intervals.profile import (
    follow,
    half_profiles,
    is_exact_line,
    profile_limits,
)
from nlwidgets.inference.intervals.refits import Held, can_search, holding
from nlwidgets.inference.intervals.root_batch import HalfProfiles, end_at_wald_limit
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.restricted import restricted
from nlwidgets.inference.satterthwaite import coefficient_reference
from nlwidgets.thresholds import (
    LEVEL,
    NEAR_WALD,
    QUADRATIC_WITHIN,
    SCREEN_TOLERANCE,
    SHARP_RELATIVE_SE,
    SHARP_SYSTEM,
    STRETCHED_LIMITS,
)

_MOST_PROFILED = 60
#: In residual SDs. An error of this length in the whole curve moves no tau that matters.
_ROUGH_CURVE = 3e-3
#: Random draws of more nonlinear coefficients than this never come near another optimum.
_MOST_DRAWN = 12
#: From this many on, following profiles one by one costs more than their refits.
_MANY_HALVES = 200
#: Beyond this many rows, a coefficient known to 2% is not worth a pass over all of them.
_MANY_ROWS = 20_000


def _beyond_critical(level: float, df: Array | float) -> Array:
    """Wallace's (1959) upper bound on the quantile of t. It spares a sound fit SciPy's import."""
    z, df = NormalDist().inv_cdf((1 + level) / 2), np.minimum(df, 1e9)
    return np.asarray(np.sqrt(df * np.expm1(z * z / (df - 0.5))))


def _is_quadratic(surface: Surface, asked: Held, reach: Array) -> Array:
    """Whether the surface rises as Wald assumes, out to `reach` standard errors on both sides."""
    theta, sets, move = asked.theta, asked.sets, asked.moves * reach[:, None]
    far = np.concatenate([theta - move, theta + move])
    if not surface.objective.mean.function.bears_any_trial:
        # Rates trade off along lines that are straight in their logarithms.
        shares = np.concatenate([-move, move]) / (twice := np.concatenate([theta, theta]))
        far = np.where(np.abs(shares) < 1, twice * np.exp(shares), far)
    ends = surface.objective.value(far, np.concatenate([sets, sets]))
    rise = (ends.reshape(2, -1) - surface.least[sets]) / (surface.dispersion[sets] * reach * reach)
    near = np.abs(np.log(rise)) < QUADRATIC_WITHIN
    # A divisor such as Ki that is unsure of its sign can mimic the quadratic at those two points.
    each, is_linear = (
        (np.arange(len(sets)), asked.which),
        surface.objective.mean.linear[asked.which],
    )
    return np.asarray(near[0] & near[1] & (is_linear | (np.abs(theta[each]) > move[each])))


def _may_have_rivals(surface: Surface, held: Held, halves: HalfProfiles, limits: Array) -> Array:
    """Every half of a set with a limit far beyond Wald's, and the nonlinear ones of a faint set,
    where a step may fit too. A linear coefficient runs off only along with another."""
    mean = surface.objective.mean
    is_near = np.abs(limits - halves.estimate) < NEAR_WALD * halves.reach
    is_linear = np.isin(mean.names, list(mean.function.linear_among(mean.names)))[held.which]
    return np.isin(held.sets, held.sets[~is_near]) | (surface.is_faint[held.sets] & ~is_linear)


def unbounded_sides(
    surface: Surface, asked: Held, df: Array, level: float = LEVEL, needed: Array | None = None
) -> Array:
    """(k, 2): whether each coefficient lacks a lower and an upper limit. `df` is per data set.

    If the surface out to the Wald limit is near to the quadratic that Wald assumes, that is all.
    `needed` is as for `find_limits`, with an entry per coefficient.
    """
    objective = surface.objective.within(_ROUGH_CURVE * np.sqrt(surface.dispersion.min()))
    surface, (theta, sets, which, _) = replace(surface, objective=objective), asked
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
    critical = critical_value(level, df)[sets] / (1 - SCREEN_TOLERANCE)
    asked = asked._replace(theta=theta)

    def halves_of(at: Array, side: Array) -> tuple[Held, HalfProfiles]:
        return asked.take(at), half_profiles(rough, asked.take(at), SIDES[side], critical[at])

    if len(rows) > _MANY_HALVES and not rough.roams:
        refit = holding(rough, sets[rows], which[rows])
        left = ~end_at_wald_limit(halves_of(rows, side)[1], refit, SCREEN_TOLERANCE)
        rows, side = rows[left], side[left]
    wanted = None if needed is None else needed[rows]
    held, halves = halves_of(rows, side)
    shape = objective.mean.shape
    is_smooth = not (shape.corners or shape.phases or shape.centres)
    if len(rows) > _MANY_HALVES and is_smooth and can_search(rough):
        halves = replace(halves, may_have_rivals=partial(_may_have_rivals, rough, held, halves))
    limits = follow(rough, held, halves, SCREEN_TOLERANCE, needed=wanted)
    unbounded[rows, side] = np.isinf(limits)
    return unbounded


def unbounded_in_sets(surface: Surface, theta: Array, moves: Array, ask: Array, df: Array) -> Array:
    """(sets, p, 2) for ungrouped fits (sets, p), where `ask` (sets, p) says so."""
    sets, which = np.nonzero(ask)
    unbounded = np.zeros((*ask.shape, 2), dtype=bool)
    if sets.size:
        asked = Held(theta.take(sets, 0), sets, which, moves[sets, which])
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
    if not (layout.grouped and own) or len(solution.point) > mean.size:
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


def _needs_exact_profile(
    solution: Solution, surface: Surface, held: Held, any_found: bool, in_full: bool
) -> bool:
    """Whether the rough profiles may have missed a side that the confidence limits would show."""
    if (
        default_method(solution) != "profile"
        or solution.n > LONG
        or len(held.which) > _MOST_PROFILED / 2
    ):
        return False
    if any_found:
        is_lost = surface.is_faint[0] and not surface.objective.mean.function.bears_any_trial
        return in_full and not is_lost
    if not (solution.errors.is_reestimated_in_profiles or restricted(solution)):
        return False
    # The rough ones hold the weights, and a likelihood that moves them is flatter. It takes ten
    # times as long to follow, which is not spent where the curve is as good as linear.
    reach = coefficient_reference(solution, held.which).critical(LEVEL) + 0 * held.which
    is_faint = surface.is_faint[0] and not solution.problem.mean.is_linear
    is_stretched = reach.max() > STRETCHED_LIMITS * solution.critical(LEVEL)
    return bool(is_faint or is_stretched or not _is_quadratic(surface, held, reach).all())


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
    # A linear model's profile levels off only under another misfit, or a correlation that may be 1.
    if (mean.is_linear and solution.objective.is_squares and not solution.problem.correlation) or (
        is_exact_line(solution) and not solution.inverse.lost.any()
    ):
        return unbounded
    roam = roam and len(mean.names) - len(mean.linear_names) <= _MOST_DRAWN
    # Exact data need some dispersion. It follows y's changes, which its level may dwarf.
    changes = float(solution.objective.flat_value[0] / solution.objective.magnitude[0])
    surface = Surface.frozen(solution, roam, floor=1e-20 * changes + 1e-28)
    lost = solution.inverse.lost[: mean.size]
    ask = ~(solution.at_bound | mean.limits.held | solution.redundant | skip)
    is_sharp = np.zeros(mean.size, dtype=bool)
    if not (mean.function.bears_any_trial or surface.is_faint[0]):
        is_sharp = _relative_se(solution, surface) < SHARP_SYSTEM
        if is_sharp[ask].all():
            return unbounded
    if solution.n > _MANY_ROWS:
        ask &= ~(_relative_se(solution, surface) < SHARP_RELATIVE_SE)
    if np.count_nonzero(ask) > _MOST_PROFILED / 2:
        ask &= ~_unbounded_in_cells(solution, surface, unbounded)
        unbounded &= ~np.asarray(skip)[..., None]
    (which,) = ask.nonzero()
    if which.size > _MOST_PROFILED:
        loosest = np.argsort(-_relative_se(solution, surface)[which], kind="stable")
        which = which[loosest[:_MOST_PROFILED]]
    if which.size:
        held = Held.of(solution, which, surface.dispersion)
        held.moves[lost[which]] = 0
        df, loose = np.array([solution.test_df]), ~is_sharp[which]
        # A sharp rate can run off only together with a loose one.
        for lot in (np.flatnonzero(loose), np.flatnonzero(~loose)):
            if lot.size and (loose[lot[0]] or unbounded.any()):
                wanted = None if needed is None else needed[which[lot]]
                unbounded[which[lot]] = unbounded_sides(surface, held.take(lot), df, level, wanted)
        if level == LEVEL and _needs_exact_profile(
            solution, surface, held, bool(unbounded.any()), needed is None
        ):
            # Profiles in one batch steer each other, so end on the very batch that the limits use.
            while (
                found := np.isinf(profile_limits(solution, which, level, unbounded[which]))
            ).sum() > unbounded[which].sum():
                unbounded[which] = found
    return unbounded
