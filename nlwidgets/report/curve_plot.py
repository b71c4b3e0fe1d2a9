"""The figure of a fit: its panels, their axes and their legend."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nlwidgets.arrays import Array, is_log_spaced
from nlwidgets.errors import InputError, as_several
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
from nlwidgets.report import curve_layout as layout
from nlwidgets.report.axes import (
    day_zero,
    gap_of,
    log_axis,
    mark_gap,
    plain_log_ticks,
    show_between,
    show_dates,
)
from nlwidgets.report.canvas import Look
from nlwidgets.report.curve_layout import Split
from nlwidgets.report.curve_panel import MOST_BANDS, Panel
from nlwidgets.report.curve_series import Series
from nlwidgets.report.legends import Keys, is_covered, keys_in, legend_below, legend_inside
from nlwidgets.report.plot_options import PlotOptions

Ends = tuple[float | None, float | None]


def _range(option: str, given: Any, read: Any) -> Ends:
    """As in matplotlib, None leaves an end to the data."""
    if given is None:
        return None, None
    try:
        low, high = (None if end is None else read(end) for end in as_several(given))
        ends = [-np.inf, *(end for end in (low, high) if end is not None), np.inf]
    except (TypeError, ValueError):
        ends = [np.nan] * 2
    if not (np.diff(ends) > 0).all():
        raise InputError(f"`{option}` must be a low and a high value, not {given!r:.40}.")
    return low, high


def _reach(ends: Ends, values: Array | None) -> tuple[float, float] | None:
    """The stretch of x that the curves are drawn across."""
    if values is None or ends == (None, None):
        return None
    low, high = (
        float(own if end is None else end)
        for end, own in zip(ends, (values.min(), values.max()), strict=True)
    )
    if low >= high:
        raise InputError("`xlim` leaves out all the data. Give both its ends.")
    return low, high


def _set_scales(
    ax: Axes, series: Series, is_fresh: bool, reach: tuple[float, float] | None
) -> None:
    """Axes that the user has drawn on, or has given a scale, keep theirs unless told otherwise."""
    problem, x, options = series.problem, series.x, series.options
    if options.log_y and ax.get_yscale() != "log":
        ax.set_yscale("log")
        plain_log_ticks(ax.yaxis)
    if x is None:
        canvas.name_ticks(ax, series.groups.levels)
    elif x in problem.rows.origins:
        show_dates(ax)
    else:
        values, is_open = problem.variables[x], is_fresh and ax.get_xscale() == "linear"
        is_log = is_open and is_log_spaced(values) if options.log_x is None else options.log_x
        if is_log and not gap_of(ax):
            log_axis(ax, np.array(reach) if reach and reach[0] > 0 else values)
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
    others = list({key[1]: key for panel in panels for key in panel.keys}.values())
    may_move = options.ax is None and options.legend != "inside"
    is_below = may_move and (options.legend == "below" or len(panels) > 1)
    for panel, earlier in zip(panels, before, strict=True) if not is_below else ():
        own = named([panel], is_named)
        legend_inside(panel.ax, [*earlier, *own, *panel.keys], title(own))
    ax = panels[0].ax
    if may_move and (box := ax.get_legend()) and is_covered(ax):
        is_below = True
        box.remove()
    if is_below:
        figure, size = ax.figure.figure, options.size
        is_free = isinstance(
            canvas.setting("figure.figsize", "ours") if size is None else size, str
        )
        lowest = figure.axes[-1] if len(figure.axes) == 1 + options.residuals else None
        legend_below(figure, lowest, shared, others, title(shared), is_free)


def _names(series: Series, fit_name: str) -> list[str]:
    label, levels = series.options.label, series.groups.levels
    if len(levels) == 1:
        return [label or fit_name]
    return [canvas.Own(f"{label}, {canvas.as_label(name)}") if label else name for name in levels]


def _label(axes: list[Axes], series: Series, split: Split, states: Sequence[str]) -> None:
    """In a grid of our own, only the outer panels name their axes."""
    options, scales, is_ours = series.options, split.scales, series.options.ax is None
    titles = groups_of(series.problem, split.factors)
    flags = ", ".join(codes_of(series.trust.doubts))
    ylabels = dict(zip(dict.fromkeys(scales), options.ylabel, strict=False))
    across = series.labels(split.rows[0])[0] if options.xlabel is None else options.xlabel
    for at, ax in enumerate(axes):
        x = "" if is_ours and layout.is_inner(ax, at, len(axes)) else across
        if at >= len(scales):
            canvas.label(ax, x, f"{states[at - len(scales)]}, not measured")
            continue
        rows, place = split.rows[at], ax.get_subplotspec()
        up = series.labels(rows)[1] if (own := ylabels.get(scales[at])) is None else own
        if is_ours and place and not place.is_first_col() and scales[at - 1] == scales[at]:
            up = ""
        title = [titles.levels[titles.codes[rows[0]]], f"Flagged: {flags}" * bool(flags and not at)]
        canvas.label(ax, x, up, "  ".join(filter(None, title)))


@np.errstate(all="ignore")
def plot(analysis: Analysis, options: PlotOptions) -> Figure:
    problem, options = analysis.solution.problem, options.checked()
    x = axis_of(problem, options.x) if problem.variables or options.x is not None else None
    split = layout.split(problem, options)
    coloured = group_factors(problem) if split.is_apart else series_factors(problem)
    series = Series(analysis.trust, x, options, coloured)
    ends = _range("xlim", options.xlim, partial(read_number, problem, x) if x else float)
    reach, heights = (
        _reach(ends, problem.variables.get(x or "")),
        _range("ylim", options.ylim, float),
    )
    if options.log_y:  # A log axis has no zero, so that end is left to the data.
        heights = cast(Ends, tuple(end if end and end > 0 else None for end in heights))
    states = problem.curve.unobserved[:MOST_BANDS] if options.states else ()

    figure, axes = layout.axes_for(split, len(states), options)
    before, are_fresh = [keys_in(ax) for ax in axes], [not ax.has_data() for ax in axes]
    looks, rivals = _looks(axes[0], series)
    for ax, is_fresh in zip(axes, are_fresh, strict=True):
        _set_scales(ax, series, is_fresh, reach)
    names = _names(series, analysis.name)
    panels = [
        Panel(ax, series, own, looks, reach) for ax, own in zip(axes, split.rows, strict=False)
    ]
    for panel in panels:
        _draw(panel, analysis, names, split.factors, rivals)
    first = np.flatnonzero(problem.which == problem.which[split.rows[0][0]])
    for ax, name in zip(axes[len(panels) :], states, strict=True):
        curve_extras.state(Panel(ax, series, first, looks, reach), name)

    _label(axes, series, split, states)
    for ax in axes:
        ax.autoscale_view()
        if ends != (None, None):
            shift = day_zero(problem, x or "")
            show_between(ax, *(None if end is None else end + shift for end in ends))
    for panel, scale in zip(panels, split.scales, strict=True):
        if heights != (None, None) and scale == split.scales[0]:
            panel.ax.set_ylim(*heights)
        panel.count_hidden()
    if options.title:
        _entitle(figure, axes, options.title, options.ax is None)
    if options.residuals:
        layout.add_strips(figure, panels, split.scales)
    if options.legend:
        _legends(panels, names, before[: len(panels)])
    return figure


def _entitle(figure: Figure, axes: list[Axes], title: str, is_ours: bool) -> None:
    """Above whatever the panels say of themselves."""
    size = canvas.setting("axes.titlesize", 1.1 * canvas.type_of(axes[0]))
    if is_ours and (len(axes) > 1 or axes[0].get_title("left")):
        figure.suptitle(title, fontsize=size)
    else:
        axes[0].set_title(title + "\n" * bool(axes[0].get_title("left")), fontsize=size)
