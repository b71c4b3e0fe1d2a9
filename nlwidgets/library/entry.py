"""The vocabulary that the catalogue is written in."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from nlwidgets.library.handles import Handle

PAPER = "Archontoulis and Miguez 2015"
UNCHECKED = "A standard form, compared with no source"

Entry = tuple[str, str, dict[str, Any]]


def entry(name: str, formula: str, **fields: Any) -> Entry:
    """The arguments of a `Model`, which is built on first use."""
    return name, formula, fields


def cited(original: str) -> str:
    return f"{original}, as cited by {PAPER}"


def level(moves: str, y: str | None = None, meaning: str = "") -> Handle:
    """A horizontal line, by default at the value of the parameter that it moves."""
    return Handle("level", moves, y=y or moves.split(",")[0], meaning=meaning)


def sideways(moves: str, x: str | None = None, y: str | None = None, meaning: str = "") -> Handle:
    """A point that moves along x, by default at the value of the parameter that it moves."""
    return Handle("point", moves, x=x or moves.split(",")[0], y=y, along="x", meaning=meaning)


tangent = partial(Handle, "tangent")
upright = partial(Handle, "point", along="y")
both_ways = partial(Handle, "point", along="xy")


@dataclass(frozen=True)
class Nesting:
    """The `larger` model becomes the `smaller` one `when` a condition holds.

    F and likelihood-ratio tests have their usual distributions only if `kind` is "interior".
    Otherwise the condition is on the "boundary" of the domain, or is reached only in a "limit", or
    leaves two parameters with the same effect ("singular") or some with none ("lost").
    """

    larger: str
    smaller: str
    when: str
    kind: str
    #: The larger model's parameters in terms of the smaller's, where they are not the same. An
    #: extreme number stands for a limit, and any number for a parameter that is lost.
    parameters: str = ""
    #: Constants of the larger model that must be freed for it to hold the smaller.
    frees: tuple[str, ...] = ()
