"""The means of replicates on the chart. The fit, and pointing, still go by the single points."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.replicates import Bars, Means, means_of
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.points import MOST_POINTS, Points

#: Half the width of a bar's cap, as a share of the axis.
_CAP = 0.006


def _keys(points: Points, rows: Array) -> list[Array]:
    """Replicates agree in all of these."""
    return [key[rows] for key in (points.group, points.which, *points.variables.values())]


def chart_means(points: Points, bars: Bars | None) -> Means | None:
    """Of the included points, which `first` indexes among all. None if no x is repeated.

    Replicates with a limit among them have no mean.
    """
    if bars is None:
        return None
    rows = np.flatnonzero(~points.excluded)
    if points.sides[rows].any():
        rows = rows[~pd.Series(points.sides[rows]).groupby(_keys(points, rows)).transform("any")]
    means = means_of(points.y[rows], _keys(points, rows), bars)
    is_of_use = len(means.n) < len(rows) and len(means.n) <= MOST_POINTS
    return replace(means, first=rows[means.first]) if is_of_use else None


def bar_outlines(points: Points, means: Means, x: Axis, y: Axis) -> tuple[Array, Array]:
    """(means, corners): the places of a stroke that draws each bar and its caps, and then lifts."""
    which, middle = points.which[means.first], x.place(points.variables[x.name][means.first])
    low, high = (y.placed(means.mean + side * means.bar, which) for side in (-1, 1))
    # On a log axis, a bar that reaches below zero runs to the floor.
    low = np.where(np.isnan(low) & np.isfinite(high), y.span(which)[0], low)
    across = middle[:, None] + _CAP * (x.high - x.low) * np.array([-1, 1, 0, 0, -1, 1, 0])
    up = np.column_stack([low, low, low, high, high, high, np.full(len(low), np.nan)])
    return np.nan_to_num(across), np.where(np.isfinite(across), up, np.nan)


def has_replicates(points: Points) -> bool:
    """Judged from the sample where there are many points."""
    keys = (key.tolist() for key in _keys(points, points.counted))
    return len(set(zip(*keys, strict=True))) < len(points.counted)
