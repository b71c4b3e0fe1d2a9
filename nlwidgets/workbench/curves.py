"""A candidate's curve in each group, as a function of its coefficients."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.mean.composite import mean_function
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.problem.coefficients import (
    ABSENT,
    Layout,
    build_layout,
    parse_design,
)
from nlwidgets.engine.problem.domain import parameter_limits
from nlwidgets.engine.problem.naming import bare, bind_names
from nlwidgets.engine.problem.settings import Settings
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.external import ROW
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
    #: For each parameter, (terms, groups): the coefficients that add up to it in each group.
    index: Mapping[str, Array]
    #: For each group, whether all its rows are at x = 0, where it shows no curve.
    is_control: Array
    #: A row of the table in each group.
    firsts: Array
    #: The last slopes, and the size of the grid: a curve with no formula may be slow.
    _kept: dict[Any, Any] = field(default_factory=dict)

    @property
    def n_groups(self) -> int:
        return len(self.is_control)

    def lead(self, group: int | None) -> int:
        """The group that has the handles. When they move all, it is the first with a curve."""
        return int(np.argmin(self.is_control)) if group is None else group

    @cached_property
    def function(self) -> MeanFunction:
        """Of the parameters that are not fixed. Its slopes are good enough for drawing."""
        fixed = {name: value for name, value in self.fixed.items() if name == bare(name)}
        return mean_function(self.curve).holding(fixed).rough()

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    def _vector(self, coefficients: Values) -> Array:
        """With a zero at the end, for the terms that a group lacks."""
        return np.array([*(coefficients[name] for name in self.names), 0.0])

    def values(self, coefficients: Values) -> dict[str, Array]:
        """Every parameter and constant, with an element for each group."""
        theta = self._vector(coefficients)
        fixed = {n: np.full(self.n_groups, v) for n, v in self.fixed.items() if n == bare(n)}
        return fixed | {name: theta[at].sum(axis=0) for name, at in self.index.items()}

    def values_in(self, group: int | None, coefficients: Values) -> dict[str, float]:
        return {
            name: float(each[self.lead(group)]) for name, each in self.values(coefficients).items()
        }

    def inputs(self, variables: Mapping[str, Any], group: Array) -> dict[str, Any]:
        return {ROW: self.firsts[group], **variables} if self.curve.externals else dict(variables)

    def heights(self, coefficients: Values, variables: Mapping[str, Any], group: Array) -> Array:
        """The curve at points that each name their group."""
        values = {name: each[group] for name, each in self.values(coefficients).items()}
        return self.curve.evaluate(self.inputs(variables, group), values)

    def states(self, coefficients: Values, variables: Mapping[str, Any], group: int) -> Array:
        """(unobserved states, x) in one group."""
        values, system = self.values_in(group, coefficients), self.curve.system
        trees = [system.state(name) for name in self.curve.unobserved if system]
        return np.array([evaluate(tree, variables, values) for tree in trees])

    def slopes(
        self, coefficients: Values, variables: Mapping[str, Any], group: Array
    ) -> tuple[Array, dict[str, Array]]:
        """As `heights`, with the slope for each parameter."""
        values = {name: each[group] for name, each in self.values(coefficients).items()}
        inputs = {**self.inputs(variables, group), "": np.zeros(np.shape(group))}
        heights, slopes = self.function.with_slopes(inputs, values)
        return heights, dict(zip(self.function.parameters, slopes, strict=True))

    def _at_rows(self, points: Points, rows: Array) -> tuple[dict[str, Array], Array]:
        return {**points.variables_at(rows), ROW: points.positions[rows]}, points.group[rows]

    def at_points(self, coefficients: Values, points: Points, rows: Array | None = None) -> Array:
        return self.heights(
            coefficients, *self._at_rows(points, points.counted if rows is None else rows)
        )

    def slopes_at_points(
        self, coefficients: Values, points: Points, rows: Array
    ) -> tuple[Array, dict[str, Array]]:
        key = tuple(coefficients.items()), rows.tobytes()
        if (kept := self._kept.get("slopes", (None,)))[0] != key:
            kept = self._kept["slopes"] = (
                key,
                self.slopes(coefficients, *self._at_rows(points, rows)),
            )
        return kept[1]

    def grid_size(self, suggested: int) -> int:
        """The first that was suggested, so that the drawing does not flicker between two."""
        return int(self._kept.setdefault("grid", suggested))

    def allows(self, values: Mapping[str, Any]) -> Any:
        """Whether these values of the parameters meet the conditions between them."""
        margins = [evaluate(one.margin, {}, values) for one in self.shared_limits.conditions]
        return np.all([margin > 0 for margin in margins], axis=0)

    def rmses(self, coefficients: Values, points: Points) -> list[float]:
        """Of each response. Unweighted, as the chart's legend gives them for every curve."""
        misses = points.y[points.counted] - self.at_points(coefficients, points)
        # A limit is missed only by a curve on its wrong side.
        misses[misses * points.sides[points.counted] < 0] = 0
        each = (misses[points.which[points.counted] == k] for k in range(len(points.responses)))
        return [math.hypot(*own) / math.sqrt(len(own) or math.nan) for own in each]

    def rmse(self, coefficients: Values, points: Points) -> float:
        """Of y."""
        return self.rmses(coefficients, points)[0]

    def rounded(self, coefficients: Values, points: Points) -> dict[str, float]:
        """With the fewest digits that draw the same curve, for people to read in a cell."""
        heights, which = self.at_points(coefficients, points), points.which[points.counted]
        spans = np.zeros(len(heights))
        for own in (which == at for at in np.unique(which)):
            spans[own] = np.ptp(heights[own])
        for digits in (4, 6, 9, 12):
            short = {name: shortened(value, digits) for name, value in coefficients.items()}
            moved = np.abs(self.at_points(short, points) - heights)
            if (moved <= 1e-3 * spans).all() and self.inside(short) == short:
                return short
        return dict(coefficients)

    def coefficients(self, values: Mapping[str, Array]) -> dict[str, float]:
        """From values by group. Groups that share a coefficient get the first one's value."""
        theta = np.full(len(self.names) + 1, np.nan)
        for name in values.keys() & self.index.keys():
            at = self.index[name]
            own, firsts = np.unique(at, return_index=True)
            if len(at) == 1:
                theta[own] = values[name][firsts]
            else:
                own = own[own != ABSENT]
                design = (at[:, :, None] == own).any(axis=0)
                theta[own] = np.linalg.lstsq(design.astype(float), values[name])[0]
        found = zip(self.names, theta.tolist(), strict=False)
        return self.inside({name: value for name, value in found if not math.isnan(value)})

    def inside(self, coefficients: Values) -> dict[str, float]:
        """The nearest values that obey the bounds, in the order of `names`."""
        theta = self.limits.inside(np.array([coefficients.get(n, np.nan) for n in self.names]))
        return {n: v for n, v in zip(self.names, theta.tolist(), strict=True) if n in coefficients}

    def expanded(self, start: Values) -> dict[str, float]:
        """A start by coefficient. A bare name stands for all groups, and strangers are dropped."""
        bare_names = start.keys() & self.index.keys()
        everywhere = {name: np.full(self.n_groups, start[name]) for name in bare_names}
        spread = self.coefficients(everywhere) if everywhere else {}
        return self.inside({**spread, **start}) if start else {}

    def coefficient_in(self, group: int | None, parameter: str) -> int | None:
        """The one coefficient that is this parameter in this group, if there is one."""
        at = self.index[parameter]
        return int(at[0, self.lead(group)]) if len(at) == 1 else None

    def room(self, group: int | None) -> dict[str, tuple[float, float]]:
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
        at, direction = self.index[parameter], np.zeros(len(theta))
        each = theta[at].sum(axis=0)
        if group is not None:
            direction[at[:, group]] = 1 / np.count_nonzero(at[:, group] != ABSENT)
        elif (each > 0).all() or (each < 0).all():
            direction[at] = theta[at] / each[self.lead(None)]
        else:
            direction[at[0]] = 1
        direction[ABSENT] = 0
        return direction

    def gains(self, coefficients: Values, group: int | None) -> dict[str, Array]:
        """For each parameter, how far it moves in each group for a unit move of the handle's."""
        theta = self._vector(coefficients)
        return {n: self._direction(n, theta, group)[at].sum(axis=0) for n, at in self.index.items()}

    def moved(self, coefficients: Values, to: Values, group: int | None) -> dict[str, float]:
        """The coefficients once a group, or the lead with the rest following, is at `to`."""
        theta, before = self._vector(coefficients), self.values_in(group, coefficients)
        for name in to.keys() & self.index.keys():
            theta += (to[name] - before[name]) * self._direction(name, theta, group)
            if (own := self.coefficient_in(group, name)) is not None:
                theta[own] = to[name]
        if not np.isfinite(theta).all():
            raise InputError("That move takes a parameter beyond the range of numbers.")
        return self.inside(dict(zip(self.names, theta.tolist(), strict=False)))


