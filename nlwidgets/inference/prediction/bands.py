"""First-order confidence and prediction bands.

A family's confidence band is drawn on the log or logit scale, so it stays in range. Its prediction
band takes quantiles of a distribution of the same kind whose variance includes that of the curve.
"""

from functools import partial

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL, NEGATIVE_BINOMIAL
from nlwidgets.engine.estimators.solution import Solution, critical_value
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.tree import var
from nlwidgets.inference.distributions import SIDES, Reference
from nlwidgets.inference.evaluation import (
    linearised,
    sparse_gradient,
)
from nlwidgets.inference.satterthwaite import Beside
from nlwidgets.inference.trust import Trust
from nlwidgets.variance import FITTED

INTERVALS = ("confidence", "prediction")
_MOST_TRIALS_SUMMED = 1_000


def scatter_columns(problem: Problem) -> tuple[list[str], list[str]]:
    """The numeric and the categorical columns that a new observation's variance depends on."""
    numeric = sorted(problem.weight_source.variables) if problem.weight_source else []
    if problem.spread is None:
        return numeric, []
    covariate = getattr(problem.spread.function, "of", FITTED)
    strata = [
        n for n in problem.spread.factors if n != RESPONSE or WHICH not in problem.rows.numbers
    ]
    return numeric + [covariate] * (covariate != FITTED), strata


def weighting_response(problem: Problem) -> str | None:
    """The response, under weights such as 1/y². Along a band the curve stands in for it."""
    if problem.family is BINOMIAL:
        return None
    return next((n for n in scatter_columns(problem)[0] if var(n) is problem.response), None)


def scatter_settings(problem: Problem) -> list[str]:
    """The numbers that a new observation needs, and that its place on the curve does not give."""
    given = (*problem.curve.variables, weighting_response(problem))
    return [name for name in dict.fromkeys(scatter_columns(problem)[0]) if name not in given]


def weights_at(problem: Problem, rows: Rows) -> Array | None:
    if problem.weight_source is None:
        return problem.responses.balanced(None, rows)
    values = evaluate(problem.weight_source, {**rows.numbers, "": np.zeros(len(rows))}, {})
    values = np.where(values > 0, values, np.nan)
    return problem.responses.balanced(values if problem.spec.sd is None else values**-2.0, rows)


def _effect_slopes(solution: Solution, slopes: Array) -> Array:
    """Of the slopes for each term, those for the parameters that have random effects."""
    return solution.effects.select(
        slopes, [t.parameter for t in solution.problem.mean.layout.terms]
    )


def new_variance(solution: Solution, rows: Rows, fitted: Array, new_unit: bool) -> Array:
    """Of one observation about the curve."""
    problem, effects = solution.problem, solution.effects
    variance = solution.relative_sd(fitted, weights_at(problem, rows), rows) ** 2
    if new_unit and effects.names:
        felt = effects.factor.T @ _effect_slopes(solution, linearised(solution, rows)[1])
        variance = variance + np.sum(felt**2, axis=0)
    return np.asarray(variance * solution.errors.new_sigma(solution) ** 2)


def _within_range(solution: Solution, mu: Array, reach: Array) -> Array:
    from scipy.special import expit, logit

    reach, mu = SIDES * reach[:, None], mu[:, None]
    if solution.problem.family is BINOMIAL:
        limits = expit(logit(mu) + reach / (mu * (1 - mu)))
        return np.where((mu == 0) | (mu == 1), np.clip(mu + reach, 0, 1), limits)
    return np.where(mu == 0, np.maximum(reach, 0), mu * np.exp(reach / mu))


