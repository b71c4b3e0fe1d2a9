"""The normal equations of many least-squares problems at once.

A Gram matrix is that of [J r], so it holds J'J, the gradient J'r and the sum of squares r'r.
Both forms solve (S J'J S + ridge) z = S b and return S z. The scale S gives the system a unit
diagonal, and a scale of zero holds a coefficient where it is.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array

#: Keeps a singular system solvable without disturbing one that is merely ill-conditioned.
LEAST_RIDGE = 4e-15
_LEAST = np.array(1e-290)
_LEAST_WIDE = np.longdouble(1e-290) ** (2 if np.finfo(np.longdouble).maxexp > 1024 else 1)


def unit_scale(diagonal: Array) -> Array:
    least = _LEAST if diagonal.dtype == float else _LEAST_WIDE
    return (diagonal > least).astype(float) / np.sqrt(np.maximum(diagonal, least))


class _Places(NamedTuple):
    """Positions in a flattened Gram matrix. Taking them is quicker than working on a view."""

    diagonal: Array
    gradient: Array
    #: J'J, and the row and the column of each of its entries.
    matrix: Array
    rows: Array
    columns: Array


@lru_cache(maxsize=32)
def _places(size: int) -> _Places:
    flat = np.arange(size * size).reshape(size, size)
    rows, columns = np.indices((size - 1, size - 1))
    return _Places(
        flat.diagonal()[:-1].copy(), flat[:-1, -1].copy(), flat[:-1, :-1].copy(), rows, columns
    )


def _damped(gram: Array, scale: Array, ridge: Array | float) -> Array:
    """The scaled and damped J'J, for Gram matrices (batch, m, m)."""
    batch, size = scale.shape
    places = _places(size + 1)
    system = gram.reshape(batch, -1).take(places.matrix, 1)
    system *= scale.take(places.rows, 1)
    system *= scale.take(places.columns, 1)
    system.reshape(batch, -1)[:, :: size + 1] += ridge
    return system


def _eliminate(system: Array, right: Array) -> Array:
    """Gauss-Jordan across a large batch of tiny systems, where a LAPACK call for each is slower.

    The systems are positive definite, so they need no pivoting.
    """
    size = system.shape[-1]
    rows = np.moveaxis(np.concatenate([system, right], axis=-1), (-2, -1), (0, 1)).copy()
    for k in range(size):
        pivot = rows[k, k + 1 :] / np.maximum(rows[k, k], LEAST_RIDGE / 8)
        rows[:, k + 1 :] -= rows[:, k, None] * pivot
        rows[k, k + 1 :] = pivot
    return np.moveaxis(rows[:, size:], (0, 1), (-2, -1))


def _solve(system: Array, right: Array) -> Array:
    if system.shape[-1] == 1:
        return right / system
    if system.shape[-1] <= 5 and system.size > 150 * system.shape[-1] ** 2:
        return _eliminate(system, right)
    system, right = system.astype(float, copy=False), right.astype(float, copy=False)
    try:
        return np.linalg.solve(system, right)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(np.nan_to_num(system), hermitian=True) @ right


@dataclass(frozen=True)
class Dense:
    """Gram matrices of shape (batch, p + 1, p + 1)."""

    def gram(self, stack: Array) -> Array:
        """From columns of shape (p + 1, batch, rows)."""
        columns = stack.transpose(1, 0, 2)
        if len(stack) > 6:
            return columns @ columns.transpose(0, 2, 1)
        if stack[0].size < 2_000:
            return np.vecdot(columns[:, :, None], columns[:, None], order="C")
        gram = np.empty((len(columns), len(stack), len(stack)), dtype=stack.dtype)
        for i, column in enumerate(stack):
            gram[:, i, i:] = gram[:, i:, i] = np.vecdot(column, stack[i:]).T
        return gram

    def value(self, gram: Array) -> Array:
        return gram[:, -1, -1]

    def set_value(self, gram: Array, value: Array) -> None:
        gram[:, -1, -1] = value

    def gradient(self, gram: Array) -> Array:
        return gram.reshape(len(gram), -1).take(_places(gram.shape[1]).gradient, 1)

    def diagonal(self, gram: Array) -> Array:
        return gram.reshape(len(gram), -1).take(_places(gram.shape[1]).diagonal, 1)

    def times(self, gram: Array, step: Array) -> Array:
        return np.vecdot(gram[:, :-1, :-1], step[:, None])

    def inverse(self, gram: Array, scale: Array) -> Array:
        system = _damped(gram, scale, LEAST_RIDGE)
        return _solve(system, scale[:, None] * np.eye(scale.shape[1])) * scale[:, :, None]

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        if scale.shape[1] == 1:
            return right * scale / (self.diagonal(gram) * scale * scale + ridge) * scale
        solved = _solve(_damped(gram, scale, ridge), (right * scale)[..., None])
        return solved.reshape(scale.shape) * scale


