"""What the browser needs to draw a curve and to drag it. See js/src/description.ts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import to_json
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import num, substitute, var
from nlwidgets.library.curve import Curve
from nlwidgets.library.features import declared_features
from nlwidgets.library.placing.declared import Placed, place_declared, spots_of
from nlwidgets.library.placing.grips import Grip, place_grips
from nlwidgets.library.placing.leverage import DRIFT
from nlwidgets.library.placing.view import GRID, STEP, Axis, Tangent, View

#: Every so many points of the grid stand for the rest of the curve.
_REST_EVERY = 12


def _handle(
    kind: str, moves: Sequence[str], along: str, meaning: str, spot: Array
) -> dict[str, Any]:
    name = ", ".join(moves[: len(along)])
    return {
        "kind": kind,
        "name": name,
        "label": f"{name}: {meaning}" if meaning else name,
        "meaning": meaning,
        "moves": list(moves),
        "along": along,
        "spot": np.nan_to_num(spot).tolist(),
    }


def _declared(one: Placed, slot: int) -> dict[str, Any]:
    feature = one.feature
    handle = _handle(feature.kind, feature.moves, feature.along, feature.meaning, one.spot)
    return handle | {"slot": slot}


def _grip(grip: Grip, grips: Sequence[Grip], curve: Curve, view: View) -> dict[str, Any]:
    landmark = grip.landmark
    place, half = landmark.place(view), landmark.half_width * STEP
    names = {other.landmark: other.moves[0] for other in grips}
    meaning = curve.meanings.get(grip.moves[0]) if len(grip.along) == 1 else None
    spot = view.curve[:, landmark.at]
    return _handle("point", grip.moves, grip.along, meaning or landmark.meaning, spot) | {
        "grip": {
            "x": float(view.x_axis.at(place)),
            "sides": view.x_axis.at([place - half, place + half]).tolist() if half else None,
            "follows": {names[to]: shares for to, *shares in landmark.follows if to in names},
            "isFirm": grip.is_firm,
        }
    }


def _with_others(curve: Curve, others: Mapping[str, float]) -> Curve:
    leaves = {var(name): num(value) for name, value in others.items()}
    conditions = curve.conditions + tuple(
        replace(one, margin=substitute(one.margin, leaves))
        for one in curve.row_conditions
        if one.margin.variables <= others.keys()
    )
    return replace(curve.rewritten(lambda node: leaves.get(node, node)), conditions=conditions)


@np.errstate(all="ignore")
def describe(
    curve: Curve,
    x: str,
    values: Mapping[str, float],
    x_range: Sequence[float],
    *,
    x_scale: str = "linear",
    y_range: Sequence[float] | None = None,
    y_scale: str = "linear",
    held: Collection[str] = (),
    bounds: Mapping[str, Sequence[float | None]] | None = None,
    others: Mapping[str, float] | None = None,
    tangent: Tangent | None = None,
    beside: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """The curve along `x` and its handles, as plain JSON.

    `others` holds the other predictors. A curve that the browser cannot compute is given by its
    `tangent`. Its handles keep clear of those that are described `beside` it, on the same axes.
    """
    curve = _with_others(curve, {k: v for k, v in others.items() if k != x}) if others else curve
    free = [name for name in curve.parameters if name not in held]
    conditions = [one for one in curve.conditions if not one.margin.params.isdisjoint(free)]
    x_axis = Axis(x_range[0], x_range[1], x_scale == "log")
    view = View(tangent or curve.tree, x, values, free, x_axis, y_range, y_scale == "log")
    placed = [] if tangent else place_declared(declared_features(curve, x, held), curve.tree, view)
    covered = {name for one in placed for name in one.feature.own}
    others_spots = [handle["spot"] for one in beside for handle in one["handles"]]
    taken = np.column_stack([spots_of(placed), *others_spots])
    grips = place_grips([name for name in free if name not in covered], view, taken)
    handles = [_declared(one, slot) for slot, one in enumerate(placed)]
    handles += [_grip(grip, grips, curve, view) for grip in grips]
    return {
        "x": x,
        "free": free,
        "curve": None if tangent else to_json([curve.tree]),
        "margins": to_json([condition.margin for condition in conditions]),
        "strict": [condition.strict for condition in conditions],
        "conditions": [to_text(condition.comparison) for condition in conditions],
        "bounds": {
            name: [float(end) if end is not None and math.isfinite(end) else None for end in ends]
            for name, ends in (bounds or {}).items()
        },
        "handles": sorted(handles, key=lambda handle: free.index(handle["moves"][0])),
        "positions": to_json([tree for one in placed for tree in one.trees]),
        "rest": {
            "xs": x_axis.at(GRID[::_REST_EVERY]).tolist(),
            "notice": view.notice[::_REST_EVERY].tolist(),
            "units": dict(zip(free, np.nan_to_num(view.units).tolist(), strict=True)),
            "drift": DRIFT,
        },
    }
