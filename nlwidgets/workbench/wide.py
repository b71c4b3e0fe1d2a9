"""A state whose y is several columns: opening one, and keeping one for new data."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nlwidgets.api.wide import with_one_y
from nlwidgets.data.headers import evident_replicates
from nlwidgets.data.wide import SERIES, Columns, y_of
from nlwidgets.errors import InputError
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State


def are_one_set(columns: Columns) -> bool:
    return len({series for _, series in columns}) == 1


def _evident(source: Source, x: Any, model: Any, are_apart: bool) -> dict[str, Any]:
    """With no y named, a table of a dose and then replicates opens as such."""
    table, names = source.table, source.number_names
    is_named = isinstance(model, str) and any(mark in model for mark in "~=`")
    if is_named or len(names) < 3 or isinstance(x, list | tuple) or SERIES in table:
        return {}
    x = names[0] if x is None else table.name_of(x)
    columns = evident_replicates(table, x)
    if are_apart and (not columns or are_one_set(columns)):
        return {"x": x, "y": [name for name in names if name != x]}
    if not columns:
        return {}
    if are_one_set(columns):
        return {"x": x, "y": [name for name, _ in columns]}
    return {"x": x, "y": y_of(columns), "by": None if are_apart else SERIES}


def opened_wide(
    source: Source, x: Any, y: Any, model: Any, keywords: Mapping[str, Any], each: Any
) -> tuple[Source, Any, Any, dict[str, Any]]:
    """The source, x, y and the keywords, for one y column that may be stacked from several."""
    evident = (
        _evident(source, x, model, isinstance(each, str) and each == SERIES) if y is None else {}
    )
    given = {"x": x, "y": y, **evident, **keywords}
    table, given = with_one_y(model, source.table, given)
    x, y = given.pop("x"), given.pop("y")
    if table is source.table or table.stacking is None:
        return source, x, y, given
    y = table.stacking.response
    return source.stacked(table.stacking.columns, y), x, y, given


def with_columns_left(state: State, new: Source) -> State:
    """Without the y columns that new data lack."""
    kept = replace(state, y_columns=tuple(c for c in state.y_columns if c[0] in new.table))
    with suppress(InputError):
        new.stacked_for(kept)
        return kept
    return replace(state, y_columns=())
