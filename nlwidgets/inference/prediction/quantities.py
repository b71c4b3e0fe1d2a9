"""Functions g of the parameters, one value per group, with intervals by any method.

The standard error is the delta method's, sqrt(g' V g) for the gradient of g and the covariance V
(Seber and Wild 1989, chapter 5).
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.coefficients import full_gradient
from nlwidgets.engine.problem.idle import beyond_curve
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.evaluation import first_rows, group_factors, groups_of, sparse_gradient
from nlwidgets.inference.intervals.constrained import quantity_limits
from nlwidgets.inference.intervals.independent_groups import GroupSolution, limits_by_group
from nlwidgets.inference.intervals.limits import wants_plain_wald
from nlwidgets.inference.intervals.percentile import percentiles, spread_of
from nlwidgets.inference.intervals.profile import is_exact_line
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.trust import Trust, involves
from nlwidgets.progress import track
from nlwidgets.thresholds import ABSURD_SE, LEVEL

#: A quantity's profile is solved densely.
MOST_COEFFICIENTS_PROFILED = 400
_VALUES_AT_ONCE = 4_000

#: From each leaf's values (k,) and which quantity each is for: the values, and slopes (leaves, k).
Function = Callable[[dict[str, Array], Array], tuple[Array, Array]]
#: From a fit or one group of it, its quantities, the positions of some and a level: their limits.
Profiler = Callable[[Solution, "Quantities", Array, float], Array]


@dataclass(frozen=True, eq=False)
class Quantities:
    """Each leaf is a parameter or a coefficient, and is the sum of its terms."""

    function: Function
    leaves: tuple[str, ...]
    #: For each term, its leaf; and its coefficient in each quantity (terms, count).
    owners: list[int]
    index: Array

    @classmethod
    def of(
        cls,
        problem: Problem,
        function: Function,
        leaves: Sequence[str],
        codes: Mapping[str, Array],
        count: int,
    ) -> "Quantities":
        layout = problem.mean.layout
        terms: list[tuple[str, Array | int]]
        terms = [(t.parameter, t.at(codes)) for t in layout.terms if t.parameter in leaves]
        terms += [(n, layout.names.index(n)) for n in leaves if n not in layout.parameters]
        index = np.array([np.broadcast_to(at, count) for _, at in terms], dtype=int)
        owners = [list(leaves).index(name) for name, _ in terms]
        return cls(function, tuple(leaves), owners, index.reshape(len(terms), count))

    @property
    def count(self) -> int:
        return int(self.index.shape[1])

    def values(self, theta: Array, members: Array, which: Array) -> dict[str, Array]:
        """The leaves of quantity `which[i]` under the coefficients `theta[members[i]]`."""
        index, values = self.index[:, which], np.zeros((len(self.leaves), len(which)))
        np.add.at(values, self.owners, np.where(index < 0, 0.0, theta[members, index]))
        return dict(zip(self.leaves, values, strict=True))

    def sparse(self, theta: Array, members: Array, which: Array) -> tuple[Array, Array]:
        """The values, and the slope for each term."""
        with np.errstate(all="ignore"):
            parts = [
                self.function(self.values(theta, members[part], which[part]), which[part])
                for at in range(0, len(which), _VALUES_AT_ONCE)
                for part in [slice(at, at + _VALUES_AT_ONCE)]
            ]
        slopes = np.hstack([slopes for _, slopes in parts])[self.owners]
        return np.concatenate([value for value, _ in parts]), slopes

    def at(self, theta: Array) -> tuple[Array, Array]:
        every = np.arange(self.count)
        return self.sparse(theta[None], every * 0, every)

    def spread_out(self, slopes: Array, which: Array, size: int) -> Array:
        """Slopes by term, as whole gradients (k, size)."""
        return full_gradient(slopes, self.index[:, which], size)

    def over(self, theta: Array) -> Array:
        """(replicates, count)."""
        every = np.arange(len(theta))
        if not len(theta):
            return np.empty((0, self.count))
        each = track(range(self.count), "Summarising replicates")
        return np.array([self.sparse(theta, every, every * 0 + at)[0] for at in each]).T


def group_rows(problem: Problem, needed: Container[str]) -> tuple[Array, pd.Index]:
    """A row to stand for each group that has the `needed` parameters, and the groups' labels."""
    groups, mean = groups_of(problem), problem.mean
    rows = first_rows(groups.codes)
    kept = ~mean.layout.lacks(needed, mean.on_rows(rows).codes, len(rows))
    if not kept.any():
        raise InputError("No group has all the parameters that this needs.")
    return rows[kept], pd.Index(groups.levels, name="*".join(group_factors(problem)))[kept]


def rows_with_curves(solution: Solution, curve: Slice) -> tuple[Array, pd.Index]:
    """As `group_rows`, for the groups that have a curve along this slice."""
    problem, (rows, labels) = solution.problem, group_rows(solution.problem, ())
    kept = np.ones(len(rows), dtype=bool)
    for end in curve.ends(None):
        there = curve.rows_at(rows, np.full(len(rows), end))
        kept &= ~beyond_curve(problem, solution.theta, there)
    if not kept.any():
        raise InputError("No group has all the parameters that the curve needs there.")
    return rows[kept], labels[kept]


