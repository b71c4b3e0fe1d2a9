"""What every kind of task provides."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.api.result import Fit
from nlwidgets.classroom.answer import Answer, Flaw, Mark, mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.errors import InputError
from nlwidgets.workbench.edits.registry import Control

_PYTHON = re.compile(r'`\w+=|\w=(True|False|")|`(nl|w|fit)\.')


class Unsolvable(InputError):
    """These data do not have a clear answer, so others should be drawn."""


@dataclass(frozen=True)
class Secret:
    """What the data were made with, where they were simulated. It never reaches a sheet."""

    model: str | None = None
    flaw: Flaw | None = None


@dataclass(frozen=True)
class Task:
    #: What to do, in terms of the widget.
    instruction: Callable[[Sheet], str]
    #: The sheet as it is handed out, or `Unsolvable`.
    prepare: Callable[[Sheet, Secret, np.random.Generator], Sheet]
    judge: Callable[[Sheet, Answer], Mark]
    #: From the vaguest to the plainest, for the student's work as it stands.
    hints: Callable[[Sheet, Answer], list[str]]
    controls: frozenset[Control]

    def marked(self, sheet: Sheet, answer: Answer) -> Mark:
        try:
            with np.errstate(all="ignore"):
                found = self.judge(sheet, answer)
        except InputError as error:
            found = mark(0, f"The answer cannot be used. {without_python(str(error))}")
        return replace(found, student=sheet.student)


def without_python(message: str) -> str:
    """The engine's advice on keywords is of no use to a student, who has only the widget."""
    first, *rest = re.split(r"(?<=[.;]) ", message)
    return re.sub(r";$", ".", " ".join([first, *(s for s in rest if not _PYTHON.search(s))]))


def doubt_about(fit: Fit) -> str | None:
    return next((without_python(flag.message) for flag in fit.trust.doubts), None)


def require_sound(fit: Fit) -> Fit:
    if doubt := doubt_about(fit):
        raise Unsolvable(f"The fit of `{fit.name}` is in doubt. {doubt}")
    return fit


def same_curve(first: Fit, second: Fit) -> bool:
    gaps = first.fitted.to_numpy() - second.fitted.to_numpy()
    return bool(np.abs(gaps).max() <= 0.01 * second.sigma + 1e-6 * np.ptp(second.solution.fitted))
