"""What a panel may show beside the fit: its parts, rivals, a smoother, unknowns and residuals."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.gridspec import SubplotSpec
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from nlwidgets.arrays import Array
from nlwidgets.data.dates import date_text
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, as_several, match_or_all
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.calibration.samples import places
from nlwidgets.inference.evaluation import (
    first_rows,
    group_factors,
    groups_of,
    parameters_at,
    series_factors,
)
from nlwidgets.inference.prediction.peaks import terms_at
from nlwidgets.report import canvas
from nlwidgets.report.axes import gap_of, mark_gap, response_label
from nlwidgets.report.curve_panel import MOST_BANDS, MOST_CURVES, Panel
from nlwidgets.report.curve_series import Series
from nlwidgets.report.legends import remark
from nlwidgets.smoothing import smooth

_MOST_ESTIMATES = 12
#: The share of a panel's height that its residuals take.
STRIP = 0.22


def components(panel: Panel) -> None:
    """Peaks stand on the sum of the other terms. Without peaks, each term is drawn alone."""
    series, keys = panel.series, {}
    for group, own in panel.each(MOST_BANDS):
        rows, colour = panel.grid(own), panel.looks[group].colour
        x, terms = series.across(rows), terms_at(series.trust.solution, rows, None)
        if len(terms) < 2 and not any(name.startswith("peak_") for name in terms):
            raise InputError("The formula is not a sum, so it has no components to draw.")
        peaks = [terms.pop(name) for name in list(terms) if name.startswith("peak_")]
        thin: dict[str, Any] = {"color": colour, "lw": 0.55 * panel.width}
        if peaks:
            base = sum(terms.values(), np.zeros(len(x)))
            terms = {"baseline": base} if terms else {}
            for peak in peaks:
                is_felt = np.abs(peak) > 2e-3 * np.abs(peak).max()
                panel.line(x, np.where(is_felt, base + peak, np.nan), **thin)
                panel.fill(x, base, base + peak, color=colour, alpha=0.12)
            keys["peaks"] = Patch(fc=(colour, 0.12), ec=colour, lw=thin["lw"])
        for at, (name, term) in enumerate(terms.items()):
            style = thin | {"ls": canvas.look_of(1 + at % 3).dashes}
            panel.line(x, term, **style)
            keys[name] = Line2D([], [], **style)  # type: ignore[assignment]
    panel.keys.extend((key, name) for name, key in keys.items())


def _cells(problem: Problem) -> list[tuple[int, str]]:
    """For each of a fit's values, its row of the table and what it measures."""
    names = np.array([response_label(part) for _, part in problem.parts.values()], dtype=object)
    return list(zip(problem.rows.positions.tolist(), names[problem.which], strict=True))


def rivals(panel: Panel, looks: list[canvas.Look]) -> None:
    """Those of the same response, where they have rows in this panel."""
    series, cells = panel.series, _cells(panel.series.problem)
    wanted = {cells[at] for at in panel.rows}
    for rival, look in zip(series.options.rivals, looks, strict=True):
        problem = rival.solution.problem
        rows = np.flatnonzero([cell in wanted for cell in _cells(problem)])
        if series.x not in problem.variables or not len(rows):
            continue
        at = {name: value for name, value in series.at.items() if name in problem.variables}
        options = replace(series.options, interval=None, at=at)
        other = Series(rival.trust, series.x, options, series_factors(problem))
        style: dict[str, Any] = {"color": look.colour, "ls": look.dashes, "lw": 0.7 * panel.width}
        for group in np.unique(codes := other.groups.codes[rows])[:MOST_CURVES]:
            grid = panel.grid(rows[codes == group], other)
            panel.line(other.across(grid), other.curve(grid, None)["fit"], **style)
        panel.keys.append((Line2D([], [], **style), rival.name))


