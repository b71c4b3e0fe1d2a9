"""A still picture of the chart, for readers with no live widget: HTML exports, GitHub, print."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np

from nlwidgets.widget.chart import density
from nlwidgets.widget.markup import tag
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.drawing import Drawing, draw
from nlwidgets.workbench.panels import named_spans


def _png(drawing: Drawing, title: str) -> bytes:
    from matplotlib.figure import Figure

    from nlwidgets.report.canvas import PALETTE

    panels = named_spans(drawing.y)
    height = max(3.8, 0.84 + 1.1 * len(panels))
    figure = Figure(figsize=(6.4, height))
    axes = figure.add_axes((0.11, 0.494 / height, 0.86, 1 - 0.836 / height))
    for name, (low, high) in panels:
        style: dict[str, Any] = {"rotation": 90, "va": "center", "parse_math": False}
        axes.text(-0.115, (low + high) / 2, name, transform=axes.transAxes, **style)
        axes.axhline(low, color="black", linewidth=0.8)
    x, y, points = drawing.x, drawing.y, drawing.points
    if points.is_sampled:
        ends = (x.low, x.high, y.low, y.high)
        axes.imshow(density(drawing), origin="lower", extent=ends, aspect="auto")
    else:
        across, up = drawing.places(points.sample)
        colors = np.take(
            PALETTE if len(points.keys) > 1 else ["#3b4046"], points.shade, mode="wrap"
        )
        used = ~points.excluded
        axes.scatter(across[used], up[used], s=14, c=colors[used].tolist(), linewidths=0)
        axes.scatter(across[~used], up[~used], s=20, c="grey", marker="x", linewidths=1)
    for line in drawing.lines:
        color = PALETTE[(line.color or 0) % len(PALETTE)]
        axes.plot(drawing.grid, line.y, color=color, linewidth=1.8 if line.kind == "fit" else 0.7)
    for axis, drawn in ((x, axes.xaxis), (y, axes.yaxis)):
        ticks = axis.ticks()
        drawn.set_ticks(list(ticks), list(ticks.values()))
        drawn.set_label_text(axis.name, parse_math=False)
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    file = BytesIO()
    figure.savefig(file, format="png", dpi=100, facecolor="white")
    return file.getvalue()


class Picture:
    """An output below the widget, which the page hides. It follows the chart."""

    def __init__(self, bench: Workbench, owner: str) -> None:
        self._bench, self._owner = bench, owner
        self._is_displayed = False
        self._shows: object = None

    def encoded(self) -> str:
        with self._bench.changing():
            results, drawing = self._bench.results, draw(self._bench)
        title = results.shown.candidate.name if results.shown else "not fitted"
        title += ", fitted before the last changes" * results.is_stale
        return b64encode(_png(drawing, title)).decode()

    def _output(self) -> dict[str, Any]:
        self._shows, png = self._subject(), self.encoded()
        source = f"data:image/png;base64,{png}"
        image = tag(f"img.picture-{self._owner}", src=source, alt="The data and the fitted curve")
        return {"text/html": str(image), "image/png": png}

    def display(self) -> None:
        from IPython.display import display

        display(self._output(), raw=True, display_id=self._owner)
        self._is_displayed = True

    def _is_behind(self) -> bool:
        return self._is_displayed and self._shows != self._subject()

    def _subject(self) -> object:
        """All that the picture depends on, except the handles."""
        bench, state = self._bench, self._bench.state
        fits = bench.results.shown, bench.results.in_order
        return fits, bench.source, state.rows_key, state.view, state.draft.hypothesis

    def update(self) -> None:
        from IPython.display import update_display

        if self._is_behind():
            update_display(self._output(), raw=True, display_id=self._owner)

    def follow(self) -> None:
        """Ask for an update once the more urgent work is done."""
        if self._is_behind():
            self._bench.jobs.later(object(), self.update, "Drawing")
