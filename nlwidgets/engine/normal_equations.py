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
from nlwidgets.engine.systems import LEAST_RIDGE, diagonal_of, eliminate, scaled_rows, solve_each

#: Elements per temporary array. Larger ones leave the cache, and the allocator's fast path.
CHUNK = 12_000


class _Places(NamedTuple):
    """Positions in a flattened Gram matrix. Taking them is quicker than working on a view."""

    diagonal: Array
    gradient: Array
    #: J'J, and the row and the column of each of its entries.
    matrix: Array
    rows: Array
    columns: Array


@lru_cache(maxsize=64)
def _places(width: int, size: int) -> _Places:
    """For the first `size` coefficients of a matrix that is `width` square."""
    each, (rows, columns) = np.arange(size), np.indices((size, size))
    return _Places(
        each * (width + 1), (each + 1) * width - 1, rows * width + columns, rows, columns
    )


def damped(gram: Array, scale: Array, ridge: Array | float) -> Array:
    """The scaled and damped J'J of the first k coefficients, for scales (batch, k)."""
    (batch, size), width = scale.shape, gram.shape[-1]
    places = _places(width, size)
    system = gram.reshape(batch, width * width).take(places.matrix, 1)
    system *= scale.take(places.rows, 1)
    system *= scale.take(places.columns, 1)
    system.reshape(batch, size * size)[:, :: size + 1] += ridge
    return system


