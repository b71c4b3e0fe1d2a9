"""Estimating a quantity with its interval. A profile interval and a Wald one both count."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.classroom.answer import Answer, Mark, mark
from nlwidgets.classroom.rounding import (
    FEWEST_DIGITS,
    Forms,
    as_shown,
    digits_to_tell,
    either_side,
    is_rounding,
    last_place,
)
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks.task import Secret, Task, Unsolvable, require_sound
from nlwidgets.digits import readable
from nlwidgets.errors import InputError
from nlwidgets.workbench.numbers import percent

#: The levels that an interval is given at by mistake.
_LEVELS = (0.5, 0.68, 0.75, 0.8, 0.85, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)
#: In standard errors: room for another program's arithmetic.
_SLACK = 0.1


def _expected(sheet: Sheet) -> pd.Series:
    expected = sheet.best.derive(sheet.quantity, level=sheet.level).iloc[0]
    if not np.isfinite(expected[["estimate", "se", "lower", "upper"]].to_numpy(float)).all():
        raise Unsolvable(f"The data set no limit on `{sheet.quantity}`.")
    return expected


def expected_size(sheet: Sheet, field: str) -> float | None:
    """Of the estimate or a limit. None for a sheet that was edited by hand and has no answer."""
    with suppress(InputError, Unsolvable):
        return float(_expected(sheet)[field])
    return None


def _prepare(sheet: Sheet, _: Secret, __: np.random.Generator) -> Sheet:
    require_sound(sheet.best)
    expected = _expected(sheet)
    if not expected["se"] > 1e-9 * abs(expected["estimate"]):
        raise Unsolvable(f"`{sheet.quantity}` has no uncertainty.")
    return sheet


@lru_cache(maxsize=8)
def _intervals(fit: Fit, quantity: str, level: float) -> tuple[Forms, dict[float, Forms], int]:
    """The right one, those at other levels, and the digits that tell it from them."""
    right, t = Forms.of(fit, quantity, level), fit.solution.critical
    # 68% and 68.27% are one level to anyone who asks for either.
    others = [other for other in _LEVELS if abs(t(other) / t(level) - 1) > 0.02]
    rivals = {other: Forms.of(fit, quantity, other) for other in others}
    return right, rivals, digits_to_tell(right, list(rivals.values()))


def _slips(sheet: Sheet, expected: pd.Series) -> dict[str, Forms]:
    """Usual mistakes by what is said of them, where they are large enough to matter."""
    from scipy.special import ndtri

    t = sheet.best.solution.critical(sheet.level)
    way = "wider" if t > 1 else "narrower"
    widths = {
        f"That is one standard error each way. A {percent(sheet.level)} interval is {way}.": 1,
        "The interval uses the normal distribution. The scatter is estimated, so use t on "
        f"{sheet.best.df_resid} degrees of freedom.": ndtri((1 + sheet.level) / 2),
    }
    return {
        reason: Forms((either_side(expected["estimate"], errors * expected["se"]),))
        for reason, errors in widths.items()
        if abs(errors - t) > _SLACK
    }


def _wrong_interval(sheet: Sheet, answer: Answer, expected: pd.Series) -> str | None:
    if answer.lower is None or answer.upper is None:
        return "The interval needs both limits."
    given, slack = (answer.lower, answer.upper), _SLACK * expected["se"]
    right, rivals, digits = _intervals(sheet.best, sheet.quantity, sheet.level)
    if right.round_to(given, digits):
        return None
    if right.round_to(given, FEWEST_DIGITS):
        if any(rival.round_to(given, FEWEST_DIGITS) for rival in rivals.values()):
            return f"The limits need {digits} significant digits, to show which interval they are."
        return None
    if answer.lower >= answer.upper:
        return "The lower limit must be below the upper one."
    asked = f"but the question asks for {percent(sheet.level)}."
    wrong = {f"That is the {percent(at)} interval, {asked}": one for at, one in rivals.items()}
    wrong |= _slips(sheet, expected)
    reasons = sorted(wrong, key=lambda reason: wrong[reason].distance(given))
    for reason in reasons:
        if wrong[reason].round_to(given, FEWEST_DIGITS):
            return reason
    nearest = wrong[reasons[0]]
    if right.distance(given) < nearest.distance(given):
        if right.is_within(given, slack, digits):
            return None
    elif nearest.is_within(given, slack, digits):
        return reasons[0]
    lower, upper = expected["lower"], expected["upper"]
    ratio = (answer.upper - answer.lower) / (upper - lower)
    if not 0.9 < ratio < 1.1:
        return f"The interval is too {'wide' if ratio > 1 else 'narrow'}."
    return f"The interval lies too {'high' if sum(given) > lower + upper else 'low'}."


def _is_near(given: float, exact: float, se: float) -> bool:
    """Cutting the third digit short is forgiven where that costs under half a standard error."""
    allowed = np.clip(last_place(exact, FEWEST_DIGITS), _SLACK * se, 0.5 * se)
    return bool(abs(given - exact) <= allowed) or is_rounding(given, exact, FEWEST_DIGITS)


def _wrong_estimate(sheet: Sheet, answer: Answer, expected: pd.Series) -> str | None:
    if answer.estimate is None:
        return "No estimate is given."
    exact = expected["estimate"]
    # 527.46 is shown as 527.5, which a student rightly rounds to 528.
    is_copied = is_rounding(answer.estimate, as_shown(exact, expected), FEWEST_DIGITS)
    if is_copied or _is_near(answer.estimate, exact, expected["se"]):
        return None
    for name, value in sheet.best.params.items():
        if _is_near(answer.estimate, value, sheet.best.se[name]):
            return (
                f"That is the estimate of `{name}`, but the question is about `{sheet.quantity}`."
            )
    return f"The estimate is too {'high' if answer.estimate > exact else 'low'}."


def _judge(sheet: Sheet, answer: Answer) -> Mark:
    expected = _expected(sheet)
    value, limits = (wrong(sheet, answer, expected) for wrong in (_wrong_estimate, _wrong_interval))
    score = ((not value) + (not limits)) / 2
    return mark(score, value or "The estimate is right.", limits or "The interval is right.")


def _instruction(sheet: Sheet) -> str:
    try:
        with np.errstate(all="ignore"):
            digits = _intervals(sheet.best, sheet.quantity, sheet.level)[2]
    except InputError:  # A sheet that was edited by hand. Check says what is wrong.
        digits = FEWEST_DIGITS
    more = f", and {digits} in the limits" * (digits > FEWEST_DIGITS)
    return (
        f"Fit the model, and enter your estimate with its {percent(sheet.level)} confidence "
        "interval (profile or Wald). Copy the numbers from the Predict tab, or keep at least "
        f"{FEWEST_DIGITS} significant digits{more}."
    )


def _hints(sheet: Sheet, _: Answer) -> list[str]:
    t = readable(sheet.best.solution.critical(sheet.level), 3)
    return [
        "Press Fit first: the estimate and its interval both come from the fitted model.",
        f"In the Predict tab, type `{sheet.quantity}` as the quantity.",
        f"A Wald interval is the estimate, less and plus {t} standard errors.",
    ]


ESTIMATE = Task(
    _instruction,
    _prepare,
    _judge,
    _hints,
    frozenset({"handles", "fit", "verdict", "summary", "predict"}),
)
