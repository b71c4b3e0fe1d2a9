"""Choosing among parameter values that draw the same curve: flipped signs, swapped labels, phases.

Candidates are made by flipping and swapping the nonlinear parameters and solving the linear ones
again. Those that reproduce the curve are ties, and nothing need be known about the formula.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, combinations, islice

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.mean.terms import Term
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.structure import terms_of
from nlwidgets.formula.evaluate import program

_MOST_MOVES = 400
_MOST_TIES = 4


@lru_cache(maxsize=512)
def _moves(
    function: MeanFunction,
    variables: tuple[str, ...],
    linear: tuple[str, ...],
    terms: tuple[Term, ...],
) -> tuple[Array, Array]:
    """Each move as a permutation (moves, p) and the signs that follow it."""
    names, sizes = function.parameters, function.size_exponents(variables)
    sizes = np.zeros(len(names)) if sizes is None else sizes[:, :-1]
    shaping = [at for at, name in enumerate(names) if name not in linear]
    shaping *= function.bears_any_trial
    # In a long sum, a move stays within one term, or swaps two of them whole.
    owner = {names.index(name): term for term in terms for name in term.names}
    groups = [[at for at in shaping if owner.get(at) == term] for term in (None, *terms)]
    flips = (chosen for group in groups for n in (1, 2, 3) for chosen in combinations(group, n))
    pairs = [
        [p for p in combinations(group, 2) if np.allclose(sizes[p[0]], sizes[p[1]], atol=0.3)]
        for group in groups
    ]
    swaps = chain(
        (
            tuple(zip(*(map(names.index, term.names) for term in two), strict=True))
            for two in combinations(terms, 2)
            if two[0].kind == two[1].kind
        ),
        (
            chosen
            for within in pairs
            for count in (1, 2, 3)
            for chosen in islice(combinations(within, count), 20 * _MOST_MOVES)
            if len({at for pair in chosen for at in pair}) == 2 * count
        ),
    )
    moves = [(np.arange(len(names)), np.ones(len(names)))]
    for flipped in islice(flips, _MOST_MOVES):
        moves.append((moves[0][0], np.where(np.isin(moves[0][0], flipped), -1.0, 1.0)))
    for swapped in islice(swaps, _MOST_MOVES):
        order = moves[0][0].copy()
        order[np.ravel(swapped)] = np.ravel([pair[::-1] for pair in swapped])
        moves.append((order, moves[0][1]))
    return np.array([order for order, _ in moves]), np.array([signs for _, signs in moves])


def _tidied(names: tuple[str, ...], terms: tuple[Term, ...], theta: Array) -> Iterator[Array]:
    """Many moves at once (sets, 1, p): like terms in order, or one sign dropped from them all."""
    for kind in sorted({term.kind for term in terms}):
        like = [term for term in terms if term.kind == kind]
        index = np.array([[names.index(name) for name in term.names] for term in like])
        shaping, moved = index[:, len(like[0].heights) :], theta.copy()
        order = np.lexsort(theta[:, shaping].transpose(2, 0, 1)[::-1])
        moved[:, index] = np.take_along_axis(theta[:, index], order[..., None], axis=1)
        yield moved[:, None]
        for role in shaping.T:
            yield np.where(np.isin(np.arange(len(names)), role), np.abs(theta), theta)[:, None]


def _phase_windows(
    objective: Objective, theta: Array, sets: Array, near: Array
) -> dict[int, Array]:
    """For each parameter that shifts a wave: the middle of its usual range, and half a period."""
    mean, windows = objective.mean, {}
    for name, slope, variable in mean.function.phase_shifts():
        at = mean.names.index(name)
        half = np.pi / np.abs(program(slope)({}, mean.values(theta))[0]).ravel()
        first = pick(objective.variables[variable], sets).min(axis=1)
        middle = np.where(half == np.pi, 0.0, first + half)
        middle = np.where(np.isnan(near[:, at]), middle, near[:, at])
        windows[at] = np.array(np.broadcast_arrays(middle, half))
    return windows


def _wrapped(phase: Array, middle: Array, half: Array) -> Array:
    return (phase - middle + half) % (2 * half) + middle - half


def _is_same(curve: Objective, gap: Array, sets: Array) -> Array:
    """Whether a sum of squares about a curve is rounding. Its level may dwarf all its changes."""
    size = curve.magnitude[sets]
    return gap <= np.minimum(1e-15 * size, 1e-10 * curve.flat_value[sets] + 1e-27 * size)


def equivalents(
    objective: Objective, theta: Array, sets: Array, near: Array
) -> tuple[Array, Array, dict[int, Array]]:
    """Candidates (sets, k, p) one move from `theta`, and which of them draw the same curve."""
    mean, limits = objective.mean, objective.limits
    windows = _phase_windows(objective, theta, sets, near)
    curve = Objective(mean, objective.fitted(theta, sets), objective.variables_of(sets))
    other = replace(mean, solve_last_first=True)
    terms = terms_of(objective) if np.count_nonzero(~mean.linear) > 4 else ()
    found, tied = [theta[:, None]], [np.ones((len(theta), 1), dtype=bool)]
    for solver in [mean, other][: 1 + (other.linear_names != mean.linear_names)]:
        order, signs = _moves(mean.function, tuple(curve.variables), solver.linear_names, terms)
        moved = [(theta[:, order] * signs)[:, 1:], *_tidied(mean.names, terms, theta)]
        for at, (middle, half) in windows.items():
            for turn in (0, half):
                moved.append(theta[:, None].copy())
                moved[-1][:, 0, at] = _wrapped(theta[:, at] + turn, middle, half)
        candidates = np.concatenate(moved, axis=1)
        inside = np.sum(~((candidates >= limits.lower) & (candidates <= limits.upper)), axis=2) == 0
        owners, tried = np.nonzero(inside)[0], candidates[inside]
        if owners.size:
            gap = replace(curve, mean=solver).value(tried, owners, tried == tried)
            candidates[inside] = tried
            inside[inside.copy()] = _is_same(curve, gap, owners)
        found.append(candidates)
        tied.append(inside)
    return np.concatenate(found, axis=1), np.concatenate(tied, axis=1), windows


def _preferred(
    mean: GroupedMean, candidates: Array, tied: Array, wish: Array, windows: dict[int, Array]
) -> Array:
    """Which of each member's ties is nearest to its wish, or else is the conventional one.

    That has the fewest unusual signs, and then values that rise in order.
    """
    usual = np.array([mean.usual_signs.get(name, 1) for name in mean.names])
    gaps = (candidates - wish[:, None]) / (np.abs(candidates) + np.abs(wish[:, None]))
    unusual, astray = candidates * usual < 0, np.zeros(tied.shape)
    for at, (middle, half) in windows.items():
        unusual[..., at] = False
        astray += np.abs(candidates[..., at] - middle[:, None]) > half[:, None] * (1 + 1e-9)
    # Two ties that were fitted apart agree in a shared value only to several digits.
    shaping, first = candidates[..., ~mean.linear], candidates[:, :1, ~mean.linear]
    shaping = np.where(np.isclose(shaping, first, 1e-5, 0), first, shaping)
    shaping = -shaping if mean.function.has_largest_first else shaping
    keys = [
        ~tied,
        np.round(np.nansum(gaps**2, axis=2), 7),
        unusual.sum(axis=2),
        unusual[..., ~mean.linear].sum(axis=2),
        astray,
        *np.moveaxis(shaping.astype(np.float32), 2, 0),
    ]
    return np.asarray(np.lexsort(keys[::-1])[:, 0])


def hidden_ties(objective: Objective, theta: Array, others: Array) -> tuple[Array, Array]:
    """`theta` (sets, p) beside ties that no move reaches, and which of these (sets, k) are real.

    When the rates of an oral dose swap, its volume changes too. Only a search shows that, by
    `others` (sets, m, p) that ended as well at other values.
    """
    mean, rows = objective.mean, np.arange(len(theta))[:, None]
    sizes, own = (np.sort(np.abs(one[..., ~mean.linear])) for one in (others, theta[:, None]))
    differs = (np.abs(sizes - own) > 0.02 * own).any(axis=2) & (not mean.shape.phases)
    if differs.any():
        # Along a valley every point is a tie, and none is better than the one in hand.
        gram = objective.gram(theta, rows[:, 0])
        scale = objective.form.scale(gram)
        inflation = objective.form.moves(gram, scale).diagonal(0, 1, 2) / scale
        differs &= inflation.max(axis=1, keepdims=True) < 1e4
    chosen = np.argsort(~differs, axis=1, kind="stable")[:, : min(differs.sum(1).max(), _MOST_TIES)]
    candidates, tied = others[rows, chosen], differs[rows, chosen]
    if (owners := tied.nonzero()[0]).size:
        curve = Objective(mean, objective.fitted(theta, rows[:, 0]), objective.variables)
        ended = descend(curve, candidates[tied], owners, project=True, steps=12, damping=1e-6)
        candidates[tied], tied[tied.copy()] = ended.theta, _is_same(curve, ended.value, owners)
    return np.hstack([theta[:, None], candidates]), np.hstack([rows >= 0, tied])


def conventional(objective: Objective, theta: Array, others: Array, near: Array) -> Array:
    """As `canonical` for one optimum of each data set, and among its `hidden_ties` too."""
    if not others.size:
        return canonical(objective, theta, np.arange(len(theta)), near)
    candidates, tied = hidden_ties(objective, theta, others)
    near, owners = np.broadcast_to(near, theta.shape), tied.nonzero()[0]
    candidates[tied] = canonical(objective, candidates[tied], owners, near[owners])
    if len(owners) == len(theta):
        return candidates[:, 0]
    return candidates[np.arange(len(theta)), _preferred(objective.mean, candidates, tied, near, {})]


def canonical(objective: Objective, theta: Array, sets: Array, near: Array) -> Array:
    """Of the ties of each member: the nearest to `near` (NaN for no wish), else the usual one."""
    mean, theta = objective.mean, theta.copy()
    near, live = np.broadcast_to(near, theta.shape), np.arange(len(theta))
    for at, window in _phase_windows(objective, theta, sets, near).items():
        # A phase that strayed very far has too few digits left to be recognised as a tie.
        wrapped = _wrapped(theta[:, at], *window)
        allowed = (wrapped >= mean.limits.lower[at]) & (wrapped <= mean.limits.upper[at])
        theta[:, at] = np.where(allowed, wrapped, theta[:, at])
    for _ in range(3 * mean.size):
        candidates, tied, windows = equivalents(objective, theta[live], sets[live], near[live])
        if tied.sum() == len(live):
            break
        best = _preferred(mean, candidates, tied, near[live], windows)
        theta[live] = candidates[np.arange(len(live)), best]
        live = live[best > 0]
        if not live.size:
            break
    return theta


def unflipped(objective: Objective, theta: Array, sets: Array, origin: Array) -> Array:
    """Of each member and its ties, the first whose nonlinear signs are most like `origin`'s."""
    candidates, tied, _ = equivalents(objective, theta, sets, origin)
    flips = np.sum((candidates * origin[:, None] < 0) & ~objective.mean.linear, axis=2)
    return candidates[np.arange(len(theta)), np.argmin(np.where(tied, flips, np.inf), axis=1)]
