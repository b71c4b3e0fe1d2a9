"""What may be said of each group's parameters: their limits, and a bound in place of a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlwidgets.api.each_curves import Curves
from nlwidgets.arrays import Array
from nlwidgets.digits import readable
from nlwidgets.engine.estimators.solution import critical_value
from nlwidgets.engine.responses import names_of
from nlwidgets.errors import checked_choice
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.limits import METHODS, coefficient_limits
from nlwidgets.inference.intervals.many_sets import limits_in_sets
from nlwidgets.inference.prediction import locations
from nlwidgets.inference.prediction.locations import UNDETERMINED, Location
from nlwidgets.progress import track
from nlwidgets.report.small_curves import EXCLUDED, Frame, SmallCurve, SmallCurves
from nlwidgets.thresholds import FLAT_AFTER_RISE, LEVEL

#: With one of these, a fit's numbers are only where the solver stopped.
_VOID = ("failed", "not_converged", "degenerate")
_PROFILED_AT_ONCE = 800
_MOST_POINTS = 60


@dataclass(frozen=True, eq=False)
class Readings:
    curves: Curves

    @cached_property
    def is_void(self) -> Array:
        return self.curves.outcomes.have(*_VOID) | self.is_flat

    @cached_property
    def is_flat(self) -> Array:
        """Not where a flat line is one of the model's own curves, as with a rate of zero."""
        outcomes = self.curves.outcomes
        is_lost = [np.isnan(outcomes.se[n] + v) & ~np.isnan(v) for n, v in outcomes.params.items()]
        return outcomes.have("no_response") & np.any(is_lost, axis=0)

    @cached_property
    def is_sound(self) -> Array:
        return self.curves.outcomes.have_only()

    @cached_property
    def df(self) -> Array:
        """Of the tests of a group that was fitted in a batch."""
        known_sd = self.curves.groups.spec.known_sd
        return np.where(known_sd, np.inf, self.curves.outcomes.statistics[1])

    def _in_batches(self, names: Sequence[str], wanted: Array, level: float) -> dict[int, Array]:
        """Profile limits, of those groups that need no look of their own for other optima."""
        groups, outcomes, found = self.curves.groups, self.curves.outcomes, dict[int, Array]()
        assert groups.problem is not None
        mean, spec = groups.problem.mean, groups.spec
        if mean.shape.corners or not mean.function.bears_any_trial:
            return {}
        is_rugged = mean.shape.phases or mean.shape.centres
        loose = () if is_rugged or level < LEVEL else ("unbounded",)
        wanted = wanted & outcomes.have_only(*loose) & (outcomes.statistics[-1] < 1 - 1e-12)
        theta = np.column_stack([outcomes.params[name] for name in mean.names])
        asked, at = np.isin(mean.names, names), [mean.names.index(name) for name in names]
        jobs = [
            (members[some], objective, some)
            for members, objective in groups.batches(wanted)
            for some in np.array_split(
                np.arange(len(members)), len(members) // _PROFILED_AT_ONCE + 1
            )
        ]
        for own, objective, some in track(jobs, "Profiling"):
            given = theta[own], np.tile(asked, (len(own), 1)), outcomes.endless[own], level
            limits = limits_in_sets(objective.take_sets(some), *given, spec.known_sd, spec.search)
            found |= dict(zip(own.tolist(), limits[:, at], strict=True))
        return found

    def _alone(self, group: int, names: Sequence[str], level: float, method: str | None) -> Array:
        fit = self.curves.outcomes.fit(self.curves.groups, group)
        if len(names) > 1 or method or names[0] not in fit.params:
            return fit.conf_int(level, method).reindex(list(names)).to_numpy()
        which = np.array([fit.solution.problem.names.index(names[0])])
        return coefficient_limits(fit.trust, which, level, fit.interval_method)

    def limits(
        self, names: Sequence[str], level: float, method: str | None, wanted: Array | bool = True
    ) -> Array:
        """(groups, names, 2). NaN for the groups that are void, or not `wanted`."""
        groups, outcomes = self.curves.groups, self.curves.outcomes
        method = None if method is None else checked_choice("method", method, METHODS)
        known = [outcomes.limits.setdefault((name, level, method), {}) for name in names]
        wanted, found = wanted & ~self.is_void, dict[int, Array]()
        left = wanted & [any(at not in one for one in known) for at in range(len(groups))]
        if groups.are_batched and method == "wald":
            reach = SIDES * critical_value(level, self.df)[:, None]
            wald = [outcomes.params[n][:, None] + reach * outcomes.se[n][:, None] for n in names]
            plain = np.flatnonzero(left & self.is_sound & groups.in_batches)
            found = dict(zip(plain.tolist(), np.stack(wald, axis=1)[plain], strict=True))
        elif groups.are_batched and method != "bootstrap" and left.any():
            found = self._in_batches(names, left, level)
        for at in track(
            [at for at in np.flatnonzero(left).tolist() if at not in found], "Profiling"
        ):
            found[at] = self._alone(at, names, level, method)
        limits, which = (
            np.full((len(groups), len(names), 2), np.nan),
            np.flatnonzero(wanted).tolist(),
        )
        for column, one in enumerate(known):
            one |= {at: pairs[column] for at, pairs in found.items()}
            limits[which, column] = np.reshape([one[at] for at in which], (-1, 2))
        return limits

    @cached_property
    def location(self) -> Location | None:
        curves = self.curves
        if not (curves.are_single and curves.fitted.any()) or curves.groups.bound.curve.system:
            return None
        problem = curves.groups.problem or curves.example
        return locations.location_of(problem.mean.function, str(curves.x_name))

    @property
    def least(self) -> float:
        """The lowest value that a location can have."""
        return 0.0 if self.location and self.location.kind == "scale" else -np.inf

    def _flat_sides(self, location: Location, flat: Array, responds: Array) -> Array:
        """As `locations.flat_sides`. A group that has a dose of zero is its own reference."""
        curves = self.curves
        ends = curves.summary(curves.x, "min", "max")
        at = np.column_stack([location.before(ends), ends[:, 1]])
        mean, se = curves.summary(curves.y[0], "mean", "sem")[flat].T
        baselines, reached = curves.heights(np.flatnonzero(responds), at[responds]).T
        sides = locations.flat_sides(mean, se, baselines, reached - baselines, location.baseline)
        return np.where(np.isnan(location.at(ends[flat, 0])), 1, sides)

    def _done_by_first_dose(self, which: Array) -> Array:
        """Those that change between a dose of zero and the next. A slope near zero draws that step
        at any location, so the profile is no guide."""
        curves = self.curves
        first = curves.summary(np.where(curves.x > 0, curves.x, np.nan), "min")
        x = np.hstack([curves.summary(curves.x, "min", "max"), first])[which]
        before, last, reached = curves.heights(which, x).T
        return which[
            (x[:, 0] == 0) & (np.abs(reached - before) > FLAT_AFTER_RISE * np.abs(last - before))
        ]

    @cached_property
    def bounds(self) -> Array:
        """(groups, 2): what the location lies above and below, where it is no number; else NaN."""
        curves, outcomes, location = self.curves, self.curves.outcomes, self.location
        found = np.full((len(curves.groups), 2), np.nan)
        if location is None:
            return found
        ends, estimate = (
            curves.summary(location.at(curves.x), "min", "max"),
            outcomes.params[location.name],
        )
        responds = self.is_sound & locations.within(estimate, ends)
        if (doubtful := ~responds & ~self.is_void).any():
            limits = self.limits([location.name], LEVEL, None, doubtful)[:, 0]
            found[doubtful] = locations.bounded_by_profile(location, estimate, limits, ends)[
                doubtful
            ]
        flat = self.is_flat
        if location.is_monotone and location.kind != "shift":
            is_lost = np.isinf(found).all(axis=1) | (self.is_void & curves.fitted & ~flat)
            early = self._done_by_first_dose(np.flatnonzero(is_lost))
            found[early, 0], found[early, 1] = -np.inf, ends[early, 0]
        if location.is_monotone and flat.any():
            sides = self._flat_sides(location, flat, responds)[:, None]
            found[flat] = np.where(sides == -SIDES, ends[flat, ::-1], SIDES * np.inf)
        return found

    def bounds_of(self, name: str) -> Array:
        is_it = self.location is not None and name == self.location.name
        return self.bounds if is_it else np.full(self.bounds.shape, np.nan)

    def estimates(self, name: str) -> Array:
        """NaN where a group's value is only where the solver stopped."""
        outcomes = self.curves.outcomes
        is_bound = ~np.isnan(self.bounds_of(name)[:, 0]) & ~self.is_sound
        is_loose = np.isnan(outcomes.se[name]) & ~outcomes.have_only("at_bound")
        is_placed = self.location is not None and name == self.location.name
        is_none = self.is_void | (is_bound if is_placed else is_loose)
        return np.where(is_none, np.nan, outcomes.params[name])

    def texts(self, name: str) -> list[str]:
        return as_texts(self.estimates(name), self.bounds_of(name))


