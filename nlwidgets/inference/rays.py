"""Following many profiles outward at once, each until the fit has worsened by a set amount.

Along a profile, tau is the root of the rise in the criterion, in units of the dispersion (Bates and
Watts 1988, section 6.1). It is a straight line for a linear model, so secant steps find where it
reaches the critical value. A profile that levels off below that value has no limit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array

_MOST_STEPS = 90
_MOST_SECOND_LOOKS = 4
_STRIDE = 5.0
_VAST = 1e100

#: From rival starts (rivals, k, p), the rays that they belong to, and the values to hold: the
#: coefficients (k, p), the values reached, and tau.
Refit = Callable[[Array, Array, Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class Rays:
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


class _Points:
    """A point on each profile, with the quantity times its side, so that outward is up."""

    def __init__(self, at: Array, tau: Array, theta: Array) -> None:
        self.at, self.tau, self.theta = at.copy(), tau.copy(), theta.copy()

    def put(self, rays: Array, at: Array, tau: Array, theta: Array) -> None:
        self.at[rays], self.tau[rays], self.theta[rays] = at, tau, theta

    def of(self, rays: Array) -> tuple[Array, Array, Array]:
        return self.at[rays], self.tau[rays], self.theta[rays]


def _starts(inner: _Points, other: _Points, live: Array, target: Array) -> Array:
    """Carry the coefficients on: in a line, along a power law, by the decade, and not at all."""
    at, _, theta = inner.of(live)
    other_at, _, other_theta = other.of(live)
    share = ((target - at) / (other_at - at))[:, None]
    log_share = (np.log(target / at) / np.log(other_at / at))[:, None]
    change = other_theta - theta
    ways = [
        theta + share * change,
        theta * (other_theta / theta) ** log_share,
        theta + log_share * change,
    ]
    return np.stack([*(np.where(np.isfinite(way), way, theta) for way in ways), theta])


def _scales(rays: Rays, refit: Refit) -> tuple[Array, Array, Array]:
    """Each estimate's size and first stride, and whether its standard error is no guide.

    An error far above the estimate means either that it has run away, or that it happens to be
    next to zero. Only in the second case is the profile straight out to the Wald limit.
    """
    size, known = np.abs(rays.estimate), np.isfinite(rays.reach) & (rays.reach > 0)
    vast = known & (rays.reach > 100 * size)
    asked = np.flatnonzero(vast & (rays.side * (rays.bound - rays.estimate) > rays.reach))
    for share in (0.2, 0.5):
        if asked.size:
            move, theta = (share * rays.side * rays.reach)[asked], rays.theta[asked]
            starts = np.stack([theta + rays.trend[asked] * move[:, None], theta])
            tau = refit(starts, asked, rays.estimate[asked] + move)[2]
            asked = asked[np.abs(np.log(tau / (share * rays.critical[asked]))) < 0.4]
    size[asked], vast[asked] = rays.reach[asked], False
    adrift, size = vast | ~known, np.where(size > 0, size, 1.0)
    return size, np.where(adrift, size / 4, rays.reach), adrift


class _Walk:
    """The profiles so far. `inner` is the last point below the critical value, `behind` the one
    before it, and `outer` the nearest above; `latest` and `last` are the two newest of any kind."""

    def __init__(self, rays: Rays, refit: Refit, tolerance: float) -> None:
        self.rays, self.refit, self.tolerance = rays, refit, tolerance
        self.origin, self.bound = rays.estimate * rays.side, rays.bound * rays.side
        self.size, self.reach, self.adrift = _scales(rays, refit)
        count, theta = len(rays.side), rays.theta
        self.inner, self.latest = (_Points(self.origin, np.zeros(count), theta) for _ in range(2))
        # The Wald line stands in for an earlier point, and gives the first secant its slope.
        earlier = theta - rays.trend * (rays.side * self.reach)[:, None]
        self.behind, self.last = (
            _Points(self.origin - self.reach, -rays.critical, earlier) for _ in range(2)
        )
        self.outer = _Points(np.full(count, np.inf), np.full(count, np.inf), theta)
        self.straight, self.rose = np.zeros(count, dtype=bool), np.full(count, np.inf)
        #: For how many steps it has been level, and how often it has had a second look.
        self.level, self.looks = np.zeros(count), np.zeros(count)
        self.retried = np.full(count, np.inf)
        self.limits = np.where(self.origin >= self.bound, self.bound, np.nan)

    def _secant(self, live: Array) -> Array:
        (at, tau, _), (last_at, last_tau, _) = self.latest.of(live), self.last.of(live)
        return at + (self.rays.critical[live] - tau) * (at - last_at) / (tau - last_tau)

    def _onward(self, live: Array, aim: Array, step: int) -> Array:
        """The next value to try on profiles that have not yet passed the critical value."""
        low, origin, bound = self.inner.at[live], self.origin[live], self.bound[live]
        size, reach, straight = self.size[live], self.reach[live], self.straight[live]
        far = low + np.maximum((_STRIDE - 1) * (low - origin), np.minimum(reach, 3 * size))
        far = np.where(straight, np.maximum(far, origin + 2 * reach), far)
        onward = np.where(aim > low, np.minimum(aim, far), far)
        # Some profiles rise by the decade, as that of a in a*exp(b*year) does: stride out.
        ratio = low / self.behind.at[live]
        decades, stride = ~straight & (ratio > 0) & (step > 1), ratio**2
        longer = low * np.minimum(stride, 1e3 ** min(step - 1, 10))
        onward = np.where(decades & (low > 0) & (stride > 16), longer, onward)
        # Zero may be a wall with another branch of the curve beyond, so cross it only in a line.
        wall = (low < -size / _VAST) & ~straight
        nearer = low * np.where(decades, np.clip(stride, 1e-12, 0.1), 0.1)
        hurried = self.adrift[live] | (decades & (stride < 0.02))
        onward = np.where(wall & (hurried | (onward > low / 10)), nearer, onward)
        # A strict bound cannot be reached, so the limit is the bound if the profile gets that near.
        return np.minimum(onward, np.fmin(bound - (bound - low) / 30, bound))

    def _targets(self, live: Array, step: int) -> Array:
        low, high, aim = self.inner.at[live], self.outer.at[live], self._secant(live)
        geometric = np.sign(low) * np.sqrt(np.abs(low)) * np.sqrt(np.abs(high))
        middle = np.where(np.sign(low) == np.sign(high), geometric, (low + high) / 2)
        trusted = (aim > low) & (aim < high) & ((step < 8) | (step % 3 > 0))
        between = np.where(trusted, aim, middle)
        if (bracketed := np.isfinite(high)).all():
            return between
        return np.where(bracketed, between, self._onward(live, aim, step))

    def _rival_starts(self, live: Array, target: Array) -> Array:
        # A short step along a straight profile is safe from the nearest point alone.
        short = np.abs(self.latest.tau[live] / self.rays.critical[live] - 1) < 0.2
        if (self.straight[live] & short).all():
            return _starts(self.latest, self.last, live, target)[:1]
        starts = _starts(self.inner, self.behind, live, target)
        between = np.isfinite(self.outer.at[live] + self.outer.tau[live])
        starts[0, between] = _starts(self.inner, self.outer, live[between], target[between])[0]
        return starts

    def _has_no_end(self, live: Array, at: Array, tau: Array) -> Array:
        """Judge a new point against the inner one, before it takes that one's place."""
        (low, low_tau, _), (behind, behind_tau, _) = self.inner.of(live), self.behind.of(live)
        critical, gone = self.rays.critical[live], (at - self.origin[live]) / self.size[live]
        gained, inside = tau - low_tau, tau < critical
        expected = (low_tau - behind_tau) * (at - low) / (low - behind)
        self.straight[live] = straight = np.abs(gained - expected) < 0.3 * gained
        # Only the way out can level off: the way in from a runaway is flat for a long time too.
        out = inside & (at > 0) & (gone > 0.9) & ~straight
        flat = out & np.isinf(self.outer.at[live]) & (gained < 0.01 * (critical - tau))
        flat &= gained <= 1.2 * self.rose[live] + 1e-3
        self.rose[live] = np.where(inside, np.abs(gained), self.rose[live])
        # On a profile that has levelled off, a sudden jump is only the arithmetic giving out.
        broke = ~inside & (self.level[live] > 0) & (gone > 30)
        self.level[live] = level = np.where(flat, self.level[live] + 1, 0)
        ran_away = self.adrift[live] & out & (gone > 3) & (tau < 0.3 * critical)
        return broke | ran_away | ((level >= 2) & (gone > 30)) | (inside & (gone > _VAST))

    def _record(self, live: Array, at: Array, tau: Array, theta: Array) -> None:
        self.last.put(live, *self.latest.of(live))
        self.latest.put(live, at, tau, theta)
        inside = tau < self.rays.critical[live]
        self.behind.put(live[inside], *self.inner.of(live[inside]))
        self.inner.put(live[inside], at[inside], tau[inside], theta[inside])
        self.outer.put(live[~inside], at[~inside], tau[~inside], theta[~inside])

    def _limits_reached(self, live: Array, at: Array, tau: Array) -> Array:
        """NaN for the profiles that must go on."""
        low, high, bound = self.inner.at[live], self.outer.at[live], self.bound[live]
        critical, gone = self.rays.critical[live], low - self.origin[live]
        limits = np.full(len(live), np.nan)
        width = min(self.tolerance, 0.02) / 200
        closed = high - low <= width * np.minimum(np.abs(low), np.maximum(gone, self.reach[live]))
        undefined = np.isfinite(high) & (np.isinf(self.outer.tau[live]) | (high == 0))
        closed |= undefined & (high >= 0) & (low < 0) & (low > -1e-12 * self.size[live])
        if closed.any():
            # The solver may merely have lost its way out there: try again from this near.
            retry = closed & np.isfinite(self.outer.tau[live])
            retry &= np.abs(high / self.retried[live] - 1) > 0.01
            self.retried[live[retry]], self.outer.at[live[retry]] = high[retry], np.inf
            closed &= ~retry
            # A jump is the edge of the curve's domain, unless another coefficient has overflowed.
            theta = np.abs(self.inner.theta[live])
            spent = ((theta > 1e8 * np.abs(self.rays.theta[live])) | (theta > _VAST)).any(axis=1)
            limits[closed] = np.where(spent, bound, low)[closed]
        reached = np.isfinite(bound) & (bound - low <= 1e-7 * (bound - self.origin[live]))
        refined = self._secant(live)
        refined = np.where((refined >= low) & (refined <= high), refined, at)
        near = np.abs(tau - critical) < self.tolerance * critical
        return np.where(near, refined, np.where(reached, bound, limits))

    def advance(self, live: Array, step: int) -> None:
        side, target = self.rays.side[live], self._targets(live, step)
        theta, reached, tau = self.refit(self._rival_starts(live, target), live, target * side)
        at = np.where(np.isfinite(tau), reached * side, target)
        endless = self._has_no_end(live, at, tau) & np.isinf(self.bound[live])
        self._record(live, at, tau, theta)
        self.limits[live] = np.where(endless, np.inf, self._limits_reached(live, at, tau))

    def look_again(self, second_look: Refit, looked: Array) -> None:
        """Reopen the profiles on which a better optimum lies just past the limit found."""
        asked = np.flatnonzero(
            (self.limits < self.bound) & ~looked & (self.looks < _MOST_SECOND_LOOKS)
        )
        looked[:] = True
        if not asked.size:
            return
        at, side = self.limits[asked], self.rays.side[asked]
        at = at + 1e-6 * (at - self.origin[asked])
        theta, _, tau = second_look(self.inner.theta[None, asked], asked, at * side)
        better = tau < self.rays.critical[asked] * (1 - max(self.tolerance, 2e-4))
        again = asked[better]
        for points in (self.inner, self.latest):
            points.put(again, at[better], tau[better], theta[better])
        for points in (self.behind, self.last):
            points.put(again, self.origin[again], 0 * at[better], theta[better])
        self.outer.at[again], self.limits[again], self.straight[again] = np.inf, np.nan, False
        self.looks[again] += 1
        looked[again] = False


def find_limits(
    rays: Rays, refit: Refit, tolerance: float, second_look: Refit | None = None
) -> Array:
    """Where each profile reaches its critical value: a number, the bound, or an infinity.

    `tolerance` is relative to the critical value. A profile follows one optimum, and `second_look`
    searches for another where it ends.
    """
    walk, looked = _Walk(rays, refit, tolerance), np.zeros(len(rays.side), dtype=bool)
    for step in range(_MOST_STEPS):
        if second_look is not None and not np.isnan(walk.limits).any():
            walk.look_again(second_look, looked)
        live = np.flatnonzero(np.isnan(walk.limits))
        if not live.size:
            break
        walk.advance(live, step)
    unfinished = np.where(np.isfinite(walk.outer.at), walk.inner.at, walk.bound)
    return np.where(np.isnan(walk.limits), unfinished, walk.limits) * rays.side
