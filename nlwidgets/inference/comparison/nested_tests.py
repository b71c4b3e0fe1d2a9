"""The test of a fit against one that it contains.

Chi-squared suits a likelihood ratio only in large samples, so the ratio of two curves is turned
back into F: with n rows and df of them to spare, q contrasts have the ratio n log(1 + q F/df).
Where the errors' parameters rest on few units, the bias of their estimates is in the ratio too, and
grows with q. F is then Wald's, under REML and with Satterthwaite's df, for the part of the gap
between the two curves that the simpler one cannot close. Two models of the errors are then compared
by their REML likelihoods (Pinheiro and Bates 2000, section 2.4).
"""

import numpy as np

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.inference.bias import recentring
from nlwidgets.inference.comparison.nesting import Nested, matching_rows
from nlwidgets.inference.distributions import f_tail
from nlwidgets.inference.evaluation import linearised, sparse_gradient
from nlwidgets.inference.restricted import Restricted, restricted, restricted_loglik
from nlwidgets.inference.satterthwaite import joint_test
from nlwidgets.thresholds import ROWS_PER_COEFFICIENT

#: The contrasts of two curves take time as the cube of the coefficients: seconds, at this many.
_MOST_COEFFICIENTS = 1_500

Tests = dict[str, float]


def _curve_and_tangents(solution: Solution) -> tuple[Array, Matrix]:
    """At its rows, with no unit's effects."""
    curve, slopes, index = linearised(solution, solution.problem.rows)
    return curve, sparse_gradient(slopes, index, len(solution.theta))


def _wald_f(large: Solution, small: Solution, reml: Restricted, df1: int) -> tuple[float, float]:
    """F and its second df. NaN if the contrasts between the curves cannot be found."""
    from scipy.sparse import csr_array, diags_array

    match = matching_rows(large.problem, small.problem)
    roots = diags_array(reciprocal(large.relative_sd(large.fitted, large.weights)))
    (own, wide), (other, narrow) = _curve_and_tangents(large), _curve_and_tangents(small)
    own = own + wide @ recentring(large)
    wide, narrow = roots @ wide @ csr_array(reml.axes), roots @ narrow[match]
    targets = (wide.T @ narrow).toarray()[:, small.problem.mean.limits.estimated]
    targets *= reciprocal(np.abs(targets).max(axis=0, initial=0))
    targets = np.column_stack([targets, wide.T @ (roots @ (own - other[match]))])
    if not (np.isfinite(targets).all() and len(targets)):
        return np.nan, np.nan
    *moves, gap = np.linalg.lstsq((wide.T @ wide).toarray(), targets)[0].T
    # Along the axes, the contrasts are square to every move that the simpler curve can make.
    forbidden = np.linalg.svd(np.reshape(moves, (-1, len(gap))))[2][-df1:]
    chi_squared, df2 = joint_test(forbidden @ (gap + reml.best.shift), forbidden, reml)
    return chi_squared / df1, df2


def _as_f(ratio: float, df1: int, units: float, df2: float) -> Tests:
    f = df2 / df1 * np.expm1(ratio / units)
    return {"f": f, "df2": df2, "p_f": f_tail(f, df1, df2)}


def _of_curves(large: Solution, small: Solution, ratio: float, df1: int) -> tuple[Tests, str]:
    errors = large.errors
    if reml := restricted(large):
        if large.n_coefficients > _MOST_COEFFICIENTS:
            return {"p_lrt": np.nan}, "too many coefficients"
        f, df2 = _wald_f(large, small, reml, df1) if np.isfinite(ratio) else (np.nan, np.nan)
        return {"df2": df2, "p_lrt": f_tail(f, df1, df2)}, "small sample"
    if errors.scale_is_known:
        return {}, ""
    if errors.is_estimated:
        found = _as_f(ratio, df1, large.problem.measured.sum(), large.df)
        is_exact = errors.sides is not None
        return found if is_exact else {"df2": found["df2"], "p_lrt": found["p_f"]}, ""
    df2 = large.n - large.n_coefficients
    f = np.divide(max(small.value - large.value, 0) / df1, large.dispersion * large.df / df2)
    return {"f": f, "df2": df2, "p_f": f_tail(f, df1, df2)}, ""


def _bartlett_excess(solution: Solution) -> float:
    """What estimating each stratum's SD from few rows adds to the mean ratio (Bartlett 1937)."""
    spread = solution.problem.spread
    has_strata = spread is not None and spread.ratios.any()
    rows = np.bincount(spread.strata.codes) if spread and has_strata else solution.n
    return float(np.sum(solution.n / (3 * rows * (solution.n - solution.n_coefficients))))


def _of_errors(large: Solution, small: Solution, df1: int) -> tuple[Tests, str]:
    if not (restricted(large) or large.n < ROWS_PER_COEFFICIENT * large.n_coefficients):
        return {}, ""
    if large.n_coefficients != small.n_coefficients:
        return {"p_lrt": np.nan}, "two changes"
    gain = restricted_loglik(large) - restricted_loglik(small)
    if not np.isfinite(gain):
        return {}, ""
    expected = df1 + _bartlett_excess(large) - _bartlett_excess(small)
    return {"p_lrt": f_tail(max(2 * gain, 0.0) / expected, df1, np.inf)}, "small sample"


@np.errstate(all="ignore")
def nested_tests(large: Solution, small: Solution, nested: Nested) -> tuple[Tests, str]:
    """Columns of the comparison, and the name of a note on them, which may be empty."""
    df1 = large.n_parameters - small.n_parameters
    ratio = float(np.maximum(2 * (large.loglik - small.loglik), 0.0))
    ratio = ratio if np.isfinite(large.loglik) else np.nan
    own, note = (
        _of_curves(large, small, ratio, df1)
        if nested.same_errors
        else _of_errors(large, small, df1)
    )
    return {"df1": df1, "lrt": ratio, "p_lrt": f_tail(ratio / df1, df1, np.inf)} | own, note
