"""The table that `predict` gives: the rows asked for, their band, and the scale it is shown on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE, of_responses, repeated
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError, checked_choice, listing
from nlwidgets.formula.text import to_text
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.evaluation import (
    group_factors,
    new_table,
    outside_data,
    row_table,
    rows_like,
    unit_codes,
    users_order,
)
from nlwidgets.inference.prediction.bands import INTERVALS, band, scatter_columns
from nlwidgets.inference.prediction.transforms import undoing, untransformed
from nlwidgets.inference.trust import Trust

METHODS = ("wald", "bootstrap")
#: As `resampling.bands.resampled_band`, for one fit and its replicates.
ResampledBand = Callable[[Rows, str, float, bool], tuple[dict[str, Array], Array]]


def _rows_of(problem: Problem, table: Table, interval: str | None, per_unit: bool) -> Rows:
    numeric, categorical = scatter_columns(problem) if interval == "prediction" else ([], [])
    needed = [*problem.curve.variables, *group_factors(problem)]
    if lacking := [
        name for name in (*numeric, *categorical) if name not in (*table.names, *needed)
    ]:
        raise InputError(
            f"The scatter of a new observation depends on {listing(lacking)}, so a prediction "
            "interval needs that in the new data too."
        )
    categorical += [*group_factors(problem), *problem.unit_factors * per_unit]
    try:
        rows = problem.new_rows(table, [*problem.curve.variables, *numeric], categorical)
    except InputError as error:
        if per_unit and any(f"no `{name}` called" in str(error) for name in problem.unit_factors):
            raise InputError(f"{error} For a new unit, use per_unit=False.") from None
        raise
    for name in set(rows.origins).difference(problem.rows.origins):
        raise InputError(f"`{name}` holds dates, but held numbers when it was fitted.")
    return _with_responses(problem, table, rows) if problem.responses.are_several else rows


def _with_responses(problem: Problem, table: Table, rows: Rows) -> Rows:
    """Each row for the response that it names, or else for every one."""
    names, every = problem.responses.names, np.arange(len(rows))
    labels = table.factor(RESPONSE).labels() if RESPONSE in table else None
    # The data that were fitted may have had a column of that name for something else.
    if labels is None or (RESPONSE in problem.table and not set(labels) <= set(names)):
        return repeated(rows, [every] * len(names), names)
    codes = np.array([problem.responses.number_of(label) for label in labels], dtype=int)
    return of_responses(rows, codes, names)


def _undone(problem: Problem, rows: Rows, columns: dict[str, Array]) -> dict[str, Array]:
    """The curve, which is now a median, and its limits on the scale of the response's column."""
    fit, se = columns["fit"], columns.get("se", 0.0)
    ends = [columns.get(name, fit) for name in ("lower", "upper")]
    stack = np.array([fit, fit - 1e-4 * se, fit + 1e-4 * se, *ends])
    if (found := untransformed(problem, stack, rows)) is None:
        stuck = (n for n, (_, part) in problem.parts.items() if undoing(part) is None)
        raise InputError(
            f"The response `{next(stuck) or to_text(problem.response)}` cannot be undone."
        )
    # A limit beyond a pole of the transform, as 1/y has at 0, is no limit.
    side = np.sign(found[2] - found[1]) * SIDES[:, None]
    limits = np.where(side * (found[3:] - found[0]) < 0, np.copysign(np.inf, side), found[3:])
    undone = found[0], np.abs(found[2] - found[1]) / 2e-4, limits.min(axis=0), limits.max(axis=0)
    return dict(zip(columns, undone, strict=False))


def predict(
    trust: Trust,
    new: Any,
    interval: str | None,
    level: float,
    per_unit: bool | None,
    original_scale: bool,
    resampled: ResampledBand | None = None,
) -> pd.DataFrame:
    """The band is Wald's, or else the bootstrap's, which is run only if it is needed."""
    problem, level = trust.solution.problem, checked_level(level)
    if interval is not None:
        checked_choice("interval", interval, INTERVALS)
    if per_unit and not problem.errors.effect_names:
        raise InputError("`per_unit` needs a fit with random effects.")
    table = problem.table if new is None else new_table(new, problem.curve.variables)
    if per_unit is None:
        per_unit = bool(problem.errors.effect_names) and all(
            n in table for n in problem.unit_factors
        )
    if new is None:
        rows = rows_like(problem.rows, users_order(problem), {})
    else:
        rows = _rows_of(problem, table, interval, per_unit)
    units = unit_codes(problem, rows) if per_unit and len(rows) else None
    own_se: dict[str, Array] = {}
    if resampled is None or interval is None:
        columns = band(trust, rows, interval, level, units)
    elif per_unit:
        raise InputError(
            "The bootstrap draws new units, so it says nothing about the curve of a unit that was "
            'fitted. Use per_unit=False for the population\'s curve, or method="wald".'
        )
    else:
        columns, own_se["se"] = resampled(rows, interval, level, original_scale)
    columns = _undone(problem, rows, columns) | own_se if original_scale else columns
    found = row_table(problem, rows, columns | {"extrapolated": outside_data(problem, rows)})
    method = "wald" if resampled is None else "bootstrap"
    found.attrs = {"interval": interval, "level": level, "method": method, "per_unit": per_unit}
    return found
