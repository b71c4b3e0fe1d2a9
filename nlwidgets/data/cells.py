"""What one cell holds, and how a message points at cells."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, listing

_INVISIBLE = re.compile("[\x00\u200b\u2060\ufeff]")
# Compatibility normalisation would turn 10² into 102.
_RAISED_OR_LOWERED = re.compile("([²³¹\u2070-\u209f]+)")
_MISSING = re.compile(
    r"|[-–—.?*]+|n\.? ?[/.]? ?[ad]\.?|nan|nat|<na>|null|none|missing|#n/a|#[a-z/0]+[!?]",
    re.IGNORECASE,
)
_NOT_DETECTED = re.compile(r"n\.? ?[/.]? ?d\.?", re.IGNORECASE)
_CENSORED = re.compile(r"[<>≤≥].+|b\.?[dq]\.?l\.?|blq|b?lo[dq]|trace|tntc", re.IGNORECASE)


def tidy(text: str) -> str:
    """Text without stray spaces and invisible characters."""
    return " ".join(_INVISIBLE.sub("", text).split())


def plain(text: str) -> str:
    """Tidy text, with one spelling for characters that Unicode has several for."""
    if not text.isascii():
        parts = _RAISED_OR_LOWERED.split(text.replace("−", "-"))
        parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
        text = "".join(parts)
    return tidy(text)


def means_missing(cell: Any) -> bool:
    """Whether this plain text stands where a measurement is absent."""
    return isinstance(cell, str) and _MISSING.fullmatch(cell) is not None


def may_mean_not_detected(cell: Any) -> bool:
    """`ND` is "not determined" to some, and to others a value too low to measure."""
    return isinstance(cell, str) and _NOT_DETECTED.fullmatch(plain(cell)) is not None


def is_censored(cell: Any) -> bool:
    return isinstance(cell, str) and not means_missing(cell) and bool(_CENSORED.fullmatch(cell))


@dataclass(frozen=True)
class Cells:
    """A column as its distinct values, so that each is read once. Code -1 is an empty cell."""

    name: str
    index: pd.Index
    codes: Array
    values: list[Any]

    @classmethod
    def of(cls, name: str, column: pd.Series) -> "Cells":
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            raise InputError(
                f"`{name}` holds collections such as `{column.iloc[0]!s:.40}`. Give each value a "
                "row of its own, for example with `DataFrame.explode`."
            ) from None
        return cls(name, column.index, codes, distinct.tolist())

    def spread(self, results: Sequence[Any], empty: Any = np.nan) -> Array:
        """One result for each distinct value, as one for each row."""
        return np.array([*results, empty])[self.codes]

    def refusal(self, offenders: Sequence[int], problem: str) -> InputError:
        """An error that shows some of the distinct values, and where the first of them is."""
        row = next(iter(self.index[self.codes == offenders[0]]))
        shown = listing((f"{self.values[at]!s:.40}" for at in offenders), most=4)
        place = f"row {row}" if len(offenders) == 1 else f"the first in row {row}"
        return InputError(f"`{self.name}` holds {shown} ({place}). {problem}")
