"""The start whose curve follows a freehand stroke."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nlwidgets.api.fitting import guess
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.export.literals import unused
from nlwidgets.workbench.curves import Values
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.framing import x_axis
from nlwidgets.workbench.pulling import Anchors, Pulling
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.starts import (
    as_responses,
    held_predictors,
    in_days,
    lead_group,
    on_own_columns,
)
from nlwidgets.workbench.state import Candidate, Errors, State

_SKETCH_POINTS = 60
#: How much further a response may stray from its curve than the one that is sketched.
_GIVING_WAY = 100.0
#: Changing a parameter by a factor of e is as bad as missing the stroke by this much of the chart.
_DRIFT = 0.01
#: The furthest that the curve may be from the stroke, as a root mean square share of the chart.
_FURTHEST = 0.1
#: Beyond its ends a stroke is taken to run level, with an SD that is this many times as large.
_BEYOND = 10.0
_SECONDS = 1.0


def _at_own_rows(state: State, source: Source, x: Array, y: Array) -> dict[str, Array]:
    """A stroke as the response in the handles' group's rows, since a function may need them."""
    points = source.points(state)
    rows = np.flatnonzero(points.group == source.curves(state).lead(lead_group(state, source)))
    columns = points.variables_at(rows)
    return columns | {state.y: np.interp(columns[state.x], x, y, np.nan, np.nan)}


def _one_of_several(
    state: State, source: Source, alone: Candidate, x: Array, y: Array, response: int
) -> dict[str, float]:
    """One response follows a stroke. The others keep their curves, but give way to it."""
    points, curves = source.points(state), source.curves(state)
    rows = points.spanning[points.group[points.spanning] == curves.lead(lead_group(state, source))]
    columns = {name: values[rows] for name, values in points.variables.items()}
    is_drawn = points.which[rows] == response
    heights = curves.at_points(source.start(state), points, rows)
    heights = np.where(is_drawn, np.interp(columns[state.x], x, y, np.nan, np.nan), heights)
    spans = np.where(points.spans > 0, points.spans, 1.0)[points.which[rows]]
    sizes = np.abs(heights) + 1e-6 * spans if state.view.log_y else spans
    columns |= as_responses(points, rows, heights)
    sd = unused("sd", {*columns})
    table = Table(columns | {sd: sizes * np.where(is_drawn, 1, _GIVING_WAY)})
    errors = Errors(weights=sd, weighting="sd", variance="pooled")
    alone = replace(on_own_columns(alone, points), errors=errors)
    return guess(spec_of(in_days(state), alone, table), table)


def _evenly(state: State, source: Source, stroke: Sequence[tuple[float, float]]) -> Array:
    """In even steps across the chart, so that a slow hand does not weigh more than a quick one."""
    axis, (x, y) = x_axis(state, source), np.reshape(stroke, (-1, 2)).T
    across = axis.place(x)
    order = np.argsort(across)[: np.isfinite(across).sum()]
    if len(np.unique(x[order])) < 2 or (state.view.log_y and (y <= 0).any()):
        raise InputError("Draw the curve from left to right, in one stroke.")
    steps = np.linspace(across[order[0]], across[order[-1]], _SKETCH_POINTS)
    return np.array([axis.value(steps), np.interp(steps, across[order], y[order])])


def _searched(
    state: State, source: Source, x: Array, y: Array, sd: Array, response: int
) -> dict[str, float]:
    """The best values anywhere, however extreme."""
    draft, name = state.draft, unused("sd", {*source.points(state).variables, state.y})
    alone = Candidate(
        draft.model,
        draft.own_models,
        fixed={name: value for name, value in draft.fixed.items() if name == bare(name)},
        bounds={name: ends for name, ends in draft.bounds.items() if name == bare(name)},
        errors=Errors(weights=name, weighting="sd"),
    )
    if source.points(state).are_several:
        return _one_of_several(state, source, alone, x, y, response)
    columns = {state.x: x, state.y: y}
    columns |= {n: np.full(len(x), v) for n, v in held_predictors(state, source).items()}
    if curve_of(draft, state.x).externals:
        columns = _at_own_rows(state, source, x, y)
    sizes = np.interp(columns[state.x], x, sd * y if state.view.log_y else sd)
    table = Table(columns | {name: sizes})
    return guess(spec_of(in_days(state), alone, table), table)


def _anchors(state: State, source: Source, values: Values) -> Anchors:
    curves, points = source.curves(state), source.points(state)
    slopes = curves.slopes_at_points(source.start(state), points, points.counted)[1]
    span = np.ptp(points.y) or 1.0
    most = {name: np.nan_to_num(np.abs(slope)).max() for name, slope in slopes.items()}
    return {
        name: (values[name], span / size if size > 1e-200 else abs(values[name]) or 1.0, _DRIFT)
        for name, size in most.items()
    }


def sketched(
    state: State, source: Source, stroke: Sequence[tuple[float, float]], response: int = 0
) -> dict[str, float]:
    """The moderate values whose curve lies closest to a stroke, as it looks on the chart's axes."""
    (x, y), axis = _evenly(state, source, stroke), x_axis(state, source)
    now = source.curves(state).values_in(lead_group(state, source), source.start(state))
    pulling = Pulling(state, source, _anchors(state, source, now), response)
    beyond = axis.value(np.linspace(axis.low, axis.high, _SKETCH_POINTS // 3))
    beyond = beyond[((beyond < x[0]) | (beyond > x[-1])) & (beyond >= min(x[0], 0))]
    starts = [now]
    # A part of a curve may be fitted best by a tail of a huge one, so its level run is tried too.
    # With several responses, the others hold it down.
    tries_level_run = len(beyond) > 2 and not source.points(state).are_several
    for extra in [beyond[:0], beyond][: 1 + tries_level_run]:
        order = np.argsort(wider := np.append(x, extra))
        sd = np.where(order < len(x), 1.0, _BEYOND)
        with suppress(InputError):
            starts.append(
                _searched(state, source, wider[order], np.interp(wider[order], x, y), sd, response)
            )
    marks = [(len(x) ** -0.5, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
    found = (pulling.through(now | start, [marks], _SECONDS) for start in starts)
    values = min(found, key=lambda each: np.nan_to_num(each[1], nan=np.inf))[0]
    if not pulling.distance(values) < _FURTHEST:
        raise InputError(
            "The model cannot take that shape. Draw it again, or choose another model."
        )
    return values
