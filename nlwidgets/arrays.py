"""NumPy arrays: their one name in annotations (docstrings give shapes), and a few helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: Two-dimensional, and either NumPy's or one of SciPy's sparse arrays, which have no types.
Matrix = Any


def is_finite(array: Array) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def pick(array: Array, sets: Array) -> Array:
    """Each member's row of an array that has a row per data set, or one for all."""
    return array if len(array) == 1 else array.take(sets, axis=0)


def broken_at_poles(heights: Array) -> Array:
    """A curve along a grid, with a NaN at each pole so that no line is drawn across it.

    At a pole the curve jumps against its direction on both sides, and further than on either.
    """
    with np.errstate(all="ignore"):
        steps = np.diff(heights)
        before, jump, after = steps[:-2], steps[1:-1], steps[2:]
        is_pole = (before * jump < 0) & (after * jump < 0)
        is_pole &= np.abs(jump) > np.maximum(np.abs(before), np.abs(after))
    at, broken = np.flatnonzero(is_pole), np.array(heights, dtype=float)
    broken[at + 1 + (np.abs(after[at]) > np.abs(before[at]))] = np.nan
    return broken


def is_log_spaced(values: Array) -> bool:
    """Doses and dilutions: their steps are far more even in the logarithm."""
    distinct = np.unique(values[values > 0])
    if values.min() < 0 or len(distinct) < 4 or distinct[-1] < 100 * distinct[0]:
        return False
    return bool(np.median(distinct) < distinct[-1] / 10)


def dimensions(value: Any) -> int:
    """Of a user's argument. `np.ndim` would raise for a ragged list such as `[1, [2]]`."""
    return int(getattr(value, "ndim", None) or np.asarray(value, dtype=object).ndim)
