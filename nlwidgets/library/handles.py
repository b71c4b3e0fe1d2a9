"""Handles: the features of a curve that can be dragged."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from nlwidgets.errors import InputError

KINDS = ("level", "point", "tangent")


@dataclass(frozen=True)
class Handle:
    """A feature of a model's curve, placed by expressions in the model's parameters.

    A `level` is the horizontal line at `y`. A `point` lies at `x`, on the curve unless `y` is
    given. A `tangent` touches the curve at `x`, and is tilted by its free end.

    `moves` names a parameter for each axis in `along` ("x", "y" or "xy"), in that order. Any
    further parameters adjust so that the other handles stay where they are. By default a point
    moves along x if its first parameter appears in `x`, and everything else along y.
    """

    kind: str
    moves: str | Sequence[str]
    _: KW_ONLY
    x: str | float | None = None
    y: str | float | None = None
    along: str | None = None
    meaning: str = ""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"A handle is a 'level', a 'point' or a 'tangent', not {self.kind!r}.")
        moves = self.moves.replace(",", " ").split() if isinstance(self.moves, str) else self.moves
        named = isinstance(moves, list | tuple) and all(isinstance(name, str) for name in moves)
        if not named or not moves or len(set(moves)) < len(moves):
            raise InputError("A handle's `moves` must name one or more parameters, each once.")
        object.__setattr__(self, "moves", tuple(moves))
        for axis in "xy":
            if getattr(self, axis) is not None:
                object.__setattr__(self, axis, str(getattr(self, axis)))
        if not isinstance(self.meaning, str):
            raise InputError("A handle's `meaning` must be text.")
        self._check_geometry()

    def _check_geometry(self) -> None:
        if self.kind == "level" and (self.y is None or self.x is not None):
            raise InputError("A level needs its height, `y`, and takes no `x`.")
        if self.kind != "level" and self.x is None:
            raise InputError(f"A {self.kind} needs its place, `x`.")
        if self.kind == "tangent" and self.y is not None:
            raise InputError("A tangent touches the curve, so it takes no `y`.")
        allowed = ("x", "y", "xy") if self.kind == "point" else ("y",)
        if self.along is not None and self.along not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise InputError(f"A {self.kind} moves along {choices}, not {self.along!r}.")
        if self.along == "xy" and len(self.moves) < 2:
            raise InputError("A handle that moves along 'xy' needs a parameter for each axis.")
