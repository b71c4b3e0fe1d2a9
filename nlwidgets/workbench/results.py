"""The fits of one state, and what is computed from them. None means "not ready yet"."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.result import Fit
from nlwidgets.workbench.jobs import Jobs
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Candidate, State

if TYPE_CHECKING:
    from nlwidgets.api.outcomes import Diagnostics

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit, and the state that it was made for."""

    fit: Fit
    source: Source
    state: State
    candidate: Candidate


def fitting(
    source: Source, state: State, candidate: Candidate
) -> tuple[Hashable, Callable[[], Fitted]]:
    """The key and the work of a candidate's job."""

    def work() -> Fitted:
        fit = fit_spec(source.spec(state, candidate), source.table)
        _ = fit.flags  # They can be slow, so they are found here and not while drawing.
        return Fitted(fit, source, state, candidate)

    return (source, state.key(candidate)), work


class Results:
    def __init__(
        self, jobs: Jobs, source: Source, state: State, before: "Results | None" = None
    ) -> None:
        self._jobs, self._source, self._state = jobs, source, state
        #: By the candidate's name. Those in neither mapping are being fitted.
        self.fits: dict[str, Fitted] = {}
        self.failures: dict[str, Exception] = {}
        for candidate in sorted(state.candidates, key=lambda c: c.name != state.selected):
            try:
                if fitted := jobs.later(
                    *fitting(source, state, candidate), f"Fitting {candidate.name}"
                ):
                    self.fits[candidate.name] = fitted
            except Exception as error:
                self.failures[candidate.name] = error
        #: The selected fit, only if it is the state's own.
        self.current = self.fits.get(state.selected or "")
        self.is_waiting = (
            bool(state.chosen and not self.current) and state.selected not in self.failures
        )
        last = before.shown if before and self.is_waiting else None
        #: What the page shows: while a fit is being redone, the one before.
        self.shown: Fitted | None = self.current or (
            last if last and self._same_axes(last) else None
        )

    def _same_axes(self, fitted: Fitted) -> bool:
        return (
            fitted.source is self._source and fitted.state.rows_key[:3] == self._state.rows_key[:3]
        )

    @property
    def is_stale(self) -> bool:
        """Whether the fit on show no longer matches the settings."""
        if self.shown is None:
            return False
        return self.current is None or self.shown.candidate.settings != self._state.draft.settings

    def of(
        self,
        fitted: Fitted,
        label: str,
        work: Callable[[Fit], Value],
        *key: Hashable,
        is_long: bool = False,
    ) -> Value | None:
        """Something slow about a fit. The label and `key` must say all that it depends on."""
        if fitted is not self.current and not self._jobs.has((fitted, label, *key)):
            # The fit that will replace this one must not wait for it.
            return None
        return self._jobs.later((fitted, label, *key), partial(work, fitted.fit), label, is_long)

    def residuals(self, fitted: Fitted) -> pd.DataFrame | None:
        return self.of(fitted, "Finding residuals", Fit.residual_table)

    def diagnostics(self, fitted: Fitted) -> "Diagnostics | None":
        return self.of(fitted, "Checking the residuals", Fit.diagnostics)

    @property
    def in_order(self) -> tuple[Fitted, ...]:
        return tuple(self.fits[c.name] for c in self._state.candidates if c.name in self.fits)

    def comparison(self) -> pd.DataFrame | None:
        """Of the candidates that are fitted so far; an `InputError` if they cannot be compared."""
        if not (fits := self.in_order):
            return None
        return self._jobs.now(("comparison", fits), lambda: compare(*(one.fit for one in fits)))
