"""The flag for parameters that the data cannot separate: the Jacobian lacks full rank."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import listing
from nlwidgets.formula.text import quote
from nlwidgets.inference.flag import Flag, named
from nlwidgets.thresholds import FAR_FROM_ZERO


def not_identifiable(solution: Solution, mask: Array, where: str = "") -> Iterator[Flag]:
    if not (names := named(solution, mask)):
        return
    finding = f"Only a combination of {listing(names)} affects the curve"
    remedy = "Fix one of them, or choose a model with fewer parameters."
    if len(names) == 1:
        finding = f"Changing {listing(names)} does not change the curve at these values of x"
        remedy = "Fix it at a known value, or take it out of the model."
    for name, x in solution.problem.variables.items():
        if len(names) > 2 and np.abs(x).min() > FAR_FROM_ZERO * np.ptp(x) > 0:
            remedy += (
                f" `{name}` is also far from zero, which can cause this by rounding alone: write "
                f"({quote(name)} - {np.round(x.mean()):.0f}) in its place."
            )
    message = f"{finding}{where}, so the values shown are arbitrary. {remedy}"
    yield Flag("not_identifiable", names, message)
