"""The menu for y, and below the top line the choice of several y columns."""

from nlwidgets.errors import counted, prose
from nlwidgets.widget.markup import Html, button, checkbox, edit, join, menu, options, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.columns import are_apart, arrangement, arrangements, choosable

_WAYS = {"replicates": "replicates of one curve", "each": "a curve each"}
_MOST_NAMED = 4


def y_menu(bench: Workbench) -> Html:
    state, is_open = bench.state, bench.desk.choosing_y
    names = dict.fromkeys(bench.source.root.number_names)
    choices: dict[str | None, str] = {name: name for name in names}
    if not state.y_columns:
        choices[state.y] = state.y
        choices |= {None: "several columns…"} if len(choosable(state, bench.source)) > 1 else {}
        return menu("y column", options(choices, state.y), edit("choose_y"))
    choices = {None: counted(len(state.y_columns), "column"), **choices}
    toggle = edit("desk", field="choosing_y", value=not is_open)
    return join(
        menu("y column", options(choices, None), edit("choose_y")),
        button("Done" if is_open else "Choose…", toggle, aria_expanded=str(is_open).lower()),
    )


def _ways(bench: Workbench) -> Html:
    texts: dict[str | None, str] = {}
    for way, columns in arrangements([name for name, _ in bench.state.y_columns]).items():
        series = list(dict.fromkeys(one for _, one in columns))
        named = prose(series) if len(series) <= _MOST_NAMED else f"{len(series)} compounds"
        other = f"replicates of {named}" if way == "headers" else f"replicates in sets of {way}"
        texts[way] = _WAYS.get(way, other)
    if (chosen := arrangement(bench.state)) is None:
        texts[None] = "as named below"
    return menu("What the columns are", options(texts, chosen), edit("arrange_y"))


def y_columns(bench: Workbench) -> Html:
    state, chosen = bench.state, dict(bench.state.y_columns)
    if not (chosen and bench.desk.choosing_y and bench.shows("columns")):
        return join()
    names, apart, cells = choosable(state, bench.source), are_apart(state), []
    for name in names:
        box = checkbox(name, name in chosen, edit("tick_y", columns=[name]))
        sends = edit("name_series", column=name)
        is_named = apart and name in chosen
        series = is_named and setting_field(bench, f"Series of {name}", chosen[name], sends)
        cells.append(tag("div.y-column", box, series))
    everything = edit("tick_y", columns=names, value=True)
    return tag(
        "div.y-columns",
        tag(
            "div.line",
            "The columns are",
            _ways(bench),
            "and hold",
            setting_field(bench, "Name of the values", state.y, edit("name_y")),
            len(chosen) < len(names) and button("Tick all", everything),
            apart and tag("span.soft", "Columns with one name below them are replicates."),
        ),
        complaints(bench, edit("name_y"), *(edit("name_series", column=name) for name in chosen)),
        tag("div.y-list", cells),
    )
