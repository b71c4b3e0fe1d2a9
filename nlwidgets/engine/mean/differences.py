"""Slopes by finite differences, with steps that are fitted to the curve.

A central difference with step h errs by about (h/L)**2, where L is the distance over which the
parameter bends the curve, plus noise/h. The second difference over the first measures both, so a
step is changed until that ratio is small (Gill, Murray and Wright 1981, section 8.6). The noise of
a curve that is computed to a tolerance comes from its fourth differences (Moré and Wild 2011).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array

#: From parameters (count, 1 or points, p) and the member that each is for, to (count, points).
Curves = Callable[[Array, Array], Array]

_EPS = np.finfo(float).eps
_TRIES = 4
#: With a larger ratio, a step has gone over a corner or out of the parameter's reach.
_WORST_RATIO = 0.1


def _largest(values: Array) -> Array:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


def noise_of(curves: Array) -> float:
    """Relative to the curve's size, from five curves at even and tiny steps of the parameters."""
    fourth = _largest(np.diff(curves, 4, axis=0)[0]) / 8
    return float(np.clip(np.nan_to_num(fourth / _largest(curves[0])), _EPS, 1e-5))


@dataclass
class Differences:
    """For one batch, whose members keep the steps that suited them last."""

    curves: Curves
    noise: float
    #: (members, slopes): by how much the usual step has been multiplied.
    factors: Array

    def slopes(
        self, theta: Array, value: Array, which: Array, sizes: Array, is_fine: Array
    ) -> Array:
        """(slopes, members, points), for the parameters `which`, of sizes (members, k, slopes).

        Members that are not `is_fine` get forward differences, at half the cost.
        """
        slopes = np.zeros((len(which), *value.shape))
        own, members = np.nonzero(np.isfinite(value).any(axis=1) & np.ones((len(which), 1), bool))
        usual = sizes[members, :, own] * self.factors[members, own, None]

        def moved(jobs: Array, steps: Array) -> tuple[Array, Array]:
            """The change in the curve, and the step as it was rounded."""
            there, each, at = theta[members[jobs]], np.arange(len(jobs)), which[own[jobs]]
            before = there[each, :, at]
            there[each, :, at] = after = before + steps
            return self.curves(there, members[jobs]) - value[members[jobs]], after - before

        left = is_fine[members]
        if (jobs := np.flatnonzero(~left)).size:
            rise, step = moved(jobs, usual[jobs] * max(3 * self.noise**0.5, 2e-7))
            slopes[own[jobs], members[jobs]] = rise / step
            left[jobs] = np.isnan(rise).all(axis=1)
        if (jobs := np.flatnonzero(left)).size:
            least = 4 * self.noise * _largest(value)[members[jobs]]
            found, factors = self._central(moved, jobs, usual[jobs], least)
            slopes[own[jobs], members[jobs]] = found
            self.factors[members[jobs], own[jobs]] *= factors
        return slopes

    def _central(
        self,
        moved: Callable[[Array, Array], tuple[Array, Array]],
        jobs: Array,
        sizes: Array,
        least: Array,
    ) -> tuple[Array, Array]:
        """The slopes, and the factors on their steps. Changes below `least` are noise."""
        share = max(self.noise ** (1 / 3), 2e-5)
        enough, faint = max(6 * share, 1e-3), 30 * share**1.5
        live, factor = np.arange(len(jobs)), np.ones(len(jobs))
        short, long = np.zeros(len(jobs)), np.full(len(jobs), np.inf)
        for attempt in range(_TRIES):
            steps = sizes[live] * (share * factor[live, None])
            rises, taken = moved(np.tile(jobs[live], 2), np.concatenate([steps, -steps]))
            up, down, ahead, back = *np.split(rises, 2), *np.split(taken, 2)
            slope = (up - down) / (ahead - back)
            first, second = _largest(up - down) / 2, _largest(up + down)
            ratio, blur = (second + least[live]) / first, least[live] / first
            if (is_cut := np.isfinite(up) != np.isfinite(down)).any():
                # At the edge of the domain only one side is left, which needs a shorter step.
                slope = np.where(is_cut, np.where(np.isfinite(up), up / ahead, down / back), slope)
                cut = is_cut.any(axis=1)
                ratio[cut], blur[cut] = _WORST_RATIO / 2 * factor[live][cut] ** 0.5, 0.0
            is_good = (ratio < enough) & (blur < faint)
            if not attempt:
                best, lowest, kept = slope, np.fmin(ratio, _WORST_RATIO), factor.copy()
                if is_good.all():
                    break
            else:
                won = live[is_better := is_good | (ratio < lowest[live])]
                best[won], lowest[won], kept[won] = slope[is_better], ratio[is_better], factor[won]
            # A shorter step that is no straighter has met noise, and a longer one is due.
            is_noisy = (factor[live] < 1) & ~is_better if attempt else False
            is_short = is_noisy | (second <= 3 * least[live]) & ~(blur < faint)
            long[live] = np.where(is_noisy, np.inf, np.where(is_short, long[live], factor[live]))
            short[live] = np.where(is_short, np.maximum(factor[live], is_noisy), short[live])
            grown = short[live] * np.where(is_noisy, 20, np.fmin(30 * blur / faint, 1e4))
            shrunk = factor[live] * np.fmax(0.2 * enough / ratio, 1e-3)
            between = np.sqrt(short[live] * long[live])
            factor[live] = np.where(
                np.isinf(long[live]), grown, np.where(short[live] > 0, between, shrunk)
            )
            # A parameter with no effect at all may be too near zero, but is not sought for ever.
            if not (live := live[~is_good & ((first > 0) | (attempt < 2))]).size:
                break
        return best, kept
