"""Plain JSON to annotated values and back. Saved states and browser messages both pass here."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from nlwidgets.errors import InputError, listing
from nlwidgets.workbench.stored_models import Live

Record = TypeVar("Record")

MAX_TEXT = 100_000
# JSON can spell these, but they cannot be sent to a page.
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_EXPECTED = {str: "text", bool: "true or false", int: "a whole number", float: "a finite number"}


def to_plain(value: Any) -> Any:
    """Dataclasses become dicts, without the fields at their defaults; tuples become lists."""
    if is_dataclass(value):
        return {
            one.name: to_plain(item)
            for one in fields(value)
            if (item := getattr(value, one.name)) != one.default and item != {}
        }
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [item if type(item) is int else to_plain(item) for item in value]
    return str(value) if isinstance(value, Live) else value


def _is_scalar(kind: type, value: Any) -> bool:
    if isinstance(value, bool):
        return kind is bool
    if kind is float and isinstance(value, float):
        return math.isfinite(value)
    if kind in (int, float):
        return isinstance(value, int) and abs(value) <= (2**53 if kind is int else 1e308)
    is_text = kind is str and isinstance(value, str) and len(value) <= MAX_TEXT
    return is_text and not _HALF_CHARACTER.search(value)


def checked(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotation `kind` describes it, or an `InputError` that names the place."""
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if kind in _EXPECTED:
        if not _is_scalar(kind, value):
            raise InputError(f"`{where}` must be {_EXPECTED[kind]}.")
        return value if isinstance(value, Live) else kind(value)
    if origin in (Union, UnionType):
        if value is None and NoneType in args:
            return None
        return checked(args[0], value, where)
    if origin is Literal:
        if not isinstance(value, str) or value not in args:
            raise InputError(f"`{where}` must be one of {listing(args, most=20)}.")
        return value
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise InputError(f"`{where}` must be a list.")
        kinds = args[:1] * len(value) if args[-1] is ... else args
        if len(kinds) != len(value):
            raise InputError(f"`{where}` must have {len(kinds)} items.")
        return tuple(checked(k, item, where) for k, item in zip(kinds, value, strict=True))
    if not isinstance(value, Mapping):
        raise InputError(f"`{where}` must map names to values.")
    if origin is Mapping:
        return {
            checked(str, key, where): checked(args[1], item, f"{where}.{key}")
            for key, item in value.items()
        }
    return kind(**arguments(kind, value, where))


@cache
def _keywords(target: Callable[..., Any]) -> dict[str, Parameter]:
    parameters = signature(target).parameters.items()
    return {name: given for name, given in parameters if given.kind is not given.POSITIONAL_ONLY}


def arguments(target: Callable[..., Any], given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Keywords for `target`, checked against its signature."""
    known = _keywords(target)
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"`{where}` has no use for {listing(unknown)}.")
    if missing := [n for n, p in known.items() if p.default is p.empty and n not in given]:
        raise InputError(f"`{where}` lacks {listing(missing)}.")
    return {n: checked(known[n].annotation, value, f"{where}.{n}") for n, value in given.items()}


def with_field(record: Record, name: str, value: Any) -> Record:
    """A dataclass with one field replaced by a value that is checked against its annotation."""
    return checked(type(record), {**to_plain(record), name: value}, type(record).__name__.lower())
