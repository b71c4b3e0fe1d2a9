"""Batches of curves from a Python function, in as few calls as it allows.

Two things are found out when they are first needed, by trying. If it treats each x on its own, it
is given only the points that are wanted. If it also takes arrays of parameters, as NumPy's
functions do, a whole batch is one call.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from time import monotonic
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.called.series import Grouping, Series
from nlwidgets.errors import InputError
from nlwidgets.library.calling import Attempt, PythonFunction
from nlwidgets.library.supervision import Supervised
from nlwidgets.progress import checkpoint

#: A call that takes this many times as long as the first, and at least so many seconds, is given
#: up. The few calls near an optimum get ten times that.
_SLOWEST, _LEAST_PATIENCE = 30, 0.06
#: With fewer calls to make, it does not pay to find out whether one would do.
_FEW_CALLS = 16
_MOST_TRIED_ROWS = 500
#: After so many seconds without a call, the user's own code may have run.
_PAUSE = 0.002


def _are_same(curves: Array, others: Array) -> bool:
    size = np.fmax.reduce(
        np.abs(curves), axis=-1, keepdims=True, where=np.isfinite(curves), initial=0
    )
    is_same = (np.abs(curves - others) <= 1e-12 * size) | ~(
        np.isfinite(curves) | np.isfinite(others)
    )
    return bool(is_same.all())


class Caller:
    def __init__(self, function: PythonFunction, grouping: Grouping, first: Attempt) -> None:
        self.function, self.grouping, self.form = function, grouping, first.form
        self.seconds = first.seconds
        #: Fixed parameters that it takes only as whole numbers.
        self.whole = [at for at, value in enumerate(first.values) if isinstance(value, int)]
        #: Values at which it draws a curve, on which its habits are tried.
        self.example = np.array(first.values, dtype=float)
        #: Parameters and predictors, with the curve that they gave.
        self.witness = self.example, grouping.longest.xs, first.curve
        self.last_used = monotonic()

    def check_is_unchanged(self, at_once: bool = False) -> None:
        """Intervals are computed when they are asked for, by when a global may have moved on."""
        if at_once or not 0 <= monotonic() - self.last_used < max(_PAUSE, 5 * self.seconds):
            theta, xs, then = self.witness
            gaps = np.abs(self.one_by_one(theta[None], xs)[0] - then)
            if (gaps > 1e-4 * np.nanmax(np.abs(then))).any():
                self.last_used = -np.inf
                raise InputError(
                    f"{self.function.label} gives other values than it did, so a variable that it "
                    "uses may have changed. Put that back, or begin again with the function as "
                    "it is now. If it draws random numbers, seed them inside it."
                )

    def _values(self, theta: Array) -> list[Any]:
        values = list(theta)
        for at in self.whole:
            values[at] = int(np.ravel(values[at])[0])
        return values

    def _supervised(self, points: int, count: int) -> Supervised:
        usual = self.seconds * max(points / len(self.grouping.longest.rows), 1)
        return Supervised(max(_SLOWEST * usual, _LEAST_PATIENCE) * (10 if count < 3 else 1))

    def one_by_one(self, theta: Array, xs: Sequence[Array]) -> Array:
        """(count, points). Values at which it raises are outside its domain."""
        curves, curve = np.full((len(theta), len(xs[0])), np.nan), self.function.curve
        with self._supervised(len(xs[0]), len(theta)) as block:
            for at in np.nonzero(np.isfinite(theta).all(axis=1))[0].tolist():
                checkpoint()
                try:
                    curves[at] = block.run(curve, self.form, xs, self._values(theta[at]))
                except Exception:
                    continue
        return curves

    def failure(self, theta: Array, xs: Sequence[Array]) -> Exception | None:
        with self._supervised(len(xs[0]), 1) as block:
            try:
                block.run(self.function.curve, self.form, xs, self._values(theta))
            except Exception as error:
                return error
        return None

    def at_once(self, theta: Array, xs: Sequence[Array]) -> Array | None:
        """For parameters (count, 1 or points, p) and predictors (points,) or (count, points)."""
        values = self._values(theta.transpose(2, 0, 1).copy())
        with self._supervised(len(theta) * xs[0].shape[-1], 1) as block, suppress(Exception):
            return np.array(block.run(self.function.curve, "arrays", xs, values))
        return None

    def doubt_habits(self) -> None:
        """On a flat curve, or with a narrow kernel, any function seems to treat each x alone."""
        if vars(self).get("is_pointwise"):
            for name in ("is_pointwise", "broadcasts", "reads_rows"):
                vars(self).pop(name, None)

    @property
    def _examples(self) -> Array:
        """A narrow kernel may mix no rows, and a wide one all."""
        theta = self.example * np.array([[1.0], [1.13], [3.7]])
        theta[:, self.whole] = self.example[self.whole]
        return theta

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether a shuffled part of the rows, without their ends, gets the values that it had."""
        if self.form == "rows":
            return True
        xs, theta = self.grouping.longest.xs, self._examples[::2]
        inner = np.argsort(xs[0], kind="stable")[1:-1]
        part = inner[:: max(2, len(inner) // _MOST_TRIED_ROWS)]
        part = np.concatenate([part[1::2][::-1], part[::2]]) if len(part) else np.zeros(1, int)
        whole = self.one_by_one(theta, xs)[:, part]
        return _are_same(whole, self.one_by_one(theta, [x[part] for x in xs]))

    @cached_property
    def broadcasts(self) -> bool:
        if self.form != "arrays":
            return False
        theta, xs = self._examples, self.grouping.longest.xs
        xs = [x[:: 1 + len(x) // _MOST_TRIED_ROWS] for x in xs]
        found = self.at_once(theta[:, None], xs)
        if found is None or not self.is_pointwise or not np.isfinite(found).any():
            return False
        # Each point in turn takes the parameters of another example.
        turns = (np.arange(3)[:, None] + np.arange(len(xs[0]))) % 3
        mixed = self.at_once(theta[turns], [np.tile(x, (3, 1)) for x in xs])
        return (
            mixed is not None
            and _are_same(expected := self.one_by_one(theta, xs), found)
            and _are_same(np.take_along_axis(expected, turns, 0), mixed)
        )

    @cached_property
    def reads_rows(self) -> bool:
        """Whether it must be told which row each point is."""
        return self.grouping.is_ambiguous and not self.is_pointwise

    @cached_property
    def _takes_more_points(self) -> bool:
        series, on_grid = self.grouping.longest, partial(self.one_by_one, self.example[None])
        return len(series.xs) == 1 and series.takes_more_points(on_grid)

    def _pointwise(self, xs: Sequence[Array], theta: Array) -> Array:
        curves = self.one_by_one(theta, xs)
        if (failed := np.isnan(curves).all(axis=1)).any():
            # One x that it refuses, such as one beyond a table that it interpolates, loses all.
            own = zip(xs, self.grouping.longest.xs, strict=True)
            inside = np.all([(x >= grid.min()) & (x <= grid.max()) for x, grid in own], axis=0)
            if inside.any() and not inside.all():
                found = self.one_by_one(theta[failed], [x[inside] for x in xs])
                curves[np.ix_(failed, inside)] = found
        return curves

    def reader(self, xs: Sequence[Array], rows: Array | None) -> Callable[[Array], Array]:
        """From parameters (count, p) to the curves at these points, which are of one series."""
        series: Series = self.grouping.longest
        if rows is not None and rows[0] >= 0:
            series = self.grouping.series(self.grouping.codes[rows[0]])
        is_all = all(np.array_equal(own, x) for own, x in zip(series.xs, xs, strict=True))
        if is_all and (rows is None or np.array_equal(rows, series.rows)):
            return partial(self.one_by_one, xs=xs)
        is_most = 2 * len(xs[0]) > len(series.rows) and self.form != "rows"
        at = series.places(xs, rows)
        is_among = bool((at >= 0).all())
        if not (is_among and is_most and not self.grouping.is_ambiguous) and self.is_pointwise:
            return partial(self._pointwise, xs)
        if is_among:
            return lambda theta: self.one_by_one(theta, series.xs)[:, at]
        more = self._takes_more_points
        return lambda theta: series.elsewhere(partial(self.one_by_one, theta), xs, more)


class Request:
    """The curves at some points. Predictors and rows are (1 or members, points).

    A parameter that is larger in size than its `reach` gives no curve, and costs no call.
    """

    def __init__(
        self, caller: Caller, xs: Sequence[Array], rows: Array | None, reach: Array | None = None
    ) -> None:
        self._caller, self._xs, self._rows, self._reach = caller, xs, rows, reach
        self._is_shared = len(xs[0]) == 1
        self._readers: dict[tuple[int, bytes], Callable[[Array], Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_readers": {}}

    def _blocks(self, member: int, theta: Array) -> list[Array]:
        """The points that have the same parameters and series, and so can share a call."""
        labels = np.zeros(self._xs[0].shape[1], dtype=np.uint64)
        if theta.shape[1] > 1:
            bits = np.ascontiguousarray(theta).view(np.uint64)
            mixers = np.random.default_rng(0).integers(2**63, size=bits[:, :1].shape, dtype="u8")
            labels += ((bits ^ (bits >> np.uint64(29))) * (2 * mixers + 1)).sum(axis=(0, 2))
        if self._rows is not None:
            rows = self._rows[member]
            labels += np.where(rows < 0, 0, self._caller.grouping.codes[rows] + 1).astype("u8")
        order = np.argsort(labels, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)

    def _reader(self, member: int, block: Array | None) -> Callable[[Array], Array]:
        if (key := (member, b"" if block is None else block.tobytes())) not in self._readers:
            at = member if block is None else (member, block)
            rows = None if self._rows is None else self._rows[at]
            self._readers[key] = self._caller.reader([x[at] for x in self._xs], rows)
        return self._readers[key]

    def _of_member(self, member: int, theta: Array) -> Array:
        is_one_series = self._rows is None or self._caller.grouping.count == 1
        if theta.shape[1] == 1 and is_one_series:
            return self._reader(member, None)(theta[:, 0])
        curves = np.empty((len(theta), self._xs[0].shape[1]))
        for block in self._blocks(member, theta):
            own = theta[:, 0 if theta.shape[1] == 1 else block[0]]
            curves[:, block] = self._reader(member, block)(own)
        return curves

    def __call__(self, theta: Array, members: Array) -> Array:
        """As `differences.Curves`."""
        self._caller.check_is_unchanged()
        curves = self._computed(theta, members)
        self._caller.last_used = monotonic()
        return curves

    def _computed(self, theta: Array, members: Array) -> Array:
        caller = self._caller
        if not len(theta):
            return np.empty((0, self._xs[0].shape[1]))
        if self._reach is not None:
            theta = np.where(np.abs(theta) > self._reach, np.nan, theta)
        is_known = "broadcasts" in vars(caller)
        if (theta[..., 0].size >= (2 if is_known else _FEW_CALLS)) and caller.broadcasts:
            xs = [x[0] if self._is_shared else x[members] for x in self._xs]
            if (curves := caller.at_once(theta, xs)) is not None:
                return curves
        if self._is_shared:
            return self._of_member(0, theta)
        curves = np.empty((len(theta), self._xs[0].shape[1]))
        for member in np.unique(members):
            own = members == member
            curves[own] = self._of_member(member, theta[own])
        return curves
