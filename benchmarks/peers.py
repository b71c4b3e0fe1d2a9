"""Our public calls, from DataFrame to numbers, each beside the fastest peer that we know."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import lmfit
import numpy as np
import pandas as pd
from iminuit import Minuit
from iminuit.cost import LeastSquares
from numpy.random import Generator
from scipy import sparse, stats
from scipy.optimize import curve_fit, least_squares, leastsq

import nlwidgets as nl
from benchmarks.functions import from_start, without_start
from benchmarks.plates import WIDE, peak_race, screen_race, wave_race
from benchmarks.simulated import FORMULA, START, curves, jacobian, logistic, residuals
from benchmarks.timing import Timed, Unavailable, once, quickest, race
from nlwidgets.arrays import Array

P0 = list(START.values())
NIST = Path(__file__).parents[2] / "shared/reference"
SOYBEAN = "weight ~ Asym/(1 + exp((xmid - Time)/scal))"
SOYBEAN_START = {"Asym": 19.0, "xmid": 55.0, "scal": 8.0}


def _leastsq_loop(start: Array | list[float], xs: Array, ys: Array) -> Array:
    pairs = zip(np.broadcast_to(xs, ys.shape), ys, strict=True)
    return np.array([leastsq(residuals, start, xy, jacobian, col_deriv=True)[0] for xy in pairs])


def _lmfit(data: pd.DataFrame) -> Callable[[], list[float]]:
    model = lmfit.Model(logistic)
    return lambda: list(
        model.fit(data.y.to_numpy(), x=data.x.to_numpy(), **START).best_values.values()
    )


def bootstrap(rng: Generator) -> Timed:
    data = curves(rng, 1, 50)
    fit, x = nl.fit(FORMULA, data), data.x.to_numpy()
    best = fit.params.to_numpy()
    fitted = logistic(x, *best)

    def peer() -> Array:
        resampled = fitted + np.random.default_rng(0).choice(data.y - fitted, (2000, 50))
        return _leastsq_loop(best, x, resampled).std(axis=0)

    # The two draw different resamples, so only their spreads can agree.
    return race(lambda: fit.bootstrap(2000, seed=0).params.std(), peer, tolerance=0.15)


def each(rng: Generator, **options: object) -> Timed:
    data = curves(rng, 1000, 50)
    xs, ys = (data[name].to_numpy().reshape(1000, 50) for name in "xy")
    return race(
        lambda: nl.fit_each(FORMULA, data, each="g", **options).params,
        lambda: _leastsq_loop(P0, xs, ys),
    )


def shared(rng: Generator) -> Timed:
    data = curves(rng, 200, 20, shared_k=True)
    g, x, y = (data[name].to_numpy() for name in "gxy")
    columns = np.stack([g, np.full(len(g), 200), 201 + g])
    layout = (np.tile(np.arange(len(g)), 3), columns.ravel())

    def peer() -> Array:
        return least_squares(
            lambda p: residuals(p[columns], x, y),
            np.repeat(P0, [200, 1, 200]),
            lambda p: sparse.csr_array((jacobian(p[columns], x, y).ravel(), layout)),
            x_scale="jac",
        ).x

    by = {"ymax": "g", "tm": "g"}
    return race(lambda: nl.fit(FORMULA, data, by=by, start=START, search=False).params, peer)


def million(rng: Generator) -> Timed:
    data = curves(rng, 1, 1_000_000).sample(frac=1, random_state=rng)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    return race(lambda: nl.fit(FORMULA, data).params, lambda: curve_fit(logistic, x, y, P0)[0])


def profile(rng: Generator) -> Timed:
    """A fit keeps its intervals, so each side fits afresh before its clock starts."""
    data = curves(rng, 1, 50)
    fit = nl.fit(FORMULA, data)
    x, y, level = data.x.to_numpy(), data.y.to_numpy(), stats.t.ppf(0.975, fit.df_resid)

    def minuit() -> Minuit:
        return Minuit(LeastSquares(x, y, fit.sigma, logistic), **fit.params).migrad()

    def peer() -> list[list[float]]:
        found = minuit().minos(cl=level)
        errors = found.merrors.values()
        return [[v + e.lower, v + e.upper] for v, e in zip(found.values, errors, strict=True)]

    def ours() -> nl.Fit:
        return nl.fit(FORMULA, data, start=fit.params, search=False)

    np.testing.assert_allclose(ours().conf_int(), peer(), 2e-3)
    times = [[once(ours().conf_int), once(partial(minuit().minos, cl=level))] for _ in range(300)]
    return Timed(*np.min(times, axis=0))


def single(rng: Generator, against_lmfit: bool = True) -> Timed:
    data = curves(rng, 1, 50)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    peer = _lmfit(data) if against_lmfit else lambda: curve_fit(logistic, x, y, P0)[0]
    return race(lambda: nl.fit(FORMULA, data, start=START, search=False).params, peer)


def _r(data: pd.DataFrame, call: str, numbers: str, runs: int = 20) -> tuple[float, list[float]]:
    """R's best time for a call on the data `d`, and some numbers from its result, `fit`."""
    if not shutil.which("Rscript"):
        raise Unavailable("needs Rscript with nlme")
    script = f"""
        library(nlme); d <- read.csv(file("stdin")); start <- c(Asym = 19, xmid = 55, scal = 8)
        run <- function() {call}
        time <- function(i) {{ began <- Sys.time(); run(); as.numeric(Sys.time() - began) }}
        fit <- run()
        cat(min(sapply(1:{runs}, time)), {numbers})"""
    run = subprocess.run(
        ["Rscript", "-e", script.replace("{\n", "{").replace("\n", ";").lstrip(";")],
        input=data.to_csv(),
        capture_output=True,
        text=True,
        check=True,
    )
    seconds, *found = map(float, run.stdout.split())
    return seconds, found


