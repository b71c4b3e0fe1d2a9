"""What each unit's random effects may be, given its rows, with no linear approximation.

That density is p(y | u) p(u). It is evaluated at nodes about its mode, which the normal
approximation places: by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), or at random.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.mixed.mixed_effects import MixedModel
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET

#: Three points for each effect are the fewest that feel a skew. More effects than this are sampled.
_MOST_ON_A_GRID = 5
#: Of random nodes: for a mean, and to choose one from.
_PAIRS_FOR_MEAN, _PAIRS_FOR_DRAW = 120, 12

#: Standard normal values (q, units), each set with its weight.
Nodes = Iterable[tuple[Array, float]]


class _Point(NamedTuple):
    """At one node. The last axis is the units."""

    effects: Array
    weight: Array
    #: X'Wr, for the coefficients.
    score: Array


def _grid(q: int, units: int) -> Nodes:
    for node in np.array(list(product([0.0, -1.0, 1.0], repeat=q))):
        yield np.sqrt(3) * np.outer(node, np.ones(units)), 0.25 ** np.count_nonzero(node)


def _sampled(q: int, units: int, pairs: int, rng: Generator) -> Nodes:
    """Each unit has draws of its own, in opposite pairs, so that their errors cancel in a sum."""
    for _ in range(pairs):
        drawn = rng.standard_normal((q, units))
        yield from ((drawn, 1.0), (-drawn, 1.0))


def _points(solution: Solution, nodes: Nodes) -> Iterator[_Point]:
    model, effects, theta = MixedModel.of(solution.problem), solution.effects, solution.theta[None]
    factor, sigma, eta, starts = effects.factor, effects.sigma, solution.eta[None], model.starts
    units = model.linearise(ONE_SET, theta, effects.values.T[None]).eliminated(factor[None], eta)
    mode, roots = units.solved[:, -1, 0], np.linalg.cholesky(units.inverse[:, :, 0].T)
    at_mode = None
    # The mode comes first, as the densities are taken relative to its own.
    for node, weight in chain([(0 * mode, 0.0)], nodes):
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
        yield _Point(factor @ u, np.where(is_defined, density, 0), np.where(is_defined, score, 0))


@np.errstate(all="ignore")
def marginal_score(solution: Solution) -> Array:
    """The exact likelihood's slope for the coefficients, times sigma squared (Louis 1982).

    It is not zero at Lindstrom and Bates's estimates, whose bias does not fade as units are added.
    """
    units, q = solution.effects.values.shape
    nodes = _grid(q, units)
    if q > _MOST_ON_A_GRID:
        nodes = _sampled(q, units, _PAIRS_FOR_MEAN, np.random.default_rng(0))
    total, mass = np.zeros((len(solution.theta), units)), np.zeros(units)
    for point in _points(solution, nodes):
        total += point.weight * point.score
        mass += point.weight
    return np.asarray(np.nansum(total / mass, axis=1))


@np.errstate(all="ignore")
def drawn_effects(solution: Solution) -> Array:
    """(q, units): one draw for each unit. These are normal if the true effects are.

    The modes are not: a curved parameter skews them, and units with fewer rows shrink further.
    """
    drawn, rng = solution.effects.values.T, np.random.default_rng(0)
    mass = np.zeros(drawn.shape[1])
    for point in _points(solution, _sampled(len(drawn), len(mass), _PAIRS_FOR_DRAW, rng)):
        mass += point.weight
        drawn = np.where(rng.random(len(mass)) * mass < point.weight, point.effects, drawn)
    return drawn
