"""Cells that hold a limit and not a measurement: `<0.05`, `>3.2`, `ND`, `BLQ`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.cells import Cells, may_mean_not_detected, plain
from nlwidgets.data.numerals import readings
from nlwidgets.errors import InputError

_SIGN = re.compile(r"(?:([<≤⩽≦]|=<)|[>≥⩾≧]|=>) ?=? ?(.+)")
_SIGNS = frozenset("<≤⩽≦＜>≥⩾≧＞=")
_TOO_LOW = re.compile(
    r"(?:[<≤] ?|b\.?|below )?(?:l?lo[dq]|m?dl|d\.l\.?|ql|q\.l\.?|lq)|not detected", re.IGNORECASE
)


def _side_and_limit(cell: Any) -> tuple[int, Any]:
    """The limit is text, or empty where the cell does not say what it is."""
    if not isinstance(cell, str) or cell[:1].isdigit():
        return 0, cell
    text = plain(cell)
    if text[:1] in _SIGNS and (found := _SIGN.fullmatch(text)) and readings(found[2]).is_number:
        return -1 if found[1] else 1, found[2]
    return (-1, "") if _TOO_LOW.fullmatch(text) or may_mean_not_detected(text) else (0, cell)


def without_signs(cells: Cells) -> tuple[Cells, Array | None]:
    """The cells with each limit as a plain number; and for each row, the side that its value is on.

    That is -1 below the limit, 1 above it and 0 for a measurement. None if all are measurements.
    """
    found = list(map(_side_and_limit, cells.values))
    if not any(side for side, _ in found):
        return cells, None
    sides, values = zip(*found, strict=True)
    return replace(cells, values=list(values)), cells.spread(sides, 0).astype(float)


def refusal(cells: Cells, rows: Array, in_response: bool) -> InputError:
    """For the limits in these rows: in a column that can have none, or with no number."""
    offenders = np.unique(cells.codes[rows]).tolist()
    is_vague = any(may_mean_not_detected(cells.values[at]) for at in offenders)
    doubt = (
        "That could mean “not determined” or “not detected”. If nothing was measured, empty those "
        "cells or exclude their rows. "
    ) * is_vague
    if not in_response:
        advice = "Only the response can hold a limit. Give a number, or leave those rows out."
        return cells.refusal(offenders, (doubt or "That is a limit, not a measurement. ") + advice)
    cause = (
        "If the value was too low to measure, the" if is_vague else "That is too low to read. The"
    )
    return cells.refusal(
        offenders,
        f"{doubt}{cause} fit needs the limit that it lies below. Give it with `detection_limit=`, "
        "or write it in those cells, as in `<0.05`.",
    )
