"""The part of `Fit` that tabulates it, checks it, and tests its groups."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from nlwidgets.api.uncertainty import Uncertainty
from nlwidgets.errors import InputError, checked_choice
from nlwidgets.inference.arguments import checked_level

if TYPE_CHECKING:
    from nlwidgets.api.outcomes import CrossValidation, Diagnostics
    from nlwidgets.inference.residuals import Residuals


class Assessment(Uncertainty):
    """Tables with a row per observation have the rows used, in the data's order and index."""

    @cached_property
    def _residuals(self) -> "Residuals":
        from nlwidgets.inference.residuals import Residuals

        return Residuals(self.solution)

    @cached_property
    def _diagnostics(self) -> dict[float, "Diagnostics"]:
        return {}

    @property
    def fitted(self) -> pd.Series:
        from nlwidgets.inference.evaluation import in_users_order

        return in_users_order(self.solution.problem, {"fitted": self.solution.fitted})["fitted"]

    @property
    def residuals(self) -> pd.Series:
        """Observed minus fitted."""
        from nlwidgets.inference.evaluation import in_users_order

        columns = {"residual": self.solution.residuals}
        return in_users_order(self.solution.problem, columns)["residual"]

    def tidy(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """A row per parameter: `estimate`, `se`, Wald's `statistic` and `p`, `lower`, `upper`."""
        from nlwidgets.report.tables import tidy

        return tidy(self, level, method)

    def glance(self) -> pd.DataFrame:
        """One row, with the fit's statistics."""
        from nlwidgets.report.tables import glance

        return glance(self)

    def augment(self) -> pd.DataFrame:
        """The data with fitted values, residuals and influence. A taken name gets a leading dot."""
        from nlwidgets.report.tables import augment

        return augment(self._residuals)

    def residual_table(self) -> pd.DataFrame:
        """As `augment`, with each row's `position` and `observed` value in place of the data."""
        from nlwidgets.report.tables import residual_table

        return residual_table(self._residuals)

    def goodness(self) -> pd.Series:
        """Bias, MSE, RMSE, MAE, pseudo-R² and adjusted, modelling efficiency and concordance."""
        from nlwidgets.inference.diagnostics.goodness import measures

        return pd.Series(measures(self.solution, self.pseudo_r2), name="goodness")

    def errors_by_range(self, ranges: Any = 3, of: str = "observed") -> pd.DataFrame:
        """Bias, MSE and RMSE in so many ranges of the response, or between these values."""
        from nlwidgets.inference.diagnostics.goodness import by_range

        return by_range(self.solution, ranges, of)

    def diagnostics(self, alpha: float = 0.05) -> "Diagnostics":
        """Tests of the assumptions. `alpha` is the chance that a correct model fails any."""
        from nlwidgets.api.outcomes import Diagnostics

        alpha = checked_level(alpha, "alpha", 0.05)
        return self._diagnostics.setdefault(alpha, Diagnostics(self.trust, self._residuals, alpha))

    def cross_validate(
        self, folds: int | str | None = None, *, by: str | None = None, seed: Any = 0
    ) -> "CrossValidation":
        """Predict each fold from a fit to the rest.

        `folds` is a number, or "loo" to leave out one at a time, which is the default for up to
        1,000. `by` holds out whole groups, as is always done for units.
        """
        from nlwidgets.api.outcomes import CrossValidation
        from nlwidgets.inference.resampling.cross_validation import held_out

        return CrossValidation(self, held_out(self.solution, folds, by, seed))

    def anova(self, kind: str | None = None) -> pd.DataFrame:
        """With groups, "terms": a Wald test of each factor, adjusted for all else. Otherwise
        "regression": the regression, residual and total sums of squares."""
        from nlwidgets.inference.comparison.treatments import anova
        from nlwidgets.inference.diagnostics.goodness import regression_anova

        grouped = self.solution.problem.mean.layout.grouped
        kind = ("terms" if grouped else "regression") if kind is None else kind
        if checked_choice("kind", kind, ("terms", "regression")) == "regression":
            return regression_anova(self.solution)
        if not grouped:
            raise InputError("This fit has no groups to test. Name them with `by=`.")
        return anova(self.trust)

    def contrasts(
        self,
        parameter: str,
        factor: str | None = None,
        *,
        within: str | None = None,
        ratio: bool = False,
        reference: Any = None,
        adjust: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Differences or ratios of a parameter, or of an expression, between pairs of groups.

        `factor` compares its levels, averaged over any other factor, or `within` each level of one.
        `reference` compares each level with that one only. `adjust` is "tukey" (the default for all
        pairs), "holm" (for a reference), "bonferroni" or "none".
        """
        from nlwidgets.inference.comparison.treatments import Comparison

        groups = Comparison.of(self.trust, parameter, factor, within, checked_level(level))
        return groups.contrasts(ratio, reference, adjust)

    def means(
        self,
        parameter: str,
        factor: str | None = None,
        *,
        within: str | None = None,
        adjust: str = "tukey",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The values that `contrasts` compares. Those that share a letter do not differ."""
        from nlwidgets.inference.comparison.treatments import Comparison

        return Comparison.of(self.trust, parameter, factor, within, checked_level(level)).means(
            adjust
        )
