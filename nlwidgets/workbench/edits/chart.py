"""Excluding rows, and changing how the chart is drawn."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.workbench import doses
from nlwidgets.workbench.checked import with_field
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.numbers import typed
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import held_predictors
from nlwidgets.workbench.state import Interval, State


def _excluding(state: State, rows: Iterable[int]) -> State:
    return replace(state, excluded=tuple(sorted(rows)))


@edit("exclude")
def toggle_rows(state: State, source: Source, /, rows: tuple[int, ...]) -> State:
    return _excluding(state, set(state.excluded).symmetric_difference(rows))


@edit("exclude")
def set_rows(state: State, source: Source, /, rows: tuple[int, ...], exclude: bool) -> State:
    before = set(state.excluded)
    return _excluding(state, before.union(rows) if exclude else before.difference(rows))


@edit("exclude")
def brush(
    state: State,
    source: Source,
    /,
    x: Interval,
    y: Interval,
    exclude: bool,
    responses: tuple[int, ...] = (),
) -> State:
    """Exclude, or restore, the rows in a box: for a density, whose rows the page lacks.

    Among panels, the box is in that of these `responses`.
    """
    points = source.points(state)
    across = points.variables[state.x]
    inside = (across >= x[0]) & (across <= x[1]) & (points.y >= y[0]) & (points.y <= y[1])
    inside &= np.isin(points.which, responses) | (not responses)
    return set_rows(state, source, points.positions[inside].tolist(), exclude)


@edit("exclude")
def restore_rows(state: State, source: Source, /) -> State:
    return _excluding(state, ())


@edit(None)
def zoom(
    state: State, source: Source, /, x: Interval | None = None, y: Interval | None = None
) -> State:
    """A box with no width or no height leaves that axis alone; no box resets both."""
    view = state.view
    return state.with_view(
        x_range=view.x_range if x and x[0] == x[1] else x,
        y_range=view.y_range if y and y[0] == y[1] else y,
    )


@edit(None)
def set_view(state: State, source: Source, /, field: str, value: Any) -> State:
    if field == "band" and isinstance(value, bool):
        value = "confidence" if value else "none"
    if field == "group" and value == "":
        value = None
    changed = replace(state, view=with_field(state.view, field, value))
    if field == "group" and value and value not in (labels := source.points(state).labels):
        raise InputError(f"There is no group `{value}`.{did_you_mean(value, labels)}")
    return zoom(changed, source) if field in ("log_x", "log_y", "panels", "states") else changed


@edit("options")
def hold(state: State, source: Source, /, name: str, value: str) -> State:
    """Set another predictor, or a new observation's SD, weight or trials. Empty is the default."""
    if not value.strip():
        return state.with_view(held={n: at for n, at in state.view.held.items() if n != name})
    origin = source.table.numbers(name, state.origin).origin
    near = held_predictors(state, source).get(name)
    number = typed(value, origin, near, doses.of_column(state, source, name))
    errors = (state.chosen or state.draft).errors
    if errors.family == "binomial" and name == errors.trials and (number < 1 or number % 1):
        raise InputError("The number of trials must be a whole number, and at least 1.")
    if name == (errors.weights or "").strip("`") and number <= 0:
        raise InputError(f"`{name}` must be above 0.")
    return state.with_view(held={**state.view.held, name: number})
