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
TOLERANCE = 2e-15
_ROUNDING = 8 * np.finfo(float).eps
_PATIENCE = 13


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
    theta = np.array(start, dtype=float)
    sets = np.zeros(len(theta), dtype=int) if sets is None else sets
    free = np.ones(theta.shape, dtype=bool) & (
        ~limits.held if free is None else free & ~limits.held
    )
    project = project and bool(objective.projected.any())
    damped = ~objective.projected if project else np.ones(theta.shape[1])

    def evaluate(at: Array) -> Array:
        return objective.project_gram(at, sets, free) if project else objective.gram(at, sets)

    gram = evaluate(theta)
    value = form.value(gram).astype(float)
    out = Descent(theta.copy(), value.copy(), gram.copy(), np.full(len(theta), RUNNING))
    members = np.arange(len(theta))
    rounding = _ROUNDING**2 * pick(objective.magnitude, sets) + np.zeros(len(theta))
    lam, growth = np.full(len(theta), damping), np.full(len(theta), 2.0)
    idle, wary = np.zeros(len(theta)), np.zeros(len(theta), dtype=bool)
    diagonal = np.zeros(theta.shape)

    for count in range(steps + 1):
        checkpoint()
        if watch is not None:
            watch(theta, value)
        gradient = form.gradient(gram)
        # A column that fades keeps some of its scale, or its coefficient would fly off.
        diagonal = np.maximum(form.diagonal(gram), 0.25 * diagonal * damped)
        scale, ridge = unit_scale(diagonal) * free, lam[:, None] * damped + LEAST_RIDGE
        if limits.boxed:
            scale *= ~pressed(limits, theta, form, gram)
            room = room_to_move(limits, theta, wary[:, None])
            step = boxed_step(form, gram, gradient, scale, ridge, room)
        else:
            step = form.solve(gram, gradient, scale, ridge)
        hoped = np.vecdot(step, 2 * gradient - form.times(gram, step))

        # Heavy damping makes any step look small, so it must not pass for convergence.
        converged = np.abs(hoped) * np.maximum(1, 1e5 * lam) <= tolerance * value + rounding
        done = converged | (idle >= _PATIENCE) | (count == steps)
        if done.any():
            status = np.where(converged, CONVERGED, np.where(idle >= _PATIENCE, STALLED, RUNNING))
            status[np.isinf(value)] = UNDEFINED
            out.put(members[done], Descent(theta, value, gram, status).take(done))
            if done.all():
                break
            keep = np.flatnonzero(~done)
            members, sets, free, theta, value, gram, step, hoped = (
                array[keep] for array in (members, sets, free, theta, value, gram, step, hoped)
            )
            rounding, lam, growth, idle, wary, diagonal = (
                array[keep] for array in (rounding, lam, growth, idle, wary, diagonal)
            )

        trial = (theta + step).astype(float, copy=False)
        if limits.boxed:
            trial = np.clip(trial, limits.lower, limits.upper)
        trial_gram = evaluate(trial)
        trial_value = form.value(trial_gram).astype(float)
        gain = value - trial_value
        noise = np.sqrt(rounding * value) + _ROUNDING * value
        ratio = (gain + noise) / (np.abs(hoped) + noise)
        better = ratio > 1e-4
        idle = np.where(gain > noise + tolerance * value, 0, idle + 1)
        relief = np.maximum(0.1, 1 - (2 * np.minimum(ratio, 1) - 1) ** 3)
        lam = np.minimum(np.maximum(lam * np.where(better, relief, growth), 1e-16), 1e30)
        growth = np.where(better, 2.0, 2 * growth)
        if better.all():
            theta, value, gram = trial, trial_value, trial_gram
        else:
            theta[better], gram[better] = trial[better], trial_gram[better]
            value = np.where(better, trial_value, value)
            # The curve may be undefined on the bound itself, as Richards' is at v = 0.
            wary |= np.isinf(trial_value)
    return out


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
