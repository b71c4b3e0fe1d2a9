"""How much a drag changes the curve, to first order, when it changes as little as it can."""

from collections.abc import Sequence

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.library.placing.view import View

#: No handle may move any part of the curve this many times as far as the hand moves.
MOST_LEVERAGE = 6.0
#: A change in a parameter by a factor of e counts as a move of the curve by this much of the view.
DRIFT = 0.1


class LeastChange:
    """Of some of the free parameters. A pull is a row: how far a handle moves with each one."""

    def __init__(self, view: View, names: Sequence[str]) -> None:
        self.columns = [view.free.index(name) for name in names]
        self._units = view.units[self.columns]
        self._curve = view.rises[:, self.columns] * view.notice[:, None] * self._units
        self._drift = DRIFT / np.hypot(1, [view.values[name] for name in names] / self._units)
        self._drift = np.nan_to_num(self._drift).clip(1e-12)
        costs = np.vstack([self._curve / np.sqrt(len(self._curve)), np.diag(self._drift)])
        self._whitening = np.linalg.inv(np.linalg.qr(costs, mode="r"))

    def _scaled(self, pulls: Sequence[Array]) -> Array:
        return np.nan_to_num(np.array(pulls)[:, self.columns] * self._units, posinf=0, neginf=0)

    def _responses(self, pulls: Sequence[Array]) -> Array:
        """A column for each pull: the change that moves it by 1 and leaves the others."""
        left, sizes, right = np.linalg.svd(self._scaled(pulls) @ self._whitening, False)
        return self._whitening @ (right.T / sizes.clip(1e-100)) @ left.T

    def leverages(self, pulls: Sequence[Array]) -> Array:
        if len(pulls) > len(self.columns):
            return np.full(len(pulls), np.inf)
        responses = self._responses(pulls)
        changes = np.vstack([self._curve @ responses, self._drift[:, None] * responses])
        return np.abs(changes).max(axis=0)

    def pairing(self, pulls: Sequence[Array]) -> list[int]:
        """The parameter that each pull sets, by the relative gain array (Bristol 1966)."""
        from scipy.optimize import linear_sum_assignment

        gains = self._scaled(pulls) * self._responses(pulls).T
        claims = np.abs(gains) / (1 + np.abs(gains)) * np.where(gains > 0, 1, 0.1)
        return list(linear_sum_assignment(claims, maximize=True)[1])

    def shares(self, pulls: Sequence[Array]) -> Array:
        """A row for each pull: how far each parameter's part in it moves the curve."""
        return np.abs(self._responses(pulls)).T
