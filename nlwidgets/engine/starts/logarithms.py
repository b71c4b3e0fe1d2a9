"""Descending in the logarithms of a system's parameters, with the same damping for all.

Rates may be of any size and seldom change sign. The valleys along which they trade off are curved,
and nearly straight in their logarithms (Transtrum, Machta and Sethna 2011).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.linalg.normal_equations import Dense
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.mean.dynamics import Dynamics
from nlwidgets.engine.problem.objective import Objective


class _EvenlyDamped(Dense):
    """A coefficient with little effect is not sent to a size at which it has none."""

    def norms(self, gram: Array) -> Array:
        own = super().norms(gram)
        return np.maximum(own, 0.3 * own.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class _InLogarithms:
    """theta = start*exp(u), or start*(1 + u) for one that is `signed`. A member is its own set."""

    objective: Objective
    starts: Array
    sets: Array
    signed: Array
    form = _EvenlyDamped()

    @property
    def limits(self) -> Limits:
        return Limits.none(self.starts.shape[1])

    @property
    def projected(self) -> Array:
        return np.zeros(self.starts.shape[1], dtype=bool)

    @property
    def magnitude(self) -> Array:
        return pick(self.objective.magnitude, self.sets)

    def theta(self, u: Array, members: Array) -> Array:
        moved = self.starts[members] * np.where(self.signed, 1 + u, np.exp(u))
        return self.objective.limits.inside(moved)

    def grams(self, u: Array, members: Array, free: Array | None) -> Callable[[Array], Array]:
        def gram(at: Array) -> Array:
            theta, slopes = self.theta(at, members), np.ones((len(at), at.shape[1] + 1))
            slopes[:, :-1] = np.where(self.signed, self.starts[members], theta)
            plain = self.objective.gram(theta, self.sets[members])
            return plain * slopes[:, :, None] * slopes[:, None]

        return gram


def in_logarithms(
    objective: Objective,
    starts: Array,
    signed: Array,
    sets: Array | None = None,
    free: Array | bool = True,
    *,
    steps: int,
    damping: float,
    tolerance: float = 1e-3,
) -> tuple[Array, Array]:
    """Where each start (batch, p) ends, and its value."""
    members, free = np.arange(len(starts)), free & ~objective.limits.held
    logs = _InLogarithms(objective, starts, 0 * members if sets is None else sets, signed)
    ended = descend(
        logs, 0 * starts, members, free=free, steps=steps, damping=damping, tolerance=tolerance
    )
    return logs.theta(ended.theta, members), ended.value


def approached(
    objective: Objective,
    starts: Array,
    sets: Array | None = None,
    free: Array | bool = True,
    error: float = np.inf,
    damping: float = 1e-3,
) -> Array:
    """Starts for rate equations, brought most of the way with a curve that may have this error.

    Those for any other curve are returned as they are.
    """
    mean = objective.mean
    if not isinstance(mean.function, Dynamics) or objective.form.is_blocked:
        return starts
    signed = mean.function.signed(objective.y[0])[mean.layout.owners]
    signed |= [one.is_offset for one in mean.layout.coefficients]
    theta, value = in_logarithms(
        objective.within(error),
        starts,
        signed,
        sets,
        free,
        steps=15,
        damping=damping,
        tolerance=1e-4,
    )
    return np.where(np.isfinite(value)[:, None], theta, starts)
