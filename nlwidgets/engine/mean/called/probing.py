"""What calling a function shows of it: values that draw a curve, its noise, and where it is linear.

It is linear in a parameter if its values at 0, near the usual size and far beyond it on either side
lie on one line, to rounding. It is linear in several together if their effects add.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.called.calls import Caller, Request
from nlwidgets.engine.mean.called.differences import EXACT, NOISE_STEP, noise_of
from nlwidgets.engine.mean.called.series import Grouping, Series
from nlwidgets.library.calling import Attempt, PythonFunction

_MOST_ROWS = 300
#: Draws in each round of looking for a curve, and the decades that the boldest of them span.
_ROUNDS = ((12, 3), (48, 3), (96, 10), (160, 30))
_NEAR, _FAR = (0.6, 1.7), (0.0, -1e3, 1e9)
_STRAIGHT = 1e-10


@dataclass(frozen=True)
class Clues:
    """What is known of a function's parameters, by name, and of the curve that it is to draw."""

    start: Mapping[str, float]
    fixed: Mapping[str, float]
    bounds: Mapping[str, tuple[float, float]]
    #: For each row of the table. NaN where it is missing or excluded.
    y: Array = field(repr=False)
    #: Whether the function is only a part of the curve.
    is_term: bool = False
    seed: int = 0


def _largest(values: Array) -> Array:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


class Prior:
    """Likely values for a parameter of unknown units: a place, a width, a rate or a number."""

    def __init__(self, function: PythonFunction, series: Series, clues: Clues) -> None:
        names, self.xs = function.parameters, series.xs
        known = {**function.guesses, **clues.start, **clues.fixed}
        self.lower, self.upper = np.array([clues.bounds.get(n, (-np.inf, np.inf)) for n in names]).T
        self.free = np.array([name not in clues.fixed for name in names])
        self.known = np.array([known.get(name, np.nan) for name in names]).clip(
            self.lower, self.upper
        )
        self._y, self._rows, self._seed = clues.y, series.rows, clues.seed

    @cached_property
    def height(self) -> float:
        return float(_largest(self._y)) or 1.0

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @cached_property
    def extremes(self) -> Array:
        """Where in the series the response is highest and lowest: a narrow peak would be there."""
        y = self._y[self._rows]
        return np.array([np.nanargmax(y), np.nanargmin(y)] if np.isfinite(y).any() else [0])

    def plain(self, count: int, decades: float = 3) -> Array:
        """Of any parameter."""
        rng, x = self.rng, self.xs[0]
        x = (
            np.stack(self.xs)[rng.integers(len(self.xs), size=count)]
            if len(self.xs) > 1
            else x[None]
        )
        spread, each = rng.random(count), np.arange(count) % len(x)
        rows = rng.integers(x.shape[1], size=count)
        place = x[each, np.where(rng.random(count) < 0.4, rng.choice(self.extremes, count), rows)]
        span = np.ptp(x, axis=1)[each] + (np.ptp(x, axis=1)[each] == 0)
        width = np.where(rng.random(count) < 0.25, np.abs(place) + span / 100, span / 5)
        width *= 10 ** (2 * spread - 1.2)
        kinds = [place + span * (spread - 0.5) / x.shape[1], width, 1 / width]
        kinds += [10 ** (1.6 * spread - 0.9), self.height * 10 ** (spread - 0.7)]
        kinds.append(10 ** (decades * (2 * spread - 1)))
        odds = np.array([2, 2, 2, 2.5, 0.7, decades / 3])
        kind = rng.choice(len(kinds), count, p=odds / odds.sum())
        return np.choose(kind, kinds) * np.where((kind > 0) & (rng.random(count) < 0.12), -1, 1)

    def within_bounds(self, values: Array, at: Any = slice(None)) -> Array:
        lower, upper, share = self.lower[at], self.upper[at], self.rng.random(values.shape)
        values = np.where((values < lower) | (values > upper), -values, values)
        inward = np.where(np.isinf(upper), lower + np.abs(values), upper - np.abs(values))
        inward = np.where(np.isfinite(upper - lower), lower + share * (upper - lower), inward)
        return np.where((values < lower) | (values > upper), inward, values)

    def draws(self, count: int, decades: float) -> Array:
        """(count, p). Half of the user's values are kept, in case some are good and some not."""
        theta = self.plain(count * len(self.known), decades).reshape(count, -1)
        kept = (self.rng.random(theta.shape) < 0.6) & np.isfinite(self.known) | ~self.free
        return np.where(kept, self.known, self.within_bounds(theta))

    def trials(self) -> Iterator[list[Any]]:
        """For the first call. A fixed whole number is tried as an `int` too, as `range` needs."""
        is_whole = ~self.free & (self.known % 1 == 0)
        first = self.known
        if np.isnan(first).any():
            plain = self.within_bounds(np.linspace(0.6, 1.9, len(first)))
            first = np.where(np.isnan(first), plain, first)
        later = chain.from_iterable(self.draws(*one) for one in _ROUNDS)
        for values in chain([first], later):
            yield list(values)
            for ints in (is_whole & (values > 0), is_whole) if is_whole.any() else ():
                yield [int(v) if whole else v for v, whole in zip(values, ints, strict=True)]


