"""Following many profiles outward at once, with one batch of refits for each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.inference.intervals.root_search import Point, RootSearch

_MOST_STEPS = 90

#: From rival starts (rivals, k, p), the rays that they belong to, and the values to hold: the
#: coefficients (k, p), the values reached, and tau.
Refit = Callable[[Array, Array, Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class HalfProfiles:
    """One entry per quantity and side."""

    #: (rays, p): the estimates, and how they move with the quantity near there.
    theta: Array
    trend: Array
    estimate: Array
    #: -1 or +1, and the distance to the Wald limit.
    side: Array
    reach: Array
    bound: Array
    critical: Array
    #: Whether the fit gives no reason to expect bent profiles.
    look_straight: bool = False
    #: From coefficients (k, p) and their rays, to whether rounding errors make tau there.
    is_rounding: Callable[[Array, Array], Array] | None = None


def _along_line(near: Sequence[Point], far: Sequence[Point], target: Array) -> Array:
    (at, theta), (far_at, far_theta) = _gathered(near), _gathered(far)
    return _or_still(theta + (target - at) / (far_at - at) * (far_theta - theta), theta)


def _gathered(points: Sequence[Point]) -> tuple[Array, Array]:
    """Their places (k, 1) and coefficients (k, p)."""
    return np.array([p.at for p in points])[:, None], np.array([p.theta for p in points])


def _or_still(ways: Array, theta: Array) -> Array:
    return np.where(np.isfinite(ways), ways, theta)


def _rival_starts(walks: Sequence[RootSearch], target: Array) -> Array:
    """Carry the coefficients on: in a line, along a power law, by the decade, and not at all."""
    if all(walk.is_nearly_there for walk in walks):
        return _along_line([w.latest for w in walks], [w.last for w in walks], target)[None]
    inner = [walk.inner for walk in walks]
    (at, theta), (far_at, far_theta) = _gathered(inner), _gathered([w.behind for w in walks])
    share = np.log(target / at) / np.log(far_at / at)
    ways = [
        _along_line(inner, [walk.ahead for walk in walks], target),
        theta * (far_theta / theta) ** share,
        theta + share * (far_theta - theta),
        theta,
    ]
    return _or_still(np.array(ways), theta)


def _tau_on_wald_line(rays: HalfProfiles, refit: Refit, asked: Array, share: float) -> Array:
    """From a refit at this share of the way to the Wald limit."""
    move, theta = (share * rays.side * rays.reach)[asked], rays.theta[asked]
    starts = np.array([_or_still(theta + rays.trend[asked] * move[:, None], theta), theta])
    return refit(starts, asked, rays.estimate[asked] + move)[2]


def _scales(rays: HalfProfiles, refit: Refit) -> tuple[Array, Array, Array]:
    """Each estimate's size and first stride, and whether its standard error is no guide.

    An error far above the estimate means either that it has run away, or that it happens to be
    next to zero. Only in the second case is the profile straight out to the Wald limit.
    """
    size, known = np.abs(rays.estimate), np.isfinite(rays.reach) & (rays.reach > 0)
    vast = known & (rays.reach > 100 * size)
    if np.count_nonzero(known & ~vast) == len(size):
        return size, rays.reach, vast
    asked = np.flatnonzero(vast & (rays.side * (rays.bound - rays.estimate) > rays.reach))
    walled = asked[:0]
    for share in (0.2, 0.5):
        if asked.size:
            tau = _tau_on_wald_line(rays, refit, asked, share)
            excess = np.log(tau / (share * rays.critical[asked]))
            walled, asked = np.append(walled, asked[excess >= 0.4]), asked[np.abs(excess) < 0.4]
    if walled.size:
        # A bound on a sum of coefficients can steepen it, but then zero must fit as well.
        tau = refit(rays.theta[None, walled], walled, np.zeros(len(walled)))[2]
        asked = np.append(asked, walled[tau < 0.01])
    size[asked], vast[asked] = rays.reach[asked], False
    adrift, size = vast | ~known, np.where(size > 0, size, 1.0)
    return size, np.where(adrift, size / 4, rays.reach), adrift


def _walks(rays: HalfProfiles, refit: Refit) -> list[RootSearch]:
    size, reach, adrift = _scales(rays, refit)
    origin, bound = rays.estimate * rays.side, rays.bound * rays.side
    before = rays.theta - rays.trend * (rays.side * reach)[:, None]
    origins = map(Point, origin.tolist(), [0.0] * len(origin), rays.theta)
    earlier = map(Point, (origin - reach).tolist(), (-rays.critical).tolist(), before)
    return list(
        map(RootSearch, origins, earlier, *(a.tolist() for a in (bound, reach, size, adrift)))
    )


def _advance(
    walks: list[RootSearch],
    live: list[int],
    side: Array,
    refit: Refit,
    step: int,
    tolerance: float,
    hopeful: bool,
) -> None:
    going, asked = [walks[at] for at in live], np.array(live)
    side, target = side[asked], np.array([walk.target(step) for walk in going])
    if hopeful:
        starts = _along_line([w.inner for w in going], [w.behind for w in going], target[:, None])
        theta, reached, tau = refit(starts[None], asked, target * side)
    # Wald's line is start enough if it leads to about where Wald says.
    if hopeful and all(map(RootSearch.is_near_critical, going, tau.tolist())):
        for walk in going:
            walk.is_tame = True
    else:
        theta, reached, tau = refit(_rival_starts(going, target[:, None]), asked, target * side)
    places = np.where(np.isfinite(tau), reached * side, target)
    for walk, point in zip(going, map(Point, places.tolist(), tau.tolist(), theta), strict=False):
        walk.visit(point, tolerance)


def _look_again(
    walks: list[RootSearch], ended: list[int], side: Array, second_look: Refit, tolerance: float
) -> list[int]:
    """Reopen the profiles on which a better optimum lies just past the limit found."""
    asked = [at for at in ended if walks[at].just_past_limit is not None]
    if not asked:
        return []
    places = np.array([walks[at].just_past_limit for at in asked])
    starts = np.array([[walks[at].inner.theta for at in asked]])
    theta, _, tau = second_look(starts, np.array(asked), places * side[asked])
    for at, point in zip(asked, map(Point, places.tolist(), tau.tolist(), theta), strict=True):
        if point.tau < walks[at].critical * (1 - max(tolerance, 2e-4)):
            walks[at].reopen(point)
    return [at for at in asked if walks[at].limit is None]


def end_at_wald_limit(rays: HalfProfiles, refit: Refit, tolerance: float) -> Array:
    """Which profiles one refit shows to end about where Wald says, on their own side of zero."""
    tau = _tau_on_wald_line(rays, refit, np.arange(len(rays.side)), 1.0)
    same_side = (rays.estimate + rays.side * rays.reach) * rays.estimate > 0
    return np.asarray(same_side & (np.abs(tau - rays.critical) < tolerance * rays.critical))


def find_limits(
    rays: HalfProfiles,
    refit: Refit,
    tolerance: float,
    second_look: Refit | None = None,
    needed: Array | None = None,
) -> Array:
    """Where each profile reaches its critical value: a number, the bound, or an infinity.

    `tolerance` is relative to the critical value. A profile follows one optimum, and `second_look`
    searches for another where it ends. Given a mask of those that are `needed`, the others are
    abandoned, as NaN, once any profile has proved endless.
    """
    walks = _walks(rays, refit)
    followed = list(range(len(walks)))
    live = [at for at in followed if walks[at].limit is None]
    for step in range(_MOST_STEPS):
        if not live and second_look is not None:
            live = followed = _look_again(walks, followed, rays.side, second_look, tolerance)
        if not live:
            break
        _advance(walks, live, rays.side, refit, step, tolerance, rays.look_straight and not step)
        if needed is not None and any(walks[at].limit == inf for at in live):
            for at in live:
                walks[at].limit = walks[at].limit if needed[at] or walks[at].limit == inf else nan
            followed = [at for at in followed if needed[at]]
        live = [at for at in live if walks[at].limit is None]
    limits = np.array([walk.result for walk in walks])
    wild = [at for at, walk in enumerate(walks) if limits[at] < walk.bound and not walk.is_tame]
    if wild and rays.is_rounding is not None:
        # A profile that is raised only by the arithmetic giving out has shown no limit.
        asked, ends = np.array(wild), np.array([walks[at].end.theta for at in wild])
        spent = asked[rays.is_rounding(ends, asked)]
        limits[spent] = (rays.bound * rays.side)[spent]
    return limits * rays.side
