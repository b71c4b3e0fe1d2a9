"""The figure of a fit: its panels, their axes and their legend."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlwidgets.arrays import Array, is_log_spaced
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE, share_a_scale
from nlwidgets.errors import InputError, as_several, listing
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.evaluation import (
    axis_of,
    group_factors,
    groups_of,
    read_number,
    series_factors,
)
from nlwidgets.inference.flag import codes_of
from nlwidgets.report import canvas, curve_extras
from nlwidgets.report.axes import (
    day_zero,
    gap_of,
    log_axis,
    mark_gap,
    plain_log_ticks,
    show_dates,
)
from nlwidgets.report.canvas import Keys, Look
from nlwidgets.report.curve_panel import MOST_BANDS, Panel
from nlwidgets.report.curve_series import Series
from nlwidgets.report.plot_options import PlotOptions

MOST_PANELS = 36
#: In inches. Shrunk to a journal's column, its type is still 7 points high.
_ALONE = 4.8, 3.5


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


def _own_axes(counts: list[int], options: PlotOptions) -> tuple[Figure, list[Axes]]:
    """Panels in runs of these lengths. Those of one run share a y axis."""
    count = sum(counts)
    across = (
        count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4 if count < 17 else 6
    )
    if len(counts) > 1 and len(set(counts)) == 1 and 1 < counts[0] <= 6:
        across = counts[0]
    if options.size == "column":
        across = 1 if count < 4 else 2
    width, height = _ALONE if count == 1 else (min(3.2, 10 / across), min(2.7, 8.4 / across))
    each = width, height * (1 + curve_extras.STRIP * options.residuals)
    shared = {"sharex": True, "sharey": len(counts) == 1}
    figure, axes = canvas.panels(count, across, each, options.size, **shared)
    for first, length in zip(np.cumsum(counts) - counts, counts, strict=True):
        for ax in axes[first + 1 : first + length] if len(counts) > 1 else ():
            ax.sharey(axes[first])
    return figure, axes


def _range(option: str, given: Any, read: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    try:
        low, high = map(read, as_several(given))
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(f"`{option}` must be a low and a high value, not {given!r:.40}.")
    return low, high


def _set_scales(ax: Axes, series: Series, is_fresh: bool) -> None:
    """Axes that the user has drawn on, or has given a scale, keep theirs unless told otherwise."""
    problem, x, options = series.problem, series.x, series.options
    if options.log_y and ax.get_yscale() != "log":
        ax.set_yscale("log")
        plain_log_ticks(ax.yaxis)
    if x is None:
        canvas.name_ticks(ax, series.groups.levels)
    elif x in problem.rows.origins:
        show_dates(ax)
    elif options.log_x is None:
        if is_fresh and ax.get_xscale() == "linear" and is_log_spaced(problem.variables[x]):
            log_axis(ax, problem.variables[x])
    elif options.log_x and not gap_of(ax):
        log_axis(ax, problem.variables[x])
    mark_gap(ax)


def _looks(ax: Axes, series: Series) -> tuple[list[Look], list[Look]]:
    """Of the series, and of the rivals."""
    options, count = series.options, len(series.groups.levels)
    looks = canvas.next_looks(ax, count + len(options.rivals))
    own, colours = looks[:count], options.color
    if colours:
        own = [look._replace(colour=colours[at % len(colours)]) for at, look in enumerate(own)]
    elif count == 1 and options.ax is None and own[0].colour == canvas.CURVE:
        own = [own[0]._replace(points=canvas.ink())]
    return own, looks[count:]


def _draw(
    panel: Panel, analysis: Analysis, names: list[str], factors: tuple[str, ...], rivals: list[Look]
) -> None:
    options = panel.series.options
    panel.points()
    panel.curves(names)
    panel.excluded(factors)
    if panel.series.x is not None:
        if options.components:
            curve_extras.components(panel)
        if options.unknowns is not False and options.unknowns is not None:
            curve_extras.unknowns(panel)
        if options.smoother:
            curve_extras.smoother(panel)
        if rivals:
            curve_extras.rivals(panel, rivals)
    if options.estimates is not False and options.estimates is not None:
        curve_extras.estimates(panel, analysis)


def _legends(panels: list[Panel], names: list[str], before: list[Keys]) -> None:
    """A series that has a panel to itself is named by the panel's title."""
    series, options = panels[0].series, panels[0].series.options

    def named(own: list[Panel], is_wanted: bool) -> Keys:
        groups = np.unique(np.concatenate([panel.present for panel in own]))
        is_wanted |= any(len(panel.present) > 1 for panel in own)
        if series.x is None or len(groups) > MOST_BANDS or not is_wanted:
            return []
        return [(own[0].looks[group].key(), names[group]) for group in groups]

    def title(keys: Keys) -> str:
        return series.heading * (len(keys) > 1 and not options.label and not any(before))

    is_named = bool(options.label or options.rivals or any(before))
    shared = named(panels, is_named)
    every = [*shared, *{key[1]: key for panel in panels for key in panel.keys}.values()]
    may_move = options.ax is None and options.legend != "inside"
    is_below = may_move and (options.legend == "below" or len(panels) > 1)
    for panel, earlier in zip(panels, before, strict=True) if not is_below else ():
        own = named([panel], is_named)
        canvas.legend(panel.ax, [*earlier, *own, *panel.keys], title(own))
    ax = panels[0].ax
    if may_move and (box := ax.get_legend()) and canvas.is_covered(ax):
        is_below = True
        box.remove()
    if is_below:
        figure, is_free = (
            ax.figure.figure,
            not isinstance(canvas.setting("figure.figsize", options.size), list | tuple),
        )
        is_free |= isinstance(options.size, str)
        lowest = figure.axes[-1] if len(figure.axes) == 1 + options.residuals else None
        canvas.legend_below(figure, lowest, every, title(shared), is_free)


