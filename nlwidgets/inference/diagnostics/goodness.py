"""How near the curve is to the data, and the analysis of variance of the regression."""

from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array, dimensions
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, checked_choice
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.arguments import checked_count
from nlwidgets.inference.distributions import f_tail
from nlwidgets.inference.evaluation import linearised, row_weights

R2_CAVEAT = (
    "Pseudo-R² is 1 - RSS/TSS. For a nonlinear model it is not a share of variance explained, and "
    "it is no way to choose between models."
)
_TERMS = pd.Index(["Regression", "Residual", "Total"], name="term")


def is_linear_model(solution: Solution) -> bool:
    problem = solution.problem
    plain = problem.errors.is_least_squares and WHICH not in problem.rows.numbers
    return plain and problem.mean.is_linear


def has_intercept(solution: Solution) -> bool:
    """Whether some change of the coefficients would lift a linear model evenly."""
    rows, weights = solution.problem.rows, row_weights(solution.problem)
    _, slopes, index = linearised(solution, rows)
    size, inverse = len(solution.theta), solution.inverse
    pull = np.bincount(index.ravel() % (size + 1), (slopes * weights).ravel(), size + 1)[:size]
    common, own = np.split(inverse.factor * pull[:, None], [inverse.shared], axis=1)
    reached = np.sum(common.sum(axis=0) ** 2)
    reached += sum(np.sum(np.bincount(inverse.block + 1, column) ** 2) for column in own.T)
    return bool(abs(reached / weights.sum() - 1) < 1e-5)


def _about_means(problem: Problem, values: Array, weights: Array) -> Array:
    """Each value less the mean of its response."""
    which = problem.which
    return np.asarray(
        values - (np.bincount(which, values * weights) / np.bincount(which, weights))[which]
    )


def pseudo_r2(solution: Solution) -> float:
    problem = solution.problem
    weights = problem.measured * (1.0 if problem.weights is None else problem.weights)
    total = _about_means(problem, problem.y, weights) ** 2 @ weights
    return float(1 - solution.residuals**2 @ weights / (total or np.nan))


def measures(solution: Solution) -> dict[str, float]:
    """Of the measured rows. All but the pseudo-R² ignore weights. Bias is observed minus fitted.

    Responses that have their own SDs count alike in the shares, and have no size in common.
    """
    problem, errors, r2 = solution.problem, solution.residuals, pseudo_r2(solution)
    responses, used = problem.responses, problem.measured
    mse, unit = float(np.mean(errors[used] ** 2)), 1.0 if responses.units is None else np.nan
    # With known SDs, the fit's degrees of freedom count the limits too.
    spare = solution.df - int(np.count_nonzero(~used)) * problem.spec.known_sd
    y, fitted, scatter = (
        _about_means(problem, v, 1.0 * used) for v in (problem.y, solution.fitted, errors)
    )
    misfit, of_y, of_fitted, of_bias = np.average(
        np.square([errors, y, fitted, errors - scatter]),
        1,
        responses.balanced(1.0 * used, problem.rows),
    )
    return {
        "bias": float(errors[used].mean()) * unit,
        "mse": mse * unit,
        "rmse": float(np.sqrt(mse)) * unit,
        "mae": float(np.abs(errors[used]).mean()) * unit,
        "pseudo_r2": r2,
        "adjusted_r2": 1
        - (1 - r2) * (int(used.sum()) - len(responses.trees)) / (spare if spare > 0 else np.nan),
        "efficiency": float(1 - misfit / (of_y or np.nan)),
        "concordance": float(1 - misfit / (of_y + of_fitted + of_bias or np.nan)),
    }


def family_measures(solution: Solution) -> dict[str, float]:
    if solution.problem.family is None:
        return {}
    with np.errstate(all="ignore"):
        null = float(solution.objective.flat_value[0])
    dispersion = solution.pearson_dispersion
    return {"deviance": solution.value, "null_deviance": null, "pearson_dispersion": dispersion}


def chi_squared(solution: Solution) -> dict[str, float]:
    """With known SDs: the misfit, and the chance of one so large if all is as assumed."""
    if not solution.problem.spec.known_sd:
        return {}
    return {"chi2": solution.rss, "chi2_p": f_tail(solution.rss / solution.df, solution.df, np.inf)}


