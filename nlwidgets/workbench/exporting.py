"""What the user takes away: a cell for the chosen fit, a cell that reopens the widget, a report."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from nlwidgets.api.comparing import compare
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, listing
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Notice, Workbench
from nlwidgets.workbench.reopening import reopening_cell
from nlwidgets.workbench.results import Fitted

_DELIVERIES = {
    "inserted": "The cell is below this one.",
    "copied": "The code is on the clipboard: paste it into a new cell.",
    "shown": "This page lets no cell be added or copied, so the code is in the Code tab.",
}


def _rivals(chosen: Fitted, fits: list[Fitted] | tuple[Fitted, ...]) -> list[Fit]:
    """The other fits, without any that would make the cell's comparison fail."""
    rivals = []
    for other in fits:
        with suppress(InputError):
            if other is not chosen:
                compare(chosen.fit, other.fit)
                rivals.append(other.fit)
    return rivals


def cell(bench: Workbench, target: str = "nlwidgets", **keywords: Any) -> str:
    if target == "widget":
        return reopening_cell(bench.state, bench.source, **keywords)
    chosen = bench.chosen_fit()
    keywords = {"rivals": _rivals(chosen, bench.fits()), **keywords}
    return chosen.fit.to_code(target=target, **keywords)


def chosen_cell(bench: Workbench) -> str:
    """For the target that the Code tab names."""
    return cell(bench, bench.desk.target, embed_data=bench.desk.embed_data)


def preview(bench: Workbench) -> str | None:
    target, embed_data = bench.desk.target, bench.desk.embed_data
    if target == "widget":
        return chosen_cell(bench)
    chosen, fits = on_show(bench), bench.results.in_order

    def write(fit: Fit) -> str:
        return fit.to_code(target=target, embed_data=embed_data, rivals=_rivals(chosen, fits))

    return bench.results.of(chosen, "Writing the cell", write, target, embed_data, fits)


def report(bench: Workbench) -> str:
    chosen = bench.chosen_fit()
    return chosen.fit.report(rivals=_rivals(chosen, bench.fits()))


def delivered(bench: Workbench, how: Any) -> None:
    """The page says what became of the code. Say so, and what the code does not hold."""
    if not isinstance(how, str) or how not in _DELIVERIES:
        raise InputError("The page sent a message that cannot be read.")
    text, chosen = _DELIVERIES[how], bench.results.current
    if how == "shown":
        bench.desk = replace(bench.desk, tab="code")
    if chosen and bench.desk.target != "widget":
        text += f" It reproduces `{chosen.candidate.name}`"
        text += ", without the changes made since." if bench.results.is_stale else "."
        kept = [chosen.fit, *_rivals(chosen, bench.results.in_order)]
        if left := [one.candidate.name for one in bench.results.in_order if one.fit not in kept]:
            text += f" It leaves out {listing(left)}, which cannot be compared with it."
    bench.notice = Notice(text)
