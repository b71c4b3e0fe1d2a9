"""`nl.fit`: from a formula and a table to a `Fit`."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any, Never

import numpy as np

from nlwidgets.api.options import (
    Column,
    Data,
    Date,
    FitOptions,
    ModelLike,
    Responses,
    Value,
    lists_options,
)
from nlwidgets.api.own_functions import by_name, check_no_column_is_estimated, columns_in, model_of
from nlwidgets.api.result import Fit
from nlwidgets.api.wide import kept_wide, with_one_y
from nlwidgets.data.table import Table
from nlwidgets.engine.estimators.pipeline import solve
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.combinations import COLUMN_FIELDS, check_types
from nlwidgets.engine.rows import shared_labels
from nlwidgets.engine.starts.starting import completed_start, searched
from nlwidgets.errors import (
    FitWarning,
    InputError,
    as_several,
    checked_switch,
    did_you_mean,
    listing,
)
from nlwidgets.export.notebook import named_table
from nlwidgets.formula.lines import claimed_names
from nlwidgets.formula.parse import parse_curve, parse_expression, parse_lines
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tree import Node, substitute, var
from nlwidgets.inference.flags.collection import is_sound
from nlwidgets.library.model import Model
from nlwidgets.library.named_systems import opened, systems
from nlwidgets.library.registry import models as library
from nlwidgets.library.systems import least
from nlwidgets.spec import Binomial, Callee, Correlation, FitSpec, Random
from nlwidgets.variance import Variance

OPTIONS = tuple(field.name for field in fields(FitSpec))[1:]
_SWITCHES = tuple(field.name for field in fields(FitSpec) if field.type is bool)
_OF_CURVE_FIT = {"p0": "start", "sigma": "sd", "absolute_sigma": "known_sd"}
#: Beyond these, a weight overflows.
_SD_RANGE = 1e-150, 1e150


def _formula_in(
    model: Any, table: Table, x: Any, y: Any, options: dict[str, Any]
) -> tuple[str, tuple[Model, ...]]:
    """The formula for a model given apart from its columns. It names listed `options`."""
    if x is None or y is None:
        raise InputError(
            'Name the columns: write a formula such as "mass ~ logistic(day)", or pass x= and y=.'
        )
    is_several = isinstance(x, list | tuple) and x and not is_label(x, table)
    xs, y = [table.name_of(name) for name in (x if is_several else [x])], table.name_of(y)
    x, is_function = xs[0], callable(model) and not isinstance(model, Model)
    if len(set(xs)) < len(xs) or (len(xs) > 1 and isinstance(model, str) and model not in library):
        raise InputError(
            "Several columns as `x` must differ, and are for a Python function or a library model. "
            'A formula names them itself, as in "z ~ a*u + b*v".'
        )
    if isinstance(model, str) and (parsed := parse_curve(model)).op == "lines":
        chosen = {} if "x" in claimed_names(parsed) else {Node("name", value="x"): var(x)}
        return f"{quote(y)} ~ {to_text(substitute(parsed, chosen))}", ()
    if isinstance(model, str) and model not in library:
        # Only the chosen column is a variable, so the right-hand side becomes a model of its own.
        bare = {Node("name", value=x): Node("name", value="x")}
        model = to_text(substitute(parse_expression(model), bare))
    model = model_of(model, table, xs, options)
    options |= by_name(model, options)
    if is_function:
        check_no_column_is_estimated(model, table, [*xs, y], options)
    own = () if library.get(model.name) is model else (model,)
    write = backticked if len(xs) > 1 or x in model.names else quote
    return f"{quote(y)} ~ {model.name}({', '.join(map(write, xs))})", own


def _with_named_system(
    text: str, table: Table, x: Any, y: Any, own: Sequence[Callee], origin: Any
) -> tuple[str, Any]:
    """A system of the library is fitted as its lines, so that the formula says all."""
    is_apart = x is not None and y is not None

    def first_of(name: str) -> float:
        return least(table.numbers(x if is_apart and name == "x" else name, origin).values)

    if text in systems and not is_apart:
        raise InputError(f'Name the columns: write "y ~ {text}(day)", or pass x= and y=.')
    text, along = opened(f"{text}(x)" if text in systems else text, first_of, [m.name for m in own])
    return text, x if is_apart or along is None else along


def _has_rates(formula: Any) -> bool:
    is_text = isinstance(formula, str) and "=" in formula
    return is_text and any(line.node.op == "rate" for line in parse_lines(formula))


def is_label(value: object, table: Table) -> bool:
    """No float is one, or `sd=1.0` would name the column 1."""
    parts = value if isinstance(value, tuple) else (value,)
    is_plain = all(isinstance(p, str | int | np.integer) and type(p) is not bool for p in parts)
    return is_plain and value in table


def _one_number(name: str, value: Any) -> str:
    """As an expression that has no column in it."""
    if name == "detection_limit":
        if not abs(value) < _SD_RANGE[1]:
            raise InputError(f"`detection_limit` is a finite number, not {value!r:.40}.")
    elif not (_SD_RANGE[0] < value < _SD_RANGE[1] or (name == "sd_x" and value == 0)):
        raise InputError(f"One `{name}` for all rows is a number above zero, not {value!r:.40}.")
    return repr(float(value))


def _with_column_names(option: Any, table: Table) -> Any:
    """An option such as `nl.AR1(order=0)`, with the table's name for each label that is no text."""
    if not is_dataclass(option) or isinstance(option, type):
        return option
    labels = {name: getattr(option, name, None) for name in COLUMN_FIELDS}
    named = {
        name: table.name_of(label)
        for name, label in labels.items()
        if not isinstance(label, str) and is_label(label, table)
    }
    return replace(option, **named) if named else option


