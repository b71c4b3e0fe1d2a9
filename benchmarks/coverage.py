"""How often 95% intervals cover the truth, and how often a correct model fails a check.

    python -m benchmarks.coverage [replicates]

The data are simulated and seeded. Each replicate is fitted as a user would fit it, with no start.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import nlwidgets as nl

#: For each model: its true parameters, x (each value twice), and the SD of the errors.
DESIGNS = {
    "michaelis_menten": ({"vmax": 200, "km": 0.1}, np.geomspace(0.01, 1.5, 15), 8),
    "exponential_decay": ({"y0": 100, "k": 0.3}, np.linspace(0, 12, 15), 4),
    "logistic": ({"ymax": 20, "k": 0.12, "tm": 50}, np.linspace(0, 100, 20), 0.8),
    "gaussian": ({"ymax": 10, "x0": 5, "s": 1.5}, np.linspace(0, 10, 25), 0.5),
    "linear_plateau": ({"a": 2, "b": 0.04, "xs": 110}, np.linspace(0, 240, 17), 0.3),
}


def replicate(name: str, rng: np.random.Generator) -> dict[str, float]:
    truth, x, sd = DESIGNS[name]
    model, doubled = nl.models[name], np.repeat(x, 2)
    y = model(doubled, **truth) + rng.normal(0, sd, len(doubled))
    fit = nl.fit(f"y ~ {name}(x)", {"x": doubled, "y": y})
    limits, curve = fit.conf_int(), model(x, **truth)
    new, checks = curve + rng.normal(0, sd, len(x)), fit.diagnostics()

    def covered(table: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        return (table["lower"].to_numpy() <= values) & (values <= table["upper"].to_numpy())

    found = dict(
        zip(limits.index, covered(limits, pd.Series(truth)[limits.index].to_numpy()), strict=True)
    )
    found["confidence band"] = covered(fit.predict(x), curve).mean()
    found["prediction band"] = covered(fit.predict(x, "prediction"), new).mean()
    alarms = (checks.table["p"].dropna() < 0.05).to_dict() | {"any, after Holm": not checks.passed}
    return found | {f"alarm: {check}": alarm for check, alarm in alarms.items()}


def simulate(name: str, replicates: int) -> pd.Series:
    """Percentages."""
    rng = np.random.default_rng([0, list(DESIGNS).index(name)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nl.FitWarning)
        return (
            100
            * pd.DataFrame([replicate(name, rng) for _ in range(replicates)], dtype=float).mean()
        )


def main(replicates: int) -> None:
    alarms = {}
    for name in DESIGNS:
        rates = simulate(name, replicates)
        is_alarm = rates.index.str.startswith("alarm")
        alarms[name] = rates[is_alarm]
        covered = ", ".join(f"{what} {rate:.1f}" for what, rate in rates[~is_alarm].items())
        print(f"{name}: {covered}", flush=True)
    print(pd.DataFrame(alarms).round(1).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000)
