"""An axis of the chart: its ends, its ticks, and where a value lies along it.

A value's place is the value itself, or its logarithm. On a log axis zero has a place of its own,
beyond a marked gap, because zero-dose controls are routine.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.arrays import Array
from nlwidgets.data.dates import days_since
from nlwidgets.digits import short_exponent
from nlwidgets.workbench.numbers import date_at
from nlwidgets.workbench.state import Interval
from nlwidgets.workbench.titles import on_screen

_MOST_TICKS = 7
# As shares of the data's span.
_MARGIN, _HEADROOM, _STRETCH, _NEAR_ZERO = 0.04, 0.16, 0.25, 0.2
# Where zero and the gap lie on a log axis: so far below the least value, as shares of the span.
_ZERO, _GAP = 0.16, 0.09
#: An excluded value that lies further beyond the rest, as a share of their span, is off the axis.
_EXCLUDED_REACH = 0.3
_DATE_STEPS = [
    *((f"{n}min", n / 1440, "%H:%M") for n in (1, 5, 15, 30, 60, 180)),
    *((f"{n}h", n / 24, "%d %b %H:%M") for n in (6, 12)),
    *((f"{n}D", n, "%d %b") for n in (1, 2, 7, 14)),
    *((f"{n}MS", n * 30.4, "%b %Y") for n in (1, 2, 3, 6)),
    *((f"{n}YS", n * 365, "%Y") for n in (1, 2, 5, 10, 20, 50)),
]


def _round_ticks(
    low: float, high: float, least_step: float = 0.0, most: int = _MOST_TICKS
) -> tuple[Array, float]:
    rough = max((high - low) / most, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step, step


def _tick_text(value: float, step: float) -> str:
    if value == 0:
        return "0"
    if not 1e-5 <= step < 1e9:
        is_round = step >= 1e9 and abs(value) < 1e4 * step
        text = f"{value:.6g}".replace("e+0", "e").replace("e+", "e")
        return text if is_round else short_exponent(f"{value:.10g}")
    unit, suffix = (1e6, "M") if step >= 1e6 else (1e3, "k") if step >= 1e4 else (1, "")
    return f"{value / unit:.{max(0, -math.floor(math.log10(step / unit) + 1e-9))}f}{suffix}"


@dataclass(frozen=True)
class Axis:
    name: str
    #: The ends, as places.
    low: float
    high: float
    log: bool = False
    zero: float | None = None
    gap: float | None = None
    origin: pd.Timestamp | None = None
    #: The user's, in place of its name. It does not move anything on the axis.
    title: str = field(default="", compare=False)

    @property
    def label(self) -> str:
        return on_screen(self.title) or self.name

    def place(self, values: ArrayLike) -> Array:
        """NaN for a value that has no place."""
        values = np.asarray(values, dtype=float)
        if not self.log:
            return values
        places = np.log10(np.where(values > 0, values, np.nan))
        return places if self.zero is None else np.where(values == 0, self.zero, places)

    def placed(self, values: ArrayLike, track: Array | int) -> Array:
        """Of values of a response, or after the responses of a state. See `Panels`."""
        return self.place(values)

    def panel(self, track: int) -> "Axis":
        """The axis that a track's own values are read from."""
        return self

    def span(self, track: Array | int) -> tuple[Any, Any]:
        """The lowest and the highest place that are in a track's view."""
        return self.low, self.high

    def value(self, places: ArrayLike) -> Array:
        places = np.asarray(places, dtype=float)
        if not self.log:
            return places
        return np.where(places < (-np.inf if self.gap is None else self.gap), 0.0, 10.0**places)

    @property
    def ends(self) -> Interval:
        """In the data's units, leaving out the place of zero."""
        low, high = self.value([self.low if self.gap is None else self.gap, self.high])
        return float(low), float(high)

    def grid(self, count: int = 241) -> tuple[Array, Array]:
        """Places to draw a curve at, with NaN at the gap, and their values."""
        places = np.linspace(self.low, self.high, count)
        if self.gap is None:
            return places, self.value(places)
        at_gap = np.abs(places - self.gap) < 0.008 * (self.high - self.low)
        return np.where(at_gap, np.nan, places), self.value(places)

    def ticks(self, most: int = _MOST_TICKS) -> dict[float, str]:
        """Text by place."""
        if self.log and self.high - self.low > 0.8:
            return self._log_ticks(most)
        if self.origin is not None and (dates := self._date_ticks(self.origin)):
            return dates
        values, step = _round_ticks(*self.ends, most=most)
        texts = [_tick_text(value, step) for value in values]
        return dict(zip(self.place(values).tolist(), texts, strict=True))

    def _log_ticks(self, most: int) -> dict[float, str]:
        low = self.low if self.gap is None else self.gap + 0.02 * (self.high - self.low)
        decades, _ = _round_ticks(low - 1, self.high, 1, most)
        factors = (1, 2, 5) if self.high - low < 2.4 * most / _MOST_TICKS else (1,)
        is_extreme = low < -4 or self.high > 9
        ticks = {} if self.zero is None else {self.zero: "0"}
        for decade, factor in product(decades.tolist(), factors):
            if low <= (place := decade + math.log10(factor)) <= self.high:
                plain = _tick_text(factor * 10.0**decade, 10.0**decade)
                ticks[place] = f"{factor}e{decade:.0f}" if is_extreme else plain
        return ticks

    def _date_ticks(self, origin: pd.Timestamp) -> dict[float, str]:
        low, high = self.ends
        fitting = [step for step in _DATE_STEPS if (high - low) / step[1] <= _MOST_TICKS]
        if not fitting or max(-low, high) > 1e5:
            return {}
        every, days, layout = fitting[0]
        first, last = (date_at(end, origin).tz_localize(None) for end in (low, high))
        dates = pd.date_range(first.ceil(every if days < 1 else "D"), last, freq=every)
        places = self.place(days_since(dates, origin)[0])
        return dict(zip(places.tolist(), dates.strftime(layout), strict=True))


