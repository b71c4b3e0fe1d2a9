"""A formula of several lines, as one tree.

A `lines` node holds the curve and then each other line, so whatever renames or prints a tree does
the same for all of them. The lines are `response` for `column ~ expression`; and, with the name as
their value, `define` for `k = ...`, `rate` for `S' = ...` and `initial` for `S(0) = ...`. A
`limit` such as `0 < f < 1` holds its comparisons, and its comment, which says what `f` means.
"""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from nlwidgets.errors import LineError, listing
from nlwidgets.formula.tree import Node, apply, leaf_names, num, param, substitute, var

#: The kinds of line that say something of a name, and what messages call each.
NAMED = {"define": "`{}`", "rate": "The rate of `{}`", "initial": "The initial value of `{}`"}
LINE_KINDS = (*NAMED, "response", "limit")
#: The variable that numbers each value's response, where there are several. No column has its name.
WHICH = "\n`which"


def joined(curve: Node, others: Sequence[Node]) -> Node:
    return Node("lines", (curve, *others)) if others else curve


def parted(parsed: Node) -> tuple[Node, tuple[Node, ...]]:
    """The curve and the other lines."""
    return (parsed.args[0], parsed.args[1:]) if parsed.op == "lines" else (parsed, ())


def lines_of_kind(parsed: Node, kind: str) -> dict[str, Node]:
    return {line.value: line for line in parted(parsed)[1] if line.op == kind}


def definitions_in(parsed: Node) -> dict[str, Node]:
    return {name: line.args[0] for name, line in lines_of_kind(parsed, "define").items()}


def states_in(parsed: Node) -> tuple[str, ...]:
    return tuple(lines_of_kind(parsed, "rate"))


def claimed_names(parsed: Node) -> set[str]:
    """Those that are neither columns nor parameters, because a line says what they are."""
    return {*definitions_in(parsed), *states_in(parsed)}


def further_responses(parsed: Node) -> list[Node]:
    return [line for line in parted(parsed)[1] if line.op == "response"]


def chosen(curves: Sequence[Node]) -> Node:
    """One tree for several responses, which `WHICH` chooses among."""
    *others, tree = curves
    for at, curve in reversed(list(enumerate(others))):
        tree = apply("where", apply("eq", var(WHICH), num(at)), curve, tree)
    return tree


def each_response(tree: Node) -> list[Node]:
    """The curves that `chosen` was given."""
    curves = []
    while tree.op == "where" and WHICH in tree.args[0].variables:
        curves.append(tree.args[1])
        tree = tree.args[2]
    return [*curves, tree]


def columns_in(tree: Node) -> tuple[str, ...]:
    return tuple(name for name in leaf_names(tree, "var") if name != WHICH)


def names_reached(names: Iterable[str], definitions: Mapping[str, Node]) -> set[str]:
    """These names, those in their definitions, and so on."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += leaf_names(definitions[name], "name") if name in definitions else ()
    return found


def _circular(cycle: list[str]) -> LineError:
    first, *others = dict.fromkeys(cycle)
    if others:
        return LineError(f"{listing([first, *others])} are defined in terms of each other.", first)
    return LineError(
        f"`{first}` is defined in terms of itself. Use another name on one side, or put a column "
        "of that name between backticks.",
        first,
    )


def written_out(definitions: Mapping[str, Node]) -> dict[Node, Node]:
    """For `substitute`: each defined `param` leaf as an expression with no defined name in it."""
    uses = {name: sorted(tree.params & definitions.keys()) for name, tree in definitions.items()}
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        raise _circular(error.args[1]) from None
    leaves: dict[Node, Node] = {}
    for name in order:
        leaves[param(name)] = substitute(definitions[name], leaves)
    return leaves
