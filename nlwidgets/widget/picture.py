"""A still picture and the estimates, for readers with no kernel: HTML exports, GitHub, print."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from nlwidgets.widget.chart import density
from nlwidgets.widget.markup import Html, tag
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


class _Output(NamedTuple):
    #: All that it depends on, except the handles.
    subject: object
    formats: dict[str, str]


class Picture:
    """An output below the widget, which a live page hides. It follows the chart."""

    def __init__(self, bench: Workbench, owner: str) -> None:
        self._bench, self._owner = bench, owner
        self._shown: _Output | None = None
        self._made = _Output(None, {})
        self._failed: object = None

    def _subject(self) -> object:
        bench, state = self._bench, self._bench.state
        fits = bench.results.shown, bench.results.in_order
        return fits, bench.source, state.rows_key, state.view, state.draft.hypothesis

    def _maker(self, drawing: Drawing) -> Callable[[], _Output]:
        """What it returns may run in a worker, so all that can change is read here."""
        results, subject = self._bench.results, self._subject()
        fit = results.shown.fit if results.shown else None
        title = results.shown.candidate.name if results.shown else "not fitted"
        title += ", fitted before the last changes" * results.is_stale

        def make() -> _Output:
            if (made := self._made).subject == subject:
                return made
            try:
                png = b64encode(_png(drawing, title)).decode()
                source = f"data:image/png;base64,{png}"
                image = tag("img", src=source, alt="The data and the fitted curve")
                whole = tag(f"div.picture-{self._owner}", image, fit and Html(fit._repr_html_()))
                text = repr(fit) if fit else "Nothing is fitted yet."
            except Exception:
                self._failed = subject
                raise
            formats = {"text/html": str(whole), "image/png": png, "text/plain": text}
            self._made = made = _Output(subject, formats)
            return made

        return make

    def _output(self) -> _Output:
        with self._bench.changing():
            make = self._maker(draw(self._bench))
        return make()

    def encoded(self) -> str:
        return self._output().formats["image/png"]

    def display(self) -> None:
        self._send(self._output(), update=False)

    def _send(self, output: _Output, update: bool = True) -> None:
        from IPython.display import display

        self._shown = output
        display(output.formats, raw=True, display_id=self._owner, update=update)

    def _is_behind(self) -> bool:
        return self._shown is not None and self._shown.subject != self._subject()

    def update(self) -> None:
        if self._is_behind():
            self._send(self._output())

    def follow(self, drawing: Drawing | None) -> None:
        """Send the picture if it is ready, or else have it made after the more urgent work."""
        if not self._is_behind() or drawing is None:
            return
        if (made := self._made).subject == self._subject():
            self._send(made)
        elif self._failed != self._subject():
            self._bench.jobs.later(object(), self._maker(drawing), "Drawing")
