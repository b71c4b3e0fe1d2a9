"""A user's table, read column by column."""

from collections.abc import Collection, Hashable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data import layout, limits, molar
from nlwidgets.data.cells import Cells, tidy
from nlwidgets.data.dates import days_since
from nlwidgets.data.frames import as_frame, column_names, joined_name, with_index_as_columns
from nlwidgets.data.labels import Factor, read_labels
from nlwidgets.data.measures import (
    Kind,
    Measures,
    decimal_marks,
    has_molar_cells,
    kind_of,
    read_cells,
    read_typed,
)
from nlwidgets.errors import InputError, did_you_mean, listing

if TYPE_CHECKING:
    from nlwidgets.data.wide import Stacking

__all__ = ["Factor", "Numbers", "Table"]

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_CELLS_CHEAP_TO_COPY = 100_000
_ROWS_TO_JUDGE_GROUPS = 5_000


@dataclass(frozen=True)
class Numbers:
    """A column as float64, with NaN where a value is missing."""

    values: Array
    #: Day 0, if the column holds dates.
    origin: pd.Timestamp | None = None
    #: What reading changed, in sentences for the user.
    notes: tuple[str, ...] = ()
    #: Where values are limits: -1 if the true one is below, 1 if above, and 0 if it was measured.
    sides: Array | None = None


