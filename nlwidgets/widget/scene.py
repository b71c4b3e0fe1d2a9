"""What the overlay needs to move the curve with no help from the kernel. See js/src/scene.ts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import to_json
from nlwidgets.library.placing import describe
from nlwidgets.widget.chart import STRIP_HEIGHT, color, margin_for
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.checked import arguments
from nlwidgets.workbench.drawing import Drawing
from nlwidgets.workbench.edits.parameters import pull
from nlwidgets.workbench.field_values import FieldValues
from nlwidgets.workbench.framing import EDGE
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.tangents import pulled, tangents

_FRAME_SECONDS = 0.02
_KEY_STYLES = {"group": "dot", "excluded": "ring", "smoother": "dashed", "note": "note"}
_KEY_STYLES["band"] = "band"
_NO_CURVE: dict[str, Any] = {
    "description": None,
    "rowCurve": None,
    "tangents": None,
    "groups": [],
    "lead": 0,
    "dateParameters": [],
    "resolutions": {},
}


def _axis(axis: Axis) -> dict[str, Any]:
    epoch = zone = None
    if (origin := axis.origin) is not None:
        zone = getattr(origin.tzinfo, "key", None) or getattr(origin.tzinfo, "zone", None)
        epoch = (origin if zone else origin.tz_localize(None)).timestamp() * 1000
    ends = {name: value for name, value in vars(axis).items() if name != "origin"}
    return {**ends, "epoch": epoch, "zone": zone}


def _fit_lines(drawing: Drawing) -> list[list[float | None]]:
    """Those that the dashed curve goes under, where they would blend into a third colour."""
    lines = [line.y for line in drawing.lines if line.kind == "fit"]
    shares = [(y - drawing.y.low) / (drawing.y.high - drawing.y.low) for y in lines]
    return [[None if v != v else v for v in y.round(4).tolist()] for y in shares]


def rows_of(points: Points, index: pd.Index) -> dict[str, Any]:
    sample = points.sample
    return {
        "total": len(points.y),
        "position": points.positions[sample].tolist(),
        "label": [] if points.is_sampled else list(map(str, index[points.positions])),
        "y": points.y[sample].tolist(),
        "variables": {
            name: column.tolist() for name, column in points.variables_at(sample).items()
        },
        "group": points.group[sample].tolist(),
        "excluded": points.excluded[sample].tolist(),
    }


def _start_curve(bench: Workbench, drawing: Drawing, previous: Any) -> dict[str, Any]:
    state, source = bench.state, bench.source
    curves, start = source.curves(state), source.start(state)
    lead = lead_group(state, source)
    values, gains = curves.values(start), curves.gains(start, lead)
    room = curves.room(lead) if bench.shows("handles") else {}
    tangent, tables = (
        tangents(state, source, start, drawing.x) if curves.curve.externals else (None, None)
    )
    description = describe(
        curves.curve,
        state.x,
        curves.values_in(lead, start),
        drawing.x.ends,
        x_scale="log" if drawing.x.log else "linear",
        y_range=drawing.y.ends,
        y_scale="log" if drawing.y.log else "linear",
        held=[name for name in curves.curve.parameters if name not in room],
        bounds=room,
        others=held_predictors(state, source),
        previous=previous if state.draft.start else None,
        tangent=tangent,
    )
    groups = [
        {
            "label": label,
            "color": "none" if curves.is_control[group] else color("group", group),
            "values": {name: float(each[group]) for name, each in values.items()},
            "gains": {name: float(each[group]) for name, each in gains.items()},
        }
        for group, label in enumerate(drawing.points.labels)
    ]
    return {
        "description": description,
        "rowCurve": None if tables else to_json([curves.curve.tree]),
        "tangents": tables,
        "groups": groups,
        "lead": curves.lead(lead),
        "dateParameters": sorted(curves.curve.places(state.x)),
        "resolutions": {
            name: step
            for name, step in FieldValues(state, source).resolutions.items()
            if np.isfinite(step)
        },
    }


@np.errstate(all="ignore")
def true_curve(bench: Workbench, axis: Axis, given: Mapping[str, Any]) -> dict[str, Any]:
    """For a drag in progress, which changes no state. `given` is as for the edit `pull`."""
    state, source, asked = bench.state, bench.source, arguments(pull, given, "pull")
    values, is_settled = pulled(state, source, seconds=_FRAME_SECONDS, **asked)
    start = source.curves(state).moved(source.start(state), values, lead_group(state, source))
    tangent, tables = tangents(state, source, start, axis)
    positions = tangent.positions([x for x, _ in asked["through"]])
    return {"tangents": tables, "positions": positions, "isSettled": is_settled}


def scene_of(bench: Workbench, drawing: Drawing, before: dict[str, Any]) -> dict[str, Any]:
    try:
        curve = _start_curve(bench, drawing, before.get("description"))
    except InputError:
        curve = _NO_CURVE
    view = bench.state.view
    return {
        **curve,
        "x": _axis(drawing.x),
        "y": _axis(drawing.y),
        "margin": margin_for(drawing.y),
        "stripHeight": STRIP_HEIGHT,
        "edge": EDGE,
        "fits": _fit_lines(drawing),
        "legend": [
            {
                "text": k.text,
                "color": color(k.kind, k.color),
                "kind": _KEY_STYLES.get(k.kind, "line"),
            }
            for k in drawing.legend
        ],
        "sketching": bench.desk.sketching,
        "squares": view.squares,
        "zoomed": drawing.is_zoomed,
        "isQuiet": bench.results.shown is not None and not bench.state.draft.start,
        "canExclude": bench.shows("exclude"),
    }
