"""The values whose true curve passes closest to some marks on the chart, and stays moderate.

This serves a sketch, and the drag of a curve that the browser cannot compute. js/src/wishes.ts
says what the marks of a drag are.
"""

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import UnreadableMessage
from nlwidgets.workbench.curves import Values
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.state import State

#: A weight, and x and y of a point. With a second point, only the rise from there counts.
Mark = tuple[float, ...]
#: By parameter: the value to stay near, the size of a large change, and the cost of one.
Anchors = Mapping[str, tuple[float, float, float]]

_DAMPINGS = (1e-7, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_MOST_STEPS, _STEPS_ON_THE_WAY, _MOST_STAGES = 40, 3, 12


def _stepped(theta: Array, step: Array, room: Array) -> Array:
    """The step added, and as a factor, which suits rates and scales."""
    factors = np.divide(step, theta, out=np.zeros(len(step)), where=theta != 0)
    scaled = np.where(np.abs(factors) < 3, theta * np.exp(factors), theta + step)
    return np.clip([theta + step, np.where(theta == 0, step, scaled)], *room)


class Pulling:
    """Of one response's curve in the handles' group. Only the anchored parameters move."""

    def __init__(self, state: State, source: Source, anchors: Anchors, response: int) -> None:
        self._curves, points = source.curves(state), source.points(state)
        self._lead = self._curves.lead(lead_group(state, source))
        room = self._curves.room(self._lead)
        self._names = [name for name in anchors if name in room]
        if not self._names or not 0 <= response < len(points.responses):
            raise UnreadableMessage
        self._room = np.array([room[name] for name in self._names]).T
        self._first, self._units, self._costs = np.array([anchors[n] for n in self._names]).T
        self._known = self._curves.values_in(self._lead, source.start(state))
        self._x, self._others = state.x, held_predictors(state, source) | points.on(response)
        self._is_log = state.view.log_y
        heights = self._seen(points.y[points.which == response])
        heights = heights[np.isfinite(heights)]
        #: The height of the chart, or nearly.
        self.span = float(np.ptp(heights) if len(heights) else 0) or 1.0

    def _seen(self, heights: Array) -> Array:
        return np.log(np.where(heights > 0, heights, np.nan)) if self._is_log else heights

    def _given(self, theta: Array) -> dict[str, Any]:
        return {**self._known, **dict(zip(self._names, theta.T[..., None], strict=True))}

    def _aim_at(self, marks: Sequence[Mark]) -> None:
        if not marks or any(len(mark) not in (3, 5) for mark in marks):
            raise UnreadableMessage
        x, y = np.concatenate([mark[1:] for mark in marks]).reshape(-1, 2).T
        self._mix, column = np.zeros((len(marks), len(x))), 0
        for row, mark in enumerate(marks):
            count = len(mark) // 2
            self._mix[row, column : column + count] = np.array([1, -1][:count]) * mark[0]
            column += count
        self._mix /= self.span
        self._aims = self._seen(y)
        self._at = self._curves.inputs({self._x: x, **self._others}, np.array(self._lead))

    def _misses(self, theta: Array, heights: Array) -> Array:
        """Those of the marks, then the drift of each parameter. In heights of the chart."""
        misses = np.nan_to_num(self._aims - self._seen(heights), nan=self.span)
        drifts = np.arcsinh(self._first / self._units) - np.arcsinh(theta / self._units)
        return np.concatenate([misses @ self._mix.T, np.nan_to_num(self._costs * drifts)], axis=-1)

    def _step(self, theta: Array) -> tuple[Array, float, float]:
        """The next values, with the misfit before and after."""
        function = self._curves.function
        heights, slopes = function.with_slopes(self._at, self._given(theta))
        left = self._misses(theta, heights)
        slopes = slopes[[function.parameters.index(name) for name in self._names]]
        slopes = np.nan_to_num(slopes / (heights if self._is_log else 1.0), posinf=0, neginf=0)
        drifts = np.diag(np.nan_to_num(self._costs / np.hypot(theta, self._units)))
        jacobian = np.vstack([self._mix @ slopes.T, drifts])
        sizes, now = np.abs(jacobian).max(axis=0) + 1e-300, float(np.linalg.norm(left))
        for damping in _DAMPINGS if 1e-5 < now < np.inf else ():
            system = np.vstack([jacobian / sizes, damping * np.eye(len(theta))])
            step = np.linalg.lstsq(system, np.append(left, 0 * theta))[0] / sizes
            given = self._given(trials := _stepped(theta, step, self._room))
            after = np.linalg.norm(self._misses(trials, function.values(self._at, given)), axis=1)
            after = np.where(np.ravel(self._curves.allows(given)) & (after < now), after, np.inf)
            if after.min() < now:
                return trials[np.argmin(after)], now, float(after.min())
        return theta, now, now

    @np.errstate(all="ignore")
    def through(
        self, values: Values, stages: Sequence[Sequence[Mark]], seconds: float
    ) -> tuple[dict[str, float], float, bool]:
        """From these values, by way of each set of marks, to the last.

        After so many `seconds` no new step is begun. Also gives the misfit, and whether there was
        no more to gain.
        """
        if not 0 < len(stages) <= _MOST_STAGES:
            raise UnreadableMessage
        began, self._known = monotonic(), {**self._known, **values}
        theta, is_settled = np.array([self._known[name] for name in self._names]), True
        for marks in stages:
            self._aim_at(marks)
            is_last = marks is stages[-1]
            for _ in range(_MOST_STEPS if is_last else _STEPS_ON_THE_WAY):
                theta, before, misfit = self._step(theta)
                # With small gains the curve can go no further.
                if misfit < 2e-5 or not misfit < 0.995 * before:
                    break
                if is_last and monotonic() - began > seconds:
                    is_settled = False
                    break
        return dict(zip(self._names, theta.tolist(), strict=True)), misfit, is_settled

    @np.errstate(all="ignore")
    def distance(self, values: Values) -> float:
        """From the last marks alone, in heights of the chart."""
        theta = np.array([values[name] for name in self._names])
        heights = self._curves.function.values(self._at, self._given(theta))
        return float(np.linalg.norm(self._misses(theta, heights)[: len(self._mix)]))
