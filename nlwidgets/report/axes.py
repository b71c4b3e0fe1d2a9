"""How a column goes on an axis of a figure: its label, and dates or doses as its scale."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D
from matplotlib.ticker import Formatter, Locator, LogLocator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.problem.problem import Problem

#: Where the break lies, as shares of the way from zero to the start of the logarithms.
_GAP = 0.5, 0.68
#: The room that the label of zero needs.
_ZERO_INCHES = 0.48


def response_label(problem: Problem) -> str:
    text = ", ".join(problem.responses.names)
    return f"{text} (proportion)" if problem.family is BINOMIAL else text


def date_offset(origin: pd.Timestamp | None) -> float:
    """What matplotlib must add to the days since an origin to show them as dates."""
    return 0.0 if origin is None else float(date2num(origin.tz_localize(None)))


def day_zero(problem: Problem, x: str) -> float:
    return date_offset(problem.rows.origins.get(x))


def show_dates(ax: Axes) -> None:
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


class _Decades(LogLocator):
    """A log axis's ticks from `least` on. The major ones begin with zero."""

    def __init__(self, least: float, is_minor: bool) -> None:
        super().__init__(subs="auto" if is_minor else (1.0,))
        self._least, self._zero = least, [] if is_minor else [0.0]

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(self._least, max(vmax, vmin, 10 * self._least)))
        return np.append(self._zero, ticks[ticks >= self._least])

    def nonsingular(self, vmin: float, vmax: float) -> Any:
        return Locator.nonsingular(self, vmin, vmax)

    def view_limits(self, vmin: float, vmax: float) -> Any:
        return vmin, vmax


class _Doses(Formatter):
    """0.01, 1 and 100 where all are that short, and otherwise powers of ten.

    Between the decades only 2 and 5 are labelled, since matplotlib's 2, 3, 4 and 6 collide.
    """

    def format_data_short(self, value: float) -> str:
        """For the pointer's place, in a window."""
        return f"{value:.4g}"

    def __call__(self, x: float, pos: int | None = None) -> str:
        if x <= 0:
            return "0"
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        low = max(low, getattr(self.axis.get_transform(), "linthresh", 0))  # type: ignore[union-attr]
        digit, power = f"{x:.0e}".split("e")
        labelled = "1" if high > 60 * low else "125" if high > 4 * low else "123456789"
        if digit not in labelled:
            return ""
        if low > 2e-4 and high < 9e4:
            return f"{x:g}"
        factor = f"{x / 10.0 ** int(power):g}"
        times = "" if factor == "1" else rf"{factor}\times"
        return rf"$\mathdefault{{{times}10^{{{int(power)}}}}}$"


def plain_log_ticks(axis: Axis) -> None:
    axis.set_major_formatter(_Doses())
    axis.set_minor_formatter(_Doses())


def log_axis(ax: Axes, values: Array) -> None:
    """A zero dose is kept, beyond a break in the axis."""
    if not values.any():
        return
    if values.min() > 0:
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis)
        return
    least, most = np.abs(values[values != 0]).min(), np.abs(values).max()
    if values.min() < 0:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
        return
    decades = max(np.log10(most / least), 1)
    inches = max(ax.bbox.width / ax.figure.dpi, 1)
    least /= 10 ** (0.04 * decades)
    ax.set_xscale("symlog", linthresh=least, linscale=max(_ZERO_INCHES / inches, 0.1) * decades)
    ax.xaxis.set_major_locator(_Decades(least, False))
    ax.xaxis.set_minor_locator(_Decades(least, True))
    plain_log_ticks(ax.xaxis)


def gap_of(ax: Axes) -> tuple[float, float] | None:
    """The stretch of x that the break after zero hides, if the axis has one."""
    if not isinstance(locator := ax.xaxis.get_major_locator(), _Decades):
        return None
    return _GAP[0] * locator._least, _GAP[1] * locator._least


def show_between(ax: Axes, low: float | None, high: float | None) -> None:
    """A zero dose at the end of the axis gets room for its marks."""
    gap = gap_of(ax)
    ax.set_xlim(-gap[0] / 2 if gap and low == 0 else low, high)


def mark_gap(ax: Axes) -> None:
    """Two strokes across the axis. Each panel that shares it needs its own."""
    if (gap := gap_of(ax)) and not any(line.get_gid() == "break" for line in ax.lines):
        spine = ax.spines["bottom"]
        style: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "clip_on": False,
            "gid": "break",
        }
        width, paper = spine.get_linewidth(), ax.figure.get_facecolor()
        is_framed = ax.get_facecolor() == paper
        colour = spine.get_edgecolor() if is_framed else ax.xaxis.label.get_color()
        blank = Line2D(gap, (0, 0), color=paper, lw=width + 1, ls="-", zorder=2.6, **style)
        blank.set_solid_capstyle("butt")
        strokes = Line2D(gap, (0, 0), color=colour, ls="", zorder=2.7, **style)
        strokes.set(marker=[(-2, -5), (2, 5)], markersize=7, markeredgewidth=max(width, 0.8))
        for line in (blank, strokes):
            line.set_in_layout(False)
            ax.add_artist(line)
