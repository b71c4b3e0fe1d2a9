"""The values at which it makes sense to fix parameters that ran into a limit."""

from collections.abc import Collection

import numpy as np

from nlwidgets.api.result import Fit
from nlwidgets.formula.evaluate import evaluate

# How near to the end of the response's range a level must be, as a share of the largest response.
_NEAR = 1e-3


def _plateaus(fit: Fit) -> set[object]:
    handles = fit.curve.model.handles if fit.curve.model else ()
    return {handle.y for handle in handles if handle.kind == "level"}


def shareable_levels(fit: Fit, flagged: Collection[str]) -> list[str]:
    """The plateaus that some groups do not reach, and others do."""
    grouped = [one for one in fit.solution.problem.coefficients if one.factors]
    loose = {one.parameter for one in grouped if one.label in flagged}
    settled = {one.parameter for one in grouped if one.label not in flagged}
    return sorted(loose & settled & _plateaus(fit))


def impossible_levels(fit: Fit) -> list[str]:
    """The plateaus that lie outside the response's range, such as a mortality below 0."""
    problem, levels = fit.solution.problem, _plateaus(fit)
    if problem.family is None:
        return []
    low, high = problem.family.support
    return [
        one.label
        for one, at in zip(problem.coefficients, fit.solution.theta, strict=True)
        if one.parameter in levels and not low <= at <= high
    ]


def _limit_of(fit: Fit, at: int) -> float | None:
    """A coefficient's bound, or the end of the response's range. Never just its estimate."""
    solution, problem = fit.solution, fit.solution.problem
    coefficient, estimate = problem.coefficients[at], solution.theta[at]
    if solution.at_bound[at]:
        return coefficient.nearest_bound(estimate)
    if problem.family is None or not problem.mean.linear[at]:
        return None
    end = min(problem.family.support, key=lambda end: abs(end - estimate))
    is_there = abs(estimate - end) <= _NEAR * np.abs(problem.y).max()
    return float(end) if is_there or coefficient.label in impossible_levels(fit) else None


def _is_allowed(fit: Fit, name: str, value: float) -> bool:
    """At a strict limit of the model, such as a half dose of 0, there is no curve."""
    return all(
        evaluate(condition.margin, {}, {name: value}) > 0
        for condition in fit.curve.conditions
        if condition.strict and set(condition.margin.params) == {name}
    )


def natural_values(fit: Fit, flagged: Collection[str]) -> dict[str, float]:
    """By parameter. It is fixed in all groups, so none of them may speak against the value."""
    solution, coefficients = fit.solution, fit.solution.problem.coefficients
    found = {}
    for name in dict.fromkeys(one.parameter for one in coefficients if one.label in flagged):
        own = [at for at, one in enumerate(coefficients) if one.parameter == name]
        limits = {at: _limit_of(fit, at) for at in own if coefficients[at].label in flagged}
        value, *others = set(limits.values())
        if value is None or others or any(coefficients[at].is_offset for at in own):
            continue
        free = [at for at in own if at not in limits]
        reach = solution.critical(0.95) * solution.covariance.se[free]
        if (np.abs(solution.theta[free] - value) <= reach).all() and _is_allowed(fit, name, value):
            found[name] = value
    return found
