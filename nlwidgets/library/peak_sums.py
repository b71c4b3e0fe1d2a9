"""Sums with peaks in them: finding the terms of a curve, and writing the text of one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nlwidgets.formula.algebra import add, div, mul, neg, simplify
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import ONE, ZERO, Node, param, substitute
from nlwidgets.library.curve import Curve, Part
from nlwidgets.library.model import X
from nlwidgets.library.peaks import OFFSET, SHAPES, Shape

#: Each baseline that has a name, in `x`.
BASELINES = {"constant": "b0", "linear": "linear(x)", "quadratic": "quadratic(x)"}


@dataclass(frozen=True, eq=False)
class Peak:
    shape: Shape
    part: Part
    #: The shape's names of its parameters, to their names in the formula.
    names: Mapping[str, str]
    #: What each of them is in the formula: a parameter, or what it is tied to.
    values: Mapping[str, Node]
    #: What the formula multiplies the peak by, such as -1.
    factor: Node

    @property
    def tree(self) -> Node:
        leaves = {param(name): value for name, value in self.values.items()}
        return mul(self.factor, substitute(self.shape.tree, leaves | {X: self.part.argument}))


@dataclass(frozen=True)
class Sum:
    total: Node
    peaks: tuple[Peak, ...]
    #: The other terms, each with a name.
    others: tuple[tuple[str, Node], ...]

    @property
    def baseline(self) -> Node:
        total = ZERO
        for _, term in self.others:
            total = add(total, term)
        return total


def _shapes_in(part: Part) -> list[tuple[Shape, dict[str, str]]]:
    """A model of the user's own is none, whatever its name."""
    name, gaussian = part.model.name, SHAPES["gaussian"]
    if name in SHAPES and part.model is SHAPES[name].model:
        return [(SHAPES[name], {own: part.names[own] for own in SHAPES[name].names})]
    if name == "two_gaussians" and part.model.family == SHAPES["voigt"].model.family:
        stems = dict(zip(gaussian.names, "hxs", strict=True))
        return [(gaussian, {n: part.names[stem + k] for n, stem in stems.items()}) for k in "12"]
    return []


def has_peaks(curve: Curve) -> bool:
    return any(map(_shapes_in, curve.parts))


def _terms(
    node: Node, factor: Node, parts: Mapping[Node, Part], x: str
) -> Iterator[tuple[Node, Node]]:
    """Each term, and the factor on it. One that does not vary along x is multiplied out."""
    if node in parts:
        yield factor, node
    elif node.op in ("add", "sub"):
        yield from _terms(node.args[0], factor, parts, x)
        yield from _terms(node.args[1], factor if node.op == "add" else neg(factor), parts, x)
    elif node.op == "neg":
        yield from _terms(node.args[0], neg(factor), parts, x)
    else:
        for side in {"mul": (0, 1), "div": (0,)}.get(node.op, ()):
            if x not in (other := node.args[1 - side]).variables:
                more = (mul if node.op == "mul" else div)(factor, other)
                inner = list(_terms(node.args[side], more, parts, x))
                if any(term in parts and _shapes_in(parts[term]) for _, term in inner):
                    yield from inner
                    return
        yield factor, node


def as_sum(curve: Curve, x: str) -> Sum:
    """The curve's terms, in the order of the formula."""
    parts = {part.tree: part for part in reversed(curve.parts)}
    peaks, others = [], []

    def value_of(name: str) -> Node:
        return curve.definitions.get(name, param(name))

    for factor, term in _terms(curve.tree, ONE, parts, x):
        part = parts.get(term)
        if not (part and x in part.argument.variables and (shapes := _shapes_in(part))):
            name = part.model.name if part else to_text(mul(factor, term))
            others.append((name, mul(factor, term)))
            continue
        for shape, names in shapes:
            values = {own: value_of(name) for own, name in names.items()}
            peaks.append(Peak(shape, part, names, values, factor))
        if OFFSET in part.names:
            others.append((part.names[OFFSET], mul(factor, value_of(part.names[OFFSET]))))
    kept = tuple(one for one in others if simplify(one[1]) is not ZERO)
    return Sum(curve.tree, tuple(peaks), kept)


def is_spectrum(curve: Curve) -> bool:
    """Whether it is several peaks along its only variable, each with one width and area."""
    if len(curve.variables) != 1 or len(curve.responses) > 1 or curve.externals:
        return False
    peaks = as_sum(curve, curve.variables[0]).peaks
    return len(peaks) > 1 and not any(v.variables for one in peaks for v in one.values.values())


def offsets_removed(parts: Sequence[Part]) -> list[str]:
    """The lines that leave these peaks with no baselines of their own."""
    return [f"{part.names[OFFSET]} = 0" for part in parts if OFFSET in part.names]


def width_ties(peaks: Sequence[Peak]) -> dict[str, str]:
    """Each width, and that of the first peak of its shape, which it would be tied to."""
    firsts = {peak.shape.name: peak for peak in reversed(peaks)}
    return {
        peak.names[own]: first.names[own]
        for peak in peaks
        if (first := firsts[peak.shape.name]) is not peak
        for own in peak.shape.widths
    }
