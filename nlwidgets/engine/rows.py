"""The rows that a fit uses, as checked arrays."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array, is_finite
from nlwidgets.data.labels import Factor
from nlwidgets.data.numerals import readings
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError, counted, listing
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, var
from nlwidgets.spec import FitSpec


class RowsError(InputError):
    """Some rows hold values that cannot be used. `positions` are theirs in the user's table."""

    def __init__(self, message: str, positions: Array | None = None) -> None:
        super().__init__(message)
        self.positions = positions


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns, all in one order. `positions` says where each row stands in the user's table."""

    positions: Array
    #: The user's whole index.
    index: pd.Index
    numbers: Mapping[str, Array]
    factors: Mapping[str, Factor]
    origins: Mapping[str, pd.Timestamp]
    notes: tuple[str, ...] = ()
    #: For the columns that hold limits, as in `Numbers`.
    sides: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def labels(self) -> pd.Index:
        return self.index[self.positions]

    @property
    def codes(self) -> dict[str, Array]:
        return {name: factor.codes for name, factor in self.factors.items()}

    def take(self, rows: Array) -> "Rows":
        """Some rows. Levels that none of them has are forgotten."""
        return replace(
            self,
            positions=self.positions[rows],
            numbers={name: values[rows] for name, values in self.numbers.items()},
            factors={name: factor.take(rows) for name, factor in self.factors.items()},
            sides={name: sides[rows] for name, sides in self.sides.items()},
        )

    def like(self, picks: Array, numbers: Mapping[str, Array]) -> "Rows":
        """Copies of some rows with other numbers in them. Every level is remembered."""
        return replace(
            self,
            positions=self.positions[picks],
            numbers={name: values[picks] for name, values in self.numbers.items()} | dict(numbers),
            factors={name: Factor(f.codes[picks], f.levels) for name, f in self.factors.items()},
            sides={name: sides[picks] for name, sides in self.sides.items()},
        )

    def named(self, chosen: Array) -> str:
        """Rows for a message: "3 rows (`4`, `9` and `12`)"."""
        positions = np.unique(self.positions[chosen])
        first = listing(self.index[positions[:5]])
        more = f"the first are {first}" if len(positions) > 5 else first
        return f"{counted(len(positions), 'row')} ({more})"

    def computed(self, tree: Node, role: str) -> Array:
        """An expression of columns, which must be defined in every row."""
        if tree.op == "var":
            return self.numbers[tree.value]
        values = evaluate(tree, self.numbers, {})
        if not (defined := np.isfinite(values)).all():
            row = int(np.argmin(defined))
            there = ", ".join(f"`{n}` is {self.numbers[n][row]:g}" for n in sorted(tree.variables))
            raise RowsError(
                f"The {role} `{to_text(tree)}` is undefined in {self.named(~defined)}, where for "
                f"example {there}. Exclude those rows or change the {role}.",
                self.positions[~defined],
            )
        return values

    def sides_of(self, response: Node) -> Array:
        """A transform that falls, such as 1/y, turns a lower limit into an upper one."""
        sides = np.zeros(len(self))
        for name in response.variables.intersection(self.sides):
            (slope,) = evaluate_with_slopes(response, self.numbers, {}, [var(name)])[1]
            own = self.sides[name]
            rising, falling = (slope > 0).any(), (slope < 0).any()
            if (unclear := (own != 0) & ((sides != 0) | (slope == 0) | (rising & falling))).any():
                raise RowsError(
                    f"The limits in `{name}` set no clear limit to `{to_text(response)}` in "
                    f"{self.named(unclear)}. Choose a response that only rises or only falls with "
                    "one such column, or exclude those rows.",
                    self.positions[unclear],
                )
            sides = sides + own * np.where(slope < 0, -1, 1)
        return sides


def read_rows(
    table: Table,
    numeric: Iterable[str],
    categorical: Iterable[str],
    origin: Any = None,
    excluded: Array | None = None,
    known: Mapping[str, Factor] | None = None,
    censored: Container[str] = (),
) -> Rows:
    """Every row of these columns, missing values included. `origin` may be one per column.

    `known` holds the factors of the fit that these are new rows for. The `censored` columns may
    hold limits.
    """
    read = {
        name: table.numbers(
            name,
            origin.get(name) if isinstance(origin, Mapping) else origin,
            excluded,
            name in censored,
        )
        for name in dict.fromkeys(numeric)
    }
    levels = {name: factor.levels for name, factor in (known or {}).items()}
    factors = {
        name: table.factor(name, levels.get(name, ())) for name in dict.fromkeys(categorical)
    }
    columns: list[Any] = [*read.values(), *factors.values()]
    return Rows(
        np.arange(len(table)),
        table.index,
        {name: column.values for name, column in read.items()},
        factors,
        {name: column.origin for name, column in read.items() if column.origin is not None},
        tuple(dict.fromkeys(note for column in columns for note in column.notes)),
        {name: column.sides for name, column in read.items() if column.sides is not None},
    )


