"""Dates, times and durations, as days."""

import datetime as dt
import re
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.cells import Cells, plain
from nlwidgets.errors import InputError

DAY = pd.Timedelta(days=1)

_TIME = (
    r"(?P<time>(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
    r"(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ORDINAL = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_LAST = re.compile(
    rf"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<c>\d{{4}}|\d\d){_TIME}", re.I
)
_UNMISTAKABLE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|(?:{_ORDINAL}[- /]?)?{_MONTH},?[- /]?\d{{4}}"
    rf"|\d\d?[- /]{_MONTH}[- /]\d\d|{_MONTH} {_ORDINAL},? \d{{4}}){_TIME}",
    re.I,
)
_DURATION = re.compile(
    r"(?:-?\d{1,4} days?,? \+?)?\d{1,5}:[0-5]\d:[0-5]\d(?:\.\d{1,9})?|-?\d{1,4} days?"
)
_TWO_PART_CLOCK = re.compile(r"\d+:\d\d")


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_UNMISTAKABLE.fullmatch(cell) or _YEAR_LAST.fullmatch(cell))
    return isinstance(cell, dt.date | np.datetime64 | pd.Period)


def is_duration(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_DURATION.fullmatch(cell) or _TWO_PART_CLOCK.fullmatch(cell))
    return isinstance(cell, dt.timedelta | dt.time | np.timedelta64)


def _past_24_hours(cell: Any) -> Any:
    """A spreadsheet counts days from the end of 1899, and gives 26:00:00 as 1 January 1900."""
    if not isinstance(cell, dt.datetime) or cell.tzinfo or cell.year != 1900:
        return cell
    # Its calendar has a 29 February in 1900.
    return cell - dt.datetime(1899, 12, 31 if cell.month < 3 else 30)


def with_long_times(cells: list[Any]) -> list[Any]:
    """Beside times of day, dates in 1900 are durations."""
    has_times = any(isinstance(cell, dt.time) for cell in cells)
    return list(map(_past_24_hours, cells)) if has_times else cells


def read_durations(cells: Cells, present: dict[int, Any]) -> dict[int, float]:
    """Each duration in days. A time of day counts from midnight."""
    if others := [at for at, cell in present.items() if not is_duration(cell)]:
        raise cells.refusal(others, "Its other values are durations. Correct or empty those cells.")
    if short := [at for at, cell in present.items() if _TWO_PART_CLOCK.fullmatch(str(cell))]:
        raise cells.refusal(
            short,
            "That could be hours and minutes, or minutes and seconds. Write all three parts, as "
            "in `0:12:30`, or use plain numbers.",
        )
    return {
        at: pd.Timedelta(str(cell.replace(tzinfo=None)) if isinstance(cell, dt.time) else cell)
        / DAY
        for at, cell in present.items()
    }


def read_dates(cells: Cells, present: dict[int, Any]) -> tuple[pd.DatetimeIndex, list[str]]:
    """A date for each row, and notes on how they were read."""
    year_last = {
        at: match
        for at, cell in present.items()
        if isinstance(cell, str) and (match := _YEAR_LAST.fullmatch(cell))
    }
    stamps = {
        at: _stamp(cell) if is_date(cell) else None
        for at, cell in present.items()
        if at not in year_last
    }
    notes = []
    if year_last:
        order, ordered = _in_likely_order(cells, year_last)
        stamps |= ordered
        notes.append(f"The dates in `{cells.name}` were read as {order}.")
    if invalid := [at for at, stamp in stamps.items() if stamp is None]:
        raise cells.refusal(
            invalid,
            "Its other values are dates, and that is not one in the same format. Write dates as "
            "`2024-03-31`, or empty those cells.",
        )
    distinct = _in_one_zone(cells, stamps)
    return distinct.take(cells.codes), notes


def _stamp(cell: Any) -> Any:
    try:
        return cell.to_timestamp() if isinstance(cell, pd.Period) else pd.Timestamp(cell)
    except ValueError:
        return None


