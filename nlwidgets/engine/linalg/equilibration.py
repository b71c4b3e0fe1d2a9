"""Normal equations for Jacobians whose squares a double cannot hold.

In a*exp(r*year), the slope for a may be 1e200. Each column is divided by its largest entry before
the Gram matrix is formed, and those sizes are kept in front of it (van der Sluis 1969).
"""

import math
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.normal_equations import DENSE, Blocked, Dense, Form
from nlwidgets.engine.linalg.small_systems import LEAST, reciprocal


@dataclass(frozen=True, eq=False)
class Equilibrated(Form):
    base: Dense | Blocked

    @property
    def is_blocked(self) -> bool:
        return self.base.is_blocked

    @property
    def unblocked(self) -> Form:
        return Equilibrated(DENSE)

    def gram(self, stack: Array) -> Array:
        sizes = self.base.equilibrate(scaled := stack.copy())
        return np.hstack([sizes, self.base.gram(scaled).reshape(len(sizes), -1)])

    def stored(self, gram: Array) -> tuple[Dense | Blocked, Array, Array]:
        if isinstance(self.base, Blocked):
            return self.base, gram[:, self.base.size :], gram[:, : self.base.size]
        width = math.isqrt(gram.shape[1])
        return self.base, gram[:, width - 1 :].reshape(-1, width, width), gram[:, : width - 1]

    def gradient(self, gram: Array) -> Array:
        base, scaled, sizes = self.stored(gram)
        return base.gradient(scaled) * sizes

    def norms(self, gram: Array) -> Array:
        base, scaled, sizes = self.stored(gram)
        return base.norms(scaled) * sizes

    def times(self, gram: Array, step: Array) -> Array:
        base, scaled, sizes = self.stored(gram)
        return base.times(scaled, step * sizes) * sizes

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        base, scaled, sizes = self.stored(gram)
        shrink = reciprocal(sizes)
        return base.solve(scaled, right * shrink, scale * sizes, ridge) * shrink

    def with_rows(self, gram: Array, rows: Array) -> Array:
        base, scaled, sizes = self.stored(gram)
        sizes = np.where(sizes > LEAST, sizes, 1.0)
        rows = np.concatenate([rows[..., :-1] / sizes[:, None], rows[..., -1:]], axis=2)
        return np.hstack([sizes, base.with_rows(scaled, rows).reshape(len(gram), -1)])
