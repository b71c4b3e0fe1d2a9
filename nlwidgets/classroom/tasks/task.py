"""What every kind of task provides."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.api.result import Fit
from nlwidgets.classroom.answer import Answer, Flaw, Mark, mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.errors import InputError
from nlwidgets.workbench.edits.registry import Control
from nlwidgets.workbench.wording import for_the_page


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
            found = mark(0, f"The answer cannot be used. {for_the_page(str(error))}")
        return replace(found, student=sheet.student)


def doubt_about(fit: Fit) -> str | None:
    return next((for_the_page(flag.message) for flag in fit.trust.doubts), None)


def require_sound(fit: Fit) -> Fit:
    if doubt := doubt_about(fit):
        raise Unsolvable(f"The fit of `{fit.name}` is in doubt. {doubt}")
    return fit


def same_curve(first: Fit, second: Fit) -> bool:
    gaps = first.fitted.to_numpy() - second.fitted.to_numpy()
    return bool(np.abs(gaps).max() <= 0.01 * second.sigma + 1e-6 * np.ptp(second.solution.fitted))
