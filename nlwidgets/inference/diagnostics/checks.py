"""One test of each assumption, with what to say if it holds and what to do if it does not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL, POISSON
from nlwidgets.engine.estimators.mixed.effects_posterior import drawn_effects
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.inference.diagnostics.serial_correlation import Series
from nlwidgets.inference.diagnostics.shape import added_shapes_test
from nlwidgets.inference.distributions import f_tail
from nlwidgets.inference.evaluation import groups_of, row_weights
from nlwidgets.inference.flags.no_response import misfit_to_levels
from nlwidgets.inference.residuals import Residuals
from nlwidgets.thresholds import (
    FEWEST_PAIRS,
    INFLUENTIAL,
    LEVERAGE_MULTIPLE,
    LEVERAGE_RANGE,
    MANY_ROWS,
    REDUNDANT_TREND,
    ROBUST_CLIP,
    ROBUST_OUTLIER,
    SMALL_COUNT,
    SMALL_COUNT_SHARE,
)

_MOST_FOR_SHAPIRO = 5_000
_OTHER_MODEL = "Try a model of another shape, or let a parameter differ between groups."


@dataclass(frozen=True)
class Check:
    """`fine` is the verdict if it passes, or why it could not be tested if `p` is NaN."""

    name: str
    test: str
    fine: str
    statistic: float = np.nan
    p: float = np.nan
    trouble: str = ""
    df1: float = np.nan
    df2: float = np.nan
    #: For a rule of thumb, which has no P: whether it is broken.
    notable: bool | None = None
    #: The one that was checked, where there are several.
    response: str = ""


def tamed(residuals: Residuals, values: Array) -> Array:
    """A robust fit expects outliers, so they must not decide its other checks."""
    if residuals.solution.robustness_weights is None:
        return values
    reach = ROBUST_CLIP * np.nanmedian(np.abs(values)) / 0.6745
    return np.clip(values, -reach, reach)


def in_series(residuals: Residuals, series: Series) -> Array:
    """A robust fit's residuals are made those of least squares, whose correlations are known."""
    values = tamed(residuals, residuals.solution.whitened_residuals)
    return values if series.residuals is residuals else series.residuals.basis.unexplained(values)


def _is_binary(residuals: Residuals) -> bool:
    """A yes or no has the variance that its mean gives it, so there is none to check."""
    problem = residuals.solution.problem
    return problem.family is BINOMIAL and bool(np.all(problem.weights == 1))


def _has_variance_function(residuals: Residuals) -> bool:
    spread = residuals.solution.problem.spread
    return spread is not None and bool(spread.kinds)


def _against_other_shapes(residuals: Residuals, place: Array) -> Check:
    solution = residuals.solution
    check = Check("lack_of_fit", "F against other shapes", "Needs more rows, and a predictor.")
    if not solution.problem.variables or not np.isfinite(solution.inverse.factor).all():
        return check
    f, df1, df2 = added_shapes_test(residuals, tamed(residuals, solution.whitened_residuals), place)
    if np.isnan(f):
        return check
    fine = "No freer curve fits better than chance would allow."
    trouble = f"The points depart from the curve in a pattern. {_OTHER_MODEL}"
    return Check(check.name, check.test, fine, f, f_tail(f, df1, df2), trouble, df1, df2)


