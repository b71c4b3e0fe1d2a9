"""Every public call and widget action, in ms, as rows and groups grow. The data are simulated.

python -m benchmarks.wide [--seed N] [--model NAME] [ROWSxGROUPS ...]

Each is timed once, on a fresh fit or in the order shown. The widget's times are the kernel's,
until all its background work is done; `benchmarks.widget_latency` times the browser.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from threading import Event
from typing import Any

import numpy as np
import pandas as pd

import nlwidgets as nl
from benchmarks.timing import once
from nlwidgets.progress import watched

SIZES = ["50x1", "5000x1", "500000x1", "5000x20", "500000x20", "50000x2000", "500000x2000"]
TABS = ("models", "groups", "start", "summary", "residuals", "compare", "predict", "code")
Work = tuple[str, Callable[[], Any]]


def simulate(model: nl.Model, rows: int, groups: int, rng: np.random.Generator) -> pd.DataFrame:
    """The model's example curve, with a height for each group and 3% noise."""
    space = np.geomspace if model.x_scale == "log" else np.linspace
    x, g = rng.choice(space(*model.x_range, 10_000), rows), np.arange(rows) % groups
    y = model(x, **model.example_values) * rng.normal(1, 0.1, groups)[g]
    return pd.DataFrame({"g": g, "x": x, "y": y + rng.normal(0, 0.03 * np.ptp(y), rows)})


def calls(model: nl.Model, data: pd.DataFrame, by: dict[str, str]) -> Iterator[Work]:
    formula, last = f"y ~ {model.name}(x)", model.parameters[-1]
    fit = nl.fit(formula, data, by=by)
    rival, middle = fit.update("y ~ logistic4(x)", by=None), float(data.y.mean())

    def fresh() -> nl.Fit:
        return nl.Fit(fit.solution)

    yield "fit", partial(nl.fit, formula, data, by=by)
    yield "fit, exponential variance", partial(fit.update, variance=nl.Exponential())
    yield "fit, Huber", partial(fit.update, loss="huber")
    if by:
        yield "fit, mixed", partial(fit.update, by=None, random=nl.Random(list(by), by="g"))
        yield "fit_each", partial(nl.fit_each, formula, data, each="g")
        yield "anova", lambda: fresh().anova()
        yield "contrasts", lambda: fresh().contrasts(next(iter(by)), reference="0")
    else:
        yield "suggest", partial(nl.suggest, data, x="x", y="y")
        yield "loess", lambda: nl.loess("y ~ x", data).predict(data[:50])
    yield "summary", lambda: str(fresh().summary())
    yield "conf_int", lambda: fresh().conf_int()
    yield "predict", lambda: fresh().predict(data)
    yield "augment", lambda: fresh().augment()
    yield "derive", lambda: fresh().derive(f"log(abs({last}))")
    yield "inverse", lambda: fresh().inverse(y=middle)
    yield "features", lambda: fresh().features()
    yield "diagnostics", lambda: str(fresh().diagnostics())
    yield "bootstrap(100)", lambda: fresh().bootstrap(100)
    yield "cross_validate(5)", lambda: fresh().cross_validate(5)
    yield "compare", lambda: nl.compare(fresh(), rival)
    yield "plot", lambda: fresh().plot().savefig(BytesIO())
    yield "plot_diagnostics", lambda: fresh().plot_diagnostics().savefig(BytesIO())
    yield "to_code", lambda: fresh().to_code(data_name="data")
    yield "report", lambda: fresh().report()


def actions(model: nl.Model, data: pd.DataFrame, by: dict[str, str]) -> Iterator[Work]:
    opened: list[Any] = []

    def settled(action: Callable[..., Any], *args: Any, **keywords: Any) -> None:
        action(*args, **keywords)
        opened[0].bench.jobs.wait()

    def open_widget() -> None:
        opened.append(nl.CurveFitter(data, x="x", y="y", model=model.name, by=by or None))

    yield "widget: open", partial(settled, open_widget)
    if not opened:
        return
    bench = opened[0].bench
    yield "widget: Fit", partial(settled, bench.edit, "fit")
    for tab in TABS:
        yield f"widget: {tab} tab", partial(settled, bench.arrange, "tab", tab)
    settled(bench.arrange, "tab", None)
    yield "widget: exclude a point", partial(settled, bench.edit, "toggle_rows", rows=[3])
    yield "widget: export", partial(opened[0].to_code, data_name="data")
    yield "widget: change the model", partial(settled, bench.edit, "set_model", value="gompertz4")
    opened[0].close()


def column(model: nl.Model, size: str, rng: np.random.Generator) -> dict[str, str]:
    rows, groups = map(int, size.split("x"))
    data = simulate(model, rows, groups, rng)
    by = dict.fromkeys(model.parameters[:2], "g") if groups > 1 else {}
    times = {}
    for source in (calls, actions):
        for name, work in source(model, data, by):
            times[name] = "refused"
            with suppress(nl.InputError):
                times[name] = f"{once(work) * 1e3:,.0f}"
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--model", default="chapman_richards")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nl.FitWarning)
    model, rng = nl.models[arguments.model], np.random.default_rng(arguments.seed)
    with watched(lambda label, fraction: None, Event()):
        column(model, "200x2", rng)  # Imports and first uses are not what is timed.
        table = pd.DataFrame({size: column(model, size, rng) for size in arguments.sizes})
    print("| |", " | ".join(table.columns), "|\n|---|" + "--:|" * table.shape[1])
    for name, row in table.fillna("").iterrows():
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
