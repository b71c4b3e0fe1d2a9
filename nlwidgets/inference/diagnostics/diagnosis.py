"""All the checks of one fit, judged together so that a correct model is seldom condemned."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.inference.diagnostics import checks
from nlwidgets.inference.diagnostics.checks import Check
from nlwidgets.inference.diagnostics.serial_correlation import Series, likely_unit
from nlwidgets.inference.diagnostics.shape import unweighted
from nlwidgets.inference.evaluation import by_response, group_factors, in_users_order, users_order
from nlwidgets.inference.multiplicity import holm
from nlwidgets.inference.residuals import Residuals
from nlwidgets.inference.restricted import under_reml
from nlwidgets.inference.trust import Trust
from nlwidgets.thresholds import FEW_RESIDUAL_DF, FEWEST_PAIRS
from nlwidgets.variance import Constant

_MOST_LAGS = 20
_MOST_EXACT_ENVELOPE = 2_000
#: A wrong shape or variance upsets the later checks too, so the earlier are mended first.
_SHAPE_OR_SCATTER = ("lack_of_fit", "runs", "dispersion", "constant_variance", "equal_variance")
_MENDING_ORDER = (
    "lack_of_fit",
    "dispersion",
    "constant_variance",
    "equal_variance",
    "runs",
    "autocorrelation",
    "outliers",
    "normality",
    "random_effects",
    "influence",
    "leverage",
)


def to_check(trust: Trust, residuals: Residuals) -> Residuals:
    """The checks would take a bias in the errors' parameters for a fault of the model."""
    held = trust.solution if trust.is_void else under_reml(trust.solution)
    return residuals if held is trust.solution else Residuals(held)


