"""The Code tab: the cell that Export would make, as it stands."""

from nlwidgets.widget.markup import (
    Html,
    button,
    checkbox,
    copy_button,
    edit,
    join,
    menu,
    note,
    options,
    tag,
)
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.exporting import preview

_TARGETS = {
    "nlwidgets": "nlwidgets",
    "scipy": "plain SciPy",
    "r": "R",
    "widget": "this widget, as it stands",
}
_MOST_SHOWN = 20_000


def _preview(bench: Workbench) -> Html:
    if (code := preview(bench)) is None:
        return note("Writing the cell…")
    cut = len(code) > _MOST_SHOWN
    return join(
        tag("pre.code.result", code[:_MOST_SHOWN], tabindex=0, aria_label="The cell"),
        cut and note("This preview is cut short. The cell itself is whole."),
    )


def code_tab(bench: Workbench) -> Html:
    desk = bench.desk
    choices = tag(
        "div.line",
        "A cell for",
        menu("Target", options(_TARGETS, desk.target), edit("desk", field="target")),
        checkbox("embed the data", desk.embed_data, edit("desk", field="embed_data")),
    )
    actions = tag(
        "div.line",
        copy_button("Copy", edit("copy")),
        not bench.state.is_overview and button("Download report", edit("report")),
    )
    return join(
        tag("div.line.spread", choices, bench.shows("export") and actions), guarded(_preview, bench)
    )
