"""A value that records the NumPy operations done to it, as a tree."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nlwidgets.formula.operations import COMPARISONS, FUNCTIONS
from nlwidgets.formula.parse import parse_expression
from nlwidgets.formula.tree import PI, ZERO, Node, apply, is_indicator, num, substitute


class Untraceable(Exception):
    """The operation has no place in a formula. The message names it."""


class _Undecided(BaseException):
    """An `if` has no answer yet. It is no `Exception`, so that the function cannot catch it."""


_answers: ContextVar[dict[Node, bool]] = ContextVar("answers")
_MOST_BRANCHINGS = 5
_MATH_NAMES = {"pow": "power", "lgamma": "gammaln"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
# NumPy's and SciPy's ufuncs by name, as formulas in their arguments u and v.
_UFUNCS = {name: f"{name}(u)" for name, arguments in FUNCTIONS.items() if arguments == 1} | {
    "add": "u + v",
    "subtract": "u - v",
    "multiply": "u*v",
    "divide": "u/v",
    "power": "u**v",
    "float_power": "u**v",
    "negative": "-u",
    "positive": "u",
    "absolute": "abs(u)",
    "fabs": "abs(u)",
    "square": "u**2",
    "reciprocal": "1/u",
    "cbrt": "where(u < 0, -abs(u)**(1/3), abs(u)**(1/3))",
    "exp2": "2**u",
    "exp10": "10**u",
    "hypot": "sqrt(u**2 + v**2)",
    "minimum": "min(u, v)",
    "maximum": "max(u, v)",
    "fmin": "min(u, v)",
    "fmax": "max(u, v)",
    "sign": "where(u > 0, 1, where(u < 0, -1, 0))",
    "heaviside": "where(u > 0, 1, where(u < 0, 0, v))",
    "deg2rad": "u*pi/180",
    "radians": "u*pi/180",
    "rad2deg": "u*180/pi",
    "degrees": "u*180/pi",
    "arcsinh": "where(u < 0, -1, 1)*log(where(u < 0, -u, u) + sqrt(u**2 + 1))",
    "arccosh": "log(u + sqrt(u**2 - 1))",
    "arctanh": "(log1p(u) - log1p(-u))/2",
    "logaddexp": "u + log(1 + exp(v - u))",
    "j0": "besselj0(u)",
    "j1": "besselj1(u)",
    "ndtr": "normcdf(u)",
    "log_expit": "-log(1 + exp(-u))",
    "logit": "log(u/(1 - u))",
    "xlogy": "where(u == 0, 0, u*log(v))",
    **dict.fromkeys(("bitwise_and", "logical_and"), "where(u != 0, where(v != 0, 1, 0), 0)"),
    **dict.fromkeys(("bitwise_or", "logical_or"), "where(u != 0, 1, where(v != 0, 1, 0))"),
    **dict.fromkeys(("invert", "logical_not"), "where(u != 0, 0, 1)"),
}
_COMPARING = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_UFUNCS |= {
    name: f"where(u {symbol} v, 1, 0)" for name, symbol in zip(_COMPARING, COMPARISONS, strict=True)
}
_ARGUMENTS = (Node("name", value="u"), Node("name", value="v"))


def tree_of(value: Any) -> Node:
    if isinstance(value, StandIn):
        return value.tree
    array = np.asarray(value)
    if array.dtype == object and array.size == 1 and isinstance(array.item(), StandIn):
        return array.item().tree
    if array.dtype.kind not in "biuf":
        raise Untraceable(f"It gives {type(value).__name__} where a real number is needed.")
    if array.size != 1:
        raise Untraceable("It uses an array of its own, which a formula in x cannot hold.")
    if not math.isfinite(array.item()):
        raise Untraceable(f"It uses the number {array.item()}, which a formula cannot hold.")
    return PI if array.item() == math.pi else num(array.item())


def _applied(name: str, inputs: tuple[Any, ...]) -> StandIn:
    arguments = dict(zip(_ARGUMENTS, map(tree_of, inputs), strict=False))
    return StandIn(substitute(parse_expression(_UFUNCS[name]), arguments))


def _where(condition: Any, chosen: Any, otherwise: Any) -> StandIn:
    test = tree_of(condition)
    test = test.args[0] if is_indicator(test) else apply("ne", test, ZERO)
    return StandIn(apply("where", test, tree_of(chosen), tree_of(otherwise)))


def _clip(
    value: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    for limit, ends in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for end in ends:
            if isinstance(end, StandIn) or (end is not None and np.isfinite(end)):
                value = limit(value, end)
    return value


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = _where(condition, choice, default)
    return default


def _piecewise(x: Any, conditions: Any, pieces: Any) -> Any:
    conditions = conditions if isinstance(conditions, list | tuple) else [conditions]
    values = [piece(x) if callable(piece) else piece for piece in pieces]
    default = values.pop() if len(values) > len(conditions) else 0
    return _select(conditions[::-1], values[::-1], default)


def _polyval(coefficients: Any, x: Any) -> Any:
    total, *rest = coefficients
    for coefficient in rest:
        total = total * x + coefficient
    return total


def _filled(value: Any, like: Any, dtype: Any = None) -> StandIn:
    return StandIn(tree_of(value))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": _clip,
    "sinc": lambda value: StandIn(apply("sinc", apply("mul", PI, tree_of(value)))),
    "select": _select,
    "piecewise": _piecewise,
    "polyval": _polyval,
    "zeros_like": partial(_filled, 0),
    "ones_like": partial(_filled, 1),
    "full_like": lambda like, value, dtype=None: _filled(value, like),
    "copy": lambda value: StandIn(tree_of(value)),
    "empty_like": partial(_filled, 0),
    "atleast_1d": lambda value: value,
}


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Untraceable(message)

    return refuse


class StandIn(NDArrayOperatorsMixin):
    """Stands for x, a parameter, or something computed from them."""

    def __init__(self, tree: Node) -> None:
        self.tree = tree

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__":
            raise Untraceable(f"`{name}.{method}` mixes rows; a formula takes each x on its own.")
        if name not in _UFUNCS:
            raise Untraceable(f"Formulas have no function `{name}`.")
        if "where" in options:
            raise Untraceable(f"`{name}` is called with `where=`. Use `np.where` instead.")
        # `y += ...` gives a new stand-in, so that a parameter that y began as is left alone.
        return _applied(name, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            raise Untraceable(
                f"`np.{function.__name__}` has no place in a formula, which takes one x at a time."
            )
        return _FUNCTIONS[function.__name__](*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _UFUNCS:  # `np.asarray(x)` wraps a stand-in, and NumPy then calls `x.exp()`.
            return partial(self.__array_ufunc__, getattr(np, name), "__call__", self)
        if name in ("clip", "copy"):
            return partial(_FUNCTIONS[name], self)
        raise Untraceable(f"`.{name}` has no place in a formula, which takes each x on its own.")

    def astype(self, dtype: Any) -> StandIn:
        if np.dtype(dtype).kind != "f":
            raise Untraceable(f"`astype({np.dtype(dtype)})` rounds, which a formula cannot.")
        return self.copy()

    def __getitem__(self, mask: Any) -> StandIn:
        if not isinstance(mask, StandIn):
            raise Untraceable("Indexing picks out rows, and a formula takes each x on its own.")
        return self.copy()

    def __setitem__(self, mask: Any, value: Any) -> None:
        self.tree = _where(mask, value, self[mask]).tree

    def __bool__(self) -> bool:
        answers = _answers.get()
        if self.tree not in answers:
            raise _Undecided(self.tree)
        return answers[self.tree]

    __float__ = __int__ = __index__ = __round__ = _refusal(
        "`math` functions and `float()` need a plain number. Use NumPy's functions "
        "on x as it is given, such as `np.exp(x)` for `math.exp(x)`."
    )
    __iter__ = __len__ = _refusal(
        "Loops and `len` look across rows, and a formula takes each x on its own."
    )


class NumPyForStandIns:
    """NumPy, except that its conversions to arrays, which cannot be intercepted, do nothing."""

    def __getattr__(self, name: str) -> Any:
        real = getattr(np, name)
        if name not in ("array", "asarray", "asanyarray"):
            return real

        def convert(value: Any, dtype: Any = None, **options: Any) -> Any:
            if isinstance(value, StandIn):
                return value.astype(dtype or float)
            return real(value, dtype, **options)

        return convert


class MathForStandIns:
    """`math`, with NumPy's function in place of each of its own where a stand-in is given."""

    def __getattr__(self, name: str) -> Any:
        real, own = getattr(math, name), _MATH_NAMES.get(name, name)

        def function(*given: Any) -> Any:
            if not any(isinstance(one, StandIn) for one in given):
                return real(*given)
            if own not in _UFUNCS or len(given) > 1 + ("v" in _UFUNCS[own]):
                raise Untraceable(f"Formulas have no function `{name}`.")
            return _applied(own, given)

        return function if callable(real) else real


def every_branch(run: Callable[[], Any], answers: dict[Node, bool] | None = None) -> Node:
    """The tree of what `run` returns. Where it asks `if`, it is run again with each answer."""
    token = _answers.set(answers := answers or {})
    try:
        return tree_of(run())
    except _Undecided as undecided:
        (test,) = undecided.args
    finally:
        _answers.reset(token)
    if len(answers) == _MOST_BRANCHINGS:
        raise Untraceable("It branches too often, as a loop does.")
    yes, no = (every_branch(run, {**answers, test: answer}) for answer in (True, False))
    if yes is not no and not test.variables:
        # Such as `max(tiny, sigma)`. As a formula it would mislead the search about sigma's size.
        raise Untraceable("It branches on its parameters alone.")
    return yes if yes is no else _where(StandIn(test), StandIn(yes), StandIn(no)).tree
