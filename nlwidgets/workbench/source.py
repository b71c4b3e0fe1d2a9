"""The user's table, and what a state needs from it. Each answer is computed once."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.api.each_groups import Groups
from nlwidgets.api.fitting import guess
from nlwidgets.data.table import Table
from nlwidgets.data.wide import Columns, stacked
from nlwidgets.engine.lsq.levenberg_marquardt import path_from
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.library.systems import least
from nlwidgets.progress import Cancelled, is_watched, within
from nlwidgets.spec import FitSpec
from nlwidgets.workbench.curves import Curves, build_curves
from nlwidgets.workbench.formulas import curve_of, other_responses
from nlwidgets.workbench.jobs import Jobs, Memory, Stopped
from nlwidgets.workbench.points import Points, read_points
from nlwidgets.workbench.specs import held_values, spec_of
from nlwidgets.workbench.state import Candidate, Errors, State

#: The longest that the page waits for a guess.
_QUICK_SECONDS = 0.6
#: A formula with more parameters may need longer than that.
_MOST_QUICK = 20
#: A guess for more groups is always left to the background.
MOST_QUICK_GROUPS = 60


def _curve_only(candidate: Candidate) -> Candidate:
    """Without the settings that do not change what the curve is drawn through."""
    errors = candidate.errors
    scale = Errors(errors.family, errors.trials, errors.trial_count)
    errors = scale if errors.family == "binomial" else Errors()
    return replace(candidate.settings, errors=errors, search=True)


def _rough_start(curves: Curves, candidate: Candidate) -> dict[str, float]:
    """Values at which there is a curve, though it may be far from the data."""
    likely = curves.function.likely_values()
    rough = {name: likely.get(name, 1.0) for name in curves.layout.parameters}
    return curves.expanded(rough) | curves.expanded(candidate.start)


class Source:
    def __init__(self, data: Any, variable: str | None = None) -> None:
        """`variable` is the name in the notebook by which exported cells may refer to the data."""
        self.table = Table(data, variable=variable).snapshot()
        self._memory = Memory(64)
        # Each of these is as large as the data.
        self._points = Memory(4)
        self._digests: dict[str, str] = {}
        #: The user's own models and functions, by which a saved state's names are understood.
        self.given: list[Any] = []
        #: Where the root leaves slow work. With none, it is done at once.
        self.jobs: Jobs | None = None
        self._slow_models: set[Hashable] = set()
        #: The table as the user gave it, and the y columns that are stacked to make this one.
        self.root = self
        self.y_columns: Columns = ()
        self._y = ""
        self._stacked = Memory(8)
        #: For one group of a plate: the source of all the groups, and these rows' positions there.
        self.whole, self.rows = self, np.arange(0)
        self._groups = Memory(64)

    def _derived(self, table: Table, columns: Columns, y: str) -> "Source":
        made, root = Source(table), self.root
        made.root, made.y_columns, made._y, made.given = root, columns, y, root.given
        return made

    def stacked(self, columns: Columns, y: str) -> "Source":
        """The user's table, with these columns as the one column `y`."""
        root = self.root

        def make() -> Source:
            return root._derived(stacked(root.table, columns, y), columns, y)

        return root._stacked.recall((columns, y), make) if columns else root

    def stacked_for(self, state: State) -> "Source":
        """The source whose rows a state speaks of."""
        is_so = self.y_columns == state.y_columns and self._y in ("", state.y)
        whole = self.whole if is_so else self.stacked(state.y_columns, state.y)
        return whole.of_group(state.each, state.opened.group) if state.opened else whole

    def groups(self, each: tuple[str, ...]) -> Groups:
        """Only to tell the groups' labels and rows: it has no model."""
        return self._groups.recall(each, lambda: Groups(FitSpec(""), self.table, each))

    def of_group(self, each: tuple[str, ...], group: str) -> "Source":
        def make() -> Source:
            groups = self.groups(each)
            if group not in (labels := groups.factor.levels):
                raise InputError(f"There is no group `{group}`.{did_you_mean(group, labels)}")
            rows = groups.rows_of(labels.index(group))
            made = self._derived(self.table.take(rows), self.y_columns, self._y)
            made.whole, made.rows = self, rows
            made.number_names, made.group_names = self.number_names, self.group_names
            return made

        return self._groups.recall((each, group), make)

    @cached_property
    def number_names(self) -> tuple[str, ...]:
        return self.table.number_names

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        """Labels first, then numbers that recur."""
        return tuple(sorted(self.table.group_names, key=lambda name: name in self.number_names))

    def digest(self, column: str) -> str:
        """Changes if a value of the column, or the order of the rows, does."""
        if column not in self._digests:
            values = self.table.column(column)
            if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
                hashed = np.ascontiguousarray(values, dtype="<f8")
            else:
                hashed = pd.util.hash_array(values.astype(str).to_numpy(object, na_value=""))
            self._digests[column] = blake2b(hashed.data, digest_size=8).hexdigest()
        return self._digests[column]

    def points(self, state: State, candidate: Candidate | None = None) -> Points:
        candidate = _curve_only(candidate or state.draft)
        predictors, groups = curve_of(candidate, state.x).variables, candidate.groups
        asked = predictors, groups, candidate.errors, other_responses(candidate)
        return self._points.recall(
            (state.rows_key, *asked), lambda: read_points(self.table, state, *asked)
        )

    def first_x(self, x: str, origin: str | None) -> float:
        """Where a system's initial values hold, unless its lines say."""
        with suppress(InputError):
            return least(self.whole.table.numbers(x, origin).values)
        return 0.0

    def curves(self, state: State, candidate: Candidate | None = None) -> Curves:
        candidate = candidate or state.draft
        # A function may give no curve at all until it is given a start.
        start = candidate.start if candidate.own_models else {}
        candidate = _curve_only(candidate)

        def build() -> Curves:
            curve, points = curve_of(candidate, state.x), self.points(state, candidate)
            for name, value in held_values(candidate, curve).items():
                if value is None:
                    meaning = f" ({curve.meanings[name]})" if curve.meanings.get(name) else ""
                    raise InputError(
                        f"`{name}`{meaning} is a constant of your experiment. Type its value, or "
                        "untick “fix” to estimate it."
                    )
            if not len(points.firsts):
                raise InputError(f"No row is left with both `{state.x}` and `{state.y}`.")
            spec = spec_of(state, replace(candidate, start=start), self.table)
            return build_curves(spec, curve, points, self.table, state.x)

        return self._memory.recall(("curves", state.key(candidate), bool(start)), build)

    @np.errstate(all="ignore")
    def spec(self, state: State, candidate: Candidate) -> FitSpec:
        """A user's start is the whole curve that the handles show, for the groups that remain."""
        if state.each:  # Every group gets the same options, so nothing is guessed from one.
            return spec_of(state, candidate, self.table)
        curves = self.curves(state, candidate)
        known = {*curves.names, *curves.layout.parameters}
        start = {name: value for name, value in candidate.start.items() if name in known}
        if not candidate.search:
            start = self.start(state, candidate, wait=True)
        elif start:
            start = curves.rounded(
                self.start(state, candidate, wait=True), self.points(state, candidate)
            )
        return spec_of(state, replace(candidate, start=start), self.table)

    def few_rows(self, state: State, candidate: Candidate) -> tuple[FitSpec, Table]:
        """The candidate on few enough rows to answer at once."""
        points = self.points(state, candidate)
        if not points.is_sampled or curve_of(candidate, state.x).externals:
            return spec_of(state, candidate, self.table), self.table
        sample = np.unique(points.positions[points.spanning])
        return spec_of(replace(state, excluded=()), candidate, self.table), self.table.take(sample)

    def check(self, state: State, candidate: Candidate) -> None:
        """Raise whatever would stop the candidate from being fitted."""

        def attempt() -> None:
            curves, plain = self.curves(state, candidate), candidate.settings
            if curves.curve.externals:  # From a whole start it is not first surveyed.
                plain = replace(plain, search=False, start=_rough_start(curves, candidate))
            if not self.points(state, candidate).is_sampled:
                build_problem(*self.few_rows(state, plain))

        self._memory.recall(("check", state.key(candidate.settings)), attempt)

    @np.errstate(all="ignore")
    def start(
        self, state: State, candidate: Candidate | None = None, wait: bool = False
    ) -> dict[str, float]:
        """Every coefficient: the user's values, and a guess for the rest.

        Unless the caller will `wait`, a slow guess is left to the background, and is rough so far.
        """
        candidate = candidate or state.draft
        curves = self.curves(state, candidate)
        given = curves.expanded(candidate.start)
        if len(given) == len(curves.names):
            return given
        plain = replace(_curve_only(candidate), start=given)
        key: Hashable = "guess", state.key(plain)

        def guessed() -> dict[str, float]:
            return self._memory.recall(key, lambda: self._guess(state, plain, curves))

        if wait or (jobs := self.root.jobs) is None or key in self._memory or is_watched():
            return guessed()
        is_crowded = curves.n_groups > MOST_QUICK_GROUPS and not jobs.is_paused
        may_be_slow = curves.curve.externals or len(curves.layout.parameters) > _MOST_QUICK
        if not (may_be_slow or is_crowded):
            return guessed()
        model = candidate.model, candidate.own_models
        if not is_crowded and model not in self._slow_models:
            with suppress(Cancelled):
                return within(_QUICK_SECONDS, guessed)
            self._slow_models.add(model)
        with suppress(Stopped):
            if ready := jobs.later((self, key), guessed, "Guessing a start"):
                return ready
        if may_be_slow:
            return _rough_start(curves, plain)
        return self._memory.recall(("pooled", key), lambda: self._pooled_start(state, plain))

    def _pooled_start(self, state: State, candidate: Candidate) -> dict[str, float]:
        """One curve through all the groups, which stands in until each has its own."""
        curves = self.curves(state, candidate)
        pooled = replace(
            candidate.settings,
            groups=(),
            sharing={},
            fixed={name: at for name, at in candidate.fixed.items() if name == bare(name)},
            bounds={name: ends for name, ends in candidate.bounds.items() if name == bare(name)},
        )
        with suppress(InputError):
            return curves.inside(curves.expanded(self.start(state, pooled)) | dict(candidate.start))
        return _rough_start(curves, candidate)

    def _guess(self, state: State, candidate: Candidate, curves: Curves) -> dict[str, float]:
        if len((points := self.points(state, candidate)).unlimited):
            # Until the user gives the limit, the least value is near enough for a dashed curve.
            state = replace(state, detection_limit=repr(float(points.y.min())))
        held = replace(candidate, fixed={**candidate.fixed, **candidate.start}, start={})
        given = {name: value for name, value in held.fixed.items() if value is not None}
        around = curves.inside(given | guess(*self.few_rows(state, held)))
        if not candidate.start:
            return around
        # The best curve around a peak's given position can be one broad hump over every peak.
        moved = self.start(state, candidate.settings, wait=True) | dict(candidate.start)
        problem = build_problem(*self.few_rows(state, candidate.settings))

        def drift(start: dict[str, float]) -> float:
            """How far the solver takes the user's values from where they were put."""
            path, values = path_from(problem.objective, np.array([start[n] for n in problem.names]))
            # A hump so broad that it is level has no position to move.
            if not len(path) or np.isclose(values[-1], problem.objective.flat_value[0], 1e-6, 0):
                return np.inf
            end = dict(zip(problem.names, path[-1], strict=True))
            return sum(abs(end[n] - at) / (abs(at) or 1) for n, at in candidate.start.items())

        return moved if drift(moved) < drift(around) / 2 else around
