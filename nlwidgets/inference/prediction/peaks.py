"""The peaks of a fitted sum, and its terms at any rows.

Standard errors are the delta method's, through whatever the peak's parameters are tied to.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError
from nlwidgets.formula.algebra import div, mul
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.tree import (
    ONE,
    ZERO,
    Node,
    apply,
    leaf_names,
    num,
    substitute,
    var,
    with_values,
)
from nlwidgets.inference.evaluation import (
    axis_of,
    group_factors,
    new_table,
    parameters_at,
    rows_like,
    unit_codes,
    users_order,
)
from nlwidgets.inference.prediction.quantities import Quantities, group_rows
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.trust import Trust, involves
from nlwidgets.library.peak_sums import Peak, Sum, as_sum, has_peaks
from nlwidgets.library.peaks import MEASURES

#: The comment on a formula in which peaks were sought, and none found.
NO_PEAKS = "# no peaks"
COLUMNS = [*MEASURES, *(f"{name}_se" for name in MEASURES)]


def _sum_of(problem: Problem) -> tuple[Sum, str]:
    curve = problem.curve
    if len(curve.responses) > 1 or curve.externals:
        raise InputError("Peaks and components are those of one response, given by a formula.")
    if not curve.variables:
        return as_sum(curve, ""), ""
    sums = ((as_sum(curve, x), x) for x in (axis_of(problem, None), *curve.variables))
    return max(sums, key=lambda found: len(found[0].peaks))


def _held(problem: Problem, tree: Node, columns: Mapping[str, float]) -> Node:
    fixed = {n: value for n, value in problem.fixed.items() if n not in problem.mean.names}
    return substitute(with_values(tree, fixed), {var(n): num(v) for n, v in columns.items()})


def _scaling(peak: Peak, x: str) -> list[Node]:
    """The factors on the `MEASURES`, and what is then taken from the centre.

    A peak in a + b*x is measured along x, and any other along its own argument, such as log(x).
    """
    (rate,) = gradient(peak.part.argument, (var(x),))
    if x in rate.variables:
        return [ONE, peak.factor, ONE, peak.factor, ZERO]
    shift, size = substitute(peak.part.argument, {var(x): ZERO}), div(ONE, apply("abs", rate))
    return [div(ONE, rate), peak.factor, size, mul(peak.factor, size), div(shift, rate)]


def _quantities(
    problem: Problem, peak: Peak, x: str, held: Mapping[str, float], rows: Array
) -> Quantities:
    """The `MEASURES` for each of the groups that these rows stand for, measure by measure."""
    names = peak.shape.names
    trees = [_held(problem, one, held) for one in (*peak.values.values(), *_scaling(peak, x))]
    if any(tree.variables for tree in trees):
        raise InputError(f"A peak whose parameters change with `{x}` has no one width or area.")
    leaves = leaf_names(trees, "param") or problem.mean.names[:1]

    def function(values: dict[str, Array], which: Array) -> tuple[Array, Array]:
        every, kind = np.arange(len(which)), which // len(rows)
        inner = [evaluate_with_slopes(one, {"": 0.0 * every}, values, leaves) for one in trees]
        given, by_leaf = (np.array(part) for part in zip(*inner, strict=True))
        plain, slopes = peak.shape.measured(dict(zip(peak.values, given, strict=False)))
        plain, slopes = plain[kind, every], slopes[kind, :, every]
        scale, scale_slopes = given[len(names) + kind, every], by_leaf[len(names) + kind, :, every]
        slopes = scale * np.einsum("kn,nlk->lk", slopes, by_leaf[: len(names)])
        slopes += plain * scale_slopes.T - (kind == 0) * by_leaf[-1]
        return scale * plain - (kind == 0) * given[-1], slopes

    codes = {name: np.tile(own[rows], len(MEASURES)) for name, own in problem.mean.codes.items()}
    return Quantities.of(problem, function, leaves, codes, len(MEASURES) * len(rows))


def _numbers(solution: Solution, found: Sum, x: str) -> Array:
    """Each peak's number, from 1 up along x. It is the same in all groups."""
    problem, rows = solution.problem, group_rows(solution.problem, ())[0]
    held = {name: float(np.median(own)) for name, own in problem.variables.items()}
    del held[x]
    each = (_quantities(problem, peak, x, held, rows).at(solution.theta)[0] for peak in found.peaks)
    return np.argsort(np.argsort([np.median(values[: len(rows)]) for values in each])) + 1


