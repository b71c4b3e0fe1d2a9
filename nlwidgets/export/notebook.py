"""Finding the name by which the running notebook knows a fit's data."""

import dis
import inspect
import keyword
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nlwidgets.data.table import Table
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError
from nlwidgets.export.fingerprint import fingerprint
from nlwidgets.export.showing import running_shell

#: What a cell must bind whatever the data are called.
RESERVED = frozenset({"fit", "nl", "np", "pd"})


def variables() -> dict[str, Any]:
    """The notebook's own namespace, which must not be changed; an empty one outside IPython."""
    shell = running_shell()
    return {} if shell is None else shell.user_ns


def is_usable(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and name not in RESERVED
    )


def names_to_spare(tables: Iterable[Table], *named: str | None) -> set[str]:
    """What a cell may not use for its own: the data's variables too, even if it embeds them."""
    return {*RESERVED, *filter(None, [*named, *(table.variable for table in tables)])}


def variable_of(data: Any) -> str | None:
    """The variable that the user's running statement passed as `data`. Ask during their call.

    Another name for the same object will not do: it may not exist yet when the notebook is rerun.
    """
    namespace, frame = variables(), inspect.currentframe()
    while frame is not None and frame.f_globals is not namespace:
        frame = frame.f_back
    if frame is None:
        return None
    # IPython rebinds `_`, `_3` and the like by itself.
    names = [n for n in frame.f_code.co_names if is_usable(n) and n[0] != "_" and n in namespace]
    if not (names := [name for name in names if namespace[name] is data]):
        return None
    # `co_names` also has attributes and what is assigned to. The last one read is the argument.
    read = [
        step.argval
        for step in dis.get_instructions(frame.f_code)
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL")
        and step.offset <= frame.f_lasti
        and step.argval in names
    ]
    return read[-1] if read else None


def named_table(data: Any) -> Table:
    """The data of a public call."""
    return Table(data, variable=variable_of(data))


def present_table(table: Table) -> Table | None:
    """What the table's variable holds now, if that is a table at all."""
    with suppress(InputError, TypeError, KeyError):
        now = Table(variables()[table.variable]) if table.variable else None
        return table.stacking.again(now) if table.stacking and now is not None else now
    return None


def _gives_the_same(table: Table, problem: Problem) -> bool:
    spec, likely = problem.spec, problem.mean.function.likely_values()
    start = {name: likely[name] for name in problem.mean.names if name in likely}
    # From a start, a slow function is not first surveyed.
    again = build_problem(replace(spec, start=start, search=False) if start else spec, table)
    return (
        again.names == problem.names
        and np.array_equal(again.rows.positions, problem.rows.positions)
        and again.rows.origins == problem.rows.origins
        and fingerprint([again.rows]) == fingerprint([problem.rows])
    )


def name_of_data(problems: Sequence[Problem]) -> str | None:
    """The variable that the first was fitted on, if it still gives all these problems."""
    own = problems[0].table
    with suppress(InputError):
        now = present_table(own)
        if now is not None and all(_gives_the_same(now, problem) for problem in problems):
            return own.variable
    return None
