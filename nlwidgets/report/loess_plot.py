"""The figure of a loess."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nlwidgets.arrays import Array
from nlwidgets.report import canvas
from nlwidgets.report.axes import date_offset, show_dates
from nlwidgets.report.legends import Keys, legend_inside, remark


def plot_loess(
    points: tuple[Array, Array],
    curve: pd.DataFrame,
    names: list[str],
    band: str,
    origin: pd.Timestamp | None,
    ax: Any,
    size: Any,
) -> Figure:
    """`curve` is a prediction, indexed by x. `names` are those of y and x."""
    figure, (axes, *_) = canvas.axes_for(ax, size, 1, 1, canvas.ALONE)
    (look,), offset = canvas.next_looks(axes, 1), date_offset(origin)
    rows, along = canvas.sample_of(len(points[0])), curve.index.to_numpy() + offset
    dots = look._replace(points=canvas.ink()) if ax is None else look
    canvas.marks(axes, points[0][rows] + offset, points[1][rows], dots, len(rows))
    axes.plot(along, curve["fit"], color=look.colour, ls=look.dashes, marker="None", gid="curve")
    keys: Keys = []
    if "lower" in curve and np.isfinite(curve["lower"]).any():
        axes.fill_between(along, curve["lower"], curve["upper"], fc=look.colour, alpha=0.16, lw=0)
        keys.append((Patch(color=look.colour, alpha=0.22, lw=0), band))
    if len(rows) < len(points[0]):
        keys.append(remark(f"{len(rows):,} of {len(points[0]):,} points"))
    if origin is not None:
        show_dates(axes)
    canvas.label(axes, names[1], names[0])
    legend_inside(axes, keys if ax is None else [])
    return figure
