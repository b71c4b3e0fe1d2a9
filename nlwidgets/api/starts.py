"""`nl.starts`: the five ways to starting values of Archontoulis and Miguez, side by side."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.api.fitting import guess, make_spec
from nlwidgets.api.options import Data, FitOptions, ModelLike, Value, lists_options
from nlwidgets.api.wide import with_one_y
from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.estimators.least_squares import least_squares
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import path_from
from nlwidgets.engine.problem.building import build_problem
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import pooled
from nlwidgets.engine.starts.starting import completed_start
from nlwidgets.errors import InputError, listing, match_or_all
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.linearising import linearised_start, transform_of
from nlwidgets.progress import track

MAX_GRID_POINTS = 1_000_000
# A range gets this many points, or fewer where the whole grid would otherwise pass the budget.
_POINTS_PER_RANGE = 25
_BUDGET = 20_000
_ELEMENTS_AT_ONCE = 2_000_000


class HasStart(Protocol):
    """A widget."""

    start: Any


def _with_start(problem: Problem, values: Any, label: str) -> Problem:
    """The engine reads and checks the values as it does a fit's start."""
    values = (
        values
        if hasattr(values, "keys") and not isinstance(values, type)
        else getattr(values, "start", None)
    )
    if not hasattr(values, "keys"):
        raise InputError(f'`{label}` takes values by name, such as {{"k": 0.1}}, or a widget.')
    return build_problem(replace(problem.spec, start=dict(values)), problem.table)


def solver_path(solution: Solution, start: Any) -> pd.DataFrame:
    problem = solution.problem
    given = (problem if start is None else _with_start(problem, start, "start")).start
    theta = problem.mean.limits.inside(np.where(np.isnan(given), solution.theta, given))
    points, values = path_from(
        solution.objective if len(solution.point) == len(theta) else problem.objective, theta
    )
    steps = pd.DataFrame(points, columns=list(problem.names)).rename_axis("step")
    steps.insert(len(problem.names), "rss", values, allow_duplicates=True)
    return steps


def _from_values(problem: Problem, values: Any, label: str) -> Array:
    return completed_start(_with_start(problem, values, label))


def _linearised(problem: Problem) -> Array | None:
    transform = transform_of(problem.curve.model)
    if transform is None or (part := problem.curve.parts[0]).argument.params:
        return None
    if not set(part.model.constants).issubset(problem.fixed):
        return None
    x = evaluate(part.argument, problem.variables, {})
    values = linearised_start(transform, x, problem.y, problem.fixed)
    if values is None:
        return None
    free = {name: value for name, value in values.items() if name not in problem.fixed}
    return _from_values(problem, free, "linearised")


def _axis(name: str, given: Any, points: int) -> Array:
    try:
        values = np.array(given, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise InputError(
            f"The grid for `{name}` must be a range such as (0, 1), or a list of finite numbers."
        )
    if not (isinstance(given, tuple) and len(given) == 2):
        return values
    low, high = sorted(values)
    return (
        np.geomspace(low, high, points) if 0 < 100 * low <= high else np.linspace(low, high, points)
    )


def _axes(grid: Any, names: tuple[str, ...], linear: Array) -> list[Array]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError('`grid` takes ranges by name, such as {"k": (0.01, 1)}.')
    for name in grid:
        if name not in names:
            advice = match_or_all(name, names)
            raise InputError(f"The formula has no free parameter `{name}`.{advice}")
    if missing := [name for at, name in enumerate(names) if name not in grid and not linear[at]]:
        raise InputError(f"The grid needs a range or a value for {listing(missing)} too.")
    points = int(np.clip(_BUDGET ** (1 / len(grid)), 3, _POINTS_PER_RANGE))
    axes = [_axis(name, grid.get(name, 0.0), points) for name in names]
    if (size := math.prod(map(len, axes))) > MAX_GRID_POINTS:
        raise InputError(
            f"The grid has {size:,} points, and the limit is {MAX_GRID_POINTS:,}. Use fewer "
            "values, or leave out the parameters that enter linearly."
        )
    return axes


def _best_on_grid(problem: Problem, grid: Any) -> Array:
    """Linear parameters that the grid leaves out are solved exactly at each of its points."""
    flat = pooled(problem.objective, problem.parameter_limits)
    axes = _axes(grid, flat.mean.names, flat.mean.linear)
    solved = np.array([name not in grid for name in flat.mean.names])
    points = np.stack(np.meshgrid(*axes, copy=False), axis=-1).reshape(-1, len(axes))
    points = points[((flat.limits.inside(points) == points) | solved).all(axis=1)]
    values, step = np.empty(len(points)), max(1, _ELEMENTS_AT_ONCE // flat.rows)
    for at in track(range(0, len(points), step), "Searching the grid"):
        some = points[at : at + step]
        sets = np.zeros(len(some), dtype=int)
        free = np.broadcast_to(solved, some.shape) if solved.any() else None
        values[at : at + step] = flat.value(some, sets, free)
    if not np.isfinite(values).any():
        raise InputError(
            "At every point of the grid the curve is undefined or outside the model's limits."
        )
    return problem.mean.layout.spread(points[[np.argmin(values)]])


@lists_options(FitOptions)
def starts(
    formula: ModelLike,
    data: Data,
    *,
    typed: Mapping[str, Value] | None = None,
    dragged: HasStart | Mapping[str, Value] | None = None,
    grid: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[FitOptions],
) -> pd.DataFrame:
    """A row for each way to a start: its values, its `rss`, and the `rss_downhill` it leads to.

    `typed` holds values that you know, and `dragged` a widget or its `start`. `grid` gives each
    nonlinear parameter a range, as a tuple, or a list of values. There is a row "linearised" if the
    model has a transform that suits the data, and always a row "search". `formula` and `data` are
    as for `nl.fit`. The sums of squares use the weights; for a family they are deviances.
    """
    table, given = with_one_y(formula, Table(data).snapshot(), options)
    spec = make_spec(formula, table, given)
    problem = build_problem(spec, table)
    objective, typed = problem.objective, (spec.start or None) if typed is None else typed
    with np.errstate(all="ignore"):
        ways = {
            "typed": None if typed is None else _from_values(problem, typed, "typed"),
            "dragged": None if dragged is None else _from_values(problem, dragged, "dragged"),
            "linearised": _linearised(problem),
            "grid": None if grid is None else _best_on_grid(problem, grid),
            "search": np.array([list(guess(spec, table).values())]),
        }
        rows = {
            way: [
                *theta[0],
                objective.value(theta, ONE_SET)[0],
                least_squares(objective, theta).value[0],
            ]
            for way, theta in ways.items()
            if theta is not None
        }
    columns = [*problem.names, "rss", "rss_downhill"]
    return pd.DataFrame(rows.values(), pd.Index(rows, name="way"), columns)
