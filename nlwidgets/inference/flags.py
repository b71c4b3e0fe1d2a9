"""What is wrong with an estimate, in words that say what to do next."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.concluding import beyond_range
from nlwidgets.engine.degeneracy import ALIAS, POLE, SPIKE
from nlwidgets.engine.fitting import final_weights, solve_from
from nlwidgets.engine.robust import Robust
from nlwidgets.engine.solution import Solution
from nlwidgets.errors import counted, listing
from nlwidgets.formula.text import quote
from nlwidgets.inference import flag_limits
from nlwidgets.inference.flag import Flag, codes_of, named, under
from nlwidgets.inference.flag_response import no_response
from nlwidgets.inference.screening import unbounded_coefficients
from nlwidgets.inference.simpler import simpler_at

_TRICKS = {
    SPIKE: "The curve has a spike that only one or two values of x can see, so its height and "
    "width are guesses. Look for an outlier there, or sample more closely around it.",
    POLE: "The curve is infinite somewhere between your points. Unless that is expected, set "
    "bounds that keep the divisor from zero, or choose another model.",
    ALIAS: "The wave is too fast for the spacing of x, and a slower one passes through the same "
    "points. Fix or bound the period, or sample more often.",
}


def _not_converged(solution: Solution) -> str:
    advice = "Try another start, fix a parameter, or choose a simpler model."
    if extreme := named(solution, beyond_range(solution.objective, solution.theta)):
        advice = (
            f"{listing(extreme)} would have to be beyond the range of numbers, because x is far "
            "from zero. Subtract a reference from x, as in `exponential_growth(year - 2000)`."
        )
    return f"The solver stopped short of an optimum, so these are not the best estimates. {advice}"


def _not_identifiable(solution: Solution, mask: Array, where: str = "") -> Iterator[Flag]:
    if not (names := named(solution, mask)):
        return
    finding = f"Only a combination of {listing(names)} affects the curve"
    remedy = "Fix one of them, or choose a model with fewer parameters."
    if len(names) == 1:
        finding = f"Changing {listing(names)} does not change the curve at these values of x"
        remedy = "Fix it at a known value, or take it out of the model."
    for name, x in solution.problem.variables.items():
        if len(names) > 2 and np.abs(x).min() > 20 * np.ptp(x) > 0:
            remedy += (
                f" `{name}` is also far from zero, which can cause this by rounding alone: write "
                f"({quote(name)} - {np.round(x.mean()):.0f}) in its place."
            )
    message = f"{finding}{where}, so the values shown are arbitrary. {remedy}"
    yield Flag("not_identifiable", names, message)


def _collapsed_scale(solution: Solution) -> Iterator[Flag]:
    if solution.robustness_weights is None:
        return
    largest, size = np.abs(solution.weighted_residuals).max(), solution.problem.objective.magnitude
    if solution.sigma < 1e-4 * largest and largest**2 > 1e-20 * size[0]:
        yield Flag(
            "at_bound",
            named(solution, ~solution.problem.mean.limits.held),
            "Over half of the points lie on the curve, so the robust scale is next to zero, the "
            "other points count for nothing, and there are no standard errors. Use least squares, "
            "or a family if the response is a count.",
        )


def _resistant(solution: Solution) -> Solution:
    """The absolute loss has no smooth surface to test, so the Huber fit near it stands in."""
    problem = solution.problem
    if problem.spec.loss != "absolute":
        return solution
    huber = replace(problem, spec=replace(problem.spec, loss="huber"), scatter=Robust("huber"))
    return solve_from(huber, solution.theta[None], 1e-6, final_weights(solution)) or solution


def _decisive(solution: Solution) -> Array:
    """The coefficients whose own lack of a limit can change which kinds of flag are raised."""
    problem, covariance = solution.problem, solution.covariance
    simpler = [bool(simpler_at(problem.curve, name, np.inf)) for name in problem.mean.names]
    return np.array(simpler)[problem.mean.layout.owners] | (covariance.lost & (covariance.se == 0))


def _doubts(solution: Solution, in_full: bool = True) -> Iterator[Flag]:
    """The flags on the optimum itself, the gravest first.

    Unless `in_full`, only their codes can be relied on: they may name too few coefficients.
    """
    mean = solution.problem.mean
    # What this optimum leaves unexplained is not noise, if another optimum explains it.
    explained = solution.better is not None and not list(no_response(solution.better))
    smooth = _resistant(solution)
    flat = () if explained else tuple(no_response(smooth))
    at_edge = tuple(flag_limits.at_range_of_response(solution))
    told = under({"no_response"}, flat, solution)
    sides = np.zeros((mean.size, 2), dtype=bool)
    if not flat or (~told & ~mean.linear).any():
        skip = told | mean.jumps | (under({"at_bound"}, at_edge, solution) & mean.linear)
        needed = None if in_full else _decisive(solution)
        sides = unbounded_coefficients(smooth, skip=skip, needed=needed)
    endless = bool(np.count_nonzero(sides))
    if not solution.converged:
        yield Flag("not_converged", named(solution, ~mean.limits.held), _not_converged(solution))
    yield from flat
    if solution.trick:
        yield Flag("degenerate", named(solution, ~mean.limits.held), _TRICKS[solution.trick])
    yield from _not_identifiable(solution, solution.redundant)
    yield from flag_limits.at_bounds(solution)
    yield from (orderings := list(flag_limits.at_orderings(solution)))
    if endless:
        yield from flag_limits.unbounded(solution, sides)
    yield from flag_limits.between_samples(solution, mean.jumps & ~told)
    if np.count_nonzero(solution.inverse.lost) and not (flat or orderings):
        lost = solution.covariance.lost & ~(solution.redundant | sides.any(axis=1) | mean.jumps)
        # Coefficients that run off together are confounded because of it, and that is told above.
        lost &= not endless or solution.covariance.se == 0
        yield from _not_identifiable(solution, lost, " at this optimum")
    if not endless:
        yield from at_edge
    yield from flag_limits.scatter_at_limits(solution)
    yield from _collapsed_scale(solution)


def is_sound(solution: Solution) -> bool:
    """Whether an optimum is a real one, worth keeping when a better one is known.

    One peak of two leaves the other in its residuals, so its 95% limits would be too hard a test.
    """
    if not solution.converged or solution.trick or solution.covariance.lost.any():
        return False
    with np.errstate(all="ignore"):
        none = np.zeros(len(solution.theta), dtype=bool)
        return not unbounded_coefficients(solution, level=0.2, roam=False, needed=none).any()


def _notices(solution: Solution) -> Iterator[Flag]:
    problem = solution.problem
    disputed = solution.better is not None or solution.overruled is not None
    given = named(solution, ~np.isnan(problem.start)) if disputed else ()
    if solution.better is not None:
        message = (
            f"This is the optimum that your start leads to (RSS {solution.rss:.4g}). Another fits "
            f"better (RSS {solution.better.rss:.4g}): look at it before you settle on this one."
        )
        yield Flag("better_fit_exists", given, message)
    if solution.overruled is not None:
        message = (
            f"Your start led to a poorer or unsound optimum (RSS {solution.overruled:.4g}) than "
            f"the one shown, which the search found (RSS {solution.rss:.4g}). To keep to your "
            "start, use search=False."
        )
        yield Flag("start_overruled", given, message)
    if problem.n_dropped:
        where = ", ".join(f"{count:,} in `{name}`" for name, count in problem.missing.items())
        message = (
            f"{counted(problem.n_dropped, 'row')} with missing values "
            f"{'was' if problem.n_dropped == 1 else 'were'} left out ({where}). Check that this is "
            "what you expect."
        )
        yield Flag("rows_dropped", (), message)


def doubt_codes(solution: Solution) -> list[str]:
    """The codes of `flags_of` without the notices, found sooner."""
    with np.errstate(all="ignore"):
        return codes_of(_doubts(solution, in_full=False))


def flags_of(solution: Solution) -> tuple[Flag, ...]:
    with np.errstate(all="ignore"):
        flags = (*_doubts(solution), *_notices(solution))
    # The better optimum is the remedy for whatever else is wrong with a kept one, so it leads.
    return tuple(sorted(flags, key=lambda flag: flag.code != "better_fit_exists"))
