"""Box constraints, lower <= theta <= upper, by an active set.

A coefficient whose step would cross its bound is held there, and the others are solved again
(Stark and Parker 1995). A strict bound is approached by a share of the way at each step.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.normal_equations import Form
from nlwidgets.library.model import Condition

#: The least and the most (batch, p) that each coefficient may move.
Room = tuple[Array, Array]


Range = tuple[float, float]


MOST_OF_THE_WAY = 0.95


@dataclass(frozen=True, eq=False)
class Limits:
    lower: Array
    upper: Array
    #: Where a bound may be approached but not reached.
    strict_lower: Array
    strict_upper: Array
    #: In the formula's parameters; they must hold in every group.
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def none(cls, size: int) -> "Limits":
        endless, never = np.full(size, np.inf), np.zeros(size, dtype=bool)
        return cls(-endless, endless, never, never.copy())

    @cached_property
    def boxed(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @cached_property
    def held(self) -> Array:
        """Coefficients that are fixed for one group only."""
        return self.lower == self.upper

    @cached_property
    def estimated(self) -> Array:
        """The positions of the other coefficients."""
        return np.flatnonzero(~self.held)

    @cached_property
    def sides(self) -> Array:
        """(4, 1, p): both bounds, then the share of the way to each that one step may go."""
        shares = np.where([self.strict_lower, self.strict_upper], MOST_OF_THE_WAY, 1.0)
        return np.array([self.lower, self.upper, *shares])[:, None]

    def with_more(self, count: int) -> "Limits":
        """These limits, and none on `count` further coefficients."""
        more = Limits.none(count)
        return Limits(
            np.append(self.lower, more.lower),
            np.append(self.upper, more.upper),
            np.append(self.strict_lower, more.strict_lower),
            np.append(self.strict_upper, more.strict_upper),
            self.conditions,
        )

    def holding(self, which: Array, theta: Array) -> "Limits":
        """These limits, with some coefficients held where they are."""
        limits = self.select(np.arange(len(self.lower)))
        limits.lower[which] = limits.upper[which] = theta[which]
        limits.strict_lower[which] = limits.strict_upper[which] = False
        return replace(limits, conditions=self.conditions)

    def select(self, which: Array) -> "Limits":
        """The box of some coefficients."""
        return Limits(
            self.lower[which], self.upper[which], self.strict_lower[which], self.strict_upper[which]
        )

    def inside(self, theta: Array) -> Array:
        """The nearest point of the box, a little way in from a strict bound."""
        if not self.boxed:
            return theta
        with np.errstate(invalid="ignore"):
            gap = np.fmin(1e-6 * (self.upper - self.lower), 1e-6 * np.maximum(np.abs(theta), 1e-3))
            theta = np.where(self.strict_lower & (theta <= self.lower), self.lower + gap, theta)
            theta = np.where(self.strict_upper & (theta >= self.upper), self.upper - gap, theta)
        return np.clip(theta, self.lower, self.upper)


class Box:
    """The bounds, with a row for each member."""

    def __init__(self, limits: Limits, batch: int) -> None:
        self._lay_out(limits.sides.repeat(batch, 1))

    def _lay_out(self, sides: Array) -> None:
        self._sides = sides
        self.lower, self.upper, self._down, self._up = sides[0], sides[1], sides[2], sides[3]

    def keep(self, positions: Array) -> None:
        self._lay_out(self._sides.take(positions, 1))

    def beware(self, positions: Array) -> None:
        """Let these members approach every bound as if it were strict."""
        self._sides[2:, positions] = MOST_OF_THE_WAY

    def room(self, theta: Array) -> Room:
        return (self.lower - theta) * self._down, (self.upper - theta) * self._up

    def pressed(self, theta: Array, gradient: Array, reach: Array) -> Array:
        """The coefficients that push against a bound from within `reach` of it."""
        gap = np.where(np.signbit(gradient), theta - self.lower, self.upper - theta)
        return np.logical_and(gap <= reach, gradient)

    def clip(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.lower), self.upper)


def pressed(limits: Limits, theta: Array, form: Form, gram: Array, near: float = 1e-7) -> Array:
    """The coefficients that push against a bound, from so near that the gap makes no difference."""
    reach = near * np.sqrt(form.value(gram))[:, None] * form.scale(gram)
    return Box(limits, len(theta)).pressed(theta, form.gradient(gram), reach)


def boxed_step(
    form: Form, gram: Array, right: Array, scale: Array, ridge: Array | float, room: Room
) -> Array:
    """A coefficient that would leave its room is stopped at the edge, and the rest solved again."""
    step, stopped = form.solve(gram, right, scale, ridge), None
    for _ in range(min(3, step.shape[1] - 1)):
        within = np.minimum(np.maximum(step, room[0]), room[1])
        leaving = (step < within) | (step > within)
        if not np.count_nonzero(leaving):
            return step
        stopped = leaving if stopped is None else stopped | leaving
        edge = np.where(stopped, within, 0.0)
        step = edge + form.solve(gram, right - form.times(gram, edge), scale * ~stopped, ridge)
    return np.minimum(np.maximum(step, room[0]), room[1])