class Probe:
    """A function on the longest series of a table, about `base`, where it draws a curve."""

    def __init__(self, function: PythonFunction, grouping: Grouping, clues: Clues) -> None:
        series, self.clues, self.names = grouping.longest, clues, function.parameters
        self.prior = prior = Prior(function, series, clues)
        with np.errstate(all="ignore"):
            self.is_started = bool(np.isfinite(prior.known).all())
            first: Attempt = function.first_curve(series.xs, prior.trials(), self.is_started)
        self.caller = Caller(function, grouping, first)
        self.xs, self._rows, self.curve = series.xs, series.rows, first.curve
        self._ranges = [(x.min(), x.max()) for x in series.xs]
        self._request = Request(self.caller, [x[None] for x in self.xs], self._rows[None])
        self.base = self.caller.example
        #: The parameters that have been seen to be nonlinear, which they then are anywhere.
        self._is_bent = np.zeros(len(self.names), dtype=bool)
        self._additive: dict[tuple[int, ...], bool] = {}

    def settle(self) -> None:
        """Find a curve that varies, if the first does not, on few enough rows to try many."""
        if not self.is_lively(self.curve):
            self.look_around(until_lively=True)
            self.caller.doubt_habits()
        if len(self._rows) > 2 * _MOST_ROWS and self.caller.is_pointwise:
            order = np.argsort(self.xs[0], kind="stable")
            edges = np.linspace(0, len(order), _MOST_ROWS + 1).astype(int)
            some = order[self.prior.rng.integers(edges[:-1], edges[1:])]
            self.xs, self._rows = [x[some] for x in self.xs], self._rows[some]
            self._request = Request(self.caller, [x[None] for x in self.xs], None)
            self.curve = self.curve[some]
            vars(self).pop("y", None)

    def curves(self, theta: Array) -> Array:
        """(count, rows), for parameters (count, p)."""
        return self._request(theta[:, None], np.zeros(len(theta), dtype=int))

    @cached_property
    def y(self) -> Array:
        return self.clues.y[self._rows]

    def is_lively(self, curves: Array) -> Array:
        """Whether they vary, and have a value wherever there is a response."""
        curves = curves if np.isnan(self.y).all() else curves[..., np.isfinite(self.y)]
        return np.ptp(curves, axis=-1) > 1e-6 * _largest(curves) + 1e-250

    def move_to(self, theta: Array, curve: Array) -> None:
        self.base = self.caller.example = theta
        self.curve, self._additive, self.caller.witness = curve, {}, (theta, self.xs, curve)
        for name in ("_lines", "units"):
            vars(self).pop(name, None)

    def look_around(self, until_lively: bool = False, afresh: bool = False) -> None:
        """Move to the draw whose curve is most like the response in shape.

        `afresh`, it tries more, and the size counts too, which no parameter may be left to mend.
        """
        seen = np.isfinite(self.y) | np.isnan(self.y).all()
        y = np.nan_to_num(self.y[seen] - self.y[seen].mean())
        for count, decades in _ROUNDS[2 * afresh :]:
            count = count if until_lively else max(count, 5 * int(self.prior.free.sum()))
            theta = np.vstack([self.base, self.prior.draws(count, decades)])
            curves = np.vstack([self.curve, self.curves(theta[1:])])
            shapes = curves[:, seen] / _largest(curves[:, seen])[:, None]
            shapes -= shapes.mean(axis=1, keepdims=True)
            likeness = np.abs(shapes @ y) / np.linalg.norm(shapes, axis=1)
            if afresh:
                likeness /= 1 + np.abs(np.log10(_largest(curves) / self.prior.height))
                likeness[0] = 0
            likeness *= 0.9 ** np.count_nonzero(theta < 0, axis=1)
            scores = np.where(self.is_lively(curves), np.nan_to_num(likeness), -1.0)
            if scores[best := np.argmax(scores)] >= 0:
                self.move_to(theta[best], curves[best])
                return

    def sizes(self, theta: Array) -> Array:
        """What a step in each of (members, points, p) is a share of."""
        sizes = np.abs(theta)
        if theta.shape[1] > 1:
            sizes = np.maximum(sizes, sizes.max(axis=1, keepdims=True) / 100)
        for low, high in self._ranges:
            # It may be a place on this axis, which changes the curve within the data's span.
            if high > low and sizes.max() > (span := high - low) / 10:
                is_place = (theta > low - span) & (theta < high + span)
                sizes = np.where(is_place, np.minimum(sizes, span / 10), sizes)
        return sizes if sizes.all() else np.where(sizes == 0, self.units, sizes)

    @cached_property
    def units(self) -> Array:
        return np.where(self.base == 0, 1.0, np.abs(self.base))

    @cached_property
    @np.errstate(all="ignore")
    def noise(self) -> float:
        step = NOISE_STEP * self.sizes(self.base[None, None])[0, 0] * self.prior.free
        step *= np.where(self.base + 5 * step > self.prior.upper, -1, 1)
        curves = self.curves(self.base + np.arange(5.0)[:, None] * step)
        self.caller.check_is_unchanged(at_once=True)
        return noise_of(curves)

    @property
    def known_noise(self) -> float:
        """Measuring takes calls, so a fit from a start does without."""
        return float(vars(self).get("noise", EXACT))

    def _along(self, which: Array, factors: Sequence[float]) -> tuple[Array, Array]:
        """Values (which, factors) for each of these parameters in turn, and the curves there."""
        values = np.where(self.base == 0, 1.0, self.base)[which, None] * factors
        theta = np.tile(self.base, (*values.shape, 1))
        theta[np.arange(len(which)), :, which] = values
        curves = self.curves(theta.reshape(-1, len(self.base)))
        return values[..., None], curves.reshape(*values.shape, len(self.curve))

    @cached_property
    def _lines(self) -> tuple[dict[int, Array], bool]:
        """The slope of each parameter that is linear alone, and whether all have some effect."""
        which, size = np.flatnonzero(self.prior.free & ~self._is_bent), _largest(self.curve)
        is_shown = True
        for factors in (_NEAR, _FAR):
            values, curves = self._along(which, factors)
            runs, rises = values - self.base[which, None, None], curves - self.curve
            slopes = rises[:, -1] / runs[:, -1]
            room = _STRAIGHT * (_largest(curves) + size + _largest(slopes[:, None] * runs))
            is_lost = (np.isfinite(self.curve) & ~np.isfinite(curves)).any(axis=(1, 2))
            is_straight = (_largest(rises - slopes[:, None] * runs) <= room).all(axis=1)
            has_effect = (_largest(rises) > 0).any(axis=1) | is_lost
            is_shown &= bool(has_effect.all())
            self._is_bent[which[is_lost | ~is_straight]] = True
            kept = is_straight & has_effect & ~is_lost
            which, slopes = which[kept], slopes[kept]
        return dict(zip(which.tolist(), slopes, strict=True)), is_shown

    def _add_up(self, which: tuple[int, ...]) -> bool:
        if which not in self._additive:
            slopes = np.array([self._lines[0][at] for at in which])
            size = _largest(self.curve) or 1.0
            shifts = size / _largest(slopes) * (1.3 + 0.7 * np.arange(len(which)))
            theta = self.base.copy()
            theta[list(which)] += shifts
            (curve,) = self.curves(theta[None])
            gaps = np.where(np.isfinite(self.curve), curve - self.curve - shifts @ slopes, 0)
            self._additive[which] = bool(np.abs(gaps).max() <= 1e3 * _STRAIGHT * size)
        return self._additive[which]

    @np.errstate(all="ignore")
    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        chosen: list[int] = []
        for at in (self.names.index(name) for name in names if name in self.names):
            if at in self._lines[0] and (not chosen or self._add_up(tuple(sorted([*chosen, at])))):
                chosen.append(at)
        return tuple(self.names[at] for at in chosen)

    @np.errstate(all="ignore")
    def terms(self) -> Array:
        """What each linear parameter multiplies at `base`, and the rest if there is any."""
        which = [self.names.index(name) for name in self.linear_among(self.names)]
        columns = np.reshape([self._lines[0][at] for at in which], (len(which), len(self.curve)))
        rest = self.curve - self.base[which] @ columns
        return np.vstack([columns, rest * (_largest(rest) > 1e-6 * _largest(self.curve))])

    def has_rest(self, linear: Sequence[str], held: Mapping[str, float]) -> bool:
        """Whether anything may be left of the curve with these parameters at zero."""
        given = {**held, **dict.fromkeys(linear, 0.0)}
        theta = np.array([given.get(n, v) for n, v in zip(self.names, self.base, strict=True)])
        return not self._lines[1] or bool(_largest(self.curves(theta[None]))[0] > 0)
