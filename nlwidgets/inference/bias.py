"""The bias that does not fade as data are added, because each addition brings unknowns of its own.

Those are a unit's random effects, a group's own coefficients, or a row's true x (Neyman and Scott
1948). The standard errors of the shared coefficients do shrink, until the bias is several of them.
"""

from collections.abc import Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.effects_posterior import marginal_score
from nlwidgets.inference.evaluation import nearest_rows
from nlwidgets.inference.residuals import Residuals
from nlwidgets.thresholds import HARMLESS_BIAS, MOST_BEND


def _of_random_effects(solution: Solution) -> Array:
    """One step of scoring on the exact likelihood."""
    return solution.covariance.times(marginal_score(solution)) / solution.effects.sigma**2


def _bends(solution: Solution) -> Iterator[Array]:
    """Second differences of each row's curve, one standard error along each of its own unknowns."""
    problem, theta, covariance = solution.problem, solution.theta, solution.covariance
    sides = np.array([[0.0], [1.0], [-1.0]])

    def bend(theta: Array, moves: dict[str, Array]) -> Array:
        inputs = problem.inputs_at(nearest_rows(solution))
        inputs |= {name: inputs[name] + sides * move for name, move in moves.items()}
        at, ahead, behind = problem.mean.function.values(inputs, problem.mean.values(theta))
        return np.asarray(ahead + behind - 2 * at)

    # No group's own axis touches another's rows, so all the groups move at once.
    for axis in covariance.factor.T[covariance.shared :]:
        yield bend(theta + sides * axis, {})
    if moves := solution.errors.se_of_x(solution):
        yield bend(theta + 0 * sides, moves)


def _of_own_unknowns(solution: Solution) -> Array:
    """The part of Box's (1971) bias that they cause: half the bends, regressed on the slopes."""
    inverse = solution.tangent_inverse
    if not inverse.shared or not (bends := list(_bends(solution))):
        return np.zeros(len(solution.theta))
    residuals = Residuals(solution)
    most = MOST_BEND * solution.sigma * solution.relative_sd(solution.fitted, solution.weights)
    (bend,) = residuals.whitened(np.nan_to_num(bends).clip(-most, most).sum(axis=0)[None])
    along = residuals.basis.columns[: inverse.shared] @ bend
    return np.asarray(inverse.factor[:, : inverse.shared] @ along / 2)


@np.errstate(all="ignore")
def recentring(solution: Solution) -> Array:
    """What is added to the coefficients to take the bias out. It fades where that does no harm."""
    if not solution.converged:
        return np.zeros(len(solution.theta))
    move = (_of_random_effects if solution.effects.names else _of_own_unknowns)(solution)
    worst = np.fmax.reduce(np.abs(move) / solution.covariance.se, initial=0.0)
    if not HARMLESS_BIAS < worst < np.inf:
        return np.zeros(len(move))
    return np.asarray(np.nan_to_num(move) * (1 - (HARMLESS_BIAS / worst) ** 2))
