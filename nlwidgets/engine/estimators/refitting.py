"""Fitting the same model again, many times over: to other responses, or to other rows."""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import Sample
from nlwidgets.engine.estimators.mixed.mixed_effects import refit_mixed
from nlwidgets.engine.estimators.orthogonalisation import orthogonalised
from nlwidgets.engine.estimators.reweighting import estimate
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import TOLERANCE

#: The square of the last step, in standard errors. It leaves about 1e-4 of one to go.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Refits:
    """A row per member. `eta` are the scatter's parameters, as in `Solution`."""

    theta: Array
    eta: Array
    converged: Array


def refit(
    solution: Solution,
    *,
    y: Sample | Array | None = None,
    counts: Array | None = None,
    precise: bool = False,
) -> Refits:
    """Start from the solution, and estimate everything again, the scatter included.

    `y` and `counts` are (batch, rows), in the order of `problem.rows`. `counts` says how often each
    row is present; with a correlation or random effects it must be the same throughout a unit.
    The caller keeps batch * rows to a size that fits in memory.
    """
    y = Sample(y) if isinstance(y, np.ndarray) else y
    problem, batch = solution.problem, max(len(a) for a in (y, counts) if a is not None)
    if steady := orthogonalised(solution):
        refits = refit(steady.solution, y=y, counts=counts, precise=precise)
        return replace(refits, theta=steady.plain(refits.theta))
    with np.errstate(all="ignore"):
        if problem.errors.is_reweighted:
            tolerance = TOLERANCE if precise else _TOLERANCE / solution.n
            start = np.tile(solution.theta, (batch, 1))
            mean = solution.objective.within(np.sqrt(tolerance * solution.value / 10)).mean
            problem = problem if mean is solution.objective.mean else replace(problem, mean=mean)
            found = estimate(problem, start, solution.eta, y=y, counts=counts, tolerance=tolerance)
            return Refits(found.theta, found.eta, found.converged)
        ys = np.broadcast_to(problem.y if y is None else y.y, (batch, solution.n))
        present = np.broadcast_to(1.0 if counts is None else counts, ys.shape)
        return Refits(*refit_mixed(solution, ys, present))


_ELEMENTS_AT_ONCE = 400_000


def batches(solution: Solution, count: int) -> list[range]:
    """Refits in lots that fit in memory, and are short enough to show progress between."""
    width = solution.problem.mean.width
    # With random effects, a member holds the products of all its columns with theirs.
    held = solution.n * max(1, len(solution.effects.names) * (width + 2))
    size = max(1, _ELEMENTS_AT_ONCE // max(held, width**2))
    return [range(at, min(at + size, count)) for at in range(0, count, size)]
