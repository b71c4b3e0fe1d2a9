"""What the overlay needs to move the curve with no help from the kernel. See js/src/scene.ts."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import to_json
from nlwidgets.library.placing import describe
from nlwidgets.widget.chart import STRIP_HEIGHT, color, margin_for
from nlwidgets.widget.peak_scene import peaks_of
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.checked import arguments
from nlwidgets.workbench.drawing import MOST_CURVES, Drawing
from nlwidgets.workbench.edits.parameters import pull
from nlwidgets.workbench.field_values import FieldValues
from nlwidgets.workbench.framing import EDGE
from nlwidgets.workbench.panels import named_spans
from nlwidgets.workbench.peak_layout import is_compact
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.pulling import Pulling
from nlwidgets.workbench.shares import handles_by_response
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.starts import held_predictors, lead_group
from nlwidgets.workbench.tangents import tangents

_FRAME_SECONDS = 0.02
_KEY_STYLES = {"group": "dot", "excluded": "ring", "smoother": "dashed", "note": "note"}
_KEY_STYLES["band"] = "band"
_NO_CURVE: dict[str, Any] = {
    "description": None,
    "rowCurve": None,
    "tangents": None,
    "further": [],
    "peaks": None,
    "groups": [],
    "traces": [],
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


def _label(label: Any) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def rows_of(points: Points, index: pd.Index) -> dict[str, Any]:
    sample = points.sample
    return {
        "total": len(points.y),
        "position": points.positions[sample].tolist(),
        "label": [] if points.is_sampled else list(map(_label, index[points.positions])),
        "y": points.y[sample].tolist(),
        "side": points.sides[sample].tolist(),
        "variables": {name: column[sample].tolist() for name, column in points.variables.items()},
        "response": points.which[sample].tolist(),
        "group": points.group[sample].tolist(),
        "excluded": points.excluded[sample].tolist(),
    }


def _with_handles(before: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The first response's part of a scene, and then those of the others."""
    return [before, *before.get("further", ())] if before.get("description") else []


def _traces(bench: Workbench, drawing: Drawing) -> list[dict[str, Any]]:
    """The dashed curves beside the handles' own, where other predictors tell curves apart."""
    state, source, points = bench.state, bench.source, drawing.points
    if not set(points.levels.names).difference(state.view.held):
        return []
    lead = source.curves(state).lead(lead_group(state, source)), held_predictors(state, source)
    groups = range(min(len(points.labels), MOST_CURVES))
    every = (one for group in groups for one in points.levels.traces(group, state.view.held))
    return [
        {
            "group": one.group,
            "at": at,
            "color": color("group", one.group if one.shade is None else one.shade),
        }
        for one in every
        if (one.group, at := {**lead[1], **one.at}) != lead
    ]


def _start_curve(bench: Workbench, drawing: Drawing, before: Mapping[str, Any]) -> dict[str, Any]:
    state, source = bench.state, bench.source
    curves, start, count = source.curves(state), source.start(state), len(drawing.points.responses)
    lead = lead_group(state, source)
    values, gains = curves.values(start), curves.gains(start, lead)
    has_handles = bench.shows("handles") and not is_compact(state.draft, state.x)
    room = curves.room(lead) if has_handles else {}
    lines: Any = tangents(state, source, start, drawing.x) if curves.curve.externals else None
    previous = [one["description"] for one in _with_handles(before)] if state.draft.start else []
    # Handles stay on the curves that they were on, so that none jumps from under the pointer.
    shares = [one["free"] for one in previous]
    trees = curves.curve.responses
    is_kept = len(shares) == count and sorted(chain(*shares)) == sorted(room)
    if not (
        is_kept and all(set(own) <= tree.params for own, tree in zip(shares, trees, strict=True))
    ):
        shares = handles_by_response(state, source, start, list(room))
    each: list[dict[str, Any]] = []
    for at, own in enumerate(shares):
        y, (tangent, tables) = drawing.y.panel(at), lines[at] if lines else (None, None)
        description = describe(
            curves.curve.of_response(at),
            state.x,
            curves.values_in(lead, start),
            drawing.x.ends,
            x_scale="log" if drawing.x.log else "linear",
            y_range=y.ends,
            y_scale="log" if y.log else "linear",
            held=[name for name in curves.curve.parameters if name not in own],
            bounds=room,
            others=held_predictors(state, source),
            tangent=tangent,
            beside=[one["description"] for k, one in enumerate(each) if drawing.y.panel(k) is y],
        )
        program = None if tables else to_json([trees[at]])
        each.append({"description": description, "rowCurve": program, "tangents": tables})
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
        **each[0],
        "further": each[1:],
        "peaks": peaks_of(bench, drawing.x),
        "groups": groups,
        "traces": [] if lines else _traces(bench, drawing),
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
    pulling = Pulling(state, source, asked["anchors"], asked.get("response", 0))
    values, _, is_settled = pulling.through(asked["values"], asked["stages"], _FRAME_SECONDS)
    start = source.curves(state).moved(source.start(state), values, lead_group(state, source))
    each = [tables for _, tables in tangents(state, source, start, axis)]
    return {"tangents": each, "isSettled": is_settled}


def _responses(bench: Workbench, drawing: Drawing) -> list[dict[str, Any]]:
    y, points, found = drawing.y, drawing.points, []
    for at, name in enumerate(response_names(bench.state, bench.state.draft)):
        span = [float((end - y.low) / (y.high - y.low)) for end in y.span(at)]
        is_told = points.keys is points.responses and y.panel(at) is y.panel(at - 1 if at else 1)
        shade = color("group", at) if is_told else None
        found.append({"name": name, "y": _axis(y.panel(at)), "span": span, "color": shade})
    return found


def scene_of(bench: Workbench, drawing: Drawing, before: dict[str, Any]) -> dict[str, Any]:
    try:
        curve = _start_curve(bench, drawing, before)
    except InputError:
        curve = _NO_CURVE
    view = bench.state.view
    return {
        **curve,
        "x": _axis(drawing.x),
        "y": _axis(drawing.y.panel(0)),
        "responses": _responses(bench, drawing),
        "panels": [{"name": name, "span": span} for name, span in named_spans(drawing.y)],
        "margin": margin_for(drawing.y),
        "stripHeight": STRIP_HEIGHT,
        "edge": EDGE,
        "dates": [name for name, origin in drawing.points.origins.items() if origin is not None],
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
