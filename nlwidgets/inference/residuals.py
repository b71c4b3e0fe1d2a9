"""Residuals of every kind, leverage and influence, from the fit's tangent plane.

These are the linear model's formulas on the whitened Jacobian J. With F F' the inverse of J'J, the
columns of Q = J F are orthonormal and the hat matrix is Q Q', which is never formed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL, NEGATIVE_BINOMIAL
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.inference.evaluation import linearised, nearest_rows
from nlwidgets.thresholds import EXACT_FIT, FULL_LEVERAGE, MANY_ROWS
from nlwidgets.variance import PerGroup

_FEW_ROWS = 200


@dataclass(frozen=True)
class Basis:
    """Q (columns, rows). After the `shared` first, each block of rows has columns of its own."""

    columns: Array
    shared: int
    block: Array

    def unexplained(self, values: Array) -> Array:
        """(I - H) values."""
        common, own = self.columns[: self.shared], self.columns[self.shared :]
        by_block = sum(q * np.bincount(self.block, q * values)[self.block] for q in own)
        return np.asarray(values - (common @ values) @ common - by_block)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Arrays follow `problem.rows`."""

    solution: Solution
    #: Of all the responses, if these are of one among several.
    whole: "Residuals | None" = None

    def whitened(self, columns: Array) -> Array:
        """Changes of the curve (k, rows), as the fit weighs them."""
        solution, problem = self.solution, self.solution.problem
        sd = solution.relative_sd(solution.fitted, problem.weights)
        scale = np.divide(1.0, sd, out=np.zeros(solution.n), where=sd > 0)
        if solution.robustness_weights is not None and problem.spec.loss != "absolute":
            scale *= np.sqrt(solution.robustness_weights)
        if solution.errors.sides is not None:
            scale *= solution.working.factor[0]
        return solution.errors.whiten(solution, columns * scale)

    @cached_property
    def basis(self) -> Basis:
        solution, inverse = self.solution, self.solution.tangent_inverse
        _, slopes, index = linearised(solution, nearest_rows(solution), solution.effects.units)
        columns = np.empty((inverse.factor.shape[1], solution.n))
        for column, loadings in zip(columns, inverse.factor.T, strict=True):
            column[:] = np.sum(slopes * np.append(loadings, 0.0)[index], axis=0)
        block = np.append(inverse.block, -1)[index].max(axis=0) + 1
        return Basis(self.whitened(columns), inverse.shared, block)

    @cached_property
    def leverage(self) -> Array:
        return np.minimum(np.einsum("ji,ji->i", self.basis.columns, self.basis.columns), 1.0)

    def undetermined(self, counts: Array) -> Array:
        """(batch, rows): whose fitted values the rows that are present leave open.

        Only small tables are looked at: a large one does not lose a whole direction by chance.
        """
        solution = self.solution
        if solution.objective.form.is_blocked or solution.n > _FEW_ROWS:
            return np.zeros(counts.shape, dtype=bool)
        q = self.basis.columns
        values, vectors = np.linalg.eigh((q * (counts[:, None] > 0)) @ q.T)
        lost = (vectors * (values < 1e-11)[:, None]).swapaxes(1, 2) @ q
        return np.asarray(np.sum(lost**2, axis=1) > 1e-6)

    @cached_property
    def _parts(self) -> dict[str, "Residuals"]:
        whole, basis, parts = self.solution, self.basis, {}
        for name, (own, problem) in whole.problem.parts.items():
            effects, objective = whole.effects, whole.objective
            if effects.units is not None:
                effects = replace(effects, units=effects.units[own], fitted=whole.fitted[own])
            else:
                objective = replace(objective.take_rows(own), correlation=problem.correlation)
            df = max(len(own) - float(self.leverage[own].sum()), 1e-9)
            value, sigma = float(np.sum(whole.whitened_residuals[own] ** 2)), whole.sigma
            if problem.spread and problem.errors.has_likelihood:
                sigma = float(np.sqrt(value / df))
            if problem.family:
                value = float(np.sum(self.deviance[own] ** 2))
            solution = replace(
                whole, problem=problem, objective=objective, effects=effects, value=value
            )
            vars(solution).update(
                fitted=whole.fitted[own], df=df, sigma=sigma, dispersion=whole.dispersion
            )
            parts[name] = Residuals(solution, self)
            vars(parts[name])["basis"] = Basis(
                basis.columns[:, own], basis.shared, basis.block[own]
            )
        return parts

    @property
    def parts(self) -> dict[str, "Residuals"]:
        """Each response's, with its share of the df: its rows, less their leverage."""
        return self._parts if self.solution.problem.responses.are_several else {"": self}

    def gathered(self, measure: Callable[["Residuals"], Array]) -> Array:
        """What is measured within each response, for all the rows."""
        found = np.empty(self.solution.n)
        for name, (own, _) in self.solution.problem.parts.items():
            found[own] = measure(self.parts[name])
        return found

    @property
    def _has_own_sds(self) -> bool:
        return self.solution.problem.responses.units is not None

    @property
    def df(self) -> float:
        """With random effects, what the units' own curves leave."""
        solution = self.solution
        is_other = solution.effects.names or solution.errors.sides is not None
        return float(solution.n - self.leverage.sum()) if is_other else solution.df

    @property
    def sigma_df(self) -> float:
        """Those of sigma, which several responses may share."""
        return self.df if self.whole is None or self.whole._has_own_sds else self.whole.df

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are rounding error."""
        problem = self.solution.problem
        sizes = problem.of_each_response(lambda y: np.abs(y).max(), problem.rows)
        return bool((np.abs(self.solution.residuals) <= EXACT_FIT * sizes).all())

    @cached_property
    def informative(self) -> Array:
        """A mask of the rows whose residuals are free to differ from zero."""
        solution = self.solution
        varies = solution.relative_sd(solution.fitted, solution.problem.weights) > 0
        return np.asarray((self.leverage < FULL_LEVERAGE) & varies)

    @cached_property
    def adjusted(self) -> Array:
        """Whitened, and enlarged to undo the curve's pull towards each point."""
        room = np.sqrt(np.where(self.informative, 1 - self.leverage, np.inf))
        return np.asarray(self.solution.whitened_residuals / room)

    @cached_property
    def standardised(self) -> Array:
        if self._has_own_sds:
            return self.gathered(lambda part: part.standardised)
        solution = self.solution
        is_drawn = solution.errors.sides is not None and self.whole is None
        sigma = solution.errors.new_sigma(solution) if is_drawn else solution.sigma
        return np.where(self.informative, self.adjusted / (sigma or np.nan), np.nan)

    @cached_property
    def studentised(self) -> Array:
        """Against a sigma that the row itself had no part in."""
        if self._has_own_sds:
            return self.gathered(lambda part: part.studentised)
        solution, z = self.solution, self.standardised
        if solution.errors.scale_is_known or solution.robustness_weights is not None:
            return z
        df = self.sigma_df
        with np.errstate(all="ignore"):
            return np.asarray(z * np.sqrt((df - 1) / np.maximum(df - z**2, 0)))

    @cached_property
    def cooks_distance(self) -> Array:
        odds = self.leverage / np.maximum(1 - self.leverage, 1e-300)
        size = self.nearest_allowed(self.standardised)
        return np.asarray(size**2 * odds / max((self.whole or self).leverage.sum(), 1))

    def nearest_allowed(self, drawn: Array) -> Array:
        """For a limit, the residual nearest to zero that it allows: a draw must not accuse it."""
        solution, sides = self.solution, self.solution.errors.sides
        if sides is None:
            return drawn
        sd = solution.relative_sd(solution.fitted, solution.weights)
        broken = np.maximum((solution.y - solution.fitted) * sides, 0) / sd
        with np.errstate(all="ignore"):
            least = drawn * np.nan_to_num(broken / np.abs(solution.scaled_residuals))
        return np.where(sides, least, drawn)

    @cached_property
    def deviance(self) -> Array:
        solution = self.solution
        with np.errstate(all="ignore"):
            shares = solution.objective.misfit(solution.fitted[None], ONE_SET)[0]
        return np.asarray(np.sign(solution.residuals) * np.sqrt(shares))

    @cached_property
    def quantile(self) -> Array:
        """Normal if the family is right (Dunn and Smyth 1996). Counts are jittered, with a seed."""
        from scipy import stats
        from scipy.special import ndtri

        solution, problem = self.solution, self.solution.problem
        assert problem.family is not None
        y, mu, step = problem.y, solution.fitted, float(problem.family.discrete)
        if problem.spec.quasi:
            return self.deviance / (solution.sigma or np.nan)
        with np.errstate(all="ignore"):
            if problem.family is BINOMIAL:
                y, law = np.rint(y * problem.weights), stats.binom(problem.weights, mu)
            elif problem.family is NEGATIVE_BINOMIAL:
                law = stats.nbinom(solution.size, solution.size / (solution.size + mu))
            elif problem.family.discrete:
                law = stats.poisson(mu)
            else:
                dispersion = solution.dispersion or np.nan
                law = stats.gamma(1 / dispersion, scale=mu * dispersion)
            # Seeded by the data, so that no one pattern of jitter is in every analysis.
            share = np.random.default_rng(crc32(problem.y.tobytes())).random(len(y))
            below = share * law.cdf(y) + (1 - share) * law.cdf(y - step)
            above = share * law.sf(y) + (1 - share) * law.sf(y - step)
        # Each tail keeps its digits only when it is computed as the small one.
        tail = ndtri(np.maximum(np.minimum(below, above), 1e-300))
        return np.asarray(np.where(below < above, tail, -tail))

    @cached_property
    def normal(self) -> Array:
        """The residuals that are standard normal if the model is right."""
        solution, problem = self.solution, self.solution.problem
        if problem.family is None:
            return self.standardised if self.within_strata is None else self.within_strata
        pulled = self.leverage
        if problem.family.discrete and not problem.spec.quasi:
            # A count's jitter, whose variance is 1/12, owes nothing to the fit.
            sd = solution.relative_sd(solution.fitted, problem.weights)
            sd = sd * problem.weights if problem.family is BINOMIAL else sd
            pulled = pulled * sd**2 / (sd**2 + 1 / 12)
        return np.asarray(self.quantile / np.sqrt(np.where(self.informative, 1 - pulled, np.nan)))

    @cached_property
    def within_strata(self) -> Array | None:
        """Normal scores, where each of many strata has an SD from a few rows. Otherwise None.

        Against its own stratum's SD no residual can be large, so their tails would be too light.
        """
        from scipy.special import ndtri, stdtr

        spread, used = self.solution.problem.spread, self.informative
        if spread is None or not isinstance(spread.function, PerGroup) or used.sum() < MANY_ROWS:
            return None
        strata = spread.strata.codes
        df = np.bincount(strata, 1 - self.leverage)[strata]
        # The kurtosis that is lost, against half of its standard error.
        if np.mean(6 / (df + 2)) < np.sqrt(6 / used.sum()):
            return None
        with np.errstate(all="ignore"):
            squares = np.bincount(strata, self.solution.whitened_residuals**2)[strata]
            share = np.minimum(self.adjusted**2 / squares, 1 - 1e-9)
            size = -ndtri(stdtr(df - 1, -np.sqrt((df - 1) * share / (1 - share))))
        return np.where(used & (df > 1.5), np.sign(self.adjusted) * size, self.standardised)

    def columns(self) -> dict[str, Array]:
        solution, problem = self.solution, self.solution.problem
        columns = {
            "fitted": solution.fitted,
            "residual": solution.residuals,
            "standardised": self.standardised,
            "studentised": self.studentised,
            "leverage": self.leverage,
            "cooks_distance": self.cooks_distance,
        }
        if solution.effects.names:
            columns["population"] = linearised(solution, problem.rows)[0]
        if solution.robustness_weights is not None:
            columns["robustness_weight"] = solution.robustness_weights
        if (sides := solution.errors.sides) is not None:
            columns["censored"] = np.array(["", ">", "<"], dtype=object)[sides.astype(int)]
        if solution.errors.row_misfit is not None and solution.errors.row_misfit.moves_x:
            columns["x_fitted"] = nearest_rows(solution).numbers[problem.curve.variables[0]]
        if problem.family is not None:
            columns |= {"deviance_residual": self.deviance, "quantile_residual": self.quantile}
        return columns
