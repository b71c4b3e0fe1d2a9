"""A model whose curve only Python can compute. What is saved of it is its name, never its code."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from nlwidgets.errors import InputError
from nlwidgets.formula.external import External, external
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node
from nlwidgets.library.model import Model

_DEEPEST = 6
_PYTHON = "{}.{}".format(*sys.version_info)


def _contents(value: Any, home: str, depth: int = 0) -> Iterator[object]:
    """What decides a function's results: its code, and what that reads of the user's own."""
    inner: list[Any] = []
    if isinstance(value, Number | str | None):
        yield value
    elif isinstance(value, np.ndarray):
        yield None if value.dtype.hasobject else blake2b(value.tobytes()).digest()
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        inner = list(value.co_consts)
    elif isinstance(value, FunctionType) and (value.__module__ == home or depth < 2):
        code, cells = value.__code__, value.__closure__ or ()
        yield code.co_code, code.co_names
        inner = [one for one in code.co_consts if one is not value.__doc__]
        inner += [value.__defaults__, value.__kwdefaults__]
        if value.__module__ == home:
            nested = [code, *(one for one in code.co_consts if isinstance(one, CodeType))]
            inner += [value.__globals__.get(name) for one in nested for name in one.co_names]
            inner += [cell.cell_contents for cell in cells if " empty>" not in repr(cell)]
    elif isinstance(value, partial):
        inner = [value.func, value.args, value.keywords]
    elif isinstance(value, MethodType):
        inner = [value.__func__, value.__self__]
    elif isinstance(value, tuple | dict):  # Lists are left out: they are mostly logs of calls.
        inner = list(value.values() if isinstance(value, dict) else value)[:1000]
    elif isinstance(value, np.vectorize):
        inner = [value.pyfunc]
    elif type(value).__module__ == home:
        inner = [vars(type(value)).get("__call__"), getattr(value, "__dict__", None)]
    for one in inner if depth < _DEEPEST else ():
        yield from _contents(one, home, depth + 1)


def _described(function: Any) -> str:
    own = getattr(function, "func", None) or getattr(function, "pyfunc", function)
    return repr(list(_contents(function, getattr(own, "__module__", None) or "__main__")))


def digest_of(function: Any) -> str:
    """Changes with the function's code, though not with its comments or its place in a file."""
    return f"{_PYTHON}-{blake2b(_described(function).encode(), digest_size=5).hexdigest()}"


def calls_ode_solver(function: Any) -> bool:
    """Whether it, or a helper of the user's, names one of SciPy's."""
    return re.search("'(?:odeint|solve_ivp|ode)'", _described(function)) is not None


def has_changed(before: str, now: str) -> bool:
    """Another version of Python compiles the same text differently, so there nothing is known."""
    return before != now and before.partition("-")[0] == now.partition("-")[0]


@dataclass(frozen=True, eq=False, repr=False)
class FunctionModel(Model):
    computed_by: External = field(kw_only=True)
    #: Of the function as it stood when it was given.
    digest: str = field(kw_only=True)

    @classmethod
    def of(cls, function: External) -> FunctionModel:
        return cls(
            function.name,
            to_text(external(function)),
            meanings=dict.fromkeys(function.parameters, ""),
            guesses={n: float(v) for n, v in getattr(function, "guesses", {}).items()},
            predictors=function.variables,
            computed_by=function,
            digest=digest_of(getattr(function, "function", function)),
        )

    def __post_init__(self) -> None:
        """It has no text of the user's to check."""

    @property
    def given(self) -> Any:
        """The object that the user passed."""
        return getattr(self.computed_by, "function", self.computed_by)

    @cached_property
    def tree(self) -> Node:
        return external(self.computed_by)

    def to_json(self) -> dict[str, Any]:
        packed = list(getattr(self.computed_by, "packed", ()))
        return ({"packed": packed} if packed else {}) | {
            "function": self.name,
            "predictors": list(self.predictors),
            "parameters": list(self.names),
            "digest": self.digest,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionModel.of, (self.computed_by,)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, FunctionModel) and self.formula == other.formula
        return is_alike and self.given == other.given  # type: ignore[attr-defined]

    __hash__ = Model.__hash__


def require_formula(model: Model) -> None:
    """For the ways of making a new `Model` from old ones, which go by their text."""
    if isinstance(model, FunctionModel) or len(model.predictors) > 1:
        raise InputError(
            f"`{model.name}` can be combined or modified only in a formula, as in "
            f'`nl.fit("y ~ {model.name}({", ".join(model.predictors)}) + c", df, '
            f"models=[{model.name}])`."
        )
