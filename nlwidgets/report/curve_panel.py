"""One panel of a figure of a fit: the points, the curves and the bands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from nlwidgets.arrays import Array, broken_at_poles
from nlwidgets.data.replicates import means_of, sizes_text
from nlwidgets.engine.observations import sds_of_x
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import counted
from nlwidgets.inference.evaluation import groups_of, row_weights
from nlwidgets.report import canvas
from nlwidgets.report.axes import gap_of
from nlwidgets.report.canvas import Look
from nlwidgets.report.curve_series import Series
from nlwidgets.report.legends import Keys, remark

MOST_CURVES = 60
MOST_BANDS = len(canvas.PALETTE)
_MOST_ERROR_BARS = 300
_BAR = Path(
    [(-0.5, 1), (0.5, 1), (0, 1), (0, -1), (-0.5, -1), (0.5, -1)], [Path.MOVETO, Path.LINETO] * 3
)


@dataclass(frozen=True, eq=False)
class Panel:
    ax: Axes
    series: Series
    #: The fit's rows that it shows.
    rows: Array
    #: For each of the figure's series.
    looks: list[Look]
    #: The range of x that was asked for, in the column's units.
    reach: tuple[float, float] | None
    #: For the legend, after the series' own.
    keys: Keys = field(default_factory=list)

    @cached_property
    def present(self) -> Array:
        return np.unique(self.series.groups.codes[self.rows])

    @cached_property
    def width(self) -> float:
        """Of a fitted curve."""
        return float(rcParams["lines.linewidth"] * min(canvas.type_of(self.ax) / 10, 1))

    def each(self, most: int = MOST_CURVES) -> Iterator[tuple[int, Array]]:
        """Each series, and its rows."""
        codes = self.series.groups.codes[self.rows]
        return ((group, self.rows[codes == group]) for group in self.present[:most])

    def grid(self, own: Array, series: Series | None = None) -> Rows:
        series = series or self.series
        reach, x = self.reach, series.problem.variables.get(series.x or "")
        if reach and x is not None and len(series.groups.levels) > 1:
            low, high = max(reach[0], x[own].min()), min(reach[1], x[own].max())
            reach = (low, high) if low < high else None
        return series.along(own, reach, gap_of(self.ax) or ())

    def _broken(self, x: Array, y: Array) -> Array:
        low, high = gap_of(self.ax) or (0, 0)
        return np.where((x > low) & (x < high), np.nan, y)

    def _make_room(self, x: Array, y: Array) -> Array:
        """A pole, or a band that the data hardly limit, must not flatten the data.

        Returns which values are near enough to have a place.
        """
        scale = self.ax.yaxis.get_transform()
        is_log = self.ax.get_yscale() == "log"
        data, y = (
            np.where(v > 0, v, np.nan) if is_log else v
            for v in (self.series.points[1][self.rows], y)
        )
        data, places = scale.transform(data[np.isfinite(data)]), scale.transform(y)
        if len(data) and (spread := np.ptp(data)) > 0:
            low, high = data.min(), data.max()
            is_far = (places < low - spread) | (places > high + spread)
            places = places.clip(low - spread / 2, high + spread / 2) if is_far.any() else places
        is_shown = np.isfinite(places) & np.isfinite(y)
        self.ax.update_datalim(np.column_stack([x, scale.inverted().transform(places)])[is_shown])
        return np.asarray(is_shown & (places == scale.transform(y)))

    def line(self, x: Array, y: Array, **style: Any) -> None:
        with canvas.not_scaling(self.ax):
            self.ax.plot(
                x,
                y := self._broken(x, broken_at_poles(y)),
                **{"marker": "None", "ls": "-", **style},
            )
        self._make_room(x, y)

    def fill(self, x: Array, low: Array, high: Array, **style: Any) -> None:
        with canvas.not_scaling(self.ax):
            self.ax.fill_between(x, self._broken(x, low), high, linewidth=0, **style)
        self._make_room(np.tile(x, 2), np.append(low, high))

    def _bars(self, rows: Array) -> None:
        """Those that the data give."""
        problem, (x, y) = self.series.problem, (values[rows] for values in self.series.points)
        style: dict[str, Any] = {
            "color": canvas.GUIDE,
            "linewidth": 0.55 * self.width,
            "linestyle": "-",
        }
        if problem.spec.sd:
            sd = row_weights(problem)[rows] ** -0.5
            self.ax.vlines(x, y - sd, y + sd, **style)
        if problem.spec.sd_x:
            sd = sds_of_x(column_expression(problem.spec.sd_x, problem.table), problem.rows)[rows]
            self.ax.hlines(y, x - sd, x + sd, **style)

    def _means(self, rows: Array) -> Array:
        """Returns the rows that are left. Replicates with a limit among them have no mean."""
        series, kind = self.series, self.series.options.bars
        codes, (x, y) = series.groups.codes[rows], (values[rows] for values in series.points)
        x = codes - 0.18 if series.x is None else x
        sets = series.replicates[rows]
        is_plain = ~np.isin(sets, sets[~series.problem.measured[rows]])
        means = means_of(y[is_plain], [sets[is_plain]], kind)
        x, codes = x[is_plain][means.first], codes[is_plain][means.first]
        for group in np.unique(codes):
            own, look = codes == group, self.looks[group]
            colour, thin = look.colour if look.points is None else look.points, 0.6 * self.width
            style: dict[str, Any] = {
                "capsize": canvas.setting("errorbar.capsize", 2),
                "capthick": thin,
            }
            self.ax.errorbar(
                x[own],
                means.mean[own],
                means.bar[own],
                fmt="none",
                ecolor=colour,
                elinewidth=thin,
                color=colour,
                **style,
            )
            canvas.marks(self.ax, x[own], means.mean[own], look, len(x), alpha=1, zorder=3.5)
        if len(x) and (sizes := np.bincount(series.replicates)).max() > 1:
            key = Line2D([], [], color=canvas.ink(), marker=_BAR, ms=8, mew=0.8, ls="")
            self.keys.append((key, f"mean ± {kind.upper()}, {sizes_text(sizes)}"))
        return rows[~is_plain]

    def points(self) -> None:
        series, solution = self.series, self.series.trust.solution
        rows = self._means(self.rows) if series.options.bars else self.rows
        if len(rows) > canvas.MOST_POINTS:
            self.keys.append(remark(f"{canvas.MOST_POINTS:,} of {len(rows):,} points"))
        rows, (x, y) = rows[canvas.sample_of(len(rows))], series.points
        sides, weights = solution.errors.sides, solution.robustness_weights
        sides = np.zeros(len(rows)) if sides is None else sides[rows]
        is_light = np.zeros(len(rows), dtype=bool) if weights is None else weights[rows] < 0.5
        if len(rows) <= _MOST_ERROR_BARS:
            self._bars(rows[sides == 0])
        kinds = {
            "": ((sides == 0) & ~is_light, None, False),
            "down-weighted": ((sides == 0) & is_light, None, True),
            "below a limit": (sides < 0, canvas.arrow(-1), False),
            "above a limit": (sides > 0, canvas.arrow(1), False),
        }
        # Many series share a few looks, and so a few artists.
        distinct = {repr(look): at for at, look in enumerate(self.looks)}
        shades = np.array([distinct[repr(look)] for look in self.looks])[series.groups.codes[rows]]
        for name, (chosen, marker, is_hollow) in kinds.items():
            for shade in np.unique(shades[chosen]):
                own, look = rows[chosen & (shades == shade)], self.looks[shade]
                look = look if marker is None else look._replace(marker=marker)
                canvas.marks(self.ax, x[own], y[own], look, len(rows), is_hollow)
            if name and chosen.any():
                style: dict[str, Any] = (
                    {"ms": 4.5}
                    if marker is None
                    else {"ms": 6.5, "marker": canvas.arrow(sides[chosen][0], is_centred=True)}
                )
                self.keys.append(
                    (Look(canvas.ink()).key(ls="", mfc="none", mew=0.9, **style), name)
                )
        if sides.any():
            self._make_room_for_arrows(x[rows], y[rows], sides)

    def count_hidden(self) -> None:
        """Once the axes have their limits: the points that lie beyond them, or have no place."""
        ax, (x, y) = self.ax, (values[self.rows] for values in self.series.points)
        is_hidden = np.zeros(len(x), dtype=bool)
        for values, axis in ((x, ax.xaxis), (y, ax.yaxis)):
            if axis.get_scale() == "log":
                is_hidden |= values <= 0
            if not (ax.get_autoscalex_on() if axis is ax.xaxis else ax.get_autoscaley_on()):
                low, high = sorted(axis.get_view_interval())
                is_hidden |= (values < low) | (values > high)
        if count := int(np.count_nonzero(is_hidden)):
            self.keys.append(remark(f"{counted(count, 'point')} not shown, but fitted"))

    def _make_room_for_arrows(self, x: Array, y: Array, sides: Array) -> None:
        scale = self.ax.yaxis.get_transform()
        places = scale.transform(y[y > 0] if self.ax.get_yscale() == "log" else y)
        if len(places):
            self._make_room(
                x, scale.inverted().transform(scale.transform(y) + 0.04 * sides * np.ptp(places))
            )

    def excluded(self, factors: tuple[str, ...]) -> None:
        x, y = self.series.excluded(self.rows, factors)
        if len(x):
            style: dict[str, Any] = {
                "color": canvas.GUIDE,
                "marker": "x",
                "ls": "",
                "ms": 5,
                "mew": 1,
            }
            with canvas.not_scaling(self.ax):
                self.ax.plot(x, y, **style)
            far = int(np.count_nonzero(~self._make_room(x, y)))
            self.keys.append(
                (Line2D([], [], **style), "excluded" + f", {far} off the axes" * bool(far))
            )

    def curves(self, names: list[str]) -> None:
        """`names` label the series' curves, for a legend that the user may make later."""
        series, problem, interval = self.series, self.series.problem, self.series.options.interval
        interval = interval if len(self.present) <= MOST_BANDS or series.x is None else None
        for group, own in self.each():
            rows, look = self.grid(own), self.looks[group]
            found = series.curve(rows, interval)
            if series.x is None:
                self._level(group, found)
                continue
            x, label = series.across(rows), canvas.as_label(names[group])
            style: dict[str, Any] = {"color": look.colour, "ls": look.dashes, "lw": self.width}
            self.line(x, found["fit"], zorder=3, label=label, gid="curve", **style)
            if interval:
                self.fill(x, found["lower"], found["upper"], color=look.colour, alpha=0.16)
        if series.trust.solution.effects.names and series.x is not None:
            lines = groups_of(problem, (*problem.unit_factors, *series.coloured)).codes[self.rows]
            for line in np.unique(lines)[:MOST_CURVES]:
                rows = self.grid(own := self.rows[lines == line])
                found = series.curve(rows, None, problem.units.codes[own[0]])
                colour = self.looks[series.groups.codes[own[0]]].colour
                self.line(
                    series.across(rows), found["fit"], color=colour, lw=0.4 * self.width, alpha=0.5
                )
        if interval and not series.trust.is_void:
            colour = self.looks[0].colour if len(self.looks) == 1 else canvas.GUIDE
            key = (
                Patch(color=colour, alpha=0.22, lw=0) if series.x else Line2D([], [], color=colour)
            )
            self.keys.append((key, series.band_name))
        if series.held and not series.is_adjusted:
            self.keys.append(remark(f"curve at {series.where_held}"))
        if len(self.present) > MOST_CURVES:
            self.keys.append(remark(f"curves for {MOST_CURVES} of {len(self.present):,} groups"))

    def _level(self, group: int, found: dict[str, Array]) -> None:
        """With no predictor, a group has one fitted value."""
        colour = self.looks[group].colour
        self.ax.plot(group + 0.1, found["fit"], "_", color=colour, ms=12, mew=1.3 * self.width)
        if "lower" in found:
            self.ax.vlines(group + 0.1, found["lower"], found["upper"], color=colour, lw=self.width)
        self.ax.update_datalim([(group - 0.4, 0), (group + 0.4, 0)], updatey=False)
