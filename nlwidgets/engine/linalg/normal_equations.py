"""The normal equations, J'J step = J'r, of many least-squares problems at once.

A Gram matrix is that of [J r], so it holds J'J, the gradient J'r and the sum of squares r'r.
Each form solves (S J'J S + ridge) z = S b and returns S z. The scale S gives the system a unit
diagonal (Marquardt 1963), and a scale of zero holds a coefficient where it is.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.small_systems import (
    LEAST_RIDGE,
    eliminate,
    reciprocal,
    root,
    solve_each,
    unit_scale,
)

#: Elements per temporary array. Larger ones leave the cache, and the allocator's fast path.
CHUNK = 12_000


@cache
def _places(width: int) -> tuple[Array, Array]:
    """Of the diagonal of J'J, and of J'r, in a flattened Gram matrix."""
    each = np.arange(width - 1)
    return each * (width + 1), (each + 1) * width - 1


def damped(gram: Array, scale: Array, ridge: Array | float) -> Array:
    """The scaled and damped J'J of the first k coefficients, for scales (batch, k)."""
    batch, size = scale.shape
    system = np.multiply(gram[:, :size, :size], scale[:, :, None], order="C")
    system *= scale[:, None, :]
    system.reshape(batch, size * size)[:, :: size + 1] += ridge
    return system


