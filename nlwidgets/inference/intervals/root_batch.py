"""Solving tau = critical value on many half profiles at once, with one batch of refits a step.

A half profile runs from an estimate towards one of its limits. Each has its own `RootSearch`, and
each refit starts where the earlier points of its profile trace lead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf, nan

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.inference.intervals.root_search import Point, RootSearch

_MOST_STEPS = 90
#: For a curve whose wild trials each take long. A profile that has a limit needs about five.
_MOST_SLOW_STEPS = 18

#: From rival starts (rivals, k, p), the halves that they belong to, and the values to hold: the
#: coefficients (k, p), the values reached, and tau.
Refit = Callable[[Array, Array, Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class HalfProfiles:
    """One entry per quantity and side."""

    #: (halves, p): the estimates, and how they move with the quantity near there.
    theta: Array
    trend: Array
    estimate: Array
    #: -1 or +1, and the distance to the Wald limit.
    side: Array
    reach: Array
    bound: Array
    critical: Array
    #: Whether the fit gives no reason to expect bent profiles.
    expect_linear: bool = False
    #: From coefficients (k, p) and their halves, to whether rounding errors make tau there.
    is_rounding: Callable[[Array, Array], Array] | None = None
    #: From values of the quantities and their halves, to whether each is one of the data's x.
    is_sampled: Callable[[Array, Array], Array] | None = None
    #: The size at which each quantity would matter to the curve, where that is known.
    usual_size: Array | float = 0.0
    #: From the limits first found, to the halves on which another optimum is sought; if not all.
    may_have_rivals: Callable[[Array], Array] | None = None


def _along_line(near: Sequence[Point], far: Sequence[Point], target: Array) -> Array:
    (at, theta), (far_at, far_theta) = _gathered(near), _gathered(far)
    return _or_still(theta + (target - at) / (far_at - at) * (far_theta - theta), theta)


def _gathered(points: Sequence[Point]) -> tuple[Array, Array]:
    """Their places (k, 1) and coefficients (k, p)."""
    return np.array([p.at for p in points])[:, None], np.array([p.theta for p in points])


def _or_still(ways: Array, theta: Array) -> Array:
    return np.where(np.isfinite(ways), ways, theta)


def _rival_starts(searches: Sequence[RootSearch], target: Array) -> Array:
    """Extrapolate a start for the next point: linearly, log-log, semi-log, and not at all."""
    if all(search.is_nearly_there for search in searches):
        return _along_line([w.latest for w in searches], [w.last for w in searches], target)[None]
    inner = [search.inner for search in searches]
    (at, theta), (far_at, far_theta) = _gathered(inner), _gathered([w.behind for w in searches])
    share = np.log(target / at) / np.log(far_at / at)
    ways = [
        _along_line(inner, [search.ahead for search in searches], target),
        theta * (far_theta / theta) ** share,
        theta + share * (far_theta - theta),
        theta,
    ]
    return _or_still(np.array(ways), theta)


def _tau_on_wald_line(halves: HalfProfiles, refit: Refit, asked: Array, share: float) -> Array:
    """From a refit at this share of the way to the Wald limit."""
    move, theta = (share * halves.side * halves.reach)[asked], halves.theta[asked]
    starts = np.array([_or_still(theta + halves.trend[asked] * move[:, None], theta), theta])
    return refit(starts, asked, halves.estimate[asked] + move)[2]


def _scales(halves: HalfProfiles, refit: Refit) -> tuple[Array, Array, Array]:
    """Each estimate's size and first stride, and whether its standard error is no guide.

    An error far above the estimate means either that it has run away, or that it happens to be
    next to zero. Only in the second case is the profile straight out to the Wald limit.
    """
    size, known = np.abs(halves.estimate), np.isfinite(halves.reach) & (halves.reach > 0)
    vast = known & (halves.reach > 100 * size)
    if np.count_nonzero(known & ~vast) == len(size):
        return size, halves.reach, vast
    asked = np.flatnonzero(vast & (halves.side * (halves.bound - halves.estimate) > halves.reach))
    walled = asked[:0]
    for share in (0.2, 0.5):
        if asked.size:
            tau = _tau_on_wald_line(halves, refit, asked, share)
            excess = np.log(tau / (share * halves.critical[asked]))
            walled, asked = np.append(walled, asked[excess >= 0.4]), asked[np.abs(excess) < 0.4]
    if walled.size:
        # A bound on a sum of coefficients can steepen it, but then zero must fit as well.
        tau = refit(halves.theta[None, walled], walled, np.zeros(len(walled)))[2]
        asked = np.append(asked, walled[tau < 0.01])
    size[asked], vast[asked] = halves.reach[asked], False
    is_unscaled, size = vast | ~known, np.where(size > 0, size, 1.0)
    return size, np.where(is_unscaled, size / 4, halves.reach), is_unscaled


def _searches(halves: HalfProfiles, refit: Refit) -> list[RootSearch]:
    size, reach, is_unscaled = _scales(halves, refit)
    origin, bound = halves.estimate * halves.side, halves.bound * halves.side
    before = halves.theta - halves.trend * (halves.side * reach)[:, None]
    origins = map(Point, origin.tolist(), [0.0] * len(origin), halves.theta)
    earlier = map(Point, (origin - reach).tolist(), (-halves.critical).tolist(), before)
    scales = bound, reach, size, is_unscaled, halves.usual_size + np.zeros(len(size))
    return list(map(RootSearch, origins, earlier, *(one.tolist() for one in scales)))


def _advance(
    searches: list[RootSearch],
    live: list[int],
    side: Array,
    refit: Refit,
    step: int,
    tolerance: float,
    expect_linear: bool,
) -> None:
    going, asked = [searches[at] for at in live], np.array(live)
    side, target = side[asked], np.array([search.target(step) for search in going])
    if expect_linear:
        starts = _along_line([w.inner for w in going], [w.behind for w in going], target[:, None])
        theta, reached, tau = refit(starts[None], asked, target * side)
    # Wald's line is start enough if it leads to about where Wald says.
    if expect_linear and all(map(RootSearch.is_near_critical, going, tau.tolist())):
        for search in going:
            search.is_nearly_linear = True
    else:
        theta, reached, tau = refit(_rival_starts(going, target[:, None]), asked, target * side)
    places = np.where(np.isfinite(tau), reached * side, target)
    for search, point in zip(going, map(Point, places.tolist(), tau.tolist(), theta), strict=False):
        search.visit(point, tolerance)


def _restart(
    searches: list[RootSearch], ended: list[int], side: Array, restart: Refit, tolerance: float
) -> list[int]:
    """Reopen the profiles on which a better optimum lies just past the limit found."""
    asked = [at for at in ended if searches[at].just_past_limit is not None]
    if not asked:
        return []
    places = np.array([searches[at].just_past_limit for at in asked])
    starts = np.array([[searches[at].inner.theta for at in asked]])
    theta, _, tau = restart(starts, np.array(asked), places * side[asked])
    for at, point in zip(asked, map(Point, places.tolist(), tau.tolist(), theta), strict=True):
        if point.tau < searches[at].critical * (1 - max(tolerance, 2e-4)):
            searches[at].reopen(point)
    return [at for at in asked if searches[at].limit is None]


def end_at_wald_limit(halves: HalfProfiles, refit: Refit, tolerance: float) -> Array:
    """Which profiles one refit shows to end about where Wald says, on their own side of zero."""
    tau = _tau_on_wald_line(halves, refit, np.arange(len(halves.side)), 1.0)
    same_side = (halves.estimate + halves.side * halves.reach) * halves.estimate > 0
    return np.asarray(same_side & (np.abs(tau - halves.critical) < tolerance * halves.critical))


def find_limits(
    halves: HalfProfiles,
    refit: Refit,
    tolerance: float,
    restart: Refit | None = None,
    needed: Array | None = None,
    is_slow: bool = False,
) -> Array:
    """Where each profile reaches its critical value: a number, the bound, or an infinity.

    `tolerance` is relative to the critical value. A profile follows one optimum, and `restart`
    searches for another where it ends. Given a mask of those that are `needed`, the others are
    abandoned, as NaN, once any profile has proved endless.
    """
    searches = _searches(halves, refit)
    followed = list(range(len(searches)))
    live = [at for at in followed if searches[at].limit is None]
    most, began = _MOST_SLOW_STEPS if is_slow else _MOST_STEPS, 0
    for step in count():
        # One profile that never ends must not cost the others their search.
        live = live if step < began + most else []
        if not live and restart is not None:
            if halves.may_have_rivals is not None:
                limits = np.array([search.result for search in searches]) * halves.side
                is_wanted = halves.may_have_rivals(limits)
                followed = [at for at in followed if is_wanted[at]]
            live = followed = _restart(searches, followed, halves.side, restart, tolerance)
            began = step
        if not live:
            break
        _advance(
            searches, live, halves.side, refit, step, tolerance, halves.expect_linear and not step
        )
        if needed is not None and any(searches[at].limit == inf for at in live):
            for at in live:
                searches[at].limit = (
                    searches[at].limit if needed[at] or searches[at].limit == inf else nan
                )
            followed = [at for at in followed if needed[at]]
        live = [at for at in live if searches[at].limit is None]
    limits = np.array([search.result for search in searches])
    wild = [
        at
        for at, search in enumerate(searches)
        if limits[at] < search.bound and not search.is_nearly_linear
    ]
    if wild and halves.is_rounding is not None:
        # A profile that is raised only by the arithmetic giving out has shown no limit.
        asked, ends = np.array(wild), np.array([searches[at].end.theta for at in wild])
        spent = asked[halves.is_rounding(ends, asked)]
        limits[spent] = (halves.bound * halves.side)[spent]
    jumps = [at for at, one in enumerate(searches) if limits[at] == one.bound and one.is_at_a_jump]
    if jumps and halves.is_sampled is not None:
        # A step is stopped by the next value of x, though its steepness has left all bounds.
        asked, places = np.array(jumps), np.array([searches[at].inner.at for at in jumps])
        is_stopped = halves.is_sampled(places * halves.side[asked], asked)
        limits[asked[is_stopped]] = places[is_stopped]
    return limits * halves.side