def lack_of_fit(residuals: Residuals) -> Check:
    solution, problem = residuals.solution, residuals.solution.problem
    check = Check("lack_of_fit", "F against replicates", "Needs replicates at the same x.")
    place = groups_of(problem).codes
    for values in problem.variables.values():
        codes, distinct = pd.factorize(values)
        place = pd.factorize(place * len(distinct) + codes)[0]
    df2 = solution.n - (place.max() + 1)
    has_pure_error = problem.errors.has_independent_rows and solution.robustness_weights is None
    if not has_pure_error or problem.errors.row_misfit or (problem.spread and df2 < 1):
        return _against_other_shapes(residuals, place)
    if df2 < 1:
        return check
    if (df1 := solution.df - df2) < 0.5:
        return replace(check, fine="The model has a coefficient for every set of replicates.")
    pure = float(misfit_to_levels(solution.objective, place).sum())
    if problem.family is not None and problem.family.discrete:
        rarer = solution.fitted
        rarer = np.minimum(rarer, 1 - rarer) if problem.family is BINOMIAL else rarer
        if (
            np.mean(np.bincount(place, rarer * row_weights(problem)) < SMALL_COUNT)
            > SMALL_COUNT_SHARE
        ):
            return replace(check, fine="The expected counts are too small for this test.")
    # Replicates that scatter more than is assumed must set the scale themselves.
    if solution.errors.scale_is_known and (
        _is_binary(residuals) or f_tail(pure / df2, df2, np.inf) > 0.05
    ):
        check, scale, df2 = replace(check, test="chi-squared/df against replicates"), 1.0, np.inf
    elif (scale := pure / df2) <= 1e-20 * solution.value:
        return replace(check, fine="The replicates are identical: are some rows there twice?")
    f = max(solution.value - pure, 0) / df1 / scale
    fine = "The curve is as near to the replicates' means as their scatter allows."
    trouble = f"The curve misses the replicates' means by more than their scatter. {_OTHER_MODEL}"
    return Check(check.name, check.test, fine, f, f_tail(f, df1, df2), trouble, df1, df2)


def independence(
    residuals: Residuals, series: Series | None, by_unit: Series | None
) -> Iterator[Check]:
    """Runs are counted along x, as they test the shape; correlation is sought `by_unit`."""
    from scipy.special import ndtr

    solution, problem = residuals.solution, residuals.solution.problem
    runs = Check("runs", "runs of one sign", "Needs more distinct values of x.")
    lagged = Check("autocorrelation", "correlation at lag 1", runs.fine)
    if (
        series is None
        or by_unit is None
        or len(series.pairs(1)[0]) < FEWEST_PAIRS
        or residuals.df < 3
    ):
        yield from (runs, lagged)
        return
    values = in_series(residuals, series) * residuals.informative
    has_quantiles = problem.family and not problem.spec.quasi
    count, expected, z = series.runs(residuals.quantile if has_quantiles else values)
    yield replace(
        runs,
        statistic=count,
        p=float(ndtr(z)),
        fine=f"The residuals change sign along `{problem.time}` about as often as chance would.",
        trouble=f"The residuals stay on one side of the curve for long stretches ({count:,} runs, "
        f"where {expected:,.0f} are expected). {_OTHER_MODEL}",
    )
    found, usual, _ = by_unit.autocorrelation(values, 1)
    z, remedy = by_unit.lag_one_z(values), "Check the curve's shape"
    subject = "Neighbouring residuals" + f" within each `{by_unit.unit}`" * bool(by_unit.unit)
    if problem.errors.has_independent_rows and not problem.family:
        unit = repr(by_unit.unit) if by_unit.unit else "..."
        remedy += (
            f"; for repeated measures, add `correlation=nl.AR1(within={unit})` or random effects"
        )
    elif solution.effects.names:
        remedy += ", or give another parameter a random effect"
    elif problem.correlation:
        remedy += ", or try another correlation structure"
    # Which way the standard errors are wrong depends on the parameter and on the units.
    cause = (
        ""
        if z > 0 or by_unit.unit or problem.unit_factors
        else " Are the rows of several units mixed?"
    )
    yield replace(
        lagged,
        statistic=found,
        p=float(2 * ndtr(-abs(z))),
        fine=f"{subject} are about as correlated as fitting makes them ({usual:.2f}).",
        trouble=f"{subject} {'are alike' if z > 0 else 'alternate'} (correlation {found:.2f}, "
        f"where {usual:.2f} is expected), so the standard errors cannot be trusted.{cause} "
        f"{remedy}.",
    )


