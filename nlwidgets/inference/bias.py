"""The bias that does not fade as data are added, because each addition brings unknowns of its own.

Those are a unit's random effects, a group's own coefficients, or a row's true x (Neyman and Scott
1948). The standard errors of the shared coefficients do shrink, until the bias is several of them.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.mixed.effects_posterior import marginal_score
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.evaluation import nearest_rows
from nlwidgets.inference.residuals import Residuals
from nlwidgets.thresholds import FEWEST_BIASING_GROUPS, HARMLESS_BIAS, MOST_BEND


def _of_random_effects(solution: Solution) -> Array:
    """One step of scoring on the exact likelihood."""
    return solution.covariance.times(marginal_score(solution)) / solution.effects.sigma**2


def _bend(solution: Solution, axis: Array, moves: dict[str, Array], owner: Array) -> Array:
    """Each row's second difference, for this move of the coefficients and of its x.

    It is zero for all the rows of an `owner` whose curve bends too much for the expansion to hold.
    """
    problem, sides = solution.problem, np.array([[0.0], [1.0], [-1.0]])
    inputs = problem.inputs_at(nearest_rows(solution))
    inputs |= {name: inputs[name] + sides * move for name, move in moves.items()}
    values = problem.mean.values(solution.theta + sides * axis)
    at, ahead, behind = problem.mean.function.values(inputs, values)
    bend = ahead + behind - 2 * at
    sd = solution.sigma * solution.relative_sd(solution.fitted, solution.weights)
    return np.where(np.bincount(owner, (bend / sd) ** 2)[owner] < MOST_BEND**2, bend, 0)


def _shared_first(solution: Solution) -> tuple[Array, int]:
    """A rotation of the covariance's axes that puts the shared ones first, and their number.

    With many groups they are in that order already.
    """
    inverse, terms = solution.tangent_inverse, solution.problem.mean.layout.terms
    own = [t.coefficients.ravel() for t in terms if t.coefficients.size >= FEWEST_BIASING_GROUPS]
    if not own or inverse.shared < inverse.factor.shape[1]:
        return np.eye(inverse.factor.shape[1]), inverse.shared
    free = np.flatnonzero(inverse.factor.any(axis=1))
    is_own = np.isin(free, np.concatenate(own))
    ordered = inverse.factor[np.append(free[~is_own], free[is_own])]
    return np.linalg.qr(ordered.T, "complete")[0], int(np.sum(~is_own))


def _of_own_unknowns(solution: Solution) -> Array:
    """The part of Box's (1971) bias that they cause: half the bends, regressed on the slopes."""
    (turn, shared), moves = _shared_first(solution), solution.errors.se_of_x(solution)
    common, own = np.split(solution.tangent_inverse.factor @ turn, [shared], axis=1)
    if not (shared and (own.size or moves)):
        return np.zeros(len(solution.theta))
    basis = (residuals := Residuals(solution)).basis
    # No group's own axis touches another's rows, so many groups can move at once.
    bends = [
        _bend(solution, axis, {}, basis.block) for axis in own.T * np.sqrt(solution.dispersion)
    ]
    if moves:
        bends.append(_bend(solution, 0 * solution.theta, moves, np.arange(solution.n)))
    along = basis.columns @ residuals.whitened(np.sum(bends, axis=0)[None])[0]
    return np.asarray(common @ (along @ turn[:, :shared]) / 2)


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
