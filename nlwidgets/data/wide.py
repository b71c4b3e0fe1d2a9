"""A wide table, with replicates or compounds in columns, stacked to one row for each cell."""

from collections import Counter
from collections.abc import Hashable, Iterable, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data import layout
from nlwidgets.data.cells import may_mean_not_detected, means_missing, plain
from nlwidgets.data.labels import label_text
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError, counted, listing

SERIES = "series"
#: Each y column, and the name of the series that it belongs to.
Columns = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Stacking:
    """Where a stacked table came from."""

    wide: Table
    columns: Columns
    #: The stacked column's name.
    response: str
    #: For each stacked row: the position of its row in `wide`, and its place among `columns`.
    row: Array
    column: Array
    #: The labels of the stacked rows.
    index: pd.Index
    notes: tuple[str, ...]

    @property
    def y(self) -> list[str] | dict[str, list[str]]:
        return y_of(self.columns)

    def again(self, wide: Table) -> Table:
        """Another table, stacked in the same way."""
        return stacked(wide, self.columns, self.response)

    def take(self, positions: Array | None) -> "Stacking":
        """Of some stacked rows, or with None of all. Only their own series remain."""
        if positions is None:
            return self
        series = np.array([series for _, series in self.columns], dtype=object)
        kept = np.flatnonzero(np.isin(series, series[np.unique(self.column[positions])]))
        return replace(
            self,
            columns=tuple(self.columns[at] for at in kept),
            row=self.row[positions],
            column=np.searchsorted(kept, self.column[positions]),
            index=self.index[positions],
        )

    @property
    def empty_series(self) -> list[str]:
        """Those with no value at all, which therefore have no rows."""
        filled = {self.columns[at][1] for at in np.unique(self.column)}
        return [*dict.fromkeys(series for _, series in self.columns if series not in filled)]

    def cells(self, positions: Iterable[int]) -> list[tuple[int, str]]:
        """The row's position and the column's name, for each of these stacked rows."""
        return [(int(self.row[at]), self.columns[self.column[at]][0]) for at in positions]

    def positions(self, cells: Iterable[tuple[int, str | None]]) -> list[int]:
        """The reverse of `cells`, for those that hold a value. No column means the whole row."""
        names, found = [name for name, _ in self.columns], set[int]()
        for row, name in cells:
            own = range(*np.searchsorted(self.row, [row, row + 1]))
            found.update(at for at in own if name in (None, names[self.column[at]]))
        return sorted(found)


def are_several(y: Any, table: Table) -> bool:
    """A tuple may also be the one name of a column under a header of several levels."""
    if isinstance(y, tuple):
        return not (pd.api.types.is_hashable(y) and y in table)
    return isinstance(y, list | Mapping | pd.Index | range | KeysView | ValuesView) or (
        isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "OUT"
    )


def columns_in(y: Any, table: Table) -> Columns:
    """From a list of columns, or a dict of the columns of each series."""
    if not isinstance(y, Mapping):
        if any(isinstance(one, list) for one in y):
            raise InputError(
                'Name each set of replicates in a dict, as in y={"A": ["A1", "A2"], "B": ["B1"]}.'
            )
        return tuple((name, name) for name in map(table.name_of, y))
    columns: list[tuple[str, str]] = []
    for key, given in y.items():
        own = list(given) if are_several(given, table) else [given]
        if not own:
            raise InputError(f"The series `{key}` has no column.")
        columns += [(table.name_of(name), label_text(key)) for name in own]
    return tuple(columns)


def y_of(columns: Columns) -> list[str] | dict[str, list[str]]:
    """The reverse of `columns_in`."""
    sets: dict[str, list[str]] = {}
    for name, series in columns:
        sets.setdefault(series, []).append(name)
    return list(sets) if all(name == series for name, series in columns) else sets


def _check(wide: Table, columns: Columns, others: Sequence[str], response: str) -> None:
    if not columns:
        raise InputError("Choose at least one column for y.")
    if twice := [name for name, n in Counter(name for name, _ in columns).items() if n > 1]:
        raise InputError(f"The y columns name {listing(twice)} more than once.")
    if unnamed := [name for name, series in columns if not series]:
        raise InputError(f"The series of {listing(unnamed)} needs a name.")
    for name in {SERIES, response}.intersection(others):
        raise InputError(
            f"Stacking the y columns makes a column `{name}`, and the data have one already. "
            "Rename it."
        )
    if response == SERIES:
        raise InputError(f"`{SERIES}` tells the y columns apart. Call the response something else.")
    for name, _ in columns:
        if wide.kind(name) != "number" and wide.numbers(name).origin is not None:
            raise InputError(f"`{name}` holds dates, so it cannot be one of several y columns.")


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and means_missing(plain(cell)) and not may_mean_not_detected(cell)


def _values(wide: Table, name: str) -> Array:
    """Text stays text, since a cell such as `<0.05` is more than a number."""
    column = wide.column(name)
    if column.dtype.kind in "fiubm":
        return wide.numbers(name).values
    cells = column.to_numpy(object, na_value=np.nan)
    return np.array([np.nan if _is_empty(cell) else cell for cell in cells], object)


def response_name(taken: Sequence[str]) -> str:
    name = "response"
    while name in taken:
        name += "_"
    return name


def stacked(
    wide: Table, columns: Columns, response: str | None = None, every_row: bool = False
) -> Table:
    """Row by row, without the empty cells. Each is labelled by its row and its column.

    The other columns are repeated, and `series` says which set each value belongs to. With
    `every_row`, a row with no value keeps its first cell.
    """
    wide = wide.snapshot()
    names = [wide.name_of(name) for name, _ in columns]
    others = [name for name in wide.names if name not in names]
    response = response or response_name(others)
    _check(wide, columns, others, response)
    cells = np.column_stack([_values(wide, name) for name in names])
    is_filled, not_data = pd.notna(cells), layout.rows_that_are_not_data(wide.frame)
    is_filled[:, 0] |= every_row & ~is_filled.any(axis=1)
    is_filled[list(not_data)] = False
    row, column = np.nonzero(is_filled)
    frame = wide.frame.drop(columns=names).take(row)
    labels: list[Any] = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    labels.append(np.array(names, dtype=object)[column])
    unnamed: list[Hashable] = [None] * len(labels)
    frame.index = pd.MultiIndex.from_arrays(labels, names=unnamed)
    codes, levels = pd.factorize(np.array([series for _, series in columns], dtype=object))
    frame[SERIES] = pd.Categorical.from_codes(codes[column], pd.Index(levels))
    frame[response] = cells[row, column]
    notes = list(not_data.values())
    if empty := (len(wide) - len(not_data)) * len(names) - len(row):
        notes.append(f"The y columns have {counted(empty, 'empty cell')}.")
    table = wide.laid_out_as(frame)
    table.stacking = Stacking(wide, columns, response, row, column, frame.index, tuple(notes))
    return table
