"""The flag for an estimate that the data set no limit to: its profile levels off."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.errors import listing
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.flags.at_bound import at_limit
from nlwidgets.inference.flags.direction import wrong_direction
from nlwidgets.inference.intervals.pieces import Pieces, beyond_infinity
from nlwidgets.library.simpler import simpler_at
from nlwidgets.thresholds import SEPARATED_WITHIN


def _is_separated(solution: Solution) -> bool:
    y, fitted = solution.problem.y, solution.fitted
    extreme = (y == 0) | (y == 1)
    matched = np.abs(y - fitted)[extreme].max(initial=0) < SEPARATED_WITHIN
    return solution.problem.family is BINOMIAL and bool(matched and extreme.sum() > len(y) / 2)


def _in_pieces(name: str, pieces: Pieces) -> str:
    if not pieces.is_alone:
        return (
            f" The values that fit are in pieces: a very large `{name}` of the other sign fits too."
        )
    if np.isnan(pieces.gap).any():
        return ""
    low, high = pieces.gap
    return (
        f" The values of `{name}` that fit are in two pieces, below {low:.3g} and above "
        f"{high:.3g}. If only one sign makes sense, bound it at zero."
    )


def lacking(names: Sequence[str], sides: Array) -> str:
    below, above = sides.T
    kinds = {
        "no limit on either side": below & above,
        "no upper limit": above & ~below,
        "no lower limit": below & ~above,
    }
    lacks = [f"{kind} for {listing(compress(names, m))}" for kind, m in kinds.items() if m.any()]
    return f"The data set {' and '.join(lacks)}."


def usual_remedy(mean: GroupedMean) -> str:
    if mean.shape.phases:
        return "Record more cycles or fix the period; and if x is far from zero, shift it."
    return (
        "The points miss the part of the curve that would settle it, such as a plateau or a steep "
        "rise. Add data there, fix a parameter at a known value, or choose a simpler model."
    )


def unbounded(solution: Solution, sides: Array) -> Iterator[Flag]:
    """`sides` (p, 2) says which coefficients lack a lower and an upper limit."""
    notes, rising, sides = "", np.flatnonzero(sides[:, 1]), sides.copy()
    for count, pieces in enumerate(list(beyond_infinity(solution, sides))):
        sides[pieces.at] |= pieces.is_alone
        notes += _in_pieces(solution.problem.names[pieces.at], pieces) * (count < 2)
    remedy = usual_remedy(solution.problem.mean)
    if (
        solution.problem.correlation
        and not (sides.any(axis=1) & ~solution.problem.mean.linear).any()
    ):
        remedy = (
            "The errors may be a slow drift, which these data cannot tell from the curve. Record a "
            "longer series, or more units."
        )
    if _is_separated(solution):
        remedy = (
            "This is complete separation: the successes and the failures do not overlap, so any "
            "steep enough curve fits. Add doses between them, or fix the steepness."
        )
    remedy = wrong_direction(solution.problem) or remedy
    simpler, covariance = None, solution.covariance
    for at in rising[:10]:
        name, parameter = solution.problem.names[at], solution.problem.coefficients[at].parameter
        if simpler := simpler_at(solution.problem.curve, parameter, np.inf):
            remedy = f"With `{name}` infinite this is `{simpler}`, which fits as well: try it."
            if covariance.lost[at] or not covariance.se[at] < 30 * abs(solution.theta[at]):
                yield at_limit((name,), f"`{name}` runs to infinity.", simpler, "")
            break
    message = f"{lacking(solution.problem.names, sides)}{notes} {remedy}"
    pairs = tuple((lower, upper) for lower, upper in sides[sides.any(axis=1)].tolist())
    yield Flag("unbounded", named(solution, sides[:, 0] | sides[:, 1]), message, simpler, pairs)


def between_samples(solution: Solution, jumps: Array) -> Iterator[Flag]:
    if names := named(solution, jumps):
        yield Flag(
            "unbounded",
            names,
            f"The curve steps between two samples, and any value of {listing(names)} between them "
            "fits as well. Report the interval, or sample more closely there.",
        )
