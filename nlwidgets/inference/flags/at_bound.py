"""The flags for an estimate that sits on a bound, on a condition, or at the end of its range."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from nlwidgets.engine.error_models.unit_effects import UnitEffects
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import listing
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.text import to_text
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.residuals import Residuals
from nlwidgets.library.registry import models
from nlwidgets.library.simpler import simpler_at
from nlwidgets.thresholds import BOUND_GAP, COLLAPSED_SCALE, EDGE_SHARE, VANISHED_EFFECT


def at_limit(names: tuple[str, ...], finding: str, simpler: str | None, otherwise: str) -> Flag:
    advice = otherwise
    if simpler:
        advice = f"That limit is the model “{models[simpler].title}”: fit `{simpler}` instead."
    return Flag("at_bound", names, f"{finding} {advice}", simpler)


def _is_limit_of_model(problem: Problem, parameter: str, edge: float) -> bool:
    """Such a limit holds whatever bounds the user gives."""
    known = {**problem.fixed, parameter: edge}
    margins = (one.margin for one in problem.curve.conditions if parameter in one.margin.params)
    return any(
        abs(evaluate(margin, {}, known)) <= 1e-12 * abs(edge)
        for margin in margins
        if margin.params <= known.keys()
    )


def at_bounds(solution: Solution) -> Iterator[Flag]:
    problem = solution.problem
    reached: dict[tuple[str, float], list[str]] = {}
    for at in solution.at_bound.nonzero()[0].tolist():
        coefficient = problem.coefficients[at]
        edge = coefficient.nearest_bound(solution.theta[at])
        reached.setdefault((coefficient.parameter, edge), []).append(coefficient.label)
    for (parameter, edge), names in reached.items():
        advice = "If the bound is right, fix it there; if not, widen it or try another model."
        if _is_limit_of_model(problem, parameter, edge):
            advice = "The model itself allows nothing beyond that, so another may suit the data."
        yield at_limit(
            tuple(names),
            f"{listing(names)} ran into the bound of {edge:g}, which gives no standard error; the "
            "other parameters treat it as fixed.",
            simpler_at(problem.curve, parameter, edge),
            advice,
        )


def at_orderings(solution: Solution) -> Iterator[Flag]:
    mean, theta = solution.problem.mean, solution.theta
    for condition in mean.limits.conditions:
        (margin,), slopes, index = mean.with_slopes(
            condition.margin, theta[None], {}, mean.cells[0]
        )
        slopes = slopes[:, 0]
        size = np.sum(np.abs(slopes * np.append(theta, 0)[index]), axis=0)
        tight = margin <= np.minimum(
            BOUND_GAP * solution.covariance.se_of(slopes, index), 1e-2 * size
        )
        involved = index[:, tight][slopes[:, tight] != 0]
        if names := named(solution, np.isin(np.arange(mean.size), involved)):
            first, *rest = (
                mean.layout.coefficients[at].parameter for at in np.unique(involved[involved >= 0])
            )
            yield at_limit(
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
    there, everywhere = (form.norms(form.gram(part))[0] for part in (stack * edge, stack))
    held = there > np.sqrt(EDGE_SHARE) * everywhere
    if (held & problem.mean.linear).any():
        held &= problem.mean.linear
    if names := named(solution, held & ~solution.at_bound):
        yield at_limit(
            names,
            f"The curve touches the end of the response's range in {problem.rows.named(edge)}, "
            f"which holds {listing(names)} at a limit.",
            None,
            "Fix it at the end of that range, or choose a model that has that limit built in.",
        )


def _vanished_effects(solution: Solution, effects: UnitEffects) -> Iterator[Flag]:
    problem, mean = solution.problem, solution.problem.mean
    values = mean.values(solution.theta[None])
    slopes = effects.select(mean.function.with_slopes(problem.inputs, values)[1], mean.names)
    sd = solution.relative_sd(solution.fitted, problem.weights)
    felt = np.linalg.norm(slopes[:, 0] / sd, axis=1) / np.sqrt(len(effects.values))
    sizes = np.linalg.norm(effects.factor, axis=1) * felt
    if vanished := [
        n for n, size in zip(effects.names, sizes, strict=True) if size < VANISHED_EFFECT
    ]:
        yield at_limit(
            tuple(f"sd[{name}]" for name in vanished),
            f"The variance between units in {listing(vanished)} is estimated as zero.",
            None,
            "The fit is valid, and would be the same without that random effect.",
        )
    elif (np.abs(np.diag(effects.factor)) * felt < VANISHED_EFFECT).any():
        names = tuple(f"sd[{name}]" for name in effects.names)
        finding = "The random effects are perfectly correlated."
        yield at_limit(names, finding, None, "Drop one, or set correlated=False.")


def scatter_at_limits(solution: Solution) -> Iterator[Flag]:
    errors = solution.errors
    if errors.family and errors.reported(solution).get("size") == np.inf:
        advice = 'The counts scatter no more than Poisson counts do: use family="poisson".'
        yield at_limit(("size",), "The negative binomial's `size` runs to infinity.", None, advice)
    extreme = tuple(compress(errors.names, errors.at_limit(solution)))
    has_own_sds = solution.problem.responses.units is not None
    # With no noise in any response, their ratios are those of rounding errors, and do no harm.
    if extreme and not (has_own_sds and Residuals(solution).is_exact):
        advice = "Simplify the model of the errors, or check the shape of the curve."
        if has_own_sds and extreme[-1].startswith("ratio"):
            advice = (
                "A curve may pass through every value of one response, which then has no SD. Leave "
                "it out, or give all the responses one SD with `variance=nl.Constant()`."
            )
        yield at_limit(extreme, f"{listing(extreme)} ran to the end of its range.", None, advice)
    if solution.effects.names:
        yield from _vanished_effects(solution, solution.effects)


def collapsed_scale(solution: Solution) -> Iterator[Flag]:
    if solution.robustness_weights is None:
        return
    largest, size = np.abs(solution.weighted_residuals).max(), solution.problem.objective.magnitude
    if solution.sigma < COLLAPSED_SCALE * largest and largest**2 > 1e-20 * size[0]:
        yield Flag(
            "at_bound",
            named(solution, ~solution.problem.mean.limits.held),
            "Over half of the points lie on the curve, so the robust scale is next to zero, the "
            "other points count for nothing, and there are no standard errors. Use least squares, "
            "or a family if the response is a count.",
        )
