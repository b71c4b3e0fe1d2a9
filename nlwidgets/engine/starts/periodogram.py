"""Which frequencies a set of x values can show, and which of them the response favours."""

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.problem.objective import Objective

_MOST_BINS = 1 << 19


def highest_frequency(x: Array) -> Array:
    """Per row of x, in radians per unit. Above it, a wave cannot be told from a slower one."""
    gaps = np.diff(np.sort(x, axis=1), axis=1)
    quartile = np.count_nonzero(gaps, axis=1) // 4
    return np.pi / np.sort(np.where(gaps > 0, gaps, np.inf), axis=1)[np.arange(len(x)), quartile]


def periodogram(objective: Objective, variable: str, which: int) -> tuple[Array, Array]:
    """One set's periodogram as a distribution: cumulative shares, and their frequencies."""
    one, weights = np.array([which]), objective.root_weights
    real = slice(None) if weights is None else pick(weights, one)[0] > 0
    x, y = pick(objective.variables[variable], one)[0, real], pick(objective.y, one)[0, real]
    span = np.ptp(x)
    if span == 0:
        return np.ones(1), np.ones(1)
    along = (x - x.min()) / span
    centred = along - along.mean()
    left = y - y.mean() - centred * (centred @ y) / (centred @ centred)
    highest = min(highest_frequency(x[None])[0] * span, 4 * np.pi * len(x), _MOST_BINS * np.pi / 2)
    # Bins an eighth of the shortest period wide, and four frequencies to the width of a peak.
    bins = min(int(4 * highest / np.pi) + 8, _MOST_BINS)
    binned = np.bincount(np.rint(along * bins).astype(int), left, minlength=bins + 1)
    length = 1 << int(np.ceil(np.log2(4 * bins)))
    spacing = 2 * np.pi * bins / length
    power = np.abs(np.fft.rfft(binned, length)[1 : int(highest / spacing) + 1]) ** 2
    power /= power.max() or 1.0
    # The square keeps noise from swamping the peaks; the power itself gives lesser peaks a turn.
    shares = np.cumsum(sum(w / (w.sum() or 1.0) for w in (power, power**2))) / 2
    return shares, (np.arange(len(power)) + 1.5) * spacing / span
