"""The chart's two axes for a state, and the rows' places on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.replicates import Means
from nlwidgets.engine.responses import share_a_scale
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.features import declared_features
from nlwidgets.workbench.axes import Axis, axis_for, in_reach
from nlwidgets.workbench.bars import ARROW, sds_of_x
from nlwidgets.workbench.panels import Panels
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.state import State

#: How far inside its axis an excluded outlier is drawn, as a share of the axis.
EDGE = 0.015
_MOST_COLOURS = 8


def _features(state: State, source: Source, response: int) -> list[float]:
    """The heights that must be in view for a response's handles to be."""
    if state.draft.start == state.view.framed_start and response < len(state.view.framed):
        return list(state.view.framed[response])
    try:
        curves, start = source.curves(state), source.start(state)
    except InputError:
        return []
    values, points = curves.values_in(lead_group(state, source), start), source.points(state)
    others, curve = held_predictors(state, source), curves.curve.of_response(response)
    declared = [] if curves.curve.externals else declared_features(curve, state.x, curves.fixed)
    heights = [
        float(evaluate(f.y, others, values)) for f in declared if f.y.variables <= set(others)
    ]
    along = curves.at_points(start, points, points.of_response(response, points.counted))
    # A panel is low, and a curve soon leaves it.
    ends = np.sort(along[np.isfinite(along)]) if points.are_several else along[:0]
    return [*heights, *ends[:1], *ends[-1:], *np.sort(along)[len(along) // 2 :][:1]]


def framed_as(old: State, new: State, source: Source) -> State:
    """`new`, whose axes do not stretch or shrink for its start."""
    each = (_features(old, source, at) for at in range(len(source.points(old).responses)))
    framed = tuple(tuple(float(at) for at in heights if np.isfinite(at)) for heights in each)
    return replace(new, view=replace(new.view, framed=framed, framed_start=new.draft.start))


def _sharing(tracks: Sequence[Array]) -> list[int]:
    """A panel for each set of values: the first whose others it can share a scale with."""
    panels: list[int] = []
    for at, values in enumerate(tracks):
        mates = [[tracks[k] for k in range(at) if panels[k] == p] for p in sorted(set(panels))]
        fitting = (p for p, others in enumerate(mates) if share_a_scale([*others, values]))
        panels.append(next(fitting, len(mates)))
    return panels


def _heights(state: State, points: Points, sd: Array | None, response: int) -> Array:
    """The values that set a response's axis."""
    own = points.which == response
    y = points.y[own] if points.are_several else points.y
    if points.excluded.any():
        y = y[in_reach(y, points.excluded[own], state.view.log_y)]
    if sd is not None and not points.is_sampled:
        barred = np.isfinite(sd) & own
        y = np.concatenate([y, *((points.y + side * sd)[barred] for side in (-1, 1))])
    if (limits := own & ~points.excluded & (points.sides != 0)).any():
        plain = Axis("", 0, 1, state.view.log_y)
        reach = ARROW * (np.fmax.reduce(places := plain.place(y)) - np.fmin.reduce(places))
        tips = plain.value(plain.place(points.y[limits]) + reach * points.sides[limits])
        y = np.append(y, tips[np.isfinite(tips)])
    return y


def has_panels(state: State, source: Source) -> bool:
    """Whether each response has its own. With groups it must, as the colours are theirs."""
    points, view = source.points(state), state.view
    if not points.are_several or view.panels is not None:
        return points.are_several and bool(view.panels)
    plain = Axis("", 0, 1, view.log_y)
    places = [plain.place(_heights(state, points, None, k)) for k in range(len(points.responses))]
    is_crowded = points.keys is not points.responses or len(places) > _MOST_COLOURS
    return is_crowded or not share_a_scale([own[np.isfinite(own)] for own in places])


def _titled(axis: Axis, state: State) -> Axis:
    return replace(axis, title=state.figure.titles.get(axis.name, ""))


def x_axis(state: State, source: Source) -> Axis:
    points, view = source.points(state), state.view
    x = points.variables[state.x]
    x = x[in_reach(x, points.excluded, view.log_x)] if points.excluded.any() else x
    if (sd := sds_of_x(state, source)) is not None and not points.is_sampled:
        ends = np.concatenate([points.variables[state.x] + side * sd for side in (-1, 1)])
        x = np.append(x, ends[ends > (0 if view.log_x else -np.inf)])
    axis = axis_for(state.x, x, log=view.log_x, zoom=view.x_range, origin=points.origins[state.x])
    return _titled(axis, state)


def _bar_ends(points: Points, means: Means | None, response: int) -> Array:
    if means is None:
        return np.empty(0)
    own = (points.which[means.first] == response) & np.isfinite(means.bar)
    return np.append((means.mean - means.bar)[own], (means.mean + means.bar)[own])


def y_axis(
    state: State,
    source: Source,
    sd: Array | None,
    states: Mapping[str, Array],
    means: Means | None = None,
) -> Axis:
    """For the responses, and below them these `states`. Panels are not zoomed."""
    points, view, names = source.points(state), state.view, response_names(state, state.draft)
    each, extra = range(len(names)), [own[np.isfinite(own)] for own in states.values()]
    panels = list(each) if has_panels(state, source) else [0] * len(names)
    panels += [panels[-1] + 1 + at for at in _sharing(extra)]
    tracks = [np.append(_heights(state, points, sd, k), _bar_ends(points, means, k)) for k in each]
    tracks += extra
    axes = []
    for panel in range(max(panels) + 1):
        own = [k for k, at in enumerate(panels) if at == panel]
        axes.append(
            axis_for(
                ", ".join([*names, *states][k] for k in own),
                np.concatenate([tracks[k] for k in own]),
                log=view.log_y,
                zoom=None if max(panels) else view.y_range,
                features=[at for k in own if k in each for at in _features(state, source, k)],
            )
        )
    axes = [_titled(axis, state) for axis in axes]
    return (
        Panels("", 0.0, 1.0, axes=tuple(axes), of_track=tuple(panels)) if max(panels) else axes[0]
    )


def places_of(
    points: Points, rows: Array, x: Axis, y: Axis, is_zoomed: bool
) -> tuple[Array, Array]:
    """Excluded outliers stay at the edge of the whole chart, where they can be clicked back.

    js/src/gestures.ts places them in the same way.
    """
    found, which = [], points.which[rows]
    for axis, values in (x, points.variables[x.name]), (y, points.y):
        places, (low, high) = axis.placed(values[rows], which), axis.span(which)
        at_edge = places.clip(low + EDGE * (high - low), high - EDGE * (high - low))
        found.append(
            np.where(
                points.excluded[rows] & (not is_zoomed or isinstance(axis, Panels)), at_edge, places
            )
        )
    return found[0], found[1]


def out_of_view(points: Points, x: Axis, y: Axis) -> Array:
    """A mask of the points that lie off the axes, or have no place on them."""
    across, up = x.place(points.variables[x.name]), y.placed(points.y, points.which)
    low, high = y.span(points.which)
    return ~((across >= x.low) & (across <= x.high) & (up >= low) & (up <= high))
