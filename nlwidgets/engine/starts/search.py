"""Finding the best optimum with no start, for many data sets at once.

A round scores many random draws with their linear parameters solved exactly, takes a few steps
from the best, and finishes the best of those. Every other round keeps part of the best vector so
far, which mends one misplaced peak or break at a time. A set leaves the rounds once they stop
helping. One whose residuals still have a pattern, and whose starts did not agree, goes on to
`harder`. So does a long sum of terms at once, for random draws cannot get all of them right.
"""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.mean.dynamics import Dynamics
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.degeneracy import REGULAR
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.harder import Attempts
from nlwidgets.engine.starts.methods.origins import carried_out, is_far_off, near_zero
from nlwidgets.engine.starts.mirror import mirror_of
from nlwidgets.engine.starts.optima import (
    KEPT,
    SUBSAMPLE,
    Optima,
    best_draws,
    finished,
    judged,
    reaches,
    refine,
    rounding_floor,
)
from nlwidgets.engine.starts.patterns import likeness, pattern_left
from nlwidgets.engine.starts.structure import terms_of
from nlwidgets.engine.starts.trajectories import Shooting
from nlwidgets.progress import track
from nlwidgets.thresholds import SOME_PATTERN

_MOST_ROUNDS = 12
_ROWS_IF_FAINT = 3_000


@dataclass(frozen=True)
class Found(Optima):
    #: Per data set: whether a pattern remains and the best optimum was reached only once.
    unsettled: Array
    #: (sets, m, p): where other starts ended that fit as well. NaN for those that do not.
    ties: Array


def _despiked(objective: Objective) -> Objective:
    """The response as a running median of three."""
    y = np.pad(objective.y, ((0, 0), (1, 1)), mode="reflect")
    return replace(objective, y=np.median([y[:, :-2], y[:, 1:-1], y[:, 2:]], axis=0))


@dataclass(frozen=True)
class _Effort:
    draws: int
    starters: int
    steps: int
    #: Rounds without progress after which the search ends.
    patience: int
    #: About how many rows the draws are ranked on, before the best descend on all.
    rows: int = 2_000
    #: Whether a few starters are joined by the best draws of other signs.
    other_signs: bool = False


def _efforts(objective: Objective) -> tuple[_Effort, _Effort]:
    """For the first round and for the rest, by how many local optima the formula may have."""
    mean, shape = objective.mean, objective.mean.shape
    nonlinear = mean.size - len(mean.linear_names)
    rugged = bool(shape.corners or shape.phases or shape.centres)
    if mean.function.is_costly:
        # Its draws are from where a survey saw each parameter matter, so few are wasted.
        later = _Effort(48 * nonlinear, min(4 + 4 * nonlinear, 24), 12, 1 if nonlinear < 4 else 2)
        if nonlinear > 3 or shape.phases:
            return later, later
        return _Effort(6 * nonlinear**2, nonlinear, 20, 0, rows=100), later
    if nonlinear <= 2 and not rugged:
        return _Effort(32 * nonlinear, 4, 8, 0, 50, other_signs=True), _Effort(256, 24, 15, 1)
    effort = _Effort(256 if nonlinear < 4 else 512, 32, 15, 1 if nonlinear < 4 else 2)
    return effort, effort


def _agreeing(tried: Optima, best: Array, floor: Array, spare: Array) -> Array:
    """The share of the starters that reach the best. The `spare` ones were not expected to."""
    near = np.delete(tried.value, spare, axis=1) <= (best * (1 + 1e-4) + floor)[:, None]
    return np.asarray(near.sum(axis=1) / near.shape[1])


def _hints(objective: Objective, count: int, hint: Array | None) -> list[Array]:
    """The user's rough start, and the mean function's own."""
    guesses = objective.mean.function.likely_values()
    if not guesses:
        return [] if hint is None else [hint]
    own = np.tile([guesses.get(name, np.nan) for name in objective.mean.names], (count, 1))
    return [one for one in (hint, own) if one is not None and not np.isnan(one).all()]