def _unless_exact(residuals: Residuals, found: list[Check]) -> list[Check]:
    if not residuals.is_exact:
        return found
    return [Check(c.name, c.test, "The curve passes through every point.") for c in found]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """`alpha` is the chance that a correct model fails any check."""

    trust: Trust
    residuals: Residuals
    alpha: float = 0.05

    @cached_property
    def parts(self) -> dict[str, "Diagnosis"]:
        """Of each response alone."""
        parts = self.residuals.parts.items()
        return {name: Diagnosis(self.trust, part, self.alpha) for name, part in parts}

    @property
    def _problem(self) -> Problem:
        return self.residuals.solution.problem

    @cached_property
    def _series(self) -> Series | None:
        solution = self.residuals.solution
        residuals = self.residuals if solution.robustness_weights is None else unweighted(solution)
        return Series(residuals) if self._problem.time else None

    @cached_property
    def _series_by_unit(self) -> Series | None:
        unit = likely_unit(self._problem)
        return replace(self._series, unit=unit) if self._series and unit else self._series

    def _within_response(self, name: str) -> list[Check]:
        residuals = self.residuals
        found = [
            checks.lack_of_fit(residuals),
            *checks.dispersion(residuals),
            checks.constant_variance(residuals),
            *checks.equal_variance(residuals, group_factors(self._problem)),
            *checks.independence(residuals, self._series, self._series_by_unit),
            *checks.normality(residuals),
            *checks.unusual_rows(residuals, self.alpha),
        ]
        return [replace(check, response=name) for check in _unless_exact(residuals, found)]

    @cached_property
    def _checks(self) -> list[Check]:
        residuals, problem = self.residuals, self._problem
        pools = problem.responses.are_several and problem.spec.variance == Constant()
        with np.errstate(all="ignore"):
            found = [c for name, part in self.parts.items() for c in part._within_response(name)]
            across = [
                *checks.equal_variance(residuals, (RESPONSE,) * pools),
                *checks.normal_effects(residuals),
            ]
        found += _unless_exact(residuals, across)
        vague = [c for c in found if c.trouble and np.isnan(c.p) and c.notable is None]
        found = [replace(c, fine="Needs more rows.") if c in vague else c for c in found]
        ordered = sorted(found, key=lambda check: _MENDING_ORDER.index(check.name))
        # A wrong shape can pass for a wrong variance, and the reverse: the clearest goes first.
        rivals = [c for c in ordered if c.name in _SHAPE_OR_SCATTER and c.p < self.alpha]
        if any(check.name.endswith("variance") for check in rivals):
            clearest = min(rivals, key=lambda check: check.p)
            ordered.sort(key=lambda check: check is not clearest)
        return ordered

    def _judged(self, check: Check, adjusted: float) -> tuple[str, str]:
        if check.notable is not None:
            return ("caution", check.trouble) if check.notable else ("ok", check.fine)
        if adjusted < self.alpha:
            return "failed", check.trouble
        if check.p < self.alpha:
            return "caution", f"This may be chance, among so many checks. {check.trouble}"
        return "untested" if np.isnan(check.p) else "ok", check.fine

    @property
    def table(self) -> pd.DataFrame:
        """A row per check and response. `status` is "ok", "caution", "failed" or "untested"."""
        adjusted = holm(np.array([check.p for check in self._checks]))
        rows = [
            (check.test, check.statistic, check.df1, check.df2, check.p, p, *self._judged(check, p))
            for check, p in zip(self._checks, adjusted, strict=True)
        ]
        columns = ["test", "statistic", "df1", "df2", "p", "p_holm", "status", "verdict"]
        table = pd.DataFrame(rows, pd.Index([c.name for c in self._checks], name="check"), columns)
        if self._problem.responses.are_several:
            names = [check.response for check in self._checks]
            table["verdict"] = [
                f"In `{name}`, {text[0].lower()}{text[1:]}" if name and is_bad else text
                for name, text, is_bad in zip(
                    names,
                    table["verdict"],
                    table["status"].isin(["caution", "failed"]),
                    strict=True,
                )
            ]
            table.insert(0, RESPONSE, names)
        return table

    @cached_property
    def failed(self) -> tuple[str, ...]:
        """The names of the failed checks, in the order in which to mend them."""
        table = self.table
        return tuple(dict.fromkeys(table.index[table["status"] == "failed"]))

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return not self.failed

    @property
    def verdict(self) -> str:
        """The outcome in words, with what to do about it."""
        table = self.table
        tested = int(table["p"].notna().sum())
        if self.failed:
            return str(table["verdict"][table["status"] == "failed"].iloc[0])
        if self.trust.doubts:
            return "The residuals show no fault, but the fit has flags: read those first."
        if not tested:
            return "The residuals are too few or too small for the assumptions to be checked."
        few = (
            " With so few rows, only a gross fault would show."
            if self.residuals.df < FEW_RESIDUAL_DF
            else ""
        )
        return f"The residuals show no fault in {tested} checks taken together.{few}"

    @property
    def outliers(self) -> pd.Index:
        """The labels of the rows that are too far from the curve to be chance."""
        rows, alpha = self._problem.rows, self.alpha / len(self.parts)
        far = self.residuals.gathered(
            lambda part: (checks.outlier_p(part)[1] < alpha) & (not part.is_exact)
        )
        return rows.index[np.unique(rows.positions[far > 0])]

    @property
    def autocorrelation(self) -> pd.DataFrame:
        """A row per lag, with the limits that independent errors stay within 95% of the time."""
        if len(self.parts) > 1:
            return by_response({name: part.autocorrelation for name, part in self.parts.items()})
        series = self._series_by_unit
        rows = {}
        if series is not None and not self.residuals.is_exact:
            values = checks.in_series(self.residuals, series)
            least = max(FEWEST_PAIRS, len(series.pairs(1)[0]) // 2)
            for lag in range(1, _MOST_LAGS + 1):
                if len(series.pairs(lag)[0]) >= least:
                    found, mean, sd = series.autocorrelation(values, lag)
                    rows[lag] = found, mean - 1.96 * sd, mean + 1.96 * sd
        index = pd.Index(list(rows), name="lag", dtype=int)
        return pd.DataFrame(list(rows.values()), index, ["acf", "lower", "upper"], dtype=float)

    @property
    def qq(self) -> pd.DataFrame:
        """Each residual against its normal quantile, with a pointwise 95% envelope."""
        problem, sample = self._problem, self.residuals.normal
        ranked = np.argsort(sample)[: np.count_nonzero(~np.isnan(sample))]
        theoretical, lower, upper = columns = np.full((3, len(sample)), np.nan)
        columns[:, ranked] = _order_statistics(len(ranked))
        found = {"theoretical": theoretical, "sample": sample, "lower": lower, "upper": upper}
        table = in_users_order(problem, found | {"position": problem.rows.positions})
        return table[~np.isnan(sample)[users_order(problem)]]


def _order_statistics(n: int) -> Array:
    """The middle and the 95% range of each of n sorted normal values."""
    from scipy.special import betaincinv, ndtri

    rank = np.arange(1.0, n + 1)
    middle = (rank - 0.375) / (n + 0.25)
    limits = middle + np.array([[-1.96], [1.96]]) * np.sqrt(middle * (1 - middle) / (n + 2))
    ends = np.minimum(rank, n + 1 - rank) <= _MOST_EXACT_ENVELOPE / 2
    limits[:, ends] = betaincinv(rank[ends], n + 1 - rank[ends], np.array([[0.025], [0.975]]))
    return np.asarray(ndtri(np.vstack([middle, limits])))