def _warn_of_shared_labels(table: Table, exclude: Sequence[Hashable]) -> None:
    if shared := shared_labels(table.index, exclude):
        warnings.warn(
            f"`exclude` names {listing(shared)}, which the index gives to several rows, and all of "
            "them were left out. Name rows by position with `exclude_rows=`, or give each a label "
            "of its own with `reset_index(drop=True)`.",
            FitWarning,
            stacklevel=4,
        )


def make_spec(formula: Any, table: Table, options: Mapping[str, Any]) -> FitSpec:
    """A spec that shares nothing with the caller's arguments."""
    given = {name: value for name, value in options.items() if value is not None}
    x, y = given.pop("x", None), given.pop("y", None)
    for name in set(given).difference(OPTIONS):
        advice = (
            did_you_mean(_OF_CURVE_FIT.get(name, name), OPTIONS)
            or f" The options are {listing(OPTIONS, 30)}."
        )
        raise InputError(f"There is no option `{name}`.{advice}")
    for name in set(given).intersection(_SWITCHES):
        given[name] = checked_switch(name, given[name])
    for name in ("start", "fixed", "bounds", "by"):
        if hasattr(given.get(name), "keys") and not isinstance(given[name], type):
            given[name] = dict(given[name])
    if isinstance(given.get("by"), list | tuple):
        given["by"] = "*".join(backticked(table.name_of(name)) for name in given["by"])
    for name in ("by", "weights", "sd", "sd_x", "detection_limit", "order"):
        if is_label(given.get(name), table):
            given[name] = table.name_of(given[name])
    for name in ("sd", "sd_x", "detection_limit"):
        if isinstance(given.get(name), Real) and not isinstance(given[name], bool):
            given[name] = _one_number(name, given[name])
    for name in set(given).intersection(("variance", "correlation", "random")):
        given[name] = _with_column_names(given[name], table)
    for name in set(given).intersection(("exclude", "exclude_rows", "models")):
        given[name] = as_several(given[name])
    if isinstance(given.get("name"), Real):
        given["name"] = str(given["name"])
    _warn_of_shared_labels(table, given.get("exclude", ()))
    own = tuple(
        one
        if isinstance(one, MeanFunction)
        else model_of(one, table, columns_in(formula, one, table), given)
        for one in given.pop("models", ())
    )
    if isinstance(formula, str):
        formula, x = _with_named_system(formula, table, x, y, own, given.get("origin"))
    if x is not None and y is None and _has_rates(formula):
        given["x"] = table.name_of(x)
    elif not (isinstance(formula, str) and (x is None and y is None and formula not in library)):
        if isinstance(formula, str) and "~" in formula:
            raise InputError("The formula already names its columns, so leave out x= and y=.")
        if not (isinstance(formula, str) or callable(formula) or hasattr(formula, "func")):
            raise InputError(
                f"The formula comes first, then the data; got a {type(formula).__name__}."
            )
        formula, more = _formula_in(formula, table, x, y, given)
        given |= {"x": table.name_of(x)} if _has_rates(formula) else {}
        own += more
    spec = FitSpec(formula, models=own, **given)
    check_types(spec)
    return spec


