"""The questions that the tabs put to the fit on show. None means "not asked, or not ready"."""

import math
import re

import numpy as np
import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.api.result import Fit
from nlwidgets.engine.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import shown, typed
from nlwidgets.workbench.predicting import new_rows
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.starts import held_predictors

REPLICATES = 2000
_MOST_VALUES = 20
_MOST_CONTRASTED = 20


def on_show(bench: Workbench) -> Fitted:
    if bench.results.shown is None:
        waiting = bench.results.is_waiting
        raise InputError("Fitting…" if waiting else "Nothing is fitted yet. Press Fit.")
    return bench.results.shown


def _numbers(text: str, origin: pd.Timestamp | None = None) -> list[float]:
    """A list such as "1, 2.5; 10". A comma with no space after it belongs to its number."""
    pieces = [piece for piece in re.split(r";|,\s", text) if piece.strip()]
    if len(pieces) > _MOST_VALUES:
        raise InputError(f"Give at most {_MOST_VALUES} values here. `w.result` takes any number.")
    return [typed(piece, origin) for piece in pieces]


def y_at_x(bench: Workbench) -> pd.DataFrame | None:
    """A row for each group and x, with the interval that the chart's band has."""
    fitted = on_show(bench)
    state, candidate = fitted.state, fitted.candidate
    points = bench.source.points(state, candidate)
    if not (xs := _numbers(bench.desk.at_x, points.origins[state.x])):
        return None
    groups = len(points.labels) if bench.source.curves(state, candidate).layout.grouped else 1
    held = held_predictors(bench.state, bench.source, candidate)
    interval = "prediction" if bench.state.view.band == "prediction" else "confidence"

    def predict(fit: Fit) -> pd.DataFrame:
        new = new_rows(fitted, points.positions[points.firsts[:groups]], np.array(xs), held)
        places = [shown(x, points.origins[state.x], within=0) for x in xs]
        index = [f"{g}, {x}" if groups > 1 else x for g in points.labels[:groups] for x in places]
        found = fit.predict(new, interval, per_unit=False).set_axis(pd.Index(index, name=state.x))
        return found.rename(columns={"fit": "estimate"})

    return bench.results.of(fitted, "Predicting", predict, *xs, interval, *held.items())


def x_at_y(bench: Workbench) -> pd.DataFrame | None:
    fitted, ys = on_show(bench), _numbers(bench.desk.at_y)
    if not ys:
        return None
    held = held_predictors(bench.state, bench.source, fitted.candidate)

    def solve(fit: Fit) -> pd.DataFrame:
        found = fit.inverse(ys, x=fitted.state.x, at=held or None)
        return found.rename_axis([fitted.state.y if n == "y" else n for n in found.index.names])

    return bench.results.of(fitted, "Solving for x", solve, *ys, *held.items())


def derived(bench: Workbench) -> pd.DataFrame | None:
    fitted, text = on_show(bench), bench.desk.quantity.strip()
    if not text:
        return None
    return bench.results.of(fitted, "Deriving", lambda fit: fit.derive(text), text)


def bootstrapped(bench: Workbench) -> pd.DataFrame | None:
    def limits(fit: Fit) -> pd.DataFrame:
        replicates = fit.bootstrap(REPLICATES, seed=0)
        found = pd.concat([fit.params, replicates.conf_int()], axis=1)
        found.attrs["failed"] = replicates.n_failed
        return found

    if not bench.desk.bootstrap:
        return None
    return bench.results.of(on_show(bench), "Bootstrapping", limits, is_long=True)


def grouped_parameters(fit: Fit) -> list[str]:
    return list(dict.fromkeys(bare(name) for name in fit.params.index if name != bare(name)))


def contrasted_name(bench: Workbench) -> str:
    names = grouped_parameters(on_show(bench).fit)
    return next((name for name in names if name == bench.desk.contrast), names[0])


def contrast_factors(bench: Workbench) -> tuple[str, ...]:
    """The columns that the contrasted parameter follows."""
    design = on_show(bench).fit.solution.problem.designs[contrasted_name(bench)]
    return tuple(dict.fromkeys(column for term in design for column in term))


def contrasted(bench: Workbench) -> pd.DataFrame | None:
    """Between all groups, or the levels of one factor: within the other, or averaged over it."""
    desk, name, factors = bench.desk, contrasted_name(bench), contrast_factors(bench)
    factor = desk.contrast_factor if desk.contrast_factor in factors else None
    within = (
        next((f for f in factors if f != factor), None) if factor and desk.contrast_within else None
    )
    levels = on_show(bench).fit.solution.problem.mean.layout.levels
    if math.prod(len(levels[f]) for f in factors if factor in (None, f)) > _MOST_CONTRASTED:
        raise InputError(
            "There are too many pairs to list. `w.result.contrasts` takes a `reference`."
        )
    ratio = desk.contrast_kind == "ratio"

    def contrasts(fit: Fit) -> pd.DataFrame:
        return fit.contrasts(name, factor=factor, within=within, ratio=ratio)

    key = name, factor, within, ratio
    return bench.results.of(on_show(bench), "Comparing groups", contrasts, *key)


def across_candidates(bench: Workbench) -> pd.DataFrame | None:
    """One quantity under each candidate, and its model average."""
    text, fits = bench.desk.rival_quantity.strip(), bench.results.in_order
    if not text or not fits:
        return None
    each = [piece.strip() for piece in text.split(";")]

    def work() -> pd.DataFrame:
        found = compare(*(one.fit for one in fits), derive=each if len(each) > 1 else text)
        return found[["estimate", "se", "lower", "upper"]]

    return bench.jobs.later((fits, text), work, "Deriving")
