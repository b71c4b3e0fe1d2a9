"""Integrating many series of one system by LSODA, which turns to a stiff method where it must
(Petzold 1983).

Many series are stacked into one banded system, with NumPy for their rates. A few go one by one, on
plain floats. A series that blows up, stalls or becomes undefined is frozen there, so that it holds
up no other, and is NaN from then on.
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
#: Before SciPy 1.17, LSODA keeps its state in one place for all threads.
_one_at_a_time = RLock()


class _Abandoned(Exception):
    """A stack has had its share of calls."""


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
        self._allowed = accuracy.first_calls + len(times)

    @cached_property
    def _on_arrays(self) -> Callable[[Array, float], list[Array]]:
        return self.integrand.on_arrays(self.constants)

    def _freeze(self, which: Array, t: float) -> None:
        self.ends[which & np.isinf(self.ends)] = abs(t)
        self._frozen = np.flatnonzero(np.isfinite(self.ends))

    def _stacked_rates(self, y: Array, t: float) -> Array:
        if self._frozen is not None and len(self._frozen) == self.count:
            return np.zeros(len(y))
        rates = np.empty((self.width, self.count))
        for at, rate in enumerate(self._on_arrays(y.reshape(self.count, -1).T.copy(), t)):
            rates[at] = rate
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
        entries = make(self.constants)(y.reshape(self.count, -1).T[:size], t)
        for (row, column), entry in zip(places, entries, strict=True):
            bands[row - column + size - 1, :, 0, column] = entry
        bands[:, np.isfinite(self.ends)] = 0.0
        return np.nan_to_num(bands).repeat(self.integrand.blocks, axis=2).reshape(len(bands), -1)

    def _usual_sizes(self, start: Array, edges: Array) -> Array:
        """(series, states): the initial value, or for one of zero, the least that is to hand."""
        given = np.abs(start[:, : self.integrand.size])
        if given.all():
            return given
        times, gains = np.zeros(1), np.zeros(given.shape)
        if self.integrand.equations.is_forced:
            times = np.append(np.linspace(0, edges[-1], 9), (edges[1:] + edges[:-1]) / 2)
        for t in times:
            for gain, rate in zip(gains.T, self._on_arrays(start.T, t), strict=False):
                np.fmax(gain, np.abs(rate * edges[-1]), out=gain)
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
            # At a switch itself, a comparison may already be on its other side.
            margin = 1e-12 * np.abs(times).max()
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

    def solve(self, start: Array, switches: Array, moved: Array) -> Array:
        """(times, series, width). `moved` holds the parameters that have sensitivities."""
        times, way = self.times, self.way
        if not np.isfinite(start.sum()):
            self._freeze(~np.isfinite(start.sum(axis=1)), 0.0)
            start = np.where(np.isfinite(start), start, 0.0)
        edges = times[[0, -1]]
        if switches.size:
            stops = way * switches[(way * switches > 0) & (way * switches < way * times[-1])]
            edges = way * np.union1d(way * edges, stops)
        self._sizes = self._usual_sizes(start, edges)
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
                part = self._between(now, np.concatenate([[first], times[own], [last]]), options)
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
        # A stack stops at every switch of every series, so they must be the same.
        if len(left) >= accuracy.fewest_stacked and (switches[left] == switches[left[0]]).all():
            with suppress(_Abandoned):
                run(left, side)
                continue
        for one in left[:, None]:
            checkpoint()
            run(one, side)
    return found
