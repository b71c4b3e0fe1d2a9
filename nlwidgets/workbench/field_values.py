"""The values that the parameters' fields show, with the digits that the chart calls for."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from nlwidgets.engine.problem.coefficients import Coefficient
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.numbers import in_full, to_resolution
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import held_values
from nlwidgets.workbench.starts import lead_group
from nlwidgets.workbench.state import Candidate, State

#: About a pixel, as a share of an axis.
_PIXEL = 4e-3
#: Dates have a time of day where the data span fewer days than this.
_MONTH = 30


def _keyed(state: State, source: Source, key: str, candidate: Candidate | None) -> Coefficient:
    with suppress(InputError, KeyError):
        return source.curves(state, candidate).layout.by_label[key]
    return Coefficient(bare(key))


def origin_of(
    state: State, source: Source, which: str | Coefficient, candidate: Candidate | None = None
) -> pd.Timestamp | None:
    """Day 0, if this is a place on an axis of dates, and no shift of one.

    Text is a parameter's name, or a key of the candidate's settings.
    """
    if (origin := source.points(state).origins[state.x]) is None:
        return None
    meant = _keyed(state, source, which, candidate) if isinstance(which, str) else which
    places = curve_of(candidate or state.draft, state.x).places(state.x)
    return origin if meant.parameter in places and not meant.is_offset else None


def x_resolution(state: State, source: Source) -> float:
    """The least difference in x that is worth writing."""
    points = source.points(state)
    xs = points.variables[state.x][points.counted]
    span = float(np.ptp(xs)) if len(xs) else math.inf
    return span * _PIXEL if points.origins[state.x] is None else span / _MONTH


class FieldValues:
    """Of the draft, in the group that the handles move."""

    @np.errstate(all="ignore")
    def __init__(self, state: State, source: Source) -> None:
        self._state, self._source = state, source
        curve = curve_of(state.draft, state.x)
        self.held = held_values(state.draft, curve)
        #: None is a constant that has yet to be given.
        self.values = dict(self.held)
        #: For each free parameter, the change that moves the curve by about a pixel.
        self.resolutions: dict[str, float] = {}
        if state.is_overview:  # It shows no start, and a guess for all groups at once is slow.
            return
        with suppress(InputError):
            curves, points = source.curves(state), source.points(state)
            values = curves.values_in(lead_group(state, source), source.start(state))
            self.values |= values
            rows, names = points.spanning, curves.layout.parameters
            if curve.externals:  # These are computed for the browser anyway.
                found = curves.slopes_at_points(source.start(state), points, points.counted)[1]
                rows, slopes = points.counted, np.abs([found[name] for name in names])
            else:
                at = {**points.variables_at(rows), "": np.zeros(len(rows))}
                slopes = np.abs(curve.with_slopes(at, values, names)[1])
            shares = np.where(np.isfinite(slopes), slopes, 0) / points.spans[points.which[rows]]
            steepest = np.fmax.reduce(shares, axis=1, initial=0)
            steps = np.nan_to_num(_PIXEL / steepest, nan=np.inf)
            self.resolutions = dict(zip(names, steps.tolist(), strict=True))
            along = x_resolution(state, source)
            for name in curve.places(state.x).intersection(names):
                is_date = self.origin(name) is not None
                self.resolutions[name] = along if is_date else min(along, self.resolutions[name])

    def origin(self, name: str | Coefficient) -> pd.Timestamp | None:
        return origin_of(self._state, self._source, name)

    def text(self, name: str) -> str:
        if (value := self.values.get(name)) is None:
            return ""
        if name in self.held:
            return in_full(value, self.origin(name))
        return to_resolution(value, self.resolutions[name], self.origin(name))
