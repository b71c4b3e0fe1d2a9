"""Starts for many data sets at once, from one shared stock of curves.

A search draws and scores curves for each set apart. But sets along a like x can share them: with
an orthonormal basis Q of a curve's linear terms, the least sum of squares of every set y is
|y|**2 - |Q'y|**2, and so one product of matrices scores the whole stock on all the sets. The stock
begins as random draws, and gains the optima of the sets that are done.

This settles only the plain cases: a curve that explains nearly all and leaves no pattern, so that
no other curve can do better, and a smooth one that explains nothing. The rest need the search.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.linalg.normal_equations import CHUNK
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent, descend
from nlwidgets.engine.mean.formula import Formula
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.methods.origins import is_far_off
from nlwidgets.engine.starts.mirror import mirror_of
from nlwidgets.engine.starts.patterns import likeness
from nlwidgets.engine.starts.structure import terms_of
from nlwidgets.thresholds import PLAIN_LIKENESS, PLAIN_SHARE_LEFT

FEWEST_SETS = 40
_MOST_PLACES = 256
#: Of the stock: the draws in all and for one set, the sets that they are for, and the optima.
_DRAWS, _FEWEST_DRAWS_EACH, _DRAWN_FOR, _MOST_LENT = 256, 16, 24, 128
#: With fewer degrees of freedom a pattern is hard to see, and a peak or a wave has rival optima.
_FEWEST_DF = 20
#: As a share of all the variation: a branch whose best curve is further behind cannot catch up.
_BEHIND = 0.2


def _is_rugged(objective: Objective) -> bool:
    return bool(objective.mean.shape.phases or objective.mean.shape.centres)


def _unordered(objective: Objective) -> Objective:
    mirror = mirror_of(objective.mean) if objective.limits.conditions else None
    return replace(objective, mean=mirror.unordered) if mirror else objective


def can_borrow(objective: Objective) -> bool:
    """Not for a curve with many optima that draw much the same line, such as a sum or a break."""
    if len(objective.y) < FEWEST_SETS or len(objective.variables) != 1 or objective.effort > 1:
        return False
    mean = (objective := _unordered(objective)).mean
    shape, nonlinear = mean.shape, mean.size - len(mean.linear_names)
    if not isinstance(mean.function, Formula) or shape.corners or mean.limits.conditions:
        return False
    if len(shape.phases) + len(shape.centres) > 1 or not 0 < nonlinear <= 2:
        return False
    is_short = _is_rugged(objective) and objective.counts.min() - mean.size < _FEWEST_DF
    return not (
        is_short or mean.function.may_cancel() or terms_of(objective) or is_far_off(objective)
    )


@dataclass(frozen=True)
class _Grid:
    """All the sets at the same places along x. Where they had other places, it is only a sketch."""

    x: Array
    #: (sets, places), and the root of each place's usual weight.
    y: Array
    roots: Array
    #: Per set: whether it has just these places, or all but a few of them.
    is_true: Array

    @classmethod
    def of(cls, objective: Objective) -> "_Grid":
        (x,), y, roots = objective.variables.values(), objective.y, objective.root_weights
        weights = np.ones((1, objective.rows)) if roots is None else roots**2
        if len(x) == 1 and objective.rows <= 2 * _MOST_PLACES:
            return cls(x[0], y, np.sqrt(weights.mean(axis=0)), np.ones(len(y), dtype=bool))
        places = np.unique(x[:: len(x) // 50 + 1])
        if len(places) > (size := min(objective.rows, _MOST_PLACES)):
            places = np.quantile(places, np.linspace(0, 1, size))
        nearest = np.searchsorted((places[1:] + places[:-1]) / 2, x)
        cells, shape = (nearest + len(places) * np.arange(len(y))[:, None]).ravel(), (len(y), -1)
        total, sums = (
            np.bincount(cells, (weights * one).ravel(), len(y) * len(places)).reshape(shape)
            for one in (np.ones(y.shape), y)
        )
        # An empty place takes the value before it, or else the first.
        has = total > 0
        filled = np.maximum.accumulate(has * np.arange(len(places)), axis=1)
        filled = np.maximum(filled, has.argmax(axis=1)[:, None])
        is_true = (places[nearest] == x).all(axis=1) & (has.mean(axis=1) >= 0.8)
        means = np.take_along_axis(sums / total, filled, axis=1)
        return cls(places, means, np.sqrt(total.mean(axis=0)), is_true)

    def misfits(self, objective: Objective, stock: Array, sets: Array) -> Array:
        """(sets, stock): the least sums of squares, less a constant for each set."""
        mean, y = objective.mean, self.y[sets] * self.roots
        terms = mean.linear_terms(stock, dict.fromkeys(objective.variables, self.x[None]))
        *columns, offset = (np.atleast_2d(term * self.roots) for term in terms)
        is_finite = np.isfinite(sum(term.sum(axis=1) for term in (*columns, offset)))
        lower, upper = mean.limits.lower[mean.linear], mean.limits.upper[mean.linear]
        found, basis = np.zeros((len(y), len(stock))), list[Array]()
        # Gram-Schmidt, with the terms that all the curves share taken first.
        for at in sorted(range(len(columns)), key=lambda at: len(columns[at])):
            column = np.nan_to_num(columns[at], posinf=0, neginf=0)
            size = np.vecdot(column, column)
            for unit in basis:
                column = column - np.vecdot(column, unit)[:, None] * unit
            left = np.vecdot(column, column)
            basis.append(unit := column * np.where(left > 1e-16 * size, left**-0.5, 0)[:, None])
            if len(unit) == 1:
                y = y - (y @ unit.T) * unit
                offset = offset - (offset @ unit.T) * unit
                continue
            along = y @ unit.T
            if offset.any():
                along -= np.vecdot(offset, unit)
            if lower[at] >= 0 or upper[at] <= 0:
                along = along.clip(*((0, None) if lower[at] >= 0 else (None, 0)))
            found -= along * along
        if offset.any():
            found += np.vecdot(offset, offset) - 2 * y @ offset.T
        found[:, ~(is_finite & np.isfinite(found[0]))] = np.inf
        return found


@dataclass(frozen=True)
class Borrowed:
    theta: Array
    value: Array
    #: Whether no search could do better.
    is_plain: Array
    #: Whether the whole stock was tried on a smooth curve's very rows, so that little was missed.
    is_thorough: Array


def _residuals(objective: Objective, theta: Array, sets: Array) -> Array:
    size = max(CHUNK // objective.rows, 1)
    parts = [slice(first, first + size) for first in range(0, len(sets), size)]
    fitted = np.concatenate([objective.fitted(theta[part], sets[part]) for part in parts])
    return objective.whiten(objective.y[sets] - fitted, sets)


def _thinned(theta: Array, most: int) -> Array:
    return theta[:: len(theta) // most + 1]


def _drawn(objective: Objective, sets: Array) -> Array:
    """Draws for a wave follow a set's own periodogram, so those are made for many sets."""
    sets = _thinned(sets, _DRAWN_FOR) if objective.mean.shape.phases else sets[:1]
    count = max(_DRAWS // len(sets), _FEWEST_DRAWS_EACH)
    return StartSampler(objective).draw(sets, count).reshape(-1, objective.mean.size)


def _descended(
    objective: Objective, stock: Array, misfits: Array, sets: Array, steps: int
) -> Descent:
    """From each set's best curve. A rate of the other sign is another branch of the formula, which
    may fit much alike, so its best curve has a turn too unless it is far behind."""
    mean, best = objective.mean, misfits.argmin(axis=1)
    go = partial(descend, objective, project=True, steps=steps, damping=1e-4, tolerance=1e-5)
    ended, places = go(stock[best], sets), mean.function.places(*objective.variables)
    is_rate = ~(mean.linear | np.isin(mean.names, list(places)) | _is_rugged(objective))
    branch = (stock[:, is_rate] < 0) @ 2 ** np.arange(np.count_nonzero(is_rate))
    reach = misfits[np.arange(len(sets)), best] + _BEHIND * pick(objective.flat_value, sets)
    for one in np.unique(branch) if branch.any() else ():
        own = misfits[:, branch == one]
        (near,) = ((own.min(axis=1) < reach) & (branch[best] != one)).nonzero()
        if near.size:
            other = go(stock[branch == one][own[near].argmin(axis=1)], sets[near])
            (wins,) = (other.value < ended.value[near] * (1 - 1e-4)).nonzero()
            ended.put(near[wins], other.take(wins))
    return ended


def borrowed(ordered: Objective) -> Borrowed:
    """For ungrouped data sets that `can_borrow`."""
    objective, count = _unordered(ordered), len(ordered.y)
    grid, is_rugged = _Grid.of(objective), _is_rugged(objective)
    theta, value = np.ones((count, objective.mean.size)), np.full(count, np.inf)
    is_plain, every = np.zeros(count, dtype=bool), np.arange(count)
    most_alike = PLAIN_LIKENESS[bool(objective.counts.min() - theta.shape[1] >= _FEWEST_DF)]

    def attempt(curves: Array, sets: Array, steps: int) -> None:
        ended = _descended(objective, curves, grid.misfits(objective, curves, sets), sets, steps)
        is_strong = ended.value < PLAIN_SHARE_LEFT * pick(objective.flat_value, sets)
        is_strong &= ended.status == CONVERGED
        if (strong := sets[is_strong]).size:
            is_plain[strong] = (
                likeness(_residuals(objective, ended.theta[is_strong], strong)) < most_alike
            )
        is_better = (ended.value < value[sets]) | is_plain[sets]
        theta[sets[is_better]], value[sets[is_better]] = (
            ended.theta[is_better],
            ended.value[is_better],
        )

    attempt(stock := _drawn(objective, every), every[::4], 10)
    attempt(np.vstack([stock, _thinned(theta[is_plain], _MOST_LENT)]), every[~is_plain], 12)
    # Draws of their own, for as long as that settles a fair share of those that are left.
    while is_rugged and (left := every[~is_plain]).size:
        attempt(np.vstack([_drawn(objective, left), theta[is_plain]]), left, 20)
        if is_plain[left].mean() < 0.1:
            break
    if objective is not ordered and (mirror := mirror_of(ordered.mean)):
        theta = mirror.in_order(theta)
    return Borrowed(theta, value, is_plain, grid.is_true & (not is_rugged) & np.isfinite(value))
