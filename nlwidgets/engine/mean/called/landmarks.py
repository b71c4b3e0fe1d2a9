"""The places, peaks and waves of a function, read off its values as a formula's are off its tree.

Parameters are places on x if moving them all moves the curve bodily: df/dx + sum(df/dplace) = 0,
but for what the other parameters can make up. One sets a wave if the zeros of its own slope draw
together in proportion to it, or to its reciprocal.
"""

import math
from collections.abc import Container, Mapping
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import WANTED, BalancePoint
from nlwidgets.engine.mean.called.probing import Probe
from nlwidgets.formula.algebra import div, mul, sub
from nlwidgets.formula.features import Features
from nlwidgets.formula.tree import ONE, Node, num, param, var

_DENSE = 400
_USUAL_FACTORS = np.array([1, 2, math.pi, 2 * math.pi, 4 * math.pi])


def turns_of(curves: Array) -> Array:
    """How often each changes direction."""
    rises = np.diff(curves, axis=-1)
    is_felt = np.abs(rises) > 1e-6 * np.fmax.reduce(np.abs(rises), -1, keepdims=True, initial=0)
    latest = np.maximum.accumulate(np.where(is_felt, np.arange(rises.shape[-1]), 0), axis=-1)
    ways = np.take_along_axis(np.sign(rises) * is_felt, latest, -1)
    return np.count_nonzero(ways[..., 1:] * ways[..., :-1] < 0, axis=-1)


