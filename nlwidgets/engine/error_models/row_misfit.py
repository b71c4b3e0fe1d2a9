"""A misfit that is not the square of y - f(x): that of a limit, or of a point whose x is in doubt.

Near given coefficients each row is replaced by a working residual and scaled slopes, so that the
solver's normal equations have the misfit's own gradient (Green 1984). Like a family's deviance,
all is in the units of y, and a row's weight multiplies it afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.formula.program import Values


class Working(NamedTuple):
    """Arrays broadcast to (batch, rows)."""

    #: Each row's share of the value, which is its squared residual under least squares.
    shares: Array
    residuals: Array
    #: What multiplies the slopes.
    factor: Array
    #: Where those are taken, if not at the recorded x.
    variables: Values | None = None


@dataclass(frozen=True, eq=False)
class RowMisfit:
    #: (sets, rows), or (1, rows): what sets each row apart. At 0 it is an ordinary row.
    marks: Array
    #: Whether it takes the curve at other x than the recorded ones, and so has its own `slopes`.
    moves_x: ClassVar[bool] = False

    def mapped(self, change: Callable[[Array], Array]) -> Self:
        """For other rows or data sets, which `change` picks."""
        return replace(self, marks=change(self.marks))

    @property
    def measured(self) -> Array | bool:
        """A mask of the rows whose y is a measurement."""
        return True

    def flat(self, y: Array, level: Array) -> Working:
        """Against a curve that has no slope along x."""
        gap = y - level
        return Working(gap * gap, gap, np.ones(1))

    def working(
        self, function: MeanFunction, variables: Values, parameters: Values, y: Array, fitted: Array
    ) -> Working:
        """`fitted` is the curve at the recorded x."""
        return self.flat(y, fitted)

    def slopes(
        self, function: MeanFunction, variables: Values, parameters: Values, working: Working
    ) -> list[Array]:
        raise NotImplementedError

    def levels(self, y: Array, weights: Array, cell: Array) -> Array:
        """Each row's value under the best constant for its cell, by Newton's method."""
        y, weights, cell = np.broadcast_arrays(y, weights, cell)

        def means(values: Array, weights: Array) -> Array:
            sums, sizes = (np.bincount(cell.ravel(), v.ravel()) for v in (values, weights))
            return np.asarray((sums / np.where(sizes > 0, sizes, 1))[cell])

        level = means(weights * y, weights)
        for _ in range(30):
            shares, residuals, factor, _ = self.flat(y, level)
            step = means(weights * factor * residuals, weights * factor**2)
            level = level + step
            if not np.sum(weights * factor * residuals * step) > 1e-9 * np.sum(weights * shares):
                break
        return level
