"""A still picture and the estimates, for readers with no kernel: HTML exports, GitHub, print."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from nlwidgets.api.each_result import Fits
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError
from nlwidgets.progress import Cancelled
from nlwidgets.widget.chart import density
from nlwidgets.widget.markup import Html, note, tag
from nlwidgets.workbench.bars import arrow_strokes
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.drawing import Drawing, draw
from nlwidgets.workbench.figure import Chart, chart_of
from nlwidgets.workbench.panels import named_spans
from nlwidgets.workbench.plate_results import Overview

if TYPE_CHECKING:
    from nlwidgets.report.files import Still

#: Of a plate. The picture is made again after every change, so it is kept quick.
_MOST_CURVES = 24


def _points_alone(drawing: Drawing) -> "Still":
    """It is made as the widget opens, so its layout is fixed, which is quick."""
    from nlwidgets.report import canvas, files

    x, y, points, panels = drawing.x, drawing.y, drawing.points, named_spans(drawing.y)
    height = max(3.8, 0.84 + 1.1 * len(panels))
    figure = files.Picture((6.4, height))
    ax = figure.add_axes((0.11, 0.494 / height, 0.86, 1 - 0.836 / height))
    for name, (low, high) in panels:
        text = ax.text(
            -0.115, (low + high) / 2, "", transform=ax.transAxes, rotation=90, va="center"
        )
        canvas.write(text, name)
        ax.axhline(low, color=canvas.ink(), linewidth=0.8)
    if points.is_sampled:
        ends = (x.low, x.high, y.low, y.high)
        ax.imshow(density(drawing), origin="lower", extent=ends, aspect="auto")
    else:
        (across, up), used = drawing.places(points.sample), ~points.excluded
        limits = points.counted[points.sides[points.counted] != 0]
        ax.plot(*arrow_strokes(points, limits, x, y), color=canvas.ink())
        dots = used & (points.sides == 0)
        shades = points.shade[dots] if len(points.keys) > 1 else None
        canvas.dots(ax, across[dots], up[dots], shades, len(used))
        ax.plot(across[~used], up[~used], "x", color=canvas.GUIDE)
    for axis, drawn in ((x, ax.xaxis), (y, ax.yaxis)):
        ticks = axis.ticks()
        drawn.set_ticks(list(ticks), list(ticks.values()))
    ax.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    ax.spines[["top", "right"]].set_visible(False)
    canvas.label(ax, x.label, y.label)
    return files.as_still(figure, sharpness=1)


def _still(chart: Chart | None, drawing: Drawing) -> "Still":
    """Where the figure is refused, the Figure tab says why."""
    with suppress(InputError):
        if chart:
            return chart.still()
    return _points_alone(drawing)


def _plate(overview: Overview | None) -> "Still":
    from nlwidgets.report import files
    from nlwidgets.report.plate_plot import plot_plate

    if overview is None:
        return files.as_still(files.Picture((6.4, 0.1)), sharpness=1)
    return files.as_still(plot_plate(overview.curves, most=_MOST_CURVES), sharpness=1)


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
        fits = bench.results.shown, bench.results.in_order, bench.results.overview
        looks = state.view, state.figure, state.unknowns
        return fits, bench.source, state.rows_key, looks, state.draft.hypothesis

    def _maker(self, drawing: Drawing | None) -> Callable[[], _Output]:
        """What it returns may run in a worker, so all that can change is read here."""
        bench, results, subject = self._bench, self._bench.results, self._subject()
        shown, overview, is_stale = results.shown, results.overview, results.is_stale
        fit: Fit | Fits | None = shown.fit if shown else overview.fits if overview else None
        if bench.state.is_overview:
            paint = partial(_plate, overview)
        else:
            chart = chart_of(bench, shown) if shown else None
            paint = partial(_still, chart, drawing or draw(bench))

        def make() -> _Output:
            if (made := self._made).subject == subject:
                return made
            try:
                text = repr(fit) if fit else "Nothing is fitted yet."
                still = paint()
                whole = tag(
                    f"div.picture-{self._owner}",
                    Html(still.html("The data and the fitted curve")),
                    is_stale and note("This was fitted before the last changes."),
                    Html(fit._repr_html_()) if fit else note(text),
                )
            except Cancelled:
                raise
            except Exception:
                self._failed = subject
                raise
            formats = {"text/html": str(whole), "image/png": still.png, "text/plain": text}
            self._made = made = _Output(subject, formats)
            return made

        return make

    def _output(self) -> _Output:
        with self._bench.changing():
            make = self._maker(None)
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
        if not self._is_behind() or not (drawing or self._bench.state.is_overview):
            return
        if (made := self._made).subject == self._subject():
            self._send(made)
        elif self._failed != self._subject():
            self._bench.jobs.later(object(), self._maker(drawing), "Drawing")
