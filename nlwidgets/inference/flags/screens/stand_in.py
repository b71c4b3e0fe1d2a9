"""A fit with a smooth surface, for the flags that test one."""

from dataclasses import replace

from nlwidgets.engine.error_models.losses import Huber
from nlwidgets.engine.estimators.pipeline import solve_from
from nlwidgets.engine.estimators.rival_optima import final_weights
from nlwidgets.engine.estimators.solution import Solution


def smooth_stand_in(solution: Solution) -> Solution:
    """The absolute loss has no smooth surface to test, so the Huber fit near it stands in."""
    problem = solution.problem
    if problem.spec.loss != "absolute":
        return solution
    huber = replace(problem, spec=replace(problem.spec, loss="huber"), errors=Huber())
    found = solve_from(huber, solution.theta[None], 1e-6, final_weights(solution))
    return replace(found, rivals=solution.rivals) if found else solution
