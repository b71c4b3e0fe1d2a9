"""What the chart shows, as places along its axes. The live and still figures both draw it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array, broken_at_poles
from nlwidgets.data.levels import MOST_LEVELS
from nlwidgets.data.replicates import Means, sizes_text
from nlwidgets.digits import readable
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.errors import InputError, counted, prose
from nlwidgets.smoothing import smooth
from nlwidgets.workbench import unknowns
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bars import bar_strokes, sds_of_x, sds_of_y
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.framing import out_of_view, places_of, x_axis, y_axis
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.means import chart_means
from nlwidgets.workbench.numbers import percent
from nlwidgets.workbench.panels import confined, without_far_branch
from nlwidgets.workbench.peak_layout import is_compact
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.predicting import cases_of, new_rows
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.starts import held_predictors, lead_group, traces_of
from nlwidgets.workbench.traces import Trace

Kind = Literal["fit", "unit", "rival", "better", "smoother", "state"]

MOST_CURVES = 60
MOST_BANDS = 8
#: A peak of a spectrum may be only a few pixels wide.
_PLACES_FOR_PEAKS = 961
_MOST_STATES = 8
_MOST_TO_SMOOTH = 20_000
# How far a group's curve runs past its own rows, as a share of the axis.
_OVERHANG = 0.04
_BAND_NAMES = {"confidence": "band", "prediction": "prediction band"}


@dataclass(frozen=True, eq=False)
class Line:
    """Places on the y axis along the drawing's grid. A band has two rows of them."""

    kind: Kind
    y: Array
    #: Its place in the palette, or None for the colour of its kind.
    color: int | None = None


@dataclass(frozen=True)
class Key:
    text: str
    kind: Kind | Literal["band", "group", "excluded", "note"]
    color: int | None = None


@dataclass(eq=False)
class Drawing:
    x: Axis
    y: Axis
    points: Points
    grid: Array
    is_zoomed: bool
    lines: list[Line] = field(default_factory=list)
    bands: list[Line] = field(default_factory=list)
    #: As `bar_strokes` gives them.
    error_bars: tuple[Array, Array] | None = None
    #: Drawn over the points, which are then faint.
    means: Means | None = None
    #: How much each point counts in a robust fit, from 0 to 1.
    weights: Array | None = None
    #: As `unknowns.on_chart` gives them.
    unknowns: pd.DataFrame | None = None
    legend: list[Key] = field(default_factory=list)

    def places(self, rows: Array) -> tuple[Array, Array]:
        return places_of(self.points, rows, self.x, self.y, self.is_zoomed)


def coefficients_of(fit: Fit) -> dict[str, float]:
    """With the stand-ins for those that a group of controls lacks."""
    solution = fit.solution
    return {
        **dict(fit.fixed),
        **dict(zip(solution.problem.names, solution.theta.tolist(), strict=True)),
    }


