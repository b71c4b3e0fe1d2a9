"""The bootstrap (Davison and Hinkley 1997, chapters 6 and 7). All is estimated again each time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import Sample
from nlwidgets.engine.estimators.refitting import batches, refit
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import InputError, checked_choice
from nlwidgets.inference.arguments import checked_count, generator
from nlwidgets.inference.bias import recentring
from nlwidgets.inference.evaluation import first_rows, groups_of, parameters_at, table_rows
from nlwidgets.inference.residuals import Residuals
from nlwidgets.inference.restricted import under_reml
from nlwidgets.progress import track

KINDS = ("residual", "case", "wild", "parametric")
REPLICATES = 2_000
MOST_REPLICATES = 100_000
_MOST_STORED = 50_000_000


@dataclass(frozen=True, eq=False)
class Replicates:
    """`theta` has a row for each replicate that converged."""

    theta: Array
    n_failed: int
    kind: str


def _clusters(solution: Solution) -> tuple[Array, Array]:
    """What is resampled whole (each value's unit, or its row), and the stratum of each."""
    problem = solution.problem
    if not problem.unit_factors:
        rows = table_rows(problem) * (problem.correlation is None)
        return rows, groups_of(problem).codes[first_rows(rows)]
    units = problem.units.codes
    first = first_rows(units)
    between = [n for n, codes in problem.mean.codes.items() if (codes == codes[first][units]).all()]
    return units, groups_of(problem, tuple(between)).codes[first]


def _has_units_to_draw(solution: Solution) -> bool:
    return bool(np.bincount(_clusters(solution)[1]).min() > 1)


def default_kind(solution: Solution) -> str:
    problem = solution.problem
    by_unit = problem.unit_factors and _has_units_to_draw(solution)
    return "case" if by_unit else problem.errors.usual_bootstrap


def _check_kind(solution: Solution, kind: str) -> None:
    problem = solution.problem
    if reason := problem.errors.refused_bootstraps.get(kind):
        raise InputError(reason)
    if kind == "case" and not _has_units_to_draw(solution):
        what = "unit" if problem.unit_factors or problem.correlation else "row"
        raise InputError(
            f"A case bootstrap draws whole {what}s within each group, and there is only one "
            f'{what} to draw. Use kind="parametric".'
        )


def _cases(solution: Solution, rng: Generator) -> Callable[[int], Array]:
    cluster, strata = _clusters(solution)
    members, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    first, count = (np.cumsum(sizes) - sizes)[strata], len(strata)

    def counts(batch: int) -> Array:
        drawn = members[first + (rng.random((batch, count)) * sizes[strata]).astype(int)]
        drawn += count * np.arange(batch)[:, None]
        times = np.bincount(drawn.ravel(), minlength=batch * count).reshape(batch, count)
        return times[:, cluster].astype(float)

    return counts


def _curves(solution: Solution, kind: str, rng: Generator, signs: Array) -> Array:
    """Each row's value on the fitted curve, or on its unit's under new random effects."""
    problem, effects = solution.problem, solution.effects
    if effects.units is None:
        return np.broadcast_to(solution.fitted, (len(signs), solution.n))
    own = effects.redrawn(kind, rng, signs)[:, effects.units]
    values = parameters_at(solution, problem.rows, solution.theta[None], own)
    return problem.mean.function.values(problem.inputs, values)


def _responses(solution: Solution, kind: str, rng: Generator) -> Callable[[int], Sample]:
    problem, n = solution.problem, solution.n
    pool = solution.errors.error_pool(solution, solution.whitened_residuals)
    cluster = table_rows(problem)
    if problem.unit_factors and _has_units_to_draw(solution):
        cluster = problem.units.codes
    if kind == "wild":
        pool = Residuals(solution).adjusted

    def responses(batch: int) -> Sample:
        signs, errors = np.ones((batch, 1)), None
        if kind == "residual":
            errors = pool[rng.integers(len(pool), size=(batch, n))]
        elif kind == "wild":
            signs = 2.0 * rng.integers(2, size=(batch, cluster.max() + 1)) - 1
            errors = signs[:, cluster] * pool
        curves = partial(_curves, solution, kind, rng, signs)
        return solution.errors.sample(solution, (batch, n), curves, rng, errors)

    return responses


def _recentred(solution: Solution, theta: Array) -> Array:
    """The replicates of a biased fit repeat its bias, or add as much again."""
    if not (len(theta) and (move := recentring(solution)).any()):
        return theta
    move += solution.theta - np.median(theta, axis=0)
    return solution.problem.mean.limits.inside(theta + move)


def bootstrap(
    solution: Solution, replicates: int = REPLICATES, kind: str | None = None, seed: Any = 0
) -> Replicates:
    most = min(MOST_REPLICATES, _MOST_STORED // len(solution.theta))
    replicates, rng = checked_count("replicates", replicates, 2, most), generator(seed)
    kind = default_kind(solution) if kind is None else checked_choice("kind", kind, KINDS)
    _check_kind(solution, kind)
    draw = _cases(solution, rng) if kind == "case" else _responses(under_reml(solution), kind, rng)
    kept, residuals = [], Residuals(solution)
    for lot in track(batches(solution, replicates), "Bootstrap"):
        with np.errstate(all="ignore"):
            drawn = draw(len(lot))
        found = (
            refit(solution, y=drawn) if isinstance(drawn, Sample) else refit(solution, counts=drawn)
        )
        sound = found.converged & np.isfinite(found.theta).all(axis=1)
        if not isinstance(drawn, Sample):
            sound &= ~residuals.undetermined(drawn).any(axis=1)
        kept.append(found.theta[sound])
    theta = _recentred(solution, np.concatenate(kept))
    return Replicates(theta, replicates - len(theta), kind)
