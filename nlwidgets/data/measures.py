"""A column of any type as measurements: numbers, or dates that await an origin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data import molar
from nlwidgets.data.cells import Cells, is_censored, means_missing, plain
from nlwidgets.data.dates import is_date, is_duration, read_dates, read_durations, with_long_times
from nlwidgets.data.limits import without_signs
from nlwidgets.data.numerals import read_numerals, read_plain, readings
from nlwidgets.errors import listing

Kind = Literal["number", "date", "duration", "text"]

_SAMPLE = 60


@dataclass(frozen=True)
class Measures:
    values: Array | pd.DatetimeIndex
    notes: tuple[str, ...] = ()
    #: Where cells hold limits, as `limits.without_signs` gives them.
    sides: Array | None = None


def _in_days(name: str) -> str:
    return f"The durations in `{name}` were read as days."


def read_typed(name: str, column: pd.Series) -> Measures | None:
    """A column whose type says what it holds, or None if its cells must be looked at."""
    dtype = column.dtype
    if dtype.kind in "fiub":
        if isinstance(dtype, np.dtype):
            return Measures(column.values.astype(float))
        return Measures(column.to_numpy(dtype=float, na_value=np.nan, copy=True))
    if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
        return Measures(pd.DatetimeIndex(column, copy=True))
    if dtype.kind == "m" and isinstance(dtype, np.dtype):
        return Measures(column.to_numpy() / np.timedelta64(1, "D"), (_in_days(name),))
    return None


def read_cells(name: str, column: pd.Series, marks_elsewhere: Callable[[], set[str]]) -> Measures:
    cells, sides = without_signs(Cells.of(name, column))
    if len(cells.values) > _SAMPLE and (numbers := read_plain(cells.values)) is not None:
        return Measures(cells.spread(numbers), (), sides)
    present = {at: plain(c) if isinstance(c, str) else c for at, c in enumerate(cells.values)}
    absent = [present.pop(at) for at in list(present) if means_missing(present[at])]
    notes = _missing_notes(name, absent)
    present = dict(zip(present, with_long_times(list(present.values())), strict=True))
    kind = _commonest_kind(list(present.values())[:_SAMPLE])
    if kind == "date":
        dates, more = read_dates(cells, present)
        return Measures(dates, (*notes, *more))
    if kind == "duration":
        values, more = read_durations(cells, present), [_in_days(name)]
    elif molar.are_concentrations(present.values()):
        values, more = _read_concentrations(cells, present, marks_elsewhere)
    else:
        values, more = read_numerals(cells, present, marks_elsewhere)
    distinct = [values.get(at, np.nan) for at in range(len(cells.values))]
    return Measures(cells.spread(distinct), (*notes, *more), sides)


def _read_concentrations(
    cells: Cells, present: dict[int, Any], marks_elsewhere: Callable[[], set[str]]
) -> tuple[dict[int, Any], list[str]]:
    """In the unit of the header, or else in M, so that any two tables agree."""
    parts = {at: molar.split(str(cell)) for at, cell in present.items()}
    numerals = {at: number for at, (number, _) in parts.items()}
    (numbers, notes), to = (
        read_numerals(cells, numerals, marks_elsewhere),
        molar.named_in(cells.name) or "M",
    )
    values = {at: molar.converted(numbers[at], unit or to, to) for at, (_, unit) in parts.items()}
    return values, [*notes, f"The concentrations in `{cells.name}` were read in {to}."]


def _missing_notes(name: str, absent: list[str]) -> list[str]:
    markers = dict.fromkeys(filter(None, absent))
    return [f"In `{name}`, {listing(markers)} counted as missing."] if markers else []


def kind_of_cell(cell: Any) -> Kind:
    if is_duration(cell):
        return "duration"
    if readings(cell).is_number or is_censored(cell):
        return "number"
    return "date" if is_date(cell) else "text"


def _commonest_kind(cells: list[Any]) -> Kind:
    kinds = [kind_of_cell(cell) for cell in cells]
    return max(("number", "date", "duration", "text"), key=kinds.count) if kinds else "text"


def sample_of(column: pd.Series) -> list[Any]:
    """The first few cells that hold something."""
    head = column.iloc[: 50 * _SAMPLE].dropna().iloc[:_SAMPLE].tolist()
    cells = (plain(cell) if isinstance(cell, str) else cell for cell in head)
    return [cell for cell in cells if not means_missing(cell)]


def kind_of(column: pd.Series) -> Kind:
    """What most of a column holds, judged from its type or its first cells."""
    if column.dtype.kind in "fiub":
        return "number"
    sample = sample_of(column)
    return (
        "number" if molar.are_concentrations(sample) else _commonest_kind(with_long_times(sample))
    )


def has_molar_cells(column: pd.Series) -> bool:
    """Whether its cells are such as `3 nM`."""
    return column.dtype.kind not in "fiub" and molar.are_concentrations(sample_of(column))


def decimal_marks(frame: pd.DataFrame) -> set[str]:
    """The decimal marks that the table's columns clearly use."""
    marks = set()
    for _, column in frame.items():
        if kind_of(column) == "number":
            for cell in sample_of(column):
                has_fraction = isinstance(cell, float) and not cell.is_integer()
                marks.add("." if has_fraction else readings(cell).mark)
    return {mark for mark in marks if mark}
