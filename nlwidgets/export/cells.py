"""`Fit.to_code`: a fit as a cell, for one of the targets."""

from collections.abc import Callable, Sequence

from nlwidgets.errors import InputError, checked_choice, listing
from nlwidgets.export.notebook import RESERVED, is_usable
from nlwidgets.export.own_cell import own_cell
from nlwidgets.export.presentation import Presentation
from nlwidgets.export.r_cell import r_cell
from nlwidgets.export.scipy_cell import scipy_cell
from nlwidgets.inference.analysis import Analysis
from nlwidgets.spec import FitSpec

_WRITERS: dict[str, Callable[..., str]] = {"nlwidgets": own_cell, "scipy": scipy_cell, "r": r_cell}
TARGETS = tuple(_WRITERS)


def check_request(target: str, data_name: str | None, specs: Sequence[FitSpec]) -> str:
    """The target, if a cell can be written for these."""
    target = checked_choice("target", str(target).lower(), TARGETS)
    if data_name is not None and not is_usable(data_name):
        raise InputError(
            '`data_name` is the name of a variable as text, such as "df", and none of '
            f"{listing(sorted(RESERVED))}."
        )
    for spec in specs:
        if own := spec.own_code:
            raise InputError(f"A cell cannot hold your own Python code for {listing(own)}.")
    return target


def cell(
    analysis: Analysis,
    target: str,
    embed_data: bool,
    rivals: Sequence[Analysis],
    data_name: str | None,
    shown: Presentation,
) -> str:
    write = _WRITERS[check_request(target, data_name, [one.spec for one in (analysis, *rivals)])]
    if analysis.curve.system and write is r_cell:
        raise InputError(
            "The R cell cannot express rate equations. "
            'Use `target="nlwidgets"` or `target="scipy"`.'
        )
    if write is not own_cell and not analysis.curve.system and (called := analysis.curve.externals):
        raise InputError(
            f"`{called[0].value.name}` cannot be written as a formula, which this target needs. "
            'Use `target="nlwidgets"`.'
        )
    if write is own_cell:
        return own_cell(analysis, rivals, embed_data, data_name, shown)
    if shown.plot or shown.calibrate is not None or shown.potency is not None:
        raise InputError(
            "Only the nlwidgets cell draws a figure, lists potencies or reads unknowns."
        )
    return write(analysis, rivals, embed_data, data_name, shown.level)
