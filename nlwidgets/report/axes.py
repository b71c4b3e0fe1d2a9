"""How a column goes on an axis of a figure: its label, and dates or doses as its scale."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.families import BINOMIAL
from nlwidgets.engine.problem.problem import Problem


def response_label(problem: Problem) -> str:
    text = ", ".join(problem.responses.names)
    return f"{text} (proportion)" if problem.family is BINOMIAL else text


def day_zero(problem: Problem, x: str) -> float:
    """What matplotlib must add to the column's values to show them as dates."""
    origin = problem.rows.origins.get(x)
    return 0.0 if origin is None else float(date2num(origin.tz_localize(None)))


def show_dates(ax: Axes) -> None:
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def is_log_spaced(values: Array) -> bool:
    """Doses and dilutions: their steps are far more even in the logarithm."""
    distinct = np.unique(values[values > 0])
    if values.min() < 0 or len(distinct) < 4 or distinct[-1] < 100 * distinct[0]:
        return False
    return bool(np.median(distinct) < distinct[-1] / 10)


def log_axis(ax: Axes, values: Array) -> None:
    """A zero dose is kept, at the end of a short linear stretch."""
    if values.min() > 0:
        ax.set_xscale("log")
        return
    least = 10 ** np.floor(np.log10(np.abs(values[values != 0]).min()))
    ax.set_xscale("symlog", linthresh=least, linscale=0.5)
    if values.min() == 0:
        ax.set_xlim(-0.3 * least, 1.4 * values.max())
