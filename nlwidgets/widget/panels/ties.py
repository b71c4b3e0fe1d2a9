"""In a parameter's row: the expression that it is tied to, and what that comes to."""

from nlwidgets.errors import InputError
from nlwidgets.widget.markup import Html, button, edit, join, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.tables import with_interval
from nlwidgets.workbench.answers import defined
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.typed_text import definition_text

_MOST_LISTED = 4


def is_being_tied(bench: Workbench, name: str) -> bool:
    return bench.desk.tie == name or bench.refusals.of(edit("tie", name=name)) is not None


def tie_link(bench: Workbench, name: str) -> Html | None:
    if not bench.shows("model"):
        return None
    is_open = is_being_tied(bench, name)
    return button(
        "tie",
        edit("desk", field="tie", value=None if is_open else name),
        "link.small" if is_open else "link.quiet.shy",
        title="Make it equal to an expression of other parameters or columns",
        aria_label=f"Tie {name}",
        aria_expanded=str(is_open).lower(),
    )


def untie_link(bench: Workbench, name: str) -> Html | None:
    sends = edit("tie", name=name, value="")
    link = button("untie", sends, "link.quiet.shy", aria_label=f"Untie {name}")
    return link if bench.shows("model") else None


def tie_field(bench: Workbench, name: str) -> Html:
    sends, text = edit("tie", name=name), definition_text(bench.state.draft.model, name)
    box = setting_field(
        bench,
        f"Expression for {name}",
        text,
        sends,
        "field.wide.mono",
        placeholder="an expression",
        disabled=not bench.shows("model"),
    )
    return join(tag("div.line.tied", "=", box), complaints(bench, sends))


def defined_estimates(bench: Workbench, fitted: Fitted, name: str) -> Html | None:
    if name not in fitted.fit.curve.quantities:
        return None
    try:
        found = defined(bench, fitted)
    except InputError:
        return tag("div.estimate", tag("span.soft", "not found"))
    if found is None:
        return tag("div.estimate", tag("span.soft", "…"))
    table, lines = found[name], []
    for label, row in table.iloc[:_MOST_LISTED].iterrows():
        estimate, interval = with_interval(row["estimate"], row["lower"], row["upper"])
        group = ",".join(map(str, label)) if isinstance(label, tuple) else label
        lines += [len(table) > 1 and tag("span.soft", group, title=group)]
        lines += [tag("b", estimate), tag("span.soft", interval)]
    rest = len(table) > _MOST_LISTED and tag("span.soft.rest", f"{_MOST_LISTED} of {len(table):,}.")
    return tag("div.estimate" + ".by-group" * (len(table) > 1), lines, rest)
