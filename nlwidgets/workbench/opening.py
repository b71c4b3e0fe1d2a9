"""The first state for a table: from the constructor's keywords, or from the state before."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets import spec as options
from nlwidgets.api.each import columns_of_each
from nlwidgets.api.fitting import is_label, make_spec
from nlwidgets.api.own_functions import by_name, check_no_column_is_estimated, model_of
from nlwidgets.arrays import Array
from nlwidgets.data.dates import read_origin
from nlwidgets.engine.problem.coefficients import Design, parse_design
from nlwidgets.engine.problem.combinations import check_options
from nlwidgets.engine.problem.naming import bare
from nlwidgets.engine.problem.settings import Settings
from nlwidgets.engine.rows import excluded_by
from nlwidgets.errors import InputError, listing, match_or_all
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.spec import FitSpec
from nlwidgets.variance import FITTED, Constant, PerGroup, VarianceFunction
from nlwidgets.workbench import formulas
from nlwidgets.workbench.checked import checked
from nlwidgets.workbench.edits.candidates import fit
from nlwidgets.workbench.edits.model import suits_log_x
from nlwidgets.workbench.plate_rows import liveliest, with_open, with_usable_each
from nlwidgets.workbench.same_rows import still_excluded
from nlwidgets.workbench.second_predictor import with_one_fit_to_levels, with_second_column
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import VARIANCE_FUNCTIONS, designs, free_parameters
from nlwidgets.workbench.state import Candidate, Errors, Sharing, State
from nlwidgets.workbench.stored_models import stored
from nlwidgets.workbench.typed_text import columns_named, tidied, with_system_open
from nlwidgets.workbench.validity import columns_of, has_usable_limit, validate
from nlwidgets.workbench.wide import opened_wide, with_columns_left

#: Everyday shapes, each with a factor on its RMSE: one that turns over must earn its place.
FIRST_MODELS = {
    "logistic": 1.0,
    "michaelis_menten": 1.0,
    "exponential_decay": 1.0,
    "dose_response": 1.0,
    "linear": 1.05,
    "gaussian": 1.3,
    "quadratic": 1.3,
}
_GROUPS_JUDGED = 3


def _first_values(source: Source, name: str) -> Array:
    rows = np.arange(min(len(source.table), 1000))
    try:
        return source.table.take(rows).numbers(name, censored=True).values
    except InputError:
        return np.full(len(rows), np.nan)


def _columns(source: Source, x: Any, y: Any, each: tuple[str, ...]) -> tuple[str, str]:
    """By default y is the last column that varies, and x has dates or goes most closely with y."""
    table = source.table
    x, y = (None if name is None else table.name_of(name) for name in (x, y))
    if x is not None and y is not None:
        return x, y
    spare = [name for name in source.number_names if name not in (x, y, *each)]
    if len(spare) < [x, y].count(None):
        raise InputError(
            "A curve needs two columns of numbers or dates, and the data have "
            f"{listing(source.number_names) or 'none'}."
        )
    top = pd.DataFrame({name: _first_values(source, name) for name in (*spare, y or spare[0])})
    if y is None:
        measured = [name for name in spare if table.kind(name) != "date"] or spare
        varied = [name for name in measured if 2 * top[name].nunique() > len(top)]
        y = (varied if len(spare) > 2 and varied else measured)[-1]
    if x is None:
        ties = top.rank().corr()[y].abs().fillna(0)
        rest = [name for name in spare if name != y]
        x = max(rest, key=lambda name: (table.kind(name) == "date", ties[name]))
    return x, y


def _errors(spec: FitSpec) -> Errors:
    given: dict[str, Any] = {"family": spec.family, "quasi": spec.quasi, "loss": spec.loss}
    if isinstance(spec.family, options.Binomial):
        trials = spec.family.trials
        given |= {
            "family": "binomial",
            "trials" if isinstance(trials, str) else "trial_count": trials,
        }
    given["weights"] = spec.weights or spec.sd
    given["sd_x"] = spec.sd_x
    given["weighting"] = "known_sd" if spec.known_sd else "sd" if spec.sd else "weights"
    if spec.variance == Constant():
        given["variance"] = "pooled"
    elif isinstance(spec.variance, PerGroup):
        given |= {"variance": "per_group", "variance_by": spec.variance.by}
    elif isinstance(spec.variance, VarianceFunction):
        kind = next(k for k, made in VARIANCE_FUNCTIONS.items() if isinstance(spec.variance, made))
        of = None if spec.variance.of == FITTED else spec.variance.of
        given |= {"variance": kind, "variance_of": of, "variance_by": spec.variance.by}
        given["power"] = spec.variance.held.get("power")
    match spec.correlation:
        case options.AR1(within, order):
            given |= {"correlation": "ar1", "within": within, "time": order}
        case options.CAR1(time, within):
            given |= {"correlation": "car1", "within": within, "time": time}
        case options.CompoundSymmetry(within):
            given |= {"correlation": "compound", "within": within}
    if random := spec.random:
        given |= {"random": random.params, "unit": random.by, "correlated": random.correlated}
    return checked(Errors, given, "errors")


def _grouping(
    by: str | Mapping[str, str] | None, free: list[str], source: Source
) -> tuple[tuple[str, ...], dict[str, Sharing]]:
    def unordered(design: Design) -> set[frozenset[str]]:
        return set(map(frozenset, design))

    each = dict.fromkeys(free, by) if isinstance(by, str) else by or {}
    terms = {name: parse_design(text, source.table) for name, text in each.items()}
    groups = tuple(dict.fromkeys(c for design in terms.values() for term in design for c in term))
    if len(groups) > 2:
        raise InputError("The widget groups by one or two columns. `nl.fit` takes more.")
    ways = {way: parse_design(t, source.table) if t else () for way, t in designs(groups).items()}
    sharing: dict[str, Sharing] = {}
    for name in dict.fromkeys([*free, *terms]) if groups else ():
        wanted = unordered(terms.get(name, ()))
        same = [way for way, design in ways.items() if unordered(design) == wanted]
        if same and same[0] != "crossed":
            sharing[name] = same[0]
    return groups, sharing


def _settings(state: State, source: Source, spec: FitSpec) -> Settings:
    """Starts, fixed values and bounds as plain floats, checked as `nl.fit` checks them."""
    check_options(spec)
    curve = replace(formulas.curve_of(state.draft, state.x), constants={})
    return Settings(spec, curve, source.points(state).origins[state.x])


def plain_start(state: State, source: Source, start: Any) -> dict[str, float]:
    start = start.to_dict() if isinstance(start, pd.Series) else start or {}
    return _settings(state, source, FitSpec("", start=start)).start


def _with_values(state: State, source: Source, spec: FitSpec) -> State:
    read = _settings(state, source, spec)
    bounds = {n: tuple(e if np.isfinite(e) else None for e in b) for n, b in read.bounds.items()}
    fixed = {name: read.fixed.get(name) for name in spec.fixed}
    return state.with_draft(start=read.start, fixed=fixed, bounds=bounds)


@np.errstate(all="ignore")
def _bic(trial: State, source: Source) -> float:
    source = source.stacked_for(trial)
    points, start = source.points(trial), source.start(trial)
    rows, rmse = len(points.counted), source.curves(trial).rmse(start, points)
    score = 2 * rows * np.log(rmse * FIRST_MODELS[trial.draft.model]) + len(start) * np.log(rows)
    return float(np.nan_to_num(score, nan=np.inf))


def _with_parameters(names: Collection[str]) -> str:
    """The first everyday model that has all of these."""
    return next((one for one in FIRST_MODELS if set(names) <= set(library[one].names)), "logistic")


def _first_model(state: State, source: Source) -> str:
    """Of a few everyday shapes, the one whose guess lies closest to the data, by BIC.

    A plate is judged by a few of its groups.
    """
    groups = liveliest(state, source, _GROUPS_JUDGED) if state.each else []
    judged, scores = [with_open(state, source, group) for group in groups] or [state], {}
    for name in FIRST_MODELS:
        if name != "dose_response" or suits_log_x(state.with_draft(model=name), source):
            with suppress(InputError):
                scores[name] = sum(_bic(one.with_draft(model=name), source) for one in judged)
    return min(scores, key=scores.__getitem__, default="linear")


def own_model(
    source: Source, given: Any, xs: Sequence[str], options: Mapping[str, Any]
) -> tuple[Model, str, tuple[str, ...]]:
    """A `Model` or a function of these columns, with the text and the JSON that a state holds."""
    model = model_of(given, source.table, xs, options)
    source.given.append(model)
    return model, formulas.called(model, xs[1:]), stored(model)[1]


def first_state(
    source: Source, x: Any, y: Any, model: Any, keywords: Mapping[str, Any], each: Any = None
) -> State:
    source, x, y, keywords = opened_wide(source, x, y, model, keywords, each)
    table, others = source.table, []
    each = () if each is None else columns_of_each(each, table)
    if isinstance(x, list | tuple) and x and not is_label(x, table):
        x, *others = map(table.name_of, x)
        if others and model in library:
            model = formulas.called(library[model], others)
        elif others and (model is None or isinstance(model, str)):
            raise InputError(
                "Several columns as `x` are for a Python function. Give it as `model`."
            )
    own: tuple[str, ...] = ()
    if not (model is None or isinstance(model, str)):
        x, y = _columns(source, x, y, each)
        given, text, own = own_model(source, model, [x, *others], keywords)
        keywords |= by_name(given, keywords)
        if not isinstance(model, Model):
            check_no_column_is_estimated(given, table, [x, *others, y], keywords)
    is_calling = isinstance(model, str) and keywords.get("models") is not None
    spec = make_spec(f"y ~ {model if is_calling else 'x'}", table, keywords)
    check_options(spec)
    if own_code := spec.own_code:
        raise InputError(f"The widget cannot store your own Python code for {listing(own_code)}.")
    source.given += spec.models
    if isinstance(model, str):
        named_xs, named_y = columns_named(model, source.number_names)
        y = named_y if y is None else y
        if x is None and (named_xs := [name for name in named_xs if name != y]):
            x = max(named_xs, key=lambda name: len(np.unique(_first_values(source, name))))
    x, y = _columns(source, x, y, each)
    own = (*(saved for one in spec.models for saved in stored(one)[1]), *own)
    if model is None or isinstance(model, str):
        declared = set(map(bare, (*spec.start, *spec.fixed, *spec.bounds, *spec.varying)))
        columns = [name for name in source.number_names if name not in declared]
        text = tidied(_with_parameters(declared) if model is None else model, x, y, columns=columns)
        text = with_second_column(text, source, x, y, ())
        first = partial(source.first_x, x, spec.origin)
        text = with_system_open(text, first, [one.name for one in spec.models])
    name = checked(str, spec.name or "", "name")
    state = State(
        x,
        y,
        Candidate(
            text,
            own,
            errors=_errors(spec),
            search=spec.search,
            seed=int(spec.seed),
            effort=int(spec.effort),
            name=name,
        ),
        excluded=tuple(np.flatnonzero(excluded_by(spec, source.table.index)).tolist()),
        origin=None if spec.origin is None else read_origin(spec.origin).isoformat(),
        order=spec.order,
        detection_limit=spec.detection_limit,
        y_columns=source.y_columns,
        each=each,
    )
    state = _with_values(state, source, spec)
    curve = formulas.curve_of(state.draft, x)
    for strange in sorted(set(spec.varying) - set(curve.parameters)):
        advice = match_or_all(strange, curve.parameters)
        raise InputError(f"The model has no parameter `{strange}`.{advice}")
    free = free_parameters(state.draft, curve)
    groups, sharing = _grouping(spec.by, free, source)
    state = state.with_draft(groups=groups, sharing=sharing)
    if isinstance(spec.by, str):
        state = replace(state, draft=with_one_fit_to_levels(state.draft))
    validate(state, source)
    if model is None and not (spec.start or spec.fixed or spec.bounds or sharing or spec.random):
        state = state.with_draft(model=_first_model(state, source))
    state = state.with_view(log_x=suits_log_x(state, source))
    return fit(state, source) if each else state


def _same_origin(state: State, old: Source, new: Source) -> str | None:
    """Day 0 stays where it was once the user has set a value, which may count from it."""
    before, after = (one.table.numbers(state.x, state.origin).origin for one in (old, new))
    has_values = any(c.start or c.fixed or c.bounds for c in (state.draft, *state.candidates))
    if not has_values or before is None or after is None or before == after:
        return state.origin
    return before.isoformat()


def on_new_data(state: State, old: Source, new: Source) -> State:
    """The settings that still apply."""
    state = with_columns_left(state, new)
    state, new = with_usable_each(state, new), new.stacked_for(state)
    table = new.table

    def applies(candidate: Candidate) -> bool:
        with suppress(InputError):
            return all(column in table for column in columns_of(candidate, state.x, new))
        return False

    draft = state.draft
    if not applies(draft) and not set(draft.groups) <= set(table.names):
        draft = replace(draft.settings, groups=(), sharing={})
    if not applies(draft):
        draft = replace(draft, errors=Errors())
    if state.x not in table or state.y not in table or not applies(draft):
        x, y = (name if name in table else None for name in (state.x, state.y))
        alone = formulas.curve_of(draft, state.x).variables in ((), (state.x,))
        alone = alone and not formulas.other_responses(draft)
        keywords = {"models": formulas.own_models(draft)}
        return first_state(new, x, y, draft.model if alone else None, keywords, state.each or None)
    candidates = tuple(filter(applies, state.candidates))
    kept = replace(
        state,
        draft=draft,
        candidates=candidates,
        selected=state.selected if state.chosen in candidates else None,
        excluded=still_excluded(state, old, new),
        origin=_same_origin(state, old, new),
        order=state.order if state.order in table else None,
        detection_limit=state.detection_limit if has_usable_limit(state, new) else None,
    ).with_view(x_range=None, y_range=None)
    validate(kept, new)
    return kept
