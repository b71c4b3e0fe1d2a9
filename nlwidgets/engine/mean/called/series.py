"""The rows that a function is given together: all those of one group, in the table's order.

A convolution, a running sum or an ODE solver gives each row a value that depends on the others. So
it is always computed on a whole series, and any other x is reached from there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.rows import Rows

#: From predictors to the curves (count, points) of some parameter values.
OnGrid = Callable[[Sequence[Array]], Array]

#: How far more points may move a series' values, as a share of their range: for the curve between
#: its points to be asked of the function, and for the curve beyond them to be known at all.
_UNMOVED, _BARELY_MOVED = 1e-6, 1e-3
_LONGEST_EXTENSION = 20


def _keys(xs: Sequence[Array]) -> Array:
    """Something to sort by that is equal only where all the predictors are."""
    if len(xs) == 1:
        return xs[0]
    return np.ascontiguousarray(np.stack(xs, axis=1) + 0.0).view(f"V{8 * len(xs)}")[:, 0]


def _agree(curves: Array, others: Array, share: float) -> Array:
    gaps = np.fmax.reduce(np.abs(curves - others), axis=1)
    ranges = np.fmax.reduce(curves, axis=1) - np.fmin.reduce(curves, axis=1)
    return gaps <= share * ranges + 1e-12 * np.fmax.reduce(np.abs(curves), axis=1)


@dataclass(frozen=True, eq=False)
class Series:
    #: Positions in the table, rising.
    rows: Array
    xs: Sequence[Array]

    @cached_property
    def _distinct(self) -> tuple[Array, Array, Array]:
        return np.unique(_keys(self.xs), return_index=True, return_inverse=True)

    @cached_property
    def has_repeats(self) -> bool:
        is_rising = (self.xs[0][1:] > self.xs[0][:-1]).all()
        return not is_rising and len(self._distinct[0]) < len(self.rows)

    def places(self, xs: Sequence[Array], rows: Array | None) -> Array:
        """Where each point stands in the series, or -1. Without its row, its x must tell."""
        if rows is not None:
            at = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
            if all(np.array_equal(own[at], x) for own, x in zip(self.xs, xs, strict=True)):
                return at
        keys, firsts, _ = self._distinct
        at = np.searchsorted(keys, wanted := _keys(xs)).clip(max=len(keys) - 1)
        return np.where((keys[at] == wanted) & ~self.has_repeats, firsts[at], -1)

    def _with(self, on_grid: OnGrid, more: Array) -> tuple[Array, Array]:
        """Computed with further x among its own: the values at its own, and at those."""
        (x,) = self.xs
        merged = np.union1d(x, more)
        way = -1 if x[0] > x[-1] else 1
        curves = on_grid([merged[::way]])[:, ::way]
        return curves[:, np.searchsorted(merged, x)], curves[:, np.searchsorted(merged, more)]

    def takes_more_points(self, on_grid: OnGrid) -> bool:
        """Whether points between its own change nothing, as for an ODE solver."""
        x = self._distinct[0]
        between = x[:-1] + np.diff(x) * (0.3 + 0.4 * (np.arange(len(x) - 1) % 2))
        return bool(_agree(on_grid(self.xs), self._with(on_grid, between)[0], _UNMOVED).all())

    def elsewhere(self, on_grid: OnGrid, xs: Sequence[Array], takes_more: bool) -> Array:
        """At any x. NaN where x does not decide the curve, or the function cannot go that far."""
        grid, firsts, of_row = self._distinct
        if takes_more and not self.has_repeats and ((xs[0] >= grid[0]) & (xs[0] <= grid[-1])).all():
            return self._with(on_grid, xs[0])[1]
        own = on_grid(self.xs)
        curves = np.full((len(own), len(xs[0])), np.nan)
        at = np.searchsorted(grid, wanted := _keys(xs)).clip(max=len(grid) - 1)
        known = grid[at] == wanted
        curves[:, known] = own[:, firsts[at[known]]]
        if len(xs) == 1 and len(grid) > 1:
            (x,) = xs
            if (inside := (x > grid[0]) & (x < grid[-1]) & ~known).any():
                curves[:, inside] = (
                    self._with(on_grid, x[inside])[1]
                    if takes_more
                    else _spline(grid, own[:, firsts], x[inside])
                )
            is_near = np.abs(x - grid[0]) < _LONGEST_EXTENSION * np.ptp(grid)
            for beyond, end in ((x < grid[0], grid[1::-1]), (x > grid[-1], grid[-2:])):
                if (beyond := beyond & is_near).any():
                    curves[:, beyond] = self._beyond(on_grid, own, x[beyond], end, takes_more)
        curves[~_agree(own, own[:, firsts[of_row]], _UNMOVED)] = np.nan
        return curves

    def _beyond(self, on_grid: OnGrid, own: Array, x: Array, end: Array, takes_more: bool) -> Array:
        """From a grid that is carried on in the steps of this `end`, if that changes nothing."""
        step, more = end[1] - end[0], x
        if not takes_more:
            count = min(np.max((x - end[1]) / step) + 2, _LONGEST_EXTENSION * len(self.rows))
            more = end[1] + step * np.arange(1, int(count) + 1)
        again, curves = self._with(on_grid, more)
        if not takes_more:
            grid, firsts = np.unique(np.append(self.xs[0], more), return_index=True)
            curves = _spline(grid, np.hstack([own, curves])[:, firsts], x)
        return np.where(_agree(own, again, _BARELY_MOVED)[:, None], curves, np.nan)


def _spline(grid: Array, curves: Array, x: Array) -> Array:
    from scipy.interpolate import CubicSpline

    found = np.full((len(curves), len(x)), np.nan)
    defined = np.isfinite(curves)
    rows = defined.sum(axis=1) > 1
    if (columns := defined[rows].all(axis=0)).sum() > 1 and rows.any():
        found[rows] = CubicSpline(grid[columns], curves[rows][:, columns], 1, extrapolate=False)(x)
    return found


@dataclass(frozen=True, eq=False)
class Grouping:
    """A table's rows as series. Those that lack a predictor or a label are in none."""

    #: The columns that tell the series apart.
    factors: tuple[str, ...]
    numbers: tuple[str, ...]
    rows: Rows
    #: For each row of the table, its series or -1.
    codes: Array
    xs: Sequence[Array]

    @classmethod
    def of(
        cls,
        rows: Rows,
        xs: Sequence[Array],
        factors: Sequence[str] = (),
        numbers: Sequence[str] = (),
        skipped: Array | None = None,
    ) -> "Grouping":
        labels = [*(rows.factors[n].codes for n in factors), *(rows.numbers[n] for n in numbers)]
        kept = np.isfinite(sum([*xs, *labels])) & (True if skipped is None else ~skipped)
        for name in factors:
            kept &= rows.factors[name].codes >= 0
        codes = kept - 1
        if labels:
            codes[kept] = np.unique(
                _keys([one[kept] * 1.0 for one in labels]), return_inverse=True
            )[1]
        return cls(tuple(factors), tuple(numbers), rows, codes, xs)

    @cached_property
    def _runs(self) -> tuple[Array, Array, dict[int, Series]]:
        if not self.codes.any():
            return np.arange(len(self.codes)), np.array([0, len(self.codes)]), {}
        order = np.argsort(self.codes, kind="stable")
        return order, np.searchsorted(self.codes[order], np.arange(self.codes.max() + 2)), {}

    def series(self, code: int) -> Series:
        order, edges, made = self._runs
        if code not in made:
            rows = order[edges[code] : edges[code + 1]]
            made[code] = Series(rows, [x[rows] for x in self.xs])
        return made[code]

    @property
    def count(self) -> int:
        return len(self._runs[1]) - 1

    @cached_property
    def longest(self) -> Series:
        return self.series(0 if self.count == 1 else int(np.argmax(np.diff(self._runs[1]))))

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether a point's x leaves it open which place of which series it has."""
        order, edges, _ = self._runs
        if self.count == 1:
            return self.longest.has_repeats
        if self.longest.has_repeats or np.ptp(np.diff(edges)):
            return True
        grids = (x[order[edges[0] :]].reshape(len(edges) - 1, -1) for x in self.xs)
        return any((grid != grid[0]).any() for grid in grids)

    def rows_for(self, new: Rows) -> Array:
        """For any rows, a row of the table in the series of each; -1 if that is not known."""
        known = np.flatnonzero(self.codes >= 0)
        pairs = [
            (np.array(own.levels)[own.codes[known]], np.array(other.levels)[other.codes])
            for own, other in (
                (self.rows.factors[n], new.factors[n]) for n in self.factors if n in new.factors
            )
        ]
        pairs += [(self.rows.numbers[n][known], new.numbers[n]) for n in self.numbers]
        first: Mapping[tuple[object, ...], int] = dict(
            zip(zip(*(own for own, _ in pairs), strict=True), known.tolist(), strict=False)
        )
        found = [first.get(key, -1) for key in zip(*(other for _, other in pairs), strict=True)]
        others = np.array(found if pairs else [known[0]] * len(new), dtype=int)
        # The same position in a table like this one is the very row, if it is of that series.
        own = new.positions.clip(max=len(self.codes) - 1)
        is_whole = len(new.index) == len(self.codes)
        is_alike = (self.codes[own] == self.codes[others]) & (others >= 0)
        return np.where(is_alike & is_whole, own, others)
