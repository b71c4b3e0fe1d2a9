"""`nl.fit_each` on simulated screens, peaks and waves, beside the loops that a user would write."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from time import process_time

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import curve_fit

import nlwidgets as nl
from benchmarks.timing import Timed
from nlwidgets.arrays import Array

#: Of the log10 EC50s in a screen where many curves lack a plateau.
WIDE = (-3.3, 1.7)


def as_table(x: Array, y: Array) -> pd.DataFrame:
    groups = np.repeat(np.arange(len(y)), len(x))
    return pd.DataFrame({"g": groups, "x": np.tile(x, len(y)), "y": y.ravel()})


def _sigmoid(x: Array, bottom: Array, top: Array, ec50: Array, hill: Array) -> Array:
    return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)


def _peak(x: Array, y0: Array, height: Array, centre: Array, width: Array) -> Array:
    return y0 + height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def _wave(x: Array, y0: Array, height: Array, period: Array, phase: Array) -> Array:
    return y0 + height * np.sin(2 * np.pi * x / period + phase)


def screen(
    rng: Generator, count: int = 1000, decades: tuple[float, float] = (-2, 0)
) -> tuple[Array, Array]:
    """Ten threefold dilutions in duplicate, with noise of 5%. Every third compound is inactive.

    The others have their log10 EC50 within these `decades`.
    """
    x, size = np.repeat(10 / 3.0 ** np.arange(10)[::-1], 2), (count, 1)
    top = rng.normal(100, 3, size)
    bottom = np.where(np.arange(count)[:, None] % 3, rng.normal(5, 4, size), top)
    curves = _sigmoid(
        x, bottom, top, 10 ** rng.uniform(*decades, size), -rng.uniform(0.8, 1.8, size)
    )
    return x, curves + rng.normal(0, 5, curves.shape)


def peaks(rng: Generator, count: int = 2000) -> tuple[Array, Array]:
    x = np.linspace(0, 100, 250)
    truth = rng.uniform([0, 5, 20, 2], [2, 15, 80, 8], (count, 4)).T[..., None]
    return x, _peak(x, *truth) + rng.normal(0, 0.5, (count, len(x)))


def waves(rng: Generator, count: int = 2000) -> tuple[Array, Array]:
    x = np.linspace(0, 100, 250)
    truth = rng.uniform([0, 2, 5, -3], [2, 6, 30, 3], (count, 4)).T[..., None]
    return x, _wave(x, *truth) + rng.normal(0, 0.5, (count, len(x)))


def _sigmoid_start(x: Array, y: Array) -> list[float]:
    halfway = x[np.argmin(np.abs(y - (y.min() + y.max()) / 2))]
    return [y.min(), y.max(), halfway, 1.0 if y[-1] > y[0] else -1.0]


def _peak_start(x: Array, y: Array) -> list[float]:
    base, top = np.median(y), y.argmax()
    wide = np.count_nonzero(y > (base + y[top]) / 2) * (x[1] - x[0])
    return [base, y[top] - base, x[top], wide / 2.355]


def _wave_start(x: Array, y: Array) -> list[float]:
    spectrum = np.fft.rfft(y - y.mean(), 4 * len(x))
    top = np.abs(spectrum[1:]).argmax() + 1
    period, phase = 4 * len(x) * (x[1] - x[0]) / top, np.angle(spectrum[top]) + np.pi / 2
    return [y.mean(), 2 * np.abs(spectrum[top]) / len(x), period, phase]


def _race(
    formula: str,
    curve: Callable[..., Array],
    start: Callable[..., list[float]],
    x: Array,
    ys: Array,
) -> Timed:
    """No group that we pass may have a poorer optimum than the loop's."""
    data = as_table(x, ys)

    def loop() -> Array:
        found = np.full((len(ys), 4), np.nan)
        for at, y in enumerate(ys):
            with suppress(RuntimeError):
                found[at] = curve_fit(curve, x, y, start(x, y))[0]
        return found

    times = np.empty((3, 2))
    with warnings.catch_warnings(action="ignore"):
        for turn in times:
            began = process_time()
            fits = nl.fit_each(formula, data, each="g")
            between = process_time()
            theirs = loop()
            turn[:] = between - began, process_time() - between
        rss, ours = np.sum((ys - curve(x, *theirs.T[..., None])) ** 2, axis=1), fits.glance()
    assert not (ours.rss > rss * (1 + 1e-6))[ours.status == "ok"].any()
    return Timed(*times.min(axis=0))


def screen_race(rng: Generator, decades: tuple[float, float] = (-2, 0)) -> Timed:
    return _race("y ~ dose_response(x)", _sigmoid, _sigmoid_start, *screen(rng, 1000, decades))


def peak_race(rng: Generator) -> Timed:
    return _race("y ~ y0 + gaussian(x)", _peak, _peak_start, *peaks(rng))


def wave_race(rng: Generator) -> Timed:
    return _race("y ~ sinusoid(x)", _wave, _wave_start, *waves(rng))
