"""The Unknowns tab: the samples read from a standard curve, and the standards' recovery."""

from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.data.labels import label_text
from nlwidgets.digits import readable
from nlwidgets.errors import counted
from nlwidgets.inference.calibration.plate import LEFT_OUT
from nlwidgets.inference.calibration.samples import OVERSIGHTS
from nlwidgets.thresholds import GOOD_RECOVERY
from nlwidgets.widget.markup import (
    Html,
    checkbox,
    edit,
    join,
    menu,
    note,
    options,
    section,
    table,
    tag,
)
from nlwidgets.widget.panels.tables import row_label, with_interval
from nlwidgets.widget.panels.verdict import guarded, sign
from nlwidgets.workbench import unknowns
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import percent

_MOST_ROWS = 2_000
_ROLES = {"sample": ("Sample column", "each row alone"), "dilution": ("Dilution column", "none")}


def _number(value: float, digits: int = 4, unit: str = "") -> str:
    return "" if np.isnan(value) else readable(value, digits) + unit


def _percent(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f}%" if abs(value) < 10 else f"{value:.0f}%"


def _status(status: str, is_good: bool) -> Html:
    return join(sign("good" if is_good else "warning"), " ", status.replace("_", " "))


def _heading(frame: pd.DataFrame) -> str:
    return ", ".join(str(name or "row") for name in frame.index.names)


def _more(count: int) -> Html | bool:
    return count > _MOST_ROWS and note(f"The first {_MOST_ROWS:,} of {count:,} rows.")


def _sample(row: Any) -> list[Any]:
    estimate, interval = with_interval(row.estimate, row.lower, row.upper)
    if np.isnan(row.estimate):
        estimate, is_above = "–", np.isinf(row.upper)
        limit = _number(row.lower if is_above else row.upper, 3)
        interval = limit and f"{'above' if is_above else 'below'} {limit}"
    is_good = row.status == "ok" and all(p.endswith(LEFT_OUT) for p in row.note.split("; ") if p)
    numbers = [row.n, _number(row.reading), _percent(row.cv)]
    return [
        row_label(row.Index),
        tag("b", estimate),
        interval,
        _status(row.status, is_good),
        *numbers,
        row.note,
    ]


def _samples(bench: Workbench) -> Html:
    if (found := unknowns.read(bench, on_show(bench))) is None:
        return note("Reading the unknowns…")
    state, limits = bench.state, f"{percent(found.attrs['level'])} interval"
    header = [_heading(found), state.x, limits, "status", "wells", f"mean {state.y}", "CV", "note"]
    is_diluted = unknowns.column_for("dilution", state, bench.source) is not None
    return join(
        table(
            header, map(_sample, found.head(_MOST_ROWS).itertuples()), "result", found, "samples"
        ),
        _more(len(found)),
        is_diluted and note("The amounts are those of the samples before they were diluted."),
        is_diluted and (note(sign("warning"), " ", text) for text in found.attrs[OVERSIGHTS]),
    )


def _wells(bench: Workbench) -> Html:
    state, source = bench.state, bench.source
    rows, found = unknowns.rows_of(state, source), unknowns.wells(bench, on_show(bench))
    amounts = {} if found is None else found["x"].to_dict()
    roles = (unknowns.column_for(role, state, source) for role in _ROLES)
    names = list(dict.fromkeys([*filter(None, roles), *state.draft.groups, state.y]))
    cells, excluded = source.table.frame, set(state.excluded)
    body = (
        [
            checkbox(
                row_label(cells.index[at]),
                at not in excluded,
                edit("use_row", row=at),
                disabled=not bench.shows("exclude"),
            ),
            *(
                "" if pd.isna(v := source.table.column(n).iloc[at]) else label_text(v)
                for n in names
            ),
            _number(amounts.get(at, np.nan)),
        ]
        for at in rows[:_MOST_ROWS].tolist()
    )
    header = ["use row", *names, f"{state.x} in the well"]
    data = cells.iloc[rows][names].assign(
        **{
            header[-1]: pd.Series(amounts, rows, float).to_numpy(),
            "used": ~np.isin(rows, state.excluded),
        }
    )
    return join(table(header, body, "result", data, "wells"), _more(len(rows)))


def _standards(bench: Workbench) -> Html:
    if (found := unknowns.standards(bench, on_show(bench))) is None:
        return note("Reading the standards…")
    body = (
        [
            row_label(row.Index),
            _number(row.estimate),
            tag("b", _percent(row.recovery)),
            row.status if row.status == "blank" else _status(row.status, row.status == "ok"),
            row.n,
            _number(row.reading),
            _percent(row.cv),
        ]
        for row in found.head(_MOST_ROWS).itertuples()
    )
    header = [
        _heading(found),
        "read back",
        "recovery",
        "status",
        "wells",
        f"mean {bench.state.y}",
        "CV",
    ]
    low, high = GOOD_RECOVERY
    return join(
        table(header, body, "result", found, "standards"),
        _more(len(found)),
        note(f"A recovery outside {low:g} to {high:g}% is poor: trust the unknowns near it less."),
    )


def _choice(bench: Workbench, role: str) -> Html:
    state, (label, none) = bench.state, _ROLES[role]
    names = {n: n for n in bench.source.table.names if n not in (state.x, state.y)}
    items = options({"": none, **names}, unknowns.column_for(role, state, bench.source) or "")
    return tag("label.check", role, menu(label, items, edit("set_unknowns", field=role)))


def unknowns_tab(bench: Workbench) -> Html:
    state = bench.state
    count = counted(len(unknowns.rows_of(state, bench.source)), "row")
    label = f"read the {count} with no {state.x} from the curve"
    switch = checkbox(label, state.unknowns.read, edit("set_unknowns", field="read"))
    if not state.unknowns.read:
        return tag("div.line", switch)
    each = checkbox("list the wells", bench.desk.wells, edit("desk", field="wells"))
    choices = tag("div.line", switch, (_choice(bench, role) for role in _ROLES), each)
    if bench.results.shown is None:
        return join(choices, guarded(lambda bench: join(on_show(bench)), bench))
    return join(
        choices,
        section("Samples", guarded(_samples, bench)),
        bench.desk.wells and section("Wells", guarded(_wells, bench)),
        section("Standards, read back from the curve", guarded(_standards, bench)),
    )