class _Painter:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.state, self.source = bench, bench.state, bench.source
        points = self.source.points(self.state)
        sd = sds_of_y(self.state, self.source)
        x, self.names = (
            x_axis(self.state, self.source),
            response_names(self.state, self.state.draft),
        )
        has_peaks = is_compact(self.state.draft, self.state.x)
        grid, self.along = x.grid(_PLACES_FOR_PEAKS) if has_peaks else x.grid()
        self.is_margin = self.along < points.variables[self.state.x].min(initial=0)
        self.states = self._unobserved(points) if self.state.view.states else {}
        means = chart_means(points, self.state.view.bars)
        y = y_axis(self.state, self.source, sd, self.states, means)
        is_zoomed = bool(self.state.view.x_range or self.state.view.y_range)
        bars = bar_strokes(points, x, y, sds_of_x(self.state, self.source), sd)
        self.drawing = Drawing(x, y, points, grid, is_zoomed, error_bars=bars, means=means)

    def _unobserved(self, points: Points) -> dict[str, Array]:
        """In the handles' group, from the fit on show or else from the dashed curve."""
        state, source, shown = self.state, self.source, self.bench.results.shown
        try:
            if shown and shown.candidate.hypothesis == state.draft.hypothesis:
                curves = source.curves(shown.state, shown.candidate)
                coefficients = coefficients_of(shown.fit)
            else:
                curves, coefficients = source.curves(state), source.start(state)
        except InputError:
            return {}
        at = {state.x: self.along, **held_predictors(state, source)}
        group = min(curves.lead(lead_group(state, source)), curves.n_groups - 1)
        # Run backwards from before the data, a system soon blows up and would set the scale.
        is_early = self.along < points.variables[state.x].min(initial=np.inf)
        heights = [
            np.where(is_early, np.nan, own) for own in curves.states(coefficients, at, group)
        ]
        return dict(list(zip(curves.curve.unobserved, heights, strict=True))[:_MOST_STATES])

    def unobserved(self) -> None:
        for at, (name, heights) in enumerate(self.states.items()):
            color = len(self.drawing.points.keys) + at
            self._add("state", heights, color, len(self.names) + at)
            self.drawing.legend.append(Key(f"{name}, not measured", "state", color))

    def _add(
        self, kind: Kind, heights: Array, color: int | None, track: int, band: bool = False
    ) -> None:
        drawing = self.drawing
        places = drawing.y.placed(heights if band else broken_at_poles(heights), track)
        if band:
            places[0] = np.where(np.isnan(places[0]), -np.inf, places[0])
        places = without_far_branch(places, drawing.y, track, self.is_margin)
        places = confined(places, drawing.y, track, band)
        line = Line(kind, np.where(np.isnan(drawing.grid), np.nan, places), color)
        (drawing.bands if band else drawing.lines).append(line)

    def tracks(self, fitted: Fitted) -> dict[int, int]:
        """Where each of a fit's responses is in the chart, if it is there in the same units."""
        names = response_names(self.state, fitted.candidate)
        return {at: self.names.index(name) for at, name in enumerate(names) if name in self.names}

    def _traces(self, fitted: Fitted, group: int) -> list[Trace]:
        return traces_of(self.state, self.source, group, fitted.state, fitted.candidate)

    def _color(self, fitted: Fitted, trace: Trace, track: int) -> int | None:
        """Curves keep the colours of their points, whichever fit they belong to."""
        drawn, own = self.drawing.points, self.source.points(fitted.state, fitted.candidate)
        if trace.shade is not None:
            key = own.levels.keys[trace.shade]
            return drawn.keys.index(key) if key in drawn.keys else trace.shade
        if drawn.levels.keys:
            return -1
        is_grouped = self.source.curves(fitted.state, fitted.candidate).layout.grouped
        if not is_grouped and len(self._traces(fitted, 0)) == 1:
            return None if drawn.keys is drawn.labels else track
        label = own.labels[trace.group]
        return drawn.labels.index(label) if label in drawn.labels else trace.group

    def _groups(self, fitted: Fitted, most: int, fewer: int) -> list[int]:
        """All the groups; of more than `most`, the first `fewer` and the handles' own."""
        labels = self.source.points(fitted.state, fitted.candidate).labels
        if not self.source.curves(fitted.state, fitted.candidate).layout.grouped:
            return [0]
        first = range(len(labels) if len(labels) <= most else fewer)
        lead = [labels.index(name) for name in [self.state.view.group] if name and name in labels]
        return sorted({*first, *lead})

    def _near_its_rows(self, fitted: Fitted, group: int, heights: Array) -> Array:
        """Without the stretches where only other groups have data."""
        if not self.source.curves(fitted.state, fitted.candidate).layout.grouped:
            return heights
        axis, grid = self.drawing.x, self.drawing.grid
        lows, highs = self.source.points(fitted.state, fitted.candidate).extents[self.state.x]
        low = axis.place(lows[group]) if lows[group] > lows.min() else -np.inf
        high = axis.place(highs[group]) if highs[group] < highs.max() else np.inf
        overhang = _OVERHANG * (axis.high - axis.low)
        return np.where((grid < low - overhang) | (grid > high + overhang), np.nan, heights)

    def _is_beyond(self, fitted: Fitted, fit: Fit, trace: Trace, response: int) -> Array | bool:
        """Where a group of controls would need a parameter that it does not have."""
        if all(term.idle is None for term in fit.solution.problem.mean.layout.terms):
            return False
        points = self.source.points(fitted.state, fitted.candidate)
        like = points.positions[points.firsts[[trace.group]]]
        new = new_rows(fitted, like, self.along, [trace.at], [response])
        return fit.predict(new, None, per_unit=False)["fit"].isna().to_numpy()

    def _curves(self, fitted: Fitted, fit: Fit) -> Iterator[tuple[Trace, int, Array]]:
        """Of each series: its trace, its track and its heights."""
        curves = self.source.curves(fitted.state, fitted.candidate)
        points = self.source.points(fitted.state, fitted.candidate)
        groups = self._groups(fitted, MOST_CURVES, MOST_CURVES)
        traces = [one for group in groups for one in self._traces(fitted, group)[:MOST_CURVES]]
        others = {name: np.array([[one.at[name]] for one in traces]) for name in traces[0].at}
        of_group = np.array([[one.group] for one in traces])
        for response, track in self.tracks(fitted).items():
            at = {self.state.x: self.along, **others, **points.on(response)}
            heights = curves.heights(coefficients_of(fit), at, of_group)
            heights = np.broadcast_to(heights, (len(traces), len(self.along)))
            for trace, own in zip(traces, heights, strict=True):
                own = np.where(self._is_beyond(fitted, fit, trace, response), np.nan, own)
                yield trace, track, self._near_its_rows(fitted, trace.group, own)

    def fit(self, fitted: Fitted) -> None:
        points = self.source.points(fitted.state, fitted.candidate)
        curves = self.source.curves(fitted.state, fitted.candidate)
        coefficients = coefficients_of(fitted.fit)
        if fitted.fit.solution.effects.names:
            self._units(fitted, points)
        for trace, track, heights in self._curves(fitted, fitted.fit):
            self._add("fit", heights, self._color(fitted, trace, track), track)
        if curves.layout.grouped and curves.n_groups > MOST_CURVES:
            self.drawing.legend.append(Key(f"{MOST_CURVES} of {curves.n_groups:,} curves", "note"))
        name = "last fit" if self.bench.results.is_stale else "fit"
        name += ", mean curve" * bool(fitted.fit.solution.effects.names)
        rmse = "≈ " * points.is_sampled + " / ".join(
            map(readable, curves.rmses(coefficients, points))
        )
        is_coloured = curves.layout.grouped or points.are_several or points.levels.names
        self.drawing.legend.append(Key(f"{name} · RMSE {rmse}", "fit", -1 if is_coloured else None))
        if self.state.view.band != "none":
            self._bands(fitted)
        if fitted.candidate.errors.loss != "squares":
            with suppress(Stopped):
                self._weights(fitted)
        self.drawing.unknowns = unknowns.on_chart(
            self.bench, fitted, self.drawing.x, self.drawing.y
        )
        if (placed := self.drawing.unknowns) is not None:
            text = "◇ unknowns" + ", △ off the chart" * bool(placed["beyond"].any())
            self.drawing.legend.append(Key(text, "note"))
        if fitted.fit.better is not None:
            for _, track, heights in self._curves(fitted, fitted.fit.better):
                self._add("better", heights, None, track)
            self.drawing.legend.append(Key("a better fit", "better"))

    def _weights(self, fitted: Fitted) -> None:
        if (rows := self.bench.results.residuals(fitted)) is not None:
            weights = np.ones(len(self.drawing.points.y) + 1)
            weights[self.drawing.points.places_of(rows)] = rows["robustness_weight"].clip(0, 1)
            self.drawing.weights = weights[:-1]
            self.drawing.legend.append(Key("faint points count for less", "note"))

    def _predicted(
        self,
        fitted: Fitted,
        label: str,
        rows: Array,
        responses: list[int],
        units: bool,
        held: Sequence[Mapping[str, float]],
    ) -> pd.DataFrame | None:
        band, level = None if units else self.state.view.band, self.state.view.level

        def predict(fit: Fit) -> pd.DataFrame:
            new = new_rows(fitted, rows, self.along, held, responses)
            return fit.predict(new, band, level, per_unit=units)

        key = band, level, self.along.tobytes(), repr(held), rows.tobytes(), *responses
        with suppress(InputError):
            return self.bench.results.of(fitted, label, predict, *key)
        return None

    def _bands(self, fitted: Fitted) -> None:
        if not (groups := self._groups(fitted, MOST_BANDS, 0)):
            return
        view, legend = self.state.view, self.drawing.legend
        cases = cases_of(fitted, view)
        if cases.lacking:
            text = f"for a prediction band, give the new observation's {prose(cases.lacking)}"
            legend.append(Key(text, "note"))
            return
        tracks = self.tracks(fitted)
        wanted = (case for case in cases.each if case.group in groups and case.response in tracks)
        shown = [(case, trace) for case in wanted for trace in self._traces(fitted, case.group)]
        strata = list(dict.fromkeys(case.stratum for case, _ in shown if case.stratum))
        if strata and len(shown) > MOST_BANDS * len(tracks):
            legend.append(Key("too many strata for bands: see the Predict tab", "note"))
            return
        if len({(case.group, *trace.at.values()) for case, trace in shown}) > MOST_LEVELS:
            legend.append(Key("too many curves for bands: see the Predict tab", "note"))
            return
        rows = np.array([case.row for case, _ in shown], dtype=int)
        responses = [case.response for case, _ in shown]
        held = [{**cases.settings, **trace.at} for _, trace in shown]
        found = self._predicted(fitted, "Drawing the band", rows, responses, False, held)
        if found is None or not shown:
            return
        # The strata take the colours that follow those of the points.
        colors = {name: len(self.drawing.points.keys) + at for at, name in enumerate(strata)}
        limits = found[["lower", "upper"]].to_numpy(float).reshape(len(rows), -1, 2)
        for (case, trace), band in zip(shown, limits, strict=True):
            ends = self._near_its_rows(fitted, case.group, band.T.copy())
            track = tracks[case.response]
            color = colors.get(case.stratum, self._color(fitted, trace, track))
            self._add("fit", ends, color, track, band=True)
        if np.isfinite(limits).any():
            name = f"{percent(view.level)} {_BAND_NAMES[view.band]}"
            legend.append(Key(" for ".join(filter(None, [name, cases.described(fitted)])), "band"))
            legend += [Key(stratum, "band", color) for stratum, color in colors.items()]

    def _units(self, fitted: Fitted, points: Points) -> None:
        columns = parse_crossing(fitted.candidate.errors.unit, self.source.table)
        rows = self.source.table.take(points.positions[points.counted])
        pairs = np.array([*(rows.factor(c).codes for c in columns), points.group[points.counted]])
        pairs, tracks = np.vstack([pairs, points.which[points.counted]]), self.tracks(fitted)
        known = (pairs >= 0).all(axis=0) & np.isin(pairs[-1], list(tracks))
        used, pairs = points.counted[known], pairs[:, known]
        firsts = used[np.unique(pairs, axis=1, return_index=True)[1]][: MOST_CURVES * len(tracks)]
        asked = points.positions[firsts], points.which[firsts].tolist()
        traces = [self._trace_through(fitted, points, first) for first in firsts]
        found = self._predicted(fitted, "Drawing the units", *asked, True, [t.at for t in traces])
        if found is not None:
            each = found["fit"].to_numpy(float).reshape(len(firsts), -1)
            for first, trace, heights in zip(firsts, traces, each, strict=True):
                track = tracks[points.which[first]]
                own = self._near_its_rows(fitted, trace.group, heights)
                self._add("unit", own, self._color(fitted, trace, track), track)

    def _trace_through(self, fitted: Fitted, points: Points, point: int) -> Trace:
        def distance(trace: Trace) -> float:
            return sum(abs(at - points.variables[name][point]) for name, at in trace.at.items())

        return min(self._traces(fitted, points.group[point]), key=distance)

    def rivals(self) -> None:
        """Those whose y is in the same units."""
        results = self.bench.results
        for number, candidate in enumerate(self.state.candidates):
            fitted = results.fits.get(candidate.name)
            if fitted and candidate.name != self.state.selected and self.tracks(fitted):
                color = len(self.drawing.points.keys) + number
                for _, track, heights in self._curves(fitted, fitted.fit):
                    self._add("rival", heights, color, track)
                self.drawing.legend.append(Key(candidate.name, "rival", color))

    def smoother(self) -> None:
        """Smooths what is seen, so on a log axis it smooths the logarithms."""
        drawing, points, span = self.drawing, self.drawing.points, self.state.view.span

        is_stepped = bool(points.levels.keys)
        sets, count = (
            (points.shade, len(points.keys)) if is_stepped else (points.group, len(points.labels))
        )
        series = list(product(range(min(count, MOST_BANDS)), range(len(self.names))))
        plain = Axis("", 0, 1, self.state.view.log_y)

        def guides() -> list[Array]:
            x, y = drawing.x.place(points.variables[drawing.x.name]), plain.place(points.y)
            usable = ~points.excluded & np.isfinite(x) & np.isfinite(y)
            found = []
            for group, response in series:
                rows = np.flatnonzero(usable & (sets == group) & (points.which == response))
                rows = rows[:: len(rows) // _MOST_TO_SMOOTH + 1]
                heights = np.full(len(drawing.grid), np.nan)
                if len(rows):
                    inside = (drawing.grid >= x[rows].min()) & (drawing.grid <= x[rows].max())
                    heights[inside] = smooth(x[rows], y[rows], drawing.grid[inside], span=span)
                found.append(heights)
            return found

        try:
            key = points, drawing.x, len(drawing.grid), plain.log, span
            found = self.bench.jobs.later(key, guides, "Smoothing")
        except Stopped:
            return
        except InputError:
            drawing.legend.append(Key("too few points for the smoother: widen its span", "note"))
            return
        for (group, response), heights in zip(series, found or (), strict=False):
            color = group if count > 1 else response if points.are_several else None
            self._add("smoother", plain.value(heights), color, response)
        drawing.legend.append(Key("smoother", "smoother"))

    def keys(self) -> None:
        drawing, points = self.drawing, self.drawing.points
        if 1 < len(points.keys) <= MOST_BANDS:
            drawing.legend += [Key(label, "group", g) for g, label in enumerate(points.keys)]
        elif points.levels.keys:
            text = f"a colour for each {points.levels.name}: point at one to read it"
            drawing.legend.append(Key(text, "note"))
        if drawing.means is not None:
            text = f"means ± {str(self.state.view.bars).upper()}, {sizes_text(drawing.means.n)}"
            drawing.legend.append(Key(text, "note"))
        for side, text in ((-1, "↓ below a limit"), (1, "↑ above a limit")):
            drawing.legend += [Key(text, "note")] * (side in points.sides[points.counted])
        is_hidden = np.zeros(len(points.y), dtype=bool)
        if drawing.is_zoomed or drawing.x.log or self.state.view.log_y or self.state.excluded:
            is_hidden = out_of_view(points, drawing.x, drawing.y)
        if self.state.excluded:
            beyond = len(np.unique(points.positions[is_hidden & points.excluded]))
            text = f"{len(self.state.excluded):,} excluded" + f", {beyond:,} off the axes" * bool(
                beyond
            )
            drawing.legend.append(Key(text, "excluded"))
        if count := int(np.count_nonzero(is_hidden & ~points.excluded)):
            drawing.legend.append(Key(f"{counted(count, 'point')} not shown, but fitted", "note"))


@np.errstate(all="ignore")
def draw(bench: Workbench) -> Drawing:
    painter, shown, view = _Painter(bench), bench.results.shown, bench.state.view
    if shown and painter.tracks(shown):
        painter.fit(shown)
    if view.rivals:
        painter.rivals()
    if view.smoother:
        painter.smoother()
    painter.keys()
    painter.unobserved()
    return painter.drawing
