"""Any way of giving a model, as a `Model`. A NumPy function is traced into a formula.

Tracing calls the function once with stand-ins for x and the parameters, which record what is done
to them. The formula is then checked against the function on numbers.
"""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from nlwidgets.errors import InputError
from nlwidgets.formula.parse import MAX_DEPTH, MAX_LENGTH, parse_expression
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, param, var, written_size
from nlwidgets.library.checking import is_model_name
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.stand_in import NumPyForStandIns, StandIn, Untraceable, tree_of

UNNAMED = "custom"


def _arguments(function: Callable[..., Any], label: str) -> list[inspect.Parameter]:
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        arguments = []
    if any(one.kind is one.VAR_POSITIONAL for one in arguments):
        raise InputError(f"{label} takes `*args`. Name each parameter, as in `def f(x, a, b)`.")
    positional = [one for one in arguments if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if len(positional) < 2:
        raise InputError(f"{label} must take x and then its parameters, as in `def f(x, a, b)`.")
    for one in positional[1:]:
        if one.name in ("x", "pi"):
            raise InputError(f"{label} has a parameter named `{one.name}`. Give it another name.")
    # An option such as `log=False` is not a parameter, and keeps its default.
    options = [one for one in positional if isinstance(one.default, bool | str | None)]
    return positional[: positional.index(options[0])] if options else positional


def _for_stand_ins(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy in which `np.asarray(x, dtype=float)` lets a stand-in through."""
    if not isinstance(function, FunctionType):
        return function
    names = {k: NumPyForStandIns() if v is np else v for k, v in function.__globals__.items()}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _stopped(label: str, error: Exception) -> NoReturn:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames[1:] if frame.filename == frames[1].filename and frame.line]
    where = f" at `{own[-1].line}`" if own else ""
    reason = str(error) if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}."
    raise InputError(f"{label} cannot be turned into a formula{where}. {reason}") from error


def _check_against(
    function: Callable[..., Any], names: list[str], model: Model, label: str
) -> None:
    """Catch a function that treated the stand-ins differently from numbers."""
    x = np.array([0.3, 0.9, 1.7, 4.1, 11.0])
    values = dict(zip(names, np.linspace(0.6, 1.9, len(names)), strict=True))
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = np.asarray(function(x.copy(), *values.values()), dtype=float)
        except Exception:  # A function may refuse these numbers, which proves nothing.
            return
    traced = model(x, **values)
    comparable = np.isfinite(expected + traced) if expected.shape == x.shape else None
    if comparable is None or not np.allclose(traced[comparable], expected[comparable], 1e-6, 1e-12):
        raise InputError(
            f"{label} was traced as `{model.formula}`, but gives other values on numbers. It must "
            "apply the same NumPy operations whatever it is given, to each x on its own."
        )


def trace(function: Callable[..., Any]) -> Model:
    """The model of a function such as `def f(x, a, b)`, written for `curve_fit`."""
    name = str(getattr(function, "__name__", ""))
    label = f"The function `{name}`" if name.isidentifier() else "The function"
    names = [argument.name for argument in _arguments(function, label)[1:]]
    try:
        tree = tree_of(
            _for_stand_ins(function)(StandIn(var("x")), *(StandIn(param(one)) for one in names))
        )
    except Exception as error:
        _stopped(label, error)
    if tree.depth > MAX_DEPTH or written_size(tree) > MAX_LENGTH:
        raise InputError(f"{label} does too many operations to be written as a formula.")
    if not tree.variables:
        raise InputError(f"{label} does not use its first argument, which is x.")
    for one in names:
        if one not in tree.params:
            raise InputError(f"{label} does not use its parameter `{one}`.")
    model = Model(
        name if is_model_name(name) else UNNAMED, to_text(tree), meanings=dict.fromkeys(names, "")
    )
    _check_against(function, names, model, label)
    return model


def as_model(given: object) -> Model:
    """A `Model` from a library name, a right-hand side in `x`, a function, or a `Model`."""
    if isinstance(given, Model):
        return given
    if callable(given):
        return trace(given)
    if not isinstance(given, str):
        raise InputError(
            "A model is a library name, a formula in x, an `nl.Model` or a function, not "
            f"{type(given).__name__}."
        )
    parsed = parse_expression(given)
    if parsed.op == "name" and parsed.value != "x":
        return library[parsed.value]
    if (
        parsed.op == "call"
        and parsed.args == (Node("name", value="x"),)
        and parsed.value in library
    ):
        return library[parsed.value]
    return Model(UNNAMED, given)
