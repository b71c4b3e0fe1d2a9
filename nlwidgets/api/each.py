"""`nl.fit_each`: the same model fitted to every group on its own."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar, Unpack

import numpy as np

from nlwidgets.api.each_groups import Groups
from nlwidgets.api.each_outcomes import Outcome, Outcomes, fit_group
from nlwidgets.api.each_result import Fits
from nlwidgets.api.fitting import is_label, make_spec
from nlwidgets.api.options import Column, Data, FitOptions, ModelLike, lists_options
from nlwidgets.api.wide import with_one_y
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.data.wide import SERIES
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.naming import bind_names
from nlwidgets.engine.rows import excluded_by
from nlwidgets.errors import FitWarning, InputError, counted, listing
from nlwidgets.export.notebook import named_table
from nlwidgets.formula.lines import lines_of_kind, states_in
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import backticked, to_text
from nlwidgets.inference.flags.screens.batch_screen import DataSets, screen_batch
from nlwidgets.progress import track
from nlwidgets.spec import FitSpec

Job = TypeVar("Job")
Result = TypeVar("Result")

_GROUPS_PER_LOOK = 20
#: A fit that was made to find its flags is kept, unless there are more than this.
_MOST_KEPT = 5_000
#: If more groups than this have changed, a batch of all is quicker than a fit of each.
_MOST_REFITTED = 20


def _run(
    work: Callable[[Job], Result], jobs: Sequence[Job], executor: Executor | None
) -> Iterator[Result]:
    if executor is None:
        yield from map(work, track(jobs, "Fitting groups"))
        return
    futures = [executor.submit(work, job) for job in jobs]
    try:
        yield from (future.result() for future in track(futures, "Fitting groups"))
    finally:
        for future in futures:
            future.cancel()


def _look_closely(jobs: Sequence[tuple[FitSpec, Table, Array | None]], keep: bool) -> list[Outcome]:
    outcomes = []
    for job in jobs:
        try:
            outcomes.append(Outcome.of(fit_group(*job), keep))
        except InputError as error:
            outcomes.append(Outcome(status="failed", message=str(error)))
    return outcomes


def _fit_alone(groups: Groups, outcomes: Outcomes, which: Array, executor: Executor | None) -> None:
    size = 1 if groups.is_called or executor is None else _GROUPS_PER_LOOK
    looks = [which[first : first + size].tolist() for first in range(0, len(which), size)]
    jobs = [[(*groups.inputs(at), outcomes.optimum(at)) for at in look] for look in looks]
    work = partial(_look_closely, keep=executor is None and len(which) <= _MOST_KEPT)
    for look, results in zip(looks, _run(work, jobs, executor), strict=True):
        for at, outcome in zip(look, results, strict=True):
            outcomes.put(at, outcome)


def _fit_all(groups: Groups, executor: Executor | None) -> Outcomes:
    spec, problem = groups.spec, groups.problem
    outcomes = Outcomes(len(groups), problem.names if problem and groups.are_batched else ())
    left = np.ones(len(groups), dtype=bool)
    if problem is not None and groups.are_batched:
        used, batches = groups.n_used, list(groups.batches(left))
        intact = used == (groups.sizes if len(problem.rows) < len(groups.table) else used)
        jobs = [
            DataSets(one, problem.start[None], spec.search, spec.known_sd, problem.curve)
            for _, one in batches
        ]
        for (members, _), found in zip(batches, _run(screen_batch, jobs, executor), strict=True):
            outcomes.put_batch(members, found)
            outcomes.known[members] = ~found.disputed & np.isfinite(found.statistics["rss"])
            outcomes.known[members] &= spec.search | found.clear
            is_done = found.clear.copy()
            is_done[list(found.flags)] = True
            left[members] = ~(is_done & intact[members])
            outcomes.known[members] |= is_done & intact[members]
    _fit_alone(groups, outcomes, np.flatnonzero(left), executor)
    return outcomes


def fit_groups(
    spec: FitSpec,
    table: Table,
    columns: tuple[str, ...],
    executor: Executor | None = None,
    before: Fits | None = None,
) -> Fits:
    """As `fit_each`, with no warning. Fits from `before` may differ only in their excluded rows,
    and are kept for the groups in which they do not."""
    excluded = np.flatnonzero(excluded_by(spec, table.index)).tolist()
    spec = _with_one_origin(replace(spec, exclude=(), exclude_rows=excluded), table)
    groups = Groups(spec, table, columns)
    if before is not None and before.groups.are_batched == groups.are_batched:
        changed = np.unique(groups.factor.codes[groups.excluded != before.groups.excluded])
        if len(changed := changed[changed >= 0]) <= _MOST_REFITTED or not groups.are_batched:
            outcomes = before.outcomes.without(changed)
            _fit_alone(groups, outcomes, changed, executor)
            return Fits(groups, outcomes)
    return Fits(groups, _fit_all(groups, executor))


def doubts_of(fits: Fits) -> list[str]:
    """Readings of the formula and of the data that the user may not have meant."""
    groups, table = fits.groups, fits.groups.table
    whole = groups.problem.doubts if groups.problem else ()
    labels = (doubt for name in groups.columns for doubt in table.factor(name).doubts)
    empty = table.stacking.empty_series if table.stacking and SERIES in groups.columns else []
    lost = [f"There are no values for {listing(empty)}, and so no curve."] if empty else []
    return list(dict.fromkeys([*whole, *fits.outcomes.doubts, *labels, *lost]))


def _with_one_origin(spec: FitSpec, table: Table) -> FitSpec:
    """With no line for an initial value, each group's would hold at its own first x."""
    right = parse_formula(spec.formula)[1]
    if not states_in(right) or lines_of_kind(right, "initial"):
        return spec
    system = bind_names(spec, table, to_fit=False).curve.system
    assert system is not None
    origin, apart = to_text(system.equations.origin), "\n" if "#" in spec.formula else "; "
    lines = (f"{state}({origin}) = {state}_0" for state in states_in(right))
    return replace(spec, formula=apart.join([spec.formula.strip().rstrip(";"), *lines]))


