"""The test of a fit against one that it contains.

Chi-squared suits a likelihood ratio only in large samples. Between m units with df of them to
spare, a test of q contrasts has the ratio m log(1 + q F/df), so the ratio of two curves is turned
back into F. Where the errors' parameters rest on few units, df is Satterthwaite's for the contrasts
that the simpler curve forbids, and m/df is their variance by REML over that by maximum likelihood.
This is exact for a balanced design with a treatment given to whole units. Two models of the errors
are then compared by their REML likelihoods (Pinheiro and Bates 2000, section 2.4).
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.engine.problem.coefficients import full_gradient
from nlwidgets.inference.comparison.nesting import Nested, matching_rows
from nlwidgets.inference.distributions import f_tail
from nlwidgets.inference.evaluation import linearised
from nlwidgets.inference.restricted import Restricted, restricted, restricted_loglik
from nlwidgets.inference.satterthwaite import joint_test
from nlwidgets.thresholds import ROWS_PER_COEFFICIENT

Tests = dict[str, float]


def _tangents(solution: Solution) -> Array:
    """(rows, estimated coefficients), of the curve with no unit's effects."""
    _, slopes, index = linearised(solution, solution.problem.rows)
    estimated = solution.problem.mean.limits.estimated
    return full_gradient(slopes, index, len(solution.theta))[:, estimated]


def _units(large: Solution, small: Solution, reml: Restricted, df1: int) -> tuple[float, float]:
    """The m and df of the contrasts between two curves. NaN if those cannot be found."""
    match = matching_rows(large.problem, small.problem)
    roots = reciprocal(large.relative_sd(large.fitted, large.weights))[:, None]
    estimated = large.problem.mean.limits.estimated
    wide, narrow = _tangents(large) @ reml.axes[estimated] * roots, _tangents(small)[match] * roots
    narrow *= reciprocal(np.linalg.norm(narrow, axis=0))
    if not (np.isfinite(wide).all() and np.isfinite(narrow).all() and wide.size):
        return np.nan, np.nan
    # Along the axes, the contrasts are square to every move that the simpler curve can make.
    forbidden = np.linalg.svd(np.linalg.lstsq(wide, narrow)[0])[0][:, -df1:].T
    sizes = reciprocal(np.linalg.norm(reml.axes, axis=1))
    contrasts = forbidden @ np.linalg.pinv(reml.axes * sizes[:, None]) * sizes
    df2 = joint_test(np.zeros(len(forbidden)), contrasts, reml)[1]
    variance = reml.best.variance * np.diag(forbidden @ reml.best.inverse @ forbidden.T).mean()
    # A likelihood's own sigma has no correction for the coefficients, as the dispersion may have.
    has_own = large.errors.scale_is_known or large.errors.sides is not None
    return df2 * variance / (large.dispersion if has_own else large.value / large.n), df2


def _as_f(ratio: float, df1: int, units: float, df2: float) -> Tests:
    f = df2 / df1 * np.expm1(ratio / units)
    return {"f": f, "df2": df2, "p_f": f_tail(f, df1, df2)}


def _of_curves(large: Solution, small: Solution, ratio: float, df1: int) -> tuple[Tests, str]:
    errors = large.errors
    if reml := restricted(large):
        found = _as_f(ratio, df1, *_units(large, small, reml, df1))
        return {"df2": found["df2"], "p_lrt": found["p_f"]}, "small sample"
    if errors.scale_is_known:
        return {}, ""
    if errors.is_estimated:
        found = _as_f(ratio, df1, large.problem.measured.sum(), large.df)
        is_exact = errors.sides is not None
        return found if is_exact else {"df2": found["df2"], "p_lrt": found["p_f"]}, ""
    df2 = large.n - large.n_coefficients
    f = np.divide(max(small.value - large.value, 0) / df1, large.dispersion * large.df / df2)
    return {"f": f, "df2": df2, "p_f": f_tail(f, df1, df2)}, ""


def _of_errors(large: Solution, small: Solution, df1: int) -> tuple[Tests, str]:
    if not (restricted(large) or large.n < ROWS_PER_COEFFICIENT * large.n_coefficients):
        return {}, ""
    if large.n_coefficients != small.n_coefficients:
        return {"p_lrt": np.nan}, "two changes"
    gain = restricted_loglik(large) - restricted_loglik(small)
    if not np.isfinite(gain):
        return {}, ""
    return {"p_lrt": f_tail(max(2 * gain, 0.0) / df1, df1, np.inf)}, "small sample"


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
