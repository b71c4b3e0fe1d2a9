"""The data with the fitted curves and their bands."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from nlwidgets.arrays import Array, broken_at_poles
from nlwidgets.data.labels import Factor
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.response import sds_of_x
from nlwidgets.engine.responses import RESPONSE, share_a_scale
from nlwidgets.engine.rows import Rows, excluded_by
from nlwidgets.errors import InputError, checked_choice, listing, prose
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.evaluation import (
    axis_of,
    grid_along,
    group_factors,
    groups_of,
    row_weights,
    rows_like,
    series_factors,
)
from nlwidgets.inference.flag import codes_of
from nlwidgets.inference.prediction.bands import (
    INTERVALS,
    band,
    scatter_columns,
    scatter_settings,
    weighting_response,
)
from nlwidgets.inference.trust import Trust
from nlwidgets.report import canvas
from nlwidgets.report.axes import day_zero, is_log_spaced, log_axis, response_label, show_dates
from nlwidgets.report.document import number

MOST_PANELS = 36
MOST_CURVES = 60
_MOST_ERROR_BARS = 300
_MOST_BANDS = len(canvas.PALETTE)


@dataclass(frozen=True, eq=False)
class _Chart:
    trust: Trust
    x: str | None
    interval: str | None
    level: float
    log_x: bool
    #: The factors that have a colour for each combination.
    series: tuple[str, ...]

    @property
    def problem(self) -> Problem:
        return self.trust.solution.problem

    @cached_property
    def factors(self) -> tuple[str, ...]:
        strata = scatter_columns(self.problem)[1] if self.interval == "prediction" else []
        return tuple(dict.fromkeys((*self.series, *strata)))

    @cached_property
    def groups(self) -> Factor:
        return groups_of(self.problem, self.factors)

    @cached_property
    def _settings(self) -> dict[str, Array]:
        """A new observation's SD, weight or trials in each group: a median that was observed."""
        names = scatter_settings(self.problem) if self.interval == "prediction" else []
        table = pd.DataFrame({name: self.problem.rows.numbers[name] for name in names})
        return {
            name: column.groupby(self.groups.codes).quantile(interpolation="lower").to_numpy()
            for name, column in table.items()
        }

    def _band_name(self) -> str:
        name = f"{100 * self.level:g}% {self.interval} {'band' if self.x else 'interval'}"
        where = [
            f"each group's median {column}"
            if np.ptp(values)
            else f"the median {column}"
            if column in self.problem.rows.origins
            else f"{column} = {values[0]:g}"
            for column, values in self._settings.items()
        ]
        return f"{name} for {prose(where)}" if where else name

    def _colour(self, row: int) -> str:
        return canvas.colour_of(self.groups.codes[row])

    def _along(self, own: Array) -> Rows:
        """A grid across these rows, with the other columns at their medians."""
        numbers = self.problem.rows.numbers
        if self.x is None:
            return rows_like(
                self.problem.rows, own[:1], {n: np.median(v[own])[None] for n, v in numbers.items()}
            )
        grid = grid_along(numbers[self.x][own], 160)
        held = {name: np.full(len(grid), np.median(v[own])) for name, v in numbers.items()}
        return rows_like(self.problem.rows, np.full(len(grid), own[0]), held | {self.x: grid})

    @cached_property
    def _points(self) -> tuple[Array, Array]:
        """With several predictors, each point is moved to where the others are held."""
        problem, solution = self.problem, self.trust.solution
        if self.x is None:
            jitter = np.random.default_rng(0).uniform(-0.28, -0.08, solution.n)
            return self.groups.codes + jitter, problem.y
        x = problem.variables[self.x] + day_zero(problem, self.x)
        if not self._others:
            return x, problem.y
        held = {name: np.full(solution.n, value) for name, value in self._others.items()}
        moved = rows_like(problem.rows, np.arange(solution.n), held)
        return x, band(self.trust, moved, None, self.level, solution.effects.units)["fit"] + (
            problem.y - solution.fitted
        )

    @cached_property
    def _others(self) -> dict[str, float]:
        return {n: float(np.median(v)) for n, v in self.problem.variables.items() if n != self.x}

    def _curve(self, ax: Axes, own: Array, interval: str | None, unit: int | None = None) -> None:
        rows, colour = self._along(own), self._colour(own[0])
        every, group = np.arange(len(rows)), self.groups.codes[own[0]]
        held = self._others | {name: each[group] for name, each in self._settings.items()}
        rows = rows_like(rows, every, {n: np.full(len(rows), v) for n, v in held.items()})
        if interval == "prediction" and (response := weighting_response(self.problem)):
            rows = rows_like(
                rows, every, {response: band(self.trust, rows, None, self.level)["fit"]}
            )
        found = band(
            self.trust,
            rows,
            interval,
            self.level,
            None if unit is None else np.full(len(rows), unit),
        )
        if self.x is None:
            at = self.groups.codes[own[0]] + 0.1
            ax.plot(at, found["fit"], "D", color=colour, markersize=6)
            if interval:
                ax.vlines(at, found["lower"], found["upper"], color=colour, linewidth=2)
            return
        x = rows.numbers[self.x] + day_zero(self.problem, self.x)
        style: dict[str, Any] = (
            {"linewidth": 1.8} if unit is None else {"linewidth": 0.6, "alpha": 0.5}
        )
        ax.plot(
            x,
            broken_at_poles(found["fit"]),
            color=colour,
            zorder=3,
            scaley=False,
            **style,
        )
        if interval:
            ax.fill_between(
                x, found["lower"], found["upper"], color=colour, alpha=0.16, linewidth=0
            )

    def _excluded(self, ax: Axes, problem: Problem) -> bool:
        """For the part of the problem that is one response's."""
        table, origins = problem.table, problem.rows.origins
        left_out = excluded_by(problem.spec, table.index)
        if self.x is None or self._others or not left_out.any():
            return False
        try:
            columns = {
                name: table.numbers(name, origins.get(name), censored=True).values[left_out]
                for name in problem.rows.numbers
                if name != WHICH
            }
        except InputError:
            return False
        y = evaluate(problem.response, columns, {})
        if problem.family is BINOMIAL and problem.weight_source is not None:
            y /= np.maximum(evaluate(problem.weight_source, columns, {}), 1)
        ax.plot(columns[self.x] + day_zero(problem, self.x), y, "x", color=canvas.GUIDE)
        return True

    def _measured_after_arrows(self, ax: Axes, shown: Array) -> Array:
        if (sides := self.problem.errors.sides) is None:
            return shown
        groups = self.groups.codes[shown] if len(self.groups.levels) > 1 else None
        x, y = (values[shown] for values in self._points)
        canvas.arrows(ax, x, y, sides[shown], groups, len(shown))
        ax.margins(y=0.08)
        return shown[sides[shown] == 0]

    def _dots(self, ax: Axes, rows: Array) -> bool:
        """Returns whether any are down-weighted, and so hollow."""
        shown, weights = rows[canvas.sample_of(len(rows))], self.trust.solution.robustness_weights
        shown = self._measured_after_arrows(ax, shown)
        light = np.zeros(len(shown), dtype=bool) if weights is None else weights[shown] < 0.5
        (x, y), problem = self._points, self.problem
        if problem.spec.sd and len(shown) <= _MOST_ERROR_BARS:
            sd = row_weights(problem)[shown] ** -0.5
            ax.vlines(x[shown], y[shown] - sd, y[shown] + sd, color=canvas.GUIDE, linewidth=0.8)
        if problem.spec.sd_x and len(shown) <= _MOST_ERROR_BARS:
            sd = sds_of_x(column_expression(problem.spec.sd_x, problem.table), problem.rows)[shown]
            ax.hlines(y[shown], x[shown] - sd, x[shown] + sd, color=canvas.GUIDE, linewidth=0.8)
        hollow: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.0}
        for own, style in ((shown[~light], {}), (shown[light], hollow)):
            groups = self.groups.codes[own] if len(self.groups.levels) > 1 else None
            canvas.dots(ax, x[own], y[own], groups, len(shown), **style)
        return bool(light.any())

    def draw(self, ax: Axes, rows: Array, alone: bool) -> list[tuple[Any, str]]:
        """Returns the entries of the legend."""
        problem, codes = self.problem, self.groups.codes[rows]
        keys: list[tuple[Any, str]] = []
        if self._dots(ax, rows):
            marker = Line2D([], [], color=canvas.POINT, marker="o", markerfacecolor="white", ls="")
            keys.append((marker, "down-weighted"))
        for side, name in ((-1, "below a limit"), (1, "above a limit")):
            if problem.errors.sides is not None and (problem.errors.sides[rows] == side).any():
                style: dict[str, Any] = {"marker": canvas.arrow(side), "markersize": 14, "ls": ""}
                keys.append((Line2D([], [], color=canvas.POINT, **style), name))
        parts = [part for own, part in problem.parts.values() if np.isin(own, rows).any()]
        if alone and sum(self._excluded(ax, part) for part in parts):
            keys.append((Line2D([], [], color=canvas.GUIDE, marker="x", ls=""), "excluded"))
        present = np.unique(codes)
        interval = self.interval if len(present) <= _MOST_BANDS or self.x is None else None
        for group in present[:MOST_CURVES]:
            self._curve(ax, rows[codes == group], interval)
        if self.trust.solution.effects.names and self.x is not None:
            lines = groups_of(problem, (*problem.unit_factors, *self.series)).codes[rows]
            for line in np.unique(lines)[:MOST_CURVES]:
                own = rows[lines == line]
                self._curve(ax, own, None, problem.units.codes[own[0]])
        if interval and not self.trust.is_void:
            key = (
                Patch(color=canvas.GUIDE, alpha=0.3, lw=0)
                if self.x
                else Line2D([], [], color=canvas.GUIDE)
            )
            keys.append((key, self._band_name()))
        if len(present) > MOST_CURVES:
            keys.append(
                (Line2D([], [], ls=""), f"curves for {MOST_CURVES} of {len(present):,} groups")
            )
        if len(rows) > canvas.MOST_POINTS:
            keys.append((Line2D([], [], ls=""), f"{canvas.MOST_POINTS:,} of {len(rows):,} points"))
        if self.x is None or not 1 < len(present) <= _MOST_BANDS:
            return keys
        names = self.groups.levels
        return [*((Line2D([], [], color=canvas.colour_of(g)), names[g]) for g in present), *keys]

    def scale(self, ax: Axes, log_y: bool, rows: Array) -> None:
        y = self._points[1][rows]
        if log_y:
            ax.set_yscale("log", nonpositive="mask")
        elif (spread := np.ptp(y := y[np.isfinite(y)])) > 0:
            # A band that the data hardly limit must not flatten the data.
            low, high = ax.get_ylim()
            if low < y.min() - spread or high > y.max() + spread:
                ax.set_ylim(max(low, y.min() - spread / 2), min(high, y.max() + spread / 2))
        if self.x is None:
            canvas.name_ticks(ax, self.groups.levels)
            ax.set_xlim(-0.6, len(self.groups.levels) - 0.4)
        elif self.x in self.problem.rows.origins:
            show_dates(ax)
        elif self.log_x:
            log_axis(ax, self.problem.variables[self.x])

    def labels(self, rows: Array) -> tuple[str, str]:
        parts = [part for own, part in self.problem.parts.values() if np.isin(own, rows).any()]
        held = ", ".join(f"{name} = {number(value)}" for name, value in self._others.items())
        y = ", ".join(map(response_label, parts)) + (f", adjusted to {held}" if held else "")
        return self.x or "*".join(self.factors), y


