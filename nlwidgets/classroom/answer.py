"""What a student hands in, and the mark that it gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from nlwidgets.classroom import records
from nlwidgets.errors import InputError
from nlwidgets.workbench.state import Errors

Flaw = Literal["shape", "variance", "outlier", "correlation"]
LONGEST_ANSWER = 20_000
_PLAIN_ERRORS = Errors()


@dataclass(frozen=True)
class Answer:
    student: str
    #: The sheet's `key`.
    sheet: str
    #: A library name, one of the sheet's own models, or a right-hand side in `x`. Empty if none
    #: has been chosen.
    model: str
    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float | None] = field(default_factory=dict)
    errors: Errors = _PLAIN_ERRORS
    excluded: tuple[int, ...] = ()
    diagnosis: Flaw | None = None
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None

    def to_cell(self) -> str:
        """A line of Python that binds `answer`. No text within can end its string."""
        text = records.to_text("answer", self).replace("'", "\\u0027")
        return f"answer = r'{text}'"

    @classmethod
    def read(cls, text: object) -> "Answer":
        """From the cell's text or the value that it binds. Nothing is run."""
        if not isinstance(text, str) or not text.strip():
            raise InputError("No answer was given. It is the text that Submit makes.")
        first, last = text.find('{"format"'), text.rfind("}")
        if first < 0:
            raise InputError("This is not an answer. Hand in the text that Submit makes.")
        written = text[first : last + 1] if last > first else text[first:]
        return records.from_text("answer", cls, written, LONGEST_ANSWER)


@dataclass(frozen=True)
class Mark:
    """The mark for one answer. It is true only for full marks."""

    #: From 0 to 1.
    score: float
    #: Why the answer got this score, in sentences for the student.
    reasons: tuple[str, ...]
    #: Whose sheet the answer is for; None if it could not be read.
    student: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the answer earned full marks."""
        return self.score == 1

    def __bool__(self) -> bool:
        """So that `assert exercise.check(answer)` fails for a wrong answer."""
        return self.passed

    def __repr__(self) -> str:
        return "\n".join([f"Score: {self.score:g}", *(f"- {reason}" for reason in self.reasons)])


def mark(score: float, *reasons: str) -> Mark:
    return Mark(round(float(score), 2), reasons)