def constant_variance(residuals: Residuals) -> Check:
    """Glejser's test. On squares, the few largest residuals would drown the trend."""
    solution, problem, used = residuals.solution, residuals.solution.problem, residuals.informative
    check = Check("constant_variance", "Glejser F", "Needs more rows, and a predictor.")
    if not problem.variables or residuals.df < 4 or used.sum() < 6:
        return check
    if _is_binary(residuals):
        return replace(check, fine="Needs more than one trial in a row.")
    sizes = np.abs(tamed(residuals, residuals.normal[used]))
    if problem.spec.loss == "absolute":
        # Its curve passes through points of high leverage, which would seem to scatter least.
        plain = residuals.basis.unexplained(tamed(residuals, solution.whitened_residuals))
        sizes = np.abs(plain[used]) / np.sqrt(1 - residuals.leverage[used])
    along = [solution.fitted[used]]
    if problem.time:
        time = problem.rows.numbers[problem.time][used]
        _, place, ties = np.unique(time, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - (ties - 1) / 2)[place]
        along += [] if abs(np.corrcoef(ranks, along[0])[0, 1]) > REDUNDANT_TREND else [ranks]
    design = np.array([(v - v.mean()) / (np.std(v) or 1) for v in along]).T
    sizes -= sizes.mean()
    slopes, _, df1, _ = np.linalg.lstsq(design, sizes, rcond=1e-7)
    explained, df2 = np.sum((design @ slopes) ** 2), len(sizes) - df1 - 1
    f = float(explained / df1 / ((sizes @ sizes - explained) / df2))
    trends = sizes @ design
    by_x = abs(trends[-1]) > 1.5 * abs(trends[0])
    remedy = "Add `variance=nl.Power()`, or take logs of both sides."
    if problem.family is not None:
        remedy = "Try another family."
    elif problem.spec.loss != "squares" or problem.spec.known_sd:
        remedy = "Change the weights to follow it, or transform the response."
    elif _has_variance_function(residuals):
        remedy = "Try another variance function, or give it strata with `by=`."
    elif by_x:
        remedy = f"Add `variance=nl.Exponential(of={problem.time!r})`."
    elif solution.fitted.min() <= 0:
        remedy = "Add `variance=nl.ConstPower()`, which allows a fitted value of zero."
    modelled = problem.family or _has_variance_function(residuals) or problem.weight_source
    fine = f"The scatter is {'as modelled' if modelled else 'about the same'} along the curve."
    trouble = (
        f"The scatter {'grows' if trends[-1 if by_x else 0] > 0 else 'shrinks'} with "
        f"{f'`{problem.time}`' if by_x else 'the fitted value'}"
        f"{' more than is modelled' if modelled else ''}. {remedy}"
    )
    return Check(check.name, check.test, fine, f, f_tail(f, df1, df2), trouble, df1, df2)


def equal_variance(residuals: Residuals, factors: tuple[str, ...]) -> Iterator[Check]:
    """Brown and Forsythe's test between the groups, or between the responses."""
    problem, used = residuals.solution.problem, residuals.informative
    if not factors:
        return
    check = Check("equal_variance", "Brown-Forsythe F", "Needs more rows in each group.")
    values, group = (
        pd.Series(tamed(residuals, residuals.normal[used])),
        groups_of(problem, factors).codes[used],
    )
    sizes = np.bincount(group)
    df1 = int(np.count_nonzero(sizes)) - 1
    df2 = len(group) - df1 - 1
    if df1 < 1 or df2 < 3 * (df1 + 1) or residuals.df <= 2 * (df1 + 1):
        yield check
        return
    distance = (values - values.groupby(group).transform("median")).abs()
    means = distance.groupby(group).transform("mean")
    f = float(
        ((means - distance.mean()) ** 2).sum() / df1 / (((distance - means) ** 2).sum() / df2)
    )
    # A group's own curve ties its residuals together, so their mean size varies more. With two
    # groups the test's own caution makes up for that.
    leverage = residuals.leverage[used].mean()
    f /= 1 + float(leverage / (1 - leverage)) * (1 - 1 / df1)
    remedy = f"Add `variance=nl.PerGroup({'*'.join(factors)!r})`."
    if factors == (RESPONSE,):
        remedy = "Give each its own SD, by leaving out `variance=nl.Constant()`."
    elif _has_variance_function(residuals):
        remedy = "Give the variance function strata with `by=`."
    elif problem.family or problem.spec.loss != "squares" or problem.spec.known_sd:
        remedy = "Fit them apart, with `nl.fit_each`."
    noun = "responses" if factors == (RESPONSE,) else "groups"
    fine, trouble = f"The {noun} scatter alike.", f"The {noun} differ in their scatter. {remedy}"
    yield Check(check.name, check.test, fine, f, f_tail(f, df1, df2), trouble, df1, df2)


