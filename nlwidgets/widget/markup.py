"""HTML that is escaped by construction: any `str` is text, and only `Html` is markup."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from html import escape, unescape
from typing import Any

import pandas as pd

from nlwidgets.export.spreadsheet import rows_of
from nlwidgets.widget.sheets import offered
from nlwidgets.workbench.wording import for_the_page

_VOID = frozenset({"input", "img"})


class Html(str):
    """Markup that we made."""

    __slots__ = ()


def join(*children: Any) -> Html:
    """Children may be nested in lists; None and False are left out."""
    parts: list[str] = []
    for child in children:
        if isinstance(child, str):
            parts.append(child if isinstance(child, Html) else escape(child))
        elif isinstance(child, Iterable):
            parts.append(join(*child))
        elif child is not None and child is not False:
            parts.append(escape(str(child)))
    return Html("".join(parts))


def tag(selector: str, *children: Any, **attributes: Any) -> Html:
    """`tag("p.note", ...)` is a `<p class="nl-note">`. Underscores in attributes become hyphens."""
    name, *classes = selector.split(".")
    attributes["class"] = " ".join(f"nl-{kind}" for kind in classes if kind) or None
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    ending = "" if name in _VOID else f"{join(*children)}</{name}>"
    return Html(f"<{name}{written}>{ending}")


def advice(message: str) -> Html:
    """As `prose`, for a message of our own that may have been written for code."""
    return prose(for_the_page(message))


def prose(message: str) -> Html:
    """A message, with its `names` set as code."""
    pieces = message.split("`")
    if len(pieces) % 2 == 0:
        return join(message)
    return join(tag("code", piece) if odd % 2 else piece for odd, piece in enumerate(pieces))


Edit = Mapping[str, Any]


def edit(do: str, **arguments: Any) -> Edit:
    """The message that a control sends. A field or a menu adds its `value`."""
    return {"do": do, **arguments}


def button(label: Any, sends: Edit, kind: str = "button", **attributes: Any) -> Html:
    return tag(f"button.{kind}", label, type="button", data_send=json.dumps(sends), **attributes)


def copy_button(
    label: Any, sends: Edit, kind: str = "button", mime: str = "text/plain", **attributes: Any
) -> Html:
    """One whose answer, `Screen.reply("copy", ...)`, goes to the clipboard. Images are base 64."""
    return button(label, sends, kind, data_copies=mime, **attributes)


def checkbox(label: Any, on: bool, sends: Edit, **attributes: Any) -> Html:
    title = attributes.pop("title", None)
    box = tag("input", type="checkbox", checked=on, data_send=json.dumps(sends), **attributes)
    return tag("label.check", box, label, title=title)


def field(label: str, text: str, sends: Edit, kind: str = "field", **attributes: Any) -> Html:
    """A line of text, sent on Enter or on leaving; with `data_live`, also while typing."""
    attributes = {"type": "text", "spellcheck": "false", "autocomplete": "off", **attributes}
    return tag(
        f"input.{kind}", value=text, aria_label=label, data_send=json.dumps(sends), **attributes
    )


def lines_field(label: str, text: str, sends: Edit, kind: str, **attributes: Any) -> Html:
    """As `field`, but it grows, and Shift+Enter begins another line."""
    attributes |= {"rows": text.count("\n") + 1, "spellcheck": "false", "autocomplete": "off"}
    # HTML drops a newline that comes first, and JupyterLab would take Shift+Enter for itself.
    attributes |= {"data_lm_suppress_shortcuts": "true", "data_send": json.dumps(sends)}
    return tag(f"textarea.{kind}", f"\n{text}", aria_label=label, **attributes)


def options(
    choices: Mapping[Any, str], chosen: Any, refusals: Mapping[Any, str | None] | None = None
) -> Html:
    """A choice that has a refusal is disabled, and says why."""
    written = []
    for value, text in choices.items():
        reason = None if value == chosen else (refusals or {}).get(value)
        shown = f"{text} ({reason.replace('`', '')})" if reason else text
        state = {"selected": value == chosen, "disabled": bool(reason)}
        written.append(tag("option", shown, value=json.dumps(value), **state))
    return join(written)


def menu(label: str, items: Html, sends: Edit, kind: str = "menu", **attributes: Any) -> Html:
    return tag(f"select.{kind}", items, aria_label=label, data_send=json.dumps(sends), **attributes)


def note(*children: Any) -> Html:
    return tag("p.note", *children)


def section(title: str, *children: Any) -> Html:
    return tag("section.section", tag("h4", title), *children)


def _cells_in(markup: str) -> Iterator[list[str]]:
    for row in re.findall(r"<tr\b.*?</tr>", markup, re.DOTALL):
        cells = re.findall(r"<t[dh]\b.*?</t[dh]>", row, re.DOTALL)
        yield [unescape(re.sub(r"<[^>]*>", "", cell)) for cell in cells]


def with_sheet(shown: Html, data: pd.DataFrame | None = None, name: str = "table") -> Html:
    """With buttons that export the `data`, or else the cells as they are shown."""
    rows = partial(_cells_in, shown) if data is None else partial(rows_of, data)
    if (key := offered(name + shown, rows)) is None:
        return shown
    copy = copy_button(f"Copy {name}", edit("sheet", key=key, name=name), "link")
    save = button("Save as CSV", edit("sheet", key=key, name=name, is_file=True), "link")
    return join(shown, tag("div.line.sheet", copy, save))


def table(
    header: Iterable[Any],
    rows: Iterable[Iterable[Any]],
    kind: str = "",
    data: pd.DataFrame | None = None,
    name: str | None = "table",
) -> Html:
    """`data` and `name` are as for `with_sheet`. A table with no name is not exported."""
    head = tag("thead", tag("tr", (tag("th", cell, scope="col") for cell in header)))
    body = (
        row if isinstance(row, Html) else tag("tr", (tag("td", c) for c in row)) for row in rows
    )
    shown = tag("div.scroll", tag(f"table.table.{kind}", head, tag("tbody", body)))
    return with_sheet(shown, data, name) if name else shown
