"""Starts that follow a shape: a freehand sketch, or the curve of the model before."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nlwidgets.api.fitting import fit_spec, guess
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.export.literals import unused
from nlwidgets.progress import Cancelled, within
from nlwidgets.workbench.curves import Curves
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.state import Candidate, Errors, State
from nlwidgets.workbench.typed_text import with_columns

_SKETCH_POINTS = 60
#: How much further a response may stray from its curve than the one that is sketched.
_GIVING_WAY = 100.0
#: A curve that takes longer to carry over is guessed afresh, in the background.
_QUICK_SECONDS = 1.0


def lead_group(state: State, source: Source) -> int | None:
    """The group that the handles move, or None for all."""
    labels = source.points(state).labels
    return labels.index(state.view.group) if state.view.group in labels else None


def held_predictors(
    state: State, source: Source, candidate: Candidate | None = None
) -> dict[str, float]:
    """Where the predictors other than x are held for drawing."""
    points = source.points(state, candidate)
    return {
        name: state.view.held.get(
            name, float(np.median(values[points.sample])) if len(values) else 0
        )
        for name, values in points.variables.items()
        if name != state.x
    }


def _in_days(state: State) -> State:
    """For a table that we made, whose dates are already numbers and whose rows all count."""
    return replace(state, excluded=(), origin=None, order=None)


def _at_own_rows(state: State, source: Source, x: Array, y: Array) -> dict[str, Array]:
    """A stroke as the response in the handles' group's rows, since a function may need them."""
    points = source.points(state)
    rows = np.flatnonzero(points.group == source.curves(state).lead(lead_group(state, source)))
    columns = points.variables_at(rows)
    return columns | {state.y: np.interp(columns[state.x], x, y, np.nan, np.nan)}


def _as_responses(points: Points, rows: Array, heights: Array) -> dict[str, Array]:
    """A column for each response, in which each of these points has a row to itself."""
    heights, which = np.where(np.isfinite(heights), heights, np.nan), points.which[rows]
    return {n: np.where(which == at, heights, np.nan) for at, n in enumerate(points.responses)}


def _on_own_columns(candidate: Candidate, points: Points) -> Candidate:
    """For a table from `_as_responses`, where a transformed response is a column as it stands."""
    return replace(candidate, model=with_columns(candidate.model, points.responses[1:]))


def _one_of_several(
    state: State, source: Source, alone: Candidate, x: Array, y: Array, response: int
) -> dict[str, float]:
    """One response follows a stroke. The others keep their curves, but give way to it."""
    points, curves = source.points(state), source.curves(state)
    if not 0 <= response < len(points.responses):
        raise InputError("The page sent a message that cannot be read.")
    rows = points.spanning[points.group[points.spanning] == curves.lead(lead_group(state, source))]
    columns = {name: values[rows] for name, values in points.variables.items()}
    is_drawn = points.which[rows] == response
    heights = curves.at_points(source.start(state), points, rows)
    heights = np.where(is_drawn, np.interp(columns[state.x], x, y, np.nan, np.nan), heights)
    spans = np.where(points.spans > 0, points.spans, 1.0)[points.which[rows]]
    sizes = np.abs(heights) + 1e-6 * spans if state.view.log_y else spans
    columns |= _as_responses(points, rows, heights)
    sd = unused("sd", {*columns})
    table = Table(columns | {sd: sizes * np.where(is_drawn, 1, _GIVING_WAY)})
    errors = Errors(weights=sd, weighting="sd", variance="pooled")
    alone = replace(_on_own_columns(alone, points), errors=errors)
    return guess(spec_of(_in_days(state), alone, table), table)


def sketched(
    state: State, source: Source, stroke: Sequence[tuple[float, float]], response: int = 0
) -> dict[str, float]:
    """The values whose curve lies closest to a stroke, as it looks on the chart's axes."""
    x, y = np.reshape(stroke, (-1, 2)).T
    if len(np.unique(x)) < 2 or (state.view.log_y and (y <= 0).any()):
        raise InputError("Draw the curve from left to right, in one stroke.")
    # Even steps along x, so that a slow hand does not weigh more than a quick one.
    across = np.log(x) if state.view.log_x and x.min() > 0 else x
    order = np.argsort(across)
    steps = np.linspace(across.min(), across.max(), _SKETCH_POINTS)
    x, y = (np.interp(steps, across[order], values[order]) for values in (x, y))
    draft = state.draft
    alone = Candidate(
        draft.model,
        draft.own_models,
        fixed={name: value for name, value in draft.fixed.items() if name == bare(name)},
        bounds={name: ends for name, ends in draft.bounds.items() if name == bare(name)},
        errors=Errors(weights=state.y, weighting="sd") if state.view.log_y else Errors(),
    )
    if source.points(state).are_several:
        return _one_of_several(state, source, alone, x, y, response)
    columns = {state.x: x, state.y: y}
    columns |= {n: np.full(len(x), v) for n, v in held_predictors(state, source).items()}
    if curve_of(draft, state.x).externals:
        columns = _at_own_rows(state, source, x, y)
    table = Table(columns)
    return fit_spec(spec_of(_in_days(state), alone, table), table).params.to_dict()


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
        | _as_responses(points, rows, heights)
    )
    plain = _on_own_columns(replace(new.draft.settings, errors=Errors()), source.points(new))
    return guess(spec_of(_in_days(new), plain, table), table)


def carried_over(old: State, new: State, source: Source) -> State:
    """`new`, with a start that keeps the curve where the user put it. A guess stays a guess."""
    if not old.draft.start:
        return new
    try:
        curves = source.curves(new)
        if (new.draft.model, new.draft.own_models) == (old.draft.model, old.draft.own_models):
            start = _regrouped(old, new, source, curves)
        else:
            work = partial(_same_shape, old, new, source)
            start = curves.inside(
                within(_QUICK_SECONDS, work) if curves.curve.externals else work()
            )
    except Cancelled:
        start = {}
    except InputError:
        # One of the two cannot be drawn yet, as when a constant is missing.
        same = new.draft.model == old.draft.model
        start = dict(old.draft.start) if same else {}
    return new.with_draft(start=start)