def smoother(panel: Panel) -> None:
    """Of what is seen, so on a log axis of the logarithms."""
    across, up = panel.ax.xaxis.get_transform(), panel.ax.yaxis.get_transform()
    style: dict[str, Any] = {"ls": (0, (2, 2)), "lw": 0.8 * panel.width}
    for group, own in panel.each(MOST_BANDS):
        x, y = (values[own[canvas.sample_of(len(own))]] for values in panel.series.points)
        is_seen = ((x > 0) | (panel.ax.get_xscale() != "log")) & (
            (y > 0) | (panel.ax.get_yscale() != "log")
        )
        x, y = across.transform(x[is_seen]), up.transform(y[is_seen])
        grid = np.linspace(x.min(initial=np.inf), x.max(initial=-np.inf), 200)
        try:
            heights = smooth(x, y, grid, span=panel.series.options.smoother)
        except InputError:
            panel.keys.append(remark("too few points for the smoother"))
            continue
        colour = panel.looks[group].colour if len(panel.looks) > 1 else canvas.ink()
        x, y = across.inverted().transform(grid), up.inverted().transform(heights)
        panel.line(x, y, color=colour, **style)
        panel.keys.append((Line2D([], [], color=canvas.ink(), **style), "smoother"))


def unknowns(panel: Panel) -> None:
    """On the curve; or, if they are beyond the standards, at that end of them."""
    series, problem, given = panel.series, panel.series.problem, panel.series.options.unknowns
    response = problem.responses.names[problem.which[panel.rows].min()]
    if problem.responses.are_several and response != (
        series.options.response or problem.responses.names[0]
    ):
        return
    wells = places(series.trust, None if given is True else given, series.x, response)
    groups, standards = groups_of(problem), problem.variables[str(series.x)]
    low, high = standards.min(), standards.max()
    least = max(low, *gap) if (gap := gap_of(panel.ax)) else low
    side = np.select([wells["x"] > high, wells["x"] < least], [1, -1], wells["beyond"])
    x, y = np.select([side > 0, side < 0], [high, low], wells["x"]), wells["y"].to_numpy()
    kinds = {0: ("d", "unknown"), -1: ("<", "below the standards"), 1: (">", "above the standards")}
    for first in panel.rows[first_rows(groups.codes[panel.rows])][:MOST_CURVES]:
        own = (wells["group"] == groups.levels[groups.codes[first]]).to_numpy()
        colour = (
            panel.looks[series.groups.codes[first]].colour
            if group_factors(problem)
            else canvas.accent()
        )
        for beyond, (marker, name) in kinds.items():
            if (chosen := own & (side == beyond) & np.isfinite(x + y)).any():
                look = canvas.Look(colour, marker)
                canvas.marks(panel.ax, x[chosen], y[chosen], look, len(x), True, zorder=4)
                key = look._replace(colour=canvas.ink()) if group_factors(problem) else look
                panel.keys.append((key.key(ls="", mfc="none", mew=0.9), name))


def _with_limits(value: float, low: float, high: float) -> str:
    """All to the second digit of the interval's width."""
    width = next((w for w in (high - low, abs(value) / 10) if 0 < w < np.inf), 1.0)
    last, size = int(np.floor(np.log10(width))) - 1, max(abs(value), width)
    form = (
        f".{max(-last, 0)}f"
        if 1e-3 <= size < 1e6
        else f".{max(int(np.floor(np.log10(size))) - last, 1)}e"
    )
    one, *ends = (
        f"{v:{form}}".replace("e-0", "e-").replace("e+0", "e").replace("inf", "∞")
        for v in (value, low, high)
    )
    return f"{one} ({'no interval' if np.isnan(low) else ' to '.join(ends)})"


