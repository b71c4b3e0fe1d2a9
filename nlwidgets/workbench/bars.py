"""What is drawn on single points: bars for their SDs, and arrows for limits such as `<0.05`.

Each is a stroke through places on the axes, which lifts at a NaN.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

#: An arrow's length, as a share of its axis.
ARROW = 0.045
#: Its bar at the limit, its shaft and its head: across in shares of the x axis, and along it.
_ARROW_STROKE = np.array(
    [
        [-0.007, 0.007, 0, 0, -0.006, 0, 0.006, 0],
        [0, 0, 0, 1, 0.6, 1, 0.6, np.nan],
    ]
)


def _sds(text: str | None, state: State, source: Source) -> Array | None:
    if not text:
        return None
    tree, points = column_expression(text, source.table), source.points(state)
    rows = source.table.take(points.positions[points.sample])
    sd = evaluate(tree, {name: rows.numbers(name).values for name in tree.variables}, {})
    is_barred = ~points.excluded[points.sample] & (points.sides[points.sample] == 0)
    return np.where(is_barred, sd, np.nan)


def sds_of_y(state: State, source: Source) -> Array | None:
    """For each point of the sample. A limit and an excluded point have none."""
    errors = state.draft.errors
    return _sds(None if errors.weighting == "weights" else errors.weights, state, source)


def sds_of_x(state: State, source: Source) -> Array | None:
    return _sds(state.draft.errors.sd_x, state, source)


def _ends(axis: Axis, values: Array, sd: Array, which: Array) -> Array:
    """On a log axis, a bar that reaches below zero runs to the end."""
    low, high = (axis.placed(values + side * sd, which) for side in (-1, 1))
    low = np.where(np.isnan(low) & np.isfinite(high), axis.span(which)[0], low)
    return np.column_stack([low, high, np.full(len(low), np.nan)])


def bar_strokes(
    points: Points, x: Axis, y: Axis, sd_x: Array | None, sd_y: Array | None
) -> tuple[Array, Array]:
    rows, strokes = points.sample, [np.empty((2, 0, 3))]
    across, up, which = points.variables[x.name][rows], points.y[rows], points.which[rows]
    if sd_y is not None:
        strokes.append(np.array([np.outer(x.place(across), [1, 1, 1]), _ends(y, up, sd_y, which)]))
    if sd_x is not None:
        level = np.outer(y.placed(up, which), [1, 1, np.nan])
        strokes.append(np.array([_ends(x, across, sd_x, 0 * which), level]))
    every = np.concatenate(strokes, axis=1)
    across, up = every[:, np.isfinite(every[:, :, :2]).all(axis=(0, 2))].reshape(2, -1)
    return np.nan_to_num(across), up


def arrow_strokes(points: Points, rows: Array, x: Axis, y: Axis) -> tuple[Array, Array]:
    """From each of these limits, towards the side that its value is on."""
    which = points.which[rows]
    across, up = x.place(points.variables[x.name][rows]), y.placed(points.y[rows], which)
    low, high = y.span(which)
    lengths, seen = ARROW * (high - low) * points.sides[rows], np.isfinite(across + up)
    across = across[:, None] + (x.high - x.low) * _ARROW_STROKE[0]
    return across[seen].ravel(), (up[:, None] + np.outer(lengths, _ARROW_STROKE[1]))[seen].ravel()
