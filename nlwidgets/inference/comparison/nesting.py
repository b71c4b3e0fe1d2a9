"""Whether one fit's model is a special case of another's.

The errors' models are compared by rule. The curves are compared by experiment, which treats fixed
values, groups and typed formulas alike: the larger model must reproduce, to rounding error, a curve
of the smaller one that is near its estimate, at values of x between those of the data.
"""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.constant import Constant
from nlwidgets.engine.error_models.families import NEGATIVE_BINOMIAL, POISSON
from nlwidgets.engine.estimators.pipeline import solve, solve_from
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.evaluation import (
    first_rows,
    groups_of,
    parameters_at,
    row_weights,
    rows_like,
    series_of,
)
from nlwidgets.inference.prediction.transforms import measured_column
from nlwidgets.library.nesting import KINDS, nesting_between
from nlwidgets.spec import CAR1, FitSpec
from nlwidgets.thresholds import COLLINEAR, SAME_CURVE
from nlwidgets.variance import ConstPower, Power


def paired_responses(first: Problem, second: Problem) -> list[str] | None:
    """For each response of `first`, the name of the one in `second` that has the same column."""
    if len(first.parts) == 1 or len(first.parts) != len(second.parts):
        return list(second.parts) if len(first.parts) == len(second.parts) else None
    left, names = {name: part.response for name, (_, part) in second.parts.items()}, []
    for tree in first.responses.trees:
        alike = [name for name, other in left.items() if other.variables & tree.variables]
        if not alike:
            return None
        names.append(max(alike, key=lambda name: left[name] is tree))
        del left[names[-1]]
    return names


def matching_rows(first: Problem, second: Problem) -> Array | None:
    """For each row of `first`, the same observation's row in `second`; None if they differ."""
    if (names := paired_responses(first, second)) is None:
        return None
    match = np.empty(len(first.y), dtype=int)
    for (own, part), name in zip(first.parts.values(), names, strict=True):
        theirs, other = second.parts[name]
        if (within := _matching_values(part, other)) is None:
            return None
        match[own] = theirs[within]
    return match


def _matching_values(first: Problem, second: Problem) -> Array | None:
    a, b = first.rows, second.rows
    column = measured_column(first)
    if len(a) != len(b):
        return None
    shared = [n for n in a.numbers if n in b.numbers and a.origins.get(n) == b.origins.get(n)]
    shared = [name for name in shared if name != WHICH]
    keys = [(a.numbers[n], b.numbers[n]) for n in sorted(shared, key=lambda n: n != column)]
    if not first.response.variables & second.response.variables:
        keys.insert(0, (first.y, second.y))
    match = np.empty(len(a), dtype=int)
    for ties in ([], keys):
        orders = [
            np.lexsort([r.positions, *(k[i] for k in ties[::-1])]) for i, r in enumerate((a, b))
        ]
        match[orders[0]] = orders[1]
        if all(np.allclose(mine, theirs[match], rtol=1e-10, atol=0) for mine, theirs in keys):
            return match
    return None


def _refines(fine: Array, coarse: Array) -> bool:
    return bool((coarse == coarse[first_rows(fine)][fine]).all())


def _variance_nesting(large: Problem, small: Problem, match: Array) -> str | None:
    if small.responses.units is not None and large.responses.units is None:
        return None
    # An SD for each response is no function, and stands beside any that there is.
    wide, narrow = (p.spread if p.spread and p.spread.kinds else None for p in (large, small))
    if wide is not None and wide.function.held:
        # A fixed power contains no other variance, not even a constant one.
        return "interior" if large.spec.variance == small.spec.variance else None
    if wide is None or narrow is None:
        if narrow is not None:
            return None
        return "lost" if wide and isinstance(wide.function, ConstPower) else "interior"
    outer, inner = wide.function, narrow.function
    finer = _refines(wide.strata.codes, narrow.strata.codes[match])
    if not finer or getattr(outer, "of", None) != getattr(inner, "of", None):
        return None
    if isinstance(outer, ConstPower) and isinstance(inner, Power):
        return "boundary"
    # Strata share one sigma, so each kind contains only its own coarser forms.
    return "interior" if type(outer) is type(inner) else None


