"""The flag for a curve that meets the points by a spike, a pole or an alias."""

from collections.abc import Iterator

from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.starts.degeneracy import ALIAS, POLE, SPIKE
from nlwidgets.inference.flag import Flag, named

_MESSAGES = {
    SPIKE: "The curve has a spike that only one or two values of x can see, so its height and "
    "width are guesses. Look for an outlier there, or sample more closely around it.",
    POLE: "The curve is infinite somewhere between your points. Unless that is expected, set "
    "bounds that keep the divisor from zero, or choose another model.",
    ALIAS: "The wave is too fast for the spacing of x, and a slower one passes through the same "
    "points. Fix or bound the period, or sample more often.",
}


def degenerate(solution: Solution) -> Iterator[Flag]:
    if solution.degeneracy:
        names = named(solution, ~solution.problem.mean.limits.held)
        yield Flag("degenerate", names, _MESSAGES[solution.degeneracy])
