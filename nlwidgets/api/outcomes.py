"""What `diagnostics`, `bootstrap` and `cross_validate` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.api.estimates import Estimates
from nlwidgets.arrays import Array
from nlwidgets.errors import counted
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.diagnostics.diagnosis import Diagnosis
from nlwidgets.inference.evaluation import in_users_order
from nlwidgets.inference.intervals.limits import coefficient_limits
from nlwidgets.inference.prediction.derived import derive
from nlwidgets.inference.prediction.inverse import inverse
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.prediction.tables import predict
from nlwidgets.inference.resampling.bands import resampled_band
from nlwidgets.inference.resampling.bootstrap import Replicates
from nlwidgets.inference.resampling.cross_validation import HeldOut
from nlwidgets.inference.trust import Trust
from nlwidgets.report.document import Block, Document, Grid, Paragraph, Printable, number, p_text


class Diagnostics(Printable, Diagnosis):
    """The checks of a fit's assumptions: see `table`, `verdict`, `passed` and `failed`."""

    def document(self) -> Document:
        table = self.table
        shown = pd.DataFrame(
            {
                "status": table["status"],
                "test": table["test"],
                "statistic": [number(v, 3) if v == v else "" for v in table["statistic"]],
                "P": [p_text(p) if p == p else "" for p in table["p"]],
                "Holm P": [p_text(p) if p == p else "" for p in table["p_holm"]],
            }
        ).rename(lambda name: name.replace("_", " "))
        tone = "warning" if self.failed else "notice" if self.trust.doubts else "good"
        rule = (
            f"A check fails when its P after Holm's adjustment is below {self.alpha:g}, so a "
            "correct model seldom fails any. Look at `plot_diagnostics()` too."
        )
        tones = table["status"].map({"failed": "warning", "caution": "notice"}).fillna("")
        remarks = list(map(Paragraph, table["verdict"], tones))
        grid = Grid(shown.rename_axis(None), ("status", "test"), remarks=remarks)
        return Document(
            "Diagnostics", [Paragraph(self.verdict, tone), grid, Paragraph(rule, "quiet")]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Printable):
    """Refits to resampled data. Intervals are percentiles of the replicates that converged."""

    _fit: Estimates
    _trust: Trust
    _replicates: Replicates

    @property
    def kind(self) -> str:
        return self._replicates.kind

    @property
    def n_failed(self) -> int:
        return self._replicates.n_failed

    @property
    def n_replicates(self) -> int:
        """Those that failed included."""
        return len(self._replicates.theta) + self.n_failed

    @property
    def params(self) -> pd.DataFrame:
        """A row per replicate that converged."""
        values = self._replicates.theta[:, self._fit.estimated]
        return pd.DataFrame(values, columns=self._fit.params.index).rename_axis("replicate")

    @property
    def se(self) -> pd.Series:
        trust = self._trust
        meaningless = (trust.no_se & ~trust.solution.at_bound) | trust.unbounded.any(axis=1)
        return self.params.std().mask(meaningless[self._fit.estimated]).rename("se")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        level, theta = checked_level(level), self._replicates.theta
        limits = coefficient_limits(self._trust, self._fit.estimated, level, "bootstrap", theta)
        table = pd.DataFrame(limits, self._fit.params.index, ["lower", "upper"])
        table.attrs = {"method": "bootstrap", "level": level, "n_failed": self.n_failed}
        return table

    def _band(self, *asked: Any) -> tuple[dict[str, Array], Array]:
        return resampled_band(self._trust, self._replicates, *asked)

    def predict(
        self,
        new: Any = None,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        per_unit: bool | None = None,
        original_scale: bool = False,
    ) -> pd.DataFrame:
        """As `Fit.predict`, from these replicates. `se` is the SD of their curves."""
        return predict(self._trust, new, interval, level, per_unit, original_scale, self._band)

    def derive(self, expression: str, level: float = 0.95) -> pd.DataFrame:
        """As `Fit.derive`, from these replicates."""
        theta = self._replicates.theta
        return derive(self._trust, expression, checked_level(level), "bootstrap", theta)

    def inverse(
        self, y: Any, level: float = 0.95, *, x: Any = None, at: Any = None, between: Any = None
    ) -> pd.DataFrame:
        """As `Fit.inverse`, from these replicates."""
        curve, theta = Slice.of(self._trust.solution.problem, x, at), self._replicates.theta
        return inverse(
            self._trust, curve, y, between, False, checked_level(level), "bootstrap", theta
        )

    def document(self) -> Document:
        estimate, problem = self._fit.params, self._trust.solution.problem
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
    """Errors are observed minus predicted, unweighted, on the scale of the response as written."""

    _fit: Estimates
    _held_out: HeldOut

    @property
    def _errors(self) -> Array:
        return self._fit.solution.problem.y - self._held_out.predicted

    @property
    def table(self) -> pd.DataFrame:
        """A row per observation: its fold, observed, predicted and error."""
        problem, found = self._fit.solution.problem, self._held_out
        columns = {"fold": found.fold, "observed": problem.y, "predicted": found.predicted}
        return in_users_order(problem, columns | {"error": self._errors})

    @property
    def errors(self) -> pd.Series:
        return self.table["error"]

    @property
    def n_folds(self) -> int:
        return int(self._held_out.fold.max()) + 1

    @property
    def n_failed(self) -> int:
        """The rows that could not be predicted, which the statistics leave out."""
        return int(np.isnan(self._errors).sum())

    @property
    def press(self) -> float:
        """The sum of squared errors."""
        return float(pd.Series(self._errors**2).sum(min_count=1))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(pd.Series(self._errors**2).mean()))

    @property
    def mae(self) -> float:
        return float(pd.Series(self._errors).abs().mean())

    @property
    def bias(self) -> float:
        return float(pd.Series(self._errors).mean())

    def document(self) -> Document:
        own = self._fit.solution.residuals
        rows = {
            "held out": [self.rmse, self.mae, self.bias],
            "fitted": [np.sqrt(np.mean(own**2)), np.abs(own).mean(), own.mean()],
        }
        table = pd.DataFrame(rows.values(), list(rows), ["RMSE", "MAE", "bias"])
        failures = Paragraph(
            f"{counted(self.n_failed, 'row')} could not be predicted: without their fold, the fit "
            "failed or their group had too few rows. The statistics leave them out.",
            "warning",
        )
        blocks: list[Block] = [Grid(table), Paragraph(f"PRESS {number(self.press)}.", "quiet")]
        title = f"Cross-validation, {self._held_out.scheme}"
        return Document(title, [failures, *blocks] if self.n_failed else blocks)
