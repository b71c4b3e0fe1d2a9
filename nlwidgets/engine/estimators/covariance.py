"""The inverse of J'J as a factor, and the directions that the data do not determine.

A well-conditioned Gram matrix is factorised as it is. Otherwise its squared condition number would
cost digits, and the Jacobian's own QR is used.
"""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array, Matrix
from nlwidgets.engine.linalg.normal_equations import CHUNK, Blocked, damped
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.thresholds import (
    FAR_FROM_ZERO,
    FAR_RANK_TOLERANCE,
    GRAM_RANK_TOLERANCE,
    NULL_LOADING,
    RANK_TOLERANCE,
)

WELL_CONDITIONED = 1e-5
_SENSITIVE = 1e-2


@dataclass(frozen=True, eq=False)
class Covariance:
    """cov[i, j] = factor[i] @ factor[j]; across blocks, only the first `shared` columns count."""

    factor: Array
    shared: int
    #: Each coefficient's block.
    block: Array
    #: Coefficients that a change in the others can stand in for.
    lost: Array
    rank: int
    #: The Gauss-Newton step that remains, where the Jacobian's QR was taken.
    step: Array | None = None

    def scaled(self, dispersion: float) -> "Covariance":
        return replace(self, factor=self.factor * np.sqrt(dispersion))

    def widened(self, column: Array) -> "Covariance":
        """With the outer product of this column added."""
        return replace(self, factor=np.column_stack([column, self.factor]), shared=self.shared + 1)

    def times(self, vector: Array) -> Array:
        """The matrix times a vector."""
        common, own = np.split(self.factor, [self.shared], axis=1)
        by_block = np.zeros((self.block.max() + 2, own.shape[1]))
        np.add.at(by_block, self.block, own * vector[:, None])
        return np.asarray(common @ (vector @ common) + np.vecdot(own, by_block[self.block]))

    def spread_out(self) -> Matrix:
        """F with F F' the whole matrix: the shared columns, and then each block's own."""
        from scipy.sparse import csr_array

        (size, width), own = self.factor.shape, self.factor.shape[1] - self.shared
        columns = np.arange(width)
        places = columns + (columns >= self.shared) * own * np.maximum(self.block, 0)[:, None]
        shape = size, self.shared + own * (self.block.max(initial=0) + 1)
        return csr_array((self.factor.ravel(), places.ravel(), width * np.arange(size + 1)), shape)

    def first(self, size: int) -> "Covariance":
        return replace(
            self, factor=self.factor[:size], block=self.block[:size], lost=self.lost[:size]
        )

    @property
    def se(self) -> Array:
        return np.hypot.reduce(self.factor, axis=1, initial=0.0)

    def _products(self, left: Array, which: Array | slice) -> Array:
        products = left[:, : self.shared] @ self.factor[:, : self.shared].T
        if self.shared == self.factor.shape[1]:
            return products
        together = self.block[which, None] == self.block
        return products + (left[:, self.shared :] @ self.factor[:, self.shared :].T) * together

    def rows(self, which: Array | slice = slice(None)) -> Array:
        """Rows of the matrix; all of them by default."""
        return self._products(self.factor[which], which)

    def moves(self, which: Array) -> Array:
        """How all the coefficients follow as each of these moves by one standard error.

        They are its rows over that error, and stay in range where a variance of 1e-400 does not.
        """
        se = self.se[which, None]
        return self._products(self.factor[which] / np.where(se > 0, se, 1.0), which)

    def se_of(self, slopes: Array, index: Array) -> Array:
        """Delta-method standard errors, for one member's result of `GroupedMean.with_slopes`."""
        factor = np.vstack([self.factor, np.zeros(self.factor.shape[1])])
        size = max(1, 2_000_000 // max(factor.shape[1], 1))
        se = np.empty(slopes.shape[1])
        for rows in (slice(at, at + size) for at in range(0, len(se), size)):
            total = sum(s[rows, None] * factor[i[rows]] for s, i in zip(slopes, index, strict=True))
            se[rows] = np.linalg.norm(total, axis=1)
        return se


def _spectrum(gram: Array, scale: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors of each scaled J'J. A held coefficient's value is 1."""
    return np.linalg.eigh(damped(gram, scale, scale == 0))


def _inverse_root(gram: Array, scale: Array, least: float) -> tuple[Array, Array]:
    """For a batch of Gram matrices: F with F F' the pseudo-inverse of J'J, and the null vectors."""
    values, vectors = _spectrum(gram, scale)
    kept = values[:, None, :] > least
    roots = vectors * kept / np.sqrt(np.maximum(values, least))[:, None, :]
    return roots * scale[..., None], vectors * ~kept


def is_far_from_zero(x: Array) -> bool:
    return bool(np.abs(x).min() > FAR_FROM_ZERO * np.ptp(x) > 0)


def _dense(objective: Objective, theta: Array, gram: Array, scale: Array) -> Covariance:
    size, block = len(theta), np.zeros(len(theta), dtype=int)

    def spectrum(grams: Array) -> tuple[Array, Array]:
        _, stored, sizes = objective.form.stored(grams)
        return _spectrum(stored, scale[None] * sizes)

    values, vectors = spectrum(gram[None])
    if WELL_CONDITIONED < values[0, 0] < _SENSITIVE:
        # The solver's Gram matrix is from before its last tiny step, which would cost digits here.
        values, vectors = spectrum(objective.gram(theta[None], ONE_SET))
    if values[0, 0] > WELL_CONDITIONED:
        factor = vectors[0] / np.sqrt(values) * scale[:, None]
        rank = int(np.count_nonzero(scale))
        return Covariance(factor, size, block, np.zeros(size, dtype=bool), rank)
    moving = scale > 0
    stack = objective.stack(theta[None], ONE_SET)[:, 0]
    if objective.is_squares and (objective.mean.is_linear or objective.rows <= CHUNK):
        # Large terms that cancel, as in a polynomial in years, leave too few digits in a double.
        stack[-1] = objective.precise_residuals(theta)
    columns = np.vstack([stack[:-1][moving] * scale[moving, None], stack[-1]])
    triangle = np.zeros((len(columns), len(columns)))
    triangle[: objective.rows] = np.linalg.qr(columns.T, mode="r")
    left, singular, right = np.linalg.svd(triangle[:-1, :-1])
    kept = singular > RANK_TOLERANCE * singular[0]
    if not kept.all() and any(map(is_far_from_zero, objective.variables.values())):
        kept = singular > FAR_RANK_TOLERANCE * singular[0]
    factor, lost = np.zeros((size, kept.sum())), np.zeros(size, dtype=bool)
    factor[moving] = right[kept].T / singular[kept] * scale[moving, None]
    lost[moving] = np.linalg.norm(right[~kept], axis=0) > NULL_LOADING
    step = factor @ (left[:, kept].T @ triangle[:-1, -1])
    return Covariance(factor, factor.shape[1], block, lost, int(kept.sum()), step)


def factorise_blocks(form: Blocked, gram: Array, scale: Array) -> Covariance:
    q, shared = form.own.shape[1], form.shared
    (rows,), (rest,) = form.parts(gram[None])
    rows, own_scale = rows.transpose(2, 0, 1), form.deal(scale[None])[0, :q].T
    own, own_null = _inverse_root(rows[..., :q].copy(), own_scale, GRAM_RANK_TOLERANCE)
    border = rows[..., q:-1]
    follows = own @ (own.swapaxes(1, 2) @ border)
    schur = rest[:-1, :-1] - np.tensordot(border, follows, ((0, 1), (0, 1)))
    (common,), (null,) = _inverse_root(schur[None], scale[None, shared], 100 * GRAM_RANK_TOLERANCE)

    factor, lost = np.zeros((form.size + 1, len(shared) + q)), np.zeros(form.size + 1, dtype=bool)
    factor[form.own] = np.concatenate([-follows @ common, own], axis=2)
    factor[shared, : len(shared)] = common
    dragged = follows @ (null * scale[shared, None]) / np.where(own_scale, own_scale, 1)[..., None]
    lost[form.own] = (
        np.linalg.norm(np.concatenate([own_null, dragged], axis=2), axis=2) > NULL_LOADING
    )
    lost[shared] = np.linalg.norm(null, axis=1) > NULL_LOADING
    block = np.full(form.size + 1, -1)
    block[form.own] = np.arange(len(rows))[:, None]
    missing = round(float(np.sum(own_null**2) + np.sum(null**2)))
    rank = int(np.count_nonzero(scale)) - missing
    return Covariance(factor[:-1], len(shared), block[:-1], lost[:-1], rank)


def factorise(objective: Objective, theta: Array, gram: Array, free: Array) -> Covariance:
    """For one fit and its Gram matrix, with the coefficients that are not `free` held."""
    scale = objective.form.scale(gram[None])[0] * free
    form, stored, sizes = objective.form.stored(gram[None])
    if isinstance(form, Blocked):
        found = factorise_blocks(form, stored[0], scale * np.ravel(sizes))
        found = replace(found, factor=found.factor * reciprocal(np.reshape(sizes, (-1, 1))))
    else:
        found = _dense(objective, theta, gram, scale)
    if np.count_nonzero(scale) < len(scale):
        found.lost[free & (scale == 0)] = True
    return found
