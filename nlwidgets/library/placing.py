"""A curve and its handles, placed in a view and described for the browser.

Declared features that are in view come first. The parameters that they leave get one point on the
curve each, where those parameters are best told apart: the pivots of a QR factorisation of the
orthonormalised Jacobian on a grid (Q-DEIM; Drmac and Gugercin 2016).
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nlwidgets.arrays import Array
from nlwidgets.formula.algebra import add, div, mul, sub
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes, from_json, program, to_json
from nlwidgets.formula.tree import Node, apply, num, param, substitute, var
from nlwidgets.library.curve import Curve
from nlwidgets.library.features import Feature, declared_features

# All are fractions of the view.
_GRID = np.linspace(0.03, 0.97, 189)
_EDGE = 0.005
_CLEARANCE = 0.04
_TANGENT_REACH = 0.25
_LEVEL_PLACES = (0.2, 0.8, 0.35, 0.65, 0.5, 0.08, 0.92)


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    log: bool

    def _straight(self, value: ArrayLike) -> Array:
        return np.log(value) if self.log else np.asarray(value, dtype=float)

    @property
    def length(self) -> float:
        return float(self._straight(self.high) - self._straight(self.low))

    def fraction(self, value: ArrayLike) -> Array:
        return (self._straight(value) - self._straight(self.low)) / self.length

    def at(self, fraction: ArrayLike) -> Array:
        straight = self._straight(self.low) + np.multiply(fraction, self.length)
        return np.exp(straight) if self.log else straight


@dataclass(frozen=True)
class _Placed:
    feature: Feature
    #: x and y of the knob, then of the point that a tangent touches.
    trees: tuple[Node, ...]


@dataclass(frozen=True)
class Tangent:
    """A curve that has no formula, as its heights and slopes along x at some values."""

    xs: Array
    values: Mapping[str, float]
    heights: Array
    slopes: Mapping[str, Array]

    def at(self, x: Array, names: Sequence[str]) -> tuple[Array, Array]:
        slopes = [np.interp(x, self.xs, self.slopes[name]) for name in names]
        return np.interp(x, self.xs, self.heights), np.array(slopes)

    def height(self, x: float) -> Node:
        """As a linear expression in the parameters."""
        height, slopes = self.at(np.array(x), list(self.slopes))
        tree = num(float(np.nan_to_num(height)))
        for name, slope in zip(self.slopes, np.nan_to_num(slopes), strict=True):
            tree = add(tree, mul(num(slope), sub(param(name), num(self.values[name]))))
        return tree

    def positions(self, xs: Sequence[float]) -> dict[str, Any]:
        """Of handles that are points on the curve."""
        return to_json([tree for x in xs for tree in (num(x), self.height(x)) * 2])


class _View:
    """The curve at its current values, between the ends of two axes."""

    def __init__(
        self,
        tree: Node | Tangent,
        x: str,
        values: Mapping[str, float],
        x_axis: _Axis,
        y_range: Sequence[float] | None,
        y_log: bool,
    ) -> None:
        self.tree, self.x, self.x_axis = tree, x, x_axis
        self.values = {name: np.float64(value) for name, value in values.items()}
        self.grid = x_axis.at(_GRID)
        heights = self.with_slopes(())[0]
        self.y_is_open = y_range is None
        if y_range is None:
            usable = heights[np.isfinite(heights) & ((heights > 0) | (not y_log))]
            y_range = (usable.min(), usable.max()) if len(set(usable)) > 1 else (1, 2)
        self.y_axis = _Axis(y_range[0], y_range[1], y_log)
        self.curve = np.array([_GRID, self.y_axis.fraction(heights)])

    def locate(self, trees: Sequence[Node]) -> Array:
        x, y = program(*trees[:2])({}, self.values)
        return np.array([self.x_axis.fraction(x), self.y_axis.fraction(y)])

    def shows(self, spots: Array) -> Array:
        inside = np.abs(spots - 0.5) <= 0.5 + _EDGE
        return inside[0] & (np.isfinite(spots[1]) if self.y_is_open else inside[1])

    def on_curve(self, x: Node) -> Node:
        if isinstance(self.tree, Tangent):
            return self.tree.height(x.value)
        return substitute(self.tree, {var(self.x): x})

    def with_slopes(self, names: Sequence[str]) -> tuple[Array, Array]:
        """On the grid."""
        if isinstance(self.tree, Tangent):
            return self.tree.at(self.grid, names)
        return evaluate_with_slopes(self.tree, {self.x: self.grid}, self.values, names)


def _gap(spot: Array, spots: Array) -> float:
    """The distance from one place in the view to the nearest of others, held as columns."""
    return float(np.fmin.reduce(np.hypot(*(spots - spot[:, None])), initial=np.inf))


def _level_options(feature: Feature, view: _View) -> list[tuple[Node, ...]]:
    """Places along the line, those that are clear of the curve first."""
    options = [(num(float(view.x_axis.at(place))), feature.y) * 2 for place in _LEVEL_PLACES]
    return sorted(options, key=lambda trees: _gap(view.locate(trees), view.curve) < 0.15)


def _tangent_options(feature: Feature, x: Node, view: _View) -> list[tuple[Node, ...]]:
    """Ends on either side of a line that is straight on the screen, whatever the scales."""
    (slope,) = gradient(view.on_curve(var(view.x)), (var(view.x),))
    slope = substitute(slope, {var(view.x): x})
    slope = mul(slope, x) if view.x_axis.log else slope
    slope = div(slope, feature.y) if view.y_axis.log else slope
    on_screen = evaluate(slope, {}, view.values) * view.x_axis.length / view.y_axis.length
    reach = _TANGENT_REACH / math.hypot(1.5, on_screen) * view.x_axis.length
    options: list[tuple[Node, ...]] = []
    for run in (reach, -reach, reach / 2, -reach / 2) if abs(reach) > 0 else ():
        rise = mul(slope, num(run))
        end_x = mul(x, num(math.exp(run))) if view.x_axis.log else add(x, num(run))
        end_y = mul(feature.y, apply("exp", rise)) if view.y_axis.log else add(feature.y, rise)
        options.append((end_x, end_y, x, feature.y))
    return options


def _taken(placed: Sequence[_Placed], view: _View) -> Array:
    return np.reshape([view.locate(other.trees) for other in placed], (-1, 2)).T


def _place_declared(features: Sequence[Feature], view: _View) -> list[_Placed]:
    """Each feature that is in view and not under another. Points have no choice, so go first."""
    placed: list[_Placed] = []
    for feature in sorted(features, key=lambda feature: feature.kind != "point"):
        if feature.x is None:
            options = _level_options(feature, view)
        elif feature.kind == "tangent":
            options = _tangent_options(feature, feature.x, view)
        else:
            options = [(feature.x, feature.y) * 2]
        if any(other.feature.own == feature.own for other in placed):
            continue  # A model may offer a feature in several places; the first in view is used.
        taken = _taken(placed, view)
        room = _CLEARANCE / 3 if feature.kind == "point" else _CLEARANCE
        for trees in options:
            spot = view.locate(trees)
            if view.shows(spot) and _gap(spot, taken) > room:
                placed.append(_Placed(feature, trees))
                break
    return placed


def _pivots(rows: Array, preferred: Array) -> list[int]:
    """Pivoted Gram-Schmidt that keeps to the preferred grid points, and apart, while it can."""
    weight = np.where(preferred, 1.0, 1e-6)
    chosen: list[int] = []
    for _ in range(rows.shape[1]):
        lengths = np.linalg.norm(rows, axis=1)
        # The second term breaks ties towards the middle, and decides where nothing has an effect.
        best = int(np.argmax((lengths + 1e-9 * _GRID * (1 - _GRID)) * weight))
        direction = rows[best] / (lengths[best] or 1.0)
        rows = rows - np.outer(rows @ direction, direction)
        weight[np.abs(_GRID - _GRID[best]) < _CLEARANCE] *= 1e-2
        weight[best] = 0
        chosen.append(best)
    return chosen


def _place_on_curve(
    names: Sequence[str], meanings: Mapping[str, str], view: _View, taken: Array
) -> list[_Placed]:
    heights, slopes = view.with_slopes(names)
    shown = view.shows(view.curve)
    usable = shown if shown.sum() >= len(names) else np.isfinite(view.curve[1])
    effects = np.nan_to_num(np.where(usable, slopes / heights if view.y_axis.log else slopes, 0)).T
    effects /= np.maximum(np.abs(effects).max(axis=0), np.finfo(float).tiny)
    basis, sizes, _ = np.linalg.svd(effects, full_matrices=False)
    clear = np.array([_gap(spot, taken) > _CLEARANCE for spot in view.curve.T])
    rows = _pivots(basis * (sizes > 1e-10 * sizes[0]), usable & clear)
    # A point is named after the parameter that acts most there and least at the other points.
    claims = np.abs(effects[rows])
    if isinstance(view.tree, Tangent):
        from scipy.optimize import linear_sum_assignment

        # With no declared handle for it, a baseline would come last, and be left any point.
        claims[linear_sum_assignment(claims, maximize=True)] += len(names)
    else:
        claims /= claims.sum(axis=0) + 1e-300
    placed = []
    for _ in names:
        row, column = divmod(int(np.argmax(claims)), len(names))
        claims[row, :] = claims[:, column] = -1
        name, x = names[column], num(view.grid[rows[row]])
        moves = (name, *(other for other in names if other != name))
        meaning = meanings.get(name) or "a point on the curve"
        feature = Feature("point", moves, "y", meaning, x, view.on_curve(x))
        placed.append(_Placed(feature, (x, feature.y) * 2))
    return placed


def _place(curve: Curve, view: _View, free: Sequence[str], others: Array) -> list[_Placed]:
    held = set(curve.parameters).difference(free)
    declared = [] if curve.externals else declared_features(curve, view.x, held)
    placed = _place_declared(declared, view)
    covered = {name for one in placed for name in one.feature.own}
    if left := [name for name in free if name not in covered]:
        placed += _place_on_curve(
            left, curve.meanings, view, np.hstack([_taken(placed, view), others])
        )
    return sorted(placed, key=lambda one: free.index(one.feature.moves[0]))


def _spots(description: Mapping[str, Any], view: _View) -> Array:
    trees = from_json(description["positions"])
    return np.reshape([view.locate(trees[at:]) for at in range(0, len(trees), 4)], (-1, 2)).T


def _still_usable(description: Mapping[str, Any], view: _View) -> bool:
    spots = _spots(description, view)
    apart = (_gap(spot, spots[:, :index]) > _CLEARANCE / 3 for index, spot in enumerate(spots.T))
    return bool(view.shows(spots).all()) and all(apart)


def _handle_json(feature: Feature) -> dict[str, Any]:
    name = ", ".join(feature.own)
    return {
        "kind": feature.kind,
        "name": name,
        "label": f"{name}: {feature.meaning}" if feature.meaning else name,
        "meaning": feature.meaning,
        "moves": list(feature.moves),
        "along": feature.along,
    }


def _with_others(curve: Curve, others: Mapping[str, float]) -> Curve:
    leaves = {var(name): num(value) for name, value in others.items()}
    conditions = curve.conditions + tuple(
        replace(one, margin=substitute(one.margin, leaves))
        for one in curve.row_conditions
        if one.margin.variables <= others.keys()
    )
    return replace(curve.rewritten(lambda node: leaves.get(node, node)), conditions=conditions)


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
    previous: Mapping[str, Any] | None = None,
    tangent: Tangent | None = None,
    beside: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """What the browser needs to draw the curve along `x` and drag it, as plain JSON.

    `others` holds the other predictors. The handles of `previous` are kept for as long as they are
    in view and apart, so that they do not jump from under the pointer. A curve that the browser
    cannot compute is described by its `tangent`. Its handles keep clear of those that are described
    `beside` it, for other curves on the same axes.
    """
    curve = _with_others(curve, {k: v for k, v in others.items() if k != x}) if others else curve
    free = [name for name in curve.parameters if name not in held]
    conditions = [one for one in curve.conditions if not one.margin.params.isdisjoint(free)]
    limits = {
        name: [float(end) if end is not None and math.isfinite(end) else None for end in ends]
        for name, ends in (bounds or {}).items()
    }
    description = {
        "x": x,
        "free": free,
        "scales": [x_scale, y_scale],
        "models": [part.model.name for part in curve.parts],
        "curve": None if tangent else to_json([curve.tree]),
        "margins": to_json([condition.margin for condition in conditions]),
        "strict": [condition.strict for condition in conditions],
        "bounds": limits,
    }
    with np.errstate(all="ignore"):
        x_axis = _Axis(x_range[0], x_range[1], x_scale == "log")
        view = _View(tangent or curve.tree, x, values, x_axis, y_range, y_scale == "log")
        same = previous and all(previous.get(key) == value for key, value in description.items())
        if previous and same and tangent:
            xs = [tree.value for tree in from_json(previous["positions"])[::4]]
            previous = {**previous, "positions": tangent.positions(xs)}
        if previous and same and _still_usable(previous, view):
            return dict(previous)
        placed = _place(
            curve, view, free, np.hstack([np.empty((2, 0)), *(_spots(one, view) for one in beside)])
        )
    return description | {
        "handles": [_handle_json(one.feature) for one in placed],
        "positions": to_json([tree for one in placed for tree in one.trees]),
    }
