"""The x at which the curve reaches a given y.

Its profile holds the curve to pass through (x, y) while x moves, which stays well posed where the
crossing itself runs off towards an asymptote. The "inversion" method finds instead where the
first-order band crosses y, which for a straight line is Fieller's interval.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import Pin
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import FitWarning, InputError, counted, listing, prose
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.evaluation import (
    by_response,
    grid_along,
    group_factors,
    outside_data,
    rows_like,
)
from nlwidgets.inference.intervals.constrained import pinned_minimum
from nlwidgets.inference.intervals.profile import is_exact_line
from nlwidgets.inference.intervals.root_batch import HalfProfiles, Refit, find_limits
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.inference.prediction.bands import band_reference, new_variance, scatter_columns
from nlwidgets.inference.prediction.quantities import Quantities, estimates, rows_with_curves
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.satterthwaite import critical_tau
from nlwidgets.inference.trust import Trust

MOST_ASKED = 20_000
_STIFFNESS = 60.0


def _bisect(
    curve: Slice, values: Mapping[str, Array], y: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """The crossing in each bracket, and whether it is one, and not a pole."""
    start, end = curve.height(values, low) - y, curve.height(values, high) - y
    for _ in range(60):
        middle = (low + high) / 2
        short = (np.sign(curve.height(values, middle) - y) == np.sign(start)) & (start != 0)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    miss = np.abs(curve.height(values, low) - y)
    return low, np.isfinite(end - start) & (miss <= 2 * np.abs(end - start))


def _brackets(curve: Slice, values: Mapping[str, Array], y: Array, grid: Array) -> Array:
    """(k, steps): +1 or -1 where the curve rises or falls through y in that step of the grid."""
    side = np.sign(curve.height(values, grid[None]) - y[:, None])
    before = np.pad(side[:, :-2], ((0, 0), (1, 0)), constant_values=1)
    touches = (side[:, :-1] == 0) & (before != 0)
    return np.where((side[:, :-1] * side[:, 1:] < 0) | touches, np.nan_to_num(side[:, 1:]), 0)


def search_grid(curve: Slice, between: Any) -> Array:
    low, high = curve.ends(between)
    grid, steps = grid_along(curve.data, 300, (low, high)), 2.0 ** np.arange(-7, 24, 0.5)
    if between is not None:
        return np.append(grid, np.nextafter(high, np.inf))
    reach, near_zero = (high - low) * steps, low * np.append(2.0 ** -np.arange(0.5, 40, 0.5), 0)
    return np.unique([*grid, *(low - reach), *(high + reach), *(near_zero if low > 0 else ())])


def crossings(
    curve: Slice, values: dict[str, Array], y: Array, grid: Array, ends: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Which question each answer is to, its x and its direction.

    All crossings within the data count; failing those, the nearest that no pole cuts off.
    """
    brackets = _brackets(curve, values, y, grid)
    asked, step = np.nonzero(brackets)
    own = {name: column[asked] for name, column in values.items()}
    x, real = _bisect(curve, own, y[asked], grid[step], grid[step + 1])
    beyond = np.maximum(np.maximum(ends[0] - x, x - ends[1]), 0)
    found = pd.DataFrame({"asked": asked, "above": x > ends[1], "beyond": beyond})
    outer = found["beyond"].where(beyond > 0).groupby([asked, found["above"]]).transform("min")
    usable = real & ((beyond == 0) | (beyond == outer))
    nearest = found["beyond"].where(usable).groupby(asked).transform("min")
    kept = np.flatnonzero(usable & (beyond == nearest))
    missed = np.setdiff1d(np.arange(len(y)), asked[kept])
    order = np.argsort(np.append(asked[kept], missed), kind="stable")
    columns = (asked, missed), (x, missed * np.nan), (brackets[asked, step], missed * 0)
    asked, x, direction = (np.append(a[kept], b)[order] for a, b in columns)
    return asked, x, direction


