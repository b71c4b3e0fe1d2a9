"""Choosing the columns, the model and the groups."""

from dataclasses import replace
from typing import Literal

import numpy as np

from nlwidgets.engine.problem.naming import bare
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.formula.tokens import respelled
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.workbench import formulas
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.peak_layout import with_true_heading
from nlwidgets.workbench.second_predictor import with_one_fit_to_levels, with_second_column
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import designs, free_parameters, response_name
from nlwidgets.workbench.starts import carried_over
from nlwidgets.workbench.state import Candidate, Sharing, State, View
from nlwidgets.workbench.stored_models import model_from, stored
from nlwidgets.workbench.typed_text import tidied, with_definition, with_other_y, with_system_open

#: Of the high doses over the low. Seven twofold dilutions, as in an ELISA, just reach it.
_WIDE_RANGE = 35


@edit("columns")
def set_column(state: State, source: Source, /, axis: Literal["x", "y"], value: str) -> State:
    """Starts and fits are in the old column's units, so they go. Choosing the other axis swaps."""
    value = source.table.name_of(value)
    old, other = (state.x, state.y) if axis == "x" else (state.y, state.x)
    if value == old:
        return state
    other = old if value == other else other
    x, y = (value, other) if axis == "x" else (other, value)
    text = with_other_y(state.draft.model, state.y, y)
    if (call := formulas.with_two_columns(text)) and call[1] == value:
        text = formulas.called(library[call[0]], [old])
    draft = replace(
        state.draft.settings,
        model=text,
        groups=tuple(g for g in state.draft.groups if g not in (x, y)),
    )
    was = state.view
    view = View(smoother=was.smoother, span=was.span, band=was.band, bars=was.bars, level=was.level)
    if x == state.x:
        view = replace(view, log_x=state.view.log_x)
    constants = formulas.curve_of(draft, x).constants
    fixed = {name: value for name, value in draft.fixed.items() if name in constants}
    draft = replace(draft, fixed=fixed, bounds={}, sharing=draft.sharing if draft.groups else {})
    if y != state.y:
        state = replace(state, detection_limit=None)
    if x != state.x:
        draft = replace(draft, errors=replace(draft.errors, sd_x=None))
    return replace(state, x=x, y=y, draft=draft, candidates=(), selected=None, view=view)


def with_model(draft: Candidate, x: str, text: str, own_models: tuple[str, ...]) -> Candidate:
    """Another model. Settings pass to a parameter that has the same name and meaning."""
    new = Candidate(
        text,
        own_models,
        groups=draft.groups,
        search=draft.search,
        seed=draft.seed,
        effort=draft.effort,
    )
    before, after = formulas.curve_of(draft, x), formulas.curve_of(new, x)
    called = {part.model.name for part in after.parts}
    own = zip(own_models, formulas.own_models(new), strict=True)
    kept = {
        name
        for name in set(before.parameters).intersection(after.parameters)
        if before.meanings.get(name) == after.meanings.get(name)
    }
    fixed = {
        name: value
        for name, value in draft.fixed.items()
        if bare(name) in kept and (value is not None or name in after.constants)
    }
    errors = draft.errors.keeping_effects(after.parameters.__contains__)
    if formulas.other_responses(draft) and not formulas.other_responses(new):
        # What told the responses apart, or pooled them, has nothing left to act on.
        is_idle = errors.variance_by == RESPONSE or errors.variance == "pooled"
        kind = "constant" if errors.variance in ("pooled", "per_group") else errors.variance
        errors = replace(errors, variance=kind, variance_by=None) if is_idle else errors
    return replace(
        new,
        own_models=tuple(saved for saved, model in own if model.name in called),
        fixed=fixed,
        bounds={name: ends for name, ends in draft.bounds.items() if bare(name) in kept},
        sharing={name: way for name, way in draft.sharing.items() if name in after.parameters},
        errors=errors,
    )


def suits_log_x(state: State, source: Source) -> bool:
    """For a dose-response model on doses that span decades."""
    points = source.points(state)
    doses = points.variables[state.x][points.sample]
    given = doses[doses > 0]
    if state.draft.model not in library or not given.size or doses.min() < 0:
        return False
    is_wide = bool(np.quantile(given, 0.9) > _WIDE_RANGE * np.quantile(given, 0.1))
    return is_wide and library[state.draft.model].x_scale == "log"


