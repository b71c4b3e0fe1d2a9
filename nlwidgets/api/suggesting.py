"""`nl.suggest`: the library's models, fitted to the user's data and ranked."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, Unpack

import numpy as np
import pandas as pd

from nlwidgets.api.fitting import fit_spec, make_spec
from nlwidgets.api.options import Column, Data, ModelLike, Responses, SharedOptions, lists_options
from nlwidgets.api.result import Fit
from nlwidgets.api.wide import with_one_y
from nlwidgets.data.table import Table
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.error_models.interface import normal_loglik
from nlwidgets.engine.estimators.solution import information_criteria
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, as_several, did_you_mean, listing
from nlwidgets.export.notebook import named_table
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.inference.evaluation import row_weights
from nlwidgets.inference.flags.collection import doubt_codes
from nlwidgets.library.model import Model, conditions_in
from nlwidgets.library.nesting import is_within_parent, library_name
from nlwidgets.library.registry import models as library
from nlwidgets.library.tracing import as_model
from nlwidgets.progress import track
from nlwidgets.spec import FAMILIES, Binomial, FitSpec

ADVICE = (
    "A model's meaning matters more than its rank: choose one whose parameters answer your "
    "question. Among this many, some fit well by chance, and the data cannot separate a tie."
)
#: Models whose AICc is within this of the best are tied with it.
TIE = 2.0
#: The difference in AICc past which a model has essentially no support.
OUTCLASSED = 10
# The usual model of a binomial response: it stays between 0 and 1, and has the LD50 as a parameter.
_QUANTAL = "log_logistic2"
# Variants whose AICc differ by less than this have found the same curve.
_SAME_CURVE = 0.01
# A residual sum of squares below this share of the response's own is rounding.
_ROUNDING = 1e-20
_SAMPLE_ROWS = 2_000
_SHORTEST_LIST = 10
_HOPELESS = 50


@dataclass(frozen=True)
class Candidate:
    model: Model
    fit: Fit
    #: Other names for the same curve, which have no row of their own.
    variants: tuple[str, ...] = ()

    @property
    def aicc(self) -> float:
        """The fit's own, except that exact fits count as equally good, whatever their rounding."""
        solution = self.fit.solution
        problem, floor = solution.problem, _ROUNDING * solution.objective.magnitude[0]
        if (
            problem.family
            or problem.errors.names
            or solution.errors.scale_is_known
            or solution.rss > floor
        ):
            return self.fit.aicc
        log_weights = np.log(row_weights(problem)).sum()
        loglik = normal_loglik(floor, solution.n, log_weights, known_sd=False)
        return float(information_criteria(loglik, solution.n_parameters, solution.n)["aicc"])

    @cached_property
    def flags(self) -> list[str]:
        """Missing rows cost every model alike, so they count against none."""
        return doubt_codes(self.fit.solution)

    @property
    def is_quantal(self) -> bool:
        return self.fit.solution.problem.family is BINOMIAL and library_name(self.model) == _QUANTAL

    @property
    def strangeness(self) -> tuple[bool, int]:
        """Of two names for one curve, the one with less of this is shown."""
        solution, signs = self.fit.solution, self.model.usual_signs
        pairs = zip(solution.problem.coefficients, solution.theta, strict=True)
        return not self.is_quantal, sum(signs.get(one.parameter, 0) * at < 0 for one, at in pairs)


class Suggestions(pd.DataFrame):
    """A ranking, which prints with advice on how to read it."""

    @property
    def _constructor(self) -> type[Suggestions]:
        return Suggestions

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{ADVICE}"

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and f"<p>{escape(ADVICE)}</p>{table}"


def _original(model: Model) -> str:
    """The name of the curve that this is a variant of, at any remove."""
    while model.variant_of is not None and library_name(model):
        model = library[model.variant_of]
    return model.name


def _misfit(model: Model, base: Problem, fixed: Mapping[str, Any]) -> str | None:
    """Why the model does not apply to these data."""
    if wanted := [name for name, v in model.constants.items() if v is None and name not in fixed]:
        return f"It needs {listing(wanted)}: give it with `fixed=`."
    if len(model.predictors) > 1:
        return "It needs a second predictor."
    (x,) = base.variables.values()
    for text in model.suits:
        for condition in conditions_in(text):
            margin = evaluate(condition.margin, {"x": x}, {"y": base.y}).min()
            if margin < 0 or (condition.strict and margin == 0):
                return f"It is for data with {text}."
    return None


