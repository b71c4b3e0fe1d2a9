"""Calls that give several columns as `y`, as calls on one stacked column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pandas.api.types import is_hashable

from nlwidgets.data.table import Table
from nlwidgets.data.wide import Stacking, are_several, columns_in, stacked
from nlwidgets.errors import InputError, as_several, listing
from nlwidgets.formula.parse import parse_lines
from nlwidgets.formula.tree import leaf_names
from nlwidgets.spec import FitSpec


def _named_response(formula: Any, others: set[str]) -> str | None:
    """What a formula calls the stacked column: the name left of `~` that is no other column."""
    if not isinstance(formula, str) or "~" not in formula:
        return None
    lefts = [line.node.args[0] for line in parse_lines(formula) if line.node.op == "response"]
    new = [n for kind in ("name", "var") for n in leaf_names(lefts, kind) if n not in others]
    if lefts and len(set(new)) != 1:
        raise InputError(
            "With several y columns, the left of `~` gives their values one new name, as in "
            '"od ~ dose_response(conc)".'
        )
    return new[0] if new else None


def _each(given: Any, stacking: Stacking) -> tuple[Any, ...]:
    """One cell may be given alone, as in `exclude=(3, "rep2")`."""
    is_cell = isinstance(given, tuple) and len(given) > 1 and isinstance(given[-1], str)
    return (given,) if is_cell and given[-1] in dict(stacking.columns) else as_several(given)


def _cell(given: Any, stacking: Stacking) -> tuple[int, str | None]:
    row, name = given if isinstance(given, tuple | list) and len(given) == 2 else (given, None)
    is_whole = isinstance(row, int | np.integer) and not isinstance(row, bool)
    if not is_whole or not 0 <= row < len(stacking.wide):
        raise InputError(
            f"`exclude_rows` takes positions from 0 to {len(stacking.wide) - 1}, or a position "
            f"and a y column for one cell, not {given!r:.40}."
        )
    name, names = None if name is None else stacking.wide.name_of(name), dict(stacking.columns)
    if name is not None and name not in names:
        raise InputError(f"`{name}` is not among the y columns, which are {listing(names)}.")
    return int(row), name


def _labels(given: Any, stacking: Stacking) -> tuple[Any, ...]:
    """For `exclude`. A column may go by any of its names, and an empty cell is left out already."""
    wide, names, found = stacking.wide, dict(stacking.columns), []
    for label in _each(given, stacking):
        is_cell = isinstance(label, tuple | list) and len(label) == wide.index.nlevels + 1
        if is_cell and is_hashable(tuple(label)) and label[-1] in wide:
            row, name = label[:-1], wide.name_of(label[-1])
            label = (*row, name)
            is_there = name in names and (row[0] if len(row) == 1 else tuple(row)) in wide.index
            if is_there and label not in stacking.index:
                continue
        found.append(label)
    return tuple(found)


def with_one_y(
    formula: Any, table: Table, options: Mapping[str, Any]
) -> tuple[Table, dict[str, Any]]:
    """The table and the options for a fit, whether or not `y` is several columns."""
    options = dict(options)
    if not are_several(options.get("y"), table):
        return table, options
    columns = columns_in(options["y"], table)
    xs = options.get("x") if are_several(options.get("x"), table) else [options.get("x")]
    for name in (table.name_of(x) for x in xs or () if np.isscalar(x) and x in table):
        if name in dict(columns):
            raise InputError(f"`{name}` cannot be both x and one of the y columns.")
    named = _named_response(formula, set(table.names).difference(dict(columns)))
    table = stacked(table, columns, named)
    stacking = table.stacking
    assert stacking is not None
    options["y"] = None if named else stacking.response
    if options.get("exclude") is not None:
        options["exclude"] = _labels(options["exclude"], stacking)
    if options.get("exclude_rows") is not None:
        cells = [_cell(one, stacking) for one in _each(options["exclude_rows"], stacking)]
        options["exclude_rows"] = stacking.positions(cells)
    return table, options


def kept_wide(
    spec: FitSpec, old: Table, new: Table | None, changes: Mapping[str, Any]
) -> tuple[Table, dict[str, Any]]:
    """For `Fit.update`: the table, and the options that carry a fit's y columns over to it."""
    stacking = old.stacking
    if stacking is None or (new is not None and stacking.response in new and "y" not in changes):
        return old if new is None else new, {}
    cells = stacking.cells(spec.exclude_rows)
    kept: dict[str, Any] = {"y": stacking.y, "exclude": spec.exclude, "exclude_rows": cells}
    if "y" in changes:  # The cells that were left out stay so, where their columns remain.
        y, wide = changes["y"], stacking.wide
        names = dict(columns_in(y, wide)) if new is None and are_several(y, wide) else {}
        for option in ("exclude", "exclude_rows"):
            kept[option] = [c for c in kept[option] if type(c) is not tuple or c[-1] in names]
    return stacking.wide if new is None else new, kept
