"""BFGS for a batch of small smooth problems: the parameters of variances and correlations.

The step is -H g, where H is updated so that H (change in g) = step. A step that fails the Armijo
test is quartered (Nocedal and Wright 2006, section 6.1).
"""

from collections.abc import Callable

import numpy as np

from nlwidgets.arrays import Array

#: From points (k, m) and the members that they belong to, to values (k,) and gradients (k, m).
Function = Callable[[Array, Array], tuple[Array, Array]]


def minimise(
    function: Function,
    start: Array,
    inverse: Array,
    longest: Array | float = np.inf,
    steps: int = 60,
    tolerance: Array | float = 1e-14,
) -> Array:
    """Minimise a negative log-likelihood. `inverse` (batch, m, m) is updated in place.

    No step is longer than `longest`: a likelihood levels off far out, and one would be stranded.
    """
    found, live = start.copy(), np.arange(len(start))
    x, own, (value, gradient) = start, inverse, function(start, live)
    length, longest = np.ones((len(x), 1)), longest + np.zeros(x.shape)
    enough = tolerance + np.zeros(len(x))
    for _ in range(steps):
        step = -np.vecdot(own, gradient[:, None]) * length
        if np.count_nonzero(np.abs(step) > longest):
            step /= np.maximum(np.abs(step / longest).max(axis=1, keepdims=True), 1)
        slope = np.vecdot(step, gradient)
        # On a long table, a smaller gain is lost in the rounding of the value.
        (going,) = (slope < -enough[live] - 2e-16 * np.abs(value)).nonzero()
        if not going.size:
            break
        if len(going) < len(live):
            found[live], inverse[live] = x, own
            state = live, x, own, value, gradient, length, longest, step, slope
            live, x, own, value, gradient, length, longest, step, slope = (a[going] for a in state)
        trial = x + step
        trial_value, trial_gradient = function(trial, live)
        change = trial_gradient - gradient
        curvature = np.vecdot(step, change)
        better = trial_value <= value + 1e-4 * slope + 1e-13 * np.abs(value)
        better &= np.isfinite(trial_value + curvature)
        learnt, curved = _learnt(own, step, change, curvature), better & (curvature > 0)
        own, moved = np.where(curved[:, None, None], learnt, own), better[:, None]
        length = np.where(moved, np.where(curved[:, None], 1.0, 4.0), length / 4)
        x, gradient = np.where(moved, trial, x), np.where(moved, trial_gradient, gradient)
        value = np.where(better, trial_value, value)
    found[live], inverse[live] = x, own
    return found


def _learnt(inverse: Array, step: Array, change: Array, curvature: Array) -> Array:
    """The BFGS update of the inverse Hessian."""
    pushed, along = np.vecdot(inverse, change[:, None]), step / curvature[:, None]
    pull = along * ((curvature + np.vecdot(change, pushed)) / 2)[:, None] - pushed
    half = along[:, :, None] * pull[:, None]
    return np.asarray(inverse + half + half.swapaxes(1, 2))
