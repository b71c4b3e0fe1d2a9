"""The one thing that the user most needs to know now, and the steps that follow from it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nlwidgets.api.each import doubts_of
from nlwidgets.api.suggesting import OUTCLASSED
from nlwidgets.arrays import Array
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError, counted, listing, prose
from nlwidgets.inference.flag import Flag
from nlwidgets.inference.flags.rival_optimum import distant_rival
from nlwidgets.inference.flags.search_unsettled import greater_effort
from nlwidgets.library.registry import models as library
from nlwidgets.workbench import unknowns
from nlwidgets.workbench.bench import Workbench, notice_of
from nlwidgets.workbench.edits.scatter import refusal
from nlwidgets.workbench.field_values import origin_of
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.limits import impossible_levels, natural_values, shareable_levels
from nlwidgets.workbench.numbers import in_full
from nlwidgets.workbench.plate_listing import kinds
from nlwidgets.workbench.plate_results import Overview
from nlwidgets.workbench.points import MOST_POINTS
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.state import Kept
from nlwidgets.workbench.wording import for_the_page

#: More curves than this are hard to tell apart in one chart.
_MOST_TOGETHER = 8
_OF_SCATTER = ("constant_variance", "equal_variance", "dispersion")


@dataclass(frozen=True)
class Step:
    label: str
    message: Mapping[str, Any]


@dataclass(frozen=True)
class Verdict:
    text: str
    tone: str = "plain"
    steps: tuple[Step, ...] = ()
    details: str = ""


def _step(label: str, do: str, **arguments: Any) -> Step:
    return Step(label, {"do": do, **arguments})


def _tab(label: str, tab: str) -> Step:
    return _step(label, "desk", field="tab", value=tab)


def _scatter(bench: Workbench, label: str, field: str, value: Any) -> Iterator[Step]:
    """A change to the error model, if it is a change and is legal."""
    is_new = getattr(bench.state.draft.errors, field) != value
    if is_new and not refusal(bench.state, bench.source, field, value):
        yield _step(label, "set_errors", field=field, value=value, refit=True)


def _another_model(fitted: Fitted) -> Step:
    """The library's suggestions are for one response."""
    if fitted.fit.solution.problem.responses.are_several:
        return _tab("Edit the formula", "models")
    return _step("Suggest models", "suggest")


def _fixes(flag: Flag, fitted: Fitted, bench: Workbench) -> Iterator[Step]:
    """A plateau that no response could reach is also a common cause of a loose fit."""
    if flag.code not in ("at_bound", "unbounded", "not_identifiable", "not_converged"):
        return
    suspects = {*impossible_levels(fitted.fit), *(flag.params if flag.code == "at_bound" else ())}
    for name, at in natural_values(fitted.fit, suspects).items():
        label = f"Fix {name} at {in_full(at, origin_of(bench.state, bench.source, name))}"
        yield _step(label, "fix", name=name, value=True, at=at, refit=True)


def _steps_for(flag: Flag, fitted: Fitted, bench: Workbench) -> Iterator[Step]:
    names = [name for name in map(bare, flag.params) if name in fitted.fit.curve.parameters]
    if flag.simpler in library:
        label = f"Switch to {library[flag.simpler or ''].title}"
        yield _step(label, "set_model", value=flag.simpler, refit=True)
    elif flag.code == "better_fit_exists" and fitted.fit.better is not None:
        values = fitted.fit.better.params.to_dict()
        yield _step("Use the better curve", "set_start", values=values, refit=True)
    elif flag.code == "search_unsettled" and (effort := greater_effort(fitted.fit.solution)):
        yield _step("Search harder", "set_effort", value=effort, refit=True)
    elif flag.code == "rival_optimum" and (rival := distant_rival(fitted.fit.solution)) is not None:
        values = dict(zip(fitted.fit.solution.problem.names, rival.tolist(), strict=True))
        yield _step("Show the other curve", "set_start", values=values, refit=True)
    elif flag.code == "start_overruled":
        yield _step("Keep to my start", "set_search", value=False, refit=True)
    elif flag.code == "not_converged" and not fitted.candidate.search:
        yield _step("Search for a start", "set_search", value=True, refit=True)
    elif fixes := list(_fixes(flag, fitted, bench)):
        yield from fixes
    elif flag.code == "unbounded" and (levels := shareable_levels(fitted.fit, flag.params)):
        for name in levels:
            yield _step(
                f"Share {name} between groups", "share", name=name, value="shared", refit=True
            )
    elif flag.code == "not_identifiable" and names:
        yield _step(f"Fix {names[-1]}", "fix", name=names[-1], value=True, refit=True)
    elif flag.params == ("size",):
        yield from _scatter(bench, "Use Poisson", "family", "poisson")
    elif flag.code == "at_bound" and (not names or fitted.candidate.errors.loss != "squares"):
        yield _tab("Change the error model", "groups")
    else:
        yield _another_model(fitted)


