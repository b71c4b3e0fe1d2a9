"""Estimating a quantity with its interval. A profile interval and a Wald one both count."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.classroom.answer import Answer, Mark, mark
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks.task import Secret, Task, Unsolvable, require_sound
from nlwidgets.workbench.numbers import readable


def _expected(sheet: Sheet) -> pd.Series:
    return sheet.best.derive(sheet.quantity, level=sheet.level).iloc[0]


def _prepare(sheet: Sheet, _: Secret, __: np.random.Generator) -> Sheet:
    require_sound(sheet.best)
    expected = _expected(sheet)
    if not np.isfinite(expected[["estimate", "se", "lower", "upper"]].to_numpy(float)).all():
        raise Unsolvable(f"The data set no limit on `{sheet.quantity}`.")
    if not expected["se"] > 1e-9 * abs(expected["estimate"]):
        raise Unsolvable(f"`{sheet.quantity}` has no uncertainty.")
    return sheet


def _is_near(given: ArrayLike, wanted: ArrayLike, se: float) -> bool:
    """Within a tenth of a standard error, or what rounding to three digits costs."""
    allowed = np.clip(0.005 * np.abs(wanted), 0.1 * se, 0.5 * se)
    return bool((np.abs(np.subtract(given, wanted)) <= allowed).all())


def _wrong_interval(sheet: Sheet, answer: Answer, expected: pd.Series) -> str | None:
    from scipy.special import ndtri

    if answer.lower is None or answer.upper is None:
        return "The interval needs both limits."
    if answer.lower >= answer.upper:
        return "The lower limit must be below the upper one."
    given, se = [answer.lower, answer.upper], expected["se"]
    profile = expected[["lower", "upper"]].to_numpy(float)

    def is_within(errors: float) -> bool:
        return _is_near(given, expected["estimate"] + np.array([-errors, errors]) * se, se)

    if _is_near(given, profile, se) or is_within(sheet.best.solution.critical(sheet.level)):
        return None
    if is_within(1):
        return f"That is one standard error each way. A {100 * sheet.level:g}% interval is wider."
    if is_within(ndtri((1 + sheet.level) / 2)):
        return (
            "The interval uses the normal distribution. The scatter is estimated, so use t on "
            f"{sheet.best.df_resid} degrees of freedom."
        )
    ratio = (answer.upper - answer.lower) / np.ptp(profile)
    if not 0.9 < ratio < 1.1:
        return f"The interval is too {'wide' if ratio > 1 else 'narrow'}."
    return f"The interval lies too {'high' if sum(given) > profile.sum() else 'low'}."


def _wrong_estimate(sheet: Sheet, answer: Answer, expected: pd.Series) -> str | None:
    if answer.estimate is None:
        return "No estimate is given."
    if _is_near(answer.estimate, expected["estimate"], expected["se"]):
        return None
    for name, value in sheet.best.params.items():
        if _is_near(answer.estimate, value, sheet.best.se[name]):
            return (
                f"That is the estimate of `{name}`, but the question is about `{sheet.quantity}`."
            )
    return f"The estimate is too {'high' if answer.estimate > expected['estimate'] else 'low'}."


def _judge(sheet: Sheet, answer: Answer) -> Mark:
    expected = _expected(sheet)
    value, limits = (wrong(sheet, answer, expected) for wrong in (_wrong_estimate, _wrong_interval))
    score = ((not value) + (not limits)) / 2
    return mark(score, value or "The estimate is right.", limits or "The interval is right.")


def _hints(sheet: Sheet, _: Answer) -> list[str]:
    t = readable(sheet.best.solution.critical(sheet.level), 3)
    return [
        "Press Fit first: the estimate and its interval both come from the fitted model.",
        f"In the Predict tab, type `{sheet.quantity}` as the quantity.",
        f"A Wald interval is the estimate, less and plus {t} standard errors.",
    ]


ESTIMATE = Task(
    lambda sheet: (
        f"Fit the model, and enter your estimate with its {100 * sheet.level:g}% "
        "confidence interval (profile or Wald), to three digits or more."
    ),
    _prepare,
    _judge,
    _hints,
    frozenset({"handles", "fit", "verdict", "summary", "predict"}),
)
