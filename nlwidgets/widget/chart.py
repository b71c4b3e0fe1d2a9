"""The bqplot figure: axes, data, fits and bands.

Its scales are always linear, in the places that the workbench's axes give, so that log axes, the
gap for zero and dates need no other kind, and the overlay shares one mapping with it.
"""

import math
from io import BytesIO
from typing import Any

import bqplot as bq
import ipywidgets
import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.replicates import Means
from nlwidgets.widget.marks import SYMBOLS, Lines, Scatter, by_symbol
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bars import arrow_strokes
from nlwidgets.workbench.drawing import Drawing, Line
from nlwidgets.workbench.means import bar_outlines
from nlwidgets.workbench.panels import named_spans
from nlwidgets.workbench.points import SAMPLE_SIZE

#: The residuals' strip lies between the plot and the x axis.
STRIP_HEIGHT = 52
PALETTE_SIZE = len(SYMBOLS)
_KIND_COLORS = {"fit": "fit", "band": "fit", "unit": "fit", "better": "well", "smoother": "soft"}
_MOST_TICKS = 9
_DENSITY_CELLS = (280, 140)
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "unit": {"stroke_width": 0.6, "opacities": [0.75]},
    "smoother": {"stroke_width": 1.6, "line_style": "dashed"},
    "state": {"stroke_width": 1.1},
    "rival": {"stroke_width": 1.3},
    "better": {"stroke_width": 2.5, "opacities": [0.75]},
    "fit": {"stroke_width": 2.2},
}


def color(kind: str, index: int | None) -> str:
    """A variable of the theme. A negative index stands for "several colours"."""
    if index is None or index < 0:
        return f"var(--nl-{_KIND_COLORS.get(kind, 'soft') if index is None else 'ink'})"
    return f"var(--nl-group-{index % PALETTE_SIZE})"


def margin_for(y: Axis) -> dict[str, int]:
    """With room on the left for the longest tick, and beyond it the axis's name."""
    longest = max(map(len, y.ticks().values()), default=0)
    return {"top": 38, "right": 16, "bottom": STRIP_HEIGHT + 44, "left": 34 + 8 * max(longest, 4)}


def assign(widget: ipywidgets.Widget, **traits: Any) -> None:
    """Send what has changed, in one message."""
    with widget.hold_sync():
        for name, value in traits.items():
            old = getattr(widget, name)
            if isinstance(old, np.ndarray):
                is_same = np.array_equal(old, np.squeeze(value), equal_nan=True)
            else:
                is_same = not isinstance(value, np.ndarray) and old == value
            if not is_same:
                setattr(widget, name, value)


def show_axis(axis: Axis, scale: bq.LinearScale, drawn: bq.Axis, room: int = 999) -> None:
    """Ticks are skipped until their texts, with a space after each, take `room` characters."""
    every = list(axis.ticks().items())
    needed = sum(len(text) + 1 for _, text in every)
    is_crowded = len(every) > _MOST_TICKS * max(len(named_spans(axis)), 1)
    ticks = dict(every[:: max(math.ceil(needed / room), 1 + is_crowded)])
    # The page looks a label up by its place as JavaScript writes that number.
    labels = {
        np.format_float_positional(place + 0.0, trim="-")
        if place == 0 or 1e-6 <= abs(place) < 1e21
        else np.format_float_scientific(place, trim="-", exp_digits=1): text
        for place, text in ticks.items()
    }
    # New ticks and new ends each start a transition that ends by writing the labels it began
    # with. So the labels go first, and alone: within one message the order is that of a set.
    assign(drawn, tick_labels=labels)
    assign(drawn, label=axis.label, tick_values=np.array(list(ticks)))
    assign(scale, min=axis.low, max=axis.high)


def png_of(pixels: Array) -> bytes:
    """Rows of RGBA bytes, with the first row at the bottom."""
    from PIL import Image

    file = BytesIO()
    Image.fromarray(pixels[::-1].astype(np.uint8)).save(file, "png", compress_level=3)
    return file.getvalue()


