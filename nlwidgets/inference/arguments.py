"""Checks of the arguments that the methods of a fit share."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, checked_choice


def checked_level(level: Any, option: str = "level", usual: float = 0.95) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"`{option}` must be between 0 and 1, such as {usual}, not {level!r:.40}.")
    return float(level)


def checked_count(option: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(
            f"`{option}` must be a whole number from {least:,} to {most:,}, not {value!r:.40}."
        )
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r:.40}.") from None


def check_exists(problem: Problem, name: str) -> None:
    """Refuse the label of an idle coefficient, which is held although the user did not fix it."""
    held = np.flatnonzero(problem.mean.limits.held)
    if name not in problem.fixed and any(problem.names[at] == name for at in held):
        raise InputError(f"The fit has no `{name}`, as no row of that group depends on it.")


def coefficient_at(problem: Problem, name: Any) -> int:
    """The position of an estimated coefficient."""
    if isinstance(name, str) and name in problem.fixed:
        raise InputError(f"`{name}` is fixed, so the fit says nothing about it.")
    check_exists(problem, checked_choice("parameter", name, problem.names))
    return problem.names.index(name)
