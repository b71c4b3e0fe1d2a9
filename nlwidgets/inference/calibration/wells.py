"""The measurements to be read from a standard curve. Each is called a well."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nlwidgets.arrays import Array, dimensions
from nlwidgets.data.headers import with_further_replicates
from nlwidgets.data.table import Table
from nlwidgets.data.wide import stacked
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.observations import prior_weights, response_values
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import of_responses
from nlwidgets.engine.rows import Rows, excluded_by, read_rows, with_detection_limit
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.inference.calibration.dilutions import folds
from nlwidgets.inference.evaluation import axis_of, group_factors, unit_codes
from nlwidgets.inference.prediction.bands import scatter_columns
from nlwidgets.inference.prediction.transforms import measured_column


@dataclass(frozen=True, eq=False)
class Wells:
    problem: Problem
    x: str
    #: The column of the readings.
    column: str
    table: Table
    #: Of a wide table, the row that each was in.
    lines: Array | None
    #: With all that the curve and the scatter depend on, but for x.
    rows: Rows
    is_read: Array
    #: On the scale that was fitted. NaN where there is no reading, or it has no place there.
    y: Array
    #: As it was measured, unless it is a limit.
    signal: Array
    #: -1 or 1 where `y` is a limit that the true reading is below or above.
    side: Array
    #: How many times each was diluted.
    fold: Array
    #: Under random effects, each well's place among the fit's units.
    units: Array | None
    #: Which of the fit's responses they are of.
    response: int

    @property
    def is_log(self) -> bool:
        """Whether x is the logarithm of a concentration."""
        parts = self.problem.curve.parts
        return any(p.model.name == "dose_response_log" and p.argument.op == "var" for p in parts)

    @property
    def curves(self) -> tuple[str, ...]:
        """The columns that say which curve a well is read from."""
        return curve_columns(self.problem)

    def diluted(self, amount: Array, wells: Array) -> Array:
        fold = self.fold[wells]
        return np.asarray(amount - np.log10(fold) if self.is_log else amount / fold)

    def undiluted(self, x: Array, wells: Array) -> Array:
        fold = self.fold[wells]
        return np.asarray(x + np.log10(fold) if self.is_log else x * fold)


def curve_columns(problem: Problem) -> tuple[str, ...]:
    units = problem.unit_factors if problem.errors.effect_names else ()
    return tuple(dict.fromkeys([*group_factors(problem), *units]))


def have_readings(table: Table, name: str, excluded: Array | None = None) -> Array:
    """A mask of the rows with a number, a limit or `ND`."""
    read = table.numbers(name, None, excluded, censored=True)
    return ~np.isnan(read.values) | (read.sides is not None and read.sides != 0)


def _with_readings(problem: Problem, table: Table, rows: Rows, column: str) -> Rows:
    """`ND` takes the fit's detection limit if there is one, and is otherwise NaN."""
    read = read_rows(table, [column], [], censored=[column])
    with suppress(InputError):
        none = np.zeros(len(table), dtype=bool)
        read = with_detection_limit(read, table, problem.spec.detection_limit, none)
    return replace(rows, numbers={**rows.numbers, **read.numbers}, sides=read.sides)


def without_x(problem: Problem, x: str) -> Array:
    """Where the fitted table's rows are that have a response and no x, and are not excluded."""
    table = problem.table
    excluded = excluded_by(problem.spec, table.index)
    columns = {n for _, part in problem.parts.values() for n in part.response.variables} - {x}
    is_read = [have_readings(table, name, excluded) for name in columns]
    lacking = np.isnan(table.numbers(x, None, excluded).values) & np.any(is_read, axis=0)
    if not (lacking & ~excluded).any():
        raise InputError(
            f"No row has a response and no `{x}`, so the data hold no unknowns. Give them as a "
            "table, or add their rows to the data."
        )
    return np.flatnonzero(lacking & ~excluded)


def _response(problem: Problem, table: Table | None, response: Any) -> int:
    if response is not None or not problem.responses.are_several:
        return 0 if response is None else problem.responses.number_of(response)
    trees = enumerate(problem.responses.trees)
    present = [at for at, tree in trees if table and all(n in table for n in tree.variables)]
    if len(present) != 1:
        names = listing(problem.responses.names)
        raise InputError(f"The fit has the responses {names}. Choose a response with `response=`.")
    return present[0]


