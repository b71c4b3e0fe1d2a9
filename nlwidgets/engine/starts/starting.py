"""Starts for a whole problem: the user's completed, a quick guess, or the search's best."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array, is_finite
from nlwidgets.engine.problem.coefficients import build_layout
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import pooled, split, subsample, ungrouped
from nlwidgets.engine.starts.degeneracy import (
    REGULAR,
    SPIKE,
    can_degenerate,
    can_narrow,
    degeneracy_of,
)
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.methods.corners import may_stop_at_corners, past_corners
from nlwidgets.engine.starts.optima import Optima, best_draws, refine, rounding_floor
from nlwidgets.engine.starts.search import search
from nlwidgets.engine.starts.symmetry import canonical, conventional, equivalents, hidden_ties
from nlwidgets.formula.tree import with_values
from nlwidgets.progress import track
from nlwidgets.thresholds import CLOSE_RIVAL

_ROWS_PER_SET = 300
_ROWS_PER_LOT = 25_000
_SAMPLED_CELLS = 60
_MOST_LABELLINGS = 6
#: The rows of all the descents from rivals, together.
_RIVAL_ROWS = 500_000


def parameter_start(problem: Problem) -> Array:
    """(1, parameters): the user's start with the groups averaged, and NaN where there is none."""
    layout, given = problem.mean.layout, ~np.isnan(problem.start)
    given &= [not coefficient.is_offset for coefficient in layout.coefficients]
    size = len(layout.parameters)
    sums = np.bincount(layout.owners[given], problem.start[given], minlength=size)
    return (sums / np.bincount(layout.owners[given], minlength=size))[None]


def complete(objective: Objective, given: Array, sets: Array) -> Array:
    """Ungrouped starts (sets, p): what is given, and the best of some draws for the rest."""
    given, missing = objective.limits.inside(given), np.isnan(given)
    if not missing.any():
        return given
    draws = StartSampler(objective).draw(
        sets, 128 if (missing & ~objective.mean.linear).any() else 1, given
    )
    draws = np.where(missing[:, None], draws, given[:, None])
    return best_draws(objective, draws, sets, 1, missing[0])[:, 0]


def pooled_sample(problem: Problem, rows: int = 200) -> Objective:
    """About this many of the problem's rows, with all its groups as one."""
    return subsample(pooled(problem.objective, problem.parameter_limits), rows)


def completed_start(problem: Problem) -> Array:
    start, mean = problem.start, problem.mean
    if not is_finite(start):
        flat = pooled_sample(problem, 600)
        filled = mean.layout.spread(complete(flat, parameter_start(problem), ONE_SET))[0]
        start = np.where(np.isnan(start), filled, start)
    return mean.limits.inside(start[None])


def by_cell(problem: Problem, objective: Objective, most: int | None = _ROWS_PER_SET) -> Objective:
    return split(ungrouped(objective, problem.parameter_limits), problem.mean.cells[1], most)


def cell_parameters(mean: GroupedMean, theta: Array) -> Array:
    """(cells, parameters) for one vector of coefficients."""
    return np.stack(np.broadcast_arrays(*mean.cell_values(theta[None]).values()), axis=-1)[0]


def group_degeneracy(problem: Problem, theta: Array) -> Array:
    """The degeneracy that each member (batch, p) relies on, in any group."""
    mean = problem.mean
    if not can_degenerate(mean):
        return np.zeros(len(theta), dtype=int)
    if not mean.layout.grouped:
        flat = pooled(problem.objective, problem.parameter_limits)
        return degeneracy_of(flat, theta, np.zeros(len(theta), dtype=int))
    cells = by_cell(problem, problem.objective, 2000)
    sets = np.arange(len(cells.y))
    kinds = np.array([degeneracy_of(cells, cell_parameters(mean, t), sets) for t in theta])
    if not can_narrow(mean, problem.designs):
        # A width that most groups can see is no guess in one that has few points on its peak.
        spikes = kinds == SPIKE
        kinds[spikes & (spikes.mean(axis=1, keepdims=True) < 0.5)] = REGULAR
    return np.asarray(kinds.max(axis=1))


def _labellings(flat: Objective, theta: Array, others: Array) -> Array:
    """`theta` (1, p) and its ties, which groups or random effects may tell apart."""
    candidates, tied, windows = equivalents(flat, theta, ONE_SET, theta)
    hidden, real = hidden_ties(flat, theta, others)
    ties = np.vstack([candidates[tied], hidden[real]])
    # A sign or a phase can be changed in every group alike; a swap of labels cannot.
    sizes = np.abs(np.delete(ties, list(windows), axis=1))
    alike = np.isclose(sizes[:, None], sizes, 1e-4, 0).all(axis=2)
    return ties[~np.tril(alike, -1).any(axis=1)][:_MOST_LABELLINGS]


