"""The criterion that is profiled, and its minimum with some coefficients held."""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.reweighting import estimate
from nlwidgets.engine.estimators.safeguards import finish
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import Objective, Pin
from nlwidgets.engine.problem.subsets import LONG
from nlwidgets.engine.problem.units import SORTED_ROWS
from nlwidgets.engine.starts.logarithms import approached
from nlwidgets.thresholds import STRONG_SIGNAL


@dataclass(frozen=True)
class Surface:
    """What is profiled. `least` and `dispersion` have a value per data set of the objective."""

    objective: Objective
    least: Array
    dispersion: Array
    #: Set where the scatter must be estimated again at every point.
    solution: Solution | None = None
    #: Coefficients that stay as they are throughout.
    hold: Array | None = None
    precision: float = 1e-6
    #: Whether a profile may move to another optimum. Not if the user has chosen this one.
    roams: bool = True

    @classmethod
    def frozen(cls, solution: Solution, roam: bool = True, floor: float = 0.0) -> "Surface":
        """With the weights held as they ended: quick, and defined for every estimator.

        `floor` is added to the dispersion, as a share of the response's mean square.
        """
        objective, spec = solution.objective, solution.problem.spec
        dispersion = solution.dispersion if spec.loss == "squares" else solution.value / solution.df
        dispersion += floor * float(objective.magnitude[0]) / solution.n
        roams = roam and spec.search and solution.better is None and solution.errors.ranks_by_value
        return cls(objective, np.array([solution.value]), np.array([dispersion]), roams=roams)

    @classmethod
    def likelihood(cls, solution: Solution) -> "Surface":
        frozen = cls.frozen(solution)
        if not solution.errors.is_reestimated_in_profiles:
            return frozen
        with np.errstate(all="ignore"):
            least = solution.errors.criterion(frozen.least, solution.eta[None], solution.misfit)
        return replace(frozen, least=least, dispersion=least / solution.df, solution=solution)

    @property
    def is_faint(self) -> Array:
        """Per set: whether a far simpler curve may be in reach, however quadratic it is nearby."""
        objective, mean = self.objective, self.objective.mean
        if objective.rows > SORTED_ROWS or mean.blocks:
            return np.zeros(len(self.least), dtype=bool)
        # A corner that leaves the data changes the profile at once, however clear the curve is.
        if mean.shape.corners and objective.rows <= LONG:
            return np.ones(len(self.least), dtype=bool)
        needed = STRONG_SIGNAL * mean.size / len(mean.names)
        return np.asarray(objective.flat_value - self.least < needed * self.dispersion)

    def tau(self, criterion: Array, sets: Array) -> Array:
        return np.sqrt(np.maximum(criterion - self.least[sets], 0) / self.dispersion[sets])

    def minimum(
        self, start: Array, sets: Array, free: Array, pin: Pin | None, project: bool = True
    ) -> tuple[Array, Array, Array]:
        """The coefficients, tau, and the further rise in tau that would take a pin to its target.

        A pin gives way until its pull equals the profile's slope, which is how that is known. With
        one, each member is a data set of its own.
        """
        positions = np.arange(len(start)) if pin else sets
        damping = 1e-9 if pin else 1e-6
        if pin is None and project:
            start = approached(
                self.objective, start, sets, free, 0.01 * self.dispersion.min() ** 0.5, damping
            )
        if self.solution is not None:
            problem = self.solution.problem
            found = estimate(problem, start, self.solution.eta, free=free, pin=pin, tolerance=1e-13)
            theta, value = found.theta, found.criterion
            if pin and found.misfit:
                plain = replace(found.objective, pin=None).value(theta, positions)
                plain = problem.errors.criterion(plain, found.eta, found.misfit)
                value = np.where(np.isfinite(value), plain, np.inf)
            return theta, *self._tau_and_rest(value, found.criterion, sets)
        objective = replace(self.objective, pin=pin) if pin else self.objective
        tolerance = self.precision / objective.rows
        ended = descend(
            objective,
            start,
            positions,
            free=free,
            project=project or bool(objective.mean.shape.corners),
            damping=damping,
            steps=80 if objective.mean.function.bears_any_trial else 25,
            tolerance=tolerance,
        )
        has_edges = objective.mean.shape.corners or (
            objective.mean.layout.additive and objective.limits.conditions
        )
        if has_edges and self.precision < 1e-4:
            finish(objective, ended, positions, free)
        if pin is None:
            return ended.theta, self.tau(ended.value, sets), np.zeros(len(sets))
        plain = self.objective.value(ended.theta, sets)
        return ended.theta, *self._tau_and_rest(plain, ended.value, sets)

    def _tau_and_rest(self, plain: Array, pinned: Array, sets: Array) -> tuple[Array, Array]:
        tau, charged = self.tau(plain, sets), (pinned - plain) / self.dispersion[sets]
        return tau, np.where(charged > 0, charged / np.maximum(tau, np.sqrt(charged) / 30), 0.0)
