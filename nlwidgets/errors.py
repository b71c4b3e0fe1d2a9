"""What users are told when their input cannot be used, or a fit is in doubt."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """The formula, data or options cannot be used. The message names the cause."""


class FormulaError(InputError):
    """A formula cannot be read. `position` is the offending character's index."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class LineError(InputError):
    """One line of a formula cannot be used. `name` is what stands at its left."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class UnreadableMessage(InputError):
    def __init__(self, message: str = "The page sent a message that cannot be read.") -> None:
        super().__init__(message)


class FitWarning(UserWarning):
    """A fit was returned, but something about it needs the user's attention."""


def closest(name: object, known: Iterable[object]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    by_folded = {str(candidate).strip().casefold(): str(candidate) for candidate in known}
    matches = get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence to append to a message, or nothing."""
    match = closest(name, known)
    return f" Did you mean `{match}`?" if match else ""


def prose(items: Sequence[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names as prose: `a`, `b` and `c`."""
    quoted = [f"`{name}`" for name in names]
    more = len(quoted) - most
    return prose([*quoted[:most], f"{more} more"] if more > 0 else quoted)


def match_or_all(name: object, known: Collection[str]) -> str:
    """Advice after a name that a model or a fit lacks: the nearest that it has, or else all."""
    return did_you_mean(name, known) or f" It has {listing(known)}."


def checked_choice(option: str, value: object, allowed: Sequence[str], more: str = "") -> str:
    """`more` continues the list of choices with those that are not text."""
    if not isinstance(value, str) or value not in allowed:
        choices = (
            f"The choices are {listing(allowed)}{more}." if allowed else "This fit offers none."
        )
        raise InputError(
            f"`{option}` cannot be {value!r:.60}.{did_you_mean(value, allowed)} {choices}"
        )
    return value


def as_several(value: Any) -> tuple[Any, ...]:
    """For an argument that takes one value or a collection of them."""
    is_one = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return tuple(value) if isinstance(value, Iterable) and not is_one else (value,)


def checked_switch(option: str, value: object) -> bool:
    """Python takes any text for true, "False" included."""
    is_boolean = getattr(value, "dtype", None) == "bool" and getattr(value, "ndim", 1) == 0
    if not (is_boolean or (isinstance(value, Integral) and int(value) in (0, 1))):
        raise InputError(f"`{option}` must be True or False, not {value!r:.40}.")
    return bool(value)


def counted(count: int, noun: str) -> str:
    """A count with its noun: 1 row, 3 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
