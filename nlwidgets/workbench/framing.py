"""The chart's two axes for a state, and the rows' places on them."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.features import declared_features
from nlwidgets.workbench.axes import Axis, axis_for, in_reach
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import response_name
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.state import State

#: How far inside its axis an excluded outlier is drawn, as a share of the axis.
EDGE = 0.015


def _features(state: State, source: Source) -> list[float]:
    """The heights that must be in view for the handles to be."""
    try:
        curves, start = source.curves(state), source.start(state)
    except InputError:
        return []
    values = curves.values_in(lead_group(state, source), start)
    others = held_predictors(state, source)
    declared = (
        [] if curves.curve.externals else declared_features(curves.curve, state.x, curves.fixed)
    )
    heights = [
        float(evaluate(f.y, others, values)) for f in declared if f.y.variables <= set(others)
    ]
    along = curves.at_points(start, source.points(state))
    return [*heights, *np.sort(along)[len(along) // 2 :][:1]]


def error_bars(state: State, source: Source) -> Array | None:
    """The SD of each point of the sample."""
    errors, points = state.draft.errors, source.points(state)
    if not errors.weights or errors.weighting == "weights":
        return None
    tree = column_expression(errors.weights, source.table)
    rows = source.table.take(points.positions[points.sample])
    sd = evaluate(tree, {name: rows.numbers(name).values for name in tree.variables}, {})
    return np.broadcast_to(sd, points.sample.shape)


def axes_for(state: State, source: Source, sd: Array | None) -> tuple[Axis, Axis]:
    points, view = source.points(state), state.view
    x, y = points.variables[state.x], points.y
    if points.excluded.any():
        x = x[in_reach(x, points.excluded, view.log_x)]
        y = y[in_reach(y, points.excluded, view.log_y)]
    if sd is not None and not points.is_sampled:
        barred = np.isfinite(sd) & ~points.excluded
        y = np.concatenate([y, *((points.y + side * sd)[barred] for side in (-1, 1))])
    response, features = response_name(state, state.draft), _features(state, source)
    return (
        axis_for(state.x, x, log=view.log_x, zoom=view.x_range, origin=points.origins[state.x]),
        axis_for(response, y, log=view.log_y, zoom=view.y_range, features=features),
    )


def places_of(
    points: Points, rows: Array, x: Axis, y: Axis, is_zoomed: bool
) -> tuple[Array, Array]:
    """Excluded outliers stay at the edge of the whole chart, where they can be clicked back.

    js/src/gestures.ts places them in the same way.
    """
    found = []
    for axis, values in (x, points.variables[x.name]), (y, points.y):
        places, edge = axis.place(values[rows]), EDGE * (axis.high - axis.low)
        at_edge = places.clip(axis.low + edge, axis.high - edge)
        found.append(np.where(points.excluded[rows] & (not is_zoomed), at_edge, places))
    return found[0], found[1]


def out_of_view(points: Points, x: Axis, y: Axis) -> Array:
    """A mask of the points that lie off the axes, or have no place on them."""
    across, up = x.place(points.variables[x.name]), y.place(points.y)
    return ~((across >= x.low) & (across <= x.high) & (up >= y.low) & (up <= y.high))
