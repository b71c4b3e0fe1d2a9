"""From a formula's lines `S' = ...` and `S(0) = ...` to the system that its states come from."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.dynamics.equations import Equations
from nlwidgets.dynamics.system import System
from nlwidgets.errors import InputError, LineError, did_you_mean, listing
from nlwidgets.formula.external import externals
from nlwidgets.formula.lines import claimed_names, definitions_in, joined, lines_of_kind, parted
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, num, param, rewrite
from nlwidgets.library.curve import Curve

MAX_STATES = 50
#: The name of the definition that says where the initial values hold.
_ORIGIN = "the origin"


class Axis(NamedTuple):
    """The column that rates are along, and its least value."""

    column: str
    first: float = 0.0


def least(values: Array) -> float:
    """Of a column, or 0 if it has no value."""
    known = values[np.isfinite(values)]
    return float(known.min()) if known.size else 0.0


def _initial(state: str) -> str:
    return f"{state}(0)"


def line_names(states: Collection[str]) -> tuple[str, ...]:
    """The definitions that `as_definitions` makes."""
    return (*(f"{name}'" for name in states), *map(_initial, states), _ORIGIN) if states else ()


def _checked_origin(parsed: Node, first: float) -> Node:
    rates, initials = lines_of_kind(parsed, "rate"), lines_of_kind(parsed, "initial")
    if len(rates) > MAX_STATES:
        raise InputError(f"A system may have at most {MAX_STATES} states.")
    for name in (name for name in initials if name not in rates):
        advice = did_you_mean(name, rates) or f" Give its rate of change, as in `{name}' = ...`."
        raise LineError(f"`{name}` has an initial value, but is not a state.{advice}", name)
    for name in filter(definitions_in(parsed).__contains__, rates):
        raise LineError(f"`{name}` is a state, so it cannot be defined with `=` too.", name)
    places = {line.args[1]: name for name, line in reversed(initials.items())}
    if len(places) > 1:
        where = listing(f"{name}({to_text(at)})" for at, name in reversed(places.items()))
        raise LineError(
            f"All initial values must be at one x, and {where} are not.", [*initials][-1]
        )
    return next(iter(places), num(first))


def as_definitions(parsed: Node, x: str, first: float) -> Node:
    """Each rate and initial value becomes a definition, and so does the x at which those hold.

    A state with no initial value gets a parameter. With none at all, they hold at `first`.
    """
    origin, (curve, lines) = _checked_origin(parsed, first), parted(parsed)
    rates, initials = lines_of_kind(parsed, "rate"), lines_of_kind(parsed, "initial")
    names_of_x = {"x", x} - claimed_names(parsed)

    def settle(node: Node) -> Node:
        if node.op == "name" and node.value in names_of_x:
            return Node("var", value=x)
        if node.op != "call" or node.value not in rates:
            return node
        if node.args != (origin,):
            raise LineError(
                f"Write the state `{node.value}` with no brackets. Only its initial value, "
                f"`{node.value}({to_text(origin)})`, has them; there are no delays.",
                node.value,
            )
        return Node("name", value=_initial(node.value))

    starts = [initials[n].args[0] if n in initials else Node("name", value=f"{n}_0") for n in rates]
    trees = [*(line.args[0] for line in rates.values()), *starts, origin]
    added = [Node("define", (tree,), n) for n, tree in zip(line_names(rates), trees, strict=True)]
    return rewrite(
        joined(curve, [*(one for one in lines if one.op in ("define", "limit")), *added]), settle
    )


def with_states(curve: Curve, names: tuple[str, ...], x: str) -> Curve:
    """From a curve that has the states as parameters, and their lines as definitions."""
    *trees, origin = (curve.definitions[name] for name in line_names(names))
    rates, initials = tuple(trees[: len(names)]), tuple(trees[len(names) :])
    for name, tree in zip(names, initials, strict=True):
        for other in sorted((tree.params | origin.params).intersection(names)):
            raise LineError(
                f"The initial value of `{name}` cannot follow the state `{other}`. For that "
                f"state's initial value, write `{other}({to_text(origin)})`.",
                name,
            )
    if x in origin.variables:
        raise LineError(
            f"Initial values hold at one value of `{x}`, as in `{names[0]}(0)`.", names[0]
        )
    for node in (*externals(*rates, *initials), *curve.externals):
        raise InputError(
            f"A formula with rate equations cannot call the Python function `{node.value.name}`."
        )
    system = System(Equations(names, rates, initials, x, origin))
    leaves = {param(name): system.state(name) for name in names}
    solved = curve.rewritten(lambda node: leaves.get(node, node))
    if not solved.externals:
        raise InputError(f"No response depends on a state. Write a line such as `y ~ {names[0]}`.")
    own = line_names(names)
    return replace(
        solved,
        parameters=tuple(name for name in curve.parameters if name not in names),
        variables=tuple(dict.fromkeys([x, *curve.variables, *system.equations.covariates])),
        definitions={name: tree for name, tree in solved.definitions.items() if name not in own},
        conditions=tuple(one for one in curve.conditions if one.margin.params.isdisjoint(names)),
        row_conditions=tuple(c for c in curve.row_conditions if c.margin.params.isdisjoint(names)),
        usual_signs=dict.fromkeys(system.parameters, 1) | dict(curve.usual_signs),
    )
