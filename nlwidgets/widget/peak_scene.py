"""The peaks of the hand-set curve, and how each is dragged. See js/src/peaks.ts."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.algebra import add, mul, power
from nlwidgets.formula.derive import linear_parameters
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes, to_json
from nlwidgets.formula.tree import ZERO, Node, apply, leaf_names, num, substitute, var
from nlwidgets.library.peak_sums import Peak
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.peak_layout import Layout, layout_of
from nlwidgets.workbench.starts import held_predictors, lead_group

#: Where the baseline's handles are, as shares of the data in view, by how many it has.
_BASELINE_PLACES = {1: [0.01], 2: [0.01, 0.99], 3: [0.01, 0.5, 0.99]}


class _Grips:
    def __init__(self, bench: Workbench, layout: Layout) -> None:
        state, source = bench.state, bench.source
        curves, lead = source.curves(state), lead_group(state, source)
        self.x, self.values = state.x, curves.values_in(lead, source.start(state))
        self.room = curves.room(lead) if bench.shows("handles") and layout.is_compact else {}
        self._held = {var(name): num(at) for name, at in held_predictors(state, source).items()}
        self._uses = Counter(name for peak in layout.peaks for name in peak.tree.params)
        self.baseline = self.along_x(layout.whole.baseline)

    def along_x(self, tree: Node) -> Node:
        return substitute(tree, self._held) if self._held else tree

    def _now(self, tree: Node) -> float:
        return float(evaluate(tree, {self.x: np.nan}, self.values))

    def _mover(self, tree: Node) -> list[str]:
        """Of the parameters that it is tied to, the one that the fewest other peaks feel."""
        free = [name for name in leaf_names(tree, "param") if name in self.room]
        return [min(reversed(free), key=self._uses.__getitem__)] if free else []

    def _places(self, peak: Peak, own: Mapping[str, Node]) -> list[Node]:
        """The x of the top and of both flanks, as they change when the peak is moved or widened."""
        now, shape = {name: np.array([self._now(tree)]) for name, tree in own.items()}, peak.shape
        top, flanks = shape.landmarks(now)
        places = []
        for side, place in enumerate(np.append(top, flanks)):
            reach = ZERO
            for name in shape.widths_on(side):
                reach = add(reach, power(own[name], num(shape.widths[name])))
            if shape.name == "log_gaussian":
                ratio = num(np.log(place / now["x0"][0]) / self._now(reach))
                places.append(mul(own["x0"], apply("exp", mul(ratio, reach))))
            else:
                ratio = num((place - now["x0"][0]) / np.float64(self._now(reach)))
                places.append(add(own["x0"], mul(ratio, reach)))
        return places

    def peak(self, peak: Peak) -> dict[str, Any] | None:
        own = {name: self.along_x(tree) for name, tree in peak.values.items()}
        tree, shape = self.along_x(peak.tree), peak.shape
        places = self._places(peak, own)
        if not all(math.isfinite(self._now(place)) for place in places):
            return None
        heights = [substitute(add(tree, self.baseline), {var(self.x): at}) for at in places]
        widths = [
            {
                mover: shape.widths[name]
                for name in shape.widths_on(side)
                for mover in self._mover(own[name])
            }
            for side in (1, 2)
        ]
        return {
            "curve": to_json([tree]),
            "spots": to_json([one for pair in zip(places, heights, strict=True) for one in pair]),
            "place": dict.fromkeys(self._mover(own["x0"]), 1),
            "height": dict.fromkeys(self._mover(own[shape.height]), 1),
            "widths": widths,
        }

    def levels(self, axis: Axis, data: Array) -> list[dict[str, Any]]:
        """The baseline's handles. Each moves it at its own place, and not at the others'."""
        free = tuple(name for name in self.room if name in self.baseline.params)
        names = linear_parameters(self.baseline, free)[:3]
        if not names:
            return []
        seen = data[(data >= axis.ends[0]) & (data <= axis.ends[1])]
        ends = axis.place(
            np.array([seen.min(), seen.max()]) if len(seen) > 9 else np.array(axis.ends)
        )
        xs = axis.value(np.interp(_BASELINE_PLACES[len(names)], [0, 1], ends))
        slopes = evaluate_with_slopes(self.baseline, {self.x: xs}, self.values, names)[1]
        sizes = np.abs(slopes).max(axis=1) + 1e-300
        moves = np.linalg.pinv(slopes / sizes[:, None]) / sizes
        return [
            {"x": float(x), "moves": dict(zip(names, row.tolist(), strict=True))}
            for x, row in zip(xs, moves, strict=True)
        ]


def peaks_of(bench: Workbench, axis: Axis) -> dict[str, Any] | None:
    """With the Peaks tab open, any model takes a double click."""
    state, desk = bench.state, bench.desk
    layout, can_edit = layout_of(state.draft, state.x), bench.shows("peaks")
    is_open = desk.tab == "peaks" and can_edit
    if desk.sketching or len(bench.source.curves(state).curve.responses) > 1:
        return None
    if not (is_open or (layout and (layout.is_compact or len(layout.peaks) > 1))):
        return None
    scene: dict[str, Any] = {"each": [], "baseline": None, "levels": [], "room": {}}
    if layout:
        grips, points = _Grips(bench, layout), bench.source.points(state)
        scene = {
            "each": list(map(grips.peak, layout.peaks)),
            "baseline": to_json([grips.baseline]),
            "levels": grips.levels(axis, points.variables[state.x][points.counted]),
            "room": {
                name: [end if math.isfinite(end) else None for end in ends]
                for name, ends in grips.room.items()
            },
        }
    adding = {"do": "add_peak", "shape": desk.peak_shape, "baseline": desk.peak_baseline or None}
    return scene | {"selected": desk.peak, "adding": adding if can_edit else None}
