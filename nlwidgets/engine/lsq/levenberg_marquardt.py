"""One Levenberg-Marquardt solver for a whole batch of problems.

Each member has its own damping, updated from the ratio of actual to predicted gain (Nielsen 1999),
and leaves the batch when it is done. With `project`, the linear coefficients are solved exactly at
every trial point and never damped, which is Kaufman's form of variable projection.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.linalg.normal_equations import Form
from nlwidgets.engine.linalg.small_systems import LEAST_RIDGE, reciprocal
from nlwidgets.engine.lsq.bounds import Box, Limits, boxed_step
from nlwidgets.progress import checkpoint

RUNNING, CONVERGED, STALLED, UNDEFINED = range(4)

#: The gain still to be had, relative to the value, at which a member has converged.
TOLERANCE = 2e-14
#: The most that the last step may gain, unless the tolerance is wider. R's `nls` stops here.
_NEAR = 1e-10
_PATIENCE = 12
_ROUNDING = 8 * np.finfo(float).eps


class SumOfSquares(Protocol):
    """All that the solver knows of a problem."""

    @property
    def form(self) -> Form: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def projected(self) -> Array:
        """A mask of the coefficients that can be solved exactly at every step."""

    @property
    def magnitude(self) -> Array:
        """Per data set, the size of the sums that rounding errors scale with."""

    def grams(self, theta: Array, sets: Array, free: Array | None) -> Callable[[Array], Array]:
        """The Gram matrices of [J r], as a function of the coefficients of this batch."""


@dataclass(frozen=True)
class Descent:
    """Where each member ended. A stalled one found no step that helps, as at a corner."""

    theta: Array
    value: Array
    gram: Array
    status: Array

    def take(self, positions: Array | slice) -> "Descent":
        return Descent(
            self.theta[positions],
            self.value[positions],
            self.gram[positions],
            self.status[positions],
        )

    def put(self, positions: Array, other: "Descent") -> None:
        self.theta[positions], self.value[positions] = other.theta, other.value
        self.gram[positions], self.status[positions] = other.gram, other.status


def descend(
    objective: SumOfSquares,
    start: Array,
    sets: Array | None = None,
    *,
    free: Array | None = None,
    project: bool = False,
    steps: int = 200,
    damping: float = 1e-3,
    tolerance: Array | float = TOLERANCE,
    watch: Callable[[Array, Array], None] | None = None,
) -> Descent:
    """Go downhill from each start (batch, p), moving only the `free` coefficients."""
    form, limits, batch = objective.form, objective.limits, len(start)
    box = Box(limits, batch) if limits.boxed else None
    theta = start.astype(float) if box is None else box.clip(start)
    owners = np.zeros(batch, dtype=int) if sets is None else sets
    movable = np.empty(theta.shape, dtype=bool)
    movable[:] = ~limits.held if free is None else free & ~limits.held
    project = project and bool(np.count_nonzero(objective.projected))
    damped, moving = np.empty(theta.shape), movable.astype(float)
    damped[:] = ~objective.projected if project else 1.0
    fading = 0.5 * damped
    quickest = 1.0 if limits.conditions else min(max(np.min(tolerance) / _NEAR, 1e-3), 1.0)

    grams = objective.grams(theta, owners, movable if project else None)
    gram = grams(theta)
    value = form.value(gram).copy()
    positions = np.arange(batch)
    ends: tuple[Array, ...] = ()
    idle, hoped, norms = np.zeros(batch), np.zeros(batch), np.zeros(theta.shape)
    rounding, lam = _ROUNDING**2 * pick(objective.magnitude, owners) + idle, idle + damping
    relative = idle + tolerance

    for count in range(steps + 1):
        checkpoint()
        if watch is not None:
            watch(theta, value)
        gradient = form.gradient(gram)
        # A column that fades keeps some of its scale, or its coefficient would fly off.
        norms = np.maximum(form.norms(gram), fading * norms)
        scale, ridge = reciprocal(norms) * moving, lam[:, None] * damped + LEAST_RIDGE
        if box is None:
            step = form.solve(gram, gradient, scale, ridge)
            trial = theta + step
        else:
            reach = np.sqrt(1e-14 * value)[:, None] * scale
            np.copyto(scale, 0.0, where=box.pressed(theta, gradient, reach))
            step = boxed_step(form, gram, gradient, scale, ridge, box.room(theta))
            trial = box.clip(theta + step)
        previous = hoped
        hoped = np.abs(np.vecdot(step, 2 * gradient - form.times(gram, step)))

        enough = relative * value + rounding
        if count >= min(steps, _PATIENCE) or np.count_nonzero(hoped * quickest <= enough):
            # The last step is taken unseen, and will leave as small a share as the one before did.
            share = hoped / previous
            left = np.where(share < 0.03, hoped * np.maximum(share, quickest), hoped)
            # Heavy damping makes any step look small, so it must not pass for convergence.
            converged, stalled = left * np.maximum(1, 1e5 * lam) <= enough, idle >= _PATIENCE
            (keep,) = (~(converged | stalled)).nonzero()
            if len(keep) < len(positions) or count == steps:
                # Those that go on are written too, and later overwritten.
                now = (theta, value, gram, converged, stalled, trial, hoped)
                ends = _overwritten(ends, positions, now) if ends else now
                if not keep.size or count == steps:
                    break
                positions, owners, movable, moving = _kept(keep, positions, owners, movable, moving)
                theta, trial, value, gram = _kept(keep, theta, trial, value, gram)
                hoped, enough, rounding = _kept(keep, hoped, enough, rounding)
                lam, idle, norms, relative = _kept(keep, lam, idle, norms, relative)
                damped, fading = damped[: len(keep)], fading[: len(keep)]
                grams = objective.grams(theta, owners, movable if project else None)
                if box is not None:
                    box.keep(keep)

        trial_gram = grams(trial)
        trial_value = form.value(trial_gram).copy()
        gain, noise = value - trial_value, np.sqrt(rounding * value) + _ROUNDING * value
        ratio = (gain + noise) / (hoped + noise)
        excess = 2 * ratio - 1
        relief = np.maximum(0.05, 1 - excess * excess * excess)
        idle = idle + 1
        if np.count_nonzero(better := ratio > 1e-4) < len(better):
            (worse,) = (~better).nonzero()
            if box is not None and np.count_nonzero(undefined := np.isinf(trial_value)):
                # The curve may be undefined on the bound itself, as Richards' is at v = 0.
                box.beware(undefined)
            trial[worse], trial_gram[worse] = theta.take(worse, 0), gram.take(worse, 0)
            trial_value[worse], relief[worse] = value[worse], np.exp2(np.minimum(idle[worse], 8.0))
            hoped[worse] = 0.0
        theta, value, gram = trial, trial_value, trial_gram
        lam, idle = np.maximum(lam * relief, 1e-16), idle * (gain <= noise + enough)
    return _descent(*ends, unseen_step=not limits.conditions)


def _kept(keep: Array, *arrays: Array) -> list[Array]:
    return [array.take(keep, 0) for array in arrays]


def _overwritten(
    ends: tuple[Array, ...], positions: Array, now: tuple[Array, ...]
) -> tuple[Array, ...]:
    for whole, part in zip(ends, now, strict=True):
        whole[positions] = part
    return ends


def _descent(*ends: Array, unseen_step: bool) -> Descent:
    theta, value, gram, converged, stalled, trial, hoped = ends
    status = np.where(converged, CONVERGED, stalled * STALLED)
    status[np.isinf(value)] = UNDEFINED
    if not unseen_step:
        return Descent(theta, value, gram, status)
    # A converged member's last step is too small to go wrong, so it is taken unseen.
    small = (np.abs(trial - theta) <= 2e-3 * np.abs(theta)).all(axis=1)
    small &= converged & (hoped < 1e-3 * value)
    theta, value = np.where(small[:, None], trial, theta), np.where(small, value - hoped, value)
    return Descent(theta, value, gram, status)


def path_from(objective: SumOfSquares, start: Array) -> tuple[Array, Array]:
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
