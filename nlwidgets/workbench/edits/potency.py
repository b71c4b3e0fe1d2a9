"""What the Potency tab is asked."""

from dataclasses import replace

from nlwidgets.inference.potency import checked_percents
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.numbers import typed_list
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Potency, State


@edit("potency")
def set_percents(state: State, source: Source, /, value: str) -> State:
    """An empty field is the usual ones."""
    given = typed_list(value.replace("%", ""), None, 1.0) or Potency.percents
    return replace(state, potency=replace(state.potency, percents=tuple(checked_percents(given))))


@edit("potency")
def set_dose_unit(state: State, source: Source, /, column: str, value: str) -> State:
    """An empty `value` says that the doses are not molar."""
    units = {**state.potency.units, source.table.name_of(column): value}
    return replace(state, potency=replace(state.potency, units=units))


@edit("potency")
def set_reference(state: State, source: Source, /, value: str) -> State:
    return replace(state, potency=replace(state.potency, reference=value))
