"""Nonlinear mixed effects by the alternating algorithm of Lindstrom and Bates (1990).

A unit's effects are b = L u, with u ~ N(0, sigma**2 I). One step minimises the penalised sum of
squares over the coefficients and u. That is an ordinary blocked fit, once each u is given a row of
its own that pulls it to zero. The other step linearises the curve there, and maximises the
likelihood of the linear mixed model over L and the variance function.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.error_models.interface import normal_loglik
from nlwidgets.engine.error_models.random_effects import Mixed
from nlwidgets.engine.error_models.unit_effects import UnitEffects
from nlwidgets.engine.estimators.mixed.linear_mixed import LinearMixed
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.linalg.small_systems import solve_each
from nlwidgets.engine.lsq.aitken import Aitken
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, RUNNING, Descent, descend
from nlwidgets.engine.mean.with_effects import PENALTY, WithEffects, loading
from nlwidgets.engine.problem.coefficients import Coefficient, Layout, Term
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.problem import Problem

_MOST_CYCLES = 100
#: No column can have this name.
_UNIT = "\n`unit"


class Alternated(NamedTuple):
    """Where each member of a batch ended."""

    #: Of the penalised fit: the coefficients, and then every unit's u.
    ended: Descent
    #: The weights of that fit, and then L, and the variance function's parameters.
    root_weights: Array
    factor: Array
    eta: Array
    #: After the last relaxed step: the coefficients, and the effects (batch, q, units).
    theta: Array
    effects: Array


def _carried_over(u: Array, effects: Array, factor: Array, information: Array) -> Array:
    """The u that gives the same effects under a new L, as far as the data can tell.

    Inverting L would magnify its noise without limit where an SD is 0 or a correlation is 1.
    """
    felt = factor.swapaxes(1, 2) * information[:, None]
    return u + solve_each(felt @ factor + np.eye(u.shape[1]), felt @ (effects - factor @ u))


@dataclass(frozen=True, eq=False)
class MixedModel:
    """A batch of fits to the same rows, in which those of a unit are adjacent.

    `y` is (batch, rows), and `counts` (batch, units) says how often each unit is present.
    """

    problem: Problem
    y: Array
    counts: Array

    @classmethod
    def of(cls, problem: Problem) -> "MixedModel":
        return cls(problem, problem.y[None], np.ones((1, len(problem.units.levels))))

    @property
    def names(self) -> tuple[str, ...]:
        return self.problem.errors.effect_names

    @property
    def entries(self) -> tuple[Array, ...]:
        assert isinstance(self.problem.errors, Mixed)
        return self.problem.errors.entries

    @property
    def units(self) -> Factor:
        return self.problem.units

    @cached_property
    def starts(self) -> Array:
        return np.searchsorted(self.units.codes, np.arange(len(self.units.levels)))

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """For the data with the penalty's rows put in: the row copied, and 0 or the effect + 1."""
        q, n = len(self.names), self.y.shape[1]
        source = np.concatenate([np.arange(n), np.repeat(self.starts, q)])
        kind = np.concatenate([np.zeros(n), np.tile(np.arange(1.0, q + 1), len(self.starts))])
        order = np.argsort(source, kind="stable")
        return source[order], kind[order]

    @cached_property
    def _mean(self) -> GroupedMean:
        mean, q, count = self.problem.mean, len(self.names), len(self.starts)
        function = WithEffects(mean.function, self.names, tuple(zip(*self.entries, strict=True)))
        terms = [
            Term(name, (_UNIT,), mean.size + k * count + np.arange(count))
            for k, name in enumerate(function.effects)
        ]
        own = [Coefficient(name) for name in function.effects for _ in range(count)]
        layout = Layout(
            function.parameters,
            (*mean.layout.coefficients, *own),
            (*mean.layout.terms, *terms),
            {**mean.layout.levels, _UNIT: self.units.levels},
        )
        codes = {
            name: c[self._rows[0]] for name, c in {**mean.codes, _UNIT: self.units.codes}.items()
        }
        return GroupedMean(function, layout, mean.limits.with_more(q * count), codes, (_UNIT,))

    def penalised(self, who: Array, factor: Array, root_weights: Array) -> Objective:
        """With a data set for each of these members."""
        source, kind = self._rows
        variables = {name: values[None, source] for name, values in self.problem.inputs.items()}
        variables[PENALTY] = kind[None]
        for j, k in zip(*self.entries, strict=True):
            variables[loading(j, k)] = factor[:, None, j, k]
        weights = np.where(kind, 1.0, root_weights.take(source, 1))
        weights = weights * np.sqrt(self.counts[who]).take(self.units.codes[source], 1)
        y = np.where(kind, 0.0, self.y[who].take(source, 1))
        return Objective(self._mean, y, variables, weights)

    def linearise(self, who: Array, theta: Array, effects: Array) -> LinearMixed:
        """At these members' coefficients and effects (batch, q, units)."""
        mean, q = self.problem.mean, len(self.names)
        values, own = mean.values(theta), effects.swapaxes(0, 1).take(self.units.codes, 2)
        values |= {name: values[name] + own[k] for k, name in enumerate(self.names)}
        fitted, slopes = mean.function.with_slopes(self.problem.inputs, values)
        columns = np.empty((q + mean.size + 1, *own.shape[1:]))
        columns[:q] = slopes[[mean.names.index(name) for name in self.names]]
        mean.fill(columns[q:], list(slopes))
        columns[-1] = self.y[who] - fitted + np.add.reduce(columns[:q] * own)
        limits = mean.limits
        columns[q:-1][(limits.held | (theta <= limits.lower) | (theta >= limits.upper)).T] = 0
        return LinearMixed(self.problem, self.starts, self.counts[who], columns, q, fitted)

    def alternate(
        self, start: Array, factor: Array | None, eta: Array, still: float = 1e-6
    ) -> Alternated:
        """From one set of coefficients, L and variance parameters, for all the members."""
        (batch, rows), q, size = self.y.shape, len(self.names), len(start)
        live, theta, eta = np.arange(batch), np.tile(start, (batch, 1)), np.tile(eta, (batch, 1))
        factors = np.zeros((batch, q, q)) + (0 if factor is None else factor)
        effects, weights = np.zeros((batch, q, len(self.starts))), np.ones((batch, rows))
        u = np.zeros(effects.shape)
        distance, relaxation = np.full(batch, np.inf), Aitken((batch, size + effects[0].size))
        for cycle in range(_MOST_CYCLES):
            linear = self.linearise(live, theta[live], effects[live])
            # Neither step need be much more exact than the next cycle's change.
            enough = np.clip(1e-3 * distance[live], still / 10, 0.1)
            begun = factors[live] if cycle or factor is not None else None
            factors[live], eta[live] = linear.best(self.entries, begun, eta[live], enough / 100)
            weights[live], loadings = linear.root_weights(eta[live])[0], factors[live]
            objective = self.penalised(live, loadings, weights[live])
            felt = linear.unit_information(weights[live])
            u[live] = _carried_over(u[live], effects[live], loadings, felt)
            before = np.concatenate([theta[live], u[live].reshape(len(live), -1)], axis=1)
            own, tolerance = np.arange(len(live)), enough / linear.n
            after = descend(objective, before, own, damping=1e-5, steps=50, tolerance=tolerance)
            move = after.theta - before
            pull = objective.form.times(after.gram, move)
            distance[live] = np.vecdot(move, pull) * linear.n / after.value
            near = (distance[live] < 1) & (not objective.limits.conditions)
            defined = np.isfinite(after.value)
            share = np.where(defined, relaxation.share(live, move, pull, near), 0.0)[:, None]
            found = after.theta[:, size:].reshape(len(live), q, -1)
            theta[live] = self.problem.mean.limits.inside(theta[live] + share * move[:, :size])
            effects[live] += share[..., None] * (loadings @ found - effects[live])
            u[live] += share[..., None] * (found - u[live])
            settled = defined & (distance[live] < still) & (enough < 100 * still)
            after.status[:] = np.where(settled, CONVERGED, RUNNING)
            if not cycle:
                ended = after
            ended.put(live, after)
            if not (live := live[defined & ~settled]).size:
                break
        return Alternated(ended, weights, factors, eta, theta, effects)


