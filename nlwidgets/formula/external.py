"""A curve that no formula can say, as one node of a tree.

The node holds the object that computes it. Its arguments are the trees that feed that object's
variables and then its parameters, so sums, ties and the chain rule treat it as any other operation.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.tree import ONE, ZERO, Node, apply, param, var, walk

#: An optional variable: for each point, the table's row that it is, or else any row of its series.
#: Only a curve that x alone does not decide reads it. No column has this name.
ROW = "\n`row"


class External(Protocol):
    """What a tree asks of such a curve. The engine's `MeanFunction` is one."""

    @property
    def name(self) -> str: ...

    @property
    def variables(self) -> tuple[str, ...]: ...

    @property
    def parameters(self) -> tuple[str, ...]: ...

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]: ...

    def evaluate(self, variables: Mapping[str, Any], parameters: Mapping[str, Any]) -> Array: ...


def external(function: External, columns: Sequence[str] | None = None) -> Node:
    """The function of these columns, by default its own variables, and of its own parameters."""
    leaves = (*map(var, columns or function.variables), *map(param, function.parameters))
    return Node("external", leaves, function)


def externals(*roots: Node) -> list[Node]:
    return [node for node in walk(*roots) if node.op == "external"]


def slope(node: Node, side: int) -> Node:
    """The derivative with respect to one argument."""
    function, args = node.value, node.args
    own = side - len(function.variables)
    if own >= 0 and args[side].params and function.linear_among([function.parameters[own]]):
        # It is needed before the linear parameters are solved, and the other slopes only after.
        step = apply("add", apply("abs", args[side]), ONE)
        there, here = (
            Node(node.op, (*args[:side], v, *args[side + 1 :]), function) for v in (step, ZERO)
        )
        return apply("div", apply("sub", there, here), step)
    return Node("external_slope", node.args, (node.value, side))


def _run(function: Any, method: str, more: tuple[str, ...], joined: Any) -> Any:
    names, given = (*function.variables, *function.parameters), {}
    for name in reversed(names):
        joined, given[name] = joined[0], np.asarray(joined[1], dtype=float)
    variables = {name: given[name] for name in function.variables}
    variables |= {} if joined is None else {ROW: joined}
    parameters = {name: given[name] for name in function.parameters}
    return getattr(function, method)(variables, parameters, *more)


def lowered(node: Node) -> Node:
    """As steps of a program, which take few arguments: they are joined in pairs, and then used."""
    if node.op not in ("external", "external_slope"):
        return node
    joined = (reduce(partial(apply, "join"), node.args, var(ROW)),)
    if node.op == "external":
        return Node("run", joined, (node.value, "evaluate", ()))
    function, side = node.value
    if side < len(function.variables):
        return Node("run", joined, (function, "steepness", (function.variables[side],)))
    slopes = Node("run", joined, (function, "derivatives", ()))
    return Node("item", (slopes,), side - len(function.variables))


#: From the value of a lowered node to what computes it.
LOWERED: dict[str, Callable[[Any], Callable[..., Any]]] = {
    "join": lambda _: lambda *pair: pair,
    "run": lambda value: partial(_run, *value),
    "item": itemgetter,
}
