"""The likelihood of the linear mixed model w = X beta + Z b + error, and its maximum.

A unit's effects are b = L u, with u ~ N(0, sigma**2 I). With beta and sigma concentrated out, and Q
the penalised sum of squares, the cost is (n/2) log Q + sum(log|I + L'Z'WZL|)/2 + sum(log SD).
A batch of such models is maximised at once: L is (batch, q, q), and `eta` is (batch, m).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.generalised import inverted
from nlwidgets.engine.linalg.normal_equations import DENSE, damped
from nlwidgets.engine.linalg.small_systems import eliminate, solve_each, unit_scale
from nlwidgets.engine.lsq.bfgs import minimise
from nlwidgets.engine.problem.problem import Problem


class _Sums(NamedTuple):
    """The weighted columns, each unit's Z'[Z X w], and [X w]'[X w] over all units."""

    columns: Array
    products: Array
    whole: Array
    log_volume: Array
    #: Of the variance function's log SD.
    slopes: list[Array]


class Eliminated(NamedTuple):
    """With M = I + L'Z'ZL for each unit. The last two axes are the members and the units."""

    sums: _Sums
    #: inv(M) times L'Z'Z, times L'Z'[X w], and by itself.
    pushed: Array
    solved: Array
    inverse: Array
    #: Per member: [X w]' inv(V) [X w], and log|V|/2.
    rest: Array
    volume: Array


def _turned(factor: Array, stack: Array) -> Array:
    """L' times a stack (q, ..., batch, k), member by member."""
    entries = np.expand_dims(factor.transpose(1, 2, 0), (*range(2, stack.ndim - 1), -1))
    return np.add.reduce(entries * stack[:, None])


