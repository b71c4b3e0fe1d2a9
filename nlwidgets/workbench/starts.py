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
from nlwidgets.progress import Cancelled, within
from nlwidgets.workbench.curves import Curves
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import spec_of
from nlwidgets.workbench.state import Candidate, Errors, State

_SKETCH_POINTS = 60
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


def sketched(
    state: State, source: Source, stroke: Sequence[tuple[float, float]]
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
    columns = {state.x: x, state.y: y}
    columns |= {n: np.full(len(x), v) for n, v in held_predictors(state, source).items()}
    draft = state.draft
    if curve_of(draft, state.x).externals:
        columns = _at_own_rows(state, source, x, y)
    alone = Candidate(
        draft.model,
        draft.own_models,
        fixed={name: value for name, value in draft.fixed.items() if name == bare(name)},
        bounds={name: ends for name, ends in draft.bounds.items() if name == bare(name)},
        errors=Errors(weights=state.y, weighting="sd") if state.view.log_y else Errors(),
    )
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
    is_whole = bool(curve_of(new.draft, new.x).externals)
    rows = np.flatnonzero(points.group >= 0) if is_whole else points.spanning
    heights = source.curves(old).at_points(source.start(old), points, rows)
    part = source.table.take(points.positions[rows])
    predictors = curve_of(new.draft, new.x).variables
    table = Table(
        {name: part.column(name).to_numpy() for name in new.draft.groups}
        | {name: part.numbers(name, new.origin).values for name in predictors}
        | {new.y: np.where(np.isfinite(heights), heights, np.nan)}
    )
    return guess(spec_of(_in_days(new), replace(new.draft.settings, errors=Errors()), table), table)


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
