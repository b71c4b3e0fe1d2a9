"""A table cut into groups that are fitted apart, and the batches that they are fitted in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.naming import Bound, bind_names
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import split
from nlwidgets.engine.rows import RowsError, crossed
from nlwidgets.errors import InputError, listing
from nlwidgets.library.function_model import FunctionModel
from nlwidgets.spec import FitSpec

#: Batches are cut the same way for every executor, so that results cannot depend on it.
_ROWS_PER_BATCH = 250_000
_LONGEST_BATCHED = 2_000
_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def _in_natural_order(table: Table, name: str) -> Factor:
    """`c2` before `c10`. Numbers, dates and a Categorical have their own order."""
    factor, given = table.factor(name), table.column(name).dtype
    is_ordered = given.kind != "O" or isinstance(given, pd.CategoricalDtype)
    if is_ordered or all(_NUMBER.fullmatch(level.removeprefix("-")) for level in factor.levels):
        return factor
    keys = [
        [float(part) if odd % 2 else part for odd, part in enumerate(_NUMBER.split(level))]
        for level in map(str.casefold, factor.levels)
    ]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    codes = np.append(np.argsort(order), -1)[factor.codes]
    return replace(factor, codes=codes, levels=tuple(factor.levels[at] for at in order))


def _lots(sizes: Array, fewest: int) -> Iterator[Array]:
    """Groups of like size go together, so that little is spent on padding."""
    fits = (sizes >= fewest) & (sizes <= _LONGEST_BATCHED)
    classes = np.where(fits, np.ceil(np.log2(np.maximum(sizes, 1))), -1)
    for size_class in np.unique(classes[fits]):
        alike = np.flatnonzero(classes == size_class)
        yield from np.array_split(alike, -(-sizes[alike].sum() // _ROWS_PER_BATCH))


def _by_least_squares(problem: Problem) -> Problem:
    """A group with a limit or an error in x cannot join a batch, and is fitted by itself."""
    if (own := problem.errors.row_misfit) is not None and own.marks.any():
        apart = problem.rows.positions[own.marks[0] != 0]
        raise RowsError("A batch of groups is fitted by least squares alone.", apart)
    return problem


@dataclass(frozen=True, eq=False)
class Groups:
    """A table cut into groups. The spec excludes rows by their position in the whole table."""

    spec: FitSpec
    table: Table
    columns: tuple[str, ...]

    @cached_property
    def _parts(self) -> list[Factor]:
        return [_in_natural_order(self.table, name) for name in self.columns]

    @cached_property
    def factor(self) -> Factor:
        labelled = np.all([part.codes >= 0 for part in self._parts], axis=0)
        if not labelled.any():
            raise InputError(f"No row has a label in {listing(self.columns)}.")
        if len(self._parts) == 1:
            return self._parts[0]
        found = crossed([part.take(np.flatnonzero(labelled)) for part in self._parts])
        codes = np.full(len(labelled), -1)
        codes[labelled] = found.codes
        return Factor(codes, found.levels)

    @cached_property
    def excluded(self) -> Array:
        return np.isin(np.arange(len(self.table)), self.spec.exclude_rows)

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        order = np.argsort(self.factor.codes, kind="stable")
        edges = np.searchsorted(self.factor.codes[order], np.arange(len(self.factor.levels) + 1))
        return order, edges

    @property
    def sizes(self) -> Array:
        """The rows of each group that were not excluded."""
        codes = self.factor.codes[~self.excluded]
        return np.bincount(codes + 1, minlength=len(self.factor.levels) + 1)[1:]

    @cached_property
    def labels(self) -> pd.Index:
        """As the data have them; text is as it was tidied."""
        first = self._runs[0][self._runs[1][:-1]]
        columns = []
        for name, part in zip(self.columns, self._parts, strict=True):
            given = pd.Index(np.asarray(self.table.column(name).array.take(first))).infer_objects()
            textual = given.inferred_type in ("string", "mixed", "mixed-integer")
            columns.append(pd.Index(np.array(part.levels)[part.codes[first]]) if textual else given)
        index = pd.MultiIndex.from_arrays(columns) if len(columns) > 1 else columns[0]
        return index.set_names(self.columns)

    def __len__(self) -> int:
        return len(self.factor.levels)

    def rows_of(self, group: int) -> Array:
        order, edges = self._runs
        return order[edges[group] : edges[group + 1]]

    def inputs(self, group: int) -> tuple[FitSpec, Table]:
        rows = self.rows_of(group)
        excluded = tuple(np.flatnonzero(self.excluded[rows]).tolist())
        return replace(self.spec, exclude_rows=excluded), self.table.take(rows)

    @cached_property
    def bound(self) -> Bound:
        return bind_names(self.spec, self.table, to_fit=False)

    @property
    def is_called(self) -> bool:
        """A function that is called must be given one group's rows, so it has no batch."""
        return any(isinstance(model, FunctionModel) for model in self.spec.models)

    @cached_property
    def problem(self) -> Problem | None:
        """On all rows but those of the groups that hold a value which it must refuse.

        What is wrong for every group, such as a misspelt name, is raised here and not per group.
        """
        spec, codes = self.spec.without_structure, self.factor.codes
        while not self.is_called:
            try:
                return _by_least_squares(build_problem(spec, self.table, each=True))
            except RowsError as error:
                refused = np.flatnonzero(np.isin(codes, codes[error.positions]))
                excluded = np.union1d(spec.exclude_rows, refused).astype(int).tolist()
                if len(excluded) == len(codes):
                    break
                spec = replace(spec, exclude_rows=excluded)
        return None

    @property
    def are_batched(self) -> bool:
        spec, problem = self.spec, self.problem
        if problem is None or problem.responses.are_several:
            return False
        simple = spec == spec.without_structure and not spec.keep_start
        return simple and spec.family == "normal" and spec.loss == "squares"

    @cached_property
    def codes_used(self) -> Array:
        """The group of each of the problem's rows."""
        assert self.problem is not None
        return self.factor.codes[self.problem.rows.positions]

    @cached_property
    def n_used(self) -> Array:
        return np.bincount(self.codes_used + 1, minlength=len(self) + 1)[1:]

    @property
    def in_batches(self) -> Array:
        """A mask of those that are fitted by plain least squares. One with a limit is not."""
        return self.n_used > 0 if self.are_batched else np.zeros(len(self), dtype=bool)

    def batches(self, wanted: Array) -> Iterator[tuple[Array, Objective]]:
        """Those of the `wanted` groups that suit a batch, and a data set for each."""
        assert self.problem is not None
        codes, sizes, order = self.codes_used, self.n_used, None
        first = np.cumsum(sizes) - sizes + len(codes) - sizes.sum()
        for members in _lots(sizes * wanted, self.problem.mean.size + 1):
            objective, sets, own = self.problem.objective, codes, sizes[members]
            if len(members) < len(sizes) or own.sum() < len(codes):
                order = np.argsort(codes, kind="stable") if order is None else order
                sets = np.repeat(np.arange(len(members)), own)
                shifts = first[members] - (np.cumsum(own) - own)
                objective = objective.take_rows(order[np.arange(len(sets)) + shifts[sets]])
            yield members, split(objective, sets)
