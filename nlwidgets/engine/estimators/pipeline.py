"""The way from a `Problem` to a `Solution`.

`solve` takes the user's start, the search's best starts, or both, and reports the better optimum.
From each start, `solve_from` minimises the sum of squares under the user's weights, and hands that
fit to the estimator of the error model. Every estimator ends in `refinement.conclude`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import ErrorModel
from nlwidgets.engine.error_models.losses import Absolute
from nlwidgets.engine.error_models.random_effects import Mixed
from nlwidgets.engine.estimators.by_response import starts_by_response
from nlwidgets.engine.estimators.least_absolute import fit_least_absolute
from nlwidgets.engine.estimators.least_squares import COLD, least_squares
from nlwidgets.engine.estimators.mixed.mixed_effects import fit_mixed
from nlwidgets.engine.estimators.reweighting import fit_reweighted
from nlwidgets.engine.estimators.rival_optima import (
    beats,
    cost,
    final_weights,
    relative_weights,
    resistant_weights,
)
from nlwidgets.engine.estimators.row_misfits import fit_row_misfit, other_views
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.estimators.undefined import check_variance_is_positive, undefined_error
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent, descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.starts.degeneracy import REGULAR
from nlwidgets.engine.starts.logarithms import approached
from nlwidgets.engine.starts.starting import (
    Searched,
    completed_start,
    searched,
)

#: A poorer optimum of least squares, by this factor, is not worth finishing under another misfit.
_CLOSE = 3.0
#: The error models for which reweighting is not the whole method.
_ESTIMATORS: dict[type[ErrorModel], Callable[[Problem, Descent], Solution]] = {
    Mixed: fit_mixed,
    Absolute: fit_least_absolute,
}


def solve_from(
    problem: Problem, start: Array, damping: float = COLD, first: Objective | None = None
) -> Solution | None:
    """The local optimum from one start (1, p). None if the curve is undefined there.

    The errors are first estimated at the optimum of `first`, by default the problem's own weights.
    """
    if problem.errors.row_misfit is not None:
        return fit_row_misfit(problem, start, damping)
    objective, plain = first or problem.objective, None
    near = approached(objective, start) if damping >= COLD else start
    if near is not start and (solution := solve_from(problem, near, 1e-6, objective)):
        return solution
    if problem.errors.is_estimated:
        # This fit is only a start for the next, so it need not be exact.
        plain = descend(objective, start, damping=damping, tolerance=1e-6)
    if plain is None or plain.status[0] != CONVERGED:
        plain = least_squares(objective, start, damping)
    if not math.isfinite(plain.value[0]):
        return None
    check_variance_is_positive(problem, plain.theta)
    return _ESTIMATORS.get(type(problem.errors), fit_reweighted)(problem, plain)


def _best_of_views(problem: Problem, found: Searched) -> Solution | None:
    """The search knows only least squares, so it is run on several likenesses of a `RowMisfit`."""

    def best_from(starts: Array, best: Solution | None) -> Solution | None:
        for start in starts:
            rival = solve_from(problem, start[None], 1e-4)
            best = rival if rival and (best is None or beats(rival, best)) else best
        return best

    values = problem.objective.value(found.theta[0], np.zeros(found.theta.shape[1], dtype=int))
    best = best_from(found.theta[0, values <= _CLOSE * values.min(initial=np.inf)], None)
    for view in other_views(best) if best else ():
        assert best is not None
        starts = searched(problem, view).theta[0, :1]
        # One that this view leads to from the best so far is nothing new.
        here = descend(view, best.theta[None], damping=1e-6, steps=20, tolerance=1e-6).value
        if len(starts) and (problem.mean.is_linear or view.value(starts, ONE_SET) < 0.9999 * here):
            best = best_from(starts, best)
    return best


def _best_searched(problem: Problem, found: Searched) -> Solution | None:
    if problem.errors.row_misfit is not None:
        return _best_of_views(problem, found)
    starts, best = found.theta[0], None
    tells_ties_apart = bool(problem.errors.effect_names)
    if tells_ties_apart and len(starts):
        # Without groups, the first labelling is the best optimum itself.
        starts = np.vstack([starts[: int(problem.mean.layout.grouped)], found.labellings])
    for start in starts:
        solution = solve_from(problem, start[None], 1e-7)
        if solution is not None and (best is None or beats(solution, best)):
            best = solution
        # A candidate may turn into a spike only as it is finished; then the next has its turn.
        if best is not None and best.degeneracy == REGULAR and not tells_ties_apart:
            break
    if best is None or tells_ties_apart or not problem.errors.names or problem.mean.is_linear:
        return best
    # The final weights may favour another optimum than equal weights did.
    frozen = final_weights(best)
    is_quick = problem.mean.function.bears_any_trial
    again = searched(problem, frozen).theta[0, :1] if is_quick else found.theta[0, 1:2]
    here = frozen.value(best.theta[None], ONE_SET)[0]
    rivals = []
    if len(again) and frozen.value(again, ONE_SET)[0] < here * (1 - 1e-4):
        rivals.append(solve_from(problem, again, 1e-7, frozen))
    for weighted in filter(None, (relative_weights(problem), resistant_weights(problem))):
        starts = searched(problem, weighted).theta[0, :1]
        rivals += [solve_from(problem, start[None], 1e-7, weighted) for start in starts]
    for rival in filter(None, rivals):
        best = rival if beats(rival, best) else best
    return best


def _with_findings(solution: Solution, found: Searched) -> Solution:
    errors = solution.problem.errors
    is_comparable = errors.ranks_by_value and not errors.effect_names
    # Other weights may have led to another optimum, of which the search's best is then a rival.
    is_other = bool(errors.names) or solution.robustness_weights is not None
    rivals = np.vstack([found.theta[0, : int(is_other)], found.rivals]) if is_comparable else None
    return replace(solution, unsettled=found.unsettled, rivals=rivals)


def _start_was_enough(problem: Problem, best: Solution) -> bool:
    """Whether it was our filling in of a partial start that went astray, not the user's part."""
    missing = np.isnan(problem.start)
    if not missing.any():
        return False
    start = problem.mean.limits.inside(np.where(missing, best.theta, problem.start)[None])
    again = solve_from(problem, start)
    return again is not None and not beats(best, again)


