"""The Figure tab: the chart as it will be printed, its titles, and buttons that save it."""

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
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.exporting import FIGURE_KINDS, figure_preview
from nlwidgets.workbench.figure import y_names

_SIZES = {None: "usual", "column": "a column, 85 mm", "page": "a page, 175 mm"}
_SWITCHES = {"legend": "legend", "residuals": "strip of residuals", "estimates": "estimates"}


def _title(bench: Workbench, label: str, axis: str | None) -> Html:
    figure, sends = bench.state.figure, edit("set_title", axis=axis)
    text = figure.title if axis is None else figure.titles.get(axis, "")
    box = setting_field(bench, label, text, sends, placeholder=axis or "none")
    return join(tag("label.titled", tag("span", label), box), complaints(bench, sends))


def _choices(bench: Workbench) -> Html:
    figure, sends = bench.state.figure, edit("set_figure", field="size")
    size = tag(
        "label.titled", tag("span", "Width"), menu("Width", options(_SIZES, figure.size), sends)
    )
    if bench.state.is_overview:
        return size
    names = y_names(bench)
    return join(
        _title(bench, "Title of x", bench.state.x),
        (_title(bench, f"Title of {n if len(names) > 1 else 'y'}", n) for n in names),
        _title(bench, "Heading", None),
        note("Mathematics goes between dollar signs, as in ", tag("code", r"CO$_2$ ($\mu$M)"), "."),
        size,
        tag(
            "div.line",
            (
                checkbox(label, getattr(figure, name), edit("set_figure", field=name))
                for name, label in _SWITCHES.items()
            ),
        ),
    )


def _preview(bench: Workbench) -> Html:
    if (still := figure_preview(bench)) is None:
        return tag("div.proof", note("Drawing the figure…"))
    image, box = tag("image", href=still.source, width="100%"), f"0 0 {still.width} {still.height}"
    described = {"role": "img", "aria_label": "The figure as it will be saved"}
    return tag("div.proof", tag("svg", image, viewBox=box, width=still.width, **described))


def _actions() -> Html:
    return tag(
        "div.line",
        (button(f"Save {kind.upper()}", edit("save_figure", kind=kind)) for kind in FIGURE_KINDS),
        copy_button("Copy figure", edit("copy_figure"), mime="image/png"),
    )


def figure_tab(bench: Workbench) -> Html:
    can_save = bench.shows("export") and bool(bench.results.shown or bench.results.overview)
    choices = tag("div.figure-choices", _choices(bench), can_save and _actions())
    return tag("div.figure-tab", choices, guarded(_preview, bench))
