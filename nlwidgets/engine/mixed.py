"""Nonlinear mixed effects by the alternating algorithm of Lindstrom and Bates (1990).

A unit's effects are b = L u, with u ~ N(0, sigma**2 I). One step minimises the penalised sum of
squares over the coefficients and u. That is an ordinary blocked fit, once each u is given a row of
its own that pulls it to zero. The other step linearises the curve there, and maximises the
likelihood of the linear mixed model over L and the variance function, with the coefficients and
sigma concentrated out: (n/2) log Q + sum(log|I + L'Z'WZL|)/2 + sum(log SD).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Factor
from nlwidgets.engine.concluding import conclude
from nlwidgets.engine.covariance import ONE_SET
from nlwidgets.engine.grouping import Layout, Term
from nlwidgets.engine.mean import Mean
from nlwidgets.engine.normal_equations import damped
from nlwidgets.engine.objective import Objective
from nlwidgets.engine.problem import Problem
from nlwidgets.engine.quasi_newton import minimise
from nlwidgets.engine.relaxation import Relaxation
from nlwidgets.engine.scatter import inverted
from nlwidgets.engine.solution import RandomEffects, Solution, normal_loglik
from nlwidgets.engine.solver import CONVERGED, RUNNING, Descent, descend
from nlwidgets.engine.systems import eliminate, unit_scale
from nlwidgets.formula.algebra import add, mul
from nlwidgets.formula.evaluate import evaluate_with_slopes
from nlwidgets.formula.tree import ZERO, apply, param, substitute, var

_MOST_CYCLES = 100
#: No formula can hold these names.
_UNIT, _PENALTY = "\n`unit", "\n`penalty"


def _effect(k: int) -> str:
    return f"\n`u{k}"


def _loading(j: int, k: int) -> str:
    return f"\n`L{j},{k}"


class _Sums(NamedTuple):
    """The weighted columns, each unit's Z'[Z X w], and [X w]'[X w] over all units."""

    columns: Array
    products: Array
    whole: Array
    log_volume: float
    #: Of the variance function's log SD.
    slopes: list[Array]


