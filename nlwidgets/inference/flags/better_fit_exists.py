"""The notice that the optimum of the user's start was kept, although another fits better."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.flag import Flag, named


def better_fit_exists(solution: Solution) -> Iterator[Flag]:
    if solution.better is not None:
        message = (
            f"This is the optimum that your start leads to (RSS {solution.rss:.4g}). Another fits "
            f"better (RSS {solution.better.rss:.4g}): look at it before you settle on this one."
        )
        yield Flag("better_fit_exists", named(solution, ~np.isnan(solution.problem.start)), message)
