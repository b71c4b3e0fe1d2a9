"""Optima that fit the points by a degeneracy, and say nothing true about what lies between them."""

from collections.abc import Container, Mapping
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.periodogram import highest_frequency
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.evaluate import program
from nlwidgets.formula.tree import Node, var
from nlwidgets.thresholds import POLE_HEIGHT, ROUNDING_SHARE, SPIKE_FOOT, SPIKE_SHOULDER

REGULAR, POLE, SPIKE, ALIAS = range(4)
_FINER = 6
_MOST_ROWS = 4000


def can_degenerate(mean: GroupedMean) -> bool:
    shape = mean.shape
    is_known = shape.centres or shape.phases or shape.divisors or len(shape.corners) > 1
    return bool(is_known or mean.function.hides_poles)


def can_narrow(mean: GroupedMean, free: Container[str]) -> bool:
    """Whether these parameters can set a peak's width, and not just its place and height."""
    shaping = [name for name in mean.names if name in free and name not in mean.linear_names]
    places = {name for x in mean.function.variables for name in mean.function.places(x)}
    return not places.issuperset(shaping) or len(shaping) > max(len(mean.shape.centres), 1)


def _spaced(rows: int, most: int) -> Array:
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def _finer(x: Array) -> Array:
    """The values of x with several more in each gap."""
    steps = np.arange(_FINER) / _FINER
    between = x[:, :-1, None] + np.diff(x, axis=1)[:, :, None] * steps
    return np.concatenate([between.reshape(len(x), -1), x[:, -1:]], axis=1)


@lru_cache(maxsize=512)
def _are_straight(divisors: tuple[Node, ...], name: str) -> bool:
    """Whether the ends of x are enough to see a change of sign."""
    return not any(gradient(divisor, (var(name),))[0].variables for divisor in divisors)


def _has_pole(mean: GroupedMean, name: str, x: Array, theta: Array, rows: Array) -> Array:
    """Whether the curve is infinite where a divisor changes sign; sin(x)/x is not."""
    found = np.zeros(len(theta), dtype=bool)
    for divisor in map(program, mean.shape.divisors):
        negative = divisor({name: x}, mean.values(theta))[0] < 0
        if not (negative.any() and (changes := negative[:, 1:] != negative[:, :-1]).any()):
            continue
        positions, at = np.nonzero(changes)
        grid, values = np.broadcast_to(x, negative.shape), mean.values(theta[positions])
        left, right = grid[positions, at, None], grid[positions, at + 1, None]
        for _ in range(30):
            middle = (left + right) / 2
            same = (divisor({name: middle}, values)[0] < 0) == negative[positions, at, None]
            left, right = np.where(same, middle, left), np.where(same, right, middle)
        beside = mean.fitted(theta[positions], {name: np.hstack([left, right])})
        fitted = mean.fitted(theta[positions], {name: pick(rows, positions)})
        tall = np.fmax.reduce(np.abs(beside), axis=1) > POLE_HEIGHT * np.abs(fitted).max(axis=1)
        found[positions[tall]] = True
    return found


def _shows_pole(mean: GroupedMean, name: str, x: Array, theta: Array) -> Array:
    """As `_has_pole`, from the curve alone: it jumps against its direction, and ever higher."""
    x = np.unique(x)[None] if len(x) == 1 else x
    found, shape = np.zeros(len(theta), dtype=bool), (len(theta), x.shape[1])
    fitted = np.broadcast_to(mean.fitted(theta, {name: x}), shape)
    rises = np.full((len(theta), shape[1] + 1), np.nan)
    rises[:, 1:-1] = fitted[:, 1:] - fitted[:, :-1]
    before, jump, after = rises[:, :-2], rises[:, 1:-1], rises[:, 2:]
    is_against = ~((before * jump >= 0) | (after * jump >= 0))
    sizes = np.where(is_against & (np.abs(jump) > np.fmax(np.abs(before), np.abs(after))), jump, 0)
    (live,) = np.nonzero(sizes.any(axis=1))
    if not live.size:
        return found
    at = np.argmax(np.abs(sizes[live]), axis=1)[:, None] + [0, 1]
    ends, heights = (np.take_along_axis(one, at, 1) for one in (pick(x, live), fitted[live]))
    way, top = np.sign(np.diff(heights)), POLE_HEIGHT * np.abs(fitted[live]).max(axis=1)
    for _ in range(30):
        middle = ends.mean(axis=1, keepdims=True)
        height = mean.fitted(theta[live], {name: middle})
        # Nearer the pole the curve is further out than at either end. If not, there is none.
        is_out = (height - heights) * way * [-1, 1] > 0
        found[live] = is_out.any(axis=1) & (np.abs(height[:, 0]) > top)
        ends, heights = np.where(is_out, middle, ends), np.where(is_out, height, heights)
        kept = is_out.any(axis=1) & ~found[live]
        live, ends, heights, way, top = (one[kept] for one in (live, ends, heights, way, top))
        if not live.size:
            break
    return found


