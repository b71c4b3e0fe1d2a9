"""NumPy arrays: their one name in annotations (docstrings give shapes), and two helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_finite(array: Array) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def pick(array: Array, sets: Array) -> Array:
    """Each member's row of an array that has a row per data set, or one for all."""
    return array if len(array) == 1 else array.take(sets, axis=0)
