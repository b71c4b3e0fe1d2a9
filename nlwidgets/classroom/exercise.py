"""`nl.Exercise`: what the teacher writes, hands out and marks with."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.classroom.answer import Answer, Flaw, Mark
from nlwidgets.classroom.sampling import Measurements, Simulation, flaws_in, numbers_of
from nlwidgets.classroom.sheet import Sheet, TaskName
from nlwidgets.classroom.tasks import TASKS
from nlwidgets.classroom.tasks.by_hand import descent_fails
from nlwidgets.classroom.tasks.task import Secret, Unsolvable
from nlwidgets.data.frames import joined_name
from nlwidgets.data.table import Table
from nlwidgets.errors import FitWarning, InputError, as_several, checked_switch, listing
from nlwidgets.progress import track
from nlwidgets.workbench import formulas
from nlwidgets.workbench.checked import checked
from nlwidgets.workbench.state import Candidate
from nlwidgets.workbench.stored_models import stored
from nlwidgets.workbench.typed_text import tidied

_MOST_DRAWS = 200
_FILE_ENDINGS = (".ipynb", ".py", ".txt", ".json")
_ONLY_FOR = {
    "candidates": ("choose", "diagnose"),
    "quantity": ("estimate",),
    "flaw": ("diagnose",),
    "shown": ("diagnose",),
}


def _student_id(student: Any) -> str:
    if not isinstance(student, str | int | np.integer) or not 0 < len(str(student).strip()) <= 200:
        raise InputError(f"A student's id is a short text or a whole number, not {student!r:.60}.")
    return str(student).strip()


def _has_ids(answers: pd.Series) -> bool:
    """Whether the index says who handed each answer in. In doubt it does, or a copy would pass."""
    labels = [str(label) for label in answers.index]
    if all(label.lower().endswith(_FILE_ENDINGS) for label in labels):
        return False
    if answers.index.name is not None or answers.index.dtype.kind not in "iu":
        return True
    named = set()
    for answer in answers:
        with suppress(InputError):
            named.add(Answer.read(answer).student)
    if answers.index.equals(pd.RangeIndex(len(answers))):
        return bool(named) and named <= set(labels)
    return any(student.isdigit() for student in named)


def _fixed_value(name: str, value: Any) -> float:
    rule = f"The fixed value of `{name}` must be a number"
    if (found := numbers_of(value, rule)).size > 1:
        raise InputError(f"{rule}, not {value!r:.60}. A range to draw from goes in `truth`.")
    return float(found.flat[0])


def _real_data(data: Any, x: Any, y: Any) -> tuple[tuple[str, str], Measurements]:
    if x is None or y is None:
        raise InputError("Name the columns of `data` with `x=` and `y=`.")
    table = Table(data)
    across, up = (table.numbers(name).values for name in (x, y))
    complete = np.isfinite(across) & np.isfinite(up)
    return (table.name_of(x), table.name_of(y)), Measurements(across[complete], up[complete])


class Exercise:
    """A task with its own data for each student.

    `task` is `"match"`, `"start"`, `"choose"`, `"diagnose"` or `"estimate"`. `model` is a library
    name, a right-hand side in `x`, an `nl.Model` or a function.

    Simulated data:
        truth: a range (low, high) or a number for each parameter.
        fixed: values that are given.
        x: where y is measured.
        noise: the SD of y, a number or a formula such as `"0.1*y"`.
        names: what the two columns are called.
    Real data:
        data, x, y: a table and two of its columns. Each student's copy gets a little added noise,
            unless `vary=False`.
    For one task:
        tolerance (match): how close is close, in residual SDs.
        candidates (choose, diagnose): the models to choose from.
        flaw (diagnose): `"variance"`, `"outlier"` or `"correlation"`, or a list to draw from.
        shown (diagnose): a model of the wrong shape for the student to begin with.
        quantity, level (estimate): a formula in the parameters, and its confidence level.

    `hints` come before the built-in ones. `feedback=False` keeps the verdict for marking.
    The same `seed` gives the same sheets, so keep it from the students.
    """

    def __init__(
        self,
        prompt: str,
        task: TaskName = "match",
        model: Any = None,
        *,
        truth: Mapping[str, Any] | None = None,
        x: Any = None,
        noise: float | str | None = None,
        names: Sequence[str] = ("x", "y"),
        data: Any = None,
        y: Any = None,
        vary: bool = True,
        fixed: Mapping[str, float] | None = None,
        candidates: Sequence[Any] = (),
        flaw: str | Sequence[str] | None = None,
        shown: Any = None,
        quantity: str | None = None,
        level: float = 0.95,
        tolerance: float = 0.75,
        hints: Sequence[str] = (),
        feedback: bool = True,
        seed: int | str = 0,
    ) -> None:
        task, vary = checked(TaskName, task, "task"), checked_switch("vary", vary)
        given = {
            "candidates": None
            if isinstance(candidates, Sized) and not as_several(candidates)
            else candidates,
            "quantity": quantity,
            "flaw": flaw,
            "shown": shown,
        }
        for option, tasks in _ONLY_FOR.items():
            if given[option] is not None and task not in tasks:
                raise InputError(f"`{option}` is for the task {listing(tasks)}, not `{task}`.")
        if task == "estimate" and not quantity:
            raise InputError('Say what to estimate, as in `quantity="log(2)/k"`.')
        if (data is None) == (truth is None and noise is None):
            raise InputError("Give either `data`, or `truth`, `x` and `noise` to simulate from.")
        if not isinstance(seed, str | int | np.integer):
            raise InputError("`seed` must be a whole number or text.")
        if model is None and not (task == "choose" and data is not None):
            raise InputError("Name the `model`.")
        values = {
            name: _fixed_value(name, value)
            for name, value in checked(
                Mapping[str, Any], {} if fixed is None else fixed, "fixed"
            ).items()
        }

        self._origin: Simulation | Measurements
        if data is None:
            columns = tuple(map(joined_name, checked(tuple[str, str], names, "names")))
        else:
            columns, self._origin = _real_data(data, x, y)
        self._own_models: dict[str, str] = {}
        main = None if model is None else self._text_of(model, columns)
        listed = checked(tuple[Any, ...], candidates, "candidates")
        others = {self._text_of(one, columns) for one in listed} | ({main} if main else set())
        first = main if shown is None else self._text_of(shown, columns)
        # In order of name, which gives nothing away.
        models = sorted(others) if task == "choose" else [first, *sorted(others - {first})]
        if task == "choose" and len(models) < 2:
            raise InputError("Give at least two models to choose from, with `candidates`.")
        own = tuple(self._own_models[name] for name in sorted(self._own_models))
        curves = {m: formulas.curve_of(Candidate(str(m), own), columns[0]) for m in models}
        if unknown := set(values).difference(*(curve.parameters for curve in curves.values())):
            raise InputError(f"No model has the fixed parameter {listing(sorted(unknown))}.")
        if data is None:
            self._origin = Simulation.of(curves[main], values, truth, x, noise)

        self._seed, self._true_model = str(seed), main if data is None else None
        self._flaws = self._flaws_for(task, flaw, first != main)
        self._sheets: dict[str, Sheet] = {}
        design = self._origin.x.tolist()
        self._template = checked(
            Sheet,
            {
                "student": "",
                "prompt": prompt,
                "task": task,
                "names": columns,
                "x": design,
                "y": design if isinstance(self._origin, Simulation) else self._origin.y.tolist(),
                "models": models,
                "own_models": own,
                "fixed": values,
                "quantity": quantity or "",
                "level": level,
                "tolerance": tolerance,
                "hints": [hints] if isinstance(hints, str) else hints,
                "feedback": feedback,
            },
            "Exercise",
        )
        if isinstance(self._origin, Measurements) and vary:
            self._origin = replace(self._origin, scatter=self._scatter())
        self._try_out()

    def _text_of(self, model: Any, columns: tuple[str, ...]) -> str:
        if isinstance(model, str):
            return tidied(model, *columns)
        name, saved = stored(model)
        for text in saved:
            if self._own_models.setdefault(name, text) != text:
                raise InputError(f"Two different models are named `{name}`. Rename one.")
        return name

    def _flaws_for(self, task: str, flaw: Any, is_other_shown: bool) -> tuple[Flaw | None, ...]:
        if task != "diagnose":
            return (None,)
        if flaw is not None:
            flaws = flaws_in(flaw)
            if not flaws or {one == "shape" for one in flaws} != {is_other_shown}:
                raise InputError('The flaw "shape" goes with `shown`, the wrong model, and alone.')
            return flaws
        if is_other_shown:
            return ("shape",)
        if isinstance(self._origin, Measurements):
            return (None,)
        return ("variance",) if self._origin.noise.variables else ("variance", "outlier")

    def _scatter(self) -> float:
        """Of the real data about their best curve, unswayed by the widest residuals."""
        fits = [self._template.fit(self._template.blank(m)) for m in self._template.models]
        typical = min(float(np.median(np.abs(fit.solution.residuals))) for fit in fits) / 0.6745
        return max(typical, 1e-3 * float(np.ptp(self._template.y)))

    def _try_out(self) -> None:
        """Mistakes should show where the exercise is written."""
        for flaw in self._flaws:
            sheet = self._solvable("trial", flaw)
        if sheet.task == "start" and not descent_fails(
            sheet, replace(sheet.blank(), start=sheet.start)
        ):
            warnings.warn(
                "The solver reaches the best fit from every start that was tried, so this task is "
                "very easy. A model with a peak, a period or a steep rise is harder.",
                FitWarning,
                stacklevel=3,
            )

    def _generator(self, *purpose: object) -> np.random.Generator:
        key = ascii((self._seed, self._template.task, self._template.models, *purpose))
        return np.random.default_rng(int.from_bytes(blake2b(key.encode()).digest()))

    def _flaw_of(self, student: str) -> Flaw | None:
        return self._flaws[self._generator(student).integers(len(self._flaws))]

    def _draws(self, student: str, flaw: Flaw | None, problems: Counter[str]) -> Iterator[Sheet]:
        is_fixed = isinstance(self._origin, Measurements) and not self._origin.scatter
        for number in range(1 if is_fixed else _MOST_DRAWS):
            try:
                y = self._origin.draw(self._generator(student, number), flaw)
            except Unsolvable as problem:
                problems[str(problem)] += 1
            else:
                note = self._origin.note
                yield replace(self._template, student=student, y=tuple(y.tolist()), note=note)

    def _solvable(self, student: str, flaw: Flaw | None) -> Sheet:
        problems: Counter[str] = Counter()
        secret, rng = Secret(self._true_model, flaw), self._generator(student, "opening")
        for sheet in self._draws(student, flaw, problems):
            try:
                with np.errstate(all="ignore"):
                    return TASKS[sheet.task].prepare(sheet, secret, rng)
            except Unsolvable as problem:
                problems[str(problem)] += 1
        advice = " Try more values of `x`, less `noise` or other ranges." * bool(self._true_model)
        raise InputError(
            f"No data were found on which the task can be solved. {problems.most_common(1)[0][0]}"
            + advice
        )

    def for_student(self, student: str | int) -> Sheet:
        """The same id always gives the same sheet."""
        student = _student_id(student)
        if student not in self._sheets:
            self._sheets[student] = self._solvable(student, self._flaw_of(student))
        return self._sheets[student]

    def _sheet_for(self, answer: Answer) -> Sheet:
        """Found by its key, so a mark does not hang on which draw this version would accept."""
        known = self._sheets.get(answer.student)
        if self._template.task == "start":  # Only that task needs to know where the handles began.
            known = self.for_student(answer.student)
        draws = self._draws(answer.student, self._flaw_of(answer.student), Counter())
        for sheet in [known] if known and known.key == answer.sheet else draws:
            if sheet.key == answer.sheet:
                return sheet
        raise InputError(
            f"The answer is not for the sheet that this exercise gives `{answer.student}`: it is "
            "for another exercise, or the exercise or the answer has been changed."
        )

    def check(self, answer: str, student: str | int | None = None) -> Mark:
        """The score and its reasons. With `student`, another student's answer scores 0."""
        expected = None if student is None else _student_id(student)
        try:
            read = Answer.read(answer)
            if expected not in (None, read.student):
                raise InputError(f"The answer is for the sheet of `{read.student}`.")
            sheet = self._sheet_for(read)
        except InputError as error:
            return Mark(0.0, (str(error),), expected)
        return TASKS[sheet.task].marked(sheet, read)

    def mark(self, answers: Mapping[Any, str] | Iterable[str]) -> pd.DataFrame:
        """A row for each answer, however malformed.

        The keys of a dict are the students' ids, and so is the index of a Series, unless it holds
        row numbers or file names.
        """
        if isinstance(answers, str | os.PathLike | pd.DataFrame) or not isinstance(
            answers, Iterable
        ):
            raise InputError("`mark` takes a list of answers, or a dict from student id to answer.")
        pairs: list[tuple[Any, Any]]
        if isinstance(answers, Mapping) or (isinstance(answers, pd.Series) and _has_ids(answers)):
            pairs = list(answers.items())
        else:
            pairs = [(None, answer) for answer in answers]
        marks = [self.check(answer, student) for student, answer in track(pairs, "Marking")]
        return pd.DataFrame(
            [(one.student, one.score, one.passed, " ".join(one.reasons)) for one in marks],
            index=answers.index if isinstance(answers, pd.Series) else None,
            columns=["student", "score", "passed", "reasons"],
        )

    def __repr__(self) -> str:
        return f"Exercise({self._template.prompt!r}, task={self._template.task!r})"
