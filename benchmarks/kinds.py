"""Each kind of work at its usual size, and at 10 and 100 times that. The data are simulated.

python -m benchmarks.kinds [--seed N] [--times 1 10 100] [NAME ...]

In code the work is a fit with no start, its flags and its intervals. In the widget it is pressing
Fit, opening the tabs and excluding a point, each until the background work has ended. The longest
answer is the longest that any of those kept the page waiting before it could show progress.
Memory is the most that the work in code allocated at once, in a run of its own.
"""

import argparse
import math
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import nlwidgets as nl
from benchmarks import plates
from benchmarks.timing import once
from nlwidgets.arrays import Array
from nlwidgets.progress import watched


@dataclass(frozen=True)
class Work:
    data: pd.DataFrame
    model: Any
    options: dict[str, Any] = field(default_factory=dict)
    y: Any = "y"

    def in_code(self) -> object:
        return self.fit().conf_int()

    def fit(self) -> nl.Fit:
        return nl.fit(self.model, self.data, x="x", y=self.y, **self.options)

    def opened(self) -> nl.CurveFitter:
        return nl.CurveFitter(self.data, y=self.y, model=self.model, **self.options | {"x": "x"})


class Formula(Work):
    """One that names its own columns."""

    def fit(self) -> nl.Fit:
        return nl.fit(f"y ~ {self.model}", self.data, **self.options)


class Standards(Work):
    def in_code(self) -> object:
        return self.fit().calibrate(sample="sample")


class Plate(Work):
    def in_code(self) -> object:
        return nl.fit_each(self.model, self.data, x="x", y="y", **self.options).tidy()


class Spectrum(Work):
    def in_code(self) -> object:
        return nl.fit_peaks(self.data, "x", "y").peaks()


def _noisy(rng: Generator, x: Array, y: Array, share: float = 0.03, **more: Any) -> pd.DataFrame:
    return pd.DataFrame({"x": x, "y": rng.normal(y, share * np.ptp(y)), **more})


def _doses(rows: int) -> tuple[Array, Array]:
    x = np.resize(np.geomspace(0.01, 100, 12), rows)
    return x, 0.1 + 2.5 / (1 + (2 / x) ** 1.2)


def _rise(x: Array, top: float, rate: float, lag: float) -> Array:
    return top * (1 - np.exp(-rate * np.maximum(x - lag, 0)))


def _rise_by_loop(x: Array, top: float, rate: float, lag: float) -> list[float]:
    return [-top * math.expm1(-rate * (float(one) - lag)) if one > lag else 0.0 for one in x]


def function(curve: Callable[..., Any], rng: Generator, times: int) -> Work:
    x = np.linspace(0, 20, 50 * times)
    return Work(_noisy(rng, x, _rise(x, 8, 0.3, 3.1)), curve)


def tied(rng: Generator, times: int) -> Work:
    x = np.linspace(0, 30, 50 * times)
    y = 6 * np.exp(-x / 2) + 3 * np.exp(-x / 10)
    return Formula(_noisy(rng, x, y, 0.01), "a*exp(-k*x) + b*exp(-k/5*x); k = 1/tau")


def rate_equations(rng: Generator, times: int) -> Work:
    x = np.linspace(0, 12, 25 * times)
    y = 200 / (1 + 32 * np.exp(-0.8 * x))
    return Formula(_noisy(rng, x, y), "N; N' = r*N*(1 - N/K)", {"x": "x"})


def two_responses(rng: Generator, times: int) -> Work:
    x = np.linspace(0.2, 20, 25 * times)
    parent, product = 10 * np.exp(-0.4 * x), 16 * (np.exp(-0.15 * x) - np.exp(-0.4 * x))
    data = _noisy(rng, x, parent, z=rng.normal(product, 0.2))
    return Formula(data, "A; z ~ B; A' = -a*A; B' = a*A - b*B; B(0) = 0", {"x": "x"})


def spectrum(rng: Generator, times: int) -> Work:
    x = np.linspace(0, 100, 500 * times)
    y = sum(rng.uniform(3, 9) * np.exp(-((x - at) ** 2) / 18) for at in (20, 33, 55, 64, 85))
    peaks = " + ".join(["gaussian(x)"] * 5)
    return Spectrum(_noisy(rng, x, 1 + y, 0.02), f"c + {peaks}")


