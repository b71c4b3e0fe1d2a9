"""The likelihood of the linear mixed model w = X beta + Z b + error, and its maximum.

A unit's effects are b = L u, with u ~ N(0, sigma**2 I). With beta and sigma concentrated out, and Q
the penalised sum of squares, the cost is (n/2) log Q + sum(log|I + L'Z'WZL|)/2 + sum(log SD).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.generalised import inverted
from nlwidgets.engine.linalg.normal_equations import damped
from nlwidgets.engine.linalg.small_systems import eliminate, unit_scale
from nlwidgets.engine.lsq.bfgs import minimise
from nlwidgets.engine.problem.problem import Problem


class _Sums(NamedTuple):
    """The weighted columns, each unit's Z'[Z X w], and [X w]'[X w] over all units."""

    columns: Array
    products: Array
    whole: Array
    log_volume: float
    #: Of the variance function's log SD.
    slopes: list[Array]


class Eliminated(NamedTuple):
    """With M = I + L'Z'ZL for each unit. The units lie along the last axis."""

    sums: _Sums
    #: inv(M) times L'Z'Z, times L'Z'[X w], and by itself.
    pushed: Array
    solved: Array
    inverse: Array
    #: [X w]' inv(V) [X w], and log|V|/2.
    rest: Array
    volume: float


@dataclass(frozen=True, eq=False)
class LinearMixed:
    """The rows of a unit are adjacent."""

    problem: Problem
    #: Each unit's first row, and how often the unit is present.
    starts: Array
    counts: Array
    #: [Z X w], where Z is the first q.
    columns: Array
    q: int
    #: What a variance function follows.
    fitted: Array

    @cached_property
    def _present(self) -> Array:
        return self.counts[self.problem.units.codes]

    @cached_property
    def n(self) -> int:
        return int(self._present.sum())

    def root_weights(self, eta: Array) -> tuple[Array, Array, list[Array]]:
        """Each row's, with the variance function's log SD and its slopes."""
        problem = self.problem
        prior = np.ones(len(self.fitted)) if problem.weights is None else np.sqrt(problem.weights)
        if problem.spread is None:
            return prior, np.zeros(len(self.fitted)), []
        log_sd, slopes = problem.spread.log_sd(eta[None], self.fitted[None])
        return prior * np.exp(-log_sd[0]), log_sd[0], slopes

    def _sums(self, eta: Array) -> _Sums:
        q, (root_weights, log_sd, slopes) = self.q, self.root_weights(eta)
        columns = self.columns * root_weights
        products = np.add.reduceat(columns[:q, None] * columns, self.starts, axis=-1)
        whole = (columns[q:] * self._present) @ columns[q:].T
        return _Sums(columns, products, whole, float(self._present @ log_sd), slopes)

    @cached_property
    def _plain_sums(self) -> _Sums:
        """Only a variance function changes them."""
        return self._sums(np.zeros(0))

    def eliminated(self, factor: Array, eta: Array) -> Eliminated:
        q, counts = self.q, self.counts
        sums = self._plain_sums if self.problem.spread is None else self._sums(eta)
        # `turned` is L'Z'[Z X w].
        turned = (factor.T @ sums.products.reshape(q, -1)).reshape(sums.products.shape)
        identity = np.eye(q)[..., None]
        inner = factor.T @ turned[:, :q] + identity
        rows = np.concatenate([inner, turned, identity.repeat(len(counts), 2)], axis=1)
        volume = counts @ np.log(eliminate(rows, q)).sum(axis=0) / 2 + sums.log_volume
        pushed, solved, inverse = rows[:, q : 2 * q], rows[:, 2 * q : -q], rows[:, -q:]
        rest = sums.whole - ((turned[:, q:] * counts) @ solved.swapaxes(1, 2)).sum(axis=0)
        return Eliminated(sums, pushed, solved, inverse, rest, volume)

    def likelihood(self, factor: Array, eta: Array) -> tuple[float, float, Array, Array]:
        """The cost above, Q, and the cost's gradients for L and for the variance function."""
        q, codes, counts = self.q, self.problem.units.codes, self.counts
        (columns, *_, slopes), pushed, solved, inverse, rest, volume = self.eliminated(factor, eta)
        scale = unit_scale(rest.diagonal()[:-1])
        system = damped(rest[None], scale[None], 1e-13)[0]
        weights = np.ones(len(rest))
        weights[:-1] = -np.linalg.solve(system, rest[:-1, -1] * scale) * scale
        u = weights @ solved
        errors = weights @ columns[q:] - (columns[:q] * (factor @ u).take(codes, 1)).sum(axis=0)
        n, total = self.n, self._present @ errors**2 + np.vdot(u * counts, u)
        cost = n / 2 * np.log(total) + volume

        pulled = np.add.reduceat(columns[:q] * errors, self.starts, axis=-1) * counts
        by_factor = (pushed @ counts).T - n / total * pulled @ u.T
        by_eta = np.zeros(0)
        if self.problem.spread is not None:
            loaded = factor.T @ columns[:q]
            leverage = np.einsum("jn,jkn,kn->n", loaded, inverse.take(codes, 2), loaded)
            by_row = self._present * (1 - n / total * errors**2 - leverage)
            by_eta = self.problem.spread.gradient(slopes, by_row[None])[0]
        return float(cost), float(total), by_factor, by_eta

    def best(
        self, entries: tuple[Array, ...], factor: Array | None, eta: Array, enough: float
    ) -> tuple[Array, Array]:
        """L's `entries` and the variance function. Inside, an entry of 1 is a unit's own error."""
        q, (rows, columns) = self.q, entries
        root_weights, _, slopes = self.root_weights(eta)
        unit = unit_scale(np.sum((self.columns[:q] * root_weights) ** 2, axis=1) / len(self.starts))
        scaled = np.eye(q) if factor is None else factor / np.where(unit, unit, 1)[:, None]
        # Zero is a stationary point whether or not it is the best, so begin a little way off it.
        scaled[np.diag_indices(q)] = np.copysign(
            np.maximum(np.abs(np.diag(scaled)), 0.05), np.diag(scaled)
        )
        own = len(rows)

        def unpack(x: Array) -> tuple[Array, Array, Array]:
            # The variance function rescales sigma, and L must follow for the two to stay apart.
            drift = np.exp(level @ (x[own:] - eta))
            found = np.zeros((q, q))
            found[rows, columns] = x[:own] * unit[rows] * drift
            return found, x[own:], unit[rows] * drift

        def cost(x: Array, _: Array) -> tuple[Array, Array]:
            found, spread, stretch = unpack(x[0])
            try:
                value, _total, by_factor, by_eta = self.likelihood(found, spread)
            except np.linalg.LinAlgError:
                return np.array([np.inf]), np.zeros(x.shape)
            by_eta = by_eta + level * np.sum(by_factor * found)
            return np.array([value]), np.append(by_factor[rows, columns] * stretch, by_eta)[None]

        x = np.append(scaled[rows, columns], eta)[None]
        information = np.zeros((1, x.size, x.size))
        information[0, range(own), range(own)] = self.counts.sum() / (
            1 + np.sum(scaled**2, axis=1)[rows]
        )
        level = np.zeros(0)
        if (spread := self.problem.spread) is not None:
            present = self._present[None]
            information[:, own:, own:] = spread.information(slopes, present)
            level = spread.gradient(slopes, present)[0] / present.sum()
        return unpack(minimise(cost, x, inverted(information), np.inf, 200, enough)[0])[:2]
