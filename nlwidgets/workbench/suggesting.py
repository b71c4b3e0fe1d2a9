"""The library's best models for the chosen rows, each with its curves over the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nlwidgets.api.suggesting import Candidate as Ranked
from nlwidgets.api.suggesting import ranked_candidates, ranking
from nlwidgets.arrays import Array
from nlwidgets.library.registry import models as library
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.drawing import MOST_BANDS, coefficients_of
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
        """(groups, count), along the axis."""
        curves = source.curves(state, self.candidate)
        groups = np.arange(min(curves.n_groups, MOST_BANDS))[:, None]
        return curves.heights(self.coefficients, {state.x: x.grid(count)[1]}, groups)


def _cards(ranked: Sequence[Ranked], base: Candidate) -> list[Suggestion]:
    return [
        Suggestion(
            row.model,
            row.parameters,
            row.delta_aicc,
            row.tied,
            row.flags,
            coefficients_of(one.fit),
            replace(base, model=row.model),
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
    key = "suggestions", source, state.key(base), family

    def work() -> list[Suggestion]:
        spec, table = source.few_rows(state, base)
        shared = ("exclude", "exclude_rows", "by", "origin", "detection_limit")
        options: dict[str, Any] = {name: getattr(spec, name) for name in shared}
        options |= {**error_options(base.errors), "x": state.x, "y": state.y}
        pool = list((library.family(family) if family else library).values())
        tell = partial(bench.jobs.tell, key)
        return _cards(ranked_candidates(table, pool, options, MOST_SHOWN, tell)[0], base)

    if (found := bench.jobs.later(key, work, "Trying models", is_long=True)) is not None:
        return found, True
    so_far = bench.jobs.interim(key)
    return _cards(so_far, base) if so_far else [], False
