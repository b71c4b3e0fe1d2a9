"""The widget's models, which are right-hand sides in `x`, as formulas over the user's columns."""

import re
from collections.abc import Iterable, Sequence

from nlwidgets.errors import InputError, counted, did_you_mean
from nlwidgets.formula.lines import claimed_names, further_responses, states_in
from nlwidgets.formula.parse import parse_curve
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tokens import respelled
from nlwidgets.formula.tree import Node, leaf_names, substitute, var
from nlwidgets.library.composing import modify
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.resolve import resolve
from nlwidgets.library.systems import Axis
from nlwidgets.workbench.state import Candidate
from nlwidgets.workbench.stored_models import model_from


def _name(text: str) -> Node:
    return Node("name", value=text)


def _written(tree: Node, columns: Iterable[str] | None = None) -> str:
    """As text, with these columns in backticks; by default all of them."""
    columns = leaf_names(tree, "var") if columns is None else columns
    return to_text(substitute(tree, {var(name): _name(backticked(name)) for name in columns}))


def own_models(candidate: Candidate) -> tuple[Model, ...]:
    return tuple(map(model_from, candidate.own_models))


def called(model: Model, others: Sequence[str]) -> str:
    """The text for a model of x and of these other columns."""
    if len(model.predictors) != 1 + len(others):
        raise InputError(
            f"`{model.name}` takes {counted(len(model.predictors), 'predictor')}. Name as many "
            "columns with `x=[...]`."
        )
    return f"{model.name}(x, {', '.join(map(backticked, others))})" if others else model.name


def with_two_columns(text: str) -> tuple[str, str] | None:
    """The library's model and its second column, if the text is just what `called` gives."""
    found = re.fullmatch(r"(\w+)\(x, `([^`]+)`\)", text)
    return (found[1], found[2]) if found and found[1] in library else None


def right_side(candidate: Candidate, x: str) -> Node:
    """The model with its columns settled: x, and those in backticks."""
    parsed = parse_curve(candidate.model)
    if parsed.op == "name" and parsed.value != "x":
        callable_names = [*library, *(model.name for model in own_models(candidate))]
        if parsed.value in callable_names:
            return Node("call", (var(x),), parsed.value)
        # A short name alone is a constant mean, as in an analysis of variance.
        if len(parsed.value) > 3 and parsed.value != "mean":
            advice = did_you_mean(parsed.value, callable_names)
            raise InputError(f"There is no model named `{parsed.value}`.{advice}")
    return parsed if "x" in claimed_names(parsed) else substitute(parsed, {_name("x"): var(x)})


def curve_of(candidate: Candidate, x: str) -> Curve:
    curve = resolve(right_side(candidate, x), (), (), own_models(candidate), Axis(x))
    if not curve.parameters:
        raise InputError("The formula has no parameter to estimate.")
    lacks_x = not curve.variables and len(curve.parameters) > 1
    if lacks_x or any(not part.argument.variables for part in curve.parts):
        raise InputError(
            f"The formula needs `x`, which stands for `{x}`. Other names are parameters, unless "
            "they are in backticks."
        )
    return curve


def other_responses(candidate: Candidate) -> tuple[Node, ...]:
    """What stands to the left of each `~`, in terms of columns."""
    lefts = [line.args[0] for line in further_responses(parse_curve(candidate.model))]
    if calls := leaf_names(lefts, "call"):
        raise InputError(f"`{calls[0]}` is not a function.")
    columns = {_name(name): var(name) for name in leaf_names(lefts, "name")}
    return tuple(substitute(left, columns) for left in lefts)


def measured_columns(candidate: Candidate) -> tuple[str, ...]:
    """Those of the responses other than y."""
    return leaf_names(other_responses(candidate), "var")


def typed_parameters(candidate: Candidate, x: str) -> tuple[str, ...]:
    names = leaf_names(right_side(candidate, x), "name")
    return tuple(name for name in names if name in curve_of(candidate, x).parameters)


def formula_of(candidate: Candidate, x: str, y: str) -> str:
    curve, parsed = curve_of(candidate, x), right_side(candidate, x)
    doubtful = [
        name
        for name in curve.variables
        if name in (*curve.parameters, *claimed_names(parsed))
        or (len(name) == 1 and name != "x" and len(curve.variables) > 1)
    ]
    return f"{quote(y)} ~ {_written(parsed, doubtful)}"


def as_predictor(candidate: Candidate, column: str) -> str:
    """The model's text, with a bare name turned into a column."""
    return respelled(candidate.model, {column: backticked(column)})


def modified(candidate: Candidate, how: str) -> str:
    """The model's text with one of the five modifications."""
    parsed = parse_curve(candidate.model)
    if states_in(parsed):
        raise InputError("To add a parameter to rate equations, edit their lines.")
    columns = {_name(name): var(name) for name in leaf_names(parsed, "var")}
    text = modify(candidate.model, how, models=own_models(candidate))
    return _written(substitute(parse_curve(text), columns))


def written_out(curve: Curve, x: str) -> str:
    """As a right-hand side in `x` that calls no model."""
    if curve.externals:
        raise InputError(f"`{curve.externals[0].value.name}` cannot be written out as a formula.")
    return curve.rewritten(lambda node: var("x") if node is var(x) else node).text