def _of_flag(flag: Flag, fitted: Fitted, bench: Workbench) -> Verdict:
    return Verdict(flag.message, "warning", tuple(_steps_for(flag, fitted, bench)))


def _finding(verdict: str) -> str:
    """A check's first sentence. Buttons stand for the advice that follows it."""
    first = re.match(r"(?:`[^`]*`|.)+?(?:\.(?= )|$)", verdict)
    return first[0] if first else verdict


def remedies(check: str, fitted: Fitted, bench: Workbench) -> Iterator[Step]:
    """What to try when a check of the residuals has failed."""
    draft = fitted.candidate
    if check == "constant_variance" and draft.errors.variance == "constant":
        # A power of the fitted value is undefined where that is zero.
        heights = fitted.fit.solution.fitted
        kind = "power" if heights.min() >= 0 else "exponential"
        yield from _scatter(bench, "Model the variance", "variance", kind)
    elif check == "equal_variance" and draft.errors.variance == "pooled":
        yield from _scatter(bench, "Give each response its variance", "variance", "constant")
    elif check == "equal_variance" and draft.errors.variance == "constant":
        yield from _scatter(bench, "Give each group its variance", "variance", "per_group")
    elif check == "equal_variance" and draft.groups:
        yield from _scatter(bench, "Give each group its variance", "variance_by", draft.groups[0])
    elif check == "dispersion":
        yield from _scatter(bench, "Allow for overdispersion", "quasi", True)
    elif check == "outliers":
        yield from _scatter(bench, "Down-weight outliers", "loss", "huber")
    elif check in ("lack_of_fit", "runs"):
        yield _another_model(fitted)
    elif check == "autocorrelation":
        yield _tab("Model the correlation", "groups")


def _of_checks(fitted: Fitted, bench: Workbench) -> Verdict:
    try:
        checks = bench.results.diagnostics(fitted)
    except Stopped:
        return Verdict("Converged, but the residuals have not been checked.")
    except InputError as error:
        return Verdict(f"Converged, but the residuals were not checked. {error}")
    if checks is None:
        return Verdict("Converged. Checking the residuals…")
    if checks.failed:
        check = checks.failed[0]
        text = _finding(checks.verdict)
        text = f"Converged, but {text[0].lower()}{text[1:]}"
        if check in _OF_SCATTER and ", so " not in text:
            text = f"{text[:-1]}, so these intervals are unreliable."
        steps = tuple(remedies(check, fitted, bench))
        return Verdict(text, "warning", steps or (_tab("See the residuals", "residuals"),))
    alone = len(bench.state.candidates) == 1
    steps_on = (_tab("Try a rival", "compare"),) if alone else ()
    return Verdict(f"Converged. {checks.verdict}", "good", steps_on)


def _with_better_rival(found: Verdict, fitted: Fitted, bench: Workbench) -> Verdict:
    """Clean residuals are no reason to keep a model that an unflagged rival far outdoes."""
    if not bench.shows("compare"):
        return found
    scores = bench.results.standings().with_member(fitted.candidate.name)["delta_aicc"]
    gaps = {
        rival: gap
        for rival, gap in (scores[fitted.candidate.name] - scores).items()
        if OUTCLASSED < gap < np.inf and not bench.results.fits[rival].doubts
    }
    if not gaps:
        return found
    name = max(gaps, key=gaps.__getitem__)
    text = f"{found.text} The rival `{name}` fits far better, by {gaps[name]:,.0f} in AICc."
    return Verdict(text, "warning", (*found.steps, _step("Select the rival", "select", name=name)))


def _of_fit(fitted: Fitted, bench: Workbench) -> Verdict:
    flags = {flag.code: flag for flag in reversed(fitted.fit.flags)}
    if doubts := fitted.doubts:
        # A doubt about this optimum matters less than that there is a better one.
        return _of_flag(flags.get("better_fit_exists", doubts[0]), fitted, bench)
    found = _with_better_rival(_of_checks(fitted, bench), fitted, bench)
    if unsure := fitted.fit.solution.problem.doubts:
        # The model may not be the one that was meant, however well it fits.
        found = replace(found, text=f"{found.text} {unsure[0]}", tone="warning")
    count = unknowns.count(bench.state, bench.source) * bench.shows("unknowns")
    if count < fitted.fit.solution.problem.n_dropped:
        found = replace(found, text=f"{found.text} {flags['rows_dropped'].message}")
    if count:
        rows = f"{counted(count, 'row')} with no `{bench.state.x}`"
        text = f"{found.text} The {rows} can be read from the curve."
        steps = [_tab("Show the unknowns", "unknowns")] * (bench.desk.tab != "unknowns")
        return replace(found, text=text, steps=(*found.steps, *steps))
    return found


