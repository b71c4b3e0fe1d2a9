"""Any way of giving a model, as a `Model`. A function is traced into a formula where it can be.

Tracing calls the function with stand-ins for x and the parameters, which record what is done to
them; once for each way through its `if`s. The formula is trusted only if it agrees with the
function on numbers. Any other function is called as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.parse import MAX_DEPTH, MAX_LENGTH, parse_expression
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, param, substitute, var, written_size
from nlwidgets.library.calling import PythonFunction
from nlwidgets.library.function_model import FunctionModel, digest_of
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.signature import (
    UNNAMED,
    Sample,
    Start,
    read_function,
    trial_values,
    without,
    without_counts,
)
from nlwidgets.library.stand_in import MathForStandIns, NumPyForStandIns, StandIn, every_branch
from nlwidgets.library.supervision import Supervised

_MOST_CHECKED, _MOST_REMEMBERED = 40, 16
_untraceable: dict[object, Model] = {}
_PATIENCE = 1.0


def _twin(value: Any) -> Any:
    if value is np or value is math:
        return NumPyForStandIns() if value is np else MathForStandIns()
    is_of_math = isinstance(value, BuiltinFunctionType) and value.__self__ is math
    return getattr(MathForStandIns(), value.__name__) if is_of_math else value


def _for_stand_ins(function: Any) -> Callable[..., Any]:
    """A copy in which `np.asarray(x, dtype=float)` and `math.exp(x)` let a stand-in through."""
    function = function.pyfunc if isinstance(function, np.vectorize) else function
    if not isinstance(function, FunctionType):
        return function
    code, names = function.__code__, dict(function.__globals__)
    names |= {name: _twin(names[name]) for name in code.co_names if name in names}
    copy = FunctionType(code, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _traced(function: PythonFunction) -> Node | None:
    callee = _for_stand_ins(function.function)

    def run() -> Any:
        xs = [StandIn(var(name)) for name in function.variables]
        values = [StandIn(param(name)) for name in function.parameters]
        return function.apply([*([tuple(xs)] if function.packed else xs), *values], callee)

    with Supervised(_PATIENCE, is_hushed=True) as block, suppress(Exception):
        tree: Node = block.run(every_branch, run)
        return tree if tree.depth <= MAX_DEPTH and written_size(tree) <= MAX_LENGTH else None
    return None


def _agrees(function: PythonFunction, tree: Node, sample: Sequence[Array], start: Start) -> bool:
    """Whether it treats numbers as it did the stand-ins, at values where there is a curve."""
    xs, is_seen = [x[:: 1 + len(x) // _MOST_CHECKED] for x in sample], False
    for values in trial_values(function, xs[0], start):
        try:
            expected = function.first_curve(xs, [values]).curve
        except InputError:  # A function may refuse these numbers, which proves nothing.
            continue
        columns = dict(zip(function.variables, xs, strict=True))
        traced = evaluate(tree, columns, dict(zip(function.parameters, values, strict=True)))
        expected, traced = expected[known := np.isfinite(expected)], traced[known]
        size = np.abs(expected)
        # The function itself may lose digits where terms cancel, which the formula does not.
        if not (np.abs(traced - expected) <= 1e-6 * size + 1e-9 * size.max() + 1e-14).all():
            return False
        is_seen = is_seen or bool(size.max() > 0)
    return is_seen


def _formula_model(function: PythonFunction, tree: Node) -> Model | None:
    if not tree.variables:
        raise InputError(f"{function.label} does not use its first argument, which is x.")
    unused = [name for name in function.parameters if name not in tree.params]
    for name in (name for name in unused if name not in function.guesses):
        raise InputError(f"{function.label} does not use its parameter `{name}`.")
    function = without(function, unused)
    predictors = ("x",) if len(function.variables) == 1 else function.variables
    if not {"pi", *predictors}.isdisjoint(function.parameters):
        return None
    return Model(
        function.name,
        to_text(substitute(tree, {var(function.variables[0]): var(predictors[0])})),
        meanings=dict.fromkeys(function.parameters, ""),
        guesses=function.guesses,
        predictors=predictors,
    )


def plain_sample(count: int = 1) -> Sequence[Array]:
    return [np.roll([0.3, 0.9, 1.7, 4.1, 11.0], at) for at in range(count)]


def function_model(
    given: Callable[..., Any],
    columns: Sequence[str] = ("x",),
    sample: Sample = plain_sample,
    start: Start = (),
) -> Model:
    """The model of a function such as `def f(x, a, b)`, of these predictors."""
    # Tracing SciPy's distributions fails only after a millisecond, so a failure is remembered.
    names = tuple(start) if isinstance(start, Mapping) else len(start)
    key = id(given), digest_of(given), tuple(columns), names
    if (known := _untraceable.get(key)) is not None:
        return known
    function = read_function(given, columns, sample, start)
    if (tree := _traced(function)) is None:
        fewer = without_counts(function, sample, start)
        function, tree = fewer, None if fewer is function else _traced(fewer)
    if tree is not None:
        model = _formula_model(function, tree) if _agrees(function, tree, sample(), start) else None
        return model or FunctionModel.of(function)
    if len(_untraceable) > _MOST_REMEMBERED:
        _untraceable.clear()
    return _untraceable.setdefault(key, FunctionModel.of(function))


def as_model(given: object) -> Model:
    """A `Model` from a library name, a right-hand side in `x`, a function, or a `Model`."""
    if isinstance(given, Model):
        return given
    if callable(given):
        return function_model(given)
    if not isinstance(given, str):
        advice = " For a model of lmfit's, pass its `.func`." * hasattr(given, "independent_vars")
        raise InputError(
            "A model is a library name, a formula in x, an `nl.Model` or a function, not "
            f"{type(given).__name__}.{advice}"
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
