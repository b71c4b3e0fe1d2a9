"""The tabs. Only the open one is drawn, so the others cost nothing."""

from collections.abc import Callable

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


def tabs(bench: Workbench) -> Html:
    shown = [name for name in TABS if bench.shows(name)]
    if not len(unknowns.rows_of(bench.state, bench.source)):
        shown = [name for name in shown if name != "unknowns"]
    if not potency.applies(bench):
        shown = [name for name in shown if name != "potency"]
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
    return join(bool(shown) and tag("div.tab-list", headings, role="tablist"), body)