def _proportions(mu: Array, variance: Array, trials: Array, tails: Array) -> Array:
    """Beta-binomial quantiles."""
    from scipy.special import betaincinv, betaln

    mu = np.clip(mu, 1e-12, 1 - 1e-12)
    share = np.clip(variance / (mu * (1 - mu)), 1e-12, 1 - 1e-9)[:, None]
    mu, n = mu[:, None], trials[:, None]
    limits = betaincinv(mu * (1 / share - 1), (1 - mu) * (1 / share - 1), tails)
    size = 1 / np.clip((n * share - 1) / np.maximum(n - 1, 1), 1e-7, 1 - 1e-9) - 1
    few = np.flatnonzero((trials <= _MOST_TRIALS_SUMMED) & np.isfinite(share[:, 0]))
    for rows in np.array_split(few, 1 + int(trials[few].sum()) // 500_000) if few.size else ():
        k, m = np.arange(trials[rows].max() + 1), n[rows]
        a, b = mu[rows] * size[rows], (1 - mu[rows]) * size[rows]
        log_chance = betaln(k + a, m - k + b) - betaln(a, b) - betaln(k + 1, m - k + 1)
        below = np.cumsum(np.where(k <= m, np.exp(log_chance) / (m + 1), 1), axis=1)
        limits[rows] = np.minimum(np.sum(below[..., None] < tails, axis=1) / m, 1)
    return np.asarray(limits)


def family_quantiles(trust: Trust, rows: Rows, mu: Array, se: Array, level: float) -> Array:
    from scipy.special import gammaincinv, ndtr
    from scipy.stats import nbinom

    solution = trust.solution
    problem, family = solution.problem, solution.problem.family
    assert family is not None
    tails = ndtr(SIDES * solution.critical(level))
    variance = new_variance(solution, rows, mu, False) + se**2
    if family is BINOMIAL:
        trials = weights_at(problem, rows)
        assert trials is not None
        return _proportions(mu, variance, trials, tails)
    if family is NEGATIVE_BINOMIAL:
        # Its size is an estimate, and from few rows too large a one.
        student = band_reference(trust, rows, np.sqrt(variance), True)
        variance = (variance + se**2 / solution.size) * student.scale**2
        tails = ndtr(SIDES * np.reshape(critical_value(level, student.df), (-1, 1)))
    mu, variance = np.maximum(mu, 1e-100)[:, None], variance[:, None]
    if not family.discrete:
        return np.asarray(gammaincinv(mu**2 / variance, tails) * variance / mu)
    chance = np.minimum(mu / variance, 1 - 1e-7)
    return np.asarray(nbinom.ppf(tails, mu * chance / (1 - chance), chance))


def band_reference(
    trust: Trust,
    rows: Rows,
    se: Array,
    for_new: bool,
    units: Array | None = None,
    share: Array | float = 1.0,
) -> Reference:
    """Of the curve at these rows, or of new observations there, whose standard error is `se`.

    A mean of replicates has only a `share` of the variance of one.
    """
    solution = trust.solution
    if trust.restricted is None and for_new:
        return Reference(solution.errors.new_df(solution, solution.test_df))
    if trust.restricted is None and not trust.recentring.any():
        return trust.coefficient_reference(np.zeros(1, dtype=int))
    fitted, slopes, index = linearised(solution, rows, units)
    terms, beside = len(solution.problem.mean.layout.terms), None

    def scatter(fit: Solution) -> Array:
        return fit.relative_sd(fitted, weights_at(solution.problem, rows), rows) * np.sqrt(share)

    if for_new or units is not None:
        beside = Beside(_effect_slopes(solution, slopes).T, units, scatter if for_new else None)
    gradient = partial(sparse_gradient, slopes[:terms], index[:terms], len(solution.theta))
    return trust.reference(gradient, se, beside)


def band(
    trust: Trust, rows: Rows, interval: str | None, level: float, units: Array | None = None
) -> dict[str, Array]:
    """The columns fit, se, lower and upper. `se` is always that of the curve."""
    solution, family = trust.solution, trust.solution.problem.family
    fitted, slopes, index = linearised(solution, rows, units)
    if interval is None:
        return {"fit": fitted}
    with np.errstate(all="ignore"):
        se = solution.inverse.se_of(slopes, index) * np.sqrt(solution.dispersion)
        sound = np.isfinite(fitted) & trust.estimable(slopes, index) & (not trust.is_void)
        if family is not None:
            sound &= (fitted >= family.support[0]) & (fitted <= family.support[1])
        se = np.where(sound, se, np.nan)
        if family is not None and interval == "confidence":
            critical = band_reference(trust, rows, se, False).critical(level)
            limits = _within_range(solution, fitted, critical * se)
        elif family is not None:
            limits = family_quantiles(trust, rows, fitted, se, level)
        else:
            spread, for_new = se, interval != "confidence"
            if for_new:
                spread = np.sqrt(se**2 + new_variance(solution, rows, fitted, units is None))
            student = band_reference(trust, rows, spread, for_new, units)
            limits = student.limits(fitted, spread, level)
    limits[~sound] = np.nan
    return {"fit": fitted, "se": se, "lower": limits[:, 0], "upper": limits[:, 1]}