def estimates(panel: Panel, analysis: Analysis) -> None:
    """In the legend, which finds the place where it covers least."""
    options, layout = panel.series.options, analysis.solution.problem.mean.layout
    table = analysis.conf_int(options.level, None).assign(estimate=analysis.params)
    wanted = layout.parameters if options.estimates is True else as_several(options.estimates)
    for name in wanted:
        if not isinstance(name, str) or name not in (*layout.parameters, *table.index):
            raise InputError(
                f"The fit estimates no `{name}`.{match_or_all(str(name), layout.parameters)}"
            )
    codes = {name: own[panel.rows] for name, own in analysis.solution.problem.rows.codes.items()}
    felt = {layout.names[at] for index in layout.index(codes) for at in np.unique(index) if at >= 0}
    names = [
        n
        for n in table.index
        if n in felt and (n in wanted or layout.by_label[n].parameter in wanted)
    ]
    panel.keys.append(remark(f"Estimates ({100 * options.level:g}% intervals)"))
    for name, (low, high, value) in table.loc[names[:_MOST_ESTIMATES]].iterrows():
        panel.keys.append(remark(f"{name} = {_with_limits(value, low, high)}"))
    if (more := len(names) - _MOST_ESTIMATES) > 0:
        panel.keys.append(remark(f"and {more:,} more"))
    for name, day in analysis.solution.problem.rows.origins.items():
        panel.keys.append(remark(f"{name} in days since {date_text(day)}"))


def state(panel: Panel, name: str) -> None:
    """A state of rate equations that is not measured, for each series."""
    series, solution = panel.series, panel.series.trust.solution
    system = series.problem.curve.system
    assert system is not None
    for group, own in panel.each():
        rows, look = panel.grid(own), panel.looks[group]
        inputs = {**series.problem.inputs_at(rows), "": np.zeros((1, len(rows)))}
        values = {**series.problem.fixed, **parameters_at(solution, rows, solution.theta[None])}
        heights = evaluate(system.state(name), inputs, values)
        panel.ax.plot(
            series.across(rows), heights[0], color=look.colour, ls=look.dashes, lw=0.7 * panel.width
        )


def strip(panel: Panel, upper: SubplotSpec, lower: SubplotSpec) -> Axes:
    """The panel moves to the `upper` place, and its residuals are drawn in the `lower`."""
    ax, solution = panel.ax, panel.series.trust.solution
    has_numbers = ax.xaxis.get_major_ticks(1)[0].label1.get_visible()
    ax.set_subplotspec(upper)
    below = ax.figure.add_subplot(lower, sharex=ax)
    canvas.set_type(below, canvas.type_of(ax))
    for name, spine in ax.spines.items():
        below.spines[name].set_visible(spine.get_visible())
    ax.tick_params(which="both", labelbottom=False)
    below.tick_params(which="both", labelbottom=has_numbers)
    problem = solution.problem
    is_even = problem.weights is None and problem.spread is None and problem.family is None
    y: Array = solution.residuals if is_even else solution.scaled_residuals / solution.sigma
    for group, own in panel.each(len(panel.present)):
        own = own[problem.measured[own]]
        own = own[:: len(panel.rows) // canvas.MOST_POINTS + 1]
        canvas.marks(
            below,
            panel.series.points[0][own],
            y[own],
            panel.looks[group],
            max(len(panel.rows), 150),
            alpha=0.85 if len(panel.rows) < 150 else 0.5,
        )
    below.axhline(0, color=canvas.GUIDE, lw=0.55 * panel.width, ls="-", marker="None", zorder=1)
    if np.isfinite(most := np.abs(y[panel.rows]).max()):
        below.update_datalim([(0, -1.15 * most), (0, 1.15 * most)], updatex=False)
    below.yaxis.set_major_locator(MaxNLocator(3, symmetric=True, min_n_ticks=3))
    below.autoscale_view(scalex=False)
    canvas.label(
        below,
        ax.get_xlabel() and canvas.Own(ax.get_xlabel()),
        "residual" if is_even else "resid./SD",
    )
    ax.set_xlabel("")
    mark_gap(below)
    return below
