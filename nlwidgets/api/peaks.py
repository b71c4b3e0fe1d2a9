"""`nl.fit_peaks`: a sum of peaks on a baseline, with no start and no count needed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from nlwidgets.api.fitting import make_spec, warn_about
from nlwidgets.api.options import (
    Column,
    Data,
    ModelLike,
    Responses,
    SharedOptions,
    Value,
    lists_options,
)
from nlwidgets.api.result import Fit
from nlwidgets.api.wide import with_one_y
from nlwidgets.arrays import dimensions
from nlwidgets.data.table import Table
from nlwidgets.digits import readable
from nlwidgets.engine.estimators.pipeline import solve
from nlwidgets.engine.estimators.rival_optima import final_weights
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.naming import bare, bind_names
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import ungrouped
from nlwidgets.engine.starts.methods.counting import PeakCounter, Peaks
from nlwidgets.errors import InputError, checked_choice, checked_switch, counted
from nlwidgets.export.notebook import named_table
from nlwidgets.formula.lines import claimed_names, joined, parted
from nlwidgets.formula.parse import parse_curve
from nlwidgets.formula.text import backticked, quote, to_text
from nlwidgets.formula.tree import Node, leaf_names, substitute
from nlwidgets.inference.flags.collection import is_sound
from nlwidgets.inference.prediction.peaks import NO_PEAKS
from nlwidgets.library.peak_sums import BASELINES, as_sum, offsets_removed, width_ties
from nlwidgets.library.peaks import SHAPES, Shape
from nlwidgets.library.registry import models as library
from nlwidgets.spec import Binomial, FitSpec, Random
from nlwidgets.thresholds import STACKED_PEAKS

MOST_PEAKS = 80
_DIRECTIONS = {None: (1, -1), "up": (1,), "down": (-1,)}
_UNEVEN = (
    "The scatter changes with the height of the curve. The peaks were counted with that in mind, "
    "but their standard errors take it to be even. Choose the Poisson family for counts, or else a "
    "power variance."
)


class PeakOptions(SharedOptions, total=False):
    bounds: Mapping[str, tuple[Value | None, Value | None]] | None
    family: str | Binomial
    quasi: bool
    loss: str
    random: Random | None
    models: ModelLike | Iterable[ModelLike] | None
    name: str | None


def _formula(y: str, x: str, shape: Shape, count: int, baseline: str | None) -> str:
    """With no peak and no baseline there would be nothing to estimate, so a level is."""
    text = BASELINES.get(baseline or "constant", baseline or "")
    parsed = parse_curve(f"{text}(x)" if text in library else text)
    models = [shape.model, *filter(None, map(library.get, leaf_names(parsed, "call")))]
    column = backticked(x) if any(x in model.names for model in models) else quote(x)
    named = {Node("name", value="x"): Node("name", value=column)}
    parsed = parsed if "x" in claimed_names(parsed) else substitute(parsed, named)
    rest, lines = parted(parsed)
    if not count:
        # The x stays in it, so that the same rows are used and it can be drawn.
        has_x = column in leaf_names(parsed, "name") or x in parsed.variables
        flat = "" if has_x else f" + 0*{column}"
        return "; ".join([f"{quote(y)} ~ {to_text(rest)}{flat}", *map(to_text, lines)])
    peaks = " + ".join([f"{shape.name}({column})"] * count)
    if baseline is None:
        return f"{quote(y)} ~ {peaks}"
    return f"{quote(y)} ~ {peaks} + {to_text(joined(rest, lines))}"


class _Finder:
    """The fits of one table with any number of peaks. `spec` has the user's options."""

    def __init__(
        self, spec: FitSpec, table: Table, x: str, y: str, shape: Shape, baseline: str | None
    ) -> None:
        self.spec, self.table, self.shape = spec, table, shape
        self.x, self._y, self._baseline = x, y, baseline
        self._plain = cache(self._plain_problem)

    def _written(self, count: int, same_width: bool = False) -> tuple[str, list[dict[str, str]]]:
        """The formula, and each peak's names in it."""
        text = _formula(self._y, self.x, self.shape, count, self._baseline)
        if not count:
            return f"{text}  {NO_PEAKS}", []
        bare_spec = FitSpec(text, models=self.spec.models)
        curve = bind_names(bare_spec, self.table, to_fit=False).curve
        peaks = as_sum(curve, self.x).peaks[:count]
        ties = width_ties(peaks).items() if same_width else ()
        lines = [*offsets_removed(curve.parts[:count]), *(f"{a} = {b}" for a, b in ties)]
        return "; ".join([text, *lines]), [dict(peak.names) for peak in peaks]

    def _spec_for(self, text: str, spared: Sequence[str] = ()) -> FitSpec:
        """With those of the user's settings that name its parameters, other than the `spared`."""
        curve = bind_names(FitSpec(text, models=self.spec.models), self.table, False).curve
        known = set(curve.parameters).difference(spared)

        def own(settings: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in settings.items() if name in known}

        spec = self.spec
        return replace(spec, formula=text, start={}, fixed=own(spec.fixed), bounds=own(spec.bounds))

    def _plain_problem(self, count: int) -> Problem:
        text, names = self._written(count)
        spec = self._spec_for(text, [name for own in names for name in own.values()])
        return build_problem(replace(spec, by=None, random=None), self.table, each=count > 1)

    def _objective(self, count: int, like: Objective) -> Objective:
        return replace(like, mean=self._plain(count).mean)

    @property
    def is_normal(self) -> bool:
        return self._plain(1).objective.is_squares

    def counter(self, weighted: Objective | None = None) -> PeakCounter:
        """Under the weights of a fit, or else the user's."""
        problem = self._plain(1)
        like = weighted or problem.objective
        like = like if not problem.unit_factors else ungrouped(like, problem.parameter_limits)
        # The count needs least squares, so it leaves limits out. The final fit has them.
        like = replace(like, mean=problem.mean, row_misfit=None)
        like = like if problem.measured.all() else like.take_rows(np.flatnonzero(problem.measured))
        x = like.variables[self.x][0]
        if self.shape.name == "log_gaussian" and x.min() < 0:
            raise InputError(f"A `log_gaussian` has no value where `{self.x}` is negative.")
        if like.correlation is None:
            like = like.take_rows(np.argsort(x, kind="stable"))
        if self.spec.has_groups:
            like = _averaged(like, self.x)
        # The variable that the peaks lie along leads.
        like = replace(like, variables={self.x: like.variables[self.x], **like.variables})
        return PeakCounter(
            lambda count: self._objective(count, like), len(self.shape.names), MOST_PEAKS
        )

    def _start(self, peaks: Peaks, same_width: bool) -> tuple[str, dict[str, float]]:
        text, names = self._written(len(peaks), same_width)
        rows = peaks.rows[np.argsort(peaks.rows[:, self.shape.names.index("x0")])]
        for at, own in enumerate(self.shape.names):
            if same_width and own in self.shape.widths and len(rows):
                rows[:, at] = np.median(rows[:, at])
        start = {
            peak[own]: value
            for peak, row in zip(names, rows.tolist(), strict=True)
            for own, value in zip(self.shape.names, row, strict=True)
        }
        if names:
            rest = self._plain(len(peaks)).mean.names[rows.size :]
            start |= dict(zip(rest, peaks.rest.tolist(), strict=True))
        return text, start

    def plain_solution(self, peaks: Peaks) -> Solution:
        """With the error model, and no groups."""
        text, start = self._start(peaks, False)
        spec = replace(self._spec_for(text), by=None, random=None, search=not len(peaks))
        start = {name: value for name, value in start.items() if name not in spec.fixed}
        return solve(build_problem(replace(spec, start=start), self.table), is_sound)

    def solution(self, peaks: Peaks, same_width: bool, doubts: Sequence[str]) -> Solution:
        text, start = self._start(peaks, same_width)
        spec = replace(self.spec, formula=text, keep_start=not self.spec.by)
        if not len(peaks):
            spec = self._spec_for(text)
        known = bind_names(spec, self.table, to_fit=False).curve.parameters
        held = {bare(name) for name in spec.fixed}
        start = {name: value for name, value in start.items() if name in known and name not in held}
        if np.any(np.abs(peaks.rows[:, 0]) <= 1e-12 * np.abs(peaks.rows[:, 0]).max(initial=0)):
            # A peak that was asked for and is not there must not turn into a dip.
            side = (0.0, None) if peaks.sign > 0 else (None, 0.0)
            heights = [own[self.shape.height] for own in self._written(len(peaks))[1]]
            spec = replace(spec, bounds={**dict.fromkeys(heights, side), **spec.bounds})
        problem = build_problem(replace(spec, start=start), self.table)
        problem = replace(problem, doubts=(*problem.doubts, *doubts))
        if not len(peaks) or spec.by or self.spec.fixed or self.spec.bounds:
            return replace(solve(problem, is_sound), overruled=None)
        # The search has been made. It stays in the spec for `update` and for exported cells.
        found = solve(replace(problem, spec=replace(problem.spec, search=False)), is_sound)
        return replace(found, problem=replace(found.problem, spec=problem.spec))


