"""`Fit`: what `nl.fit` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.api.estimates import Estimates
from nlwidgets.data.table import Table
from nlwidgets.engine.solver import path_from


class Fit(Estimates):
    """A fitted model. It never changes, and later changes to the data do not reach it."""

    @property
    def better(self) -> "Fit | None":
        """The better optimum that the flag `better_fit_exists` speaks of."""
        return None if self.solution.better is None else Fit(self.solution.better)

    def update(self, formula: Any = None, data: Any = None, **changes: Any) -> "Fit":
        """Fit again with some arguments changed. None restores an option's default."""
        from nlwidgets.api.fitting import fit_spec, make_spec, warn_about

        options = {field.name: getattr(self.spec, field.name) for field in fields(self.spec)}
        formula = options.pop("formula") if formula is None else formula
        options.pop("formula", None)
        table = self.solution.problem.table if data is None else Table(data)
        return warn_about(fit_spec(make_spec(formula, table, options | changes), table))

    def solver_path(self, start: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Each accepted step downhill from a start, by default the fit's own, with its RSS."""
        problem = self.solution.problem
        given = np.array([(start or {}).get(name, np.nan) for name in problem.names])
        given = problem.start if start is None else given
        theta = problem.mean.limits.inside(np.where(np.isnan(given), self.solution.theta, given))
        objective = problem.objective if self.solution.random else self.solution.objective
        points, values = path_from(objective, theta)
        steps = pd.DataFrame(points, columns=list(problem.names)).rename_axis("step")
        steps.insert(len(problem.names), "rss", values, allow_duplicates=True)
        return steps

    def to_code(
        self,
        target: str = "nlwidgets",
        embed_data: bool = False,
        *,
        rivals: "Iterable[Fit]" = (),
        data_name: str | None = None,
    ) -> str:
        """A cell that repeats this fit, for `"nlwidgets"`, `"scipy"` or `"r"`.

        It refers to the data by `data_name`, or else by their name in the notebook. With
        `embed_data`, or where they have no name, it holds the columns that were used.
        """
        from nlwidgets.export.cells import cell

        return cell(self, target, embed_data, rivals, data_name)