def _ordered(match: re.Match[str], order: str) -> Any:
    part = dict(zip(order.split("/"), match.group("a", "b", "c"), strict=True))
    year = int(part["year"])
    if len(part["year"]) < 4:
        year += 2000 if year < 69 else 1900  # as strptime does
    if int(part["month"]) > 12:
        return None
    return _stamp(f"{year}-{part['month']:0>2}-{part['day']:0>2}{match['time'] or ''}")


def _in_likely_order(cells: Cells, matches: dict[int, re.Match[str]]) -> tuple[str, dict[int, Any]]:
    """The one order of day, month and year that suits the whole column."""
    orders = ["day/month/year", "month/day/year"]
    if all(m["mark"] == "-" and len(m["a"]) == len(m["c"]) == 2 for m in matches.values()):
        orders.append("year/month/day")
    tried = {order: {at: _ordered(m, order) for at, m in matches.items()} for order in orders}
    failures = {order: sum(stamp is None for stamp in tried[order].values()) for order in orders}
    best, *rivals = sorted(orders, key=failures.__getitem__)
    # No country puts the month first between dots.
    if all(match["mark"] == "." for match in matches.values()):
        rivals = []
    for rival in rivals:
        if not failures[rival] and tried[rival] != tried[best]:
            raise cells.refusal(
                [at for at in matches if tried[rival][at] != tried[best][at]],
                f"That could be {best} or {rival}. Convert the column with `pandas.to_datetime` "
                "and `dayfirst=True`, `dayfirst=False` or a `format`.",
            )
    return best, tried[best]


def _in_one_zone(cells: Cells, stamps: dict[int, Any]) -> pd.DatetimeIndex:
    """The distinct dates in the cells' order, then NaT for the empty cell."""
    zoned = [at for at, stamp in stamps.items() if stamp.tzinfo is not None]
    if zoned and len(zoned) < len(stamps):
        raise cells.refusal(
            zoned, "Its other dates have no time zone. Give all of them one, or none."
        )
    instants = np.full(len(cells.values) + 1, "NaT", dtype="datetime64[us]")
    instants[list(stamps)] = [stamp.to_datetime64() for stamp in stamps.values()]
    dates = pd.DatetimeIndex(instants)
    return dates.tz_localize("UTC").tz_convert(min(stamps.values()).tzinfo) if zoned else dates


def read_origin(origin: Any) -> pd.Timestamp:
    cell = plain(origin) if isinstance(origin, str) else origin
    if not is_date(cell) or pd.isna(cell):
        raise InputError(f'`origin` must be a date such as "2024-03-31", not {origin!r:.40}.')
    if isinstance(cell, pd.Timestamp):
        return cell
    cells = Cells("origin", pd.RangeIndex(1), np.zeros(1, int), [cell])
    return read_dates(cells, {0: cell})[0][0]


def days_since(dates: pd.DatetimeIndex, origin: Any) -> tuple[Array, pd.Timestamp | None]:
    """Elapsed days, and day 0. Whichever of the two lacks a time zone takes the other's."""
    origin = dates.min() if origin is None else read_origin(origin)
    if origin is pd.NaT:
        return np.full(len(dates), np.nan), None
    if origin.tz is None and dates.tz is not None:
        origin = origin.tz_localize(dates.tz, ambiguous=True, nonexistent="shift_forward")
    elif dates.tz is None and origin.tz is not None:
        summer = np.ones(len(dates), bool)
        dates = dates.tz_localize(origin.tz, ambiguous=summer, nonexistent="shift_forward")
    # Nanoseconds span only 292 years.
    elapsed = dates.as_unit("us") - origin.as_unit("us")
    return elapsed.to_numpy() / np.timedelta64(1, "D"), origin


def date_text(date: pd.Timestamp) -> str:
    return date.isoformat(sep=" ").removesuffix(" 00:00:00")