@dataclass(frozen=True, eq=False)
class _Crossings:
    trust: Trust
    curve: Slice
    grid: Array
    #: For each crossing: a row of its group, at its x.
    rows: Rows
    y: Array
    direction: Array
    for_new: bool
    #: As `Slice.series_of` gives it.
    series: Mapping[str, Array]

    def _in_series(self, values: Mapping[str, Array], which: Array) -> dict[str, Array]:
        return {**values, **{name: own[which] for name, own in self.series.items()}}

    @property
    def x(self) -> Array:
        return self.rows.numbers[self.curve.x]

    @property
    def quantities(self) -> Quantities:
        problem = self.curve.problem
        return Quantities.of(
            problem, self._follow, problem.mean.names, self.rows.codes, len(self.y)
        )

    def _follow(self, values: dict[str, Array], which: Array) -> tuple[Array, Array]:
        """Under other parameters: the nearest crossing in the same direction."""
        curve, y, grid = self.curve, self.y[which], self.grid
        values = self._in_series(values, which)
        alike = _brackets(curve, values, y, grid) == self.direction[which, None]
        away = np.abs(np.arange(len(grid) - 1) + 1 - np.searchsorted(grid, self.x[which, None]))
        step = np.argmin(np.where(alike, away, np.inf), axis=1)
        x, real = _bisect(curve, values, y, grid[step], grid[step + 1])
        x = np.where(real & alike.any(axis=1) & np.isfinite(self.x[which]), x, np.nan)
        slopes = -curve.with_slopes(values, x)[1] / curve.steepness(values, x)
        return x, np.nan_to_num(slopes, posinf=0, neginf=0)

    def _height(self, theta: Array, which: Array, x: Array) -> tuple[Array, Array]:
        quantities, members = self.quantities, np.arange(len(which)) % len(theta)
        values = self._in_series(quantities.values(theta, members, which), which)
        height, slopes = self.curve.with_slopes(values, x)
        return height, slopes[quantities.owners]

    def noise(self, which: Array, x: Array) -> Array:
        """The variance of the observation y, if it is one."""
        if not self.for_new:
            return np.zeros(len(which))
        solution, rows = self.trust.solution, rows_like(self.rows, which, {self.curve.x: x})
        return new_variance(solution, rows, self._height(solution.theta[None], which, x)[0], True)

    def _band(self, which: Array, x: Array) -> tuple[Array, Array]:
        """How far the curve is from y at x, and the SD of that."""
        height, slopes = self._height(self.trust.solution.theta[None], which, x)
        se = self.trust.se(slopes, self.quantities.index[:, which])
        return np.abs(height - self.y[which]), np.sqrt(se**2 + self.noise(which, x))

    def _limits(self, which: Array, level: float, refit: Refit, is_profile: bool) -> Array:
        solution, x = self.trust.solution, self.x[which]
        theta, side = np.tile(solution.theta, (len(x), 1)), np.resize(SIDES, len(x))
        values = self._in_series(self.quantities.values(theta, np.arange(len(x)), which), which)
        steepness, sd = self.curve.steepness(values, x), self._band(which, x)[1]
        slopes = self.quantities.spread_out(self._height(theta, which, x)[1], which, theta.shape[1])
        moves = slopes @ solution.covariance.rows() if len(theta.T) < 500 else 0 * slopes
        trend = np.nan_to_num(-moves * (steepness / sd**2)[:, None], posinf=0, neginf=0)
        student = band_reference(self.trust, rows_like(self.rows, which, {}), sd, self.for_new)
        critical = critical_tau(solution, student, level) if is_profile else student.critical(level)
        critical = critical + np.zeros(len(x))
        reach = np.fmin(critical * sd / np.abs(steepness), np.ptp(self.curve.data))
        halves = HalfProfiles(theta, trend, x, side, reach, side * np.inf, critical)
        return find_limits(halves, refit, 1e-6).reshape(-1, 2)

    def inverted(self, chosen: Array, level: float) -> Array:
        which = np.repeat(chosen, 2)

        def refit(starts: Array, halves: Array, x: Array) -> tuple[Array, Array, Array]:
            miss, sd = self._band(which[halves], x)
            return starts[0], x, np.nan_to_num(miss / sd, nan=np.inf, posinf=np.inf)

        with np.errstate(all="ignore"):
            return self._limits(which, level, refit, False)

    def profiled(self, chosen: Array, level: float) -> Array:
        solution, which = self.trust.solution, np.repeat(chosen, 2)
        surface, size = Surface.likelihood(solution), len(solution.theta)

        def refit(starts: Array, halves: Array, x: Array) -> tuple[Array, Array, Array]:
            asked = which[halves]

            def height(theta: Array, members: Array) -> tuple[Array, Array]:
                value, slopes = self._height(theta, asked[members], x[members])
                gradient = self.quantities.spread_out(slopes, asked[members], size)
                return value[:, None], gradient[:, None]

            # At a step the curve's standard error is no guide: it is either nothing or enormous.
            span = np.ptp(solution.problem.y[self.curve.own_rows])
            se = np.clip(self._band(asked, self.x[asked])[1], 1e-9 * span, span / 4)
            weight = _STIFFNESS * np.sqrt(solution.dispersion) / se
            pin = Pin(height, self.y[asked, None], weight[:, None])
            theta, tau, rest = pinned_minimum(surface, starts, pin)
            return theta, x, np.nan_to_num(tau + rest, nan=np.inf, posinf=np.inf)

        with np.errstate(all="ignore"):
            return self._limits(which, level, refit, True)


def _heights_asked(y: Any, groups: int) -> Array:
    try:
        heights = np.atleast_1d(np.asarray(y, dtype=float))
    except (TypeError, ValueError):
        heights = np.full(1, np.nan)
    if heights.ndim != 1 or not heights.size or not np.isfinite(heights).all():
        raise InputError(f"`y` must be a number or a list of numbers, not {y!r:.40}.")
    if heights.size * groups > MOST_ASKED:
        raise InputError(f"Ask for at most {MOST_ASKED:,} crossings at once: groups times heights.")
    return heights


