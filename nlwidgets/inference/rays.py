"""Following many profiles outward at once, each until the fit has worsened by a set amount.

Along a profile, tau is the root of the rise in the criterion, in units of the dispersion (Bates and
Watts 1988, section 6.1). It is a straight line for a linear model, so secant steps find where it
reaches the critical value. A profile that levels off below that value has no limit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array

_MOST_STEPS = 70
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
    """Carry the coefficients on in a straight line, along a power law, and not at all."""
    at, _, theta = inner.of(live)
    other_at, _, other_theta = other.of(live)
    straight = theta + ((target - at) / (other_at - at))[:, None] * (other_theta - theta)
    power = theta * (other_theta / theta) ** (np.log(target / at) / np.log(other_at / at))[:, None]
    straight = np.where(np.isfinite(straight), straight, theta)
    return np.stack([straight, np.where(np.isfinite(power), power, straight), theta])


def find_limits(rays: Rays, refit: Refit, tolerance: float) -> Array:
    """Where each profile reaches its critical value: a number, the bound, or an infinity.

    `tolerance` is relative to the critical value.
    """
    side, critical, count = rays.side, rays.critical, len(rays.side)
    origin, bound = rays.estimate * side, rays.bound * side
    size = np.where(origin != 0, np.abs(origin), 1.0)
    reach = np.where(np.isfinite(rays.reach) & (rays.reach > 0), rays.reach, size / 4)
    inner = _Points(origin, np.zeros(count), rays.theta)
    # The Wald line stands in for an earlier point, and gives the first secant its slope.
    behind = _Points(origin - reach, -critical, rays.theta - rays.trend * (side * reach)[:, None])
    outer = _Points(np.full(count, np.inf), np.full(count, np.inf), rays.theta)
    last = _Points(behind.at, behind.tau, rays.theta)
    latest = _Points(origin, np.zeros(count), rays.theta)
    straight, level = np.zeros(count, dtype=bool), np.zeros(count)
    rose = np.full(count, np.inf)
    limits = np.where(origin >= bound, bound, np.nan)

    def secant(live: Array) -> Array:
        run, rise = latest.at[live] - last.at[live], latest.tau[live] - last.tau[live]
        return latest.at[live] + (critical[live] - latest.tau[live]) * run / rise

    for step in range(_MOST_STEPS):
        live = np.flatnonzero(np.isnan(limits))
        if not live.size:
            break
        low, high, target = inner.at[live], outer.at[live], secant(live)
        bracketed = np.isfinite(high)
        far = low + np.maximum((_STRIDE - 1) * (low - origin[live]), np.fmin(reach, 3 * size)[live])
        far = np.where(straight[live], np.maximum(far, origin[live] + 2 * reach[live]), far)
        onward = np.where(target > low, np.minimum(target, far), far)
        # Some profiles rise by the decade, as that of a in a*exp(b*year) does: lengthen the stride.
        stride = np.abs(low / behind.at[live]) ** 2
        decades = ~straight[live] & (low / behind.at[live] > 0) & (step > 1)
        onward = np.where(
            decades & (low > 0) & (stride > 16), low * np.minimum(stride, 1e3 ** (step - 1)), onward
        )
        # Zero may be a wall with another branch of the curve beyond, so cross it only in a line.
        wall = (low < -(_VAST**-1) * size[live]) & ~straight[live]
        nearer = low * np.where(decades, np.minimum(stride, 0.1), 0.1)
        onward = np.where(wall, np.where(onward > low / 10, nearer, onward), onward)
        onward = np.where(wall & decades & (stride < 0.02), nearer, onward)
        # A strict bound cannot be reached, so the limit is the bound if the profile gets that near.
        onward = np.minimum(onward, np.fmin(bound[live] - (bound[live] - low) / 30, bound[live]))
        middle = np.where(
            np.sign(low) == np.sign(high),
            np.sign(low) * np.sqrt(np.abs(low)) * np.sqrt(np.abs(high)),
            (low + high) / 2,
        )
        trusted = (target > low) & (target < high) & ((step < 8) | (step % 3 > 0))
        target = np.where(bracketed, np.where(trusted, target, middle), onward)

        # A short step along a straight profile is safe from the nearest point alone.
        if (straight[live] & (np.abs(latest.tau[live] / critical[live] - 1) < 0.2)).all():
            starts = _starts(latest, last, live, target)[:1]
        else:
            starts = _starts(inner, behind, live, target)
            between = bracketed & np.isfinite(outer.tau[live])
            starts[0, between] = _starts(inner, outer, live[between], target[between])[0]
        theta, reached, tau = refit(starts, live, target * side[live])
        at = np.where(np.isfinite(tau), reached * side[live], target)

        slope = (inner.tau[live] - behind.tau[live]) / (low - behind.at[live])
        gained = tau - inner.tau[live]
        straight[live] = np.abs(gained - slope * (at - low)) < 0.3 * gained
        last.put(live, *latest.of(live))
        latest.put(live, at, tau, theta)
        inside = tau < critical[live]
        behind.put(live[inside], *inner.of(live[inside]))
        inner.put(live[inside], at[inside], tau[inside], theta[inside])
        outer.put(live[~inside], at[~inside], tau[~inside], theta[~inside])

        low, high, gone = inner.at[live], outer.at[live], at - origin[live]
        flat = inside & ~bracketed & ~straight[live] & (gone > 0.9 * size[live])
        flat &= (gained < 0.01 * (critical[live] - tau)) & (gained <= 1.2 * rose[live] + 1e-6)
        rose[live] = np.where(inside, np.abs(gained), rose[live])
        # On a profile that has levelled off, a sudden jump is only the arithmetic giving out.
        broke = ~inside & (level[live] > 0)
        level[live] = np.where(flat, level[live] + 1, 0)
        endless = (
            ((level[live] >= 2) & (gone > 30 * size[live]))
            | broke
            | (inside & (gone > _VAST * size[live]))
        )
        limits[live[endless & np.isinf(bound[live])]] = np.inf
        at_bound = inside & (bound[live] - low <= 1e-7 * (bound[live] - origin[live]))
        at_bound &= np.isfinite(bound[live])
        limits[live[at_bound]] = bound[live[at_bound]]
        closed = high - low <= 1e-7 * np.minimum(np.abs(low), gone)
        closed |= np.isfinite(high) & (high >= 0) & (np.abs(low) < 1e-12 * size[live]) & (low < 0)
        closed &= np.isnan(limits[live])
        # A jump is the edge of the curve's domain, unless the solver merely lost its way out there.
        retry = closed & np.isfinite(outer.tau[live]) & inside & (step < _MOST_STEPS - 30)
        outer.at[live[retry]] = np.inf
        limits[live[closed & ~retry]] = low[closed & ~retry]
        near = np.abs(tau - critical[live]) < tolerance * critical[live]
        near &= ~np.isinf(limits[live])
        refined = secant(live)
        limits[live[near]] = np.where((refined >= low) & (refined <= high), refined, at)[near]
    unfinished = np.where(np.isfinite(outer.at), inner.at, bound)
    return np.where(np.isnan(limits), unfinished, limits) * side