def _check_can_be_sent(spec: FitSpec) -> None:
    for model in spec.models:
        try:
            pickle.dumps(model)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                "Another process can be sent only a function that is defined with `def`, outside "
                "any other function: not a lambda. Define it so, or use a `ThreadPoolExecutor`."
            ) from error


def columns_of_each(each: Column | Sequence[Column], table: Table) -> tuple[str, ...]:
    if isinstance(each, list | tuple) and not is_label(each, table):
        each = "*".join(backticked(table.name_of(name)) for name in each)
    return parse_crossing(each if isinstance(each, str) else table.name_of(each), table)


@lists_options(FitOptions)
def fit_each(
    formula: ModelLike,
    data: Data,
    each: Column | Sequence[Column],
    *,
    executor: Executor | None = None,
    **options: Unpack[FitOptions],
) -> Fits:
    """Fit the `formula` to each group of the `data` on its own, as `nl.fit` would.

    `each` is a column, or several as a list or as `"crop*block"`. The result maps each group to
    its `Fit`, and has `.tidy()`, `.derive()`, `.glance()` and `.plot()` for all of them. A group
    that cannot be fitted has the status `failed`, and never stops the rest. Batches of groups go
    to the `executor` if there is one.
    """
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(
            "`executor` takes a pool such as `concurrent.futures.ProcessPoolExecutor(2)`, not "
            f"{executor!r:.40}."
        )
    table, given = with_one_y(formula, named_table(data).snapshot(), options)
    columns, spec = columns_of_each(each, table), make_spec(formula, table, given)
    if isinstance(executor, ProcessPoolExecutor):
        _check_can_be_sent(spec)
    fits = fit_groups(spec, table, columns, executor)
    groups, status = fits.groups, fits.outcomes.status
    fits.curves.require_any()
    notes = doubts_of(fits)
    if (doubtful := np.flatnonzero(status != "ok")).size:
        notes.append(
            f"{len(doubtful):,} of {counted(len(status), 'group')} failed or carry a flag: "
            f"{listing(groups.factor.levels[at] for at in doubtful)}. See `.glance()` for why."
        )
    if unlabelled := int(np.sum(groups.factor.codes < 0)):
        notes.append(f"{counted(unlabelled, 'row')} with no {listing(columns)} went unused.")
    if notes:
        warnings.warn("\n".join(notes), FitWarning, stacklevel=2)
    return fits
