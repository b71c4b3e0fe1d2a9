"""Rough sizes of a formula's parameters, by dimensional analysis.

Terms that are added have the same size, the argument of a function is near 1, and the whole is
the size of y. In logarithms these are linear equations, which are solved by least squares for
each parameter's size in terms of those of the variables and the response.
"""

import math
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.features import CONTESTS
from nlwidgets.formula.tree import Node, fold


@lru_cache(maxsize=1024)
def size_exponents(tree: Node, names: tuple[str, ...], variables: tuple[str, ...]) -> Array:
    """A row per parameter: log size = row @ [log size of each variable, log size of y, 1]."""
    unit = np.eye(len(names) + len(variables) + 2)
    plain = np.zeros(len(unit))
    equations: list[Array] = []

    def same(nodes: tuple[Node, ...], sizes: list[Array | None]) -> Array | None:
        # A term with no parameter in it is the surest guide, and a variable surer than a number.
        ranked = sorted(
            zip(nodes, sizes, strict=True), key=lambda t: (bool(t[0].params), not t[0].variables)
        )
        known = [size for _, size in ranked if size is not None]
        equations.extend(known[0] - size for size in known[1:])
        return known[0] if known else None

    def size_of(node: Node, sizes: list[Array | None]) -> Array | None:
        if node.op == "num":
            return unit[-1] * math.log(abs(node.value)) if node.value else None
        if node.op in ("param", "var"):
            at = names.index(node.value) if node.op == "param" else None
            return unit[len(names) + variables.index(node.value) if at is None else at]
        if node.op in ("add", "sub", *CONTESTS):
            return same(node.args, sizes)
        if node.op == "voigt_profile":
            return -(plain if (width := same(node.args, sizes)) is None else width)
        if node.op == "where":
            return same(node.args[1:], sizes[1:])
        first, second = (plain if size is None else size for size in [*sizes, None, None][:2])
        if node.op in ("mul", "div"):
            return first + second if node.op == "mul" else first - second
        if node.op in ("neg", "abs", "sqrt"):
            return first / 2 if node.op == "sqrt" else first
        if node.op == "pow" and node.args[1].op == "num":
            return first * node.args[1].value
        if node.op == "pow":
            equations.append(second)
            return first if node.args[0].variables else plain
        equations.append(first * (0.1 if node.op.startswith("log") else 1))
        return plain

    whole = fold(tree, size_of)
    equations.append((plain if whole is None else whole) - unit[-2])
    system = np.array(equations)
    return -np.linalg.lstsq(system[:, : len(names)], system[:, len(names) :], rcond=1e-6)[0]
