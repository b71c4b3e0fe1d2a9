"""Telling a function's predictors, parameters and settings apart."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, listing
from nlwidgets.library.calling import PythonFunction
from nlwidgets.library.checking import is_model_name

UNNAMED = "custom"
#: Values by name, or in the order of the parameters, as `curve_fit` takes them.
Start = Mapping[str, Any] | Sequence[Any]
#: Gives values of the predictors. They are read only if the function must be tried on them.
Sample = Callable[[], Sequence[Array]]
Argument = inspect.Parameter


def _innermost(function: Any) -> Any:
    while isinstance(function, partial | np.vectorize):
        function = function.func if isinstance(function, partial) else function.pyfunc
    return function


def name_of(function: Any) -> str:
    """What a formula calls it."""
    inner = _innermost(function)
    name = str(getattr(inner, "__name__", type(inner).__name__))
    return name if is_model_name(name) else UNNAMED


def _arguments(function: Any) -> list[Argument]:
    function = function.pyfunc if isinstance(function, np.vectorize) else function
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Compiled code need not say.
        return [Argument("x", Argument.POSITIONAL_ONLY), Argument("p", Argument.VAR_POSITIONAL)]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _open_arguments(function: Any) -> list[Argument]:
    """Those that need a value or default to a number. An option such as `log=False` is neither."""
    arguments, held = _arguments(function), getattr(function, "keywords", None) or ()
    # What follows a keyword of a `partial` can only be given by keyword, but is no setting.
    inner = _arguments(_innermost(function)) if isinstance(function, partial) else arguments
    settings = {one.name for one in inner if one.kind is one.KEYWORD_ONLY}.union(held)
    found, is_past_option = list[Argument](), False
    for one in arguments:
        if one.default is one.empty or not found:
            found.append(one)
        elif one.name not in settings:
            is_past_option |= not _is_number(one.default)
            found += [one] * (not is_past_option)
    return found


def _further_names(label: str, rest: Argument, named: list[str], start: Start) -> list[str]:
    """Of the parameters that `*params` or `**params` collects."""
    if isinstance(start, Mapping):
        bare = dict.fromkeys(str(name).partition("[")[0] for name in start)
        names = [name for name in bare if name not in named]
    else:
        names = [f"p{at}" for at in range(len(start) - len(named))]
    if not (names or named):
        stars = "*" if rest.kind is rest.VAR_POSITIONAL else "**"
        raise InputError(
            f"{label} takes `{stars}{rest.name}`, so it needs a start to say how many parameters "
            'there are, such as start=[1, 0.1] or start={"top": 1, "k": 0.1}.'
        )
    return names


def _reading(
    function: Callable[..., Any], columns: Sequence[str], start: Start, is_packed: bool
) -> PythonFunction:
    blank = PythonFunction(function, name_of(function), (), (), ())
    arguments = _open_arguments(function)
    named = [one for one in arguments if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    rest = next((one for one in arguments if one not in named), None)
    names, count = [one.name for one in named], 1 if is_packed else len(columns)
    positional = [one.name for one in named if one.kind <= one.POSITIONAL_OR_KEYWORD]
    if rest is not None and rest.kind is rest.VAR_POSITIONAL and not positional:
        names[:0] = positional = [f"x{at + 1}" for at in range(count)]
    # One predictor is the first argument whatever it is called, as it is for `curve_fit`.
    by_name = count > 1 and set(columns) <= set(names)
    variables = list(columns) if by_name else names[:count]
    parameters = [name for name in names if name not in variables]
    further = []
    if rest is not None and (rest.kind is rest.VAR_POSITIONAL or not parameters):
        further = _further_names(blank.label, rest, parameters, start)
        parameters += further
        positional += further * (rest.kind is rest.VAR_POSITIONAL)
    if not parameters:
        example = ", ".join([*(["x"] if count == 1 else columns), "a", "b"])
        what = "x" if count == 1 else listing(columns)
        raise InputError(
            f"{blank.label} must take {what} and then its parameters, as in `def f({example})`."
        )
    if is_packed:
        variables += [f"{variables[0]}_{at + 1}" for at in range(1, len(columns))]
    defaults = {one.name: one.default for one in named if _is_number(one.default)}
    return replace(
        blank,
        variables=tuple(variables),
        parameters=tuple(parameters),
        positional=tuple(positional),
        packed=tuple(columns) if is_packed else (),
        needs_count=bool(further),
        guesses={name: defaults[name] for name in parameters if name in defaults},
    )


def trial_values(function: PythonFunction, x: Array, start: Start = ()) -> Iterator[list[Any]]:
    """The user's values, with plain numbers, places, widths and rates for those that they lack."""
    names, span = function.parameters, np.ptp(x) or 1.0
    given = start if isinstance(start, Mapping) else dict(zip(names, start, strict=False))
    known = {**function.guesses, **{n: v for n, v in given.items() if _is_number(v)}}
    plain = np.linspace(0.6, 1.9, len(names))
    for values in (plain, x.min() + span * plain / 2.5, plain / span, plain[::-1] / 2.5):
        yield [np.float64(known.get(name, v)) for name, v in zip(names, values, strict=True)]


def _works(function: PythonFunction, sample: Sample, start: Start) -> bool:
    with suppress(InputError):
        xs = sample()
        return bool(function.first_curve(xs, trial_values(function, xs[0], start)))
    return False


def without(function: PythonFunction, names: Sequence[str]) -> PythonFunction:
    """With these parameters left at their defaults."""
    return replace(
        function,
        parameters=tuple(name for name in function.parameters if name not in names),
        guesses={name: v for name, v in function.guesses.items() if name not in names},
        settings={**function.settings, **{name: function.guesses[name] for name in names}},
    )


def without_counts(function: PythonFunction, sample: Sample, start: Start) -> PythonFunction:
    """A default such as `terms=20` is a setting if the function takes only a whole number there."""
    whole = [name for name, value in function.guesses.items() if isinstance(value, int)]
    if not whole or _works(function, sample, start):
        return function
    for name in list(whole):
        if _works(without(function, [n for n in whole if n != name]), sample, start):
            whole.remove(name)
    fewer = without(function, whole)
    return fewer if fewer.parameters and _works(fewer, sample, start) else function


def reread(
    function: Any, predictors: Sequence[str], packed: Sequence[str], parameters: Sequence[str]
) -> PythonFunction:
    """As it was read when it had these names, so far as it still can be."""
    found = _reading(function, packed or predictors, dict.fromkeys(parameters), bool(packed))
    return without(found, [name for name in found.guesses if name not in parameters])


def read_function(
    function: Callable[..., Any], columns: Sequence[str], sample: Sample, start: Start
) -> PythonFunction:
    """Several predictors are an argument each, as in g(u, v, a), or all the first: g(X, a)."""
    if len(columns) == 1:
        return _reading(function, columns, start, False)
    try:
        apart = _reading(function, columns, start, False)
    except InputError:
        return _reading(function, columns, start, True)
    if set(apart.variables) == set(columns):
        return apart
    packed = _reading(function, columns, start, True)
    if _works(packed, sample, start):
        return packed
    # If neither works, the error to show is that of the likelier meaning.
    looks_packed = apart.variables[0] in ("X", "xy", "xdata", "data", "coords")
    return packed if looks_packed and not _works(apart, sample, start) else apart
