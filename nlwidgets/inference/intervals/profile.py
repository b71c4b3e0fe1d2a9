"""The profile of a coefficient: the least criterion S with that coefficient held at each value.

Its trace is tau = sign * sqrt((S - least S) / dispersion), and the confidence limits are where tau
equals the quantile of t (Bates and Watts 1988, section 6.1).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.refits import (
    Held,
    can_search,
    corner_nudges,
    holding,
    searching,
    unmirrored,
)
from nlwidgets.inference.intervals.rivals import rival_optima
from nlwidgets.inference.intervals.root_batch import HalfProfiles, find_limits
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.satterthwaite import coefficient_tau
from nlwidgets.progress import track
from nlwidgets.thresholds import ROUNDING_IN_PROFILE

#: Of tau, relative to its critical value.
TOLERANCE = 2e-5
_ELEMENTS_AT_ONCE = 4_000_000
#: A rough profile finds a jump to about half of this share.
_AT_A_SAMPLE = 2e-4
_DRAWS_FOR_SIZE = 15


def _rounding_check(surface: Surface, sets: Array, theta: Array) -> Callable[[Array, Array], Array]:
    """As `HalfProfiles.is_rounding`, for halves that begin at `theta`."""

    def jitter(at: Array, halves: Array) -> Array:
        return surface.objective.rounding_noise(at, sets[halves]) / surface.dispersion[sets[halves]]

    def is_rounding(ends: Array, halves: Array) -> Array:
        spent = jitter(ends, halves) > ROUNDING_IN_PROFILE
        if spent.any():
            # Data with no noise leave nothing but rounding errors, even at the estimates.
            spent &= jitter(theta[halves], halves) < 5e-4
        return spent

    return is_rounding


def _is_sampled(objective: Objective, sets: Array, values: Array, halves: Array) -> Array:
    """Whether each value is an x of its data set, or the logarithm of one."""
    found = np.zeros(len(values), dtype=bool)
    for x in objective.variables_of(sets[halves]).values():
        for places in (x, np.log(x), np.log10(x)):
            found |= np.isclose(places, values[:, None], _AT_A_SAMPLE, 0).any(axis=1)
    return found


def _usual_sizes(surface: Surface, held: Held, wanted: Array) -> Array:
    """Of the `wanted` coefficients: the median of the search's draws, which follow the data."""
    objective, sizes = surface.objective, np.zeros(len(wanted))
    if wanted.any() and can_search(replace(surface, roams=True)):
        (at,) = (wanted & ~objective.mean.linear[held.which]).nonzero()
        if at.size and not objective.mean.shape.phases:
            draws = StartSampler(objective).draw(held.sets[at], _DRAWS_FOR_SIZE)
            sizes[at] = np.median(np.abs(draws[np.arange(len(at)), :, held.which[at]]), axis=1)
    return np.nan_to_num(sizes, posinf=0)


def half_profiles(surface: Surface, held: Held, side: Array, critical: Array) -> HalfProfiles:
    """One for each entry of `held`, towards its `side`."""
    (theta, sets, which, moves), limits = held, surface.objective.limits
    se, estimate = (part[np.arange(len(which)), which] for part in (moves, theta))
    bound = np.where(side < 0, limits.lower[which], limits.upper[which])
    trend, is_rounding = limit_slopes(moves / se[:, None]), _rounding_check(surface, sets, theta)
    is_loose = (estimate * side > 0) & ~((se > 0) & (se < np.abs(estimate)))
    return HalfProfiles(
        *(theta, trend, estimate, side, critical * se, bound, critical),
        is_rounding=is_rounding,
        is_sampled=partial(_is_sampled, surface.objective, sets),
        usual_size=_usual_sizes(surface, held, is_loose),
    )


def follow(
    surface: Surface,
    held: Held,
    halves: HalfProfiles,
    tolerance: float,
    nudges: Array | None = None,
    needed: Array | None = None,
) -> Array:
    """Where each half profile reaches its critical value. Flags and limits both end here."""
    refit = unmirrored(holding(surface, held.sets, held.which, nudges), surface, held)
    restart = None if halves.expect_linear else searching(surface, held.sets, held.which)
    restart = restart and unmirrored(restart, surface, held)
    is_slow = not surface.objective.mean.function.bears_any_trial
    return find_limits(halves, refit, tolerance, restart, needed, is_slow)


