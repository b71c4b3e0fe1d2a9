"""The Compare tab: the candidates, best first, to select, rename, remove or add to."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from nlwidgets.digits import readable
from nlwidgets.widget.markup import (
    Html,
    advice,
    button,
    checkbox,
    edit,
    field,
    join,
    menu,
    note,
    table,
    tag,
)
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.side import model_options
from nlwidgets.widget.panels.tables import days_note, estimates_table, p_value
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.averaging import across_candidates
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import origin_of
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.numbers import shown
from nlwidgets.workbench.results import Fitted

_BAR_PIXELS = 80


def _decimals(value: float, places: int) -> str:
    return f"{value:,.{places}f}" if math.isfinite(value) else readable(value)


def _scores(row: Mapping[str, Any]) -> list[Any]:
    weight = row["weight"]
    bar = pd.notna(weight) and tag("span.bar", style=f"width:{_BAR_PIXELS * weight:.0f}px")
    return [
        row["parameters"],
        readable(row["rmse"]),
        _decimals(row["aicc"], 1),
        _decimals(row["delta_aicc"], 1),
        [bar, _decimals(weight, 2)],
    ]


def _test(row: Mapping[str, Any]) -> str:
    p = row["p_f"] if pd.notna(row["p_f"]) else row["p_lrt"]
    if pd.isna(p):
        return ""
    chance = f"P {'' if p < 1e-4 else '= '}{p_value(p)}"
    return f"`{row['name']}` against the simpler `{row['against']}`: {chance}."


def _estimate(bench: Workbench, fitted: Fitted, name: str) -> str:
    if name not in fitted.fit.params:
        return ""
    origin = origin_of(bench.state, bench.source, fitted.coefficients[name], fitted.candidate)
    return shown(fitted.fit.params[name], origin, 4 * fitted.fit.se[name])


def _name(bench: Workbench, name: str) -> Html:
    """The text wraps, so that all of it shows. The field lies over it, unseen until it is used."""
    sends = edit("rename", name=name)
    box = setting_field(bench, f"Name of {name}", name, sends, "field.name")
    return tag("span.naming", tag("span", name, aria_hidden="true"), box)


def _row(bench: Workbench, name: str, row: Mapping[str, Any] | None, key: str | None) -> Html:
    is_selected, fitted = name == bench.state.selected, bench.results.fits.get(name)
    choice = button(
        "●" if is_selected else "○",
        edit("select", name=name),
        "link.radio",
        aria_label=f"Select {name}",
        aria_pressed=str(is_selected).lower(),
    )
    codes = [flag.code.replace("_", " ") for flag in fitted.doubts] if fitted else []
    flags = (
        tag("span.soft", tag("span.sign.warning", " ⚠ "), ", ".join(dict.fromkeys(codes)))
        if codes
        else None
    )
    refused = complaints(bench, edit("rename", name=name))
    cells = [tag("td.remark", tag("div.candidate", choice, _name(bench, name), flags), refused)]
    if row is not None and fitted:
        cells += [tag("td", cell) for cell in (*_scores(row), _estimate(bench, fitted, key or ""))]
    else:
        problem = bench.results.failures.get(name, "Fitting…")
        text = "Cancelled." if isinstance(problem, Stopped) else str(problem)
        cells.append(tag("td.soft.remark", advice(text), colspan=6))
    cells.append(
        tag("td", button("✕", edit("remove", name=name), "link.quiet", aria_label=f"Remove {name}"))
    )
    return tag("tr.selected" if is_selected else "tr", cells)


def _candidates(bench: Workbench) -> Html:
    chosen, standings = bench.results.shown, bench.results.standings()
    key = next(iter(chosen.fit.params.index), None) if chosen else None
    header = ["model", "parameters", "RMSE", "AICc", "ΔAICc", "weight", key, ""]
    rows, notes = [], []
    for ranked in standings.sets:
        if ranked.apart:
            why = tag("td.soft.remark", advice(f"Apart from the rest. {ranked.apart}"), colspan=8)
            rows.append(tag("tr.apart", why))
        for name, row in ranked.table.sort_values("rank", kind="stable").iterrows():
            rows.append(_row(bench, name, row, key))
            notes.append(_test({**row, "name": name}))
    notes += [text for ranked in standings.sets for text in ranked.table.attrs["notes"]]
    unfitted = [c.name for c in bench.state.candidates if c.name not in bench.results.fits]
    rows += [_row(bench, name, None, key) for name in unfitted]
    return join(
        table(header, rows, "candidates", standings.table, "comparison"),
        (note(advice(text)) for text in dict.fromkeys(notes) if text),
    )


def _across(bench: Workbench) -> Html:
    if (found := across_candidates(bench)) is None:
        return join()
    notes = (note(advice(text)) for text in found.notes)
    if found.table.empty:
        return join(notes)
    state, source = bench.state, bench.source
    origin = source.points(state).origins[state.x]
    is_date = all(
        text.isidentifier() and origin_of(state, source, text, bench.results.fits[name].candidate)
        for name, text in found.expressions.items()
    )
    return join(
        estimates_table(found.table, lambda _: origin if is_date else None),
        origin is not None and not is_date and days_note(origin),
        notes,
    )


def compare_tab(bench: Workbench) -> Html:
    state = bench.state
    several = len(state.candidates) > 1
    adding = menu("Add a rival", model_options(None, "Add a rival…"), edit("add"), "menu.adding")
    quantity = field(
        "Quantity to compare",
        bench.desk.rival_quantity,
        edit("desk", field="rival_quantity"),
        "field.wide",
        placeholder="A quantity to compare across them, such as a parameter",
    )
    drawn = checkbox("draw the rivals", state.view.rivals, edit("set_view", field="rivals"))
    return join(
        tag(
            "div.section",
            _candidates(bench)
            if state.candidates
            else note("Each model that you fit is listed here."),
        ),
        tag("div.line", adding, several and [drawn, quantity]),
        several and guarded(_across, bench),
    )
