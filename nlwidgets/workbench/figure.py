"""The chart as keywords of `Fit.plot`. Saved files, cells and the still picture all use them."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nlwidgets.api.each_result import Fits
from nlwidgets.api.result import Fit
from nlwidgets.arrays import is_log_spaced
from nlwidgets.errors import InputError
from nlwidgets.inference.calibration import samples
from nlwidgets.workbench import potency, unknowns
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.framing import has_panels, x_axis
from nlwidgets.workbench.numbers import date_at
from nlwidgets.workbench.peak_layout import layout_of
from nlwidgets.workbench.plate_listing import listed
from nlwidgets.workbench.plate_results import Overview
from nlwidgets.workbench.predicting import cases_of
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.state import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nlwidgets.report.files import Still

#: What the widget leaves out of a cell, because it is `Fit.plot`'s default.
_USUAL: dict[str, Any] = {"interval": "confidence", "legend": True, "adjust": True, "share_y": True}
_USUAL |= dict.fromkeys(["log_y", "states", "smoother", "residuals", "estimates"], False)
_USUAL |= dict.fromkeys(["components", "rivals"], False)
_MOST_NAMED = 48


def _is_possible(work: Callable[[], object]) -> bool:
    try:
        work()
    except InputError:
        return False
    return True


def _unusual(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != _USUAL.get(name)}


class Printed(ABC):
    """What can be saved from the Figure tab."""

    @abstractmethod
    def figure(self) -> "Figure": ...

    def still(self) -> "Still":
        from nlwidgets.report.files import as_still

        return as_still(self.figure())

    def encoded(self, kind: str) -> str:
        """A file for print, in base 64."""
        from nlwidgets.report.files import as_file

        return b64encode(as_file(self.figure(), kind)).decode()


@dataclass(frozen=True, eq=False)
class Chart(Printed):
    """All that a worker needs, so that it reads nothing that may change."""

    fit: Fit
    options: dict[str, Any]
    rivals: tuple[Fit, ...]
    level: float
    #: For `Fit.calibrate`, if there are unknowns.
    reading: dict[str, Any] | None
    #: For a cell or a report, if the curve has effective doses.
    potency: dict[str, Any] | None

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for charts that look the same."""
        return self.fit, self.rivals, repr((self.options, self.level, self.reading, self.potency))

    def plot(self) -> dict[str, Any]:
        """As on the screen, unknowns are left out where the curve cannot read them."""
        asked = {k: v for k, v in (self.reading or {}).items() if k in ("x", "response")}
        is_read = self.reading and _is_possible(lambda: samples.places(self.fit.trust, **asked))
        return self.options | ({"unknowns": True} if is_read else {})

    def calibrate(self) -> dict[str, Any] | None:
        asked = self.reading or {}
        is_read = asked and _is_possible(lambda: samples.calibrate(self.fit.trust, **asked))
        return asked if is_read else None

    def figure(self) -> "Figure":
        given: dict[str, Any] = self.plot() | {"rivals": self.rivals, "level": self.level}
        return self.fit.plot(**given)


@dataclass(frozen=True, eq=False)
class PlateChart(Printed):
    """The small curves that are listed."""

    fits: Fits
    options: dict[str, Any]

    def plot(self) -> dict[str, Any]:
        """For a cell, which a long list of groups would swamp."""
        is_named = 0 < len(self.options.get("groups", ())) <= _MOST_NAMED
        return {k: v for k, v in self.options.items() if k != "groups" or is_named}

    def figure(self) -> "Figure":
        return self.fits.plot(**self.options)


def plate_chart_of(bench: Workbench, overview: Overview) -> PlateChart:
    view, order = bench.state.view, listed(overview, bench.desk)
    labels = overview.fits.groups.labels
    options = {
        "groups": None if np.array_equal(order, range(len(labels))) else labels[order].tolist(),
        "log_x": view.log_x,
        "log_y": view.log_y,
        "share_y": view.share_y,
        "size": bench.state.figure.size,
    }
    return PlateChart(overview.fits, _unusual(options))