def _with_errors(trust: Trust, quantities: Quantities) -> Array:
    """(`COLUMNS`, groups). An error is NaN where a flag makes it meaningless."""
    value, slopes = quantities.at(trust.solution.theta)
    index, se = quantities.index, trust.se(slopes, quantities.index)
    sizes = np.abs(value).reshape(len(MEASURES), -1)
    sizes[0] = sizes[2]
    # A peak can be sharply known while one parameter is not, as with a Pearson VII's exponent.
    loose = involves(trust.no_se | trust.unbounded.any(axis=1), index) & ~(se < sizes.ravel() / 4)
    void = loose | involves(trust.uninterpretable, index) | ~trust.estimable(slopes, index)
    void |= (se == 0) & involves(trust.solution.at_bound, index)
    se = np.where(void | trust.is_void | ~np.isfinite(value), np.nan, se)
    return np.concatenate([value, se]).reshape(len(COLUMNS), -1)


def measured(trust: Trust, at: Any = None) -> pd.DataFrame:
    """As `peaks`, with the place of each in the formula as a column `term`."""
    problem = trust.solution.problem
    found, x = _sum_of(problem)
    if not found.peaks:
        if has_peaks(problem.curve):
            raise InputError(
                "The formula's peaks are not terms of a sum, so they have no height or area of "
                "their own."
            )
        if not (problem.mean.is_linear or NO_PEAKS in problem.spec.formula):
            raise InputError(
                "The formula calls no peak of the library, such as `gaussian(x)` or `voigt(x)`. "
                "For the top of any other curve, use `features`."
            )
        return pd.DataFrame(
            columns=["term", *COLUMNS], index=pd.RangeIndex(0, name="peak"), dtype=float
        )
    needed = {x}.union(*(peak.tree.variables for peak in found.peaks))
    spare = {name: 0.0 for name in problem.curve.variables if name not in needed}
    spare = {name: problem.table.column(name).dropna().iloc[0] for name in spare}
    held = Slice.of(problem, x, spare | dict(at) if isinstance(at, Mapping) else at or spare).held
    all_rows, labels = group_rows(problem, ())
    rows = [group_rows(problem, peak.tree.params)[0] for peak in found.peaks]
    each = zip(found.peaks, rows, strict=True)
    values = np.hstack([_with_errors(trust, _quantities(problem, p, x, held, r)) for p, r in each])
    terms = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    groups, centers = pd.Index(all_rows).get_indexer(np.concatenate(rows)), values[0]
    is_one_curve = len(all_rows) == 1 and not held
    numbers = (
        centers.argsort().argsort() + 1 if is_one_curve else _numbers(trust.solution, found, x)
    )
    index = pd.MultiIndex.from_arrays([labels[groups], pd.Index(numbers[terms], name="peak")])
    whole = pd.DataFrame(values.T, index, COLUMNS).assign(term=terms)
    whole = whole.iloc[np.lexsort((centers, groups))]
    return whole if group_factors(problem) else whole.droplevel(0)


def peaks(trust: Trust, at: Any = None) -> pd.DataFrame:
    return measured(trust, at)[COLUMNS]


def components(solution: Solution, new: Any) -> pd.DataFrame:
    """Peaks by their numbers, and then the other terms. They add up to the prediction."""
    problem = solution.problem
    table = problem.table if new is None else new_table(new, problem.curve.variables)
    per_unit = bool(problem.errors.effect_names) and all(n in table for n in problem.unit_factors)
    if new is None:
        rows = rows_like(problem.rows, users_order(problem), {})
    else:
        factors = [*group_factors(problem), *problem.unit_factors * per_unit]
        rows = problem.new_rows(table, problem.curve.variables, factors)
    effects = solution.effects.values[None, unit_codes(problem, rows)] if per_unit else None
    return pd.DataFrame(terms_at(solution, rows, effects), rows.labels)


def terms_at(solution: Solution, rows: Rows, effects: Array | None) -> dict[str, Array]:
    problem = solution.problem
    found, x = _sum_of(problem)
    values = parameters_at(solution, rows, solution.theta[None], effects)
    numbers = _numbers(solution, found, x) if found.peaks else np.zeros(0)
    terms = [(f"peak_{numbers[at]}", found.peaks[at].tree) for at in np.argsort(numbers)]
    inputs, columns = {**problem.inputs_at(rows), "": np.zeros((1, len(rows)))}, {}
    uses, seen = Counter(name for name, _ in (*terms, *found.others)), Counter[str]()
    for name, tree in (*terms, *found.others):
        seen[name] += 1
        label = f"{name}_{seen[name]}" if uses[name] > 1 else name
        columns[label] = evaluate(_held(problem, tree, {}), inputs, values)[0]
    return columns
