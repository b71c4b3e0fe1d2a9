"""The amount in a sample whose wells read y, and its limits.

The estimate c solves sum(w (y - f(c/d))) = 0, for wells at dilutions d with weights w. The limits
are the ends of the stretch around it where that sum is within t of its SD, which counts both the
wells' scatter and the doubt about the curve. For m replicates of one dilution this is where
|mean(y) - f| <= t sqrt(sigma**2/m + g'Vg): the prediction band inverted, which for a straight line
is Fieller's interval (Seber and Wild 1989, chapter 5).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.calibration.wells import Wells
from nlwidgets.inference.distributions import Reference
from nlwidgets.inference.evaluation import linearised, parameters_at
from nlwidgets.inference.prediction.bands import band_reference, new_variance, weighting_response
from nlwidgets.inference.prediction.inverse import crossings, search_grid
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.trust import Trust

_AT_ONCE = 500
#: A step that doubles this often has gone as far as the search for a crossing does.
_DOUBLINGS = 36
_HALVINGS = 48
_INPUT = " "


@dataclass(frozen=True, eq=False)
class _OwnCurves(Slice):
    """Each well has its own values of the other predictors, which travel with its parameters."""

    def _inputs(
        self, values: Mapping[str, Array], x: Array
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        inputs, shaped = super()._inputs(values, x)
        own = [name for name in shaped if name.startswith(_INPUT)]
        return {name[1:]: shaped.pop(name) for name in own} | inputs, shaped


class Crossing(NamedTuple):
    x: Array
    #: How often the curve reaches the reading. With more than once, `x` is NaN.
    times: Array


@dataclass(frozen=True, eq=False)
class Local:
    """The curve at some wells."""

    rows: Rows
    height: Array
    steepness: Array
    #: Of one reading.
    variance: Array
    slopes: Array
    index: Array


@dataclass(frozen=True, eq=False)
class Curves:
    """The standard curve that each well is read from."""

    trust: Trust
    wells: Wells
    between: Any

    @cached_property
    def slice(self) -> Slice:
        problem, wells = self.wells.problem, self.wells
        held = {WHICH: float(wells.response)} if problem.responses.are_several else {}
        return _OwnCurves(problem, wells.x, held)

    @cached_property
    def ends(self) -> tuple[float, float]:
        return self.slice.ends(self.between)

    @cached_property
    def _values(self) -> dict[str, Array]:
        solution, wells = self.trust.solution, self.wells
        rows = self.rows_at(np.arange(len(wells.y)), np.full(len(wells.y), self.ends[1]))
        effects = None if wells.units is None else solution.effects.values[None, wells.units]
        values = parameters_at(solution, rows, solution.theta[None], effects)
        values = {name: np.broadcast_to(own[0], len(rows)) for name, own in values.items()}
        return values | {_INPUT + n: own for n, own in wells.problem.inputs_at(rows).items()}

    def _of(self, wells: Array) -> dict[str, Array]:
        return {name: own[wells] for name, own in self._values.items()}

    def rows_at(self, wells: Array, x: Array) -> Rows:
        return self.wells.rows.like(wells, {self.wells.x: x})

    def height(self, wells: Array, x: Array | float) -> Array:
        return self.slice.height(self._of(wells), x + np.zeros(len(wells)))

    def crossing(self, wells: Array, y: Array) -> Crossing:
        x, times = np.full(len(y), np.nan), np.zeros(len(y), dtype=int)
        grid, asked = search_grid(self.slice, self.between), np.flatnonzero(np.isfinite(y))
        for lot in (asked[at : at + _AT_ONCE] for at in range(0, len(asked), _AT_ONCE)):
            which, found, _ = crossings(self.slice, self._of(wells[lot]), y[lot], grid, self.ends)
            x[lot[which]] = found
            times[lot] = np.bincount(which, np.isfinite(found), len(lot))
        return Crossing(np.where(times == 1, x, np.nan), times)

    def at(self, wells: Array, x: Array) -> Local:
        solution, rows, units = self.trust.solution, self.rows_at(wells, x), self.wells.units
        height, slopes, index = linearised(solution, rows, None if units is None else units[wells])
        if response := weighting_response(solution.problem):
            rows = rows.like(np.arange(len(rows)), {response: height})
        variance = new_variance(solution, rows, height, False)
        steepness = self.slice.steepness(self._of(wells), x)
        return Local(rows, height, steepness, variance, slopes, index)

    def variance_of(self, slopes: Array, index: Array) -> Array:
        """That of the curve's height, or of a sum of heights."""
        solution = self.trust.solution
        return solution.inverse.se_of(slopes, index) ** 2 * solution.dispersion