def _ends(axis: Axis) -> tuple[Any, Any]:
    """With no more digits than can be seen."""
    low, high = axis.ends
    low = low if axis.zero is None else 0.0
    if axis.origin is not None:
        return date_at(low, axis.origin), date_at(high, axis.origin)
    return _short((low, high))


def _short(ends: tuple[float, float]) -> tuple[float, float]:
    for digits in range(3, 17):
        low, high = (float(f"{end:.{digits}g}") for end in ends)
        if abs(low - ends[0]) + abs(high - ends[1]) < 1e-3 * (ends[1] - ends[0]):
            break
    return low, high


def _axes(bench: Workbench, fitted: Fitted) -> dict[str, Any]:
    state, source, view = bench.state, bench.source, bench.state.view
    problem, points = fitted.fit.solution.problem, source.points(state)
    found: dict[str, Any] = {"log_y": view.log_y}
    if (x := problem.variables.get(state.x)) is not None:
        found["x"] = state.x if len(problem.variables) > 1 else None
        if view.log_x or is_log_spaced(x):
            found["log_x"] = view.log_x
        if view.x_range or (view.log_x and x.min() < 0):
            found["xlim"] = _ends(x_axis(state, source))
    is_apart = has_panels(state, source)
    if view.y_range and not (is_apart or (view.log_y and view.y_range[0] <= 0)):
        found["ylim"] = _short(view.y_range)
    if points.are_several and problem.responses.are_several:
        found["panels"] = "response" if is_apart else False
    return found


def y_names(bench: Workbench) -> list[str]:
    """Of the y axes that show responses, from the top down."""
    names = list(response_names(bench.state, bench.state.draft))
    return names if has_panels(bench.state, bench.source) else [", ".join(names)]


def _words(bench: Workbench, fitted: Fitted) -> dict[str, Any]:
    state, titles = bench.state, bench.state.figure.titles
    own = response_names(state, fitted.candidate)
    is_apart = has_panels(state, bench.source)
    up = [titles.get(name) for name in (own if is_apart else [", ".join(own)])]
    return {
        "xlabel": titles.get(state.x) if state.x in fitted.fit.curve.variables else None,
        "ylabel": up if len(up) > 1 and any(up) else up[0],
        "title": state.figure.title or None,
    }


def _band(fitted: Fitted, view: View) -> dict[str, Any]:
    """And where the other predictors are held."""
    problem, cases = fitted.fit.solution.problem, cases_of(fitted, view)
    wanted = {*problem.variables, *cases.settings} - {fitted.state.x}
    at = {name: value for name, value in view.held.items() if name in wanted}
    drawn_at = fitted.source.points(fitted.state, fitted.candidate).levels.names
    is_held = set(problem.variables) - {fitted.state.x, *drawn_at} or at.keys() & problem.variables
    dates = {name: date for name, date in problem.rows.origins.items() if name in at}
    return {
        "interval": None if view.band == "none" or cases.lacking else view.band,
        "at": at | {name: date_at(at[name], date) for name, date in dates.items()} or None,
        "adjust": not is_held,
    }


def chart_of(bench: Workbench, fitted: Fitted) -> Chart:
    state, view, figure = bench.state, bench.state.view, bench.state.figure
    others = (one.fit for one in bench.results.in_order if one.candidate.name != state.selected)
    rivals, peaks = tuple(others) if view.rivals else (), layout_of(fitted.candidate, state.x)
    options = {
        **_band(fitted, view),
        **_axes(bench, fitted),
        **_words(bench, fitted),
        "size": figure.size,
        "legend": figure.legend,
        "bars": view.bars,
        "residuals": figure.residuals,
        "estimates": figure.estimates,
        "components": bool(peaks and (peaks.is_compact or len(peaks.peaks) > 1)),
        "rivals": bool(rivals),
        "smoother": view.smoother and (view.span == View.span or view.span),
        "states": view.states and bool(fitted.fit.curve.unobserved),
    }
    reading = unknowns.keywords(bench, fitted.fit) if bench.shows("unknowns") else None
    potencies = potency.keywords(bench, fitted) if bench.shows("potency") else None
    return Chart(fitted.fit, _unusual(options), rivals, view.level, reading, potencies)
