"""The columns that fits use, written into a cell so that they are read back exactly."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.dates import date_text
from nlwidgets.data.table import Numbers, Table
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import excluded_by
from nlwidgets.errors import InputError
from nlwidgets.export.literals import INDENT, filled, flat
from nlwidgets.formula.lines import WHICH

#: Past this, a cell is too long for an editor to open.
MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class Column:
    values: list[Any]
    #: The levels, where the labels alone would be read in another order or merged.
    categories: tuple[str, ...] | None = None

    def as_data(self) -> Any:
        if self.categories is None:
            return self.values
        return pd.Categorical(self.values, self.categories)


def check_size(cells: int, remedy: str) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"The data have {cells:,} values, and a cell can embed {MOST_CELLS:,}. {remedy}"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if value == value else None
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return date_text(value)
    return value if isinstance(value, bool | int | float) else str(value)


def as_given(table: Table, name: str) -> Column:
    """A column's cells as they stand, with a Categorical's order."""
    given = table.column(name)
    if isinstance(given.dtype, pd.CategoricalDtype):
        return Column((factor := table.factor(name)).labels(), factor.levels)
    return Column([_plain(value) for value in given.tolist()])


def as_measured(read: Numbers) -> Column:
    """Plain numbers, with each limit as text such as `<0.05`, or `ND` if it has no number."""
    cells = [_plain(value) for value in read.values.tolist()]
    for at in () if read.sides is None else np.flatnonzero(read.sides):
        sign = "<" if read.sides is not None and read.sides[at] < 0 else ">"
        cells[at] = "ND" if cells[at] is None else f"{sign}{cells[at]!r}"
    return Column(cells)


def _spellings(table: Table, name: str, as_numbers: bool, excluded: Array) -> Iterator[Column]:
    """Ways to write a column, the tidiest first."""
    if as_numbers:
        read = table.numbers(name, excluded=excluded, censored=True)
        if read.origin is None:
            yield as_measured(read)
        else:
            dates = read.origin + pd.to_timedelta(np.rint(read.values * 86_400e6), unit="us")
            yield Column([_plain(date) for date in dates.tolist()])
    else:
        factor = table.factor(name)
        labels = factor.labels()
        yield Column(labels)
        yield Column(labels, factor.levels)
    given = table.column(name)
    yield Column([_plain(value) for value in given.tolist()])
    factor = table.factor(name)
    yield Column(factor.labels(), factor.levels)


def _reads_back(name: str, column: Column, problem: Problem) -> bool:
    rows = problem.rows
    table = Table(pd.DataFrame({"values": column.as_data(), "beside": 0}))
    if name in rows.numbers:
        excluded = excluded_by(problem.spec, rows.index)
        again, wanted_values = (
            one.numbers(label, rows.origins.get(name), excluded, True).values[rows.positions]
            for one, label in ((table, "values"), (problem.table, name))
        )
        if not np.array_equal(again, wanted_values, equal_nan=True):
            return False
    if name in rows.factors:
        factor, wanted = table.factor("values").take(rows.positions), rows.factors[name]
        return factor.levels == wanted.levels and np.array_equal(factor.codes, wanted.codes)
    return True


def _exact_column(name: str, problems: Sequence[Problem]) -> Column:
    table = problems[0].table
    readers = [problem for problem in problems if name in problem.rows.numbers]
    excluded = np.all([excluded_by(one.spec, table.index) for one in readers or problems], axis=0)
    for column in _spellings(table, name, bool(readers), excluded):
        with suppress(InputError):
            if all(_reads_back(name, column, problem) for problem in problems):
                return column
    raise InputError(
        f"`{name}` cannot be written into a cell exactly. Keep the data in a variable, and name "
        "it with `data_name=`."
    )


def _as_in_table(part: Problem) -> Problem:
    """Without what tells one response from the others."""
    rows = part.rows
    if WHICH not in rows.numbers:
        return part
    numbers = {name: values for name, values in rows.numbers.items() if name != WHICH}
    factors = {name: factor for name, factor in rows.factors.items() if name != RESPONSE}
    own = replace(rows, numbers=numbers, factors=factors).take(np.arange(len(rows)))
    return replace(part, rows=own)


def used_columns(problems: Sequence[Problem]) -> dict[str, Column]:
    """Every row, so that positions and the gaps between rows stay as they were."""
    table = problems[0].table
    problems = [_as_in_table(part) for one in problems for _, part in one.parts.values()]
    names = dict.fromkeys(n for one in problems for n in (*one.rows.numbers, *one.rows.factors))
    limits = [name for one in problems if (name := one.spec.detection_limit) in table.names]
    remedy = "Keep them in a variable, and name it with `data_name=`."
    check_size(len(table) * len({*names, *limits}), remedy)
    exact = {name: _exact_column(name, problems) for name in names}
    return exact | {name: as_given(table, name) for name in limits if name not in exact}


def columns_text(before: str, columns: Mapping[str, Column], after: str = "") -> str:
    """A dict of lists. Left to itself, a formatter would give each value a line of its own."""
    lines = []
    for name, column in columns.items():
        opening, closing = f"{flat(name)}: [", "],"
        if column.categories is not None:
            opening = f"{flat(name)}: pd.Categorical(["
            closing = f"], categories={flat(list(column.categories))}),"
        lines.append(filled(opening, map(flat, column.values), closing, INDENT))
    return "\n".join(["# fmt: off", f"{before}{{", *lines, f"}}{after}", "# fmt: on"])
