"""The search for a curve that follows from rate equations, where each trial costs an integration.

The first steps from each draw are taken in logarithms. An oscillator fits a long record only from
very near its optimum, so most attempts fit the rows nearest to the initial values first, and then
ever more of them.
"""

from itertools import cycle, islice

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.dynamics import Dynamics
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.logarithms import in_logarithms
from nlwidgets.engine.starts.optima import KEPT, Optima, refine, rounding_floor
from nlwidgets.engine.starts.patterns import pattern_left
from nlwidgets.thresholds import SETTLING_ATTEMPTS, SOME_PATTERN

_MOST_ROWS = 400
_DRAWS, _STARTERS = 96, 8
#: Of the rows, in the first stretches of successive attempts.
_SHARES = (1, 1 / 4, 1 / 8, 1, 1 / 2, 1 / 16)
_GROWTH = 1.5
_MOST_ATTEMPTS = 12
#: Rough integrations tell no finer difference between two sums of squares.
_AS_GOOD = 0.02


class Shooting:
    """The search of one data set. `found` holds its best optima, and `ties` other ends as good."""

    def __init__(self, full: Objective, function: Dynamics) -> None:
        self.full, few = full, subsample(full, max(_MOST_ROWS, 20 * full.mean.size))
        inputs = {name: values[0] for name, values in few.variables.items()}
        nearest = np.argsort(np.abs(function.elapsed(inputs)), kind="stable")
        self.rough = few.rough().take_rows(nearest)
        x = function.system.equations.x
        along = np.lexsort([inputs[x], *(values for name, values in inputs.items() if name != x)])
        self.by_series = few.take_rows(along)
        self.is_linear = function.system.equations.is_linear and len(self.full.mean.names) < 8
        self.signed = function.signed(few.y[0])
        self.rng, self.floor = np.random.default_rng(full.seed), rounding_floor(few, ONE_SET)
        self.found = Optima.none(1, full.mean.size)
        #: Where each attempt's starts ended, with their values.
        self.ends: list[tuple[Array, Array]] = []

    def _descended(
        self, part: Objective, starts: Array, steps: int, keep: int, damping: float
    ) -> tuple[Array, Array]:
        """The best few after some steps, and their values."""
        theta, value = in_logarithms(part, starts, self.signed, steps=steps, damping=damping)
        order = np.argsort(value, kind="stable")[:keep]
        return theta[order], value[order]

    def _attempt(self, share: float, hint: Array | None) -> tuple[Array, Array]:
        rough = self.rough
        rows = max(int(share * rough.rows), 2 * rough.mean.size)
        part = rough.take_rows(slice(rows))
        draws = StartSampler(part, rng=self.rng).draw(ONE_SET, _DRAWS, hint)[0]
        order = np.argsort(part.value(draws, np.zeros(len(draws), int)), kind="stable")
        theta, _ = self._descended(part, draws[order[:_STARTERS]], 8, _STARTERS // 2, 0.03)
        while rows < rough.rows:
            part = rough.take_rows(slice(rows := int(_GROWTH * rows) + 1))
            theta, _ = self._descended(part, theta, 5, max(2, len(theta) - 1), 3e-3)
        return self._descended(rough, theta, 20, len(theta), 1e-3)

    def _take_in(self, theta: Array, value: Array) -> None:
        """Only an end that may be a new best is worth finishing with exact integrations."""
        best = min((own[0] for _, own in self.ends), default=np.inf)
        if ((flipped := np.where(self.signed, theta[:1], np.abs(theta[:1]))) != theta[:1]).any():
            # A parameter that is squared may have been drawn negative.
            flipped = self.full.limits.inside(flipped)
            theta[:1] = (
                flipped if self.rough.value(flipped, ONE_SET) < 1.001 * value[0] else theta[:1]
            )
        self.ends.append((theta, value))
        if value[0] < best * (1 - _AS_GOOD / 3):
            ended = refine(self.by_series, theta[None, :1], ONE_SET, 40, 1e-7)
            self.found = self.found.beside(ended).best(KEPT, self.floor)

    def _as_good(self) -> list[Array]:
        """For each attempt, which of its ends are as good as any, at the search's accuracy."""
        best = min(value[0] for _, value in self.ends)
        limit = best * (1 + _AS_GOOD) + 1e-6 * self.rough.flat_value[0]
        return [np.isfinite(value) & (value <= limit) for _, value in self.ends]

    @property
    def ties(self) -> Array:
        ends = zip(self.ends, self._as_good(), strict=True)
        every = np.concatenate([theta[good] for (theta, _), good in ends])
        alike = np.isclose(every[:, None], every, 0.1, 0).all(axis=2)
        return every[~np.tril(alike, -1).any(axis=1)]

    @property
    def _has_pattern(self) -> bool:
        best = self.found.value[0, 0]
        if not 1e-12 * self.rough.flat_value[0] < best < np.inf:
            return bool(np.isinf(best))
        return not pattern_left(self.by_series, self.found.theta[:, 0]) < SOME_PATTERN

    def carry_on(self, hint: Array | None) -> bool:
        """Returns whether the search is settled. `hint` (1, p) has NaN where there is none."""
        effort, agreeing, has_pattern = self.full.effort, 0, True
        # A linear system costs little, and often draws one curve from several sets of rates.
        fewest = effort * (4 if self.is_linear and hint is None else 1)
        if hint is not None and not np.isnan(hint).any():
            self._take_in(*self._descended(self.rough, self.full.limits.inside(hint), 20, 1, 0.03))
            hint = None
        for number, share in enumerate(islice(cycle(_SHARES), _MOST_ATTEMPTS * effort), 1):
            self._take_in(*self._attempt(share, hint if number % 2 else None))
            good, has_pattern = self._as_good(), self._has_pattern
            agreeing = sum(bool(one.any()) for one in good)
            # Noise about a curve that two starts have found is as sure as a search can be.
            is_plain = not has_pattern and (agreeing > 1 or np.concatenate(good).sum() > 2)
            if number >= fewest and (is_plain or (number > 5 * effort and agreeing > 3)):
                return True
        return agreeing >= SETTLING_ATTEMPTS or not has_pattern
