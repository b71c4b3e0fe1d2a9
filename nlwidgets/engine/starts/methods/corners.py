"""The best of the optima that lie close together where a curve has a corner.

The sum of squares has a kink wherever a break passes a value of x, and so may have a local optimum
between any two of them (Hudson 1966). The best is within a few standard errors of the others.
"""

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.units import SORTED_ROWS
from nlwidgets.engine.starts.optima import refine
from nlwidgets.formula.derive import limit_slopes

#: In standard errors.
_HOPS = np.array([0.3, 0.7, 1.2, 2, 3])
_MOST_ROUNDS = 4
_FEW_ROWS = 100


def may_stop_at_corners(objective: Objective) -> bool:
    """The rounds of the search try a break or two in every gap of a short table, but no more.

    In a very long table, the optima between the rows are all but equal.
    """
    mean, rows = objective.mean, objective.rows
    is_many = rows > _FEW_ROWS or np.count_nonzero(~mean.linear) > 2
    return bool(mean.shape.corners and is_many and rows <= SORTED_ROWS)


def past_corners(objective: Objective, theta: Array, free: Array | bool = True) -> Array:
    """For one optimum of each data set (sets, p): the best that hops from it can reach."""
    form, theta, sets = objective.form, theta.copy(), np.arange(len(theta))
    hops = np.concatenate([-_HOPS, _HOPS])[:, None, None]
    hopping = free & ~objective.mean.linear & ~objective.limits.held
    for _ in range(_MOST_ROUNDS * hopping.any()):
        gram = objective.gram(theta[sets], sets)
        value = form.value(gram)
        sigma = np.sqrt(value / pick(objective.counts, sets))
        moves = limit_slopes(form.moves(gram, form.scale(gram) * free) * sigma[:, None, None])
        moves = (moves[:, None, hopping] * hops).reshape(len(sets), -1, len(theta.T))
        found = refine(
            objective, objective.limits.inside(theta[sets, None] + moves), sets, 8, 1e-8, free
        )
        best = found.take(np.arange(len(sets)), found.value.argmin(axis=1))
        gained = best.value < value * (1 - 1e-7)
        theta[sets[gained]] = best.theta[gained]
        if not (sets := sets[gained]).size:
            break
    return theta
