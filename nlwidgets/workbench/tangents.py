"""Dragging a curve that the browser cannot compute.

The browser is sent the curve's values and slopes, and draws f + J (theta - theta0) as the pointer
moves. Meanwhile it asks where the handles now are. The true curve is fitted through them here, and
its values and slopes go back.
"""

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError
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
#: The other handles give way before the one in hand does.
_REST_WEIGHT = 0.02
#: What a parameter's growing e-fold counts for, so that none runs off for a pixel's gain.
_RESTRAINT = 3e-4
_DAMPINGS = (1e-6, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_MOST_STEPS = 25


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
            group: Tangent(
                xs, values[group], along[at, part], {n: s[at, part] for n, s in rises.items()}
            )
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


def _stepped(theta: Array, step: Array, room: Array) -> Array:
    """The step added, and as a factor, which suits rates and scales."""
    factors = np.divide(step, theta, out=np.zeros(len(step)), where=theta != 0)
    scaled = np.where(np.abs(factors) < 3, theta * np.exp(factors), theta + step)
    return np.clip([theta + step, np.where(theta == 0, step, scaled)], *room)


def pulled(
    state: State,
    source: Source,
    values: Values,
    handle: int,
    through: Sequence[tuple[float, float]],
    seconds: float,
    response: int = 0,
    names: Sequence[str] = (),
) -> tuple[dict[str, float], bool]:
    """From these values of the handles' group to those whose curve passes `through` the handles.

    They are on the curve of one `response`, and move these `names`; by default, all that can move.
    After so many `seconds` no new step is begun. Also says whether there was no more to gain.
    """
    curves, began = source.curves(state), monotonic()
    lead = curves.lead(lead_group(state, source))
    room = {name: ends for name, ends in curves.room(lead).items() if name in names or not names}
    points, is_known = (
        source.points(state),
        0 <= handle < len(through) <= len(curves.curve.parameters),
    )
    if not (is_known and room and 0 <= response < len(points.responses)):
        raise InputError("The page sent a message that cannot be read.")
    names, limits = list(room), np.array(list(room.values())).T
    before = curves.values_in(lead, source.start(state))
    known, origin = {**before, **values}, np.array([before[name] for name in names])
    x, aims = np.array(through).T
    at = {state.x: x, **held_predictors(state, source), **points.on(response)}
    at, y = curves.inputs(at, np.array(lead)), points.y[points.which == response]
    # As the chart shows them, and in shares of its height.
    seen = np.log if state.view.log_y else np.asarray
    weights = np.where(np.arange(len(x)) == handle, 1.0, _REST_WEIGHT)
    weights /= (
        np.ptp(shown) if len(shown := seen(y[y > 0] if state.view.log_y else y)) else 0
    ) or 1.0

    def given(theta: Array) -> dict[str, Any]:
        return {**known, **dict(zip(names, theta.T[..., None], strict=True))}

    def misses(theta: Array) -> Array:
        found = weights * (seen(aims) - seen(curves.function.values(at, given(theta))))
        return np.hstack([np.where(curves.allows(given(theta)), found, np.nan), strain(theta)])

    def strain(theta: Array) -> Array:
        return _RESTRAINT * (np.arcsinh(origin / scales) - np.arcsinh(theta / scales))

    theta, scales = np.array([known[name] for name in names]), np.empty(0)
    for _ in range(_MOST_STEPS):
        heights, slopes = curves.function.with_slopes(at, given(theta))
        left = np.nan_to_num(weights * (seen(aims) - seen(heights)))
        slopes = slopes[[curves.function.parameters.index(name) for name in names]]
        jacobian = np.nan_to_num(slopes * weights / (heights if state.view.log_y else 1.0)).T
        if not scales.size:  # One that is near zero is measured by what it does to the curve.
            reach = 0.1 / (np.abs(jacobian * weights.max() / weights[:, None]).max(axis=0) + 1e-300)
            scales = np.maximum(np.abs(origin), np.where(np.abs(origin) < 1e-2 * reach, reach, 0))
        jacobian = np.vstack([jacobian, np.diag(_RESTRAINT / np.hypot(scales, theta))])
        left = np.append(left, strain(theta))
        sizes, now = np.linalg.norm(jacobian, axis=0) + 1e-300, np.linalg.norm(left)
        for damping in _DAMPINGS if now > 1e-5 else ():
            system = np.vstack([jacobian / sizes, damping * np.eye(len(names))])
            step = np.linalg.lstsq(system, np.append(left, 0 * theta))[0] / sizes
            trials = _stepped(theta, step, limits)
            after = np.nan_to_num(np.linalg.norm(misses(trials), axis=1), nan=np.inf)
            if after.min() < now:
                theta = trials[np.argmin(after)]
                break
        else:
            break
        # With small gains the curve can go no further, or a parameter is running to a limit.
        if after.min() < 2e-5 or after.min() > 0.995 * now:
            break
        if monotonic() - began > seconds:
            return dict(zip(names, theta.tolist(), strict=True)), False
    return dict(zip(names, theta.tolist(), strict=True)), True
