"""Simulated curves of the library's models, drawn around the models' own example values."""

from typing import Any

import numpy as np

import nlwidgets as nl
from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate

#: Each parameter is drawn from within this share of its example value.
SPREAD = 0.3


def entries() -> list[dict[str, Any]]:
    """For each model of one x that has parameters: their `ranges`, its constants and its x."""
    return [
        {
            "name": name,
            "formula": model.formula,
            "fixed": {one: model.example_values[one] for one in model.constants},
            "ranges": {
                one: sorted(model.example[one] * (1 + side * SPREAD) for side in (-1, 1))
                for one in model.parameters
            },
            "x_range": model.x_range,
            "x_scale": model.x_scale,
        }
        for name, model in nl.models.items()
        if model.parameters and len(model.predictors) == 1
    ]


def simulate(
    entry: dict[str, Any], rng: np.random.Generator
) -> tuple[dict[str, float], dict[str, Array]]:
    """True values within the model's limits, and 40 points with noise of 2% of their span."""
    model = nl.models[entry["name"]]
    x = (np.geomspace if entry["x_scale"] == "log" else np.linspace)(*entry["x_range"], 40)
    for _ in range(1000):
        truth = {name: rng.uniform(*span) for name, span in entry["ranges"].items()}
        values = truth | entry["fixed"]
        if all(evaluate(limit.margin, {}, values) >= 0 for limit in model.conditions):
            y = model(x, **values)
            if np.isfinite(y).all() and np.ptp(y) > 0:
                return truth, {"x": x, "y": y + rng.normal(0, 0.02 * np.ptp(y), len(x))}
    raise ValueError(f"No values in the ranges of {model.name} draw a curve.")
