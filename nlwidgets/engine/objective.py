"""What the solver minimises: whitened residuals of one curve, on one data set or on many.

Every method takes coefficients (batch, p) and `sets`, the data set that each member is fitted to.
Callers silence NumPy's warnings; a member whose curve is undefined has an infinite value.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.correlation import Structure
from nlwidgets.engine.families import Family
from nlwidgets.engine.limits import Limits
from nlwidgets.engine.mean import Mean, staged_program
from nlwidgets.engine.normal_equations import (
    DENSE,
    LEAST_RIDGE,
    Form,
    boxed_step,
    room_to_move,
    unit_scale,
)
from nlwidgets.formula.derive import limit_slopes

#: Elements per temporary array. Larger ones leave the cache, and the allocator's fast path.
CHUNK = 12_000

#: From coefficients and sets to k values (batch, k) and their gradients (batch, k, p).
Quantity = Callable[[Array, Array], tuple[Array, Array]]


def _is_finite(array: Array) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def pick(array: Array, sets: Array) -> Array:
    """Each member's row of an array that has a row per data set, or one for all."""
    return array if len(array) == 1 else array.take(sets, axis=0)


@dataclass(frozen=True)
class Pin:
    """Extra residuals, weight*(target - quantity), that hold a quantity near a target."""

    quantity: Quantity
    target: Array
    weight: Array

    def gram(self, theta: Array, sets: Array) -> Array:
        value, slopes = self.quantity(theta, sets)
        rows = np.concatenate([slopes, (pick(self.target, sets) - value)[..., None]], axis=-1)
        rows *= pick(self.weight, sets)[..., None]
        return rows.swapaxes(1, 2) @ rows


