"""What every way of searching shares: scoring draws, descending from them, and ranking the ends."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.degeneracy import POLE, REGULAR, degeneracy_of, fits_rounding
from nlwidgets.engine.starts.structure import terms_of
from nlwidgets.thresholds import SAME_OPTIMUM, SAME_VALLEY, TRUE_POLE_GAIN

KEPT = 4
#: About how many rows of a long table are searched.
SUBSAMPLE = 400
_SAME = 1e-6


@dataclass(frozen=True)
class Optima:
    """Candidates (sets, k, ...) and the degeneracy, if any, that each relies on."""

    theta: Array
    value: Array
    degeneracy: Array

    @staticmethod
    def none(count: int, size: int) -> "Optima":
        shape = (count, KEPT)
        return Optima(np.ones((*shape, size)), np.full(shape, np.inf), np.zeros(shape, int))

    def put(self, sets: Array, other: "Optima") -> None:
        self.theta[sets], self.value[sets] = other.theta, other.value
        self.degeneracy[sets] = other.degeneracy

    def take(self, *index: Array | slice | int) -> "Optima":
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


def afforded(objective: Objective, count: int) -> int:
    """So many draws or starts, or fewer where each costs a call of its own."""
    return max(count // 4, 2) if objective.mean.function.is_costly else count


def is_treacherous(objective: Objective) -> bool:
    """Whether draws can agree on a poor optimum, as they do for sums and for waves."""
    mean = objective.mean
    may_oscillate = mean.shape.phases or mean.function.terms() is None
    return bool(terms_of(objective) or (may_oscillate and np.count_nonzero(~mean.linear) > 1))


def rounding_floor(objective: Objective, sets: Array) -> Array:
    """Differences in value that are no more than rounding."""
    return 1e-26 * pick(objective.magnitude, sets) + np.zeros(len(sets))


def refine(
    objective: Objective,
    theta: Array,
    sets: Array,
    steps: int,
    tolerance: float,
    free: Array | bool = True,
) -> Optima:
    """Descend from starts (sets, k, p)."""
    shape, owners = theta.shape[:2], np.repeat(sets, theta.shape[1])
    ended = descend(
        objective,
        theta.reshape(len(owners), -1),
        owners,
        free=np.asarray(free),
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


def _charged(objective: Objective, theta: Array, sets: Array) -> Array:
    """The values, with far more added than rounding errors can have gained them."""
    value = objective.value(theta, sets)
    noise = np.abs(objective.jittered_value(theta, sets) - value)
    charge = np.where(fits_rounding(objective, theta, sets, value), 0.05 * value + 100 * noise, 0)
    return np.asarray(value + charge)


def finished(
    objective: Objective, full: Objective, starts: Array, sets: Array, vetted: bool = True
) -> Optima:
    """The optima that starts (sets, k, p) lead to. If `vetted`, rounding errors gain none."""
    optima, owners = refine(objective, starts, sets, 60, 1e-8), np.repeat(sets, starts.shape[1])
    theta, value = optima.theta.reshape(len(owners), -1), optima.value.ravel()
    if vetted and (spent := fits_rounding(objective, theta, owners, value)).any():
        # On its way to infinity a fit stops improving long before the arithmetic gives out.
        whose, begun = owners[spent], starts.reshape(theta.shape)[spent]
        ways = np.array([theta[spent], begun])
        charged = np.array([_charged(objective, way, whose) for way in ways])
        theta[spent] = ways[charged.argmin(axis=0), np.arange(len(whose))]
        value[spent] = charged.min(axis=0)
    return judged(full, optima, sets)


def reaches(objective: Objective, values: Array, best: Array, sets: Array) -> Array:
    """Which values (sets, k) are as good as the best."""
    gap = SAME_VALLEY * best
    if is_treacherous(objective):
        # Waves that all miss the points explain little, and so would all seem to end alike.
        gap = SAME_OPTIMUM * np.minimum(best, np.abs(pick(objective.flat_value, sets) - best))
    gap = gap + rounding_floor(objective, sets)
    return np.asarray(np.abs(values - best[:, None]) <= gap[:, None])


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
    other_signs: bool = False,
) -> Array:
    """The draws (sets, count, p) that fit best once their `free` linear parameters are solved.

    With `other_signs` a few more follow: for each nonlinear parameter, the best draw in which it
    has the other sign than in the very best. A descent seldom crosses zero.
    """
    flat = draws.reshape(-1, draws.shape[-1])
    owners = np.repeat(sets, draws.shape[1])
    value = objective.value(flat, owners, np.broadcast_to(free, flat.shape))
    if objective.family is not None and (impossible := np.isinf(value)).any():
        # Least squares may leave the family's range; the curve nearest to a constant seldom does.
        level = np.broadcast_to(objective.y.mean(axis=1, keepdims=True), objective.y.shape)
        tamed, whose = flat[impossible], owners[impossible]
        replace(objective, y=level).value(tamed, whose, np.broadcast_to(free, tamed.shape))
        flat[impossible], value[impossible] = tamed, objective.value(tamed, whose)
    every, places = np.arange(len(sets))[:, None], _places(count, draws.shape[1])
    order = np.argsort(value.reshape(draws.shape[:2]), axis=1, kind="stable")
    chosen = order[:, places]
    if other_signs:
        is_negative = draws[every, order][..., ~objective.mean.linear] < 0
        ranks = (is_negative != is_negative[:, :1]).argmax(axis=1)
        chosen = np.hstack([chosen, order[every, ranks[:, ranks.any(axis=0)]]])
    return draws[every, chosen]
