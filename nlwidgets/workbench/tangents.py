"""Dragging a curve that the browser cannot compute.

The browser is sent the curve's values and slopes, and draws f + J (theta - theta0) as the pointer
moves. Meanwhile it asks where the handles now are. The true curve is pulled through them, and its
values and slopes go back.
"""

from collections.abc import Mapping
from time import monotonic
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.library.placing import Tangent
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.curves import Values
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.state import State

#: The other groups' curves that follow the handles.
_MOST_FOLLOWERS = 12
#: Points across the chart, and how many where each takes the curve this many seconds.
_FINE, _COARSE, _SLOW_POINT = 301, 61, 5e-5


def _plain(values: Array) -> list[Any]:
    return list(np.where(np.isfinite(values), values, None).tolist())  # type: ignore[call-overload]


def _table(heights: Array, slopes: Mapping[str, Array]) -> dict[str, Any]:
    return {"heights": _plain(heights), "slopes": {n: _plain(s) for n, s in slopes.items()}}


def tangents(
    state: State, source: Source, start: Values, axis: Axis
) -> list[tuple[Tangent, dict[str, Any]]]:
    """For each response: that of the handles' group, and all that the browser needs.

    See js/src/tangent.ts.
    """
    curves, points = source.curves(state), source.points(state)
    lead, held = curves.lead(lead_group(state, source)), held_predictors(state, source)
    rows, count = points.counted, len(points.responses)
    began = monotonic()
    heights, slopes = curves.slopes_at_points(start, points, rows)
    is_slow = monotonic() - began > _SLOW_POINT * len(rows) * (len(slopes) + 1) + 0.02
    xs = axis.grid(curves.grid_size(_COARSE if is_slow else _FINE))[1]
    groups = sorted({lead, *range(min(curves.n_groups, _MOST_FOLLOWERS))})
    groups = groups if curves.layout.grouped else [lead]
    # All in one call, so that rate equations are integrated once.
    grid = {state.x: np.tile(xs, count), **held, **points.on(np.arange(count).repeat(len(xs)))}
    along, rises = curves.slopes(start, grid, np.array(groups)[:, None])
    values, found = [curves.values_in(group, start) for group in range(curves.n_groups)], []
    for response in range(count):
        part, mine = (
            slice(response * len(xs), (response + 1) * len(xs)),
            points.which[rows] == response,
        )
        own = {
            group: Tangent(xs, along[at, part], {n: s[at, part] for n, s in rises.items()})
            for at, group in enumerate(groups)
        }
        at_rows = _table(heights[mine], {name: slope[mine] for name, slope in slopes.items()})
        tables = {
            "values": values,
            "curves": {str(group): _table(one.heights, one.slopes) for group, one in own.items()},
            "rows": at_rows | {"group": points.group[rows[mine]].tolist()},
        }
        found.append((own[lead], tables))
    return found
