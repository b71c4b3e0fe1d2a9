"""Slopes by finite differences, with steps that are fitted to the curve.

A central difference with step h errs by about (h/L)**2, where L is the distance over which the
parameter bends the curve, plus noise/h. The second difference over the first measures both, so a
step is changed until that ratio is small (Gill, Murray and Wright 1981, section 8.6). The noise of
a curve that is computed to a tolerance comes from its fourth differences (Moré and Wild 2011).
"""

from collections.abc import Callable

import numpy as np

from nlwidgets.arrays import Array

#: From parameters (count, 1 or points, p) and the member that each is for, to (count, points).
Curves = Callable[[Array, Array], Array]

#: The noise of a curve that is computed as well as doubles allow.
EXACT = float(np.finfo(float).eps)
NOISE_STEP = 1e-6
_TRIES = 4
#: With a larger ratio, a step has gone over a corner or out of the parameter's reach.
_WORST_RATIO = 0.1


def _largest(values: Array) -> Array:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


def noise_of(curves: Array) -> float:
    """Relative to the curve's size, from five curves `NOISE_STEP` apart in the parameters."""
    third, fourth = (_largest(np.diff(curves, order, axis=0)).max() for order in (3, 4))
    # Higher differences of noise grow, and those of a smooth curve shrink.
    level = np.nan_to_num(fourth / 8 / _largest(curves[0])) if fourth > third / 2 else 0.0
    return float(np.clip(level, EXACT, 1e-5))


def _rated(up: Array, down: Array, least: Array) -> tuple[Array, Array]:
    """From the changes on either side: the shares of them that are not straight, and are noise."""
    first = _largest(up - down) / 2
    return (_largest(up + down) + least) / first, least / first


