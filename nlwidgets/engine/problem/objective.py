"""What the solver minimises: whitened residuals of one curve, on one data set or on many.

Every method takes coefficients (batch, p) and `sets`, the data set that each member is fitted to.
Callers silence NumPy's warnings; a member whose curve is undefined has an infinite value.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nlwidgets.arrays import Array, is_finite, pick
from nlwidgets.engine.error_models.correlations import Structure
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.linalg.normal_equations import CHUNK, DENSE, Form
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.problem.batch import Batch, ProjectedBatch
from nlwidgets.engine.problem.grouped_mean import Mean
from nlwidgets.engine.problem.variable_projection import Projection

#: From coefficients and sets to k values (batch, k) and their gradients (batch, k, p).
Quantity = Callable[[Array, Array], tuple[Array, Array]]
#: A function of the coefficients of one batch.
At = Callable[[Array], Array]
#: The `sets` of a single fit.
ONE_SET = np.zeros(1, dtype=int)
_Measure = Callable[[Batch, Array], Array]


@dataclass(frozen=True)
class Pin:
    """Extra residuals, weight*(target - quantity), that hold a quantity near a target."""

    quantity: Quantity
    target: Array
    weight: Array

    def value(self, theta: Array, sets: Array) -> Array:
        gaps = (pick(self.target, sets) - self.quantity(theta, sets)[0]) * pick(self.weight, sets)
        return np.nan_to_num(np.vecdot(gaps, gaps), nan=np.inf, posinf=np.inf)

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
    #: Of the draws of a search.
    seed: int = 0

    @property
    def form(self) -> Form:
        """A pin may tie any coefficients together, so with one the equations are dense."""
        return self.mean.form if self.pin is None else DENSE

    @property
    def limits(self) -> Limits:
        return self.mean.limits

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @cached_property
    def counts(self) -> Array:
        """The rows that are not padding: per set, or one number for all."""
        if self.root_weights is None:
            return np.array([self.rows])
        return np.count_nonzero(self.root_weights, axis=1)

    @cached_property
    def projected(self) -> Array:
        """A mask of the coefficients that can be solved exactly at every step."""
        return self.mean.linear & (self.family is None and self.pin is None)

    @cached_property
    def magnitude(self) -> Array:
        """Per set, the size of the sums that rounding errors scale with."""
        sizes = self.y if self.family is None else np.sqrt(1 + self.y)
        sizes = sizes if self.root_weights is None else sizes * self.root_weights
        return np.vecdot(sizes, sizes)

    @cached_property
    def flat_value(self) -> Array:
        """Per set, the value of the best constant."""
        count = max(len(self.y), 1 if self.root_weights is None else len(self.root_weights))
        members = Batch(self, np.arange(count))
        return members.value_of(members.level())

    def take_rows(self, rows: slice | Array, mean: Mean | None = None) -> "Objective":
        """`mean` is the mean on those rows, if it is at hand."""

        def cut(values: Array) -> Array:
            return values if values.shape[1] < self.rows else values[:, rows]

        return replace(
            self,
            mean=mean or self.mean.on_rows(rows),
            y=self.y[:, rows],
            variables={name: cut(values) for name, values in self.variables.items()},
            root_weights=None if self.root_weights is None else self.root_weights[:, rows],
        )

    def take_sets(self, sets: Array) -> "Objective":
        return replace(
            self,
            y=self.y[sets],
            variables=self.variables_of(sets),
            root_weights=None if self.root_weights is None else pick(self.root_weights, sets),
            extra=pick(self.extra, sets),
        )

    def variables_of(self, sets: Array) -> dict[str, Array]:
        return {name: pick(values, sets) for name, values in self.variables.items()}

    def fitted(self, theta: Array, sets: Array) -> Array:
        fitted = self.mean.fitted(theta, self.variables_of(sets))
        return np.broadcast_to(fitted, (len(theta), self.rows))

    def whiten(self, columns: Array, sets: Array) -> Array:
        return Batch(self, sets).whiten(columns)

    def stack(self, theta: Array, sets: Array) -> Array:
        """The whitened Jacobian's columns and then the residuals: (columns + 1, batch, rows)."""
        return Batch(self, sets).stack(theta)

    def misfit(self, fitted: Array, sets: Array) -> Array:
        return Batch(self, sets).misfit(fitted)

    @cached_property
    def _slices(self) -> list["Objective"]:
        """Runs of rows that stay in the cache, and whose values and Gram matrices add up."""
        return [self.take_rows(*run) for run in self.mean.runs(self.rows)]

    def _in_slices(self, measure: _Measure, sets: Array, projection: Projection | None) -> At:
        def total(parts: list[Array]) -> Array:
            return (
                self.mean.form.total(parts, self.rows)
                if parts[0].ndim > 1
                else sum(parts[1:], parts[0])
            )

        def measured(at: Array) -> Array:
            if projection is not None:
                parts = [ProjectedBatch(s, sets, projection).linear_gram(at) for s in self._slices]
                projection.solve(at, total(parts))
            return total([measure(Batch(s, sets), at) for s in self._slices])

        return measured

    def _measuring(self, measure: _Measure, theta: Array, sets: Array, free: Array | None) -> At:
        """One of the members' methods, in pieces that stay in the cache."""
        size = max(1, CHUNK // self.rows)
        if len(sets) > size:

            def piece(at: Array, some: slice) -> Array:
                own = None if free is None else free[some]
                return self._measuring(measure, at[some], sets[some], own)(at[some])

            chunks = [slice(first, first + size) for first in range(0, len(sets), size)]
            return lambda at: np.concatenate([piece(at, some) for some in chunks])
        projection = None if free is None else Projection(self.mean, theta, free)
        if self.rows > 2 * CHUNK and self.correlation is None:
            return self._in_slices(measure, sets, projection)
        if projection is None:
            return partial(measure, Batch(self, sets))
        return partial(measure, ProjectedBatch(self, sets, projection))

    def _vetted(self, gram: Array, theta: Array) -> Array:
        """Give an infinite value to members that are undefined or break a condition."""
        sound = self.mean.obeys_conditions(theta) if self.limits.conditions else None
        if not is_finite(gram):
            finite = np.isfinite(gram.reshape(len(gram), -1).sum(axis=1))
            sound = finite if sound is None else sound & finite
        if sound is not None and np.count_nonzero(sound) < len(sound):
            gram[~sound] = 0
            self.form.set_value(gram, np.where(sound, self.form.value(gram), np.inf))
        return gram

    def grams(self, theta: Array, sets: Array, free: Array | None = None) -> At:
        """The Gram matrices of one batch as a function of its coefficients, now at `theta`.

        With `free`, it first overwrites the free linear coefficients with their best values.
        """
        measured, pin = self._measuring(Batch.gram, theta, sets, free), self.pin
        if pin is None:
            return lambda at: self._vetted(measured(at), at)
        dense = self.mean.form.dense
        return lambda at: self._vetted(dense(measured(at)) + pin.gram(at, sets), at)

    def gram(self, theta: Array, sets: Array) -> Array:
        return self.grams(theta, sets)(theta)

    def value(self, theta: Array, sets: Array, free: Array | None = None) -> Array:
        """The sum of squares or the deviance, without the pin. `free` is as for `grams`."""
        free = free if self.mean.linear_names else None
        value = self._measuring(Batch.value, theta, sets, free)(theta)
        sound = np.isfinite(value)
        if self.limits.conditions:
            sound &= self.mean.obeys_conditions(theta)
        return np.where(sound, value, np.inf)