def _in_rounds(
    full: Objective, objective: Objective, count: int, hint: Array | None
) -> tuple[Optima, Optima | None]:
    """The best optima, and where each start ended (sets, rounds, starts) that owed them nothing.

    Those ends are NaN, or None for all, where one round has left no doubt.
    """
    sampler, free = StartSampler(objective, full), ~objective.limits.held
    sets, quiet, crowded = np.arange(count), np.zeros(count), False
    floor, (first, later) = rounding_floor(objective, sets), _efforts(objective)
    found, fresh = Optima.none(count, len(free)), []
    for number in range(_MOST_ROUNDS):
        effort = later if number else first
        before = found.take(sets)
        base = before.theta[:, 0] if number % 2 and len(sampler.order) > 2 else None
        draws = sampler.draw(sets, effort.draws, base, keep=0.6)
        scored_on = subsample(objective, effort.rows)
        starts = best_draws(scored_on, draws, sets, effort.starters, free, effort.other_signs)
        spare = np.arange(effort.starters, starts.shape[1])
        if crowded or (before.degeneracy[:, 0] != REGULAR).any():
            # Spikes on an outlier score best of all, and would crowd out every regular start.
            calm = _despiked(objective)
            calmer = refine(calm, best_draws(calm, draws, sets, 8, free), sets, 8, 1e-4)
            starts = np.concatenate([starts, calmer.theta], axis=1)
        for given in _hints(objective, count, hint) if number == 0 else ():
            size = 32 if np.isnan(given[:, ~objective.mean.linear]).any() else 1
            hinted = best_draws(objective, sampler.draw(sets, size, given), sets, 1, free)
            starts = np.concatenate([starts, hinted], axis=1)
        tried = judged(full, refine(objective, starts, sets, effort.steps, 2e-5), sets)
        crowded = crowded or bool(np.mean(tried.degeneracy != REGULAR) > 0.4)
        finalists = tried.best(KEPT, floor[sets]).theta[:, : 1 + effort.starters // 8]
        # Starters that meet after a few steps are at an optimum, and not running off.
        have_met = (
            effort.patience == 0
            and _agreeing(tried, tried.value.min(axis=1), floor[sets], spare).min() >= 0.5
        )
        ended = finished(objective, full, finalists, sets, vetted=not have_met)
        if (
            objective.mean.function.is_costly
            and (ended.theta[..., ~objective.mean.linear] < 0).any()
        ):
            # Few starts were made, and a wrong sign often gives an optimum that is nearly as good.
            mirrored = objective.limits.inside(np.abs(ended.theta))
            ended = ended.beside(finished(objective, full, mirrored, sets))
        found.put(sets, after := before.beside(ended).best(KEPT, floor[sets]))

        best = after.value[:, 0]
        unchanged = np.abs(before.value[:, 0] - best) <= 1e-4 * best + floor[sets]
        agreeing = _agreeing(tried, best, floor[sets], spare)
        # A round in which half the starters meet is as telling as two in which they scatter.
        quiet[sets] = np.where(unchanged, quiet[sets] + 1 + (agreeing >= 0.5), 0)
        doubtful = ~(likeness(objective.stack(after.theta[:, 0], sets)[-1]) < 1.5)
        doubtful |= after.degeneracy[:, 0] != REGULAR
        needed = later.patience + 2 * doubtful * (len(sampler.order) > 2) + doubtful
        plain = (agreeing >= 0.5) & (effort.patience == 0) & ~doubtful
        if base is None and not plain.all():
            fresh.append((sets[~plain], tried.beside(ended).take(~plain)))
        sets = sets[~(plain | (quiet[sets] >= needed) | (best <= floor[sets]))]
        if not sets.size:
            break
    if not fresh:
        return found, None
    shape = count, len(fresh), max(ends.value.shape[1] for _, ends in fresh)
    every = Optima(np.empty((*shape, len(free))), np.full(shape, np.nan), np.zeros(shape, int))
    for number, (sets, ends) in enumerate(fresh):
        width = ends.value.shape[1]
        every.theta[sets, number, :width] = ends.theta
        every.value[sets, number, :width] = ends.value
    return found, every


def _is_faint(sample: Objective, value: float) -> bool:
    """Whether a sample of the rows shows a peak, a wave or a break so weakly that noise may win."""
    shape, gain = sample.mean.shape, sample.flat_value[0] - value
    return bool(shape.phases or shape.centres or shape.corners) and gain < 0.4 * value


def _alone(full: Objective, which: int) -> Objective:
    """One of the data sets, without its padding."""
    one = np.array([which])
    return full.take_sets(one).take_rows(slice(pick(full.counts, one)[0]))


def _from_near_zero(full: Objective, best: Array) -> tuple[Optima | None, bool]:
    """For data far from zero: better optima than `best` (1, p), or whether one is out of reach."""
    wide = subsample(full, 5 * SUBSAMPLE)
    value = wide.value(best, ONE_SET)[0]
    is_fine = np.isfinite(value) and pattern_left(wide, best) < SOME_PATTERN
    if is_fine or (near := near_zero(full)) is None:
        return None, False
    theta = search(near).theta[:, 0]
    if not subsample(near, 5 * SUBSAMPLE).value(theta, ONE_SET)[0] < 0.95 * value:
        return None, False
    if (start := carried_out(full, near, theta)) is None:
        return None, True
    ended = judged(full, refine(wide, start[None], ONE_SET, 20, 1e-8), ONE_SET)
    return ended.beside(Optima.none(1, full.mean.size)).take(slice(None), slice(KEPT)), False


def _by_shooting(full: Objective, function: Dynamics, count: int, hint: Array | None) -> Found:
    found, unsettled = Optima.none(count, full.mean.size), np.zeros(count, dtype=bool)
    ties = np.full((count, 2 * KEPT, full.mean.size), np.nan)
    for one in track(range(count), "Searching"):
        shooting = Shooting(full if count == 1 else _alone(full, one), function)
        unsettled[one] = not shooting.carry_on(
            None if hint is None else pick(hint, np.array([one]))
        )
        found.put(np.array([one]), shooting.found)
        own = shooting.ties[: 2 * KEPT]
        ties[one, : len(own)] = own
    return Found(found.theta, found.value, found.degeneracy, unsettled, ties)


def search(full: Objective, count: int = 1, hint: Array | None = None) -> Found:
    """The best few optima of each of `count` ungrouped data sets, best first.

    `hint` (sets, p) is a rough start, with NaN where there is none; some draws will use it.
    """
    if full.limits.conditions and (mirror := mirror_of(full.mean)):
        hint = None if hint is None else mirror.with_positive_slope(hint)
        turned = search(replace(full, mean=mirror.unordered), count, hint)
        return replace(
            turned, theta=mirror.in_order(turned.theta), ties=mirror.in_order(turned.ties)
        )
    full = full.rough()
    mean, sets, unsettled = full.mean, np.arange(count), np.zeros(count, dtype=bool)
    objective = subsample(full, SUBSAMPLE) if count == 1 else full
    nonlinear, ties = mean.size - len(mean.linear_names), np.empty((count, 0, mean.size))
    if not nonlinear:
        start = objective.limits.inside(np.zeros((count, 1, mean.size)))
        start = best_draws(objective, start, sets, 1, ~objective.limits.held)
        found = refine(objective, start, sets, 50, 1e-10)
        return Found(found.theta, found.value, found.degeneracy, unsettled, ties)
    if isinstance(mean.function, Dynamics):
        return _by_shooting(full, mean.function, count, hint)
    found, ends, rounds = Optima.none(count, mean.size), None, np.zeros(count, dtype=int)
    is_sum = bool(terms := terms_of(full))
    if nonlinear <= 5 or len(terms) <= 2:
        found, ends = _in_rounds(full, objective, count, hint)
        if objective.rows < full.rows and _is_faint(objective, found.value[0, 0]):
            objective = subsample(full, _ROWS_IF_FAINT * (4 if mean.shape.phases else 1))
            found, ends = _in_rounds(full, objective, count, hint)
    further = np.full(count, is_sum or full.effort > 1 or mean.function.may_cancel())
    if ends is not None:
        values = ends.value.reshape(count, -1)
        agree = reaches(objective, values, found.value[:, 0], sets)
        level = found.value[:, :1] * (1 + 1e-4) + rounding_floor(objective, sets)[:, None]
        tied = agree & (values <= level)
        ties = np.where(tied[..., None], ends.theta.reshape(count, -1, mean.size), np.nan)
        rounds = agree.reshape(ends.value.shape).any(axis=2).sum(axis=1)
        further |= agree.sum(axis=1) < 0.25 * np.sum(~np.isnan(values), axis=1)
        if mean.shape.phases and nonlinear > 2:
            # Starts agree most readily on a slow wave that passes through the middle of fringes.
            left = likeness(objective.stack(found.theta[:, 0], sets)[-1])
            further |= np.abs(left) > SOME_PATTERN
    for one in sets[further].tolist():
        attempts = Attempts(full if count == 1 else _alone(full, one))
        attempts.begin_at(found.take(np.array([one])), rounds[one])
        if attempts.is_needed:
            unsettled[one] = not attempts.carry_on()
            found.put(np.array([one]), attempts.found)
    for one in sets.tolist() if is_far_off(full) else ():
        at = np.array([one])
        better, is_out_of_reach = _from_near_zero(_alone(full, one), found.theta[at, 0])
        unsettled[one] |= is_out_of_reach
        if better is not None:
            found.put(at, better)
    return Found(found.theta, found.value, found.degeneracy, unsettled, ties)
