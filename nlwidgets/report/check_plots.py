"""Pictures of the residuals, and of the criterion around the optimum."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nlwidgets.arrays import Array, is_log_spaced
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.diagnostics.diagnosis import Diagnosis
from nlwidgets.inference.evaluation import group_factors, groups_of
from nlwidgets.inference.intervals.traces import trace
from nlwidgets.inference.satterthwaite import coefficient_tau
from nlwidgets.report import canvas
from nlwidgets.report.axes import (
    day_zero,
    log_axis,
    mark_gap,
    response_label,
    show_dates,
)
from nlwidgets.report.legends import Keys, legend_below, legend_inside

_GUIDE: dict[str, Any] = {"color": canvas.GUIDE, "linewidth": 0.9, "zorder": 1}
_TRACE_POINTS = 41
_VIEWS = ("by_fit", "by_x", "qq", "spread", "lags", "agreement")
_MOST_RESPONSES = 24
#: In inches. A narrower panel has no room for a title or a legend.
_NARROW = 1.5


def _is_narrow(ax: Axes) -> bool:
    return bool(ax.bbox.width / ax.figure.dpi < _NARROW)


def _label(ax: Axes, x: str, y: str, title: str, response: str = "") -> None:
    if _is_narrow(ax):
        canvas.label(ax, x, re.sub(r"^\w+ (?=residual)", "", y), response)
    else:
        canvas.label(ax, x, y, f"{response}: {title}" if response else title)


def _legend(ax: Axes, keys: Keys, is_ours: bool) -> None:
    if is_ours and _is_narrow(ax):
        legend_below(ax.figure.figure, None, keys, [], "", False)
    else:
        legend_inside(ax, keys)


def _trend(ax: Axes, x: Array, y: Array) -> None:
    """Means of equally filled bins, which unlike a smoother cannot fail."""
    table = pd.DataFrame({"x": x, "y": y}).dropna()
    if len(table) >= 20:
        bins = min(len(table) // 8 + 1, 12)
        means = table.groupby((table["x"].rank() - 1) * bins // len(table)).mean()
        ax.plot(means["x"], means["y"], color=canvas.accent(), linewidth=1.3, zorder=4)


def _qq(ax: Axes, table: pd.DataFrame) -> None:
    table = table.sort_values("theoretical")
    if len(table) > 2_000:
        # Evenly along the axis, so that the tails are drawn in full.
        places = np.linspace(table["theoretical"].min(), table["theoretical"].max(), 2_000)
        table = table.iloc[np.unique(np.searchsorted(table["theoretical"], places))]
    x, y = table["theoretical"].to_numpy(), table["sample"].to_numpy()
    ax.fill_between(x, table["lower"], table["upper"], color=canvas.GUIDE, alpha=0.2, linewidth=0)
    ax.plot(x, x, **_GUIDE)
    canvas.dots(ax, x, y, None, len(x))


def _correlogram(ax: Axes, table: pd.DataFrame) -> None:
    if table.empty:
        ax.text(
            0.5, 0.5, "too few values of x", ha="center", color=canvas.GUIDE, transform=ax.transAxes
        )
        ax.set(xticks=[], yticks=[])
        return
    lags = table.index.to_numpy()
    ax.bar(
        lags,
        table["upper"] - table["lower"],
        1,
        table["lower"],
        color=canvas.GUIDE,
        alpha=0.2,
        linewidth=0,
    )
    ax.axhline(0, **_GUIDE)
    ax.vlines(lags, 0, table["acf"], color=canvas.ink())
    ax.plot(lags, table["acf"], "o", color=canvas.ink(), markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.use_sticky_edges = False


def plot_diagnostics(
    diagnosis: Diagnosis, response: Any = None, ax: Any = None, size: Any = None
) -> Figure:
    parts = diagnosis.parts
    if response is not None:
        name = list(parts)[diagnosis.trust.solution.problem.responses.number_of(response)]
        parts = {name: parts[name]}
    if len(parts) == 1:
        figure, axes = canvas.axes_for(ax, size, len(_VIEWS) if ax is None else 1, 3, (3.5, 2.9))
        _views(next(iter(parts.values())), dict(zip(_VIEWS, axes, strict=False)), "", ax is None)
        return figure
    parts = dict(list(parts.items())[:_MOST_RESPONSES])
    figure, axes = canvas.axes_for(ax, size, 3 * len(parts), 3, (3.5, 2.4))
    for at, (name, part) in enumerate(parts.items()):
        _views(part, dict(zip(("by_fit", "by_x", "qq"), axes[3 * at :], strict=False)), name)
    return figure


def _views(
    diagnosis: Diagnosis, axes: dict[str, Axes], response: str = "", is_ours: bool = False
) -> None:
    """Of one response, on those of the `_VIEWS` that have axes."""
    solution = diagnosis.residuals.solution
    problem, groups, shown = (
        solution.problem,
        groups_of(solution.problem),
        canvas.sample_of(solution.n),
    )
    z, fitted = diagnosis.residuals.normal, solution.fitted
    name = "quantile residual" if problem.family else "standardised residual"
    name = "normalised residual" if problem.correlation else name
    name = name if problem.errors.sides is None else f"{name} (○ limit)"

    def scatter(ax: Axes, x: Array, y: Array) -> None:
        is_measured = problem.measured[shown]
        for own, is_hollow in ((shown[is_measured], False), (shown[~is_measured], True)):
            colours = groups.codes[own] if len(groups.levels) > 1 else None
            canvas.dots(ax, x[own], y[own], colours, len(shown), is_hollow)

    time = problem.time
    x = groups.codes if time is None else problem.rows.numbers[time] + day_zero(problem, time)
    across = time or "*".join(group_factors(problem))
    for view, along, label in (("by_fit", fitted, "fitted"), ("by_x", x, across)):
        if ax := axes.get(view):
            scatter(ax, along, z)
            ax.axhline(0, **_GUIDE)
            for limit in (-2, 2):
                ax.axhline(limit, linestyle=":", **_GUIDE)
            if time is not None:
                _trend(ax, along, z)
            _label(ax, label, name, f"Residuals against {label or 'group'}", response)
    if ax := axes.get("by_x"):
        if time is None:
            canvas.name_ticks(ax, groups.levels)
        elif time in problem.rows.origins:
            show_dates(ax)
        elif is_log_spaced(x):
            log_axis(ax, x)
            mark_gap(ax)
    if ax := axes.get("qq"):
        _qq(ax, diagnosis.qq)
        _label(ax, "normal quantile", name, "Q-Q, with 95% envelope", response)
    if ax := axes.get("spread"):
        scatter(ax, fitted, np.sqrt(np.abs(z)))
        _trend(ax, fitted, np.sqrt(np.abs(z)))
        ax.update_datalim([(0, 0)], updatex=False)
        _label(ax, "fitted", "√|residual|", "Scale and location")
    if ax := axes.get("lags"):
        _correlogram(ax, diagnosis.autocorrelation)
        _label(ax, "lag", "correlation", "Autocorrelation")
    if ax := axes.get("agreement"):
        scatter(ax, fitted, problem.y)
        ax.axline((fitted.mean(), fitted.mean()), slope=1, **_GUIDE)
        _label(ax, "fitted", response_label(problem), "Observed against fitted")
    if time is not None and 1 < len(groups.levels) <= len(canvas.PALETTE):
        keys = [(canvas.look_of(at).key(ls=""), one) for at, one in enumerate(groups.levels)]
        _legend(axes.get("agreement") or axes.get("qq") or axes["by_fit"], keys, is_ours)


def plot_profiles(
    solution: Solution, names: Iterable[str], level: float, given: Any = None, size: Any = None
) -> Figure:
    wider = 1 - (1 - checked_level(level)) / 5
    traces = {name: trace(solution, name, wider, _TRACE_POINTS) for name in names}
    count, colour = len(traces), canvas.colour_of(0)
    figure, axes = canvas.axes_for(given, size, count, 3 if count != 4 else 2, (3.5, 2.9))
    for ax, (name, table) in zip(axes, traces.items(), strict=False):
        at, values = solution.problem.names.index(name), table[name].to_numpy()
        ax.plot(values, table.iloc[:, 0].abs(), color=colour)
        (critical,) = coefficient_tau(solution, np.array([at]), level)
        ax.axhline(critical, **_GUIDE)
        ax.update_datalim([(0, 0), (0, 1.05 * critical)], updatex=False)
        if (se := solution.covariance.se[at]) > 0:
            with canvas.not_scaling(ax):
                ax.plot(values, np.abs(values - solution.theta[at]) / se, linestyle="--", **_GUIDE)
        canvas.label(ax, name, "|τ|")
    styles = {"profile": (colour, "-"), "Wald": (canvas.GUIDE, "--")}
    styles[f"{100 * level:g}% limit"] = canvas.GUIDE, "-"
    keys = [(Line2D([], [], color=c, ls=s), words) for words, (c, s) in styles.items()]
    _legend(axes[0], keys, given is None)
    return figure


def plot_contours(
    table: pd.DataFrame, estimate: tuple[float, float], ax: Any = None, size: Any = None
) -> Figure:
    figure, (ax, *_) = canvas.axes_for(ax, size, 1, 1, (4.8, 3.9))
    levels = {value: f"{100 * level:g}%" for level, value in table.attrs["levels"].items()}
    lines = ax.contour(
        table.columns,
        table.index,
        table,
        list(levels),
        colors=[canvas.colour_of(0)],
        linewidths=1.2,
    )
    ax.clabel(lines, fmt=levels, fontsize=0.85 * canvas.type_of(ax))
    ax.use_sticky_edges = False
    ax.plot(*estimate, "+", color=canvas.ink(), markersize=10)
    canvas.label(ax, table.columns.name, table.index.name, "Joint confidence regions")
    return figure
