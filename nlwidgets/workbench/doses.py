"""Which fields hold a dose, and in what unit, so that `3 nM` can be typed in them."""

import numpy as np

from nlwidgets.engine.mean.composite import mean_function
from nlwidgets.inference.potency import doses_in
from nlwidgets.library.effective_doses import dosing_of
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.numbers import Dose
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Candidate, State


def of_column(
    state: State, source: Source, column: str, candidate: Candidate | None = None
) -> Dose | None:
    """With the unit that the user chose, or else the one that the column shows."""
    points = source.points(state, candidate)
    if column not in points.variables or points.origins[column] is not None:
        return None
    dosing = dosing_of(curve_of(candidate or state.draft, state.x))
    doses = points.variables[column][~points.excluded]
    evident = source.table.molar_unit(column, doses_in(dosing, doses) if dosing else doses)
    unit = state.potency.units.get(column, evident) or None
    return Dose(column, unit, bool(dosing and dosing.is_logged))


def of_parameter(state: State, source: Source, name: str) -> Dose | None:
    """If it is in the units of one of the predictors, as an EC50 or a Ki is."""
    curve = curve_of(state.draft, state.x)
    dosing = dosing_of(curve)
    if dosing and dosing.part.argument.op == "var":
        return of_column(state, source, dosing.column) if name == dosing.location else None
    if dosing or (sizes := mean_function(curve).size_exponents(curve.variables)) is None:
        return None
    powers = sizes[curve.parameters.index(name), :-1].round(2)
    if np.count_nonzero(powers) != 1 or powers[:-1].max(initial=0) != 1:
        return None
    return of_column(state, source, curve.variables[powers.argmax()])