class Landmarks:
    def __init__(self, probe: Probe, variables: tuple[str, ...], wavy: Mapping[int, Array]) -> None:
        """`wavy` has, for each surveyed parameter, values of all at which the curve turns often."""
        self._probe, self._variables, self._wavy = probe, variables, wavy

    @cached_property
    def _shaping(self) -> list[int]:
        probe = self._probe
        linear = probe.linear_among(probe.names) if self._wavy else ()
        return [at for at, n in enumerate(probe.names) if probe.prior.free[at] and n not in linear]

    @cached_property
    def _turns(self) -> int:
        curve = self._probe.curve[np.argsort(self._probe.xs[0], kind="stable")]
        rises = curve[1:] - curve[:-1]
        return int(turns_of(curve)) if (rises > 0).any() and (rises < 0).any() else 0

    @cached_property
    @np.errstate(all="ignore")
    def _places(self) -> dict[str, str]:
        """Each place, with its variable."""
        probe = self._probe
        if not self._shaping or not probe.caller.is_pointwise:
            return {}
        free, share = np.flatnonzero(probe.prior.free), max(3 * probe.noise**0.5, 2e-7)
        steps = share * probe.sizes(probe.base[None, None])[0, 0]
        slopes = (probe.curves((probe.base + np.diag(steps))[free]) - probe.curve).T / steps[free]
        found: dict[str, str] = {}
        for at, name in enumerate(self._variables):
            xs, step = list(probe.xs), share * np.ptp(probe.xs[at])
            xs[at] = xs[at] + step
            along = (probe.caller.one_by_one(probe.base[None], xs)[0] - probe.curve) / step
            rows = np.isfinite(along + slopes.sum(axis=1))
            if not along[rows].any():
                continue
            sizes = np.abs(slopes[rows]).max(axis=0) + 1e-300
            shares = np.linalg.lstsq(slopes[rows] / sizes, -along[rows], rcond=1e-7)[0] / sizes
            if np.abs(slopes[rows] @ shares + along[rows]).max() < 0.01 * np.abs(along[rows]).max():
                moved = free[np.abs(shares - 1) < 0.01]
                found |= {probe.names[one]: name for one in moved if one in self._shaping}
        return found

    def places_on(self, x: str) -> frozenset[str]:
        return frozenset(name for name, own in self._places.items() if own == x)

    def _frequency(self, theta: Array, at: int, x: Array) -> float:
        """In radians per unit of x, of the wave in this parameter's slope. NaN if it has none."""
        both = np.array([theta, theta])
        both[1, at] *= 1 + max(10 * self._probe.noise**0.5, 1e-6)
        (slope,) = np.diff(self._probe.caller.one_by_one(both, [x]), axis=0)
        (before,) = np.nonzero(slope[:-1] * slope[1:] < 0)
        zeros = x[before] - slope[before] * (x[1] - x[0]) / (slope[before + 1] - slope[before])
        if not 3 <= len(zeros) < len(x) / 3:
            return math.nan
        return math.pi / float(np.median(np.diff(zeros)))

    @cached_property
    @np.errstate(all="ignore")
    def _waves(self) -> dict[str, tuple[float, bool]]:
        """For each that sets a frequency: the factor on it, and whether it is a period."""
        probe, found = self._probe, dict[str, tuple[float, bool]]()
        if not self._wavy and self._turns < 4:
            return found
        wavy = self._wavy or dict.fromkeys(self._shaping, probe.base[None])
        wavy = {at: theta[theta[:, at] > 0] for at, theta in wavy.items() if at in self._shaping}
        if len(probe.xs) > 1 or not any(map(len, wavy.values())) or not probe.caller.is_pointwise:
            return found
        x = np.linspace(probe.xs[0].min(), probe.xs[0].max(), max(_DENSE, 4 * len(probe.curve)))
        span = x[-1] - x[0]
        for at, theta in wavy.items():
            # Another wave may be what turns, so some usual periods and frequencies are tried too.
            usual = np.where(np.arange(theta.shape[1]) == at, [[span / 5], [12 / span]], probe.base)
            for own in [theta[0], theta[-1], *usual] if len(theta) else ():
                if law := self._law(own, at, x):
                    found[probe.names[at]] = law
                    break
        return found

    def _law(self, theta: Array, at: int, x: Array) -> tuple[float, bool] | None:
        if math.isnan(first := self._frequency(theta, at, x)):
            return None
        gain = self._frequency(np.where(np.arange(len(theta)) == at, 1.5 * theta, theta), at, x)
        for is_period in (False, True):
            if abs(gain / first * (1.5 if is_period else 1 / 1.5) - 1) < 0.08:
                factor = first * theta[at] if is_period else first / theta[at]
                usual = _USUAL_FACTORS[np.abs(_USUAL_FACTORS / factor - 1) < 0.08]
                return float([*usual, factor][0]), is_period
        return None

    def _rate(self, name: str) -> Node:
        factor, is_period = self._waves[name]
        return (div if is_period else mul)(num(factor), param(name))

    def sites(self, name: str) -> tuple[BalancePoint, ...]:
        x = var(self._variables[0])
        if name in self._waves:
            factor, is_period = self._waves[name]
            turned = mul(num(factor), x)
            inverse = div(turned, WANTED) if is_period else div(WANTED, turned)
            return (BalancePoint("wave", ONE, inverse, mul(self._rate(name), x)),) * 2
        return (BalancePoint("meet", var(self._places[name])),) if name in self._places else ()

    def features(self, held: Container[str]) -> Features:
        x, probe = var(self._variables[0]), self._probe
        phases = tuple(mul(self._rate(name), x) for name in self._waves if name not in held)
        centres: tuple[Node, ...] = ()
        if len(self._variables) == 1 and not phases and self._shaping and self._turns:
            order = np.argsort(probe.xs[0], kind="stable")
            # A sum of exponentials turns too, but none of its terms does.
            if not self._wavy or turns_of(probe.terms()[:, order]).any():
                places = [param(n) for n in (self._places if self._wavy else ()) if n not in held]
                shaping = [param(n) for at in self._shaping if (n := probe.names[at]) not in held]
                centres = tuple(sub(x, place) for place in places or shaping[:1])
        return Features((), (), phases, centres)

    @cached_property
    @np.errstate(all="ignore")
    def _shifts(self) -> list[tuple[str, Node, str]]:
        """Parameters that bring the curve back as it was after a whole turn."""
        probe, shifts = self._probe, []
        for at in self._shaping if self._waves else ():
            rates = [(ONE, 1.0)]
            for name, (factor, is_period) in self._waves.items():
                value = probe.base[probe.names.index(name)]
                rates.append((self._rate(name), factor / value if is_period else factor * value))
            theta = np.tile(probe.base, (len(rates) + 1, 1))
            theta[:, at] += [1.0, *(2 * math.pi / rate for _, rate in rates)]
            moved, *gaps = np.abs(probe.curves(theta) - probe.curve).max(axis=1)
            whole = [tree for (tree, _), gap in zip(rates, gaps, strict=True) if gap < 1e-7 * moved]
            if probe.names[at] not in self._waves:
                shifts += [(probe.names[at], tree, self._variables[0]) for tree in whole[:1]]
        return shifts

    def phase_shifts(self, held: Container[str]) -> list[tuple[str, Node, str]]:
        return [one for one in self._shifts if not any(n in held for n in (one[0], *one[1].params))]
