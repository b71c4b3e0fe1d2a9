"""Places for the handles that models declare."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.algebra import add, div, mul
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.tree import Node, apply, num, substitute, var
from nlwidgets.library.features import Feature
from nlwidgets.library.placing.leverage import MOST_LEVERAGE, LeastChange
from nlwidgets.library.placing.view import CLEARANCE, View, gap

_TANGENT_REACH = 0.25
_LEVEL_PLACES = (0.2, 0.8, 0.35, 0.65, 0.5, 0.08, 0.92)
#: A model with more is a sum of small parts, each of whose handles moves that part alone.
_MOST_CHECKED = 12


@dataclass(frozen=True)
class Placed:
    feature: Feature
    #: x and y of the knob, then of the point that a tangent touches.
    trees: tuple[Node, ...]
    spot: Array


def _level_options(feature: Feature, view: View) -> list[tuple[Node, ...]]:
    """Places along the line, those that are clear of the curve first."""
    options = [(num(float(view.x_axis.at(place))), feature.y) * 2 for place in _LEVEL_PLACES]
    return sorted(options, key=lambda trees: gap(view.locate(trees), view.curve) < 0.15)


def _tangent_options(feature: Feature, x: Node, tree: Node, view: View) -> list[tuple[Node, ...]]:
    """Ends on either side of a line that is straight on the screen, whatever the scales."""
    (slope,) = gradient(tree, (var(view.x),))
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


def spots_of(placed: Sequence[Placed]) -> Array:
    return np.reshape([one.spot for one in placed], (-1, 2)).T


def _pulls(one: Placed, view: View) -> list[Array]:
    found = []
    for along, axis, tree in zip("xy", (view.x_axis, view.y_axis), one.trees, strict=False):
        if along in one.feature.along:
            value, slopes = evaluate_with_slopes(tree, {}, view.values, view.free)
            found.append(np.ravel(slopes) * axis.rate(value))
    return found


def _is_gentle(one: Placed, placed: Sequence[Placed], view: View) -> bool:
    """Whether a small drag makes a small change, as the other handles are held still."""
    change, pulls = LeastChange(view, one.feature.moves), _pulls(one, view)
    own = len(pulls)
    for other in placed:
        if other is not one and not set(other.feature.own).isdisjoint(one.feature.moves):
            pulls += _pulls(other, view)
    return bool(change.leverages(pulls[: len(change.columns)])[:own].max() < MOST_LEVERAGE)


def place_declared(features: Sequence[Feature], tree: Node, view: View) -> list[Placed]:
    """Each feature that is in view and not under another. Points have no choice, so go first."""
    placed: list[Placed] = []
    for feature in sorted(features, key=lambda feature: feature.kind != "point"):
        if any(other.feature.own == feature.own for other in placed):
            continue  # A model may offer a feature in several places; the first in view is used.
        if feature.x is None:
            options = _level_options(feature, view)
        elif feature.kind == "tangent":
            options = _tangent_options(feature, feature.x, tree, view)
        else:
            options = [(feature.x, feature.y) * 2]
        room = CLEARANCE / 3 if feature.kind == "point" else CLEARANCE
        for trees in options:
            spot = view.locate(trees)
            if view.shows(spot) and gap(spot, spots_of(placed)) > room:
                placed.append(Placed(feature, trees, spot))
                break
    if len(view.free) > _MOST_CHECKED:
        return placed
    return [one for one in placed if _is_gentle(one, placed, view)]