def as_texts(estimates: Array, bounds: Array) -> list[str]:
    return [
        locations.bound_text(lower, upper)
        if lower == lower
        else readable(value, plain=True)
        if value == value
        else UNDETERMINED
        for value, (lower, upper) in zip(estimates.tolist(), bounds.tolist(), strict=True)
    ]


def small_curves(
    readings: Readings,
    chosen: Sequence[int],
    log_x: bool | None,
    share_y: bool,
    log_y: bool = False,
) -> SmallCurves:
    curves, groups, location = readings.curves, readings.curves.groups, readings.location
    frame = Frame.around(curves.x, curves.y, ~groups.excluded, log_x, log_y)
    which = np.array(chosen, dtype=int)
    which = which[curves.fitted[which]]
    lines: dict[int, list[tuple[Array, Array]]]
    if curves.are_single:
        shape = (groups.problem or curves.example).mean.shape if len(which) else None
        is_rugged = bool(shape and (shape.phases or shape.centres))
        grid = frame.grids(curves.summary(curves.x, "min", "max")[which], 100 if is_rugged else 28)
        pairs = zip(which.tolist(), grid, curves.heights(which, grid), strict=True)
        lines = {at: [(x, y)] for at, x, y in pairs}
    else:
        lines = {at: curves.joined(at) for at in track(which.tolist(), "Drawing")}
    texts = readings.texts(location.name) if location else None
    panels = []
    for at in chosen:
        rows = groups.rows_of(at)
        if len(rows) > _MOST_POINTS:
            rows = rows[np.argsort(curves.x[rows])]
            rows = rows[np.linspace(0, len(rows) - 1, _MOST_POINTS).astype(int)]
        reading = ""
        if location and texts and curves.fitted[at]:
            reading = f"{location.name} {'= ' * (texts[at][0] not in '<>n')}{texts[at]}"
        panels.append(
            SmallCurve(
                groups.factor.levels[at],
                curves.outcomes.status[at],
                reading,
                np.tile(curves.x[rows], len(curves.y)),
                curves.y[:, rows].ravel(),
                np.where(groups.excluded[rows], EXCLUDED, curves.sides[:, rows]).ravel(),
                lines.get(at, []),
            )
        )
    return SmallCurves(
        panels, frame, share_y, curves.x_name or "", names_of(groups.bound.responses)
    )