class Score(NamedTuple):
    #: The weighted sum of the residuals, which is positive where the amount is too small.
    miss: Array
    sd: Array
    #: How fast that sum falls as the amount grows.
    slope: Array


def _bisect(holds: Callable[[Array], Array], inner: Array, outer: Array) -> tuple[Array, Array]:
    for _ in range(_HALVINGS if len(inner) else 0):
        middle = (inner + outer) / 2
        there = holds(middle)
        inner, outer = np.where(there, middle, inner), np.where(there, outer, middle)
    return inner, outer


@dataclass(frozen=True, eq=False)
class Blends:
    """Sets of wells of one curve, each set with one amount. Arrays follow `wells`."""

    curves: Curves
    wells: Array
    #: Each well's set. Every number up to the greatest is used.
    owner: Array
    #: Of the sign of the curve's slope.
    weight: Array

    @cached_property
    def lead(self) -> Array:
        """The place of each set's weightiest well."""
        order = np.lexsort((-np.abs(self.weight), self.owner))
        return order[np.unique(self.owner[order], return_index=True)[1]]

    def _sum(self, values: Array) -> Array:
        return np.bincount(self.owner, self.weight * values, len(self.lead))

    def take(self, sets: Array) -> "Blends":
        """`sets` is a mask."""
        own, number = sets[self.owner], np.cumsum(sets) - 1
        return Blends(self.curves, self.wells[own], number[self.owner[own]], self.weight[own])

    def _x(self, amount: Array) -> Array:
        return self.curves.wells.diluted(amount[self.owner], self.wells)

    def local(self, amount: Array) -> Local:
        return self.curves.at(self.wells, self._x(amount))

    def score(self, amount: Array) -> Score:
        at, wells = self.local(amount), self.curves.wells
        slopes = np.array([self._sum(slope) for slope in at.slopes])
        variance = self._sum(self.weight * at.variance)
        variance += self.curves.variance_of(slopes, at.index[:, self.lead])
        slope = self._sum(at.steepness / (1 if wells.is_log else wells.fold[self.wells]))
        return Score(self._sum(wells.y[self.wells] - at.height), np.sqrt(variance), slope)

    def root(self, low: Array, high: Array) -> Array:
        def is_short(amount: Array) -> Array:
            height = self.curves.height(self.wells, self._x(amount))
            return self._sum(self.curves.wells.y[self.wells] - height) > 0

        return low if np.array_equal(low, high) else _bisect(is_short, low, high)[0]

    def reference(self, amount: Array) -> Reference:
        """That of the lead well, were its scatter as small as that of the set's mean."""
        at, lead, units = self.local(amount), self.lead, self.curves.wells.units
        scatter = self._sum(self.weight * at.variance) / self._sum(np.ones(1)) ** 2
        sd = np.sqrt(scatter + self.curves.variance_of(at.slopes[:, lead], at.index[:, lead]))
        return band_reference(
            self.curves.trust,
            at.rows.like(lead, {}),
            sd,
            True,
            None if units is None else units[self.wells[lead]],
            scatter / at.variance[lead],
        )

    def walk(self, start: Array, step: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """How far from `start` the miss stays between so many SDs, and whether it then leaves them.

        Otherwise the curve ends there, or it turns back or goes on for ever, which sets no limit.
        """

        def holds(part: "Blends", sets: Array, amount: Array) -> Array:
            miss, sd, slope = part.score(amount)
            return (miss >= low[sets] * sd) & (miss <= high[sets] * sd) & ~(slope < 0)

        inner, outer, going = start.copy(), start.copy(), np.isfinite(start + step)
        for doubling in range(_DOUBLINGS):
            if going.any():
                inner[going] = outer[going]
                outer[going] += step[going] * 2.0**doubling
                going[going] = holds(self.take(going), going, outer[going])
        limit = np.where(going, np.copysign(np.inf, step), np.nan)
        is_met, ended = np.zeros(len(start), dtype=bool), np.isfinite(start + step) & ~going
        if ended.any():
            part, size = self.take(ended), np.abs(outer - inner)[ended]
            near, far = _bisect(lambda c: holds(part, ended, c), inner[ended], outer[ended])
            miss, sd, slope = part.score(far)
            is_zero = np.abs(near) < 1e-12 * size
            is_met[ended] = np.isfinite(miss + sd) & ~(slope < 0) & ~is_zero
            near = np.where(slope < 0, np.copysign(np.inf, step[ended]), near)
            limit[ended] = np.where(is_zero, 0.0, near)
        return limit, is_met