def _panel_factors(problem: Problem, panels: Any, has_ax: bool) -> tuple[str, ...]:
    """The factors that have a panel for each combination. The response comes first."""
    several, own = problem.responses.are_several, group_factors(problem)
    factors = own or problem.unit_factors if panels is True else ()
    if several and (panels == RESPONSE or (panels is True and not factors)):
        return (RESPONSE,)
    if panels not in (None, True, False):
        factors = parse_crossing(panels, problem.table)
    if strange := [name for name in factors if name not in problem.rows.factors]:
        raise InputError(f"Panels are for the fit's own groups or units, not {listing(strange)}.")
    if not several or panels is False or has_ax:
        return factors
    is_crowded = not set(own) <= set(factors) or len(problem.parts) > _MOST_BANDS
    is_apart = is_crowded or not share_a_scale([part.y for _, part in problem.parts.values()])
    return (*[RESPONSE] * is_apart, *factors)


def _canvas(counts: list[int]) -> tuple[Any, list[Axes]]:
    """Panels in runs of these lengths. Those of one run share a y axis."""
    count = sum(counts)
    across = (
        count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4 if count < 17 else 6
    )
    if len(counts) > 1 and len(set(counts)) == 1 and 1 < counts[0] <= 6:
        across = counts[0]
    size = (6.6, 4.2) if count == 1 else (min(3.6, 11 / across), min(3.0, 9.5 / across))
    figure, axes = canvas.panels(count, across, size, sharex=True, sharey=len(counts) == 1)
    for first, length in zip(np.cumsum(counts) - counts, counts, strict=True):
        for ax in axes[first + 1 : first + length] if len(counts) > 1 else ():
            ax.sharey(axes[first])
    return figure, axes


