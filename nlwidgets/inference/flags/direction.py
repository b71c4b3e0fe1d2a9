"""Advice for a library model that failed because the data run the other way."""

import numpy as np
import pandas as pd

from nlwidgets.engine.problem.problem import Problem
from nlwidgets.thresholds import CLEAR_TREND


def wrong_direction(problem: Problem) -> str | None:
    model = problem.curve.model
    if model is None or problem.curve.name is None or len(problem.variables) > 1:
        return None
    ((name, x),) = problem.variables.items()
    ranks = pd.DataFrame({"x": x, "y": problem.y}).rank()
    z = ranks.corr().to_numpy()[0, 1] * np.sqrt(len(x) - 1)
    verb, needed, other = ("rise", "rising", "falling") if z > 0 else ("fall", "falling", "rising")
    if not abs(z) > CLEAR_TREND or needed in model.shapes or other not in model.shapes:
        return None
    return (
        f"The data {verb} along `{name}`, but “{model.title}” is a {other} curve. "
        f"Choose a {needed} one."
    )
