"""What the user takes away: a cell for the chosen fit, a cell that reopens the widget, a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nlwidgets.api.each_result import Fits
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, UnreadableMessage, listing
from nlwidgets.workbench import unknowns
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Notice, Workbench
from nlwidgets.workbench.figure import Chart, chart_of, plate_chart_of
from nlwidgets.workbench.plate_results import PlateResults
from nlwidgets.workbench.reopening import reopening_cell
from nlwidgets.workbench.results import Fitted

if TYPE_CHECKING:
    from nlwidgets.report.files import Still

FIGURE_KINDS = ("pdf", "svg", "png")
_DELIVERIES = {
    "inserted": "The cell is below this one.",
    "updated": "The cell that you exported before is now up to date. Run it again.",
    "copied": "The code is on the clipboard: paste it into a new cell.",
    "shown": "This page lets no cell be added or copied, so the code is in the Code tab.",
}
_WRITING, _DRAWING = "Writing the cell", "Drawing the figure"


@dataclass(frozen=True, eq=False)
class Writing:
    """A text to write in the background, and what the widget says once it is handed over."""

    label: str
    write: Callable[[], str]
    notice: Notice | None = None


#: What a button asks for. It gives None while it waits for fits.
Order = Callable[[Workbench], Writing | None]


def _rivals(bench: Workbench, chosen: Fitted, fits: tuple[Fitted, ...]) -> list[Fit]:
    """The other fits that are ranked with the chosen one."""
    ranked = bench.results.standings(fits).with_member(chosen.candidate.name).index
    return [one.fit for one in fits if one is not chosen and one.candidate.name in ranked]


def _as_on_screen(chart: Chart, write: Callable[..., str], /, **given: Any) -> str:
    """A cell or a report, with the chart and the unknowns if its target can have them."""
    shown: dict[str, Any] = {"level": chart.level}
    if str(given.get("target", "nlwidgets")).lower() == "nlwidgets":
        shown |= {"plot": chart.plot(), "calibrate": chart.calibrate(), "potency": chart.potency}
    return write(**shown | given)


def _is_of_plate(bench: Workbench, target: str) -> bool:
    """Only nlwidgets fits every group in one call. Other targets get the curve that is open."""
    return bench.state.is_overview or (bool(bench.state.each) and target == "nlwidgets")


def _plate_shown(bench: Workbench) -> dict[str, Any]:
    overview = bench.results.plate.current if bench.results.plate else None
    plot = plate_chart_of(bench, overview).plot() if overview else {}
    return {"level": bench.state.view.level, "plot": plot}


def _plate_writer(bench: Workbench) -> Callable[[Fits], str]:
    desk, shown = bench.desk, _plate_shown(bench)
    return lambda fits: fits.to_code(desk.target, desk.embed_data, **shown)


def _fitted_plate(bench: Workbench) -> PlateResults:
    plate = bench.results.plate
    assert plate is not None
    if bench.state.chosen is None:
        raise InputError(bench.why_no_fit())
    if plate.failure:
        raise plate.failure
    return plate


def cell(bench: Workbench, target: str = "nlwidgets", **keywords: Any) -> str:
    if target == "widget":
        return reopening_cell(bench.state, bench.source, **keywords)
    if _is_of_plate(bench, target):
        return bench.plate_fits().to_code(target, **_plate_shown(bench) | keywords)
    chosen = bench.chosen_fit()
    given = {"target": target, "rivals": _rivals(bench, chosen, bench.fits()), **keywords}
    return _as_on_screen(chart_of(bench, chosen), chosen.fit.to_code, **given)


def _cell_writer(bench: Workbench, chosen: Fitted) -> Callable[[], str]:
    """For the target that the Code tab names."""
    desk, rivals = bench.desk, _rivals(bench, chosen, bench.results.in_order)
    given = {"target": desk.target, "rivals": rivals, "embed_data": desk.embed_data}
    return partial(_as_on_screen, chart_of(bench, chosen), chosen.fit.to_code, **given)


def _once_fitted(bench: Workbench) -> Fitted | None:
    """The chosen fit, once its rivals are there too."""
    state, results = bench.state, bench.results
    if state.chosen is None or state.is_overview:
        raise InputError(bench.why_no_fit())
    if failure := results.failures.get(state.chosen.name):
        raise failure
    is_settled = len(results.fits) + len(results.failures) == len(state.candidates)
    return results.current if is_settled else None


def inserts_a_cell(bench: Workbench) -> bool:
    """Whether Export does, or else copies it. R code is no use in a Python notebook."""
    return bench.can_insert and bench.desk.target != "r"


def ordered_cell(bench: Workbench) -> Writing | None:
    if bench.desk.target == "widget":
        write = partial(reopening_cell, bench.state, bench.source, bench.desk.embed_data)
        return Writing(_WRITING, write)
    if _is_of_plate(bench, bench.desk.target):
        fits = _fitted_plate(bench).fits
        return None if fits is None else Writing(_WRITING, partial(_plate_writer(bench), fits))
    chosen = _once_fitted(bench)
    return Writing(_WRITING, _cell_writer(bench, chosen)) if chosen else None


def preview(bench: Workbench) -> str | None:
    target, embed_data = bench.desk.target, bench.desk.embed_data
    if target == "widget":
        return cell(bench, target, embed_data=embed_data)
    if _is_of_plate(bench, target):
        shown = repr(_plate_shown(bench))
        return _fitted_plate(bench).of(_WRITING, _plate_writer(bench), target, embed_data, shown)
    chosen, fits = on_show(bench), bench.results.in_order
    if chosen is not bench.results.current:
        return None
    write, look = _cell_writer(bench, chosen), chart_of(bench, chosen).key
    return bench.results.of(chosen, _WRITING, lambda _: write(), target, embed_data, look, fits)


def figure_preview(bench: Workbench) -> "Still | None":
    if bench.state.is_overview:
        if (overview := (plate := _fitted_plate(bench)).current) is None:
            return None
        small = plate_chart_of(bench, overview)
        return plate.of(_DRAWING, lambda _: small.still(), repr(small.options))
    chosen = on_show(bench)
    chart = chart_of(bench, chosen)
    return bench.results.of(chosen, _DRAWING, lambda _: chart.still(), chart.key)


def _later_changes(bench: Workbench, chosen: Fitted) -> str:
    if chosen.candidate.fits_like(bench.state.draft):
        return ""
    name = chosen.fit.name
    return f" The settings have changed since `{name}` was fitted, and those changes are not in it."


def ordered_figure(kind: str, bench: Workbench) -> Writing | None:
    if bench.state.is_overview:
        if (overview := _fitted_plate(bench).current) is None:
            return None
        return Writing(_DRAWING, partial(plate_chart_of(bench, overview).encoded, kind))
    if (chosen := _once_fitted(bench)) is None:
        return None
    caveat = _later_changes(bench, chosen)
    notice = Notice(f"The figure is of `{chosen.fit.name}`.{caveat}", "warning") if caveat else None
    return Writing(_DRAWING, partial(chart_of(bench, chosen).encoded, kind), notice)


def _caveats(bench: Workbench, chosen: Fitted, rivals: Sequence[Fit]) -> str:
    """What the widget holds, and a cell or a report of the chosen fit does not."""
    kept, text = {chosen.fit.name, *(rival.name for rival in rivals)}, _later_changes(bench, chosen)
    left = [one.name for one in bench.state.candidates if one.name not in kept]
    if unfitted := [name for name in left if name in bench.results.failures]:
        text += f" It leaves out {listing(unfitted)}, for want of a fit."
    if apart := [name for name in left if name not in unfitted]:
        text += f" It leaves out {listing(apart)}, which cannot be compared with it."
    return text


def ordered_report(bench: Workbench) -> Writing | None:
    """The page, which says what it lacks; and so does the widget."""
    if (chosen := _once_fitted(bench)) is None:
        return None
    embed_data, rivals = bench.desk.embed_data, _rivals(bench, chosen, bench.results.in_order)
    caveats = _caveats(bench, chosen, rivals)
    subject = f"The report is of `{chosen.fit.name}`."
    write = partial(
        _as_on_screen,
        chart_of(bench, chosen),
        chosen.fit.report,
        rivals=rivals,
        embed_data=embed_data,
        notice=subject + caveats if caveats else None,
    )
    data = " It holds the data." if embed_data else " It draws the points, but lists no data."
    notice = Notice(subject + caveats + data, "warning" if caveats else "plain")
    return Writing("Writing the report", write, notice)


def delivered(bench: Workbench, how: Any, name: Any = None) -> None:
    """The page says what became of the code. Say so, and what the code does not hold."""
    if not isinstance(how, str) or how not in _DELIVERIES:
        raise UnreadableMessage
    if name in ("table", "figure"):
        refused = f"This page lets nothing be copied, so save the {name} instead."
        copied = Notice(f"The {name} is on the clipboard.")
        bench.notice = copied if how == "copied" else Notice(refused, "warning")
        return
    text, chosen, caveats = _DELIVERIES[how], bench.results.current, ""
    if how == "shown":
        bench.desk = replace(bench.desk, tab="code")
    plate = bench.results.plate
    if plate and plate.current and bench.desk.target == "nlwidgets":
        text += f" It fits every curve with `{bench.state.selected}`."
        caveats = " The changes since that fit are not in it." * plate.is_stale
    elif chosen and bench.desk.target != "widget":
        text += f" It reproduces `{chosen.candidate.name}`"
        text += f" for `{bench.state.opened.group}` alone." if bench.state.opened else "."
        caveats = _caveats(bench, chosen, _rivals(bench, chosen, bench.results.in_order))
        if bench.desk.target != "nlwidgets" and unknowns.count(bench.state, bench.source):
            caveats += " It does not read the unknowns, as the cell for nlwidgets does."
    bench.notice = Notice(text + caveats, "warning" if caveats else "plain")