def build_curves(spec: FitSpec, curve: Curve, points: Points, table: Table, x: str) -> Curves:
    curve = bind_names(spec, table, to_fit=False).curve if curve.externals else curve
    settings = Settings(spec, curve, points.origins[x])
    free = tuple(name for name in curve.parameters if name not in settings.fixed)
    by = dict.fromkeys(free, spec.by) if isinstance(spec.by, str) else spec.by or {}
    terms = {name: parse_design(text, table) for name, text in by.items()}
    firsts = table.take(points.positions[points.firsts])
    factors = {c: firsts.factor(c) for design in terms.values() for term in design for c in term}
    layout = build_layout(free, terms, factors)
    bounds = {name: ends for name, ends in settings.bounds.items() if name in free}
    shared = parameter_limits(free, curve.conditions, settings.fixed, bounds)
    codes, count = {name: factor.codes for name, factor in factors.items()}, len(points.labels)
    index = {
        name: np.array([np.resize(t.at(codes), count) for t in layout.terms if t.parameter == name])
        for name in free
    }
    limits = settings.coefficient_limits(layout, shared)
    is_control = ~np.any(points.extents[x], axis=0) if count > 1 else np.zeros(count, dtype=bool)
    rows = points.positions[points.firsts]
    return Curves(curve, settings.fixed, layout, shared, limits, index, is_control, rows)
