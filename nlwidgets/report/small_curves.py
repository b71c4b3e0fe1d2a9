"""A small curve for each of many groups, placed in a unit square. Figures and pages draw these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array, is_log_spaced
from nlwidgets.digits import readable
from nlwidgets.inference.flag import NOTICES

EXCLUDED = 2
#: As shares of a side.
_MARGIN, _ZERO_GAP = 0.06, 0.12


@dataclass(frozen=True)
class Scale:
    """From values to places between 0 and 1. On a log scale, zero has a place before the rest."""

    low: float
    high: float
    log: bool
    has_zero: bool = False

    @classmethod
    def of(cls, values: Array, log: bool, trimmed: float = 0.0) -> "Scale":
        """So large a share of the values is `trimmed` from each end, if it lies far out."""
        shown = values[values > 0 if log else np.isfinite(values)]
        if not shown.size:
            return cls(1.0, 2.0, log)
        low, high = float(shown.min()), float(shown.max())
        if trimmed and not log:
            first, last = np.quantile(shown, [trimmed, 1 - trimmed]).tolist()
            reach = (last - first) / 2 or np.inf
            near = shown[(shown >= first - reach) & (shown <= last + reach)]
            low, high = float(near.min()), float(near.max())
        if low == high:
            low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
        return cls(low, high, log, log and bool((values == 0).any()))

    @property
    def _first(self) -> float:
        return _MARGIN + _ZERO_GAP * self.has_zero

    def place(self, values: Array) -> Array:
        if self.log:
            shares = np.log(values / self.low) / np.log(self.high / self.low)
        else:
            shares = (values - self.low) / (self.high - self.low)
        places = self._first + shares * (1 - _MARGIN - self._first)
        return np.where(values == 0, _MARGIN, places) if self.has_zero else places

    def described(self) -> str:
        low = readable(0.0 if self.has_zero else self.low, 3)
        return f"from {low} to {readable(self.high, 3)}" + " on a log scale" * self.log


@dataclass(frozen=True)
class Frame:
    x: Scale
    y: Scale

    @classmethod
    def around(cls, x: Array, y: Array, used: Array, log_x: bool | None, log_y: bool) -> "Frame":
        x = x[~np.isnan(y).all(axis=0)]
        log_x = bool(x.size) and is_log_spaced(x) if log_x is None else log_x
        return cls(Scale.of(x, log_x), Scale.of(y[:, used].ravel(), log_y, trimmed=0.005))

    def grids(self, ends: Array, count: int) -> Array:
        """(k, count): even steps along the x axis, between each pair of ends."""
        if not self.x.log:
            return np.linspace(ends[:, 0], ends[:, 1], count, axis=1)
        first, last = ends.clip(self.x.low, None).T
        grid = np.geomspace(first, last, count, axis=1)
        return np.column_stack([np.where(ends[:, 0] == 0, 0, grid[:, 0]), grid])


@dataclass(frozen=True, eq=False)
class SmallCurve:
    label: str
    status: str
    #: Such as "ec50 > 10". It is empty if the model has no location.
    reading: str
    x: Array
    y: Array
    #: `EXCLUDED`; or -1 for a point below a limit, 1 for one above, and 0 for a plain one.
    marks: Array
    lines: Sequence[tuple[Array, Array]]

    @property
    def tone(self) -> str:
        """ "good", "flat", "warning" or "error"."""
        codes = self.status.split(", ")
        if "failed" in codes or "no_response" in codes:
            return "error" if "failed" in codes else "flat"
        return "good" if NOTICES.union(["ok"]).issuperset(codes) else "warning"

    @property
    def status_in_words(self) -> str:
        return self.status.replace("_", " ")


@dataclass(frozen=True, eq=False)
class SmallCurves:
    panels: Sequence[SmallCurve]
    frame: Frame
    share_y: bool
    x_name: str
    y_names: tuple[str, ...]

    def placed(self) -> Iterator[SmallCurve]:
        """In the unit square. A point beyond it is at its edge, and a line ends there."""
        across = self.frame.x
        for one in self.panels:
            with np.errstate(all="ignore"):
                up = (
                    self.frame.y
                    if self.share_y
                    else Scale.of(one.y[one.marks != EXCLUDED], self.frame.y.log)
                )
                x, y = across.place(one.x), up.place(one.y).clip(0, 1)
                shown = np.isfinite(x + y)
                lines = [(across.place(at), up.place(own).clip(0, 1)) for at, own in one.lines]
            yield replace(one, x=x[shown], y=y[shown], marks=one.marks[shown], lines=lines)

    def described(self) -> str:
        up = self.frame.y.described() if self.share_y else "on a scale of its own"
        along = f", against {self.x_name} {self.frame.x.described()}" * bool(self.x_name)
        return f"Each shows {', '.join(self.y_names)} {up}{along}."