class Table:
    """Reads columns by their names as text. What it returns never shares the caller's memory.

    A column is read once and remembered, so a table that outlives a call should be a `snapshot`.
    """

    #: The data, with `names` for its headers. It may be the caller's own: never change it.
    frame: pd.DataFrame
    names: tuple[str, ...]
    #: The notebook variable that the user passed the data as, which an exported cell may name.
    variable: str | None = None
    #: Set if the rows are the cells of a wide table, which is then what `variable` holds.
    stacking: "Stacking | None" = None

    def __init__(self, data: Any, variable: str | None = None) -> None:
        if isinstance(data, Table):
            self.__dict__.update(data.__dict__)
            self.variable = variable or data.variable
            return
        self.variable = variable
        frame = as_frame(data)
        if len(frame.columns) == 1 and not isinstance(data, pd.Series):
            frame = layout.split_single_column(frame)
        labels = frame.columns.tolist()
        headers = column_names(labels)
        self._aliases: dict[Hashable, str] = {}
        if headers != labels:
            frame = frame.set_axis(headers, axis="columns")
            for label, header in zip(labels, headers, strict=True):
                self._aliases |= dict.fromkeys([label, str(label), joined_name(label)], header)
        self.frame = with_index_as_columns(frame)
        self.names = tuple(dict.fromkeys(headers if self.frame is frame else self.frame.columns))
        self._measures: dict[str, Measures] = {}
        self._factors: dict[str, Factor] = {}
        self._not_data: dict[int, str] | None = None
        #: The table that this is a part of, and the positions of the part's rows in it.
        self._whole: tuple[Table, Array] | None = None
        self._is_snapshot = False

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, label: Hashable) -> bool:
        return self._header(label) in self.names

    def _header(self, label: Hashable) -> Hashable:
        """Spacing never tells names apart, so a header's own spelling outlives its frame."""
        if label in self.names:
            return label
        return self._aliases.get(label, tidy(label) if isinstance(label, str) else None)

    def other_names(self, name: str) -> list[str]:
        """What else a column answers to here, though not in a table that has only its `name`."""
        aliases = (alias for alias, header in self._aliases.items() if header == name)
        return [alias for alias in aliases if isinstance(alias, str) and tidy(alias) != name]

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    @property
    def cells_in_wide(self) -> "Stacking | None":
        """As `stacking`, but also for some rows of a stacked table, such as one group's."""
        whole, positions = self._whole or (self, None)
        return whole.stacking and whole.stacking.take(positions)

    def name_of(self, label: Any) -> str:
        """The entry of `names` for a name, or for a label of the caller's frame such as `0`."""
        if not pd.api.types.is_hashable(label) or label is pd.NA:
            raise InputError(f"Give a column by its name, not as a {type(label).__name__}.")
        if label in self:
            return str(self._header(label))
        if (stacking := self.cells_in_wide) and label in stacking.wide:
            raise InputError(
                f"`{label}` is one of the y columns, which are stacked into one. Call their values "
                f"`{stacking.response}`, and tell them apart by `series`."
            )
        advice = (
            layout.misplaced_header_advice(self.frame, str(label))
            or did_you_mean(label, self.names)
            or (f" They have {listing(self.names)}." if self.names else "")
        )
        raise InputError(f"The data have no column `{label}`.{advice}")

    def column(self, name: str) -> pd.Series:
        """The column as it was given. Do not change it."""
        name = self.name_of(name)
        found = self.frame[name]
        if isinstance(found, pd.Series):
            return found
        first, *others = (column for _, column in found.items())
        if not all(first.equals(other) for other in others):
            starts = listing(found.iloc[:1].to_numpy(object).ravel())
            raise InputError(
                f"The data have {found.shape[1]} different columns named `{name}`, which begin "
                f"with {starts}. Rename or drop all but one."
            )
        return first

    def numbers(
        self, name: str, origin: Any = None, excluded: Array | None = None, censored: bool = False
    ) -> Numbers:
        """Dates become days since `origin`, by default the column's earliest date.

        `excluded` masks rows that the caller will not use: they may hold what cannot be read.
        Limits such as `<0.05` are refused unless `censored`. `ND` is then a NaN that has a side.
        """
        name = self.name_of(name)
        whole, positions = self._whole or (self, None)
        try:
            measures = whole._measured(name)
        except InputError:
            wanted = np.arange(len(self)) if positions is None else positions
            wanted = wanted if excluded is None else wanted[~excluded]
            if len(wanted) == len(whole):
                raise
            measures = whole._read_carefully(name, np.isin(np.arange(len(whole)), wanted))
        values = measures.values
        if isinstance(values, np.ndarray):
            values = values.copy() if positions is None else values[positions]
            if (sides := measures.sides) is None:
                return Numbers(values, None, measures.notes)
            sides = sides.copy() if positions is None else sides[positions]
            if censored:
                return Numbers(values, None, measures.notes, sides)
            self.refuse_limits(name, (sides != 0) & (True if excluded is None else ~excluded))
            return Numbers(np.where(sides, np.nan, values), None, measures.notes)
        origin = values.min() if origin is None and values.notna().any() else origin
        days, origin = days_since(values if positions is None else values[positions], origin)
        return Numbers(days, origin, measures.notes)

    def refuse_limits(self, name: str, rows: Array, in_response: bool = False) -> None:
        """Raise an `InputError` that shows the limits in this mask of rows, if there are any."""
        if rows.any():
            raise limits.refusal(Cells.of(name, self.column(name)), rows, in_response)

    def factor(self, name: str, known: Collection[str] = ()) -> Factor:
        """Levels are sorted, unless the column is a Categorical with an order of its own.

        The `known` levels are never taken for slips, however few rows have them.
        """
        name = self.name_of(name)
        whole, positions = self._whole or (self, None)
        if name not in whole._factors:
            whole._factors[name] = read_labels(name, whole._without_other_rows(name)[0], known)
        factor = whole._factors[name]
        if positions is None:
            return replace(factor, codes=factor.codes.copy())
        return factor.take(positions)

    def _measured(self, name: str) -> Measures:
        if name not in self._measures:
            measures = read_typed(name, self.column(name))
            if measures is None or (
                isinstance(measures.values, np.ndarray)
                and layout.may_end_in_summary(measures.values)
            ):
                measures = self._read_carefully(name)
            stacking = self.stacking
            if notes := stacking.notes if stacking else layout.shifted_header_notes(self.frame):
                measures = replace(measures, notes=(*notes, *measures.notes))
            self._measures[name] = measures
        return self._measures[name]

    def _read_carefully(self, name: str, wanted: Array | None = None) -> Measures:
        column, notes = self._without_other_rows(name)
        column = column if wanted is None else column.where(wanted)
        measures = read_typed(name, column) or read_cells(
            name, column, lambda: decimal_marks(self.frame)
        )
        return replace(measures, notes=(*notes, *measures.notes))

    def _without_other_rows(self, name: str) -> tuple[pd.Series, list[str]]:
        """The column with its units and totals blanked, and notes that say so."""
        if self._not_data is None:
            self._not_data = layout.rows_that_are_not_data(self.frame)
        column = self.column(name)
        if self._not_data:
            column = column.mask(np.isin(np.arange(len(self)), list(self._not_data)))
        return column, list(self._not_data.values())

    def kind(self, name: str) -> Kind:
        """What most of a column holds. It is quick, and `numbers` may still refuse some cells."""
        found = self.frame[self.name_of(name)]
        return kind_of(found if isinstance(found, pd.Series) else found.iloc[:, 0])

    def molar_unit(self, name: str, doses: Array) -> str | None:
        """That of the `doses` read from a column, if its header, its cells or their size tell."""
        return molar.unit_of(name, doses) or ("M" if has_molar_cells(self.column(name)) else None)

    def require_molar(self, name: str, values: Array) -> None:
        """Refuse to set doses such as `3 nM` beside a column's `values`, unless they compare."""
        is_logged = values.min() < 0 or name.casefold().startswith("log")
        if not has_molar_cells(self.column(name)) and (
            is_logged or not molar.unit_of(name, values)
        ):
            raise InputError(
                f"The fitted `{name}` is not known to hold molar concentrations, so a value with a "
                "unit cannot be converted. Give plain numbers, on the scale of that column."
            )

    @property
    def number_names(self) -> tuple[str, ...]:
        """The columns that can go on an axis: numbers, dates and durations."""
        return tuple(name for name in self.names if self.kind(name) != "text")

    @property
    def group_names(self) -> tuple[str, ...]:
        """The columns that can group rows: labels, and other values that mostly recur."""
        names = []
        for name, column in self.frame.iloc[:_ROWS_TO_JUDGE_GROUPS].items():
            values = column.dropna()
            distinct = (values.astype(str) if values.dtype.kind == "O" else values).nunique()
            rows_for_each = 1 if kind_of(column) == "text" else 2
            if distinct < len(values) and distinct * rows_for_each <= len(values):
                names.append(name)
        return tuple(dict.fromkeys(names))

    def select(self, names: Iterable[str]) -> "Table":
        """Only these columns, each read as it is in the whole table."""
        part = self._part(np.arange(len(self)))
        part.names = tuple(dict.fromkeys(map(self.name_of, names)))
        part.frame = part.frame[list(part.names)]
        return part

    def take(self, positions: Any) -> "Table":
        """Only these rows, by position or mask. Dates keep the whole table's format and origin."""
        positions = np.asarray(positions)
        positions = np.flatnonzero(positions) if positions.dtype == bool else positions.astype(int)
        part = self._part(positions)
        part.frame, part.variable, part.stacking = part.frame.take(positions), None, None
        return part

    def laid_out_as(self, frame: pd.DataFrame) -> "Table":
        """A table of this new frame, whose columns answer to the names that they have here."""
        table = Table(frame, self.variable)
        table._aliases, table._is_snapshot = self._aliases, True
        return table

    def _part(self, positions: Array) -> "Table":
        part = copy(self)
        whole, rows = self._whole or (self, None)
        part._whole = whole, positions if rows is None else rows[positions]
        return part

    def snapshot(self) -> "Table":
        """A table that later changes to the caller's frame do not reach."""
        if self._is_snapshot:
            return self
        table = copy(self)
        # Copy-on-write does not see writes to an array that the frame was built on without a
        # copy, so a real copy is made wherever it is cheap.
        deep = not _COPIES_ON_WRITE or len(self) * len(self.frame.columns) <= _CELLS_CHEAP_TO_COPY
        table.frame, table._is_snapshot = self.frame.copy(deep=deep), True
        table._measures, table._factors = dict(self._measures), dict(self._factors)
        if self._whole:
            table._whole = self._whole[0].snapshot(), self._whole[1]
        return table