def _check_scatter_is_known(curve: Slice) -> None:
    numeric, categorical = scatter_columns(curve.problem)
    known = (curve.x, *curve.held, *group_factors(curve.problem))
    if lacking := [name for name in (*numeric, *categorical) if name not in known]:
        raise InputError(
            f"The scatter of a new observation depends on {listing(lacking)}. Give a number for it "
            'in `at`, or use interval="confidence".'
        )


def _labels(groups: pd.Index, heights: Array, asked: Array) -> pd.Index:
    group, height = np.divmod(asked, len(heights))
    levels = [groups[group]] if groups.name else []
    levels += [pd.Index(heights[height], name="y")] if len(heights) > 1 or not levels else []
    if (crossing := pd.Series(asked).groupby(asked).cumcount() + 1).max() > 1:
        levels.append(pd.Index(crossing, name="crossing"))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


class _Found(NamedTuple):
    """A question is a group and a height. Each has its `picks` and `values`, and its answers."""

    groups: pd.Index
    heights: Array
    picks: Array
    values: dict[str, Array]
    grid: Array
    answers: tuple[Array, Array, Array]


def _found(solution: Solution, curve: Slice, y: Any, between: Any) -> _Found:
    firsts, groups = rows_with_curves(solution, curve)
    heights, grid = _heights_asked(y, len(groups)), search_grid(curve, between)
    picks, wanted = np.repeat(firsts, len(heights)), np.tile(heights, len(firsts))
    values = curve.problem.mean.on_rows(picks).values(solution.theta[None])
    values = {name: np.broadcast_to(column[0], len(picks)) for name, column in values.items()}
    with np.errstate(all="ignore"):
        answers = crossings(curve, values, wanted, grid, curve.ends(between))
    return _Found(groups, heights, picks, values, grid, answers)


def _reach(curve: Slice, found: _Found, between: Any) -> str:
    drawn = curve.height(found.values, grid_along(curve.data, 50, curve.ends(between))[None])
    return f"from {np.nanmin(drawn):.4g} to {np.nanmax(drawn):.4g}"


def inverse(
    trust: Trust,
    curves: Mapping[str, Slice],
    y: Any,
    between: Any,
    for_new: bool,
    level: float,
    method: str,
    replicates: Array | None = None,
) -> pd.DataFrame:
    """`curves` has one for each response."""
    found = {name: _found(trust.solution, curve, y, between) for name, curve in curves.items()}
    if for_new:
        _check_scatter_is_known(next(iter(curves.values())))
    x = np.concatenate([one.answers[1] for one in found.values()])
    if np.isnan(x).all():
        reach = [
            _reach(curves[n], one, between) + f" for `{n}`" * bool(n) for n, one in found.items()
        ]
        heights = next(iter(found.values())).heights
        raise InputError(
            f"The curve never reaches {listing(f'{height:g}' for height in heights)}"
            f"{'' if between is None else ' there'}. It runs {prose(reach)} over "
            f"{'the data' if between is None else 'that range'}."
        )
    if missed := int(np.isnan(x).sum()):
        message = f"The curve never reaches the given y in {counted(missed, 'row')}, left as NaN."
        message += " Choose a response with `response=`." * (len(curves) > 1)
        warnings.warn(message, FitWarning, stacklevel=3)
    asked = for_new, level, method, replicates
    return by_response({n: _table(trust, curves[n], one, *asked) for n, one in found.items()})


def _table(
    trust: Trust,
    curve: Slice,
    places: _Found,
    for_new: bool,
    level: float,
    method: str,
    replicates: Array | None,
) -> pd.DataFrame:
    problem, (groups, heights, picks, values, grid, (asked, x, direction)) = curve.problem, places
    wanted = np.tile(heights, len(groups))
    rows = curve.rows_at(picks[asked], x)
    found = _Crossings(
        trust, curve, grid, rows, wanted[asked], direction, for_new, curve.series_of(picks[asked])
    )
    with np.errstate(all="ignore"):
        steepness = curve.steepness({name: v[asked] for name, v in values.items()}, x)
        noise = found.noise(np.arange(len(x)), x) / steepness**2

    def profiler(part: Solution, _: Quantities, chosen: Array, level: float) -> Array:
        own = replace(found, trust=Trust(part, ()), curve=replace(curve, problem=part.problem))
        # A linear model's band is exact, so inverting it is profiling.
        by_band = method == "inversion" or is_exact_line(trust.solution)
        return (own.inverted if by_band else own.profiled)(chosen, level)

    columns = estimates(
        trust,
        found.quantities,
        level,
        method,
        drawn=None if replicates is None else found.quantities.over(replicates),
        profiler=profiler,
        more_variance=noise,
    )
    table = pd.DataFrame(columns, _labels(groups, heights, asked))
    table["extrapolated"] = outside_data(problem, rows)
    if (origin := problem.rows.origins.get(curve.x)) is not None:
        seconds = np.where(np.abs(x) < 5e4, np.rint(x * 86_400), np.nan)
        table["date"] = origin + pd.to_timedelta(seconds, unit="s")
    table.attrs = {"method": method, "level": level, "x": curve.x}
    return table
