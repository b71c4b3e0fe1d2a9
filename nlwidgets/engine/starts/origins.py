"""Carrying a fit from an x that begins at zero out to the x of the data, which may be dates.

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


def near_zero(full: Objective) -> Objective | None:
    """One data set with its x moved to begin at zero, if the curve can absorb that."""
    if len(full.variables) != 1:
        return None
    ((name, x),), mean = full.variables.items(), replace(full.mean, has_extreme_slopes=False)
    near = replace(full, mean=mean, variables={name: x - x.min()})
    few = replace(subsample(near, 50), root_weights=None, family=None)
    draws = StartSampler(few).draw(ONE_SET, 32)
    (theta,) = best_draws(few, draws, ONE_SET, 1, ~mean.limits.held)
    # It can if a change of its parameters does what a change of x does.
    along = mean.function.steepness(few.variables, mean.values(theta), name).ravel()
    columns = few.stack(theta, ONE_SET)[:-1, 0].T
    columns = np.nan_to_num(columns / np.linalg.norm(columns, axis=0))
    if not np.isfinite(along).all():
        return None
    left = along - columns @ np.linalg.lstsq(columns, along)[0]
    return near if left @ left < 1e-10 * (along @ along) else None


def carried_out(full: Objective, near: Objective, theta: Array) -> Array | None:
    """The parameters (1, p) that draw on `full` what `theta` draws on `near`, if doubles can."""
    few = subsample(near, SUBSAMPLE)
    ((name, x),) = few.variables.items()
    curve = Objective(full.mean, few.fitted(theta, ONE_SET), few.variables)
    whole = full.variables[name].min()
    shares, path, step = [0.0], [theta[0]], 0.01 * np.ptp(x) / abs(whole)
    for _ in range(_MOST_STEPS):
        share, known = min(shares[-1] + step, 1.0), np.array(shares[-3:])
        weights = [
            np.prod((share - known[known != at]) / (at - known[known != at])) for at in known
        ]
        start = full.limits.inside(np.array([weights]) @ path[-3:])
        moved = replace(curve, variables={name: x + share * whole})
        ended = descend(moved, start, project=True, steps=8, damping=1e-15)
        if not ended.value[0] < 1e-6 * curve.flat_value[0]:
            step /= 4
        elif share == 1:
            return ended.theta
        else:
            shares, path, step = [*shares, share], [*path, ended.theta[0]], 2 * step
    return None
