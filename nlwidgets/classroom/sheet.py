"""One student's copy of an exercise. Feedback and marks follow from it alone."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

import numpy as np
import pandas as pd

from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array
from nlwidgets.classroom import records
from nlwidgets.classroom.answer import Answer
from nlwidgets.errors import FitWarning, InputError, as_several, listing
from nlwidgets.files import checked_path, save_text
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.state import Candidate, State
from nlwidgets.workbench.stored_models import with_functions
from nlwidgets.workbench.validity import validate

TaskName = Literal["match", "start", "choose", "diagnose", "estimate"]
MOST_ROWS = 2_000
MOST_MODELS = 10
_LONGEST_SHEET = 1_000_000


@dataclass(frozen=True, repr=False)
class Sheet:
    """A prompt and data. It holds neither the true values nor the seed."""

    student: str
    prompt: str
    task: TaskName
    #: Of the x and y columns.
    names: tuple[str, str]
    x: tuple[float, ...]
    y: tuple[float, ...]
    #: The widget opens with the first.
    models: tuple[str, ...]
    #: The teacher's own models, each as JSON text.
    own_models: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    #: Where the handles begin.
    start: Mapping[str, float] = field(default_factory=dict)
    quantity: str = ""
    level: float = 0.95
    tolerance: float = 0.75
    hints: tuple[str, ...] = ()
    feedback: bool = True
    #: Where the data come from.
    note: str = ""

    def __post_init__(self) -> None:
        if len(self.x) != len(self.y) or not 2 < len(self.x) <= MOST_ROWS:
            raise InputError(f"An exercise needs from 3 to {MOST_ROWS:,} pairs of x and y.")
        if not 0 < len(self.models) <= MOST_MODELS:
            raise InputError(f"An exercise needs from 1 to {MOST_MODELS} models.")
        if not 0.5 <= self.level < 1:
            raise InputError("`level` must be a share such as 0.95.")
        if not 0 < self.tolerance <= 10:
            raise InputError("`tolerance` is a number of residual SDs, above 0 and at most 10.")
        if self.names[0] == self.names[1]:
            raise InputError("The x and y columns need different names.")

    @property
    def data(self) -> pd.DataFrame:
        """The student's table."""
        return pd.DataFrame(dict(zip(self.names, (self.x, self.y), strict=True)))

    @cached_property
    def key(self) -> str:
        """Ties an answer to these data. The wording may change without changing it."""
        parts = self.student, self.task, self.x, self.y, sorted(self.models), self.quantity
        return blake2b(ascii(parts).encode(), digest_size=5).hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON file that `CurveFitter.from_exercise` opens."""
        save_text(records.to_text("sheet", self) + "\n", path, "sheet")

    @classmethod
    def load(cls, path: str | os.PathLike[str], models: Any = ()) -> "Sheet":
        """`models` are the Python functions that the sheet names, whose code it does not hold."""
        source = checked_path(path, "sheet")
        try:
            with source.open("rb") as file:
                text = file.read(_LONGEST_SHEET + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"The sheet cannot be read: {error}") from error
        sheet = records.from_text("sheet", cls, text, _LONGEST_SHEET)
        own_models, changes = with_functions(sheet.own_models, as_several(models))
        for change in changes:
            warnings.warn(change, FitWarning, stacklevel=2)
        sheet = replace(sheet, own_models=own_models)
        try:
            for model in sheet.models:
                sheet.state(sheet.blank(model))
            sheet.state(replace(sheet.blank(), start=sheet.start))
        except InputError as error:
            raise InputError(f"The sheet is damaged. {error}") from error
        return sheet

    def __repr__(self) -> str:
        return f"Sheet(student={self.student!r}, task={self.task!r}, rows={len(self.x)})"

    @cached_property
    def source(self) -> Source:
        return Source(self.data)

    def blank(self, model: str | None = None) -> Answer:
        """An answer that names a model, by default the first, and says no more."""
        model = model or self.models[0]
        parameters = curve_of(Candidate(model, self.own_models), self.names[0]).parameters
        fixed = {name: value for name, value in self.fixed.items() if name in parameters}
        return Answer(self.student, self.key, model, fixed=fixed)

    def state(self, answer: Answer) -> State:
        """The widget as it would stand for this answer."""
        draft = Candidate(
            answer.model,
            self.own_models,
            answer.start,
            answer.fixed,
            errors=answer.errors,
            search=not (self.task == "start" and answer.start),
        )
        state = State(*self.names, draft, excluded=answer.excluded)
        validate(state, self.source)
        return state

    @cached_property
    def _fits(self) -> dict[str, Fit]:
        return {}

    def fit(self, answer: Answer) -> Fit:
        """Fits from no start are the ones that are asked for again, so they are kept."""
        key = repr((answer.model, answer.fixed, answer.errors, answer.excluded))
        if not answer.start and key in self._fits:
            return self._fits[key]
        state, table = self.state(answer), self.source.table
        fit = fit_spec(spec_of(state, state.draft, table), table)
        if not answer.start:
            self._fits[key] = fit
        return fit

    def opening_at(self, start: Mapping[str, float]) -> "Sheet":
        sheet = replace(self, start=start)
        sheet._fits.update(self._fits)
        return sheet

    @property
    def best(self) -> Fit:
        """The least-squares fit of the first model."""
        return self.fit(self.blank())

    def heights(self, answer: Answer, x: Array) -> Array:
        """The curve that the answer's own values draw."""
        curve = curve_of(Candidate(answer.model, self.own_models), self.names[0])
        values = {**curve.constants, **answer.fixed}
        values = {**answer.start, **{n: v for n, v in values.items() if v is not None}}
        if missing := [name for name in curve.parameters if name not in values]:
            raise InputError(f"The answer has no value for {listing(missing)}.")
        if others := set(curve.variables) - {self.names[0]}:
            raise InputError(f"The curve may depend on x alone, not on {listing(sorted(others))}.")
        if curve.externals:  # A function is reached from the sheet's own x.
            curve = self.source.curves(self.state(answer)).curve
        return np.broadcast_to(curve.evaluate({self.names[0]: x}, values), x.shape)
