"""A sum of products that is as accurate as if it were computed in twice the precision.

The rounding error of each product and each sum is itself a double, and can be found exactly. Those
errors are added up apart (Ogita, Rump and Oishi 2005, algorithm Dot2).
"""

from collections.abc import Iterable

import numpy as np

from nlwidgets.arrays import Array


def _halves(value: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits each, whose products are exact."""
    large = value * (2.0**27 + 1)
    high = large - (large - value)
    return high, value - high


def compensated_dot(first: Iterable[Array], second: Iterable[Array], total: Array) -> Array:
    """`total` plus the sum of the products, which broadcast together."""
    error = np.zeros(1)
    for a, b in zip(first, second, strict=True):
        (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
        error = error + (
            a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
        )
        before, total = total, total + product
        added = total - before
        error = error + ((before - (total - added)) + (product - added))
    return total + np.where(np.isfinite(error), error, 0.0)
