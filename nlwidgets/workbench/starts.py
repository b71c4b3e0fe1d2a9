"""Whose start the handles move, and starts that keep the curve of the model before."""

from dataclasses import replace
from functools import partial

import numpy as np

from nlwidgets.api.fitting import guess
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.progress import Cancelled, within
from nlwidgets.workbench.curves import Curves
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.peak_layout import layout_of
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.source import MOST_QUICK_GROUPS, Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.state import Candidate, Errors, State
from nlwidgets.workbench.traces import Trace
from nlwidgets.workbench.typed_text import with_columns

#: A curve that takes longer to carry over is guessed afresh, in the background.
_QUICK_SECONDS = 1.0


def lead_group(state: State, source: Source) -> int | None:
    """The group that the handles move, or None for all."""
    labels = source.points(state).labels
    return labels.index(state.view.group) if state.view.group in labels else None


def held_predictors(
    state: State, source: Source, candidate: Candidate | None = None
) -> dict[str, float]:
    """Where the predictors other than x are for the handles: among the points, if they can be."""
    points = source.points(state, candidate)
    usual = {
        name: float(np.median(values[points.sample])) if len(values) else 0
        for name, values in points.variables.items()
        if name != state.x
    }
    if points.levels.names:
        labels, lead = points.labels, state.view.group
        own = points.levels.traces(labels.index(lead) if lead in labels else 0)
        # An inhibitor's constant has no handle at a level of zero.
        usual |= own[len(own) // 2].at
    return {name: state.view.held.get(name, at) for name, at in usual.items()}


def traces_of(
    state: State, source: Source, group: int, fitted: State, candidate: Candidate
) -> list[Trace]:
    """A group's curves, each with all the predictors other than x, as `state` holds them.

    Where the groups have one curve between them, it has the traces of them all.
    """
    points, held = source.points(fitted, candidate), held_predictors(state, source, candidate)
    is_pooled = points.levels.names and not source.curves(fitted, candidate).layout.grouped
    distinct: dict[tuple[float, ...], Trace] = {}
    for one in range(len(points.labels)) if is_pooled else [group]:
        for trace in points.levels.traces(one, state.view.held):
            distinct.setdefault(tuple(trace.at.values()), replace(trace, at={**held, **trace.at}))
    return list(distinct.values())


def hand_values(state: State, source: Source) -> dict[str, Array]:
    """Each parameter and defined name, by group."""
    curves, columns = source.curves(state), held_predictors(state, source)
    values = curves.values(source.start(state))
    columns |= {state.x: np.nan}
    groups = {**columns, "": np.zeros(curves.n_groups)}
    return values | {
        n: evaluate(tree, groups, values) for n, tree in curves.curve.definitions.items()
    }


def in_days(state: State) -> State:
    """For a table that we made, whose dates are already numbers and whose rows all count."""
    return replace(state, excluded=(), origin=None, order=None)


def as_responses(points: Points, rows: Array, heights: Array) -> dict[str, Array]:
    """A column for each response, in which each of these points has a row to itself."""
    heights, which = np.where(np.isfinite(heights), heights, np.nan), points.which[rows]
    return {n: np.where(which == at, heights, np.nan) for at, n in enumerate(points.responses)}


def on_own_columns(candidate: Candidate, points: Points) -> Candidate:
    """For a table from `as_responses`, where a transformed response is a column as it stands."""
    return replace(candidate, model=with_columns(candidate.model, points.responses[1:]))


def _regrouped(old: State, new: State, source: Source, curves: Curves) -> dict[str, float]:
    """The same parameter values, laid out for the new groups."""
    before, after = source.points(old), source.points(new)
    at = np.searchsorted(before.positions, after.positions[after.firsts])
    came_from = before.group[at.clip(max=len(before.group) - 1)]
    values = source.curves(old).values(source.start(old))
    return curves.coefficients({name: each[came_from] for name, each in values.items()})


def _same_shape(old: State, new: State, source: Source) -> dict[str, float]:
    """The new model fitted to the old one's curve, at the rows of the data."""
    points = source.points(old)
    if not set(source.points(new).responses) <= set(points.responses):
        return {}
    is_whole = bool(curve_of(new.draft, new.x).externals)
    rows = np.flatnonzero(points.group >= 0) if is_whole else points.spanning
    heights = source.curves(old).at_points(source.start(old), points, rows)
    part = source.table.take(points.positions[rows])
    predictors = curve_of(new.draft, new.x).variables
    table = Table(
        {name: part.column(name).to_numpy() for name in new.draft.groups}
        | {name: part.numbers(name, new.origin).values for name in predictors}
        | as_responses(points, rows, heights)
    )
    plain = on_own_columns(replace(new.draft.settings, errors=Errors()), source.points(new))
    return guess(spec_of(in_days(new), plain, table), table)


def _same_peaks(old: State, new: State, source: Source) -> dict[str, float] | None:
    """Where only ties or the baseline have changed, the peaks stay and keep their numbers."""
    before, after = layout_of(old.draft, old.x), layout_of(new.draft, new.x)
    if not (before and after and after.is_compact and before.forms == after.forms):
        return None
    curves, values = source.curves(new), hand_values(old, source)
    names = {
        peak.part.names[own]: name
        for was, peak in zip(before.peaks, after.peaks, strict=True)
        for own, name in was.part.names.items()
    }
    if before.baseline == after.baseline:
        names |= {name: name for name in before.whole.baseline.params}
    known = curves.coefficients({name: values[was] for name, was in names.items()})
    if len(known) == len(curves.names):
        return known
    held = new.with_draft(fixed={**known, **new.draft.fixed})
    return curves.inside(known | _same_shape(old, held, source))


def carried_over(old: State, new: State, source: Source) -> State:
    """`new`, with a start that keeps the curve where the user put it. A guess stays a guess."""
    if not old.draft.start:
        return new
    try:
        curves = source.curves(new)
        if (new.draft.model, new.draft.own_models) == (old.draft.model, old.draft.own_models):
            start = _regrouped(old, new, source, curves)
        elif kept := _same_peaks(old, new, source):
            start = kept
        else:
            work = partial(_same_shape, old, new, source)
            may_be_slow = curves.curve.externals or curves.n_groups > MOST_QUICK_GROUPS
            start = curves.inside(within(_QUICK_SECONDS, work) if may_be_slow else work())
    except Cancelled:
        start = {}
    except InputError:
        # One of the two cannot be drawn yet, as when a constant is missing.
        same = new.draft.model == old.draft.model
        start = dict(old.draft.start) if same else {}
    return new.with_draft(start=start)
