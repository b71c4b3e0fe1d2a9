"""The profile of a coefficient: the least criterion S with that coefficient held at each value.

Its trace is tau = sign * sqrt((S - least S) / dispersion), and the confidence limits are where tau
equals the quantile of t (Bates and Watts 1988, section 6.1).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.reweighting import estimate
from nlwidgets.engine.estimators.safeguards import finish
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective, Pin
from nlwidgets.engine.problem.subsets import LONG
from nlwidgets.engine.problem.units import SORTED_ROWS
from nlwidgets.engine.starts.degeneracy import REGULAR
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.search import best_draws, judged, refine
from nlwidgets.engine.starts.symmetry import canonical, unflipped
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.root_batch import HalfProfiles, Refit, find_limits
from nlwidgets.progress import track
from nlwidgets.thresholds import ROUNDING_IN_PROFILE, STRONG_SIGNAL

#: Of tau, relative to its critical value.
TOLERANCE = 2e-5
_NUDGES, _DRAWS = 4, 64
_ELEMENTS_AT_ONCE = 4_000_000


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
        roams = roam and spec.search and solution.better is None
        return cls(objective, np.array([solution.value]), np.array([dispersion]), roams=roams)

    @classmethod
    def likelihood(cls, solution: Solution) -> "Surface":
        frozen = cls.frozen(solution)
        if not solution.errors.is_reestimated_in_profiles:
            return frozen
        with np.errstate(all="ignore"):
            volume = solution.errors.log_volume(
                solution.eta[None], solution.fitted[None], np.ones((1, solution.n))
            )
        least = frozen.least * np.exp(2 * volume / solution.n)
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
        if self.solution is not None:
            problem = self.solution.problem
            found = estimate(problem, start, self.solution.eta, free=free, pin=pin, tolerance=1e-13)
            theta, value = found.theta, found.criterion
            if pin:
                plain = replace(found.objective, pin=None).value(theta, positions)
                value = np.where(np.isfinite(value), value * plain / found.descent.value, np.inf)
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
            steps=80,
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


def best_of(starts: Array, values: Array) -> Array:
    best = np.argmin(values.reshape(starts.shape[:2]), axis=0)
    return starts[best, np.arange(starts.shape[1])]


def _nudges(solution: Solution) -> Array | None:
    """Moves of a few standard errors, if the curve has corners; None for a smooth one."""
    mean = solution.problem.mean
    if not mean.shape.corners or mean.blocks or solution.n > LONG:
        return None
    factor = solution.inverse.factor * np.sqrt(solution.dispersion)
    draws = 2 * np.random.default_rng(0).normal(size=(_NUDGES, factor.shape[1])) @ factor.T
    return np.vstack([0 * draws[:1], draws, -draws])


def _best_descended(
    objective: Objective, tries: Array, sets: Array, free: Array, steps: int
) -> Array:
    """For starts (rivals, k, p): where the best of each member's ends after a few steps."""
    flat, owners = tries.reshape(-1, tries.shape[2]), np.tile(sets, len(tries))
    free = np.tile(free, (len(tries), 1))
    ended = descend(objective, flat, owners, free=free, project=True, steps=steps, tolerance=1e-6)
    return best_of(ended.theta.reshape(tries.shape), ended.value)


