"""Finding the name by which the running notebook knows a fit's data."""

import keyword
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe
from pandas.api.types import is_list_like

from nlwidgets.data.table import Table
from nlwidgets.engine.problem import Problem, build_problem
from nlwidgets.errors import InputError
from nlwidgets.export.fingerprint import fingerprint
from nlwidgets.export.showing import running_shell

#: What a cell must bind whatever the data are called.
RESERVED = frozenset({"fit", "nl", "np", "pd"})


def variables() -> dict[str, Any]:
    """The user's own variables; none outside IPython."""
    shell = running_shell()
    found = {} if shell is None else dict(shell.user_ns)
    return {name: value for name, value in found.items() if is_usable(name) and name[0] != "_"}


def is_usable(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and name not in RESERVED
    )


def _could_hold(value: Any, table: Table) -> bool:
    """A quick screen, since a notebook holds all manner of things."""
    if isinstance(value, dict):
        return any(is_list_like(one, False) and len(one) == len(table) for one in value.values())
    if isinstance(value, list):
        return len(value) == len(table) and isinstance(value[0], dict | list | tuple)
    is_table = isinstance(value, pd.Series | np.ndarray) or is_into_dataframe(value)
    return is_table and len(value) == len(table)


def _gives_the_same(table: Table, problem: Problem) -> bool:
    again = build_problem(problem.spec, table)
    return (
        again.names == problem.names
        and np.array_equal(again.rows.positions, problem.rows.positions)
        and again.rows.origins == problem.rows.origins
        and fingerprint([again.rows]) == fingerprint([problem.rows])
    )


def name_of_data(problems: Sequence[Problem]) -> str | None:
    """A variable that gives these problems again. One that has changed since does not count."""
    own, tables = problems[0].table, {}
    for name, value in variables().items():
        with suppress(InputError, TypeError):
            if _could_hold(value, own):
                tables[name] = Table(value)
    for name in sorted(tables, key=lambda name: tables[name].names != own.names):
        with suppress(InputError):
            if all(_gives_the_same(tables[name], problem) for problem in problems):
                return name
    return None
