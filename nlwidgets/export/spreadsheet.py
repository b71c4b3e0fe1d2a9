"""A table as text for a spreadsheet, with every digit, and with no cell that it would run."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

#: A spreadsheet takes a cell that begins so for a formula, unless it is a plain number. One that
#: splits its lines at semicolons would also find a cell after each of those.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def _cell(value: Any) -> str:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, tuple | list):
        value = ", ".join(map(str, value))
    if pd.isna(value):
        return ""
    if isinstance(value, float) and math.isfinite(value):
        return repr(value).removesuffix(".0")
    text = " ".join(str(value).split())
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)


def rows_of(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """The header, and then each row after its labels."""
    index = frame.index
    yield [*("" if name is None else name for name in index.names), *frame.columns]
    for label, *cells in frame.itertuples(name=None):
        yield [*(label if index.nlevels > 1 else [label]), *cells]


def as_text(rows: Iterable[Iterable[Any]], separator: str) -> str:
    text = StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n")
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()
