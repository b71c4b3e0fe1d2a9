"""Profile limits for any function g of the coefficients, by the quadratic penalty method.

Minimising S + w**2 * (g - target)**2 gives a point of the profile of g, at the value that g
reaches (Nocedal and Wright 2006, section 17.1). A `Pin` is that extra residual.
"""

from collections.abc import Callable

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.orthogonalisation import orthogonalised
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import Pin
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.profile import TOLERANCE, is_exact_line
from nlwidgets.inference.intervals.refits import best_of
from nlwidgets.inference.intervals.root_batch import HalfProfiles, find_limits
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.satterthwaite import critical_tau, reference

#: From coefficients (k, p), and which of several quantities each member is asked for, to the
#: values (k,) and their gradients (k, p).
Quantities = Callable[[Array, Array], tuple[Array, Array]]


def pinned_minimum(surface: Surface, starts: Array, pin: Pin) -> tuple[Array, Array, Array]:
    """As `Surface.minimum`, from the best of rival starts (rivals, k, p)."""
    objective, positions = surface.objective, np.arange(starts.shape[1])
    starts = objective.limits.inside(starts)
    start = starts[0]
    if len(starts) > 1:
        flat, owners = starts.reshape(-1, starts.shape[2]), np.tile(positions, len(starts))
        start = best_of(starts, objective.value(flat, owners) + pin.value(flat, owners))
    return surface.minimum(start, positions * 0, ~objective.limits.held, pin)


def quantity_limits(solution: Solution, quantities: Quantities, count: int, level: float) -> Array:
    """(count, 2): profile limits of functions of the coefficients.

    A stiff extra residual pulls the quantity to each target. Wherever that fit ends is exactly on
    the profile, at the value that the quantity reached. The equations are solved densely.
    """
    if steady := orthogonalised(solution):

        def in_turned(z: Array, which: Array) -> tuple[Array, Array]:
            value, gradient = quantities(steady.plain(z), which)
            return value, gradient @ steady.axes

        return quantity_limits(steady.solution, in_turned, count, level)
    surface, asked = Surface.likelihood(solution), np.repeat(np.arange(count), 2)
    theta, side = np.tile(solution.theta, (2 * count, 1)), np.resize(SIDES, 2 * count)
    met_end, furthest = np.zeros(2 * count, dtype=bool), np.full(2 * count, np.nan)
    covariance = solution.covariance.rows()

    def refit(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        def pinned(at: Array, positions: Array) -> tuple[Array, Array]:
            value, gradient = quantities(at, asked[halves[positions]])
            return value[:, None], np.nan_to_num(gradient, posinf=0, neginf=0)[:, None]

        # Near zero, or far from the estimate, the quantity's own size sets how exact it must be.
        gone = np.abs(targets - value[halves])
        slack = np.minimum(
            np.maximum(gone / critical[halves], 1e-3 * se[halves]), np.abs(targets) + 1e-9 * gone
        )
        pin = Pin(pinned, targets[:, None], (30 * np.sqrt(solution.dispersion) / slack)[:, None])
        found, tau, rest = pinned_minimum(surface, starts, pin)
        reached = quantities(found, asked[halves])[0]
        # A quantity that cannot get there has met the end of its range.
        stuck = ~(np.abs(reached - targets) < 0.3 * slack) & (tau < critical[halves])
        close = rest < 0.01 * tau
        reached, tau = np.where(close, targets, reached), np.where(close, tau + rest, tau)
        met_end[halves] |= stuck
        allowed = np.where((tau < critical[halves]) & ~stuck, reached * side[halves], np.nan)
        furthest[halves] = np.fmax(furthest[halves], allowed)
        return found, reached, np.where(stuck, np.inf, tau)

    with np.errstate(all="ignore"):
        value, gradient = quantities(theta, asked)
        moves = np.nan_to_num(gradient) @ covariance
        se = np.sqrt(np.vecdot(moves, gradient))
        student = reference(solution, lambda: np.nan_to_num(gradient), se)
        critical = critical_tau(solution, student, level) + np.zeros(2 * count)
        if is_exact_line(solution) and solution.value <= 1e-24 * surface.objective.magnitude[0]:
            return (value + side * critical * se).reshape(-1, 2)
        trend = np.nan_to_num(moves / se[:, None] ** 2, posinf=0, neginf=0)
        # A quantity that nothing moves, or that is undefined, has no profile to follow.
        still = ~np.isfinite(value) | ~np.nan_to_num(gradient).any(axis=1)
        value = np.nan_to_num(defined := value)
        bound = np.where(still, value, side * np.inf)
        halves = HalfProfiles(theta, trend, value, side, critical * se, bound, critical)
        limits = find_limits(halves, refit, TOLERANCE)
        # A profile also levels off at the end of the quantity's range, as a square's does at zero.
        ended = np.isinf(limits) & met_end & (np.abs(furthest) < 30 * np.abs(value))
        end = np.where(np.abs(furthest) > 1e-12 * np.abs(value), furthest * side, 0.0)
        limits = np.where(ended, end, limits)
        return np.where(still, defined, limits).reshape(-1, 2)
