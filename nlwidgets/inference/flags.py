"""What is wrong with an estimate, in words that say what to do next."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.covariance import ONE_SET
from nlwidgets.engine.degeneracy import ALIAS, POLE, SPIKE
from nlwidgets.engine.fitting import final_weights, solve_from
from nlwidgets.engine.robust import Robust
from nlwidgets.engine.solution import Solution
from nlwidgets.errors import counted, listing
from nlwidgets.inference import flag_limits
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.screening import (
    LEVEL,
    chance_of_no_response,
    constant_misfit,
    places_searched,
    unbounded_coefficients,
)

_TRICKS = {
    SPIKE: "The curve has a spike that only one or two values of x can see, so its height and "
    "width are guesses. Look for an outlier there, or sample more closely around it.",
    POLE: "The curve is infinite somewhere between your points. Unless that is expected, set "
    "bounds that keep the divisor from zero, or choose another model.",
    ALIAS: "The wave is too fast for the spacing of x, and a slower one passes through the same "
    "points. Fix or bound the period, or sample more often.",
}


def _shaping(solution: Solution) -> tuple[str, ...]:
    mean = solution.problem.mean
    return named(solution, ~mean.linear & ~mean.limits.held)


def _not_converged(solution: Solution) -> str:
    advice = "Try another start, fix a parameter, or choose a simpler model."
    if extreme := named(
        solution, np.abs(np.log10(np.abs(solution.theta) + (solution.theta == 0))) > 250
    ):
        advice = (
            f"{listing(extreme)} would have to be beyond the range of numbers, because x is far "
            "from zero. Subtract a reference from x, as in `exponential_growth(year - 2000)`."
        )
    return f"The solver stopped short of an optimum, so these are not the best estimates. {advice}"


def _no_response(solution: Solution) -> Iterator[Flag]:
    problem, mean = solution.problem, solution.problem.mean
    if mean.is_linear or not problem.variables:
        return
    objective, value = solution.objective, solution.value
    if solution.random:
        objective, value = problem.objective, float(np.sum(solution.weighted_residuals**2))
    cell = mean.cells[1] if mean.layout.grouped else None
    levels = 1 if cell is None else int(cell.max()) + 1
    if levels >= solution.n_coefficients:
        cell, levels = None, 1
    dispersion = (
        solution.dispersion if problem.family or solution.scale_is_known else value / solution.df
    )
    gain = (constant_misfit(objective, ONE_SET, cell) - value) / dispersion
    extra, df = solution.n_coefficients - levels, solution.test_df
    chance = chance_of_no_response(gain, extra, df, places_searched(objective, solution.n))[0]
    if chance > 1 - LEVEL:
        distinct = max(len(np.unique(values)) for values in problem.variables.values())
        chance = chance_of_no_response(gain, extra, df, places_searched(objective, distinct))[0]
    if chance > 1 - LEVEL:
        names = _shaping(solution)
        yield Flag(
            "no_response",
            names,
            f"The curve fits no better than a flat line (P = {chance:.2f}), so {listing(names)} "
            "cannot be interpreted. Look for outliers, try a model of another shape, or report "
            "that no response was detected.",
        )


def _not_identifiable(solution: Solution, mask: Array, always: bool) -> Iterator[Flag]:
    if names := named(solution, mask):
        if len(names) == 1:
            problem = f"Changing {listing(names)} does not change the curve at these values of x"
            remedy = "Fix it at a known value, or take it out of the model"
        else:
            problem = f"Only a combination of {listing(names)} affects the curve"
            remedy = "Fix one of them, or choose a model with fewer parameters"
        where = "" if always else " at this optimum"
        yield Flag(
            "not_identifiable",
            names,
            f"{problem}{where}, so the values shown are arbitrary. {remedy}.",
        )


def _resistant(solution: Solution) -> Solution:
    """The absolute loss has no smooth surface to test, so the Huber fit near it stands in."""
    problem = solution.problem
    if problem.spec.loss != "absolute":
        return solution
    huber = replace(problem, spec=replace(problem.spec, loss="huber"), scatter=Robust("huber"))
    return solve_from(huber, solution.theta[None], 1e-6, final_weights(solution)) or solution


def doubts(solution: Solution) -> Iterator[Flag]:
    """The flags on the optimum itself, the gravest first."""
    estimated = ~solution.problem.mean.limits.held
    # What this optimum leaves unexplained is not noise, if another optimum explains it.
    explained = solution.better is not None and not list(_no_response(solution.better))
    smooth = _resistant(solution)
    flat = [] if explained else list(_no_response(smooth))
    sides = np.zeros((len(estimated), 2), dtype=bool) if flat else unbounded_coefficients(smooth)
    if not solution.converged:
        yield Flag("not_converged", named(solution, estimated), _not_converged(solution))
    yield from flat
    if solution.trick:
        yield Flag("degenerate", named(solution, estimated), _TRICKS[solution.trick])
    yield from _not_identifiable(solution, solution.redundant, always=True)
    yield from flag_limits.at_bounds(solution)
    yield from (orderings := list(flag_limits.at_orderings(solution)))
    yield from flag_limits.unbounded(solution, sides)
    if not (flat or orderings):
        lost = solution.covariance.lost & ~solution.redundant & ~(sides[:, 0] | sides[:, 1])
        # Coefficients that run off together are confounded because of it, and that is told above.
        lost &= not sides.any() or solution.covariance.se == 0
        yield from _not_identifiable(solution, lost, always=False)
    if not sides.any():
        yield from flag_limits.at_range_of_response(solution)
    yield from flag_limits.scatter_at_limits(solution)


def is_sound(solution: Solution) -> bool:
    """Whether an optimum is a real one, worth keeping when a better one is known.

    One peak of two leaves the other in its residuals, so its 95% limits would be too hard a test.
    """
    if not solution.converged or solution.trick or solution.covariance.lost.any():
        return False
    with np.errstate(all="ignore"):
        return not unbounded_coefficients(solution, level=0.2).any()


def _notices(solution: Solution) -> Iterator[Flag]:
    problem = solution.problem
    given = named(solution, ~np.isnan(problem.start))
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


def flags_of(solution: Solution) -> tuple[Flag, ...]:
    with np.errstate(all="ignore"):
        return (*doubts(solution), *_notices(solution))
