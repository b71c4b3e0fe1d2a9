"""A student's work on a sheet: the exercise's whole behaviour in the widget, with no widget."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from nlwidgets.classroom.answer import Answer, Flaw, Mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks import TASKS
from nlwidgets.classroom.tasks.estimate import expected_size
from nlwidgets.digits import readable
from nlwidgets.engine.lsq.levenberg_marquardt import path_from
from nlwidgets.errors import InputError
from nlwidgets.workbench.bench import Notice, Workbench
from nlwidgets.workbench.checked import checked
from nlwidgets.workbench.edits import apply
from nlwidgets.workbench.edits.registry import Control
from nlwidgets.workbench.formulas import curve_of, written_out
from nlwidgets.workbench.numbers import typed
from nlwidgets.workbench.state import State

NUMBERS = ("estimate", "lower", "upper")
_LOCKED = "Fit is locked until the curve is close to the data."


def opening_state(sheet: Sheet) -> State:
    state = sheet.state(replace(sheet.blank(), start=sheet.start)).with_view(level=sheet.level)
    return apply(state, sheet.source, "fit", {}) if sheet.task == "diagnose" else state


class Attempt:
    """Hides what the task does not need, and adds the exercise's messages to the workbench."""

    def __init__(self, sheet: Sheet, bench: Workbench) -> None:
        self.sheet, self.bench, self.task = sheet, bench, TASKS[sheet.task]
        self.diagnosis: Flaw | None = None
        #: As the student typed them.
        self.numbers = dict.fromkeys(NUMBERS, "")
        self.hints_shown = 0
        self._checked: tuple[Answer, Mark] | None = None
        self._submitted: Answer | None = None
        #: The solver's iterates from the student's last start, with their sums of squares.
        self._path: list[tuple[dict[str, float], float]] = []
        bench.hidden = frozenset(get_args(Control)) - self.task.controls
        bench.fit_lock = lambda _: _LOCKED if self.is_locked else None
        bench.actions |= {
            "hint": lambda _: self.next_hint(),
            "check": lambda _: self.ask_for_feedback(),
            "step": lambda _: self.step(),
            "try_model": lambda given: self.try_model(given.get("model")),
            "enter": lambda given: self.enter(given.get("field"), given.get("value")),
        }

    @property
    def is_by_hand(self) -> bool:
        return self.sheet.task in ("match", "start")

    def answer(self) -> Answer:
        """The work as it stands, with only what the task is judged on."""
        state, sheet = self.bench.state, self.sheet
        draft = state.draft
        answer = Answer(sheet.student, sheet.key, draft.model, fixed=draft.fixed)
        if not set(draft.own_models) <= set(sheet.own_models):
            # The marker does not have the student's own model, so it is written out.
            curve = curve_of(draft, state.x)
            formula = written_out(curve, state.x)
            answer = replace(answer, model=formula, fixed={**curve.constants, **draft.fixed})
        if self.is_by_hand:
            return replace(answer, start=self.bench.source.start(state))
        if sheet.task == "choose" and not state.candidates and draft.model == sheet.models[0]:
            return replace(answer, model="")
        if sheet.task == "diagnose":
            return replace(
                answer, errors=draft.errors, excluded=state.excluded, diagnosis=self.diagnosis
            )
        numbers: dict[str, Any] = {
            n: self._read(n, text) for n, text in self.numbers.items() if text
        }
        return replace(answer, **numbers)

    def _read(self, field: str, text: str) -> float:
        """Whether 2,118 may be taken for thousands depends on the size of the right answer."""
        return typed(text, near=expected_size(self.sheet, field) if "," in text else None)

    def enter(self, field: Any, value: Any) -> None:
        """Take the diagnosis, or one of the numbers."""
        if field == "diagnosis" and self.sheet.task == "diagnose":
            self.diagnosis = checked(Flaw | None, value, "diagnosis")
        elif field in NUMBERS and self.sheet.task == "estimate":
            if text := "" if value is None else str(value).strip():
                checked(float, self._read(field, text), field)
            self.numbers[field] = text
        else:
            raise InputError(f"The task `{self.sheet.task}` does not ask for `{field}`.")

    def try_model(self, model: Any) -> None:
        if model not in self.sheet.models or self.is_by_hand:
            raise InputError("That is not one of the exercise's models.")
        state, blank = self.bench.state, self.sheet.blank(model)
        draft = replace(self.sheet.state(blank).draft, errors=state.draft.errors)
        self.bench.go_to(apply(replace(state, draft=draft), self.bench.source, "fit", {}))

    def check(self) -> Mark:
        answer = self.answer()
        if self._checked is None or self._checked[0] != answer:
            self._checked = answer, self.task.marked(self.sheet, answer)
        return self._checked[1]

    def ask_for_feedback(self) -> None:
        self.check()

    @property
    def is_locked(self) -> bool:
        return self.sheet.task == "match" and not self.check().passed

    @property
    def feedback(self) -> Mark | None:
        """Always, for a match; for a start, once it is fitted; else once it is asked for."""
        if not self.sheet.feedback:
            return None
        state, task = self.bench.state, self.sheet.task
        is_tried = state.chosen is not None and state.chosen.start == state.draft.start
        is_asked = self._checked is not None and self._checked[0] == self.answer()
        return (
            self.check() if task == "match" or (task == "start" and is_tried) or is_asked else None
        )

    @property
    def hints(self) -> list[str]:
        """All the stages. The later ones follow the student's curve."""
        with np.errstate(all="ignore"):
            return [*self.sheet.hints, *self.task.hints(self.sheet, self.answer())]

    def next_hint(self) -> None:
        self.hints_shown = min(self.hints_shown + 1, len(self.hints))

    def step(self) -> None:
        """Move the handles by one iteration of the solver."""
        if self.is_locked or not self.is_by_hand:
            raise InputError(_LOCKED if self.is_by_hand else "That control is not available here.")
        answer = self.answer()
        if all(point != answer.start for point, _ in self._path):
            problem = self.sheet.fit(answer).solution.problem
            points, sums = path_from(problem.objective, problem.mean.limits.inside(problem.start))
            starts = [dict(zip(problem.names, p, strict=True)) for p in points.tolist()]
            self._path = list(zip([dict(answer.start), *starts[1:]], sums.tolist(), strict=False))
        at = [point for point, _ in self._path].index(dict(answer.start)) if self._path else 0
        if at + 1 >= len(self._path):
            self.bench.notice = Notice("No step from here lowers the sum of squares any further.")
            return
        (_, before), (start, after) = self._path[at : at + 2]
        self.bench.edit("set_start", values=start)
        self.bench.notice = Notice(
            f"Step {at + 1}: the sum of squares went from {readable(before, 6)} to "
            f"{readable(after, 6)}."
        )

    def submit(self) -> str:
        self._submitted = self.answer()
        return self._submitted.to_cell()

    @property
    def submitted(self) -> str | None:
        """The last text that was submitted, while it is still that of the work."""
        is_current = self._submitted is not None and self._submitted == self.answer()
        return self.answer().to_cell() if is_current else None