def _steps_past_failure(bench: Workbench) -> Iterator[Step]:
    state, source, errors = bench.state, bench.source, bench.state.draft.errors
    if errors.variance == "power" and errors.variance_of is None:
        points = source.points(state)
        used = np.flatnonzero(~points.excluded)
        at = points.variables_at(used), points.group[used]
        zeros = points.positions[used][source.curves(state).heights(source.start(state), *at) == 0]
        if 0 < len(zeros) <= MOST_POINTS:
            yield _step("Exclude those rows", "toggle_rows", rows=np.unique(zeros).tolist())
            return
    yield _step("Go back", "undo")


def _of_plate(overview: Overview, bench: Workbench) -> Verdict:
    fits, counts = overview.fits, {kind: int(v.sum()) for kind, v in kinds(overview).items()}
    words: dict[Kept, str] = {"sound": "sound", "flat": "with no response", "doubtful": "doubtful"}
    parts = [f"{counts[kind]:,} {word}" for kind, word in words.items() if counts[kind]]
    notes = doubts_of(fits)[:1]
    if unlabelled := int(np.sum(fits.groups.factor.codes < 0)):
        notes.append(
            f"{counted(unlabelled, 'row')} with no {listing(bench.state.each)} went unused."
        )
    text = f"{counted(counts['all'], 'curve')}: {prose(parts)}. Open one to check its residuals."
    show = _step("Show the doubtful", "desk", field="plate_kept", value="doubtful")
    steps = (show,) if counts["doubtful"] and bench.desk.plate_kept != "doubtful" else ()
    tone = "warning" if counts["doubtful"] or notes else "good"
    return Verdict(" ".join([text, *notes]), tone, steps)


def _of_overview(bench: Workbench) -> Verdict:
    plate = bench.results.plate
    assert plate is not None
    if isinstance(plate.failure, Stopped):
        return Verdict(str(plate.failure), "warning", (_step("Resume", "resume"),))
    if plate.failure:
        notice = notice_of(plate.failure)
        return Verdict(notice.text, notice.tone, (_step("Go back", "undo"),), notice.details)
    return _of_plate(plate.current, bench) if plate.current else Verdict(f"{plate.label}…")


def _of_unlimited(rows: Array, bench: Workbench) -> Verdict:
    """Only the user knows whether `ND` is a low value or none at all."""
    limit, count = bench.state.detection_limit, counted(len(rows), "row")
    if limit is None:
        text = (
            f"A word such as `ND` or `BLQ` stands for the response in {count}. If it was too low "
            "to measure, type the detection limit beside the chart: a number, or a column's name."
        )
    else:
        text = f"The detection limit `{limit}` gives no number for {count} with `ND` or `BLQ`."
    leave = _step("Not measured: exclude", "set_rows", rows=rows.tolist(), exclude=True)
    return Verdict(text, "warning", (leave,))


def _found(bench: Workbench) -> Verdict:
    state, results = bench.state, bench.results
    if advice := bench.refusals.advice():
        return Verdict(advice, "error", (_step("Discard", "discard"),))
    if len(rows := bench.source.points(state).unlimited):
        return _of_unlimited(rows, bench)
    try:
        (bench.source.curves if state.is_overview else bench.source.check)(state, state.draft)
    except InputError as error:
        return Verdict(str(error), "error")
    if bench.desk.sketching:
        return Verdict("Draw the curve on the chart in one stroke, and the model will follow it.")
    if state.chosen is None and state.candidates:
        return Verdict(bench.why_no_fit())
    if state.chosen is None:
        is_crowded = len(bench.source.points(state).labels) > _MOST_TOGETHER and not state.each
        apart = (_step("Fit each group apart", "fit_apart", value=True),) if is_crowded else ()
        return Verdict(bench.fit_lock(bench) or _first_hint(bench), steps=apart)
    again = (_step("Update", "fit"),)
    if not state.chosen.fits_like(state.draft):
        text = f"Stale: the settings have changed since `{state.selected}` was fitted."
        return Verdict(text, "warning", again)
    if state.is_overview:
        return _of_overview(bench)
    if failure := results.failures.get(state.chosen.name):
        if isinstance(failure, Stopped):
            return Verdict(bench.why_no_fit(), "warning", (_step("Resume", "resume"),))
        notice = notice_of(failure)
        return Verdict(notice.text, notice.tone, tuple(_steps_past_failure(bench)), notice.details)
    if results.current is None:
        return Verdict("Fitting…")
    return _of_fit(results.current, bench)


def _first_hint(bench: Workbench) -> str:
    if bench.state.is_overview:
        return "Press Fit to fit every curve."
    if bench.state.draft.start:
        return "Press Fit to refine your curve."
    return "The dashed curve is a first guess. Drag its orange handles if you like, then press Fit."


def verdict(bench: Workbench) -> Verdict:
    found = _found(bench)
    steps = tuple(step for step in found.steps if bench.allows(step.message))
    if bench.state.each:  # One curve is no reason to refit all the others in another way.
        steps = tuple(step for step in steps if not step.message.get("refit"))
    return replace(found, text=for_the_page(found.text), steps=steps)
