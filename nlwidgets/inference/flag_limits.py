"""The flags for an estimate that sits on a limit, or that the data set no limit to."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.covariance import ONE_SET
from nlwidgets.engine.families import BINOMIAL
from nlwidgets.engine.naming import bare
from nlwidgets.engine.solution import RandomEffects, Solution
from nlwidgets.errors import listing
from nlwidgets.formula.evaluate import evaluate_with_slopes
from nlwidgets.formula.features import features
from nlwidgets.formula.text import to_text
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.simpler import simpler_at
from nlwidgets.library.registry import models

#: A random effect's SD, as a share of one unit's own error, below which it is zero.
_VANISHED = 1e-2


def _at_limit(names: tuple[str, ...], finding: str, simpler: str | None, otherwise: str) -> Flag:
    advice = otherwise
    if simpler:
        advice = f"That limit is the model “{models[simpler].title}”: fit `{simpler}` instead."
    return Flag("at_bound", names, f"{finding} {advice}", simpler)


def _is_separated(solution: Solution) -> bool:
    y, fitted = solution.problem.y, solution.fitted
    extreme = (y == 0) | (y == 1)
    matched = np.abs(y - fitted)[extreme].max(initial=0) < 1e-3
    return solution.problem.family is BINOMIAL and bool(matched and extreme.sum() > len(y) / 2)


def unbounded(solution: Solution, sides: Array) -> Iterator[Flag]:
    """`sides` (p, 2) says which coefficients lack a lower and an upper limit."""
    below, above = sides.T
    kinds = {
        "no limit on either side": below & above,
        "no upper limit": above & ~below,
        "no lower limit": below & ~above,
    }
    lacks = [f"{kind} for {listing(named(solution, m))}" for kind, m in kinds.items() if m.any()]
    remedy = (
        "The points miss the part of the curve that would settle it, such as a plateau or a steep "
        "rise. Add data there, fix a parameter at a known value, or choose a simpler model."
    )
    if features(solution.problem.mean.tree).phases:
        remedy = "Record more cycles or fix the period; and if x is far from zero, shift it."
    if _is_separated(solution):
        remedy = (
            "This is complete separation: the successes and the failures do not overlap, so any "
            "steep enough curve fits. Add doses between them, or fix the steepness."
        )
    simpler, covariance = None, solution.covariance
    for at in np.flatnonzero(above)[:10]:
        name = solution.problem.names[at]
        if simpler := simpler_at(solution.problem.curve, bare(name), np.inf):
            remedy = f"With `{name}` infinite this is `{simpler}`, which fits as well: try it."
            if covariance.lost[at] or not covariance.se[at] < 30 * abs(solution.theta[at]):
                yield _at_limit((name,), f"`{name}` runs to infinity.", simpler, "")
            break
    message = f"The data set {' and '.join(lacks)}. {remedy}"
    pairs = tuple((lower, upper) for lower, upper in sides[below | above].tolist())
    yield Flag("unbounded", named(solution, below | above), message, simpler, pairs)


def between_samples(solution: Solution, jumps: Array) -> Iterator[Flag]:
    if names := named(solution, jumps):
        yield Flag(
            "unbounded",
            names,
            f"The curve steps between two samples, and any value of {listing(names)} between them "
            "fits as well. Report the interval, or sample more closely there.",
        )


def at_bounds(solution: Solution) -> Iterator[Flag]:
    problem, limits = solution.problem, solution.problem.mean.limits
    reached: dict[tuple[str, float], list[str]] = {}
    for at in solution.at_bound.nonzero()[0].tolist():
        edge = min(limits.lower[at], limits.upper[at], key=lambda e: abs(e - solution.theta[at]))
        reached.setdefault((bare(problem.names[at]), edge), []).append(problem.names[at])
    for (parameter, edge), names in reached.items():
        yield _at_limit(
            tuple(names),
            f"{listing(names)} ran into the bound of {edge:g}, which gives no standard error; the "
            "other parameters treat it as fixed.",
            simpler_at(problem.curve, parameter, edge),
            "If the bound is right, fix it there; if not, widen the bound or try another model.",
        )


def at_orderings(solution: Solution) -> Iterator[Flag]:
    mean, theta = solution.problem.mean, solution.theta
    for condition in mean.limits.conditions:
        (margin,), slopes, index = mean.with_slopes(
            condition.margin, theta[None], {}, mean.cells[0]
        )
        slopes = slopes[:, 0]
        size = np.sum(np.abs(slopes * np.append(theta, 0)[index]), axis=0)
        tight = margin <= np.minimum(1e-3 * solution.covariance.se_of(slopes, index), 1e-2 * size)
        involved = index[:, tight][slopes[:, tight] != 0]
        if names := named(solution, np.isin(np.arange(mean.size), involved)):
            first, *rest = map(bare, names)
            yield _at_limit(
                names,
                f"{listing(names)} ran into the model's limit {to_text(condition.comparison)}.",
                simpler_at(solution.problem.curve, first, rest[-1]) if rest else None,
                "The data want a shape that this model cannot take: try another.",
            )


def at_range_of_response(solution: Solution) -> Iterator[Flag]:
    """Coefficients that are held only by the curve touching a probability or a mean of zero."""
    problem, form = solution.problem, solution.objective.form
    if problem.family is None:
        return
    edge = problem.family.at_edge(problem.y, solution.fitted)
    if not edge.any():
        return
    stack = solution.objective.stack(solution.point[None], ONE_SET)
    there, everywhere = (form.diagonal(form.gram(part))[0] for part in (stack * edge, stack))
    held = there > 0.999 * everywhere
    if (held & problem.mean.linear).any():
        held &= problem.mean.linear
    if names := named(solution, held & ~solution.at_bound):
        yield _at_limit(
            names,
            f"The curve touches the end of the response's range in {problem.rows.named(edge)}, "
            f"which holds {listing(names)} at a limit.",
            None,
            "Fix it there, or choose a model that has that limit built in.",
        )


def _vanished_effects(solution: Solution, random: RandomEffects) -> Iterator[Flag]:
    problem, mean = solution.problem, solution.problem.mean
    values = mean.values(solution.theta[None])
    _, slopes = evaluate_with_slopes(mean.tree, problem.variables, values, random.names)
    sd = solution.relative_sd(solution.fitted, problem.weights)
    felt = np.linalg.norm(slopes[:, 0] / sd, axis=1) / np.sqrt(len(random.effects))
    sizes = np.linalg.norm(random.factor, axis=1) * felt
    if vanished := [n for n, size in zip(random.names, sizes, strict=True) if size < _VANISHED]:
        yield _at_limit(
            tuple(f"sd[{name}]" for name in vanished),
            f"The variance between units in {listing(vanished)} is estimated as zero.",
            None,
            "The fit is valid, and would be the same without that random effect.",
        )
    elif (np.abs(np.diag(random.factor)) * felt < _VANISHED).any():
        names = tuple(f"sd[{name}]" for name in random.names)
        finding = "The random effects are perfectly correlated."
        yield _at_limit(names, finding, None, "Drop one, or set correlated=False.")


def scatter_at_limits(solution: Solution) -> Iterator[Flag]:
    scatter = solution.problem.scatter
    if not (scatter.names or solution.random):
        return
    reported = dict(zip(scatter.names, scatter.reported(solution.eta), strict=True))
    if reported.get("size") == np.inf:
        advice = 'The counts scatter no more than Poisson counts do: use family="poisson".'
        yield _at_limit(("size",), "The negative binomial's `size` runs to infinity.", None, advice)
    if extreme := tuple(compress(scatter.names, solution.scatter_at_limit)):
        advice = "Simplify the model of the errors, or check the shape of the curve."
        yield _at_limit(extreme, f"{listing(extreme)} ran to the end of its range.", None, advice)
    if solution.random is not None:
        yield from _vanished_effects(solution, solution.random)
