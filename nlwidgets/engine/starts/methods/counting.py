"""How many peaks a curve has, and where: the search for sums, stopped by Schwarz's criterion.

Peaks of one sign are added one at a time. One with k parameters must lower the deviance,
(n - p) log(RSS), by k log(n). When none does, those in the curve are moved and split, and the
least needed is tried without, until nothing helps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.mean.terms import Term
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import bin_means, binned
from nlwidgets.engine.starts.degeneracy import REGULAR, degeneracy_of
from nlwidgets.engine.starts.methods.local_scatter import relative_variances
from nlwidgets.engine.starts.methods.sums import Sums, SumSearch
from nlwidgets.engine.starts.patterns import pattern_left
from nlwidgets.progress import checkpoint, track
from nlwidgets.thresholds import FEWEST_ROWS_CHARGED, SOME_PATTERN

#: A longer table is searched on about half as many means.
_MOST_ROWS = 12_000
#: Peaks that lie on so many means of so many rows are first looked for on those means.
_LEAST_MEANS, _ROWS_PER_MEAN = 5, 4
#: With fewer rows the means save no time.
_FEWEST_AVERAGED = 800
#: Peaks are found with room for so many more, for each new formula must be analysed afresh.
_ROOM = 4
#: Every move of one peak refits all the rest, so more than this are mended by stretches.
_MOST_MENDED, _NEIGHBOURS = 7, 4
#: A height of so many standard errors is not tried without.
_NEEDED = 10


@dataclass(frozen=True)
class Peaks:
    #: (count, parameters of one), with the height first.
    rows: Array
    #: The baseline's parameters.
    rest: Array
    value: float
    sign: int
    #: Whether they were counted under a scatter that changes with the curve's height.
    is_reweighted: bool = False

    def __len__(self) -> int:
        return len(self.rows)


class PeakCounter:
    """`objective_with(count)` is ungrouped and sorted by x. Its parameters are `size` for each
    peak, with the height and the place first, and then those of the baseline."""

    def __init__(
        self,
        objective_with: Callable[[int], Objective],
        size: int,
        most: int,
        charge: float | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self._size, self._full = size, cache(objective_with)
        self._search, self._quick_search = cache(self._new_search), cache(self._search_on_means)
        first = self._full(1)
        self._rng, self.rows = rng or np.random.default_rng([first.seed, 2]), first.rows
        self._charge = charge or size * math.log(max(self.rows, FEWEST_ROWS_CHARGED))
        self._base = first.mean.size - size
        distinct = len(np.unique(next(iter(first.variables.values()))))
        #: With fewer than two values of x for each parameter, any curve would fit.
        self.most, self._limit = max(min(most, (distinct // 2 - self._base) // size), 1), most
        self._floor = 1e-20 * float(first.magnitude[0])

    def _new_search(self, room: int, sign: int) -> SumSearch:
        full, size = self._full(room), self._size
        names = [full.mean.names[at * size : (at + 1) * size] for at in range(room)]
        terms = tuple(Term(own[:1], own[1:]) for own in names)
        few = binned(full, _MOST_ROWS // 2) if full.rows > _MOST_ROWS else None
        return SumSearch(few or full, few or full, terms, self._rng, sign)

    def _search_on_means(self, room: int, sign: int) -> SumSearch | None:
        search = self._search(room, sign)
        full = search.full
        means = bin_means(full, np.arange(full.rows) // _ROWS_PER_MEAN)
        if means is None or full.rows < _FEWEST_AVERAGED:
            return None
        return SumSearch(means, means, search.terms, self._rng, sign)

    def _opened(self, peaks: Peaks, room: int) -> tuple[SumSearch, Sums]:
        search, count = self._search(room, peaks.sign), len(peaks)
        if not count:
            return search, search.empty()
        spare = np.tile(peaks.rows[-1], (room - count, 1))
        spare[:, 0] = 0
        theta = np.concatenate([peaks.rows.ravel(), spare.ravel(), peaks.rest])[None]
        present = (np.arange(room) < count)[None]
        return search, Sums(theta, present, search.objective.value(theta, ONE_SET))

    def _closed(self, sums: Sums, sign: int) -> Peaks:
        room = sums.present.shape[1]
        rows, rest = np.split(sums.theta[0], [room * self._size])
        value = float(sums.value[0])
        if self.rows > _MOST_ROWS:
            value = float(self._full(room).value(sums.theta, ONE_SET)[0])
        return Peaks(rows.reshape(room, -1)[sums.present[0]], rest, value, sign)

    def _gain(self, fewer: Peaks, more: Peaks) -> float:
        """By how much the criterion favours the curve with `more` peaks."""
        left = self.rows - self._base - self._size * len(more)
        fall = left * math.log((fewer.value + self._floor) / (more.value + self._floor) + 1e-300)
        return fall - self._charge * (len(more) - len(fewer))

    def _is_better(self, one: Peaks, other: Peaks) -> bool:
        if len(one) < len(other):
            return self._gain(one, other) < 0
        return self._gain(other, one) > 0.01

    def _none(self, sign: int) -> Peaks:
        search = self._search(1, sign)
        sums = search.empty()
        free = np.arange(sums.theta.shape[1]) >= self._size
        ended = descend(search.objective, sums.theta, free=free, project=True, steps=30)
        return self._closed(Sums(ended.theta, sums.present, ended.value), sign)

    def _grown(self, peaks: Peaks, varied: bool = False) -> Peaks:
        count, mean = len(peaks) + 1, self._full(1).mean
        if count == 1 and (~(mean.linear | mean.limits.held))[self._size :].any():
            # The search would draw such a baseline afresh with the first peak, and lose it.
            held = self._on_baseline(self._full(1), peaks.rest, 1)
            return self._polished(held._grown(peaks, varied))
        search, sums = self._opened(peaks, self._room_for(count))
        return self._closed(next(search.grown(sums, varied), sums), peaks.sign)

    def _room_for(self, count: int) -> int:
        return count if count <= _ROOM else min(-(-count // _ROOM) * _ROOM, self._limit)

    def _grown_on_means(self, peaks: Peaks) -> Peaks | None:
        """As `_grown`, but None unless the means of a few rows show every peak well."""
        room = self._room_for(len(peaks) + 1)
        if not len(peaks) or (quick := self._quick_search(room, peaks.sign)) is None:
            return None
        search, sums = self._opened(peaks, room)
        if quick.narrowest(sums) < _LEAST_MEANS:
            return None
        more = next(quick.grown(quick.valued(sums)), sums)
        is_shown = quick.narrowest(more) >= _LEAST_MEANS
        return self._closed(search.valued(more), peaks.sign) if is_shown else None

    def _polished(self, peaks: Peaks) -> Peaks:
        if not len(peaks):
            return self._none(peaks.sign)
        search, sums = self._opened(peaks, len(peaks))
        ended = descend(search.objective, sums.theta, project=True, steps=20, tolerance=1e-5)
        return self._closed(Sums(ended.theta, sums.present, ended.value), peaks.sign)

    def _mended(self, peaks: Peaks) -> Peaks:
        if not 0 < len(peaks) <= _MOST_MENDED:
            return self._polished(peaks)
        search, sums = self._opened(peaks, len(peaks))
        return self._closed(search.mended(sums), peaks.sign)

    def _needs(self, peaks: Peaks) -> Array:
        """Each height, in standard errors."""
        search, sums = self._opened(peaks, len(peaks))
        objective = search.objective
        gram = objective.gram(sums.theta, ONE_SET)
        se = objective.form.moves(gram, objective.form.scale(gram)).diagonal(0, 1, 2)[0]
        sizes = np.abs(sums.theta[0] / se) * np.sqrt(objective.rows / (sums.value[0] + self._floor))
        return np.nan_to_num(sizes)[: peaks.rows.size : self._size]

    def _thinned(self, peaks: Peaks, refit: Callable[[Peaks], Peaks]) -> Peaks:
        """Without each of the least needed peaks that the criterion can do without."""
        while len(peaks):
            needs = self._needs(peaks)
            doubtful = [at for at in np.argsort(needs)[:3] if needs[at] < _NEEDED]
            tries = (refit(replace(peaks, rows=np.delete(peaks.rows, at, 0))) for at in doubtful)
            fewer = next((one for one in tries if self._is_better(one, peaks)), None)
            if fewer is None:
                break
            peaks = fewer
        return peaks

    def _extended(self, peaks: Peaks) -> Peaks | None:
        """With one more peak, if that plainly helps. A pattern earns it further tries."""
        if more := self._grown_on_means(peaks):
            if self._is_better(more, peaks):
                return more
            if not self._has_pattern(peaks):  # A last, narrow peak is left to `_settled`.
                return None
        for number in range(3):
            if self._is_better(more := self._grown(peaks, varied=number > 0), peaks):
                return more
            if not self._has_pattern(peaks):
                break
        return None

    def _leading(self, signs: tuple[int, ...]) -> list[Peaks]:
        """For each sign that may be right, peaks for as long as they plainly help.

        A sign that lags waits. It goes on if the other's peaks turn out to lean on each other, as
        they do when they only fill the gaps between dips.
        """
        none = self._none(signs[0])
        best = {sign: replace(none, sign=sign) for sign in signs}
        growing, waiting = list(signs) if math.isfinite(none.value) else [], []

        def extend(sign: int) -> bool:
            more = self._extended(best[sign]) if len(best[sign]) < self.most else None
            best[sign] = more or best[sign]
            return more is not None

        def lags(sign: int) -> bool:
            lead = max(self._gain(none, one) for one in best.values())
            return self._gain(none, best[sign]) < 0.6 * lead

        for count in track(range(1, self.most + 1), "Finding peaks"):
            growing = list(filter(extend, growing))
            waiting += [sign for sign in growing if count >= 3 and lags(sign)]
            if not (growing := [sign for sign in growing if sign not in waiting]):
                break
        for sign in waiting:
            if np.median(self._needs(leader := self._polished(best[-sign]))) < _NEEDED:
                while len(best[sign]) < len(leader) and extend(sign):
                    checkpoint()
        return [best[sign] for sign in signs if not lags(sign)]

    def _settled(self, peaks: Peaks) -> Peaks:
        peaks, idle = self._thinned(self._polished(peaks), self._polished), 0
        peaks = self._by_stretches(peaks) if len(peaks) > _MOST_MENDED else self._mended(peaks)
        peaks = self._thinned(peaks, self._mended)
        for _ in track(range(2 * self.most), "Checking the number of peaks"):
            if len(peaks) >= self.most:
                break
            more, is_poor = self._polished(self._grown(peaks, idle > 0)), self._has_pattern(peaks)
            if is_poor or self._gain(peaks, more) > -0.4 * self._charge:
                more = self._mended(more)
            if self._is_better(more, peaks):
                peaks, idle = self._thinned(more, self._polished), 0
            elif (idle := idle + 1) >= self._full(1).effort * (1 + is_poor):
                break
        return peaks

    def _within(self, peaks: Peaks, own: Array) -> "PeakCounter":
        """For the rows under some neighbouring peaks, with the others and the baseline held."""
        search, sums = self._opened(peaks, len(peaks))
        whole, others = search.objective, sums.theta.copy()
        others[0, own * self._size] = 0
        fitted, rest = (whole.fitted(theta, ONE_SET) for theta in (sums.theta, others))
        x, rise = next(iter(whole.variables.values()))[0], np.abs(fitted - rest)[0]
        places = peaks.rows[own, 1]
        under = x[rise >= 0.05 * rise.max()]
        low, high = min(under[0], places.min()), max(under[-1], places.max())
        rows = np.flatnonzero(np.abs(x - (low + high) / 2) <= 0.6 * (high - low))
        baseline = np.concatenate([[0.0], peaks.rows[0, 1:], peaks.rest])[None]
        level = replace(whole, mean=self._full(1).mean).fitted(baseline, ONE_SET)
        part = replace(whole, y=whole.y - rest + level).take_rows(rows)

        return self._on_baseline(part, peaks.rest, len(own) + 2)

    def _on_baseline(self, rows: Objective, rest: Array, most: int) -> "PeakCounter":
        """For these rows, with the baseline's parameters held."""

        def objective_with(count: int) -> Objective:
            mean, size = self._full(count).mean, count * self._size
            lower, upper = (
                np.append(end[:size], rest) for end in (mean.limits.lower, mean.limits.upper)
            )
            limits = replace(mean.limits, lower=lower, upper=upper)
            return replace(rows, mean=replace(mean, limits=limits))

        return PeakCounter(objective_with, self._size, most, self._charge, self._rng)

    def _by_stretches(self, peaks: Peaks, count: int | None = None) -> Peaks:
        """Many peaks are mended a few neighbours at a time, wherever they are in doubt."""
        for place in track(sorted(peaks.rows[:, 1])[1::2], "Checking the peaks"):
            own = np.argsort(np.abs(peaks.rows[:, 1] - place))[:_NEIGHBOURS]
            part = self._within(peaks, own)
            if part.rows < 3 * self._size * len(own):
                continue
            near = part._polished(replace(peaks, rows=peaks.rows[own]))
            if part._needs(near).min() > _NEEDED and not part._has_pattern(near):
                continue
            again = part._settled(near) if count is None else part._mended(near)
            if part._is_better(again, near):
                rows = np.vstack([np.delete(peaks.rows, own, 0), again.rows])[: self.most]
                whole = self._polished(replace(peaks, rows=rows))
                peaks = whole if self._is_better(whole, peaks) else peaks
        return peaks

    def _has_pattern(self, peaks: Peaks) -> bool:
        search, sums = self._opened(peaks, max(len(peaks), 1))
        is_exact = peaks.value <= self._floor
        return not is_exact and pattern_left(search.objective, sums.theta) >= SOME_PATTERN

    def spikes(self, peaks: Peaks) -> Array:
        """Which peaks lie on no more than one or two values of x."""
        if not len(peaks):
            return np.zeros(0, dtype=bool)
        alone = np.hstack([peaks.rows, np.tile(peaks.rest, (len(peaks), 1))])
        one = self._search(1, peaks.sign).full
        return np.asarray(degeneracy_of(one, alone, np.zeros(len(alone), int)) != REGULAR)

    def without_spikes(self, peaks: Peaks) -> Peaks:
        """The others are left where the spikes did not pull them."""
        return replace(peaks, rows=peaks.rows[~self.spikes(peaks)])

    def _reweighted(self, peaks: Peaks) -> "PeakCounter | None":
        """Under the scatter about these peaks, if it is uneven: a tall peak's own noise would
        otherwise be taken for more peaks."""
        if not len(peaks) or peaks.value <= 1e6 * self._floor:
            return None
        full, theta = self._full(len(peaks)), np.append(peaks.rows, peaks.rest)[None]
        heights, roots = full.fitted(theta, ONE_SET), full.root_weights
        roots = np.ones(heights.shape) if roots is None else roots
        variances = relative_variances(heights[0], (roots * (full.y - heights))[0])
        if variances is None:
            return None
        roots = roots / np.sqrt(variances)
        return PeakCounter(
            lambda count: replace(self._full(count), root_weights=roots), self._size, self._limit
        )

    def chosen(self, signs: tuple[int, ...], may_reweight: bool = False) -> Peaks:
        """The best curve with any number of peaks."""
        none = self._none(signs[0])
        best, *rivals = sorted(self._leading(signs), key=lambda one: -self._gain(none, one))
        if not math.isfinite(best.value):
            return best
        if may_reweight and (reweighted := self._reweighted(best)):
            return replace(reweighted.chosen(signs), is_reweighted=True)
        best = self._settled(best)
        for rival in rivals:
            # One that fits no better with far more peaks is not worth the mending.
            if len(rival) <= len(best) + 2 or rival.value < best.value:
                best = rival if self._is_better(rival := self._settled(rival), best) else best
        return best

    def _with(self, count: int, peaks: Peaks) -> Peaks:
        """With peaks added, or the least needed dropped, until there are so many."""
        for _ in range(count - len(peaks)):
            peaks = self._grown(peaks)
        while len(peaks) > count:
            rows = np.delete(peaks.rows, self._needs(peaks).argmin(), 0)
            peaks = self._polished(replace(peaks, rows=rows))
        peaks = self._mended(peaks)
        return self._by_stretches(peaks, count) if len(peaks) > _MOST_MENDED else peaks

    def best_of(self, count: int, signs: tuple[int, ...]) -> Peaks:
        """The best curve with so many peaks."""

        def rank(one: Peaks) -> tuple[bool, bool, float]:
            return len(one) < count, bool(self.spikes(one).any()), one.value

        if not count:
            return self._none(signs[0])
        # A peak that spreads over two is found out once both are there, and is then spare.
        self.most = max(count, min(self.most, count + 2 + count // 4))
        leading = [self._thinned(one, self._polished) for one in self._leading(signs)]
        best = min((self._with(count, one) for one in leading), key=rank)
        tries = (4 if count <= _MOST_MENDED else 1) * self._full(1).effort
        for number in track(range(tries), "Searching"):
            if not (math.isfinite(best.value) and (rank(best)[1] or self._has_pattern(best))):
                break
            sign = (best.sign, *signs)[number % (1 + len(signs))]
            search = self._search(count, sign)
            begun = search.placed(search.empty()) if number % 3 < 2 else search.empty()
            best = min(best, self._with(count, self._closed(begun, sign)), key=rank)
        return best
