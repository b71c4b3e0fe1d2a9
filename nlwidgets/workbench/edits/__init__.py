"""Every change to a state: `apply(state, source, name, arguments)` returns the next state."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nlwidgets.errors import InputError
from nlwidgets.workbench.checked import arguments
from nlwidgets.workbench.edits import (
    candidates,
    chart,
    columns,
    figure,
    model,
    parameters,
    peaks,
    plate,
    potency,
    scatter,
    unknowns,
)
from nlwidgets.workbench.edits.registry import EDITS
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State
from nlwidgets.workbench.validity import validate

__all__ = [
    "EDITS",
    "apply",
    "candidates",
    "chart",
    "columns",
    "figure",
    "model",
    "parameters",
    "peaks",
    "plate",
    "potency",
    "scatter",
    "unknowns",
]


@np.errstate(all="ignore")
def apply(state: State, source: Source, name: str, given: Mapping[str, Any]) -> State:
    if name not in EDITS:
        raise InputError(f"There is no edit named `{name[:40]}`.")
    change, is_of_columns = EDITS[name].change, EDITS[name].control == "columns"
    if is_of_columns and state.opened:  # Other columns may make other groups.
        state = plate.open_group(state, source, None)
    changed = change(state, source.stacked_for(state), **arguments(change, given, name))
    changed = plate.refitted(changed, source) if is_of_columns else changed
    validate(changed, source)
    return changed
