"""The list of fitted models. Fitting itself is no edit: results follow from this list."""

from dataclasses import replace

from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.workbench.edits.model import set_model
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.field_values import origin_of
from nlwidgets.workbench.numbers import in_full
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import title
from nlwidgets.workbench.state import Candidate, State


def _named(state: State, name: str) -> Candidate:
    names = {candidate.name: candidate for candidate in state.candidates}
    if name not in names:
        raise InputError(f"No candidate is named `{name}`.{did_you_mean(name, names)}")
    return names[name]


def _title(state: State, source: Source, candidate: Candidate) -> str:
    """Bounds are named only where they are needed to tell two candidates apart."""

    def written(name: str, value: float) -> str:
        return in_full(value, origin_of(state, source, name, candidate))

    brief, whole = (title(candidate, state.x, written, bounds) for bounds in (False, True))
    return whole if any(other.name == brief for other in state.candidates) else brief


def _earlier(state: State, candidate: Candidate) -> Candidate | None:
    return next((c for c in state.candidates if c.hypothesis == candidate.hypothesis), None)


def _entered(state: State, source: Source, candidate: Candidate) -> tuple[State, str]:
    """The candidate takes the place of an earlier version of itself, or else joins the list."""
    if not state.each:  # A group that cannot be fitted never stops the rest.
        source.check(state, candidate)
    earlier = _earlier(state, candidate)
    name = candidate.name or _title(state, source, candidate)
    while not earlier and any(other.name == name for other in state.candidates):
        name += "′"
    candidate = replace(candidate, name=earlier.name if earlier else name)
    listed = [candidate if other is earlier else other for other in state.candidates]
    candidates = (*listed, *(() if earlier else (candidate,)))
    return replace(state, candidates=candidates), candidate.name


@edit("fit")
def fit(state: State, source: Source, /) -> State:
    state, name = _entered(state, source, state.draft)
    return replace(state, selected=name).with_draft(name="")


@edit("compare")
def add(state: State, source: Source, /, value: str) -> State:
    """Fit a rival with the draft's groups and errors, and leave the draft as it is."""
    rival = set_model(state.with_draft(start={}, name=""), source, value).draft
    if _earlier(state, rival):
        return state
    state, name = _entered(state, source, rival)
    return state if state.selected else select(state, source, name)


@edit("compare")
def select(state: State, source: Source, /, name: str) -> State:
    """Show a candidate's fit, and take up its settings."""
    return replace(state, draft=replace(_named(state, name), name=""), selected=name)


@edit("compare")
def rename(state: State, source: Source, /, name: str, value: str) -> State:
    old = _named(state, name)
    new = replace(old, name=value.strip() or _title(state, source, old))
    candidates = tuple(new if other is old else other for other in state.candidates)
    selected = new.name if state.selected == name else state.selected
    return replace(state, candidates=candidates, selected=selected)


@edit("compare")
def remove(state: State, source: Source, /, name: str) -> State:
    gone = _named(state, name)
    state = replace(state, candidates=tuple(c for c in state.candidates if c is not gone))
    if state.selected != name:
        return state
    if not state.candidates:
        return replace(state, selected=None)
    return select(state, source, state.candidates[-1].name)
