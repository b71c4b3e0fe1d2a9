"""Variances and degrees of freedom for tests and intervals when there are random effects.

Maximum likelihood makes the variance between few units too small, and a treatment that is given to
whole units has their degrees of freedom, not the rows'. So the linearised model is estimated again
by REML (Patterson and Thompson 1971). A variance v then has 2 v**2 / Var(v) degrees of freedom
(Satterthwaite 1946), where Var(v) comes from the curvature of the REML likelihood.
"""

from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.mixed_effects import MixedModel
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import reciprocal, unit_scale

_STEP = 1e-3


class Variances(NamedTuple):
    """Of the coefficients, of a unit's effects, and of one observation at a relative SD of 1."""

    coefficients: Array
    effects: Array
    errors: Array


class Restricted:
    """The REML likelihood, with any variance function held. `x` is L's entries, then log sigma."""

    def __init__(self, solution: Solution) -> None:
        effects, problem = solution.effects, solution.problem
        model = MixedModel(problem, problem.y, np.ones(len(effects.values)))
        linear = model.linearise(solution.theta, effects.values)
        columns, q = linear.columns * linear.root_weights(solution.eta)[0], len(effects.names)
        self._scale = reciprocal(np.linalg.norm(columns[q:-1], axis=1))
        columns[q:-1] *= self._scale[:, None]
        self._products = np.add.reduceat(
            columns[:q, None] * columns, model.starts, axis=-1
        ).transpose(2, 0, 1)
        self._whole, self._entries = columns[q:] @ columns[q:].T, model.entries
        self._df = solution.n - np.count_nonzero(self._scale)
        own_error = unit_scale(self._products[:, :, :q].mean(axis=0).diagonal())
        self._size = (np.linalg.norm(effects.factor, axis=1) + own_error)[model.entries[0]]
        # Zero is a stationary point whether or not it is the best, so begin a little way off it.
        x = effects.factor[model.entries] / np.where(self._size > 0, self._size, 1.0)
        self.start = np.where((np.abs(x) < 0.1) & np.equal(*model.entries), 0.1, x)

    def _reduced(self, entries: Array) -> tuple[Array, Array, float, float]:
        """L, X'inv(V)X, the generalised sum of squares, and log|V| + log|X'inv(V)X|."""
        q = self._products.shape[1]
        factor = np.zeros((q, q))
        factor[self._entries] = entries * self._size
        loaded = factor.T @ self._products
        inner, across = loaded[..., :q] @ factor + np.eye(q), loaded[..., q:]
        rest = self._whole - np.tensordot(across, np.linalg.solve(inner, across), ((0, 1), (0, 1)))
        information = rest[:-1, :-1] + np.diag(self._scale == 0)
        squares = rest[-1, -1] - rest[-1, :-1] @ np.linalg.solve(information, rest[:-1, -1])
        volume = np.linalg.slogdet(inner)[1].sum() + np.linalg.slogdet(information)[1]
        return factor, information, squares, volume

    def cost(self, x: Array) -> float:
        _, _, squares, volume = self._reduced(x[:-1])
        return float(self._df * x[-1] + (squares * np.exp(-2 * x[-1]) + volume) / 2)

    def with_best_sigma(self, entries: Array) -> Array:
        return np.append(entries, np.log(self._reduced(entries)[2] / self._df) / 2)

    def variances(self, x: Array) -> Variances:
        (factor, information, *_), variance = self._reduced(x[:-1]), np.exp(2 * x[-1])
        inverse = np.linalg.inv(information) * self._scale * self._scale[:, None]
        return Variances(variance * inverse, variance * factor @ factor.T, variance)


def restricted_variances(solution: Solution) -> Variances:
    """Stacked: the REML estimates, then their change per standard error along each axis of x."""
    from scipy.optimize import minimize

    reml = Restricted(solution)
    best = minimize(lambda at: reml.cost(reml.with_best_sigma(at)), reml.start, jac="3-point")
    x = reml.with_best_sigma(best.x)
    steps = _STEP * np.eye(len(x))

    def gradient(at: Array) -> Array:
        return np.array([reml.cost(at + h) - reml.cost(at - h) for h in steps]) / (2 * _STEP)

    curvature, axes = np.linalg.eigh(
        [(gradient(x + h) - gradient(x - h)) / (2 * _STEP) for h in steps]
    )
    stack = [reml.variances(x)]
    for size, axis in zip(curvature, axes.T, strict=True):
        if size > _STEP:
            ends = zip(
                reml.variances(x + _STEP * axis), reml.variances(x - _STEP * axis), strict=True
            )
            stack.append(Variances(*((a - b) / (2 * _STEP * np.sqrt(size)) for a, b in ends)))
    return Variances(*map(np.array, zip(*stack, strict=True)))


def quadratic_forms(rows: Array, matrices: Array) -> Array:
    """r M r' for each matrix and each row: (matrices, rows)."""
    return np.array([np.vecdot(rows @ matrix, rows) for matrix in matrices])


def degrees_of_freedom(variance: Array, most: float) -> Array:
    """For variances (1 + axes, k), stacked as above."""
    return np.clip(
        np.nan_to_num(2 / np.sum((variance[1:] / variance[0]) ** 2, axis=0), nan=most), 1, most
    )


def joint_test(
    value: Array, contrasts: Array, variances: Variances, most: float
) -> tuple[float, float]:
    """Chi-squared for several contrasts of the coefficients, and the second df of its F.

    They are turned into independent ones, and F is given their mean (Fai and Cornelius 1996).
    """
    sizes, axes = np.linalg.eigh(contrasts @ variances.coefficients[0] @ contrasts.T)
    kept = sizes > 1e-12 * sizes.max()
    df = degrees_of_freedom(quadratic_forms(axes.T[kept] @ contrasts, variances.coefficients), most)
    mean = np.mean(df / (df - 2)) if df.min() > 2 else np.nan
    return float(np.sum((value @ axes[:, kept]) ** 2 / sizes[kept])), float(
        df.min() if np.isnan(mean) else 2 * mean / (mean - 1)
    )
