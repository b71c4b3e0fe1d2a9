"""How often the search finds the optimum, and how often fits are flagged. All data are simulated.

python -m benchmarks.reliability [--library] [--draws N] [--peer N] [--seed N]

With `--library`, every model of the library is drawn around its example values. Without it, hard
problems are drawn, and SciPy's `differential_evolution` is given the first `--peer` of each kind.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import nlwidgets as nl
from benchmarks.hard_problems import KINDS, Hard
from benchmarks.library import entries, simulate
from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate

NOISE_MODELS = [
    "logistic",
    "gompertz",
    "exponential_decay",
    "michaelis_menten",
    "log_logistic4",
    "linear_plateau",
    "bilinear",
    "power",
    "gaussian",
    "gaussian_baseline",
    "lorentzian",
    "two_gaussians",
    "sinusoid",
    "damped_sinusoid",
]


def recoveries(entry: dict[str, Any], rng: np.random.Generator, draws: int) -> Iterator[dict]:
    """Each draw is fitted twice: with the model called by name, and typed out."""
    for _ in range(draws):
        truth, data = simulate(entry, rng)
        for form, curve in (("called", f"{entry['name']}(x)"), ("typed", entry["formula"])):
            fit = nl.fit(f"y ~ {curve}", data, fixed=entry["fixed"])
            local = fit.update(start=truth, search=False)
            found = fit.rss <= local.rss * (1 + 1e-6)
            yield {"model": entry["name"], "form": form, "found": found, "flagged": bool(fit.flags)}


def flagged_on_noise(model: str, rng: np.random.Generator, draws: int) -> Iterator[bool]:
    for _ in range(draws):
        n = rng.choice([15, 40, 200])
        x = np.sort(rng.uniform(1, 50, n)) if rng.random() < 0.5 else np.linspace(1, 50, n)
        y = rng.normal(rng.choice([0, 10]), 1, n)
        yield bool(nl.fit(f"y ~ {model}(x)", {"x": x, "y": y}).flags)


def evolved(problem: Hard) -> float:
    """The RSS of `differential_evolution`, with a local fit from where it ends."""
    from scipy.optimize import differential_evolution

    tree, (x, y) = problem.tree, problem.data.values()

    def rss(population: Array) -> Array:
        values = dict(zip(problem.truth, population[..., None], strict=True))
        with np.errstate(all="ignore"):
            total = np.square(y - evaluate(tree, {"x": x}, values)).sum(axis=-1)
        return np.where(total < 1e100, total, 1e100)

    bounds = [bounds for _, *bounds in problem.truth.values()]
    found = differential_evolution(
        rss, bounds, seed=0, polish=False, vectorized=True, updating="deferred"
    )
    start = dict(zip(problem.truth, found.x, strict=True))
    return nl.fit(f"y ~ {problem.formula}", problem.data, start=start, search=False).rss


def hard_recovery(problem: Hard, with_peer: bool = False) -> dict[str, float]:
    formula = f"y ~ {problem.formula}"
    enough = nl.fit(formula, problem.data, start=problem.start, search=False).rss * (1 + 1e-6)
    began = time.process_time()
    fit = nl.fit(formula, problem.data)
    row = {
        "found": fit.rss <= enough,
        "worse and unflagged": fit.rss > enough and not fit.flags,
        "flagged": bool(fit.flags),
        "seconds": time.process_time() - began,
    }
    if with_peer:
        began = time.process_time()
        row["peer found"] = evolved(problem) <= enough
        row["peer seconds"] = time.process_time() - began
    return row


def report_hard(seed: int, draws: int, peer: int) -> None:
    rows = {
        (name, at): hard_recovery(kind(np.random.default_rng([seed, number, at])), at < peer)
        for number, (name, kind) in enumerate(KINDS.items())
        for at in range(draws)
    }
    table = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    means = table.groupby(level=0, sort=False).mean()
    means.loc["all"] = table.mean()
    print(f"Means of {draws} draws of each kind", means.round(3).to_string(), sep="\n")


def report_library(seed: int, draws: int) -> None:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(row for entry in entries() for row in recoveries(entry, rng, draws))
    table["silent_miss"] = ~table.found & ~table.flagged
    totals = {"found": ["size", "sum"], "silent_miss": "sum", "flagged": "mean"}
    print(table.groupby("form").agg(totals))
    by_model = table.groupby(["form", "model"])[["found", "flagged"]].mean()
    print(by_model.query("found < 1 or flagged > 0.05"))
    noise = pd.Series({m: np.mean(list(flagged_on_noise(m, rng, 4 * draws))) for m in NOISE_MODELS})
    print(f"Flagged on pure noise: {noise.mean():.1%}", noise, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", action="store_true")
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--peer", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nl.FitWarning)
    if arguments.library:
        report_library(arguments.seed, arguments.draws)
    else:
        report_hard(arguments.seed, arguments.draws, arguments.peer)


if __name__ == "__main__":
    main()
