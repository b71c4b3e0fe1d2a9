"""Which frequencies a set of x values can show, and which of them the response favours."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.objective import Objective, pick

_MOST_BINS = 1 << 20


def highest_frequency(x: Array) -> float:
    """In radians per unit of x. Above it, a wave cannot be told from a slower one."""
    gaps = np.diff(np.unique(x))
    return float(np.pi / np.quantile(gaps, 0.25)) if gaps.size else np.inf


def _frequencies(x: Array, y: Array, quantiles: Array) -> Array:
    span = np.ptp(x)
    if span == 0:
        return np.ones(len(quantiles))
    along = (x - x.min()) / span
    left = y - np.polynomial.Polynomial.fit(along, y, 1)(along)
    highest = min(highest_frequency(x) * span, 4 * np.pi * len(x))
    # Bins an eighth of the shortest period wide, and six frequencies to the width of a peak.
    bins = min(int(4 * highest / np.pi) + 8, _MOST_BINS)
    binned = np.bincount(np.rint(along * bins).astype(int), left, minlength=bins + 1)
    length = 1 << int(np.ceil(np.log2(6 * bins)))
    spacing = 2 * np.pi * bins / length
    power = np.abs(np.fft.rfft(binned, length)[1 : int(highest / spacing) + 1]) ** 2
    power /= power.max() or 1.0
    # The square keeps noise from swamping the peaks; the power itself gives lesser peaks a turn.
    weights = np.cumsum(sum(w / (w.sum() or 1.0) for w in (power, power**2)))
    return np.interp(quantiles * weights[-1], weights, np.arange(len(power)) + 1.5) * spacing / span


def likely_frequencies(objective: Objective, variable: str, sets: Array, quantiles: Array) -> Array:
    """(sets, draws): these quantiles of each set's periodogram, taken as a distribution."""
    frequencies = []
    for one in sets[:, None]:
        x, y = pick(objective.variables[variable], one)[0], pick(objective.y, one)[0]
        weights = objective.root_weights
        real = slice(None) if weights is None else pick(weights, one)[0] > 0
        frequencies.append(_frequencies(x[real], y[real], quantiles))
    return np.array(frequencies)
