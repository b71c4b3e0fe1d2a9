"""The Compare tab: the candidates, best first, to select, rename, remove or add to."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from nlwidgets.errors import InputError
from nlwidgets.widget.markup import (
    Html,
    button,
    checkbox,
    edit,
    field,
    join,
    menu,
    note,
    prose,
    table,
    tag,
)
from nlwidgets.widget.panels.side import model_options
from nlwidgets.widget.panels.tables import estimates_table, p_value
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.answers import across_candidates
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.parameters import origin_of
from nlwidgets.workbench.numbers import readable, shown
from nlwidgets.workbench.results import Fitted

_BAR_PIXELS = 80


def _decimals(value: float, places: int) -> str:
    return f"{value:,.{places}f}" if math.isfinite(value) else readable(value)


def _scores(fitted: Fitted, row: Mapping[str, Any]) -> list[Any]:
    weight = row["weight"]
    bar = pd.notna(weight) and tag("span.bar", style=f"width:{_BAR_PIXELS * weight:.0f}px")
    return [
        len(fitted.fit.params) + len(fitted.fit.error_params),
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
    return shown(
        fitted.fit.params[name], origin_of(bench.state, bench.source, name, fitted.candidate)
    )


def _row(bench: Workbench, name: str, row: Mapping[str, Any] | None, key: str | None) -> Html:
    is_selected, fitted = name == bench.state.selected, bench.results.fits.get(name)
    choice = button(
        "●" if is_selected else "○",
        edit("select", name=name),
        "link.radio",
        aria_label=f"Select {name}",
        aria_pressed=str(is_selected).lower(),
    )
    codes = [flag.code.replace("_", " ") for flag in fitted.fit.flags] if fitted else []
    flags = (
        tag("span.soft", tag("span.sign.warning", " ⚠ "), ", ".join(dict.fromkeys(codes)))
        if codes
        else None
    )
    cells = [
        tag(
            "td",
            choice,
            field(f"Name of {name}", name, edit("rename", name=name), "field.name"),
            flags,
        )
    ]
    if row is not None and fitted:
        cells += [
            tag("td", cell) for cell in (*_scores(fitted, row), _estimate(bench, fitted, key or ""))
        ]
    else:
        problem = bench.results.failures.get(name) or ("" if fitted else "Fitting…")
        cells.append(tag("td.soft.remark", prose(str(problem)), colspan=6))
    cells.append(
        tag("td", button("✕", edit("remove", name=name), "link.quiet", aria_label=f"Remove {name}"))
    )
    return tag("tr.selected" if is_selected else "tr", cells)


def _candidates(bench: Workbench) -> Html:
    rows: dict[str, dict[str, Any]] = {}
    try:
        found, names = (
            bench.results.comparison(),
            [f.candidate.name for f in bench.results.in_order],
        )
        notes = [] if found is None else list(found.attrs.get("notes", ()))
        for name, row in zip(names, [] if found is None else found.to_dict("records"), strict=True):
            rows[name] = {**row, "name": name}
    except InputError as error:
        notes = [str(error)]
    notes = [*filter(None, map(_test, rows.values())), *notes]
    ranks = {name: row["rank"] for name, row in rows.items() if pd.notna(row["rank"])}
    order = sorted((c.name for c in bench.state.candidates), key=lambda n: ranks.get(n, math.inf))
    chosen = bench.results.shown
    key = next(iter(chosen.fit.params.index), None) if chosen else None
    header = ["model", "parameters", "RMSE", "AICc", "ΔAICc", "weight", key, ""]
    return join(
        table(header, [_row(bench, name, rows.get(name), key) for name in order], "candidates"),
        (note(prose(text)) for text in notes),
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
        several and guarded(lambda bench: estimates_table(across_candidates(bench)), bench),
    )