@dataclass(frozen=True, eq=False)
class LinearMixed:
    """The rows of a unit are adjacent."""

    problem: Problem
    #: Each unit's first row, and how often it is present in each member: (batch, units).
    starts: Array
    counts: Array
    #: [Z X w] as (columns, batch, rows), where Z is the first q.
    columns: Array
    q: int
    #: What a variance function follows.
    fitted: Array

    def take(self, members: Array) -> "LinearMixed":
        """Of some members, in rising order."""
        if len(members) == len(self.counts):
            return self
        columns, fitted = self.columns[:, members], self.fitted[members]
        return replace(self, counts=self.counts[members], columns=columns, fitted=fitted)

    @cached_property
    def _present(self) -> Array:
        return self.counts.take(self.problem.units.codes, 1)

    @cached_property
    def n(self) -> Array:
        return self._present.sum(axis=1)

    def root_weights(self, eta: Array) -> tuple[Array, Array, list[Array]]:
        """Each row's, with the variance function's log SD and its slopes."""
        problem, rows = self.problem, self.fitted.shape[1]
        prior = np.ones(rows) if problem.weights is None else np.sqrt(problem.weights)
        if problem.spread is None:
            return prior[None], np.zeros((1, rows)), []
        log_sd, slopes = problem.spread.log_sd(eta, self.fitted)
        return prior * np.exp(-log_sd), log_sd, slopes

    def unit_information(self, root_weights: Array) -> Array:
        """(batch, q): what the rows of an average unit say of each effect, by itself."""
        felt = self.columns[: self.q] * root_weights
        return np.vecdot(felt, felt).T / len(self.starts)

    def _sums(self, eta: Array) -> _Sums:
        q, (root_weights, log_sd, slopes) = self.q, self.root_weights(eta)
        columns = self.columns * root_weights
        products = np.add.reduceat(columns[:q, None] * columns, self.starts, axis=-1)
        whole = DENSE.gram(columns[q:] * np.sqrt(self._present))
        return _Sums(columns, products, whole, np.vecdot(self._present, log_sd), slopes)

    @cached_property
    def _plain_sums(self) -> _Sums:
        """Only a variance function changes them."""
        return self._sums(np.zeros(0))

    def eliminated(self, factor: Array, eta: Array) -> Eliminated:
        q, counts = self.q, self.counts
        sums = self._plain_sums if self.problem.spread is None else self._sums(eta)
        # `turned` is L'Z'[Z X w].
        turned = _turned(factor, sums.products)
        rows = np.zeros((q, 2 * q + len(self.columns), *counts.shape))
        rows[:, :q], rows[:, q:-q] = _turned(factor, turned[:, :q].swapaxes(0, 1)), turned
        for k in range(q):
            rows[k, k] += 1
            rows[k, k - q] = 1
        volume = np.vecdot(counts, np.log(eliminate(rows, q)).sum(axis=0)) / 2 + sums.log_volume
        pushed, solved, inverse = rows[:, q : 2 * q], rows[:, 2 * q : -q], rows[:, -q:]
        taken = (turned[:, q:] * counts).swapaxes(1, 2) @ solved.transpose(0, 2, 3, 1)
        return Eliminated(sums, pushed, solved, inverse, sums.whole - taken.sum(axis=0), volume)

    def likelihood(self, factor: Array, eta: Array) -> tuple[Array, Array, Array, Array]:
        """The cost above, Q, and the cost's gradients for L and for the variance function."""
        q, codes, counts = self.q, self.problem.units.codes, self.counts
        (columns, *_, slopes), pushed, solved, inverse, rest, volume = self.eliminated(factor, eta)
        scale = unit_scale(rest.diagonal(0, 1, 2)[:, :-1])
        beta = solve_each(damped(rest, scale, 1e-13), (rest[:, :-1, -1] * scale)[..., None])
        weights = np.ones((rest.shape[1], len(rest), 1))
        weights[:-1, :, 0] = -(beta[..., 0] * scale).T
        u = np.add.reduce(weights * solved, 1)
        effects = _turned(factor.swapaxes(1, 2), u).take(codes, 2)
        errors = np.add.reduce(weights * columns[q:]) - np.add.reduce(columns[:q] * effects)
        squares = errors * errors
        total = np.vecdot(self._present, squares) + np.vecdot(u * counts, u).sum(axis=0)
        cost, precision = self.n / 2 * np.log(total) + volume, self.n / total

        pulled = np.add.reduceat(columns[:q] * errors, self.starts, axis=-1) * counts
        by_factor = np.vecdot(pushed, counts) - precision * np.vecdot(u[:, None], pulled)
        by_eta = np.zeros((len(rest), 0))
        if self.problem.spread is not None:
            loaded = _turned(factor, columns[:q])
            leverage = np.add.reduce(np.add.reduce(loaded * inverse.take(codes, 3), 1) * loaded)
            by_row = self._present * (1 - precision[:, None] * squares - leverage)
            by_eta = self.problem.spread.gradient(slopes, by_row)
        return cost, total, by_factor.T, by_eta

    def best(
        self, entries: tuple[Array, ...], factor: Array | None, eta: Array, enough: Array
    ) -> tuple[Array, Array]:
        """L's `entries` and the variance function. Inside, an entry of 1 is a unit's own error."""
        q, batch, (rows, columns) = self.q, len(eta), entries
        root_weights, _, slopes = self.root_weights(eta)
        unit = unit_scale(self.unit_information(root_weights))
        scaled = np.tile(np.eye(q), (batch, 1, 1))
        if factor is not None:
            scaled = factor / np.where(unit, unit, 1)[..., None]
        # Zero is a stationary point whether or not it is the best, so begin a little way off it.
        diagonal = scaled.diagonal(0, 1, 2)
        scaled[:, range(q), range(q)] = np.copysign(np.maximum(np.abs(diagonal), 0.05), diagonal)
        own, unit, subsets = len(rows), unit[:, rows], {batch: self}

        def unpack(x: Array, who: Array | slice) -> tuple[Array, Array, Array]:
            # The variance function rescales sigma, and L must follow for the two to stay apart.
            stretch = unit[who] * np.exp(np.vecdot(level[who], x[:, own:] - eta[who]))[:, None]
            found = np.zeros((len(x), q, q))
            found[:, rows, columns] = x[:, :own] * stretch
            return found, x[:, own:], stretch

        def cost(x: Array, who: Array) -> tuple[Array, Array]:
            # Members only leave, so their count says which are left.
            if len(who) not in subsets:
                subsets.clear()
                subsets[len(who)] = self.take(who)
            found, spread, stretch = unpack(x, who)
            value, _total, by_factor, by_eta = subsets[len(who)].likelihood(found, spread)
            by_eta = by_eta + level[who] * np.sum(by_factor * found, axis=(1, 2))[:, None]
            return value, np.concatenate([by_factor[:, rows, columns] * stretch, by_eta], axis=1)

        x = np.concatenate([scaled[:, rows, columns], eta], axis=1)
        information = np.zeros((*x.shape, x.shape[1]))
        information[:, range(own), range(own)] = self.counts.sum(axis=1, keepdims=True) / (
            1 + np.sum(scaled**2, axis=2)[:, rows]
        )
        level = np.zeros((batch, 0))
        if (spread := self.problem.spread) is not None:
            information[:, own:, own:] = spread.information(slopes, self._present)
            level = spread.gradient(slopes, self._present) / self.n[:, None]
        x = minimise(cost, x, inverted(information), np.inf, 200, enough)
        return unpack(x, slice(None))[:2]
