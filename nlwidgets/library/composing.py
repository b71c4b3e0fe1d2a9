"""New models from old: sums, products, and the five modifications of Archontoulis and Miguez."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, overload

from nlwidgets.errors import InputError, did_you_mean, listing
from nlwidgets.formula.lines import joined, parted
from nlwidgets.formula.parse import parse_curve, parse_expression
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, apply, rewrite, substitute, var
from nlwidgets.library.curve import Curve
from nlwidgets.library.features import declared_features
from nlwidgets.library.function_model import require_formula
from nlwidgets.library.handles import Handle
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.resolve import resolve

#: Each modification and its label.
MODIFICATIONS = {
    "scale_x": "Scale x",
    "scale_y": "Scale y",
    "shift_x": "Shift x",
    "shift_y": "Shift y",
    "power_x": "Raise x to a power",
}
# The letter that the new parameter prefers, its meaning, and its value that changes nothing.
_NEW_PARAMETERS = {
    "scale_x": ("b", "scale of x", 1.0),
    "scale_y": ("a", "scale of y", 1.0),
    "shift_x": ("c", "shift along x", 0.0),
    "shift_y": ("d", "shift along y", 0.0),
    "power_x": ("n", "power of x", 1.0),
}


def _fields_of(curve: Curve) -> dict[str, Any]:
    """A curve in x as the arguments of one model, which calls no other."""
    computed = rewrite(curve.tree, lambda node: node.args[1] if node.op == "same" else node)
    handles = [
        Handle(
            feature.kind,
            feature.moves,
            x=None if feature.x is None else to_text(feature.x),
            y=None if feature.on_curve else to_text(feature.y),
            along=feature.along,
            meaning=feature.meaning,
        )
        for feature in declared_features(curve, "x")
    ]
    return {
        "formula": curve.text,
        "computed_as": None if computed is curve.tree else to_text(computed),
        "meanings": {name: curve.meanings.get(name, "") for name in curve.parameters},
        "domain": [to_text(condition.comparison) for condition in curve.conditions],
        "usual_signs": curve.usual_signs,
        "constants": curve.constants,
        "guesses": curve.guesses,
        "handles": handles,
        "example": {
            part.names[name]: value
            for part in curve.parts
            for name, value in part.model.example.items()
            if part.names[name] in curve.parameters
        },
    }


def expanded_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a model whose formula calls library models, with what it inherits."""
    inherited = _fields_of(resolve(parse_curve(given["formula"]), ["x"]))
    moved = {handle.moves[0] for handle in given["handles"]}
    kept = [handle for handle in inherited["handles"] if handle.moves[0] not in moved]
    merged = ("meanings", "usual_signs", "constants", "guesses", "example")
    return {
        **given,
        **{label: {**inherited[label], **given[label]} for label in merged},
        "formula": inherited["formula"],
        "computed_as": given["computed_as"] or inherited["computed_as"],
        "domain": [*inherited["domain"], *given["domain"]],
        "handles": [*kept, *given["handles"]],
    }


def _flattened(name: str, parsed: Node, parts: Sequence[Model]) -> Model:
    fields = _fields_of(resolve(parsed, ["x"], own_models=parts))
    return Model(name, **fields, x_range=parts[0].x_range, x_scale=parts[0].x_scale)


def combine(left: Model, right: Model, symbol: str, word: str) -> Model:
    """The sum or product of two models. Names that clash get _1 and _2."""
    require_formula(left)
    require_formula(right)
    parts = [replace(left, name="left"), replace(right, name="right")]
    parsed = parse_expression(f"left(x) {symbol} right(x)")
    return _flattened(f"{left.name}_{word}_{right.name}", parsed, parts)


def _name(text: str) -> Node:
    return Node("name", value=text)


def _modified(parsed: Node, how: str, x: str, taken: Collection[str]) -> tuple[Node, str]:
    """The new expression, and the name of its new parameter."""
    letter = _NEW_PARAMETERS[how][0]
    numbered = (f"{letter}{number}" for number in count(2))
    new = letter if letter not in taken else next(name for name in numbered if name not in taken)
    curve, others = parted(parsed)
    if how == "scale_y":
        return joined(apply("mul", _name(new), curve), others), new
    if how == "shift_y":
        return joined(apply("add", curve, _name(new)), others), new
    if how == "scale_x":
        changed = {old: apply("mul", _name(new), old) for old in (_name(x), var(x))}
    else:
        op = "sub" if how == "shift_x" else "pow"
        changed = {old: apply(op, old, _name(new)) for old in (_name(x), var(x))}
    return substitute(parsed, changed), new


@overload
def modify(model: Model, how: str) -> Model: ...
@overload
def modify(model: str, how: str, x: str = "x", models: Sequence[Model] = ()) -> str: ...
def modify(model: Model | str, how: str, x: str = "x", models: Sequence[Model] = ()) -> Model | str:
    """Add one parameter: `how` is "scale_x", "scale_y", "shift_x", "shift_y" or "power_x".

    A `Model` gives a `Model`. Text, which is a library name or a right-hand side in `x` that may
    call `models`, gives a right-hand side.
    """
    if not isinstance(how, str) or how not in MODIFICATIONS:
        advice = did_you_mean(how, MODIFICATIONS) or f" Choose from {listing(MODIFICATIONS)}."
        raise InputError(f"`{how}` is not a modification.{advice}")
    if isinstance(model, Model):
        require_formula(model)
        call = Node("call", (var("x"),), model.name)
        parsed, new = _modified(call, how, "x", model.names)
        result = _flattened(f"{model.name}_{how}", parsed, [model])
        _, meaning, neutral = _NEW_PARAMETERS[how]
        meanings = {name: result.meanings[name] for name in model.names} | {new: meaning}
        return replace(result, meanings=meanings, example={**result.example, new: neutral})
    parsed = parse_curve(model)
    callable_names = [*library, *(own.name for own in models)]
    if parsed.op == "name" and parsed.value != x and parsed.value in callable_names:
        parsed = Node("call", (var(x),), parsed.value)
    curve = resolve(parsed, [x], own_models=models)
    if x not in curve.variables and how.endswith("_x"):
        raise InputError(f"The formula does not use `{x}`, so there is no x to modify.")
    owned = [name for part in curve.parts for name in part.names]
    return to_text(_modified(parsed, how, x, [x, *curve.parameters, *curve.definitions, *owned])[0])
