"""`Fit.report` and `Fit.methods`: a fit and its rivals, written up."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.export.cells import other_fits
from nlwidgets.export.own_cell import own_cell
from nlwidgets.files import checked_path, save_text
from nlwidgets.inference.arguments import checked_level

if TYPE_CHECKING:
    from nlwidgets.api.result import Fit


class Report(str):
    """The page's HTML. As a cell's value it shows one line, not its source."""

    def __repr__(self) -> str:
        return f"<HTML report, {len(self) // 1000:,} kB>"


def comparison_with(fit: "Fit", rivals: Any) -> pd.DataFrame | None:
    others = other_fits(fit, rivals)
    return compare(fit, *others) if others else None


def write_report(
    fit: "Fit",
    path: Any,
    rivals: Any,
    title: str | None,
    embed_data: bool,
    level: float,
    notice: str | None,
) -> Report:
    from nlwidgets.report.page import report

    path = None if path is None else checked_path(path, "report")
    rivals, level = other_fits(fit, rivals), checked_level(level)
    page = report(
        fit,
        comparison_with(fit, rivals),
        own_cell(fit, rivals, embed_data, None, level, may_embed=embed_data),
        title=str(title or fit.spec.name or fit.formula),
        embed_data=embed_data,
        level=level,
        notice=str(notice or ""),
    )
    if path is not None:
        save_text(page, path, "report")
    return Report(page)
