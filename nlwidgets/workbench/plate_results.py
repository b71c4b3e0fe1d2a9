"""The fits of all the groups of a plate, and their small curves. None means "not ready yet"."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from nlwidgets.api.each import fit_groups
from nlwidgets.api.each_readings import small_curves
from nlwidgets.api.each_result import Fits
from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, counted
from nlwidgets.report.small_curves import SmallCurve, SmallCurves
from nlwidgets.workbench.jobs import Jobs
from nlwidgets.workbench.plate_rows import closed
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Overview:
    fits: Fits
    curves: SmallCurves
    #: The same curves, each in the unit square.
    placed: list[SmallCurve]

    @classmethod
    def of(cls, fits: Fits, state: State) -> "Overview":
        view, every = state.view, range(len(fits.groups))
        curves = small_curves(fits.readings, every, view.log_x, view.share_y, view.log_y)
        return cls(fits, curves, list(curves.placed()))

    @cached_property
    def tones(self) -> Array:
        return np.array([one.tone for one in self.placed])

    @cached_property
    def n_excluded(self) -> Array:
        groups = self.fits.groups
        return np.bincount(groups.factor.codes[groups.excluded] + 1, minlength=len(groups) + 1)[1:]


class PlateResults:
    """Of the selected candidate, on the whole table, whichever group is open."""

    def __init__(
        self, jobs: Jobs, source: Source, state: State, before: "PlateResults | None"
    ) -> None:
        self._jobs, self._source, self._state = jobs, source.whole, closed(state, source)
        state, candidate = self._state, state.chosen or state.draft
        self._axes = self._source, state.each, state.rows_key[:3]
        self._model = self._axes, replace(state, excluded=()).key(candidate)
        self._fits_key = "plate", self._model, state.rows_key
        self.key = self._fits_key, state.view.log_x, state.view.log_y, state.view.share_y
        self.label = f"Fitting {counted(len(self._source.groups(state.each)), 'curve')}"
        #: The last fits that differ from these in their excluded rows alone.
        self._latest: Fits | None = None
        #: What the page shows: while the fits are being redone, those before.
        self.shown: Overview | None = None
        if before is not None and state.chosen:
            self._latest = before._latest if before._model == self._model else None
            self.shown = before.shown if before._axes == self._axes else None
        self.fits: Fits | None = None
        self.current: Overview | None = None
        self.failure: Exception | None = None
        try:
            if state.chosen:
                self._take(jobs.later(self.key, self._overview, self.label, is_long=True))
        except Exception as error:
            self.failure, self.shown = error, None

    def _fit(self) -> Fits:
        state, source = self._state, self._source
        assert state.chosen is not None
        spec = source.spec(state, replace(state.chosen, name=""))
        fits = fit_groups(spec, source.table, state.each, before=self._latest)
        fits.curves.require_any()
        return fits

    def _overview(self) -> Overview:
        return Overview.of(self._jobs.now(self._fits_key, self._fit), self._state)

    def _take(self, overview: Overview | None) -> None:
        if overview is not None:
            self.shown = self.current = overview
            self.fits = self._latest = overview.fits

    def wait(self) -> Fits:
        """The fits, computed now if need be."""
        if self._state.chosen is None:
            raise InputError("Nothing is fitted yet. Press Fit.")
        self._take(overview := self._jobs.now(self.key, self._overview))
        return overview.fits

    @property
    def is_stale(self) -> bool:
        """Whether the curves on show no longer match the settings."""
        chosen = self._state.chosen
        return not (self.current and chosen and chosen.fits_like(self._state.draft))

    def of(self, label: str, work: Callable[[Fits], Value], *key: Hashable) -> Value | None:
        """Something slow about the fits. The label and `key` must say all that it depends on."""
        if self.fits is None:
            return None
        whole = self._fits_key, label, *key
        return self._jobs.later(whole, partial(work, self.fits), label, is_long=True)
