"""Simulated data for the benchmarks, and the same curve written out for the peers."""

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array

FORMULA = "y ~ logistic(x)"
#: Near the truth, as a user's reading of a plot would be.
START = {"ymax": 22.0, "k": 0.1, "tm": 55.0}


def logistic(x: Array, ymax: Array | float, k: Array | float, tm: Array | float) -> Array:
    return ymax / (1 + np.exp(-k * (x - tm)))


def residuals(p: Array, x: Array, y: Array) -> Array:
    return logistic(x, *p) - y


def jacobian(p: Array, x: Array, y: Array) -> Array:
    """A row per parameter, which is the quick layout for `leastsq`."""
    share = 1 / (1 + np.exp(-p[1] * (x - p[2])))
    slope = p[0] * share * (1 - share)
    return np.array([share, slope * (x - p[2]), -slope * p[1]])


def curves(
    rng: np.random.Generator, groups: int, rows: int, shared_k: bool = False
) -> pd.DataFrame:
    """Logistic curves with noise of 4% of their height. Each group has x values of its own."""
    ymax, tm = rng.uniform(20, 30, (groups, 1)), rng.uniform(40, 60, (groups, 1))
    k = rng.uniform(0.09, 0.15, (1 if shared_k else groups, 1))
    x = (np.arange(rows) + rng.random((groups, rows))) * 120 / rows
    y = logistic(x, ymax, k, tm) + rng.normal(0, 1, x.shape)
    return pd.DataFrame({"g": np.repeat(np.arange(groups), rows), "x": x.ravel(), "y": y.ravel()})
