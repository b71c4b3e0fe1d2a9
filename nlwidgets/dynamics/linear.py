"""Linear systems with constant coefficients, y' = M y, which need no integration.

With M = V diag(w) inv(V), y(t) = V exp(w t) inv(V) y(0). The slope of exp(M t) along dM is
V (G * F) inv(V), with G = inv(V) dM V and F[i, j] the divided difference of exp(w t) between w[i]
and w[j] (Najfeld and Havel 1995). A constant input is the column of one more state, which stays 1.
"""

from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.dynamics.equations import Integrand
from nlwidgets.formula.algebra import simplify
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.program import Program, Values
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import ZERO, param, with_values

#: Where two rates are nearly equal the terms cancel, and the slopes lose twice as many digits.
_MOST_CANCELLATION = 3e3
_STIFFEST = 1e6
_AS_ONE = 1e-5


class Linear:
    def __init__(self, integrand: Integrand) -> None:
        equations, self.blocks = integrand.equations, integrand.blocks
        states, at_rest = tuple(map(param, equations.states)), dict.fromkeys(equations.states, 0.0)
        inputs = [simplify(with_values(stabilise(rate), at_rest)) for rate in equations.rates]
        self.states, self.size = len(states), len(states) + any(one is not ZERO for one in inputs)
        entries = {
            (block, row, column): stabilise(tree)
            for row, (rate, given) in enumerate(zip(equations.rates, inputs, strict=True))
            for column, entry in enumerate([*gradient(rate, states), given])
            for block, tree in enumerate([entry, *gradient(entry, integrand.wanted)])
            if tree is not ZERO
        }
        self._places, self._entries = list(entries), Program(list(entries.values()))

    def solve(
        self, columns: Values, values: Values, start: Array, times: Array
    ) -> tuple[Array, Array]:
        """(times, series, width), and for which series it is accurate."""
        count, size = len(start), self.size
        matrices, first = (
            np.zeros((count, self.blocks, size, size)),
            np.zeros((count, self.blocks, size)),
        )
        for place, entry in zip(self._places, self._entries(columns, values), strict=True):
            matrices[:, *place] = entry
        first[:, 0, -1], first[..., : self.states] = 1.0, start.reshape(count, self.blocks, -1)
        is_sound = np.isfinite(matrices.sum(axis=(1, 2, 3)))
        matrices[~is_sound] = 0.0
        rates, vectors = np.linalg.eig(matrices[:, 0])
        is_sound &= np.abs(np.linalg.det(vectors)) > 1e-250
        vectors[~is_sound] = np.eye(size)
        inverse = np.linalg.inv(vectors)
        weights = first @ inverse.mT
        growth = np.exp(rates[:, :, None] * times)
        modes = weights[..., None] * growth[:, None]
        if self.blocks > 1:
            gaps = (rates[:, :, None] - rates[:, None])[..., None]
            here, there = growth[:, :, None], growth[:, None]
            divided = np.where(
                np.abs(gaps * times) < _AS_ONE, (here + there) * (times / 2), (here - there) / gaps
            )
            turned = inverse[:, None] @ matrices[:, 1:] @ vectors[:, None] * weights[:, :1, None]
            modes[:, 1:] += (turned.swapaxes(1, 2) @ divided).swapaxes(1, 2)
        found = (vectors[:, None, : self.states] @ modes).real
        sizes = np.abs(found[:, 0]).max(axis=2)
        terms = np.abs(vectors[:, : self.states]) @ np.abs(modes[:, 0]).max(axis=2, keepdims=True)
        # A series that overflows would fare no better in an integrator.
        is_sound &= ~(terms[..., 0] > _MOST_CANCELLATION * sizes).any(axis=1)
        is_sound &= np.abs(rates).max(axis=1) * np.abs(times).max() < _STIFFEST
        if self.blocks > 1:
            is_sound &= np.vecdot(np.abs(vectors), np.abs(inverse.mT)).max(1) < _MOST_CANCELLATION
        found[..., times == 0] = start.reshape(count, self.blocks, -1, 1)
        return found.reshape(count, -1, len(times)).transpose(2, 0, 1), is_sound


@lru_cache(maxsize=128)
def as_linear(integrand: Integrand) -> Linear | None:
    return Linear(integrand) if integrand.equations.is_linear else None
