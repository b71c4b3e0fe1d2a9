"""What `bootstrap` and `cross_validate` return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.api.arguments import checks_methods
from nlwidgets.api.options import Column, Data, Value
from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.errors import counted
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.evaluation import in_users_order, one_column
from nlwidgets.inference.resampling.bootstrap import Replicates
from nlwidgets.inference.resampling.cross_validation import HeldOut
from nlwidgets.report.document import Block, Document, Grid, Paragraph, Printable, number

_MEASURES: dict[str, Callable[[pd.Series], float]] = {
    "RMSE": lambda errors: np.sqrt((errors**2).mean()),
    "MAE": lambda errors: errors.abs().mean(),
    "bias": lambda errors: errors.mean(),
}


@dataclass(frozen=True, eq=False, repr=False)
@checks_methods()
class Bootstrap(Printable):
    """Refits to resampled data. Intervals are percentiles of the replicates that converged."""

    _analysis: Analysis

    @classmethod
    def of(cls, analysis: Analysis, replicates: Replicates) -> Bootstrap:
        return cls(replace(analysis, replicates=replicates))

    @property
    def kind(self) -> str:
        """How the data were resampled."""
        return self._analysis.resampled.kind

    @property
    def n_failed(self) -> int:
        """The number of replicates that could not be fitted, and are left out."""
        return self._analysis.resampled.n_failed

    @property
    def n_replicates(self) -> int:
        """The number of replicates, with those that failed."""
        return len(self._analysis.resampled.theta) + self.n_failed

    @property
    def params(self) -> pd.DataFrame:
        """A row per replicate that converged."""
        values = self._analysis.resampled.theta[:, self._analysis.estimated]
        return pd.DataFrame(values, columns=self._analysis.params.index).rename_axis("replicate")

    @property
    def se(self) -> pd.Series:
        """The SD of each coefficient over the replicates."""
        trust = self._analysis.trust
        meaningless = (trust.no_se & ~trust.solution.at_bound) | trust.unbounded.any(axis=1)
        return self.params.std().mask(meaningless[self._analysis.estimated]).rename("se")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """As `Fit.conf_int`, from these replicates."""
        return self._analysis.conf_int(level, "bootstrap")

    def predict(
        self,
        new: Data | ArrayLike | None = None,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        per_unit: bool | None = None,
        original_scale: bool = False,
    ) -> pd.DataFrame:
        """As `Fit.predict`, from these replicates. `se` is the SD of their curves."""
        return self._analysis.predict(new, interval, level, per_unit, original_scale, "bootstrap")

    def derive(self, expression: str, level: float = 0.95) -> pd.DataFrame:
        """As `Fit.derive`, from these replicates."""
        return self._analysis.derive(expression, level, "bootstrap")

    def inverse(
        self,
        y: ArrayLike,
        level: float = 0.95,
        *,
        x: Column | None = None,
        at: Mapping[str, Value] | None = None,
        between: Sequence[Value] | None = None,
        response: str | None = None,
    ) -> pd.DataFrame:
        """As `Fit.inverse`, from these replicates."""
        return self._analysis.inverse(y, level, "bootstrap", "confidence", x, at, between, response)

    def document(self) -> Document:
        estimate, problem = self._analysis.params, self._analysis.solution.problem
        bias = (self.params.mean() - estimate).where(self.se.notna())
        table = pd.DataFrame({"estimate": estimate, "bias": bias, "SE": self.se, **self.conf_int()})
        by = f" by {'*'.join(problem.unit_factors)}" * bool(
            self.kind == "case" and problem.unit_factors
        )
        title = f"{self.kind.capitalize()} bootstrap{by}, {self.n_replicates:,} replicates"
        failures = Paragraph(
            f"{counted(self.n_failed, 'replicate')} could not be fitted, and the limits leave "
            f"{'it' if self.n_failed == 1 else 'them'} out.",
            "warning" if self.n_failed > self.n_replicates / 100 else "notice",
        )
        note = "Limits are 95% percentiles." + " No replicate failed." * (not self.n_failed)
        blocks: list[Block] = [Grid(table, whole=".conf_int()"), Paragraph(note, "quiet")]
        return Document(title, [failures, *blocks] if self.n_failed else blocks)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Printable):
    """Errors are observed minus predicted, unweighted, on the scale of the response as written.

    With several responses, each statistic is a series with a value for each.
    """

    _solution: Solution
    _held_out: HeldOut

    @property
    def _errors(self) -> Array:
        """A prediction that lies beyond a limit, as the value does, has no error."""
        errors, sides = (
            self._solution.problem.y - self._held_out.predicted,
            self._solution.errors.sides,
        )
        return errors if sides is None else np.where(errors * sides < 0, 0.0, errors)

    @property
    def table(self) -> pd.DataFrame:
        """A row per observation: its fold, observed, predicted and error."""
        problem, found = self._solution.problem, self._held_out
        columns = {"fold": found.fold, "observed": problem.y, "predicted": found.predicted}
        return in_users_order(problem, columns | {"error": self._errors})

    @property
    def errors(self) -> pd.Series:
        """The error of each row when it was held out."""
        return one_column(self.table, "error")

    @property
    def n_folds(self) -> int:
        """The number of folds."""
        return int(self._held_out.fold.max()) + 1

    @property
    def n_failed(self) -> int:
        """The rows that could not be predicted, which the statistics leave out."""
        return int(np.isnan(self._errors).sum())

    def _each(self, measure: Callable[[pd.Series], float]) -> float | pd.Series:
        parts = self._solution.problem.parts.items()
        found = {name: float(measure(pd.Series(self._errors[own]))) for name, (own, _) in parts}
        return found[""] if "" in found else pd.Series(found).rename_axis(RESPONSE)

    @property
    def press(self) -> float | pd.Series:
        """The sum of squared errors."""
        return self._each(lambda errors: (errors**2).sum(min_count=1))

    @property
    def rmse(self) -> float | pd.Series:
        """The root of the mean squared error."""
        return self._each(_MEASURES["RMSE"])

    @property
    def mae(self) -> float | pd.Series:
        """The mean absolute error."""
        return self._each(_MEASURES["MAE"])

    @property
    def bias(self) -> float | pd.Series:
        """The mean error."""
        return self._each(_MEASURES["bias"])

    def document(self) -> Document:
        kinds = {"held out": self._errors, "fitted": self._solution.residuals}
        rows = {
            f"{name}, " * bool(name) + kind: [f(pd.Series(errors[own])) for f in _MEASURES.values()]
            for name, (own, _) in self._solution.problem.parts.items()
            for kind, errors in kinds.items()
        }
        table = pd.DataFrame(rows.values(), list(rows), list(_MEASURES))
        press = self.press if isinstance(self.press, pd.Series) else {"": self.press}
        sums = ", ".join(f"{name} {number(value)}".strip() for name, value in press.items())
        failures = Paragraph(
            f"{counted(self.n_failed, 'row')} could not be predicted: without their fold, the fit "
            "failed or their group had too few rows. The statistics leave them out.",
            "warning",
        )
        blocks: list[Block] = [Grid(table), Paragraph(f"PRESS {sums}.", "quiet")]
        title = f"Cross-validation, {self._held_out.scheme}"
        return Document(title, [failures, *blocks] if self.n_failed else blocks)