def callable_models(state: State, source: Source) -> tuple[str, ...]:
    """The draft's own models, and those that the widget was given and the draft has since left."""
    given = [one for one in source.given if isinstance(one, Model) and one.name not in library]
    texts = [text for one in state.candidates for text in one.own_models]
    texts += [text for one in given for text in stored(one)[1]]
    named = {model_from(text).name: text for text in texts}
    named = {name: text for name, text in named.items() if name not in library}
    return tuple(
        (named | {model_from(text).name: text for text in state.draft.own_models}).values()
    )


def as_typed(state: State, source: Source, text: str) -> str:
    """The text for a candidate. A name that is now a parameter stays one."""
    parameters = formulas.typed_parameters(state.draft, state.x)
    columns = [name for name in source.number_names if name not in parameters]
    text = tidied(text, state.x, state.y, response_name(state, state.draft), columns)
    in_use = formulas.curve_of(state.draft, state.x).variables
    text = with_second_column(text, source, state.x, state.y, in_use)
    own = [model_from(one).name for one in callable_models(state, source)]
    return with_system_open(text, lambda: source.first_x(state.x, state.origin), own)


@edit("model")
def set_model(
    state: State, source: Source, /, value: str, own_models: tuple[str, ...] | None = None
) -> State:
    text = as_typed(state, source, value)
    if text == state.draft.model and own_models in (None, state.draft.own_models):
        return state
    own_models = callable_models(state, source) if own_models is None else own_models
    draft = with_true_heading(with_model(state.draft, state.x, text, own_models), state.x)
    changed = carried_over(state, replace(state, draft=with_one_fit_to_levels(draft)), source)
    if suits_log_x(changed, source) and not suits_log_x(state, source):
        return changed.with_view(log_x=True, x_range=None)
    return changed


@edit("model")
def modify(state: State, source: Source, /, how: str) -> State:
    return set_model(state, source, formulas.modified(state.draft, how))


@edit("model")
def tie(state: State, source: Source, /, name: str, value: str) -> State:
    """Let an expression take a parameter's place. With an empty one it is estimated again."""
    curve = formulas.curve_of(state.draft, state.x)
    if name not in (names := (*curve.parameters, *curve.definitions)):
        raise InputError(f"The model has no parameter `{name}`.{match_or_all(name, names)}")
    owned = [own for part in curve.parts for own in part.names.values()]
    value = respelled(value, {} if state.x in names else {state.x: "x"})
    return set_model(state, source, with_definition(state.draft.model, name, value, owned))


@edit("model")
def use_as_predictor(state: State, source: Source, /, column: str) -> State:
    return set_model(state, source, formulas.as_predictor(state.draft, column))


def _regrouped(state: State, source: Source, draft: Candidate) -> State:
    """Settings for single groups go, because their names no longer hold."""
    fixed = {name: value for name, value in draft.fixed.items() if name == bare(name)}
    bounds = {name: ends for name, ends in draft.bounds.items() if name == bare(name)}
    draft = replace(draft, fixed=fixed, bounds=bounds)
    return carried_over(state, replace(state, draft=draft), source)


@edit("grouping")
def set_group(state: State, source: Source, /, value: str | None, second: bool = False) -> State:
    first, other = (*state.draft.groups, None, None)[:2]
    chosen = (first, value) if second else (value, other if value else None)
    groups = tuple(dict.fromkeys(name for name in chosen if name is not None))
    if groups == state.draft.groups:
        return state
    ways = designs(groups) if groups else {}
    sharing = {name: way for name, way in state.draft.sharing.items() if way in ways}
    draft = replace(state.draft, groups=groups, sharing=sharing)
    return _regrouped(state, source, draft).with_view(group=None)


@edit("groups")
def share(state: State, source: Source, /, name: str, value: Sharing) -> State:
    draft = state.draft
    if name not in free_parameters(draft, formulas.curve_of(draft, state.x)) or not draft.groups:
        raise InputError(f"`{name}` is not estimated for groups, so it cannot be shared.")
    sharing = {n: way for n, way in {**draft.sharing, name: value}.items() if way != "crossed"}
    return _regrouped(state, source, replace(draft, sharing=sharing))