def _check_fit(problem: Problem, part: Problem, x: str) -> str:
    """Returns the column of the readings."""
    if problem.correlation is not None:
        raise InputError(
            "Unknowns cannot be read from a fit with correlated errors, because nothing says how "
            "their errors go with those of the standards. Fit a curve for each plate, or give the "
            "plates random effects."
        )
    if x in problem.rows.origins:
        raise InputError(
            f"`{x}` holds dates, so this is no standard curve. Ask for x at a given y."
        )
    if (column := measured_column(part)) is None or x in part.response.variables:
        raise InputError(
            f"The response must be made from one measured column, and not from `{x}`, which an "
            "unknown lacks."
        )
    return column


def as_table(problem: Problem, given: Any, x: str) -> tuple[Table | None, Array | None]:
    """None for bare readings. The wells of a wide table come with the row that each was in."""
    stacking = problem.table.cells_in_wide
    if given is None:
        positions = without_x(problem, x)
        return problem.table.take(positions), stacking.row[positions] if stacking else None
    if not (hasattr(given, "columns") or isinstance(given, Mapping | Table)):
        return None, None
    table = Table(given)
    if stacking is None or stacking.response in table:
        return table, None
    # The unknowns may have fewer or more replicates than the standards.
    if not (present := with_further_replicates(stacking.columns, table)):
        raise InputError(
            f"The unknowns need their readings in columns named as the standards' are, "
            f"{listing(dict(stacking.columns))}, or all in one column `{stacking.response}`. They "
            f"have {listing(table.names)}."
        )
    table = stacked(table, present, stacking.response, every_row=True)
    return table, table.stacking.row if table.stacking else None


def read_wells(problem: Problem, given: Any, dilution: Any, x: Any, response: Any) -> Wells:
    """Of a table, of a list of readings, or with None of the fitted rows that lack x."""
    x = axis_of(problem, x)
    table, lines = as_table(problem, given, x)
    at = _response(problem, table, response)
    part = list(problem.parts.values())[at][1]
    column = _check_fit(problem, part, x)
    table = (
        Table({column: [given] if dimensions(given) == 0 else given}) if table is None else table
    )
    if not len(table):
        raise InputError("The table of unknowns has no rows.")
    table.name_of(column)
    scatter, strata = scatter_columns(problem)
    others = [n for n in (*problem.curve.variables, *scatter) if n not in (x, column)]
    if lacking := [name for name in curve_columns(problem) if name not in table]:
        raise InputError(
            f"There is a curve for each {listing(lacking)}, so the unknowns need that column too."
        )
    if lacking := [name for name in dict.fromkeys((*others, *strata)) if name not in table]:
        raise InputError(
            f"The curve or the scatter of a reading depends on {listing(lacking)}, so the unknowns "
            "need that too."
        )
    rows = problem.new_rows(table, others, [*curve_columns(problem), *strata])
    rows, is_read = _with_readings(problem, table, rows, column), have_readings(table, column)
    has_number = ~np.isnan(rows.numbers[column])
    for name in (column, *others):
        if (bad := has_number & ~np.isfinite(rows.numbers[name])).any():
            raise InputError(f"The unknowns have no finite `{name}` in {rows.named(bad)}.")
    read = rows.take(np.flatnonzero(has_number))
    source, y = problem.weight_source, np.full(len(rows), np.nan)
    is_given = source is not None and (
        problem.family is BINOMIAL or not {x, column} & source.variables
    )
    weights = prior_weights(problem.spec, source, read) if is_given else None
    if problem.family is None:
        y[has_number] = evaluate(part.response, read.numbers, {})
    else:
        y[has_number] = response_values(part.response, read, problem.family, weights)
    if problem.responses.are_several:
        rows = of_responses(rows, np.full(len(rows), at), problem.responses.names)
    units = unit_codes(problem, rows) if problem.errors.effect_names else None
    y, side = np.where(np.isfinite(y), y, np.nan), rows.sides_of(part.response)
    signal = np.where(side == 0, rows.numbers[column], np.nan)
    fold = folds(table, dilution, is_read)
    wells = Wells(problem, x, column, table, lines, rows, is_read, y, signal, side, fold, units, at)
    if (wells.fold != 1).any() and not wells.is_log and part.variables[x].min() < 0:
        raise InputError(
            f"Some standards have a negative `{x}`, so it is no concentration that a dilution "
            "could multiply. If it is a logarithm, fit the concentration itself, or use the model "
            "`dose_response_log`."
        )
    return wells