def _both_halves(
    solution: Solution, surface: Surface, which: Array, level: float
) -> tuple[Held, HalfProfiles]:
    held = Held.of(solution, which.repeat(2), solution.dispersion)
    critical = coefficient_tau(solution, held.which, level)
    return held, half_profiles(surface, held, np.tile(SIDES, len(which)), critical)


def is_exact_line(solution: Solution) -> bool:
    """Whether every profile is straight, so that its limits are Wald's."""
    problem = solution.problem
    plain = (
        solution.objective.is_squares and not problem.errors.names and not problem.mean.limits.boxed
    )
    exact = (
        solution.value <= 1e-24 * solution.objective.magnitude[0]
        and not solution.errors.scale_is_known
    )
    return exact or (plain and problem.mean.is_linear and not problem.mean.limits.conditions)


def _with_rivals(
    solution: Solution, surface: Surface, which: Array, level: float, limits: Array
) -> Array:
    """Widen the limits to the far side of any accepted optimum that lies beyond them."""
    critical = coefficient_tau(solution, which, level)
    rivals, tau = rival_optima(solution, critical.max())
    if not len(rivals):
        return limits
    is_accepted = tau[:, None, None] < critical[:, None]
    beyond = np.where(is_accepted, SIDES * (rivals[:, which, None] - limits), 0)
    at, side = np.nonzero(beyond.max(axis=0) > 0)
    if at.size:
        held = Held.of(solution, which[at], solution.dispersion)
        held = held._replace(theta=rivals[beyond.argmax(axis=0)[at, side]])
        halves = half_profiles(surface, held, SIDES[side], critical[at])
        limits[at, side] = follow(surface, held, halves, TOLERANCE, corner_nudges(solution))
    return limits


def profile_limits(
    solution: Solution, which: Array, level: float, endless: Array | bool = False
) -> Array:
    """(len(which), 2): these coefficients' lower and upper limits; infinite if there is none.

    The sides that are already known to be `endless` are not followed.
    """
    if is_exact_line(solution):
        reach = solution.critical(level) * solution.covariance.se[which, None]
        return solution.theta[which, None] + SIDES * reach
    limits, surface = np.empty((len(which), 2)), Surface.likelihood(solution)
    endless = endless | np.zeros(limits.shape, dtype=bool)
    size = max(1, _ELEMENTS_AT_ONCE // (6 * solution.n))
    with np.errstate(all="ignore"):
        nudges = corner_nudges(solution)
        doubtful = solution.is_loose or Surface.frozen(solution).is_faint[0]
        for at in track(range(0, len(which), size), "Profiling"):
            held, halves = _both_halves(solution, surface, which[at : at + size], level)
            bound = np.where(endless[at : at + size].ravel(), halves.estimate, halves.bound)
            halves = replace(halves, bound=bound, expect_linear=not doubtful)
            limits[at : at + size] = follow(surface, held, halves, TOLERANCE, nudges).reshape(-1, 2)
        limits = _with_rivals(solution, surface, which, level, limits)
    return np.where(endless, SIDES * np.inf, limits)


def profile_trace(solution: Solution, which: int, values: Array) -> tuple[Array, Array]:
    """Signed tau, and the coefficients (len(values), p), with one of them held at each value."""
    estimate, tau = solution.theta[which], np.empty(len(values))
    found = np.empty((len(values), len(solution.point)))
    with np.errstate(all="ignore"):
        surface = Surface.likelihood(solution)
        held, halves = _both_halves(solution, surface, np.array([which]), 0.95)
        refit = holding(surface, held.sets, held.which)
        for side in (values < estimate, values >= estimate):
            theta, trend = solution.point, halves.trend[0]
            for at in sorted(np.flatnonzero(side), key=lambda at: abs(values[at] - estimate)):
                step = values[at] - theta[which]
                starts = np.stack([theta + trend * step, theta])[:, None]
                (found[at],), _, (tau[at],) = refit(starts, ONE_SET, values[at, None])
                if np.isfinite(tau[at]) and step:
                    theta, trend = found[at], (found[at] - theta) / step
    return np.copysign(tau, values - estimate), found[:, : len(solution.theta)]
