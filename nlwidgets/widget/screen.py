"""Draws the workbench on the page and the figures, and hands it the page's messages."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import ipywidgets
import numpy as np

from nlwidgets.errors import InputError, checked_choice
from nlwidgets.export.literals import ascii_name
from nlwidgets.library.supervision import hushed
from nlwidgets.widget.chart import Chart
from nlwidgets.widget.markup import Html
from nlwidgets.widget.page import Page
from nlwidgets.widget.panels.side import side
from nlwidgets.widget.panels.tabs import tabs
from nlwidgets.widget.panels.toolbar import toolbar
from nlwidgets.widget.panels.verdict import guarded, offer_bar, progress_bar, verdict_bar
from nlwidgets.widget.plate_cards import PlateCards
from nlwidgets.widget.residual_figures import ResidualFigures
from nlwidgets.widget.running_cell import cell_id, is_in_jupyter_notebook, next_place
from nlwidgets.widget.scene import rows_of, scene_of, true_curve
from nlwidgets.widget.sheets import Sheets
from nlwidgets.workbench import exporting
from nlwidgets.workbench.bench import Workbench, notice_of
from nlwidgets.workbench.drawing import Drawing, draw
from nlwidgets.workbench.errands import Errands
from nlwidgets.workbench.peak_finding import PeakFinding
from nlwidgets.workbench.recovery import Recovery, glimpse

#: How long the answer to a poll waits for a result. Any other message may wait as long behind it.
_POLL_SECONDS = 0.03


def close_all(widgets: Iterable[Any]) -> None:
    """Close widgets, and the scales, layouts and others that their traits hold."""
    for widget in widgets:
        if isinstance(widget, ipywidgets.Widget) and widget.comm is not None:
            held = [getattr(widget, key) for key in widget.keys]
            widget.close()
            close_all(held)
        elif isinstance(widget, list | tuple | dict):
            close_all(widget.values() if isinstance(widget, dict) else widget)


class Screen:
    def __init__(self, bench: Workbench, owner: str) -> None:
        self._bench = bench
        self.recovery, self.chart, place = Recovery(bench), Chart(), next_place()
        self.page = Page(
            owner=owner, place=place, record_key=f"{place}.{glimpse(bench.source.whole)}"
        )
        # The verdict is last, because it speaks of the cancelled work that the others lack.
        self.panels: dict[str, Callable[[Workbench], Html]] = {
            "toolbar": toolbar,
            "side": side,
            "tabs": tabs,
            "verdict": verdict_bar,
        }
        # Under Run All the page's first message waits behind the cells, so the host must tell.
        bench.can_insert = is_in_jupyter_notebook()
        self._export_numbers = count(1)
        self._errands = Errands(bench)
        self._sheets = Sheets()
        self._peaks = PeakFinding(bench)
        self._cards = PlateCards()
        self._has_appeared = False
        self._residuals: ResidualFigures | None = None
        self._shows_residuals = False
        self._points: object = None
        self._drawing: Drawing | None = None
        self._ticket = ""
        self.page.on_msg(self._receive)
        bench.jobs.is_paused = True
        bench.actions |= {
            "cancel": lambda _: self._cancel(),
            "find_peaks": lambda _: self._peaks.ask(),
            "export": lambda _: self._export(),
            "copy": lambda _: self._order(exporting.ordered_cell, "copy"),
            "report": lambda _: self._order(exporting.ordered_report, "download", "report.html"),
            "delivered": lambda given: exporting.delivered(
                bench, given.get("how"), given.get("name")
            ),
            "save_figure": lambda given: self._hand_over_figure("file", given.get("kind")),
            "copy_figure": lambda _: self._hand_over_figure("copy", "png"),
            "sheet": self._hand_over_sheet,
        }

    @property
    def children(self) -> tuple[ipywidgets.Widget, ...]:
        below = (self._residuals.box,) if self._residuals and self._shows_residuals else ()
        return self.chart.figure, self.page, *below

    def _receive(self, _: Page, message: Any, buffers: object) -> None:
        if isinstance(message, Mapping) and message.get("do") == "follow":
            return self._follow(message)
        if isinstance(message, Mapping) and message.get("do") == "poll":
            return self._poll(message)
        with self._bench.changing():
            if isinstance(message, Mapping) and message.get("do") == "placed":
                return self._placed(message)
            self._bench.jobs.is_paused = False
            if isinstance(message, Mapping):
                message = dict(message)
                if message.get("do") == "appear":
                    return self._appear(message)
                self._ticket = str(message.pop("ticket", ""))[:64]
            with self.recovery.watching():
                self._bench.receive(message)

    def _follow(self, message: Mapping[str, Any]) -> None:
        """Always answered, or the page would ask no more. The drag's end says what is wrong."""
        given, found = {k: v for k, v in message.items() if k not in ("do", "ticket")}, None
        with suppress(Exception), hushed():
            if self._drawing and self._bench.shows("handles"):
                found = true_curve(self._bench, self._drawing.x, given)
        self.page.send({"ticket": str(message.get("ticket"))[:64], "kind": "curve", "curve": found})

    def _poll(self, message: Mapping[str, Any]) -> None:
        """The page asks for as long as it is `busy`, one question at a time."""
        jobs = self._bench.jobs
        try:
            if not jobs.collect(_POLL_SECONDS):
                self.page.progress = progress_bar(jobs.progress)
        finally:
            self.page.send({"ticket": str(message.get("ticket"))[:64], "kind": "polled"})

    def _appear(self, message: Mapping[str, Any]) -> None:
        """Only the first view's record is earlier work. A later view's is this widget's own."""
        self._bench.can_insert = message.get("can_insert") is True
        if not self._has_appeared and isinstance(record := message.get("record"), str):
            self.recovery.suggest(record)
        self._has_appeared = True

    def reply(self, kind: str, text: str, name: str = "", ticket: str | None = None) -> None:
        """Only the view whose ticket this is acts on it. `name` is a file's, or a cell's kind."""
        ticket = self._ticket if ticket is None else ticket
        self.page.send({"ticket": ticket, "kind": kind, "text": text, "name": name})

    def put_below(self, text: str, name: str) -> bool:
        """As the Export button does, but below the running cell. False if no page can."""
        can_insert = self._bench.can_insert if self._has_appeared else is_in_jupyter_notebook()
        if not can_insert or not (cell := cell_id()):
            return False
        with self._bench.changing():
            others = [
                one for one in self.page.exports if (one["cell"], one["name"]) != (cell, name)
            ]
            request = {"cell": cell, "text": text, "name": name}
            self.page.exports = [*others, {"number": next(self._export_numbers), **request}]
        return True

    def _placed(self, message: Mapping[str, Any]) -> None:
        self.page.exports = [o for o in self.page.exports if o["number"] != message.get("number")]
        if (how := message.get("how")) in ("updated", "shown"):
            self._bench.receive({"do": "delivered", "how": how})

    def _order(self, order: exporting.Order, kind: str, name: str = "") -> None:
        hand_over = partial(self.reply, kind, name=name, ticket=self._ticket)
        self._errands.add(name if kind == "file" else kind, order, hand_over)

    def _hand_over_sheet(self, given: Mapping[str, Any]) -> None:
        is_file, name = given.get("is_file") is True, ascii_name(str(given.get("name")))
        text = self._sheets.text(given.get("key"), is_file)
        self.reply(*(("download", text, f"{name}.csv") if is_file else ("copy", text, "table")))

    def _hand_over_figure(self, how: str, kind: Any) -> None:
        if not self._bench.shows("export"):
            raise InputError("That control is not available here.")
        kind, state = checked_choice("kind", kind, exporting.FIGURE_KINDS), self._bench.state
        name = f"{ascii_name(state.y)}_by_{ascii_name(state.x)}.{kind}"
        self._order(
            partial(exporting.ordered_figure, kind), how, name if how == "file" else "figure"
        )

    def _cancel(self) -> None:
        self._bench.cancel()
        self._errands.cancel()

    def _export(self) -> None:
        kind = "cell" if exporting.inserts_a_cell(self._bench) else "copy"
        self._order(exporting.ordered_cell, kind, self._bench.desk.target)

    def _light(self, position: int) -> None:
        self.page.send({"kind": "light", "position": position})

    def _draw_figures(self) -> dict[str, Any]:
        """Returns what the overlay needs."""
        bench, drawing = self._bench, draw(self._bench)
        self.chart.draw(drawing)
        self._drawing = drawing
        traits = {"scene": scene_of(bench, drawing, self.page.scene)}
        if drawing.points is not self._points:
            self._points = drawing.points
            traits["rows"] = rows_of(drawing.points, bench.source.table.index)
        if bench.desk.tab == "residuals" and bench.shows("residuals"):
            self._residuals = self._residuals or ResidualFigures(self._light)
            self._shows_residuals = self._residuals.draw(bench)
        return traits

    @np.errstate(all="ignore")
    def draw(self, follow: Callable[[Drawing | None], None]) -> None:
        """`follow` may ask for more work, which the page must then wait for too."""
        traits: dict[str, Any] = {"handled": self._ticket}
        self._shows_residuals = False
        if self._peaks.advance():
            return
        self._errands.advance()
        try:
            traits |= self._cards.traits(self._bench)
            traits |= {} if self._bench.state.is_overview else self._draw_figures()
        except Exception as error:
            self._bench.notice = notice_of(error)
        with self._sheets.collecting(self._bench.shows("export")):
            for region, panel in self.panels.items():
                traits[region] = str(guarded(panel, self._bench))
        traits["offer"] = str(offer_bar(self.recovery))
        traits["record"] = self.recovery.record
        follow(self._drawing)
        traits["progress"] = progress_bar(self._bench.jobs.progress)
        traits["busy"] = self._bench.jobs.is_busy
        with self.page.hold_sync():
            for name, value in traits.items():
                setattr(self.page, name, value)

    def close(self) -> None:
        close_all([self.page, *self.chart.widgets, self._residuals and self._residuals.box])
