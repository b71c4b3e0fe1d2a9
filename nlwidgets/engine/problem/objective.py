"""What the solver minimises: whitened residuals of one curve, on one data set or on many.

Every method takes coefficients (batch, p) and `sets`, the data set that each member is fitted to.
Callers silence NumPy's warnings; a member whose curve is undefined has an infinite value.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nlwidgets.arrays import Array, is_finite, pick
from nlwidgets.engine.error_models.correlations import Structure
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.error_models.row_misfit import RowMisfit, Working
from nlwidgets.engine.linalg.normal_equations import CHUNK, Form
from nlwidgets.engine.linalg.small_systems import unit_scale
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.mean.interface import ROUNDING
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.variable_projection import Projection
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.formula.lines import WHICH

#: From coefficients and sets to k values (batch, k) and their gradients (batch, k, p).
Quantity = Callable[[Array, Array], tuple[Array, Array]]
#: A function of the coefficients of one batch.
At = Callable[[Array], Array]
#: The `sets` of a single fit.
ONE_SET = np.zeros(1, dtype=int)
_MOST_KEPT = 60_000
_Measure = Callable[["Batch", Array], Array]


@dataclass(frozen=True)
class Pin:
    """Extra residuals, weight*(target - quantity), that hold a quantity near a target."""

    quantity: Quantity
    target: Array
    weight: Array

    def value(self, theta: Array, sets: Array) -> Array:
        gaps = (pick(self.target, sets) - self.quantity(theta, sets)[0]) * pick(self.weight, sets)
        return np.nan_to_num(np.vecdot(gaps, gaps), nan=np.inf, posinf=np.inf)

    def rows(self, theta: Array, sets: Array) -> Array:
        """Of [J r]: (batch, k, p + 1)."""
        value, slopes = self.quantity(theta, sets)
        rows = np.concatenate([slopes, (pick(self.target, sets) - value)[..., None]], axis=-1)
        return rows * pick(self.weight, sets)[..., None]


@dataclass(frozen=True, eq=False)
class Objective:
    """Arrays have shape (sets, rows), or (1, rows) if all the sets share them."""

    mean: GroupedMean
    y: Array
    variables: Mapping[str, Array]
    root_weights: Array | None = None
    correlation: Structure | None = None
    family: Family | None = None
    #: (sets, 1): the correlation, or the negative binomial's size.
    extra: Array = field(default_factory=lambda: np.ones((1, 1)))
    pin: Pin | None = None
    #: Of a search, as in `FitSpec`.
    seed: int = 0
    effort: int = 1
    row_misfit: RowMisfit | None = None

    @property
    def is_squares(self) -> bool:
        """Whether its value is the sum of squares of whitened y - f."""
        return self.family is None and self.row_misfit is None

    @property
    def form(self) -> Form:
        """A pin may tie any coefficients together, so with one the equations are dense."""
        return self.mean.form if self.pin is None else self.mean.form.unblocked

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
        return self.mean.linear & (self.is_squares and self.pin is None)

    @cached_property
    def magnitude(self) -> Array:
        """Per set, the size of the sums that rounding errors scale with."""
        sizes = self.y if self.family is None else np.sqrt(1 + self.y)
        sizes = sizes if self.row_misfit is None else sizes * self.row_misfit.measured
        sizes = sizes if self.root_weights is None else sizes * self.root_weights
        return np.vecdot(sizes, sizes) * (self.mean.function.precision / ROUNDING) ** 2

    @cached_property
    def flat_value(self) -> Array:
        """Per set, the value of the best constant."""
        count = max(len(self.y), 1 if self.root_weights is None else len(self.root_weights))
        batch = Batch(self, np.arange(count))
        return batch.value_of(batch.level())

    def take_rows(self, rows: slice | Array, mean: GroupedMean | None = None) -> "Objective":
        """`mean` is the mean on those rows, if it is at hand."""

        def cut(values: Array) -> Array:
            return values if values.shape[1] < self.rows else values[:, rows]

        return replace(
            self,
            mean=mean or self.mean.on_rows(rows),
            y=self.y[:, rows],
            variables={name: cut(values) for name, values in self.variables.items()},
            root_weights=None if self.root_weights is None else self.root_weights[:, rows],
            row_misfit=self.row_misfit and self.row_misfit.mapped(lambda marks: marks[:, rows]),
        )

    def within(self, error: float) -> "Objective":
        """With a curve that may err by this much in all, in the units of the whitened residuals."""
        function = self.mean.function
        if function.precision == ROUNDING:
            return self
        size = np.sqrt(self.magnitude.max()) * ROUNDING / function.precision
        return replace(self, mean=replace(self.mean, function=function.to_precision(error / size)))

    def rough(self) -> "Objective":
        """With a curve that need only be good enough to rank trials, and to step from them."""
        if (function := self.mean.function.rough()) is self.mean.function:
            return self
        return replace(self, mean=replace(self.mean, function=function))

    def take_sets(self, sets: Array) -> "Objective":
        return replace(
            self,
            y=self.y[sets],
            variables=self.variables_of(sets),
            root_weights=None if self.root_weights is None else pick(self.root_weights, sets),
            extra=pick(self.extra, sets),
            row_misfit=self.row_misfit and self.row_misfit.mapped(lambda marks: pick(marks, sets)),
        )

    def variables_of(self, sets: Array) -> dict[str, Array]:
        return {name: pick(values, sets) for name, values in self.variables.items()}

    def fitted(self, theta: Array, sets: Array) -> Array:
        fitted = self.mean.fitted(theta, self.variables_of(sets))
        return np.broadcast_to(fitted, (len(theta), self.rows))

    def precise_residuals(self, theta: Array) -> Array:
        """Of one normal fit, whitened; see `GroupedMean.precisely_fitted`."""
        residuals = self.y - self.mean.precisely_fitted(theta[None], self.variables)
        return self.whiten(residuals, ONE_SET)[0]

    def jittered_value(self, theta: Array, sets: Array) -> Array:
        """As `value`, under other rounding errors."""
        pattern = np.random.default_rng(0).choice([-1.0, 1.0], (3, self.rows))
        batch, factors = Batch(self, sets), 1 + np.finfo(float).eps * pattern
        fitted = self.mean.function.jittered(batch.variables, self.mean.values(theta), factors)
        return batch.value_of(fitted, theta)

    def rounding_noise(self, theta: Array, sets: Array) -> Array:
        """How far the value moves with the last few bits of the coefficients."""
        count, size = theta.shape
        pattern = np.sin(np.arange(3.0)[:, None] * np.arange(1, size + 1))
        nudges = 1 + 16 * np.finfo(float).eps * pattern
        values = self.value((theta * nudges[:, None]).reshape(-1, size), np.tile(sets, 3))
        return np.ptp(np.where(np.isfinite(values), values, np.nan).reshape(3, count), axis=0)

    def whiten(self, columns: Array, sets: Array) -> Array:
        return Batch(self, sets).whiten(columns)

    def stack(self, theta: Array, sets: Array) -> Array:
        """The whitened Jacobian's columns and then the residuals: (columns + 1, batch, rows)."""
        return Batch(self, sets).stack(theta)

    def misfit(self, fitted: Array, sets: Array, theta: Array | None = None) -> Array:
        return Batch(self, sets).misfit(fitted, theta)

    @cached_property
    def _slices(self) -> list["Objective"]:
        """Runs of rows that stay in the cache, and whose values and Gram matrices add up."""
        return [self.take_rows(*run) for run in self.mean.runs(self.rows)]

    def _in_slices(self, measure: _Measure, sets: Array, projection: Projection | None) -> At:
        def total(parts: list[Array]) -> Array:
            return (
                self.mean.blocking.total(parts, self.rows)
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
        """A method of `Batch`, in pieces that stay in the cache."""
        size = max(1, CHUNK // self.rows)
        if len(sets) > size:
            chunks = [slice(first, first + size) for first in range(0, len(sets), size)]

            def pieces(at: Array) -> Iterator[At]:
                for some in chunks:
                    yield self._measuring(
                        measure, at[some], sets[some], None if free is None else free[some]
                    )

            # A piece keeps its arrays from step to step, while all of them fit in the cache.
            kept = list(pieces(theta)) if len(sets) * self.rows <= _MOST_KEPT else None
            return lambda at: np.concatenate(
                [piece(at[some]) for piece, some in zip(kept or pieces(at), chunks, strict=True)]
            )
        projection = None if free is None else Projection(self.mean, theta, free)
        if self.rows > 2 * CHUNK and not (self.correlation or self.mean.has_extreme_slopes):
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
            self.form.value(gram)[~sound] = np.inf
        return gram

    def grams(self, theta: Array, sets: Array, free: Array | None = None) -> At:
        """The Gram matrices of one batch as a function of its coefficients, now at `theta`.

        With `free`, it first overwrites the free linear coefficients with their best values.
        """
        measured, pin = self._measuring(Batch.gram, theta, sets, free), self.pin
        if pin is None:
            return lambda at: self._vetted(measured(at), at)
        with_rows = self.mean.form.with_rows
        return lambda at: self._vetted(with_rows(measured(at), pin.rows(at, sets)), at)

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


class Batch:
    """An objective as the members of a batch see it. Member i is fitted to data set `sets[i]`."""

    def __init__(self, objective: "Objective", sets: Array) -> None:
        self.objective, self.mean = objective, objective.mean
        self.shape = (len(sets), objective.rows)
        self.y, self.variables = pick(objective.y, sets), objective.variables_of(sets)
        roots = objective.root_weights
        self.root_weights = None if roots is None else pick(roots, sets)
        self.extra, own = pick(objective.extra, sets), objective.row_misfit
        self.row_misfit = own and own.mapped(lambda marks: pick(marks, sets))
        self._evaluator = self.mean.function.evaluator(self.variables, self.mean.linear_names)

    def whiten(self, columns: Array) -> Array:
        """May overwrite `columns`, whose last two axes are the members and the rows."""
        if self.root_weights is not None:
            columns *= self.root_weights
        if (correlation := self.objective.correlation) is not None:
            return correlation.whiten(columns, self.extra)
        return columns

    def _residuals(self, fitted: Array) -> Array:
        return self.whiten(np.subtract(self.y, fitted, out=np.empty(self.shape)))

    def working(self, fitted: Array, theta: Array | None) -> Working:
        """Under a `RowMisfit`. With no `theta`, the curve is flat."""
        assert self.row_misfit is not None
        fitted = np.broadcast_to(fitted, self.shape)
        if theta is None:
            return self.row_misfit.flat(self.y, fitted)
        curve = self.mean.function, self.variables, self.mean.values(theta)
        return self.row_misfit.working(*curve, self.y, fitted)

    def misfit(self, fitted: Array, theta: Array | None = None) -> Array:
        """Each row's share of the value: its squared whitened residual, or its deviance."""
        if self.row_misfit is not None:
            return self._weighted(self.working(fitted, theta).shares)
        if (family := self.objective.family) is None:
            return np.square(self._residuals(fitted))
        return self._weighted(np.maximum(family.working_deviance(self.y, fitted, self.extra), 0.0))

    def _weighted(self, deviance: Array) -> Array:
        if self.root_weights is not None:
            deviance = deviance * self.root_weights**2
        return np.broadcast_to(deviance, self.shape)

    def value_of(self, fitted: Array, theta: Array | None = None) -> Array:
        if not self.objective.is_squares:
            return self.misfit(fitted, theta).sum(axis=1)
        residuals = self._residuals(fitted)
        return np.vecdot(residuals, residuals)

    def level(self) -> Array:
        """(batch, 1): the constant that fits best; or (batch, rows), with one for each response."""
        which = self.variables.get(WHICH)
        if self.row_misfit is not None:
            cell = np.arange(self.shape[0])[:, None]
            cell = cell if which is None else (cell * (which.max() + 1) + which).astype(int)
            return self.row_misfit.levels(self.y, self._weighted(np.ones(1)), cell)
        if which is not None:
            residuals, found = self._residuals(np.zeros(1)), np.zeros(self.shape)
            for own in (which == at for at in np.unique(which)):
                ones = self.whiten(own * np.ones(self.shape))
                weight = np.vecdot(ones, ones)
                found += own * (np.vecdot(ones, residuals) / np.where(weight, weight, 1))[:, None]
            return found
        if self.root_weights is None and self.objective.correlation is None:
            return np.add.reduce(self.y, 1, keepdims=True) / self.shape[1]
        ones = self.whiten(np.ones(self.shape))
        return (np.vecdot(ones, self._residuals(np.zeros(1))) / np.vecdot(ones, ones))[:, None]

    def _curve(self, theta: Array, with_slopes: bool = True) -> list[Array]:
        """The slope for each parameter, then the value."""
        values = self.mean.values(theta)
        return (
            self._evaluator.derivatives(values) if with_slopes else [self._evaluator.value(values)]
        )

    def value(self, theta: Array) -> Array:
        return self.value_of(self._curve(theta, with_slopes=False)[-1], theta)

    def _stack(self, curve: list[Array]) -> Array:
        stack, fitted = np.empty((self.mean.width + 1, *self.shape)), curve[-1]
        self.mean.fill(stack, curve)
        np.subtract(self.y, fitted, out=stack[-1])
        if (family := self.objective.family) is not None:
            stack *= unit_scale(family.working_variance(self.y, fitted, self.extra))
        if self.objective.correlation is not None:
            limit_slopes(stack[:-1])
        return self.whiten(stack)

    def _working_stack(self, theta: Array, row_misfit: RowMisfit) -> tuple[Array, Array]:
        """With the value, which is not its last column's sum of squares."""
        *slopes, fitted = self._curve(theta, with_slopes=not row_misfit.moves_x)
        working, stack = self.working(fitted, theta), np.empty((self.mean.width + 1, *self.shape))
        if row_misfit.moves_x:
            curve = self.mean.function, self.variables, self.mean.values(theta)
            slopes = row_misfit.slopes(*curve, working)
        self.mean.fill(stack, slopes)
        stack[:-1] *= working.factor
        stack[-1] = working.residuals
        return self.whiten(stack), self._weighted(working.shares).sum(axis=1)

    def stack(self, theta: Array) -> Array:
        if self.row_misfit is None:
            stack = self._stack(self._curve(theta))
        else:
            stack = self._working_stack(theta, self.row_misfit)[0]
        limit_slopes(stack[:-1])
        return stack

    def _finite_gram(self, stack: Array) -> Array:
        if is_finite(gram := self.mean.form.gram(stack)):
            return gram
        limit_slopes(stack[:-1])
        return self.mean.form.gram(stack)

    def gram(self, theta: Array) -> Array:
        if self.row_misfit is not None:
            stack, value = self._working_stack(theta, self.row_misfit)
            self.mean.form.value(gram := self._finite_gram(stack))[:] = value
            return gram
        curve = self._curve(theta)
        gram = self._finite_gram(self._stack(curve))
        if self.objective.family is not None:
            self.mean.form.value(gram)[:] = self.value_of(curve[-1])
        return gram


class ProjectedBatch(Batch):
    """Solves for the linear coefficients, in place, wherever it is evaluated."""

    def __init__(self, objective: "Objective", sets: Array, projection: Projection) -> None:
        super().__init__(objective, sets)
        self._projection = projection

    def linear_gram(self, theta: Array) -> Array:
        """Of the linear coefficients' equations, formed with all of them at zero."""
        mean = self.mean
        *columns, offset = self._evaluator.linear_terms(mean.values(theta))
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

    def _curve(self, theta: Array, with_slopes: bool = True) -> list[Array]:
        self._projection.solve(theta, self.linear_gram(theta))
        return self._evaluator.completed(self.mean.values(theta), with_slopes)
