"""The notice that the search found a better optimum than the user's start led to."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.inference.flag import Flag, named


def start_overruled(solution: Solution) -> Iterator[Flag]:
    if solution.overruled is not None:
        message = (
            f"Your start led to a poorer or unsound optimum (RSS {solution.overruled:.4g}) than "
            f"the one shown, which the search found (RSS {solution.rss:.4g}). To keep to your "
            "start, use search=False."
        )
        yield Flag("start_overruled", named(solution, ~np.isnan(solution.problem.start)), message)
