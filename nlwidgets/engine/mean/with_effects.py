"""Any mean function with random effects added to some parameters: f(x; beta + L u).

The entries of L are variables, as they are fixed while u is fitted. Each u also has a row of its
own, in which the curve is u itself; a response of 0 there is the penalty u**2.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.formula.algebra import add, mul
from nlwidgets.formula.program import Values
from nlwidgets.formula.tree import param, substitute, var

#: The variable that is k + 1 in the row of effect k, and 0 in the data. No column has this name.
PENALTY = "\n`penalty"


def loading(j: int, k: int) -> str:
    """The variable that holds L[j, k]."""
    return f"\n`L{j},{k}"


class WithEffects(MeanFunction):
    def __init__(
        self, base: MeanFunction, names: tuple[str, ...], entries: Sequence[tuple[int, int]]
    ) -> None:
        """`names` are the parameters with effects, and `entries` those of L that are not zero."""
        self._base, self.effects = base, tuple(f"\n`u{k}" for k in range(len(names)))
        self._links = [(names[j], loading(j, k), self.effects[k]) for j, k in entries]
        self.parameters, self.variables = (*base.parameters, *self.effects), base.variables
        self.precision, self.bears_any_trial = base.precision, base.bears_any_trial
        moved = {param(name): param(name) for name in names}
        for name, entry, effect in self._links:
            moved[param(name)] = add(moved[param(name)], mul(var(entry), param(effect)))
        corners = tuple(substitute(corner, moved) for corner in base.shape.corners)
        self.shape = replace(base.shape, corners=corners)

    def _shifted(self, variables: Values, parameters: Values) -> Values:
        shifted = dict(parameters)
        for name, entry, effect in self._links:
            shifted[name] = shifted[name] + variables[entry] * parameters[effect]
        return shifted

    def _with_penalty(self, value: Array, variables: Values, parameters: Values) -> Array:
        for k, effect in enumerate(self.effects):
            value = np.where(variables[PENALTY] == k + 1, parameters[effect], value)
        return value

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        value = self._base.evaluate(variables, self._shifted(variables, parameters))
        return self._with_penalty(value, variables, parameters)

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        *own, value = self._base.derivatives(variables, self._shifted(variables, parameters))
        row = np.asarray(variables[PENALTY])
        slopes = {
            n: np.where(row, 0.0, slope)
            for n, slope in zip(self._base.parameters, own, strict=True)
        }
        slopes |= {effect: 1.0 * (row == k + 1) for k, effect in enumerate(self.effects)}
        for name, entry, effect in self._links:
            slopes[effect] = slopes[effect] + variables[entry] * slopes[name]
        return [*slopes.values(), self._with_penalty(value, variables, parameters)]

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        linear = self._base.linear_among([name for name in names if name not in self.effects])
        bent = {effect for name, _, effect in self._links if name not in linear}
        return (*linear, *(effect for effect in self.effects if effect not in bent))
