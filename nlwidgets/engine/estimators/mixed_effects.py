"""Nonlinear mixed effects by the alternating algorithm of Lindstrom and Bates (1990).

A unit's effects are b = L u, with u ~ N(0, sigma**2 I). One step minimises the penalised sum of
squares over the coefficients and u. That is an ordinary blocked fit, once each u is given a row of
its own that pulls it to zero. The other step linearises the curve there, and maximises the
likelihood of the linear mixed model over L and the variance function.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.error_models.interface import normal_loglik
from nlwidgets.engine.error_models.random_effects import Mixed
from nlwidgets.engine.error_models.unit_effects import UnitEffects
from nlwidgets.engine.estimators.linear_mixed import LinearMixed
from nlwidgets.engine.estimators.refinement import conclude
from nlwidgets.engine.estimators.solution import Solution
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


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The rows of a unit are adjacent. `counts` says how often each unit is present."""

    problem: Problem
    y: Array
    counts: Array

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
        q, n = len(self.names), len(self.y)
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

    def penalised(self, factor: Array, root_weights: Array) -> Objective:
        source, kind = self._rows
        variables = {name: values[None, source] for name, values in self.problem.inputs.items()}
        variables[PENALTY] = kind[None]
        for j, k in zip(*self.entries, strict=True):
            variables[loading(j, k)] = factor[None, None, j, k]
        weights = np.where(kind, 1.0, root_weights[source])
        weights *= np.sqrt(self.counts)[self.units.codes[source]]
        return Objective(
            self._mean, np.where(kind, 0.0, self.y[source])[None], variables, weights[None]
        )

    def linearise(self, theta: Array, effects: Array) -> LinearMixed:
        mean, q = self.problem.mean, len(self.names)
        values, own = mean.values(theta[None]), effects[self.units.codes].T
        values |= {name: values[name] + own[k] for k, name in enumerate(self.names)}
        fitted, slopes = mean.function.with_slopes(self.problem.inputs, values)
        columns = np.empty((q + mean.size + 1, 1, len(self.y)))
        columns[:q] = slopes[[mean.names.index(name) for name in self.names]]
        mean.fill(columns[q:], list(slopes))
        columns[-1] = self.y - fitted + np.sum(columns[:q, 0] * own, axis=0)
        columns[q:-1][
            mean.limits.held | (theta <= mean.limits.lower) | (theta >= mean.limits.upper)
        ] = 0
        return LinearMixed(self.problem, self.starts, self.counts, columns[:, 0], q, fitted[0])

    def alternate(
        self,
        theta: Array,
        factor: Array | None = None,
        eta: Array | None = None,
        still: float = 1e-6,
    ) -> tuple[Objective, Descent, Array, UnitEffects]:
        problem, q, size = self.problem, len(self.names), len(theta)
        eta = problem.errors.initial() if eta is None else eta
        effects = np.zeros((len(self.starts), q))
        linear, settled, distance = self.linearise(theta, effects), False, np.inf
        relaxation, n = Aitken((1, size + effects.size)), linear.n
        for _ in range(_MOST_CYCLES):
            # Neither step need be much more exact than the next cycle's change.
            enough = min(max(1e-3 * distance, still / 10), 0.1)
            factor, eta = linear.best(self.entries, factor, eta, enough / 100)
            objective = self.penalised(factor, linear.root_weights(eta)[0])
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
        cost, total, *_ = linear.likelihood(factor, eta)
        log_weights = 0.0 if problem.weights is None else np.log(problem.weights).sum()
        loglik = float(normal_loglik(total, n, log_weights, False) - cost + n / 2 * np.log(total))
        sigma = float(np.sqrt(total / n))
        return (
            objective,
            ended,
            eta,
            UnitEffects(
                self.names, factor, effects, self.units.codes, linear.fitted, sigma, loglik
            ),
        )


def fit_mixed(problem: Problem, pooled: Descent) -> Solution:
    """From coefficients that fit all the units together."""
    model = MixedModel(problem, problem.y, np.ones(len(problem.units.levels)))
    objective, ended, eta, effects = model.alternate(pooled.theta[0])
    ended = replace(ended, gram=objective.gram(ended.theta, ONE_SET))
    return conclude(problem, objective, ended, eta, polish=False, effects=effects)


def refit_mixed(solution: Solution, y: Array, counts: Array) -> tuple[Array, Array, bool]:
    """The coefficients and `eta` for other responses or units, and whether they converged."""
    problem = solution.problem
    first = np.searchsorted(problem.units.codes, np.arange(len(problem.units.levels)))
    model = MixedModel(problem, y, counts[first])
    _, ended, eta, _ = model.alternate(solution.theta, solution.effects.factor, solution.eta, 1e-5)
    return ended.theta[0, : problem.mean.size], eta, ended.status[0] == CONVERGED
