"""The expression tree that everything else is derived from.

Nodes are interned: equal expressions are the same object, so comparing and hashing are free and
shared subexpressions are found without searching.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")

_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_interning = Lock()


class Node:
    """An operation on `args`, or a leaf that holds `value`.

    Leaves are `num`, `pi`, `var` (a column), `param`, and `name` (not yet known to be either).
    `call` is a model applied to its argument, before the library expands it. `same` holds an
    expression as it is shown and an equal one that is safer to compute.
    """

    __slots__ = ("__weakref__", "args", "depth", "op", "params", "value", "variables")
    op: str
    args: tuple[Node, ...]
    value: Any
    params: frozenset[str]
    variables: frozenset[str]
    depth: int

    def __new__(cls, op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
        with _interning:
            node = _interned.get((op, args, value))
            if node is None:
                node = _interned[op, args, value] = super().__new__(cls)
                node.op, node.args, node.value = op, args, value
                node.params = frozenset([value] if op == "param" else ()).union(
                    *(arg.params for arg in args)
                )
                node.variables = frozenset([value] if op == "var" else ()).union(
                    *(arg.variables for arg in args)
                )
                node.depth = 1 + max((arg.depth for arg in args), default=0)
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        parts = [] if self.value is None else [repr(self.value)]
        return f"{self.op}({', '.join([*parts, *map(repr, self.args)])})"


def num(value: float) -> Node:
    return Node("num", value=float(value) + 0.0)


def var(name: str) -> Node:
    return Node("var", value=name)


def param(name: str) -> Node:
    return Node("param", value=name)


def apply(op: str, *args: Node) -> Node:
    return Node(op, args)


ZERO, ONE, TWO, PI = num(0), num(1), num(2), Node("pi")


def indicator(comparison: Node) -> Node:
    """A comparison as a number: 1 where it holds, and 0 elsewhere."""
    return apply("where", comparison, ONE, ZERO)


def is_indicator(node: Node) -> bool:
    return node.op == "where" and node.args[1:] == (ONE, ZERO)


def walk(*roots: Node) -> list[Node]:
    """Each distinct node once, arguments first, in reading order."""
    seen: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            seen[node] = None
        elif node not in seen:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(seen)


def fold(root: Node, combine: Callable[[Node, list[Result]], Result]) -> Result:
    """Reduce a tree from the leaves up; `combine` gets a node and its arguments' results."""
    results: dict[Node, Result] = {}
    for node in walk(root):
        results[node] = combine(node, [results[arg] for arg in node.args])
    return results[root]


def rewrite(root: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply `rule` to every node, after its arguments have been rewritten."""
    return fold(root, lambda node, args: rule(Node(node.op, tuple(args), node.value)))


def substitute(root: Node, leaves: Mapping[Node, Node]) -> Node:
    """Replace leaves, all at once."""
    return rewrite(root, lambda node: node if node.args else leaves.get(node, node))


def replaced(root: Node, part: Node, by: Node) -> Node:
    """Replace a subtree, wherever it occurs."""
    return rewrite(root, lambda node: by if node is part else node)


def with_values(root: Node, values: Mapping[str, float]) -> Node:
    """Replace parameters by numbers."""
    if not values:
        return root
    return substitute(root, {param(name): num(value) for name, value in values.items()})


def leaf_names(roots: Node | Iterable[Node], op: str) -> tuple[str, ...]:
    """The names of one kind of leaf, in order of first appearance."""
    nodes = walk(roots) if isinstance(roots, Node) else walk(*roots)
    return tuple(node.value for node in nodes if node.op == op)


def written_size(root: Node) -> int:
    """How many nodes there are when every repeated subexpression is written out."""
    return fold(root, lambda node, sizes: 1 + sum(sizes))


def renaming(names: Mapping[str, str]) -> dict[Node, Node]:
    """For `substitute`: parameters under other names."""
    return {param(old): param(new) for old, new in names.items()}
