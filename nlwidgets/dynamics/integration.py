"""Integrating many series of one system by LSODA, which turns to a stiff method where it must
(Petzold 1983).

Many series are stacked into one banded system, with NumPy for their rates. A few go one by one, on
plain floats. A series that blows up, stalls or becomes undefined is frozen there, so that it holds
up no other, and is NaN from then on. Where the series of a stack switch at different times, each
runs on a clock of its own, so that all reach their switches together.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from threading import RLock
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.dynamics.equations import Integrand
from nlwidgets.dynamics.linear import as_linear
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.progress import checkpoint


@dataclass(frozen=True)
class Accuracy:
    relative: float
    #: Below this share of its usual size, a state's error is no longer relative.
    floor: float
    #: A state that has grown by this factor has blown up.
    growth: float
    #: Of the rates: so many before it has gone anywhere, and eight times as many by the end.
    first_calls: int
    #: Unlike series gain nothing from a stack, in which all take the steps that any needs.
    fewest_stacked: float


EXACT = Accuracy(1e-9, 1e-4, 1e40, 6_000, 14)
#: For a search, most of whose trials are thrown away.
ROUGH = Accuracy(1e-4, 1e-2, 1e14, 600, np.inf)

_LOOSER_FOR_SENSITIVITIES = 300
_LOOK_EVERY = 127
#: So that no pulse in a rate that follows x is stepped over.
_FEWEST_FORCED_STEPS = 60
#: At a switch itself, a comparison may already be on its other side.
_INSIDE = 1e-12
#: Before SciPy 1.17, LSODA keeps its state in one place for all threads.
_one_at_a_time = RLock()


class _Abandoned(Exception):
    """A stack has had its share of calls."""


class _Clocks:
    """Each series' own time, from `begin` to `end`, as the stack's passes over a `stretch`."""

    def __init__(self, begin: Array, end: Array, stretch: Array) -> None:
        self._begin, self._first = begin, stretch[0]
        self.pace = (end - begin) / (stretch[1] - stretch[0])
        margin = _INSIDE * np.abs(stretch).max()
        self._low, self._high = np.minimum(begin, end) + margin, np.maximum(begin, end) - margin

    def at(self, t: float) -> Array:
        own = self._begin + self.pace * (t - self._first)
        return np.minimum(np.maximum(own, self._low), self._high)

    def paced(self, rates: Array) -> Array:
        """Of rates (..., series). A clock that stands still may show a time that has no rate."""
        return np.where(self.pace > 0, rates * self.pace, 0.0)


class _Run:
    """Some series in one direction. `constants` is (k, series), and `times` begin with 0."""

    def __init__(
        self, integrand: Integrand, constants: Array, times: Array, accuracy: Accuracy
    ) -> None:
        self.integrand, self.constants, self.accuracy = integrand, constants, accuracy
        self.count, self.width = constants.shape[1], integrand.size * integrand.blocks
        self.times, self.way = times, np.sign(times[-1])
        #: How far from the origin each series was frozen.
        self.ends = np.full(self.count, np.inf)
        self.calls, self._last_look = 0, np.nan
        self._frozen: Array | None = None
        self._clocks: _Clocks | None = None
        self._allowed = accuracy.first_calls + len(times)

    @cached_property
    def _on_arrays(self) -> Callable[[Array, Array | float], list[Array]]:
        return self.integrand.on_arrays(self.constants)

    def _freeze(self, which: Array, t: float) -> None:
        self.ends[which & np.isinf(self.ends)] = abs(t)
        self._frozen = np.flatnonzero(np.isfinite(self.ends))

    def _stacked_rates(self, y: Array, t: float) -> Array:
        if self._frozen is not None and len(self._frozen) == self.count:
            return np.zeros(len(y))
        rates, clocks = np.empty((self.width, self.count)), self._clocks
        states = y.reshape(self.count, -1).T.copy()
        for at, rate in enumerate(self._on_arrays(states, clocks.at(t) if clocks else t)):
            rates[at] = rate
        rates = clocks.paced(rates) if clocks else rates
        if self._frozen is not None:
            rates[:, self._frozen] = 0.0
        if not np.isfinite(rates.sum()):
            self._freeze(~np.isfinite(rates.sum(axis=0)), t)
            rates[:, self._frozen] = 0.0
        return rates.T.ravel()

    def _look(self, y: Array, t: float) -> None:
        checkpoint()
        states = np.abs(y.reshape(self.count, -1)[:, : self.integrand.size])
        is_lost = ~(states.max(axis=1) < self._largest)
        is_stalled = abs(t - self._last_look) < 1e-9 * abs(t)
        self._last_look = t
        is_stalled |= self.calls > self._allowed * (1 + 7 * t / self.times[-1])
        if self.count > 1 and is_stalled:
            raise _Abandoned
        if is_lost.any() or is_stalled:
            self._freeze(is_lost | (self.count == 1), t)

    def _rates(self) -> Callable[[Array, float], Any]:
        try:
            on_floats = self.count == 1 and self.integrand.on_floats(self.constants[:, 0].tolist())
        except (ArithmeticError, ValueError):
            on_floats = False

        def rates(y: Array, t: float) -> Any:
            self.calls = calls = self.calls + 1
            if not calls & _LOOK_EVERY:
                self._look(y, t)
            if on_floats and self._frozen is None:
                try:
                    return on_floats(y.tolist(), t)
                except (ArithmeticError, ValueError):
                    pass
            return self._stacked_rates(y, t)

        return rates

    def _bands(self, y: Array, t: float) -> Array:
        """Every block has the Jacobian of the states; their coupling only slows Newton's method."""
        size, (places, make) = self.integrand.size, self.integrand.jacobian
        bands = np.zeros((2 * size - 1, self.count, 1, size))
        states, clocks = y.reshape(self.count, -1).T[:size], self._clocks
        entries = make(self.constants)(states, clocks.at(t) if clocks else t)
        for (row, column), entry in zip(places, entries, strict=True):
            bands[row - column + size - 1, :, 0, column] = clocks.paced(entry) if clocks else entry
        bands[:, np.isfinite(self.ends)] = 0.0
        return np.nan_to_num(bands).repeat(self.integrand.blocks, axis=2).reshape(len(bands), -1)

    def _usual_sizes(self, start: Array, switches: Array) -> Array:
        """(series, states): the initial value, or for one of zero, the least that is to hand."""
        given = np.abs(start[:, : self.integrand.size])
        if given.all():
            return given
        times, gains, last = [0.0], np.zeros(given.shape), self.times[-1]
        if self.integrand.equations.is_forced:
            knots = self._knots(switches, 0.0, last)
            times = [*np.linspace(0, last, 9), *(knots[1:] + knots[:-1]) / 2]
        for t in times:
            for gain, rate in zip(gains.T, self._on_arrays(start.T, t), strict=False):
                np.fmax(gain, np.abs(rate * last), out=gain)
        given, gains = (np.where(one > 0, one, np.inf) for one in (given, gains))
        least = np.minimum(gains, given.min(axis=1, keepdims=True))
        least = np.where(np.isinf(least), gains.min(axis=1, keepdims=True), least)
        return np.where(np.isfinite(given), given, np.where(np.isinf(least), 1e-6, least))

    def _tolerances(self, moved: Array) -> dict[str, Any]:
        """A sensitivity is as large as its state over its parameter."""
        accuracy, shape = self.accuracy, (self.count, self.integrand.blocks, self.integrand.size)
        relative, absolute = np.empty(shape), np.empty(shape)
        relative[:, 0], absolute[:, 0] = 1.0, accuracy.floor
        relative[:, 1:] = _LOOSER_FOR_SENSITIVITIES
        absolute[:, 1:] = (_LOOSER_FOR_SENSITIVITIES / np.abs(moved.T).clip(1e-150))[..., None]
        absolute *= self._sizes[:, None] * accuracy.relative
        return {"rtol": relative.ravel() * accuracy.relative, "atol": absolute.ravel() + 1e-300}

    def _between(self, start: Array, times: Array, options: dict[str, Any]) -> Array:
        """(times, all the series' values), over a stretch in which no rate jumps."""
        from scipy.integrate import odeint

        rates = inside = self._rates()
        if self.integrand.equations.switch_times:
            margin = _INSIDE * np.abs(times).max()
            low, high = float(times.min() + margin), float(times.max() - margin)

            def inside(y: Array, t: float, /) -> Any:
                return rates(y, min(max(t, low), high))

        band = self.integrand.size - 1
        with _one_at_a_time, warnings.catch_warnings(action="ignore"):
            found, log = odeint(
                inside,
                start,
                times,
                Dfun=self._bands,
                ml=band,
                mu=band,
                full_output=True,
                **options,
            )
        if not log["message"].startswith("Integration successful"):
            if self.count > 1:
                raise _Abandoned
            reached = self.way * log["tcur"] >= np.abs(times[1:])
            self._freeze(np.ones(1, bool), times[np.argmin(reached)])
        return found

    def _knots(self, switches: Array, first: float, last: float) -> Array:
        """(knots, series): the ends of a stretch, with each series' switches in order between."""
        ends = np.broadcast_to([[first], [last]], (2, self.count))
        inner = np.fmin(np.fmax(self.way * switches.T, self.way * first), self.way * last)
        return np.vstack([ends[:1], self.way * np.sort(inner, axis=0), ends[1:]])

    def _edges(self, switches: Array) -> Array:
        """Where the stack stops: at a switch that all share, and at the times around any other."""
        times, switches = self.way * self.times, self.way * switches
        is_met = (switches > 0) & (switches < times[-1])
        is_shared = (switches == switches[0]).all(axis=0)
        after = np.searchsorted(times, switches[is_met & ~is_shared])
        stops = [times[[0, -1]], switches[is_met & is_shared], times[after - 1], times[after]]
        return self.way * np.unique(np.concatenate(stops))

    def _over(self, start: Array, times: Array, switches: Array, options: dict[str, Any]) -> Array:
        """As `_between`, from one edge to the next."""
        knots = self._knots(switches, times[0], times[-1]) if self.count > 1 else times[:0]
        if not ((knots != times[0]) & (knots != times[-1])).any():
            return self._between(start, times, options)
        now = start
        for begin, end in pairwise(knots):
            if (begin != end).any():
                self._clocks = _Clocks(begin, end, times)
                now = limit_slopes(self._between(now, times, options)[-1])
        self._clocks = None
        return np.array([start, now])

    def solve(self, start: Array, switches: Array, moved: Array) -> Array:
        """(times, series, width). `moved` holds the parameters that have sensitivities."""
        times, way = self.times, self.way
        if not np.isfinite(start.sum()):
            self._freeze(~np.isfinite(start.sum(axis=1)), 0.0)
            start = np.where(np.isfinite(start), start, 0.0)
        edges = self._edges(switches) if switches.size else times[[0, -1]]
        self._sizes = self._usual_sizes(start, switches)
        self._largest = self.accuracy.growth * self._sizes.max(axis=1)
        options = {**self._tolerances(moved), "mxstep": 10 * self._allowed}
        if self.integrand.equations.is_forced:
            options["hmax"] = abs(times[-1]) / _FEWEST_FORCED_STEPS
        found, now = np.empty((len(times), start.size)), start.ravel()
        for first, last in pairwise(edges):
            # LSODA refuses a first time that it cannot tell from its start.
            ahead = way * (times - first) > 1e-13 * abs(first)
            found[~ahead & (way * (times - first) >= 0)] = now
            if abs(last - first) > 1e-13 * abs(first):
                own = ahead & (way * times < way * last)
                stretch = np.concatenate([[first], times[own], [last]])
                part = self._over(now, stretch, switches, options)
                found[own], now = part[1:-1], limit_slopes(part[-1])
        found[-1] = now
        solved = found.reshape(len(times), self.count, -1)
        if self._frozen is not None:
            solved[np.abs(times)[:, None] > self.ends] = np.nan
        return solved


