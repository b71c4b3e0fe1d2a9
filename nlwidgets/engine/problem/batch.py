"""The arithmetic of one batch: residuals, Jacobians and Gram matrices on each member's own data.

With few rows a NumPy call costs more than its arithmetic, and three times more if it broadcasts.
So whatever does not depend on the coefficients is laid out here once, in the shape of the batch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from nlwidgets.arrays import Array, is_finite, pick
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.problem.variable_projection import Projection
from nlwidgets.formula.derive import limit_slopes

if TYPE_CHECKING:
    from nlwidgets.engine.problem.objective import Objective

#: With more rows than this, broadcasting costs nothing.
_SHORT = 2_000
# glibc keeps as much free memory as twice the largest block that it has seen freed. Until then it
# hands each chunk's temporaries back to the system, and a quarter of a batch's time is page faults.
np.empty(1 << 19)


class Batch:
    """An objective as the members of a batch see it. Member i is fitted to data set `sets[i]`."""

    def __init__(self, objective: Objective, sets: Array) -> None:
        self.objective, self.mean = objective, objective.mean
        self.shape = (len(sets), objective.rows)
        short = objective.rows <= _SHORT
        self._spread = objective.rows if short and not self.mean.layout.grouped else 0

        def laid_out(array: Array) -> Array:
            # Clipping gives every member the one row of an array that all the sets share.
            return array.take(sets, 0, mode="clip") if short else pick(array, sets)

        self.y = laid_out(objective.y)
        self.variables = {name: laid_out(values) for name, values in objective.variables.items()}
        roots = objective.root_weights
        self.root_weights = None if roots is None else laid_out(roots)
        self.extra = pick(objective.extra, sets)
        self._registers: list[Array] = []

    def whiten(self, columns: Array) -> Array:
        """May overwrite `columns`, whose last two axes are the members and the rows."""
        if self.root_weights is not None:
            columns *= self.root_weights
        if (correlation := self.objective.correlation) is not None:
            return correlation.whiten(columns, self.extra)
        return columns

    def _residuals(self, fitted: Array) -> Array:
        return self.whiten(np.subtract(self.y, fitted, out=np.empty(self.shape)))

    def misfit(self, fitted: Array) -> Array:
        """Each row's share of the value: its squared whitened residual, or its deviance."""
        if (family := self.objective.family) is None:
            return np.square(self._residuals(fitted))
        deviance = np.maximum(family.working_deviance(self.y, fitted, self.extra), 0.0)
        if self.root_weights is not None:
            deviance = deviance * self.root_weights**2
        return np.broadcast_to(deviance, self.shape)

    def value_of(self, fitted: Array) -> Array:
        if self.objective.family is not None:
            return self.misfit(fitted).sum(axis=1)
        residuals = self._residuals(fitted)
        return np.vecdot(residuals, residuals)

    def level(self) -> Array:
        """(batch, 1): the constant that fits best."""
        if self.root_weights is None and self.objective.correlation is None:
            return np.add.reduce(self.y, 1, keepdims=True) / self.shape[1]
        ones = self.whiten(np.ones(self.shape))
        return (np.vecdot(ones, self._residuals(np.zeros(1))) / np.vecdot(ones, ones))[:, None]

    def _fitted(self, theta: Array) -> Array:
        return self.mean.fitted(theta, self.variables, self._spread)

    def value(self, theta: Array) -> Array:
        return self.value_of(self._fitted(theta))

    def _curve(self, theta: Array) -> list[Array]:
        """The derivative for each parameter, then the value."""
        program = self.mean.slope_program
        self._registers = self._registers or program.load(self.variables, self._spread)
        return program.run(self._registers, self.mean.values(theta))

    def _stack(self, curve: list[Array], precision: np.dtype) -> Array:
        stack, fitted = np.empty((self.mean.width + 1, *self.shape), precision), curve[-1]
        self.mean.fill(stack, curve)
        np.subtract(self.y, fitted, out=stack[-1])
        if (family := self.objective.family) is not None:
            fitted = fitted.astype(precision, copy=False)
            stack *= unit_scale(family.working_variance(self.y, fitted, self.extra))
        if self.objective.correlation is not None:
            limit_slopes(stack[:-1])
        return self.whiten(stack)

    def stack(self, theta: Array) -> Array:
        stack = self._stack(self._curve(theta), theta.dtype)
        limit_slopes(stack[:-1])
        return stack

    def _finite_gram(self, stack: Array) -> Array:
        form, stack = self.mean.form, stack.astype(np.longdouble) if self.objective.wide else stack
        gram = form.gram(stack)
        if is_finite(gram):
            return gram
        limit_slopes(stack[:-1])
        return form.gram(stack)

    def gram(self, theta: Array) -> Array:
        curve = self._curve(theta)
        gram = self._finite_gram(self._stack(curve, theta.dtype))
        if self.objective.family is not None:
            deviance = self.value_of(curve[-1].astype(theta.dtype, copy=False))
            self.mean.form.set_value(gram, deviance)
        return gram


class ProjectedBatch(Batch):
    """Solves for the linear coefficients, in place, wherever it is evaluated."""

    def __init__(self, objective: Objective, sets: Array, projection: Projection) -> None:
        super().__init__(objective, sets)
        self._projection, self._program = projection, self.mean.staged_program
        self._registers = self._program.load(self.variables, self._spread)

    def linear_gram(self, theta: Array) -> Array:
        """Of the linear coefficients' equations, formed with all of them at zero."""
        mean = self.mean
        *columns, offset = self._program.run(self._registers, mean.values(theta))
        if mean.layout.grouped:
            by_name = dict(zip(mean.linear_names, columns, strict=True))
            stack = np.empty((mean.width + 1, *self.shape))
            mean.fill(stack, [by_name.get(name, np.zeros(1)) for name in mean.names])
        else:
            stack = np.empty((len(columns) + 1, *self.shape))
            for at, column in enumerate(columns):
                stack[at] = column
        np.subtract(self.y, offset, out=stack[-1])
        if (family := self.objective.family) is not None:
            weights = 1.0 if self.root_weights is None else self.root_weights**2
            rough = family.rough_mean(self.y, np.asarray(weights))
            stack *= unit_scale(family.variance(rough, self.extra))
        return self._finite_gram(self.whiten(stack))

    def _fitted(self, theta: Array) -> Array:
        self._projection.solve(theta, self.linear_gram(theta))
        return self._program.run(self._registers, self.mean.values(theta), 1)[0]

    def _curve(self, theta: Array) -> list[Array]:
        fitted = self._fitted(theta)
        return [*self._program.run(self._registers, {}, 2), fitted]
