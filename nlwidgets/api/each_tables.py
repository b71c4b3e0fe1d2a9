"""`Fits.tidy` and `Fits.derive`: the tables of all the groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from nlwidgets.api.each_readings import Readings, as_texts
from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate_with_slopes
from nlwidgets.inference.distributions import Reference
from nlwidgets.inference.prediction.derived import parse_quantity
from nlwidgets.progress import track

_NUMBERS = ["estimate", "se", "lower", "upper"]
#: A function is taken to be monotone between two limits if it is at so many places.
_PLACES = 65


def _index(readings: Readings, groups: Array, inner: list[str], name: str) -> pd.Index:
    labels = readings.curves.groups.labels[groups]
    outer = [labels.get_level_values(at) for at in range(labels.nlevels)]
    return pd.MultiIndex.from_arrays([*outer, pd.Index(inner, name=name)])


def _with_attrs(table: pd.DataFrame, readings: Readings, level: float, method: str | None) -> None:
    fits = readings.curves.outcomes.fits.values()
    usual = next((fit.interval_method for fit in fits), "profile")
    table.attrs = {"method": method or usual, "level": level}


def _p_values(readings: Readings, names: list[str], statistic: Array) -> Array:
    groups, outcomes = readings.curves.groups, readings.curves.outcomes
    found = Reference(readings.df[:, None]).p(statistic)
    for at in track(np.flatnonzero(~(readings.is_void | groups.in_batches)).tolist(), "Testing"):
        fit = outcomes.fit(groups, at)
        own = [names.index(name) for name in fit.params.index]
        found[at, own] = fit.trust.coefficient_reference(fit.estimated).p(statistic[at, own])
    return found


def tidy(readings: Readings, level: float, method: str | None) -> pd.DataFrame:
    outcomes = readings.curves.outcomes
    names, count = list(outcomes.params), len(outcomes.status)
    limits = readings.limits(names, level, method)
    bounds = np.stack([readings.bounds_of(name) for name in names], axis=1)
    bounds = bounds.clip(readings.least, None)
    limits = np.where(readings.is_void[:, None, None], bounds, limits)
    estimate = np.column_stack([readings.estimates(name) for name in names])
    se = np.column_stack([outcomes.se[name] for name in names]) + 0 * estimate
    with np.errstate(all="ignore"):
        statistic = estimate / se
    columns = {"estimate": estimate, "se": se, "statistic": statistic}
    columns |= {"p": _p_values(readings, names, statistic)}
    columns |= {"lower": limits[..., 0], "upper": limits[..., 1]}
    columns |= {"reading": np.array([readings.texts(name) for name in names], object).T}
    columns |= {"status": outcomes.status.repeat(len(names))}
    index = _index(readings, np.arange(count).repeat(len(names)), names * count, "term")
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    # With `by`, a group has only the coefficients of its own levels.
    has_it = ~np.isnan(np.column_stack(list(outcomes.params.values())))
    table = table[(has_it | ~readings.curves.fitted[:, None]).ravel()]
    _with_attrs(table, readings, level, method)
    return table


def _carried(function: Callable[[Array], Array], pairs: Array) -> Array:
    """Intervals (k, 2) of a parameter as those of its function; NaN unless that is monotone."""
    first, last = np.arcsinh(pairs.clip(-1e30, 1e30).T)
    grid = np.sinh(np.linspace(first, last, _PLACES, axis=1))
    grid[:, [0, -1]] = pairs
    values = function(grid)
    steps = np.diff(values)
    is_monotone = ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)) & steps.any(axis=1)
    return np.where(np.c_[is_monotone], np.sort(values[:, [0, -1]]), np.nan)


@np.errstate(all="ignore")
def derive(readings: Readings, expression: str, level: float, method: str | None) -> pd.DataFrame:
    """A monotone function of one parameter takes its profile limits, and its bound, from that."""
    curves, groups, outcomes = readings.curves, readings.curves.groups, readings.curves.outcomes
    tree = parse_quantity(curves.example, expression)
    numbers, bounds = np.full((len(groups), 4), np.nan), np.full((len(groups), 2), np.nan)
    left, is_hidden = ~readings.is_void, np.zeros(len(groups), dtype=bool)
    if len(tree.params) == 1 and not groups.spec.by:
        (name,) = tree.params

        def with_slope(at: Array) -> tuple[Array, Array]:
            return evaluate_with_slopes(tree, {"": np.zeros(at.shape)}, {name: at}, (name,))

        def function(at: Array) -> Array:
            return with_slope(at)[0]

        own = readings.bounds_of(name)
        bounds = _carried(function, own.clip(readings.least, None))
        numbers[~left, 2:] = bounds[~left]
        # The end that is open reads as no number, even if the function has one there.
        is_open = np.isinf(own)
        rises = np.diff(function(own.clip(max(readings.least, -1e30), 1e30))) > 0
        bounds = np.where(np.where(rises, is_open, is_open[:, ::-1]), [-np.inf, np.inf], bounds)
        is_hidden = np.isnan(readings.estimates(name))
        if groups.are_batched and method in (None, "profile"):
            value, (slope,) = with_slope(outcomes.params[name])
            limits = _carried(
                function, readings.limits([name], level, method, groups.in_batches)[:, 0]
            )
            found = np.column_stack([value, np.abs(slope) * outcomes.se[name], limits])
            is_done = left & groups.in_batches & ~np.isnan(limits[:, 0])
            numbers[is_done], left = found[is_done], left & ~is_done
    tables = {
        at: outcomes.fit(groups, at).derive(expression, level, method)
        for at in track(np.flatnonzero(left).tolist(), "Deriving")
    }
    parts = [
        tables[at][_NUMBERS].to_numpy() if at in tables else numbers[[at]]
        for at in range(len(groups))
    ]
    which = np.arange(len(groups)).repeat([len(part) for part in parts])
    numbers, index = np.vstack(parts), groups.labels
    numbers[
        is_hidden[which] | (np.isnan(numbers[:, 1]) & np.isinf(numbers[:, 2:]).any(axis=1)), :2
    ] = np.nan
    if inner := next((t.index.name for t in tables.values() if t.index.name != "quantity"), None):
        levels = (tables[at].index if at in tables else [""] for at in range(len(groups)))
        index = _index(readings, which, [label for own in levels for label in own], str(inner))
    table = pd.DataFrame(numbers, index, _NUMBERS)
    table["reading"], table["status"] = (
        as_texts(numbers[:, 0], bounds[which]),
        outcomes.status[which],
    )
    _with_attrs(table, readings, level, method)
    return table