def _fitted(model: Model, base: Problem, options: Mapping[str, Any]) -> Candidate:
    fixed = options.get("fixed") or {}
    if reason := _misfit(model, base, fixed):
        raise InputError(reason)
    own = {name: value for name, value in fixed.items() if name in model.constants}
    fit = fit_spec(make_spec(model, base.table, {**options, "fixed": own}), base.table)
    candidate = Candidate(model, fit)
    if not candidate.aicc < np.inf:
        raise InputError("There are too few rows for its AICc.")
    return candidate


def _displaces(variant: Candidate, best: Candidate) -> bool:
    if abs(variant.aicc - best.aicc) <= _SAME_CURVE:
        return variant.strangeness < best.strangeness
    return variant.aicc < best.aicc


def _best_of_variants(
    group: Sequence[Model], base: Problem, options: Mapping[str, Any], left_out: dict[str, str]
) -> Candidate | None:
    best, covered = None, set()
    for model in sorted(group, key=lambda model: model.variant_of is not None):
        is_usual = base.family is BINOMIAL and model.name == _QUANTAL
        if model.variant_of not in covered or not is_within_parent(model) or is_usual:
            try:
                candidate = _fitted(model, base, options)
            except InputError as error:
                left_out[model.name] = str(error)
                continue
            if best is None or _displaces(candidate, best):
                best = candidate
        covered.add(model.name)
    if best is None:
        return None
    return replace(best, variants=tuple(m.name for m in group if m is not best.model))


def _base_spec(table: Table, pool: Sequence[Model], options: Mapping[str, Any]) -> FitSpec:
    """A straight line under the user's options, to find the faults that no model could survive."""
    spec = make_spec("linear", table, options)
    if spec.start or spec.bounds or spec.varying:
        raise InputError(
            "`start`, `bounds`, `random` and a dict for `by` name the parameters of one model, so "
            "they do not apply to suggestions."
        )
    if spec.loss != "squares" or spec.quasi:
        raise InputError("Robust and quasi-likelihood fits have no AICc to rank models by.")
    constants = {name for model in pool for name in model.constants}
    for name in sorted(set(spec.fixed) - constants):
        advice = did_you_mean(name, constants)
        raise InputError(f"None of these models has a constant `{name}` to fix.{advice}")
    return replace(spec, fixed={})