def by_range(solution: Solution, ranges: Any, of: str) -> pd.DataFrame:
    """`ranges` is a number of equally filled ranges, or the values at which to cut."""
    observed = checked_choice("of", of, ("observed", "fitted")) == "observed"
    values = solution.problem.y if observed else solution.fitted
    if dimensions(ranges) == 0:
        count = checked_count("ranges", ranges, 1, 1000)
        cuts = np.quantile(values, np.arange(1, count) / count)
    else:
        cuts = pd.to_numeric(pd.Series(list(ranges), dtype=object), errors="coerce").to_numpy(float)
        if np.isnan(cuts).any():
            raise InputError("`ranges` must be a count, or the numbers at which to cut.")
    edges = np.unique([-np.inf, *cuts, np.inf])
    part = np.searchsorted(edges, values) - 1
    n = np.bincount(part, minlength=len(edges) - 1)
    bias, mse = (
        np.bincount(part, solution.residuals**k, len(n)) / np.where(n, n, np.nan) for k in (1, 2)
    )
    index = pd.IntervalIndex.from_breaks(edges, name=of)
    return pd.DataFrame({"n": n, "bias": bias, "mse": mse, "rmse": np.sqrt(mse)}, index)


def _deviance_table(solution: Solution) -> pd.DataFrame:
    null = family_measures(solution)["null_deviance"]
    df = [solution.n - 1 - solution.df, solution.df, solution.n - 1]
    return pd.DataFrame(
        {"df": df, "deviance": [null - solution.value, solution.value, null]}, _TERMS.copy()
    )


def regression_anova(solution: Solution) -> pd.DataFrame:
    """With the user's weights. Only a linear model's sums add up, and only it gets an F.

    As in R, a linear model with no intercept is measured from zero. A family has deviances.
    """
    if solution.problem.family is not None:
        return _deviance_table(solution)
    if solution.errors.row_misfit is not None:
        raise InputError(
            "With limits or errors in x, the sums of squares of y do not describe the fit. Compare "
            "it with a simpler model instead."
        )
    y, linear = solution.problem.y, is_linear_model(solution)
    weights = row_weights(solution.problem)
    centred = not linear or has_intercept(solution)
    centre = np.average(y, weights=weights) if centred else 0.0
    ss = np.square([solution.fitted - centre, solution.residuals, y - centre]) @ weights
    df = np.array([solution.n - centred - solution.df, solution.df, solution.n - centred])
    ms, f = ss / np.where(df > 0, df, np.nan), np.full(3, np.nan)
    adds_up = linear and abs(ss[2] - ss[0] - ss[1]) <= 1e-6 * ss[2]
    with np.errstate(all="ignore"):
        f[0] = ms[0] / solution.dispersion if adds_up else np.nan
    p = [f_tail(value, df[0], solution.test_df) for value in f]
    return pd.DataFrame({"df": df, "ss": ss, "ms": ms, "f": f, "p": p}, _TERMS.copy())


def linear_measures(solution: Solution) -> dict[str, float]:
    if not is_linear_model(solution):
        return {}
    regression, residual, total = (row for _, row in regression_anova(solution).iterrows())
    if np.isnan(regression["f"]):
        return {}
    r2 = 1 - residual["ss"] / total["ss"]
    return {
        "r2": r2,
        "adjusted_r2": 1 - residual["ms"] / total["ms"],
        "multiple_r": np.sqrt(max(r2, 0)),
        "f": regression["f"],
        "p": regression["p"],
    }


def inflation_factors(solution: Solution) -> Array | None:
    """The variance inflation of each slope of a multiple regression."""
    problem = solution.problem
    several = problem.mean.size > 2 and not problem.mean.layout.grouped
    if not (several and is_linear_model(solution) and has_intercept(solution)):
        return None
    weights = row_weights(problem)
    columns = linearised(solution, problem.rows)[1]
    spread = (columns - np.average(columns, axis=1, weights=weights)[:, None]) ** 2 @ weights
    return np.where(np.ptp(columns, axis=1) > 0, spread * solution.inverse.se**2, np.nan)
