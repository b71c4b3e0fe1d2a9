"""From a curve to its mean function, where the curve holds parts that only Python can compute."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import BalancePoint, DrawingOrder
from nlwidgets.engine.mean.dynamics import Dynamics
from nlwidgets.engine.mean.formula import Formula, as_mean_function
from nlwidgets.engine.mean.interface import Adapted, MeanFunction
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.external import external, externals
from nlwidgets.formula.program import Values
from nlwidgets.formula.tree import Node, param, rewrite, substitute, var, with_values
from nlwidgets.library.curve import Curve


def _arguments(node: Node) -> dict[Node, Node]:
    """What stands in the place of each of a function's own variables and parameters."""
    return dict(zip(external(node.value).args, node.args, strict=True))


class Composite(Formula):
    """A formula with such parts in it. Their own hints serve the parameters that they are given."""

    def __init__(self, tree: Node, parameters: tuple[str, ...]) -> None:
        super().__init__(tree, parameters)
        self._nodes = externals(tree)
        self.hides_poles = any(node.value.hides_poles for node in self._nodes)
        for node in self._nodes:
            leaves, more = _arguments(node), dict[str, Any]()
            for kind in ("corners", "divisors", "phases", "centres"):
                own = (substitute(one, leaves) for one in getattr(node.value.shape, kind))
                more[kind] = (*getattr(self.shape, kind), *(one for one in own if one.params))
            self.shape = replace(self.shape, **more)

    @property
    def is_costly(self) -> bool:  # type: ignore[override]
        return any(node.value.is_costly for node in self._nodes)

    @property
    def bears_any_trial(self) -> bool:  # type: ignore[override]
        return all(node.value.bears_any_trial for node in self._nodes)

    def terms(self) -> None:  # type: ignore[override]
        """The tree cannot say which of a function's parameters switches it off."""

    def holding(self, values: Mapping[str, float]) -> MeanFunction:
        free = tuple(name for name in self.parameters if name not in values)
        return Composite(with_values(self.tree, values), free)

    def rough(self) -> MeanFunction:
        functions = {node.value: node.value.rough() for node in self._nodes}

        def roughen(node: Node) -> Node:
            return (
                Node(node.op, node.args, functions[node.value]) if node.op == "external" else node
            )

        return Composite(rewrite(self.tree, roughen), self.parameters)

    def likely_values(self) -> Mapping[str, float]:
        found: dict[Node, float] = {}
        for node in self._nodes:
            leaves, own = _arguments(node), node.value.likely_values()
            found |= {leaves[param(name)]: value for name, value in own.items()}
        return {leaf.value: value for leaf, value in found.items() if leaf.op == "param"}

    def size_exponents(self, variables: tuple[str, ...]) -> None:  # type: ignore[override]
        return None

    def drawing_order(self, variables: tuple[str, ...], linear: tuple[str, ...]) -> DrawingOrder:
        hinted: dict[Node, tuple[BalancePoint, ...]] = {}
        for node in self._nodes:
            leaves, function = _arguments(node), node.value
            if any(leaves[var(name)].params for name in function.variables):
                leaves |= {var(name): var(variables[0]) for name in function.variables}
            for name, sites in function.drawing_order(function.variables, ()):
                hinted[leaves[param(name)]] = tuple(
                    replace(
                        site,
                        target=substitute(site.target, leaves),
                        inverse=substitute(site.inverse, leaves),
                        forward=substitute(site.forward, leaves),
                    )
                    for site in sites
                )
        order = super().drawing_order(variables, linear)
        # One that reaches a function only through an expression may be of any of its sizes.
        every = tuple(s for sites in hinted.values() for s in sites if s.kind == "among")
        inside = {name for node in self._nodes for name in node.params}
        return tuple(
            (name, hinted.get(param(name), sites + every * (name in inside)))
            for name, sites in order
        )

    def places(self, x: str) -> frozenset[str]:
        found = set(super().places(x))
        for node in self._nodes:
            leaves = _arguments(node)
            for own in (name for name in node.value.variables if leaves[var(name)] is var(x)):
                given = (leaves[param(name)] for name in node.value.places(own))
                found.update(one.value for one in given if one.op == "param")
        return frozenset(found)

    def rows_for(self, rows: Rows) -> Array | None:
        found = (node.value.rows_for(rows) for node in self._nodes)
        return next((one for one in found if one is not None), None)

    def why_undefined(self, variables: Values, parameters: Values) -> str:
        return MeanFunction.why_undefined(self._nodes[0].value, variables, parameters)


def is_whole(curve: Curve, node: Node) -> bool:
    """Whether the curve is nothing but this function, of plain columns and its own parameters."""
    function = node.value
    is_alike = len(curve.variables) == len(function.variables)
    is_alike = is_alike and curve.parameters == function.parameters
    return is_alike and curve.tree is external(function, curve.variables)


def mean_function(curve: Curve) -> MeanFunction:
    if not curve.externals:
        return as_mean_function(curve)
    if curve.system:
        return Dynamics(curve.tree, curve.parameters)
    if not is_whole(curve, node := curve.externals[0]):
        return Composite(curve.tree, curve.parameters)
    function: MeanFunction = node.value
    return (
        function
        if function.variables == curve.variables
        else Adapted(function, curve.variables, {})
    )
