"""Fallbacks for the fits of a batch that Levenberg-Marquardt left unconverged.

They get more steps under variable projection, then a descent along any corner that stops them, then
SciPy's trust-region reflective method. A fit has converged once a damped Gauss-Newton step
promises no gain, which is also how a coefficient that runs off to infinity is brought to an end.
"""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.lsq.bounds import pressed
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, RUNNING, STALLED, Descent, descend
from nlwidgets.engine.problem.objective import Objective, Pin
from nlwidgets.formula.tree import Node
from nlwidgets.thresholds import NEGLIGIBLE_GAIN

_MOST_PINS = 60
_LEGS = (50, 100, 200, 200)


def _gained_nothing(objective: Objective, before: Array, after: Array) -> Array:
    """Whether many steps have raised the log-likelihood by less than 0.0005."""
    return after > before * (1 - max(NEGLIGIBLE_GAIN, 1e-3 / objective.rows))


def _is_level(objective: Objective, ended: Descent, sets: Array, free: Array) -> Array:
    """Whether a lightly damped step promises next to nothing."""
    form, gram = objective.form, ended.gram
    gradient = form.gradient(gram)
    # One that has run off until it has no effect still points onward, to beyond infinity.
    spent = np.square(form.norms(gram) * ended.theta) < 1e-10 * ended.value[:, None]
    moving = free & ~pressed(objective.limits, ended.theta, form, gram)
    moving &= ~(spent & (gradient * ended.theta > 0) & ~objective.mean.linear)
    step = form.solve(gram, gradient, form.scale(gram) * moving, 1e-6)
    floor = 1e-24 * pick(objective.magnitude, sets)
    return np.vecdot(step, gradient) <= NEGLIGIBLE_GAIN * ended.value + floor


def _edges(objective: Objective) -> list[Node]:
    """Expressions whose zeros an optimum may sit on: corners, and the limits of orderings."""
    margins = [condition.margin for condition in objective.limits.conditions]
    return [*objective.mean.shape.corners, *margins]


def _along_edges(objective: Objective, at: Descent, sets: Array, free: Array) -> Descent | None:
    """Descend one member along the edges that it sits on. None if it sits on none."""
    mean, variables = objective.mean, objective.variables_of(sets)
    scale = np.append(objective.form.scale(at.gram)[0] * free[0], 0.0)
    touched, hold = [], np.zeros(mean.size + 1, dtype=bool)
    for edge in _edges(objective):
        value, slopes, index = mean.with_slopes(edge, at.theta, variables, mean.codes)
        reach = np.linalg.norm(slopes[:, 0] * scale[index], axis=0)
        near = np.flatnonzero(np.abs(value[0]) < 1e-4 * np.sqrt(at.value[0]) * reach)
        near = near[np.unique(value[0, near] + 1j * reach[near], return_index=True)[1]]
        hold[index[:, near][slopes[:, 0, near] != 0]] = True
        if near.size:
            # An ordering is held just inside its limit, beyond which the curve is not allowed.
            inside = 0.0 if edge.variables else 1e-6 * np.sqrt(at.value[0])
            touched.append((edge, near, inside * reach[near], 1e5 / reach[near]))
    if not touched:
        return None
    pinnable = not (objective.form.is_blocked or objective.pin)
    if not pinnable or sum(len(near) for _, near, *_ in touched) > _MOST_PINS:
        return descend(objective, at.theta, sets, free=free & ~hold[:-1], project=True)

    def quantity(theta: Array, _: Array) -> tuple[Array, Array]:
        parts = [
            mean.on_rows(near).with_gradient(
                edge, theta, {n: v[:, near] for n, v in variables.items()}, mean.on_rows(near).codes
            )
            for edge, near, *_ in touched
        ]
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    target, weight = (np.concatenate([entry[k] for entry in touched])[None] for k in (2, 3))
    pinned = replace(objective, pin=Pin(quantity, target, weight))
    return descend(pinned, at.theta, sets, free=free, damping=1e-12, steps=60)


