"""Least squares by the factor R of [J r] = QR, for columns that are too alike for J'J.

Where x is far from zero, the columns of a + b*min(x, c) differ only in their last digits, and
squaring them would lose those. Steps solve R'R step = J'r, the seminormal equations (Björck 1996,
section 6.6). The damping of a column follows the part of it that the linear ones cannot stand in
for, which does not depend on the origin of x.
"""

import math
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.normal_equations import DENSE, Dense, Form
from nlwidgets.engine.linalg.small_systems import LEAST_RIDGE, reciprocal, solve_each

#: Takes the place of `LEAST_RIDGE`, with twice the digits to spare.
_LEAST_RIDGE = 1e-28


def _factor(gram: Array) -> Array:
    width = math.isqrt(gram.shape[1] - 1)
    return gram[:, :-1].reshape(-1, width, width)


def _stored(rows: Array) -> Array:
    """From rows (batch, n, width) of [J r]."""
    batch, count, width = rows.shape
    factor = np.zeros((batch, width, width))
    factor[:, :count] = np.linalg.qr(rows, mode="r")
    return np.column_stack([factor.reshape(batch, -1), np.vecdot(factor[..., -1], factor[..., -1])])


def _ridged(scaled: Array, ridge: Array) -> Array:
    """The factor of scaled'scaled + ridge."""
    diagonal = np.sqrt(ridge + _LEAST_RIDGE)[:, None] * np.eye(scaled.shape[2])
    return np.asarray(np.linalg.qr(np.concatenate([scaled, diagonal], axis=1), mode="r"))


@dataclass(frozen=True, eq=False)
class Triangular(Form):
    """R is kept flat, with r'r after it."""

    #: A mask of the linear coefficients.
    linear: Array

    @property
    def unblocked(self) -> Form:
        return self

    def gram(self, stack: Array) -> Array:
        return _stored(stack.transpose(1, 2, 0))

    def with_rows(self, gram: Array, rows: Array) -> Array:
        return _stored(np.concatenate([_factor(gram), rows], axis=1))

    def gradient(self, gram: Array) -> Array:
        factor = _factor(gram)
        return np.sum(factor[..., :-1] * factor[..., -1:], axis=1)

    def norms(self, gram: Array) -> Array:
        return np.hypot.reduce(_factor(gram)[..., :-1], axis=1)

    def times(self, gram: Array, step: Array) -> Array:
        factor = _factor(gram)[..., :-1]
        return np.sum(factor * (factor @ step[..., None]), axis=1)

    def _own_shares(self, scaled: Array, held: Array) -> Array:
        order, count = np.argsort(~self.linear, kind="stable"), np.count_nonzero(self.linear)
        squares = np.square(_ridged(scaled[..., order], held[:, order]))
        shares = np.empty(held.shape)
        shares[:, self.linear] = squares.diagonal(0, 1, 2)[:, :count].min(
            axis=1, keepdims=True, initial=1.0
        )
        shares[:, ~self.linear] = squares[:, count:, count:].sum(axis=1)
        # A column that has faded below its scale keeps all of its damping.
        return shares / np.maximum(squares.sum(axis=1)[:, order.argsort()], _LEAST_RIDGE)

    def solve(self, gram: Array, right: Array, scale: Array, ridge: Array | float) -> Array:
        scaled = _factor(gram)[:, :-1, :-1] * scale[:, None]
        held, damping = np.where(scaled.any(axis=1), 0.0, 1.0), np.maximum(ridge - LEAST_RIDGE, 0.0)
        if np.any(damping):
            damping = damping * self._own_shares(scaled, held)
        factor = _ridged(scaled, damping + held)
        inner = solve_each(factor.swapaxes(1, 2), (right * scale)[..., None])
        return solve_each(factor, inner)[..., 0] * scale

    def moves(self, gram: Array, scale: Array) -> Array:
        factor = _ridged(_factor(gram)[:, :-1, :-1] * scale[:, None], 1.0 * (scale == 0))
        root = solve_each(factor, np.broadcast_to(np.eye(scale.shape[1]), factor.shape))
        directions = root * (reciprocal(np.hypot.reduce(root, axis=2)) * (scale > 0))[..., None]
        return np.asarray(directions @ root.swapaxes(1, 2) * scale[:, None])

    def stored(self, gram: Array) -> tuple[Dense, Array, Array]:
        sizes = self.norms(gram)
        factor = _factor(gram) * np.column_stack([reciprocal(sizes), np.ones(len(gram))])[:, None]
        return DENSE, factor.swapaxes(1, 2) @ factor, sizes
