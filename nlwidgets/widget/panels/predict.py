"""The Predict tab: y at x, x at y, any quantity of the parameters, and the bootstrap."""

import numpy as np
import pandas as pd

from nlwidgets.errors import counted, prose
from nlwidgets.widget.markup import (
    Html,
    checkbox,
    edit,
    field,
    join,
    menu,
    note,
    options,
    section,
    tag,
)
from nlwidgets.widget.panels.new_observation import new_observation
from nlwidgets.widget.panels.tables import days_note, estimates_table
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import answers
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import origin_of, x_resolution
from nlwidgets.workbench.numbers import in_full, to_resolution
from nlwidgets.workbench.predicting import cases_of
from nlwidgets.workbench.specs import response_name
from nlwidgets.workbench.starts import held_predictors

_BANDS = {"confidence": "for the curve", "prediction": "for a new observation"}


def _question(bench: Workbench, label: str, name: str, example: str) -> Html:
    sends = edit("desk", field=name)
    return field(
        label, getattr(bench.desk, name), sends, "field.wide", placeholder=f"such as {example}"
    )


def _bootstrap(bench: Workbench) -> Html:
    label = f"find the intervals in this tab by bootstrap, with {answers.REPLICATES:,} replicates"
    switch = checkbox(label, bench.desk.bootstrap, edit("desk", field="bootstrap"))
    return tag("div.line", switch, bench.desk.bootstrap and guarded(_replicates, bench))


def _replicates(bench: Workbench) -> Html:
    if (found := answers.replicates(bench)) is None:
        return note("Resampling…")
    failed = f"{counted(found.n_failed, 'replicate')} failed, and the limits may be too narrow."
    return note(f"A {found.kind} bootstrap with seed 0. ", bool(found.n_failed) and failed)


def _parameters(bench: Workbench) -> Html:
    fitted = answers.on_show(bench)
    return estimates_table(
        answers.bootstrapped(bench),
        lambda n: origin_of(bench.state, bench.source, fitted.coefficients[n], fitted.candidate),
    )


def _x_at_y(bench: Workbench, origin: pd.Timestamp | None) -> Html:
    found = answers.x_at_y(bench)
    is_missed = found is not None and bool(found["estimate"].isna().any())
    return join(
        estimates_table(found, lambda _: origin),
        is_missed and note("– The curve was not found to reach this value."),
    )


def predict_tab(bench: Workbench) -> Html:
    fitted, state = answers.on_show(bench), bench.state
    points = bench.source.points(fitted.state, fitted.candidate)
    xs, origin = points.variables[state.x][points.counted], points.origins[state.x]
    at, step = answers.asked_response(bench, fitted), x_resolution(state, bench.source)
    ys, names = points.y[points.of_response(at, points.counted)], points.responses
    chooser = points.are_several and menu(
        "Response",
        options({name: name for name in names}, names[at]),
        edit("desk", field="response"),
    )
    middle, last = (to_resolution(x, step, origin) for x in (xs.min() / 2 + xs.max() / 2, xs.max()))
    band = "prediction" if state.view.band == "prediction" else "confidence"
    bands = menu("Interval", options(_BANDS, band), edit("set_view", field="band"))
    parameter = next(iter(fitted.coefficients.values())).parameter
    y = "response" if points.are_several else response_name(state, fitted.candidate)
    y = f"proportion {y}" if fitted.candidate.errors.family == "binomial" else y
    held = held_predictors(state, bench.source, fitted.candidate).items()
    own = set(points.levels.names).difference(state.view.held)
    where = prose([f"{n} = {in_full(at, points.origins[n])}" for n, at in held if n not in own])
    settings = cases_of(fitted, state.view).described(fitted)
    answered = tag(
        "div.columns",
        section(
            f"{'Each ' * points.are_several}{y} at a given {state.x}",
            tag("div.line", _question(bench, "At x", "at_x", f"{middle}; {last}"), bands),
            bench.shows("options") and tag("div.line", new_observation(bench, "for the table")),
            guarded(lambda bench: estimates_table(answers.y_at_x(bench)), bench),
            bool(settings) and note(f"The interval is for {settings}."),
        ),
        section(
            f"{state.x} at a given {y}",
            tag(
                "div.line",
                chooser,
                _question(bench, "At y", "at_y", to_resolution(ys.mean(), np.ptp(ys))),
            ),
            guarded(lambda bench: _x_at_y(bench, origin), bench),
        ),
        section(
            "A quantity made of the parameters",
            tag("div.line", _question(bench, "Quantity", "quantity", f"0.9*{parameter}")),
            guarded(lambda bench: estimates_table(answers.derived(bench)), bench),
            origin is not None and days_note(origin),
        ),
        bench.desk.bootstrap and section("The parameters", guarded(_parameters, bench)),
    )
    return join(
        answered, bool(where) and note(f"The curve is taken at {where}."), _bootstrap(bench)
    )
