"""One Levenberg-Marquardt solver for a whole batch of problems.

Each member has its own damping, updated from the ratio of actual to predicted gain (Nielsen 1999),
and leaves the batch when it is done. With `project`, the linear coefficients are solved exactly at
every trial point and never damped, which is Kaufman's form of variable projection.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.limits import Limits
from nlwidgets.engine.normal_equations import (
    LEAST_RIDGE,
    Form,
    boxed_step,
    room_to_move,
    unit_scale,
)
from nlwidgets.engine.objective import pick
from nlwidgets.progress import checkpoint

RUNNING, CONVERGED, STALLED, UNDEFINED = range(4)

#: The gain still to be had, relative to the value, at which a member has converged.
TOLERANCE = 2e-14
_ROUNDING = 8 * np.finfo(float).eps
_PATIENCE = 12


class Solvable(Protocol):
    @property
    def form(self) -> Form: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def projected(self) -> Array: ...
    @property
    def magnitude(self) -> Array: ...
    def gram(self, theta: Array, sets: Array) -> Array: ...
    def project_gram(self, theta: Array, sets: Array, free: Array) -> Array: ...


@dataclass(frozen=True)
class Descent:
    """Where each member ended. A stalled one found no step that helps, as at a corner."""

    theta: Array
    value: Array
    gram: Array
    status: Array

    def take(self, members: Array | slice) -> "Descent":
        return Descent(
            self.theta[members], self.value[members], self.gram[members], self.status[members]
        )

    def put(self, members: Array, other: "Descent") -> None:
        self.theta[members], self.value[members] = other.theta, other.value
        self.gram[members], self.status[members] = other.gram, other.status


def pressed(limits: Limits, theta: Array, form: Form, gram: Array, near: float = 1e-7) -> Array:
    """The coefficients that push against a bound, from so near that the gap makes no difference."""
    gradient = form.gradient(gram)
    reach = near * np.sqrt(form.value(gram))[:, None] * unit_scale(form.diagonal(gram))
    below = (theta - limits.lower <= reach) & (gradient < 0)
    return below | (limits.upper - theta <= reach) & (gradient > 0)


def descend(
    objective: Solvable,
    start: Array,
    sets: Array | None = None,
    *,
    free: Array | None = None,
    project: bool = False,
    steps: int = 200,
    damping: float = 1e-3,
    tolerance: float = TOLERANCE,
    watch: Callable[[Array, Array], None] | None = None,
) -> Descent:
    """Go downhill from each start (batch, p), moving only the `free` coefficients."""
    form, limits = objective.form, objective.limits
    theta = np.minimum(np.maximum(start, limits.lower), limits.upper)
    batch = len(theta)
    owners = np.zeros(batch, dtype=int) if sets is None else sets
    movable = np.empty(theta.shape, dtype=bool)
    movable[:] = ~limits.held if free is None else free & ~limits.held
    project = project and bool(objective.projected.any())
    damped = 1.0 - objective.projected if project else np.ones(theta.shape[1])
    fading = 0.25 * damped

    def evaluate(at: Array) -> tuple[Array, Array]:
        gram = (
            objective.project_gram(at, owners, movable) if project else objective.gram(at, owners)
        )
        return gram, form.value(gram).astype(float)

    gram, value = evaluate(theta)
    out, members = None, np.arange(batch)
    rounding = _ROUNDING**2 * pick(objective.magnitude, owners) + np.zeros(batch)
    lam, idle, diagonal = np.full(batch, damping), np.zeros(batch), np.zeros(theta.shape)
    wary = np.zeros(batch, dtype=bool)

    for count in range(steps + 1):
        checkpoint()
        if watch is not None:
            watch(theta, value)
        gradient = form.gradient(gram)
        # A column that fades keeps some of its scale, or its coefficient would fly off.
        diagonal = np.maximum(form.diagonal(gram), fading * diagonal)
        scale, ridge = unit_scale(diagonal) * movable, lam[:, None] * damped + LEAST_RIDGE
        step = form.solve(gram, gradient, scale, ridge)
        if limits.boxed and not limits.contain(theta + 1.06 * step):
            scale *= ~pressed(limits, theta, form, gram)
            room = room_to_move(limits, theta, wary[:, None])
            step = boxed_step(form, gram, gradient, scale, ridge, room)
            trial = np.clip((theta + step).astype(float), limits.lower, limits.upper)
        else:
            trial = (theta + step).astype(float, copy=False)
        hoped = np.abs(np.vecdot(step, gradient + gradient - form.times(gram, step)))

        # Heavy damping makes any step look small, so it must not pass for convergence.
        enough = tolerance * value + rounding
        converged = hoped * np.maximum(1.0, 1e5 * lam) <= enough
        done = converged | (idle >= _PATIENCE)
        if count == steps or np.count_nonzero(done):
            status = np.where(converged, CONVERGED, np.where(done, STALLED, RUNNING))
            status[np.isinf(value)] = UNDEFINED
            ended = Descent(theta, value, gram, status)
            if not limits.conditions:
                ended = _with_last_step(ended, trial, hoped)
            done |= count == steps
            if out is None:
                out = ended
            else:
                out.put(members[done], ended.take(done))
            keep = np.flatnonzero(~done)
            if not keep.size:
                break
            state = (members, owners, movable, theta, trial, value, gram, hoped, enough)
            members, owners, movable, theta, trial, value, gram, hoped, enough = _kept(state, keep)
            rounding, lam, idle, wary, diagonal = _kept((rounding, lam, idle, wary, diagonal), keep)

        trial_gram, trial_value = evaluate(trial)
        gain = value - trial_value
        noise = np.sqrt(rounding * value) + _ROUNDING * value
        ratio = (gain + noise) / (hoped + noise)
        relief = np.maximum(0.05, 1.0 - (2.0 * np.minimum(ratio, 1.0) - 1.0) ** 3)
        useless, worse = gain <= noise + enough, ~(ratio > 1e-4)
        if np.count_nonzero(worse):
            trial[worse], trial_gram[worse] = theta[worse], gram[worse]
            relief = np.where(worse, 2.0 ** np.minimum(idle + 1.0, 8.0), relief)
            # The curve may be undefined on the bound itself, as Richards' is at v = 0.
            wary |= np.isinf(trial_value)
            trial_value = np.where(worse, value, trial_value)
        theta, value, gram = trial, trial_value, trial_gram
        lam, idle = np.maximum(lam * relief, 1e-16), (idle + 1.0) * useless
    assert out is not None
    return out


def _kept(arrays: tuple[Array, ...], keep: Array) -> list[Array]:
    return [array.take(keep, axis=0) for array in arrays]


def _with_last_step(ended: Descent, trial: Array, hoped: Array) -> Descent:
    """A converged member's last step is too small to go wrong, so it is taken unseen."""
    small = (np.abs(trial - ended.theta) <= 2e-3 * np.abs(ended.theta)).all(axis=1)
    small &= (ended.status == CONVERGED) & (hoped < 1e-3 * ended.value)
    theta = np.where(small[:, None], trial, ended.theta)
    return Descent(
        theta, np.where(small, ended.value - hoped, ended.value), ended.gram, ended.status
    )


def path_from(objective: Solvable, start: Array) -> tuple[Array, Array]:
    """The points (steps, p) that one descent passes through, and the value at each."""
    points: list[Array] = []
    values: list[float] = []

    def watch(theta: Array, value: Array) -> None:
        if not values or value[0] < values[-1]:
            points.append(theta[0].copy())
            values.append(float(value[0]))

    with np.errstate(all="ignore"):
        descend(objective, start[None], tolerance=1e-10, watch=watch)
    return np.array(points), np.array(values)
