"""Several y axes, one above another, as one axis whose places run from 0 to 1.

A track is what has its values on one of them: a response, or a state that is not measured.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nlwidgets.arrays import Array
from nlwidgets.workbench.axes import Axis

#: Between two panels, as a share of one.
_GAP = 0.12
_TICKS = 4


@dataclass(frozen=True)
class Panels(Axis):
    #: From the top down.
    axes: tuple[Axis, ...] = field(kw_only=True)
    #: Each track's place among them.
    of_track: tuple[int, ...] = field(kw_only=True)

    @cached_property
    def spans(self) -> Array:
        """(panels, 2)."""
        count = len(self.axes)
        lows = np.arange(count)[::-1] * (1 + _GAP)
        return np.column_stack([lows, lows + 1]) / (count + _GAP * (count - 1))

    def _within(self, at: int, places: Array) -> Array:
        axis, (low, high) = self.axes[at], self.spans[at]
        return np.asarray(low + (places - axis.low) / (axis.high - axis.low) * (high - low))

    def placed(self, values: ArrayLike, track: Array | int) -> Array:
        values, panel = np.broadcast_arrays(values, np.take(self.of_track, track))
        places = np.empty(values.shape)
        for at, axis in enumerate(self.axes):
            places[panel == at] = self._within(at, axis.place(values[panel == at]))
        return places

    def panel(self, track: int) -> Axis:
        return self.axes[self.of_track[track]]

    def span(self, track: Array | int) -> tuple[Array, Array]:
        ends = self.spans[np.take(self.of_track, track)]
        return ends[..., 0], ends[..., 1]

    def ticks(self, most: int = _TICKS) -> dict[float, str]:
        return {
            float(self._within(at, np.array(place))): text
            for at, axis in enumerate(self.axes)
            for place, text in axis.ticks(most).items()
        }


def named_spans(y: Axis) -> list[tuple[str, list[float]]]:
    """Each panel's name, and where it lies. A lone axis has none."""
    if not isinstance(y, Panels):
        return []
    return [(axis.label, span) for axis, span in zip(y.axes, y.spans.tolist(), strict=True)]


def without_far_branch(places: Array, y: Axis, track: int, is_margin: Array) -> Array:
    """A line or a band that has left its view in the left margin does not come back there.

    Beyond the pole of a saturating curve, at a negative dose, it would streak down the chart.
    """
    low, high = y.span(track)
    is_out = np.atleast_2d((places < low) | (places > high)).any(axis=0)
    last = np.flatnonzero(is_out & is_margin).max(initial=0)
    return np.where(np.arange(len(is_margin)) < last, np.nan, places)


def confined(places: Array, y: Axis, track: int, is_band: bool) -> Array:
    """A line or a band that may run far out of its view, but never into another panel."""
    low, high = y.span(track)
    if not isinstance(y, Panels):
        return places.clip(low - 20 * (high - low), high + 20 * (high - low))
    if is_band:
        return places.clip(low, high)
    inside = np.pad((places >= low) & (places <= high), 1)
    return np.where(inside[:-2] | inside[1:-1] | inside[2:], places.clip(low, high), np.nan)