def with_detection_limit(rows: Rows, table: Table, limit: str | None, excluded: Array) -> Rows:
    """Every row of the table, with a number for each `ND`. `limit` is a column, or one number."""
    vague = {
        name: (sides != 0) & np.isnan(rows.numbers[name]) for name, sides in rows.sides.items()
    }
    vague = {name: cells for name, cells in vague.items() if (cells & ~excluded).any()}
    if not vague:
        return rows
    given: Array | float | None = np.nan if limit is None else readings(limit).point
    if limit is not None and (given is None or limit in table):
        given = table.numbers(limit, None, excluded | ~np.any([*vague.values()], axis=0)).values
    assert given is not None
    if limit is not None and len(vague) > 1:
        raise InputError(
            f"One detection limit cannot serve {listing(vague)}. Write each one's limit in its "
            "cells, as in `<0.05`."
        )
    filled = {name: np.where(cells, given, rows.numbers[name]) for name, cells in vague.items()}
    for name, cells in vague.items():
        table.refuse_limits(name, cells & np.isnan(filled[name]) & ~excluded, in_response=True)
    return replace(rows, numbers={**rows.numbers, **filled})


def _rows_labelled(index: pd.Index, labels: Sequence[Hashable]) -> Array:
    chosen = np.zeros(len(index), dtype=bool)
    for label in labels:
        if isinstance(label, bool | np.bool_) and index.dtype != bool:
            raise InputError(
                "`exclude` takes index labels, not True and False. Write `df.index[condition]`."
            )
        try:
            chosen[index.get_loc(label)] = True
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            raise InputError(
                f"`exclude` names the row {label!r}, which is not in the index. Its labels begin "
                f"with {listing(index[:3])}."
            ) from None
    return chosen


def shared_labels(index: pd.Index, labels: Sequence[Hashable]) -> list[Hashable]:
    """Those of the labels that the index repeats, as it does after `pandas.concat`."""
    if not labels or index.is_unique:
        return []
    repeated = index.duplicated(keep=False)
    return [label for label in labels if (_rows_labelled(index, [label]) & repeated).any()]


def excluded_by(spec: FitSpec, index: pd.Index) -> Array:
    """A mask of the rows that the user left out."""
    chosen = _rows_labelled(index, spec.exclude)
    for position in spec.exclude_rows:
        whole = isinstance(position, int | np.integer) and not isinstance(position, bool)
        if not whole or not 0 <= position < len(index):
            raise InputError(
                f"`exclude_rows` takes positions from 0 to {len(index) - 1}, not {position!r}."
            )
        chosen[position] = True
    return chosen


def usable(rows: Rows, excluded: Array) -> tuple[Array, dict[str, int]]:
    """A mask of the complete rows that were not excluded, and how many each column lacks."""
    keep, gaps = ~excluded, {}
    for name, values in rows.numbers.items():
        if not is_finite(values):
            if (infinite := np.isinf(values) & keep).any():
                raise RowsError(
                    f"`{name}` is infinite in {rows.named(infinite)}. Correct those values, or "
                    "exclude the rows.",
                    rows.positions[infinite],
                )
            gaps[name] = np.isnan(values)
    gaps |= {name: factor.codes < 0 for name, factor in rows.factors.items()}
    counts = {name: int(np.count_nonzero(gap & keep)) for name, gap in gaps.items()}
    for gap in gaps.values():
        keep = keep & ~gap
    return keep, {name: count for name, count in counts.items() if count}


def crossed(factors: Sequence[Factor]) -> Factor:
    """One level for each combination that occurs."""
    cells, *others = factors
    for other in others:
        used, codes = np.unique(cells.codes * len(other.levels) + other.codes, return_inverse=True)
        pairs = zip(*np.divmod(used, len(other.levels)), strict=True)
        cells = Factor(codes, tuple(f"{cells.levels[i]},{other.levels[j]}" for i, j in pairs))
    return cells


def units_of(rows: Rows, names: Sequence[str]) -> Factor:
    if not names:
        return Factor(np.zeros(len(rows), dtype=int), ("",))
    return crossed([rows.factors[name] for name in names])
