"""From wells to samples: which wells count, and what can be said of each sample.

A sample's wells of one dilution are a reading. Only its best readings count: those within the
standards, or failing that those beyond them. Wells on a plateau say little, and that little
depends on the part of the curve that is least sure.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.errors import counted
from nlwidgets.inference.calibration.inversion import Blends, Crossing, Curves
from nlwidgets.inference.calibration.wells import Wells
from nlwidgets.inference.evaluation import first_rows, outside_data
from nlwidgets.inference.trust import involves
from nlwidgets.thresholds import WELLS_DISAGREE

#: From the best to the worst.
STATUSES = ("ok", "extrapolated", "ambiguous", "out_of_range", "missing")
OK, EXTRAPOLATED, AMBIGUOUS, OUT_OF_RANGE, MISSING = range(len(STATUSES))
DISAGREEING, LEFT_OUT = "its wells disagree", "out of range left out"


def numbered(*columns: Array) -> Array:
    """A number for each distinct row, in the order of their first appearance."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy()


def _by(owner: Array, values: Array) -> Any:
    return pd.Series(values).groupby(owner)


@dataclass(frozen=True, eq=False)
class Plate:
    """Arrays are by well, unless they say otherwise."""

    curves: Curves
    sample: Array

    @property
    def wells(self) -> Wells:
        return self.curves.wells

    @cached_property
    def every(self) -> Array:
        return np.arange(len(self.sample))

    @property
    def is_read(self) -> Array:
        return self.wells.is_read

    @cached_property
    def reading(self) -> Array:
        wells = self.wells
        others = (wells.rows.numbers[n] for n in wells.problem.curve.variables if n != wells.x)
        return numbered(self.sample, wells.fold, self.is_read, *others)

    def _total(self, values: Array) -> Array:
        return np.bincount(self.reading, values)[self.reading]

    @cached_property
    def share(self) -> Array:
        """Of its reading: equal, unless the wells have SDs, weights or trials of their own."""
        variance = self.curves.at(self.every, self._middle).variance
        weight = np.nan_to_num(1 / variance, nan=1, posinf=1)
        return np.asarray(weight / self._total(weight))

    @cached_property
    def mean(self) -> Array:
        return self._total(self.share * self.wells.y)

    @cached_property
    def crossing(self) -> Crossing:
        firsts = first_rows(self.reading)
        found = self.curves.crossing(firsts, self.mean[firsts])
        return Crossing(*(column[self.reading] for column in found))

    @cached_property
    def rise(self) -> Array:
        """1 where the curve rises through the standards, and -1 where it falls."""
        middle, high = (
            self.curves.height(self.every, x) for x in (self._middle, self.curves.ends[1])
        )
        return np.where(middle > high, -1.0, 1.0)

    @cached_property
    def is_flat(self) -> Array:
        local = self.curves.at(self.every, np.full(len(self.every), self.curves.ends[1]))
        shared = np.where(local.index < len(self.curves.trust.uninterpretable), local.index, -1)
        return involves(self.curves.trust.uninterpretable, shared)

    @cached_property
    def censored(self) -> Array:
        """-1 or 1 where the reading's mean is only a limit, and NaN where it is not even that."""
        below, above = (self._total(self.wells.side == side) > 0 for side in (-1, 1))
        return np.where(below & above, np.nan, 1.0 * above - below)

    @cached_property
    def grade(self) -> Array:
        x, times = self.crossing
        is_outside = outside_data(self.wells.problem, self.curves.rows_at(self.every, x))
        return np.select(
            [~self.is_read, (times == 0) | (self.censored != 0) | self.is_flat, times > 1],
            [MISSING, OUT_OF_RANGE, AMBIGUOUS],
            np.where(is_outside, EXTRAPOLATED, OK),
        )

    @cached_property
    def beyond(self) -> Array:
        """1 where the amount is above the standards or the curve, and -1 where it is below."""
        x, middle = self.crossing.x, self._middle
        off = np.sign(self.mean - self.curves.height(self.every, middle)) * self.rise
        found = np.where(np.isnan(x), off, np.sign(x - middle))
        return np.where(self.censored != 0, self.censored * self.rise, found)

    @cached_property
    def _middle(self) -> Array:
        """An x among the standards of each well's own curve."""
        problem, wells = self.wells.problem, self.wells
        names = [name for name in wells.curves if name in problem.mean.layout.levels]
        codes = [np.append(problem.rows.codes[n], wells.rows.codes[n]) for n in names]
        curve, n = numbered(np.zeros(len(problem.y) + len(self.every)), *codes), len(problem.y)
        x = _by(curve[:n], problem.variables[wells.x])
        middle = x.median().where(x.median() < x.max(), (x.min() + x.max()) / 2)
        return middle.reindex(curve[n:]).to_numpy()

    @cached_property
    def status(self) -> Array:
        """By sample."""
        return _by(self.sample, self.grade).min().to_numpy()

    @cached_property
    def is_used(self) -> Array:
        """Of readings that are all out of range, the one whose dilution comes nearest."""
        is_best = self.grade == self.status[self.sample]
        nearness = np.where(is_best, np.nan_to_num(self.beyond) * self.wells.fold, -np.inf)
        nearest = self.reading[_by(self.sample, nearness).idxmax().to_numpy()][self.sample]
        return np.asarray(is_best & ((self.grade <= EXTRAPOLATED) | (self.reading == nearest)))

    def _blends(self, samples: Array, weight: Array) -> Blends:
        """Of the wells that count, for a mask of the samples."""
        return Blends(
            self.curves, self.every[self.is_used], self.sample[self.is_used], weight[self.is_used]
        ).take(samples)

    def _weight(self, x: Array) -> Array:
        """A reading counts by the inverse variance of the amount that it gives."""
        at = self.curves.at(self.every, x)
        variance = self._total(self.share**2 * at.variance)
        variance = variance + self.curves.variance_of(at.slopes, at.index)
        weight = at.steepness / (1 if self.wells.is_log else self.wells.fold) / variance
        weight = np.where(np.isfinite(weight) & (weight != 0), weight, self.rise)
        return np.asarray(self.share * weight / _by(self.sample, np.abs(weight)).transform("max"))

    @cached_property
    def found(self) -> tuple[Array, Array]:
        """By sample, the amount, with any censored well at its limit; and the wells' weights."""
        own = self.wells.undiluted(self.crossing.x, self.every)
        amounts = _by(self.sample, np.where(self.is_used & ~self.is_flat, own, np.nan))
        low, high = amounts.min().to_numpy(), amounts.max().to_numpy()
        amount, x, several = low.copy(), self.crossing.x, low < high
        weight = self._weight(x)
        # Weights that follow a reading's own error would bias the mean, so they are found again.
        for _ in range(2 * several.any()):
            amount[several] = self._blends(several, weight).root(low[several], high[several])
            weight = self._weight(self.wells.diluted(amount[self.sample], self.every))
        if several.any():
            amount[several] = self._blends(several, weight).root(low[several], high[several])
        return amount, weight

    @cached_property
    def lead(self) -> Array:
        """By sample, a well that counts."""
        return self.every[self.is_used][first_rows(self.sample[self.is_used])]

    def limits(self, level: float) -> tuple[Array, Array, Array]:
        """By sample: the standard error, the two limits, and whether its wells disagree."""
        (amount, weight), lead = self.found, self.lead
        se, limits = np.full(len(lead), np.nan), np.full((len(lead), 2), np.nan)
        is_odd, has = np.zeros(len(lead), dtype=bool), np.isfinite(amount)
        if has.any():
            blends, at = self._blends(has, weight), amount[has]
            score, student, local = blends.score(at), blends.reference(at), blends.local(at)
            sound = self.curves.trust.estimable(local.slopes, local.index)[blends.lead]
            t = student.critical(level) + 0 * at
            se[has] = np.where(sound, score.sd / np.abs(score.slope), np.nan)
            step = np.fmin(t * se[has] / 4, self._span[has] / 8) + 0 * se[has]
            ends = [blends.walk(at, side * step, -t, t)[0] for side in (-1, 1)]
            limits[has] = np.column_stack(ends)
            is_odd[has] = self._disagree(blends, at, student.df)
        side = self.beyond[lead]
        is_open = (self.status == OUT_OF_RANGE) & np.isfinite(side) & ~self.is_flat[lead]
        if is_open.any():
            limits[is_open] = self._one_sided(is_open, limits[is_open], level)
        limits[(self.status > EXTRAPOLATED) & ~is_open] = np.nan
        return se, limits, is_odd | self._is_hooked

    @cached_property
    def _is_hooked(self) -> Array:
        """By sample: a well that was left out reads higher for being diluted, or lower for not."""
        thinner = np.sign(self.wells.fold - self.wells.fold[self.lead][self.sample])
        is_wrong = self.is_read & (self.status[self.sample] == OK) & (self.grade > OK)
        return np.bincount(self.sample, is_wrong & (thinner * self.beyond > 0)) > 0

    @cached_property
    def _span(self) -> Array:
        """By sample: the standards' range, as an amount."""
        low, high = (self.wells.undiluted(np.array(end), self.lead) for end in self.curves.ends)
        return np.asarray(high - low)

    def _one_sided(self, samples: Array, known: Array, level: float) -> Array:
        """A reading just beyond the curve, or a censored one, still rules out most amounts."""
        lead = self.lead[samples]
        side, blends = self.beyond[lead], self._blends(samples, self.share * self.rise)
        start = self.wells.undiluted(self._middle[lead], lead)
        step, t = side * self._span[samples] / 64, blends.reference(start).critical(level)
        far = np.full(len(lead), np.inf)
        edge = blends.walk(start, step, -far, far)[0]
        short = np.where(side > 0, t, -far), np.where(side > 0, far, -t)
        near, is_met = blends.walk(start, step, *short)
        miss, sd, _ = blends.score(start)
        near = np.where(is_met & (side * miss > t * sd), near, np.nan)
        given = np.where(side > 0, known[:, 0], known[:, 1])
        near = np.where(np.isfinite(self.found[0][samples]), given, near)
        return np.sort(np.column_stack([near, edge + 0 * np.sign(near)]), axis=1)

    def _disagree(self, blends: Blends, amount: Array, df: Array | float) -> Array:
        """An F test of the wells' scatter about their one amount."""
        from scipy.special import fdtrc

        at, wells = blends.local(amount), blends.wells
        mean = self.mean[wells]
        within = (self.wells.y[wells] - mean) ** 2 / at.variance
        of_mean = at.variance * self.share[wells] + self.curves.variance_of(at.slopes, at.index)
        between = self.share[wells] * (mean - at.height) ** 2 / of_mean
        spare = np.bincount(blends.owner) - 1
        ratio = np.bincount(blends.owner, within + between) / spare
        return np.asarray(fdtrc(spare, np.minimum(df, 1e6), ratio) < WELLS_DISAGREE)

    def details(self) -> dict[str, Array]:
        """By sample: the wells that count, their mean reading and the CV of their own amounts."""
        wells, used = self.wells, self.is_used & self.is_read
        x = self.curves.crossing(self.every, np.where(used, wells.y, np.nan)).x
        own = wells.undiluted(x, self.every)
        own = _by(self.sample, 10.0**own if wells.is_log else own)
        n = np.bincount(self.sample, used).astype(int)
        cv = (100 * own.std() / own.mean().abs()).where(own.count() == n).to_numpy()
        is_one = _by(self.sample, np.where(used, self.reading, np.nan)).nunique() == 1
        signal = _by(self.sample, np.where(used, wells.signal, np.nan))
        signal = signal.mean().where(is_one & (signal.count() == n))
        is_estimated = self.status <= EXTRAPOLATED
        return {"n": n, "reading": signal.to_numpy(), "cv": np.where(is_estimated, cv, np.nan)}

    def notes(self, limits: Array, is_odd: Array) -> list[str]:
        lead, status = self.lead, self.status
        way = np.where(self.beyond[lead] > 0, "above", "below")
        standards = self.curves.slice.data
        is_amount = standards.min() >= 0 and not self.wells.is_log
        is_low = self.crossing.x[lead] < standards[standards > 0].min(initial=np.inf)
        causes: list[tuple[Any, Any]] = [
            (self.is_flat[lead] & (status != MISSING), "its curve shows no response"),
            (status == MISSING, "no reading"),
            (self.censored[lead] != 0, "a reading is only a limit"),
            (np.isnan(self.mean[lead]), "the fitted scale has no place for a reading"),
            (status == AMBIGUOUS, "the curve reaches this reading more than once"),
            (status == OUT_OF_RANGE, np.char.add(way, " the curve's range")),
            (status == EXTRAPOLATED, np.char.add(way, " the standards")),
            (is_amount & (limits[:, 0] <= 0), "not told apart from zero"),
            (is_amount & is_low, "between the blank and the lowest standard"),
            (~np.isfinite(limits).all(axis=1), "its interval lacks a limit"),
        ]
        first = np.select([when for when, _ in causes], [text for _, text in causes], "")
        left = np.bincount(self.sample, self.is_read & ~self.is_used).astype(int)
        out = [f"{counted(n, 'well')} {LEFT_OUT}" * bool(n) for n in left]
        odd = np.where(is_odd & (status <= EXTRAPOLATED), DISAGREEING, "")
        return ["; ".join(filter(None, parts)) for parts in zip(first, odd, out, strict=True)]
