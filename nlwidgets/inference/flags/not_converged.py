"""The flag for a solver that stopped short of an optimum."""

from collections.abc import Iterator

from nlwidgets.engine.estimators.refinement import beyond_range
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import listing
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.flags.direction import wrong_direction


def not_converged(solution: Solution) -> Iterator[Flag]:
    if solution.converged:
        return
    advice = "Try another start, fix a parameter, or choose a simpler model."
    if extreme := named(solution, beyond_range(solution.objective, solution.theta)):
        advice = (
            f"{listing(extreme)} would have to be beyond the range of numbers, because x is far "
            "from zero. Subtract a reference from x, as in `exponential_growth(year - 2000)`."
        )
    advice = wrong_direction(solution.problem) or advice
    finding = "The solver stopped short of an optimum, so these are not the best estimates."
    names = named(solution, ~solution.problem.mean.limits.held)
    yield Flag("not_converged", names, f"{finding} {advice}")
