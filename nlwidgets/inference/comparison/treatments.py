"""Wald tests and contrasts between groups, on unweighted means over the other factors.

For k contrasts C of means m with covariance V, F = (Cm)' inv(CVC') (Cm) / k. The means are the
marginal ones of Searle, Speed and Milliken (1980).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, checked_choice, listing
from nlwidgets.formula.tree import Node, param
from nlwidgets.inference.diagnostics.goodness import is_linear_model
from nlwidgets.inference.distributions import Reference, f_tail
from nlwidgets.inference.multiplicity import holm, letters, tukey_critical, tukey_p
from nlwidgets.inference.prediction.derived import expression_at, parse_quantity
from nlwidgets.inference.satterthwaite import joint_test
from nlwidgets.inference.trust import Trust, involves

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
MOST_MEANS = 5_000
MOST_PAIRS = 20_000
_MOST_CELLS = 1_000_000


def factors_of(problem: Problem, tree: Node) -> tuple[str, ...]:
    terms = [term for term in problem.mean.layout.terms if term.parameter in tree.params]
    return tuple(dict.fromkeys(name for term in terms for name in term.factors))


def _levels_with(problem: Problem, tree: Node) -> dict[str, Array]:
    """For each factor of a quantity, the codes of the levels that have it: no EC50 for controls."""
    layout = problem.mean.layout
    kept = {name: np.ones(len(layout.levels[name]), bool) for name in factors_of(problem, tree)}
    for term in layout.terms:
        if term.idle is not None and term.parameter in tree.params:
            for axis, name in enumerate(term.factors):
                kept[name] &= ~np.moveaxis(term.idle, axis, 0).reshape(len(kept[name]), -1).all(1)
    if not all(mask.any() for mask in kept.values()):
        raise InputError("No group has all the parameters that this needs.")
    return {name: np.flatnonzero(mask) for name, mask in kept.items()}


@dataclass(frozen=True, eq=False)
class _Means:
    """A quantity at each combination of some factors, the last changing fastest."""

    value: Array
    covariance: Array
    #: Where a flag leaves no standard error.
    blind: Array
    #: (means, coefficients), sparse.
    gradient: Matrix

    @property
    def se(self) -> Array:
        return np.where(self.blind, np.nan, np.sqrt(np.maximum(np.diag(self.covariance), 0)))


def _marginal(trust: Trust, tree: Node, factors: Sequence[str]) -> _Means:
    from scipy.sparse import csr_array

    solution, problem = trust.solution, trust.solution.problem
    every = list(dict.fromkeys([*factors, *factors_of(problem, tree)]))
    levels = _levels_with(problem, tree)
    shape = [len(levels[name]) for name in every]
    count, cells = math.prod(shape[: len(factors)]), math.prod(shape)
    if count > MOST_MEANS or cells > _MOST_CELLS:
        raise InputError(
            f"At most {MOST_MEANS:,} groups can be compared, averaged over {_MOST_CELLS:,} cells; "
            f"`{'*'.join(every)}` has {cells:,}."
        )
    places = zip(every, np.unravel_index(np.arange(cells), shape), strict=True)
    codes = {name: levels[name][at] for name, at in places}
    quantities = expression_at(problem, tree, codes, cells)
    (value, slopes), index = quantities.at(solution.theta), quantities.index
    value[problem.mean.layout.lacks(tree.params, codes, cells)] = np.nan
    mean, present = np.arange(cells) // (cells // count), index >= 0
    entries = (
        slopes[present] * count / cells,
        (np.broadcast_to(mean, index.shape)[present], index[present]),
    )
    gradient, whole = csr_array(entries, shape=(count, len(solution.theta))), solution.covariance
    common = gradient @ whole.factor[:, : whole.shared]
    own = gradient @ whole.spread_out()[:, whole.shared :]
    covariance = common @ common.T + (own @ own.T).toarray()
    doubtful = involves(trust.no_se & ~solution.redundant, index) | ~trust.estimable(slopes, index)
    blind = (doubtful | ~np.isfinite(value)).reshape(count, -1).any(axis=1) | trust.is_void
    return _Means(value.reshape(count, -1).mean(axis=1), covariance, np.asarray(blind), gradient)


def _wald(trust: Trust, means: _Means, shape: list[int]) -> tuple[float, int, float]:
    """Chi-squared and both df of its F, for the highest interaction among the axes of `shape`."""
    from scipy.linalg import cho_factor, cho_solve, pinvh

    value = (means.value + means.gradient @ trust.recentring).reshape(shape)
    covariance = means.covariance.reshape(shape * 2)
    for axis in range(len(shape)):
        value = np.diff(value, axis=axis)
        covariance = np.diff(np.diff(covariance, axis=axis), axis=axis + len(shape))
    df, value, solution = value.size, value.ravel(), trust.solution
    if means.blind.any() or not df:
        return np.nan, df, solution.test_df
    if (reml := trust.restricted) is not None:
        rows = means.gradient.toarray().reshape(*shape, -1)
        for axis in range(len(shape)):
            rows = np.diff(rows, axis=axis)
        chi_squared, df2 = joint_test(value, rows.reshape(df, -1) @ reml.axes, reml)
        return chi_squared, df, df2
    try:
        weighted, rank = cho_solve(cho_factor(covariance.reshape(df, df)), value), df
    except np.linalg.LinAlgError:
        inverse, rank = pinvh(covariance.reshape(df, df), return_rank=True)
        weighted = inverse @ value
    student = trust.coefficient_reference(np.zeros(1, dtype=int))
    chi_squared = float(value @ weighted / student.scale**2) if rank else np.nan
    df2 = float(student.df)
    if doubt := solution.errors.scale_doubt(solution) * (1 - 1 / df):
        df2 = 2 / (2 / df2 + doubt)
    return chi_squared, rank or df, df2


def _tests_of(trust: Trust, name: str) -> Iterator[tuple[str, float, int, float]]:
    problem = trust.solution.problem
    levels, design = _levels_with(problem, param(name)), problem.designs.get(name, ())
    subsets = [s for term in design for k in range(len(term)) for s in combinations(term, k + 1)]
    for factors in sorted({frozenset(s): s for s in subsets}.values(), key=len):
        shape = [len(levels[factor]) for factor in factors]
        yield "*".join(factors), *_wald(trust, _marginal(trust, param(name), factors), shape)
    if len(design) == 1 and len(design[0]) > 1:
        means = _marginal(trust, param(name), design[0])
        yield "all groups", *_wald(trust, means, [len(means.value)])


def anova(trust: Trust) -> pd.DataFrame:
    """Each factor and interaction of each parameter, adjusted for all else (type III)."""
    solution, rows = trust.solution, {}
    # Only in a linear model is a Wald statistic also an extra sum of squares.
    scale = solution.dispersion if is_linear_model(solution) else np.nan
    for name in solution.problem.mean.names:
        for term, chi_squared, df, df2 in _tests_of(trust, name):
            f = chi_squared / max(df, 1)
            p = f_tail(f, df, df2)
            rows[f"{name}: {term}"] = df, chi_squared * scale, f * scale, f, df2, p
    rss = solution.rss if is_linear_model(solution) else np.nan
    rows["Residual"] = solution.df, rss, rss / solution.df, np.nan, np.nan, np.nan
    table = pd.DataFrame(
        rows.values(), pd.Index(rows, name="term"), ["df", "ss", "ms", "f", "df2", "p"]
    )
    table = table if trust.is_corrected else table.drop(columns="df2")
    return table if is_linear_model(solution) else table.drop(columns=["ss", "ms"])


def group_labels(problem: Problem, tree: Node, factors: Sequence[str]) -> list[str]:
    """Of the combinations of these factors in which a quantity is compared."""
    names, kept = problem.mean.layout.levels, _levels_with(problem, tree)
    each = ([names[factor][code] for code in kept[factor]] for factor in factors)
    return [",".join(cell) for cell in product(*each)]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The levels of `factors`, compared within each level of `within`."""

    trust: Trust
    tree: Node
    factors: tuple[str, ...]
    within: tuple[str, ...]
    level: float

    @classmethod
    def of(
        cls, trust: Trust, quantity: Any, factor: Any, within: Any, level: float
    ) -> "Comparison":
        problem = trust.solution.problem
        tree = parse_quantity(problem, quantity)
        if not (own := factors_of(problem, tree)):
            raise InputError(
                f"`{quantity}` is the same for all rows, so there is nothing to compare. Let it "
                "differ between groups with `by=`."
            )
        factors, slices = (
            () if text is None else parse_crossing(text, problem.table) for text in (factor, within)
        )
        if strange := [name for name in (*factors, *slices) if name not in own]:
            raise InputError(f"`{quantity}` varies by {listing(own)}, not by {listing(strange)}.")
        factors = factors or tuple(name for name in own if name not in slices)
        if not factors or set(factors) & set(slices):
            raise InputError("`within` must name another factor than the one that is compared.")
        return cls(trust, tree, factors, slices, level)

    def _labels(self, factors: tuple[str, ...]) -> list[str]:
        return group_labels(self.trust.solution.problem, self.tree, factors)

    @cached_property
    def _levels(self) -> list[str]:
        return self._labels(self.factors)

    @cached_property
    def _means(self) -> _Means:
        return _marginal(self.trust, self.tree, (*self.within, *self.factors))

    def _index(self, inner: pd.Index) -> pd.Index:
        outer = pd.Index(self._labels(self.within), name="*".join(self.within))
        return pd.MultiIndex.from_product([outer, inner]) if self.within else inner

    @property
    def _n_pairs(self) -> int:
        return len(self._means.value) * (len(self._levels) - 1) // 2

    def _pairs(self, reference: Any) -> tuple[Array, Array]:
        """(slices, pairs): the positions of the two means."""
        k = len(self._levels)
        if k < 2:
            raise InputError(f"`{'*'.join(self.factors)}` has one level: nothing to compare.")
        if reference is not None:
            control = self._levels.index(checked_choice("reference", str(reference), self._levels))
            first, second = np.delete(np.arange(k), control), np.full(k - 1, control)
        elif self._n_pairs > MOST_PAIRS:
            raise InputError(
                f"That is {self._n_pairs:,} pairs, and the most is {MOST_PAIRS:,}. Compare each "
                "group with one `reference=`, or use `means`."
            )
        else:
            first, second = np.triu_indices(k, 1)
        offsets = np.arange(0, len(self._means.value), k)[:, None]
        return offsets + first, offsets + second

    def _differences(
        self, first: Array, second: Array, ratio: bool
    ) -> tuple[Array, Array, Reference]:
        """A ratio is a difference of logarithms."""
        means = self._means
        a, b, covariance = means.value[first], means.value[second], means.covariance
        u, v = (1 / a, 1 / b) if ratio else (1.0, 1.0)
        variance = u * u * covariance[first, first] + v * v * covariance[second, second]
        variance -= 2 * u * v * covariance[first, second]
        se = np.where(means.blind[first] | means.blind[second], np.nan, np.sqrt(variance))

        def gradient() -> Matrix:
            rows = (means.gradient / means.value[:, None]).tocsr() if ratio else means.gradient
            return rows[first.ravel()] - rows[second.ravel()]

        return np.log(a / b) if ratio else a - b, se, self.trust.reference(gradient, se.ravel())

    def _adjusted(self, t: Array, student: Reference, adjust: str) -> tuple[Array, Array]:
        """The P values, and the critical values of limits that hold together."""
        p, count, level = student.p(t.ravel()).reshape(t.shape), t.shape[1], self.level
        if adjust == "tukey" and count > 1:
            # The studentised range is slow, so pairs with all but the same df are done together.
            each, critical = np.broadcast_to(np.round(student.df, 1), t.size), np.empty(t.size)
            scaled, k = (t.ravel() + student.offset) / student.scale, len(self._levels)
            for df in np.unique(each):
                p.ravel()[each == df] = tukey_p(scaled[each == df], k, df)
                critical[each == df] = tukey_critical(level, k, df)
            return p, critical * student.scale
        if adjust != "none" and count > 1:
            p = np.array([holm(row) for row in p]) if adjust == "holm" else np.minimum(p * count, 1)
            level = 1 - (1 - level) / count
        return p, student.critical(level)

    def _letters(self, p: Array) -> Array:
        """From the P of all pairs. Groups that could not be tested get none."""
        k, found = len(self._levels), []
        each = zip(
            p, self._means.value.reshape(-1, k), self._means.blind.reshape(-1, k), strict=True
        )
        for own, value, blind in each:
            differ = np.zeros((k, k), dtype=bool)
            differ[np.triu_indices(k, 1)] = own < 1 - self.level
            names = np.full(k, "", dtype=object)
            seen = np.flatnonzero(~blind)
            names[seen] = letters((differ | differ.T)[np.ix_(seen, seen)], np.argsort(-value[seen]))
            found.append(names)
        return np.concatenate(found)

    def contrasts(self, ratio: bool, reference: Any, adjust: str | None) -> pd.DataFrame:
        default = "tukey" if reference is None else "holm"
        adjust = checked_choice("adjust", default if adjust is None else adjust, ADJUSTMENTS)
        (first, second), value = self._pairs(reference), self._means.value
        if ratio and (np.sign(value[first]) * np.sign(value[second]) <= 0).any():
            raise InputError("A ratio needs estimates of one sign, and none zero. Use differences.")
        with np.errstate(all="ignore"):
            estimate, se, student = self._differences(first, second, ratio)
            p, critical = self._adjusted(t := estimate / se, student, adjust)
            lower, upper = student.around(estimate.ravel(), se.ravel(), critical).T
            if ratio:
                estimate, lower, upper = map(np.exp, (estimate, lower, upper))
        columns = {"estimate": estimate, "se": se * estimate if ratio else se, "statistic": t}
        columns |= {"p_unadjusted": student.p(t.ravel()), "p": p}
        if self.trust.restricted:
            columns["df"] = np.asarray(student.df)
        columns |= {"lower": lower, "upper": upper}
        if reference is None:
            names = self._letters(p)
            columns["letters"] = names[first] + " | " + names[second]
        sign, pairs = "/" if ratio else "-", zip(first[0], second[0], strict=True)
        labels = pd.Index(
            [f"{self._levels[i]} {sign} {self._levels[j]}" for i, j in pairs], name="contrast"
        )
        table = pd.DataFrame(
            {n: values.ravel() for n, values in columns.items()}, self._index(labels)
        )
        table.attrs = {"method": "wald", "level": self.level, "adjust": adjust}
        return table

    def means(self, adjust: str) -> pd.DataFrame:
        adjust, means = checked_choice("adjust", adjust, ADJUSTMENTS), self._means
        student = self.trust.reference(means.gradient.copy, means.se)
        lower, upper = student.limits(means.value, means.se, self.level).T
        columns = {"estimate": means.value, "se": means.se, "lower": lower, "upper": upper}
        if 0 < self._n_pairs <= MOST_PAIRS:
            with np.errstate(all="ignore"):
                estimate, se, student = self._differences(*self._pairs(None), ratio=False)
                columns["letters"] = self._letters(
                    self._adjusted(estimate / se, student, adjust)[0]
                )
        table = pd.DataFrame(
            columns, self._index(pd.Index(self._levels, name="*".join(self.factors)))
        )
        table.attrs = {"method": "wald", "level": self.level, "adjust": adjust}
        return table
