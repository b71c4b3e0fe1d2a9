"""`python -m benchmarks.dynamics [SEED [NAME ...]]`: rate equations beside lmfit around `odeint`.

Both begin 5% away from the truth, pool the responses, and give standard errors. The peer's
rates are straight-line Python, as a user would write them, and its bootstrap is a loop of its fit
from the estimates.
"""

import sys
import warnings
from collections.abc import Callable
from time import process_time

import lmfit
import numpy as np
import pandas as pd
from scipy.integrate import odeint

import nlwidgets as nl
from benchmarks.systems import SYSTEMS, Case
from nlwidgets.arrays import Array
from nlwidgets.dynamics.equations import integrand
from nlwidgets.formula.evaluate import program
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import param, rewrite

REPLICATES, LOOPED = 1000, 20


def _peer(fit: nl.Fit, data: pd.DataFrame) -> Callable[[dict[str, float]], Array]:
    """The curve as its user would write it: one `odeint` for each dose."""
    equations = fit.curve.system.equations
    own = integrand(equations, ())
    shown = (as_shown(tree) for tree in fit.curve.responses)
    responses = program(
        *(rewrite(tree, lambda n: param(n.value) if n.op == "state" else n) for tree in shown)
    )
    doses = data.dose.unique().tolist() if "dose" in data else [0.0]
    times = data.t.to_numpy()[: len(data) // len(doses)]
    grid = np.append(0.0, times)

    def curve(values: dict[str, float]) -> Array:
        found = []
        for dose in doses:
            given = [*[dose] * len(equations.covariates), *map(values.get, equations.parameters)]
            rates, start = own.on_floats(given), own.starts({"dose": dose}, values)[: own.size]
            states = odeint(rates, start, grid)[1:].T
            named = dict(zip(equations.states, states, strict=True))
            found.append(responses({"t": times, "dose": dose}, values | named))
        return np.concatenate(found, axis=1).ravel()

    return curve


def _seconds(work: Callable[[], object], times: int = 3) -> float:
    spent = []
    for _ in range(times):
        began = process_time()
        work()
        spent.append(process_time() - began)
    return min(spent)


def _row(case: Case, rng: np.random.Generator) -> list[str]:
    truth, data = case.draw(rng)
    start = {name: value * rng.choice([0.95, 1.05]) for name, value in truth.items()}
    options = {"x": "t", "variance": nl.Constant()}

    def ours() -> nl.Fit:
        return nl.fit(case.formula, data, start=start, search=False, **options)

    fit = ours()
    curve = _peer(fit, data)
    y = data.drop(columns=["t", "dose"], errors="ignore").to_numpy().T.ravel()

    def misses(given: lmfit.Parameters, y: Array) -> Array:
        try:
            return curve(given.valuesdict()) - y
        except ValueError:  # A trial took the power of a negative state, and is turned down.
            return 1e3 * y

    def theirs(begin: dict[str, float], y: Array) -> lmfit.minimizer.MinimizerResult:
        return lmfit.minimize(misses, lmfit.create_params(**begin), args=(y,))

    best = fit.params.to_dict()
    fitted = curve(best)
    redrawn = fitted + rng.choice(y - fitted, (LOOPED, len(y)))
    one, booted = (
        _seconds(lambda: ours().se),
        _seconds(lambda: fit.bootstrap(REPLICATES, seed=0), 1),
    )
    looped = _seconds(lambda: [theirs(best, own) for own in redrawn], 1) * REPLICATES / LOOPED
    began = process_time()
    unaided, searched = nl.fit(case.formula, data, **options), process_time() - began
    return [
        str(len(fit.curve.system.equations.states)),
        f"{1e3 * one:,.0f}",
        f"{_seconds(lambda: theirs(start, y)) / one:.1f}x",
        f"{theirs(start, y).chisqr / fit.rss:.4g}",
        f"{booted:.2f}",
        f"{looped / booted:.0f}x",
        f"{searched:.2f}",
        "yes" if unaided.rss < fit.rss * (1 + 1e-5) else "no",
    ]


def main() -> None:
    seed, *names = sys.argv[1:] or ["0"]
    warnings.simplefilter("ignore")
    heads = "System|States|From a start, ms|Ratio|Peer's RSS over ours|Bootstrap, s|Ratio"
    heads += "|No start, s|As good"
    print(f"| {heads.replace('|', ' | ')} |\n|---|{'--:|' * 7}---|")
    for name in names or SYSTEMS:
        row = _row(SYSTEMS[name], np.random.default_rng(int(seed)))
        print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
