"""A system y' = f(t, y; p), and the equations of its sensitivities s = dy/dp.

They are s' = (df/dy) s + df/dp, with s(0) = dy(0)/dp (Gronwall 1919). Time counts from the x at
which the initial values are given.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

from nlwidgets.dynamics.straight_line import ON_ARRAYS, ON_FLOATS, Maker, compiled
from nlwidgets.formula.algebra import add, mul, simplify, sub
from nlwidgets.formula.derive import gradient, is_linear
from nlwidgets.formula.inverse import solved_for
from nlwidgets.formula.operations import COMPARISONS
from nlwidgets.formula.program import Program
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import (
    ZERO,
    Node,
    apply,
    leaf_names,
    param,
    rewrite,
    substitute,
    var,
    walk,
    with_values,
)

#: No column has this name.
ELAPSED = "\n`elapsed"
_MAY_BE_UNDEFINED = ("pow", "log", "div", "sqrt")


@dataclass(frozen=True)
class Equations:
    """In the trees a state is a `param` leaf, and `x` and the other columns are `var` leaves."""

    states: tuple[str, ...]
    rates: tuple[Node, ...]
    initials: tuple[Node, ...]
    x: str
    #: Where on x the initial values hold.
    origin: Node

    def __reduce__(self) -> tuple[Any, ...]:
        return Equations, tuple(getattr(self, one.name) for one in fields(self))

    @cached_property
    def _in_time(self) -> tuple[Node, ...]:
        now = {var(self.x): add(var(ELAPSED), self.origin)}
        return tuple(rewrite(substitute(rate, now), self._above_zero) for rate in self.rates)

    def _above_zero(self, node: Node) -> Node:
        """A state that runs out overshoots zero by the tolerance, where its root is undefined."""
        is_whole = node.op == "pow" and node.args[1].op == "num" and node.args[1].value % 1 == 0
        if node.op in ("sqrt", "pow") and not is_whole and node.args[0].params & set(self.states):
            return apply(node.op, apply("max", node.args[0], ZERO), *node.args[1:])
        return node

    @cached_property
    def at_origin(self) -> tuple[Node, ...]:
        return tuple(substitute(one, {var(self.x): self.origin}) for one in self.initials)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        names = leaf_names([*self._in_time, *self.at_origin], "param")
        return tuple(name for name in names if name not in self.states)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        names = leaf_names([*self._in_time, *self.at_origin], "var")
        return tuple(name for name in names if name != ELAPSED)

    @cached_property
    def constants(self) -> tuple[Node, ...]:
        """The leaves that have one value throughout a series."""
        return (*map(var, self.covariates), *map(param, self.parameters))

    @cached_property
    def is_forced(self) -> bool:
        return any(ELAPSED in rate.variables for rate in self._in_time)

    @cached_property
    def is_linear(self) -> bool:
        """In its states, with coefficients that do not change in time."""
        return not self.is_forced and all(is_linear(rate, self.states) for rate in self.rates)

    @cached_property
    def _switches(self) -> list[Node]:
        return [node for node in walk(*self._in_time) if node.op in COMPARISONS.values()]

    @cached_property
    def switch_times(self) -> list[Node]:
        """When a rate jumps, as at the end of an infusion, wherever that can be told beforehand."""
        timed = (one for one in self._switches if one.params.isdisjoint(self.states))
        found = (solved_for(ELAPSED, sub(*one.args), ZERO) for one in timed)
        return [time for time in dict.fromkeys(found) if time is not None]

    @cached_property
    def moving_a_jump(self) -> frozenset[str]:
        """The parameters whose sensitivities jump with a rate, which these equations miss."""
        names = frozenset().union(*(one.params for one in self._switches))
        return names if names.isdisjoint(self.states) else frozenset(self.parameters)

    @property
    def sides(self) -> list[tuple[Node, Node]]:
        """The left and the right of each rate's line, and then of each initial value's."""
        lefts = [Node("name", value=f"{name}'") for name in self.states]
        lefts += [Node("call", (self.origin,), name) for name in self.states]
        return list(zip(lefts, [*self.rates, *self.initials], strict=True))

    def holding(self, values: Mapping[str, float]) -> "Equations":
        rates, initials, (origin,) = (
            tuple(with_values(tree, values) for tree in trees)
            for trees in (self.rates, self.initials, [self.origin])
        )
        return replace(self, rates=rates, initials=initials, origin=origin)


def _limited(slope: Node) -> Node:
    is_safe = all(node.op not in _MAY_BE_UNDEFINED for node in walk(slope))
    return slope if is_safe else apply("limit", slope)


def _plain_sums(node: Node) -> Node:
    is_sum = node.op == "add_slopes" and all(_limited(arg) is arg for arg in node.args)
    return add(*node.args) if is_sum else node


class Integrand:
    """The states, and then a block of sensitivities for each of some parameters."""

    def __init__(self, equations: Equations, names: tuple[str, ...]) -> None:
        self.equations, self.size = equations, len(equations.states)
        self.blocks = 1 + len(names)
        self._states, self.wanted = tuple(map(param, equations.states)), tuple(map(param, names))
        slopes = [gradient(one, self.wanted) for one in equations.at_origin]
        starts = [
            *map(stabilise, equations.at_origin),
            *(s for b in zip(*slopes, strict=True) for s in b),
        ]
        #: The whole vector at the origin, and then the switch times.
        self.starts = Program([*starts, *map(stabilise, equations.switch_times)])
        rates, moving = list(map(stabilise, equations._in_time)), list(self._states)
        for at in range(len(names)):
            own = [Node("sensitivity", value=(at, state)) for state in range(self.size)]
            moving += own
            rates += self._sensitivities(at, own, starts[(at + 1) * self.size :])
        self._make = compiled(rates, equations.constants, moving, var(ELAPSED))
        self.on_floats, self.on_arrays = self._make(ON_FLOATS), self._make(ON_ARRAYS)

    @cached_property
    def _slopes(self) -> list[list[Node]]:
        """Of each rate: for each state, and then each wanted parameter."""
        leaves = (*self._states, *self.wanted)
        return [
            [_limited(simplify(rewrite(slope, _plain_sums))) for slope in gradient(rate, leaves)]
            for rate in self.equations._in_time
        ]

    def _sensitivities(self, at: int, own: list[Node], starts: list[Node]) -> list[Node]:
        """Those that the parameter cannot reach stay zero, and cost nothing."""
        direct = [row[self.size + at] for row in self._slopes]
        reached = {k for k in range(self.size) if direct[k] is not ZERO or starts[k] is not ZERO}
        for _ in range(self.size):
            reached |= {
                k for k, row in enumerate(self._slopes) if any(row[j] is not ZERO for j in reached)
            }
        return [
            reduce(add, (mul(row[j], own[j]) for j in sorted(reached)), term)
            for row, term in zip(self._slopes, direct, strict=True)
        ]

    @cached_property
    def jacobian(self) -> tuple[list[tuple[int, int]], Maker]:
        """The entries of df/dy that are not always zero: their places, and their values."""
        pairs = ((k, j) for k in range(self.size) for j in range(self.size))
        places = [(k, j) for k, j in pairs if self._slopes[k][j] is not ZERO]
        entries = [self._slopes[k][j] for k, j in places]
        return places, compiled(entries, self.equations.constants, self._states, var(ELAPSED))(
            ON_ARRAYS
        )


@lru_cache(maxsize=128)
def integrand(equations: Equations, names: tuple[str, ...]) -> Integrand:
    return Integrand(equations, names)
