"""The `CurveFitter` that a sheet opens."""

import os
from dataclasses import replace
from typing import Any

from nlwidgets.classroom.attempt import Attempt, opening_state
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.errors import InputError
from nlwidgets.widget.curve_fitter import CurveFitter
from nlwidgets.widget.panels.exercise import exercise_banner
from nlwidgets.workbench import saving
from nlwidgets.workbench.bench import Notice
from nlwidgets.workbench.recovery import Work
from nlwidgets.workbench.stored_models import model_from

_DELIVERIES = {
    "inserted": "Your answer is in a new cell below. Run it, and save the notebook.",
    "updated": "Your answer's cell now holds this answer. Run it, and save the notebook.",
    "copied": "Your answer is on the clipboard. Paste it where you hand it in.",
}
_SHOWN = "Copy your answer from the box above, and hand it in."


class ExerciseFitter(CurveFitter):
    """A prompt, the controls that its task needs, hints, feedback and a Submit button."""

    def __init__(self, sheet: Sheet | str | os.PathLike[str], models: Any = ()) -> None:
        if isinstance(sheet, str | os.PathLike):
            sheet = Sheet.load(sheet, models)
        elif not isinstance(sheet, Sheet):
            raise InputError(
                "`from_exercise` takes a sheet, from `exercise.for_student(...)`, or the path of "
                f"a saved one; not a {type(sheet).__name__}."
            )
        state = saving.to_json(opening_state(sheet), sheet.source)
        super().__init__(sheet.data, state=state, models=list(map(model_from, sheet.own_models)))
        with self.bench.changing():
            self.attempt = attempt = Attempt(sheet, self.bench)
            self.panels["banner"] = lambda _: exercise_banner(attempt)
            self.bench.actions |= {
                "submit": lambda _: self._submit(),
                "delivered": lambda given: self._delivered(given.get("how")),
            }

            recovery = self._screen.recovery
            recovery.present, recovery.take_up = self._work, self._take_up

    def _submit(self) -> None:
        self.bench.refusals.require_none()
        self._screen.reply("cell", self.attempt.submit(), "answer")

    def _work(self) -> Work:
        entries = {**self.attempt.numbers, "diagnosis": self.attempt.diagnosis}
        given = {field: text for field, text in entries.items() if text}
        return Work(self.bench.state, self.bench.desk, given)

    def _take_up(self, work: Work) -> None:
        """A curve that is matched by hand comes back with no fit, which may be locked."""
        if self.attempt.is_by_hand:
            state = self._opened_as[1]
            start = {**state.draft.start, **work.state.draft.start}
            work = replace(work, state=replace(state, view=work.state.view).with_draft(start=start))
        self._screen.recovery.go_to(work)
        for field, text in work.entries.items():
            # As if typed, so that a text which is now refused is marked in its field.
            self.bench.receive({"do": "enter", "field": field, "value": text})

    def _delivered(self, how: object) -> None:
        self.bench.notice = Notice(_DELIVERIES.get(str(how), _SHOWN))

    def answer(self, **entries: Any) -> str:
        """The text that Submit makes, for `Exercise.check`.

        The keywords fill in the form first: `diagnosis`, or `estimate`, `lower` and `upper`.
        """
        with self.bench.reporting():
            for field, value in entries.items():
                self.attempt.enter(field, value)
            return self.attempt.answer().to_cell()
