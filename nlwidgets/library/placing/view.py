"""A curve and its slopes as the chart shows them. Places and heights are fractions of the view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate_with_slopes, program
from nlwidgets.formula.tree import Node

GRID = np.linspace(0.02, 0.98, 481)
STEP = GRID[1] - GRID[0]
#: How far apart two handles should be.
CLEARANCE = 0.04
_EDGE = 0.005


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool

    def _straight(self, value: ArrayLike) -> Array:
        return np.log(value) if self.log else np.asarray(value, dtype=float)

    @property
    def length(self) -> float:
        return float(self._straight(self.high) - self._straight(self.low))

    def fraction(self, value: ArrayLike) -> Array:
        return (self._straight(value) - self._straight(self.low)) / self.length

    def at(self, fraction: ArrayLike) -> Array:
        straight = self._straight(self.low) + np.multiply(fraction, self.length)
        return np.exp(straight) if self.log else straight

    def rate(self, value: ArrayLike) -> Array:
        """The change in the fraction for a unit of the value."""
        return 1 / (self.length * (np.asarray(value) if self.log else np.ones(np.shape(value))))


@dataclass(frozen=True)
class Tangent:
    """A curve that has no formula, as its heights and slopes along x at some values."""

    xs: Array
    heights: Array
    slopes: Mapping[str, Array]

    def at(self, x: Array, names: Sequence[str]) -> tuple[Array, Array]:
        slopes = [np.interp(x, self.xs, self.slopes[name]) for name in names]
        return np.interp(x, self.xs, self.heights), np.array(slopes)


def gap(spot: Array, spots: Array) -> float:
    """The distance from one place in the view to the nearest of others, held as columns."""
    return float(np.fmin.reduce(np.hypot(*(spots - spot[:, None])), initial=np.inf))


class View:
    """The curve at its current values, between the ends of two axes."""

    def __init__(
        self,
        tree: Node | Tangent,
        x: str,
        values: Mapping[str, float],
        free: Sequence[str],
        x_axis: Axis,
        y_range: Sequence[float] | None,
        y_log: bool,
    ) -> None:
        self.x, self.free, self.x_axis = x, list(free), x_axis
        self.values = {name: np.float64(value) for name, value in values.items()}
        grid = x_axis.at(GRID)
        if isinstance(tree, Tangent):
            heights, slopes = tree.at(grid, free)
        else:
            heights, slopes = evaluate_with_slopes(tree, {x: grid}, self.values, free)
        self._y_is_open = y_range is None
        if y_range is None:
            usable = heights[np.isfinite(heights) & ((heights > 0) | (not y_log))]
            y_range = (usable.min(), usable.max()) if len(set(usable)) > 1 else (1, 2)
        self.y_axis = Axis(y_range[0], y_range[1], y_log)
        self.heights = self.y_axis.fraction(heights)
        self.curve = np.array([GRID, self.heights])
        self.shown = self.shows(self.curve)
        self.steepness = np.nan_to_num(np.gradient(self.heights, STEP), posinf=0, neginf=0)
        rises = np.reshape(slopes, (len(free), len(GRID))) * self.y_axis.rate(heights)
        #: A row for each place: how it rises with each free parameter.
        self.rises = np.where(np.isfinite(rises) & np.isfinite(self.heights), rises, 0).T
        # The eye sees a move across the curve, and off the chart only its relative size matters.
        beyond = np.maximum(2 * np.abs(self.heights - 0.5), 1)
        #: How much a rise at each place is noticed.
        self.notice = np.nan_to_num(1 / np.maximum(np.hypot(1, self.steepness), beyond))
        most = np.abs(self.rises * self.notice[:, None]).max(axis=0)
        sizes = np.abs([self.values[name] for name in free])
        #: For each free parameter, the change that moves the curve by the height of the view.
        self.units = np.where(most > 1e-200, 1 / most, np.where(sizes > 0, sizes, 1))

    def locate(self, trees: Sequence[Node]) -> Array:
        x, y = program(*trees[:2])({}, self.values)
        return np.array([self.x_axis.fraction(x), self.y_axis.fraction(y)])

    def shows(self, spots: Array) -> Array:
        inside = np.abs(spots - 0.5) <= 0.5 + _EDGE
        return inside[0] & (np.isfinite(spots[1]) if self._y_is_open else inside[1])
