"""What a figure of a fit shows, as numbers: its series, their points, curves and bands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.levels import stepped, varying
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows, crossed, excluded_by
from nlwidgets.errors import InputError, listing, prose
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.evaluation import grid_along, groups_of, read_number
from nlwidgets.inference.prediction.bands import (
    band,
    scatter_columns,
    scatter_settings,
    weighting_response,
)
from nlwidgets.inference.trust import Trust
from nlwidgets.report.axes import day_zero, response_label
from nlwidgets.report.document import number
from nlwidgets.report.plot_options import PlotOptions

_FEWEST_STEPS, _MOST_STEPS = 200, 2_000


@dataclass(frozen=True, eq=False)
class Series:
    """Arrays follow the fit's rows."""

    trust: Trust
    x: str | None
    options: PlotOptions
    #: The factors that have a colour for each combination.
    coloured: tuple[str, ...]

    @property
    def problem(self) -> Problem:
        return self.trust.solution.problem

    @cached_property
    def at(self) -> dict[str, float]:
        """What the user holds: other predictors, or a new observation's SD, weight or trials."""
        problem, at = self.problem, self.options.at or {}
        given = {problem.table.name_of(name): value for name, value in at.items()}
        if unused := [name for name in given if name == self.x or name not in problem.rows.numbers]:
            raise InputError(f"`at` cannot hold {listing(unused)}: it is for the other predictors.")
        return {name: read_number(problem, name, value) for name, value in given.items()}

    @cached_property
    def _factors(self) -> tuple[str, ...]:
        strata = scatter_columns(self.problem)[1] if self.options.interval == "prediction" else []
        return tuple(dict.fromkeys((*self.coloured, *strata)))

    @cached_property
    def _free(self) -> dict[str, Array]:
        """The other predictors that are not held, and vary within a group."""
        columns = self.problem.variables.items()
        others = {name: own for name, own in columns if name != self.x and name not in self.at}
        return varying(others, groups_of(self.problem, self._factors).codes)

    @cached_property
    def _stepped(self) -> str | None:
        """A second predictor with a few levels, each with a curve through its own points."""
        if self.x is None:
            return None
        return stepped(self._free, self.problem.variables[self.x], self.problem.rows.origins)

    @cached_property
    def groups(self) -> Factor:
        groups = groups_of(self.problem, self._factors)
        if self._stepped is None:
            return groups
        values, codes = np.unique(self._free[self._stepped], return_inverse=True)
        levels = Factor(codes, tuple(f"{value:g}" for value in values))
        return crossed([groups, levels]) if self._factors else levels

    @property
    def heading(self) -> str:
        """What the series differ in."""
        return ", ".join([*self._factors, *filter(None, [self._stepped])])

    @cached_property
    def held(self) -> dict[str, float]:
        """The other predictors, where the points must be moved to one value of them."""
        medians = {n: float(np.median(v)) for n, v in self._free.items() if n != self._stepped}
        return medians | {n: at for n, at in self.at.items() if n in self.problem.variables}

    @property
    def is_adjusted(self) -> bool:
        return bool(self.held) and self.options.adjust

    @property
    def where_held(self) -> str:
        return ", ".join(f"{name} = {number(value)}" for name, value in self.held.items())

    @cached_property
    def _settings(self) -> dict[str, Array]:
        """A new observation's SD, weight or trials in each group: a median that was observed."""
        names = scatter_settings(self.problem) if self.options.interval == "prediction" else []
        numbers = self.problem.rows.numbers
        table = pd.DataFrame({n: numbers[n] * 0 + self.at.get(n, numbers[n]) for n in names})
        return {
            name: column.groupby(self.groups.codes).quantile(interpolation="lower").to_numpy()
            for name, column in table.items()
        }

    @property
    def band_name(self) -> str:
        options = self.options
        name = f"{100 * options.level:g}% {options.interval} {'band' if self.x else 'interval'}"
        where = [
            f"each group's median {column}"
            if np.ptp(values)
            else f"the median {column}"
            if column in self.problem.rows.origins
            else f"{column} = {values[0]:g}"
            for column, values in self._settings.items()
        ]
        return f"{name} for {prose(where)}" if where else name

    @cached_property
    def points(self) -> tuple[Array, Array]:
        problem, solution = self.problem, self.trust.solution
        if self.x is None:
            jitter = np.random.default_rng(0).uniform(-0.28, -0.08, solution.n)
            return self.groups.codes + jitter, problem.y
        if not self.is_adjusted:
            return self.across(problem.rows), problem.y
        held = {name: np.full(solution.n, value) for name, value in self.held.items()}
        moved = problem.rows.like(np.arange(solution.n), held)
        there = band(self.trust, moved, None, self.options.level, solution.effects.units)["fit"]
        return self.across(problem.rows), there + problem.y - solution.fitted

    @cached_property
    def replicates(self) -> Array:
        """A number for each set of points with one x in one series."""
        x = 0 if self.x is None else self.problem.variables[self.x]
        return np.unique(self.groups.codes + 1j * x, return_inverse=True)[1]

    def across(self, rows: Rows) -> Array:
        """The x of these rows, as matplotlib counts it."""
        assert self.x is not None
        return rows.numbers[self.x] + day_zero(self.problem, self.x)

    def along(
        self,
        own: Array,
        reach: tuple[float, float] | None = None,
        more: Array | tuple[float, ...] = (),
    ) -> Rows:
        """A grid across the rows of one series, or across a `reach`, with `more` places in it."""
        problem, grid = self.problem, np.zeros(1)
        if self.x is not None:
            x = problem.variables[self.x][own]
            steps = _FEWEST_STEPS if problem.curve.externals else 2 * len(own)
            grid = grid_along(x, int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS)), reach)
            grid = np.union1d(grid, [at for at in more if grid[0] < at < grid[-1]])
        values = {name: np.median(column[own]) for name, column in problem.rows.numbers.items()}
        group = self.groups.codes[own[0]]
        values |= self.held | {name: each[group] for name, each in self._settings.items()}
        numbers = {name: np.full(len(grid), value) for name, value in values.items()}
        return problem.rows.like(
            np.full(len(grid), own[0]), numbers | ({self.x: grid} if self.x else {})
        )

    def curve(self, rows: Rows, interval: str | None, unit: int | None = None) -> dict[str, Array]:
        level = self.options.level
        if interval == "prediction" and (response := weighting_response(self.problem)):
            fitted = band(self.trust, rows, None, level)["fit"]
            rows = rows.like(np.arange(len(rows)), {response: fitted})
        units = None if unit is None else np.full(len(rows), unit)
        return band(self.trust, rows, interval, level, units)

    def parts_in(self, rows: Array) -> list[Problem]:
        return [part for own, part in self.problem.parts.values() if np.isin(own, rows).any()]

    def excluded(self, rows: Array, factors: tuple[str, ...]) -> tuple[Array, Array]:
        """The points that were left out, and would be with these rows in a panel of `factors`."""
        problem, table, found = self.problem, self.problem.table, [np.empty((2, 0))]
        left_out = excluded_by(problem.spec, table.index)
        if self.x is None or self.is_adjusted or not left_out.any():
            return found[0][0], found[0][1]
        for name in factors:
            known = problem.rows.factors[name]
            labels = np.array(table.factor(name).labels(), dtype=object)
            left_out = left_out & (labels == known.levels[known.codes[rows[0]]])
        for part in self.parts_in(rows):
            try:
                columns = {
                    name: table.numbers(name, part.rows.origins.get(name), censored=True).values[
                        left_out
                    ]
                    for name in part.rows.numbers
                    if name != WHICH
                }
            except InputError:
                continue
            y = evaluate(part.response, columns, {})
            if part.family is BINOMIAL and part.weight_source is not None:
                y = y / np.maximum(evaluate(part.weight_source, columns, {}), 1)
            found.append(np.array([columns[self.x] + day_zero(part, self.x), y]))
        every = np.hstack(found)
        x, y = every[:, np.isfinite(every).all(axis=0)]
        return x, y

    def labels(self, rows: Array) -> tuple[str, str]:
        y = ", ".join(map(response_label, self.parts_in(rows)))
        return self.x or self.heading, y + f", adjusted to {self.where_held}" * self.is_adjusted
