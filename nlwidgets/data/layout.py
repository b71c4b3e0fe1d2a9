"""What a spreadsheet's layout leaves in a frame: one wide column, and rows that are not data."""

import re
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.cells import means_missing, plain, tidy
from nlwidgets.data.measures import has_molar_cells, kind_of, kind_of_cell
from nlwidgets.errors import InputError

_SEPARATORS = {"\t": "\\t", ";": ";", "|": "|", ",": ",", " ": "\\s+"}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "avg"}
_OTHER_SUMMARIES = {"median", "sd", "std", "stdev", "se", "sem", "min", "max", "n", "count"}
_EDGE_ROWS = 8


def split_single_column(frame: pd.DataFrame) -> pd.DataFrame:
    """The table that a file held, if it was read with the wrong separator."""
    header = str(frame.columns[0])
    mark = next((mark for mark in _SEPARATORS if mark in header.strip()), None)
    if mark is None or (mark in ", " and not _has_lines(frame.iloc[:, 0], mark)):
        return frame
    pieces = frame
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        # Decimal commas cut each line up, and pandas made an index of all but the last piece.
        pieces = frame.reset_index(allow_duplicates=True)
    advice = InputError(
        f"The data have one column, `{header}`, so the file was read with the wrong separator. "
        f'Read it with `pandas.read_csv(..., sep="{_SEPARATORS[mark]}")`, and add `decimal=","` '
        "if it has decimal commas."
    )
    # A piece that became a number has lost its leading zeros: 1,05 cannot be told from 1,5.
    if any(dtype.kind in "fiu" for dtype in pieces.dtypes):
        raise advice
    lines = [",".join(map(str, filter(pd.notna, row))) for row in pieces.to_numpy(object)]
    text = "\n".join([header, *lines])
    # With decimal commas about, 1.200 is not for pandas to read as 1.2.
    as_text = mark != "," and re.search(r"\d,\d", text)
    try:
        split = pd.read_csv(
            StringIO(text),
            sep=r"\s+" if mark == " " else mark,
            dtype=str if as_text else None,
            keep_default_na=False,
            na_values=[""],
        )
    except pd.errors.ParserError:
        raise advice from None
    if not split.index.equals(pd.RangeIndex(len(split))):
        raise advice
    return split


def _has_lines(column: pd.Series, mark: str) -> bool:
    return kind_of(column) == "text" and any(
        mark in str(cell).strip() for cell in column.iloc[:_EDGE_ROWS]
    )


def may_end_in_summary(values: Array) -> bool:
    """A quick screen: is one of the last values near the sum or the mean of those before it?"""
    count = max(2, len(values) - _EDGE_ROWS)
    with np.errstate(all="ignore"):
        before = float(np.add.reduce(values[:count]))
    for value in values[count:].tolist():
        if not min(abs(before - value), abs(before / count - value)) > 0.02 * abs(value):
            return True
        before, count = before + value, count + 1
    return False


def rows_that_are_not_data(frame: pd.DataFrame) -> dict[int, str]:
    """The positions of a units row and of closing totals, each with a note that says so."""
    index, rows = frame.index, {}
    numeric = [at for at, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind in "fiu"]
    if len(numeric) == frame.shape[1] and index.dtype.kind in "fiu":
        return {}
    begins_with_number = numeric and len(frame) and pd.notna(frame.iat[0, numeric[0]])
    if not begins_with_number and (units := _units_row(frame)) is not None:
        rows[units] = f"Row {index[units]} holds units or headings, and was left out."
    tails = [*frame.iloc[-_EDGE_ROWS:].to_numpy(object).T, index[-_EDGE_ROWS:]]
    for at, tail in enumerate(tails):
        for back, label in _closing_summaries(tail.tolist()).items():
            column = frame.iloc[:, at] if at < frame.shape[1] else index
            # A label that recurs is a group's name.
            if column.isin([label]).sum() == 1:
                rows[len(frame) - back] = f"The row `{tidy(label)}` is a summary, and was left out."
    return rows


def _units_row(frame: pd.DataFrame) -> int | None:
    """The first row with anything in it, if it has words above numbers and no number itself."""
    for position, row in enumerate(frame.iloc[:_EDGE_ROWS].to_numpy(object)):
        words = []
        for at, given in enumerate(row):
            cell = plain(given) if isinstance(given, str) else given
            if pd.notna(cell) is True and not means_missing(cell):
                if kind_of_cell(cell) != "text" or has_molar_cells(frame.iloc[position:, at]):
                    return None
                words.append(at)
        if words:
            below = frame.iloc[position + 1 :]
            return position if any(kind_of(below.iloc[:, at]) != "text" for at in words) else None
    return None


def _closing_summaries(tail: list[Any]) -> dict[int, str]:
    """Labels by their distance from the end. `SD` or `Max` alone may be a place or a name."""
    found = {}
    for back, cell in enumerate(reversed(tail), start=1):
        if isinstance(cell, str) and (word := tidy(cell).rstrip(":").lower()):
            if word not in _TOTALS | _OTHER_SUMMARIES:
                break
            found[back] = word, cell
    has_total = any(word in _TOTALS for word, _ in found.values())
    return {back: cell for back, (_, cell) in found.items() if has_total}


def shifted_header_notes(frame: pd.DataFrame) -> list[str]:
    """Where each line ends in a separator but the header does not, pandas shifts the names."""
    index = frame.index
    is_ordinary = index.dtype.kind == "i" and index.is_unique
    if is_ordinary or any(index.names) or frame.iloc[:, -1].notna().any():
        return []
    return [
        f"`{frame.columns[-1]}` is empty and the index holds values, so each header may stand over "
        "the wrong column. If so, read the file with `pandas.read_csv(..., index_col=False)`."
    ]


def misplaced_header_advice(frame: pd.DataFrame, name: str) -> str:
    """Why a column that the file has is not among the frame's, if the layout explains it."""
    top = frame.iloc[:_EDGE_ROWS]
    for label, row in zip(top.index, top.to_numpy(object), strict=True):
        cells = [*row, *(label if isinstance(label, tuple) else [label])]
        if name in (tidy(cell) for cell in cells if isinstance(cell, str)):
            return (
                " That name is in one of the first rows, so the file may have lines above its "
                "header. Pass over them with `pandas.read_csv(..., skiprows=...)`."
            )
    for mark in "\t;":
        if any(mark in header and name in header for header in map(str, frame.columns)):
            return f' Read the file with `pandas.read_csv(..., sep="{_SEPARATORS[mark]}")`.'
    return ""
