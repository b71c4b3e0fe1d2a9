"""Aitken's relaxation of a fixed-point iteration, which speeds up creeping and damps swinging.

With d the move that a cycle proposes, the share of it to make is
w = w_old * d_old'(d_old - d) / |d_old - d|**2 (Irons and Tuck 1969), here in the metric J'J.
"""

import numpy as np

from nlwidgets.arrays import Array


class Aitken:
    """For a batch of fixed-point iterations: what share of each proposed move to make."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._move, self._pull = np.zeros(shape), np.zeros(shape)
        self._share = np.ones(shape[0])

    def share(self, positions: Array, move: Array, pull: Array, near: Array) -> Array:
        """`pull` is the move times J'J. Only a member that is `near` its end may overshoot."""
        change, before = self._pull[positions] - pull, self._move[positions]
        share = (
            self._share[positions] * np.vecdot(before, change) / np.vecdot(before - move, change)
        )
        share = np.clip(np.where(share > 0, share, 1.0), 0.3, np.where(near, 3.0, 1.0))
        self._move[positions], self._pull[positions], self._share[positions] = move, pull, share
        return share
