"""One state with its history, the results that follow from it, and the messages that change it."""

import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

from nlwidgets.errors import InputError
from nlwidgets.workbench.checked import checked, with_field
from nlwidgets.workbench.edits import EDITS, apply
from nlwidgets.workbench.edits.registry import Control
from nlwidgets.workbench.jobs import Jobs, Progress
from nlwidgets.workbench.opening import on_new_data
from nlwidgets.workbench.results import Fitted, Results, fitting
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Desk, State

MOST_UNDOS = 200
_ACTION_CONTROLS = {"copy": "export", "report": "export"}
GUESSED = (
    "Guessed from the data: many trial values were scored, with the linear parameters solved "
    "exactly, and the best was refined."
)


@dataclass(frozen=True)
class Notice:
    """What the last action has to say. It goes with the next one."""

    text: str
    tone: str = "plain"
    #: A traceback, if the fault is ours.
    details: str = ""


def notice_of(error: Exception) -> Notice:
    if isinstance(error, InputError):
        return Notice(str(error), "error")
    text = (
        f"Something went wrong in nlwidgets ({type(error).__name__}: {error}). Your work is kept."
    )
    return Notice(text, "error", "".join(traceback.format_exception(error)))


class Workbench:
    """Views draw it in `on_change`, and change it only through `edit` and `receive`."""

    def __init__(self, source: Source, state: State) -> None:
        self.source, self.state = source, state
        self.desk = Desk()
        self.notice: Notice | None = None
        #: Controls that are not shown, and whose messages are refused.
        self.hidden: frozenset[Control] = frozenset()
        #: Returns the reason why Fit is locked, or None.
        self.fit_lock: Callable[[Workbench], str | None] = lambda _: None
        #: Messages that are not edits, by name. Each gets the message's other entries.
        self.actions: dict[str, Callable[[Mapping[str, Any]], None]] = {
            "undo": lambda _: self.undo(),
            "redo": lambda _: self.redo(),
            "cancel": lambda _: self.cancel(),
            "suggest": lambda _: self.suggest(),
            "dismiss": lambda _: None,
            "desk": lambda given: self.arrange(given.get("field"), given.get("value")),
        }
        self.on_change: Callable[[], None] = lambda: None
        self.on_progress: Callable[[Progress | None], None] = lambda _: None
        self.jobs = Jobs(self.refresh, lambda progress: self.on_progress(progress))
        self.results = Results(self.jobs, source, state)
        self._past: deque[tuple[Source, State]] = deque(maxlen=MOST_UNDOS)
        self._future: list[tuple[Source, State]] = []
        self._lock = RLock()
        self._depth = 0

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Views are redrawn once, when the outermost of these blocks ends."""
        try:
            with self._lock:
                self._depth += 1
                try:
                    yield
                finally:
                    try:
                        self._redraw()
                    finally:
                        self._depth -= 1
        finally:
            if not self._depth:
                self.jobs.run()

    def _redraw(self) -> None:
        drawn = None
        # An observer of the widget's traits may itself make an edit.
        while self._depth == 1 and drawn is not self.state:
            drawn = self.state
            with self.jobs.census():
                self.results = Results(self.jobs, self.source, self.state, self.results)
                self.on_change()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """As `changing`, for callers in Python: a refusal is raised, and shown in the page too."""
        with self.changing():
            try:
                yield
            except InputError as error:
                self.notice = notice_of(error)
                raise

    def refresh(self) -> None:
        with self.changing():
            pass

    def go_to(self, state: State, source: Source | None = None) -> None:
        """Make this the next step of the history."""
        with self.changing():
            self.notice = None
            if state != self.state or source is not None:
                self._past.append((self.source, self.state))
                self._future.clear()
                self._arrive(source or self.source, state)

    def _arrive(self, source: Source, state: State) -> None:
        if state.draft.model != self.state.draft.model:
            self.desk = replace(self.desk, formula=None, bounds=None)
        if self.desk.tab is None and len(state.candidates) > 1:
            self.desk = replace(self.desk, tab="compare")
        self.source, self.state = source, state

    def edit(self, name: str, refit: bool = False, /, **given: Any) -> None:
        """Apply an edit, and with `refit` press Fit too, as one step. A refusal is also shown."""
        with self.reporting():
            state = apply(self.state, self.source, name, given)
            state = apply(state, self.source, "fit", {}) if refit else state
            if (refit or name in ("fit", "add")) and (reason := self.fit_lock(self)):
                raise InputError(reason)
            self.go_to(state)
            if refit or name in ("fit", "add"):
                self.jobs.resume()
            self.desk = replace(self.desk, sketching=False)
            if name == "set_model":
                self.desk = replace(self.desk, formula=None)
            if name == "guess":
                self.notice = Notice(GUESSED)

    def replace_data(self, data: Any) -> None:
        source = Source(data)
        with self.changing():
            self.go_to(on_new_data(self.state, self.source, source), source)

    def arrange(self, field: Any, value: Any) -> None:
        """Open a tab, or take what is being typed."""
        with self.changing():
            self.desk = with_field(self.desk, checked(str, field, "field"), value)
            self._resume_questions()

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    def undo(self) -> None:
        with self.changing():
            if self._past:
                self._future.append((self.source, self.state))
                self._arrive(*self._past.pop())

    def redo(self) -> None:
        with self.changing():
            if self._future:
                self._past.append((self.source, self.state))
                self._arrive(*self._future.pop())

    def cancel(self) -> None:
        with self.changing():
            self.jobs.cancel()
            self.desk = replace(self.desk, suggest=False, bootstrap=False)

    def fits(self) -> list[Fitted]:
        """Those of the candidates that can be fitted, computed now if need be."""
        found = []
        for candidate in self.state.candidates:
            with suppress(InputError):
                found.append(self.jobs.now(*fitting(self.source, self.state, candidate)))
        return found

    def chosen_fit(self) -> Fitted:
        """That of the selected candidate, computed now if need be."""
        if self.state.chosen is None:
            raise InputError("Nothing has been fitted yet. Press Fit first.")
        return self.jobs.now(*fitting(self.source, self.state, self.state.chosen))

    def suggest(self) -> None:
        self.desk = replace(self.desk, tab="models", suggest=True)
        self._resume_questions()

    def _resume_questions(self) -> None:
        """A cancelled fit stays so until Fit is pressed."""
        self.jobs.resume(
            but=[fitting(self.source, self.state, c)[0] for c in self.state.candidates]
        )

    def close(self) -> None:
        """Stop the work, and let go of the views, the history and the results."""
        with self._lock:
            self.on_change, self.on_progress = lambda: None, lambda _: None
            self.jobs.close()
            self._past.clear()
            self._future.clear()

    def shows(self, control: Control | None) -> bool:
        return control not in self.hidden

    def allows(self, message: Mapping[str, Any]) -> bool:
        """Whether the controls that a message belongs to are shown."""
        name = message["do"]
        needed = [EDITS[name].control if name in EDITS else _ACTION_CONTROLS.get(name, name)]
        needed += ["fit"] if message.get("refit") else []
        needed += [str(message.get("value"))] if message.get("field") == "tab" else []
        return self.hidden.isdisjoint(needed)

    def _obey(self, message: object) -> None:
        if not isinstance(message, Mapping) or not all(isinstance(key, str) for key in message):
            raise InputError("The page sent a message that cannot be read.")
        given = dict(message)
        name = checked(str, given.pop("do", None), "do")
        refit = checked(bool, given.pop("refit", False), "refit")
        if not self.allows(message):
            raise InputError("That control is not available here.")
        if name in self.actions:
            return self.actions[name](given)
        if name == "set_model" and given.pop("typed", False):
            # The text stays in the box if it is refused.
            self.arrange("formula", given.get("value"))
        self.edit(name, refit, **given)

    def receive(self, message: object) -> None:
        """Act on a message from the page. Whatever goes wrong is shown, and changes nothing."""
        with self.changing():
            self.notice = None
            try:
                self._obey(message)
            except Exception as error:
                self.notice = notice_of(error)
