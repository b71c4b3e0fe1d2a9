"""`Fit.report` and `Fit.methods`: a fit and its rivals, written up."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.export.cells import other_fits
from nlwidgets.files import checked_path, save_text

if TYPE_CHECKING:
    from nlwidgets.api.result import Fit

_MOST_ROWS_EMBEDDED = 2_000


class Report(str):
    """The page's HTML. As a cell's value it shows one line, not its source."""

    def __repr__(self) -> str:
        return f"<HTML report, {len(self) // 1000:,} kB>"


def comparison_with(fit: "Fit", rivals: Any) -> pd.DataFrame | None:
    others = other_fits(fit, rivals)
    return compare(fit, *others) if others else None


def write_report(fit: "Fit", path: Any, rivals: Any, title: str | None) -> Report:
    from nlwidgets.report.page import report

    path = None if path is None else checked_path(path, "report")
    rivals = other_fits(fit, rivals)
    is_small = len(fit.solution.problem.table) <= _MOST_ROWS_EMBEDDED
    code = fit.to_code(embed_data=is_small, rivals=rivals, data_name="df")
    page = report(
        fit, comparison_with(fit, rivals), code, str(title or fit.spec.name or fit.formula)
    )
    if path is not None:
        save_text(page, path, "report")
    return Report(page)
