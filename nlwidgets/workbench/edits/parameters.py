"""Starts, fixed values and bounds."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.naming import bare
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.workbench import doses
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.field_values import FieldValues
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.framing import framed_as
from nlwidgets.workbench.numbers import in_full, typed
from nlwidgets.workbench.pulling import Anchors, Mark, Pulling
from nlwidgets.workbench.sketching import sketched
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import carried_over, lead_group
from nlwidgets.workbench.state import Interval, State

_LAST_PULL_SECONDS = 1.0


def _known(name: str, names: tuple[str, ...]) -> None:
    if name not in names:
        advice = match_or_all(name, names)
        raise InputError(f"The model has no free parameter `{name}`.{advice}")


def _moved(state: State, source: Source, values: Mapping[str, float]) -> State:
    """The handles' group gets these values. Those of held parameters are passed over."""
    curves = source.curves(state)
    for name in values:
        _known(name, curves.curve.parameters)
    start = curves.moved(source.start(state), values, lead_group(state, source))
    return state.with_draft(start=start)


@edit("handles")
def move(state: State, source: Source, /, values: Mapping[str, float]) -> State:
    """The end of a drag. The axes stay still, so that the handle stays under the pointer."""
    return framed_as(state, _moved(state, source, values), source)


@edit("handles")
def pull(
    state: State,
    source: Source,
    /,
    values: Mapping[str, float],
    stages: tuple[tuple[Mark, ...], ...],
    anchors: Anchors,
    response: int = 0,
) -> State:
    """The end of a drag of a curve that the browser cannot compute. It begins from these values."""
    found = Pulling(state, source, anchors, response).through(values, stages, _LAST_PULL_SECONDS)
    return move(state, source, found[0])


@edit("handles")
def set_start(state: State, source: Source, /, values: Mapping[str, float]) -> State:
    """By coefficient, or by a parameter's bare name for all groups. The others stay."""
    curves = source.curves(state)
    known = tuple(dict.fromkeys((*curves.layout.parameters, *curves.names)))
    for name in values.keys() - set(known):
        _known(name, known)
    given = curves.expanded(values)
    rest = source.start(state) if len(given) < len(curves.names) else {}
    return state.with_draft(start=rest | given)


@edit("start")
def pick_start(
    state: State, source: Source, /, ranges: Mapping[str, Interval], value: tuple[float, ...]
) -> State:
    """A click on a map, as a fraction of each of its ranges. The other parameters stay."""
    pairs = zip(ranges.items(), value, strict=False)
    picked = {name: low + min(max(at, 0), 1) * (high - low) for (name, (low, high)), at in pairs}
    changed = set_start(state, source, picked)
    start, problem = source.start(changed), build_problem(*source.few_rows(state, state.draft))
    if any(start.get(name) != at for name, at in picked.items()):
        raise InputError("That place is outside the bounds, so the start has not moved.")
    theta = np.array([[start[name] for name in problem.names]])
    if not np.isfinite(problem.objective.value(theta, ONE_SET)[0]):
        raise InputError("The curve is undefined at that place, so the start has not moved.")
    return changed


def _with_fixed(state: State, source: Source, fixed: Mapping[str, float | None]) -> State:
    held = {name for name, value in fixed.items() if value is not None}
    errors = state.draft.errors.keeping_effects(lambda name: name not in held)
    changed = state.with_draft(fixed=fixed, errors=errors)
    return carried_over(state, changed, source)


def _read(state: State, source: Source, name: str, text: str) -> float:
    _known(name, curve_of(state.draft, state.x).parameters)
    fields = FieldValues(state, source)
    dose = doses.of_parameter(state, source, name)
    return typed(text, fields.origin(name), fields.values.get(name), dose)


def _check_within(fields: FieldValues, name: str, number: float, ends: Interval) -> None:
    if ends[0] <= number <= ends[1]:
        return
    low, high = (in_full(end, fields.origin(name)) for end in ends)
    room = f"lie between {low} and {high}"
    room = f"not be above {high}" if np.isinf(ends[0]) else room
    room = f"not be below {low}" if np.isinf(ends[1]) else room
    raise InputError(f"`{name}` must {room}.")


def _own_bounds(state: State, name: str) -> Interval:
    lower, upper = state.draft.bounds.get(name, (None, None))
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


@edit("handles")
def type_value(state: State, source: Source, /, name: str, value: str) -> State:
    """A number typed beside a parameter: its start, or its value if it is held."""
    number, fields = _read(state, source, name, value), FieldValues(state, source)
    if name in fields.held:
        _check_within(fields, name, number, _own_bounds(state, name))
        return _with_fixed(state, source, {**state.draft.fixed, name: number})
    room = source.curves(state).room(lead_group(state, source))
    if name not in room:
        raise InputError(f"`{name}` is fixed for this group.")
    _check_within(fields, name, number, room[name])
    return _moved(state, source, {name: number})


def _as_shown(state: State, source: Source, name: str) -> float:
    """The value in a free parameter's field, unless its rounding crosses a bound."""
    fields, room = FieldValues(state, source), source.curves(state).room
    low, high = room(lead_group(state, source)).get(name, (-np.inf, np.inf))
    shown = typed(fields.text(name), fields.origin(name))
    return min(max(shown, low), high)


@edit("fix")
def fix(state: State, source: Source, /, name: str, value: bool, at: float | None = None) -> State:
    """Hold a parameter in all groups, by default at the value that its field shows; or free it."""
    curve = curve_of(state.draft, state.x)
    _known(name, curve.parameters)
    fixed = {other: held for other, held in state.draft.fixed.items() if bare(other) != name}
    if value:
        fixed[name] = _as_shown(state, source, name) if at is None else at
    elif name in curve.constants:
        fixed[name] = None
    return _with_fixed(state, source, fixed)


@edit("fix")
def bound(
    state: State, source: Source, /, name: str, side: Literal["lower", "upper"], value: str
) -> State:
    """An empty field is no bound. A start outside the new bounds moves inside."""
    _known(name, curve_of(state.draft, state.x).parameters)
    number = _read(state, source, name, value) if value.strip() else None
    lower, upper = state.draft.bounds.get(name, (None, None))
    bounds = {**state.draft.bounds, name: (number, upper) if side == "lower" else (lower, number)}
    changed = state.with_draft(bounds={n: b for n, b in bounds.items() if b != (None, None)})
    curves = source.curves(changed)
    return changed.with_draft(start=curves.expanded(state.draft.start))


@edit("guess")
def guess(state: State, source: Source, /) -> State:
    return state.with_draft(start={})


@edit("sketch")
def sketch(
    state: State, source: Source, /, points: tuple[tuple[float, float], ...], response: int = 0
) -> State:
    return move(state, source, sketched(state, source, points, response))


@edit("start")
def set_search(state: State, source: Source, /, value: bool) -> State:
    return state.with_draft(search=value)


@edit("start")
def set_effort(state: State, source: Source, /, value: int) -> State:
    return state.with_draft(effort=value)