def _solve_many(gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
    """For right sides (batch, p, k)."""
    size, scale = scale.shape[1], scale.T.copy()
    rows = scaled_rows(gram[:, :-1, :-1].transpose(1, 2, 0).copy(), scale, right.shape[2])
    np.multiply(right.transpose(1, 2, 0), scale[:, None], out=rows[:, size:])
    diagonal_of(rows)[...] += np.transpose(ridge)
    eliminate(rows, size)
    return (rows[:, size:] * scale[:, None]).transpose(2, 0, 1).copy()


def _products(stack: Array, out: Array) -> None:
    """Fill `out` (m, m, ...) with the sums of products of columns (m, ..., rows)."""
    for i in range(len(stack)):
        out[i, i:] = out[i:, i] = np.vecdot(stack[i], stack[i:])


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
        _products(stack, gram.transpose(1, 2, 0))
        return gram

    def cuts(self, rows: int) -> Array:
        """The first row of each run, for a long table's Gram matrices to be formed run by run."""
        return np.arange(0, rows, CHUNK)

    def total(self, grams: list[Array], rows: int) -> Array:
        """Of the runs' Gram matrices."""
        return np.sum(grams, axis=0)

    def dense(self, gram: Array) -> Array:
        return gram

    def value(self, gram: Array) -> Array:
        return gram[:, -1, -1]

    def set_value(self, gram: Array, value: Array) -> None:
        gram[:, -1, -1] = value

    def gradient(self, gram: Array) -> Array:
        batch, width, _ = gram.shape
        return gram.reshape(batch, -1).take(_places(width, width - 1).gradient, 1)

    def diagonal(self, gram: Array) -> Array:
        batch, width, _ = gram.shape
        return gram.reshape(batch, -1).take(_places(width, width - 1).diagonal, 1)

    def times(self, gram: Array, step: Array) -> Array:
        return np.vecdot(gram[:, :-1, :-1], step[:, None])

    def inverse(self, gram: Array, scale: Array) -> Array:
        batch, size = scale.shape
        return _solve_many(gram, np.eye(size)[None].repeat(batch, 0), scale, LEAST_RIDGE)

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        batch, size = scale.shape
        if size == 1:
            return right * scale / (gram[:, 0, :1] * scale * scale + ridge) * scale
        if size <= 6 and batch > 120:
            return _solve_many(gram, right[..., None], scale, ridge).reshape(batch, size)
        solved = solve_each(damped(gram, scale, ridge), (right * scale)[..., None])
        return solved.reshape(batch, size) * scale


@dataclass(frozen=True, eq=False)
class Blocked:
    """Rows fall into blocks, each with coefficients of its own beside some that all share.

    Gram matrices have shape (batch, m, m, blocks), in the order: own, shared, residual. The own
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
        gram = np.empty((batch, m, m, blocks), dtype=stack.dtype)
        sums = gram.transpose(1, 2, 0, 3)
        if not (self._equal and self.starts[-1] * blocks == rows * (blocks - 1)):
            for i in range(m):
                sums[i, i:] = sums[i:, i] = np.add.reduceat(stack[i] * stack[i:], self.starts, -1)
        elif m > 6:
            by_block = DENSE.gram(stack.reshape(m, batch * blocks, -1))
            gram[:] = by_block.reshape(batch, blocks, m, m).transpose(0, 2, 3, 1)
        else:
            _products(stack.reshape(m, batch, blocks, -1), sums)
        return gram

    def cuts(self, rows: int) -> Array:
        """Where a block begins, if one does nearby: whole blocks of one length are quickest."""
        even = DENSE.cuts(rows)
        earlier = self.starts[np.searchsorted(self.starts, even, "right") - 1]
        long = self.starts[np.diff(self.starts, append=rows) > CHUNK / 2]
        return np.union1d(np.where(even - earlier < CHUNK / 2, earlier, even), long)

    def total(self, grams: list[Array], rows: int) -> Array:
        total = np.zeros((*grams[0].shape[:3], len(self.starts)), grams[0].dtype)
        firsts = np.searchsorted(self.starts, self.cuts(rows), "right") - 1
        for first, gram in zip(firsts.tolist(), grams, strict=True):
            total[..., first : first + gram.shape[3]] += gram
        return total

    def dense(self, gram: Array) -> Array:
        """The same Gram matrices in the other form."""
        q, width = self.own.shape[1], self.size + 2
        # A coefficient that a block lacks goes to a spare last row and column.
        seen = np.vstack([self._seen, np.full(len(self.starts), self.size)])
        full = np.zeros((len(gram), width, width), gram.dtype)
        full[:, seen[:, None], seen] = gram
        full[:, seen[q:, :1], seen[q:, 0]] = gram[:, q:, q:].sum(axis=3)
        return full[:, :-1, :-1].copy()

    def _joined(self, own: Array, shared: Array) -> Array:
        """A vector of coefficients from its parts, (batch, q, blocks) and (batch, shared)."""
        return np.concatenate([own.reshape(len(own), -1), shared], 1).take(self._sources, 1)

    def _collect(self, parts: Array) -> Array:
        """Per-block contributions (batch, m - 1, blocks), summed per coefficient."""
        q = self.own.shape[1]
        return self._joined(parts[:, :q], np.add.reduce(parts[:, q:], 2))

    def deal(self, vector: Array) -> Array:
        """Each block's view (batch, m - 1, blocks) of a vector of coefficients."""
        dealt = vector.take(self._seen, 1)
        return dealt if self._present is None else np.where(self._present, dealt, 0.0)

    @cached_property
    def _seen(self) -> Array:
        return np.concatenate([self.own.T, self.shared[:, None].repeat(len(self.own), 1)])

    @cached_property
    def _present(self) -> Array | None:
        return self._seen >= 0 if self.own.min() < 0 else None

    @cached_property
    def _sources(self) -> Array:
        sources, coefficients = np.empty(self.size + 1, int), np.append(self.own.T, self.shared)
        sources[coefficients] = np.arange(len(coefficients))
        return sources[:-1]

    @cached_property
    def _equal(self) -> bool:
        lengths = self.starts[1:] - self.starts[:-1]
        return not np.count_nonzero(lengths != lengths[:1])

    def value(self, gram: Array) -> Array:
        return np.add.reduce(gram[:, -1, -1], 1)

    def set_value(self, gram: Array, value: Array) -> None:
        gram[:, -1, -1] = 0
        gram[:, -1, -1, 0] = value

    def gradient(self, gram: Array) -> Array:
        return self._collect(gram[:, -1, :-1])

    def diagonal(self, gram: Array) -> Array:
        batch, m, _, blocks = gram.shape
        return self._collect(gram.reshape(batch, m * m, blocks)[:, : -1 : m + 1])

    def times(self, gram: Array, step: Array) -> Array:
        return self._collect(np.einsum("bijk,bjk->bik", gram[:, :-1, :-1], self.deal(step)))

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        q, shared, batch = self.own.shape[1], self.shared, len(gram)
        right, ridge = right * scale, ridge + np.zeros(scale.shape) + LEAST_RIDGE
        scales = self.deal(scale).swapaxes(0, 1)
        rows = scaled_rows(gram[:, :-1, :-1].transpose(1, 2, 0, 3), scales, 1)
        # A coefficient that a block lacks has a scale of zero, so any right side and ridge will do.
        rows[:q, -1], rows[q:, -1] = right.take(self._seen[:q], 1).swapaxes(0, 1), 0.0
        diagonal_of(rows)[:q] += ridge.take(self._seen[:q], 1).swapaxes(0, 1)
        eliminate(rows, q)
        reduced = np.add.reduce(rows[q:, q:], 3)
        diagonal_of(reduced)[...] += ridge.take(shared, 1).T
        reduced = reduced.transpose(2, 0, 1)
        common = solve_each(reduced[..., :-1], reduced[..., -1:] + right.take(shared, 1)[..., None])
        own = rows[:q, -1] - np.einsum("isbk,bs->ibk", rows[:q, q:-1], common[..., 0])
        return self._joined(own.swapaxes(0, 1), common.reshape(batch, len(shared))) * scale


Form = Dense | Blocked
DENSE = Dense()
