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
_DAMPINGS = (1e-6, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_MOST_STEPS = 25


def _plain(values: Array) -> list[Any]:
    return list(np.where(np.isfinite(values), values, None).tolist())  # type: ignore[call-overload]


def _table(heights: Array, slopes: Mapping[str, Array]) -> dict[str, Any]:
    return {"heights": _plain(heights), "slopes": {n: _plain(s) for n, s in slopes.items()}}


def tangents(
    state: State, source: Source, start: Values, axis: Axis
) -> tuple[Tangent, dict[str, Any]]:
    """That of the handles' group, and all that the browser needs. See js/src/tangent.ts."""
    curves, points = source.curves(state), source.points(state)
    lead, held = curves.lead(lead_group(state, source)), held_predictors(state, source)
    rows = points.counted
    began = monotonic()
    heights, slopes = curves.slopes_at_points(start, points, rows)
    is_slow = monotonic() - began > _SLOW_POINT * len(rows) * (len(slopes) + 1) + 0.02
    xs = axis.grid(curves.grid_size(_COARSE if is_slow else _FINE))[1]
    groups = sorted({lead, *range(min(curves.n_groups, _MOST_FOLLOWERS))})
    groups = groups if curves.layout.grouped else [lead]
    along, rises = curves.slopes(start, {state.x: xs, **held}, np.array(groups)[:, None])
    own = {
        group: Tangent(
            xs, curves.values_in(group, start), along[at], {n: s[at] for n, s in rises.items()}
        )
        for at, group in enumerate(groups)
    }
    return own[lead], {
        "values": [curves.values_in(group, start) for group in range(curves.n_groups)],
        "curves": {str(group): _table(one.heights, one.slopes) for group, one in own.items()},
        "rows": _table(heights, slopes) | {"group": points.group[rows].tolist()},
    }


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
) -> tuple[dict[str, float], bool]:
    """From these values of the handles' group to those whose curve passes `through` the handles.

    After so many `seconds` no new step is begun. Also says whether there was no more to gain.
    """
    curves, began = source.curves(state), monotonic()
    lead = curves.lead(lead_group(state, source))
    room = curves.room(lead)
    if not 0 <= handle < len(through) <= len(curves.curve.parameters) or not room:
        raise InputError("The page sent a message that cannot be read.")
    names, limits = list(room), np.array(list(room.values())).T
    known = {**curves.values_in(lead, source.start(state)), **values}
    x, aims = np.array(through).T
    at = curves.inputs({state.x: x, **held_predictors(state, source)}, np.array(lead))
    y = source.points(state).y
    # As the chart shows them, and in shares of its height.
    seen = np.log if state.view.log_y else np.asarray
    weights = np.where(np.arange(len(x)) == handle, 1.0, _REST_WEIGHT)
    weights /= np.ptp(seen(y[y > 0] if state.view.log_y else y)) or 1.0

    def given(theta: Array) -> dict[str, Any]:
        return {**known, **dict(zip(names, theta.T[..., None], strict=True))}

    def misses(theta: Array) -> Array:
        found = weights * (seen(aims) - seen(curves.function.values(at, given(theta))))
        return np.where(curves.allows(given(theta)), found, np.nan)

    theta = np.array([known[name] for name in names])
    for _ in range(_MOST_STEPS):
        heights, slopes = curves.function.with_slopes(at, given(theta))
        left = np.nan_to_num(weights * (seen(aims) - seen(heights)))
        slopes = slopes[[curves.function.parameters.index(name) for name in names]]
        jacobian = np.nan_to_num(slopes * weights / (heights if state.view.log_y else 1.0)).T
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
        if after.min() < 2e-5 or after.min() > 0.99 * now:
            break
        if monotonic() - began > seconds:
            return dict(zip(names, theta.tolist(), strict=True)), False
    return dict(zip(names, theta.tolist(), strict=True)), True
