"""Percentile limits from bootstrap replicates."""

import numpy as np

from nlwidgets.arrays import Array


def percentiles(values: Array, level: float) -> Array:
    """(columns, 2). NaN if a tail's worth of replicates is undefined, or if they do not vary."""
    tail, limits = (1 - level) / 2, np.full((values.shape[1], 2), np.nan)
    if (usable := _usable(values, level)).any():
        values = values[:, usable]
        quantile = np.nanquantile if np.isnan(values).any() else np.quantile
        with np.errstate(invalid="ignore"):
            limits[usable] = quantile(values, [tail, 1 - tail], axis=0).T
    limits[limits[:, 0] == limits[:, 1]] = np.nan
    return limits


def spread_of(values: Array, level: float) -> Array:
    """Each column's SD, over the replicates that `percentiles` uses."""
    usable, sd = _usable(values, level), np.full(values.shape[1], np.nan)
    if usable.any():
        with np.errstate(all="ignore"):
            sd[usable] = np.nanstd(values[:, usable], axis=0, ddof=1)
    return sd


def _usable(values: Array, level: float) -> Array:
    """The columns in which less than a tail's worth of replicates is undefined."""
    gaps = np.isnan(values).sum(axis=0)
    return np.asarray((gaps < (1 - level) / 2 * len(values)) & (len(values) - gaps > 1))