def soybean(_: Generator, call: str, **options: object) -> Timed:
    data = nl.datasets.load("soybean")
    numbers = 'if (inherits(fit, "nlme")) fixef(fit) else coef(fit)'
    seconds, estimates = _r(data, call.format(SOYBEAN), numbers)

    def ours() -> pd.Series:
        return nl.fit(SOYBEAN, data, start=SOYBEAN_START, search=False, **options).params

    np.testing.assert_allclose(ours(), estimates, 1e-3)
    return Timed(quickest(ours)[0], seconds)


def mixed_bootstrap(_: Generator) -> Timed:
    """Each side draws whole plots, and starts at the estimates. R's time is scaled from 50."""
    data = nl.datasets.load("soybean")
    fit = nl.fit(SOYBEAN, data, random=_RANDOM)
    start = ", ".join(f"{name} = {value}" for name, value in fit.params.items())
    drawn = "rows <- sample(plots, replace = TRUE); d <- d[unlist(rows), ]"
    drawn += "; d$Plot <- rep(seq_along(rows), lengths(rows))"
    loop = f"""{{
        set.seed(1); start <- c({start}); plots <- split(seq_len(nrow(d)), d$Plot)
        sapply(1:50, function(i) {{ {drawn}; fixef({_NLME.format(SOYBEAN)}) }}) }}"""
    seconds, spreads = _r(data, loop, "apply(fit, 1, sd)", runs=3)
    np.testing.assert_allclose(fit.bootstrap(500).params.std(), spreads, 0.3)
    return Timed(quickest(lambda: fit.bootstrap(500, seed=1))[0], 10 * seconds)


def loess(rng: Generator, rows: int) -> Timed:
    """The curve and its standard errors at 50 of the rows."""
    data, step = curves(rng, 1, rows), rows // 50
    new = f"d[seq(1, {rows}, {step}), ]"
    # R's default, which is what is timed, only interpolates the exact curve that we agree with.
    exact = f'predict(loess(y ~ x, d, surface = "direct", statistics = "none"), {new})'
    seconds, fitted = _r(data, f"predict(loess(y ~ x, d), {new}, se = TRUE)", exact)

    def ours() -> pd.DataFrame:
        return nl.loess("y ~ x", data).predict(data[::step])

    np.testing.assert_allclose(ours()["fit"], fitted, atol=1e-3)
    return Timed(quickest(ours)[0], seconds)


def nist(rng: Generator) -> Timed:
    if not (NIST / "external/nist.json").exists():
        raise Unavailable("needs NIST's files in ../shared")
    times, peer, peer_times = [], _lmfit(curves(rng, 1, 50)), []
    for case in json.loads((NIST / "external/nist.json").read_text())["problems"]:
        data = pd.read_csv(
            NIST / case["file"], skiprows=case["skip_lines"], sep=r"\s+", names=case["columns"]
        )
        fit = partial(nl.fit, f"{case['response']} ~ {case['formula']}", data)
        np.testing.assert_allclose(fit().rss, case["certified_rss"], 1e-8, atol=1e-24)
        ours, theirs = quickest(fit, peer, seconds=0)
        times.append(ours)
        peer_times.append(theirs)
    return Timed(float(np.median(times)), 25 * min(peer_times))


