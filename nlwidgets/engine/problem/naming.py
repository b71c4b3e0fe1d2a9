"""Binding a formula's names to a table, and catching the slips that would pass in silence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nlwidgets.data.table import Table
from nlwidgets.engine.mean.called.binding import needs_data, with_data
from nlwidgets.engine.mean.composite import mean_function
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.problem.coefficients import parse_design
from nlwidgets.engine.rows import excluded_by, read_rows, with_detection_limit
from nlwidgets.errors import InputError, closest, did_you_mean, listing, match_or_all
from nlwidgets.formula.algebra import div
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.lines import further_responses, states_in
from nlwidgets.formula.operations import FUNCTIONS
from nlwidgets.formula.parse import parse_expression, parse_formula
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tree import Node, leaf_names, num, rewrite, substitute, var, walk
from nlwidgets.library.curve import Curve
from nlwidgets.library.function_model import FunctionModel
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.resolve import resolve
from nlwidgets.library.systems import Axis, least
from nlwidgets.spec import FitSpec


@dataclass(frozen=True)
class Bound:
    """A formula with every name settled."""

    responses: tuple[Node, ...]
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


def _doubts(
    parsed: Node, curve: Curve, others: list[str], typed: list[str], undeclared: set[str]
) -> tuple[str, ...]:
    doubts = [
        f"`{name}` is fitted as a parameter, but the data have a column `{match}`. Correct the "
        "name if you meant the column, or give the parameter a start to say that you did not."
        for name in typed
        if len(name) > 3 and (match := closest(name, set(others) - set(curve.variables)))
        if abs(len(match) - len(name)) < 2
    ]
    doubts += [
        f"`{name}` is fitted as a parameter of `{part.model.name}`, but the data have a column of "
        "that name. Make it one of the predictors if you meant the column, or give the parameter a "
        "start to say that you did not."
        for part in curve.parts
        if library.get(part.model.name) is not part.model
        for name in part.names.values()
        if name in others and name in undeclared and name not in (*curve.variables, *curve.guesses)
    ]
    if "e" in typed and any(n.op == "pow" and n.args[0].value == "e" for n in walk(parsed)):
        doubts.append("`e` is fitted as a parameter. For the exponential function, write exp(...).")
    if len(curve.variables) > 1:
        evident = {
            "x",
            *curve.variables[: bool(curve.system)],
            *(n.args[0].value for n in walk(parsed) if n.op == "call"),
        }
        doubts += [
            f"`{name}` is a column of the data, so it is read as a variable. If that is right, "
            f"write it between backticks, as {backticked(name)}; if it is a parameter, rename it "
            "or give it a start."
            for name in leaf_names(parsed, "name")
            if len(name) == 1 and name in curve.variables and name not in evident
        ]
    return tuple(doubts)


def _series_factors(spec: FitSpec, table: Table) -> list[str]:
    """The columns that part the rows into groups or units."""
    texts = [*(spec.by.values() if isinstance(spec.by, Mapping) else [spec.by])]
    texts += [spec.unit, getattr(spec.correlation, "within", None)]
    return [name for text in texts if text for term in parse_design(text, table) for name in term]


def _on_table(curve: Curve, response: Node, spec: FitSpec, table: Table, to_fit: bool) -> Curve:
    """With each of its Python functions bound to the rows that it is to be given."""
    excluded, trials = excluded_by(spec, table.index), getattr(spec.family, "trials", 1)
    share = div(
        response, column_expression(trials, table) if isinstance(trials, str) else num(trials)
    )
    numeric = [*curve.variables, *sorted(share.variables)]
    factors, censored = _series_factors(spec, table), response.variables
    rows = read_rows(table, numeric, factors, spec.origin, excluded, censored=censored)
    rows = with_detection_limit(rows, table, spec.detection_limit, excluded)
    y = rows.numbers[share.value] if share.op == "var" else evaluate(share, rows.numbers, {})
    return with_data(curve, spec, rows, y, excluded, to_fit)


def _checked_responses(lefts: Sequence[Node], table: Table) -> tuple[Node, ...]:
    responses = tuple(_of_columns(left, table) for left in lefts)
    for at, response in enumerate(responses):
        if not response.variables:
            raise InputError("The response, to the left of `~`, uses no column of the data.")
        if response in responses[:at]:
            raise InputError(f"The response `{to_text(response)}` has two lines. Keep one.")
    return responses


def _axis(spec: FitSpec, right: Node, measured: frozenset[str], table: Table) -> Axis | None:
    """The column that rates of change are along."""
    if not (states := states_in(right)):
        return Axis("")
    x = spec.x
    if x is None:
        named = {*measured, *leaf_names(right, "name"), *leaf_names(right, "var")}
        spare = [name for name in table.number_names if name not in named]
        only = [name for name in table.number_names if name not in measured]
        if len(only) > 1 or not only:
            raise InputError(
                f"Say which column `{states[0]}'` is a rate along. Pass it as `x`, such as "
                f"`{next(iter(spare or only), 'time')}`."
            )
        x = only[0]
    values = table.numbers(x, spec.origin, excluded_by(spec, table.index)).values
    return Axis(x, least(values))


def bind_names(spec: FitSpec, table: Table, to_fit: bool = True) -> Bound:
    """A curve that is only to be drawn needs none of the slow work that a search does."""
    left, right = parse_formula(spec.formula)
    lefts = [left, *(line.args[0] for line in further_responses(right))]
    responses = _checked_responses(lefts, table)
    measured = frozenset().union(*(response.variables for response in responses))
    declared = _declared(spec)
    if untidy := right.variables.difference(table.names):
        right = substitute(right, {var(name): var(table.name_of(name)) for name in untidy})
    models = [one if isinstance(one, Model) else FunctionModel.of(one) for one in spec.models]  # type: ignore[arg-type]
    curve = resolve(right, table.names, declared, models, _axis(spec, right, measured, table))
    for response, tree in zip(responses, curve.responses, strict=True):
        if len(response.variables) == 1 and response.variables <= tree.variables:
            (name,) = response.variables
            raise InputError(
                f"`{name}` is the response, so it cannot be a predictor too. If the {quote(name)} "
                "in the curve is a parameter, rename it or give it a start."
            )
    if not curve.parameters:
        reading = f": {listing(curve.variables)} all come from the data" if curve.variables else ""
        raise InputError(f"The formula has no parameter to estimate{reading}.")
    for name in sorted(declared.difference(curve.parameters)):
        if name in states_in(right):
            raise InputError(
                f"`{name}` is a state, not a parameter. Its initial value is set by its own line. "
                f"The parameters are {listing(curve.parameters)}."
            )
        if name in curve.definitions:
            raise InputError(
                f"`{name}` is defined as `{to_text(curve.definitions[name])}`, so it is not "
                f"estimated. The parameters are {listing(curve.parameters)}."
            )
        advice = match_or_all(name, curve.parameters)
        raise InputError(f"The formula has no parameter `{name}`.{advice}")
    others = [name for name in table.names if name not in measured]
    typed = [n for n in leaf_names(right, "name") if n in curve.parameters and n not in declared]
    _check_predictors(spec, curve, others, typed)
    doubts = _doubts(right, curve, others, typed, set(curve.parameters) - declared)
    curve = _on_table(curve, responses[0], spec, table, to_fit) if needs_data(curve) else curve
    return Bound(responses, curve, mean_function(curve), doubts)
