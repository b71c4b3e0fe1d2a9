"""The fits of one state, and what is computed from them. None means "not ready yet"."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import pandas as pd

from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.result import Fit
from nlwidgets.engine.problem.coefficients import Coefficient
from nlwidgets.inference.flag import Flag
from nlwidgets.report.diagnostics import Diagnostics
from nlwidgets.workbench.jobs import Jobs
from nlwidgets.workbench.plate_results import Overview, PlateResults
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.standings import Standings, standings
from nlwidgets.workbench.state import Candidate, State

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit, and the state that it was made for."""

    fit: Fit
    source: Source
    state: State
    candidate: Candidate

    @property
    def key(self) -> Hashable:
        """The same under any name."""
        return fit_key(self.source, self.state, self.candidate)

    @property
    def doubts(self) -> list[Flag]:
        """Missing rows, such as the unknowns of a standard curve, are no fault of the model."""
        return [flag for flag in self.fit.flags if flag.code != "rows_dropped"]

    @cached_property
    def coefficients(self) -> dict[str, Coefficient]:
        """What each label of the fit's `params` stands for."""
        every = self.fit.solution.problem.mean.layout.by_label
        return {label: every[label] for label in self.fit.params.index}


def fit_key(source: Source, state: State, candidate: Candidate) -> Hashable:
    return source, state.key(candidate)


def fitted_as(
    jobs: Jobs, source: Source, state: State, candidate: Candidate, wait: bool = False
) -> Fitted | None:
    """A candidate's fit under its present name. A new name needs no new fit."""

    def work() -> Fit:
        fit = fit_spec(source.spec(state, candidate), source.table)
        _ = fit.flags  # They can be slow, so they are found here and not while drawing.
        return fit

    def named(fit: Fit) -> Fitted:
        return Fitted(fit.rename(candidate.name), source, state, candidate)

    key = fit_key(source, state, candidate)
    fit = jobs.now(key, work) if wait else jobs.later(key, work, f"Fitting {candidate.name}")
    return None if fit is None else jobs.now((key, candidate.name), partial(named, fit))


class Results:
    def __init__(
        self, jobs: Jobs, source: Source, state: State, before: "Results | None" = None
    ) -> None:
        self._jobs, self._source, self._state = jobs, source, state
        #: By the candidate's name. Those in neither mapping are being fitted.
        self.fits: dict[str, Fitted] = {}
        self.failures: dict[str, Exception] = {}
        for candidate in sorted(state.charted, key=lambda c: c.name != state.selected):
            try:
                if fitted := fitted_as(jobs, source, state, candidate):
                    self.fits[candidate.name] = fitted
            except Exception as error:
                self.failures[candidate.name] = error
        #: The selected fit, only if it is the state's own.
        self.current = self.fits.get(state.selected or "")
        self.is_waiting = state.chosen in state.charted and not (
            self.current or state.selected in self.failures
        )
        last = before.shown if before and self.is_waiting else None
        #: What the page shows: while a fit is being redone, the one before.
        self.shown: Fitted | None = self.current or (
            last if last and self._same_axes(last) else None
        )
        self.plate: PlateResults | None = None
        if state.each:
            self.plate = PlateResults(jobs, source, state, before.plate if before else None)

    def _same_axes(self, fitted: Fitted) -> bool:
        return (
            fitted.source is self._source and fitted.state.rows_key[:3] == self._state.rows_key[:3]
        )

    @property
    def overview(self) -> Overview | None:
        """The small curves that are on show."""
        return self.plate.shown if self.plate and self._state.is_overview else None

    @property
    def is_stale(self) -> bool:
        """Whether the fit on show no longer matches the settings."""
        if self.plate and self.overview:
            return self.plate.is_stale
        if self.shown is None:
            return False
        return self.current is None or not self.shown.candidate.fits_like(self._state.draft)

    def of(
        self,
        fitted: Fitted,
        label: str,
        work: Callable[[Fit], Value],
        *key: Hashable,
        is_long: bool = False,
    ) -> Value | None:
        """Something slow about a fit. The label and `key` must say all that it depends on."""
        whole = fitted.key, label, *key
        if fitted is not self.current and not self._jobs.has(whole):
            # The fit that will replace this one must not wait for it.
            return None
        return self._jobs.later(whole, partial(work, fitted.fit), label, is_long)

    def residuals(self, fitted: Fitted) -> pd.DataFrame | None:
        return self.of(fitted, "Finding residuals", Fit.residual_table)

    def diagnostics(self, fitted: Fitted) -> Diagnostics | None:
        return self.of(fitted, "Checking the residuals", Fit.diagnostics)

    @property
    def in_order(self) -> tuple[Fitted, ...]:
        return tuple(self.fits[c.name] for c in self._state.candidates if c.name in self.fits)

    def standings(self, fits: tuple[Fitted, ...] | None = None) -> Standings:
        """By default, of the candidates that are fitted so far."""
        fits = self.in_order if fits is None else fits
        named = {one.candidate.name: one.fit for one in fits}
        return self._jobs.now(("standings", fits), partial(standings, named))

    def comparison(self) -> pd.DataFrame | None:
        return self.standings().table
