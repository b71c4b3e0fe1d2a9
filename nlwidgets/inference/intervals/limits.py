"""Confidence limits of the coefficients: by profile, by bootstrap, or Wald's estimate ± t·SE."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import InputError, checked_choice
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.independent_groups import GroupSolution, limits_by_group
from nlwidgets.inference.intervals.percentile import percentiles
from nlwidgets.inference.intervals.profile import is_exact_line, profile_limits
from nlwidgets.inference.trust import Trust
from nlwidgets.thresholds import LEVEL

METHODS = ("profile", "wald", "bootstrap")
#: Each limit of each coefficient costs several fits, so beyond these sizes the default is Wald.
MOST_PROFILED = 200
MOST_PROFILED_ELEMENTS = 5_000_000


def can_profile(solution: Solution) -> bool:
    return solution.errors.maximises_likelihood


def default_method(solution: Solution) -> str:
    size = solution.n_coefficients
    large = size > MOST_PROFILED or (size > 10 and size * solution.n > MOST_PROFILED_ELEMENTS)
    return "profile" if can_profile(solution) and (not large or is_exact_line(solution)) else "wald"


def check_can_profile(solution: Solution) -> None:
    if not can_profile(solution):
        raise InputError(
            f"This fit is by {solution.errors.estimator}, which leaves no exact likelihood to "
            'profile. Use method="wald" or method="bootstrap".'
        )


def chosen_method(solution: Solution, method: str | None, more: tuple[str, ...] = ()) -> str:
    if method is None:
        return default_method(solution)
    if checked_choice("method", method, (*METHODS, *more)) == "profile":
        check_can_profile(solution)
    return method


def wants_plain_wald(solution: Solution, method: str) -> bool:
    """Whether Wald's limits were asked for in place of the default's, which may be infinite.

    They are then estimate ± t·SE, as in any other program, wherever the SE means something.
    """
    return method == "wald" != default_method(solution)


def _profiled(solution: Solution, which: Array, level: float, endless: Array) -> Array:
    def within(group: GroupSolution, asked: Array) -> Array:
        own = np.searchsorted(group.coefficients, which[asked])
        return profile_limits(group, own, level, endless[asked])

    found = None if is_exact_line(solution) else limits_by_group(solution, which[None], within)
    return profile_limits(solution, which, level, endless) if found is None else found


def coefficient_limits(
    trust: Trust, which: Array, level: float, method: str, replicates: Array | None = None
) -> Array:
    """(len(which), 2): infinite where the data set no limit, NaN where a flag forbids one."""
    solution, wanted = trust.solution, ~trust.no_limits[which]
    limits = np.full((len(which), 2), np.nan)
    if not (which := which[wanted]).size:
        return limits
    # A profile can tell for itself whether a narrower interval closes.
    endless = trust.unbounded[which] & (method != "profile" or level >= LEVEL)
    if method == "wald":
        se = np.where(trust.no_se, np.nan, solution.covariance.se)
        found = trust.coefficient_reference(which).limits(solution.theta[which], se[which], level)
    elif method == "profile":
        found = _profiled(solution, which, level, endless)
        if trust.recentring.any():
            bounds, se = solution.problem.mean.limits, solution.covariance.se[which]
            found = trust.coefficient_reference(which).moved(found, solution.theta[which], se)
            found = found.clip(bounds.lower[which, None], bounds.upper[which, None])
    else:
        assert replicates is not None
        found = percentiles(replicates[:, which], level)
    if wants_plain_wald(solution, method):
        endless &= trust.no_se[which, None]
    limits[wanted] = np.where(endless, SIDES * np.inf, found)
    return limits
