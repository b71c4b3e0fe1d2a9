"""The widget's models, which are right-hand sides in `x`, as formulas over the user's columns."""

import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.formula.parse import parse_expression, parse_formula
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tree import Node, leaf_names, substitute, var
from nlwidgets.library.composing import modify
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.resolve import resolve
from nlwidgets.library.tracing import as_model
from nlwidgets.workbench.state import Candidate


def _name(text: str) -> Node:
    return Node("name", value=text)


def _written(tree: Node, columns: Iterable[str] | None = None) -> str:
    """As text, with these columns in backticks; by default all of them."""
    columns = leaf_names(tree, "var") if columns is None else columns
    return to_text(substitute(tree, {var(name): _name(backticked(name)) for name in columns}))


@lru_cache(maxsize=64)
def _model_from(text: str) -> Model:
    try:
        return Model.from_json(json.loads(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"This is not a saved model: {error}") from None


def own_models(candidate: Candidate) -> tuple[Model, ...]:
    return tuple(map(_model_from, candidate.own_models))


def stored(given: object) -> tuple[str, tuple[str, ...]]:
    """A `Model` or a function as a candidate holds it: its name, and its JSON if it is new."""
    model = as_model(given)
    known = model.name in library and library[model.name] == model
    return model.name, () if known else (json.dumps(model.to_json()),)


def after_equals(text: str, y: str, label: str = "") -> str:
    """Without a leading `y =`, where y is the response by any of its names."""
    left = re.match(r"((?:`[^`]*`|[^`=<>!~])+)=(?!=)", text)
    named = next((n for n in (label, y) if n and re.match(rf"{re.escape(n)}\s*=(?!=)", text)), "")
    if named:
        return text[len(named) :].partition("=")[2].lstrip()
    if left is None or left[1].count("(") != left[1].count(")"):
        return text
    name = re.sub(r"\s*\(\w+\)$", "", left[1].strip())
    if name not in (y, backticked(y), "y", "Y", "f"):
        raise InputError(
            f"The response is the column chosen for y, `{y}`. Type only what follows the `=`."
        )
    return text[left.end() :].lstrip()


def tidied(text: str, x: str, y: str, label: str = "") -> str:
    """What the user typed, without `y ~` or `y =`, and with the chosen column written as `x`."""
    text = after_equals(text.strip(), y, label)
    if "~" in text.split("`")[0] or text.startswith(f"{backticked(y)} ~"):
        response, parsed = parse_formula(text)
        if response.args or response.value not in (y, "y"):
            raise InputError(
                f"The response is the column chosen for y, `{y}`. Type only what follows the `~`."
            )
        text = _written(parsed)
    parsed = parse_expression(text)
    if "x" not in leaf_names(parsed, "name") and text not in library:
        renamed = substitute(parsed, {_name(x): _name("x"), var(x): _name("x")})
        text, parsed = text if renamed is parsed else _written(renamed), renamed
    is_plain_call = parsed.op == "call" and parsed.args == (_name("x"),)
    return parsed.value if is_plain_call else text


def right_side(candidate: Candidate, x: str) -> Node:
    """The model with its columns settled: x, and those in backticks."""
    parsed = parse_expression(candidate.model)
    if parsed.op == "name" and parsed.value != "x":
        callable_names = [*library, *(model.name for model in own_models(candidate))]
        if parsed.value in callable_names:
            return Node("call", (var(x),), parsed.value)
        # A short name alone is a constant mean, as in an analysis of variance.
        if len(parsed.value) > 3 and parsed.value != "mean":
            advice = did_you_mean(parsed.value, callable_names)
            raise InputError(f"There is no model named `{parsed.value}`.{advice}")
    return substitute(parsed, {_name("x"): var(x)})


def curve_of(candidate: Candidate, x: str) -> Curve:
    curve = resolve(right_side(candidate, x), (), own_models=own_models(candidate))
    if not curve.parameters:
        raise InputError("The formula has no parameter to estimate.")
    lacks_x = not curve.variables and len(curve.parameters) > 1
    if lacks_x or any(not part.argument.variables for part in curve.parts):
        raise InputError(
            f"The formula needs `x`, which stands for `{x}`. Other names are parameters, unless "
            "they are in backticks."
        )
    return curve


def columns_named(text: str, columns: Collection[str]) -> tuple[str | None, str | None]:
    """The x and the y that a formula such as "mass ~ logistic(day)" names, if it does."""
    text = re.sub(r"^([^`=<>!~(]+)=(?!=)", r"\1~", text)
    has_response = "~" in text.split("`")[0]
    left, right = parse_formula(text) if has_response else (None, parse_expression(text))
    y = left.value if left is not None and not left.args else None
    names = [*leaf_names(right, "name"), *leaf_names(right, "var")]
    named = [] if text.strip() in library else [n for n in names if n in columns and n != y]
    return None if "x" in names else next(iter(named), None), y


def typed_parameters(candidate: Candidate, x: str) -> tuple[str, ...]:
    return leaf_names(right_side(candidate, x), "name")


def formula_of(candidate: Candidate, x: str, y: str) -> str:
    curve = curve_of(candidate, x)
    doubtful = [
        name
        for name in curve.variables
        if name in curve.parameters or (len(name) == 1 and name != "x" and len(curve.variables) > 1)
    ]
    return f"{quote(y)} ~ {_written(right_side(candidate, x), doubtful)}"


def as_predictor(candidate: Candidate, column: str) -> str:
    """The model's text, with a bare name turned into a column."""
    return _written(substitute(parse_expression(candidate.model), {_name(column): var(column)}))


def modified(candidate: Candidate, how: str) -> str:
    """The model's text with one of the five modifications."""
    parsed = parse_expression(candidate.model)
    columns = {_name(name): var(name) for name in leaf_names(parsed, "var")}
    text = modify(candidate.model, how, models=own_models(candidate))
    return _written(substitute(parse_expression(text), columns))


def written_out(curve: Curve, x: str) -> str:
    """As a right-hand side in `x` that calls no model."""
    return to_text(substitute(curve.tree, {var(x): var("x")}))