@dataclass(frozen=True, eq=False)
class Objective:
    """Arrays have shape (sets, rows), or (1, rows) if all the sets share them."""

    mean: Mean
    y: Array
    variables: Mapping[str, Array]
    root_weights: Array | None = None
    correlation: Structure | None = None
    family: Family | None = None
    #: (sets, 1): the correlation, or the negative binomial's size.
    extra: Array = field(default_factory=lambda: np.ones((1, 1)))
    pin: Pin | None = None
    #: Sum the Gram matrices in extended range: the square of exp(0.2*year) overflows a double.
    wide: bool = False

    @property
    def form(self) -> Form:
        return self.mean.form

    @property
    def limits(self) -> Limits:
        return self.mean.limits

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @cached_property
    def projected(self) -> Array:
        """A mask of the coefficients that can be solved exactly at every step."""
        return self.mean.linear & (self.family is None and self.pin is None)

    @cached_property
    def magnitude(self) -> Array:
        """Per set, the size of the sums that rounding errors scale with."""
        weights = 1.0 if self.root_weights is None else self.root_weights**2
        return np.sum(weights * (self.y * self.y if self.family is None else 1 + self.y), axis=1)

    def take_rows(self, rows: slice | Array) -> "Objective":
        return replace(
            self,
            mean=self.mean.on_rows(rows),
            y=self.y[:, rows],
            variables={name: values[:, rows] for name, values in self.variables.items()},
            root_weights=None if self.root_weights is None else self.root_weights[:, rows],
        )

    def variables_of(self, sets: Array) -> dict[str, Array]:
        return {name: pick(values, sets) for name, values in self.variables.items()}

    def fitted(self, theta: Array, sets: Array) -> Array:
        fitted = self.mean.fitted(theta, self.variables_of(sets))
        return np.broadcast_to(fitted, (len(theta), self.rows))

    def whiten(self, columns: Array, sets: Array) -> Array:
        """May overwrite `columns`, whose last two axes are the members and the rows."""
        if self.root_weights is not None:
            columns *= pick(self.root_weights, sets)
        if self.correlation is not None:
            return self.correlation.whiten(columns, pick(self.extra, sets))
        return columns

    def _stack(self, slopes: list[Array], fitted: Array, sets: Array) -> Array:
        stack = np.empty((self.mean.width + 1, len(sets), self.rows), dtype=fitted.dtype)
        self.mean.fill(stack, slopes)
        np.subtract(pick(self.y, sets), fitted, out=stack[-1])
        if self.family is not None:
            variance = self.family.working_variance(
                pick(self.y, sets), fitted, pick(self.extra, sets)
            )
            stack *= unit_scale(variance)
        if self.correlation is not None:
            limit_slopes(stack[:-1])
        return self.whiten(stack, sets)

    def stack(self, theta: Array, sets: Array) -> Array:
        """The whitened Jacobian's columns and then the residuals: (columns + 1, batch, rows)."""
        *slopes, fitted = self.mean.slopes(theta, self.variables_of(sets))
        stack = self._stack(slopes, fitted, sets)
        limit_slopes(stack[:-1])
        return stack

    def misfit(self, fitted: Array, sets: Array) -> Array:
        """Each row's share of the value: its squared whitened residual, or its deviance."""
        y = pick(self.y, sets)
        if self.family is None:
            residuals = np.subtract(y, fitted, out=np.empty((len(sets), self.rows)))
            return np.square(self.whiten(residuals, sets))
        deviance = np.maximum(self.family.working_deviance(y, fitted, pick(self.extra, sets)), 0.0)
        if self.root_weights is not None:
            deviance = deviance * pick(self.root_weights, sets) ** 2
        return np.broadcast_to(deviance, (len(sets), self.rows))

    def _finite_gram(self, form: Form, stack: Array) -> Array:
        stack = stack.astype(np.longdouble) if self.wide else stack
        gram = form.gram(stack)
        if not _is_finite(gram):
            limit_slopes(stack[:-1])
            return form.gram(stack)
        return gram

    def _gram_of(self, slopes: list[Array], fitted: Array, sets: Array) -> Array:
        gram = self._finite_gram(self.form, self._stack(slopes, fitted, sets))
        if self.family is not None:
            self.form.set_value(gram, self.misfit(fitted, sets).sum(axis=1))
        return gram

    @cached_property
    def _slices(self) -> list["Objective"]:
        """Runs of rows whose Gram matrices add up to the whole."""
        if self.rows <= CHUNK or self.correlation is not None or self.mean.blocks:
            return []
        return [self.take_rows(slice(at, at + CHUNK)) for at in range(0, self.rows, CHUNK)]

    def _in_chunks(self, compute: Callable[..., Array], theta: Array, *more: Any) -> Array:
        if len(theta) == 1 or len(theta) * self.rows <= CHUNK:
            return compute(theta, *more)
        size = max(1, CHUNK // self.rows)
        chunks = (slice(at, at + size) for at in range(0, len(theta), size))
        return np.concatenate([compute(theta[c], *(array[c] for array in more)) for c in chunks])

    def _gram(self, theta: Array, sets: Array) -> Array:
        if self._slices:
            return np.sum([part._gram(theta, sets) for part in self._slices], axis=0)
        *slopes, fitted = self.mean.slopes(theta, self.variables_of(sets))
        return self._gram_of(slopes, fitted, sets)

    def _vetted(self, gram: Array, theta: Array) -> Array:
        """Give an infinite value to members that are undefined or break a condition."""
        if self.limits.conditions or not _is_finite(gram):
            sound = np.isfinite(gram.reshape(len(gram), -1).sum(axis=1))
            if self.limits.conditions:
                sound &= self.mean.obeys_conditions(theta)
            gram[~sound] = 0
            self.form.set_value(gram, np.where(sound, self.form.value(gram), np.inf))
        return gram

    def gram(self, theta: Array, sets: Array) -> Array:
        gram = self._in_chunks(self._gram, theta, sets)
        if self.pin is not None:
            gram += self.pin.gram(theta, sets)
        return self._vetted(gram, theta)

    def _value(self, theta: Array, sets: Array) -> Array:
        if self._slices:
            return np.sum([part._value(theta, sets) for part in self._slices], axis=0)
        return self.misfit(self.mean.fitted(theta, self.variables_of(sets)), sets).sum(axis=1)

    def _vetted_value(self, value: Array, theta: Array) -> Array:
        sound = np.isfinite(value)
        if self.limits.conditions:
            sound &= self.mean.obeys_conditions(theta)
        return np.where(sound, value, np.inf)

    def value(self, theta: Array, sets: Array) -> Array:
        """The sum of squares or the deviance, without the pin."""
        return self._vetted_value(self._in_chunks(self._value, theta, sets), theta)

    def _project(self, theta: Array, sets: Array, free: Array) -> Callable[[int], list[Array]]:
        """Solve the linear coefficients in place. Returns a way to run the later stages."""
        mean, linear = self.mean, self.mean.linear
        staged = staged_program(mean.tree, mean.names, mean.linear_names)
        registers = staged.load(self.variables_of(sets))
        *columns, offset = staged.run(registers, mean.values(theta))
        if mean.layout.grouped:
            by_name = dict(zip(mean.linear_names, columns, strict=True))
            stack = np.empty((mean.width + 1, len(theta), self.rows))
            mean.fill(stack, [by_name.get(name, np.zeros(1)) for name in mean.names])
            form, chosen = self.form, np.ones_like(linear)
        else:
            stack = np.empty((len(columns) + 1, len(theta), self.rows))
            for at, column in enumerate(columns):
                stack[at] = column
            form, chosen = DENSE, linear
        y = pick(self.y, sets)
        np.subtract(y, offset, out=stack[-1])
        if self.family is not None:
            weights = 1.0 if self.root_weights is None else pick(self.root_weights, sets) ** 2
            rough = self.family.rough_mean(y, np.asarray(weights))
            stack *= unit_scale(self.family.variance(rough, pick(self.extra, sets)))
        gram = self._finite_gram(form, self.whiten(stack, sets))
        solved = (free & linear)[:, chosen]
        theta[:, chosen] = _least_squares(form, gram, theta[:, chosen], solved, self._box(chosen))
        values = mean.values(theta)
        return lambda stage: staged.run(registers, values, stage)

    def _box(self, chosen: Array) -> Limits | None:
        return self.limits.select(chosen) if self._linear_are_boxed else None

    @cached_property
    def _linear_are_boxed(self) -> bool:
        return self.limits.select(self.mean.linear).boxed

    def project_value(self, theta: Array, sets: Array, free: Array) -> Array:
        """Overwrite the free linear coefficients with their best values, and return the value."""
        if not self.mean.linear_names:
            return self.value(theta, sets)

        def value(theta: Array, sets: Array, free: Array) -> Array:
            return self.misfit(self._project(theta, sets, free)(1)[0], sets).sum(axis=1)

        return self._vetted_value(self._in_chunks(value, theta, sets, free), theta)

    def project_gram(self, theta: Array, sets: Array, free: Array) -> Array:
        """As `project_value`, but return the Gram matrix."""

        def gram(theta: Array, sets: Array, free: Array) -> Array:
            run = self._project(theta, sets, free)
            (fitted,) = run(1)
            return self._gram_of(run(2), fitted, sets)

        return self._vetted(self._in_chunks(gram, theta, sets, free), theta)


def _least_squares(form: Form, gram: Array, now: Array, free: Array, box: Limits | None) -> Array:
    """The best values of the free coefficients, for a Gram matrix formed with all at zero."""
    scale, right = unit_scale(form.diagonal(gram)) * free, form.gradient(gram)
    if box is None and free.all():
        return form.solve(gram, right, scale, LEAST_RIDGE)
    origin = np.where(free, 0.0 if box is None else box.inside(np.zeros(now.shape)), now)
    right = right - form.times(gram, origin)
    if box is None:
        return origin + form.solve(gram, right, scale, LEAST_RIDGE)
    return origin + boxed_step(form, gram, right, scale, LEAST_RIDGE, room_to_move(box, origin))
