"""How often the 95% interval of an unknown sample holds its true amount, on simulated plates.

Run `python -m benchmarks.standard_curves [plates] [case ...]`.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import nlwidgets as nl

STANDARDS = np.repeat([0, *(2000 / 2.5 ** np.arange(8))], 2)
AMOUNTS = {"low": 8.0, "middle": 100.0, "high": 900.0}


class Case(NamedTuple):
    #: From the true readings of one plate, the observed ones.
    noise: Callable[[np.random.Generator, np.ndarray], Any]
    options: dict[str, Any]
    formula: str = "y ~ dose_response(x)"
    plates: int = 1
    dilutions: tuple[int, ...] = (1,)
    scale: float = 1.0


def even(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return rng.normal(y, 0.03)


def proportional(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return rng.normal(y, 0.04 * y)


CASES = {
    "constant": Case(even, {}),
    "dilutions": Case(even, {}, dilutions=(1, 4, 16)),
    "weights": Case(proportional, {"weights": "1/y^2"}),
    "power": Case(proportional, {"variance": nl.Power()}),
    "power_dilutions": Case(proportional, {"variance": nl.Power()}, dilutions=(1, 4, 16)),
    "logs": Case(proportional, {}, "log(y) ~ log(dose_response(x))"),
    "gamma": Case(lambda rng, y: rng.gamma(200, y / 200), {"family": "gamma"}),
    "poisson": Case(lambda rng, y: rng.poisson(y), {"family": "poisson"}, scale=300),
    "binomial": Case(lambda rng, y: rng.binomial(200, y), {"family": nl.Binomial(200)}, scale=0.3),
    "huber": Case(lambda rng, y: y + 0.03 * rng.standard_t(5, len(y)), {"loss": "huber"}),
    "censored": Case(lambda rng, y: [v if v < 2.75 else ">2.75" for v in even(rng, y)], {}),
    "by_plate": Case(even, {"by": "plate"}, plates=3),
    "random_plate": Case(even, {"random": nl.Random(["top"], by="plate")}, plates=5),
}


def covered(case: Case, rng: np.random.Generator) -> pd.Series:
    """For one experiment, by amount. A sample with no interval counts as missed."""
    wells = [
        (name, c * case.dilutions[len(case.dilutions) // 2], d)
        for name, c in AMOUNTS.items()
        for d in case.dilutions
        for _ in range(2)
    ]
    unknown = pd.DataFrame(wells, columns=["sample", "amount", "dilution"])
    one = pd.concat([pd.DataFrame({"x": STANDARDS}), unknown], ignore_index=True)
    data = pd.concat([one.assign(plate=at) for at in range(case.plates)], ignore_index=True)
    x = data["x"].fillna(data["amount"] / data["dilution"]).to_numpy()
    top = rng.normal(2.9, 0.2 * (case.plates > 1), case.plates)[data["plate"]]
    true = case.scale * (0.1 + (top - 0.1) * x**1.15 / (x**1.15 + 120**1.15))
    data["y"] = case.noise(rng, true)
    found = nl.fit(case.formula, data, **case.options).calibrate(dilution="dilution")
    names = found.index.get_level_values("sample")
    truth = unknown.groupby("sample")["amount"].first()[names].to_numpy()
    return ((found["lower"] <= truth) & (truth <= found["upper"])).groupby(names).mean()


def main(plates: str = "500", *names: str) -> None:
    warnings.simplefilter("ignore", nl.FitWarning)
    for name in names or CASES:
        rng = np.random.default_rng(0)
        shares = pd.DataFrame([covered(CASES[name], rng) for _ in range(int(plates))]).mean()
        print(f"{name:16}", *(f"{amount} {shares[amount]:.1%}" for amount in AMOUNTS), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
