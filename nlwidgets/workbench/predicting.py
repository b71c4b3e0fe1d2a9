"""Rows to predict at, made from the user's own so that labels keep their types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.errors import prose
from nlwidgets.inference.evaluation import first_rows, group_factors, groups_of
from nlwidgets.inference.prediction.bands import (
    scatter_columns,
    scatter_settings,
    weighting_response,
)
from nlwidgets.workbench.numbers import in_full
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.state import View
from nlwidgets.workbench.validity import columns_of


@dataclass(frozen=True)
class Case:
    """What one band is for: a group and a response, and a stratum where the group has several."""

    #: The position in the table of a row with its labels.
    row: int
    group: int
    stratum: str = ""
    response: int = 0


@dataclass(frozen=True, eq=False)
class Cases:
    each: list[Case]
    #: A new observation's SD, weight or trials, where all cases have the same.
    settings: dict[str, float]
    #: The columns in which each case has one value of its own.
    own: list[str]
    #: The columns that vary within a case, and for which the user has given no value.
    lacking: list[str]

    def described(self, fitted: Fitted) -> str:
        """Such as "sd = 2", or empty."""
        origins = fitted.fit.solution.problem.rows.origins
        given = [f"{name} = {in_full(at, origins.get(name))}" for name, at in self.settings.items()]
        return prose([*given, *(f"each group's own {name}" for name in self.own)])


def cases_of(fitted: Fitted, view: View) -> Cases:
    """No case takes a value from one row that its other rows do not share."""
    points = fitted.source.points(fitted.state, fitted.candidate)
    problem = fitted.fit.solution.problem
    is_grouped = fitted.source.curves(fitted.state, fitted.candidate).layout.grouped
    firsts = points.positions[points.firsts if is_grouped else points.firsts[:1]]
    if view.band != "prediction":
        series = product(range(len(points.responses)), enumerate(firsts.tolist()))
        return Cases([Case(row, group, "", at) for at, (group, row) in series], {}, [], [])
    rows = problem.rows
    group = points.group[np.searchsorted(points.positions, rows.positions)] * is_grouped
    factors = tuple(n for n in scatter_columns(problem)[1] if n not in group_factors(problem))
    strata = groups_of(problem, factors)
    series = problem.which * len(points.labels) + group
    codes = series * len(strata.levels) + strata.codes
    picks = first_rows(codes)
    is_split = len(picks) > len(np.unique(series))
    each = [
        Case(
            int(rows.positions[at]),
            int(group[at]),
            strata.levels[strata.codes[at]] * is_split,
            int(problem.which[at]),
        )
        for at in picks
    ]
    found = Cases(each, {}, [], [])
    for name in scatter_settings(problem):
        values = rows.numbers[name]
        if name in view.held or not np.ptp(values):
            found.settings[name] = view.held.get(name, float(values[0]))
        elif (values == values[picks][np.searchsorted(codes[picks], codes)]).all():
            found.own.append(name)
        else:
            found.lacking.append(name)
    return found


def new_rows(
    fitted: Fitted,
    like: Array,
    xs: Array,
    held: Sequence[Mapping[str, float]],
    responses: Sequence[int],
) -> pd.DataFrame:
    """Each of the table's rows `like`, with its own of `held` and `responses`, at every x."""
    state, source, candidate = fitted.state, fitted.source, fitted.candidate
    columns = dict.fromkeys(columns_of(candidate, state.x, source))
    rows, problem = np.repeat(like, len(xs)), fitted.fit.solution.problem
    new = pd.DataFrame({name: source.table.column(name).iloc[rows].array for name in columns})
    origins = {**problem.rows.origins, **source.points(state, candidate).origins}
    others = {n: np.repeat([own[n] for own in held], len(xs)) for n in (held[0] if held else ())}
    for name, values in {**others, state.x: np.tile(xs, len(like))}.items():
        origin = origins.get(name)
        new[name] = values if origin is None else origin + pd.to_timedelta(values, unit="D")
    if problem.responses.are_several:
        new[RESPONSE] = np.take(problem.responses.names, np.repeat(responses, len(xs)).astype(int))
    if response := weighting_response(problem):
        new[response] = fitted.fit.predict(new, None, per_unit=False)["fit"]
    return new
