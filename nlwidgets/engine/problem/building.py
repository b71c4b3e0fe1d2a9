"""Checking a spec against a table, and binding the two into a `Problem`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.error_models.interface import ErrorModel
from nlwidgets.engine.lsq.bounds import Range
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.observations import prior_weights, response_values
from nlwidgets.engine.problem.coefficients import Design, build_layout, parse_design
from nlwidgets.engine.problem.combinations import check_options
from nlwidgets.engine.problem.domain import on_rows, parameter_limits
from nlwidgets.engine.problem.error_choice import (
    error_columns,
    error_model,
    has_own_sds,
    uncertain_x,
)
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.naming import bind_names
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.settings import Settings
from nlwidgets.engine.problem.units import canonical_order, choose_blocks
from nlwidgets.engine.responses import RESPONSE, Responses, as_one, stacked
from nlwidgets.engine.rows import (
    Rows,
    excluded_by,
    read_rows,
    units_of,
    usable,
    with_detection_limit,
)
from nlwidgets.errors import InputError, counted, listing
from nlwidgets.formula.tree import leaf_names
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Condition
from nlwidgets.spec import FitSpec


@lru_cache(maxsize=512)
def _holding(function: MeanFunction, fixed: tuple[tuple[str, float], ...]) -> MeanFunction:
    return function.holding(dict(fixed))


@lru_cache(maxsize=512)
def _ungrouped_mean(
    function: MeanFunction,
    conditions: tuple[Condition, ...],
    fixed: tuple[tuple[str, float], ...],
    bounds: tuple[tuple[str, Range], ...],
    usual_signs: tuple[tuple[str, int], ...],
) -> GroupedMean:
    """It holds no data, so fits of one formula share all that it has worked out."""
    names = function.parameters
    limits = parameter_limits(names, conditions, dict(fixed), dict(bounds))
    return GroupedMean(function, build_layout(names, {}, {}), limits, usual_signs=dict(usual_signs))


def _designs(spec: FitSpec, curve: Curve, table: Table) -> dict[str, Design]:
    held = {n for n, value in {**curve.constants, **spec.fixed}.items() if value is not None}
    if isinstance(spec.by, str):
        return dict.fromkeys(set(curve.parameters) - held, parse_design(spec.by, table))
    for name in spec.varying:
        if name in held:
            group = f', or fix one group only, as in "{name}[level]"' * (name in (spec.by or ()))
            raise InputError(
                f"`{name}` is fixed, so it cannot vary between groups. Free it with "
                f'fixed={{"{name}": None}}{group}.'
            )
        if name not in curve.parameters:
            raise InputError(f"`by` and `random` take the formula's own names, not `{name}`.")
    return {name: parse_design(text, table) for name, text in (spec.by or {}).items()}


def _check_enough_measured(sides: Array, needed: int) -> None:
    """A curve through every measured value would have no scatter, and an endless likelihood."""
    if (count := int(np.count_nonzero(sides == 0))) < needed:
        raise InputError(
            f"Too few measured values: this fit takes at least {needed}, and it has {count} beside "
            f"{counted(len(sides) - count, 'limit')}. Fix some parameters, choose a simpler model, "
            "or add data within the range that can be measured."
        )


def _check_enough(rows: Rows, total: int, size: int, errors: ErrorModel) -> None:
    own = len(errors.names) - (len(errors.spread.function.held) if errors.spread else 0)
    if errors.sides is not None:
        _check_enough_measured(errors.sides, 1 if errors.scale_is_known else size + own)
    own -= errors.sides is not None and not errors.scale_is_known
    needed = size + 1 + (0 if errors.family or not errors.has_likelihood else own)
    if len(rows) < needed:
        left = "" if len(rows) == total else f" of the {total:,} are complete and not excluded"
        raise InputError(
            f"Too few rows: estimating {counted(size, 'parameter')} and the scatter takes at "
            f"least {needed}, and {f'only {len(rows):,}{left}' if left else f'there are {total}'}. "
            "Fix some parameters, choose a simpler model, or add data."
        )


def _is_far_off(function: MeanFunction, name: str, rows: Rows) -> bool:
    """Whether x is far from zero, and acts somewhere with no parameter to shift it."""
    x = rows.numbers[name]
    return bool(
        abs(x[0]) > 10 * abs(x[-1] - x[0])
        and abs(x[0]) > 10 * np.ptp(x)
        and not function.moves_with_places(name)
    )


def _needs_qr(mean: GroupedMean, rows: Rows) -> bool:
    """Whether blocks would lose the digits of an x this far from zero, and QR is affordable."""
    xs = [rows.numbers[name] for name in mean.function.variables if name in rows.numbers]
    is_small = len(mean.linear_names) > 1 and len(rows) * mean.size**2 < 1e8
    return is_small and any(abs(x[0]) > 100 * np.ptp(x) for x in xs)


def _varies(values: Array) -> bool:
    return bool(values[0] != values[-1] or np.ptp(values))


def _check_variation(problem: Problem) -> None:
    variables, (first, *_) = problem.variables, sorted(problem.response.variables)
    if variables and problem.mean.size > 1 and not any(map(_varies, variables.values())):
        name, values = next(iter(variables.items()))
        if len(problem.mean.names) > 1:
            raise InputError(
                f"`{name}` is {values[0]:g} in every row used, so the data show no curve along it. "
                "Choose another column as x."
                + " If these rows are controls, fit them together with the other groups."
                * bool(values[0] == 0)
            )
    if not _varies(problem.y) and problem.errors.sides is None:
        raise InputError(
            f"The response `{first}` is the same ({problem.rows.numbers[first][0]:g}) in every row "
            "used, so there is nothing for a curve to explain. Check the column and the rows."
        )
    if problem.errors.effect_names and not 1 < len(problem.units.levels) < len(problem.rows):
        unit = "*".join(problem.unit_factors)
        raise InputError(
            f"Random effects need several levels of `{unit}`, some with more "
            f"than one row; there are {len(problem.units.levels)} in {len(problem.rows)} rows."
        )


def _changing_inputs(curve: Curve, rows: Rows) -> Iterator[str]:
    """A column in a rate that moves with time looks like a logged input, but is held constant."""
    if not curve.system:
        return
    equations = curve.system.equations

    def distinct(*names: str) -> int:
        columns = [np.zeros(len(rows)), *rows.codes.values(), *map(rows.numbers.get, names)]
        return np.unique(np.array(columns), axis=1).shape[1]

    for name in (name for name in leaf_names(equations.rates, "var") if name != equations.x):
        fewer, more = sorted([distinct(name), distinct(equations.x)])
        if distinct() < fewer and more == distinct(name, equations.x):
            yield (
                f"`{name}` changes along `{equations.x}`, but each row is computed as if it had "
                f"had that row's `{name}` from the beginning. That is right only if each value is "
                f"a separate run. For an input that changes, write a formula of `{equations.x}`."
            )


def build_problem(spec: FitSpec, table: Table, *, each: bool = False) -> Problem:
    """Check a spec against a table. With `each`, its rows are to be fitted in separate groups."""
    check_options(spec)
    bound = bind_names(spec, table)
    curve, designs = bound.curve, _designs(spec, bound.curve, table)
    responses = Responses(bound.responses)
    if responses.are_several:
        check_options(spec, several_responses=True)
    columns = error_columns(spec, table, responses)
    source, within = columns.weights, columns.units
    excluded = excluded_by(spec, table.index)
    others = [
        *(leaf_names(source, "var") if source else ()),
        *(leaf_names(columns.sd_x, "var") if columns.sd_x else ()),
        *(name for name in (columns.time, spec.order, columns.covariate) if name),
    ]
    strata = [name for name in columns.strata if name != RESPONSE or not responses.are_several]
    factors = [*(n for d in designs.values() for term in d for n in term), *strata, *within]
    measured = leaf_names(bound.responses, "var")
    every = read_rows(
        table,
        [*curve.variables, *measured, *others],
        factors,
        spec.origin,
        excluded,
        censored=[name for name in measured if name not in curve.variables],
    )
    if every.sides:  # A row with no x is not fitted, and so needs no limit.
        unused = np.any([excluded, *(np.isnan(every.numbers[x]) for x in curve.variables)], axis=0)
        every = with_detection_limit(every, table, spec.detection_limit, unused)
    if responses.are_several:
        responses = replace(responses, columns=every.numbers)
        rows, keep, missing = stacked(every, bound.responses, [*curve.variables, *others], excluded)
    else:
        keep, missing = usable(every, excluded)
        rows = every if keep.all() and not every.factors else every.take(np.flatnonzero(keep))
    n_kept, response = np.count_nonzero(keep), as_one(bound.responses)
    if not len(rows):
        lacking = f" Values are missing in {listing(missing)}." if missing else ""
        raise InputError(f"No rows are left to fit, of the {len(every):,} in the data.{lacking}")

    time = columns.time or spec.order or (curve.system and curve.system.equations.x)
    time = time or _time_among(curve.variables, rows, within)
    units = units_of(rows, within) if spec.correlation else None
    blocks = () if within and not spec.correlation else choose_blocks(designs, rows, units)
    leading = [time] if time and spec.correlation else curve.variables
    runs = [*blocks, *within, *[RESPONSE] * bool(spec.correlation and responses.are_several)]
    order = None if each else canonical_order(rows, runs, leading)
    if order is None and spec.correlation and time and not runs:
        order = np.argsort(rows.numbers[time], kind="stable")
    rows = rows if order is None else rows.take(order)

    origins = [rows.origins[name] for name in curve.variables if name in rows.origins]
    settings = Settings(spec, curve, origins[0] if origins else None)
    names = tuple(name for name in curve.parameters if name not in settings.fixed)
    if not names:
        raise InputError("Every parameter is fixed, so there is nothing to estimate.")
    fixed = tuple(settings.fixed.items())
    bounds = tuple((name, pair) for name, pair in settings.bounds.items() if name in names)
    function = _holding(bound.function, fixed)
    conditions = curve.conditions + (() if each else function.domain(rows.numbers, designs))
    conditions += tuple(on_rows(curve.row_conditions, rows.numbers))
    signs = tuple(curve.usual_signs.items())
    mean = plain = _ungrouped_mean(function, conditions, fixed, bounds, signs)
    layout = build_layout(names, designs, rows.factors) if designs else plain.layout
    limits = settings.coefficient_limits(layout, plain.limits)
    if designs:
        codes = {name: rows.factors[name].codes for name in layout.levels}
        mean = GroupedMean(function, layout, limits, codes, blocks, curve.usual_signs)
    if not (plain.is_linear or curve.system) and any(
        _is_far_off(function, x, rows) for x in curve.variables
    ):
        mean = replace(
            mean, has_extreme_slopes=True, blocks=() if _needs_qr(mean, rows) else blocks
        )

    weights = prior_weights(spec, source, rows)
    if responses.are_several and has_own_sds(spec):
        responses = responses.in_own_units(rows, weights)
    errors = error_model(spec, columns, time, rows, every, responses, weights)
    if columns.sd_x is not None:
        errors = uncertain_x(spec, columns.sd_x, curve.variables, function, rows, weights)
    problem = Problem(
        spec=spec,
        table=table,
        response=response,
        responses=responses,
        curve=curve,
        fixed=settings.fixed,
        rows=rows,
        y=response_values(response, rows, errors.family, weights),
        weights=responses.balanced(weights, rows),
        weight_source=source,
        mean=mean,
        parameter_limits=plain.limits,
        designs=designs,
        start=settings.coefficient_start(layout),
        errors=errors,
        unit_factors=within,
        time=time,
        missing=missing,
        n_dropped=int(len(keep) - n_kept - np.count_nonzero(excluded)),
        doubts=(
            *bound.doubts,
            *_changing_inputs(curve, rows),
            *(doubt for one in every.factors.values() for doubt in one.doubts),
        ),
    )
    if not each:
        _check_enough(rows, len(every), len(limits.estimated), errors)
        _check_variation(problem)
    return problem


def _time_among(variables: tuple[str, ...], rows: Rows, within: tuple[str, ...]) -> str | None:
    """The x among several predictors: the one with the most distinct values within units."""
    if len(variables) < 2:
        return variables[0] if variables else None
    codes = units_of(rows, within).codes
    return max(variables, key=lambda name: len(np.unique(codes + 1j * rows.numbers[name])))
