"""How many times each well was diluted, from a number or from cells such as `1:10`."""

import re
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.cells import Cells, plain
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError

USUAL_NAME = re.compile(r"dil(ution)?\b.*|dilution_.*", re.IGNORECASE)
_NUMBER = r"(\d[\d.,' ]*?)"
_FOLD = re.compile(rf"1 ?(?:[:/]|in) ?{_NUMBER}|{_NUMBER} ?(?:[x×]|-?fold)", re.IGNORECASE)
#: Nobody gives a dilution to three decimals, so `1:1,000` and `1:1.000` are both a thousand.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,' ]\d{3})+")
_DECIMAL = re.compile(r"\d+([.,]\d+)?")
_UNDILUTED = ("neat", "undiluted")
_ADVICE = "Write a dilution as 10 or as 1:10."


def _spelt(cell: Any) -> float:
    """NaN unless it is text such as "1:10", "10x" or "neat"."""
    text = plain(cell).lower() if isinstance(cell, str) else ""
    if text in _UNDILUTED:
        return 1.0
    number = (found[1] or found[2]) if (found := _FOLD.fullmatch(text)) else ""
    if _THOUSANDS.fullmatch(number):
        return float(re.sub(r"\D", "", number))
    return float(number.replace(",", ".")) if _DECIMAL.fullmatch(number) else np.nan


def _one_fold(dilution: Any) -> float:
    if isinstance(dilution, bool | np.bool_):
        raise InputError(f"`dilution` takes the name of a column or a number, not {dilution}.")
    if not 0 < (fold := _spelt(dilution) if isinstance(dilution, str) else dilution) < np.inf:
        raise InputError(f"A dilution must be above zero, and not {dilution}.")
    return float(fold)


def folds(table: Table, dilution: Any, is_read: Array) -> Array:
    if dilution is None:
        return np.ones(len(table))
    is_one = isinstance(dilution, int | float | np.number | np.bool_) or _spelt(dilution) >= 0
    if is_one and dilution not in table:
        return np.full(len(table), _one_fold(dilution))
    cells = Cells.of(name := table.name_of(dilution), table.column(name))
    fold = cells.spread([_spelt(value) for value in cells.values])
    if (is_plain := np.isnan(fold) & is_read & (cells.codes >= 0)).any():
        # A spreadsheet turns 1:10 into a time, and 1/10 into a date.
        rest = Table(table.column(name)[is_plain])
        is_clock = cells.spread([float(":" in str(value)) for value in cells.values]) > 0
        if (is_clock & is_plain).any():
            raise cells.refusal([cells.codes[is_clock & is_plain][0]], _ADVICE)
        if rest.kind(name) != "number":
            raise cells.refusal([cells.codes[is_plain][0]], _ADVICE)
        fold[is_plain] = rest.numbers(name).values
    if (bad := is_read & ~((fold > 0) & np.isfinite(fold))).any():
        raise InputError(
            f"`{name}` gives no dilution above zero in row {next(iter(table.index[bad]))}. Write 1 "
            "for a sample that was not diluted, and 10 for one diluted tenfold."
        )
    return np.where(is_read, fold, 1.0)
