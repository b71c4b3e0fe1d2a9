"""Small positive definite systems, many at a time."""

import numpy as np

from nlwidgets.arrays import Array

#: Keeps a singular system solvable without disturbing one that is merely ill-conditioned.
LEAST_RIDGE = 4e-15
_LEAST = np.array(1e-290)
_LEAST_WIDE = np.longdouble(1e-290) ** (2 if np.finfo(np.longdouble).maxexp > 1024 else 1)


def unit_scale(diagonal: Array) -> Array:
    least = _LEAST if diagonal.dtype == float else _LEAST_WIDE
    return (diagonal > least).astype(float) / np.sqrt(np.maximum(diagonal, least))


def eliminate(rows: Array, pivots: int) -> Array:
    """Gauss-Jordan in place, on many small systems: (equations, unknowns and right sides, ...).

    A LAPACK call for each is slower. They are positive definite, so they need no pivoting.
    Returns the pivots, whose product is the determinant.
    """
    divisors = np.empty((pivots, *rows.shape[2:]), rows.dtype)
    for k in range(pivots):
        pivot = rows[k, k + 1 :] / np.maximum(rows[k, k], LEAST_RIDGE / 8, out=divisors[k])
        rows[:, k + 1 :] -= rows[:, k, None] * pivot
        rows[k, k + 1 :] = pivot
    return divisors


def solve_each(system: Array, right: Array) -> Array:
    if system.shape[-1] == 1:
        return right / system
    if system.dtype != float:
        system, right = system.astype(float), right.astype(float)
    try:
        return np.linalg.solve(system, right)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(np.nan_to_num(system), hermitian=True) @ right
