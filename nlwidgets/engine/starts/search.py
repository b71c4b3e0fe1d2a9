"""Finding the best optimum with no start, for many data sets at once.

A round scores many random draws with their linear parameters solved exactly, takes a few steps
from the best, and finishes the best of those. Every other round keeps part of the best vector so
far, which mends one misplaced peak or break at a time. A set leaves the search once more rounds
stop helping; one whose residuals still have a pattern is given longer.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.degeneracy import POLE, REGULAR, degeneracy_of, fits_rounding
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.thresholds import TRUE_POLE_GAIN

KEPT = 4
_SAME = 1e-6
_SUBSAMPLE = 400
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Optima:
    """Candidates (sets, k, ...) and the degeneracy, if any, that each relies on."""

    theta: Array
    value: Array
    degeneracy: Array

    def take(self, *index: Array | slice) -> "Optima":
        return Optima(self.theta[index], self.value[index], self.degeneracy[index])

    def beside(self, other: "Optima") -> "Optima":
        mine, theirs = (
            (self.theta, self.value, self.degeneracy),
            (other.theta, other.value, other.degeneracy),
        )
        return Optima(*(np.concatenate(pair, axis=1) for pair in zip(mine, theirs, strict=True)))

    def best(self, count: int, floor: Array) -> "Optima":
        """The best distinct candidates, regular ones first. Below `floor` all values are equal."""
        rows = np.arange(len(self.value))[:, None]
        degenerate = (self.degeneracy != REGULAR) | np.isinf(self.value)
        regular = np.where(degenerate, np.inf, self.value).min(axis=1, keepdims=True)
        # Data may really lie on both sides of a pole; then no regular curve comes near them.
        degenerate &= ~((self.degeneracy == POLE) & (self.value * TRUE_POLE_GAIN < regular))
        ranked = self.take(rows, np.lexsort((self.value, degenerate, np.isinf(self.value))))
        gaps = np.abs(np.diff(ranked.value, axis=1, prepend=-np.inf))
        repeated = ~(gaps > _SAME * ranked.value + floor[:, None])
        return ranked.take(rows, np.argsort(repeated, axis=1, kind="stable")[:, :count])


def rounding_floor(objective: Objective, sets: Array) -> Array:
    """Differences in value that are no more than rounding."""
    return 1e-26 * pick(objective.magnitude, sets) + np.zeros(len(sets))


def refine(objective: Objective, theta: Array, sets: Array, steps: int, tolerance: float) -> Optima:
    """Descend from starts (sets, k, p)."""
    shape, owners = theta.shape[:2], np.repeat(sets, theta.shape[1])
    ended = descend(
        objective,
        theta.reshape(len(owners), -1),
        owners,
        project=True,
        steps=steps,
        damping=1e-2 if tolerance > 1e-7 else 1e-5,
        tolerance=tolerance,
    )
    return Optima(
        ended.theta.reshape(theta.shape), ended.value.reshape(shape), np.zeros(shape, int)
    )


def judged(full: Objective, optima: Optima, sets: Array) -> Optima:
    owners = np.repeat(sets, optima.theta.shape[1])
    degeneracy = degeneracy_of(full, optima.theta.reshape(len(owners), -1), owners)
    return Optima(optima.theta, optima.value, degeneracy.reshape(optima.value.shape))


@cache
def _places(count: int, draws: int) -> Array:
    """The very best draws tend to share a basin, so some places go to those further down."""
    later = np.geomspace(count // 2 + 1, draws / 3, count // 2, dtype=int)
    return np.append(np.arange(count - len(later)), later)


def best_draws(
    objective: Objective,
    draws: Array,
    sets: Array,
    count: int,
    free: Array,
) -> Array:
    """The draws (sets, count, p) that fit best once their `free` linear parameters are solved."""
    flat = draws.reshape(-1, draws.shape[-1])
    owners = np.repeat(sets, draws.shape[1])
    value = objective.value(flat, owners, np.broadcast_to(free, flat.shape))
    if objective.family is not None and (impossible := np.isinf(value)).any():
        # Least squares may leave the family's range; the curve nearest to a constant seldom does.
        level = np.broadcast_to(objective.y.mean(axis=1, keepdims=True), objective.y.shape)
        tamed, whose = flat[impossible], owners[impossible]
        replace(objective, y=level).value(tamed, whose, np.broadcast_to(free, tamed.shape))
        flat[impossible], value[impossible] = tamed, objective.value(tamed, whose)
    order = np.argsort(value.reshape(draws.shape[:2]), axis=1, kind="stable")
    return draws[np.arange(len(sets))[:, None], order[:, _places(count, draws.shape[1])]]


def _discard_rounding(objective: Objective, optima: Optima, sets: Array) -> None:
    owners = np.repeat(sets, optima.value.shape[1])
    theta, value = optima.theta.reshape(len(owners), -1), optima.value.ravel()
    optima.value[fits_rounding(objective, theta, owners, value).reshape(len(sets), -1)] = np.inf


def _despiked(objective: Objective) -> Objective:
    """The response as a running median of three."""
    y = np.pad(objective.y, ((0, 0), (1, 1)), mode="reflect")
    return replace(objective, y=np.median([y[:, :-2], y[:, 1:-1], y[:, 2:]], axis=0))


def _has_pattern(objective: Objective, theta: Array, sets: Array) -> Array:
    """Whether neighbouring residuals resemble each other more than noise would."""
    residuals = objective.stack(theta, sets)[-1]
    alike = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / np.vecdot(residuals, residuals)
    return ~(alike * np.sqrt(np.count_nonzero(residuals, axis=1)) < 1.5)


@dataclass(frozen=True)
class _Effort:
    draws: int
    starters: int
    steps: int
    #: Rounds without progress after which the search ends.
    patience: int
    #: About how many rows the draws are ranked on, before the best descend on all.
    rows: int = 2_000


def _efforts(objective: Objective) -> tuple[_Effort, _Effort]:
    """For the first round and for the rest, by how many local optima the formula may have."""
    mean, shape = objective.mean, objective.mean.shape
    nonlinear = mean.size - len(mean.linear_names)
    rugged = bool(shape.corners or shape.phases or shape.centres)
    if nonlinear <= 2 and not rugged:
        return _Effort(32 * nonlinear, 4, 8, 0, rows=50), _Effort(256, 24, 15, 1)
    effort = _Effort(256 if nonlinear < 4 else 512, 32, 15, 1 if nonlinear < 4 else 2)
    return effort, effort


def search(full: Objective, count: int = 1, hint: Array | None = None) -> Optima:
    """The best few optima of each of `count` ungrouped data sets, best first.

    `hint` (sets, p) is a rough start, with NaN where there is none; some draws will use it.
    """
    everyone = np.arange(count)
    objective = subsample(full, _SUBSAMPLE) if count == 1 else full
    sampler, free = StartSampler(objective, full), ~objective.limits.held
    floor = rounding_floor(objective, everyone)
    if not sampler.order:
        start = objective.limits.inside(np.zeros((count, 1, objective.mean.size)))
        start = best_draws(objective, start, everyone, 1, free)
        return refine(objective, start, everyone, 50, 1e-10)
    first, later = _efforts(objective)
    shape = (count, KEPT)
    found = Optima(np.ones((*shape, len(free))), np.full(shape, np.inf), np.zeros(shape, int))
    sets, quiet, crowded = everyone, np.zeros(count), False
    for number in range(_MOST_ROUNDS):
        effort = later if number else first
        before = found.take(sets)
        base = before.theta[:, 0] if number % 2 and len(sampler.order) > 2 else None
        draws = sampler.draw(sets, effort.draws, base, keep=0.6)
        scored_on = subsample(objective, effort.rows)
        starts = best_draws(scored_on, draws, sets, effort.starters, free)
        if crowded or (before.degeneracy[:, 0] != REGULAR).any():
            # Spikes on an outlier score best of all, and would crowd out every regular start.
            calm = _despiked(objective)
            calmer = refine(calm, best_draws(calm, draws, sets, 8, free), sets, 8, 1e-4)
            starts = np.concatenate([starts, calmer.theta], axis=1)
        if hint is not None and number == 0:
            hinted = best_draws(objective, sampler.draw(sets, 32, hint[sets]), sets, 1, free)
            starts = np.concatenate([starts, hinted], axis=1)
        tried = judged(full, refine(objective, starts, sets, effort.steps, 2e-5), sets)
        crowded = crowded or bool(np.mean(tried.degeneracy != REGULAR) > 0.4)
        finalists = tried.best(KEPT, floor[sets]).theta[:, : 1 + effort.starters // 8]
        finished = judged(full, refine(objective, finalists, sets, 60, 1e-8), sets)
        if len(sampler.order) > 2 or number:
            _discard_rounding(objective, finished, sets)
        after = before.beside(finished).best(KEPT, floor[sets])
        found.theta[sets], found.value[sets], found.degeneracy[sets] = (
            after.theta,
            after.value,
            after.degeneracy,
        )

        best = after.value[:, 0]
        unchanged = np.abs(before.value[:, 0] - best) <= 1e-4 * best + floor[sets]
        agreeing = np.mean(tried.value <= best[:, None] * (1 + 1e-4) + floor[sets, None], axis=1)
        # A round in which half the starters meet is as telling as two in which they scatter.
        quiet[sets] = np.where(unchanged, quiet[sets] + 1 + (agreeing >= 0.5), 0)
        doubtful = _has_pattern(objective, after.theta[:, 0], sets) | (
            after.degeneracy[:, 0] != REGULAR
        )
        needed = later.patience + 2 * doubtful * (len(sampler.order) > 2) + doubtful
        plain = (agreeing >= 0.5) & (effort.patience == 0) & ~doubtful
        sets = sets[~(plain | (quiet[sets] >= needed) | (best <= floor[sets]))]
        if not sets.size:
            break
    return found
