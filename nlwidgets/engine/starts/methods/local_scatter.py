"""Whether the scatter changes with the height of the curve, as it does in counts, and how.

Second differences of residuals that are sorted by x keep the noise and lose a smooth misfit.
Their squares are fitted as a quadratic in the curve's height, by
the likelihood of normal errors, and that is tested against a constant.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.thresholds import UNEVEN_SCATTER

#: No row's variance is taken to be a smaller share of the mean.
_LEAST = 1e-3


def relative_variances(heights: Array, residuals: Array) -> Array | None:
    """For each row, with a mean of 1. None if a constant will do."""
    squares = np.square(np.diff(residuals, 2))
    if len(squares) < 10 or not (np.ptp(heights) > 0 and squares.mean() > 0):
        return None
    squares, up = squares / squares.mean(), (heights - heights.min()) / np.ptp(heights)
    basis = np.column_stack([up, up**2, 1 - up, (1 - up) ** 2])
    sizes = np.array([1.0, 0.1, 1.0, 0.1])
    for _ in range(60):
        # This multiplicative update keeps the sizes positive.
        inner = np.maximum(basis[1:-1] @ sizes, _LEAST)
        sizes *= (squares / inner**2) @ basis[1:-1] / ((1 / inner) @ basis[1:-1])
    variances = np.maximum(basis @ sizes, _LEAST)
    gain = np.sum(1 - np.log(variances[1:-1]) - squares / variances[1:-1])
    return variances if gain > UNEVEN_SCATTER else None