def _solve_many(gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
    """For right sides (batch, p, k)."""
    size, scale = scale.shape[1], scale.T.copy()
    rows = np.empty((size, size + right.shape[2], len(gram)))
    rows[:, :size], rows[:, size:] = gram[:, :-1, :-1].transpose(1, 2, 0), right.transpose(1, 2, 0)
    rows *= scale[:, None]
    rows[:, :size] *= scale
    rows.reshape(-1, len(gram))[:: rows.shape[1] + 1] += np.transpose(ridge)
    eliminate(rows, size)
    return (rows[:, size:] * scale[:, None]).transpose(2, 0, 1).copy()


class Form:
    """How a batch's Gram matrices are stored. Each method but `gram` is given such a batch."""

    @property
    def is_blocked(self) -> bool:
        return isinstance(self, Blocked)

    def gram(self, stack: Array) -> Array:
        """From columns of shape (p + 1, batch, rows)."""
        raise NotImplementedError

    def value(self, gram: Array) -> Array:
        """r'r, as a view that can be written to."""
        return gram[:, -1]

    def gradient(self, gram: Array) -> Array:
        raise NotImplementedError

    def norms(self, gram: Array) -> Array:
        """The lengths of the Jacobian's columns."""
        raise NotImplementedError

    def scale(self, gram: Array) -> Array:
        return reciprocal(self.norms(gram))

    def times(self, gram: Array, step: Array) -> Array:
        raise NotImplementedError

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        raise NotImplementedError

    @property
    def unblocked(self) -> "Form":
        return DENSE

    def with_rows(self, gram: Array, rows: Array) -> Array:
        """In the `unblocked` form, with more rows (batch, k, p + 1) of [J r]."""
        raise NotImplementedError

    def moves(self, gram: Array, scale: Array) -> Array:
        """Of an unblocked form: the inverse of J'J, with each row over the root of its diagonal."""
        (batch, size), (_, stored, sizes) = scale.shape, self.stored(gram)
        inverse = _solve_many(
            stored, np.eye(size)[None].repeat(batch, 0), scale * sizes, LEAST_RIDGE
        )
        rows = unit_scale(inverse.diagonal(0, 1, 2))[:, :, None]
        return inverse * rows * np.atleast_2d(reciprocal(np.asarray(sizes)))[:, None]

    def stored(self, gram: Array) -> tuple["Dense | Blocked", Array, Array | float]:
        """A plain form and its Gram matrices, and what the Jacobian's columns were divided by."""
        assert isinstance(self, Dense | Blocked)
        return self, gram, 1.0


class Dense(Form):
    """Gram matrices of shape (batch, p + 1, p + 1)."""

    def gram(self, stack: Array) -> Array:
        columns = stack.transpose(1, 0, 2)
        if len(stack) > 6:
            return columns @ columns.transpose(0, 2, 1)
        if stack[0].size < 2_000:
            return np.vecdot(columns[:, :, None], columns[:, None], order="C")
        gram = np.empty((len(columns), len(stack), len(stack)))
        for i in range(len(stack)):
            gram[:, i, i:] = gram[:, i:, i] = np.vecdot(stack[i], stack[i:]).T
        return gram

    def cuts(self, rows: int) -> Array:
        """The first row of each run, for a long table's Gram matrices to be formed run by run."""
        return np.arange(0, rows, CHUNK)

    def total(self, grams: list[Array], rows: int) -> Array:
        """Of the runs' Gram matrices."""
        return np.sum(grams, axis=0)

    def with_rows(self, gram: Array, rows: Array) -> Array:
        return gram + rows.swapaxes(1, 2) @ rows

    def equilibrate(self, stack: Array) -> Array:
        """Divide the Jacobian's columns by their largest entries (batch, p), and return those."""
        sizes = np.abs(stack[:-1]).max(axis=2, keepdims=True)
        stack[:-1] *= reciprocal(sizes)
        return sizes[..., 0].T

    def value(self, gram: Array) -> Array:
        return gram[:, -1, -1]

    def gradient(self, gram: Array) -> Array:
        return gram.reshape(len(gram), -1).take(_places(gram.shape[1])[1], 1)

    def norms(self, gram: Array) -> Array:
        return root(gram.reshape(len(gram), -1).take(_places(gram.shape[1])[0], 1))

    def times(self, gram: Array, step: Array) -> Array:
        return np.vecdot(gram[:, :-1, :-1], step[:, None])

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        batch, size = scale.shape
        if size == 1:
            return right * scale / (gram[:, 0, :1] * scale * scale + ridge) * scale
        if size <= 6 and batch > 120:
            return _solve_many(gram, right[..., None], scale, ridge).reshape(batch, size)
        solved = solve_each(damped(gram, scale, ridge), (right * scale)[..., None])
        return solved.reshape(batch, size) * scale


@dataclass(frozen=True, eq=False)
class Blocked(Form):
    """Rows fall into blocks, each with coefficients of its own beside some that all share.

    The m columns come in the order: own, shared, residual. A Gram matrix is kept flat: first each
    block's rows for its own coefficients (q, m, blocks), then the rest, summed over the blocks. The
    own coefficients are eliminated block by block (a Schur complement), so the work is linear in
    the number of blocks.
    """

    #: Each block's first row.
    starts: Array
    #: (blocks, q) coefficients; -1 where a block has none.
    own: Array
    shared: Array
    size: int

    def gram(self, stack: Array) -> Array:
        (m, batch, rows), (blocks, q) = stack.shape, self.own.shape
        own = np.empty((batch, q, m, blocks))
        sums = own.transpose(1, 2, 0, 3)
        equal = self._equal and self.starts[-1] * blocks == rows * (blocks - 1)
        columns = stack.reshape(m, batch, blocks, -1) if equal else stack
        for i in range(q):
            if equal:
                sums[i, i:] = np.vecdot(columns[i], columns[i:])
            else:
                sums[i, i:] = np.add.reduceat(columns[i] * columns[i:], self.starts, -1)
            sums[i, :i] = sums[:i, i]
        return np.concatenate([own.reshape(batch, -1), DENSE.gram(stack[q:]).reshape(batch, -1)], 1)

    def parts(self, gram: Array) -> tuple[Array, Array]:
        """Views of the blocks' rows (batch, q, m, blocks), and of the dense rest."""
        batch, q, rest = len(gram), self.own.shape[1], len(self.shared) + 1
        own, common = gram[:, : -rest * rest], gram[:, -rest * rest :]
        return own.reshape(batch, q, q + rest, -1), common.reshape(batch, rest, rest)

    def cuts(self, rows: int) -> Array:
        """Where a block begins, if one does nearby: whole blocks of one length are quickest."""
        even = DENSE.cuts(rows)
        earlier = self.starts[np.searchsorted(self.starts, even, "right") - 1]
        long = self.starts[np.diff(self.starts, append=rows) > CHUNK / 2]
        return np.union1d(np.where(even - earlier < CHUNK / 2, earlier, even), long)

    def total(self, grams: list[Array], rows: int) -> Array:
        total = np.zeros((len(grams[0]), self._length))
        own, common = self.parts(total)
        firsts = np.searchsorted(self.starts, self.cuts(rows), "right") - 1
        for first, (some, more) in zip(firsts.tolist(), map(self.parts, grams), strict=True):
            own[..., first : first + some.shape[3]] += some
            common += more
        return total

    def equilibrate(self, stack: Array) -> Array:
        q, lengths = self.own.shape[1], np.diff(self.starts, append=stack.shape[2])
        sizes = np.maximum.reduceat(np.abs(stack[:q]), self.starts, axis=2)
        stack[:q] *= reciprocal(sizes).repeat(lengths, axis=2)
        return self._joined(sizes.swapaxes(0, 1), DENSE.equilibrate(stack[q:]))

    def with_rows(self, gram: Array, rows: Array) -> Array:
        (own, common), q, width = self.parts(gram), self.own.shape[1], self.size + 2
        # A coefficient that a block lacks goes to a spare last row and column.
        seen = np.vstack([self._seen, np.full(len(self.starts), self.size)])
        full = np.zeros((len(gram), width, width))
        full[:, seen[:q, None], seen] = full[:, seen, seen[:q, None]] = own
        full[:, seen[q:, :1], seen[q:, 0]] = common
        return DENSE.with_rows(full[:, :-1, :-1], rows)

    def _joined(self, own: Array, shared: Array) -> Array:
        """A vector of coefficients from its parts, (batch, q, blocks) and (batch, shared)."""
        return np.concatenate([own.reshape(len(own), -1), shared], 1).take(self._sources, 1)

    def deal(self, vector: Array) -> Array:
        """Each block's view (batch, m - 1, blocks) of a vector of coefficients."""
        dealt = vector.take(self._seen, 1)
        return dealt if self._present is None else np.where(self._present, dealt, 0.0)

    @cached_property
    def _length(self) -> int:
        rest = len(self.shared) + 1
        return self.own.size * (self.own.shape[1] + rest) + rest * rest

    @cached_property
    def _diagonal_and_gradient(self) -> tuple[Array, Array]:
        """Their positions in a Gram matrix."""
        own, common = self.parts(np.arange(self._length)[None])
        diagonal = self._joined(
            own.diagonal(0, 1, 2).swapaxes(1, 2), common.diagonal(0, 1, 2)[:, :-1]
        )
        return diagonal[0], self._joined(own[:, :, -1], DENSE.gradient(common))[0]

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

    def gradient(self, gram: Array) -> Array:
        return gram.take(self._diagonal_and_gradient[1], 1)

    def norms(self, gram: Array) -> Array:
        return root(gram.take(self._diagonal_and_gradient[0], 1))

    def times(self, gram: Array, step: Array) -> Array:
        (own, common), q, dealt = self.parts(gram), self.own.shape[1], self.deal(step)
        across = np.add.reduce(np.vecdot(own[:, :, q:-1], dealt[:, :q, None]), 1)
        shared = across + DENSE.times(common, dealt[:, q:, 0])
        return self._joined(np.add.reduce(own[:, :, :-1] * dealt[:, None], 2), shared)

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        (own, common), q, shared = self.parts(gram), self.own.shape[1], self.shared
        right, ridge, scales = right * scale, ridge + np.zeros(scale.shape), self.deal(scale)
        rows = own * scales[:, :q, None]
        rows[:, :, :-1] *= scales[:, None]
        # A coefficient that a block lacks has a scale of zero, so any right side and ridge will do.
        rows[:, :, -1], ridges = right.take(self._seen[:q], 1), ridge.take(self._seen[:q], 1)
        rows.reshape(len(rows), -1, rows.shape[3])[:, :: rows.shape[2] + 1] += ridges + LEAST_RIDGE
        border = rows[:, :, q:-1].copy()
        eliminate(rows.transpose(1, 2, 0, 3), q)
        taken = np.add.reduce(border @ rows[:, :, q:].swapaxes(2, 3), 1)
        system = damped(common, scales[:, q:, 0], ridge.take(shared, 1) + LEAST_RIDGE)
        found = solve_each(
            system - taken[..., :-1], right.take(shared, 1)[..., None] - taken[..., -1:]
        )
        follows = found[:, None].swapaxes(2, 3) @ rows[:, :, q:-1]
        return self._joined(rows[:, :, -1] - follows[:, :, 0], found[..., 0]) * scale


DENSE = Dense()
