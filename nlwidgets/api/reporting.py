"""`Fit.to_code`, `Fit.methods` and `Fit.report`: a fit and its rivals, written up."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, as_several
from nlwidgets.export.cells import cell
from nlwidgets.export.own_cell import own_cell
from nlwidgets.export.presentation import Presentation, plain_keywords
from nlwidgets.files import checked_path, save_text
from nlwidgets.formula.tokens import on_one_line
from nlwidgets.inference.arguments import checked_level
from nlwidgets.report.methods import methods


class Report(str):
    """The page's HTML. As a cell's value it shows one line, not its source."""

    def __repr__(self) -> str:
        return f"<HTML report, {len(self) // 1000:,} kB>"


def _others(fit: Fit, rivals: Any) -> list[Fit]:
    """The rivals as a list, without the fit itself."""
    found = as_several(rivals)
    for rival in found:
        if not isinstance(rival, Fit):
            raise InputError(f"`rivals` takes a list of fits, not a {type(rival).__name__}.")
    return [rival for rival in dict.fromkeys(found) if rival is not fit]


def _comparison(fit: Fit, others: list[Fit]) -> pd.DataFrame | None:
    return compare(fit, *others) if others else None


def draw(fit: Fit, given: Mapping[str, Any]) -> Any:
    """From the keywords of `Fit.plot`."""
    from nlwidgets.report.curve_plot import plot
    from nlwidgets.report.plot_options import PlotOptions

    rivals = [rival.analysis for rival in _others(fit, given.get("rivals", ()))]
    return plot(fit.analysis, PlotOptions(**{**given, "rivals": rivals}))


def _presentation(level: float, plot: Any, calibrate: Any, potency: Any) -> Presentation:
    return Presentation(
        checked_level(level),
        {} if plot is None else plain_keywords(Fit.plot, plot),
        None if calibrate is None else plain_keywords(Fit.calibrate, calibrate),
        None if potency is None else plain_keywords(Fit.potency, potency, "reference"),
    )


def _potencies(fit: Fit, shown: Presentation) -> dict[str, pd.DataFrame]:
    headings = {"potency": "Effective doses", "relative_potency": "Potency ratios"}
    calls = shown.potencies().items()
    return {headings[method]: getattr(fit, method)(**given) for method, given in calls}


def _calibration(fit: Fit, shown: Presentation) -> dict[str, pd.DataFrame]:
    if shown.calibrate is None:
        return {}
    return {
        "Samples": fit.calibrate(**{"level": shown.level, **shown.calibrate, "details": True}),
        "Standards, read back from the curve": fit.back_calculate(**shown.curve),
    }


def write_cell(
    fit: Fit,
    target: str,
    embed_data: bool,
    rivals: Any,
    data_name: str | None,
    level: float,
    plot: Any,
    calibrate: Any,
    potency: Any,
) -> str:
    others = [rival.analysis for rival in _others(fit, rivals)]
    shown = _presentation(level, plot, calibrate, potency)
    return cell(fit.analysis, target, embed_data, others, data_name, shown)


def write_methods(fit: Fit, rivals: Any, level: float) -> str:
    return methods(fit.analysis, _comparison(fit, _others(fit, rivals)), checked_level(level))


def write_report(
    fit: Fit,
    path: Any,
    rivals: Any,
    title: str | None,
    embed_data: bool,
    level: float,
    notice: str | None,
    plot: Any,
    calibrate: Any,
    potency: Any,
) -> Report:
    from nlwidgets.report.page import report

    path = None if path is None else checked_path(path, "report")
    title, notice = ("" if text is None else str(text) for text in (title, notice))
    rivals, shown = _others(fit, rivals), _presentation(level, plot, calibrate, potency)
    others = [rival.analysis for rival in rivals]
    page = report(
        fit.analysis,
        _comparison(fit, rivals),
        own_cell(
            fit.analysis, others, embed_data, None, shown, may_embed=embed_data, must_run=False
        ),
        fit.plot(**shown.plot_keywords(rivals)),
        _potencies(fit, shown) | _calibration(fit, shown),
        title=title or fit.spec.name or on_one_line(fit.formula),
        embed_data=embed_data,
        level=shown.level,
        notice=notice,
    )
    if path is not None:
        save_text(page, path, "report")
    return Report(page)
