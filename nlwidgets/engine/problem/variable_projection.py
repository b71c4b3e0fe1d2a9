"""Variable projection: the best linear coefficients, given the others.

For f = offset(a) + X(a) b, they are the solution of X'X b = X'(y - offset), within their bounds
(Golub and Pereyra 1973).
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.small_systems import LEAST_RIDGE
from nlwidgets.engine.lsq.bounds import Box, boxed_step
from nlwidgets.engine.problem.grouped_mean import GroupedMean


class Projection:
    """For one batch. The linear coefficients that are not `free` stay as they are in `theta`."""

    def __init__(self, mean: GroupedMean, theta: Array, free: Array) -> None:
        self._mean = mean
        self._columns, limits, origin = mean.linear_system
        solved = (free & mean.linear if mean.layout.grouped else free).take(self._columns, 1)
        everything = np.count_nonzero(solved) == solved.size
        self._solved = None if everything else solved.astype(float)
        self._origin, self._room = None, None
        if limits.boxed or not everything:
            self._origin = np.where(solved, origin, theta.take(self._columns, 1))
            self._room = Box(limits, len(theta)).room(self._origin) if limits.boxed else None

    def _best(self, gram: Array) -> Array:
        form = self._mean.form
        scale, right = form.scale(gram), form.gradient(gram)
        if self._origin is None:
            return form.solve(gram, right, scale, LEAST_RIDGE)
        scale = scale if self._solved is None else scale * self._solved
        right = right - form.times(gram, self._origin)
        if self._room is None:
            return self._origin + form.solve(gram, right, scale, LEAST_RIDGE)
        return self._origin + boxed_step(form, gram, right, scale, LEAST_RIDGE, self._room)

    def solve(self, theta: Array, gram: Array) -> None:
        """Overwrite them in `theta`, from a Gram matrix formed with all of them at zero."""
        if self._mean.layout.grouped:
            np.copyto(theta, self._best(gram), where=self._mean.linear)
        else:
            theta[:, self._columns] = self._best(gram)