def dispersion(residuals: Residuals) -> Iterator[Check]:
    """Pearson's statistic, where the scale is taken as known."""
    solution, problem = residuals.solution, residuals.solution.problem
    if not solution.errors.scale_is_known or problem.errors.names:
        return
    check = Check("dispersion", "Pearson chi-squared/df", "Needs more than one trial in a row.")
    if _is_binary(residuals):
        yield check
        return
    # Small counts have heavy tails, which make the statistic vary more than chi-squared does.
    mu, kurtosis = solution.fitted[residuals.informative], np.zeros(1)
    if problem.family is POISSON:
        kurtosis = 1 / np.maximum(mu, 0.05)
    elif problem.family is BINOMIAL and problem.weights is not None:
        trials = problem.weights[residuals.informative]
        kurtosis = 1 / np.maximum(trials * mu * (1 - mu), 0.05) - 6 / trials
    ratio = solution.pearson_dispersion if problem.family else solution.rss / solution.df
    p = f_tail(ratio, solution.df / max(1 + float(np.mean(kurtosis)) / 2, 0.5), np.inf)
    source, remedy = "the family allows", "Use `quasi=True`"
    if problem.family is None:
        source, remedy = "the SDs say", "Leave out `known_sd`"
    elif problem.family is POISSON:
        remedy += ' or `family="negative_binomial"`'
    trouble = (
        f"The variance is {ratio:.3g} times what {source} (overdispersion), so the standard errors "
        f"are too small. {remedy}."
    )
    fine = f"The scatter is no more than {source}."
    yield Check(check.name, check.test, fine, ratio, p, trouble, solution.df)


def _normality_test(values: Array) -> tuple[str, float, float]:
    from scipy import stats

    if len(values) < 4 or not np.ptp(values) > 0:
        return "Shapiro-Wilk W", np.nan, np.nan
    values = (values - values.mean()) / np.ptp(values)
    is_small = len(values) <= _MOST_FOR_SHAPIRO
    statistic, p = (stats.shapiro if is_small else stats.normaltest)(values)
    return "Shapiro-Wilk W" if is_small else "D'Agostino K-squared", float(statistic), float(p)


def _is_skewed_by_fitting(residuals: Residuals) -> bool:
    """Fitting takes away some of a family's skew, which its quantile residuals then show reversed.

    That is about twice the leverage times the CV, and must stay within the skew's standard error.
    """
    solution = residuals.solution
    sd = solution.relative_sd(solution.fitted, solution.weights) * solution.sigma
    skew = 2 * np.mean(residuals.leverage * np.fmin(sd / solution.fitted, 1))
    return bool(skew > np.sqrt(6 / solution.n))