def _dependence_nesting(large: Problem, small: Problem, match: Array) -> str | None:
    outer, inner, kind = large.errors, small.errors, type(large.spec.correlation)
    if inner.has_independent_rows:
        return "boundary" if outer.effect_names or kind is CAR1 else "interior"
    mine, theirs = large.units.codes, small.units.codes[match]
    is_alike = not outer.has_independent_rows and kind is type(small.spec.correlation)
    if not (is_alike and _refines(mine, theirs) and _refines(theirs, mine)):
        return None
    if outer.correlation is not None:
        return "interior" if large.time == small.time else None
    wide, narrow = set(outer.effect_names), set(inner.effect_names)
    tied = inner.has_correlated_effects and len(narrow) > 1 and not outer.has_correlated_effects
    # An effect on a parameter means the same in both only if one formula extends the other.
    if tied or not (narrow <= wide and set(small.curve.parameters) <= set(large.curve.parameters)):
        return None
    return "interior" if narrow == wide else "boundary"


def _error_nesting(large: Problem, small: Problem, match: Array) -> list[str | None]:
    options = [(p.spec.loss, p.spec.quasi, p.spec.known_sd) for p in (large, small)]
    mine, theirs = row_weights(large), row_weights(small)
    alike = np.allclose(mine, theirs[match], 1e-9, 0) and np.allclose(
        large.y, small.y[match], 1e-9, 0
    )
    if not alike or options[0] != options[1]:
        return [None]
    if large.family is not small.family:
        return [
            "boundary" if (large.family, small.family) == (NEGATIVE_BINOMIAL, POISSON) else None
        ]
    return [_variance_nesting(large, small, match), _dependence_nesting(large, small, match)]


def _nearby(solution: Solution, rng: np.random.Generator) -> Array:
    """Coefficients near the estimates, so that nothing special about those passes for nesting."""
    theta, limits = solution.theta, solution.problem.mean.limits
    size = np.where(theta != 0, 0.05 * np.abs(theta), 0.01)
    se = np.nan_to_num(solution.covariance.se)
    move = np.where(
        solution.problem.mean.linear,
        np.maximum(size, se),
        np.where(se > 0, np.fmin(size, se), size),
    )
    move *= rng.uniform(0.3, 1, len(theta)) * np.where(limits.upper - theta < move, -1, 1)
    for _ in range(10):
        moved = limits.inside(theta + move)
        if np.isfinite(solution.problem.objective.value(moved[None], ONE_SET)[0]):
            return moved
        move *= -0.5
    return theta