def integrate(
    integrand: Integrand, constants: Array, moved: Array, times: Array, accuracy: Accuracy
) -> Array:
    """(times, series, width), at distinct rising times on either side of the origin."""
    equations, width = integrand.equations, integrand.size * integrand.blocks
    columns = dict(zip(equations.covariates, constants, strict=False))
    values = dict(zip(equations.parameters, constants[len(columns) :], strict=True))
    outputs = integrand.starts(columns, values)
    known = np.empty((constants.shape[1], len(outputs)))
    for at, output in enumerate(outputs):
        known[:, at] = output
    start, switches = known[:, :width], known[:, width:]
    limit_slopes(start[:, integrand.size :])
    if linear := as_linear(integrand):
        found, is_solved = linear.solve(columns, values, start, times)
        left = np.flatnonzero(~is_solved)
    else:
        found, left = np.empty((len(times), *start.shape)), np.arange(len(start))
        found[times == 0] = start

    def run(some: Array, side: Array) -> None:
        own = _Run(integrand, constants[:, some], np.append(0.0, times[side]), accuracy)
        found[side[:, None], some] = own.solve(start[some], switches[some], moved[:, some])[1:]

    for side in (np.flatnonzero(times > 0), np.flatnonzero(times < 0)[::-1]):
        if not side.size:
            continue
        if len(left) >= accuracy.fewest_stacked:
            with suppress(_Abandoned):
                run(left, side)
                continue
        for one in left[:, None]:
            checkpoint()
            run(one, side)
    return found
