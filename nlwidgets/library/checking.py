"""Checks on the arguments of `Model`, with messages for the person who wrote them."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from nlwidgets.errors import InputError, did_you_mean, listing
from nlwidgets.formula.operations import ALIASES, FUNCTIONS, YIELDING_FUNCTIONS
from nlwidgets.formula.tokens import NAME
from nlwidgets.formula.tree import Node, walk
from nlwidgets.library.handles import Handle


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_number(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) <= sys.float_info.max
    return isinstance(value, Real) and math.isfinite(value)


def _mapping(
    label: str, value: Any, wanted: str, accepts: Callable[[Any], bool], plain: type
) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(map(_is_text, value)):
        raise InputError(f"`{label}` must be a dict from parameter names to {wanted}.")
    for name, item in value.items():
        if not accepts(item):
            raise InputError(f"`{label}` has {item!r} for `{name}`, but takes {wanted}.")
    return {name: None if item is None else plain(item) for name, item in value.items()}


def _sequence(label: str, value: Any, kind: type, wanted: str) -> tuple[Any, ...]:
    items = [value] if isinstance(value, kind) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise InputError(f"`{label}` must be a list of {wanted}.")
    return tuple(items)


def _x_range(ends: Any, scale: Any) -> tuple[float, float]:
    if not _is_text(scale) or scale not in ("linear", "log"):
        raise InputError("`x_scale` must be 'linear' or 'log'.")
    pair = isinstance(ends, list | tuple) and len(ends) == 2 and all(map(_is_number, ends))
    if not pair or not (0 if scale == "log" else -math.inf) < ends[0] < ends[1]:
        raise InputError("`x_range` must be two rising numbers, and positive on a log scale.")
    return float(ends[0]), float(ends[1])


_MAPPINGS: dict[str, tuple[str, Callable[[Any], bool], type]] = {
    "meanings": ("text", _is_text, str),
    "conversion": ("text", _is_text, str),
    "usual_signs": ("+1 or -1", lambda value: _is_number(value) and abs(value) == 1, int),
    "constants": (
        "finite numbers or None",
        lambda value: value is None or _is_number(value),
        float,
    ),
    "guesses": ("finite numbers", _is_number, float),
    "example": ("finite numbers", _is_number, float),
}
_TEXTS = ("name", "formula", "title", "family", "shapes", "reference", "elsewhere", "note")
_OPTIONAL_TEXTS = ("computed_as", "variant_of", "equation")


def is_model_name(name: str) -> bool:
    """Whether a formula could call a model by this name."""
    is_taken = name in ALIASES or (name in FUNCTIONS and name not in YIELDING_FUNCTIONS)
    return bool(re.fullmatch(NAME, name)) and not is_taken


def plain_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """A model's fields as plain values that the caller no longer holds."""
    for label in (*_TEXTS, *(label for label in _OPTIONAL_TEXTS if given[label] is not None)):
        if not _is_text(given[label]):
            advice = " A function can be used as a model as it is." * callable(given[label])
            kind = type(given[label]).__name__
            raise InputError(f"A model's `{label}` must be text, not {kind}.{advice}")
    if not is_model_name(given["name"]):
        raise InputError(
            f"A formula could not call a model named `{given['name']}`. Use letters, digits and "
            "underscores, and not the name of a function."
        )
    comparisons = "comparisons, such as '0 < k'"
    return {
        **given,
        **{label: _mapping(label, given[label], *rule) for label, rule in _MAPPINGS.items()},
        "domain": _sequence("domain", given["domain"], str, comparisons),
        "predictors": _sequence("predictors", given["predictors"], str, "names"),
        "suits": _sequence("suits", given["suits"], str, comparisons),
        "handles": _sequence("handles", given["handles"], Handle, "`nl.Handle`s"),
        "x_range": _x_range(given["x_range"], given["x_scale"]),
        "reconstructed": bool(given["reconstructed"]),
    }


def _check_no_calls(tree: Node, place: str) -> None:
    for node in walk(tree):
        if node.op == "call":
            advice = did_you_mean(node.value, FUNCTIONS)
            raise InputError(f"{place} calls `{node.value}`, which is not a function.{advice}")


def check_formula(shown: Node, tree: Node, predictors: Iterable[str]) -> None:
    """The formula is in x alone, and its safe form, which `tree` includes, has the same names."""
    if columns := sorted(tree.variables.difference(predictors)):
        raise InputError(f"A model is a curve in `x` alone, so it cannot use {listing(columns)}.")
    if not shown.variables:
        raise InputError("A model's formula must use `x`, as in `a*exp(-k*x)`.")
    _check_no_calls(tree, "`computed_as`")
    if tree.op == "same" and tree.args[1].params != shown.params:
        raise InputError("`computed_as` must have the same parameters as the formula.")


def check_parameters(names: Iterable[str], formula: Node, place: str) -> None:
    for name in names:
        if name not in formula.params:
            advice = did_you_mean(name, formula.params)
            raise InputError(
                f"{place} names `{name}`, which is not a parameter of the model.{advice}"
            )


def check_expression(tree: Node, formula: Node, place: str) -> None:
    """An expression that may use the parameters and nothing else."""
    _check_no_calls(tree, place)
    check_parameters(sorted(tree.params | tree.variables), formula, place)
