"""Public arguments, checked against their annotations before anything is computed."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from nlwidgets.errors import InputError, checked_switch

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def _label(name: str, value: object) -> object:
    try:
        hash(value)
    except TypeError:
        raise InputError(f"`{name}` must be one name, not a {type(value).__name__}.") from None
    return value


def _switch_or_text(name: str, value: object) -> object:
    return value if isinstance(value, str) else checked_switch(name, value)


#: By annotation, without its `| None`. Other kinds are checked where their range is known.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "bool": checked_switch,
    "bool | str": _switch_or_text,
    "Column": _label,
    "Hashable": _label,
}


def checks_arguments(function: Function) -> Function:
    """For a function whose annotations are text, and whose warnings allow for one more frame."""
    parameters = inspect.signature(function).parameters
    positional = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    kinds = {name: str(p.annotation) for name, p in parameters.items()}
    checks = {name: _CHECKS.get(kind.removesuffix(" | None")) for name, kind in kinds.items()}
    if not any(checks.values()):
        return function

    def checked(name: str, value: object) -> object:
        check = checks.get(name)
        return value if check is None or value is None else check(name, value)

    @wraps(function)
    def checking(*args: Any, **keywords: Any) -> Any:
        first = [*map(checked, positional, args), *args[len(positional) :]]
        return function(*first, **{name: checked(name, one) for name, one in keywords.items()})

    return cast(Function, checking)


def checks_methods(*spared: str) -> Callable[[Class], Class]:
    """`checks_arguments` for each public method, but for those that check their own."""

    def decorate(kind: Class) -> Class:
        for name, method in list(vars(kind).items()):
            if inspect.isfunction(method) and not name.startswith("_") and name not in spared:
                setattr(kind, name, checks_arguments(method))
        return kind

    return decorate
