"""Where a curve lies along x, such as its EC50, when the data can only bound that place.

The location is the parameter that slides the whole curve: f(x + c; p + c) = f(x; p), along x or
along its logarithm. It is found by trying that, so no model has to name it.

A curve that shows its rise is bounded by its profile. A flat one has no profile: it lies either
before its rise or after it, and the curves that do rise show which level is which.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.digits import readable
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.errors import InputError
from nlwidgets.thresholds import (
    CLEAR_DEPARTURE,
    FLAT_AFTER_RISE,
    FLAT_BEFORE_RISE,
    OPEN_LIMIT,
    SLIGHT_EFFECT,
)

UNDETERMINED = "not determined"
_Map = Callable[[Array], Array]
#: The value that each kind of location has at an x. The first is along x, the rest along its log.
_KINDS: dict[str, _Map] = {"shift": np.asarray, "scale": np.asarray, "ln": np.log, "lg": np.log10}


@dataclass(frozen=True)
class Location:
    name: str
    kind: str
    #: Whether the curve only rises or only falls. A flat one says nothing of where a peak is.
    is_monotone: bool
    #: The level before the rise, if no parameter can move it.
    baseline: float | None

    @np.errstate(all="ignore")
    def at(self, x: Array) -> Array:
        """Its value for a curve that lies at x. NaN at a dose of zero."""
        return _KINDS[self.kind](x if self.kind == "shift" else np.where(x > 0, x, np.nan))

    def far(self, ends: Array) -> Array:
        """(k, 2): values so far beyond the data's `ends` that a limit there bounds nothing."""
        if self.kind == "scale":
            return np.asarray(ends * [1 / OPEN_LIMIT, OPEN_LIMIT])
        return np.asarray(ends + np.log10(OPEN_LIMIT) * np.diff(ends) * [-1, 1])

    def before(self, x: Array) -> Array:
        """(k, 1): an x at which a curve that rises between these (k, 2) has not begun to."""
        return x[:, :1] - 3 * np.diff(x) if self.kind == "shift" else 1e-12 * x[:, :1]


@np.errstate(all="ignore")
def location_of(function: MeanFunction, x: str) -> Location | None:
    if function.shape.phases or not function.bears_any_trial:
        return None
    trial = np.random.default_rng(0).uniform(1, 2, (len(function.parameters), 6, 1))
    values, along = dict(zip(function.parameters, trial, strict=True)), np.geomspace(0.2, 9, 40)

    def curves(at: Array, **moved: Array) -> Array:
        return function.evaluate({x: at[None]}, values | moved) + np.zeros((6, len(at)))

    with suppress(InputError):
        here = curves(along)
        if not (np.ptp(here, axis=1) > 0).any():
            return None
        shifted, doubled, steps = along + 0.5, 2 * along, np.diff(here)
        is_monotone = not ((steps > 1e-12).any(axis=1) & (steps < -1e-12).any(axis=1)).any()
        for name in (name for name in values if name not in function.linear_among([name])):
            own = values[name]
            moves = {"shift": (shifted, own + 0.5), "scale": (doubled, 2 * own)}
            moves |= {"ln": (doubled, own + np.log(2)), "lg": (doubled, own + np.log10(2))}
            for kind, (at, value) in moves.items():
                if np.allclose(curves(at, **{name: value}), here, 1e-7, 1e-12, equal_nan=True):
                    signs = np.array([[1], [-1]] * 3)
                    others = {n: v * signs for n, v in values.items() if n != name}
                    levels = curves(np.array([-300 if kind == "shift" else 1e-30]), **others)
                    baseline = float(levels[0, 0]) if np.ptp(levels) < 1e-9 else None
                    return Location(name, kind, is_monotone, baseline)
    return None


def bounded_by_profile(location: Location, estimate: Array, limits: Array, ends: Array) -> Array:
    """(k, 2): what each location is known to lie above and below; NaN where it reads as a number.

    Nothing is claimed beyond the `ends` of the data, where only the model's shape speaks.
    """
    (lower, upper), (first, last), far = limits.T, ends.T, location.far(ends)
    open_below, open_above = lower <= far[:, 0], upper >= far[:, 1]
    is_above = (open_above & ~open_below) | (lower >= last)
    is_below = (open_below & ~open_above) | (upper <= first)
    is_lost = (open_below & open_above) | (np.isnan(lower + upper) & ~within(estimate, ends))
    found = np.column_stack([np.fmin(lower, last), np.fmax(upper, first)])
    found = np.where(np.column_stack([is_above, is_below]), found, [-np.inf, np.inf])
    return np.where((is_above | is_below | is_lost)[:, None], found, np.nan)


def within(values: Array, ends: Array) -> Array:
    return np.asarray((values >= ends[:, 0]) & (values <= ends[:, 1]))


def flat_sides(
    level: Array, se: Array, baselines: Array, effects: Array, set_baseline: float | None
) -> Array:
    """1 for each flat curve that has yet to rise, -1 for one that has, and 0 if it is unclear.

    The responding curves begin at `baselines`, unless the model has set one, and change by
    `effects`. With nothing to go by, a flat curve is taken to be inactive.
    """
    sides, is_set = np.ones(len(level), dtype=int), set_baseline is not None
    if not len(baselines := np.array([set_baseline]) if is_set else baselines):
        return sides
    baseline = np.median(baselines)
    gap, scatter = level - baseline, 1.4826 * np.median(np.abs(baselines - baseline))
    departs = np.abs(gap) > CLEAR_DEPARTURE * np.hypot(se, scatter)
    if not len(effects):
        return np.where(departs, -1, sides)
    for way in (effects[effects > 0], effects[effects < 0]):
        if len(way):
            share = gap / np.median(way)
            is_after = departs & (share > (SLIGHT_EFFECT if is_set else FLAT_AFTER_RISE))
            is_unclear = (share > FLAT_BEFORE_RISE) & (np.abs(gap) > scatter)
            sides = np.where(is_after, -1, np.where(is_unclear, 0, sides))
    return sides


def bound_text(lower: float, upper: float) -> str:
    """For a pair of which at most one is finite."""
    if np.isfinite(lower):
        return f"> {readable(lower, 3, plain=True)}"
    return f"< {readable(upper, 3, plain=True)}" if np.isfinite(upper) else UNDETERMINED
