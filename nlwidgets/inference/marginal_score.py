"""The slope of a mixed model's exact likelihood, at the estimates of its linear approximation.

Lindstrom and Bates's estimates have a bias that does not fade as units are added, while their
standard errors do. The exact score is the mean of X'Wr over each unit's effects, given its rows
(Louis 1982). That mean is taken by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994).
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.mixed.mixed_effects import MixedModel
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET

#: Three points for each effect are the fewest that feel a skew. More effects than this are sampled.
_MOST_ON_A_GRID = 5
_PAIRS = 120


def _nodes(q: int, units: int) -> Iterator[tuple[Array, float]]:
    """Standard normal values (q, units) with their weights. The first is the centre."""
    if q <= _MOST_ON_A_GRID:
        for node in np.array(list(product([0.0, -1.0, 1.0], repeat=q))):
            yield np.sqrt(3) * np.outer(node, np.ones(units)), 0.25 ** np.count_nonzero(node)
        return
    # Each unit has draws of its own, in opposite pairs, so that their errors cancel in the sum.
    rng = np.random.default_rng(0)
    yield np.zeros((q, units)), 1.0
    for _ in range(_PAIRS):
        drawn = rng.standard_normal((q, units))
        yield from ((drawn, 1.0), (-drawn, 1.0))


def marginal_score(solution: Solution) -> Array:
    """For the coefficients, times sigma squared."""
    model, effects, theta = MixedModel.of(solution.problem), solution.effects, solution.theta[None]
    factor, sigma, eta, starts = effects.factor, effects.sigma, solution.eta[None], model.starts
    units = model.linearise(ONE_SET, theta, effects.values.T[None]).eliminated(factor[None], eta)
    mode, roots = units.solved[:, -1, 0], np.linalg.cholesky(units.inverse[:, :, 0].T)
    total, mass, at_mode = np.zeros((theta.size, len(starts))), np.zeros(len(starts)), None
    for node, weight in _nodes(*mode.shape):
        u = mode + sigma * np.einsum("kij,jk->ik", roots, node)
        linear = model.linearise(ONE_SET, theta, (factor @ u)[None])
        (root_weights,), (log_sd,), _ = linear.root_weights(eta)
        errors = (model.y[0] - linear.fitted[0]) * root_weights
        misfit = np.add.reduceat((errors / sigma) ** 2 / 2 + log_sd, starts)
        misfit += np.sum((u / sigma) ** 2 - node**2, axis=0) / 2
        at_mode = misfit if at_mode is None else at_mode
        density = weight * np.exp(np.minimum(at_mode - misfit, 100))
        slopes = linear.columns[linear.q : -1, 0] * root_weights
        score = np.add.reduceat(slopes * errors, starts, axis=1)
        # A unit cannot have effects at which its curve is undefined.
        is_defined = np.isfinite(density + score.sum(axis=0))
        total += np.where(is_defined, density * score, 0)
        mass += np.where(is_defined, density, 0)
    return np.asarray(np.nansum(total / mass, axis=1))
