"""`Fit.report` and `Fit.methods`: a fit and its rivals, written up."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.errors import InputError
from nlwidgets.export.cells import other_fits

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

    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"The report's path must be text, not a {type(path).__name__}.")
    rivals = other_fits(fit, rivals)
    is_small = len(fit.solution.problem.table) <= _MOST_ROWS_EMBEDDED
    code = fit.to_code(embed_data=is_small, rivals=rivals, data_name="df")
    page = report(
        fit, comparison_with(fit, rivals), code, str(title or fit.spec.name or fit.formula)
    )
    if path is not None:
        try:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(
                f"The report cannot be saved as `{path}`: {error.strerror}."
            ) from error
    return Report(page)
