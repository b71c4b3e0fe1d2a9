"""A flag, and what it forbids to be shown."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.thresholds import ABSURD_SE, LEVEL

#: Flags that cast no doubt on the optimum itself.
NOTICES = frozenset({"start_overruled", "better_fit_exists", "rows_dropped"})
_NO_LIMITS = frozenset({"not_converged", "not_identifiable", "no_response", "degenerate"})


@dataclass(frozen=True)
class Flag:
    """A reason to doubt a fit, or something else that its user should know."""

    #: The kind of flag, such as "unbounded".
    code: str
    #: The coefficients that it concerns.
    params: tuple[str, ...]
    #: What is wrong, and what to try.
    message: str
    #: A library model to try instead.
    simpler: str | None = None
    #: For `unbounded`: whether each of `params` lacks a lower and an upper limit.
    sides: tuple[tuple[bool, bool], ...] = field(default=(), repr=False)


def codes_of(flags: Iterable[Flag]) -> list[str]:
    """Each kind of flag once, in order."""
    return list(dict.fromkeys(flag.code for flag in flags))


def under(codes: Set[str], flags: tuple[Flag, ...], solution: Solution) -> Array:
    if not flags:
        return np.zeros(len(solution.theta), dtype=bool)
    flagged = {name for flag in flags if flag.code in codes for name in flag.params}
    return np.array([name in flagged for name in solution.problem.names])


def without_limits(flags: tuple[Flag, ...], solution: Solution) -> Array:
    """A mask of the coefficients for which no kind of interval means anything."""
    return under(_NO_LIMITS, flags, solution)


def without_se(flags: tuple[Flag, ...], solution: Solution) -> Array:
    """A mask of the coefficients whose standard errors are meaningless."""
    mask = under(_NO_LIMITS | {"at_bound"}, flags, solution) | solution.covariance.lost
    unbounded = under({"unbounded"}, flags, solution)
    if not unbounded.any():
        return mask
    # A rate can be sharply defined near its estimate, and a far steeper curve still be just
    # possible. Its standard error describes the first fact, and its interval the second.
    problem = solution.problem
    places = {n for x in problem.variables for n in problem.mean.function.places(x)}
    sharp = np.abs(solution.theta) > 2 * solution.critical(LEVEL) * solution.covariance.se
    sharp &= ~problem.mean.linear & [c.parameter not in places for c in problem.coefficients]
    # Where a rate has run off, as in complete separation, no row feels the curve's place either.
    mask |= solution.covariance.se > ABSURD_SE * np.maximum(np.abs(solution.theta), 1)
    return mask | (unbounded & ~(sharp & (unbounded.sum() == 1)))


def named(solution: Solution, mask: Array) -> tuple[str, ...]:
    names = solution.problem.names
    return tuple([names[at] for at in mask.nonzero()[0].tolist()])
