"""Rows with a response and no x: the unknown samples of a standard curve."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array
from nlwidgets.errors import InputError
from nlwidgets.inference.calibration import dilutions, samples
from nlwidgets.inference.calibration.wells import have_readings
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.framing import EDGE
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.points import MOST_POINTS
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

_USUAL_NAMES = {
    "sample": re.compile(r"(sample|specimen)s?([ _.-]?(id|name))?|id|name", re.IGNORECASE),
    "dilution": dilutions.USUAL_NAME,
}


def rows_of(state: State, source: Source) -> Array:
    """Their positions, excluded or not."""
    table, points = source.table, source.points(state)
    if len(points.y) == len(table) * len(points.responses) or points.origins[state.x] is not None:
        return np.arange(0)
    excluded = np.isin(np.arange(len(table)), state.excluded)
    lacking = np.isnan(table.numbers(state.x, None, excluded).values)
    return np.flatnonzero(lacking & have_readings(table, state.y, excluded))


def count(state: State, source: Source) -> int:
    """Of those that are to be read."""
    return state.unknowns.read * np.setdiff1d(rows_of(state, source), state.excluded).size


def column_for(role: str, state: State, source: Source) -> str | None:
    """The one that was chosen, or else one with a usual name."""
    if (chosen := getattr(state.unknowns, role)) is not None:
        return chosen if chosen in source.table.names else None
    spare = (name for name in source.table.names if name not in (state.x, state.y))
    return next(filter(_USUAL_NAMES[role].fullmatch, spare), None)


def _curve(state: State, fit: Fit) -> dict[str, Any]:
    """What says which curve is meant, where the fit has several."""
    problem = fit.solution.problem
    chosen = {"x": state.x} if len(fit.curve.variables) > 1 else {}
    return chosen | ({"response": state.y} if problem.responses.are_several else {})


def keywords(bench: Workbench, fit: Fit) -> dict[str, Any] | None:
    """For `Fit.calibrate`. None if nothing is to be read."""
    state, source = bench.state, bench.source
    if not count(state, source):
        return None
    chosen = {"sample": column_for("sample", state, source)}
    if dilution := column_for("dilution", state, source):
        chosen["dilution"] = dilution
    return chosen | _curve(state, fit)


def read(bench: Workbench, fitted: Fitted) -> pd.DataFrame | None:
    asked, level = keywords(bench, fitted.fit) or {}, bench.state.view.level

    def work(fit: Fit) -> pd.DataFrame:
        return samples.calibrate(fit.trust, level=level, **asked)

    return bench.results.of(fitted, "Reading the unknowns", work, level, *asked.items())


def standards(bench: Workbench, fitted: Fitted) -> pd.DataFrame | None:
    asked = _curve(bench.state, fitted.fit)
    return bench.results.of(fitted, "Reading the standards", lambda f: f.back_calculate(**asked))


def wells(bench: Workbench, fitted: Fitted) -> pd.DataFrame | None:
    """Each unknown that is not excluded, by its position, as `samples.places` gives it."""
    asked = _curve(bench.state, fitted.fit)
    return bench.results.of(
        fitted, "Placing the unknowns", lambda f: samples.places(f.trust, **asked)
    )


def on_chart(bench: Workbench, fitted: Fitted, x: Axis, y: Axis) -> pd.DataFrame | None:
    """Places `x` and `y`, and the `group`. Those off the chart are `beyond` it, at its edge."""
    found = None
    if count(bench.state, bench.source) and bench.shows("unknowns"):
        with suppress(InputError, Stopped):
            found = wells(bench, fitted)
    if found is None:
        return None
    found = found.iloc[:: len(found) // MOST_POINTS + 1]
    across, up, (low, high) = x.place(found["x"]), y.placed(found["y"], 0), y.span(0)
    margin, left = EDGE * (x.high - x.low), x.low if x.gap is None else x.gap
    is_low = (across < left) | (found["x"] < x.ends[0])
    side = np.select([across > x.high, is_low], [1, -1], found["beyond"])
    across = np.select([side < 0, side > 0], [left + margin, x.high - margin], across)
    if bench.state.view.x_range or bench.state.view.y_range:
        return found.assign(x=across, y=up, beyond=side)[side == 0].dropna()
    up = up.clip(low + EDGE * (high - low), high - EDGE * (high - low))
    return found.assign(x=across, y=up, beyond=side).dropna()