def holding(surface: Surface, sets: Array, which: Array, nudges: Array | None = None) -> Refit:
    """Refits in which half profile i holds coefficient `which[i]` of data set `sets[i]`."""
    objective = surface.objective

    def refit(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        positions, rivals = np.arange(len(halves)), len(starts)
        free = np.ones(starts.shape[1:], dtype=bool) & ~objective.limits.held
        free &= True if surface.hold is None else ~surface.hold
        free[positions, which[halves]] = False
        starts = objective.limits.inside(starts)
        starts[:, positions, which[halves]] = targets
        if objective.mean.layout.additive:
            # A bound on a sum stops one coefficient only when the others cannot give way.
            starts = np.array([objective.mean.feasible(start, free) for start in starts])
        start = starts[0]
        if rivals > 1:
            flat, owners = starts.reshape(-1, starts.shape[2]), np.tile(sets[halves], rivals)
            solved = np.tile(free, (rivals, 1)) if objective.projected.any() else None
            start = best_of(starts, objective.value(flat, owners, solved))
        if nudges is not None:
            # A corner has a local optimum between each two values of x: try the neighbouring ones.
            tries = np.where(free, objective.limits.inside(start + nudges[:, None]), start)
            start = _best_descended(objective, tries, sets[halves], free, 12)
        theta, tau, _ = surface.minimum(start, sets[halves], free, None, project=rivals > 1)
        return theta, targets, tau

    return refit


def _can_search(surface: Surface) -> bool:
    objective, mean = surface.objective, surface.objective.mean
    is_one_curve = not (mean.layout.grouped or objective.correlation or objective.rows > LONG)
    return surface.roams and is_one_curve and not mean.linear.all()


def _searching(surface: Surface, sets: Array, which: Array) -> Refit | None:
    """As `holding`, but from the search's draws. None where the rows are not one sorted curve."""
    objective, mean = surface.objective, surface.objective.mean
    if not _can_search(surface):
        return None

    def refit(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        positions, base = np.arange(len(halves)), np.full(starts.shape[1:], np.nan)
        if surface.hold is not None:
            base[:, surface.hold] = starts[0][:, surface.hold]
        base[positions, which[halves]] = targets
        free = np.isnan(base)
        draws = np.where(
            free[:, None], StartSampler(objective).draw(sets[halves], _DRAWS, base), base[:, None]
        )
        flat = draws.reshape(-1, mean.size)
        values = objective.value(flat, sets[halves].repeat(_DRAWS), free.repeat(_DRAWS, axis=0))
        best = np.argsort(values.reshape(-1, _DRAWS), axis=1)[:, [0, 1, 2, 4, 8, 16]]
        tries = flat.reshape(draws.shape)[positions, best.T]
        start = _best_descended(objective, tries, sets[halves], free, 25)
        theta, tau, _ = surface.minimum(start, sets[halves], free, None)
        return theta, targets, tau

    return refit


def _rounding_check(surface: Surface, sets: Array, theta: Array) -> Callable[[Array, Array], Array]:
    """As `HalfProfiles.is_rounding`, for halves that begin at `theta`."""

    def jitter(at: Array, halves: Array) -> Array:
        return (
            surface.objective.rounding_noise(at, sets[halves], 4) / surface.dispersion[sets[halves]]
        )

    def is_rounding(ends: Array, halves: Array) -> Array:
        spent = jitter(ends, halves) > ROUNDING_IN_PROFILE
        if spent.any():
            # Data with no noise leave nothing but rounding errors, even at the estimates.
            spent &= jitter(theta[halves], halves) < 5e-4
        return spent

    return is_rounding


class Held(NamedTuple):
    """Coefficients to profile. For each: its fit's estimates and data set, its own position among
    the estimates, and its row of `Covariance.moves`."""

    theta: Array
    sets: Array
    which: Array
    moves: Array

    @classmethod
    def of(cls, solution: Solution, which: Array, dispersion: Array | float) -> "Held":
        moves = solution.inverse.moves(which) * np.sqrt(dispersion)
        return cls(solution.point[None].repeat(len(which), 0), 0 * which, which, moves)

    def take(self, at: Array) -> "Held":
        return Held(*(part[at] for part in self))


def half_profiles(surface: Surface, held: Held, side: Array, critical: Array) -> HalfProfiles:
    """One for each entry of `held`, towards its `side`."""
    (theta, sets, which, moves), limits = held, surface.objective.limits
    se, estimate = (part[np.arange(len(which)), which] for part in (moves, theta))
    bound = np.where(side < 0, limits.lower[which], limits.upper[which])
    trend, is_rounding = limit_slopes(moves / se[:, None]), _rounding_check(surface, sets, theta)
    return HalfProfiles(
        theta, trend, estimate, side, critical * se, bound, critical, is_rounding=is_rounding
    )


def _unmirrored(refit: Refit, surface: Surface, held: Held) -> Refit:
    """Refuse a point that is another's mirror image, as with top and bottom swapped and the slope
    negated. It lies on the profile of the other coefficient, and says nothing of this one."""
    objective, mean = surface.objective, surface.objective.mean
    if mean.layout.grouped:
        return refit

    def checked(starts: Array, halves: Array, targets: Array) -> tuple[Array, Array, Array]:
        theta, reached, tau = refit(starts, halves, targets)
        is_flipped = (theta * held.theta[halves] < 0) & ~mean.linear
        (at,) = (is_flipped.any(axis=1) & np.isfinite(tau)).nonzero()
        if at.size:
            origin = held.take(halves[at])
            twin = unflipped(objective, theta[at], origin.sets, origin.theta)[
                np.arange(len(at)), origin.which
            ]
            tau[at[~np.isclose(twin, targets[at], 1e-6, 0)]] = np.inf
        return theta, reached, tau

    return checked


def follow(
    surface: Surface,
    held: Held,
    halves: HalfProfiles,
    tolerance: float,
    nudges: Array | None = None,
    needed: Array | None = None,
) -> Array:
    """Where each half profile reaches its critical value. Flags and limits both end here."""
    refit = _unmirrored(holding(surface, held.sets, held.which, nudges), surface, held)
    restart = None if halves.expect_linear else _searching(surface, held.sets, held.which)
    restart = restart and _unmirrored(restart, surface, held)
    return find_limits(halves, refit, tolerance, restart, needed)


def _both_halves(
    solution: Solution, surface: Surface, which: Array, level: float
) -> tuple[Held, HalfProfiles]:
    held = Held.of(solution, which.repeat(2), solution.dispersion)
    critical = np.full(len(held.which), solution.critical(level))
    return held, half_profiles(surface, held, np.tile(SIDES, len(which)), critical)


def is_exact_line(solution: Solution) -> bool:
    """Whether every profile is straight, so that its limits are Wald's."""
    problem = solution.problem
    plain = problem.family is None and not problem.errors.names and not problem.mean.limits.boxed
    exact = (
        solution.value <= 1e-24 * solution.objective.magnitude[0]
        and not solution.errors.scale_is_known
    )
    return exact or (plain and problem.mean.is_linear and not problem.mean.limits.conditions)


def _rival_optima(solution: Solution, surface: Surface, level: float) -> Array:
    """Other local optima that the test accepts. Waves, corners and peaks have them."""
    objective, shape = surface.objective, surface.objective.mean.shape
    if not (_can_search(surface) and (shape.phases or shape.corners or shape.centres)):
        return np.empty((0, len(solution.point)))
    draws = StartSampler(objective).draw(ONE_SET, 8 * _DRAWS)
    starts = best_draws(objective, draws, ONE_SET, _DRAWS, ~objective.limits.held)
    found = judged(objective, refine(objective, starts, ONE_SET, 30, 1e-6), ONE_SET)
    tau = Surface.frozen(solution).tau(found.value[0], ONE_SET)
    (accepted,) = ((tau < solution.critical(level)) & (found.degeneracy[0] == REGULAR)).nonzero()
    distinct = accepted[np.unique(tau[accepted].round(2), return_index=True)[1]]
    rivals = found.theta[0, distinct[tau[distinct] > 0.01]]
    return (
        canonical(objective, rivals, np.zeros(len(rivals), int), solution.point)
        if len(rivals)
        else rivals
    )


def _with_rivals(
    solution: Solution, surface: Surface, which: Array, level: float, limits: Array
) -> Array:
    """Widen the limits to the far side of any accepted optimum that lies beyond them."""
    rivals = _rival_optima(solution, surface, level)
    if not len(rivals):
        return limits
    beyond = SIDES * (rivals[:, which, None] - limits)
    at, side = np.nonzero(beyond.max(axis=0) > 0)
    if at.size:
        held = Held.of(solution, which[at], solution.dispersion)
        held = held._replace(theta=rivals[beyond.argmax(axis=0)[at, side]])
        halves = half_profiles(
            surface, held, SIDES[side], np.full(len(at), solution.critical(level))
        )
        limits[at, side] = follow(surface, held, halves, TOLERANCE, _nudges(solution))
    return limits


def profile_limits(
    solution: Solution, which: Array, level: float, endless: Array | bool = False
) -> Array:
    """(len(which), 2): these coefficients' lower and upper limits; infinite if there is none.

    The sides that are already known to be `endless` are not followed.
    """
    if is_exact_line(solution):
        reach = solution.critical(level) * solution.covariance.se[which, None]
        return solution.theta[which, None] + SIDES * reach
    limits, surface = np.empty((len(which), 2)), Surface.likelihood(solution)
    endless = endless | np.zeros(limits.shape, dtype=bool)
    size = max(1, _ELEMENTS_AT_ONCE // (6 * solution.n))
    with np.errstate(all="ignore"):
        nudges = _nudges(solution)
        doubtful = solution.is_loose or Surface.frozen(solution).is_faint[0]
        for at in track(range(0, len(which), size), "Profiling"):
            held, halves = _both_halves(solution, surface, which[at : at + size], level)
            bound = np.where(endless[at : at + size].ravel(), halves.estimate, halves.bound)
            halves = replace(halves, bound=bound, expect_linear=not doubtful)
            limits[at : at + size] = follow(surface, held, halves, TOLERANCE, nudges).reshape(-1, 2)
        limits = _with_rivals(solution, surface, which, level, limits)
    return np.where(endless, SIDES * np.inf, limits)


def profile_trace(solution: Solution, which: int, values: Array) -> tuple[Array, Array]:
    """Signed tau, and the coefficients (len(values), p), with one of them held at each value."""
    estimate, tau = solution.theta[which], np.empty(len(values))
    found = np.empty((len(values), len(solution.point)))
    with np.errstate(all="ignore"):
        surface = Surface.likelihood(solution)
        held, halves = _both_halves(solution, surface, np.array([which]), 0.95)
        refit = holding(surface, held.sets, held.which)
        for side in (values < estimate, values >= estimate):
            theta, trend = solution.point, halves.trend[0]
            for at in sorted(np.flatnonzero(side), key=lambda at: abs(values[at] - estimate)):
                step = values[at] - theta[which]
                starts = np.stack([theta + trend * step, theta])[:, None]
                (found[at],), _, (tau[at],) = refit(starts, ONE_SET, values[at, None])
                if np.isfinite(tau[at]) and step:
                    theta, trend = found[at], (found[at] - theta) / step
    return np.copysign(tau, values - estimate), found[:, : len(solution.theta)]
