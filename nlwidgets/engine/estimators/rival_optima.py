"""Which of two optima is the better, and where else to look for one once the errors are known."""

from dataclasses import replace

import numpy as np

from nlwidgets.engine.error_models.losses import Robust
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.starts.degeneracy import POLE, REGULAR
from nlwidgets.thresholds import GROSS_OUTLIER, SAME_LOGLIK, TRUE_POLE_GAIN


def cost(solution: Solution) -> float:
    return solution.errors.cost(solution, 1e-26 * float(solution.problem.objective.magnitude[0]))


def beats(challenger: Solution, holder: Solution) -> bool:
    gain = cost(holder) - cost(challenger)
    if (challenger.degeneracy == REGULAR) != (holder.degeneracy == REGULAR):
        true_pole = (
            POLE in (challenger.degeneracy, holder.degeneracy)
            and abs(gain) > np.log(TRUE_POLE_GAIN) / 2 * holder.n
        )
        return gain > 0 if true_pole else challenger.degeneracy == REGULAR
    if challenger.converged != holder.converged and holder.problem.errors.names:
        return challenger.converged
    return gain > SAME_LOGLIK or (
        gain > -SAME_LOGLIK and challenger.converged and not holder.converged
    )


def final_weights(solution: Solution) -> Objective:
    """Least squares under the weights that a fit ended with."""
    problem, robustness = solution.problem, solution.robustness_weights
    if robustness is None:
        return solution.objective
    sd = solution.relative_sd(solution.fitted, problem.weights)
    return replace(problem.objective, root_weights=(np.sqrt(robustness) / sd)[None])


def relative_weights(problem: Problem) -> Objective | None:
    """Where the SD follows a response that spans decades, equal weights may not see its tail."""
    spread, y = problem.spread, problem.y
    if spread is None or spread.covariate is not None or y.min() <= 0:
        return None
    if not any(30 * y[own].min() < y[own].max() for own, _ in problem.parts.values()):
        return None
    if np.sum(~problem.mean.linear) < 2:
        return None
    return replace(problem.objective, root_weights=1 / y[None])


def resistant_weights(problem: Problem) -> Objective | None:
    """A robust fit begins at least squares, which gross outliers can drag beyond recall.

    These weights leave out the points that are far from the running median of their group.
    """
    from scipy.ndimage import median_filter

    if not isinstance(problem.errors, Robust) or problem.time is None:
        return None
    cell = np.broadcast_to(problem.mean.cells[1], problem.y.shape)
    order = np.lexsort((problem.rows.numbers[problem.time], cell, problem.which))
    units = problem.responses.units
    y = (problem.y if units is None else problem.y / units[problem.which])[order]
    is_gross = np.empty(len(order), dtype=bool)
    step = np.median(np.abs(np.diff(y)))
    is_gross[order] = np.abs(y - median_filter(y, 5, mode="mirror")) > GROSS_OUTLIER * step
    if not (step and is_gross.any()):
        return None
    prior = 1.0 if problem.weights is None else np.sqrt(problem.weights)
    return replace(problem.objective, root_weights=(np.where(is_gross, 1e-6, 1.0) * prior)[None])
