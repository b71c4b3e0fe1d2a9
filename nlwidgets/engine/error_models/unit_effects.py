"""The predicted random effects of a fit: b = L u for each unit, with u ~ N(0, sigma**2 I).

A fit without random effects has `NO_EFFECTS`, in which every sum over effects is empty.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array


@dataclass(frozen=True, eq=False)
class UnitEffects:
    #: The parameters that they are added to, and L.
    names: tuple[str, ...]
    factor: Array
    #: (units, effects), in the order of `problem.units.levels`.
    values: Array
    #: Each row's unit, and its value on that unit's own curve.
    units: Array | None = None
    fitted: Array | None = None
    sigma: float = 0.0
    loglik: float = 0.0

    def added(self, parameters: Mapping[str, Array], effects: Array) -> dict[str, Array]:
        """For effects (batch, rows, q)."""
        shifted = {name: parameters[name] + effects[..., k] for k, name in enumerate(self.names)}
        return {**parameters, **shifted}

    def select(self, slopes: Array, parameters: Sequence[str]) -> Array:
        """Of the slopes for all these parameters, those for the ones that have effects."""
        return slopes[[parameters.index(name) for name in self.names]]

    def redrawn(self, kind: str, rng: Generator, signs: Array) -> Array:
        """(batch, units, q) for a bootstrap of this kind; a wild one flips each unit's `signs`."""
        shape, loading = (len(signs), *self.values.shape), self.sigma * self.factor
        if kind == "wild":
            return signs[..., None] * self.values
        if kind == "parametric":
            return np.asarray(rng.standard_normal(shape) @ loading.T)
        # Predicted effects are shrunken, so they are given the estimated covariance first.
        centred = (self.values - self.values.mean(axis=0)) @ np.linalg.pinv(loading).T
        left, _, right = np.linalg.svd(centred, full_matrices=False)
        pool = np.sqrt(len(left)) * left @ right @ loading.T
        return np.asarray(pool[rng.integers(len(pool), size=shape[:2])])


NO_EFFECTS = UnitEffects((), np.zeros((0, 0)), np.zeros((0, 0)))
