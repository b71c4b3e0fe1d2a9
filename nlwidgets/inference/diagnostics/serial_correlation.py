"""Residuals as series along x, one for each group and unit.

Replicates at one x have no order, so they are merged. Fitting a curve makes neighbouring residuals
negatively correlated, which both tests allow for: with A the matrix that pairs neighbours and M
that of the residuals, e'Ae/e'e has the mean and variance of Durbin and Watson (1971).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError
from nlwidgets.inference.evaluation import first_rows, group_factors, groups_of, moved_x
from nlwidgets.inference.residuals import Residuals
from nlwidgets.thresholds import FEWEST_IN_SERIES

_MOST_COLUMNS = 30


def likely_unit(problem: Problem) -> str | None:
    """Where x repeats and no unit was named: the column whose levels each have one series along x.

    Of several it is the one with the fewest levels. The response plays no part in the choice.
    """
    if problem.unit_factors or problem.correlation or not problem.time:
        return None
    times = np.unique(problem.rows.numbers[problem.time], return_inverse=True)[1]
    places = np.unique(groups_of(problem).codes * len(times) + times, return_inverse=True)[1]
    if places.max() + 1 == len(places):
        return None
    found = {}
    for name in [n for n in problem.table.names if n not in problem.rows.numbers][:_MOST_COLUMNS]:
        try:
            codes = problem.table.factor(name).codes[problem.rows.positions]
        except InputError:
            continue
        count = len(pd.unique(codes))
        is_series = codes.min() >= 0 and len(pd.unique(codes * len(places) + places)) == len(places)
        if is_series and count * FEWEST_IN_SERIES <= len(places):
            found[name] = count
    return min(found, key=found.__getitem__, default=None)


def _slots(solution: Solution, unit: str | None) -> Array:
    """A number per row that rises by 1 at each next x of its series, rows left out included."""
    problem = solution.problem
    assert problem.time is not None
    table, used = problem.table, problem.rows.positions
    unused = np.ones(len(table), dtype=bool)
    unused[used] = False
    time = table.numbers(problem.time, problem.rows.origins.get(problem.time), unused).values
    if problem.time in (moved := moved_x(solution)):
        time = time.copy()
        time[used] = moved[problem.time]
    series = np.zeros(len(table), dtype=int)
    for name in dict.fromkeys(
        [*group_factors(problem), *problem.unit_factors, *filter(None, [unit])]
    ):
        codes = table.factor(name).codes + 1
        series = np.unique(series * (codes.max() + 1) + codes, return_inverse=True)[1]
    ranks = np.unique(time, return_inverse=True)[1]
    if series.any():
        ranks = np.unique(series * len(table) + ranks, return_inverse=True)[1]
    return np.asarray((ranks + 2 * len(table) * series)[used])


@dataclass(frozen=True, eq=False)
class Series:
    residuals: Residuals
    #: A column that parts the series further than the fit itself does.
    unit: str | None = None

    @cached_property
    def _places(self) -> tuple[Array, Array, Array]:
        """The distinct slots, each row's place among them, and the rows in each."""
        slots = _slots(self.residuals.solution, self.unit)
        return np.unique(slots, return_inverse=True, return_counts=True)

    def merged(self, values: Array) -> Array:
        _, place, sizes = self._places
        return np.bincount(place, np.nan_to_num(values)) / np.sqrt(sizes)

    def pairs(self, lag: int) -> tuple[Array, Array]:
        slots = self._places[0]
        later = np.minimum(np.searchsorted(slots, slots + lag), len(slots) - 1)
        found = slots[later] == slots + lag
        return np.flatnonzero(found), later[found]

    @cached_property
    def _basis(self) -> Array:
        return np.array([self.merged(column) for column in self.residuals.basis.columns])

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """tr(MA) and tr(MAMA)."""
        (first, second), q, basis = self.pairs(1), self._basis, self.residuals.basis
        paired = np.zeros(q.shape)
        paired[:, first] += q[:, second] / 2
        paired[:, second] += q[:, first] / 2
        inner = np.sum((q[: basis.shared] @ paired[: basis.shared].T) ** 2)
        block = basis.block[first_rows(self._places[1])]
        for own in q[basis.shared :]:
            for at, column in enumerate(paired):
                inner += np.sum(np.bincount(block, own * column) ** 2) * (1 + (at < basis.shared))
        return -float(np.sum(q * paired)), float(len(first) / 2 - 2 * np.sum(paired**2) + inner)

    def autocorrelation(self, values: Array, lag: int) -> tuple[float, float, float]:
        """The correlation at a lag, and roughly its mean and SD under independence."""
        (first, second), e, q = self.pairs(lag), self.merged(values), self._basis
        room = max(len(e) - np.sum(q**2), 1.0)
        mean = -np.sum(q[:, first] * q[:, second]) / room
        # Scaled by the share of places that have a partner, or short series would hide it.
        share = len(first) / max(len(e) - lag, len(first)) if self._is_one else len(first) / len(e)
        found = e[first] @ e[second] / (e @ e or np.nan)
        return found / share, mean / share, np.sqrt(len(first)) / len(e) / share

    @property
    def _is_one(self) -> bool:
        slots = self._places[0]
        return bool(slots[-1] - slots[0] < len(self.residuals.solution.problem.table))

    def lag_one_z(self, values: Array) -> float:
        (first, second), e, df = self.pairs(1), self.merged(values), self.residuals.df
        trace, squares = self._moments
        variance = 2 * (df * squares - trace**2) / (df**2 * (df + 2))
        ratio = e[first] @ e[second] / np.nansum(values**2)
        return float((ratio - trace / df) / np.sqrt(variance)) if variance > 1e-12 else np.nan

    def runs(self, values: Array) -> tuple[int, float, float]:
        """The runs of one sign, how many are expected, and the z of the difference."""
        (first, second), e, q = self.pairs(1), self.merged(values), self._basis
        room = np.sqrt(np.maximum(1 - np.sum(q**2, axis=0), 1e-12))
        linked = -np.sum(q[:, first] * q[:, second], axis=0) / (room[first] * room[second])
        free = (e[first] != 0) & (e[second] != 0)
        changes = int(np.count_nonzero(e[first] * e[second] < 0))
        chance = np.arccos(np.clip(linked[free], -1, 1)) / np.pi
        # A change of sign shares (2/pi)**2 of its variance with the product that it is the sign of.
        trace, squares = self._moments
        kept = (
            2 * (squares - trace**2 / self.residuals.df) / np.sum((room[first] * room[second]) ** 2)
        )
        variance = np.sum(chance * (1 - chance)) * (1 - (2 / np.pi) ** 2 * (1 - min(kept, 1)))
        begun = len(e) - len(first)
        z = (changes - chance.sum()) / np.sqrt(variance) if variance > 0 else np.nan
        return changes + begun, float(chance.sum() + begun), float(z)