def profile_quantities(
    solution: Solution, quantities: Quantities, chosen: Array, level: float
) -> Array:
    def dense(theta: Array, asked: Array) -> tuple[Array, Array]:
        value, slopes = quantities.sparse(theta, np.arange(len(theta)), chosen[asked])
        return value, quantities.spread_out(slopes, chosen[asked], len(solution.theta))

    return quantity_limits(solution, dense, len(chosen), level)


def _profiled(
    solution: Solution, quantities: Quantities, profiler: Profiler, chosen: Array, level: float
) -> Array:
    def in_lots(part: Solution, own: Quantities, asked: Array) -> Array:
        size = max(1, 500_000 // max(part.n, len(part.theta) ** 2))
        lots = track(range(0, len(asked), size), "Profiling")
        found = (profiler(part, own, asked[at : at + size], level) for at in lots)
        return np.vstack([np.empty((0, 2)), *found])

    def within(group: GroupSolution, asked: Array) -> Array:
        index = np.searchsorted(group.coefficients, quantities.index)
        return in_lots(group, replace(quantities, index=index), chosen[asked])

    if (found := limits_by_group(solution, quantities.index[:, chosen], within)) is not None:
        return found
    if len(solution.theta) > MOST_COEFFICIENTS_PROFILED:
        raise InputError(
            f"A derived quantity can be profiled with up to {MOST_COEFFICIENTS_PROFILED} linked "
            f'coefficients, and this fit has {len(solution.theta):,}. Use method="wald".'
        )
    return in_lots(solution, quantities, chosen)


def estimates(
    trust: Trust,
    quantities: Quantities,
    level: float,
    method: str,
    *,
    drawn: Array | None = None,
    profiler: Profiler = profile_quantities,
    more_variance: Array | float = 0.0,
) -> dict[str, Array]:
    """The columns estimate, se, lower and upper. The bootstrap needs the values that were `drawn`
    (replicates, count). Any other method but Wald's is left to the `profiler`."""
    solution, index = trust.solution, quantities.index
    value, slopes = quantities.at(solution.theta)
    sound = np.isfinite(value) & ~involves(trust.uninterpretable, index) & (not trust.is_void)
    loose = sound & involves(trust.unbounded[:, 0] | trust.unbounded[:, 1], index)
    estimable = trust.estimable(slopes, index)
    sound &= estimable | loose
    own_se = trust.se(slopes, index)
    se = np.sqrt(own_se**2 + more_variance)
    on_bound = (se == 0) & involves(solution.at_bound, index)
    se = np.where(sound & estimable & ~on_bound, se, np.nan)
    reference = trust.reference(
        partial(sparse_gradient, slopes, index, len(solution.theta)), own_se
    )
    with np.errstate(all="ignore"):
        reference = replace(reference, offset=np.nan_to_num(reference.offset * own_se / se))
    limits = reference.limits(value, se, level)
    first_order = se
    if method == "bootstrap":
        assert drawn is not None
        limits = percentiles(drawn, level)
        se = np.where(sound & estimable, spread_of(drawn, level), np.nan)
    elif method != "wald" and not (is_exact_line(solution) and np.isnan(se).all()):
        limits[sound] = _profiled(solution, quantities, profiler, np.flatnonzero(sound), level)
        limits = reference.moved(limits, value, se)
    shaky = involves(trust.no_se, index)
    loose &= shaky | (not wants_plain_wald(solution, method))
    if loose.any():
        # Only its own profile can say whether a function of unbounded coefficients has limits.
        if method not in ("wald", "bootstrap"):
            endless = np.isinf(limits[loose])
        elif not solution.errors.is_reweighted or len(solution.theta) > MOST_COEFFICIENTS_PROFILED:
            endless = np.tile(~(first_order < np.abs(value) / 4)[loose, None], 2)
        else:
            endless = np.isinf(
                _profiled(solution, quantities, profiler, np.flatnonzero(loose), LEVEL)
            )
        # The SD of replicates that have no limit is only a matter of where the solver stopped.
        void = shaky[loose] | (method == "bootstrap")
        se[np.flatnonzero(loose)[endless.any(axis=1) & void]] = np.nan
        if method == "wald":
            limits[np.isnan(se)] = np.nan
        limits[loose] = np.where(endless, SIDES * np.inf, limits[loose])
    se[shaky & (se > ABSURD_SE * np.maximum(np.abs(value), 1))] = np.nan
    # With no slope to follow, a profile stays where it began, which is not an interval.
    stalled = np.isnan(se) & np.isclose(limits[:, 0], limits[:, 1], rtol=1e-9, atol=0)
    limits[~sound | stalled] = np.nan
    return {"estimate": value, "se": se, "lower": limits[:, 0], "upper": limits[:, 1]}
