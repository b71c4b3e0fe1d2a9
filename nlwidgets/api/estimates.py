"""The numbers that a fit holds, under the names that users know."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution, information_criteria
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import to_text
from nlwidgets.inference.flag import Flag, without_se
from nlwidgets.inference.flags.collection import flags_of
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec

_as_index = lru_cache(maxsize=64)(lambda names: pd.Index(list(names)))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """The part of `Fit` that only reads the solution. Tables are made afresh at each use."""

    solution: Solution

    @property
    def spec(self) -> FitSpec:
        return self.solution.problem.spec

    @property
    def curve(self) -> Curve:
        return self.solution.problem.curve

    @property
    def formula(self) -> str:
        return self.spec.formula

    @property
    def name(self) -> str:
        """The name given, else the model's, else the right-hand side."""
        return self.spec.name or self.curve.name or to_text(parse_formula(self.formula)[1])

    @property
    def origins(self) -> dict[str, pd.Timestamp]:
        """Day 0 of each column of dates."""
        return dict(self.solution.problem.rows.origins)

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        return flags_of(self.solution)

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def estimator(self) -> str:
        return self.solution.estimator

    @property
    def estimated(self) -> Array:
        """The positions, among the engine's coefficients, of those in `params`."""
        return self.solution.problem.mean.limits.estimated

    @property
    def _index(self) -> pd.Index:
        names = self.solution.problem.names
        if len(self.estimated) < len(names):
            names = tuple(names[at] for at in self.estimated)
        return _as_index(names).view()

    @cached_property
    def _meaningful(self) -> Array:
        """1 for each estimate whose standard error means something, and NaN for the rest."""
        return np.where(without_se(self.flags, self.solution), np.nan, 1.0)[self.estimated]

    @property
    def params(self) -> pd.Series:
        return pd.Series(
            self.solution.theta[self.estimated], self._index, name="estimate", copy=False
        )

    @property
    def se(self) -> pd.Series:
        """NaN where a flag makes it meaningless."""
        se = self.solution.covariance.se[self.estimated]
        return pd.Series(se * self._meaningful, self._index, name="se")

    @property
    def cov(self) -> pd.DataFrame:
        matrix = self.solution.covariance.rows(self.estimated)[:, self.estimated]
        return pd.DataFrame(matrix * np.outer(*[self._meaningful] * 2), self._index, self._index)

    @property
    def fixed(self) -> pd.Series:
        return pd.Series(self.solution.problem.fixed, dtype=float, name="fixed")

    @property
    def error_params(self) -> pd.Series:
        """Of the variance function, correlation, family or loss; and `sd[...]`, `corr[...]`."""
        solution, scatter = self.solution, self.solution.problem.scatter
        values = dict(zip(scatter.names, scatter.reported(solution.eta), strict=True))
        if (random := solution.random) is not None:
            sd = np.linalg.norm(random.factor, axis=1)
            values |= {f"sd[{n}]": s * random.sigma for n, s in zip(random.names, sd, strict=True)}
            if self.spec.random is not None and self.spec.random.correlated:
                for (i, first), (j, second) in combinations(enumerate(random.names), 2):
                    shared = random.factor[i] @ random.factor[j]
                    values[f"corr[{first},{second}]"] = shared / (sd[i] * sd[j] or np.nan)
        return pd.Series(values, dtype=float, name="estimate")

    @property
    def random_effects(self) -> pd.DataFrame | None:
        """A row per unit: what is added to each random parameter."""
        random, problem = self.solution.random, self.solution.problem
        if random is None:
            return None
        units = pd.Index(problem.units.levels, name="*".join(problem.unit_factors))
        return pd.DataFrame(random.effects, units, list(random.names), copy=True)

    @property
    def n(self) -> int:
        return self.solution.n

    @property
    def df_resid(self) -> int:
        return self.solution.df

    @property
    def rss(self) -> float:
        return self.solution.rss

    @property
    def deviance(self) -> float:
        """A family's deviance; otherwise the residual sum of squares."""
        return self.solution.value if self.solution.problem.family else self.rss

    @property
    def sigma(self) -> float:
        return self.solution.sigma

    @property
    def loglik(self) -> float:
        return self.solution.loglik

    def _criterion(self, name: str) -> float:
        return float(information_criteria(self.loglik, self.solution.n_parameters, self.n)[name])

    @property
    def aic(self) -> float:
        return self._criterion("aic")

    @property
    def aicc(self) -> float:
        return self._criterion("aicc")

    @property
    def bic(self) -> float:
        return self._criterion("bic")

    @property
    def pseudo_r2(self) -> float:
        """1 - RSS/TSS, with the user's weights. It is no share of variance, nor for ranking."""
        y, weights = self.solution.problem.y, self.solution.problem.weights
        total = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return float(1 - np.average(self.solution.residuals**2, weights=weights) / total)


def parameter_count(fit: Estimates) -> int:
    """What tables call `parameters`: those of the curve and of the errors, but not sigma."""
    return len(fit.estimated) + len(fit.error_params)
