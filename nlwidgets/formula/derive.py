"""Exact derivatives by reverse accumulation, and which parameters enter linearly.

Each node's adjoint is the derivative of the whole with respect to that node. Where a product of
0 and infinity arises (0**b, sqrt(0), an overflowing exp) the term's limit is 0: `add_slopes`
takes that limit inside a sum, and `limit_slopes` at the end.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.algebra import add, div, mul, neg, power, sub
from nlwidgets.formula.external import slope
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import ONE, TWO, ZERO, Node, apply, num, walk

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _bell(u: Node, height: float, rate: float) -> Node:
    return mul(num(height), apply("exp", mul(num(-rate), mul(u, u))))


def _arcsin_slope(u: Node) -> Node:
    return div(ONE, apply("sqrt", mul(sub(ONE, u), add(ONE, u))))


# The slope of f = op(u), given u and f.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "exp": lambda u, f: f,
    "expm1": lambda u, f: apply("exp", u),
    "log": lambda u, f: div(ONE, u),
    "log10": lambda u, f: div(num(1 / math.log(10)), u),
    "log2": lambda u, f: div(num(1 / math.log(2)), u),
    "log1p": lambda u, f: div(ONE, add(ONE, u)),
    "sqrt": lambda u, f: div(num(0.5), f),
    "abs": lambda u, f: apply("sign", u),
    "sin": lambda u, f: apply("cos", u),
    "cos": lambda u, f: neg(apply("sin", u)),
    "tan": lambda u, f: add(ONE, mul(f, f)),
    "arctan": lambda u, f: div(ONE, add(ONE, mul(u, u))),
    "sinh": lambda u, f: apply("cosh", u),
    "cosh": lambda u, f: apply("sinh", u),
    "tanh": lambda u, f: power(apply("cosh", u), num(-2)),
    "erf": lambda u, f: _bell(u, _ERF_SLOPE, 1),
    "erfc": lambda u, f: _bell(u, -_ERF_SLOPE, 1),
    "logerfc": lambda u, f: mul(num(-_ERF_SLOPE), apply("exp", sub(neg(mul(u, u)), f))),
    "normcdf": lambda u, f: _bell(u, 1 / math.sqrt(2 * math.pi), 0.5),
    "erfcx": lambda u, f: sub(mul(mul(TWO, u), f), num(_ERF_SLOPE)),
    "gammaln": lambda u, f: apply("digamma", u),
    "lambertw": lambda u, f: div(apply("exp", neg(f)), add(ONE, f)),
    "besselj0": lambda u, f: neg(apply("besselj1", u)),
    "besselj1": lambda u, f: apply(
        "where", apply("eq", u, ZERO), num(0.5), sub(apply("besselj0", u), div(f, u))
    ),
    "expit": lambda u, f: mul(f, apply("expit", neg(u))),
    "arcsin": lambda u, f: _arcsin_slope(u),
    "arccos": lambda u, f: neg(_arcsin_slope(u)),
    "sinc": lambda u, f: apply("sinc_slope", u),
    "softplus": lambda u, f: apply("exp", sub(u, f)),
    "exprel": lambda u, f: apply("exprel_slope", u),
}


def _split(condition: Node, adjoint: Node) -> tuple[Node, Node]:
    return apply("where", condition, adjoint, ZERO), apply("where", condition, ZERO, adjoint)


def _negated(node: Node) -> Node:
    """With the sign on a factor that does not vary from row to row, where there is one."""
    if node.op == "mul" and node.variables and not node.args[1].variables:
        return apply("mul", node.args[0], neg(node.args[1]))
    return neg(node)


def _pass_down(node: Node, adjoint: Node) -> Sequence[Node]:
    """What the node contributes to the adjoint of each argument."""
    if adjoint.op == "neg":
        # Signs are carried outside, where they often cancel and save a pass over the rows.
        return [_negated(term) for term in _pass_down(node, adjoint.args[0])]
    match node.op, node.args:
        case "add" | "add_slopes", _:
            return adjoint, adjoint
        case "sub", _:
            return adjoint, _negated(adjoint)
        case "neg", _:
            return (neg(adjoint),)
        case "mul", (a, b):
            return mul(adjoint, b), mul(adjoint, a)
        case "div", (_, b):
            share = div(adjoint, b)
            return share, neg(mul(share, node))
        case "pow", (a, b):
            by_base = mul(mul(adjoint, b), power(a, sub(b, ONE)))
            return by_base, mul(mul(adjoint, node), apply("log", a))
        case "min", (a, b):
            return _split(apply("le", a, b), adjoint)
        case "max", (a, b):
            return _split(apply("gt", a, b), adjoint)
        case "where", (condition, _, _):
            return ZERO, *_split(condition, adjoint)
        case "voigt_profile", args:
            return [mul(adjoint, apply(f"voigt_{by}_slope", *args)) for by in "usg"]
        case "external", args:
            return [mul(adjoint, slope(node, side)) for side in range(len(args))]
        case op, (u,) if op in _SLOPES:
            return (mul(adjoint, _SLOPES[op](u, node)),)
    return (ZERO,) * len(node.args)


@lru_cache(maxsize=1024)
def gradient(root: Node, leaves: tuple[Node, ...]) -> tuple[Node, ...]:
    """The derivative with respect to each leaf (a parameter or a variable)."""
    root = stabilise(root)
    adjoints = {root: ONE}
    for node in reversed(walk(root)):
        if node not in adjoints or not node.args:
            continue
        for arg, term in zip(node.args, _pass_down(node, adjoints[node]), strict=True):
            if term is not ZERO:
                adjoints[arg] = (
                    apply("add_slopes", adjoints[arg], term) if arg in adjoints else term
                )
    return tuple(adjoints.get(leaf, ZERO) for leaf in leaves)


def limit_slopes(slopes: Array) -> Array:
    """Put 0, in place, for derivatives that are undefined."""
    np.copyto(slopes, 0.0, where=~np.isfinite(slopes))
    return slopes


def is_linear(root: Node, names: Iterable[str]) -> bool:
    """Whether the expression is linear in these parameters taken together."""
    chosen = frozenset(names)
    known: dict[Node, int] = {}

    def visit(node: Node) -> int:
        if node.params.isdisjoint(chosen):
            return 0
        if node not in known:
            known[node] = degree(node, list(map(visit, node.args)))
        return known[node]

    def degree(node: Node, degrees: list[int]) -> int:
        match node.op:
            case "param":
                return 1
            case "add" | "sub" | "neg":
                return max(degrees)
            case "mul":
                return sum(degrees)
            case "div" if not degrees[1]:
                return degrees[0]
            case "pow" if node.args[1] is ONE:
                return degrees[0]
            case "where" if not degrees[0]:
                return max(degrees)
            case "external":
                own = zip((*node.value.variables, *node.value.parameters), degrees, strict=True)
                moved = [name for name, degree in own if degree]
                if len(node.value.linear_among(moved)) == len(moved):
                    return max(degrees)
        return 2

    return visit(stabilise(root)) < 2


@lru_cache(maxsize=1024)
def linear_parameters(root: Node, names: tuple[str, ...]) -> tuple[str, ...]:
    """A set of parameters that are linear once the others are held; earlier names go first."""
    chosen: list[str] = []
    for name in names:
        if is_linear(root, [*chosen, name]):
            chosen.append(name)
    return tuple(chosen)
