"""The curve and its slopes at any rows: the fit's own, the user's new ones, or a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array, Matrix, dimensions
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.observations import prior_weights
from nlwidgets.engine.problem.idle import beyond_curve
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import Rows, units_of
from nlwidgets.errors import InputError, checked_choice, listing


def group_factors(problem: Problem) -> tuple[str, ...]:
    return tuple(problem.mean.layout.levels)


def groups_of(problem: Problem, factors: tuple[str, ...] | None = None) -> Factor:
    """Each row's combination of these factors; by default, of those in `by`."""
    factors = group_factors(problem) if factors is None else tuple(dict.fromkeys(factors))
    return units_of(problem.rows, factors)


def series_factors(problem: Problem) -> tuple[str, ...]:
    """Each combination of these has a curve of its own: a series."""
    return (*group_factors(problem), *[RESPONSE] * problem.responses.are_several)


def series_of(problem: Problem) -> Factor:
    return groups_of(problem, series_factors(problem))


def first_rows(codes: Array) -> Array:
    return np.unique(codes, return_index=True)[1]


def table_rows(problem: Problem) -> Array:
    """A number for each value, which those from one row of the table share."""
    if not problem.responses.are_several:
        return np.arange(len(problem.y))
    _, first, rows = np.unique(problem.rows.positions, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[rows]


def users_order(problem: Problem) -> Array:
    """The table's order, for one response after another."""
    return np.argsort(problem.rows.positions + problem.which * len(problem.table))


def row_weights(problem: Problem) -> Array:
    """The user's weights, or ones."""
    weights = prior_weights(problem.spec, problem.weight_source, problem.rows)
    return np.ones(len(problem.y)) if weights is None else weights


def row_table(problem: Problem, rows: Rows, columns: Mapping[str, Array]) -> pd.DataFrame:
    """Columns that follow these rows, after one that names the response if there are several."""
    if problem.responses.are_several:
        names = np.array(problem.responses.names, dtype=object)
        columns = {RESPONSE: names[problem.responses.codes(rows)], **columns}
    return pd.DataFrame(columns, rows.labels)


def in_users_order(problem: Problem, columns: Mapping[str, Array]) -> pd.DataFrame:
    order = users_order(problem)
    ordered = {name: values[order] for name, values in columns.items()}
    return row_table(problem, problem.rows.like(order, {}), ordered)


def one_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Of a `row_table`. The response, if there are several, becomes a level of the index."""
    return (table.set_index(RESPONSE, append=True) if RESPONSE in table else table)[name]


def by_response(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A table for each of `Problem.parts`, as one."""
    first = next(iter(tables.values()))
    if len(tables) == 1:
        return first
    if any("crossing" in table.index.names for table in tables.values()):
        # Only some responses may reach a height more than once.
        tables = {
            name: table
            if "crossing" in table.index.names
            else table.assign(crossing=1).set_index("crossing", append=True)
            for name, table in tables.items()
        }
    joined = pd.concat(tables, names=[RESPONSE])
    joined.attrs = first.attrs
    return joined


rows_like = Rows.like


def axis_of(problem: Problem, x: Any) -> str:
    """The predictor to go along."""
    variables = problem.curve.variables
    if not variables:
        raise InputError("This model has no predictor, so there is no curve to go along.")
    if x is None:
        return problem.time if problem.time in variables else variables[0]
    return checked_choice("x", problem.table.name_of(x), variables)


def read_number(problem: Problem, name: str, value: Any) -> float:
    """One value of a predictor, which may be a date."""
    if dimensions(value) == 0:
        number = problem.new_rows(Table({name: [value]}), [name], []).numbers[name][0]
        if np.isfinite(number):
            return float(number)
    raise InputError(f"`{name}` needs one finite value here, not {value!r:.40}.")


def new_table(new: Any, predictors: Sequence[str]) -> Table:
    """What `predict` is given: a table, or the values of the only predictor."""
    is_table = hasattr(new, "columns") or isinstance(new, Mapping | Table)
    return Table({predictors[0]: new} if len(predictors) == 1 and not is_table else new)


def grid_along(values: Array, points: int, ends: tuple[float, float] | None = None) -> Array:
    """Even steps across the values, with more near zero if they span orders of magnitude."""
    low, high = (values.min(), values.max()) if ends is None else ends
    grid, positive = np.linspace(low, high, points), values[values > 0]
    if low >= 0 and positive.size and (least := max(low, positive.min() / 100)) < high / 50:
        return np.union1d(grid, np.geomspace(least, high, points)[1:-1])
    return grid


def unit_codes(problem: Problem, rows: Rows) -> Array:
    """Each row's position among the fit's units."""
    units = units_of(rows, problem.unit_factors)
    codes = pd.Index(problem.units.levels).get_indexer(pd.Index(units.levels))
    if (codes < 0).any():
        unseen = [level for level, code in zip(units.levels, codes, strict=True) if code < 0]
        raise InputError(f"The fit has no unit {listing(unseen)}. Use per_unit=False for new ones.")
    return np.asarray(codes[units.codes])


def parameters_at(
    solution: Solution, rows: Rows, theta: Array, effects: Array | None = None
) -> dict[str, Array]:
    """Each parameter (batch, rows), with the random `effects` (batch, rows, q) added."""
    layout = solution.problem.mean.layout
    values = layout.values(theta, layout.index(rows.codes))
    return values if effects is None else solution.effects.added(values, effects)


def moved_x(solution: Solution) -> dict[str, Array]:
    """With errors in x, the x that each row most likely had. Its residual goes with the x that was
    measured, but not with this one."""
    moved = None if solution.errors.row_misfit is None else solution.working.variables
    return {name: x[0] for name, x in (moved or {}).items()}


def nearest_rows(solution: Solution) -> Rows:
    """The fit's rows, at their `moved_x`."""
    rows = solution.problem.rows
    return rows.like(np.arange(len(rows)), moved) if (moved := moved_x(solution)) else rows


def linearised(
    solution: Solution, rows: Rows, units: Array | None = None
) -> tuple[Array, Array, Array]:
    """The curve, and its sparse gradient over `solution.point`; with `units`, each unit's own."""
    mean, own, shape = solution.problem.mean, solution.effects, (1, len(rows))
    effects = None if units is None else own.values[None, units]
    values = parameters_at(solution, rows, solution.theta[None], effects)
    variables = {**solution.problem.inputs_at(rows), "": np.zeros(shape)}
    value, by_parameter = mean.function.with_slopes(variables, values)
    slopes = [by_parameter[mean.names.index(term.parameter), 0] for term in mean.layout.terms]
    index = [np.broadcast_to(at, len(rows)) for at in mean.layout.index(rows.codes)]
    if units is not None:
        slopes += list(own.factor.T @ own.select(by_parameter[:, 0], mean.names))
        index += [mean.size + k * len(own.values) + units for k in range(len(own.names))]
    value[0, beyond_curve(solution.problem, solution.theta, rows)] = np.nan
    return value[0], np.array(slopes), np.array(index)


def sparse_gradient(slopes: Array, index: Array, size: int) -> Matrix:
    """(k, size), from each term's slopes and coefficients (terms, k), which may be absent."""
    from scipy.sparse import csr_array

    present = index >= 0
    return csr_array(
        (slopes[present], (present.nonzero()[1], index[present])), (len(index.T), size)
    )


def outside_data(problem: Problem, rows: Rows) -> Array:
    """Whether any predictor is beyond its range in the row's own series."""
    cells, of_row = problem.mean.cells
    outside, own = np.zeros(len(rows), dtype=bool), np.zeros(len(rows), dtype=int)
    if cells:
        shape = [len(problem.mean.layout.levels[name]) for name in cells]
        known = np.ravel_multi_index(tuple(cells.values()), shape)
        asked = np.ravel_multi_index([rows.codes[name] for name in cells], shape)
        own = np.minimum(np.searchsorted(known, asked), len(known) - 1)
        outside = known[own] != asked
    count = len(problem.responses.trees)
    own, of_row = own * count + problem.responses.codes(rows), of_row * count + problem.which
    for name, values in problem.variables.items():
        low, high = np.full((2, of_row.max() + count), [[np.inf], [-np.inf]])
        np.minimum.at(low, np.broadcast_to(of_row, values.shape), values)
        np.maximum.at(high, np.broadcast_to(of_row, values.shape), values)
        outside |= (rows.numbers[name] < low[own]) | (rows.numbers[name] > high[own])
    return outside
