"""The axes' titles, and the other choices for a figure in print."""

from dataclasses import replace
from typing import Any

from nlwidgets.errors import InputError
from nlwidgets.workbench.checked import with_field
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

_LONGEST_TITLE = 200


def _checked_title(text: str) -> str:
    from nlwidgets.report.plot_options import own_label

    if len(text := " ".join(text.split())) > _LONGEST_TITLE:
        raise InputError(f"A title can have at most {_LONGEST_TITLE} characters.")
    own_label("title", text)
    return text


@edit("figure")
def set_title(state: State, source: Source, /, value: str, axis: str | None = None) -> State:
    """Of the axis with this name, or else of the whole figure. Empty is the default."""
    figure, text = state.figure, _checked_title(value)
    if axis is None:
        return replace(state, figure=replace(figure, title=text))
    titles = {name: title for name, title in {**figure.titles, axis: text}.items() if title}
    return replace(state, figure=replace(figure, titles=titles))


@edit("figure")
def set_figure(state: State, source: Source, /, field: str, value: Any) -> State:
    return replace(state, figure=with_field(state.figure, field, value))
