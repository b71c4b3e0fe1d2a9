"""The edits by name. Their annotations are what a message's arguments are checked against."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from nlwidgets.workbench.state import State, Tab

#: The parts of the page that can be hidden. Their edits are then refused too.
Control = Literal[
    "columns",
    "grouping",
    "model",
    "suggest",
    "handles",
    "guess",
    "sketch",
    "fix",
    "fit",
    "export",
    "exclude",
    "options",
    "verdict",
    Tab,
]
Change = TypeVar("Change", bound=Callable[..., State])


class Edit(NamedTuple):
    change: Callable[..., State]
    control: Control | None
    #: Whether Undo stops at it. Going from one curve of a plate to another is no step.
    is_a_step: bool


EDITS: dict[str, Edit] = {}


def edit(control: Control | None, is_a_step: bool = True) -> Callable[[Change], Change]:
    def register(change: Change) -> Change:
        EDITS[change.__name__] = Edit(change, control, is_a_step)
        return change

    return register
