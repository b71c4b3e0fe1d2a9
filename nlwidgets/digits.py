"""Numbers to as many digits as people read."""

import math
from numbers import Integral


def short_exponent(text: str) -> str:
    """3e-9, where Python writes 3e-09."""
    return text.replace("e-0", "e-")


def readable(value: float, digits: int = 4, plain: bool = False) -> str:
    """A few significant digits, or all those before the point.

    A `plain` measurement can be pasted into code: it has no commas, and infinity is `inf`.
    """
    if isinstance(value, Integral):
        return f"{value:,}"
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "-" * int(value < 0) + ("inf" if plain else "∞")
    thousands = "" if plain else ","
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:{thousands}.0f}"
    return short_exponent(f"{value + 0.0:{thousands}.{digits}g}")
