"""The Predict tab: y at x, x at y, any quantity of the parameters, and the bootstrap."""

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
    return join(switch, estimates_table(found), done)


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
            guarded(lambda bench: estimates_table(answers.x_at_y(bench), origin), bench),
        ),
        section(
            "A quantity made of the parameters",
            tag("div.line", _question(bench, "Quantity", "quantity", f"0.9*{parameter}")),
            guarded(lambda bench: estimates_table(answers.derived(bench)), bench),
        ),
        section("Bootstrap intervals", guarded(_bootstrap, bench)),
    )
