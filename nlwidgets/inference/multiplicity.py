"""Allowing for many tests at once: Holm, Tukey's studentised range, and letters for groups."""

from collections.abc import Callable
from functools import lru_cache
from string import ascii_letters

import numpy as np

from nlwidgets.arrays import Array

_WIDEST = 16.0


def holm(p: Array) -> Array:
    """NaN stands for a test that was not made."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


@lru_cache(maxsize=32)
def _log_range_tail(k: int) -> Callable[[Array], Array]:
    """The log of the chance that the range of k standard normals exceeds w."""
    from scipy.interpolate import CubicSpline
    from scipy.special import ndtr

    w, z = np.linspace(0, _WIDEST, 641), np.linspace(-9, 15, 481)[:, None]
    with np.errstate(divide="ignore"):
        some_beyond = -np.expm1((k - 1) * np.log1p(-ndtr(z - w) / ndtr(z)))
    largest = k * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * ndtr(z) ** (k - 1)
    return CubicSpline(w, np.log(np.trapezoid(largest * some_beyond, z, axis=0)))


def tukey_p(t: Array, k: int, df: float) -> Array:
    """For differences over their standard errors, among k means.

    SciPy's `studentized_range` integrates afresh for each value, which takes seconds for a table.
    """
    from scipy.special import gammaincinv

    scale, weights = np.ones(1), np.ones(1)
    if np.isfinite(df):
        ends = np.log(gammaincinv(df / 2, [1e-16, 1 - 1e-15]) * 2 / df) / 2
        u = np.linspace(ends[0], ends[1], 200 if df > 8 else 1200)
        scale, weights = np.exp(u), np.exp(df * (u - np.expm1(2 * u) / 2))
    tail = _log_range_tail(k)
    found = []
    for part in np.array_split(np.abs(t) * np.sqrt(2), 1 + len(t) // 1000):
        w = part[:, None] * scale
        beyond = np.maximum(w, _WIDEST) ** 2 - _WIDEST**2
        found.append(np.exp(tail(np.minimum(w, _WIDEST)) - beyond / 4) @ weights / weights.sum())
    return np.minimum(np.concatenate(found), 1)


def tukey_critical(level: float, k: int, df: float) -> float:
    from scipy.optimize import brentq

    return float(np.exp(brentq(lambda u: tukey_p(np.exp([u]), k, df)[0] - 1 + level, -30, 30)))


def letters(differ: Array, order: Array) -> list[str]:
    """Labels such that two groups share a letter exactly when they do not differ.

    Each letter is a largest set of groups that are all alike, grown from a pair that has none yet.
    """
    alike = ~differ[np.ix_(order, order)]
    waiting, sets = alike.copy(), []
    while waiting.any():
        first, second = np.argwhere(waiting)[0]
        members = np.zeros(len(order), dtype=bool)
        members[[first, second]] = True
        open_to = alike[first] & alike[second]
        for other in np.flatnonzero(open_to):
            if open_to[other]:
                members[other], open_to = True, open_to & alike[other]
        waiting[np.ix_(members, members)] = False
        sets.append(members)
    plain = len(sets) <= len(ascii_letters)
    names = np.array([ascii_letters[at] if plain else f"g{at + 1} " for at in range(len(sets))])
    return ["".join(names[np.array(sets)[:, at]]).strip() for at in np.argsort(order)]
