"""How one curve differs from another, in words. Only heights are compared, never parameters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.digits import readable

#: A difference, as a height, and the sentence for it.
_Remark = tuple[float, str]
_MOST_REMARKS = 3
_POINTS = 201


def grid_over(x: Array) -> Array:
    """Dense where the data are, so that doses on a log scale count evenly."""
    distinct = np.unique(x)
    return np.interp(np.linspace(0, len(distinct) - 1, _POINTS), range(len(distinct)), distinct)


def _level(subject: str, difference: float) -> _Remark:
    return abs(difference), f"{subject} too {'high' if difference > 0 else 'low'}."


def _turns(heights: Array) -> int:
    steps = np.diff(heights)
    signs = np.sign(steps[np.abs(steps) > 1e-4 * np.ptp(heights)])
    return int(np.count_nonzero(np.diff(signs)))


def _reaches(x: Array, progress: Array, share: float) -> float:
    return float(np.interp(share, np.maximum.accumulate(progress), x))


@dataclass(frozen=True, eq=False)
class Contrast:
    """The student's curve and the one that it should be, on a grid of x."""

    name: str
    x: Array
    drawn: Array
    wanted: Array

    @property
    def distance(self) -> float:
        """The root mean square of the gap; infinite where the curve is undefined."""
        with np.errstate(all="ignore"):
            found = np.sqrt(np.mean((self.drawn - self.wanted) ** 2))
        return float(found) if np.isfinite(found) else np.inf

    def _ends(self) -> Iterator[_Remark]:
        x, wanted, gaps = self.x, self.wanted, self.drawn - self.wanted
        span = np.ptp(wanted)
        is_level_first = np.ptp(wanted[: _POINTS // 7]) < 0.04 * span
        is_level_last = np.ptp(wanted[x >= x[0] + 0.75 * np.ptp(x)]) < 0.1 * span
        first, last = (
            f"The {'plateau' if height > np.mean([wanted.min(), wanted.max()]) else 'baseline'} is"
            if is_level
            else f"At the {side}-hand end the curve is"
            for side, height, is_level in (
                ("left", wanted[0], is_level_first),
                ("right", wanted[-1], is_level_last),
            )
        )
        yield _level(first, gaps[0])
        yield _level(last, gaps[-1])

    def _slope(self) -> Iterator[_Remark]:
        """Each curve is scaled between its own ends, so a wrong height is not a wrong timing."""
        x, change = self.x, self.wanted[-1] - self.wanted[0]
        verb, other = ("rise", "fall") if change > 0 else ("fall", "rise")
        own = self.drawn[-1] - self.drawn[0]
        if own / change < 0.02:
            does = f"{other}s" if own / change < -0.02 else "is flat"
            yield np.inf, f"The curve {does}, but the data {verb}."
            return
        drawn, wanted = (self.drawn - self.drawn[0]) / own, (self.wanted - self.wanted[0]) / change
        low, middle, high = (_reaches(x, wanted, share) for share in (0.25, 0.5, 0.75))
        lead = float(np.interp(middle, x, drawn)) - 0.5
        yield abs(lead * change), f"The curve {verb}s too {'early' if lead > 0 else 'late'}."
        width = _reaches(x, drawn, 0.75) - _reaches(x, drawn, 0.25)
        stretch = (width - (high - low)) / (width + high - low)
        manner = "gradually" if stretch > 0 else "steeply"
        yield abs(stretch * change) / 2, f"The curve {verb}s too {manner}."

    def _extreme(self) -> Iterator[_Remark]:
        is_peak = 0 < np.argmax(self.wanted) < _POINTS - 1
        noun, sign = ("peak", 1) if is_peak else ("trough", -1)
        x, drawn, wanted = self.x, sign * self.drawn, sign * self.wanted
        span = np.ptp(wanted)
        if np.ptp(drawn) < 0.05 * span:
            yield np.inf, f"The curve is flat over the data, but they have a {noun}."
            return
        top, own = np.argmax(wanted), np.argmax(drawn)
        yield _level(f"The {noun} is", sign * (drawn[own] - wanted[top]))
        own_width, width = (np.ptp(x[h >= (h.min() + h.max()) / 2]) for h in (drawn, wanted))
        shift = x[own] - x[top]
        side = "right" if shift > 0 else "left"
        yield span * min(2 * abs(shift) / (width or 1), 2), f"The {noun} is too far to the {side}."
        stretch = (own_width - width) / (own_width + width or 1)
        yield span * abs(stretch), f"The {noun} is too {'wide' if stretch > 0 else 'narrow'}."

    def _waves(self) -> Iterator[_Remark]:
        extra = _turns(self.drawn) - _turns(self.wanted)
        if abs(extra) > 1:
            yield np.inf, f"The curve turns too {'often' if extra > 0 else 'seldom'}."
        yield _level("As a whole the curve is", float(np.mean(self.drawn - self.wanted)))
        excess = (np.ptp(self.drawn) - np.ptp(self.wanted)) / 2
        yield abs(excess), f"The curve swings too {'much' if excess > 0 else 'little'}."

    def _widest_gap(self) -> str:
        gaps = self.drawn - self.wanted
        at = np.argmax(np.abs(gaps))
        return _level(f"Near `{self.name}` = {readable(self.x[at], 3)} the curve is", gaps[at])[1]

    @np.errstate(all="ignore")
    def remarks(self, worth_saying: float) -> list[str]:
        """The largest differences first. There is always at least one."""
        if not np.isfinite(self.drawn).all():
            first = readable(self.x[~np.isfinite(self.drawn)][0], 3)
            return [f"The curve is undefined at `{self.name}` = {first}."]
        turns = _turns(self.wanted)
        if turns > 1:
            found = list(self._waves())
        else:
            found = [*(self._extreme() if turns else self._slope()), *self._ends()]
        found.sort(key=lambda remark: -remark[0])
        said = dict.fromkeys(text for size, text in found if size > worth_saying)
        return list(said)[:_MOST_REMARKS] or [self._widest_gap()]
