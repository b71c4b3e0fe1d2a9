"""What became of each group of `nl.fit_each`, in columns that are filled as the groups finish."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from nlwidgets.api.each_groups import Groups
from nlwidgets.api.fitting import fit_spec
from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.estimators.pipeline import solve_from
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.inference.flag import NOTICES, codes_of
from nlwidgets.inference.flags.screens.batch_screen import Screened
from nlwidgets.spec import FitSpec

STATISTICS = ("n", "df_resid", "rss", "sigma", "loglik", "aic", "aicc", "bic", "pseudo_r2")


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
    #: (coefficients, 2): the sides on which the data set no limit.
    endless: Array | None = None
    doubts: tuple[str, ...] = ()
    fit: Fit | None = None

    @classmethod
    def of(cls, fit: Fit, is_kept: bool) -> "Outcome":
        return cls(
            ", ".join(codes_of(fit.flags)) or "ok",
            " ".join(flag.message for flag in fit.flags),
            fit.converged,
            fit.params.to_dict(),
            fit.se.to_dict(),
            [getattr(fit, name) for name in STATISTICS],
            fit.trust.unbounded,
            fit.solution.problem.doubts,
            fit if is_kept else None,
        )


class Outcomes:
    def __init__(self, count: int, names: Sequence[str]) -> None:
        """`names` are the coefficients of a batch, if the groups are fitted in batches."""
        self.params = {name: np.full(count, np.nan) for name in names}
        self.se = {name: np.full(count, np.nan) for name in names}
        self.statistics = np.full((len(STATISTICS), count), np.nan)
        self.status, self.message = np.full(count, "ok", object), np.full(count, "", object)
        self.converged = np.ones(count, dtype=bool)
        #: Where the batch found the optimum that a fit of the group alone would report.
        self.known = np.zeros(count, dtype=bool)
        self.optima = np.empty((count, len(names)))
        self.endless = np.zeros((count, len(names), 2), dtype=bool)
        #: What the groups that were fitted alone doubt about the formula and the data.
        self.doubts: dict[str, None] = {}
        self.fits: dict[int, Fit] = {}
        #: The confidence limits found so far, by coefficient, level and method, and then by group.
        self.limits: dict[tuple[str, float, str | None], dict[int, Array]] = {}

    def without(self, groups: Array) -> "Outcomes":
        """A copy in which these groups are to be fitted again."""
        other, gone = copy(self), set(groups.tolist())
        for name, value in vars(self).items():
            setattr(other, name, value.copy())
        for columns in (other.params, other.se):
            columns.update({name: column.copy() for name, column in columns.items()})
        other.fits = {at: fit for at, fit in other.fits.items() if at not in gone}
        for key, found in other.limits.items():
            other.limits[key] = {at: pair for at, pair in found.copy().items() if at not in gone}
        other.known[groups] = False
        return other

    def optimum(self, group: int) -> Array | None:
        return self.optima[group] if self.known[group] else None

    def fit(self, groups: Groups, group: int) -> Fit:
        if group not in self.fits:
            self.fits[group] = fit_group(*groups.inputs(group), self.optimum(group))
        return self.fits[group]

    def have(self, *codes: str) -> Array:
        """A mask of the groups whose status has any of these codes."""
        return np.array([not set(codes).isdisjoint(s.split(", ")) for s in self.status])

    def have_only(self, *codes: str) -> Array:
        """A mask of the groups that are in no doubt but for these codes."""
        allowed = {"ok", *NOTICES, *codes}
        return np.array([allowed.issuperset(status.split(", ")) for status in self.status])

    def put_batch(self, groups: Array, found: Screened) -> None:
        self.optima[groups], self.endless[groups] = found.theta, found.endless
        for at, flag in found.flags.items():
            self.status[groups[at]], self.message[groups[at]] = flag
        self.statistics[:, groups] = [found.statistics[name] for name in STATISTICS]
        for at, name in enumerate(self.params):
            self.params[name][groups], self.se[name][groups] = found.theta[:, at], found.se[:, at]

    def put(self, group: int, outcome: Outcome) -> None:
        self.status[group], self.message[group] = outcome.status, outcome.message
        self.converged[group], self.statistics[:, group] = outcome.converged, outcome.statistics
        self.doubts |= dict.fromkeys(outcome.doubts)
        if outcome.fit is not None:
            self.fits[group] = outcome.fit
        if self.endless.size and outcome.endless is not None:
            self.endless[group] = outcome.endless
        for columns, values in ((self.params, outcome.params), (self.se, outcome.se)):
            for name in [name for name in values if name not in columns]:
                columns[name] = np.full(len(self.status), np.nan)
            for name, column in columns.items():
                column[group] = values.get(name, np.nan)
