"""Tests and intervals that allow for the errors' parameters being estimates.

An estimate's variance v is taken at their REML values, and has 2 v**2 / Var(v) degrees of freedom
(Satterthwaite 1946). Twice the variance that they pass on to the estimate itself is added to it
(Kackar and Harville 1984; Prasad and Rao 1990). Both come from the REML likelihood's curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.estimators.solution import Solution, critical_value
from nlwidgets.inference.distributions import Reference
from nlwidgets.inference.evaluation import sparse_gradient
from nlwidgets.inference.restricted import Restricted, Trial, restricted

#: With more contrasts, the traces of a joint test are taken along this many random directions.
_MOST_PROBES = 64
#: Of contrasts. For more, a pivoted Cholesky factor saves seconds.
_MOST_FOR_EIGENVECTORS = 500


@dataclass(frozen=True)
class Beside:
    """What a prediction has beside the coefficients."""

    #: (k, q): its slopes for the effects of its unit; a new unit, unless `units` says which.
    effects: Array
    units: Array | None
    #: For a new observation: from a fit to its SD over sigma.
    scatter: Callable[[Solution], Array] | None


def _moments(trial: Trial, rows: Matrix, beside: Beside | None) -> tuple[Array, Array]:
    """Each estimate's move, and its variance."""
    move, more = np.zeros((2, rows.shape[0]))
    if beside is not None and trial.units is not None:
        loaded = beside.effects @ trial.factor
        more = np.vecdot(loaded, loaded)
        if beside.units is not None:
            solved, inverse = trial.units.solved[:, :, 0], trial.units.inverse[:, :, 0]
            carried = np.einsum("kq,qjk->kj", loaded, solved[..., beside.units])
            rows, move = rows - carried[:, :-1], carried[:, -1]
            more = np.einsum("kq,qrk,kr->k", loaded, inverse[..., beside.units], loaded)
    if beside is not None and beside.scatter is not None:
        more = more + beside.scatter(trial.fit) ** 2
    own = ((rows @ trial.root) ** 2).sum(axis=1)
    return move + rows @ trial.shift, trial.variance * (own + more)


def _inflated(variance: Array, passed_on: Array) -> Array:
    """Kackar and Harville's share u is of first order, and too small for SDs from a few rows each.

    It is compounded as exp(u) would be, up to its square.
    """
    return np.asarray(variance + 2 * passed_on * (1 + passed_on / variance))


def _doubt_of_sigma(reml: Restricted) -> float:
    """The relative variance of its square, unless it is known or is one of the errors' own."""
    fit = reml.best.fit
    is_apart = not fit.errors.scale_is_known and fit.errors.sides is None
    return 2 / (fit.n - reml.axes.shape[1]) if is_apart else 0.0


def _variance_and_df(
    reml: Restricted, rows: Matrix, beside: Beside | None = None
) -> tuple[Array, Array, Array]:
    """For slopes along the axes: the whole variance, its df, and what the errors pass on to it."""
    variance = _moments(reml.best, rows, beside)[1]
    passed_on, doubt = np.zeros(len(variance)), np.full(len(variance), _doubt_of_sigma(reml))
    for ahead, behind, apart in reml.pairs:
        moved, grown = np.subtract(_moments(ahead, rows, beside), _moments(behind, rows, beside))
        passed_on += (moved / apart) ** 2
        doubt += np.nan_to_num(grown / apart / variance) ** 2
    return _inflated(variance, passed_on), np.clip(2 / doubt, 1, 1e6), passed_on


@np.errstate(all="ignore")
def reference(
    solution: Solution, gradient: Callable[[], Matrix], se: Array, beside: Beside | None = None
) -> Reference:
    """For k estimates with these standard errors and this gradient (k, p)."""
    if (reml := restricted(solution)) is None:
        return Reference(*solution.errors.student(solution, solution.test_df))
    from scipy.sparse import diags_array

    # In standard errors, for that of a in a*exp(r*year) may be too small to square.
    size = np.where((se > 0) & (beside is None), se, 1.0)
    rows = diags_array(1 / size) @ gradient() @ reml.axes
    variance, df, passed_on = _variance_and_df(reml, rows, beside)
    scales = np.sqrt(variance / ((se / size) ** 2 + [0 * passed_on, passed_on]))
    return Reference(df, *np.where(np.isfinite(scales) & (scales > 0), scales, 1.0))


