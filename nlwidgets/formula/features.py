"""What a formula's structure says about its shape: corners, waves, peaks and possible poles."""

from dataclasses import dataclass
from functools import lru_cache

from nlwidgets.formula.algebra import sub
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.operations import COMPARISONS
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import Node, apply, fold, walk

WAVES = ("sin", "cos", "tan")
_NEVER_NEGATIVE = ("exp", "cosh", "sqrt", "abs", "expit", "erfc", "erfcx", "voigt_profile")
_EVEN = ("abs", "cosh", "sinc", "besselj0", "voigt_profile")
CONTESTS = ("min", "max", *COMPARISONS.values())


@dataclass(frozen=True)
class Features:
    """Subtrees that depend on both the data and the parameters, by what happens at their zeros."""

    #: Zero where the curve has a corner or a jump.
    corners: tuple[Node, ...]
    #: Zero where the curve may be infinite.
    divisors: tuple[Node, ...]
    #: The arguments of periodic functions.
    phases: tuple[Node, ...]
    #: Zero at the centre of a peak or a trough.
    centres: tuple[Node, ...]
    #: The phases again, if one wave multiplies another or is part of its phase.
    mixed_phases: tuple[Node, ...] = ()


def _moves(node: Node) -> bool:
    return bool(node.params and node.variables)


def _factors(node: Node) -> list[Node]:
    if node.op in ("mul", "neg"):
        return [factor for arg in node.args for factor in _factors(arg)]
    return _factors(node.args[0]) if node.op in ("div", "pow", "abs") else [node]


def _keeps_sign(node: Node) -> bool:
    if node.op in ("add", "mul", "div"):
        return all(map(_keeps_sign, node.args))
    if node.op == "pow":
        return _is_even_power(node) or bool(node.args[1].params) or _keeps_sign(node.args[0])
    return node.op in _NEVER_NEGATIVE or (node.op == "num" and node.value >= 0)


def sign_part(node: Node) -> Node | None:
    """The part that is positive when the whole is; None if the whole cannot be negative."""
    if _keeps_sign(node) or not (node.params or node.variables or evaluate(node, {}, {}) < 0):
        return None
    if node.op in ("mul", "div"):
        parts = [part for part in map(sign_part, node.args) if part is not None]
        return node if len(parts) > 1 else next(iter(parts), None)
    return node


def _is_even_power(node: Node) -> bool:
    return node.op == "pow" and node.args[1].op == "num" and node.args[1].value % 2 == 0


def _mixes_waves(tree: Node) -> bool:
    def depth(node: Node, depths: list[int]) -> int:
        """How many waves act on each other here."""
        own = node.op in WAVES and _moves(node)
        return own + (sum(depths) if node.op in ("mul", "div") else max(depths, default=0))

    return fold(tree, depth) > 1


@lru_cache(maxsize=1024)
def features(tree: Node) -> Features:
    corners, divisors, phases, centres = [], [], [], []
    for node in filter(_moves, walk(as_shown(tree))):
        first = node.args[0]
        if node.op in CONTESTS:
            corners.append(sub(*node.args))
        elif node.op in WAVES:
            phases.append(first)
            divisors += [apply("cos", first)] if node.op == "tan" else []
        elif node.op == "div":
            divisors += _factors(node.args[1])
        elif node.op == "pow" and node.args[1].op == "num" and node.args[1].value < 0:
            divisors += _factors(first)
        if node.op == "abs":
            corners.append(first)
        squared = node.op == "mul" and set(_factors(first)) & set(_factors(node.args[1]))
        if node.op in _EVEN or _is_even_power(node) or squared:
            centres += [f for f in _factors(first) if f.op in ("add", "sub", "log")]
    mixed = phases if len(phases) > 1 and _mixes_waves(as_shown(tree)) else []
    groups = (corners, [d for d in divisors if not _keeps_sign(d)], phases, centres, mixed)
    return Features(*(tuple(dict.fromkeys(filter(_moves, group))) for group in groups))


@lru_cache(maxsize=1024)
def location_parameters(tree: Node, variable: str) -> frozenset[str]:
    """The parameters that are places on this variable's axis, such as the day of a peak."""
    nodes = walk(as_shown(tree))
    places = {node for node in nodes if node.op == "var" and node.value == variable}
    for _ in range(3):
        for node in nodes:
            if node.op in ("sub", *CONTESTS) and places.intersection(node.args):
                places.update(arg for arg in node.args if arg.op == "param")
                if node.op in ("min", "max"):
                    places.add(node)
    return frozenset(node.value for node in places if node.op == "param")
