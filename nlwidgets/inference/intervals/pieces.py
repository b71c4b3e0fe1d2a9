"""Confidence sets that go on beyond infinity, as that of a weak inhibitor's Ki does.

If the data accept 1/Ki = 0, they accept values of both signs next to it. The set for Ki is then two
rays with a gap between them (Fieller 1954).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.inference.intervals.refits import Held, holding, unmirrored
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.satterthwaite import coefficient_tau
from nlwidgets.thresholds import LEVEL

_FAR = 1e4
_MOST_FOLLOWED = 12


class Pieces(NamedTuple):
    at: int
    #: Whether it passes through infinity alone, while the other coefficients stay near.
    is_alone: bool
    #: For one that does, the values between which the test rejects; NaN if there are none.
    gap: tuple[float, float] = (np.nan, np.nan)


def _inner_end(surface: Surface, at: int, theta: Array, critical: float) -> float:
    """From an accepted point far out, towards zero."""
    from scipy.optimize import brentq

    refit, sign = holding(surface, ONE_SET, np.array([at])), np.sign(theta[at])

    def excess(size: float) -> float:
        (tau,) = refit(theta[None, None], ONE_SET, np.array([sign * np.exp(size)]))[2]
        return float(np.fmin(tau, 3 * critical) - critical)

    sizes = np.log(abs(theta[at])) - np.arange(45)
    first = next((k for k, size in enumerate(sizes) if excess(size) > 0), 0)
    return (
        sign * np.exp(brentq(excess, *sizes[first - 1 : first + 1], xtol=1e-4)) if first else np.nan
    )


def beyond_infinity(solution: Solution, sides: Array) -> Iterator[Pieces]:
    """For `sides` (p, 2), on which the coefficients' own profiles have no limit."""
    mean, theta, frozen = solution.problem.mean, solution.point, Surface.frozen(solution)
    one_way = (sides.sum(axis=1) == 1) & np.isinf(mean.limits.lower) & np.isinf(mean.limits.upper)
    runs_off = np.isin(np.arange(len(theta)), np.flatnonzero(sides.any(axis=1)))
    for at in np.flatnonzero(one_way & ~mean.linear)[:_MOST_FOLLOWED].tolist():
        if not theta[at] or sides[at, 1] != (theta[at] > 0):
            continue
        # (ways, 2, p): alone, and with the others that run off; out on its own side and beyond.
        moving = np.array([np.arange(len(theta)) == at, runs_off])[:, None]
        starts = np.where(moving, np.array([[_FAR], [-_FAR]]) * theta, theta)
        curves = frozen.objective.fitted(starts.reshape(4, -1), np.zeros(4, dtype=int))
        jumps = np.abs(curves[::2] - curves[1::2]).max(axis=1)
        if not (jumps < 0.01 * np.abs(curves[::2]).max(axis=1)).any():
            continue
        surface, which = Surface.likelihood(solution), np.array([at, at])
        held = Held.of(solution, which, solution.dispersion)
        refit = unmirrored(holding(surface, held.sets, which), surface, held)
        ends, _, tau = refit(starts, np.arange(2), starts[0, :, at])
        critical = float(coefficient_tau(solution, which, LEVEL)[0])
        if not (tau < critical).all():
            continue
        others = np.delete(np.abs(ends) > np.sqrt(_FAR) * np.abs(theta), at, axis=1)
        if (others & np.delete(runs_off, at)).any():
            yield Pieces(at, False)
        else:
            low, high = (
                _inner_end(surface, at, end, critical) for end in ends[ends[:, at].argsort()]
            )
            yield Pieces(at, True, (low, high))
