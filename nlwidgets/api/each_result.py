"""What `nl.fit_each` returns: tables for all the groups at once, and a `Fit` for any on demand."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.engine.estimators.pipeline import solve_from
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.rows import crossed
from nlwidgets.errors import InputError, counted, did_you_mean, listing
from nlwidgets.formula.mathml import NOT_TEX
from nlwidgets.formula.tokens import on_one_line
from nlwidgets.inference.flag import codes_of
from nlwidgets.spec import FitSpec

STATISTICS = ("n", "df_resid", "rss", "sigma", "loglik", "aic", "aicc", "bic", "pseudo_r2")


@dataclass(frozen=True, eq=False)
class Groups:
    """A table cut into groups. The spec excludes rows by their position in the whole table."""

    spec: FitSpec
    table: Table
    columns: tuple[str, ...]

    @cached_property
    def _parts(self) -> list[Factor]:
        return [self.table.factor(name) for name in self.columns]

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
    def _excluded(self) -> Array:
        return np.isin(np.arange(len(self.table)), self.spec.exclude_rows)

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        order = np.argsort(self.factor.codes, kind="stable")
        edges = np.searchsorted(self.factor.codes[order], np.arange(len(self.factor.levels) + 1))
        return order, edges

    @property
    def sizes(self) -> Array:
        """The rows of each group that were not excluded."""
        codes = self.factor.codes[~self._excluded]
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

    def inputs(self, group: int) -> tuple[FitSpec, Table]:
        order, edges = self._runs
        rows = order[edges[group] : edges[group + 1]]
        excluded = tuple(np.flatnonzero(self._excluded[rows]).tolist())
        return replace(self.spec, exclude_rows=excluded), self.table.take(rows)


def fit_group(spec: FitSpec, table: Table, optimum: Array | None) -> Fit:
    """One group's fit; with no new search, if its optimum is known."""
    if optimum is not None:
        with np.errstate(all="ignore"):
            solution = solve_from(build_problem(spec, table), optimum[None], 1e-7)
        if solution is not None:
            return Fit(solution)
    return fit_spec(spec, table)


@dataclass(frozen=True)
class Outcome:
    """One group's row of the tables."""

    status: str
    message: str
    converged: bool = False
    params: Mapping[str, float] = field(default_factory=dict)
    se: Mapping[str, float] = field(default_factory=dict)
    statistics: Sequence[float] = (np.nan,) * len(STATISTICS)

    @classmethod
    def of(cls, fit: Fit) -> "Outcome":
        return cls(
            ", ".join(codes_of(fit.flags)) or "ok",
            " ".join(flag.message for flag in fit.flags),
            fit.converged,
            fit.params.to_dict(),
            fit.se.to_dict(),
            [getattr(fit, name) for name in STATISTICS],
        )


class Outcomes:
    """The tables' columns, filled in as the groups finish."""

    def __init__(self, count: int, names: Sequence[str]) -> None:
        self.params = {name: np.full(count, np.nan) for name in names}
        self.se = {name: np.full(count, np.nan) for name in names}
        self.statistics = np.full((len(STATISTICS), count), np.nan)
        self.status, self.message = np.full(count, "ok", object), np.full(count, "", object)
        self.converged = np.ones(count, dtype=bool)
        #: Where the batch found the optimum that a fit of the group alone would report.
        self.known = np.zeros(count, dtype=bool)
        self._optima = np.empty((count, len(names)))

    def optimum(self, group: int) -> Array | None:
        return self._optima[group] if self.known[group] else None

    def put_batch(self, groups: Array, theta: Array, se: Array, statistics: list[Array]) -> None:
        self._optima[groups], self.statistics[:, groups] = theta, statistics
        for at, name in enumerate(self.params):
            self.params[name][groups], self.se[name][groups] = theta[:, at], se[:, at]

    def put(self, group: int, outcome: Outcome) -> None:
        self.status[group], self.message[group] = outcome.status, outcome.message
        self.converged[group], self.statistics[:, group] = outcome.converged, outcome.statistics
        for columns, values in ((self.params, outcome.params), (self.se, outcome.se)):
            for name in [name for name in values if name not in columns]:
                columns[name] = np.full(len(self.status), np.nan)
            for name, column in columns.items():
                column[group] = values.get(name, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[Hashable, Fit]):
    """Each fitted group's `Fit`. The tables also have a row for each group that failed."""

    groups: Groups
    outcomes: Outcomes
    _made: dict[int, Fit] = field(default_factory=dict)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        by_text = {level: at for at, level in enumerate(self.groups.factor.levels)}
        return by_text | {label: at for at, label in enumerate(self.groups.labels)}

    def __getitem__(self, group: Hashable) -> Fit:
        try:
            is_known = group in self._positions
        except TypeError:
            is_known = False
        if not is_known:
            raise KeyError(f"There is no group {group!r}.{did_you_mean(group, self._positions)}")
        at = self._positions[group]
        if self.outcomes.status[at] == "failed":
            raise KeyError(f"The group {group!r} could not be fitted. {self.outcomes.message[at]}")
        if at not in self._made:
            self._made[at] = fit_group(*self.groups.inputs(at), self.outcomes.optimum(at))
        return self._made[at]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.groups.labels[self.outcomes.status != "failed"])

    def __len__(self) -> int:
        return int(np.count_nonzero(self.outcomes.status != "failed"))

    @property
    def params(self) -> pd.DataFrame:
        return pd.DataFrame(self.outcomes.params, self.groups.labels)

    @property
    def se(self) -> pd.DataFrame:
        return pd.DataFrame(self.outcomes.se, self.groups.labels)

    @property
    def status(self) -> pd.Series:
        """`ok`, `failed`, or the codes of the group's flags."""
        return self.glance()["status"]

    def glance(self) -> pd.DataFrame:
        """A row per group: its status, the statistics of its fit, and what its flags say."""
        found = self.outcomes
        columns = {"status": found.status, "converged": found.converged}
        columns |= dict(zip(STATISTICS, found.statistics, strict=True)) | {"message": found.message}
        table = pd.DataFrame(columns, self.groups.labels)
        return table.astype({"n": "Int64", "df_resid": "Int64"})

    def _overview(self) -> pd.DataFrame:
        return pd.concat([self.params, self.glance()[["n", "rss", "status"]]], axis=1)

    def __repr__(self) -> str:
        formula = on_one_line(self.groups.spec.formula)
        heading = f"{formula}, in {counted(len(self.outcomes.status), 'group')}"
        return f"{heading}\n{self._overview()!r}"

    def _repr_html_(self) -> str:
        return self._overview().to_html(max_rows=40, classes=NOT_TEX)
