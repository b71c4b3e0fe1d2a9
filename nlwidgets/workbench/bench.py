"""One state with its history, the results that follow from it, and the messages that change it."""

import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock, get_ident
from typing import Any

from nlwidgets.api.each_result import Fits
from nlwidgets.errors import InputError, UnreadableMessage
from nlwidgets.library.supervision import hushed
from nlwidgets.workbench.checked import checked, with_field
from nlwidgets.workbench.edits import EDITS, apply
from nlwidgets.workbench.edits.registry import Control
from nlwidgets.workbench.jobs import Jobs, Stopped
from nlwidgets.workbench.opening import on_new_data
from nlwidgets.workbench.plate_results import PlateResults
from nlwidgets.workbench.plate_rows import closed
from nlwidgets.workbench.refusals import Refusals
from nlwidgets.workbench.results import Fitted, Results, fit_key, fitted_as
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Desk, State

MOST_UNDOS = 200
_ACTION_CONTROLS = {"copy": "export", "report": "export", "find_peaks": "peaks"}
#: Of the controls, the overview of a plate has only these. The rest need one curve.
_IN_OVERVIEW = frozenset(
    ["columns", "grouping", "model", "handles", "fix", "fit", "export", "verdict"]
).union(["models", "groups", "summary", "figure", "code"])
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
        self.source, self.state = source.stacked_for(state), state
        self.desk = Desk()
        self.notice: Notice | None = None
        self.refusals = Refusals()
        #: Controls that are not shown, and whose messages are refused.
        self.hidden: frozenset[Control] = frozenset()
        #: Whether the page can put cells in the notebook.
        self.can_insert = True
        #: Returns the reason why Fit is locked, or None.
        self.fit_lock: Callable[[Workbench], str | None] = lambda _: None
        #: Messages that are not edits, by name. Each gets the message's other entries.
        self.actions: dict[str, Callable[[Mapping[str, Any]], object]] = {
            "undo": lambda _: self.undo(),
            "redo": lambda _: self.redo(),
            "cancel": lambda _: self.cancel(),
            "resume": lambda _: self.jobs.resume(),
            "discard": lambda _: self.discard(),
            "suggest": lambda _: self.suggest(),
            "dismiss": lambda _: None,
            "desk": lambda given: self.arrange(given.get("field"), given.get("value")),
        }
        self.on_change: Callable[[], None] = lambda: None
        self.jobs = Jobs(self.refresh)
        source.root.jobs = self.jobs
        self.results = Results(self.jobs, self.source, state)
        self._past: deque[tuple[Source, State]] = deque(maxlen=MOST_UNDOS)
        self._future: list[tuple[Source, State]] = []
        self._lock = RLock()
        self._depth = 0
        self._changer: int | None = None

    @property
    def is_changing_here(self) -> bool:
        """Whether this thread is inside `changing`, as an observer of the widget's traits is."""
        return self._depth > 0 and self._changer == get_ident()

    @property
    def whole_state(self) -> State:
        """The state as it speaks of `source.whole`, whichever group of a plate is open."""
        return closed(self.state, self.source)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Views are redrawn once, when the outermost of these blocks ends."""
        try:
            with self._lock, hushed():
                self._depth, self._changer = self._depth + 1, get_ident()
                try:
                    yield
                finally:
                    try:
                        self.redraw()
                    finally:
                        self._depth -= 1
        finally:
            if not self._depth:
                self.jobs.run()

    def redraw(self) -> None:
        """Inside the outermost `changing`, for a caller that is about to wait."""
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

    def amend(self, state: State) -> None:
        """Put this in the place of the present step, as what it led to."""
        with self.changing():
            self._arrive(self.source, state)

    def _arrive(self, source: Source, state: State) -> None:
        if state.draft.model != self.state.draft.model:
            self.desk = replace(self.desk, formula=None, bounds=None, tie=None, peak=None)
        if self.desk.tab is None and len(state.candidates) > 1:
            self.desk = replace(self.desk, tab="compare")
        if state.y_columns and not self.state.y_columns:
            self.desk = replace(self.desk, choosing_y=True)
        self.source, self.state = source.stacked_for(state), state
        self.refusals.drop_overtaken(state, self.source)

    def edit(self, name: str, refit: bool = False, /, **given: Any) -> None:
        """Apply an edit, and with `refit` press Fit too, as one step. A refusal is also shown."""
        with self.reporting():
            if fits := refit or name in ("fit", "add"):
                self.refusals.require_none()
            state = apply(self.state, self.source, name, given)
            state = apply(state, self.source, "fit", {}) if refit else state
            if fits and (reason := self.fit_lock(self)):
                raise InputError(reason)
            (self.go_to if EDITS[name].is_a_step else self.amend)(state)
            if fits:
                self.jobs.resume()
            self.desk = replace(self.desk, sketching=False)
            if name == "set_model":
                self.desk = replace(self.desk, formula=None)
            if name == "set_peak_shape":
                self.desk = replace(self.desk, peak=given.get("peak"))
            if name == "guess":
                self._resume_questions()
                self.notice = Notice(GUESSED)

    def replace_data(self, data: Any) -> None:
        source = Source(data)
        source.given, source.jobs = self.source.given, self.jobs
        with self.changing():
            state = on_new_data(self.whole_state, self.source.whole, source)
            self.go_to(state, source)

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
            self.discard()
            if self._past:
                self._future.append((self.source, self.state))
                self._arrive(*self._past.pop())

    def redo(self) -> None:
        with self.changing():
            self.discard()
            if self._future:
                self._past.append((self.source, self.state))
                self._arrive(*self._future.pop())

    def discard(self) -> None:
        """Put the fields back to the settings that hold."""
        self.refusals.clear()
        self.desk, self.notice = replace(self.desk, formula=None), None

    def cancel(self) -> None:
        with self.changing():
            self.jobs.cancel()
            self.desk = replace(self.desk, suggest=False, bootstrap=False)

    def fits(self) -> tuple[Fitted, ...]:
        """Those of the candidates that can be fitted, computed now if need be."""
        found = []
        if self.state.each:
            with suppress(InputError):
                self.plate_fits()
        for candidate in self.state.charted:
            with suppress(InputError):
                found.append(fitted_as(self.jobs, self.source, self.state, candidate, wait=True))
        return tuple(filter(None, found))

    def plate_fits(self) -> Fits:
        """Those of the selected candidate in every group, computed now if need be."""
        return PlateResults(self.jobs, self.source, self.state, self.results.plate).wait()

    def chosen_fit(self) -> Fitted:
        """That of the selected candidate, computed now if need be."""
        if self.state.chosen is None or self.state.is_overview:
            raise InputError(self.why_no_fit())
        fitted = fitted_as(self.jobs, self.source, self.state, self.state.chosen, wait=True)
        assert fitted is not None
        return fitted

    def why_no_fit(self) -> str:
        """For a part of the page that needs the selected fit, and has none."""
        name, others = self.state.selected, self.results.fits
        if self.state.is_overview and name is not None:
            return "That needs the fit of one curve. Open one first."
        if name is None and not self.state.candidates:
            return "Nothing is fitted yet. Press Fit."
        if name is None:
            return "No fit is selected. Press Fit, or select one in the Compare tab."
        if (failure := self.results.failures.get(name)) is None:
            return "Fitting…"
        cause = f"`{name}` could not be fitted."
        cause = f"Fitting `{name}` was cancelled." if isinstance(failure, Stopped) else cause
        return cause + " Other fits can be selected in the Compare tab." * bool(others)

    def suggest(self) -> None:
        self.desk = replace(self.desk, tab="models", suggest=True)
        self._resume_questions()

    def _resume_questions(self) -> None:
        """A cancelled fit stays so until Fit is pressed."""
        fits = [fit_key(self.source, self.state, c) for c in self.state.candidates]
        self.jobs.resume(but=[*fits, self.results.plate and self.results.plate.key])

    def close(self) -> None:
        """Stop the work, and let go of the views, the history and the results."""
        with self._lock:
            self.on_change = lambda: None
            self.jobs.close()
            self._past.clear()
            self._future.clear()

    def shows(self, control: Control | None) -> bool:
        needs_a_curve = self.state.is_overview and control not in _IN_OVERVIEW
        return control not in self.hidden and not needs_a_curve

    def allows(self, message: Mapping[str, Any]) -> bool:
        """Whether the controls that a message belongs to are shown."""
        name = message["do"]
        needed = [EDITS[name].control if name in EDITS else _ACTION_CONTROLS.get(name, name)]
        needed += ["fit"] if message.get("refit") else []
        needed += [str(message.get("value"))] if message.get("field") == "tab" else []
        return self.hidden.isdisjoint(needed)

    def _obey(self, message: object) -> None:
        if not isinstance(message, Mapping) or not all(isinstance(key, str) for key in message):
            raise UnreadableMessage
        given = dict(message)
        name = checked(str, given.pop("do", None), "do")
        refit = checked(bool, given.pop("refit", False), "refit")
        if not self.allows(message):
            raise InputError("That control is not available here.")
        self.refusals.drop(message)
        try:
            self._act(name, refit, given)
        except InputError as error:
            self.refusals.add(message, str(error), self.state, self.source)
            raise

    def _act(self, name: str, refit: bool, given: dict[str, Any]) -> None:
        if name in self.actions:
            self.actions[name](given)
            return
        if name == "set_model" and given.pop("typed", False):
            # The text stays in the box if it is refused.
            self.arrange("formula", given.get("value"))
        if name in ("select", "rename", "remove") and "name" in given:
            given["name"] = self._present_name(given["name"])
        self.edit(name, refit, **given)

    def _present_name(self, name: object) -> object:
        """A click that ends a renaming is sent before the page has the new name."""
        for state in (self.state, *(state for _, state in reversed(self._past))):
            if meant := next((one for one in state.candidates if one.name == name), None):
                same = (one for one in self.state.candidates if one.hypothesis == meant.hypothesis)
                return name if state is self.state else next((one.name for one in same), name)
        return name

    def receive(self, message: object) -> None:
        """Act on a message from the page. Whatever goes wrong is shown, and changes nothing."""
        with self.changing():
            self.notice = None
            try:
                self._obey(message)
            except Exception as error:
                self.notice = notice_of(error)
