"""`Fit`: what `nl.fit` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nlwidgets.api.assessment import Assessment
from nlwidgets.engine.lsq.levenberg_marquardt import path_from
from nlwidgets.export.notebook import named_table
from nlwidgets.inference.arguments import checked_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nlwidgets.report.document import Document


class Fit(Assessment):
    """A fitted model. It never changes, and later changes to the data do not reach it."""

    @property
    def better(self) -> "Fit | None":
        """The better optimum that the flag `better_fit_exists` speaks of."""
        return None if self.solution.better is None else Fit(self.solution.better)

    def update(self, formula: Any = None, data: Any = None, **changes: Any) -> "Fit":
        """Fit again with some arguments changed. None restores an option's default."""
        from nlwidgets.api.fitting import fit_spec, make_spec, warn_about

        options = {field.name: getattr(self.spec, field.name) for field in fields(self.spec)}
        del options["formula"]
        formula = self.formula if formula is None else formula
        table = self.solution.problem.table if data is None else named_table(data)
        return warn_about(fit_spec(make_spec(formula, table, options | changes), table))

    def __repr__(self) -> str:
        from nlwidgets.report.summary import brief

        return repr(brief(self))

    def _repr_html_(self) -> str:
        from nlwidgets.report.summary import brief

        return brief(self)._repr_html_()

    def summary(
        self, level: float = 0.95, method: str | None = None, *, every_row: bool = False
    ) -> "Document":
        """Flags, estimates with their intervals, statistics and settings, as text and as HTML.

        It lists the first 60 coefficients, or all of them with `every_row`.
        """
        from nlwidgets.report.summary import summary

        return summary(self, level, method, every_row)

    def plot(
        self,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        x: Any = None,
        panels: bool | str | None = None,
        log_x: bool | None = None,
        log_y: bool = False,
        ax: Any = None,
    ) -> "Figure":
        """The data, the curves and their bands, with a colour per group.

        `panels` is True for a panel per group, or names the factor. Doses that span orders of
        magnitude get a log axis unless `log_x` is False.
        """
        from nlwidgets.report.curve_plot import plot

        return plot(self.trust, interval, level, x, panels, log_x, log_y, ax)

    def plot_diagnostics(self) -> "Figure":
        """Six views of the residuals."""
        from nlwidgets.report.check_plots import plot_diagnostics

        return plot_diagnostics(self.diagnostics())

    def plot_profile(self, *parameters: str, level: float = 0.95) -> "Figure":
        """Profile traces, by default of the first twelve parameters. A straight V is Wald's."""
        from nlwidgets.report.check_plots import plot_profiles

        wider = 1 - (1 - checked_level(level)) / 5
        traces = {name: self.profile(name, wider) for name in parameters or self._index[:12]}
        return plot_profiles(self.solution, traces, level)

    def plot_contours(self, x: str, y: str) -> "Figure":
        """The joint confidence regions of two parameters."""
        from nlwidgets.report.check_plots import plot_contours

        return plot_contours(self.contours(x, y), (self.params[x], self.params[y]))

    def solver_path(self, start: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Each accepted step downhill from a start, by default the fit's own, with its RSS."""
        from nlwidgets.api.starts import with_start

        problem = self.solution.problem
        given = (problem if start is None else with_start(problem, start, "start")).start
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
        level: float = 0.95,
    ) -> str:
        """A cell that repeats this fit, for `"nlwidgets"`, `"scipy"` or `"r"`.

        It refers to the data by `data_name`, or else by the notebook variable that was fitted, if
        that still holds them. Otherwise, or with `embed_data`, it embeds the columns used.
        `level` is that of the intervals and the band that the nlwidgets cell shows.
        """
        from nlwidgets.export.cells import cell

        return cell(self, target, embed_data, rivals, data_name, checked_level(level))

    def methods(self, rivals: "Iterable[Fit]" = (), *, level: float = 0.95) -> str:
        """A paragraph for a paper, on how this fit was made, compared and checked."""
        from nlwidgets.api.reporting import comparison_with
        from nlwidgets.report.methods import methods

        return methods(self, comparison_with(self, rivals), checked_level(level))

    def report(
        self,
        path: Any = None,
        *,
        rivals: "Iterable[Fit]" = (),
        title: str | None = None,
        embed_data: bool = False,
        level: float = 0.95,
        notice: str | None = None,
    ) -> str:
        """One self-contained HTML page about this fit. It is also saved, if there is a `path`.

        Its figures draw the points, but it lists their values only with `embed_data`. `level` is
        that of its intervals and band, and `notice` is a sentence to show at the top.
        """
        from nlwidgets.api.reporting import write_report

        return write_report(self, path, rivals, title, embed_data, level, notice)
