"""Groups whose rows cannot depend on a parameter, as controls at dose 0 cannot on an EC50.

Such a cell of a term is idle. Its coefficient keeps its place in the layout, but is held at a
value that changes no row, so it is neither estimated, nor counted, nor reported.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, product

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.coefficients import ABSENT
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import Rows

Values = Mapping[str, Array]

#: How far, as a natural logarithm, each trial moves the nonlinear parameters.
_REACHES = (0, 0, 1, 1, 3, 3, 7, 7, 7, 7)


def _moved_estimates(
    problem: Problem, theta: Array, own: Values, at_zero: Array, rng: np.random.Generator
) -> Iterator[tuple[Values, float]]:
    mean = problem.mean
    usual = {name: np.median(values) for name, values in mean.cell_values(theta[None]).items()}
    for trial, reach in enumerate(_REACHES):
        values = {}
        for name, value in own.items():
            value = np.copysign(usual[name], value) if trial % 2 else value
            factor = np.exp(rng.uniform(-1, 1) * (name not in mean.linear_names) * reach)
            # At zero, the sign of a power says which plateau is the baseline, so there it is kept.
            sign = np.where(at_zero | (not reach), 1, rng.choice([-1, 1]))
            values[name] = np.where(value == 0, 1.0, value) * factor * sign
        yield values, reach


def _moderate_values(
    problem: Problem, own: Values, size: Array, names: set[str], rng: np.random.Generator
) -> Iterator[tuple[Values, float]]:
    """Estimates that have run away, such as a Hill slope of 1e9, hide what a row depends on."""
    xs = np.abs(np.concatenate([np.zeros(1), *map(np.ravel, problem.variables.values())]))
    typical = np.median(xs[xs > 0]) if xs.any() else 1.0
    for suspect, scale, others in product(
        sorted(names), (1, typical, 1 / typical), (typical, size)
    ):
        scales = dict.fromkeys(names, others) | {suspect: scale}
        moved = {n: np.copysign(scales[n] * rng.uniform(0.5, 2), own[n]) for n in sorted(names)}
        yield {**own, **moved}, 0


@np.errstate(all="ignore")
def _dependence(problem: Problem, theta: Array, rows: Rows, names: set[str]) -> Values:
    """Whether each row depends on each of these parameters, at the estimates or far from them."""
    mean, rng = problem.mean, np.random.default_rng(0)
    variables = problem.inputs_at(rows)
    own = mean.layout.values(theta[None], mean.layout.index(rows.codes))
    at_zero = np.any([variables[name] == 0 for name in problem.curve.variables], axis=0)
    variables[""] = np.zeros((1, len(rows)))
    size = problem.of_each_response(lambda y: np.abs(y).max(), rows)
    found = {name: np.zeros(len(rows), dtype=bool) for name in names}
    for values, reach in chain(
        _moved_estimates(problem, theta, own, at_zero, rng),
        _moderate_values(problem, own, size, names, rng),
    ):
        before = mean.function.values(variables, values)[0]
        for name in sorted(names):
            step = np.exp(rng.choice([-1, 1]) * (1 + reach) / 2)
            after = mean.function.values(variables, {**values, name: values[name] * step})[0]
            found[name] |= np.abs(after - before) > 1e-12 * (np.abs(before) + size)
        if all(rows_found.all() for rows_found in found.values()):
            break
    return found


def without_idle(problem: Problem, theta: Array, lost: Array) -> tuple[Problem, Array]:
    """The problem with its idle coefficients held, and the estimates with their stand-in values.

    Only coefficients that are `lost` at this optimum, or on a bound, can be idle.
    """
    mean, layout = problem.mean, problem.mean.layout
    lost = np.append(lost, False)
    suspects = [
        t for t in layout.terms if t.factors and t.idle is None and lost[t.coefficients].any()
    ]
    if not suspects:
        return problem, theta
    depends = _dependence(problem, theta, problem.rows, {term.parameter for term in suspects})
    terms, held = list(layout.terms), np.zeros(mean.size + 1, dtype=bool)
    value = problem.objective.value(theta[None], ONE_SET)[0]
    for term in suspects:
        idle = np.ones(term.coefficients.shape, dtype=bool)
        idle[tuple(mean.codes[name][depends[term.parameter]] for name in term.factors)] = False
        if idle.all() or not idle.any():
            continue
        terms[terms.index(term)] = replace(term, idle=idle)
        own, active, tidy = term.coefficients[idle], term.coefficients[~idle], np.append(theta, 0)
        if idle.flat[0] and term.parameter in layout.additive:
            # The base is then that of the first level that has the parameter.
            base = np.argmax(layout.owners == layout.parameters.index(term.parameter))
            own = np.append(own, active[0])
            tidy[base] += theta[active[0]]
            tidy[active] -= theta[active[0]]
        tidy[own] = 0 if term.parameter in layout.additive else np.median(theta[active])
        if np.isclose(problem.objective.value(tidy[None, :-1], ONE_SET)[0], value, 1e-9, 0):
            theta = tidy[:-1]
        held[own] = True
    held[ABSENT] = False
    if not held.any():
        return problem, theta
    limits = mean.limits.holding(np.flatnonzero(held), theta)
    layout = replace(layout, terms=tuple(terms))
    return replace(problem, mean=replace(mean, layout=layout, limits=limits)), theta


def beyond_curve(problem: Problem, theta: Array, rows: Rows) -> Array:
    """The new rows at which the curve would need a parameter that their group does not have."""
    terms = [term for term in problem.mean.layout.terms if term.idle is not None]
    beyond = np.zeros(len(rows), dtype=bool)
    if rows is not problem.rows and any(term.is_idle(rows.codes).any() for term in terms):
        depends = _dependence(problem, theta, rows, {term.parameter for term in terms})
        for term in terms:
            beyond |= term.is_idle(rows.codes) & depends[term.parameter]
    return beyond
