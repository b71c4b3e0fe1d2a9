"""The curve's highest, lowest and steepest points and its area, over a range of x.

Each is found numerically, so corners and typed formulas need nothing special, and its gradient
comes from central differences.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.inference.evaluation import grid_along
from nlwidgets.inference.prediction.quantities import Quantities, estimates, rows_with_curves
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.trust import Trust
from nlwidgets.progress import track

NAMES = (
    "maximum",
    "x_at_maximum",
    "minimum",
    "x_at_minimum",
    "steepest_slope",
    "x_at_steepest",
    "area",
)
_CURVES_AT_ONCE = 200


def _highest(score: Callable[[Array], Array], grid: Array) -> Array:
    """Where each score is at its best, by zooming in. A plateau's place is where it begins."""
    x = grid[None]
    for _ in range(9):
        scores = np.nan_to_num(score(x), nan=-np.inf)
        x, best = np.broadcast_to(x, scores.shape), np.argmax(scores, axis=1)[:, None]
        around = np.clip(best + np.array([-1, 0, 1]), 0, x.shape[1] - 1)
        low, place, high = np.take_along_axis(x, around, axis=1).T
        x = np.linspace(low, high, 17, axis=1)
    return np.asarray(place)


def _measured(curve: Slice, values: Mapping[str, Array], grid: Array) -> Array:
    """(features, k)."""
    top = _highest(lambda x: curve.height(values, x), grid)
    bottom = _highest(lambda x: -curve.height(values, x), grid)
    steep = _highest(lambda x: np.abs(curve.steepness(values, x)), grid)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(grid)[:, None] / 2
    heights = curve.height(values, (grid[:-1, None] + half * (1 + nodes)).reshape(1, -1))
    extremes = [curve.height(values, top), top, curve.height(values, bottom), bottom]
    area = heights @ (half * weights).ravel()
    slope = curve.steepness(values, steep)
    # A slope below the average one means that all of the rise is in a step.
    jumps = np.abs(slope) * (grid[-1] - grid[0]) < (extremes[0] - extremes[2]) / 2
    return np.array([*extremes, *np.where(jumps, np.nan, [slope, steep]), area])


def _all_measured(curve: Slice, names: Sequence[str], points: Array, grid: Array) -> Array:
    """For parameter values (parameters, k), each distinct set once."""
    distinct, copies = np.unique(points, axis=1, return_inverse=True)
    lots = range(0, distinct.shape[1], _CURVES_AT_ONCE)
    found = [
        _measured(
            curve, dict(zip(names, distinct[:, at : at + _CURVES_AT_ONCE], strict=True)), grid
        )
        for at in track(lots, "Measuring curves")
    ]
    return np.hstack(found)[:, copies.ravel()]


def features(trust: Trust, curve: Slice, between: Any, level: float) -> pd.DataFrame:
    problem, solution, ends = curve.problem, trust.solution, curve.ends(between)
    grid, names = grid_along(curve.data, 200, ends), problem.mean.names
    firsts, groups = rows_with_curves(solution, curve)
    codes = {name: np.repeat(c[firsts], len(NAMES)) for name, c in problem.mean.codes.items()}
    se = np.append(np.nan_to_num(solution.covariance.se), 0)

    def function(values: dict[str, Array], which: Array) -> tuple[Array, Array]:
        point = np.array([values[name] for name in names])
        step = np.zeros(point.shape)
        np.maximum.at(step, quantities.owners, 3e-3 * se[quantities.index[:, which]])
        step = np.clip(step, 1e-7 * np.abs(point), 1e-4 * np.abs(point) + 1e-3 * step) + 1e-12
        moves = np.eye(len(names))[:, :, None] * step
        every = np.hstack([point, *(point + moves), *(point - moves)])
        series = curve.series_of(np.resize(firsts[which // len(NAMES)], every.shape[1]))
        every = np.vstack([every, *series.values()])
        found = _all_measured(curve, (*names, *series), every, grid).reshape(
            len(NAMES), -1, len(which)
        )
        found = found[which % len(NAMES), :, np.arange(len(which))].T
        ahead, behind = np.split(found[1:], 2)
        return found[0], np.nan_to_num((ahead - behind) / (2 * step), posinf=0, neginf=0)

    quantities = Quantities.of(problem, function, names, codes, len(firsts) * len(NAMES))
    # Beside an unbounded coefficient a feature is still only as uncertain as the curve is.
    within = replace(trust, flags=tuple(f for f in trust.flags if f.code != "unbounded"))
    columns = estimates(within, quantities, level, "wald")
    place = columns["estimate"].reshape(-1, len(NAMES))[:, [1, 1, 3, 3, 5, 5, 6]]
    at_edge = np.minimum(place - ends[0], ends[1] - place) <= 1e-7 * (ends[1] - ends[0])
    at_edge[:, -1] = False
    cut_short = (at_edge & np.char.startswith(NAMES, "x_")).ravel()
    for name in ("se", "lower", "upper"):
        columns[name][cut_short] = np.nan
    index = pd.Index(NAMES, name="feature")
    index = pd.MultiIndex.from_product([groups, index]) if groups.name else index
    table = pd.DataFrame(columns | {"at_edge": at_edge.ravel()}, index)
    table.attrs = {"method": "wald", "level": level, "x": curve.x, "between": ends}
    return table
