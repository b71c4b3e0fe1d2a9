"""The library's best models for the chosen rows, each with its curves over the data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.suggesting import Candidate as Ranked
from nlwidgets.api.suggesting import ranked_candidates, ranking
from nlwidgets.arrays import Array
from nlwidgets.errors import InputError
from nlwidgets.library.registry import models as library
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.drawing import MOST_BANDS, coefficients_of
from nlwidgets.workbench.formulas import called, with_two_columns
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import error_options
from nlwidgets.workbench.state import Candidate, State

MOST_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Suggestion:
    model: str
    parameters: int
    delta_aicc: float
    tied: bool
    flags: str
    coefficients: dict[str, float]
    candidate: Candidate

    def heights(self, state: State, source: Source, x: Axis, count: int) -> Array:
        """(curves, count), along the axis: a curve for each group, and each level in it."""
        curves, points = source.curves(state, self.candidate), source.points(state, self.candidate)
        at = {name: np.median(own[points.counted]) for name, own in points.variables.items()}
        at[state.x] = x.grid(count)[1]
        groups = range(min(curves.n_groups, MOST_BANDS))
        traces = [one for group in groups for one in points.levels.traces(group)][:MOST_BANDS]
        return np.array(
            [
                curves.heights(self.coefficients, {**at, **one.at}, np.full(count, one.group))
                for one in traces
            ]
        )


def second_columns(state: State) -> tuple[str, ...]:
    """The column that the model in hand takes besides x, such as an inhibitor, if it has one."""
    return (with_two_columns(state.draft.model) or ())[1:]


def _with_second_column(state: State, source: Source, base: Candidate) -> list[Ranked]:
    """The library's models of two predictors, in order. One of x alone would pool the levels."""
    ranked = []
    for model in (one for one in library.values() if len(one.predictors) == 2):
        candidate = replace(base, model=called(model, second_columns(state)))
        with suppress(InputError):
            ranked.append(Ranked(model, fit_spec(*source.few_rows(state, candidate))))
    if not (ranked := [one for one in ranked if one.aicc < np.inf]):
        raise InputError("No model of two columns can be ranked on these rows.")
    return sorted(ranked, key=lambda one: (bool(one.flags), one.aicc))


def _cards(ranked: Sequence[Ranked], base: Candidate, others: Sequence[str]) -> list[Suggestion]:
    return [
        Suggestion(
            row.model,
            row.parameters,
            row.delta_aicc,
            row.tied,
            row.flags,
            coefficients_of(one.fit),
            replace(base, model=called(one.model, others)),
        )
        for one, row in zip(ranked, ranking(ranked).itertuples(), strict=True)
    ]


def suggested(bench: Workbench) -> tuple[list[Suggestion], bool]:
    """The best so far, and whether every model has been tried.

    They are under the draft's groups, family and weights. The rest of an error model would be slow.
    """
    state, source, family = bench.state, bench.source, bench.desk.family
    errors = replace(
        state.draft.errors,
        quasi=False,
        sd_x=None,
        loss="squares",
        variance="constant",
        correlation="independent",
        random=(),
    )
    base = Candidate("linear", groups=state.draft.groups, errors=errors)
    others = second_columns(state)
    key = "suggestions", source, state.key(base), family, others

    def work() -> list[Suggestion]:
        if others:
            return _cards(_with_second_column(state, source, base), base, others)
        spec, table = source.few_rows(state, base)
        shared = ("exclude", "exclude_rows", "by", "origin", "detection_limit")
        options: dict[str, Any] = {name: getattr(spec, name) for name in shared}
        options |= {**error_options(base.errors), "x": state.x, "y": state.y}
        pool = list((library.family(family) if family else library).values())
        tell = partial(bench.jobs.tell, key)
        return _cards(ranked_candidates(table, pool, options, MOST_SHOWN, tell)[0], base, others)

    if (found := bench.jobs.later(key, work, "Trying models", is_long=True)) is not None:
        return found, True
    so_far = bench.jobs.interim(key)
    return _cards(so_far, base, others) if so_far else [], False
