"""The top line: the columns, and the main actions."""

from collections.abc import Iterable

import numpy as np

from nlwidgets.errors import counted
from nlwidgets.widget.markup import Html, button, copy_button, edit, join, menu, options, tag
from nlwidgets.widget.panels.plate_bar import plate_bar
from nlwidgets.widget.panels.y_columns import y_columns, y_menu
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.registry import Control
from nlwidgets.workbench.edits.scatter import label_columns
from nlwidgets.workbench.exporting import inserts_a_cell


def column_options(names: Iterable[str], chosen: str | None, none: str | None = None) -> Html:
    """The chosen column is always offered, even if it is an unusual one for its place."""
    choices = {name: name for name in (*names, chosen) if name is not None}
    return options(choices if none is None else {None: none, **choices}, chosen)


def _grouping(bench: Workbench) -> list[Html]:
    """One fit has a curve "by" group. "For each" fits the groups apart."""
    state, columns = bench.state, label_columns(bench.state, bench.source)
    way = tag("span", "by")
    if bench.shows("columns") and (columns or state.each or state.draft.groups):
        ways = options({False: "by", True: "for each"}, bool(state.each))
        way = menu("Together or apart", ways, edit("fit_apart"))
    if state.each:
        return [way, menu("Group column", column_options(columns, state.each[0]), edit("set_each"))]
    groups = column_options(columns, next(iter(state.draft.groups), None), "no groups")
    return [way, menu("Group column", groups, edit("set_group"))]


def _columns(bench: Workbench) -> Html:
    state, source = bench.state, bench.source
    y, x = tag("b", state.y), tag("b", state.x)
    if bench.shows("columns"):
        names = (name for name in source.number_names if name in source.root.table)
        y = y_menu(bench)
        x = menu("x column", column_options(names, state.x), edit("set_column", axis="x"))
    second = (*(state.each or state.draft.groups), None, None)[1]
    points = source.points(state)
    kept = points.positions[~points.excluded]
    used, others = np.count_nonzero(np.diff(kept, prepend=-1)), points.responses[1:]
    more = others[0] if len(others) == 1 else f"{len(others)} more"
    return tag(
        "div.line",
        [
            y,
            bool(others) and tag("span", "and ", tag("b", more)),
            tag("span", "against") if others else "against",
            x,
        ],
        bench.shows("grouping") and _grouping(bench),
        second and tag("span", f"× {second}"),
        tag(
            "span.soft.count",
            counted(int(used), "value" if state.y_columns else "row"),
            title=f"of {len(source.table):,} in the data",
        ),
    )


def _export_button(bench: Workbench) -> Html:
    sends, cell = edit("export"), "a cell that reproduces the chosen fit"
    if inserts_a_cell(bench):
        return button("Export cell", sends, title=f"Add {cell}")
    return copy_button("Copy cell", sends, title=f"Copy {cell}")


def _actions(bench: Workbench) -> Html:
    lock, sketching = bench.fit_lock(bench), bench.desk.sketching
    actions: dict[Control, Html] = {
        "sketch": button(
            "Sketch",
            edit("desk", field="sketching", value=not sketching),
            aria_pressed=str(sketching).lower(),
            title="Draw the curve freehand",
        ),
        "guess": button("Guess", edit("guess"), title="Put the curve near the data"),
        "fit": button("Fit", edit("fit"), "button.primary", disabled=bool(lock), title=lock),
        "export": _export_button(bench),
    }
    return tag(
        "div.line",
        button("↶", edit("undo"), aria_label="Undo", title="Undo", disabled=not bench.can_undo),
        button("↷", edit("redo"), aria_label="Redo", title="Redo", disabled=not bench.can_redo),
        (markup for control, markup in actions.items() if bench.shows(control)),
    )


def toolbar(bench: Workbench) -> Html:
    return join(_columns(bench), _actions(bench), y_columns(bench), plate_bar(bench))
