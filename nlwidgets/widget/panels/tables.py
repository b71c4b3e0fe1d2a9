"""Tables of estimates, as the tabs show them."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from nlwidgets.widget.markup import Html, join, note, table, tag
from nlwidgets.workbench.numbers import readable, shown

_MOST_ROWS = 200


def p_value(p: float) -> str:
    return "" if pd.isna(p) else "< 0.0001" if p < 1e-4 else readable(p, 2)


def _label(label: Any) -> str:
    return (
        ", ".join(map(_label, label))
        if isinstance(label, tuple)
        else readable(label)
        if isinstance(label, float)
        else str(label)
    )


def estimates_table(frame: pd.DataFrame | None, origin: pd.Timestamp | None = None) -> Html:
    """Columns estimate, lower and upper, and se and p where there are such."""
    if frame is None:
        return join()

    def value(number: Any) -> str:
        return shown(number, origin) if isinstance(number, int | float) else str(number)

    cells: dict[str, Callable[[Any], Any]] = {"estimate": lambda row: tag("b", value(row.estimate))}
    if "se" in frame:
        cells["SE"] = lambda row: readable(row.se, 3)
    cells["95% interval"] = lambda row: f"{value(row.lower)} to {value(row.upper)}"
    if "p" in frame:
        cells["P"] = lambda row: p_value(row.p)
    is_outside = "extrapolated" in frame and frame["extrapolated"].any()
    rows = [
        [
            _label(row.Index) + " *" * bool(is_outside and row.extrapolated),
            *(cell(row) for cell in cells.values()),
        ]
        for row in frame.head(_MOST_ROWS).itertuples()
    ]
    heading = ", ".join(str(name) for name in frame.index.names if name is not None)
    return join(
        table([heading, *cells], rows, "result"),
        note("* Outside the range of the data.") if is_outside else None,
        note(f"The first {_MOST_ROWS} of {len(frame):,} rows.")
        if len(frame) > _MOST_ROWS
        else None,
    )
