"""Numbers held as text, written with a decimal point or a decimal comma."""

import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nlwidgets.data.cells import Cells, is_censored


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    # Pairs before the last three digits are India's lakhs and crores.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+,\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]? ?(?:{digits})(?:[eE][+-]?\d+)?")


_WITH_POINT, _WITH_COMMA = _notation(".", ","), _notation(",", ".")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '’"), str.maketrans(",", ".", ". '’")
_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}


class Readings(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma."""

    point: float | None
    comma: float | None

    @property
    def is_number(self) -> bool:
        return self.point is not None or self.comma is not None

    @property
    def is_ambiguous(self) -> bool:
        return self.point is not None and self.comma is not None and self.point != self.comma

    @property
    def mark(self) -> str | None:
        """The decimal mark that this cell proves, if any."""
        if (self.point is None) == (self.comma is None):
            return None
        return "," if self.point is None else "."


def readings(cell: Any) -> Readings:
    if isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
        return Readings(float(cell), float(cell))
    if not isinstance(cell, str):
        return Readings(None, None)
    if (word := _WORDS.get(cell.lower())) is not None:
        return Readings(word, word)
    text = cell.removesuffix("%").rstrip()
    return Readings(
        float(text.translate(_FROM_POINT)) if _WITH_POINT.fullmatch(text) else None,
        float(text.translate(_FROM_COMMA)) if _WITH_COMMA.fullmatch(text) else None,
    )


def read_plain(cells: list[Any]) -> list[float] | None:
    """A shortcut for text that Python can read, and whose points are clearly decimal."""
    try:
        if "_" not in "".join(cells) and any(readings(c.strip()).mark == "." for c in cells[:100]):
            return list(map(float, cells))
    except (TypeError, ValueError):
        pass
    return None


def read_numerals(
    cells: Cells, present: dict[int, Any], marks_elsewhere: Callable[[], set[str]]
) -> tuple[dict[int, Any], list[str]]:
    """The value of each cell that is present, and notes on how they were read."""
    found = {at: readings(cell) for at, cell in present.items()}
    _refuse_words(cells, {at: present[at] for at in found if not found[at].is_number})
    notes = _percent_notes(cells, present)
    marks = {reading.mark for reading in found.values() if reading.mark}
    if doubtful := [at for at in found if found[at].is_ambiguous]:
        marks = marks or _likely_marks(present, doubtful, marks_elsewhere())
        if len(marks) != 1:
            raise _ambiguity(cells, doubtful, found[doubtful[0]])
        value = found[doubtful[0]].comma if "," in marks else found[doubtful[0]].point
        if "," in marks or "," in present[doubtful[0]]:
            notes.append(f"In `{cells.name}`, `{present[doubtful[0]]}` was read as {value:.15g}.")
    values = {
        at: comma if point is None or (comma is not None and "," in marks) else point
        for at, (point, comma) in found.items()
    }
    return values, notes


def _likely_marks(present: dict[int, Any], doubtful: list[int], elsewhere: set[str]) -> set[str]:
    """What the rest of the table says of a column in which every mark has three digits after it."""
    separators = {present[at].removesuffix("%").rstrip()[-4] for at in doubtful}
    if separators == {"."}:
        return set() if "," in elsewhere else {"."}
    if separators == {","} and elsewhere == {","}:
        return {","}
    # 950 beside 1,200, in a table that has decimal points: no one would write 1.2 that way.
    hundreds = any(re.fullmatch(r"-?[1-9]\d\d", str(cell)) for cell in present.values())
    return {"."} if separators == {","} and elsewhere == {"."} and hundreds else set()


def _ambiguity(cells: Cells, doubtful: list[int], first: Readings) -> Exception:
    return cells.refusal(
        doubtful,
        f"That could mean {first.point:.15g} or {first.comma:.15g}. Say which when you read the "
        'file: `pandas.read_csv(..., thousands=",")`, or `decimal=",", thousands="."`.',
    )


def _refuse_words(cells: Cells, words: dict[int, Any]) -> None:
    if censored := [at for at, cell in words.items() if is_censored(cell)]:
        raise cells.refusal(
            censored,
            "That is a limit, not a measurement, and leaving it out biases a fit. Write the limit "
            "as a number, as in `<0.05` or `>300`.",
        )
    if words:
        raise cells.refusal(
            list(words),
            "That is not a number or a date. Correct those cells, empty them to leave their rows "
            "out, or choose another column.",
        )


def _percent_notes(cells: Cells, present: dict[int, Any]) -> list[str]:
    percents = [at for at, cell in present.items() if str(cell).endswith("%")]
    if percents and len(percents) < len(present):
        raise cells.refusal(
            percents,
            "Its other values have no percent sign, so their scale is in doubt. Write all of "
            "them the same way.",
        )
    return [f"`{cells.name}` was read in percent: 50% is 50."] if percents else []