def _as_weights(solution: Solution) -> Objective:
    """Its errors as the weights of least squares, with what an error in x passes on to y."""
    if solution.problem.spec.sd_x is None:
        return final_weights(solution)
    sd = solution.relative_sd(solution.fitted, solution.weights)
    return replace(solution.objective, root_weights=1 / sd[None])


def _averaged(objective: Objective, x: str) -> Objective:
    """Groups that were measured at the same x are averaged, lest their differences hide peaks."""
    places, which = np.unique(objective.variables[x][0], return_inverse=True)
    if len(objective.variables) > 1 or 1.5 * len(places) > objective.rows:
        return objective
    roots = np.ones(objective.rows) if objective.root_weights is None else objective.root_weights[0]
    total, sums = (np.bincount(which, roots**2 * one) for one in (1.0, objective.y[0]))
    y, roots = (sums / total)[None], np.sqrt(total)[None]
    return replace(
        objective, y=y, variables={x: places[None]}, root_weights=roots, correlation=None
    )


def _outside(table: Table, x: str, between: Any, origin: Any) -> list[int]:
    column = table.numbers(x, origin)
    if dimensions(between) == 1 and len(between) == 2:
        ends = [
            Table({x: [end]}).numbers(x, column.origin).values[0]
            for end in between
            if end is not None
        ]
        low = -np.inf if between[0] is None else ends[0]
        high = np.inf if between[1] is None else ends[-1]
        if low < high:
            return np.flatnonzero((column.values < low) | (column.values > high)).tolist()
    raise InputError(f"`between` must be a low and a high value of `{x}`.")