@dataclass(frozen=True)
class _Linearised:
    """The linear mixed model w = X beta + Z b + error, with its columns as [Z X w]."""

    columns: Array
    fitted: Array
    #: The last ones formed. Only a variance function changes them.
    sums: list[_Sums] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The rows of a unit are adjacent. `counts` says how often each unit is present."""

    problem: Problem
    y: Array
    counts: Array

    @cached_property
    def names(self) -> tuple[str, ...]:
        assert self.problem.spec.random is not None
        return tuple(dict.fromkeys(self.problem.spec.random.params))

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The rows and columns of L that are estimated."""
        q, random = len(self.names), self.problem.spec.random
        rows, columns = np.nonzero(np.tri(q) if random and random.correlated else np.eye(q))
        return rows, columns

    @property
    def units(self) -> Factor:
        return self.problem.units

    @cached_property
    def starts(self) -> Array:
        return np.searchsorted(self.units.codes, np.arange(len(self.units.levels)))

    @cached_property
    def _present(self) -> Array:
        return self.counts[self.units.codes]

    @cached_property
    def _n(self) -> int:
        return int(self._present.sum())

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """For the data with the penalty's rows put in: the row copied, and 0 or the effect + 1."""
        q, n = len(self.names), len(self.y)
        source = np.concatenate([np.arange(n), np.repeat(self.starts, q)])
        kind = np.concatenate([np.zeros(n), np.tile(np.arange(1.0, q + 1), len(self.starts))])
        order = np.argsort(source, kind="stable")
        return source[order], kind[order]

    @cached_property
    def _mean(self) -> Mean:
        mean, q, count = self.problem.mean, len(self.names), len(self.starts)
        shifted = {param(name): param(name) for name in self.names}
        for j, k in zip(*self.entries, strict=True):
            own = param(self.names[j])
            shifted[own] = add(shifted[own], mul(var(_loading(j, k)), param(_effect(k))))
        pulls = (mul(var(f"{_PENALTY}{k}"), param(_effect(k))) for k in range(q))
        tree = apply(
            "where",
            apply("gt", var(_PENALTY), ZERO),
            reduce(add, pulls),
            substitute(mean.tree, shifted),
        )
        terms = [
            Term(_effect(k), (_UNIT,), mean.size + k * count + np.arange(count)) for k in range(q)
        ]
        layout = Layout(
            (*mean.names, *map(_effect, range(q))),
            (*mean.layout.names, *[""] * (q * count)),
            (*mean.layout.terms, *terms),
            {**mean.layout.levels, _UNIT: self.units.levels},
        )
        codes = {
            name: c[self._rows[0]] for name, c in {**mean.codes, _UNIT: self.units.codes}.items()
        }
        return Mean(tree, layout, mean.limits.with_more(q * count), codes, (_UNIT,))

    def root_weights(self, eta: Array, fitted: Array) -> tuple[Array, Array, list[Array]]:
        """Each row's, with the variance function's log SD and its slopes."""
        problem = self.problem
        prior = np.ones(len(self.y)) if problem.weights is None else np.sqrt(problem.weights)
        if problem.spread is None:
            return prior, np.zeros(len(self.y)), []
        log_sd, slopes = problem.spread.log_sd(eta[None], fitted[None])
        return prior * np.exp(-log_sd[0]), log_sd[0], slopes

    def penalised(self, factor: Array, root_weights: Array) -> Objective:
        source, kind = self._rows
        variables = {name: values[None, source] for name, values in self.problem.variables.items()}
        variables[_PENALTY] = kind[None]
        variables |= {f"{_PENALTY}{k}": 1.0 * (kind[None] == k + 1) for k in range(len(self.names))}
        for j, k in zip(*self.entries, strict=True):
            variables[_loading(j, k)] = factor[None, None, j, k]
        weights = np.where(kind, 1.0, root_weights[source])
        weights *= np.sqrt(self.counts)[self.units.codes[source]]
        return Objective(
            self._mean, np.where(kind, 0.0, self.y[source])[None], variables, weights[None]
        )

    def linearise(self, theta: Array, effects: Array) -> _Linearised:
        mean, q = self.problem.mean, len(self.names)
        values, own = mean.values(theta[None]), effects[self.units.codes].T
        values |= {name: values[name] + own[k] for k, name in enumerate(self.names)}
        fitted, slopes = evaluate_with_slopes(mean.tree, self.problem.variables, values, mean.names)
        columns = np.empty((q + mean.size + 1, 1, len(self.y)))
        columns[:q] = slopes[[mean.names.index(name) for name in self.names]]
        mean.fill(columns[q:], list(slopes))
        columns[-1] = self.y - fitted + np.sum(columns[:q, 0] * own, axis=0)
        columns[q:-1][
            mean.limits.held | (theta <= mean.limits.lower) | (theta >= mean.limits.upper)
        ] = 0
        return _Linearised(columns[:, 0], fitted[0])

    def _sums(self, linear: _Linearised, eta: Array) -> _Sums:
        if self.problem.spread is None and linear.sums:
            return linear.sums[0]
        q, (root_weights, log_sd, slopes) = len(self.names), self.root_weights(eta, linear.fitted)
        columns, present = linear.columns * root_weights, self._present
        products = np.add.reduceat(columns[:q, None] * columns, self.starts, axis=-1)
        whole = (columns[q:] * present) @ columns[q:].T
        linear.sums[:] = [_Sums(columns, products, whole, float(present @ log_sd), slopes)]
        return linear.sums[0]

    def likelihood(
        self, linear: _Linearised, factor: Array, eta: Array
    ) -> tuple[float, float, Array, Array]:
        """The cost above, Q, and the cost's gradients for L and for the variance function."""
        q, codes, counts = len(self.names), self.units.codes, self.counts
        columns, products, whole, log_volume, slopes = self._sums(linear, eta)
        # The units lie along the last axis. `turned` is L'Z'[Z X w], and `inner` is I + L'Z'ZL.
        turned = (factor.T @ products.reshape(q, -1)).reshape(products.shape)
        identity = np.eye(q)[..., None]
        inner = factor.T @ turned[:, :q] + identity
        rows = np.concatenate([inner, turned, identity.repeat(len(counts), 2)], axis=1)
        log_determinants = np.log(eliminate(rows, q)).sum(axis=0)
        pushed, solved, inverse = rows[:, q : 2 * q], rows[:, 2 * q : -q], rows[:, -q:]
        rest = whole - ((turned[:, q:] * counts) @ solved.swapaxes(1, 2)).sum(axis=0)
        scale = unit_scale(rest.diagonal()[:-1])
        system = damped(rest[None], scale[None], 1e-13)[0]
        weights = np.ones(len(rest))
        weights[:-1] = -np.linalg.solve(system, rest[:-1, -1] * scale) * scale
        u = weights @ solved
        errors = weights @ columns[q:] - (columns[:q] * (factor @ u).take(codes, 1)).sum(axis=0)
        n, total = self._n, self._present @ errors**2 + np.vdot(u * counts, u)
        cost = n / 2 * np.log(total) + counts @ log_determinants / 2 + log_volume

        pulled = np.add.reduceat(columns[:q] * errors, self.starts, axis=-1) * counts
        by_factor = (pushed @ counts).T - n / total * pulled @ u.T
        by_eta = np.zeros(0)
        if self.problem.spread is not None:
            loaded = factor.T @ columns[:q]
            leverage = np.einsum("jn,jkn,kn->n", loaded, inverse.take(codes, 2), loaded)
            by_row = self._present * (1 - n / total * errors**2 - leverage)
            by_eta = self.problem.spread.gradient(slopes, by_row[None])[0]
        return float(cost), float(total), by_factor, by_eta

    def _components(
        self, linear: _Linearised, factor: Array | None, eta: Array, enough: float
    ) -> tuple[Array, Array]:
        """The linear step. L is scaled so that an entry of 1 is as large as a unit's own error."""
        q, (rows, columns) = len(self.names), self.entries
        root_weights, _, slopes = self.root_weights(eta, linear.fitted)
        unit = unit_scale(
            np.sum((linear.columns[:q] * root_weights) ** 2, axis=1) / len(self.starts)
        )
        scaled = np.eye(q) if factor is None else factor / np.where(unit, unit, 1)[:, None]
        # Zero is a stationary point whether or not it is the best, so begin a little way off it.
        scaled[np.diag_indices(q)] = np.copysign(
            np.maximum(np.abs(np.diag(scaled)), 0.05), np.diag(scaled)
        )
        own = len(rows)

        def unpack(x: Array) -> tuple[Array, Array, Array]:
            # The variance function rescales sigma, and L must follow for the two to stay apart.
            drift = np.exp(-level @ (x[own:] - eta))
            found = np.zeros((q, q))
            found[rows, columns] = x[:own] * unit[rows] * drift
            return found, x[own:], unit[rows] * drift

        def cost(x: Array, _: Array) -> tuple[Array, Array]:
            found, spread, stretch = unpack(x[0])
            try:
                value, _total, by_factor, by_eta = self.likelihood(linear, found, spread)
            except np.linalg.LinAlgError:
                return np.array([np.inf]), np.zeros(x.shape)
            by_eta = by_eta - level * np.sum(by_factor * found)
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

    def alternate(
        self,
        theta: Array,
        factor: Array | None = None,
        eta: Array | None = None,
        still: float = 1e-6,
    ) -> tuple[Objective, Descent, Array, RandomEffects]:
        problem, q, size = self.problem, len(self.names), len(theta)
        if eta is None:
            eta = problem.spread.initial() if problem.spread else np.zeros(0)
        effects, n = np.zeros((len(self.starts), q)), self._n
        linear, settled, distance = self.linearise(theta, effects), False, np.inf
        relaxation = Relaxation((1, size + effects.size))
        for _ in range(_MOST_CYCLES):
            # Neither step need be much more exact than the next cycle's change.
            enough = min(max(1e-3 * distance, still / 10), 0.1)
            factor, eta = self._components(linear, factor, eta, enough / 100)
            objective = self.penalised(factor, self.root_weights(eta, linear.fitted)[0])
            start = np.append(theta, np.linalg.pinv(factor, 1e-8) @ effects.T)[None]
            ended = descend(objective, start, damping=1e-5, steps=50, tolerance=enough / n)
            if not np.isfinite(ended.value[0]):
                break
            found = (factor @ ended.theta[0, size:].reshape(q, -1)).T
            move = ended.theta - start
            pull = objective.form.times(ended.gram, move)
            distance = float(np.vecdot(move, pull)[0] * n / ended.value[0])
            near = np.array([distance < 1 and not objective.limits.conditions])
            (share,) = relaxation.share(ONE_SET, move, pull, near)
            theta = problem.mean.limits.inside(theta + share * move[0, :size])
            effects = effects + share * (found - effects)
            linear = self.linearise(theta, effects)
            if settled := distance < still and enough < 100 * still:
                break
        ended.status[0] = CONVERGED if settled else RUNNING
        assert factor is not None
        cost, total, *_ = self.likelihood(linear, factor, eta)
        log_weights = 0.0 if problem.weights is None else np.log(problem.weights).sum()
        loglik = float(normal_loglik(total, n, log_weights, False) - cost + n / 2 * np.log(total))
        sigma = float(np.sqrt(total / n))
        return (
            objective,
            ended,
            eta,
            RandomEffects(self.names, factor, effects, linear.fitted, sigma, loglik),
        )


def fit_mixed(problem: Problem, theta: Array) -> Solution:
    """From coefficients that fit all the units together."""
    model = MixedModel(problem, problem.y, np.ones(len(problem.units.levels)))
    objective, ended, eta, random = model.alternate(theta)
    ended = replace(ended, gram=objective.gram(ended.theta, ONE_SET))
    return conclude(problem, objective, ended, eta, polish=False, random=random)