def coefficient_reference(solution: Solution, which: Array) -> Reference:
    gradient = partial(sparse_gradient, np.ones((1, len(which))), which[None], len(solution.theta))
    return reference(solution, gradient, solution.covariance.se[which])


def critical_tau(solution: Solution, student: Reference, level: float) -> Array:
    """Where a profile ends, for estimates whose Wald statistics follow `student`.

    A profile that estimates the errors again already allows for some of that doubt. A variance that
    rests on m units, with df of them to spare, has a likelihood ratio of m log(1 + t**2 / df).
    """
    if not solution.errors.is_reestimated_in_profiles:
        return student.critical(level)
    df, t = student.df, critical_value(level, student.df)
    if restricted(solution) is None:
        return t
    scale = student.profile_scale / solution.errors.student(solution, solution.test_df)[1]
    ratio_by_row = scale**2 * df / solution.df * np.log1p(t * t / df)
    return np.asarray(np.sqrt(solution.df * np.expm1(np.minimum(ratio_by_row, 100))))


def coefficient_tau(solution: Solution, which: Array, level: float) -> Array:
    return critical_tau(solution, coefficient_reference(solution, which), level) + 0 * which


def _matched_f(q: int, a1: float, a2: float) -> tuple[float, float]:
    """The scale and second df of the F with the moments of Wald's (Kenward and Roger 1997, 4).

    With M the relative error of the contrasts' covariance, `a1` is the mean of tr(M)**2, and `a2`
    that of tr(M M). One contrast, or one source of variance, gives Satterthwaite's df unscaled.
    """
    plain = 1.0, float(np.clip(2 * q / max(a2, 1e-300), 1, 1e6))
    if a1 >= q * a2 * (1 - 1e-6) or not 1e-6 < a2 / q < 0.9:
        return plain
    b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
    c1, c2, c3 = np.array([g, q - g, q + 2 - g]) * b / (3 * q + 2 * (1 - g))
    # Over the square of its mean, the variance of F is 2/q times this. It may have none.
    spread = ((1 - a2 / q) / (1 - c2)) ** 2 * (1 + c1) / (1 - c3)
    df2 = 4 + (q + 2) / (spread - 1)
    return (float((1 - a2 / q) * df2 / (df2 - 2)), float(df2)) if df2 > 2 else plain


def _whitening(covariance: Array) -> Array:
    """Columns that turn contrasts into independent ones, each with a variance of 1."""
    from scipy.linalg.lapack import dpstrf, dtrtri

    if len(covariance) <= _MOST_FOR_EIGENVECTORS:
        sizes, ways = np.linalg.eigh(covariance)
        kept = sizes > 1e-12 * sizes.max()
        return np.asarray(ways[:, kept] / np.sqrt(sizes[kept]))
    upper, order, rank, _ = dpstrf(covariance, tol=1e-12 * covariance.diagonal().max())
    ways = np.zeros((len(covariance), rank))
    ways[order[:rank] - 1] = np.triu(dtrtri(upper[:rank, :rank])[0])
    return ways


@np.errstate(all="ignore")
def joint_test(value: Array, rows: Array, reml: Restricted) -> tuple[float, float]:
    """Chi-squared for several contrasts, given along the axes, and the second df of its F."""
    loaded = rows @ reml.best.root
    ways = _whitening(reml.best.variance * (loaded @ loaded.T))
    q = ways.shape[1]
    probes = np.eye(q)
    if q > _MOST_PROBES:
        probes = np.random.default_rng(0).choice([-1, 1], (q, _MOST_PROBES)) / np.sqrt(_MOST_PROBES)
    probed, passed_on = rows.T @ (ways @ probes), np.zeros(q)
    a1, a2 = q * q * _doubt_of_sigma(reml), q * _doubt_of_sigma(reml)
    for ahead, behind, apart in reml.pairs:
        more, less = (t.variance * (t.root @ (t.root.T @ probed)) for t in (ahead, behind))
        grown = ways.T @ (rows @ (more - less)) / apart
        a1, a2 = a1 + np.sum(grown * probes) ** 2, a2 + np.sum(grown**2)
        passed_on += ((rows @ (ahead.shift - behind.shift)) @ ways / apart) ** 2
    scale, df2 = _matched_f(q, a1, a2)
    return scale * float(np.sum((value @ ways) ** 2 / _inflated(np.ones(q), passed_on))), df2