def _check(shape: Any, baseline: Any, n: Any, options: Mapping[str, Any]) -> None:
    checked_choice("shape", shape, list(SHAPES))
    if not isinstance(baseline, str | None) or (baseline is not None and "~" in baseline):
        raise InputError(
            '`baseline` is None, "constant", "linear", "quadratic", or a right-hand side in x such '
            'as "a*exp(-k*x)".'
        )
    if (
        baseline
        and baseline.strip().isidentifier()
        and len(baseline) > 3
        and baseline not in library
    ):
        checked_choice("baseline", baseline, list(BASELINES), ", None, or a formula in x")
    is_count = isinstance(n, Integral) and not isinstance(n, bool) and 0 <= int(n) <= MOST_PEAKS
    if n is not None and not is_count:
        raise InputError(
            f"`n` is a number of peaks from 0 to {MOST_PEAKS}, or None to have it chosen, "
            f"not {n!r:.40}."
        )
    for name in ("start", "search", "keep_start"):
        if name in options and options[name] is not True:
            raise InputError(
                f"`fit_peaks` finds its own starts, so it takes no `{name}`. To give yours, pass "
                "its formula to `nl.fit`."
            )


def _stacked(peaks: Peaks, shape: Shape, x: str) -> list[str]:
    center, _, fwhm, _ = shape.measured(dict(zip(shape.names, peaks.rows.T, strict=True)))[0]
    is_near = np.abs(center - center[:, None]) < STACKED_PEAKS * np.minimum(fwhm, fwhm[:, None])
    if not (stacked := center[is_near.sum(axis=1) > 1]).size:
        return []
    return [
        f"Several peaks lie on top of each other, as at `{x}` = {readable(stacked.min())}. They "
        f"may be one peak whose shape is not `{shape.name}`. Try another shape."
    ]


