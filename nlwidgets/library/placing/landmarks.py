"""What the eye picks out on a curve: its tops, their flanks, its ends and its halfway point."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.library.placing.view import GRID, STEP, View

# All are in fractions of the view.
_LEAST_PROMINENCE = 0.03
_FLAT = 0.15
#: In steps of the grid.
_END = 12
_MUCH_SAY = 0.7


@dataclass(frozen=True, eq=False)
class Landmark:
    #: An index into the grid.
    at: int
    #: The ways in which it may be dragged.
    along: str
    meaning: str
    #: A top stays level between the places this many steps to either side.
    half_width: int = 0
    #: When one of these is dragged, this moves by shares of its move along x and along y.
    follows: tuple[tuple["Landmark", float, float], ...] = ()
    #: Whether it marks a height at which the curve lies flat.
    is_level: bool = False

    def pull(self, view: View, along: str) -> Array:
        """How far it moves for a unit of each free parameter."""
        if along == "y":
            return view.rises[self.at]
        if not self.half_width:
            return -view.rises[self.at] / view.steepness[self.at]
        ends = [self.at - self.half_width, self.at + self.half_width]
        return -np.diff(view.rises[ends], axis=0)[0] / np.diff(view.steepness[ends])

    def place(self, view: View) -> float:
        """Along x. That of a top lies between the points of the grid."""
        if not self.half_width:
            return float(GRID[self.at])
        before, here, after = view.heights[self.at - 1 : self.at + 2]
        shift = np.nan_to_num((before - after) / (before - 2 * here + after) / 2)
        return float(GRID[self.at] + STEP * np.clip(shift, -0.5, 0.5))


@dataclass(frozen=True)
class _Turn:
    """A peak or a dip, with the places where it is half as high."""

    at: int
    prominence: float
    flanks: tuple[int, ...]
    #: Where it is an eighth as high.
    foot: int
    is_peak: bool

    def top(self, along: str, *follows: tuple[Landmark, float, float]) -> Landmark:
        nearest = min(abs(flank - self.at) for flank in self.flanks)
        half = min(max(nearest // 5, 1), self.at, len(GRID) - 1 - self.at)
        meaning = "the top of a peak" if self.is_peak else "the bottom of a dip"
        return Landmark(self.at, along, meaning, half, follows)


def _turns(view: View) -> list[_Turn]:
    """Those in view, from left to right."""
    turns = []
    heights = np.where(np.isfinite(view.heights), view.heights, np.nan)
    rises = np.diff(heights)
    for at in (np.flatnonzero((rises[:-1] * rises[1:] <= 0) & (rises[:-1] != 0)) + 1).tolist():
        if not (3 <= at < len(GRID) - 3 and np.isfinite(heights[at - 3 : at + 4]).all()):
            continue
        drops = (heights[at] - heights) * np.sign(rises[at - 1])
        # On each side, as far as the curve stays below this top.
        sides = [drops[at::-1], drops[at:]]
        sides = [side[: np.argmin(np.append(side >= 0, False))] for side in sides]
        lower, higher = sorted(side.max() for side in sides)
        if lower < _LEAST_PROMINENCE or not view.shown[at]:
            continue
        left, right = (int(np.argmax(side >= min(higher / 2, 0.9 * side.max()))) for side in sides)
        flanks = (at + right, at - left) if 2 * right >= left else (at - left, at + right)
        side = int(sides[1].max() == higher)
        foot = at + (2 * side - 1) * int(np.argmax(sides[side] >= 0.875 * higher))
        turns.append(_Turn(at, lower, flanks, foot, rises[at - 1] > 0))
    return turns


def _wave(turns: list[_Turn]) -> Iterator[Landmark]:
    """The first crest moves the whole wave, and the last stretches it."""
    crests = [turn for turn in turns if turn.is_peak]
    first, trough = crests[0].top("xy"), next(turn for turn in turns if not turn.is_peak)
    last = (crests[-1] if len(crests) > 1 else turns[-1]).top("xy", (first, 1, 1))
    share = (trough.at - first.at) / (last.at - first.at)
    yield first
    yield trough.top("y", (first, 1, -1), (last, share, 0))
    yield last


def _peaks(turns: list[_Turn], view: View) -> Iterator[Landmark]:
    # The dips between peaks are not features in their own right, nor the peaks between dips.
    ends = np.nanmean(view.heights[view.shown][[0, -1]])
    leading = max(turns, key=lambda turn: abs(view.heights[turn.at] - ends))
    chosen = [turn for turn in turns if turn.is_peak == leading.is_peak]
    chosen += [
        turn
        for turn in turns
        if turn not in chosen and (view.heights[turn.at] > ends) == turn.is_peak
    ]
    tops = {turn: turn.top("xy") for turn in sorted(chosen, key=lambda turn: -turn.prominence)}
    yield from tops.values()
    for side in (0, 1):
        for turn, top in tops.items():
            yield Landmark(turn.flanks[side], "x", "the width", follows=((top, 1, 0.5),))
        yield from (end for end in _ends(view) if end.is_level and not side)
    for turn, top in tops.items():
        yield Landmark(turn.foot, "x", "the tails", follows=((top, 1, 0.125),))
    yield from (end for end in _ends(view) if not end.is_level)


def _say(view: View, at: int) -> float:
    """The most that any parameter does here, as a share of the most that it does anywhere."""
    return float(np.abs(view.rises[at] * view.units).max() * view.notice[at] ** 0.5)


def _ends(view: View) -> list[Landmark]:
    """The one where a parameter has most say comes first."""
    shown = np.flatnonzero(view.shown)
    inset = min(_END, len(shown) // 8)
    ends = []
    for at in sorted(shown[[-1 - inset, inset]], key=lambda at: -round(_say(view, at), 1)):
        is_level = abs(view.steepness[at]) <= _FLAT and _say(view, at) > _MUCH_SAY
        meaning = "a level" if is_level else "an end of the curve"
        ends.append(Landmark(int(at), "y", meaning, is_level=bool(is_level)))
    return ends


def _slope(view: View, parameters: int) -> Iterator[Landmark]:
    """The ends, the halfway point, and the shoulders, which set the steepness."""
    ends = _ends(view)
    low, high = sorted(view.heights[end.at] for end in ends)
    bend = abs(view.heights[(ends[0].at + ends[1].at) // 2] - (low + high) / 2)
    # The second end waits if the halfway point would say more.
    waits = bend > 0.1 * (high - low) and (parameters < 3 or _say(view, ends[1].at) < _MUCH_SAY)
    yield from ends[: 1 if waits else 2]

    def crossing(share: float, meaning: str, *leaders: tuple[Landmark, float, float]) -> Landmark:
        misses = np.abs(view.heights - low - share * (high - low))
        at = int(np.argmin(np.where(view.shown, misses, np.inf)))
        with_ends = [(end, 0, share if view.heights[end.at] == high else 1 - share) for end in ends]
        return Landmark(at, "x", meaning, follows=(*leaders, *with_ends))

    if high - low > _LEAST_PROMINENCE:
        yield (middle := crossing(0.5, "the halfway point"))
        for share in (0.85, 0.15):
            yield crossing(share, "the steepness", (middle, 1, 0))
    yield from ends[1:] if waits else ()


def landmarks(view: View, parameters: int) -> Iterator[Landmark]:
    """For so many parameters, the most telling first."""
    if view.shown.sum() < 2:
        return
    turns = _turns(view)
    crests = sum(turn.is_peak for turn in turns)
    # A sum of peaks has three parameters for each of them.
    if len(turns) >= 3 and 0 < crests < len(turns) and parameters < 3 * min(crests, len(turns) - 1):
        yield from _wave(turns)
        yield from _ends(view)
    else:
        yield from _peaks(turns, view) if turns else _slope(view, parameters)
    shown = np.flatnonzero(view.shown)
    for share in (0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875):
        yield Landmark(int(shown[int(share * len(shown))]), "y", "a point on the curve")
