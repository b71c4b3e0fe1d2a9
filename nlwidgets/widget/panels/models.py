"""The Models tab: a formula box, the five modifications, suggestions, and the gallery."""

import json
from functools import cache

import numpy as np

from nlwidgets.errors import InputError, counted, listing
from nlwidgets.formula.parse import parse_curve
from nlwidgets.formula.tokens import heading_of
from nlwidgets.library.composing import MODIFICATIONS
from nlwidgets.library.display import facts, sparkline, thumbnail
from nlwidgets.library.named_systems import systems, systems_about
from nlwidgets.library.registry import FAMILIES
from nlwidgets.library.registry import models as library
from nlwidgets.library.resolve import resolve
from nlwidgets.library.systems import Axis
from nlwidgets.widget.markup import (
    Html,
    advice,
    button,
    edit,
    field,
    join,
    lines_field,
    menu,
    note,
    options,
    prose,
    section,
    tag,
)
from nlwidgets.widget.panels.suggestions import suggestions
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import formulas
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.model import as_typed, callable_models, with_model
from nlwidgets.workbench.refusals import Refusal
from nlwidgets.workbench.specs import response_name
from nlwidgets.workbench.typed_text import place_of

_SHAPES = ("rising", "falling", "sigmoid", "saturating", "peak", "plateau", "periodic")
_SYSTEMS = "rate_equations"
_TYPED = edit("set_model", typed=True)


def _refusal(bench: Workbench, text: str) -> Refusal | None:
    refusal = bench.refusals.of(_TYPED)
    return refusal if refusal and refusal.text == text else None


def _marked(text: str, start: int, end: int) -> Html:
    """The line that is at fault, with its number if there are several."""
    before, wrong = text[:start].split("\n"), text[start:end].rstrip("\n")
    after = text[start + len(wrong) :].partition("\n")[0]
    line = tag("code", before[-1], tag("mark.caret", wrong or " "), after)
    return tag("p", "\n" in text.strip() and tag("span.soft", f"Line {len(before)}: "), line)


def _reading(bench: Workbench, text: str) -> Html:
    """How the typed formula is understood, or where it goes wrong."""
    state = bench.state
    try:
        model = as_typed(state, bench.source, text)
        typed = with_model(state.draft, state.x, model, callable_models(state, bench.source))
        curve = formulas.curve_of(typed, state.x)
        for name in curve.variables:
            bench.source.table.column(name)
    except InputError as error:
        place = place_of(error, text)
        problem = tag("p.problem", advice(str(error)), role="alert")
        return join(place and _marked(text, *place), problem)
    if refusal := _refusal(bench, text):
        return tag("p.problem", advice(refusal.reason), role="alert")
    is_applied = model == state.draft.model
    columns = [
        button(
            f"Use the column {name} as a predictor", edit("use_as_predictor", column=name), "link"
        )
        for name in formulas.typed_parameters(typed, state.x)
        if is_applied and name in bench.source.number_names and name != state.y
    ]
    others = [name for name in curve.variables if name != state.x]
    reading = [tag("code", "x"), " is ", tag("code", state.x), ". "]
    reading += [prose(f"Other columns: {listing(others)}. ")] if others else []
    return tag(
        "div.line.soft",
        tag("span", reading, "Parameters: ", prose(listing(curve.parameters)), "."),
        not is_applied and "Press Enter to use it, or Shift+Enter for another line.",
        columns,
    )


def _formula(bench: Workbench) -> Html:
    model = bench.state.draft.model
    own = [one.name for one in formulas.own_models(bench.state.draft)]
    text = bench.desk.formula
    text = (f"{model}(x)" if model in library or model in own else model) if text is None else text
    box = lines_field(
        "Formula",
        text,
        _TYPED,
        "field.wide.mono",
        data_live=json.dumps(edit("desk", field="formula")),
        placeholder="a*exp(-k*x) + c",
        aria_invalid=_refusal(bench, text) and "true",
    )
    changes = (button(label, edit("modify", how=how)) for how, label in MODIFICATIONS.items())
    return join(
        tag(
            "div.line.formula", tag("b", f"{response_name(bench.state, bench.state.draft)} ="), box
        ),
        _reading(bench, text),
        "'" not in model and tag("div.line", tag("span.soft", "Add a parameter:"), changes),
    )


@cache
def _card(name: str, chosen: bool) -> Html:
    model = library[name]
    return button(
        [tag("span", Html(thumbnail(model)), aria_hidden="true"), tag("span", model.title)],
        edit("set_model", value=name),
        "card",
        title=f"{name}: {model.formula}",
        aria_pressed=str(chosen).lower(),
    )


@cache
def _system_card(name: str) -> Html:
    system, x = systems[name], np.linspace(0, systems[name].x_end, 49)
    curve = resolve(parse_curve(system.text()), (), axis=Axis("x"))
    picture = Html(sparkline(curve.evaluate({"x": x}, system.example), name))
    return button(
        [tag("span", picture, aria_hidden="true"), tag("span", system.title)],
        edit("set_model", value=name),
        "card",
        title=f"{name}: {system.note}",
    )


def _gallery(bench: Workbench) -> Html:
    desk, chosen = bench.desk, bench.state.draft.model
    is_of_systems = desk.family == _SYSTEMS
    found = library.family(desk.family) if desk.family and not is_of_systems else library
    if words := f"{desk.search} {desk.shape}".strip():
        found = found.search(words)
    names = [name for name, model in found.items() if model.names and not is_of_systems]
    cards = [_card(name, name == chosen) for name in names]
    if is_of_systems or not desk.family:
        cards += map(_system_card, systems_about(words))
    searching = edit("desk", field="search")
    families = options({"": "any family", **FAMILIES, _SYSTEMS: "Rate equations"}, desk.family)
    shapes = options({"": "any shape", **{shape: shape for shape in _SHAPES}}, desk.shape)
    about, title = (
        (facts(library[chosen]), library[chosen].title) if chosen in library else ({}, "")
    )
    for system in (one for one in systems.values() if one.title == heading_of(chosen)):
        about, title = {"Note": system.note}, system.title
    return section(
        "Library",
        tag(
            "div.line",
            field(
                "Search the models",
                desk.search,
                searching,
                "field.wide",
                data_live=json.dumps(searching),
                placeholder="Search by name, shape or subject, such as growth or EC50",
            ),
            menu("Family of models", families, edit("desk", field="family")),
            menu("Shape", shapes, edit("desk", field="shape")),
            tag("span.soft", counted(len(cards), "model")),
        ),
        tag("div.gallery", cards)
        if cards
        else note("No model matches. Try fewer words, or type a formula above."),
        bool(about) and tag("h4", f"About the chosen model, {title}"),
        (note(tag("b", f"{label}: "), prose(text)) for label, text in about.items()),
    )


def models_tab(bench: Workbench) -> Html:
    is_suggesting = bench.desk.suggest and bench.shows("suggest")
    return join(
        tag(
            "div.section",
            is_suggesting and guarded(suggestions, bench),
            hidden=not is_suggesting,
        ),
        tag("div.section", _formula(bench)),
        _gallery(bench),
    )
