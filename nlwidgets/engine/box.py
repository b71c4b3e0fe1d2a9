"""Steps that keep a batch's coefficients within their bounds."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.limits import MOST_OF_THE_WAY, Limits
from nlwidgets.engine.normal_equations import Form
from nlwidgets.engine.systems import unit_scale

#: The least and the most (batch, p) that each coefficient may move.
Room = tuple[Array, Array]


class Box:
    """The bounds, with a row for each member."""

    def __init__(self, limits: Limits, batch: int) -> None:
        self._lay_out(limits.sides.repeat(batch, 1))

    def _lay_out(self, sides: Array) -> None:
        self._sides = sides
        self.lower, self.upper, self._down, self._up = sides[0], sides[1], sides[2], sides[3]

    def keep(self, members: Array) -> None:
        self._lay_out(self._sides.take(members, 1))

    def beware(self, members: Array) -> None:
        """Let these members approach every bound as if it were strict."""
        self._sides[2:, members] = MOST_OF_THE_WAY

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
    reach = near * np.sqrt(form.value(gram))[:, None] * unit_scale(form.diagonal(gram))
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
