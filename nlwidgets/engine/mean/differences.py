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
_TRIES = 4
#: With a larger ratio, a step has gone over a corner or out of the parameter's reach.
_WORST_RATIO = 0.1


def _largest(values: Array) -> Array:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


def noise_of(curves: Array) -> float:
    """Relative to the curve's size, from five curves at even and tiny steps of the parameters."""
    fourth = _largest(np.diff(curves, 4, axis=0)[0]) / 8
    return float(np.clip(np.nan_to_num(fourth / _largest(curves[0])), EXACT, 1e-5))


def _rated(up: Array, down: Array, least: Array) -> tuple[Array, Array]:
    """From the changes on either side: the shares of them that are not straight, and are noise."""
    first = _largest(up - down) / 2
    return (_largest(up + down) + least) / first, least / first


class Differences:
    """For one batch, whose members keep the steps that suited them last."""

    def __init__(self, curves: Curves, which: Array, noise: Callable[[bool], float]) -> None:
        """`which` are the parameters to move. `noise(True)` measures what is otherwise assumed."""
        self._curves, self.which, self._noise = curves, which, noise
        #: (slopes, members, 1): by how much the usual step has been multiplied.
        self._factors: Array | None = None

    def _set_shares(self, is_measured: bool) -> None:
        self._level = self._noise(is_measured)
        self._share = max(self._level ** (1 / 3), 1e-5)
        self._enough, self._faint = max(6 * self._share, 2e-4), 30 * self._share**1.5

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
        slopes = np.zeros((len(self.which), *value.shape))
        self._theta, self._value, heights = theta, value, _largest(value)
        if self._factors is None:
            self._factors = np.ones((*slopes.shape[:2], 1))
            self._set_shares(False)
        own, members = np.nonzero(self._factors[..., 0] * ~np.isnan(value).all(axis=1))
        sizes = sizes[members, :, self.which[own]]
        steps = sizes * self._factors[own, members] * self._share
        up, ahead = self._moved(own, members, steps)
        slopes[own, members] = up / ahead
        (fine,) = (is_fine[members] | np.isnan(up).all(axis=1)).nonzero()
        if not fine.size:
            return slopes
        own, members, sizes, up, ahead = (
            own[fine],
            members[fine],
            sizes[fine],
            up[fine],
            ahead[fine],
        )
        down, back = self._moved(own, members, -steps[fine])
        slopes[own, members] = (up - down) / (ahead - back)
        ratio, blur = _rated(up, down, 4 * self._level * heights[members])
        is_good = (ratio < self._enough) & (blur < self._faint)
        is_good &= (np.isfinite(up) == np.isfinite(down)).all(axis=1)
        if not is_good.all():
            own, members, share = own[~is_good], members[~is_good], self._share
            first = tuple(one[~is_good] for one in (up, down, ahead, back))
            self._set_shares(True)
            slopes[own, members], factors = self._adapted(
                own,
                members,
                sizes[~is_good] * self._factors[own, members] * self._share,
                4 * self._level * heights[members],
                first if share == self._share else (),
            )
            self._factors[own, members, 0] *= factors
        return slopes

    def _adapted(
        self, own: Array, members: Array, steps: Array, least: Array, first: tuple[Array, ...]
    ) -> tuple[Array, Array]:
        """The slopes, and the factors on these steps that gave them. `least` is the noise."""
        live, factor = np.arange(len(own)), np.ones(len(own))
        short, long = np.zeros(len(own)), np.full(len(own), np.inf)
        for attempt in range(_TRIES):
            if attempt or not first:
                now = steps[live] * factor[live, None]
                twice = np.tile(live, 2)
                rises, taken = self._moved(own[twice], members[twice], np.concatenate([now, -now]))
                first = *np.split(rises, 2), *np.split(taken, 2)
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
