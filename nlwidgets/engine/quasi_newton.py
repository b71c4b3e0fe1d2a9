"""BFGS for a batch of small smooth problems: the parameters of variances and correlations."""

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
    tolerance: float = 1e-14,
) -> Array:
    """Minimise a negative log-likelihood. `inverse` (batch, m, m) is updated in place.

    No step is longer than `longest`: a likelihood levels off far out, and one would be stranded.
    """
    x = start.copy()
    live = np.arange(len(x))
    value, gradient = function(x, live)
    length, longest = np.ones(len(x)), np.broadcast_to(longest, x.shape)
    for _ in range(steps):
        step = -np.vecdot(inverse[live], gradient[live, None]) * length[live, None]
        step /= np.maximum(np.abs(step / longest[live]).max(axis=1, keepdims=True), 1)
        slope = np.vecdot(step, gradient[live])
        going = -slope > tolerance
        if not going.any():
            break
        live, step, slope = live[going], step[going], slope[going]
        trial_value, trial_gradient = function(x[live] + step, live)
        better = trial_value <= value[live] + 1e-4 * slope + 1e-13 * np.abs(value[live])
        better &= np.isfinite(trial_value + trial_gradient.sum(axis=1))
        length[live] = np.where(better, 1.0, length[live] / 4)

        moved, step = live[better], step[better]
        change = trial_gradient[better] - gradient[moved]
        curvature = np.vecdot(step, change)
        weight = np.where(curvature > 0, 1 / curvature, 0.0)[:, None, None]
        pushed = np.vecdot(inverse[moved], change[:, None])
        cross = step[:, :, None] * pushed[:, None, :]
        stretch = 1 + weight * np.vecdot(change, pushed)[:, None, None]
        inverse[moved] += weight * (
            stretch * step[:, :, None] * step[:, None, :] - cross - cross.swapaxes(1, 2)
        )
        length[moved[curvature <= 0]] = 4.0
        x[moved] += step
        value[moved], gradient[moved] = trial_value[better], trial_gradient[better]
    return x