class _ByCell(NamedTuple):
    #: (cells, parameters)
    best: Array
    unsettled: Array
    #: (cells, parameters): each cell's next best optimum, and how much worse it is, in dispersions.
    runner_up: Array
    rise: Array

    def rivals(self, mean: GroupedMean) -> Array:
        """(k, coefficients): the best, each time with one cell at a runner-up that is close."""
        most = np.clip(_RIVAL_ROWS // len(mean.cells[1]), 2, 100)
        cells = np.argsort(self.rise, kind="stable")[:most]
        cells = cells[self.rise[cells] < CLOSE_RIVAL]
        is_moved = cells[:, None, None] == np.arange(len(self.best))[:, None]
        moved = np.where(is_moved, self.runner_up, self.best)
        starts = [mean.layout.fitted_to(values, mean.cells[0]) for values in moved]
        return np.reshape(starts, (-1, mean.size))


def _searched_by_cell(cells: Objective, now: Array, hold: Array) -> _ByCell:
    """A search of each cell by itself, with the parameters to `hold` as they are `now`."""
    mean = cells.mean
    held = {name: now[0, at] for at, name in enumerate(mean.names) if hold[at]}
    names = tuple(name for name in mean.names if name not in held)
    conditions = [replace(c, margin=with_values(c.margin, held)) for c in mean.limits.conditions]
    limits = replace(
        mean.limits.select(~hold), conditions=tuple(c for c in conditions if c.margin.params)
    )
    layout = build_layout(names, {}, {})
    mean = replace(mean, function=mean.function.holding(held), layout=layout, limits=limits)
    values, own, usual = now.copy(), now[:, ~hold], np.median(now[:, ~hold], axis=0)
    unsettled, rise = np.zeros(len(now), dtype=bool), np.full(len(now), np.inf)
    runner_up = now.copy()
    lots = np.array_split(np.arange(len(now)), -(-cells.y.size // _ROWS_PER_LOT))
    for lot in track(lots, "Searching each group"):
        some = replace(cells.take_sets(lot), mean=mean)
        found = search(some, len(lot), own[lot])
        best = conventional(some, found.theta[:, 0], found.ties, usual)
        unsettled[lot] = found.unsettled
        values[np.ix_(lot, ~hold)] = np.where(np.isfinite(found.value[:, :1]), best, own[lot])
        if found.value.shape[1] > 1:
            runner_up[np.ix_(lot, ~hold)] = found.theta[:, 1]
            gap = (found.value[:, 1] / found.value[:, 0] - 1) * (some.counts - len(names))
            rise[lot] = np.where((found.degeneracy[:, 1] == REGULAR) & (gap > 1e-4), gap, np.inf)
    return _ByCell(values, unsettled, runner_up, rise)


def _suits_a_sample(cells: Objective, now: Array, n_shared: int) -> bool:
    """Whether searches of their own gain some of many cells only what chance would give them."""
    sample, sets = (
        np.linspace(0, len(now) - 1, _SAMPLED_CELLS, dtype=int),
        np.arange(_SAMPLED_CELLS),
    )
    some, hold = cells.take_sets(sample), np.zeros(now.shape[1], dtype=bool)
    apart = some.value(_searched_by_cell(some, now[sample], hold).best, sets)
    gains = (some.counts - now.shape[1]) * np.log(some.value(now[sample], sets) / apart)
    return bool(np.mean(gains < 1 + 4 * n_shared) >= 0.9)


def _descended(problem: Problem, objective: Objective, starts: Array) -> Optima:
    ended = refine(objective, objective.limits.inside(starts)[None], ONE_SET, 60, 1e-9)
    return Optima(ended.theta, ended.value, group_degeneracy(problem, ended.theta[0])[None])


def _past_corners(problem: Problem, objective: Objective, optima: Optima) -> Optima:
    """With the best one's neighbours: each group's own, and then those that move all the groups."""
    if not (mean := problem.mean).shape.corners:
        return optima
    floor = rounding_floor(objective, ONE_SET)
    own = np.isin(mean.names, list(problem.designs))
    if own.any() and may_stop_at_corners(cells := by_cell(problem, objective, None)):
        values = past_corners(cells, cell_parameters(mean, optima.best(1, floor).theta[0, 0]), own)
        start = mean.layout.fitted_to(values, mean.cells[0])[None]
        optima = optima.beside(_descended(problem, objective, start))
    shares = not (own | np.isin(mean.names, mean.linear_names)).all()
    if shares and not mean.blocks and may_stop_at_corners(objective):
        start = past_corners(objective, optima.best(1, floor).theta[0])
        optima = optima.beside(_descended(problem, objective, start))
    return optima


def _grouped_optima(
    problem: Problem, objective: Objective, starts: Array
) -> tuple[Optima, _ByCell | None]:
    """From the pooled curves, and from each cell's own, for groups may differ beyond reach."""
    mean, floor = problem.mean, rounding_floor(objective, ONE_SET)
    shared = np.array([name not in problem.designs for name in mean.names])
    linear, apart = np.isin(mean.names, mean.linear_names), None
    optima = _descended(problem, objective, mean.layout.spread(starts))
    if linear.all():
        return optima, apart
    cells = by_cell(problem, objective)
    fewest = np.median(np.bincount(mean.cells[1]))
    holds = [np.zeros_like(shared)]
    if shared.any() and (~shared & ~linear).any():
        holds.append(shared)
    holds = [hold for hold in holds if fewest > np.count_nonzero(~hold)]

    def best_so_far() -> Array:
        return cell_parameters(mean, optima.best(1, floor).theta[0, 0])

    # The search with nothing held is there to mend the shared values, which a sample can clear.
    skippable = shared.any() and fewest > len(shared) and len(cells.y) > 2 * _SAMPLED_CELLS
    if skippable and _suits_a_sample(cells, best_so_far(), int(shared.sum())):
        holds = holds[1:]
    for hold in holds:
        apart = _searched_by_cell(cells, best_so_far(), hold)
        start = mean.layout.fitted_to(apart.best, mean.cells[0])[None]
        optima = optima.beside(_descended(problem, objective, start))
    return optima, apart


class Searched(NamedTuple):
    #: (1, k, coefficients): the best few optima, best first.
    theta: Array
    #: (k, coefficients): the pooled curve under each labelling, if random effects need them.
    labellings: Array
    #: Per cell, or one for all.
    unsettled: Array
    #: (k, coefficients): at or near the next best optima.
    rivals: Array


def searched(problem: Problem, objective: Objective) -> Searched:
    """The problem's optima under this objective's weights."""
    flat, hint = pooled(objective, problem.parameter_limits), parameter_start(problem)
    if guesses := problem.curve.guesses:
        hint = np.where(np.isnan(hint), [guesses.get(n, np.nan) for n in flat.mean.names], hint)
    whole, mean = search(flat, 1, None if np.isnan(hint).all() else hint), problem.mean
    usable = np.isfinite(whole.value[0]) & (
        (whole.degeneracy[0] == REGULAR) | (np.arange(whole.value.size) == 0)
    )
    found, unsettled = whole.take(slice(None), np.flatnonzero(usable)), whole.unsettled
    if not usable.any():
        return Searched(found.theta, found.theta[0], unsettled, found.theta[0])
    few, floor = subsample(flat, 200), rounding_floor(objective, ONE_SET)
    if not mean.layout.grouped:
        ranked = found.theta
        if few.rows < flat.rows or objective.correlation is not None:
            # On part of the rows, close rivals may have been ranked the wrong way round.
            close = found.theta[0, found.value[0] < 1.3 * found.value[0, 0] + floor]
            found = _descended(problem, flat if objective.correlation is None else objective, close)
        found = _past_corners(problem, objective, found)
        found = found if found.theta is ranked else found.best(3, floor)
    found.theta[0, :1] = labellings = conventional(few, found.theta[0, :1], whole.ties, hint)
    if mean.layout.grouped or problem.errors.effect_names:
        others = np.hstack([whole.theta[:, :1], whole.ties])
        labellings = _labellings(few, labellings, others)
    rivals = found.theta[0, 1:]
    if mean.layout.grouped:
        rival = canonical(few, rivals[:1], ONE_SET, hint) if len(rivals) else rivals
        found, apart = _grouped_optima(problem, objective, np.vstack([labellings, rival]))
        found = _past_corners(problem, objective, found).best(3, floor)
        unsettled = apart.unsettled if apart else np.zeros(mean.cells[1].max() + 1, dtype=bool)
        alike = [found.theta[0, 1:], mean.layout.spread(rivals[1:])]
        rivals = np.vstack([*alike, apart.rivals(mean)] if apart else alike)
    return Searched(found.theta, mean.layout.spread(labellings), unsettled, rivals)
