"""The least-squares optimum nearest to one start: the minimum of sum(w * (y - f(x; theta))**2).

A linear model is solved directly, and any other by Levenberg-Marquardt (Bates and Watts 1988,
chapters 2 and 3). A long table first goes most of the way on a sample of its rows.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.safeguards import finish
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, STALLED, TOLERANCE, Descent, descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import LONG, binned, subsample
from nlwidgets.engine.starts.degeneracy import fits_rounding

_WARM_UP_ROWS = 20_000
#: The damping for a start that may be far from any optimum.
COLD = 1e-3


def is_exact(objective: Objective) -> bool:
    """Whether the fit is a linear solve."""
    limited = objective.limits.boxed or objective.limits.conditions
    return (
        objective.mean.is_linear and objective.is_squares and not (limited or objective.mean.blocks)
    )


def _on_long_table(objective: Objective, start: Array, damping: float) -> Descent:
    """Most of the way on a sample; and where that is slow, as on a runaway, on means of bins."""
    tolerance, near = max(1e-11 / objective.rows, TOLERANCE / 100), start
    few = subsample(objective, _WARM_UP_ROWS)
    if few is not objective:
        rough = descend(few, start, damping=damping, steps=12, tolerance=1e-7)
        near, damping = (rough.theta, 1e-8) if rough.status[0] == CONVERGED else (start, damping)
    if few is objective or near is not start:
        ended = descend(objective, near, damping=damping, steps=12, tolerance=tolerance)
        if ended.status[0] == CONVERGED:
            return ended
        near = ended.theta if np.isfinite(ended.value[0]) else start
    if (short := binned(objective, LONG // 3)) is None:
        return _local_minimum(objective, near, damping)
    rough = _local_minimum(short, near, damping)
    there = descend(
        objective, rough.theta, damping=1e-8, steps=4, tolerance=tolerance, project=True
    )
    if there.status[0] == CONVERGED:
        return there
    ended = descend(
        objective, there.theta, damping=1e-6, steps=6, tolerance=tolerance, project=True
    )
    if not np.isfinite(ended.value[0]):
        return _local_minimum(objective, start, damping)
    if rough.status[0] == CONVERGED and there.value < ended.value * (1 + 1e-3 / objective.rows):
        ended.status[:] = CONVERGED
    return finish(objective, ended, ONE_SET)


def _local_minimum(objective: Objective, start: Array, damping: float) -> Descent:
    # From near an optimum, one that takes many steps is a runaway, which `finish` follows faster.
    steps = 200 if damping >= COLD else 20
    # A curve that is integrated has too few digits to show the last gains.
    tolerance = max(TOLERANCE, min(objective.mean.function.precision / 3, 1e-9))
    ended = descend(objective, start, damping=damping, steps=steps, tolerance=tolerance)
    ended = finish(objective, ended, ONE_SET)
    began, now = np.abs(start), np.abs(ended.theta)
    runaway = np.count_nonzero(now > 1e3 * began) or ended.status[0] != CONVERGED
    if runaway and fits_rounding(objective, ended.theta, ONE_SET, ended.value)[0]:
        # On its way to infinity the fit stops improving long before the arithmetic gives out.
        early = descend(objective, start, damping=damping, tolerance=1e-6, project=True)
        if not fits_rounding(objective, early.theta, ONE_SET, early.value)[0]:
            early.status[early.status == STALLED] = CONVERGED
            return early
    effect = np.square(objective.form.norms(ended.gram) * np.maximum(now, began))[0]
    if damping >= COLD and np.count_nonzero(
        (effect < 1e-6 * ended.value[0]) & ~objective.mean.linear
    ):
        # A bold early step can throw a coefficient to where it has no effect, and no way back.
        cautious = descend(objective, start, damping=10.0, project=True)
        if cautious.value[0] < ended.value[0] * (1 - 1e-9):
            return finish(objective, cautious, ONE_SET)
    return ended


def least_squares(objective: Objective, start: Array, damping: float = COLD) -> Descent:
    if is_exact(objective):
        # Two steps solve it; if it is too ill-conditioned for that, `conclude` finishes by QR.
        ended = descend(objective, start, damping=1e-15, steps=2)
        ended.status[np.isfinite(ended.value)] = CONVERGED
        return ended
    if objective.rows > LONG and not (objective.mean.layout.grouped or objective.correlation):
        return _on_long_table(objective, start, damping)
    return _local_minimum(objective, start, damping)
