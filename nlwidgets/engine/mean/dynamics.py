"""A formula whose curve follows from rate equations, as a mean function.

Its values and exact slopes are those of its tree. What it adds is how to draw starts: by
dimensional analysis, in which each term of a rate changes its state within some time that the data
can see.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.dynamics.integration import ROUGH, Accuracy
from nlwidgets.dynamics.system import System
from nlwidgets.engine.mean.balance_points import DrawingOrder
from nlwidgets.engine.mean.dimensions import size_exponents
from nlwidgets.engine.mean.formula import Formula
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.external import externals
from nlwidgets.formula.features import Features
from nlwidgets.formula.lines import WHICH, each_response
from nlwidgets.formula.program import Values
from nlwidgets.formula.stable import as_shown, with_states_shown
from nlwidgets.formula.tree import ZERO, Node, apply, param, rewrite, var, with_values

_BASES = {"log": np.e, "log10": 10.0, "log2": 2.0}


def _terms(node: Node) -> Iterator[Node]:
    if node.op in ("add", "sub", "neg"):
        for arg in node.args:
            yield from _terms(arg)
    elif node is not ZERO:
        yield node


def _near(node: Node, size: Node, firmly: bool = True) -> Node:
    """What `size_exponents` reads as the demand that the node be of this size."""
    return apply("exp" if firmly else "log", apply("div", node, size))


class Dynamics(Formula):
    is_costly, bears_any_trial = True, False
    #: The first step, such as absorption, is usually the quicker.
    has_largest_first = True

    def __init__(self, tree: Node, parameters: tuple[str, ...]) -> None:
        super().__init__(tree, parameters)
        self.system: System = externals(tree)[0].value
        self._versions: dict[Accuracy, Dynamics] = {}
        self.precision = 3 * self.system.accuracy.relative
        self.shape = Features((), (), (), ())

    def _with(self, system: System, values: Mapping[str, float]) -> "Dynamics":
        def rule(node: Node) -> Node:
            return (
                system.state(node.value.shown(node.args).value) if node.op == "external" else node
            )

        free = tuple(name for name in self.parameters if name not in values)
        return Dynamics(with_values(rewrite(self.tree, rule), values), free)

    def holding(self, values: Mapping[str, float]) -> MeanFunction:
        return self._with(self.system.holding(values), values) if values else self

    def _at(self, accuracy: Accuracy) -> "Dynamics":
        if accuracy not in self._versions:
            self._versions[accuracy] = self._with(replace(self.system, accuracy=accuracy), {})
        return self._versions[accuracy]

    def rough(self) -> MeanFunction:
        return self._at(ROUGH)

    def to_precision(self, relative: float) -> MeanFunction:
        own, tolerance = self.system.accuracy, 10 ** np.floor(np.log10(min(relative / 3, 1e-5)))
        if not tolerance > own.relative:
            return self
        return self._at(replace(own, relative=tolerance, first_calls=own.first_calls // 2))

    def linear_among(self, names: Sequence[str]) -> tuple[()]:
        """Solving for them would take a second integration at every step."""
        return ()

    def size_exponents(self, variables: tuple[str, ...]) -> None:  # type: ignore[override]
        return None

    def drawing_order(self, variables: tuple[str, ...], linear: tuple[str, ...]) -> DrawingOrder:
        return MeanFunction.drawing_order(self, variables, linear)

    def terms(self) -> tuple[()]:
        return ()

    def domain(self, columns: Mapping[str, Array], grouped: Container[str]) -> tuple[()]:
        return ()

    def why_undefined(self, variables: Values, parameters: Values) -> str:
        return "the rate equations blow up, stall or have no value on the way there"

    @cached_property
    def _responses(self) -> list[Node]:
        """With their states as parameters."""
        return each_response(with_states_shown(self.tree))

    @cached_property
    def _sizes(self) -> tuple[Array, int]:
        """Each parameter's log size from those of `_scales`; and how many of those are times."""
        equations = self.system.equations
        seen = frozenset().union(*(one.params for one in self._responses))
        terms = [
            apply("div", param(state), as_shown(term))
            for state, rate in zip(equations.states, equations.rates, strict=True)
            for term in _terms(rate)
        ]
        scales = [f"\n{at}" for at in range(len(terms) + len(self._responses))]
        measured = [one.args[0] if one.op in _BASES else one for one in self._responses]
        demands = list(map(_near, [*terms, *measured], map(var, scales)))
        demands += [
            _near(as_shown(value), param(state), bool(value.params) or state not in seen)
            for state, value in zip(equations.states, equations.initials, strict=True)
            if value is not ZERO
        ]
        demands += [_near(equations.origin, var(equations.x))] * bool(equations.origin.params)
        whole, names = reduce(partial(apply, "mul"), demands), (*self.parameters, *equations.states)
        exponents = size_exponents(whole, names, (*scales, *self._columns))
        return np.delete(exponents[: len(self.parameters)], -2, axis=1), len(terms)

    @property
    def _columns(self) -> list[str]:
        return [name for name in self.variables if name != WHICH]

    def elapsed(self, variables: Values) -> Array:
        """From the initial values to each row; from the first row, if their x is estimated."""
        x, origin = variables[self.system.equations.x], self.system.equations.origin
        return x - (x.min() if origin.params else evaluate(origin, variables, {}))

    @cached_property
    def _in_rates(self) -> frozenset[str]:
        return frozenset().union(*(rate.params for rate in self.system.equations.rates))

    def signed(self, y: Array) -> Array:
        """The parameters that may well be negative: where the data are, all but the rates."""
        return ~np.isin(self.parameters, list(self._in_rates)) & (y.min() < -0.2 * y.max())

    def _scales(self, variables: Values, y: Array, rng: np.random.Generator, count: int) -> Array:
        """(scales, count), as logarithms: a time for each term, the responses, the columns, 1."""
        times = np.union1d(self.elapsed(variables), 0.0)
        times = times if len(times) > 1 else np.arange(2.0)
        low, high = np.log([np.quantile(np.diff(times), 0.1) / 2, 1.5 * np.ptp(times)])
        # In most systems the terms act on like times, and in some on very different ones.
        own, alike = rng.uniform(low, high, (self._sizes[1], count)), rng.uniform(low, high, count)
        share = rng.choice([0.2, 0.5, 1.0], count)
        which = variables.get(WHICH, np.zeros(len(y)))
        heights = []
        for at, response in enumerate(self._responses):
            seen = (
                _BASES[response.op] ** y[which == at] if response.op in _BASES else y[which == at]
            )
            heights.append(np.abs(seen).max(initial=0) or 1)
        sizes = [np.abs(variables[name][variables[name] != 0]) for name in self._columns]
        return np.vstack(
            [
                share * own + (1 - share) * alike,
                np.log(heights)[:, None] + rng.uniform(-1.2, 0, (len(heights), count)),
                *(np.log(rng.choice(one if one.size else [1.0], count)) for one in sizes),
                np.ones(count),
            ]
        )

    def _seen_initials(self, variables: Values, y: Array) -> dict[str, tuple[float, float]]:
        """For each parameter that is where a measured state begins: its first value, and range."""
        equations, found = self.system.equations, {}
        away, which = np.abs(self.elapsed(variables)), variables.get(WHICH, np.zeros(len(y)))
        for state, value in zip(equations.states, equations.initials, strict=True):
            own = np.isin(
                which, [k for k, one in enumerate(self._responses) if one is param(state)]
            )
            if value.op == "param" and own.any():
                first = y[own][away[own] == away[own].min()].mean()
                found[value.value] = float(first), float(np.ptp(y[own]))
        return found

    def draws(self, variables: Values, y: Array, rng: np.random.Generator, count: int) -> Array:
        equations, shape = self.system.equations, (len(self.parameters), count)
        logs = self._sizes[0] @ self._scales(variables, y, rng, count)
        theta = np.exp(logs + rng.normal(0, 1, shape) * rng.choice([0.3, 1.0, 2.0], count))
        in_initials = frozenset().union(*(one.params for one in equations.initials))
        seen = self._seen_initials(variables, y)
        for values, name, is_signed in zip(theta, self.parameters, self.signed(y), strict=True):
            if name in in_initials - self._in_rates:
                # What grows may begin at a tiny share of its later size.
                values *= np.where(rng.random(count) < 0.4, 10 ** rng.uniform(-5, 0, count), 1)
            values[rng.random(count) < (0.5 if is_signed else 0.2 / len(theta))] *= -1
            if name in seen and abs(seen[name][0]) > 0.06 * seen[name][1]:
                near = seen[name][0] * np.exp(rng.normal(0, 0.1, count))
                values[:] = np.where(rng.random(count) < 0.85, near, values)
        return theta.T
