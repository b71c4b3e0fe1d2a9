"""How the rows with no x are read from the curve."""

from dataclasses import replace
from typing import Any

from nlwidgets.workbench.checked import with_field
from nlwidgets.workbench.edits.chart import set_rows
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State


@edit("unknowns")
def set_unknowns(state: State, source: Source, /, field: str, value: Any) -> State:
    unknowns = with_field(state.unknowns, field, value)
    if field != "read" and value:
        source.table.column(value)
    return replace(state, unknowns=unknowns)


@edit("exclude")
def use_row(state: State, source: Source, /, row: int, value: bool) -> State:
    return set_rows(state, source, (row,), not value)
