"""The Potency tab: effective doses, pEC50, and each group's potency against a reference."""

import math
from typing import Any

import pandas as pd

from nlwidgets.data import molar
from nlwidgets.errors import listing
from nlwidgets.inference.potency import compared_groups, unshared_shape
from nlwidgets.widget.markup import Html, edit, join, menu, note, options, prose, section, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.tables import estimates_table
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import potency
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import in_full

_UNITS = {"": "another unit", **{unit: unit for unit in molar.UNITS}}


def _in_handy_unit(row: Any) -> tuple[float, str]:
    sizes = [one for one in (row.estimate, row.lower, row.upper) if 0 < one < math.inf]
    if row.unit not in molar.UNITS or not sizes:
        return 1.0, ""
    unit = molar.handiest(sizes[0], row.unit)
    return molar.converted(1.0, row.unit, unit), unit


def _table(found: pd.DataFrame, **keywords: Any) -> Html:
    """An estimate that the data do not hem in is no more than where the search stopped."""
    is_loose = found.get("extrapolated", True) | (found["upper"] - found["lower"]).eq(math.inf)
    is_open = found["lower"].isna() | (found["se"].isna() & is_loose)
    shown = found.assign(estimate=found["estimate"].mask(is_open))
    advice = (
        "– The doses do not show enough of that curve to give a value. If a plateau is known, or "
        "is the same in all groups, fix it or share it."
    )
    return join(estimates_table(shown, **keywords), bool(is_open.any()) and note(advice))


def _doses(bench: Workbench) -> Html:
    fitted = on_show(bench)
    if (found := potency.table(bench, fitted, "potency")) is None:
        return note("Finding the effective doses…")
    return join(
        _table(found, unit_of=_in_handy_unit),
        note(
            "The EC90 is the dose that goes 90% of the way from the level at no dose to the other "
            "plateau. If the curve falls, that is the IC90.",
            potency.unit(bench, fitted) is None and " For the pEC50, choose the doses' molar unit.",
        ),
    )


def _ratios(bench: Workbench) -> Html:
    fitted = on_show(bench)
    if (found := potency.table(bench, fitted, "relative_potency")) is None:
        return join()
    unshared = unshared_shape(fitted.fit.solution.problem)
    caveat = (
        f"The groups have their own {listing(unshared)}, so the curves are not parallel and a "
        "ratio holds only at half effect."
    )
    return join(
        _table(found),
        note(
            "Each is the reference's EC50 divided by the group's, so above 1 is more potent.",
            len(found) > 1 and " P values and intervals allow for the number of comparisons.",
        ),
        bool(unshared) and note(prose(caveat)),
    )


def potency_tab(bench: Workbench) -> Html:
    fitted, sends = on_show(bench), edit("set_percents")
    column, percents = (
        potency.column_of(fitted),
        "; ".join(map(in_full, bench.state.potency.percents)),
    )
    units = options(_UNITS, potency.unit(bench, fitted) or "")
    choices = tag(
        "div.line",
        tag("label.check", "effects of", setting_field(bench, "Effects", percents, sends), "%"),
        tag(
            "label.check",
            "doses are in",
            menu("Unit of the doses", units, edit("set_dose_unit", column=column)),
        ),
    )
    groups = {name: name for name in compared_groups(fitted.fit.solution.problem)}
    against = menu(
        "Reference", options(groups, potency.reference(bench, fitted)), edit("set_reference")
    )
    return tag(
        "div.columns.roomy",
        section("Effective doses", choices, complaints(bench, sends), guarded(_doses, bench)),
        bool(groups)
        and section("Potency ratios", tag("div.line", "against", against), guarded(_ratios, bench)),
    )
