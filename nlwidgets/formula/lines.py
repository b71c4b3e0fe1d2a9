"""A formula of several lines, as one tree.

A `lines` node holds the curve and then each other line: `define` for `name = expression`, with the
name as its value, and `response` for `column ~ expression`. So whatever renames or prints a tree
does the same for all the lines.
"""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from nlwidgets.errors import LineError, listing
from nlwidgets.formula.tree import Node, leaf_names, param, substitute

#: The kinds of line that say something of a name, and what messages call each.
NAMED = {"define": "`{}`"}
LINE_KINDS = (*NAMED, "response")


def joined(curve: Node, others: Sequence[Node]) -> Node:
    return Node("lines", (curve, *others)) if others else curve


def parted(parsed: Node) -> tuple[Node, tuple[Node, ...]]:
    """The curve and the other lines."""
    return (parsed.args[0], parsed.args[1:]) if parsed.op == "lines" else (parsed, ())


def definitions_in(parsed: Node) -> dict[str, Node]:
    return {line.value: line.args[0] for line in parted(parsed)[1] if line.op == "define"}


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
