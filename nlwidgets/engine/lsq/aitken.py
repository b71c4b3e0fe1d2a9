"""Speeding up an alternation that creeps, and calming one that swings (Aitken's method)."""

import numpy as np

from nlwidgets.arrays import Array


class Aitken:
    """For a batch of fixed-point iterations: what share of each proposed move to make."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._move, self._pull = np.zeros(shape), np.zeros(shape)
        self._share = np.ones(shape[0])

    def share(self, members: Array, move: Array, pull: Array, near: Array) -> Array:
        """`pull` is the move times J'J. Only a member that is `near` its end may overshoot."""
        change, before = self._pull[members] - pull, self._move[members]
        share = self._share[members] * np.vecdot(before, change) / np.vecdot(before - move, change)
        share = np.clip(np.where(share > 0, share, 1.0), 0.3, np.where(near, 3.0, 1.0))
        self._move[members], self._pull[members], self._share[members] = move, pull, share
        return share
