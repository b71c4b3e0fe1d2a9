"""Evaluating trees: on NumPy arrays here, or in the browser, which is sent them as JSON."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.derive import gradient, limit_slopes
from nlwidgets.formula.program import Program, Values
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import Node, param, walk


@lru_cache(maxsize=2048)
def program(*trees: Node) -> Program:
    return Program([stabilise(tree) for tree in trees])


@lru_cache(maxsize=1024)
def slope_program(tree: Node, leaves: tuple[Node, ...]) -> Program:
    """Outputs the derivative for each leaf, then the value."""
    return Program([*gradient(tree, leaves), stabilise(tree)])


def _shape(tree: Node, variables: Values, params: Values) -> tuple[int, ...]:
    given = [*variables.values(), *(params[name] for name in tree.params)]
    return np.broadcast_shapes(*map(np.shape, given))


def _as_floats(values: Values) -> dict[str, Array]:
    return {name: np.asarray(value, dtype=float) for name, value in values.items()}


def evaluate(tree: Node, variables: Values, params: Values) -> Array:
    """The tree's value, broadcast over all the variables given. Undefined values are NaN."""
    result = np.empty(_shape(tree, variables, params))
    with np.errstate(all="ignore"):
        (result[...],) = program(tree)(_as_floats(variables), _as_floats(params))
    return result


def evaluate_with_slopes(
    tree: Node, variables: Values, params: Values, leaves: Sequence[Node | str]
) -> tuple[Array, Array]:
    """The value, and the derivatives stacked on a new first axis. Text names a parameter."""
    nodes = tuple(param(leaf) if isinstance(leaf, str) else leaf for leaf in leaves)
    stack = np.empty((len(nodes) + 1, *_shape(tree, variables, params)))
    with np.errstate(all="ignore"):
        outputs = slope_program(tree, nodes)(_as_floats(variables), _as_floats(params))
    for index, output in enumerate(outputs):
        stack[index] = output
    return stack[-1], limit_slopes(stack[:-1])


def to_json(trees: Sequence[Node]) -> dict[str, Any]:
    """`steps` are `[leaf kind, value]` or `[operation, *earlier steps]`; `outputs` index them."""
    roots = [stabilise(tree) for tree in trees]
    slot = {node: index for index, node in enumerate(walk(*roots))}
    steps = [[node.op, *([slot[arg] for arg in node.args] or [node.value])] for node in slot]
    return {"steps": steps, "outputs": [slot[root] for root in roots]}


def from_json(written: Mapping[str, Any]) -> list[Node]:
    """The trees that `to_json` wrote."""
    nodes: list[Node] = []
    for op, *rest in written["steps"]:
        leaf = op in ("num", "var", "param")
        nodes.append(Node(op, value=rest[0]) if leaf else Node(op, tuple(nodes[at] for at in rest)))
    return [nodes[at] for at in written["outputs"]]