def _has_spike(mean: GroupedMean, name: str, x: Array, theta: Array) -> Array:
    """Whether a part of the curve leaves its baseline at no more than one or two values of x."""
    distinct = np.diff(x, axis=1, prepend=-np.inf) > 0
    found = np.zeros(len(theta), dtype=bool)
    for number, part in enumerate(mean.linear_terms(theta, {name: x})):
        if np.shape(part) != (len(theta), x.shape[1]):
            continue
        level = np.median(part[:, :: 1 + x.shape[1] // 100], axis=1, keepdims=True)
        rise = np.abs(part - level) * distinct
        few = np.count_nonzero(rise > 0.1 * rise.max(axis=1, keepdims=True), axis=1) <= 4
        if not (positions := np.flatnonzero(few)).size:
            continue
        # The top may lie between two points, far above both.
        fine = mean.linear_terms(theta[positions], {name: _finer(pick(x, positions))})[number]
        fine, rise = np.abs(fine - level[positions]), rise[positions]
        top = fine.max(axis=1, keepdims=True)
        felt, high = (
            np.count_nonzero(rise > share * top, axis=1) for share in (SPIKE_FOOT, SPIKE_SHOULDER)
        )
        inside = np.maximum(fine[:, 0], fine[:, -1]) < 0.5 * top[:, 0]
        peaked = inside | bool(mean.shape.centres)
        found[positions] |= (top[:, 0] > 0) & (felt <= 2) & (high <= 1) & peaked
    return found & (np.count_nonzero(distinct, axis=1) > 4)


def _is_aliased(mean: GroupedMean, variables: Mapping[str, Array], theta: Array) -> Array:
    found = np.zeros(len(theta), dtype=bool)
    for phase in (phase for phase in mean.shape.phases if len(phase.variables) == 1):
        (name,) = phase.variables
        x = variables[name]
        ends = np.stack([x.min(axis=1), x.max(axis=1)], axis=1)
        # A long series is regular enough for a stretch of it to show its spacing.
        highest = highest_frequency(x[:, :_MOST_ROWS] if len(variables) == 1 else x)
        turned = np.diff(program(phase)({name: ends}, mean.values(theta))[0])[:, 0]
        found |= np.abs(turned) > highest * np.diff(ends)[:, 0] * (1 - 1e-6)
    return found


def fits_rounding(objective: Objective, theta: Array, sets: Array, value: Array) -> Array:
    """Whether huge terms cancel so badly that their rounding errors are part of the fit."""
    noise = np.abs(objective.jittered_value(theta, sets) - value)
    return noise > ROUNDING_SHARE * value + 1e-18 * pick(objective.magnitude, sets)


def degeneracy_of(objective: Objective, theta: Array, sets: Array) -> Array:
    """The degeneracy that each member uses, for an ungrouped curve sorted by x.

    With several variables, only aliases are looked for.
    """
    mean, kind = objective.mean, np.full(len(theta), REGULAR)
    if not can_degenerate(mean) or not len(theta):
        return kind
    if len(objective.variables) != 1:
        return np.where(_is_aliased(mean, objective.variables_of(sets), theta), ALIAS, kind)
    size = max(1, 200_000 // min(objective.rows, _MOST_ROWS))
    if len(theta) > size:
        parts = [slice(at, at + size) for at in range(0, len(theta), size)]
        return np.concatenate([degeneracy_of(objective, theta[p], sets[p]) for p in parts])
    ((name, x),) = objective.variables_of(sets).items()
    shape = mean.shape
    thinned = x.shape[1] > _MOST_ROWS
    if shape.phases:
        kind[_is_aliased(mean, {name: x}, theta)] = ALIAS
    if thinned:
        x = x[:, _spaced(x.shape[1], _MOST_ROWS)]
    if shape.divisors:
        grid = (
            x[:, [0, -1]]
            if _are_straight(shape.divisors, name)
            else _finer(x[:, _spaced(x.shape[1], 300)])
        )
        kind[_has_pole(mean, name, grid, theta, x)] = POLE
    if mean.function.hides_poles:
        kind[_shows_pole(mean, name, x, theta)] = POLE
    if (shape.centres or len(shape.corners) > 1) and not thinned and can_narrow(mean, mean.names):
        kind[_has_spike(mean, name, x, theta)] = SPIKE
    return kind
