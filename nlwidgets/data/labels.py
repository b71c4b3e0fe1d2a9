"""A column as group labels."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.cells import Cells, plain, tidy
from nlwidgets.data.dates import date_text
from nlwidgets.errors import listing

# What missing values become when a column is turned into text. "None" and "NA" may be labels.
_MISSING = {"", "nan", "NaN", "NaT", "<NA>", "#N/A"}
_SPACE_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d) | (?!\d)")
_ALLELE_PAIRS = re.compile(r"(?:([a-z])\1)+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Factor:
    """A column as categories. `codes` index `levels`, and are -1 where the label is missing."""

    codes: Array
    levels: tuple[str, ...]
    #: What reading changed, in sentences for the user.
    notes: tuple[str, ...] = ()

    def labels(self) -> list[str | None]:
        """Each row's level; None where it is missing."""
        levels = (*self.levels, None)
        return [levels[code] for code in self.codes]

    def take(self, positions: Array) -> "Factor":
        """These rows, and only the levels that they use."""
        codes = self.codes[positions]
        if len(codes) < len(self.levels):
            used = np.unique(codes[codes >= 0])
        else:
            used = np.flatnonzero(np.bincount(codes + 1)[1:])
        if len(used) == len(self.levels):
            return Factor(codes, self.levels, self.notes)
        renumbered = np.where(codes < 0, -1, np.searchsorted(used, codes))
        return Factor(renumbered, tuple(self.levels[code] for code in used), self.notes)


def label_text(value: Any) -> str:
    """One missing label turns a column of integers into floats; the labels stay as they were."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return date_text(value)
    return tidy(str(value))


def read_labels(name: str, column: pd.Series) -> Factor:
    """Labels that differ only in case, spacing or a closing full stop are one level.

    A Categorical is taken to be deliberate: it keeps its order, and its capitals count.
    """
    if column.dtype.kind in "iu":
        codes, numbers = pd.factorize(column.values, sort=True)
        return Factor(codes, tuple(map(str, numbers.tolist())))
    cells = Cells.of(name, column)
    deliberate = isinstance(column.dtype, pd.CategoricalDtype)
    texts = [label_text(value) for value in cells.values]
    spellings: dict[str, list[int]] = {}
    for at, text in enumerate(texts):
        if text not in _MISSING:
            key = _SPACE_NOT_BETWEEN_DIGITS.sub("", plain(text).rstrip(".,;"))
            spellings.setdefault(key if deliberate else key.casefold(), []).append(at)
    keys = _in_order(spellings, cells, column.dtype.categories if deliberate else None)
    counts = np.bincount(cells.codes + 1)[1:]
    level_of, levels, notes = [-1] * len(texts), [], []
    for level, key in enumerate(keys):
        rows: dict[str, int] = {}
        for at in spellings[key]:
            level_of[at] = level
            rows[texts[at]] = rows.get(texts[at], 0) + int(counts[at])
        levels.append(max(sorted(rows, key=str.swapcase), key=rows.__getitem__))
        if len(rows) > 1:
            _refuse_genotypes(cells, key, spellings[key])
            notes.append(f"In `{name}`, {listing(sorted(rows))} were taken as one group.")
    return Factor(cells.spread(level_of, empty=-1), tuple(levels), tuple(notes))


def _in_order(
    spellings: dict[str, list[int]], cells: Cells, categories: pd.Index | None
) -> list[str]:
    first = {key: cells.values[places[0]] for key, places in spellings.items()}
    if categories is not None:
        return sorted(first, key=lambda key: categories.get_loc(first[key]))
    if len(types := set(map(type, first.values()))) == 1 and types < {float, pd.Timedelta}:
        return sorted(first, key=first.__getitem__)
    return sorted(first, key=float if all(map(_NUMBER.fullmatch, first)) else None)


def _refuse_genotypes(cells: Cells, key: str, places: list[int]) -> None:
    if _ALLELE_PAIRS.fullmatch(key):
        raise cells.refusal(
            places,
            "These could be genotypes, or one label typed in several ways. Keep them apart with "
            '`.astype("category")` on the column, or join them with `.str.upper()`.',
        )