def normality(residuals: Residuals) -> Iterator[Check]:
    solution, problem = residuals.solution, residuals.solution.problem
    if problem.spec.loss != "squares" or problem.spec.quasi:
        yield Check("normality", "Shapiro-Wilk W", "This fit assumes no distribution.")
        return
    if problem.family and _is_skewed_by_fitting(residuals):
        yield Check("normality", "Shapiro-Wilk W", "Needs more rows for each coefficient.")
        return
    values = residuals.quantile if problem.family else solution.whitened_residuals
    room = 1 - residuals.leverage[residuals.informative]
    # With many small groups, unequal leverage alone would give the residuals heavy tails.
    is_uneven = len(room) >= MANY_ROWS and 3 * np.var(room / room.mean()) > np.sqrt(2 / len(room))
    if is_uneven or residuals.within_strata is not None:
        values = residuals.normal
    test, statistic, p = _normality_test(values[residuals.informative])
    fine, trouble = (
        "The residuals could well be normal.",
        (
            "The residuals are not normal. Mend any other failure first; then try a transformed "
            'response, a family, `loss="huber"` or bootstrap intervals.'
        ),
    )
    if problem.family is not None:
        fine = "The quantile residuals suit the family."
        trouble = "The quantile residuals do not suit the family. Try another."
    yield Check("normality", test, fine, statistic, p if residuals.df > 2 else np.nan, trouble)


def normal_effects(residuals: Residuals) -> Iterator[Check]:
    solution = residuals.solution
    if solution.effects.names:
        tests = [_normality_test(effects) for effects in drawn_effects(solution)]
        worst = int(np.argmin(np.nan_to_num([p for *_, p in tests], nan=2)))
        (test, statistic, p), name = tests[worst], solution.effects.names[worst]
        trouble = f"The units' effects on `{name}` are not normal. Is a group missing from `by`?"
        fine = "The units' effects could well be normal."
        yield Check("random_effects", test, fine, statistic, min(p * len(tests), 1), trouble)


def outlier_p(residuals: Residuals) -> tuple[Array, Array]:
    """Each row's size, and its P after Bonferroni's adjustment."""
    from scipy.special import ndtr, stdtr

    solution = residuals.solution
    size = np.abs(residuals.normal if solution.problem.family else residuals.studentised)
    size = residuals.nearest_allowed(size)
    p, count = np.where(np.isnan(size), np.nan, 1.0), residuals.informative.sum()
    # Smaller ones cannot be significant, but the largest is always given its P.
    large = size >= np.fmin(2, np.max(np.nan_to_num(size)))
    exact = solution.errors.scale_is_known or solution.problem.family
    tail = ndtr(-size[large]) if exact else stdtr(residuals.sigma_df - 1, -size[large])
    p[large] = np.minimum(2 * count * tail, 1)
    return size, p


def unusual_rows(residuals: Residuals, level: float) -> Iterator[Check]:
    solution, rows = residuals.solution, residuals.solution.problem.rows
    size, p = outlier_p(residuals)
    check = Check("outliers", "largest studentised residual", "No point stands out from the rest.")
    check = replace(check, statistic=float(np.max(np.nan_to_num(size))))
    if solution.robustness_weights is not None:
        far = size > ROBUST_OUTLIER
        trouble = f"The fit gives little weight to {rows.named(far)}. Check the records."
        yield replace(check, trouble=trouble, notable=bool(far.any()))
    else:
        trouble = (
            f"The curve misses {rows.named(p < level)} by too much for chance. Check the records, "
            'or compare with `loss="bisquare"`.'
        )
        yield replace(check, p=float(np.fmin.reduce(p)), trouble=trouble)
    cook, leverage = np.nan_to_num(residuals.cooks_distance), residuals.leverage
    influential = cook > INFLUENTIAL
    trouble = (
        f"The estimates lean on {rows.named(influential)}. See how they change with `exclude=`."
    )
    fine = "No single point moves the estimates far."
    test = "largest Cook's distance"
    yield Check(
        "influence", test, fine, cook.max(), trouble=trouble, notable=bool(influential.any())
    )
    alone = leverage > np.clip(LEVERAGE_MULTIPLE * leverage.mean(), *LEVERAGE_RANGE)
    trouble = f"Part of the curve rests on {rows.named(alone)} alone. Add data near there."
    fine = "No part of the curve rests on one point."
    test = "largest leverage"
    yield Check("leverage", test, fine, leverage.max(), trouble=trouble, notable=bool(alone.any()))
