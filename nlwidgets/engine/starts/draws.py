"""Random starting values that are of the right size for the data, whatever its units.

All the data sets of a batch share one stream of random numbers, so that a set's draws do not
depend on its neighbours. Arrays here have shape (sets, draws).
"""

import math
from collections.abc import Mapping

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.mean.balance_points import RESPONSE, WANTED, BalancePoint
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.starts.periodogram import periodogram
from nlwidgets.formula.evaluate import program
from nlwidgets.formula.tree import Node


class StartSampler:
    """Draws for an ungrouped objective whose rows are sorted by x, with any padding at the end.

    `full` is the objective that `objective` is a subsample of. `focus` weights the gaps between the
    rows of a single data set, as places for the curve to change at.
    """

    def __init__(
        self,
        objective: Objective,
        full: Objective | None = None,
        rng: np.random.Generator | None = None,
        focus: Array | None = None,
    ) -> None:
        self.objective, self.full = objective, full or objective
        mean = objective.mean
        self.order = mean.function.drawing_order(tuple(objective.variables), mean.linear_names)
        self.exponents = mean.function.size_exponents(tuple(objective.variables))
        self.columns = {**objective.variables, RESPONSE.value: objective.y}
        #: Of the columns that may be far from zero.
        self._spans = {
            name: np.ptp(v, axis=1, keepdims=True)
            for name, v in self.columns.items()
            if np.count_nonzero(np.abs(v[:, 0]) > 50 * np.abs(v[:, 0] - v[:, v.shape[1] // 2]))
        }
        self.rng = rng or np.random.default_rng(objective.seed)
        self._focus = None if focus is None else np.cumsum(focus + 0.2 * focus.mean())
        self.drawn: dict[str, Array] = {}
        self._spectra: dict[tuple[str, int], tuple[Array, Array]] = {}

    def _chance(self, probability: float) -> Array:
        return self.rng.random(self.size) < probability

    def _sign(self, positive: float) -> Array:
        return np.where(self._chance(positive), 1.0, -1.0)

    def _factor(self, least: float, most: float) -> Array:
        return np.exp(self.rng.uniform(np.log(least), np.log(most), self.size))

    def _rows_at(self, place: Array) -> dict[str, Array]:
        rows = (place * (pick(self.objective.counts, self.sets)[:, None] - 1e-9)).astype(int)
        flat = rows + self.sets[:, None] * self.objective.rows
        return {name: v.take(flat if len(v) > 1 else rows) for name, v in self.columns.items()}

    def _points(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """A point among the data, or now and then beyond them, and the row at the far end."""
        place = (self.rng.permutation(self.size) + self.rng.random(self.size)) / self.size
        beyond, reach = self._chance(0.1), 0.2
        if (focus := self._focus) is not None:
            place, reach = np.searchsorted(focus, place * focus[-1]) / len(focus), 2 / len(focus)
        beside = np.clip(place + self.rng.uniform(-reach, reach, self.size), 0, 1)
        here, far = self._rows_at(place), self._rows_at((place < 0.5).astype(float))
        there = self._rows_at(np.where(beyond, place < 0.5, beside))
        share = self.rng.random(self.size) * np.where(beyond, -1, 1)
        return {name: here[name] + share * (there[name] - here[name]) for name in here}, far

    def _value(self, tree: Node, point: Mapping[str, Array], **more: Array) -> Array:
        return program(tree)(point, self.drawn | more)[0]

    def _frequencies(self, x: str) -> Array:
        for one in self.sets:
            if (x, one) not in self._spectra:
                self._spectra[x, one] = periodogram(self.full, x, one)

        def drawn() -> Array:
            quantiles = self.rng.random(self.size)
            return np.array([np.interp(quantiles, *self._spectra[x, one]) for one in self.sets])

        peaks = drawn()
        if self.objective.mean.shape.mixed_phases:
            # Waves that are multiplied show at the sum and the difference of their frequencies.
            mixed = np.abs(peaks + self._sign(0.4) * drawn()) / np.where(self._chance(0.75), 2, 1)
            peaks = np.where(self._chance(0.6), mixed, peaks)
        # A squared or rectified wave, or a second harmonic, shows at twice its frequency.
        return np.where(self._chance(0.15), peaks / 2, peaks)

    def _wanted(
        self, name: str, site: BalancePoint, point: dict[str, Array], far: dict[str, Array]
    ) -> Array:
        """A value for the site's term at the point."""
        if site.kind == "among":
            shares = (self.rng.permutation(self.size) + self.rng.random(self.size)) / self.size
            return np.interp(shares, np.linspace(0, 1, len(site.quantiles)), site.quantiles)
        if site.kind == "exponent":
            return self._sign(0.75) * self._factor(0.2, 12)
        if site.kind in ("meet", "rival"):
            target, near = self._value(site.target, point), self._factor(0.03, 30)
            if site.kind == "rival":
                return target * np.where(self._chance(0.12), -1.0, self._sign(0.8) * near)
            exact = self._chance(0.8 if site.rank != 3 else 0.0)
            return target * np.where(exact, 1.0, self._sign(0.7) * near)
        # Often it is the term's change across the data that must be near 1, not the term itself.
        here, there = (self._value(site.forward, p, **{name: np.ones(1)}) for p in (point, far))
        per_change = here / (here - there)
        wanted = self._sign(0.5) * self._factor(0.1, 25)
        wanted = np.where(self._chance(0.5) & np.isfinite(per_change), wanted * per_change, wanted)
        if site.kind == "wave" and site.forward.variables:
            x = min(site.forward.variables)
            frequency = self._frequencies(x)
            return np.where(
                self._chance(0.85), frequency * (point[x] - far[x]) * per_change, wanted
            )
        return wanted

    def _guessed_exponents(self) -> Array:
        """For unknown units: those of a place, a rate, a plain number, a height or a slope."""
        count = len(self.objective.variables)
        of_x = self.rng.choice([-1, 0, 1], (count, self.size))
        return np.vstack([of_x, self._chance(0.3), np.zeros(self.size)])

    def _size_of(self, name: str, level: Array) -> Array:
        """A column that is far from zero has a second size, its range, for every other draw."""
        if name not in self._spans:
            return level
        span = pick(self._spans[name], self.sets)
        return np.where((level > 100 * span) & (np.arange(self.size) % 2 == 1), span, level)

    def _by_size(self, at: int) -> Array:
        point = self._points()[0]
        point[RESPONSE.value] = np.abs(pick(self.objective.y, self.sets)).max(axis=1, keepdims=True)
        sizes = [
            *(self._size_of(name, np.abs(point[name])) for name in self.columns),
            np.array(math.e),
        ]
        size = self._sign(0.8) * np.where(
            self._chance(0.6), self._factor(0.3, 3), self._factor(0.01, 100)
        )
        exponents = self._guessed_exponents() if self.exponents is None else self.exponents[at]
        for base, exponent in zip(sizes, exponents, strict=True):
            size = size * np.where(base > 0, base, 1.0) ** exponent
        return size

    def _within_limits(self, at: int, name: str, values: Array) -> Array:
        mean = self.objective.mean
        lower, upper = mean.limits.lower[at], mean.limits.upper[at]
        if name in mean.usual_signs:
            values = np.abs(values) * mean.usual_signs[name] * self._sign(0.7)
        if np.isinf(lower) and np.isinf(upper):
            return values
        values = np.where((values <= lower) | (values >= upper), -values, values)
        outside = (values <= lower) | (values >= upper)
        if np.isfinite(upper - lower):
            anywhere = self.rng.uniform(lower, upper, self.size)
            return np.where(outside | self._chance(0.4), anywhere, values)
        inward = np.abs(values) * self.rng.random(self.size)
        return np.where(outside, lower + inward if np.isinf(upper) else upper - inward, values)

    def _parameter(self, name: str, sites: tuple[BalancePoint, ...]) -> Array:
        at = self.objective.mean.names.index(name)
        values = self._by_size(at)
        chosen = self.rng.integers(max(len(sites), 1), size=self.size)
        for number, site in enumerate(sites):
            point, far = self._points()
            point[WANTED.value] = self._wanted(name, site, point, far)
            value = self._value(site.inverse, point)
            if site.kind in ("unit", "wave") and site.forward.variables:
                value = np.abs(value) * self._sign(0.65 if site.kind == "unit" else 1.0)
            use = (chosen == number) & self._chance(0.92 if site.rank < 2 else 0.6)
            values = np.where(use & np.isfinite(value) & (value != 0), value, values)
        return self._within_limits(at, name, values)

    def _put_in_order(self, theta: Array) -> None:
        """Swap pairs that a condition such as `t1 < t2` orders."""
        names = self.objective.mean.names
        margins = [condition.margin for condition in self.objective.limits.conditions]
        pairs = [
            [names.index(arg.value) for arg in reversed(margin.args)]
            for margin in margins
            if margin.op == "sub" and all(arg.op == "param" for arg in margin.args)
        ]
        for pair in pairs * len(pairs):
            theta[..., pair] = np.sort(theta[..., pair], axis=-1)

    def redraw(self, theta: Array, which: Array, size: int) -> Array:
        """(size, p): the vector `theta` of a single data set, with a mask of it drawn afresh."""
        self.sets, self.size, names = ONE_SET, size, self.objective.mean.names
        self.drawn = dict(zip(names, theta[:, None, None], strict=True))
        draws = np.tile(theta, (size, 1))
        for name, sites in self.order:
            if which[at := names.index(name)]:
                self.drawn[name] = draws[None, :, at] = self._parameter(name, sites)
        self._put_in_order(draws)
        return np.where(which, self.objective.limits.inside(draws), theta)

    def _own_draws(self) -> Array | None:
        """(sets, size, p), from a mean function that knows best how to draw."""
        objective, found = self.objective, []
        for one in self.sets[:, None]:
            inputs = {name: values[0] for name, values in objective.variables_of(one).items()}
            y = pick(objective.y, one)[0]
            if (own := objective.mean.function.draws(inputs, y, self.rng, self.size)) is None:
                return None
            found.append(own)
        return np.array(found) if found else None

    def draw(self, sets: Array, size: int, base: Array | None = None, keep: float = 1.0) -> Array:
        """(sets, size, p). Each number in `base` (sets, p) is kept with probability `keep`."""
        self.sets, self.size = sets, size
        self.drawn = {}
        names = self.objective.mean.names
        theta = np.zeros((len(sets), size, len(names)))
        own = self._own_draws()
        for name, sites in self.order:
            at = names.index(name)
            values = (
                self._parameter(name, sites)
                if own is None
                else self._within_limits(at, "", own[..., at])
            )
            if base is not None:
                given = base[:, at : at + 1]
                values = np.where(self._chance(keep) & ~np.isnan(given), given, values)
            self.drawn[name] = theta[:, :, at] = values
        if base is None or keep < 1:
            self._put_in_order(theta)
            theta = self.objective.limits.inside(theta)
        return theta
