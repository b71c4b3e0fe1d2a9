"""The library's peak shapes: where each has its top, how wide it is, and what lies under it.

A top with no formula is the root of df/dx, and the width at half height is the distance between
two roots of f - height/2. Their slopes follow from the implicit function theorem.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.algebra import simplify
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.tree import Node, with_values
from nlwidgets.library.model import Model, X, position
from nlwidgets.library.registry import models as library

MEASURES = ("center", "height", "fwhm", "area")
#: The baseline that some of the models bring with them.
OFFSET = "y0"
_SIDES = np.array([[-1.0], [1.0]])


def _last_true(holds: Callable[[Array], Array], start: Array, span: Array) -> Array:
    """Where a condition that holds at `start` ends. Each call tests 63 places, for all at once."""
    shares = np.arange(1, 64).reshape(-1, *[1] * start.ndim) / 64
    for _ in range(9):
        passed = np.logical_and.accumulate(holds(start + shares * span)).sum(axis=0)
        start, span = start + passed * span / 64, span / 64
    return start


@dataclass(frozen=True)
class Shape:
    """Every one has its place in `x0`."""

    name: str
    #: The parameter that the curve is in proportion to.
    height: str
    #: The parameters that grow with the width, and the power of it that each is.
    widths: Mapping[str, int]
    area: str
    has_top_at_x0: bool = True

    @property
    def model(self) -> Model:
        return library[self.name]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in self.model.names if name != OFFSET)

    @cached_property
    def tree(self) -> Node:
        """With no baseline."""
        return simplify(with_values(self.model.tree, {OFFSET: 0.0}))

    def widths_on(self, side: int) -> list[str]:
        """Those that set the left flank (1), the right one (2), or either (0)."""
        return [f"s{side}"] if f"s{side}" in self.widths else list(self.widths)

    def _at(self, x: Array, values: Mapping[str, Array]) -> tuple[Array, Array, Array]:
        """The curve, its slope along x, and its slopes by the parameters."""
        value, slopes = evaluate_with_slopes(self.tree, {"x": x}, values, (X, *self.names))
        return value, slopes[0], slopes[1:]

    def _reach(self, values: Mapping[str, Array]) -> Array:
        return np.asarray(sum(values[name] ** power for name, power in self.widths.items()))

    def _top(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        top = values["x0"]
        if self.has_top_at_x0:
            return top, np.array([0 * top + (name == "x0") for name in self.names])
        reach = self._reach(values)
        top = _last_true(lambda x: self._at(x, values)[1] >= 0, top - reach, 3 * reach)
        _, along, slopes = self._at(top + 1e-4 * values["s"] * _SIDES, values)
        return top, -(slopes[:, 1] - slopes[:, 0]) / (along[1] - along[0])

    def _flanks(self, top: Array, half: Array, values: Mapping[str, Array]) -> Array:
        """(2, k): where the curve is at `half`."""

        def is_above(distance: Array) -> Array:
            return evaluate(self.tree, {"x": top + _SIDES * distance}, values) > half

        far = self._reach(values) + 0 * _SIDES
        for _ in range(100):
            if not (short := is_above(far)).any():
                break
            far = np.where(short, 2 * far, far)
        return np.asarray(top + _SIDES * _last_true(is_above, 0 * far, far))

    @np.errstate(all="ignore")
    def landmarks(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """The top's x (k,), and the x of both flanks at half height (2, k)."""
        unit = {**values, self.height: np.ones(1)}
        top = self._top(unit)[0]
        return top, self._flanks(top, evaluate(self.tree, {"x": top}, unit) / 2, unit)

    @np.errstate(all="ignore")
    def measured(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """For values (k,): the `MEASURES` (4, k), and their slopes (4, names, k)."""
        unit = {**values, self.height: np.ones(1)}
        top, top_slopes = self._top(unit)
        height, along, height_slopes = self._at(top, unit)
        height_slopes = height_slopes + along * top_slopes
        flanks = self._flanks(top, height / 2, unit)
        _, along, slopes = self._at(flanks, unit)
        moves = (height_slopes[:, None] / 2 - slopes) / along
        area, area_slopes = evaluate_with_slopes(position(self.area), {}, values, self.names)
        size, own = values[self.height], self.names.index(self.height)
        slopes = np.array(
            [top_slopes, size * height_slopes, moves[:, 1] - moves[:, 0], area_slopes]
        )
        slopes[[0, 2], own], slopes[1, own] = 0, height
        return np.array([top, size * height, flanks[1] - flanks[0], area]), slopes

    def placed(self, center: float, height: float, fwhm: float) -> dict[str, float]:
        """The values for a peak that is otherwise like the model's example."""
        values = {name: np.array([float(self.model.example[name])]) for name in self.names}
        values["x0"][:] = center
        for _ in range(8):
            top, tall, wide, _ = self.measured(values)[0]
            values["x0"] = center - (top - values["x0"]) * fwhm / wide
            values |= {n: values[n] * (fwhm / wide) ** power for n, power in self.widths.items()}
            if abs(wide[0] / fwhm - 1) < 1e-6:
                break
        values[self.height] *= height / tall
        return {name: float(value[0]) for name, value in values.items()}


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("gaussian", "ymax", {"s": 1}, "ymax*s*sqrt(2*pi)"),
        Shape("lorentzian", "h", {"w": 1}, "h*w*pi"),
        Shape("voigt", "ymax", {"s": 1, "g": 1}, "ymax/voigt_profile(0, s, g)"),
        Shape("pseudo_voigt", "ymax", {"w": 1}, "ymax*w*(eta*pi + (1 - eta)*sqrt(pi/log(2)))"),
        # With m of 1/2 or less, the tails hold an infinite area.
        Shape(
            "pearson7",
            "ymax",
            {"w": 1},
            "ymax*w*sqrt(pi/expm1(log(2)/m))*exp(gammaln(max(m - 0.5, 0)) - gammaln(m))",
        ),
        Shape("split_gaussian", "h", {"s1": 1, "s2": 1}, "h*(s1 + s2)*sqrt(pi/2)"),
        Shape("skew_gaussian", "a", {"s": 1}, "a*s*sqrt(2*pi)", has_top_at_x0=False),
        Shape("exp_modified_gaussian", "area", {"s": 1, "k": -1}, "area", has_top_at_x0=False),
        Shape("log_gaussian", "ymax", {"s": 1}, "ymax*x0*s*sqrt(2*pi)*exp(s**2/2)"),
        Shape(
            "generalized_gaussian",
            "ymax",
            {"s": 1},
            "2*ymax*s*2**(1/p)*exp(gammaln(1 + 1/p))",
        ),
        Shape("gaussian_baseline", "h", {"s": 1}, "h*s*sqrt(2*pi)"),
    )
}
