"""A solution and what inference says of it. What is slow to find is found once, on first use.

`Fit` delegates to an `Analysis`, and reports and exported cells are written from one. Tables are
made afresh at each use, so a caller may change them.
"""

import warnings
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution, information_criteria
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.errors import FitWarning, InputError, checked_choice
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tokens import heading_of, on_one_line
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.comparison.treatments import anova
from nlwidgets.inference.diagnostics.goodness import pseudo_r2, regression_anova
from nlwidgets.inference.evaluation import by_response
from nlwidgets.inference.flag import Flag
from nlwidgets.inference.flags.collection import flags_of
from nlwidgets.inference.intervals.limits import chosen_method, coefficient_limits, default_method
from nlwidgets.inference.prediction import tables
from nlwidgets.inference.prediction.bands import INTERVALS
from nlwidgets.inference.prediction.derived import derive
from nlwidgets.inference.prediction.inverse import inverse
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.resampling.bands import resampled_band
from nlwidgets.inference.resampling.bootstrap import REPLICATES, Replicates, bootstrap
from nlwidgets.inference.residuals import Residuals
from nlwidgets.inference.trust import Trust
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec

Value = TypeVar("Value")


def _renamed(solution: Solution, name: str) -> Solution:
    """Copied, because `dataclasses.replace` would drop the cached properties."""
    problem, renamed = copy(solution.problem), copy(solution)
    vars(problem).update(spec=replace(problem.spec, name=name))
    vars(renamed).update(
        problem=problem, better=solution.better and _renamed(solution.better, name)
    )
    return renamed


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    solution: Solution
    #: The replicates behind `method="bootstrap"`. None stands for the default bootstrap.
    replicates: Replicates | None = None
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The value must depend on neither the name nor `replicates`: copies share the cache."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def renamed(self, name: str) -> "Analysis":
        return replace(self, solution=_renamed(self.solution, name))

    @property
    def spec(self) -> FitSpec:
        return self.solution.problem.spec

    @property
    def curve(self) -> Curve:
        return self.solution.problem.curve

    @property
    def name(self) -> str:
        given = self.spec.name or self.curve.name or heading_of(self.spec.formula)
        left, right = parse_formula(self.spec.formula)
        first = f"{to_text(left)} ~ " * self.solution.problem.responses.are_several
        return given or on_one_line(first + to_text(right))

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.cached("flags", lambda: flags_of(self.solution))

    @cached_property
    def trust(self) -> Trust:
        return Trust(self.solution, self.flags)

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self.solution)

    @property
    def estimated(self) -> Array:
        """The positions, among the engine's coefficients, of those in `params`."""
        return self.solution.problem.mean.limits.estimated

    @property
    def _index(self) -> pd.Index:
        names = self.solution.problem.names
        return self.cached("index", lambda: pd.Index([names[at] for at in self.estimated])).copy()

    @cached_property
    def _meaningful(self) -> Array:
        """1 for each estimate whose standard error means something, and NaN for the rest."""
        return np.where(self.trust.no_se, np.nan, 1.0)[self.estimated]

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.solution.theta[self.estimated], self._index, name="estimate")

    @property
    def se(self) -> pd.Series:
        se = self.solution.covariance.se[self.estimated]
        return pd.Series(se * self._meaningful, self._index, name="se")

    @property
    def cov(self) -> pd.DataFrame:
        matrix = self.solution.covariance.rows(self.estimated)[:, self.estimated]
        return pd.DataFrame(matrix * np.outer(*[self._meaningful] * 2), self._index, self._index)

    @property
    def error_params(self) -> pd.Series:
        values = self.solution.errors.reported(self.solution)
        return pd.Series(values, dtype=float, name="estimate")

    @property
    def random_effects(self) -> pd.DataFrame | None:
        effects, problem = self.solution.effects, self.solution.problem
        if not effects.names:
            return None
        units = pd.Index(problem.units.levels, name="*".join(problem.unit_factors))
        return pd.DataFrame(effects.values, units, list(effects.names), copy=True)

    @property
    def parameter_count(self) -> int:
        """What tables call `parameters`: those of the curve and of the errors, but not sigma."""
        return len(self.estimated) + len(self.error_params)

    @property
    def deviance(self) -> float:
        return self.solution.value if self.solution.problem.family else self.solution.rss

    @property
    def criteria(self) -> dict[str, float]:
        """`aic`, `aicc` and `bic`."""
        solution = self.solution
        found = information_criteria(solution.loglik, solution.n_parameters, solution.n)
        return {name: float(value) for name, value in found.items()}

    @property
    def pseudo_r2(self) -> float:
        return pseudo_r2(self.solution)

    @property
    def sigmas(self) -> pd.Series:
        """For each response; the geometric mean over its rows, if a variance function acts."""
        solution, problem = self.solution, self.solution.problem
        sd = solution.relative_sd(solution.fitted, problem.responses.balanced(None, problem.rows))
        with np.errstate(all="ignore"):
            logs = np.bincount(problem.which, np.log(sd)) / np.bincount(problem.which)
        names = pd.Index(problem.responses.names, name=RESPONSE)
        return pd.Series(solution.sigma * np.exp(logs), names, name="sigma")

    def of_each_response(self, table: Callable[[Solution], pd.DataFrame]) -> pd.DataFrame:
        parts = self.residuals.parts.items()
        return by_response({name: table(part.solution) for name, part in parts})

    def bootstrap(self, count: int, kind: str | None, seed: Any) -> Replicates:
        found = bootstrap(self.solution, count, kind, seed)
        if found.n_failed > count / 100:
            message = (
                f"{found.n_failed:,} of {count:,} bootstrap replicates could not be fitted. "
                "The limits leave them out, and may be too narrow."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
        return found

    @property
    def resampled(self) -> Replicates:
        """`replicates`, or else those of the default bootstrap."""
        if self.replicates is not None:
            return self.replicates
        return self.cached("bootstrap", lambda: self.bootstrap(REPLICATES, None, 0))

    def _theta_for(self, method: str) -> Array | None:
        return self.resampled.theta if method == "bootstrap" else None

    @property
    def interval_method(self) -> str:
        return default_method(self.solution)

    def conf_int(self, level: float, method: str | None) -> pd.DataFrame:
        trust = self.trust.for_method(method)
        level, method = checked_level(level), chosen_method(self.solution, method)
        asked = trust, self.estimated, level, method
        attrs = {"method": method, "level": level}
        if method == "bootstrap":
            limits = coefficient_limits(*asked, self.resampled.theta)
            attrs["n_failed"] = self.resampled.n_failed
        else:
            key = "limits", level, method, trust.is_plain
            limits = self.cached(key, lambda: coefficient_limits(*asked))
        table = pd.DataFrame(limits, self._index, ["lower", "upper"], copy=True)
        table.attrs = attrs
        return table

    def predict(
        self,
        new: Any,
        interval: str | None,
        level: float,
        per_unit: bool | None,
        original_scale: bool,
        method: str | None,
    ) -> pd.DataFrame:
        def resampled(*asked: Any) -> tuple[dict[str, Array], Array]:
            return resampled_band(self.trust, self.resampled, *asked)

        is_wald = method is None or checked_choice("method", method, tables.METHODS) == "wald"
        band = None if is_wald else resampled
        trust = self.trust.for_method(method)
        return tables.predict(trust, new, interval, level, per_unit, original_scale, band)

    def derive(self, expression: str, level: float, method: str | None) -> pd.DataFrame:
        trust, method = self.trust.for_method(method), chosen_method(self.solution, method)
        return derive(trust, expression, checked_level(level), method, self._theta_for(method))

    def inverse(
        self,
        y: Any,
        level: float,
        method: str | None,
        interval: str,
        x: Any,
        at: Any,
        between: Any,
        response: Any,
    ) -> pd.DataFrame:
        for_new = checked_choice("interval", interval, INTERVALS) == "prediction"
        if for_new and method in ("profile", "bootstrap"):
            raise InputError('For a new observation, use method="inversion" or method="wald".')
        trust = self.trust.for_method(method)
        method = method or ("inversion" if for_new else None)
        method = chosen_method(self.solution, method, ("inversion",))
        curves, level = Slice.each(self.solution.problem, x, at, response), checked_level(level)
        theta = self._theta_for(method)
        return inverse(trust, curves, y, between, for_new, level, method, theta)

    def anova(self, kind: str | None) -> pd.DataFrame:
        grouped = self.solution.problem.mean.layout.grouped
        kind = ("terms" if grouped else "regression") if kind is None else kind
        if checked_choice("kind", kind, ("terms", "regression")) == "regression":
            return self.of_each_response(regression_anova)
        if not grouped:
            raise InputError("This fit has no groups to test. Name them with `by=`.")
        return anova(self.trust)
