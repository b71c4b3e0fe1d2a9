"""Binding a formula's names to a table, and catching the slips that would pass in silence."""

from collections.abc import Sequence
from dataclasses import dataclass

from nlwidgets.data.table import Table
from nlwidgets.engine.mean.formula import as_mean_function
from nlwidgets.engine.mean.interface import Adapted, MeanFunction
from nlwidgets.errors import InputError, closest, did_you_mean, listing, match_or_all
from nlwidgets.formula.lines import parted
from nlwidgets.formula.operations import FUNCTIONS
from nlwidgets.formula.parse import parse_expression, parse_formula
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tree import Node, leaf_names, param, rewrite, substitute, var, walk
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Model
from nlwidgets.library.resolve import resolve
from nlwidgets.spec import FitSpec


@dataclass(frozen=True)
class Bound:
    """A formula with every name settled."""

    response: Node
    curve: Curve
    function: MeanFunction
    #: Readings that are legal but may not be what the user meant.
    doubts: tuple[str, ...]


def bare(name: str) -> str:
    """The parameter in a key that a user has typed, such as `Vm` in `Vm[treated]`."""
    return str(name).partition("[")[0]


def _of_columns(parsed: Node, table: Table) -> Node:
    def settle(node: Node) -> Node:
        if node.op == "call":
            advice = did_you_mean(node.value, FUNCTIONS) or (
                " Put a column name that has brackets between backticks."
            )
            raise InputError(f"`{node.value}` is not a function.{advice}")
        if node.op not in ("name", "var"):
            return node
        return var(table.name_of(node.value))

    return settle(parsed) if not parsed.args else rewrite(parsed, settle)


def column_expression(text: str, table: Table) -> Node:
    """A column's name as it stands, or else an expression of columns."""
    return var(table.name_of(text)) if text in table else _of_columns(parse_expression(text), table)


def _declared(spec: FitSpec) -> set[str]:
    return {bare(name) for name in (*spec.start, *spec.fixed, *spec.bounds, *spec.varying)}


def _check_predictors(spec: FitSpec, curve: Curve, others: list[str], typed: list[str]) -> None:
    """A name that was meant as a column, but is not one, would be fitted as a parameter."""
    columns = f" The data have {listing(others)}." if others else ""
    for part in curve.parts:
        if not part.argument.variables:
            names = leaf_names(part.argument, "param")
            if not names:
                raise InputError(f"`{part.model.name}` needs a column as its argument.{columns}")
            name = next((n for n in names if closest(n, others)), names[0])
            advice = did_you_mean(name, others) or columns
            raise InputError(f"The data have no column `{name}`.{advice}")
    if curve.variables:
        return
    for name in sorted(typed, key=len, reverse=True):
        if advice := did_you_mean(name, others):
            raise InputError(
                f"The formula uses no column, and the data have none called `{name}`.{advice}"
            )
    if len(typed) > 1 and not spec.by:
        raise InputError(f"None of {listing(typed)} is a column, so there is no x.{columns}")


def _doubts(parsed: Node, curve: Curve, others: list[str], typed: list[str]) -> tuple[str, ...]:
    doubts = [
        f"`{name}` is fitted as a parameter, but the data have a column `{match}`. Correct the "
        "name if you meant the column, or give the parameter a start to say that you did not."
        for name in typed
        if len(name) > 3 and (match := closest(name, set(others) - set(curve.variables)))
        if abs(len(match) - len(name)) < 2
    ]
    if "e" in typed and any(n.op == "pow" and n.args[0].value == "e" for n in walk(parsed)):
        doubts.append("`e` is fitted as a parameter. For the exponential function, write exp(...).")
    if len(curve.variables) > 1:
        evident = {"x", *(n.args[0].value for n in walk(parsed) if n.op == "call")}
        doubts += [
            f"`{name}` is a column of the data, so it is read as a variable. If that is right, "
            f"write it between backticks, as {backticked(name)}; if it is a parameter, rename it "
            "or give it a start."
            for name in leaf_names(parsed, "name")
            if len(name) == 1 and name in curve.variables and name not in evident
        ]
    return tuple(doubts)


def _called_function(
    right: Node, own: Sequence[object], table: Table
) -> tuple[Curve, MeanFunction] | None:
    """For a formula that calls a mean function which has no tree. Its curve is only for showing."""
    functions = (f for f in own if isinstance(f, MeanFunction))
    function = next((f for f in functions if f.name in leaf_names(right, "call")), None)
    if function is None:
        return None
    plain = right.op == "call" and all(arg.op in ("name", "var") for arg in right.args)
    if not plain or len(right.args) != len(function.variables):
        raise InputError(
            f"`{function.name}` must be the whole curve, with columns as its arguments, as in "
            f"`y ~ {function.name}({', '.join(function.variables)})`."
        )
    columns = tuple(table.name_of(arg.value) for arg in right.args)
    shown = Node("call", (*map(var, columns), *map(param, function.parameters)), function.name)
    return Curve(shown, function.parameters, columns), Adapted(function, columns, {})


def bind_names(spec: FitSpec, table: Table) -> Bound:
    left, right = parse_formula(spec.formula)
    if any(line.op == "response" for line in parted(right)[1]):
        raise InputError("A formula has one response, and so one `~`.")
    response = _of_columns(left, table)
    if not response.variables:
        raise InputError("The response, to the left of `~`, uses no column of the data.")
    declared = _declared(spec)
    if untidy := right.variables.difference(table.names):
        right = substitute(right, {var(name): var(table.name_of(name)) for name in untidy})
    if own := _called_function(right, spec.models, table):
        curve, function = own
    else:
        models = [model for model in spec.models if isinstance(model, Model)]
        function = as_mean_function(curve := resolve(right, table.names, declared, models))
    if len(response.variables) == 1 and response.variables <= set(curve.variables):
        (name,) = response.variables
        raise InputError(
            f"`{name}` is the response, so it cannot be a predictor too. If the {quote(name)} in "
            "the curve is a parameter, rename it or give it a start."
        )
    if not curve.parameters:
        reading = f": {listing(curve.variables)} all come from the data" if curve.variables else ""
        raise InputError(f"The formula has no parameter to estimate{reading}.")
    for name in sorted(declared.difference(curve.parameters)):
        if name in curve.definitions:
            raise InputError(
                f"`{name}` is defined as `{to_text(curve.definitions[name])}`, so it is not "
                f"estimated. The parameters are {listing(curve.parameters)}."
            )
        advice = match_or_all(name, curve.parameters)
        raise InputError(f"The formula has no parameter `{name}`.{advice}")
    others = [name for name in table.names if name not in response.variables]
    typed = [n for n in leaf_names(right, "name") if n in curve.parameters and n not in declared]
    _check_predictors(spec, curve, others, typed)
    return Bound(response, curve, function, _doubts(right, curve, others, typed))
