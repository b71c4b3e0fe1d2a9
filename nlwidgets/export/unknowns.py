"""A cell that reads unknowns expects rows with no x, so its fits do not warn of them."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress

from nlwidgets.errors import InputError
from nlwidgets.export.literals import INDENT, call, statement
from nlwidgets.export.presentation import Presentation
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.calibration.wells import without_x
from nlwidgets.inference.evaluation import axis_of
from nlwidgets.inference.flags.rows_dropped import opening


def expected_gaps(analysis: Analysis, shown: Presentation) -> int:
    """How many rows the fit left out, if every one is an unknown that the cell reads; else 0."""
    problem = analysis.solution.problem
    if shown.calibrate is not None and shown.calibrate.get("unknowns") is None:
        with suppress(InputError):
            unknowns = without_x(problem, axis_of(problem, shown.calibrate.get("x")))
            return problem.n_dropped * (problem.n_dropped == len(unknowns))
    return 0


def expecting(count: int, fitting: Sequence[str]) -> list[str]:
    """Any other count of rows, or any other flag, begins the warning with other words."""
    if not count:
        return list(fitting)
    lines = [
        "# The rows with no x are the unknowns, which are read below.",
        statement("", call("warnings.filterwarnings", "ignore", opening(count))),
        *fitting,
    ]
    return ["with warnings.catch_warnings():", textwrap.indent("\n".join(lines), INDENT)]
