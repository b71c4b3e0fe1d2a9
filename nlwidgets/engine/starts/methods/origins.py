"""Carrying a fit from data that begin at zero out to where they are, as on dates or a large offset.

Far from zero, the parameters of exp(a + b*x + c*x**2) must agree to many digits, which no draw
does. If the curve can absorb a shift, they follow a smooth path as the origin moves. Each step
along it is predicted by a parabola through the last three, and corrected by the solver (Allgower
and Georg 1990, Numerical Continuation Methods).
"""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.optima import SUBSAMPLE, best_draws

_MOST_STEPS = 100
#: In ranges of y.
_FAR = 30


def is_far_off(full: Objective) -> bool:
    """Whether x is far from zero, or y is in some data set."""
    first, last = full.y[:, 0], full.y[:, full.rows // 2]
    return full.mean.has_extreme_slopes or bool(
        np.count_nonzero(np.abs(first) > _FAR * np.abs(first - last)) and _y_is_far(full).any()
    )


def _y_is_far(full: Objective) -> Array:
    return np.abs(full.y).min(axis=1) > _FAR * np.ptp(full.y, axis=1)


def near_zero(full: Objective) -> Objective | None:
    """One data set with whatever is far off moved to begin at zero, if the curve can absorb it."""
    if len(full.variables) != 1 or (full.family and not full.mean.has_extreme_slopes):
        return None
    ((name, x),), mean = full.variables.items(), replace(full.mean, has_extreme_slopes=False)
    moves = [full.mean.has_extreme_slopes, _y_is_far(full)[0] and not full.family]
    x, y = x - x.min() * moves[0], full.y - full.y.min() * moves[1]
    near = replace(full, mean=mean, variables={name: x}, y=y)
    few = replace(subsample(near, 50), root_weights=None, family=None)
    draws = StartSampler(few).draw(ONE_SET, 32)
    (theta,) = best_draws(few, draws, ONE_SET, 1, ~mean.limits.held)
    # It can if a change of its parameters does what the shifts do.
    along = mean.function.steepness(few.variables, mean.values(theta), name).ravel()
    shifts = np.array(np.broadcast_arrays(along, few.y[0] * 0 + 1))[moves].T
    columns = few.stack(theta, ONE_SET)[:-1, 0].T
    columns = np.nan_to_num(columns / np.linalg.norm(columns, axis=0))
    if not (shifts.size and np.isfinite(shifts).all()):
        return None
    left = shifts - columns @ np.linalg.lstsq(columns, shifts)[0]
    return near if (np.sum(left**2, axis=0) < 1e-10 * np.sum(shifts**2, axis=0)).all() else None


def carried_out(full: Objective, near: Objective, theta: Array) -> Array | None:
    """The parameters (1, p) that draw on `full` what `theta` draws on `near`, if doubles can."""
    few = subsample(near, SUBSAMPLE)
    ((name, x),) = few.variables.items()
    curve = Objective(full.mean, few.fitted(theta, ONE_SET), few.variables)
    across, up = full.variables[name][0, 0] - near.variables[name][0, 0], (full.y - near.y)[0, 0]
    shares, path = [0.0], [theta[0]]
    step = 0.01 / max(abs(across) / np.ptp(x), abs(up) / np.ptp(few.y))
    for _ in range(_MOST_STEPS):
        share, known = min(shares[-1] + step, 1.0), np.array(shares[-3:])
        weights = [
            np.prod((share - known[known != at]) / (at - known[known != at])) for at in known
        ]
        start = full.limits.inside(np.array([weights]) @ path[-3:])
        moved = replace(curve, variables={name: x + share * across}, y=curve.y + share * up)
        ended = descend(moved, start, project=True, steps=8, damping=1e-15)
        if not ended.value[0] < 1e-6 * curve.flat_value[0]:
            step /= 4
        elif share == 1:
            return ended.theta
        else:
            shares, path, step = [*shares, share], [*path, ended.theta[0]], 2 * step
    return None