def plot(
    trust: Trust,
    interval: str | None,
    level: float,
    x: Any = None,
    panels: Any = None,
    log_x: bool | None = None,
    log_y: bool = False,
    ax: Any = None,
    response: Any = None,
) -> Any:
    problem = trust.solution.problem
    if interval is not None:
        checked_choice("interval", interval, INTERVALS)
    x = axis_of(problem, x) if problem.variables or x is not None else None
    log_x = x is not None and is_log_spaced(problem.variables[x]) if log_x is None else log_x
    factors, shown = _panel_factors(problem, panels, ax is not None), np.arange(len(problem.y))
    if response is not None:
        shown = shown[problem.which == problem.responses.number_of(response)]
    is_apart = problem.responses.are_several and (RESPONSE in factors or response is not None)
    series = group_factors(problem) if is_apart else series_factors(problem)
    chart = _Chart(trust, x, interval, checked_level(level), log_x, series)
    split, others = (
        groups_of(problem, factors),
        tuple(n for n in factors if n != RESPONSE or not is_apart),
    )
    present = np.unique(split.codes[shown])
    if (count := len(present)) > MOST_PANELS:
        raise InputError(f"That is {count:,} panels, and the most is {MOST_PANELS}.")
    if ax is not None and (count > 1 or not isinstance(ax, Axes)):
        raise InputError("`ax` is one matplotlib Axes, and cannot be combined with `panels`.")
    rows = [shown[split.codes[shown] == at] for at in present]
    scales = np.array([problem.which[own[0]] * is_apart for own in rows])
    runs = np.unique(scales, return_counts=True)[1].tolist()
    figure, axes = _canvas(runs) if ax is None else (ax.figure, [ax])
    codes, titles = codes_of(trust.doubts), groups_of(problem, others)
    warning = f"Flagged: {', '.join(codes)}" if codes else ""
    for at, (each, own) in enumerate(zip(axes, rows, strict=True)):
        keys = chart.draw(each, own, len(titles.levels) == 1)
        spec, (across, up) = each.get_subplotspec(), chart.labels(own)
        inner_x = count > 1 and spec is not None and at + spec.get_geometry()[1] < count
        inner_y = (
            at and spec is not None and not spec.is_first_col() and scales[at - 1] == scales[at]
        )
        title = "  ".join(filter(None, [titles.levels[titles.codes[own[0]]], warning * (at == 0)]))
        canvas.label(each, across * (not inner_x), up * (not inner_y), title)
        named = [key for key in keys if key[1] in chart.groups.levels and (others or not at)]
        if count < 10:
            canvas.legend(each, keys if at == 0 else named, "*".join(chart.factors) * bool(named))
    for scale, first in zip(*np.unique(scales, return_index=True), strict=True):
        chart.scale(axes[first], log_y, shown[problem.which[shown] * is_apart == scale])
    return figure