def density(drawing: Drawing) -> Array:
    """RGBA pixels whose opacity follows the number of points in each."""
    points, (width, height) = drawing.points, _DENSITY_CELLS
    cells = np.zeros(len(points.y), dtype=np.int32)
    both = (drawing.y, points.y, height), (drawing.x, points.variables[drawing.x.name], width)
    for axis, values, size in both:
        # Cells 0 and size + 1 gather whatever is out of view.
        at = (axis.placed(values, points.which) - axis.low) * (size / (axis.high - axis.low)) + 1
        cells *= size + 2
        cells += np.fmin(np.fmax(at, 0, out=at), size + 1, out=at).astype(np.int32)
    cells[points.excluded | (points.sides != 0)] = 0
    counts = np.bincount(cells, minlength=(width + 2) * (height + 2))
    counts = counts.reshape(height + 2, width + 2)[1:-1, 1:-1]
    pixels = np.full((height, width, 4), 128)
    pixels[..., 3] = (counts > 0) * (70 + 185 * np.sqrt(counts / max(counts.max(), 1)))
    return pixels


def _outline(grid: Array, band: Line) -> tuple[Array, Array]:
    """Along the lower limit and back along the upper, with undefined stretches skipped."""
    defined = np.flatnonzero(np.isfinite(band.y).all(axis=0))
    if not len(defined):
        return np.zeros(2 * len(grid)), np.full(2 * len(grid), np.nan)
    at = np.resize(defined, len(grid))
    at.sort()
    return np.append(grid[at], grid[at[::-1]]), np.append(band.y[0, at], band.y[1, at[::-1]])