def find_peaks(
    spec: FitSpec,
    table: Table,
    x: str,
    y: str,
    shape: str,
    baseline: str | None,
    n: int | None = None,
    direction: str | None = None,
    same_width: bool = False,
) -> Solution:
    """`spec` has the options. Its formula is not used."""
    finder, signs = _Finder(spec, table, x, y, SHAPES[shape], baseline), _DIRECTIONS[direction]
    counter, doubts = finder.counter(), []
    if n is not None and n * len(finder.shape.names) >= (rows := counter.rows):
        raise InputError(
            f"{counted(rows, 'row')} are too few for {counted(n, 'peak')} of that shape."
        )
    with np.errstate(all="ignore"):
        is_estimated = bool(
            spec.variance or spec.correlation or spec.sd_x or spec.loss != "squares"
        )
        is_plain = not is_estimated and finder.is_normal
        peaks = counter.chosen(signs, is_plain) if n is None else counter.best_of(n, signs)
        doubts += [_UNEVEN] * peaks.is_reweighted
        # Where the scatter is estimated too, what counts as a peak depends on it.
        for _ in range(4 * is_estimated):
            known = counter.without_spikes(peaks)
            counter = finder.counter(_as_weights(finder.plain_solution(known)))
            peaks = counter.chosen(signs) if n is None else counter.best_of(n, signs)
            if len(peaks) == len(known) or n is not None:
                break
        if n is None and (spikes := counter.spikes(peaks)).any():
            places = np.sort(peaks.rows[spikes, finder.shape.names.index("x0")])
            doubts.append(
                f"What rises at `{x}` = {', '.join(map(readable, places[:8]))} is only one or two "
                "points wide, and is not counted as a peak. If it is an outlier, exclude it."
            )
            peaks = counter.without_spikes(peaks)
        if len(peaks) == counter.most and n is None and counter.most > 1:
            doubts.append(
                f"The search stopped at {counted(counter.most, 'peak')}, the most that it tries "
                "with these rows. There may be more, or the shape or the baseline may be wrong."
            )
        doubts += _stacked(peaks, finder.shape, x) if n is None and len(peaks) > 1 else []
    return finder.solution(peaks, same_width, doubts)


@lists_options(PeakOptions)
def fit_peaks(
    data: Data,
    x: Column,
    y: Responses,
    *,
    shape: str = "gaussian",
    baseline: str | None = "linear",
    n: int | None = None,
    direction: str | None = None,
    same_width: bool = False,
    between: Sequence[Value | None] | None = None,
    **options: Unpack[PeakOptions],
) -> Fit:
    """Find the peaks of `y` along `x` in the table `data`, and fit their sum. See `Fit.peaks`.

    `shape` is a peak of the library, such as "gaussian", "lorentzian" or "voigt". `baseline` is
    None, "constant", "linear", "quadratic", or a formula in x. `n` is the number of peaks; None
    chooses it by BIC, and may choose none. All point one way, which `direction` ("up" or "down")
    can settle. `same_width` ties their widths. `between=(low, high)` fits only that range of x.
    """
    _check(shape, baseline, n, options)
    if direction is not None:
        checked_choice("direction", direction, ["up", "down"])
    table, given = with_one_y(None, named_table(data), {**options, "x": x, "y": y})
    x, y = table.name_of(given.pop("x")), table.name_of(given.pop("y"))
    spec = make_spec(_formula(y, x, SHAPES[shape], 1, baseline), table, given)
    if between is not None:
        outside = _outside(table, x, between, spec.origin)
        spec = replace(spec, exclude_rows=tuple(dict.fromkeys([*spec.exclude_rows, *outside])))
    tied = checked_switch("same_width", same_width)
    return warn_about(
        Fit(find_peaks(spec, table.snapshot(), x, y, shape, baseline, n, direction, tied))
    )
