"""A user's Python function as a model of their table, with `curve_fit`'s ways of giving values."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError, counted, listing
from nlwidgets.library.model import Model
from nlwidgets.library.signature import name_of
from nlwidgets.library.tracing import as_model, function_model, plain_sample


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def model_of(given: Any, table: Table, columns: Sequence[str], options: Mapping[str, Any]) -> Model:
    """As `as_model`. A function is read as one of these columns, and is tried on their values."""
    if isinstance(given, Model) or not callable(given) or not columns:
        return as_model(given)

    def sample() -> Sequence[Array]:
        with suppress(InputError):  # What is wrong with a column is said when it is fitted.
            values = np.array([table.numbers(name).values for name in columns])
            if (complete := np.isfinite(values).all(axis=0)).any():
                return list(values[:, complete])
        return plain_sample(len(columns))

    start, fixed = options.get("start", ()), options.get("fixed")
    if isinstance(start, Mapping) and isinstance(fixed, Mapping):
        start = {**start, **fixed}
    is_usable = isinstance(start, Mapping) or _is_list(start)
    return function_model(given, columns, sample, start if is_usable else ())


def columns_in(formula: object, given: Any, table: Table) -> list[str]:
    """What a formula passes to a function, as u and v in "z ~ g(u, v) + c"."""
    if not isinstance(formula, str) or not callable(given):
        return []
    inside = r"((?:`[^`]*`|[^()`]|\([^()]*\))*)"
    found = re.search(rf"(?<![\w`]){re.escape(name_of(given))}\s*\({inside}\)", formula)
    arguments = re.findall(r"(?:`[^`]*`|\([^()]*\)|[^,])+", found[1]) if found else []
    names = [one.strip().strip("`") for one in arguments]
    return [table.name_of(name) if name in table else name for name in names]


def by_name(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    """`start=[1, 2]` and `bounds=([0, 0], [5, np.inf])`, for a model that has these parameters."""
    names, start, bounds, found = model.parameters, options.get("start"), options.get("bounds"), {}

    def named(option: str, values: Any) -> dict[str, Any]:
        if len(values) != len(names):
            raise InputError(
                f"`{option}` lists {counted(len(values), 'value')}, but `{model.name}` has "
                f"{counted(len(names), 'parameter')}: {listing(names)}. Give them by name, as in "
                f'{option}={{"{names[0]}": ...}}, and hold any that is a constant with `fixed=`.'
            )
        return dict(zip(names, values, strict=True))

    if _is_list(start):
        found["start"] = named("start", start)
    if isinstance(bounds, list | tuple) and len(bounds) == 2:
        lower, upper = (named("bounds", b if _is_list(b) else [b] * len(names)) for b in bounds)
        found["bounds"] = {name: (lower[name], upper[name]) for name in names}
    return found


def check_no_column_is_estimated(
    model: Model, table: Table, used: Sequence[str], options: Mapping[str, Any]
) -> None:
    """`used` has the predictors and then the response. `f(u, v, a)` may mean `v` as one more."""
    said = [options.get(option) for option in ("start", "fixed", "bounds", "by")]
    declared = {str(n).partition("[")[0] for one in said if isinstance(one, Mapping) for n in one}
    declared |= {*used, *model.guesses, *getattr(options.get("random"), "params", ())}
    columns = [n for n in model.parameters if n in table.names and n not in declared]
    columns = [name for name in columns if table.kind(name) in ("number", "date")]
    if columns and columns[0] == model.parameters[0]:
        raise InputError(
            f"`{columns[0]}` is an argument of the function, and a column of the data too. To read "
            f"it from there, pass x={[*used[:-1], *columns]}. To estimate it, give it a start."
        )