class Chart:
    def __init__(self) -> None:
        self._scales = {name: bq.LinearScale(min=0, max=1, allow_padding=False) for name in "xy"}
        below = {"tick_style": {"translate": f"0 {STRIP_HEIGHT}px"}, "label_offset": "86px"}
        beside = {"tick_style": {"translate": "-6px 0"}}
        self._axes = {
            "x": bq.Axis(scale=self._scales["x"], grid_lines="none", **below),
            "y": bq.Axis(scale=self._scales["y"], side="left", **beside),
        }
        self.figure = bq.Figure(axes=list(self._axes.values()), padding_y=0)
        self.figure.add_class("nl-figure")
        self._marks: dict[str, bq.Mark] = {}
        self._shown: list[str] = []
        self._density_of: object = None
        self._images: list[ipywidgets.Image] = []

    def _mark(self, name: str, kind: type[bq.Mark], **traits: Any) -> None:
        """Marks are made on first use, because each costs messages and time to paint."""
        if name in self._marks:
            assign(self._marks[name], **traits)
        else:
            self._marks[name] = kind(scales=self._scales, enable_hover=False, **traits)
        self._shown.append(name)

    def _lines(self, name: str, x: Array, y: Array, colors: list[str], **style: Any) -> None:
        style["opacities"] = style.get("opacities", [1]) * len(colors)
        # bqplot puts a label at a line's last point, and logs an error if that is undefined.
        x, y = np.broadcast_arrays(x, np.atleast_2d(y))
        last = y.shape[1] - 1 - np.isfinite(y[:, ::-1]).argmax(axis=1, keepdims=True)
        x, y = (np.take_along_axis(v, np.arange(y.shape[1]).clip(max=last), 1) for v in (x, y))
        self._mark(name, Lines, x=x, y=y, colors=colors, **style)

    def _dots(
        self, name: str, drawing: Drawing, rows: Array, up: Array | None = None, **style: Any
    ) -> None:
        """`up` has their places on the y axis, if those are not the points' own."""
        points, (x, y) = drawing.points, drawing.places(rows)
        y = y if up is None else up
        seen = np.isfinite(x) & np.isfinite(y)
        rows, x, y = rows[seen], x[seen], y[seen]
        n_groups = 1 if "colors" in style else len(points.keys)
        for symbol, own in by_symbol(points.shade[rows], n_groups):
            shades = points.shade[rows[own]].tolist() if n_groups > 1 else []
            colors = [color("group", shade) for shade in shades] or ["var(--nl-point)"]
            look = {"colors": colors, **style}
            if drawing.weights is not None and name == "points":
                look["opacities"] = (0.15 + 0.7 * drawing.weights[rows[own]] ** 2).tolist()
            self._mark(f"{name} {symbol}", Scatter, x=x[own], y=y[own], marker=symbol, **look)

    def _density(self, drawing: Drawing) -> None:
        """The mark repaints only when it is given another image, so two take turns."""
        self._images = self._images or [ipywidgets.Image(format="png") for _ in range(2)]
        if self._density_of != (key := (drawing.points, drawing.x, drawing.y)):
            self._images.reverse()
            self._density_of, self._images[0].value = key, png_of(density(drawing))
        x, y = (np.array([axis.low, axis.high]) for axis in (drawing.x, drawing.y))
        self._mark("density", bq.Image, image=self._images[0], x=x, y=y)

    def _arrows(self, drawing: Drawing, rows: Array) -> None:
        points = drawing.points
        for shade in np.unique(points.shade[rows] % PALETTE_SIZE).tolist():
            own = rows[points.shade[rows] % PALETTE_SIZE == shade]
            across, up = arrow_strokes(points, own, drawing.x, drawing.y)
            ink = "var(--nl-point)" if len(points.keys) == 1 else color("group", shade)
            if len(across):
                self._lines(f"limits {shade}", across, up, [ink], stroke_width=1.5)

    def _means(self, drawing: Drawing, means: Means) -> None:
        across, up = bar_outlines(drawing.points, means, drawing.x, drawing.y)
        shades, is_one = drawing.points.shade[means.first], len(drawing.points.keys) == 1
        shades = np.where(np.isfinite(up).any(axis=1), shades % PALETTE_SIZE, -1)
        for shade in np.unique(shades[shades >= 0]).tolist():
            ink = "var(--nl-point)" if is_one else color("group", shade)
            own = across[shades == shade].ravel(), up[shades == shade].ravel()
            self._lines(f"mean bars {shade}", *own, [ink], stroke_width=1.25)
        heights = drawing.y.placed(means.mean, drawing.points.which[means.first])
        size = 50 if len(heights) <= 100 else 22
        self._dots("means", drawing, means.first, heights, default_size=size)

    def _unknowns(self, wells: pd.DataFrame, labels: tuple[str, ...]) -> None:
        shades = {label: color("group", at) for at, label in enumerate(labels) if label}
        for beyond, own in wells.groupby(wells["beyond"] != 0):
            self._mark(
                f"unknowns {beyond}",
                Scatter,
                x=own["x"].to_numpy(),
                y=own["y"].to_numpy(),
                marker="triangle-up" if beyond else "diamond",
                colors=[shades.get(label, "var(--nl-ink)") for label in own["group"]],
                fill=False,
                default_size=55,
                stroke_width=1.3,
            )

    def draw(self, drawing: Drawing) -> None:
        margin = margin_for(drawing.y)
        assign(self.figure, fig_margin=margin)
        assign(self._axes["y"], label_offset=f"{margin['left'] - 16}px")
        for name, axis in (("x", drawing.x), ("y", drawing.y)):
            show_axis(axis, self._scales[name], self._axes[name])
        points, self._shown = drawing.points, []
        if points.is_sampled:
            self._density(drawing)
        if bands := drawing.bands:
            x, y = map(
                np.array, zip(*(_outline(drawing.grid, band) for band in bands), strict=True)
            )
            colors = [color(band.kind, band.color) for band in bands]
            fill = {"fill": "inside", "fill_colors": colors, "fill_opacities": [0.16] * len(bands)}
            self._lines("bands", x, y, colors, stroke_width=0, close_path=True, **fill)
        if drawing.error_bars is not None and len(drawing.error_bars[0]):
            self._lines("bars", *drawing.error_bars, ["var(--nl-soft)"], stroke_width=1)
        is_limit = points.sides[points.counted] != 0
        self._arrows(drawing, points.counted[is_limit])
        if not points.is_sampled or len(points.keys) > 1:
            size = 40 if len(points.sample) <= 100 else 18 if len(points.sample) < 800 else 8
            size, opacity = (size, 0.8) if drawing.means is None else (min(size, 10), 0.3)
            measured = points.counted[~is_limit]
            self._dots("points", drawing, measured, default_size=size, opacities=[opacity])
        if points.excluded.any():
            rows = np.flatnonzero(points.excluded)
            rows = rows[:: len(rows) // SAMPLE_SIZE + 1] if points.is_sampled else rows
            style: dict[str, Any] = {"colors": ["var(--nl-soft)"], "stroke_width": 1.2}
            self._dots("excluded", drawing, rows, fill=False, default_size=90, **style)
        grid = np.linspace(drawing.x.low, drawing.x.high, len(drawing.grid))
        for kind, style in _LINE_STYLES.items():
            if lines := [line for line in drawing.lines if line.kind == kind]:
                colors = [color(kind, line.color) for line in lines]
                self._lines(kind, grid, np.array([line.y for line in lines]), colors, **style)
        if drawing.means is not None:
            self._means(drawing, drawing.means)
        if drawing.unknowns is not None:
            self._unknowns(drawing.unknowns, points.labels)
        assign(self.figure, marks=[self._marks[name] for name in self._shown])

    @property
    def widgets(self) -> list[ipywidgets.Widget]:
        return [self.figure, *self._marks.values(), *self._images]
