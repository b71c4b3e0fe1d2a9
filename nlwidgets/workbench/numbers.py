"""Numbers and dates as people read and type them."""

import math
import re

import pandas as pd

from nlwidgets.data.dates import DAY, days_since, is_date, read_origin
from nlwidgets.errors import InputError

_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def readable(value: float, digits: int = 4) -> str:
    """A few significant digits, or all those before the point."""
    if not math.isfinite(value):
        return {math.inf: "∞", -math.inf: "-∞"}.get(value, "–")
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def date_at(days: float, origin: pd.Timestamp) -> pd.Timestamp:
    return origin.as_unit("us") + pd.Timedelta(microseconds=round(days * DAY.total_seconds() * 1e6))


def shown(value: float, origin: pd.Timestamp | None = None, within: float = math.inf) -> str:
    """A number, or the date this many days after `origin`, exact enough to tell `within` apart."""
    if origin is None or not abs(value) < 1e5:
        is_narrow = 0 < 100 * within < abs(value) < math.inf
        return readable(
            value, min(int(math.log10(abs(value) / within)) + 3, 15) if is_narrow else 4
        )
    date = date_at(value, origin).tz_localize(None).round("min" if within < 1 else "D")
    return date.isoformat(" ", "minutes").removesuffix(" 00:00")


def shortened(value: float, digits: int) -> float:
    """Rounded, unless it is short enough to have been typed."""
    return value if float(f"{value:.9g}") == value else float(f"{value:.{digits}g}")


def typed(text: str, origin: pd.Timestamp | None = None) -> float:
    """The number in a field. Where days count from `origin`, a date will do."""
    text = text.strip().replace("−", "-")
    if origin is not None and is_date(text):
        return float(days_since(pd.DatetimeIndex([read_origin(text)]), origin)[0][0])
    try:
        value = float(text.replace(",", "") if _WITH_THOUSANDS.fullmatch(text) else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        example = "0.25 or 1e-3" if origin is None else "12.5 or 2024-03-31"
        raise InputError(f"“{text[:40]}” is not a number. Write it like {example}.")
    return value
