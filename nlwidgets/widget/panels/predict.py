"""The Predict tab: y at x, x at y, any quantity of the parameters, and the bootstrap."""

import pandas as pd

from nlwidgets.engine.naming import bare
from nlwidgets.widget.markup import (
    Html,
    button,
    edit,
    field,
    join,
    menu,
    note,
    options,
    section,
    tag,
)
from nlwidgets.widget.panels.tables import estimates_table
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import answers
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.parameters import origin_of
from nlwidgets.workbench.numbers import readable, shown

_BANDS = {"confidence": "for the curve", "prediction": "for a new observation"}


def _question(bench: Workbench, label: str, name: str, example: str) -> Html:
    sends = edit("desk", field=name)
    return field(
        label, getattr(bench.desk, name), sends, "field.wide", placeholder=f"such as {example}"
    )


def _bootstrap(bench: Workbench) -> Html:
    is_on = bench.desk.bootstrap
    found = answers.bootstrapped(bench)
    label = "Hide" if is_on else f"Run {answers.REPLICATES:,} replicates"
    switch = tag("div.line", button(label, edit("desk", field="bootstrap", value=not is_on)))
    if found is None:
        return join(switch, is_on and note("Resampling…"))
    done = note(
        f"{answers.REPLICATES:,} replicates with seed 0, of which {found.attrs['failed']:,} failed."
    )
    candidate = answers.on_show(bench).candidate
    limits = estimates_table(found, lambda n: origin_of(bench.state, bench.source, n, candidate))
    return join(switch, limits, done)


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
    middle, last = (shown(x, origin) for x in (xs.min() / 2 + xs.max() / 2, xs.max()))
    band = "prediction" if state.view.band == "prediction" else "confidence"
    bands = menu("Interval", options(_BANDS, band), edit("set_view", field="band"))
    parameter = bare(fitted.fit.params.index[0])
    return tag(
        "div.columns",
        section(
            f"{state.y} at a given {state.x}",
            tag("div.line", _question(bench, "At x", "at_x", f"{middle}; {last}"), bands),
            guarded(lambda bench: estimates_table(answers.y_at_x(bench)), bench),
        ),
        section(
            f"{state.x} at a given {state.y}",
            tag(
                "div.line",
                _question(bench, "At y", "at_y", readable(points.y[points.counted].mean(), 2)),
            ),
            guarded(lambda bench: _x_at_y(bench, origin), bench),
        ),
        section(
            "A quantity made of the parameters",
            tag("div.line", _question(bench, "Quantity", "quantity", f"0.9*{parameter}")),
            guarded(lambda bench: estimates_table(answers.derived(bench)), bench),
            origin is not None and note(f"Here dates count in days since {shown(0, origin, 0)}."),
        ),
        section("Bootstrap intervals", guarded(_bootstrap, bench)),
    )
