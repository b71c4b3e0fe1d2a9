"""Three bqplot figures of the residuals. Pointing at a dot lights its row in the main chart."""

from collections.abc import Callable
from typing import Any

import bqplot as bq
import ipywidgets
import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.responses import share_a_scale
from nlwidgets.errors import InputError
from nlwidgets.widget.chart import assign, color, show_axis
from nlwidgets.widget.marks import Lines, Scatter, by_symbol
from nlwidgets.workbench.axes import Axis, axis_for
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.results import Fitted

_MARGIN = {"top": 14, "right": 14, "bottom": 38, "left": 48}
# The characters that fit under a panel at its narrowest.
_TICK_ROOM = 21


class _Panel:
    def __init__(self, on_hover: Callable[[int], None]) -> None:
        self._scales = {name: bq.LinearScale(min=0, max=1, allow_padding=False) for name in "xy"}
        self._axes = {
            "x": bq.Axis(scale=self._scales["x"], grid_lines="none", label_offset="32px"),
            "y": bq.Axis(scale=self._scales["y"], side="left", label_offset="32px"),
        }
        self._guides = Lines(
            scales=self._scales, colors=["var(--nl-soft)"], stroke_width=1, line_style="dashed"
        )
        self._on_hover = on_hover
        #: The mark of each symbol, and which of the dots it has.
        self._dots: dict[str, Scatter] = {}
        self._members: dict[str, Array] = {}
        self.figure = bq.Figure(
            marks=[self._guides],
            axes=list(self._axes.values()),
            fig_margin=_MARGIN,
            padding_y=0,
        )

    def _point(self, mark: Scatter, event: dict[str, Any]) -> None:
        members, index = self._members.get(mark.marker, ()), event["data"]["index"]
        if isinstance(index, int) and 0 <= index < len(members):
            self._on_hover(members[index])

    def _mark(self, symbol: str) -> Scatter:
        if symbol not in self._dots:
            mark = Scatter(scales=self._scales, marker=symbol, default_size=30, opacities=[0.75])
            mark.on_hover(self._point)
            mark.on_element_click(self._point)
            self._dots[symbol] = mark
        return self._dots[symbol]

    def draw(
        self, x: Axis, y: Axis, dots: tuple[Array, Array], guides: Any, groups: tuple[Array, int]
    ) -> None:
        """`groups` is the shade of each dot, and the number of groups."""
        for name, axis in (("x", x), ("y", y)):
            show_axis(axis, self._scales[name], self._axes[name], _TICK_ROOM)
        along = np.nan_to_num(x.place(dots[0]), nan=2 * x.low - x.high)
        self._members = dict(by_symbol(*groups))
        for symbol, own in self._members.items():
            colors = [color("group", shade) for shade in groups[0][own].tolist()]
            colors = colors if groups[1] > 1 else ["var(--nl-fit)"]
            assign(self._mark(symbol), x=along[own], y=dots[1][own], colors=colors)
        assign(self.figure, marks=[self._guides, *map(self._mark, self._members)])
        for symbol in self._dots.keys() - self._members.keys():
            self._dots.pop(symbol).close()
        across, up = guides or (np.array([x.low, x.high]), np.zeros(2))
        assign(self._guides, x=across, y=up)


class ResidualFigures:
    def __init__(self, light: Callable[[int], None]) -> None:
        self._light = light
        self._positions = np.zeros(0, dtype=int)
        self._drawn: tuple[Fitted, bool] | None = None
        self._panels = [_Panel(self._hover) for _ in range(3)]
        self.box = ipywidgets.Box([panel.figure for panel in self._panels])
        self.box.add_class("nl-residual-figures")

    def _hover(self, index: int) -> None:
        self._light(int(self._positions[index]))

    def draw(self, bench: Workbench) -> bool:
        """Whether there is anything to show. Figures of any but the present fit are dimmed."""
        if (fitted := bench.results.shown) is None or not self._draw(bench, fitted):
            self._drawn = None
            return False
        is_stale = bench.results.is_stale or (self._drawn and self._drawn[0].key != fitted.key)
        (self.box.add_class if is_stale else self.box.remove_class)("nl-stale-figures")
        return True

    def _draw(self, bench: Workbench, fitted: Fitted) -> bool:
        if self._drawn == (drawn := (fitted, bench.state.view.log_x)):
            return True
        try:
            rows, checks = bench.results.residuals(fitted), bench.results.diagnostics(fitted)
        except InputError:
            return False
        if rows is None or checks is None:
            return self._drawn is not None and self._drawn[0].source is fitted.source
        points, x = bench.source.points(fitted.state, fitted.candidate), fitted.state.x
        qq = checks.qq.assign(point=points.places_of(checks.qq))
        qq = qq[qq["point"].isin(points.counted) & np.isfinite(qq["sample"])]
        qq = qq.sort_values("theoretical")
        if qq.empty:
            return False
        self._positions, at = qq["position"].to_numpy(), qq["point"].to_numpy()
        groups = points.shade[at], len(points.keys)
        residual, expected = qq["sample"].to_numpy(), qq["theoretical"].to_numpy()
        envelope = qq[["lower", "upper"]].to_numpy().T
        up = axis_for("standardised residual", np.append(residual, [-2.5, 2.5]))
        heights, label = rows["fitted"].set_axis(points.places_of(rows)).loc[at], "fitted"
        if not share_a_scale([own for _, own in heights.groupby(points.which[at])]):
            heights -= heights.groupby(points.which[at]).transform("min")
            heights /= np.where(points.spans > 0, points.spans, 1.0)[points.which[at]]
            label = "fitted, as a share of its range"
        heights = heights.to_numpy()
        across = points.variables[x][at]
        along = axis_for(x, across, log=bench.state.view.log_x, origin=points.origins[x])
        by_fitted, by_x, normal = self._panels
        by_fitted.draw(axis_for(label, heights), up, (heights, residual), None, groups)
        by_x.draw(along, up, (across, residual), None, groups)
        quantiles = axis_for("normal quantile", expected)
        normal.draw(quantiles, up, (expected, residual), (expected, envelope), groups)
        self._drawn = drawn
        return True
