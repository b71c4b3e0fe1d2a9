"""A user's table, read column by column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, did_you_mean, listing


@dataclass(frozen=True)
class Numbers:
    """A column as float64, with NaN where a value is missing."""

    values: Array
    #: Day 0, if the column holds dates.
    origin: pd.Timestamp | None = None


@dataclass(frozen=True)
class Factor:
    """A column as categories. `codes` index `levels`, and are -1 where the label is missing."""

    codes: Array
    levels: tuple[str, ...]


class Table:
    """Reads columns by their names as text. What it returns never shares the caller's memory."""

    def __init__(self, data: Any) -> None:
        self.frame: pd.DataFrame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
        self.names: tuple[str, ...] = tuple(map(str, self.frame.columns))

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    def column(self, name: str) -> pd.Series:
        if name not in self.names:
            advice = did_you_mean(name, self.names) or f" It has {listing(self.names)}."
            raise InputError(f"The data have no column `{name}`.{advice}")
        return self.frame[self.frame.columns[self.names.index(name)]]

    def numbers(self, name: str, origin: Any = None) -> Numbers:
        """Dates become days since `origin`, by default the column's earliest date."""
        column = self.column(name)
        if column.dtype.kind == "M":
            origin = column.min() if origin is None else pd.Timestamp(origin)
            return Numbers(((column - origin) / pd.Timedelta(days=1)).to_numpy(float), origin)
        return Numbers(column.to_numpy(dtype=float, na_value=np.nan, copy=True))

    def factor(self, name: str) -> Factor:
        """Levels are sorted, unless the column is a Categorical with an order of its own."""
        codes, levels = pd.factorize(self.column(name), sort=True)
        return Factor(codes, tuple(map(str, levels)))

    def snapshot(self) -> "Table":
        """A table that later changes to the caller's frame do not reach."""
        return Table(self.frame.copy())
