"""Profile traces along one coefficient, and contours of the criterion S over two.

The joint region is S <= least S + dispersion * 2 F(2, df) (Bates and Watts 1988, chapter 6).
"""

from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.refitting import batches
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import InputError
from nlwidgets.inference.arguments import checked_count, coefficient_at
from nlwidgets.inference.distributions import SIDES, Reference
from nlwidgets.inference.intervals.limits import check_can_profile
from nlwidgets.inference.intervals.profile import profile_limits, profile_trace
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.satterthwaite import coefficient_tau
from nlwidgets.progress import track

MOST_POINTS = 1_000
MOST_POINTS_A_SIDE = 200


def joint_tau(solution: Solution, level: float) -> float:
    """The tau of the joint confidence region of two coefficients."""
    from scipy.special import chdtri, fdtri

    squared = (
        chdtri(2, 1 - level) if solution.errors.scale_is_known else 2 * fdtri(2, solution.df, level)
    )
    return float(np.sqrt(squared))


def _widening(solution: Solution, pair: list[int], level: float) -> float:
    """For errors whose parameters are in doubt: that of the more uncertain coefficient's limits."""
    return float(coefficient_tau(solution, np.array(pair), level).max() / solution.critical(level))


def _span(solution: Solution, at: int, level: float, stretch: float = 1.0) -> Array:
    """Out to the profile limits; a side that has none gets a few times the other's reach."""
    estimate, limits = solution.theta[at], solution.problem.mean.limits
    reach = np.abs(profile_limits(solution, np.array([at]), level)[0] - estimate)
    usual = np.max(reach, where=np.isfinite(reach), initial=0) or abs(estimate) or 1.0
    ends = estimate + SIDES * stretch * np.where(np.isfinite(reach), reach, 4 * usual)
    return np.clip(ends, limits.lower[at], limits.upper[at])


def trace(solution: Solution, name: Any, level: float, points: Any) -> pd.DataFrame:
    check_can_profile(solution)
    at, points = (
        coefficient_at(solution.problem, name),
        checked_count("points", points, 3, MOST_POINTS),
    )
    low, high = _span(solution, at, level)
    below = np.linspace(low, solution.theta[at], points // 2 + 1)
    values = np.union1d(below, np.linspace(solution.theta[at], high, points - points // 2))
    tau, theta = profile_trace(solution, at, values)
    table = pd.DataFrame(theta, columns=list(solution.problem.names))
    table.insert(0, ".tau" if "tau" in table else "tau", np.where(np.isfinite(tau), tau, np.nan))
    return table


def contours(solution: Solution, names: tuple[Any, Any], level: float, points: Any) -> pd.DataFrame:
    """The least RSS or deviance with two coefficients held at each point of a grid."""
    check_can_profile(solution)
    pair = [coefficient_at(solution.problem, name) for name in names]
    if pair[0] == pair[1]:
        raise InputError("Contours need two different parameters.")
    points, tau = checked_count("points", points, 3, MOST_POINTS_A_SIDE), joint_tau(solution, level)
    alone = 1 - float(Reference(solution.test_df).p(np.array(tau)))
    lows, highs = np.transpose([_span(solution, at, alone, 1.15) for at in pair])
    across, down = np.linspace(lows, highs, points, axis=1)
    grid = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
    rows, surface = solution.covariance.rows(np.array(pair)), Surface.likelihood(solution)
    scale = np.sqrt(np.diag(rows[:, pair])) + 1e-300
    trend = np.linalg.pinv(rows[:, pair] / scale / scale[:, None]) @ (rows / scale[:, None])
    objective, found = surface.objective, np.empty(len(grid))
    free = ~objective.limits.held & ~np.isin(np.arange(len(solution.theta)), pair)
    with np.errstate(all="ignore"):
        for lot in track(batches(solution, len(grid)), "Mapping"):
            held, sets = grid[lot.start : lot.stop], np.zeros(len(lot), dtype=int)
            moves = (held - solution.theta[pair]) / scale @ trend
            along, still = (objective.limits.inside(solution.theta + k * moves) for k in (1, 0))
            along[:, pair] = still[:, pair] = held
            better = objective.value(along, sets) <= objective.value(still, sets)
            start = np.where(better[:, None], along, still)
            found[lot.start : lot.stop] = surface.minimum(
                start, sets, np.tile(free, (len(lot), 1)), None
            )[1]

    def criterion(tau: Any) -> Any:
        return surface.least[0] + surface.dispersion[0] * np.square(tau)

    values = np.where(np.isfinite(found), criterion(found), np.nan).reshape(points, points)
    table = pd.DataFrame(values, pd.Index(down, name=names[1]), pd.Index(across, name=names[0]))
    levels = sorted({*(each for each in (0.5, 0.8, 0.95) if each < level), level})
    table.attrs = {
        "levels": {
            each: float(criterion(joint_tau(solution, each) * _widening(solution, pair, each)))
            for each in levels
        }
    }
    return table
