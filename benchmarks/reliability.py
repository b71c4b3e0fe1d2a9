"""How often the search finds the optimum, and how often fits are flagged. All data are simulated.

python -m benchmarks.reliability RANGES [--draws N] [--seed N]

RANGES is a JSON file with a list `models`; each has a library `name`, its `formula`, `fixed`
constants, `ranges` for the parameters, an `x_range` and an `x_scale`.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nlwidgets as nl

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
    """With 40 points and noise of 2% of the response's span, called and typed out."""
    x = (np.geomspace if entry["x_scale"] == "log" else np.linspace)(*entry["x_range"], 40)
    for _ in range(draws):
        truth = {name: rng.uniform(*span) for name, span in entry["ranges"].items()}
        y = nl.models[entry["name"]](x, **truth, **entry["fixed"])
        data = {"x": x, "y": y + rng.normal(0, 0.02 * np.ptp(y), len(x))}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranges", type=Path)
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nl.FitWarning)
    rng, draws = np.random.default_rng(arguments.seed), arguments.draws
    entries = [one for one in json.loads(arguments.ranges.read_text())["models"] if one["ranges"]]
    table = pd.DataFrame(row for entry in entries for row in recoveries(entry, rng, draws))
    print(table.groupby("form").agg({"found": ["size", "sum", "mean"], "flagged": "mean"}))
    by_model = table.groupby(["form", "model"])[["found", "flagged"]].mean()
    print(by_model.query("found < 1 or flagged > 0.05"))
    noise = pd.Series({m: np.mean(list(flagged_on_noise(m, rng, 4 * draws))) for m in NOISE_MODELS})
    print(f"Flagged on pure noise: {noise.mean():.1%}", noise, sep="\n")


if __name__ == "__main__":
    main()
