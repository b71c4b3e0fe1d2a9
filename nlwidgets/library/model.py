"""The entry format: a model is data, and everything else is derived from its formula."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from nlwidgets.formula.algebra import sub
from nlwidgets.formula.parse import parse_comparisons, parse_expression
from nlwidgets.formula.tree import Node, apply, leaf_names, param, rewrite, var
from nlwidgets.library.handles import Handle

X = var("x")


@dataclass(frozen=True)
class Condition:
    """A limit on the parameters: `margin` must not be negative, nor zero if `strict`."""

    margin: Node
    strict: bool
    #: The comparison as it is shown to users.
    comparison: Node


def in_x(tree: Node) -> Node:
    """Settle the names of a model's expression: `x` is the variable, the rest are parameters."""

    def settle(node: Node) -> Node:
        if node.op != "name":
            return node
        return X if node.value == "x" else param(node.value)

    return rewrite(tree, settle)


def position(text: object) -> Node:
    """One coordinate of a handle."""
    return in_x(parse_expression(str(text)))


@dataclass(frozen=True, eq=False)
class Model:
    """A curve in `x` with named parameters."""

    name: str
    formula: str
    _: KW_ONLY
    #: What each parameter and constant means. Its order is the order of the parameters.
    meanings: Mapping[str, str] = field(default_factory=dict)
    #: Enforced ranges and orderings, such as "0 <= tm < te".
    domain: Sequence[str] = ()
    usual_signs: Mapping[str, int] = field(default_factory=dict)
    #: Held unless freed. None where the user must give the value.
    constants: Mapping[str, float | None] = field(default_factory=dict)
    #: An equal formula that is safer to compute.
    computed_as: str | None = None
    handles: Sequence[Handle] = ()

    @cached_property
    def tree(self) -> Node:
        shown = in_x(parse_expression(self.formula))
        if self.computed_as is None:
            return shown
        return apply("same", shown, in_x(parse_expression(self.computed_as, safe_form=True)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters and the constants."""
        return tuple(dict.fromkeys([*self.meanings, *leaf_names(self.tree, "param")]))

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        links = [in_x(link) for text in self.domain for link in parse_comparisons(text)]
        return tuple(
            Condition(
                sub(*link.args) if link.op in ("gt", "ge") else sub(*reversed(link.args)),
                link.op in ("gt", "lt"),
                link,
            )
            for link in dict.fromkeys(links)
        )
