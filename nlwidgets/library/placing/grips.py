"""Handles at the curve's landmarks, for the parameters that have no declared handle.

Nothing here knows a parameter's name or the formula. A landmark is taken if it can be dragged
gently while those before it stay still, and is named after the parameter that then moves it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.library.placing.landmarks import Landmark, landmarks
from nlwidgets.library.placing.leverage import MOST_LEVERAGE, LeastChange
from nlwidgets.library.placing.view import CLEARANCE, GRID, View, gap

#: A drag moves this many parameters at most, so that one peak of many is as quick as one alone.
_MOST_MOVED = 10


@dataclass(frozen=True)
class Grip:
    landmark: Landmark
    along: str
    #: A parameter for each axis, and then those that adjust.
    moves: tuple[str, ...]
    #: Whether it and the others hold each other still. A loose grip only makes the least change.
    is_firm: bool = True


def _firm(names: Sequence[str], view: View, taken: Array) -> list[Grip]:
    change = LeastChange(view, names)
    pulls: list[Array] = []
    axes: dict[Landmark, str] = {}
    for landmark in landmarks(view, len(names)):
        if len(pulls) == len(names):
            break
        spot = view.curve[:, landmark.at]
        room = CLEARANCE / 3 if landmark.along != "y" else CLEARANCE
        if not view.shown[landmark.at] or gap(spot, taken) < room:
            continue
        for along in landmark.along:
            trial = [*pulls, landmark.pull(view, along)]
            if change.leverages(trial).max() < MOST_LEVERAGE:
                pulls, axes[landmark] = trial, axes.get(landmark, "") + along
        if landmark in axes:
            taken = np.column_stack([taken, spot])
    if not pulls:
        return []
    owners, shares = iter(change.pairing(pulls)), iter(change.shares(pulls))
    grips = []
    for landmark, along in axes.items():
        own = [names[next(owners)] for _ in along]
        share = np.max([next(shares) for _ in along], axis=0)
        others = [names[at] for at in np.argsort(-share)[:_MOST_MOVED] if names[at] not in own]
        # A level that one parameter can move gently is that parameter's alone.
        if landmark.is_level and LeastChange(view, own).leverages([landmark.pull(view, "y")]) < 1.5:
            others = []
        grips.append(Grip(landmark, along, (*own, *others)))
    return grips


def _loose(name: str, names: Sequence[str], view: View, taken: Array) -> Grip:
    """Where the parameter acts most, of the places that are in view and clear."""
    rises = np.abs(view.rises * view.units) * view.notice[:, None]
    apart = np.hypot(*(view.curve[:, :, None] - taken[:, None, :]))
    room = np.fmin.reduce(apart, axis=1, initial=1.5 * CLEARANCE)
    across = np.abs(GRID[:, None] - taken[0]).min(axis=1, initial=CLEARANCE)
    # The small terms break ties towards the middle, and decide where nothing has an effect.
    merit = rises[:, view.free.index(name)] + 1e-3 * rises.max(axis=1) + 1e-9 * GRID * (1 - GRID)
    merit *= np.where(view.shown, (room / CLEARANCE) ** 8, 1e-9 * (across / CLEARANCE) ** 8)
    at = int(np.argmax(merit))
    others = sorted(set(names) - {name}, key=lambda n: (-rises[at, view.free.index(n)], n))
    moves = (name, *others[: _MOST_MOVED - 1])
    return Grip(Landmark(at, "y", "a point on the curve"), "y", moves, is_firm=False)


def place_grips(names: Sequence[str], view: View, taken: Array) -> list[Grip]:
    """One axis of a grip for each of the names. `taken` has the other handles' places."""
    grips = _firm(names, view, taken) if names else []
    covered = {name for grip in grips for name in grip.moves[: len(grip.along)]}
    for name in names:
        if name not in covered:
            spots = view.curve[:, [grip.landmark.at for grip in grips]]
            grips.append(_loose(name, view.free, view, np.column_stack([taken, spots])))
    return grips
