"""Carrying the handles that models declare into the formula that calls them."""

from collections.abc import Collection
from dataclasses import dataclass

from nlwidgets.formula.inverse import solved_for
from nlwidgets.formula.tree import (
    Node,
    leaf_names,
    param,
    substitute,
    var,
)
from nlwidgets.library.curve import Curve, Part
from nlwidgets.library.handles import Handle
from nlwidgets.library.model import position


@dataclass(frozen=True)
class Feature:
    """A handle in the names and coordinates of a whole curve. A level has no `x`."""

    kind: str
    moves: tuple[str, ...]
    along: str
    meaning: str
    x: Node | None
    y: Node
    #: Whether `y` is simply the curve at `x`.
    on_curve: bool = True

    @property
    def own(self) -> tuple[str, ...]:
        """The parameters that it sets, without those that only adjust."""
        return self.moves[: len(self.along)]


def _moved_for(name: str, curve: Curve) -> str | None:
    """What a handle moves in place of a defined name: `gap`, after `x0_2 = x0_1 + gap`."""
    if name not in curve.definitions:
        return name
    owned = {own for part in curve.parts for own in part.names.values()}
    return next((n for n in leaf_names(curve.definitions[name], "param") if n not in owned), None)


def _carry(
    handle: Handle, part: Part, curve: Curve, x: str, held: Collection[str]
) -> Feature | None:
    leaves = {param(own): curve.definitions.get(n, param(n)) for own, n in part.names.items()}
    along = handle.along or "y"
    if handle.along is None and handle.kind == "point":
        along = "x" if handle.moves[0] in position(handle.x).params else "y"
    moves = [_moved_for(part.names[name], curve) or "" for name in handle.moves]
    held = {*held, ""}
    along = "".join(axis for axis, name in zip(along, moves, strict=False) if name not in held)
    if not along:
        return None
    own_height = None if handle.y is None else substitute(position(handle.y), leaves)
    at, height = None, curve.with_part(part, own_height)
    if handle.x is not None:
        at = solved_for(x, part.argument, substitute(position(handle.x), leaves))
        if at is None:
            return None
        height = substitute(height, {var(x): at})
    if x in height.variables:  # Other terms vary with x, so the part's level is not the curve's.
        return None
    free = tuple(dict.fromkeys(name for name in moves if name not in held))
    meaning = handle.meaning or curve.meanings.get(free[0], "")
    return Feature(handle.kind, free, along[: len(free)], meaning, at, height, handle.y is None)


def declared_features(curve: Curve, x: str, held: Collection[str] = ()) -> list[Feature]:
    """The handles of the curve's parts that still mean something, and have something to move."""
    carried = (
        _carry(handle, part, curve, x, held)
        for part in curve.parts
        if x in part.argument.variables
        for handle in part.model.handles
    )
    return [feature for feature in carried if feature is not None]
