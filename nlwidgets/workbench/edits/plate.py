"""Fitting each group apart, and opening one of them."""

from dataclasses import replace

from nlwidgets.errors import InputError
from nlwidgets.workbench.edits.candidates import fit
from nlwidgets.workbench.edits.model import set_group
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.edits.scatter import needed_label
from nlwidgets.workbench.plate_rows import with_open, with_usable_each
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State


@edit(None, is_a_step=False)
def open_group(state: State, source: Source, /, group: str | None) -> State:
    """With None, go back to the overview. A zoom, and a start that was not fitted, stay behind."""
    if not state.each:
        raise InputError("The groups are not fitted apart, so none can be opened.")
    chosen = state.chosen
    if chosen is not None:
        state = state.with_draft(start=chosen.start if chosen.fits_like(state.draft) else {})
    state = state.with_view(x_range=None, y_range=None, framed=(), framed_start={}, group=None)
    return with_open(state, source, group)


def refitted(state: State, source: Source) -> State:
    """After a change of columns. A plate has no first guess to show, so it is fitted at once."""
    state = with_usable_each(state, source)
    is_blank = state.each and not state.candidates
    return fit(state, source.stacked_for(state)) if is_blank else state


@edit("columns")
def set_each(state: State, source: Source, /, value: str) -> State:
    """The column whose groups are fitted apart. Starts and fits of other curves go."""
    if state.each == (value := source.table.name_of(value),):
        return state
    if value in (state.x, state.y):
        raise InputError(f"`{value}` is on an axis, so it cannot name the groups too.")
    state = replace(state, each=(value,), candidates=(), selected=None).with_draft(start={})
    others = [name for name in state.draft.groups if name != value]
    if value in state.draft.groups:
        state = set_group(set_group(state, source, None), source, next(iter(others), None))
    return state.with_view(x_range=None, y_range=None)


@edit("columns")
def fit_apart(state: State, source: Source, /, value: bool) -> State:
    """Between a plate and one fit of all the groups, with the same column for the groups."""
    if value == bool(state.each):
        return state
    if value:
        column = (state.draft.groups or [needed_label(state, source, "groups", units=True)])[0]
        return set_each(state, source, column)
    together = replace(state, each=(), candidates=(), selected=None).with_draft(start={})
    return set_group(together, source, state.each[0])
