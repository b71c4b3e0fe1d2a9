"""Buttons whose cell or report is still to come. They wait in the background, as fits do."""

from collections.abc import Callable
from dataclasses import dataclass

from nlwidgets.workbench.bench import Notice, Workbench, notice_of
from nlwidgets.workbench.exporting import Order, Writing

_OVERTAKEN = "Nothing was exported, because the fit or the target changed first. Ask for it again."


@dataclass
class _Errand:
    order: Order
    hand_over: Callable[[str], None]
    #: What it was asked of.
    subject: object
    writing: Writing | None = None


class Errands:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._waiting: dict[str, _Errand] = {}

    def _subject(self) -> object:
        bench, state = self._bench, self._bench.state
        fits = state.rows_key, state.candidates, state.selected, state.view.level
        return bench.source, fits, bench.desk.target, bench.desk.embed_data

    def add(self, kind: str, order: Order, hand_over: Callable[[str], None]) -> None:
        """It replaces any other of its kind, so a double click gives one text."""
        self._waiting[kind] = _Errand(order, hand_over, self._subject())

    def _is_over(self, errand: _Errand) -> bool:
        bench = self._bench
        if errand.subject != self._subject():
            bench.notice = Notice(_OVERTAKEN, "warning")
            return True
        writing = errand.writing = errand.writing or errand.order(bench)
        if not writing or (text := bench.jobs.later(writing, writing.write, writing.label)) is None:
            return False
        errand.hand_over(text)
        bench.notice = writing.notice or bench.notice
        return True

    def advance(self) -> None:
        """Call at each drawing, before the views ask for their own work, which can wait."""
        for kind, errand in list(self._waiting.items()):
            try:
                if not self._is_over(errand):
                    continue
            except Exception as error:
                self._bench.notice = notice_of(error)
            del self._waiting[kind]
            self._bench.jobs.forget(errand.writing)

    def cancel(self) -> None:
        if self._waiting:
            self._waiting.clear()
            self._bench.notice = Notice("Nothing was exported.")
