"""A column as group labels."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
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
_WORD = re.compile(r"[^\W\d_]{3}")
#: A spelling that is rarer than both of these allow is too rare to be a group of its own.
_MOST_SLIPS, _ROWS_FOR_EACH_SLIP = 2, 4
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Factor:
    """A column as categories. `codes` index `levels`, and are -1 where the label is missing."""

    codes: Array
    levels: tuple[str, ...]
    #: What reading changed, in sentences for the user.
    notes: tuple[str, ...] = ()
    #: Readings that deserve a warning instead, as the user may have meant otherwise.
    doubts: tuple[str, ...] = ()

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
            return replace(self, codes=codes)
        renumbered = np.where(codes < 0, -1, np.searchsorted(used, codes))
        return replace(self, codes=renumbered, levels=tuple(self.levels[code] for code in used))


def label_text(value: Any) -> str:
    """One missing label turns a column of integers into floats; the labels stay as they were."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return date_text(value)
    return tidy(str(value))


def read_labels(name: str, column: pd.Series, known: Collection[str] = ()) -> Factor:
    """Labels that differ only in spacing or a closing full stop are one level.

    Capitals count, as in `Bt` and `bt`, but for a slip in a row or two. A Categorical is taken to
    be deliberate, and so are the `known` levels. A Categorical keeps its order.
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
            spellings.setdefault(key, []).append(at)
    counts = np.bincount(cells.codes + 1)[1:]
    doubts = [] if deliberate else _settle_capitals(name, spellings, texts, counts, known)
    keys = _in_order(spellings, cells, column.dtype.categories if deliberate else None)
    level_of, levels, notes = [-1] * len(texts), [], []
    for level, key in enumerate(keys):
        rows: dict[str, int] = {}
        for at in spellings[key]:
            level_of[at] = level
            rows[texts[at]] = rows.get(texts[at], 0) + int(counts[at])
        levels.append(max(sorted(rows, key=str.swapcase), key=rows.__getitem__))
        if len(rows) > 1:
            notes.append(_joined(name, rows))
    told = tuple(note for note in notes if note not in doubts)
    return Factor(cells.spread(level_of, empty=-1), tuple(levels), told, tuple(doubts))


def _joined(name: str, texts: Iterable[str]) -> str:
    return f"In `{name}`, {listing(sorted(texts))} were taken as one group."


def _is_plain_word(text: str) -> bool:
    """Not a symbol such as `Bt`, nor one with capitals inside it, such as `lacZ`."""
    usual = text.lower(), text.upper(), text.title(), text.capitalize()
    return text in usual and _WORD.search(text) is not None


def _settle_capitals(
    name: str,
    spellings: dict[str, list[int]],
    texts: list[str],
    counts: Array,
    known: Collection[str],
) -> list[str]:
    """Move each slip in `spellings` to its usual form, and say what was done with every variant."""
    alike: dict[str, list[str]] = {}
    for key in spellings:
        alike.setdefault(key.casefold(), []).append(key)
    doubts = []
    for keys in (keys for keys in alike.values() if len(keys) > 1):
        rows = {key: int(counts[spellings[key]].sum()) for key in keys}
        shown = {key: texts[spellings[key][0]] for key in keys}
        usual = max(keys, key=rows.__getitem__)
        slips = [
            key
            for key in keys
            if rows[key] <= min(_MOST_SLIPS, rows[usual] / _ROWS_FOR_EACH_SLIP)
            if _is_plain_word(shown[key]) and _is_plain_word(shown[usual])
            if shown[key] not in known
        ]
        for key in slips:
            spellings[usual] += spellings.pop(key)
            del shown[key]
        if slips:
            doubts.append(_joined(name, {texts[at] for at in spellings[usual]}))
        if len(shown) > 1:
            doubts.append(
                f"In `{name}`, {listing(sorted(shown.values()))} differ only in their capitals, "
                "and were kept as separate groups. If they are one group, write them alike."
            )
    return doubts


def _in_order(
    spellings: dict[str, list[int]], cells: Cells, categories: pd.Index | None
) -> list[str]:
    first = {key: cells.values[places[0]] for key, places in spellings.items()}
    if categories is not None:
        return sorted(first, key=lambda key: categories.get_loc(first[key]))
    if len(types := set(map(type, first.values()))) == 1 and types < {float, pd.Timedelta}:
        return sorted(first, key=first.__getitem__)
    if all(map(_NUMBER.fullmatch, first)):
        return sorted(first, key=float)
    return sorted(first, key=lambda key: (key.casefold(), key))
