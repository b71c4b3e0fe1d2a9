"""Tables of estimates, as the tabs show them."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from nlwidgets.digits import readable
from nlwidgets.widget.markup import Html, join, note, table, tag
from nlwidgets.workbench.numbers import in_full, percent, shown
from nlwidgets.workbench.points import MOST_GROUPS

_METHODS = {"wald": "Wald"}


def method_name(method: str) -> str:
    return _METHODS.get(method, method)


def p_value(p: float) -> str:
    return "" if pd.isna(p) else "< 0.0001" if p < 1e-4 else readable(p, 2)


def with_interval(
    value: float,
    lower: float,
    upper: float,
    origin: pd.Timestamp | None = None,
    within: float = math.inf,
) -> tuple[str, str]:
    """An estimate and its limits as text, to as many digits as tell them apart.

    `within` stands in for the width where the interval has none.
    """
    within = upper - lower if math.isfinite(upper - lower) else within
    value_text, low, high = (shown(v, origin, within) for v in (value, lower, upper))
    return value_text, "no interval" if pd.isna(lower) and pd.isna(upper) else f"{low} to {high}"


def days_note(origin: pd.Timestamp) -> Html:
    return note(f"Here dates count in days since {in_full(0, origin)}.")


def row_label(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(row_label, label))
    return in_full(label) if isinstance(label, float) else str(label)


def _row(row: Any, origin: pd.Timestamp | None, factor: float, unit: str) -> list[Any]:
    value, lower, upper = (factor * one for one in (row.estimate, row.lower, row.upper))
    estimate, interval = with_interval(value, lower, upper, origin)
    suffix = f" {unit}" if unit else ""
    days = " days" if origin is not None and math.isfinite(getattr(row, "se", math.nan)) else ""
    return [
        row_label(row.Index) + " *" * bool(getattr(row, "extrapolated", False)),
        tag("b", estimate + suffix * math.isfinite(value)),
        *([readable(factor * row.se, 3) + days] if hasattr(row, "se") else []),
        interval + suffix if math.isfinite(upper) else interval.replace(" to ", f"{suffix} to "),
        *([method_name(row.method)] if hasattr(row, "method") else []),
        *([p_value(row.p)] if hasattr(row, "p") else []),
    ]


def estimates_table(
    frame: pd.DataFrame | None,
    origin_of: Callable[[Any], pd.Timestamp | None] = lambda _: None,
    unit_of: Callable[[Any], tuple[float, str]] = lambda _: (1.0, ""),
) -> Html:
    """Columns estimate, lower and upper, and se, method and p where there are such.

    The frame's `attrs` give the level, and the method if all rows have the same.
    `origin_of` gives day 0 for the label of a row that is a date. `unit_of` gives, for a row, the
    factor and the name of a unit to show it in.
    """
    if frame is None:
        return join()
    heading = ", ".join(str(name) for name in frame.index.names if name is not None)
    kind = [percent(frame.attrs["level"]), method_name(frame.attrs.get("method", "")), "interval"]
    header = [
        heading,
        "estimate",
        *["SE"] * ("se" in frame),
        " ".join(filter(None, kind)),
        *["method"] * ("method" in frame),
        *["P"] * ("p" in frame),
    ]
    rows = frame.head(MOST_GROUPS).itertuples()
    is_outside = "extrapolated" in frame and bool(frame["extrapolated"].any())
    return join(
        table(
            header,
            (_row(row, origin_of(row.Index), *unit_of(row)) for row in rows),
            "result",
            frame,
        ),
        is_outside and note("* Outside the range of the data."),
        len(frame) > MOST_GROUPS
        and note(f"The first {MOST_GROUPS:,} of {len(frame):,} rows. Ask for fewer at a time."),
    )
