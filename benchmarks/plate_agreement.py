"""Whether `nl.fit_each` says of each simulated group what `nl.fit` says of that group alone.

`python -m benchmarks.plate_agreement [SEED]`. A batch shares starts and screens its flags, and
this counts what that changes.
"""

import sys
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

import nlwidgets as nl
from benchmarks.plates import WIDE, as_table, peaks, screen, waves
from nlwidgets.arrays import Array
from nlwidgets.inference.flag import codes_of

COUNT = 300
LIBRARY = ("logistic", "gompertz", "michaelis_menten", "exponential_decay", "log_logistic4")


def _with_noise(rng: Generator, x: Array, y: Array, most: float) -> tuple[Array, Array]:
    """Each curve gets its own amount, up to this share of its range."""
    sizes = np.ptp(y, axis=1, keepdims=True) * rng.uniform(0.02, most, (len(y), 1))
    return x, y + sizes * rng.normal(size=y.shape)


def cases(rng: Generator) -> Iterator[tuple[str, str, tuple[Array, Array]]]:
    yield "A screen", "dose_response(x)", screen(rng, COUNT)
    yield "With many partial curves", "dose_response(x)", screen(rng, COUNT, WIDE)
    x, y = screen(rng, COUNT, WIDE)
    yield "The same with no duplicates", "dose_response(x)", (x[::2], y[:, ::2])
    yield "Noisy peaks", "y0 + gaussian(x)", _with_noise(rng, *peaks(rng, COUNT), 0.4)
    yield "Noisy waves", "sinusoid(x)", _with_noise(rng, *waves(rng, COUNT), 0.4)
    for name in LIBRARY:
        model = nl.models[name]
        x = (np.geomspace if model.x_scale == "log" else np.linspace)(*model.x_range, 14)
        truths = (
            {n: v * rng.lognormal(0, 0.5) for n, v in model.example.items()} for _ in range(COUNT)
        )
        y = np.array([model(x, **truth) for truth in truths])
        yield f"`{name}` on 14 rows", f"{name}(x)", _with_noise(rng, x, y, 0.15)


def main() -> None:
    warnings.simplefilter("ignore")
    print(
        f"| Of {COUNT} groups | Flagged alone | Passed only in the batch | Flagged otherwise",
        end="",
    )
    print(" | Passed at a poorer optimum |\n|---|--:|--:|--:|--:|")
    for name, curve, (x, ys) in cases(np.random.default_rng(int(next(iter(sys.argv[1:]), 0)))):
        batch = nl.fit_each(f"y ~ {curve}", as_table(x, ys), each="g").glance()
        alone = [nl.fit(f"y ~ {curve}", {"x": x, "y": y}) for y in ys]
        status = np.array([", ".join(codes_of(fit.flags)) or "ok" for fit in alone])
        passes, differs = batch.status == "ok", batch.status != status
        is_poorer = batch.rss > np.array([fit.rss for fit in alone]) * (1 + 1e-5)
        masks = status != "ok", passes & differs, ~passes & differs, passes & is_poorer
        print(f"| {name} |", *(f"{mask.sum()} |" for mask in masks), flush=True)


if __name__ == "__main__":
    main()
