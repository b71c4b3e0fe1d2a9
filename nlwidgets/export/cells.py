"""`Fit.to_code`: a fit as a cell, for one of the targets."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from nlwidgets.errors import InputError, checked_choice, listing
from nlwidgets.export.notebook import RESERVED, is_usable
from nlwidgets.export.own_cell import own_cell
from nlwidgets.export.r_cell import r_cell
from nlwidgets.export.scipy_cell import scipy_cell

if TYPE_CHECKING:
    from nlwidgets.api.result import Fit

_WRITERS: dict[str, Callable[..., str]] = {"nlwidgets": own_cell, "scipy": scipy_cell, "r": r_cell}
TARGETS = tuple(_WRITERS)


def other_fits(fit: "Fit", rivals: Any) -> list["Fit"]:
    """The rivals as a list, without the fit itself."""
    found = list(rivals) if isinstance(rivals, Iterable) else [rivals]
    for rival in found:
        if not isinstance(rival, type(fit)):
            raise InputError(f"`rivals` takes a list of fits, not a {type(rival).__name__}.")
    return [rival for rival in dict.fromkeys(found) if rival is not fit]


def cell(
    fit: "Fit", target: str, embed_data: bool, rivals: Any, data_name: str | None, level: float
) -> str:
    write = _WRITERS[checked_choice("target", str(target).lower(), TARGETS)]
    if data_name is not None and not is_usable(data_name):
        raise InputError(
            '`data_name` is the name of a variable as text, such as "df", and none of '
            f"{listing(sorted(RESERVED))}."
        )
    return write(fit, other_fits(fit, rivals), embed_data, data_name, level)
