"""Small positive definite systems, many at a time."""

import numpy as np

from nlwidgets.arrays import Array

#: Keeps a singular system solvable without disturbing one that is merely ill-conditioned.
LEAST_RIDGE = 4e-15
#: Below this, a reciprocal would be too near to overflow.
LEAST = 1e-290


def reciprocal(lengths: Array) -> Array:
    """0 for a length that is as good as none."""
    return (lengths > LEAST) / np.maximum(lengths, LEAST)


def root(squares: Array) -> Array:
    """0 for a square that has lost its digits to underflow."""
    return np.sqrt(squares * (squares > LEAST))


def unit_scale(diagonal: Array) -> Array:
    return (diagonal > LEAST) / np.sqrt(np.maximum(diagonal, LEAST))


def eliminate(rows: Array, pivots: int) -> Array:
    """Gauss-Jordan in place, on many small systems: (equations, unknowns and right sides, ...).

    A LAPACK call for each is slower. They are positive definite, so they need no pivoting.
    Returns the pivots, whose product is the determinant.
    """
    divisors = np.empty((pivots, *rows.shape[2:]))
    for k in range(pivots):
        pivot = rows[k, k + 1 :] / np.maximum(rows[k, k], LEAST_RIDGE / 8, out=divisors[k])
        rows[:, k + 1 :] -= rows[:, k, None] * pivot
        rows[k, k + 1 :] = pivot
    return divisors


def solve_each(system: Array, right: Array) -> Array:
    if system.shape[-1] == 1:
        return right / system
    try:
        return np.linalg.solve(system, right)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(np.nan_to_num(system), hermitian=True) @ right
