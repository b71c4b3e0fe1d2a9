"""Numbers and dates as people read and type them."""

import math
import re
from typing import NamedTuple

import pandas as pd

from nlwidgets.data import molar
from nlwidgets.data.dates import DAY, days_since, is_date, read_origin
from nlwidgets.data.numerals import readings
from nlwidgets.digits import readable, short_exponent
from nlwidgets.errors import InputError

#: A number of no more digits than this is taken to have been typed.
_TYPED_DIGITS = 12
#: Past so many days from the origin, a value is shown as a number.
_FARTHEST_DAYS = 1e5
_DATE_UNITS = {"D": 1.0, "min": 1 / 1440, "s": 1 / 86_400}
_NUMERALS = re.compile(r"[-+\d.,'’eE]+")


class Dose(NamedTuple):
    """What a field holds, if that is in the units of a column."""

    column: str
    #: Its molar unit, if that is known.
    unit: str | None
    is_logged: bool = False


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def date_at(days: float, origin: pd.Timestamp) -> pd.Timestamp:
    return origin.as_unit("us") + pd.Timedelta(microseconds=round(days * DAY.total_seconds() * 1e6))


def _date_text(days: float, origin: pd.Timestamp, unit: str) -> str:
    date = date_at(days, origin).tz_localize(None).round(unit)
    return re.sub(r" 00:00:00$|:00$", "", date.isoformat(" "))


def _date_unit(resolution: float) -> str:
    return next((unit for unit, days in _DATE_UNITS.items() if not resolution < days), "s")


def shown(value: float, origin: pd.Timestamp | None = None, within: float = math.inf) -> str:
    """A number, or the date this many days after `origin`, exact enough to tell `within` apart."""
    if origin is None or not abs(value) < _FARTHEST_DAYS:
        # A width that is below the value's own rounding calls for no digits.
        is_narrow = 100 * within < abs(value) < 1e15 * within
        digits = min(int(math.log10(abs(value) / within)) + 3, 15) if is_narrow else 4
        return readable(value, digits)
    return _date_text(value, origin, _date_unit(within))


def in_full(value: float, origin: pd.Timestamp | None = None) -> str:
    """A value that the user chose, as it would be typed."""
    if origin is not None and abs(value) < _FARTHEST_DAYS:
        return _date_text(value, origin, "ms")
    return short_exponent(f"{value + 0.0:.15g}") if math.isfinite(value) else readable(value)


def to_resolution(value: float, resolution: float, origin: pd.Timestamp | None = None) -> str:
    """For a field: a typed value in full, and any other to within `resolution`.

    js/src/numbers.ts does the same during a drag.
    """
    if not math.isfinite(value):
        return readable(value)
    if origin is not None and abs(value) < _FARTHEST_DAYS:
        is_typed = abs(math.remainder(value * 86_400, 1)) < 1e-5
        return _date_text(value, origin, "s" if is_typed else _date_unit(resolution))
    if shortened(value, 1) == value:
        return in_full(value)
    power = math.floor(math.log10(abs(value)))
    finest = math.floor(math.log10(resolution)) if 0 < resolution < math.inf else power
    digits = max(4, power - finest + 1, power + 1 if power < _TYPED_DIGITS else 0)
    return in_full(float(f"{value:.{min(digits, 15)}g}"))


def shortened(value: float, digits: int) -> float:
    """Rounded, unless it is short enough to have been typed."""
    return value if float(f"{value:.{_TYPED_DIGITS}g}") == value else float(f"{value:.{digits}g}")


def _typed_date(text: str, origin: pd.Timestamp) -> float:
    try:
        return float(days_since(pd.DatetimeIndex([read_origin(text)]), origin)[0][0])
    except InputError:
        raise InputError(
            f"“{text[:40]}” is no date, or could be either of two. Write the year first, as in "
            "2024-03-31 or 2024-03-31 14:30."
        ) from None


def _typed_dose(number: str, unit: str, dose: Dose) -> float:
    if dose.unit is None:
        raise InputError(
            f"`{dose.column}` is not known to be molar, so “{number} {unit}” cannot be converted. "
            "Type a plain number, in the units of that column."
        )
    value = molar.converted(typed(number), unit, dose.unit)
    if dose.is_logged and value <= 0:
        raise InputError(f"`{dose.column}` is a logarithm, so the dose must be above 0.")
    return math.log10(value) if dose.is_logged else value


def typed(
    text: str,
    origin: pd.Timestamp | None = None,
    near: float | None = None,
    dose: Dose | None = None,
) -> float:
    """The number in a field, with either decimal mark. With an `origin`, a date will do, and for a
    `dose`, a concentration such as 3 nM.

    The page writes 1550 as 1,550, so that is how it is read, if that is closer than 1.55 to the
    size `near` that is expected. Otherwise, or if no size is expected, the user is asked.
    """
    text = text.strip().replace("−", "-")
    if origin is not None and is_date(text):
        return _typed_date(text, origin)
    number, unit = molar.split(text)
    if dose and unit:
        return _typed_dose(number, unit, dose)
    point, comma = readings(text) if _NUMERALS.fullmatch(text) else (None, None)
    value = comma if point is None else point
    if value is None or not math.isfinite(value):
        kind = "a number" if origin is None else "a date or a number of days"
        example = "0.25 or 1e-3" if origin is None else "2024-03-31 or 12.5"
        raise InputError(f"“{text[:40]}” is not {kind}. Write it like {example}.")
    is_doubtful = "," in text and point != comma
    if is_doubtful and point and comma and not abs(near or 0) >= math.sqrt(point * comma):
        raise InputError(f"“{text}” could be {in_full(point)} or {in_full(comma)}. Type which.")
    return value


def typed_list(
    text: str, origin: pd.Timestamp | None, near: float, dose: Dose | None = None
) -> list[float]:
    """A list such as "1; 2.5; 10". A comma with no space after it belongs to its number."""
    pieces = [text] if is_date(text.strip()) else re.split(r";|,\s", text)
    try:
        return [typed(piece, origin, near, dose) for piece in pieces if piece.strip()]
    except InputError as error:
        raise InputError(f"{error} Put semicolons between values, as in 1; 2; 4.") from None
