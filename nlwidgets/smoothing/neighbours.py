"""Which rows are near a point, and how much each counts.

Points are columns: an array of them has shape (predictors, points). A point's radius is the
distance to the floor(n * span)-th nearest row, times sqrt(span) above span 1, and a row at the
fraction u of the radius has the tricube weight (1 - u^3)^3.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.progress import checkpoint

_CELLS_AT_ONCE = 65_536


def neighbour_count(rows: int, span: float) -> int:
    return min(rows, int(rows * min(span, 1) + 1e-5))


def _squared_distances(points: Array, x: Array) -> Array:
    total = np.square(x[0] - points[0, :, None])
    for axis in range(1, len(x)):
        gap = x[axis] - points[axis, :, None]
        total += np.square(gap, out=gap)
    return total


def tricube(points: Array, radii: Array, x: Array) -> Array:
    """The weights, with shape (points, rows)."""
    if len(x) == 1:
        u = x[0] - points[0, :, None]
        np.abs(u, out=u)
    else:
        u = np.sqrt(_squared_distances(points, x))
    u /= radii[:, None]
    np.minimum(u, 1, out=u)
    rest = u * u
    rest *= u
    np.subtract(1, rest, out=rest)
    np.multiply(rest, rest, out=u)
    u *= rest
    return u


class Neighbourhoods:
    """The neighbourhoods among rows that are sorted by their first predictor."""

    def __init__(self, x: Array, span: float) -> None:
        self.x, self.span, self.count = x, span, neighbour_count(x.shape[1], span)

    def radii(self, points: Array) -> Array:
        radii = self._on_a_line(points[0]) if len(points) == 1 else self._in_space(points)
        # Where ties fill a neighbourhood, it holds those ties and nothing else.
        return np.maximum(radii * np.sqrt(max(1, self.span)), 1e-100)

    def _on_a_line(self, at: Array) -> Array:
        """The nearest rows are consecutive, and move on by one as `at` passes each midpoint."""
        x, count = self.x[0], self.count
        first = np.searchsorted((x[:-count] + x[count:]) / 2, at)
        return np.maximum(at - x[first], x[first + count - 1] - at)

    def _in_space(self, points: Array) -> Array:
        squares = np.empty(points.shape[1])
        step = max(1, _CELLS_AT_ONCE // self.x.shape[1])
        for start in range(0, len(squares), step):
            checkpoint()
            distances = _squared_distances(points[:, start : start + step], self.x)
            distances.partition(self.count - 1)
            squares[start : start + step] = distances[:, self.count - 1]
        return np.sqrt(squares)

    def reach(self, points: Array, radii: Array) -> slice:
        """A run of rows that has every neighbour of these points."""
        first = self.x[0].searchsorted((points[0] - radii).min(), "left")
        return slice(first, self.x[0].searchsorted((points[0] + radii).max(), "right"))

    def blocks(self, points: Array, radii: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of rows and their weights, in pieces that stay in the processor's cache."""
        reach, step = self.reach(points, radii), min(4096, _CELLS_AT_ONCE // 2 // len(radii))
        for start in range(reach.start, reach.stop, step):
            rows = slice(start, min(start + step, reach.stop))
            yield rows, tricube(points, radii, self.x[:, rows])


def cells(points: Array, is_small: Callable[[Array, float], bool]) -> list[Array]:
    """Halve the points' bounding box until `is_small(members, diagonal)` holds for each part."""
    done, pending = [], [np.arange(points.shape[1])]
    while pending:
        members = pending.pop()
        inside = points.take(members, axis=1)
        low = inside.min(axis=1)
        sides = inside.max(axis=1) - low
        if not sides.any() or is_small(members, float(np.sqrt(sides @ sides))):
            done.append(members)
        else:
            axis = sides.argmax()
            lower = inside[axis] - low[axis] <= sides[axis] / 2
            pending += [members[~lower], members[lower]]
    return done
