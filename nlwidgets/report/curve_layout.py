"""Which panels a figure of a fit has, and where they and their strips of residuals go."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE, share_a_scale
from nlwidgets.errors import InputError, listing
from nlwidgets.inference.evaluation import group_factors, groups_of
from nlwidgets.report import canvas, curve_extras
from nlwidgets.report.curve_panel import MOST_BANDS, Panel
from nlwidgets.report.plot_options import PlotOptions

MOST_PANELS = 36


@dataclass(frozen=True, eq=False)
class Split:
    #: Those that have a panel for each combination, apart from the response.
    factors: tuple[str, ...]
    #: The fit's rows in each panel.
    rows: list[Array]
    #: Whether each response has panels of its own.
    is_apart: bool
    #: For each panel, a number that is equal for those with one y axis.
    scales: list[int]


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
    is_crowded = not set(own) <= set(factors) or len(problem.parts) > MOST_BANDS
    is_apart = is_crowded or not share_a_scale([part.y for _, part in problem.parts.values()])
    return (*[RESPONSE] * is_apart, *factors)


def split(problem: Problem, options: PlotOptions) -> Split:
    is_one = isinstance(options.ax, Axes)
    factors, shown = _panel_factors(problem, options.panels, is_one), np.arange(len(problem.y))
    if options.response is not None:
        shown = shown[problem.which == problem.responses.number_of(options.response)]
    is_apart = problem.responses.are_several and (
        RESPONSE in factors or options.response is not None
    )
    codes = groups_of(problem, factors).codes[shown]
    if (count := len(np.unique(codes))) > MOST_PANELS:
        raise InputError(f"That is {count:,} panels, and the most is {MOST_PANELS}.")
    others = tuple(name for name in factors if name != RESPONSE or not is_apart)
    rows = [shown[codes == at] for at in np.unique(codes)]
    return Split(others, rows, is_apart, [problem.which[own[0]] * is_apart for own in rows])


def axes_for(split: Split, states: int, options: PlotOptions) -> tuple[Figure, list[Axes]]:
    """One for each panel, and then one for each of so many states."""
    runs = [*np.unique(split.scales, return_counts=True)[1].tolist(), *[1] * states]
    count = sum(runs)
    across = (
        count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4 if count < 17 else 6
    )
    if len(runs) > 1 and len(set(runs)) == 1 and 1 < runs[0] <= 6:
        across = runs[0]
    small = min(3.2, 10 / across), min(2.7, 8.4 / across)
    width, height = canvas.ALONE if count == 1 else small
    each = width, height * (1 + curve_extras.STRIP * options.residuals)
    shared = {"sharex": True, "sharey": len(runs) == 1}
    figure, axes = canvas.axes_for(options.ax, options.size, count, across, each, **shared)
    if options.ax is None and len(runs) > 1:
        for first, length in zip(np.cumsum(runs) - runs, runs, strict=True):
            for ax in axes[first + 1 : first + length]:
                ax.sharey(axes[first])
    return figure, axes[:count]


def is_inner(ax: Axes, at: int, count: int) -> bool:
    """Whether there is a panel of our own below it."""
    place = ax.get_subplotspec()
    return place is not None and at + place.get_geometry()[1] < count


def add_strips(figure: Figure, panels: list[Panel], scales: list[int]) -> None:
    """Each panel gives the foot of its place to its residuals."""
    ratios = [1 - curve_extras.STRIP, curve_extras.STRIP]
    if panels[0].series.options.ax is not None:
        for panel in panels:
            if (place := panel.ax.get_subplotspec()) is None:
                raise InputError("A strip of residuals needs `ax` to be a subplot.")
            parts = place.subgridspec(2, 1, height_ratios=ratios, hspace=0.08)
            curve_extras.strip(panel, parts[0], parts[1])
        return
    # In one grid, the panels keep one width whatever their labels take.
    down, across = panels[0].ax.get_gridspec().get_geometry()  # type: ignore[union-attr]
    grid, strips = figure.add_gridspec(2 * down, across, height_ratios=ratios * down), list[Axes]()
    for at, ax in enumerate(list(figure.axes)):
        row, column = 2 * (at // across), at % across
        if at >= len(panels):
            ax.set_subplotspec(grid[row : row + 2, column])
            continue
        strips.append(
            below := curve_extras.strip(panels[at], grid[row, column], grid[row + 1, column])
        )
        if at and scales[at] == scales[at - 1]:
            below.sharey(strips[-2])
            below.autoscale_view()
            if column:
                below.set_ylabel("")
                below.tick_params(labelleft=False)
    figure.align_ylabels()