def _imitation(large: Solution, small: Solution, match: Array) -> tuple[Problem, Array] | None:
    """The larger model with a curve of the smaller one for its data, and a likely start."""
    outer, inner, rng = large.problem, small.problem, np.random.default_rng(0)
    theirs = groups_of(inner).codes[match]
    firsts = np.sort(first_rows(series_of(outer).codes * (theirs.max() + 1) + theirs))
    picks = np.repeat(firsts, max(3 * len(outer.mean.names), 60 // len(firsts)))
    # Each new point lies between two rows, which is the same point whatever a date's origin.
    ends, share = rng.integers(large.n, size=(2, len(picks))), rng.random(len(picks))

    # Controls that lack a parameter have no curve, so they stay where they are.
    for one, own in ((outer, picks), (inner, match[picks])):
        stays = one.mean.layout.lacks(one.mean.names, one.mean.on_rows(own).codes, len(picks))
        ends[:, stays] = picks[stays]

    def between(problem: Problem, rows: Array) -> dict[str, Array]:
        return {
            name: x[rows[0]] + share * (x[rows[1]] - x[rows[0]]) * (len(np.unique(x[:1000])) > 2)
            for name, x in problem.variables.items()
        }

    rows = rows_like(inner.rows, match[picks], between(inner, match[ends]))
    values = parameters_at(small, rows, _nearby(small, rng)[None])
    y = inner.mean.function.values(
        {**inner.inputs_at(rows), "": np.zeros((1, len(picks)))}, values
    )[0]
    if not np.isfinite(y).all():
        return None
    weights = outer.responses.balanced(None, outer.rows.like(picks, {}))
    problem = replace(
        outer,
        spec=FitSpec(outer.spec.formula),
        rows=rows_like(outer.rows, picks, between(outer, ends)),
        y=y,
        weights=weights,
        mean=outer.mean.on_rows(picks),
        start=np.full(outer.mean.size, np.nan),
        errors=Constant(),
    )
    known = parameters_at(large, problem.rows, large.theta[None]) | dict(inner.fixed) | values
    by_row = np.array([np.broadcast_to(known[name], (1, len(y)))[0] for name in outer.mean.names])
    return problem, outer.mean.limits.inside(
        outer.mean.layout.fitted_to(by_row.T, problem.mean.codes)
    )


def _size(problem: Problem) -> float:
    roots = 1.0 if problem.weights is None else np.sqrt(problem.weights)
    return float(np.linalg.norm(problem.y * roots))


def _regularity(found: Solution) -> str:
    if found.inverse.lost.any() and not found.n_redundant:
        return "lost"
    mean, objective = found.problem.mean, found.objective
    norms = objective.form.norms(objective.gram(found.theta[None], ONE_SET))[0]
    if not mean.is_linear and np.max(found.inverse.se * norms) ** 2 > COLLINEAR:
        return "limit"
    near = np.minimum(found.theta - mean.limits.lower, mean.limits.upper - found.theta)
    touching = near * norms <= 1e-6 * _size(found.problem)
    return "boundary" if (touching & ~mean.limits.held).any() else "interior"


def _by_catalogue(large: Problem, small: Problem) -> str | None:
    """For whole library models that the user has restricted in no way."""
    if not (large.curve.model and small.curve.model) or large.spec.by != small.spec.by:
        return None
    held = [n for p in (large, small) for n, value in p.spec.fixed.items() if value is not None]
    same_x = large.curve.parts[0].argument is small.curve.parts[0].argument
    if held or large.spec.bounds or not same_x or not isinstance(large.spec.by, str | None):
        return None
    nesting = nesting_between(large.curve.model, small.curve.model, list(large.spec.fixed))
    return None if nesting is None or small.spec.fixed else nesting.kind


def _curve_nesting(large: Solution, small: Solution, match: Array) -> str | None:
    if kind := _by_catalogue(large.problem, small.problem):
        return kind
    if large.n_coefficients < small.n_coefficients:
        return None
    if (imitation := _imitation(large, small, match)) is None:
        return None
    problem, start = imitation
    precision = max(one.problem.mean.function.precision for one in (large, small))
    enough = (max(SAME_CURVE, 10 * precision) * _size(problem)) ** 2
    for theta in (start, large.theta):
        found = solve_from(problem, theta[None])
        if found is not None and found.value <= enough:
            return _regularity(found)
    # A larger model that fits the data worse cannot contain the smaller, or has not found its best.
    if large.loglik < small.loglik - 1e-6 or problem.mean.is_linear:
        return None
    try:
        found = solve(problem, lambda _: True)
    except InputError:
        return None
    return _regularity(found) if found.value <= enough else None


@dataclass(frozen=True)
class Nested:
    #: One of `library.nesting.KINDS`.
    kind: str
    #: Whether only the curves differ.
    same_errors: bool


def nesting(large: Solution, small: Solution) -> Nested | None:
    match = matching_rows(large.problem, small.problem)
    if match is None or large.n_parameters <= small.n_parameters:
        return None
    kinds = _error_nesting(large.problem, small.problem, match)
    if None in kinds:
        return None
    with np.errstate(all="ignore"):
        if (kind := _curve_nesting(large, small, match)) is None:
            return None
    others = [s.n_parameters - s.n_coefficients for s in (large, small)]
    return Nested(max([kind, *filter(None, kinds)], key=KINDS.index), others[0] == others[1])