@dataclass(frozen=True, eq=False)
class Blocked:
    """Rows fall into blocks, each with coefficients of its own beside some that all share.

    Gram matrices have shape (batch, blocks, m, m), in the order: own, shared, residual. The own
    coefficients are eliminated block by block (a Schur complement), so the work is linear in the
    number of blocks.
    """

    #: Each block's first row.
    starts: Array
    #: (blocks, q) coefficients; -1 where a block has none.
    own: Array
    shared: Array
    size: int

    def gram(self, stack: Array) -> Array:
        m, batch, rows = stack.shape
        blocks = len(self.starts)
        if self._equal and self.starts[-1] * blocks == rows * (blocks - 1):
            gram = Dense().gram(stack.reshape(m, batch * blocks, -1))
            return gram.reshape(batch, blocks, m, m)
        gram = np.empty((batch, blocks, m, m), dtype=stack.dtype)
        for i in range(m):
            sums = np.add.reduceat(stack[i] * stack[i:], self.starts, axis=-1).transpose(1, 2, 0)
            gram[:, :, i, i:] = gram[:, :, i:, i] = sums
        return gram

    def _collect(self, parts: Array) -> Array:
        """Per-block contributions (batch, blocks, m - 1), summed per coefficient."""
        q = self.own.shape[1]
        total = np.zeros((len(parts), self.size + 1), dtype=parts.dtype)
        total[:, self.own] = parts[..., :q]
        total[:, self.shared] = parts[..., q:].sum(axis=1)
        return total[:, :-1]

    def deal(self, vector: Array) -> Array:
        """Each block's view (batch, blocks, m - 1) of a vector of coefficients."""
        padded = np.concatenate([vector, np.zeros((len(vector), 1))], axis=1)
        return padded.take(self._seen, axis=1)

    @cached_property
    def _seen(self) -> Array:
        return np.hstack([self.own, np.tile(self.shared, (len(self.own), 1))])

    @cached_property
    def _equal(self) -> bool:
        return len(np.unique(np.diff(self.starts))) < 2

    def value(self, gram: Array) -> Array:
        return gram[:, :, -1, -1].sum(axis=1)

    def set_value(self, gram: Array, value: Array) -> None:
        gram[:, :, -1, -1] = 0
        gram[:, 0, -1, -1] = value

    def gradient(self, gram: Array) -> Array:
        return self._collect(gram[:, :, :-1, -1])

    def diagonal(self, gram: Array) -> Array:
        return self._collect(gram.diagonal(0, 2, 3)[..., :-1])

    def times(self, gram: Array, step: Array) -> Array:
        return self._collect(np.vecdot(gram[:, :, :-1, :-1], self.deal(step)[:, :, None]))

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        q = self.own.shape[1]
        scales, rights = self.deal(scale), self.deal(right * scale)
        ridges = self.deal(ridge + np.zeros(scale.shape)) + LEAST_RIDGE
        ridges[:, 1:, q:] = 0
        flat = (len(gram) * len(self.own), -1)
        system = _damped(gram, scales.reshape(flat), ridges.reshape(flat))
        system = system.reshape(*scales.shape, -1)
        border = system[..., :q, q:]
        solved = _solve(system[..., :q, :q], np.concatenate([border, rights[..., :q, None]], -1))
        reduced = (border.swapaxes(-1, -2) @ solved).sum(axis=1)
        shared = _solve(
            system[..., q:, q:].sum(axis=1) - reduced[..., :-1],
            rights[:, 0, q:, None] - reduced[..., -1:],
        )[..., 0]
        step = np.zeros((len(gram), self.size + 1))
        step[:, self.own] = solved[..., -1] - np.vecdot(solved[..., :-1], shared[:, None, None])
        step[:, self.shared] = shared
        return step[:, :-1] * scale


Form = Dense | Blocked
DENSE = Dense()
