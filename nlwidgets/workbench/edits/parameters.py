"""Starts, fixed values and bounds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import pandas as pd

from nlwidgets.engine.naming import bare
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.formula.features import location_parameters
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.numbers import readable, typed
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import held_values
from nlwidgets.workbench.starts import carried_over, lead_group, sketched
from nlwidgets.workbench.state import Candidate, Interval, State


def origin_of(
    state: State, source: Source, name: str, candidate: Candidate | None = None
) -> pd.Timestamp | None:
    """Day 0, if the parameter is a place on an axis of dates, and no shift of one."""
    curve = curve_of(candidate or state.draft, state.x)
    is_offset = "[+" in name
    is_place = not is_offset and bare(name) in location_parameters(curve.tree, state.x)
    return source.points(state).origins[state.x] if is_place else None


def _known(name: str, names: tuple[str, ...]) -> None:
    if name not in names:
        advice = match_or_all(name, names)
        raise InputError(f"The model has no free parameter `{name}`.{advice}")


@edit("handles")
def move(state: State, source: Source, /, values: Mapping[str, float]) -> State:
    """The handles' group gets these values. Those of held parameters are passed over."""
    curves = source.curves(state)
    for name in values:
        _known(name, curves.curve.parameters)
    start = curves.moved(source.start(state), values, lead_group(state, source))
    return state.with_draft(start=start)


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
    state: State,
    source: Source,
    /,
    ranges: Mapping[str, Interval],
    others: Mapping[str, float],
    value: tuple[float, ...],
) -> State:
    """A click on a map, as a fraction of each of its ranges."""
    pairs = zip(ranges.items(), value, strict=False)
    picked = {name: low + min(max(at, 0), 1) * (high - low) for (name, (low, high)), at in pairs}
    return set_start(state, source, {**others, **picked})


def _with_fixed(state: State, source: Source, fixed: Mapping[str, float | None]) -> State:
    held = {name for name, value in fixed.items() if value is not None}
    random = tuple(name for name in state.draft.errors.random if name not in held)
    changed = state.with_draft(fixed=fixed, errors=replace(state.draft.errors, random=random))
    return carried_over(state, changed, source)


@edit("handles")
def type_value(state: State, source: Source, /, name: str, value: str) -> State:
    """A number typed beside a parameter: its start, or its value if it is held."""
    curve = curve_of(state.draft, state.x)
    _known(name, curve.parameters)
    number = typed(value, origin_of(state, source, name))
    if name in held_values(state.draft, curve):
        return _with_fixed(state, source, {**state.draft.fixed, name: number})
    room = source.curves(state).room(lead_group(state, source) or 0)
    low, high = room.get(name, (number, number))
    if not low <= number <= high:
        raise InputError(f"`{name}` must lie between {readable(low)} and {readable(high)}.")
    return move(state, source, {name: number})


@edit("fix")
def fix(state: State, source: Source, /, name: str, value: bool, at: float | None = None) -> State:
    """Hold a parameter in all groups, by default at the value that its field shows; or free it."""
    curve = curve_of(state.draft, state.x)
    _known(name, curve.parameters)
    fixed = {other: held for other, held in state.draft.fixed.items() if bare(other) != name}
    if value and at is not None:
        fixed[name] = at
    elif value and curve.constants.get(name) is None:
        curves = source.curves(state)
        start = curves.rounded(source.start(state), source.points(state))
        fixed[name] = curves.values_in(lead_group(state, source) or 0, start)[name]
    elif not value and name in curve.constants:
        fixed[name] = None
    return _with_fixed(state, source, fixed)


@edit("fix")
def bound(
    state: State, source: Source, /, name: str, side: Literal["lower", "upper"], value: str
) -> State:
    """An empty field is no bound. A start outside the new bounds moves inside."""
    _known(name, curve_of(state.draft, state.x).parameters)
    number = typed(value, origin_of(state, source, name)) if value.strip() else None
    lower, upper = state.draft.bounds.get(name, (None, None))
    bounds = {**state.draft.bounds, name: (number, upper) if side == "lower" else (lower, number)}
    changed = state.with_draft(bounds={n: b for n, b in bounds.items() if b != (None, None)})
    curves = source.curves(changed)
    return changed.with_draft(start=curves.expanded(state.draft.start))


@edit("guess")
def guess(state: State, source: Source, /) -> State:
    return state.with_draft(start={})


@edit("sketch")
def sketch(state: State, source: Source, /, points: tuple[tuple[float, float], ...]) -> State:
    return move(state, source, sketched(state, source, points))


@edit("start")
def set_search(state: State, source: Source, /, value: bool) -> State:
    return state.with_draft(search=value)