def fit_spec(spec: FitSpec, table: Table) -> Fit:
    """As `fit`, with no warning."""
    return Fit(solve(build_problem(spec, table.snapshot()), is_sound))


def guess(spec: FitSpec, table: Table) -> dict[str, float]:
    """A start near the data for every coefficient, from the search under the user's weights."""
    problem = build_problem(replace(spec, start={}), table)
    with np.errstate(all="ignore"):
        found = searched(problem, problem.objective).theta[0]
        theta = found[0] if len(found) else completed_start(problem)[0]
    return dict(zip(problem.names, theta.tolist(), strict=True))


def warn_about(fit: Fit) -> Fit:
    """One warning for doubtful names, and one for all the flags, at the line of the user's call.

    A fit that was given a name says it, since one cell may fit several.
    """
    name = fit.solution.problem.spec.name
    heading = f"In the fit “{name}”: " if name else ""
    for messages in (fit.solution.problem.doubts, [flag.message for flag in fit.flags]):
        if messages:
            warnings.warn(heading + "\n".join(messages), FitWarning, stacklevel=3)
    return fit


def refit(fit: Fit, formula: Any, data: Any, changes: Mapping[str, Any]) -> Fit:
    """As `Fit.update`, with no warning."""
    formula, new = fit.formula if formula is None else formula, data is not None
    old = fit.solution.problem.table
    table, wide = kept_wide(fit.spec, old, named_table(data) if new else None, changes)
    options = {name: getattr(fit.spec, name) for name in OPTIONS} | wide | dict(changes)
    table, options = with_one_y(formula, table, options)
    return fit_spec(make_spec(formula, table, options), table)


@lists_options(FitOptions)
def fit(
    formula: ModelLike,
    data: Data,
    *,
    x: Column | Sequence[Column] | None = None,
    y: Responses | None = None,
    start: Mapping[str, Value] | Sequence[float] | None = None,
    fixed: Mapping[str, Value | None] | None = None,
    bounds: Mapping[str, tuple[Value | None, Value | None]] | tuple[Any, Any] | None = None,
    exclude: Hashable | Iterable[Hashable] | None = None,
    exclude_rows: int | Iterable[int] | None = None,
    weights: Column | None = None,
    sd: Column | float | None = None,
    known_sd: bool = False,
    sd_x: Column | float | None = None,
    detection_limit: Column | float | None = None,
    by: Column | Sequence[Column] | Mapping[str, str] | None = None,
    variance: Variance | None = None,
    correlation: Correlation | None = None,
    family: str | Binomial = "normal",
    quasi: bool = False,
    loss: str = "squares",
    random: Random | None = None,
    search: bool = True,
    keep_start: bool = False,
    seed: int = 0,
    effort: int = 1,
    origin: Date | None = None,
    order: Column | None = None,
    models: ModelLike | Iterable[ModelLike] | None = None,
    name: str | None = None,
    **misspelt: Never,
) -> Fit:
    """Fit a curve to the table `data`. No start is needed.

    `formula` is text such as `"rate ~ Vm*conc/(K + conc)"` or `"mass ~ logistic(day)"`; or, with
    `x=` and `y=`, a library name, a right-hand side, a `Model` or a function `f(x, a, b)`.

    A fit with flags issues one `FitWarning`; input that cannot be used raises an `InputError`.
    """
    arguments = dict(locals())
    options = {name: arguments[name] for name in FitOptions.__annotations__} | misspelt
    table, options = with_one_y(formula, named_table(data), options)
    return warn_about(fit_spec(make_spec(formula, table, options), table))
