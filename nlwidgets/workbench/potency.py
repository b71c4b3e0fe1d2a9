"""The effective doses and potency ratios of the fit on show, and the calls that repeat them."""

from typing import Any

import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.export.presentation import Presentation
from nlwidgets.inference.potency import PERCENTS, compared_groups
from nlwidgets.library.effective_doses import dosing_of
from nlwidgets.workbench import doses
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.results import Fitted


def applies(bench: Workbench) -> bool:
    """To the fit on show, or until there is one to the model in hand."""
    shown, state = bench.results.shown, bench.state
    return dosing_of(shown.fit.curve if shown else curve_of(state.draft, state.x)) is not None


def column_of(fitted: Fitted) -> str:
    return fitted.fit.curve.variables[0]


def unit(bench: Workbench, fitted: Fitted) -> str | None:
    dose = doses.of_column(bench.state, bench.source, column_of(fitted), fitted.candidate)
    return dose.unit if dose else None


def reference(bench: Workbench, fitted: Fitted) -> str | None:
    """None if the groups have one EC50 between them."""
    groups, chosen = compared_groups(fitted.fit.solution.problem), bench.state.potency.reference
    return chosen if chosen in groups else next(iter(groups), None)


def keywords(bench: Workbench, fitted: Fitted) -> dict[str, Any] | None:
    """As `Presentation.potency` takes them."""
    if dosing_of(fitted.fit.curve) is None:
        return None
    chosen, asked = bench.state.potency, dict[str, Any]()
    if chosen.percents != PERCENTS:
        asked["percent"] = [int(one) if one.is_integer() else one for one in chosen.percents]
    if (named := unit(bench, fitted)) or column_of(fitted) in chosen.units:
        asked["unit"] = named or ""
    against = reference(bench, fitted)
    return asked if against is None else {**asked, "reference": against}


def table(bench: Workbench, fitted: Fitted, method: str) -> pd.DataFrame | None:
    shown = Presentation(bench.state.view.level, potency=keywords(bench, fitted))
    asked = shown.potencies()[method]

    def work(fit: Fit) -> pd.DataFrame:
        found: pd.DataFrame = getattr(fit, method)(**asked)
        return found

    return bench.results.of(fitted, "Finding potencies", work, method, repr(asked))
