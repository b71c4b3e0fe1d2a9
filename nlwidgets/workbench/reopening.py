"""The cell that opens the widget again as it stands, so that a kernel restart loses nothing."""

from contextlib import suppress

import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.data.measures import sample_of
from nlwidgets.data.molar import are_concentrations
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError
from nlwidgets.export.embedding import Column, as_measured, check_size, columns_text
from nlwidgets.export.functions import References
from nlwidgets.export.literals import Code, call, paragraphs, scoped, statement, unused
from nlwidgets.export.notebook import is_usable, names_to_spare, present_table
from nlwidgets.version import __version__
from nlwidgets.workbench.saving import to_json
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State
from nlwidgets.workbench.stored_models import model_from

#: Up to this many values, unused columns are embedded too, so that they can still be chosen.
_FEW_VALUES = 5_000


def _name_in_notebook(source: Source, used: list[str]) -> str | None:
    """The variable that the widget was opened on, unless it has changed since."""
    with suppress(InputError):
        if (table := present_table(source.table)) is not None:
            now = Source(table)
            if all(now.digest(column) == source.digest(column) for column in used):
                return source.table.variable
    return None


def _column(table: Table, name: str) -> Column:
    given = table.column(name)
    if given.dtype.kind in "iufb":
        return Column([None if pd.isna(value) else value for value in given.tolist()])
    if given.dtype.kind == "M":
        return Column([None if pd.isna(date) else date_text(date) for date in given])
    may_be_labels = isinstance(given.dtype, pd.CategoricalDtype) or are_concentrations(
        sample_of(given)
    )
    if table.kind(name) == "number" and not may_be_labels:
        with suppress(InputError):
            return as_measured(table.numbers(name, censored=True))
    factor = table.factor(name)
    labels = factor.labels()
    return Column(labels, factor.levels if isinstance(given.dtype, pd.CategoricalDtype) else None)


def reopening_cell(
    state: State, source: Source, embed_data: bool = False, data_name: str | None = None
) -> str:
    if data_name is not None and not is_usable(data_name):
        raise InputError('`data_name` is the name of a variable as text, such as "df".')
    value, table = to_json(state, source), source.root.table
    used = list(value["data"]["digests"])
    name = None if embed_data else data_name or _name_in_notebook(source, used)
    imports, data = ["import nlwidgets as nl"], ""
    if name is None:
        used = [*(name for name in used if name in table), *dict(state.y_columns)]
        names = table.names if len(table) * len(table.names) <= _FEW_VALUES else used
        check_size(len(table) * len(names), "Keep them in a variable, or use `save(path)`.")
        name, columns = "fit_data", {column: _column(table, column) for column in names}
        value = to_json(state, Source({n: column.as_data() for n, column in columns.items()}))
        data = columns_text(f"{name} = ", columns)
        imports += ["import pandas as pd"] * any(one.categories for one in columns.values())
    texts = (text for one in (state.draft, *state.candidates) for text in one.own_models)
    functions = References(map(model_from, texts))
    widget = unused("fitter", names_to_spare([table], name, *functions.names))
    keywords = {"state": value} | ({"models": functions.codes} if functions.codes else {})
    opening = statement(f"{widget} = ", call("nl.CurveFitter", Code(name), **keywords))
    if data:
        opening = scoped([widget], paragraphs(data, opening))
    return paragraphs(
        [f"# Exported by nlwidgets {__version__}.", *imports], functions.lines, [opening, widget]
    )
