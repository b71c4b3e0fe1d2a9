"""One problem from start to `Solution`: which optimum is reported, and why."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.least_absolute import least_absolute
from nlwidgets.engine.estimators.least_squares import COLD, downhill, is_exact
from nlwidgets.engine.estimators.mixed_effects import fit_mixed
from nlwidgets.engine.estimators.orthogonalisation import orthogonalised
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.reweighting import estimate
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.estimators.undefined import check_variance_is_positive, undefined_error
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent, descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.starts.degeneracy import POLE, REGULAR
from nlwidgets.engine.starts.starting import (
    cell_parameters,
    completed_start,
    group_degeneracy,
    labellings,
    parameter_start,
    pooled_sample,
    searched,
)
from nlwidgets.engine.starts.symmetry import canonical

#: Optima whose log-likelihoods differ by less than this are the same to the user.
_SAME = 1e-3


def _with_scatter(problem: Problem, plain: Descent) -> tuple[Objective, Descent, Array]:
    steady = None
    if is_exact(problem.objective):
        steady = orthogonalised(conclude(problem, problem.objective, plain, np.zeros(0)))
    if steady is None:
        found = estimate(problem, plain.theta)
        return found.objective, found.descent, found.eta[0]
    found = estimate(steady.solution.problem, steady.solution.point[None])
    objective = replace(found.objective, mean=problem.mean, variables=problem.objective.variables)
    theta = steady.plain(found.theta)
    ended = replace(found.descent, theta=theta, gram=objective.gram(theta, ONE_SET))
    return objective, ended, found.eta[0]


def solve_from(
    problem: Problem, start: Array, damping: float = COLD, first: Objective | None = None
) -> Solution | None:
    """The whole model, downhill from one start (1, p). None if the curve is undefined there.

    The scatter is first estimated at the optimum of `first`, by default the problem's own weights.
    """
    objective, eta = problem.objective, np.zeros(0)
    ended = None
    if problem.scatter.names or problem.spec.random:
        # This fit is only a start for the next, so it need not be exact.
        ended = descend(first or objective, start, damping=damping, tolerance=1e-6)
    if ended is None or ended.status[0] != CONVERGED:
        ended = downhill(first or objective, start, damping)
    if not math.isfinite(ended.value[0]):
        return None
    check_variance_is_positive(problem, ended.theta)
    if problem.spec.random:
        solution = fit_mixed(problem, ended.theta[0])
        return replace(solution, degeneracy=int(group_degeneracy(problem, solution.theta[None])[0]))
    if problem.scatter.names:
        objective, ended, eta = _with_scatter(problem, ended)
    absolute = problem.spec.loss == "absolute"
    if absolute:
        objective = problem.objective
        theta = (
            ended.theta if problem.mean.blocks else least_absolute(objective, ended.theta[0])[None]
        )
        gram = objective.gram(theta, ONE_SET)
        ended = Descent(theta, objective.form.value(gram), gram, ended.status)
    degeneracy = int(group_degeneracy(problem, ended.theta)[0])
    return conclude(problem, objective, ended, eta, polish=not absolute, degeneracy=degeneracy)


def _badness(solution: Solution) -> float:
    """A negative log-likelihood, or its like for the estimators that have none."""
    problem, n = solution.problem, solution.n
    floor = 1e-26 * float(problem.objective.magnitude[0])
    if problem.spec.loss == "absolute":
        return n * float(np.log(np.abs(solution.weighted_residuals).sum() + np.sqrt(floor)))
    if problem.spec.loss != "squares":
        # The scale alone is the same for curves that differ at up to half of the points.
        return n * float(np.log(np.sqrt(solution.value / n) + solution.sigma + np.sqrt(floor)))
    if problem.scatter.names or solution.random:
        return float(np.nan_to_num(-solution.loglik, nan=np.inf))
    return n / 2 * float(np.log(solution.value + floor))


def _beats(challenger: Solution, holder: Solution) -> bool:
    gain = _badness(holder) - _badness(challenger)
    if (challenger.degeneracy == REGULAR) != (holder.degeneracy == REGULAR):
        true_pole = (
            POLE in (challenger.degeneracy, holder.degeneracy) and abs(gain) > 2.3 * holder.n
        )
        return gain > 0 if true_pole else challenger.degeneracy == REGULAR
    if challenger.converged != holder.converged and holder.problem.scatter.names:
        return challenger.converged
    return gain > _SAME or (gain > -_SAME and challenger.converged and not holder.converged)


def _relabelled(problem: Problem, theta: Array) -> Array:
    """Starts under each tied labelling: random effects can tell them apart."""
    flat = pooled_sample(problem)
    typical = np.median(cell_parameters(problem.mean, theta), axis=0)[None]
    others = labellings(flat, canonical(flat, typical, ONE_SET, parameter_start(problem)))[1:]
    return np.vstack([theta, problem.mean.layout.spread(others)])


def final_weights(solution: Solution) -> Objective:
    """Least squares under the weights that a fit ended with."""
    problem, robustness = solution.problem, solution.robustness_weights
    if robustness is None:
        return solution.objective
    prior = 1.0 if problem.weights is None else problem.weights
    return replace(problem.objective, root_weights=np.sqrt(robustness * prior)[None])


def _relative_weights(problem: Problem) -> Objective | None:
    """Where the SD follows a response that spans decades, equal weights may not see its tail."""
    spread, y = problem.spread, problem.y
    if spread is None or spread.covariate is not None or not 0 < 30 * y.min() < y.max():
        return None
    if np.sum(~problem.mean.linear) < 2:
        return None
    return replace(problem.objective, root_weights=1 / y[None])


def _best_searched(problem: Problem) -> Solution | None:
    starts, best = searched(problem, problem.objective).theta[0], None
    if problem.spec.random and len(starts):
        starts = _relabelled(problem, starts[0])
    for start in starts:
        solution = solve_from(problem, start[None], 1e-7)
        if solution is not None and (best is None or _beats(solution, best)):
            best = solution
        # A candidate may turn into a spike only as it is finished; then the next has its turn.
        if best is not None and best.degeneracy == REGULAR and not problem.spec.random:
            break
    if best is None or best.random or not problem.scatter.names or problem.mean.is_linear:
        return best
    # The final weights may favour another optimum than equal weights did.
    frozen = final_weights(best)
    again = searched(problem, frozen).theta[0, :1]
    here = frozen.value(best.theta[None], ONE_SET)[0]
    rivals = []
    if len(again) and frozen.value(again, ONE_SET)[0] < here * (1 - 1e-4):
        rivals.append(solve_from(problem, again, 1e-7, frozen))
    if (relative := _relative_weights(problem)) is not None:
        rivals += [
            solve_from(problem, s[None], 1e-7, relative)
            for s in searched(problem, relative).theta[0, :1]
        ]
    for rival in filter(None, rivals):
        best = rival if _beats(rival, best) else best
    return best


def _start_was_enough(problem: Problem, best: Solution) -> bool:
    """Whether it was our filling in of a partial start that went astray, not the user's part."""
    missing = np.isnan(problem.start)
    if not missing.any():
        return False
    start = problem.mean.limits.inside(np.where(missing, best.theta, problem.start)[None])
    again = solve_from(problem, start)
    return again is not None and not _beats(best, again)


def solve(problem: Problem, is_sound: Callable[[Solution], bool]) -> Solution:
    """`is_sound` says whether the optimum of a start that the user insists on may be kept."""
    spec, given = problem.spec, np.count_nonzero(np.isfinite(problem.start)) > 0
    searching = spec.search and not (problem.mean.is_linear and problem.family is None)
    with np.errstate(all="ignore"):
        start = completed_start(problem) if given or not searching else None
        own = None if start is None else solve_from(problem, start)
        best = _best_searched(problem) if searching else None
        if own is None or best is None:
            if (only := own or best) is None:
                raise undefined_error(problem, None if searching else start)
            return only
        if not _beats(best, own):
            finer = _badness(best) < _badness(own) - 1e-9 and best.degeneracy == own.degeneracy
            keep = spec.keep_start or not (finer or np.isnan(problem.start).any())
            return own if keep or _beats(own, best) else best
        if spec.keep_start and is_sound(own):
            return replace(own, better=best)
        return best if _start_was_enough(problem, best) else replace(best, overruled=own.rss)
