"""The tabs. Only the open one is drawn, so the others cost nothing."""

from collections.abc import Callable

import numpy as np

from nlwidgets.widget.markup import Html, button, edit, join, tag
from nlwidgets.widget.panels.code import code_tab
from nlwidgets.widget.panels.compare import compare_tab
from nlwidgets.widget.panels.figure import figure_tab
from nlwidgets.widget.panels.groups import groups_tab
from nlwidgets.widget.panels.models import models_tab
from nlwidgets.widget.panels.peaks import peaks_tab
from nlwidgets.widget.panels.potency import potency_tab
from nlwidgets.widget.panels.predict import predict_tab
from nlwidgets.widget.panels.residuals import residuals_tab
from nlwidgets.widget.panels.start import start_tab
from nlwidgets.widget.panels.summary import summary_tab
from nlwidgets.widget.panels.unknowns import unknowns_tab
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import potency, unknowns
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.peak_layout import layout_of
from nlwidgets.workbench.state import Tab

TABS: dict[Tab, tuple[str, Callable[[Workbench], Html]]] = {
    "models": ("Models", models_tab),
    "start": ("Start", start_tab),
    "groups": ("Groups and errors", groups_tab),
    "summary": ("Summary", summary_tab),
    "residuals": ("Residuals", residuals_tab),
    "compare": ("Compare", compare_tab),
    "predict": ("Predict", predict_tab),
    "potency": ("Potency", potency_tab),
    "unknowns": ("Unknowns", unknowns_tab),
    "peaks": ("Peaks", peaks_tab),
    "figure": ("Figure", figure_tab),
    "code": ("Code", code_tab),
}
#: Distinct values of x.
_FEWEST_IN_A_SPECTRUM = 25


def _may_have_peaks(bench: Workbench) -> bool:
    state, points = bench.state, bench.source.points(bench.state)
    layout = layout_of(state.draft, state.x)
    places = len(np.unique(points.variables[state.x][points.sample]))
    return places >= _FEWEST_IN_A_SPECTRUM or bool(layout and layout.peaks)


def _is_of_use(name: Tab, bench: Workbench) -> bool:
    """A special tab waits until it has something to offer, which keeps the first screen simple."""
    is_open = name == bench.desk.tab
    is_due = is_open or bool(bench.state.candidates)
    match name:
        case "unknowns":
            return is_due and len(unknowns.rows_of(bench.state, bench.source)) > 0
        case "potency":
            return is_due and potency.applies(bench)
        case "figure":
            return is_due
        case "peaks":
            return is_open or _may_have_peaks(bench)
    return True


def tabs(bench: Workbench) -> Html:
    shown = [name for name in TABS if bench.shows(name) and _is_of_use(name, bench)]
    opened = bench.desk.tab if bench.desk.tab in shown else None
    headings = [
        button(
            TABS[name][0],
            edit("desk", field="tab", value=name),
            "tab",
            role="tab",
            aria_selected=str(name == opened).lower(),
        )
        for name in shown
    ]
    stale = ".stale" if bench.results.is_stale else ""
    body = opened and tag(
        f"div.tab-body{stale}",
        guarded(TABS[opened][1], bench),
        role="tabpanel",
        aria_label=TABS[opened][0],
    )
    row = tag("div.tab-list", headings, role="tablist", style=f"--nl-tabs:{len(shown)}")
    return join(bool(shown) and row, body)