def fit_mixed(problem: Problem, pooled: Descent) -> Solution:
    """From coefficients that fit all the units together."""
    model, n = MixedModel.of(problem), len(problem.y)
    ended, weights, factor, eta, theta, values = model.alternate(
        pooled.theta[0], None, problem.errors.initial()
    )
    objective, linear = (
        model.penalised(ONE_SET, factor, weights),
        model.linearise(ONE_SET, theta, values),
    )
    (cost,), (total,), *_ = linear.likelihood(factor, eta)
    log_weights = 0.0 if problem.weights is None else np.log(problem.weights).sum()
    loglik = float(normal_loglik(total, n, log_weights, False) - cost + n / 2 * np.log(total))
    sigma = float(np.sqrt(total / n))
    effects = UnitEffects(
        model.names, factor[0], values[0].T, model.units.codes, linear.fitted[0], sigma, loglik
    )
    ended = replace(ended, gram=objective.gram(ended.theta, ONE_SET))
    return conclude(problem, objective, ended, eta[0], polish=False, effects=effects)


def refit_mixed(solution: Solution, y: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The coefficients and `eta` for other responses or units, and whether they converged."""
    problem = solution.problem
    first = np.searchsorted(problem.units.codes, np.arange(len(problem.units.levels)))
    model = MixedModel(problem, y, counts[:, first])
    found = model.alternate(solution.theta, solution.effects.factor, solution.eta, 1e-5)
    return found.ended.theta[:, : problem.mean.size], found.eta, found.ended.status == CONVERGED
