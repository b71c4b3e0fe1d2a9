"""The button that finds peaks, and keeping the hand-set peaks on the fit that they led to."""

from dataclasses import dataclass, replace
from functools import partial

from nlwidgets.api.peaks import MOST_PEAKS, find_peaks
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, checked_choice, counted
from nlwidgets.library.peak_sums import BASELINES, as_sum
from nlwidgets.library.peaks import SHAPES
from nlwidgets.workbench.bench import Notice, Workbench, notice_of
from nlwidgets.workbench.drawing import coefficients_of
from nlwidgets.workbench.edits import apply
from nlwidgets.workbench.edits.peaks import MOST_SEARCHED
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.peak_layout import (
    Entry,
    Signed,
    baseline_terms,
    is_compact,
    layout_of,
    rewritten,
)
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.state import State


def choices(bench: Workbench) -> tuple[str, str | None]:
    """The shape and the baseline: the model's if it has them, and else those of the menus."""
    layout, desk = layout_of(bench.state.draft, bench.state.x), bench.desk
    shape = layout.peaks[0].shape.name if layout and layout.peaks else desk.peak_shape
    is_meant = layout and (layout.baseline or layout.is_headed or len(layout.peaks) > 1)
    return shape, layout.baseline_text if layout and is_meant else desk.peak_baseline or None


@dataclass(frozen=True, eq=False)
class _Request:
    source: Source
    state: State
    shape: str
    baseline: str | None
    count: int | None


def _found(asked: _Request) -> tuple[State, Notice]:
    state, source, baseline = asked.state, asked.source, asked.baseline
    old = layout_of(state.draft, state.x)
    terms: tuple[Signed, ...]
    terms = (
        old.baseline if old and baseline == old.baseline_text else baseline_terms(baseline, state.x)
    )
    is_tied = bool(old and old.has_one_width)

    def with_so_many(count: int) -> State:
        below = terms or (() if count else baseline_terms("constant", state.x))
        draft = rewritten(state.draft, state.x, [Entry(asked.shape)] * count, below, is_tied)[0]
        return replace(state, draft=replace(draft, search=count <= MOST_SEARCHED))

    # Only the baseline's settings are left, and their names must not depend on the count.
    two, three = with_so_many(2).draft, with_so_many(3).draft
    if two.named != three.named:
        two = replace(two, fixed={}, bounds={})
    spec = spec_of(state, replace(two, search=True, sharing={}), source.table)
    solution = find_peaks(
        spec, source.table, state.x, state.y, asked.shape, baseline, asked.count, None, is_tied
    )
    count = len(as_sum(solution.problem.curve, state.x).peaks)
    changed = with_so_many(count)
    curves, start = source.curves(changed), coefficients_of(Fit(solution))
    known = {name: value for name, value in start.items() if name in curves.names}
    changed = changed.with_draft(start=known)
    told = f"Found {counted(count, 'peak')}." if count else "No peak stands out from the noise."
    doubts = solution.problem.doubts
    return changed, Notice(" ".join([told, *doubts]), "warning" if doubts else "plain")


class PeakFinding:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._asked: _Request | None = None

    def ask(self) -> None:
        bench, text = self._bench, self._bench.desk.peak_count.strip()
        if not bench.shows("fit") or bench.fit_lock(bench):
            raise InputError("That control is not available here.")
        bench.refusals.require_none()
        if text and not (text.isdecimal() and len(text) < 4 and int(text) <= MOST_PEAKS):
            raise InputError(
                f"The number of peaks is a whole number up to {MOST_PEAKS}. Leave it empty to "
                "have it chosen."
            )
        if len(curve_of(bench.state.draft, bench.state.x).responses) > 1:
            raise InputError("Peaks are found in one response. Choose a model of one first.")
        shape, baseline = choices(bench)
        checked_choice("shape", shape, list(SHAPES))
        checked_choice("baseline", bench.desk.peak_baseline or "linear", list(BASELINES))
        self._asked = _Request(
            bench.source, bench.state, shape, baseline, int(text) if text else None
        )

    def _take_result(self, asked: _Request) -> None:
        bench = self._bench
        is_current = bench.state.key(bench.state.draft) == asked.state.key(asked.state.draft)
        if not is_current or bench.source is not asked.source:
            self._asked = None
        elif found := bench.jobs.later(asked, partial(_found, asked), "Finding peaks"):
            self._asked, draft = None, found[0].draft
            bench.go_to(apply(replace(bench.state, draft=draft), bench.source, "fit", {}))
            bench.jobs.resume()
            bench.notice = found[1]

    def _follow_fit(self) -> None:
        """The next peak is added to the fitted ones, so the hand-set ones go there."""
        bench, state, fitted = self._bench, self._bench.state, self._bench.results.current
        if fitted and replace(fitted.candidate, name="") == state.draft:
            names = bench.source.curves(state).names
            start = {n: v for n, v in coefficients_of(fitted.fit).items() if n in names}
            if fitted.fit.converged and start != state.draft.start:
                bench.amend(state.with_draft(start=start))

    def advance(self) -> bool:
        """Call before each drawing. True if the state has changed, and so will be drawn again."""
        bench, asked, before = self._bench, self._asked, self._bench.state
        try:
            if asked:
                self._take_result(asked)
            if (
                not self._asked
                and bench.state is before
                and bench.shows("peaks")
                and is_compact(bench.state.draft, bench.state.x)
            ):
                self._follow_fit()
        except Exception as error:
            self._asked = None
            bench.notice = None if isinstance(error, Stopped) else notice_of(error)
        if asked and not self._asked:
            bench.jobs.forget(asked)
        return bench.state is not before
