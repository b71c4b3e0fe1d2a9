"""How much pattern is left in residuals that are sorted by x.

The measure is the correlation of neighbours, sum(r[i] * r[i + lag]) / sum(r**2), over its standard
error of 1 / sqrt(n). A fit makes that negative by sum(Q[i] * Q[i + lag]) / n, for an orthonormal
basis Q of the Jacobian (Durbin and Watson 1950), which hides much where the parameters are many.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.objective import ONE_SET, Objective

_LAGS = range(1, 5)


def likeness(residuals: Array, lag: int = 1) -> Array:
    """For residuals (sets, rows), in which padding is zero."""
    alike = np.vecdot(residuals[:, lag:], residuals[:, :-lag]) / np.vecdot(residuals, residuals)
    return np.asarray(alike * np.sqrt(np.count_nonzero(residuals, axis=1)))


def pattern_in(residuals: Array, of_waves: bool, taken: Array | float = 0.0) -> float:
    """From the `likeness` at lags 1 to 4, each raised by what the fit has `taken` from it.

    A faint, slow misfit shows best in their sum. A fast wave may show at any one, with either sign.
    """
    alike = np.concatenate([likeness(residuals[None], lag) for lag in _LAGS]) + taken
    # The largest of eight chances is about a standard error larger than a single one.
    return float(max(alike[0], alike.sum() / 2, np.abs(alike).max() - 0.8 if of_waves else 0))


def pattern_left(objective: Objective, theta: Array) -> float:
    """By one curve (1, p), with allowance for what the fit has taken out."""
    stack = objective.stack(theta, ONE_SET)[:, 0]
    basis = np.linalg.qr(stack[:-1][stack[:-1].any(axis=1)].T)[0]
    taken = np.array([np.vdot(basis[lag:], basis[:-lag]) for lag in _LAGS]) / np.sqrt(len(basis))
    return pattern_in(stack[-1], bool(objective.mean.shape.phases), taken)