def solve(problem: Problem, is_sound: Callable[[Solution], bool]) -> Solution:
    """`is_sound` says whether the optimum of a start that the user insists on may be kept."""
    spec, given = problem.spec, np.count_nonzero(np.isfinite(problem.start)) > 0
    searching = spec.search and not problem.has_one_optimum
    with np.errstate(all="ignore"):
        start = completed_start(problem) if given or not searching else None
        own = None if start is None else solve_from(problem, start)
        best = None
        if searching:
            found = searched(problem, problem.objective)
            best = _best_searched(problem, found)
            for apart in starts_by_response(problem):
                rival = solve_from(problem, apart, 1e-7)
                # In a tie its labels win, as they follow the conventions of each curve.
                if rival and (best is None or not beats(best, rival)):
                    best, found = rival, found._replace(unsettled=found.unsettled & False)
            best, own = (one and _with_findings(one, found) for one in (best, own))
        if own is None or best is None:
            if (only := own or best) is None:
                raise undefined_error(problem, None if searching else start)
            return only
        if not beats(best, own):
            finer = cost(best) < cost(own) - 1e-9 and best.degeneracy == own.degeneracy
            keep = spec.keep_start or not (finer or np.isnan(problem.start).any())
            return own if keep or beats(own, best) else best
        if spec.keep_start and is_sound(own):
            return replace(own, better=best)
        return best if _start_was_enough(problem, best) else replace(best, overruled=own.rss)