class Differences:
    """For one batch, whose members keep the steps that suited them last."""

    def __init__(self, curves: Curves, which: Array, noise: float, is_rough: bool) -> None:
        """`which` are the parameters to move. If it `is_rough`, slopes need only point the way.

        The `noise` that was seen elsewhere sets only the forward steps, for it may be absent here.
        """
        self._curves, self.which = curves, which
        self._least_rise = 0.0 if is_rough else 1e5 * EXACT
        #: (slopes, members, 1): by how much the usual step has been multiplied.
        self._factors: Array | None = None
        self._set_shares(EXACT)
        self._forward, self._is_measured = min(max(3 * noise**0.5, 2e-7), 1e-3), False

    def _set_shares(self, level: float) -> None:
        self._level, self._share = level, max(level ** (1 / 3), 1e-5)
        self._enough, self._faint = max(6 * self._share, 2e-4), 30 * self._share**1.5
        self._forward = max(3 * level**0.5, 2e-7)

    def _measure_noise(self, member: int) -> None:
        theta, sizes = np.repeat(self._theta[[member]], 4, axis=0), self._sizes
        theta[..., self.which] += NOISE_STEP * np.arange(1, 5)[:, None, None] * sizes[:, member].T
        curves = np.vstack([self._value[member], self._curves(theta, np.full(4, member))])
        self._set_shares(noise_of(curves))
        self._is_measured = True

    def _moved(self, own: Array, members: Array, steps: Array) -> tuple[Array, Array]:
        """The change in the curve for each step, and the step as it was rounded."""
        there, at = self._theta[members], (np.arange(len(own)), slice(None), self.which[own])
        before = there[at]
        there[at] = after = before + steps
        return self._curves(there, members) - self._value[members], after - before

    def slopes(self, theta: Array, value: Array, sizes: Array, is_fine: Array) -> Array:
        """(slopes, members, points), for parameters and their `sizes` (members, 1 or points, p).

        Members that are not `is_fine` get forward differences, at half the cost.
        """
        count, (members, points) = len(self.which), value.shape
        self._theta, self._value, heights = theta, value, _largest(value)
        if self._factors is None:
            self._factors = np.ones((count, members, 1))
        self._sizes = sizes = sizes.transpose(2, 0, 1)[self.which] * self._factors
        is_defined = ~np.isnan(value).all(axis=1)
        slopes, left = (
            np.zeros((count, members, points)),
            (is_fine & is_defined)[None].repeat(count, 0),
        )
        if (rough := np.nonzero(~is_fine & is_defined)[0]).size:
            own, each = np.divmod(np.arange(count * len(rough)), len(rough))
            each = rough[each]
            rises, steps = self._moved(own, each, sizes[own, each] * self._forward)
            slopes[own, each] = rises / steps
            # A change that is lost in rounding, or a step out of the domain, needs more care.
            largest = np.fmax.reduce(np.abs(rises), axis=1)
            left[own, each] = ~(largest >= self._least_rise * heights[each])
        own, each = np.nonzero(left)
        if own.size:
            slopes[own, each] = self._central(own, each, sizes[own, each], heights[each])
        return slopes

    def _central(self, own: Array, members: Array, sizes: Array, heights: Array) -> Array:
        first = self._both_ways(own, members, sizes * self._share)
        up, down, ahead, back = first
        slopes, (ratio, blur) = (
            (up - down) / (ahead - back),
            _rated(up, down, 4 * self._level * heights),
        )
        is_good = (ratio < self._enough) & (blur < self._faint)
        (poor,) = np.nonzero(~is_good | (np.isfinite(up) != np.isfinite(down)).any(axis=1))
        if poor.size and self._factors is not None:
            share = self._share
            if not self._is_measured:
                self._measure_noise(members[poor[0]])
            slopes[poor], factors = self._adapted(
                own[poor],
                members[poor],
                sizes[poor] * self._share,
                4 * self._level * heights[poor],
                tuple(one[poor] for one in first) if share == self._share else (),
            )
            self._factors[own[poor], members[poor], 0] *= factors
        return slopes

    def _both_ways(self, own: Array, members: Array, steps: Array) -> tuple[Array, ...]:
        """The changes for steps ahead and back, and those steps."""
        rises, taken = self._moved(
            *map(np.concatenate, ([own] * 2, [members] * 2, [steps, -steps]))
        )
        return rises[: len(own)], rises[len(own) :], taken[: len(own)], taken[len(own) :]

    def _adapted(
        self, own: Array, members: Array, steps: Array, least: Array, first: tuple[Array, ...]
    ) -> tuple[Array, Array]:
        """The slopes, and the factors on these steps that gave them. `least` is the noise."""
        live, factor = np.arange(len(own)), np.ones(len(own))
        short, long = np.zeros(len(own)), np.full(len(own), np.inf)
        for attempt in range(_TRIES):
            if attempt or not first:
                first = self._both_ways(own[live], members[live], steps[live] * factor[live, None])
            up, down, ahead, back = first
            slope, (ratio, blur) = (up - down) / (ahead - back), _rated(up, down, least[live])
            is_straight = ratio <= 4 * blur
            if (is_cut := np.isfinite(up) != np.isfinite(down)).any():
                # At the edge of the domain only one side is left, which needs a shorter step.
                slope = np.where(is_cut, np.where(np.isfinite(up), up / ahead, down / back), slope)
                cut = is_cut.any(axis=1)
                ratio[cut], blur[cut] = self._enough * 4 * factor[live][cut], 0.0
            is_good = (ratio < self._enough) & (blur < self._faint)
            is_noisy = np.zeros(len(live), dtype=bool)
            if not attempt:
                best, lowest, kept = slope, np.fmin(ratio, _WORST_RATIO), factor.copy()
            else:
                won = live[is_better := is_good | (ratio < lowest[live])]
                best[won], lowest[won], kept[won] = slope[is_better], ratio[is_better], factor[won]
                # A shorter step that is no straighter has met noise, and a longer one is due.
                is_noisy = (factor[live] < 1) & ~is_better
            is_short = is_noisy | ((is_straight | np.isnan(ratio)) & ~(blur < self._faint))
            long[live] = np.where(is_noisy, np.inf, np.where(is_short, long[live], factor[live]))
            short[live] = np.where(is_short, np.maximum(factor[live], is_noisy), short[live])
            grown = short[live] * np.where(is_noisy, 20, np.fmin(30 * blur / self._faint, 1e4))
            shrunk = factor[live] * np.fmax(0.3 * self._enough / ratio, 1e-3)
            between = np.where(short[live] > 0, np.sqrt(short[live] * long[live]), shrunk)
            factor[live] = np.where(np.isinf(long[live]), grown, between)
            # A parameter with no effect at all may be too near zero, but is not sought for ever.
            if not (live := live[~is_good & (np.isfinite(ratio) | (attempt < 2))]).size:
                break
        return best, kept