def wide_table(rng: Generator, times: int) -> Work:
    x, y = _doses(12 * times)
    columns = {f"well {at}": rng.normal(y, 0.08) for at in range(3)}
    return Work(pd.DataFrame({"x": x, **columns}), "dose_response", y=list(columns))


def inhibition(rng: Generator, times: int) -> Work:
    x, inhibitor = (
        np.resize(np.geomspace(0.5, 40, 8), 32 * times),
        np.repeat([0, 1, 3, 9], 8 * times),
    )
    y = 20 * x / (4 * (1 + inhibitor / 2) + x)
    return Formula(_noisy(rng, x, y, i=inhibitor), "mixed_inhibition(x, i)")


def standard_curve(rng: Generator, times: int) -> Work:
    standards = _noisy(rng, *_doses(24), 0.01)
    read = np.repeat(rng.uniform(0.2, 2.5, 36 * times), 2)
    unknowns = pd.DataFrame({"y": rng.normal(read, 0.025), "sample": np.arange(len(read)) // 2})
    return Standards(pd.concat([standards, unknowns], ignore_index=True), "dose_response")


def censored(limit: float, rng: Generator, times: int) -> Work:
    data = _noisy(rng, *_doses(36 * times))
    data["y"] = [f">{limit}" if one > limit else one for one in data.y]
    return Work(data, "dose_response")


def errors_in_x(rng: Generator, times: int) -> Work:
    x = np.linspace(1, 20, 30 * times)
    data = _noisy(rng, rng.normal(x, 0.2), 9 * np.exp(-x / 6), 0.02, sx=0.2, sy=0.15)
    return Work(data, "exponential_decay", {"sd": "sy", "sd_x": "sx"})


def plate(rng: Generator, times: int) -> Work:
    data = plates.as_table(*plates.screen(rng, 96 * times))
    return Plate(data, "dose_response", {"each": "g"})


KINDS: dict[str, Callable[[Generator, int], Work]] = {
    "a formula with ties": tied,
    "a traced function": partial(function, _rise),
    "a function with a loop": partial(function, _rise_by_loop),
    "a rate equation": rate_equations,
    "two states and responses": two_responses,
    "five peaks": spectrum,
    "a wide table": wide_table,
    "inhibition": inhibition,
    "a standard curve": standard_curve,
    "some values censored": partial(censored, 2.55),
    "a plateau censored": partial(censored, 1.2),
    "errors in x": errors_in_x,
    "a plate": plate,
}


def _in_widget(work: Work) -> tuple[float, float]:
    """Seconds for all the actions, and for the longest answer."""
    widget = work.opened()
    bench = widget.bench
    bench.jobs.wait()
    actions = [partial(bench.edit, "fit")]
    tabs = ["summary", "code"] + ["residuals", "predict"] * (not bench.state.each)
    actions += [partial(bench.arrange, "tab", tab) for tab in [*tabs, None]]
    if not bench.state.each:
        actions.append(partial(bench.edit, "toggle_rows", rows=[3]))
    times = np.array([(once(action), once(bench.jobs.wait)) for action in actions])
    widget.close()
    return times.sum(), times[:, 0].max()


def _megabytes(work: Work) -> float:
    tracemalloc.start()
    work.in_code()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _row(work: Work) -> str:
    seconds = once(work.in_code), *_in_widget(work)
    figures = [len(work.data), *(1e3 * one for one in seconds), max(_megabytes(work), 1)]
    return " | ".join(f"{one:,.0f}" for one in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(KINDS))
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Work | Rows | Code, ms | Widget, ms | Longest answer, ms | Memory, MB |")
    print("|---|" + "--:|" * 5)
    with watched(lambda label, fraction: None, Event()):
        for name in arguments.names:
            rng = np.random.default_rng(arguments.seed)
            _row(KINDS[name](rng, 1))  # Imports and first uses are not what is timed.
            for times in arguments.times:
                print(f"| {name} | {_row(KINDS[name](rng, times))} |", flush=True)


if __name__ == "__main__":
    main()
