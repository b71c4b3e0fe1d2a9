"""The refits that give a profile its points: from the points before, or from a fresh search."""

from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.subsets import LONG
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.symmetry import unflipped
from nlwidgets.inference.intervals.root_batch import Refit
from nlwidgets.inference.intervals.surface import Surface

_NUDGES, DRAWS = 4, 64


def best_of(starts: Array, values: Array) -> Array:
    best = np.argmin(values.reshape(starts.shape[:2]), axis=0)
    return starts[best, np.arange(starts.shape[1])]


def corner_nudges(solution: Solution) -> Array | None:
    """Moves of a few standard errors, if the curve has corners; None for a smooth one."""
    mean = solution.problem.mean
    if not mean.shape.corners or mean.blocks or solution.n > LONG:
        return None
    factor = solution.inverse.factor * np.sqrt(solution.dispersion)
    draws = 2 * np.random.default_rng(0).normal(size=(_NUDGES, factor.shape[1])) @ factor.T
    return np.vstack([0 * draws[:1], draws, -draws])


def _best_descended(
    objective: Objective, tries: Array, sets: Array, free: Array, steps: int
) -> Array:
    """For starts (rivals, k, p): where the best of each member's ends after a few steps."""
    flat, owners = tries.reshape(-1, tries.shape[2]), np.tile(sets, len(tries))
    free = np.tile(free, (len(tries), 1))
    ended = descend(objective, flat, owners, free=free, project=True, steps=steps, tolerance=1e-6)
    return best_of(ended.theta.reshape(tries.shape), ended.value)


def holding(surface: Surface, sets: Array, which: Array, nudges: Array | None = None) -> Refit:
    """Refits in which half profile i holds coefficient `which[i]` of data set `sets[i]`."""
    objective = surface.objective
    # Some rival starts are wild, and an exact integration would take long to give them up.
    rough = objective if objective.mean.function.bears_any_trial else objective.rough()

    def refit(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        positions, rivals = np.arange(len(halves)), len(starts)
        free = np.ones(starts.shape[1:], dtype=bool) & ~objective.limits.held
        free &= True if surface.hold is None else ~surface.hold
        free[positions, which[halves]] = False
        starts = objective.limits.inside(starts)
        starts[:, positions, which[halves]] = targets
        if objective.mean.layout.additive:
            # A bound on a sum stops one coefficient only when the others cannot give way.
            starts = np.array([objective.mean.feasible(start, free) for start in starts])
        start = starts[0]
        if rivals > 1:
            flat, owners = starts.reshape(-1, starts.shape[2]), np.tile(sets[halves], rivals)
            solved = np.tile(free, (rivals, 1)) if objective.projected.any() else None
            start = best_of(starts, rough.value(flat, owners, solved))
        if nudges is not None:
            # A corner has a local optimum between each two values of x: try the neighbouring ones.
            tries = np.where(free, objective.limits.inside(start + nudges[:, None]), start)
            start = _best_descended(objective, tries, sets[halves], free, 12)
        theta, tau, _ = surface.minimum(start, sets[halves], free, None, project=rivals > 1)
        return theta, targets, tau

    return refit


def can_search(surface: Surface) -> bool:
    objective, mean = surface.objective, surface.objective.mean
    is_one_curve = not (mean.layout.grouped or objective.correlation or objective.rows > LONG)
    return (
        surface.roams and is_one_curve and mean.function.bears_any_trial and not mean.linear.all()
    )


def searching(surface: Surface, sets: Array, which: Array) -> Refit | None:
    """As `holding`, but from the search's draws. None where the rows are not one sorted curve."""
    objective, mean = surface.objective, surface.objective.mean
    if not can_search(surface):
        return None

    def refit(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        positions, base = np.arange(len(halves)), np.full(starts.shape[1:], np.nan)
        if surface.hold is not None:
            base[:, surface.hold] = starts[0][:, surface.hold]
        base[positions, which[halves]] = targets
        free = np.isnan(base)
        draws = np.where(
            free[:, None], StartSampler(objective).draw(sets[halves], DRAWS, base), base[:, None]
        )
        flat = draws.reshape(-1, mean.size)
        values = objective.value(flat, sets[halves].repeat(DRAWS), free.repeat(DRAWS, axis=0))
        best = np.argsort(values.reshape(-1, DRAWS), axis=1)[:, [0, 1, 2, 4, 8, 16]]
        tries = flat.reshape(draws.shape)[positions, best.T]
        start = _best_descended(objective, tries, sets[halves], free, 25)
        theta, tau, _ = surface.minimum(start, sets[halves], free, None)
        return theta, targets, tau

    return refit


class Held(NamedTuple):
    """Coefficients to profile. For each: its fit's estimates and data set, its own position among
    the estimates, and its row of `Covariance.moves`."""

    theta: Array
    sets: Array
    which: Array
    moves: Array

    @classmethod
    def of(cls, solution: Solution, which: Array, dispersion: Array | float) -> "Held":
        moves = solution.inverse.moves(which) * np.sqrt(dispersion)
        return cls(solution.point[None].repeat(len(which), 0), 0 * which, which, moves)

    def take(self, at: Array) -> "Held":
        return Held(*(part[at] for part in self))


def unmirrored(refit: Refit, surface: Surface, held: Held) -> Refit:
    """Refuse a point that is another's mirror image, as with top and bottom swapped and the slope
    negated. It lies on the profile of the other coefficient, and says nothing of this one."""
    objective, mean = surface.objective, surface.objective.mean
    if mean.layout.grouped:
        return refit

    def checked(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        theta, reached, tau = refit(starts, halves, targets)
        is_flipped = (theta * held.theta[halves] < 0) & ~mean.linear
        (at,) = (is_flipped.any(axis=1) & np.isfinite(tau)).nonzero()
        if at.size:
            origin = held.take(halves[at])
            twin = unflipped(objective, theta[at], origin.sets, origin.theta)[
                np.arange(len(at)), origin.which
            ]
            tau[at[~np.isclose(twin, targets[at], 1e-6, 0)]] = np.inf
        return theta, reached, tau

    return checked