def _by_scipy(objective: Objective, at: Descent, sets: Array, free: Array) -> Array:
    from scipy.optimize import least_squares

    moving, limits = free[0], objective.limits

    def stack(values: Array) -> Array:
        theta = at.theta.copy()
        theta[0, moving] = values
        return objective.stack(theta, sets)[:, 0]

    theta, value = at.theta.copy(), at.value
    for _ in range(5):
        try:
            found = least_squares(
                lambda values: -stack(values)[-1],
                theta[0, moving],
                lambda values: stack(values)[:-1][moving].T,
                bounds=(limits.lower[moving], limits.upper[moving]),
                x_scale="jac",
                ftol=1e-14,
                xtol=1e-14,
                gtol=None,
                max_nfev=80,
            )
        except (ValueError, np.linalg.LinAlgError):
            break
        theta[0, moving], before, value = found.x, value, 2 * found.cost
        if found.success or _gained_nothing(objective, before, value):
            break
    return theta


def _without_strays(
    objective: Objective, at: Descent, sets: Array, free: Array, on_edge: bool
) -> Descent:
    """All groups share one damping, so one that wanders can stall the rest. Hold it, and go on."""
    form, moving = objective.form, free.copy()
    for _ in range(4):
        scale = form.scale(at.gram) * moving
        step = form.solve(at.gram, form.gradient(at.gram), scale, 1e-9)
        moving &= objective.projected | (np.abs(step) <= 0.05 * np.abs(at.theta))
        after = descend(objective, at.theta, sets, free=moving, project=True, damping=1e-6)
        at = after if after.value[0] <= at.value[0] else at
        if after.status[0] == CONVERGED:
            break
    rest = descend(objective, at.theta, sets, free=free, project=True, steps=60)
    # What the strays can still gain is far less than the data can tell.
    settled = after.status[0] == CONVERGED and at.value < rest.value * (1 + 0.01 / objective.rows)
    at.status[:] = CONVERGED if settled or on_edge else RUNNING
    return at if settled or rest.value[0] >= at.value[0] else replace(rest, status=at.status)


def _rescue(objective: Objective, at: Descent, sets: Array, free: Array) -> Descent:
    on_edge = False
    for _ in range(4):
        along = _along_edges(objective, at, sets, free)
        if along is None:
            break
        on_edge = True
        after = descend(objective, along.theta, sets, free=free, project=True, damping=1e-6)
        gained = after.value[0] < at.value[0] * (1 - 1e-11)
        at = after if after.value[0] <= at.value[0] else at
        if not gained or at.status[0] == CONVERGED:
            break
    plain = objective.is_squares and not (objective.form.is_blocked or objective.pin)
    if not on_edge and plain:
        after = descend(objective, _by_scipy(objective, at, sets, free), sets, free=free, steps=30)
        at = after if after.value[0] <= at.value[0] else at
    if objective.mean.layout.grouped and not _is_level(objective, at, sets, free)[0]:
        return _without_strays(objective, at, sets, free, on_edge)
    if on_edge or _is_level(objective, at, sets, free)[0]:
        at.status[:] = CONVERGED
    return at


def finish(objective: Objective, ended: Descent, sets: Array, free: Array | None = None) -> Descent:
    """Carry on, in place, with the members that have not converged."""
    (short,) = ((ended.status == RUNNING) | (ended.status == STALLED)).nonzero()
    if not short.size:
        return ended
    free = np.broadcast_to(
        ~objective.limits.held & (True if free is None else free), ended.theta.shape
    )
    for steps in _LEGS:
        before = ended.take(short)
        after = descend(
            objective, before.theta, sets[short], free=free[short], project=True, steps=steps
        )
        improved = after.value <= before.value * (1 + 1e-12)
        ended.put(short[improved], after.take(improved))
        # A coefficient that runs off to infinity never stops, though the fit no longer improves.
        idle = _gained_nothing(objective, before.value, after.value) | (after.status == STALLED)
        level = _is_level(objective, ended.take(short), sets[short], free[short])
        ended.status[short[idle & level]] = CONVERGED
        if not (short := short[improved & (ended.status[short] == RUNNING)]).size:
            break
    short = np.flatnonzero((ended.status == RUNNING) | (ended.status == STALLED))
    if short.size and objective.mean.shape.corners:
        # With one nonlinear coefficient left to move, a corner that stops it is the optimum.
        alone = np.count_nonzero(free[short] & ~objective.projected, axis=1) <= 1
        ended.status[short[alone & (ended.status[short] == STALLED)]] = CONVERGED
    for member in short[ended.status[short] != CONVERGED, None]:
        ended.put(member, _rescue(objective, ended.take(member), sets[member], free[member]))
    return ended
