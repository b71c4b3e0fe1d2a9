"""The points and the fitted curves of all the groups of `nl.fit_each`."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.api.each_groups import Groups
from nlwidgets.api.each_outcomes import Outcomes
from nlwidgets.arrays import Array
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import Rows, read_rows, with_detection_limit
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.tree import leaf_names
from nlwidgets.progress import track
from nlwidgets.spec import Binomial


@dataclass(frozen=True, eq=False)
class Curves:
    groups: Groups
    outcomes: Outcomes

    @cached_property
    def fitted(self) -> Array:
        return np.asarray(self.outcomes.status != "failed")

    def require_any(self) -> None:
        if not self.fitted.any():
            raise InputError(f"No group could be fitted. The first: {self.outcomes.message[0]}")

    @cached_property
    def example(self) -> Problem:
        """That of one group, which says what the formula means for all."""
        self.require_any()
        at = next(iter(self.outcomes.fits), int(self.fitted.argmax()))
        return self.outcomes.fit(self.groups, at).solution.problem

    @cached_property
    def x_name(self) -> str | None:
        curve = self.groups.bound.curve
        return curve.system.equations.x if curve.system else next(iter(curve.variables), None)

    @cached_property
    def _rows(self) -> Rows:
        """Every row of the table, in the columns that place its points."""
        groups, spec = self.groups, self.groups.spec
        measured = leaf_names(groups.bound.responses, "var")
        trials = spec.family.trials if isinstance(spec.family, Binomial) else None
        names = [name for name in (self.x_name, trials, *measured) if isinstance(name, str)]
        rows = read_rows(groups.table, names, (), spec.origin, groups.excluded, censored=measured)
        with suppress(InputError):
            return with_detection_limit(rows, groups.table, spec.detection_limit, groups.excluded)
        return rows

    @cached_property
    def x(self) -> Array:
        return self._rows.numbers[self.x_name] if self.x_name else np.zeros(len(self._rows))

    @cached_property
    def y(self) -> Array:
        """(responses, rows), as the curve gives them: NaN where a row has no point."""
        family, numbers = self.groups.spec.family, self._rows.numbers
        trials = family.trials if isinstance(family, Binomial) else 1
        with np.errstate(all="ignore"):
            y = np.array([evaluate(tree, numbers, {}) for tree in self.groups.bound.responses])
            y = y / (numbers[trials] if isinstance(trials, str) else trials)
        return np.where(np.isfinite(y + self.x), y, np.nan)

    @cached_property
    def sides(self) -> Array:
        """Beside `y`: -1 where the value is below that limit, and 1 where it is above."""
        with suppress(InputError), np.errstate(all="ignore"):
            return np.array([self._rows.sides_of(tree) for tree in self.groups.bound.responses])
        return np.zeros(self.y.shape)

    def summary(self, values: Array, *statistics: str) -> Array:
        """(groups, statistics), of the values in each group's rows that were fitted."""
        is_used = ~self.groups.excluded & ~np.isnan(self.y).all(axis=0)
        by_group = pd.Series(values[is_used]).groupby(self.groups.factor.codes[is_used])
        return by_group.agg(list(statistics)).reindex(range(len(self.groups))).to_numpy(float)

    @property
    def are_single(self) -> bool:
        """Whether each group has one curve, of one predictor."""
        spec, bound = self.groups.spec, self.groups.bound
        is_one = len(bound.curve.variables) == len(bound.responses) == 1
        return is_one and not spec.has_groups

    @np.errstate(all="ignore")
    def heights(self, which: Array, x: Array) -> Array:
        """Of groups that were fitted and whose curves `are_single`, each at its row of `x`."""
        problem, params = self.groups.problem, self.outcomes.params
        if not len(which):
            return np.empty(x.shape)
        if problem is not None and not problem.curve.externals:
            theta = np.column_stack([params[name][which] for name in problem.names])
            return problem.mean.fitted(theta, {str(self.x_name): x}) + np.zeros(x.shape)
        fits = (self.outcomes.fit(self.groups, at) for at in track(which.tolist(), "Drawing"))
        return np.array([fit.predict(at, None)["fit"] for fit, at in zip(fits, x, strict=True)])

    def joined(self, group: int) -> list[tuple[Array, Array]]:
        """Where a group has several curves: the x and the fitted values of the rows of each."""
        solution = self.outcomes.fit(self.groups, group).solution
        problem = solution.problem
        x = problem.rows.numbers.get(self.x_name or RESPONSE, np.zeros(solution.n))
        others = [v for name, v in problem.variables.items() if name != self.x_name]
        series = np.array([problem.which, *problem.rows.codes.values(), *others])
        codes, order = np.unique(series, axis=1, return_inverse=True)[1].ravel(), np.argsort(x)
        each = (order[codes[order] == code] for code in range(codes.max() + 1))
        return [(x[rows], solution.fitted[rows]) for rows in each]
