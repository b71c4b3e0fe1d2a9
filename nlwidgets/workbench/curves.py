"""A candidate's curve in each group, as a function of its coefficients."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.grouping import Layout, build_layout, parse_design
from nlwidgets.engine.limits import Limits, parameter_limits
from nlwidgets.engine.naming import bare
from nlwidgets.engine.settings import Settings
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec
from nlwidgets.workbench.numbers import shortened
from nlwidgets.workbench.points import Points

Values = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Curves:
    curve: Curve
    fixed: Values
    layout: Layout
    #: By parameter, and by coefficient.
    shared_limits: Limits
    limits: Limits
    #: (groups, coefficients): 1 where a coefficient adds to its parameter in a group.
    design: Array

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @cached_property
    def _columns(self) -> dict[str, Array]:
        owners = self.layout.owners
        return {
            name: np.flatnonzero(owners == at) for at, name in enumerate(self.layout.parameters)
        }

    def _part(self, parameter: str) -> tuple[Array, Array]:
        """A parameter's coefficients, and their columns of the design."""
        return self._columns[parameter], self.design[:, self._columns[parameter]]

    def values(self, coefficients: Values) -> dict[str, Array]:
        """Every parameter and constant, with an element for each group."""
        theta = np.array([coefficients[name] for name in self.names])
        free = {name: self.design[:, at] @ theta[at] for name, at in self._columns.items()}
        fixed = {n: np.full(len(self.design), v) for n, v in self.fixed.items() if n == bare(n)}
        return fixed | free

    def values_in(self, group: int, coefficients: Values) -> dict[str, float]:
        return {name: float(each[group]) for name, each in self.values(coefficients).items()}

    def heights(self, coefficients: Values, variables: Mapping[str, Any], group: Array) -> Array:
        """The curve at points that each name their group."""
        values = {name: each[group] for name, each in self.values(coefficients).items()}
        return evaluate(self.curve.tree, variables, values)

    def at_points(self, coefficients: Values, points: Points) -> Array:
        rows = points.counted
        return self.heights(coefficients, points.variables_at(rows), points.group[rows])

    def rmse(self, coefficients: Values, points: Points) -> float:
        """Unweighted, as the chart's legend gives it for every curve."""
        misses = points.y[points.counted] - self.at_points(coefficients, points)
        return math.hypot(*misses) / math.sqrt(len(misses))

    def rounded(self, coefficients: Values, points: Points) -> dict[str, float]:
        """With the fewest digits that draw the same curve, for people to read in a cell."""
        heights = self.at_points(coefficients, points)
        for digits in (4, 6, 9, 12):
            short = {name: shortened(value, digits) for name, value in coefficients.items()}
            moved = np.abs(self.at_points(short, points) - heights).max()
            if moved <= 1e-3 * np.ptp(heights) and self.inside(short) == short:
                return short
        return dict(coefficients)

    def coefficients(self, values: Mapping[str, Array]) -> dict[str, float]:
        """Those nearest to each group's values, for the parameters that are given."""
        found: dict[str, float] = {}
        for name in values.keys() & self._columns.keys():
            at, design = self._part(name)
            if name in self.layout.additive:
                theta = np.linalg.lstsq(design, values[name])[0]
            else:
                theta = np.array([np.median(values[name][column > 0]) for column in design.T])
            found |= {self.names[c]: float(value) for c, value in zip(at, theta, strict=True)}
        return self.inside(found)

    def inside(self, coefficients: Values) -> dict[str, float]:
        """The nearest values that obey the bounds, in the order of `names`."""
        theta = self.limits.inside(np.array([coefficients.get(n, np.nan) for n in self.names]))
        return {n: v for n, v in zip(self.names, theta.tolist(), strict=True) if n in coefficients}

    def expanded(self, start: Values) -> dict[str, float]:
        """A start by coefficient. A bare name stands for all groups, and strangers are dropped."""
        everywhere = {name: np.full(len(self.design), value) for name, value in start.items()}
        named = {name: value for name, value in start.items() if name in self.names}
        return self.inside(self.coefficients(everywhere) | named)

    def coefficient_in(self, group: int, parameter: str) -> int | None:
        """The one coefficient that is this parameter in this group, if there is one."""
        if parameter not in self._columns or parameter in self.layout.additive:
            return None
        at, design = self._part(parameter)
        return int(at[design[group].argmax()])

    def room(self, group: int) -> dict[str, tuple[float, float]]:
        """The bounds of the parameters that can move in this group."""
        room = {}
        for position, name in enumerate(self.layout.parameters):
            at = self.coefficient_in(group, name)
            box, at = (self.shared_limits, position) if at is None else (self.limits, at)
            if box.lower[at] < box.upper[at]:
                room[name] = float(box.lower[at]), float(box.upper[at])
        return room

    def _direction(self, parameter: str, theta: Array, group: int | None) -> Array:
        """How a parameter's coefficients change when it rises by 1 in a group, or in all.

        All groups move in proportion where that keeps their signs, and otherwise side by side.
        """
        at, design = self._part(parameter)
        if group is not None:
            return design[group] / design[group].sum()
        each = design @ theta[at]
        if (each > 0).all() or (each < 0).all():
            return theta[at] / each[0]
        is_base = (design.sum(axis=0) == len(design)) | (parameter not in self.layout.additive)
        return is_base.astype(float)

    def gains(self, coefficients: Values, group: int | None) -> dict[str, Array]:
        """For each parameter, how far it moves in each group for a unit move of the handle's."""
        theta = np.array([coefficients[name] for name in self.names])
        return {n: self._part(n)[1] @ self._direction(n, theta, group) for n in self._columns}

    def moved(self, coefficients: Values, to: Values, group: int | None) -> dict[str, float]:
        """The coefficients once a group, or the first with the rest following, is at `to`."""
        theta = np.array([coefficients[name] for name in self.names])
        before = self.values_in(group or 0, coefficients)
        for name in to.keys() & self._columns.keys():
            with np.errstate(all="ignore"):
                step = (to[name] - before[name]) * self._direction(name, theta, group)
                theta[self._columns[name]] += step
            if (own := self.coefficient_in(group or 0, name)) is not None:
                theta[own] = to[name]
        if not np.isfinite(theta).all():
            raise InputError("That move takes a parameter beyond the range of numbers.")
        return self.inside(dict(zip(self.names, theta.tolist(), strict=True)))


def build_curves(spec: FitSpec, curve: Curve, points: Points, table: Table, x: str) -> Curves:
    settings = Settings(spec, curve, points.origins[x])
    free = tuple(name for name in curve.parameters if name not in settings.fixed)
    by = dict.fromkeys(free, spec.by) if isinstance(spec.by, str) else spec.by or {}
    terms = {name: parse_design(text, table) for name, text in by.items()}
    firsts = table.take(points.positions[points.firsts])
    factors = {c: firsts.factor(c) for design in terms.values() for term in design for c in term}
    layout = build_layout(free, terms, factors)
    bounds = {name: ends for name, ends in settings.bounds.items() if name in free}
    shared = parameter_limits(free, curve.conditions, settings.fixed, bounds)
    design = np.zeros((len(points.labels), len(layout.names) + 1))
    for at in layout.index({name: factor.codes for name, factor in factors.items()}):
        design[np.arange(len(design)), at] = 1
    limits = settings.coefficient_limits(layout, shared)
    return Curves(curve, settings.fixed, layout, shared, limits, design[:, :-1])
