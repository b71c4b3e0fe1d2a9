"""Beside the chart: the model, its equation, its parameters, and how the chart is drawn."""

import json
from collections.abc import Sequence

from nlwidgets.digits import readable
from nlwidgets.formula.tokens import heading_of, on_one_line
from nlwidgets.library.named_systems import systems
from nlwidgets.library.registry import FAMILIES
from nlwidgets.library.registry import models as library
from nlwidgets.widget.markup import Html, button, checkbox, edit, join, menu, options, tag
from nlwidgets.widget.panels.equation import equation
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.measurement import detection_limit, misfit
from nlwidgets.widget.panels.new_observation import new_observation
from nlwidgets.widget.panels.parameters import parameters
from nlwidgets.widget.panels.peaks import peaks_beside
from nlwidgets.widget.panels.plate_side import plate_side
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.model import callable_models
from nlwidgets.workbench.formulas import called, curve_of, with_two_columns
from nlwidgets.workbench.framing import has_panels
from nlwidgets.workbench.means import has_replicates
from nlwidgets.workbench.numbers import in_full
from nlwidgets.workbench.peak_layout import is_compact, layout_of
from nlwidgets.workbench.second_predictor import spare_columns
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.starts import held_predictors
from nlwidgets.workbench.stored_models import model_from

_BARS = {None: "points", "sd": "means ± SD", "se": "means ± SE"}


def model_options(chosen: str | None, first: str | None = None, more: Sequence[str] = ()) -> Html:
    """The library by family, after the chosen model if that is not in it."""
    own = (
        {}
        if chosen in library
        else {chosen: first or heading_of(text := chosen or "") or on_one_line(text)}
    )
    own |= {name: name for name in more if name != chosen}
    families = (
        tag(
            "optgroup",
            options({n: library[n].title for n in names if library[n].names}, chosen),
            label=FAMILIES[family],
        )
        for family, names in library.families.items()
    )
    titles = {name: one.title for name, one in systems.items() if first is None}
    rates = bool(titles) and tag("optgroup", options(titles, chosen), label="Rate equations")
    return join(options(own, chosen), families, rates)


def _second_column(bench: Workbench, name: str) -> Html:
    state = bench.state
    columns = spare_columns(bench.source, state.x, state.y)
    calls = options({called(library[name], [one]): one for one in columns}, state.draft.model)
    chooser = menu("Inhibitor column", calls, edit("set_model"))
    return tag("label.check.soft", "the inhibitor is", chooser)


def _model(bench: Workbench) -> Html:
    state = bench.state
    curve = curve_of(state.draft, state.x)
    given = map(model_from, callable_models(state, bench.source))
    own = [one.name for one in given if len(one.predictors) == 1 and one.name not in library]
    name, second = with_two_columns(state.draft.model) or (state.draft.model, None)
    picker = menu("Model", model_options(name, more=own), edit("set_model"), kind="menu.wide")
    suggest = button("Suggest", edit("suggest"), title="Rank the library's models on your data")
    return join(
        bench.shows("model") and tag("div.line", picker, bench.shows("suggest") and suggest),
        bench.shows("model") and second and _second_column(bench, name),
        not is_compact(state.draft, state.x)
        and equation(
            *zip(response_names(state, state.draft), curve.responses, strict=True),
            equations=curve.system and curve.system.equations,
        ),
    )


def _options(bench: Workbench) -> Html:
    state, view = bench.state, bench.state.view
    points = bench.source.points(state)
    switches = [
        ("log x", "log_x", view.log_x),
        ("log y", "log_y", view.log_y),
        ("smoother", "smoother", view.smoother),
        ("band", "band", view.band != "none"),
    ]
    if points.are_several:
        switches.append(("panels", "panels", has_panels(state, bench.source)))
    if curve_of(state.draft, state.x).unobserved:
        switches.append(("other states", "states", view.states))
    span = tag(
        "input.wide",
        type="range",
        min=0.1,
        max=1.5,
        step=0.05,
        value=view.span,
        aria_label="Span",
        data_send=json.dumps(edit("set_view", field="span")),
    )
    held = []
    for name, at in held_predictors(state, bench.source).items():
        sends, is_own = edit("hold", name=name), name in points.levels.names
        text = "" if is_own and name not in view.held else in_full(at, points.origins[name])
        hint = "each level" if is_own else None
        box = setting_field(bench, f"{name} held at", text, sends, "field.short", placeholder=hint)
        held += [tag("label.check", f"drawn at {name} =", box), complaints(bench, sends)]
    return tag(
        "div.line.options.soft",
        (checkbox(label, on, edit("set_view", field=name)) for label, name, on in switches),
        view.smoother and tag("label.check", "span", span, readable(view.span)),
        (view.bars is not None or (bool(state.candidates) and has_replicates(points)))
        and menu(
            "Replicates", options(_BARS, view.bars), edit("set_view", field="bars"), "menu.small"
        ),
        held,
        new_observation(bench, "for the band"),
    )


def side(bench: Workbench) -> Html:
    if bench.state.is_overview:
        return join(_model(bench), detection_limit(bench), plate_side(bench))
    layout = layout_of(bench.state.draft, bench.state.x)
    return join(
        _model(bench),
        detection_limit(bench),
        peaks_beside(bench, layout) if layout and layout.is_compact else parameters(bench),
        misfit(bench),
        bench.shows("options") and _options(bench),
    )
