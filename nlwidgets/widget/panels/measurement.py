"""Beside the chart, where the data call for them: the limit of `ND`, and chi-squared."""

from nlwidgets.digits import readable
from nlwidgets.inference.diagnostics.goodness import chi_squared
from nlwidgets.widget.markup import Html, edit, join, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.tables import p_value
from nlwidgets.workbench.bench import Workbench


def detection_limit(bench: Workbench) -> Html:
    state, sends = bench.state, edit("set_detection_limit")
    points = bench.source.points(state)
    if not (points.has_undetected and bench.shows("columns")):
        return join()
    box = setting_field(
        bench,
        "Detection limit",
        state.detection_limit or "",
        sends,
        "field.short",
        aria_invalid="true" if len(points.unlimited) else None,
        placeholder="needed" if len(points.unlimited) else None,
        title="A number, or the column that holds each row's limit",
    )
    return tag(
        "div.line.options", tag("label.check", "detection limit", box), complaints(bench, sends)
    )


def misfit(bench: Workbench) -> Html:
    """Of the fit whose estimates are shown, if its SDs are known."""
    fitted = bench.results.shown
    if fitted is None or fitted.candidate.model != bench.state.draft.model:
        return join()
    if not (found := chi_squared(solution := fitted.fit.solution)):
        return join()
    chance = p_value(found["chi2_p"])
    line = tag(
        "div.result",
        "χ² = ",
        tag("b", readable(found["chi2"], 4)),
        f" on {solution.df:,} df",
        chance and f", P {chance if '<' in chance else f'= {chance}'}",
        title="Chi-squared. A small P means that the points miss the curve by more than their SDs.",
    )
    return tag(f"div.line.options{'.stale' * bench.results.is_stale}", line)
