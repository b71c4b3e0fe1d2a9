"""Text that a field holds and that was not accepted. It stays there, marked, and Fit waits."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

Message = Mapping[str, Any]
#: From a field's message, the setting that the field shows.
_Setting = Callable[[State, Source, Message], object]


def _value(state: State, source: Source, message: Message) -> object:
    name, start = message.get("name"), {}
    with suppress(InputError):
        start = source.start(state)
    every = {**start, **state.draft.fixed}
    return state.view.group, {n: value for n, value in every.items() if bare(n) == name}


def _bound(state: State, source: Source, message: Message) -> object:
    name = str(message.get("name"))
    ends = state.draft.bounds.get(name, (None, None))
    return name in state.draft.fixed, ends[message.get("side") == "upper"]


def _errors(state: State, source: Source, message: Message) -> object:
    errors = state.draft.errors
    return errors.family, errors.weights, errors.sd_x, errors.trials, errors.trial_count


def _power(state: State, source: Source, message: Message) -> object:
    return state.draft.errors.variance, state.draft.errors.power


#: The messages that fields send, each with the entries that tell them from a menu's.
_FIELDS: list[tuple[Message, _Setting]] = [
    ({"do": "type_value"}, _value),
    ({"do": "bound"}, _bound),
    ({"do": "tie"}, lambda *_: None),
    ({"do": "type_range"}, lambda state, *_: state.excluded),
    ({"do": "name_series"}, lambda state, *_: state.y_columns),
    ({"do": "name_y"}, lambda state, *_: state.y_columns),
    ({"do": "hold"}, lambda state, *_: state.view.held),
    ({"do": "set_title"}, lambda state, *_: state.figure),
    ({"do": "set_percents"}, lambda state, *_: state.potency.percents),
    ({"do": "rename"}, lambda state, *_: [one.name for one in state.candidates]),
    ({"do": "set_model", "typed": True}, lambda *_: None),
    ({"do": "set_errors", "field": "weights"}, _errors),
    ({"do": "set_errors", "field": "sd_x"}, _errors),
    ({"do": "set_detection_limit"}, lambda state, *_: state.detection_limit),
    ({"do": "set_errors", "field": "trial_count"}, _errors),
    ({"do": "set_errors", "field": "power"}, _power),
    (
        {"do": "set_view", "field": "group"},
        lambda state, *_: (state.draft.groups, state.view.group),
    ),
    ({"do": "enter"}, lambda *_: None),
]


@dataclass(frozen=True)
class Refusal:
    message: Message
    reason: str
    #: What the field showed before. Once that changes, the refused text has been overtaken.
    setting: object

    @property
    def text(self) -> str:
        return str(self.message["value"])


def _field_of(message: Message) -> str:
    return json.dumps(
        {k: v for k, v in message.items() if k != "value"}, sort_keys=True, default=str
    )


def _setting(state: State, source: Source, message: Message) -> object:
    """None if no field sends this message."""
    for entries, setting in _FIELDS:
        if all(message.get(key) == value for key, value in entries.items()):
            return state.x, state.y, state.draft.model, setting(state, source, message)
    return None


class Refusals:
    def __init__(self) -> None:
        self._by_field: dict[str, Refusal] = {}

    def __iter__(self) -> Iterator[Refusal]:
        return iter(self._by_field.values())

    def of(self, message: Message) -> Refusal | None:
        return self._by_field.get(_field_of(message))

    def add(self, message: Message, reason: str, state: State, source: Source) -> None:
        if isinstance(message.get("value"), str) and (shown := _setting(state, source, message)):
            self._by_field[_field_of(message)] = Refusal(message, reason, shown)

    def drop(self, message: Message) -> None:
        self._by_field.pop(_field_of(message), None)

    def drop_overtaken(self, state: State, source: Source) -> None:
        for refusal in list(self):
            if _setting(state, source, refusal.message) != refusal.setting:
                self.drop(refusal.message)

    def clear(self) -> None:
        self._by_field.clear()

    def advice(self) -> str | None:
        """Why nothing can be fitted for now. A name or a title has no bearing on a fit."""
        waiting = (one for one in self if one.message["do"] not in ("rename", "set_title"))
        ending = "Correct the marked field, or discard it, to go on."
        return next((f"{first.reason} {ending}" for first in waiting), None)

    def require_none(self) -> None:
        if advice := self.advice():
            raise InputError(advice)
