"""`nl.fit_each`: the same model fitted to every group on its own."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from typing import TypeVar, Unpack

import numpy as np

from nlwidgets.api.each_result import STATISTICS, Fits, Groups, Outcome, Outcomes, fit_group
from nlwidgets.api.fitting import is_label, make_spec
from nlwidgets.api.options import Column, Data, FitOptions, ModelLike, lists_options
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.naming import bind_names
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import split
from nlwidgets.engine.rows import RowsError, excluded_by
from nlwidgets.errors import FitWarning, InputError, counted, listing
from nlwidgets.export.notebook import named_table
from nlwidgets.formula.lines import lines_of_kind, states_in
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import backticked, to_text
from nlwidgets.inference.flags.batch_screen import DataSets, screen_batch
from nlwidgets.library.function_model import FunctionModel
from nlwidgets.progress import track
from nlwidgets.spec import FitSpec

Job = TypeVar("Job")
Result = TypeVar("Result")

#: Batches are cut the same way for every executor, so that results cannot depend on it.
_ROWS_PER_BATCH = 100_000
_GROUPS_PER_LOOK = 20
_LONGEST_BATCHED = 2_000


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


def _whole_problem(spec: FitSpec, groups: Groups) -> Problem | None:
    """The problem on all rows but those of the groups that hold a value it must refuse."""
    excluded = np.array(spec.exclude_rows, dtype=int)
    while True:
        try:
            return build_problem(
                replace(spec, exclude_rows=excluded.tolist()), groups.table, each=True
            )
        except RowsError as error:
            codes = groups.factor.codes
            excluded = np.union1d(excluded, np.flatnonzero(np.isin(codes, codes[error.positions])))
            if len(excluded) == len(codes):
                return None


def _lots(sizes: Array, fewest: int) -> Iterator[Array]:
    """Groups of like size go together, so that little is spent on padding."""
    fits = (sizes >= fewest) & (sizes <= _LONGEST_BATCHED)
    classes = np.where(fits, np.ceil(np.log2(np.maximum(sizes, 1))), -1)
    for size_class in np.unique(classes[fits]):
        alike = np.flatnonzero(classes == size_class)
        yield from np.array_split(alike, -(-sizes[alike].sum() // _ROWS_PER_BATCH))


def _batches(problem: Problem, codes: Array, sizes: Array) -> Iterator[tuple[Array, DataSets]]:
    """`codes` has the group of each of the problem's rows, and `sizes` counts them."""
    spec, order, first = problem.spec, None, np.cumsum(sizes) - sizes + len(codes) - sizes.sum()
    for members in _lots(sizes, problem.mean.size + 1):
        objective, sets, own = problem.objective, codes, sizes[members]
        if len(members) < len(sizes) or own.sum() < len(codes):
            order = np.argsort(codes, kind="stable") if order is None else order
            sets = np.repeat(np.arange(len(members)), own)
            shifts = first[members] - (np.cumsum(own) - own)
            objective = objective.take_rows(order[np.arange(len(sets)) + shifts[sets]])
        yield (
            members,
            DataSets(split(objective, sets), problem.start[None], spec.search, spec.known_sd),
        )


def _look_closely(jobs: Sequence[tuple[FitSpec, Table, Array | None]]) -> list[Outcome]:
    outcomes = []
    for job in jobs:
        try:
            outcomes.append(Outcome.of(fit_group(*job)))
        except InputError as error:
            outcomes.append(Outcome(status="failed", message=str(error)))
    return outcomes


def _is_plain(spec: FitSpec) -> bool:
    simple = spec == spec.without_structure and not spec.keep_start
    return simple and spec.family == "normal" and spec.loss == "squares"


def _fit_all(groups: Groups, executor: Executor | None) -> Outcomes:
    spec, count = groups.spec, len(groups.factor.levels)
    # What is wrong for every group, such as a misspelt name, is raised here and not per group.
    # A function that is called must be given one group's rows, and gains little from a batch.
    is_called = any(isinstance(model, FunctionModel) for model in spec.models)
    problem = None if is_called else _whole_problem(spec.without_structure, groups)
    batched = problem is not None and _is_plain(spec) and not problem.responses.are_several
    outcomes = Outcomes(count, problem.names if problem and batched else ())
    left = np.ones(count, dtype=bool)
    if problem is not None and batched:
        codes = groups.factor.codes[problem.rows.positions]
        used = np.bincount(codes + 1, minlength=count + 1)[1:]
        batches = list(_batches(problem, codes, used))
        intact = used == (groups.sizes if len(codes) < len(groups.table) else used)
        results = _run(screen_batch, [batch for _, batch in batches], executor)
        for (members, _), found in zip(batches, results, strict=True):
            outcomes.put_batch(
                members, found.theta, found.se, [found.statistics[s] for s in STATISTICS]
            )
            outcomes.known[members] = ~found.disputed & np.isfinite(found.statistics["rss"])
            outcomes.known[members] &= spec.search | found.clear
            left[members] = ~(found.clear & intact[members])
    looks = (
        np.array_split(
            np.flatnonzero(left), -(-left.sum() // (1 if is_called else _GROUPS_PER_LOOK))
        )
        if left.any()
        else []
    )
    jobs = [[(*groups.inputs(at), outcomes.optimum(at)) for at in look] for look in looks]
    for look, results_of_look in zip(looks, _run(_look_closely, jobs, executor), strict=True):
        for at, outcome in zip(look, results_of_look, strict=True):
            outcomes.put(at, outcome)
    return outcomes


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
    its `Fit`, and has `.params`, `.se` and `.glance()` with a row per group. A group that cannot
    be fitted has the status `failed`, and never stops the rest. Batches of groups go to the
    `executor` if there is one.
    """
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(
            "`executor` takes a pool such as `concurrent.futures.ProcessPoolExecutor(2)`, not "
            f"{executor!r:.40}."
        )
    table = named_table(data).snapshot()
    if isinstance(each, list | tuple) and not is_label(each, table):
        each = "*".join(backticked(table.name_of(name)) for name in each)
    columns = parse_crossing(each if isinstance(each, str) else table.name_of(each), table)
    spec = make_spec(formula, table, options)
    if isinstance(executor, ProcessPoolExecutor):
        _check_can_be_sent(spec)
    excluded = np.flatnonzero(excluded_by(spec, table.index)).tolist()
    spec = _with_one_origin(replace(spec, exclude=(), exclude_rows=excluded), table)
    groups = Groups(spec, table, columns)
    fits = Fits(groups, _fit_all(groups, executor))
    status = fits.outcomes.status
    if (status == "failed").all():
        raise InputError(f"No group could be fitted. The first: {fits.outcomes.message[0]}")
    notes = [doubt for name in columns for doubt in table.factor(name).doubts]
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