def in_reach(values: Array, excluded: Array, log: bool) -> Array:
    """A mask of the values that set an axis: an excluded outlier does not."""
    if not excluded.any():
        return ~excluded
    places = Axis("", 0, 1, log).place(values)
    if not (included := places[~excluded & np.isfinite(places)]).size:
        return np.ones_like(excluded)
    reach = _EXCLUDED_REACH * np.ptp(included)
    return ~((places < included.min() - reach) | (places > included.max() + reach))


def axis_for(
    name: str,
    values: Array,
    *,
    log: bool = False,
    zoom: Interval | None = None,
    origin: pd.Timestamp | None = None,
    features: Iterable[float] | None = None,
) -> Axis:
    """An axis that shows the values. With `features` it leaves room to drag, and to show those.

    It stretches in steps, so that most drags leave it still.
    """
    plain = Axis(name, 0, 1, log)
    usable = values[values > 0] if log else values
    low, high = plain.place([usable.min(), usable.max()]).tolist() if usable.size else (0.0, 1.0)
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    if zoom is not None:
        start, end = plain.place(zoom).tolist()
        # A range that reaches the gap takes in the zeros beyond it.
        has_zeros = log and features is None and (values == 0).any()
        if not (np.isnan(start) or (has_zeros and start <= low - _GAP * (high - low) < low < end)):
            return Axis(name, start, end, log, origin=origin)
    if zoom is not None and zoom[1] > 0:
        high = max(math.log10(zoom[1]), low + 0.1)
    span = high - low
    if not log and 0 < low < _NEAR_ZERO * span:
        low = 0.0
    if features is None:
        if log and (values == 0).any():
            zero, gap = low - _ZERO * span, low - _GAP * span
            return Axis(name, zero - _MARGIN * span, high + _MARGIN * span, log, zero, gap, origin)
        return Axis(name, low - _MARGIN * span, high + _MARGIN * span, log, origin=origin)
    low, high = low - 1.5 * _MARGIN * span, high + _HEADROOM * span
    wanted = [p for p in plain.place(list(features)).tolist() if low - span < p < high + span]
    step, edge = _STRETCH * span, 0.01 * span
    low -= step * max(math.ceil((low + edge - min(wanted, default=high)) / step), 0)
    high += step * max(math.ceil((max(wanted, default=low) + edge - high) / step), 0)
    return Axis(name, low, high, log, origin=origin)
