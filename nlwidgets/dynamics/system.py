"""A system's states as curves, which a tree can hold and differentiate like any other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.dynamics.equations import ELAPSED, Equations, integrand
from nlwidgets.dynamics.integration import EXACT, Accuracy, integrate
from nlwidgets.formula.algebra import sub
from nlwidgets.formula.program import Values
from nlwidgets.formula.tree import Node, num, var

_STATE = "\n`state"
#: In one stack: so many series, and so many numbers in its result.
_MOST_SERIES, _MOST_NUMBERS = 256, 4_000_000
_STEP = 1e-3


def _distinct(inputs: list[Array], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The distinct sets of these values (inputs, series), and the series of each point."""
    own = np.broadcast_shapes(*(one.shape for one in inputs))
    flat = np.empty((len(inputs), *own))
    for at, one in enumerate(inputs):
        flat[at] = one
    flat = flat.reshape(len(inputs), int(np.prod(own)))
    series = np.arange(flat.shape[1])
    if flat.shape[1] > 1 and (flat == flat[:, :1]).all():
        flat, series = flat[:, :1], 0 * series
    elif own and own[-1] > 1:
        is_new = np.append(True, (flat[:, 1:] != flat[:, :-1]).any(axis=0))
        flat, of_run = np.unique(flat[:, is_new], axis=1, return_inverse=True)
        series = of_run.ravel()[np.cumsum(is_new) - 1]
    return flat, np.broadcast_to(series.reshape(own), shape).ravel()


@dataclass(frozen=True)
class System:
    """An `External`. Its variables are the time since the origin, which state, and the columns."""

    equations: Equations
    accuracy: Accuracy = EXACT
    name = "the rate equations"

    def __reduce__(self) -> tuple[Any, ...]:
        return System, (self.equations, self.accuracy)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return (ELAPSED, _STATE, *(f"`{name}" for name in self.equations.covariates))

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.equations.parameters

    def state(self, name: str) -> Node:
        equations = self.equations
        time, which = sub(var(equations.x), equations.origin), num(equations.states.index(name))
        return Node("external", (time, which, *equations.constants), self)

    def shown(self, args: tuple[Node, ...]) -> Node:
        return Node("state", args, self.equations.states[int(args[1].value)])

    def _solved(self, time: Array, inputs: list[Array], names: tuple[str, ...]) -> Array:
        """(..., blocks, states) at each point."""
        shape = np.broadcast_shapes(time.shape, *(one.shape for one in inputs))
        own, (constants, series) = integrand(self.equations, names), _distinct(inputs, shape)
        skipped = len(self.equations.covariates)
        moved = constants[[skipped + self.parameters.index(name) for name in names]]
        time, width = np.broadcast_to(time, shape).ravel(), own.size * own.blocks
        found = np.full((len(time), width), np.nan)
        points = np.flatnonzero(np.isfinite(time) & np.isfinite(constants.sum(axis=0))[series])
        pending = [points[np.argsort(series[points], kind="stable")]] * bool(points.size)
        while pending:
            points = pending.pop()
            members, member = np.unique(series[points], return_inverse=True)
            times, when = np.unique(time[points], return_inverse=True)
            count = len(members)
            if count > _MOST_SERIES or (count > 1 and count * len(times) * width > _MOST_NUMBERS):
                pending += np.split(points, [np.searchsorted(member, count // 2)])
                continue
            solved = integrate(own, constants[:, members], moved[:, members], times, self.accuracy)
            found[points] = solved[when, member]
        return found.reshape(*shape, own.blocks, own.size)

    def _remembered(self, variables: Values, parameters: Values, names: tuple[str, ...]) -> Array:
        """Each state of a formula asks in turn, and all get the one solution."""
        given = [variables[name] for name in (ELAPSED, *self.variables[2:])]
        time, *inputs = (
            np.asarray(v, float) for v in (*given, *map(parameters.get, self.parameters))
        )
        key = [(one.shape, one.tobytes()) for one in (time, *inputs)]
        last = vars(self).get("_last")
        if last is None or last[0] != key or (names and last[1] != names):
            with np.errstate(all="ignore"):
                last = vars(self)["_last"] = key, names, self._solved(time, inputs, names)
        return last[2][..., int(np.ravel(variables[_STATE])[0])]

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        return self._remembered(variables, parameters, ())[..., 0].copy()

    def _difference(self, variables: Values, parameters: Values, name: str) -> Array:
        def moved(step: Array) -> Array:
            own = variables if name in self.variables else parameters
            change = {name: own[name] + step}
            return self.evaluate({**variables, **change}, {**parameters, **change})

        at = np.abs({**variables, **parameters}[name])
        step = _STEP * np.where(at > 0, at, 1.0)
        near, far = (moved(k * step) - moved(-k * step) for k in (0.5, 1.0))
        return (8 * near - far) / (6 * step)

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        jumps = self.equations.moving_a_jump
        names = tuple(name for name in self.parameters if name not in jumps)
        value, *slopes = np.moveaxis(self._remembered(variables, parameters, names), -1, 0).copy()
        exact = dict(zip(names, slopes, strict=False))
        return [
            *(
                exact[name] if name in exact else self._difference(variables, parameters, name)
                for name in self.parameters
            ),
            value,
        ]

    def steepness(self, variables: Values, parameters: Values, x: str) -> Array:
        if x != ELAPSED:
            return self._difference(variables, parameters, x)
        count = len(self.equations.states)
        states = [self.evaluate({**variables, _STATE: k}, parameters) for k in range(count)]
        given = [*map(variables.get, self.variables[2:]), *map(parameters.get, self.parameters)]
        rates = integrand(self.equations, ()).on_arrays(given)(states, variables[ELAPSED])
        return rates[int(np.ravel(variables[_STATE])[0])] + np.zeros_like(states[0])

    def linear_among(self, names: Any) -> tuple[str, ...]:
        return ()

    def holding(self, values: Mapping[str, float]) -> "System":
        return replace(self, equations=self.equations.holding(values))
