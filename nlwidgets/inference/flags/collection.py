"""What is wrong with an estimate, in words that say what to do next."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.flag import Flag, codes_of, under
from nlwidgets.inference.flags.at_bound import (
    at_bounds,
    at_orderings,
    at_range_of_response,
    collapsed_scale,
    scatter_at_limits,
)
from nlwidgets.inference.flags.better_fit_exists import better_fit_exists
from nlwidgets.inference.flags.degenerate import degenerate
from nlwidgets.inference.flags.no_response import no_response
from nlwidgets.inference.flags.not_converged import not_converged
from nlwidgets.inference.flags.not_identifiable import not_identifiable
from nlwidgets.inference.flags.rival_optimum import rival_optimum
from nlwidgets.inference.flags.rows_dropped import rows_dropped
from nlwidgets.inference.flags.screens.profile_screen import unbounded_coefficients
from nlwidgets.inference.flags.screens.stand_in import smooth_stand_in
from nlwidgets.inference.flags.search_unsettled import search_unsettled
from nlwidgets.inference.flags.start_overruled import start_overruled
from nlwidgets.inference.flags.unbounded import between_samples, unbounded
from nlwidgets.library.simpler import simpler_at
from nlwidgets.thresholds import SOUND_LEVEL


def _decisive(solution: Solution) -> Array:
    """The coefficients whose own lack of a limit can change which kinds of flag are raised."""
    problem, covariance = solution.problem, solution.covariance
    simpler = [bool(simpler_at(problem.curve, name, np.inf)) for name in problem.mean.names]
    return np.array(simpler)[problem.mean.layout.owners] | (covariance.lost & (covariance.se == 0))


def _own_doubts(solution: Solution, in_full: bool) -> Iterator[Flag]:
    """The flags on the optimum itself, the gravest first.

    Unless `in_full`, only their codes can be relied on: they may name too few coefficients.
    """
    mean = solution.problem.mean
    # What this optimum leaves unexplained is not noise, if another optimum explains it.
    explained = solution.better is not None and not list(no_response(solution.better))
    smooth = smooth_stand_in(solution)
    flat = () if explained else tuple(no_response(smooth))
    at_edge = tuple(at_range_of_response(solution))
    told = under({"no_response"}, flat, solution)
    sides = np.zeros((mean.size, 2), dtype=bool)
    if not flat or (~told & ~mean.linear).any():
        skip = told | mean.jumps | (under({"at_bound"}, at_edge, solution) & mean.linear)
        needed = None if in_full else _decisive(solution)
        sides = unbounded_coefficients(smooth, skip=skip, needed=needed)
    endless = bool(np.count_nonzero(sides))
    yield from search_unsettled(solution)
    yield from not_converged(solution)
    yield from flat
    yield from degenerate(solution)
    yield from not_identifiable(solution, solution.redundant)
    yield from at_bounds(solution)
    yield from (orderings := list(at_orderings(solution)))
    if endless:
        yield from unbounded(solution, sides)
    yield from between_samples(solution, mean.jumps & ~told)
    if np.count_nonzero(solution.inverse.lost) and not (told.any() or orderings):
        lost = solution.covariance.lost & ~(solution.redundant | sides.any(axis=1) | mean.jumps)
        # Coefficients that run off together are confounded because of it, and that is told above.
        lost &= not endless or solution.covariance.se == 0
        yield from not_identifiable(solution, lost, " at this optimum")
    if not endless:
        yield from at_edge
    yield from scatter_at_limits(solution)
    yield from collapsed_scale(solution)


def _doubts(solution: Solution, in_full: bool = True) -> Iterator[Flag]:
    """An optimum that is in doubt already has many rivals, and they add nothing."""
    own = list(_own_doubts(solution, in_full))
    return iter(own) if own or solution.better is not None else rival_optimum(solution)


def is_sound(solution: Solution) -> bool:
    """Whether an optimum is a real one, worth keeping when a better one is known."""
    if not solution.converged or solution.degeneracy or solution.covariance.lost.any():
        return False
    with np.errstate(all="ignore"):
        none = np.zeros(len(solution.theta), dtype=bool)
        return not unbounded_coefficients(
            solution, level=SOUND_LEVEL, roam=False, needed=none
        ).any()


def doubt_codes(solution: Solution) -> list[str]:
    """The codes of `flags_of` without the notices, found sooner."""
    with np.errstate(all="ignore"):
        return codes_of(_doubts(solution, in_full=False))


def flags_of(solution: Solution) -> tuple[Flag, ...]:
    with np.errstate(all="ignore"):
        # The better optimum is the remedy for whatever else is wrong with a kept one, so it leads.
        raised = better_fit_exists, _doubts, start_overruled, rows_dropped
        return tuple(flag for flags in raised for flag in flags(solution))