def _is_inner(ax: Axes, at: int, count: int) -> bool:
    """Whether there is a panel of our own below it."""
    place = ax.get_subplotspec()
    return place is not None and at + place.get_geometry()[1] < count


def _split(problem: Problem, options: PlotOptions) -> tuple[tuple[str, ...], list[Array], bool]:
    """The factors that have panels, the rows of each panel, and whether responses are apart."""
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
    return others, [shown[codes == at] for at in np.unique(codes)], is_apart


@np.errstate(all="ignore")
def plot(analysis: Analysis, options: PlotOptions) -> Figure:
    problem, options = analysis.solution.problem, options.checked()
    x = axis_of(problem, options.x) if problem.variables or options.x is not None else None
    factors, rows, is_apart = _split(problem, options)
    coloured = group_factors(problem) if is_apart else series_factors(problem)
    series = Series(analysis.trust, x, options, coloured)
    reach = _range(
        "xlim", options.xlim, lambda end: read_number(problem, x, end) if x else float(end)
    )
    heights = _range("ylim", options.ylim, float)
    scales = [problem.which[own[0]] * is_apart for own in rows]
    states = problem.curve.unobserved[:MOST_BANDS] if options.states else ()
    runs, count = np.unique(scales, return_counts=True)[1].tolist(), len(rows) + len(states)
    is_ours = options.ax is None
    figure, axes = (
        _own_axes(runs + [1] * len(states), options)
        if is_ours
        else canvas.given_axes(options.ax, count)
    )
    axes = axes[:count]
    before, are_fresh = [canvas.keys_in(ax) for ax in axes], [not ax.has_data() for ax in axes]
    for ax, is_fresh in zip(axes, are_fresh, strict=True):
        _set_scales(ax, series, is_fresh)
    looks, rivals = _looks(axes[0], series)
    lone = options.label or analysis.name
    names: list[str] = [
        lone
        if len(looks) == 1
        else canvas.Own(f"{options.label}, {canvas.as_label(name)}")
        if options.label
        else name
        for name in series.groups.levels
    ]
    panels = [Panel(ax, series, own, looks, reach) for ax, own in zip(axes, rows, strict=False)]
    titles, flags = groups_of(problem, factors), ", ".join(codes_of(analysis.trust.doubts))
    ylabels = dict(zip(dict.fromkeys(scales), options.ylabel, strict=False))
    for at, panel in enumerate(panels):
        _draw(panel, analysis, names, factors, rivals)
        ax, (across, up) = panel.ax, series.labels(panel.rows)
        across = across if options.xlabel is None else options.xlabel
        up = up if (own := ylabels.get(scales[at])) is None else own
        place = ax.get_subplotspec()
        if (
            is_ours
            and at
            and place is not None
            and not place.is_first_col()
            and scales[at - 1] == scales[at]
        ):
            up = ""
        title = [
            titles.levels[titles.codes[panel.rows[0]]],
            f"Flagged: {flags}" * bool(flags and not at),
        ]
        canvas.label(
            ax,
            "" if is_ours and _is_inner(ax, at, count) else across,
            up,
            "  ".join(filter(None, title)),
        )
        if heights and scales[at] == scales[0]:
            ax.set_ylim(heights)
    first = np.flatnonzero(problem.which == problem.which[rows[0][0]])
    for at, name in enumerate(states, len(rows)):
        curve_extras.state(Panel(axes[at], series, first, looks, reach), name)
        canvas.label(
            axes[at],
            "" if is_ours and _is_inner(axes[at], at, count) else across,
            f"{name}, not measured",
        )
    for ax in axes:
        ax.autoscale_view()
        if reach:
            ax.set_xlim(*np.add(reach, day_zero(problem, x or "")))
    for panel in panels:
        panel.count_hidden()
    if options.title:
        _entitle(figure, axes, options.title, is_ours)
    if options.residuals:
        _strips(figure, panels, scales)
    if options.legend:
        _legends(panels, names, before[: len(panels)])
    return figure


def _strips(figure: Figure, panels: list[Panel], scales: list[int]) -> None:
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


def _entitle(figure: Figure, axes: list[Axes], title: str, is_ours: bool) -> None:
    """Above whatever the panels say of themselves."""
    size = canvas.setting("axes.titlesize", 1.1 * canvas.type_of(axes[0]))
    if is_ours and (len(axes) > 1 or axes[0].get_title("left")):
        figure.suptitle(title, fontsize=size)
    else:
        axes[0].set_title(title + "\n" * bool(axes[0].get_title("left")), fontsize=size)