def suggest(rng: Generator) -> Timed:
    data = curves(rng, 1, 50)
    ours = min(once(lambda: nl.suggest(data, x="x", y="y")) for _ in range(2))
    return Timed(ours, 1000 * quickest(_lmfit(data))[0])


def first_fit(rng: Generator) -> Timed:
    data = curves(rng, 1, 50)[["x", "y"]].to_dict("list")
    ours = f"import nlwidgets as nl; print(*nl.fit({FORMULA!r}, {data}).params)"
    peer = (
        f"import lmfit, numpy as np; d = {data}; "
        "f = lambda x, ymax, k, tm: ymax/(1 + np.exp(-k*(x - tm))); "
        f"fit = lmfit.Model(f).fit(np.array(d['y']), x=np.array(d['x']), **{START}); "
        "print(*fit.best_values.values())"
    )
    with TemporaryDirectory() as cache:
        # pip compiles what it installs, but not a checkout. Here both sides have their bytecode.
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, check=True, capture_output=True, env=env)
        scripts = [partial(run, [sys.executable, "-c", code]) for code in (ours, peer)]
        np.testing.assert_allclose(*(list(map(float, s().stdout.split())) for s in scripts), 1e-4)
        return Timed(*quickest(*scripts, seconds=12))


_GNLS = "gnls({}, d, start = start, weights = varPower())"
_NLME = "nlme({}, d, Asym + xmid + scal ~ 1, pdDiag(Asym + xmid ~ 1), ~Plot, start = start)"
_RANDOM = nl.Random(["Asym", "xmid"], by="Plot")

#: A short name, the work, the peer, the target ratio, and the comparison.
RACES: list[tuple[str, str, str, float | None, Callable[[Generator], Timed]]] = [
    ("bootstrap", "2,000 bootstrap refits", "`leastsq` loop", 12, bootstrap),
    (
        "each",
        "`fit_each`, 1,000 groups, from a start",
        "`leastsq` loop",
        8,
        partial(each, start=START, search=False),
    ),
    ("each_search", "the same with no start", "that loop, from good starts", 2, each),
    ("screen", "a screen of 1,000, a third inactive", "`curve_fit` loop", 2, screen_race),
    (
        "hard_screen",
        "the same with many partial curves",
        "`curve_fit` loop",
        None,
        partial(screen_race, decades=WIDE),
    ),
    ("each_peak", "2,000 peaks of 250 rows", "`curve_fit` from the highest point", 2, peak_race),
    ("each_wave", "2,000 waves of 250 rows", "`curve_fit` from an FFT", 2, wave_race),
    ("shared", "200 groups, one parameter shared", "sparse `least_squares`", 3, shared),
    ("million", "1,000,000 rows, no start", "`curve_fit` from a good start", 2, million),
    ("profile", "profile intervals", "iminuit's MINOS", 2, profile),
    ("single", "one fit from a start", "lmfit", 1, single),
    ("curve_fit", "the same", "`curve_fit`", None, partial(single, against_lmfit=False)),
    (
        "gnls",
        "soybean, power variance",
        "R's `gnls`",
        5,
        partial(soybean, call=_GNLS, variance=nl.Power()),
    ),
    (
        "nlme",
        "soybean, mixed effects",
        "R's `nlme`",
        2,
        partial(soybean, call=_NLME, random=_RANDOM),
    ),
    ("mixed_bootstrap", "500 bootstrap refits of it", "a loop of `nlme`", 10, mixed_bootstrap),
    ("function", "eight Python functions, no start", "`differential_evolution`", 2, without_start),
    ("function_start", "the same from a start", "lmfit", 1, from_start),
    ("nist", "a NIST problem, no start, median", "25 lmfit fits", 1, nist),
    ("suggest", "`suggest` over the library", "1,000 lmfit fits", 2, suggest),
    ("first_fit", "import and a first fit", "the same with lmfit", 2, first_fit),
    ("loess", "loess with a band", "R's `loess`", None, partial(loess, rows=50)),
    ("long_loess", "the same on 5,000 rows", "R's `loess`", None, partial(loess, rows=5000)),
]