def _shortlist(
    base: Problem, pool: Sequence[Model], options: Mapping[str, Any]
) -> tuple[list[Model], dict[str, str]]:
    """Drop the models that a sample of a long table already rules out: more rows widen the gap."""
    edges = np.linspace(0, len(base.y), _SAMPLE_ROWS + 1).astype(int)
    rows = base.rows.positions[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
    on_sample = {**options, "exclude": None, "exclude_rows": None}
    try:
        ranked, _ = ranked_candidates(base.table.take(np.sort(rows)), pool, on_sample)
    except InputError:  # The sample may lack what the whole table has, such as a rare group.
        return list(pool), {}
    hopeless = [one for one in ranked[_SHORTEST_LIST:] if one.aicc > ranked[0].aicc + _HOPELESS]
    reason = f"On a sample of {_SAMPLE_ROWS:,} rows its AICc was over {_HOPELESS} above the best."
    dropped = {name: reason for one in hopeless for name in (one.model.name, *one.variants)}
    return [model for model in pool if model.name not in dropped], dropped


def _quantal_first(ranked: Sequence[Candidate]) -> list[Candidate]:
    """Unless it is flagged, or the data rule it out."""

    def leads(one: Candidate) -> bool:
        return one.is_quantal and not one.flags and one.aicc <= ranked[0].aicc + OUTCLASSED

    return sorted(ranked, key=lambda one: not leads(one))


def _is_outranked(one: Candidate, ranked: Sequence[Candidate], most: int | None) -> bool:
    """Whether so many sound fits are ahead of it already."""
    if most is None or len(ranked) < most:
        return False
    return not ranked[most - 1].flags and ranked[most - 1].aicc <= one.aicc


def ranked_candidates(
    table: Table,
    pool: Sequence[Model],
    options: Mapping[str, Any],
    most: int | None = None,
    so_far: Callable[[list[Candidate]], None] = lambda _: None,
) -> tuple[list[Candidate], dict[str, str]]:
    """The fits in order, and why each other model was left out. `options` includes x and y.

    Only the first `most` are returned, if that is given. `so_far` sees the ranking as it grows.
    """
    table = table.snapshot()
    base = build_problem(_base_spec(table, pool, options), table)
    left_out: dict[str, str] = {}
    if len(base.y) > 5 * _SAMPLE_ROWS and len(pool) > 2 * _SHORTEST_LIST:
        pool, left_out = _shortlist(base, pool, options)
    groups: dict[tuple[str, Model | None], list[Model]] = {}
    for model in dict.fromkeys(pool):
        groups.setdefault((_original(model), None if library_name(model) else model), []).append(
            model
        )
    ranked: list[Candidate] = []
    for group in track(list(groups.values()), "Fitting models"):
        one = _best_of_variants(group, base, options, left_out)
        # Flags take a third of the time, and can only move a fit down.
        if one and (one.is_quantal or not _is_outranked(one, ranked, most)):
            insort(ranked, one, key=lambda one: (bool(one.flags), one.aicc))
            so_far(_quantal_first(ranked)[:most])
    if not ranked:
        reasons = " ".join(f"`{name}`: {why}" for name, why in list(left_out.items())[:2])
        raise InputError(f"No model applies to these {len(base.y):,} rows. {reasons}".strip())
    return _quantal_first(ranked)[:most], left_out


def ranking(ranked: Sequence[Candidate]) -> Suggestions:
    """Differences are from the best sound fit, so a flagged fit's may be negative."""
    first = min(ranked, key=lambda one: (bool(one.flags), one.aicc))
    rows = []
    for one in ranked:
        delta = one.aicc - first.aicc
        rows.append(
            {
                "model": one.model.name,
                "family": one.model.family,
                "parameters": one.fit.analysis.parameter_count,
                "aicc": one.aicc,
                "delta_aicc": delta,
                "tied": delta <= TIE and bool(one.flags) == bool(first.flags),
                "flags": ", ".join(one.flags),
                "variants": ", ".join(one.variants),
            }
        )
    return Suggestions(rows)


def _several(given: Any) -> list[Any]:
    return list(given.values() if isinstance(given, Mapping) else as_several(given))


@lists_options(SharedOptions)
def suggest(
    data: Data,
    x: Column,
    y: Responses,
    *,
    family: str | Iterable[str] | Binomial | None = None,
    models: ModelLike | Iterable[ModelLike] | None = None,
    **options: Unpack[SharedOptions],
) -> pd.DataFrame:
    """Fit the library's models to the columns `x` and `y` of the `data`, and rank them by AICc.

    `family` keeps to one family of the library, or a list of them; a family of errors such as
    `"poisson"` is passed to the fits instead. `models` lists candidates: names, `Model`s,
    functions, or the result of `nl.models.search`. `fixed` gives constants such as `tb`.

    Flagged fits come after sound ones, and `tied` marks those within 2 of the best. For a
    binomial response `log_logistic2` comes first, unless it is flagged or over 10 behind.
    `attrs["left_out"]` says why each model that does not apply has no row.
    """
    given: dict[str, Any] = {**options, "x": x, "y": y}
    if isinstance(family, Binomial) or (isinstance(family, str) and family in FAMILIES):
        given["family"], family = family, None
    pool = [] if models is None else [as_model(one) for one in _several(models)]
    for name in [] if family is None else _several(family):
        pool += library.family(name).values()
    if models is None and family is None:
        pool = list(library.values())
    table, given = with_one_y(None, named_table(data), given)
    ranked, left_out = ranked_candidates(table, pool, given)
    result = ranking(ranked)
    result.attrs.update(advice=ADVICE, left_out=left_out)
    return result
