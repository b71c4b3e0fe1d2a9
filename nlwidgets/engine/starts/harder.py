"""Searching one data set for longer, in the ways that its curve's structure allows.

Attempts go on while the residuals have a pattern, until several have ended at the same optimum.
If none does, the search is unsettled.
"""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.degeneracy import REGULAR
from nlwidgets.engine.starts.methods.scans import scanned
from nlwidgets.engine.starts.methods.stretches import stretched
from nlwidgets.engine.starts.methods.sums import SumSearch
from nlwidgets.engine.starts.optima import (
    KEPT,
    SUBSAMPLE,
    Optima,
    finished,
    is_treacherous,
    reaches,
    rounding_floor,
)
from nlwidgets.engine.starts.patterns import pattern_left
from nlwidgets.engine.starts.structure import terms_of
from nlwidgets.thresholds import SETTLING_ATTEMPTS, SOME_PATTERN

_MOST_ROWS = 3_000
_MOST_CYCLES = 3
#: Of the rows, in the first stretches of successive attempts.
_SHARES = (1 / 12, 1 / 40, 1 / 5, 1 / 150)


class Attempts:
    """`found` holds the best optima so far, with their values on the rows of `wide`."""

    def __init__(self, full: Objective) -> None:
        self.full, self.wide, self.terms = full, subsample(full, _MOST_ROWS), terms_of(full)
        self.few = subsample(full, max(SUBSAMPLE, 20 * full.mean.size))
        self.rng = np.random.default_rng([full.seed, 1])
        self.floor = rounding_floor(self.wide, ONE_SET)
        self.found = Optima.none(1, full.mean.size)
        #: Where each attempt ended that owed nothing to another.
        self.ends: list[float] = []

    def take_in(self, starts: Array, is_fresh: bool = True) -> None:
        ended = finished(self.wide, self.full, self.wide.limits.inside(starts)[None], ONE_SET)
        self.found = self.found.beside(ended).best(KEPT, self.floor)
        if is_fresh:
            self.ends.append(ended.best(1, self.floor).value[0, 0])

    def begin_at(self, found: Optima, times: int) -> None:
        """With the optima of the rounds, the best of which they reached so many times."""
        if self.wide.rows > 1.5 * SUBSAMPLE and (known := np.isfinite(found.value[0])).any():
            self.take_in(found.theta[0, known], is_fresh=False)
        else:
            self.found = found
        self.ends = [self.found.value[0, 0]] * times

    @property
    def is_needed(self) -> bool:
        if self.full.effort > 1 or self.full.mean.function.may_cancel():
            return True
        if self.full.mean.shape.centres and not self._needs_every_term:
            return True
        return (is_treacherous(self.full) or self.agreeing < SETTLING_ATTEMPTS) and self.is_doubtful

    @property
    def agreeing(self) -> int:
        return int(
            np.sum(reaches(self.wide, np.array([self.ends]), self.found.value[:, 0], ONE_SET))
        )

    @property
    def is_doubtful(self) -> bool:
        found = self.found.take(slice(None), 0)
        if not self.floor[0] < found.value[0] < np.inf:
            return bool(np.isinf(found.value[0]))
        left = pattern_left(self.wide, found.theta)
        return bool(found.degeneracy[0] != REGULAR or not left < SOME_PATTERN)

    @property
    def _needs_every_term(self) -> bool:
        """A spare term may belong somewhere else, however little pattern that leaves."""
        if not self.terms:
            return True
        sums = SumSearch(self.wide, self.full, self.terms, self.rng)
        return sums.needs_every_term(sums.whole(self.found.theta[:, 0]))

    def _by_terms(self) -> Iterator[None]:
        # Peaks mostly point one way, and free heights can cancel. A wave has no such sign.
        signs = (0,) if self.full.mean.shape.phases else (0, 0, 1, 0, -1)
        for number, sign in enumerate(cycle(signs)):
            rows = self.few if number % 2 == 0 and not self.full.mean.shape.phases else self.wide
            sums = SumSearch(rows, self.full, self.terms, self.rng, sign)
            begun = sums.empty()
            begun = begun if number % 3 == 1 else sums.placed(begun)
            starts = sums.completed(begun, varied=number > 0)
            sums = SumSearch(rows, self.full, self.terms, self.rng)
            if sign:
                starts = sums.completed(sums.whole(starts))
            self.take_in(starts)
            yield
            if np.isfinite(self.found.value[0, 0]):
                starts = sums.completed(sums.shaken(self.found.theta[:, 0]), varied=True)
                self.take_in(starts, is_fresh=False)
                yield

    def _by_stretches(self) -> Iterator[None]:
        for share in cycle(_SHARES):
            self.take_in(stretched(self.full, share, self.rng))
            yield

    def _by_scans(self) -> Iterator[None]:
        while True:
            self.take_in(scanned(self.few, self.full, self.rng))
            yield

    def carry_on(self) -> bool:
        """Returns whether the search is settled."""
        effort, stretches, scans = self.full.effort, self._by_stretches(), self._by_scans()
        ways = [stretches, stretches, scans] if self.full.mean.shape.phases else [scans, stretches]
        if self.terms:
            terms = self._by_terms()
            ways = [terms] * min(2 * len(self.terms), 6) + ways[-2:] * (len(self.terms) < 5)
        # Where attempts can agree by mistake, every way has its turn and one more must agree.
        is_wary = is_treacherous(self.full)
        least, enough = (len(ways), SETTLING_ATTEMPTS + 1) if is_wary else (1, SETTLING_ATTEMPTS)
        if self.full.mean.shape.phases and np.count_nonzero(~self.full.mean.linear) > 3:
            # The poor optima of such a wave have the widest basins.
            least = _MOST_CYCLES * len(ways)
        for number, way in enumerate(islice(cycle(ways), _MOST_CYCLES * len(ways) * effort), 1):
            next(way)
            is_sure = number >= effort and not self.is_doubtful
            is_confirmed = number >= 4 and self.agreeing >= SETTLING_ATTEMPTS
            if is_sure and (is_confirmed or self._needs_every_term):
                return True
            if number >= least * effort and self.agreeing >= enough * effort:
                return True
        return self.agreeing >= SETTLING_ATTEMPTS
