"""The limits of a quantity that a student may fairly report, and the digits that they need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.digits import readable
from nlwidgets.errors import InputError
from nlwidgets.workbench.numbers import shown

FEWEST_DIGITS = 3
_MOST_DIGITS = 15
Pair = tuple[float, float]


def last_place(value: float, digits: int) -> float:
    """What one step is worth in the last of so many significant digits."""
    return 10.0 ** (Decimal(value).adjusted() + 1 - digits) if value else 0.0


def is_rounding(given: float, exact: float, digits: int) -> bool:
    """To `digits`, or to as many more as were given. A half may go either way."""
    written = len(Decimal(repr(float(given))).normalize().as_tuple().digits)
    half = last_place(exact, max(digits, written)) / 2
    return abs(given - exact) <= half + 4 * math.ulp(exact)


def gap(first: Pair, second: Pair) -> float:
    return max(abs(one - other) for one, other in zip(first, second, strict=True))


def number_in(text: str) -> float:
    """Of a text from `readable`, whose commas only ever part thousands."""
    return float(text.replace(",", ""))


def as_shown(value: float, found: pd.Series) -> float:
    """What the widget prints for the estimate or a limit of this row of `Fit.derive`."""
    return number_in(shown(value, within=found["upper"] - found["lower"]))


def either_side(centre: float, half: float) -> Pair:
    return centre - half, centre + half


@dataclass(frozen=True)
class Forms:
    """One interval, in each of the ways that a student can come by it."""

    computed: tuple[Pair, ...]
    #: As the widget prints it, which may be with fewer digits than the task asks for.
    copied: tuple[Pair, ...] = ()

    @classmethod
    def of(cls, fit: Fit, quantity: str, level: float) -> "Forms":
        """Profile limits, Wald limits, and Wald limits worked out from the widget's figures."""
        found, t = fit.derive(quantity, level=level).iloc[0], fit.solution.critical(level)
        estimate, se, lower, upper = map(float, found[["estimate", "se", "lower", "upper"]])
        if not math.isfinite(estimate + se):
            raise InputError(f"`{quantity}` has no standard error.")
        half = number_in(readable(t, 3)) * number_in(readable(se, 3))
        wald = either_side(estimate, t * se), either_side(as_shown(estimate, found), half)
        if not math.isfinite(upper - lower):
            return cls(wald)
        return cls(((lower, upper), *wald), ((as_shown(lower, found), as_shown(upper, found)),))

    def round_to(self, given: Pair, digits: int) -> bool:
        return any(
            all(is_rounding(*ends, digits) for ends in zip(given, pair, strict=True))
            for pair in self.computed + self.copied
        )

    def distance(self, given: Pair) -> float:
        return min(gap(given, pair) for pair in self.computed)

    def is_within(self, given: Pair, slack: float, digits: int) -> bool:
        """Or within a step of the last digit, as limits are that were cut short or reworked."""
        return any(
            all(
                abs(end - exact) <= max(slack, last_place(exact, digits))
                for end, exact in zip(given, pair, strict=True)
            )
            for pair in self.computed
        )


def digits_to_tell(right: Forms, rivals: Sequence[Forms]) -> int:
    """So that a limit which is a whole step out is still nearer to its own level's."""
    pairs = [(one, other) for one in right.computed for rival in rivals for other in rival.computed]
    for digits in range(FEWEST_DIGITS, _MOST_DIGITS):
        if all(gap(a, b) > 2 * last_place(max(map(abs, a + b)), digits) for a, b in pairs):
            return digits
    return _MOST_DIGITS
