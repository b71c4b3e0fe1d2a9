"""The cell that fits every group again with `nl.fit_each`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlwidgets.data.table import Table
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows, excluded_by, read_rows
from nlwidgets.errors import InputError
from nlwidgets.export.cells import check_request
from nlwidgets.export.embedding import Column, as_given, check_size, columns_text
from nlwidgets.export.fingerprint import fingerprint
from nlwidgets.export.functions import References
from nlwidgets.export.literals import Call, Code, call, paragraphs, scoped, statement, unused
from nlwidgets.export.notebook import names_to_spare, present_table
from nlwidgets.export.own_cell import fit_call, mentions_pandas, name_long_exclusions, written
from nlwidgets.export.presentation import Presentation
from nlwidgets.spec import FitSpec
from nlwidgets.version import __version__


@dataclass(frozen=True, eq=False)
class FittedApart:
    spec: FitSpec
    table: Table
    each: tuple[str, ...]
    #: That of one group.
    example: Problem

    @cached_property
    def rows(self) -> Rows:
        """All that were not excluded, in the columns that the fits read."""
        problem, table = self.example, self.table
        numbers = [
            *problem.rows.numbers,
            *problem.responses.columns,
            self.spec.detection_limit or "",
        ]
        numbers, factors = (
            [name for name in names if name in table]
            for names in (numbers, [*problem.rows.factors, *self.each])
        )
        excluded = excluded_by(self.spec, table.index)
        rows = read_rows(table, numbers, factors, self.spec.origin, excluded, censored=numbers)
        return rows.take(np.flatnonzero(~excluded))

    def reads_alike(self, table: Table | None) -> bool:
        if table is None or len(table) != len(self.table):
            return False
        with suppress(InputError):
            return fingerprint([replace(self, table=table).rows]) == fingerprint([self.rows])
        return False


def _embedded(fits: FittedApart) -> dict[str, Column]:
    table, names = fits.table, dict.fromkeys([*fits.rows.factors, *fits.rows.numbers])
    remedy = "Keep the data in a variable, and name it with `data_name=`."
    check_size(len(table) * len(names), remedy)
    columns = {name: as_given(table, name) for name in names}
    if not fits.reads_alike(Table({name: one.as_data() for name, one in columns.items()})):
        raise InputError(f"The data cannot be written into a cell exactly. {remedy}")
    return columns


def _call(fits: FittedApart, data: str, is_embedded: bool, functions: References) -> Call:
    """Rows go by their labels where those tell them apart, which survives sorting the data."""
    spec, index = fits.spec, fits.table.index
    if index.inferred_type in ("integer", "string") and index.is_unique:
        spec = replace(spec, exclude=index[list(spec.exclude_rows)].tolist(), exclude_rows=())
    rows = replace(fits.example.rows, index=index)
    whole = replace(fits.example, spec=spec, table=fits.table, rows=rows)
    one = fit_call(whole, data, is_embedded, functions)
    each = fits.each[0] if len(fits.each) == 1 else list(fits.each)
    return Call("nl.fit_each", one.args, {"each": each, **one.keywords})


def each_cell(
    fits: FittedApart, target: str, embed_data: bool, data_name: str | None, shown: Presentation
) -> str:
    if check_request(target, data_name, [fits.spec]) != "nlwidgets":
        raise InputError(
            'Only the cell for nlwidgets fits every group. Use `target="nlwidgets"`, or export one '
            "group's fit."
        )
    name = None if embed_data else data_name
    if not (name or embed_data) and fits.reads_alike(present_table(fits.table)):
        name = fits.table.variable
    functions = References(part.model for part in fits.example.curve.parts)
    taken = names_to_spare([fits.table], name, *functions.names)
    result, variable = unused("fits", taken), name or unused("fit_data", taken)
    columns = {} if name else _embedded(fits)
    calls = {result: _call(fits, variable, name is None, functions)}
    before = [columns_text(f"{variable} = ", columns)] * bool(columns)
    before += name_long_exclusions(calls, taken)
    fitting = [statement(f"{result} = ", calls[result])]
    if before:
        fitting = [scoped([result], paragraphs(*before, fitting))]
    if name:
        fitting.append(statement("", call("nl.check_data", fingerprint([fits.rows]), Code(result))))
    table, figure = (
        call(f"{result}.tidy", **shown.at_level),
        call(f"{result}.plot", **written(shown.plot)),
    )
    needs_pandas = mentions_pandas([calls, figure]) or any(
        one.categories for one in columns.values()
    )
    return paragraphs(
        [
            f"# Exported by nlwidgets {__version__}.",
            "import nlwidgets as nl",
            "import pandas as pd" * needs_pandas,
        ],
        [*functions.lines, *functions.checks],
        fitting,
        statement("", call("nl.show", table, figure)),
    )
