"""The Summary tab of a plate: a row for each listed curve, with its estimates and intervals."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.api.each_result import Fits
from nlwidgets.data.molar import UNITS
from nlwidgets.widget.markup import Html, button, edit, field, join, note, table, tag
from nlwidgets.widget.panels.tables import method_name, with_interval
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench import doses
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import origin_of
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.numbers import percent
from nlwidgets.workbench.plate_listing import listed
from nlwidgets.workbench.plate_results import Overview

_MOST_ROWS = 100
_COLUMNS = ["reading", "estimate", "se", "lower", "upper"]
#: For each parameter or quantity, a table with a row for every group.
_Estimates = dict[str, pd.DataFrame]


def _by_group(fits: Fits, rows: pd.DataFrame, depth: int, name: str = "") -> _Estimates:
    """Of a table whose index has the groups' `depth` levels, and may have one more."""
    if rows.index.nlevels == depth:
        return {name: rows}
    return {
        f"{name}[{inner}]" if name else str(inner): own.droplevel(-1).reindex(fits.groups.labels)
        for inner, own in rows.groupby(level=-1, sort=False)
        if inner != ""
    }


def _estimates(bench: Workbench, quantity: str) -> _Estimates | None:
    plate, level, depth = bench.results.plate, bench.state.view.level, len(bench.state.each)
    assert plate is not None

    def work(fits: Fits) -> _Estimates:
        rows = fits.derive(quantity, level) if quantity else fits.tidy(level)
        return _by_group(fits, rows, depth, quantity)

    with suppress(Stopped):
        return plate.of("Deriving" if quantity else "Finding intervals", work, quantity, level)
    return None


def _cell(row: Any, origin: pd.Timestamp | None) -> Html:
    if np.isnan(row.estimate):
        return join(row.reading if isinstance(row.reading, str) else "")
    estimate, interval = with_interval(row.estimate, row.lower, row.upper, origin)
    return join(tag("b", estimate), " ", tag("span.soft", interval))


def _sheet(overview: Overview, estimates: _Estimates) -> pd.DataFrame:
    """One row for each group, as a spreadsheet would have it."""
    glance = overview.fits.glance()
    columns = {
        name if column == "reading" else f"{name} {column}": own[column]
        for name, own in estimates.items()
        for column in _COLUMNS
    }
    rest = glance[["n", "sigma", "pseudo_r2", "status", "message"]]
    return pd.concat([pd.DataFrame(columns).assign(excluded=overview.n_excluded), rest], axis=1)


def _table(bench: Workbench, overview: Overview, estimates: _Estimates, name: str) -> Html:
    chosen, state = listed(overview, bench.desk), bench.state
    first = chosen[:_MOST_ROWS].tolist()
    columns = []
    for term, own in estimates.items():
        origin = origin_of(state, bench.source, term, state.chosen) if name == "estimates" else None
        columns.append([_cell(row, origin) for row in own.iloc[first].itertuples()])
    rows = (
        [
            button(one.label, edit("open_group", group=one.label), "link"),
            *cells,
            one.status_in_words,
        ]
        for one, *cells in zip((overview.placed[at] for at in first), *columns, strict=True)
    )
    method = method_name(next(iter(estimates.values())).attrs.get("method", ""))
    header, sheet = [", ".join(state.each), *estimates, "status"], _sheet(overview, estimates)
    rest = f" These are the first {_MOST_ROWS} of {len(chosen):,}. A copy or a file has them all."
    return join(
        note(
            f"Estimates with {percent(state.view.level)} {method} intervals.",
            len(chosen) > _MOST_ROWS and rest,
        ),
        table(header, rows, "result.plate-table", sheet.iloc[chosen], name),
    )


def _found(bench: Workbench, quantity: str) -> Html:
    overview = bench.results.plate and bench.results.plate.current
    if not overview:
        return note("The estimates will be here once the curves are fitted.")
    if (estimates := _estimates(bench, quantity)) is None:
        return note("Finding intervals…")
    return _table(bench, overview, estimates, "quantity" if quantity else "estimates")


def _minus_log(bench: Workbench, name: str) -> str:
    """In mol/L if the doses have a molar unit, so that for an EC50 it is the pEC50."""
    dose = doses.of_column(bench.state, bench.source, bench.state.x)
    power = UNITS[dose.unit] if dose and dose.unit else 0
    return f"{-power} - log10({name})" if power else f"-log10({name})"


def plate_table(bench: Workbench) -> Html:
    quantity, shown = bench.desk.quantity, bench.results.overview
    location = shown.fits.readings.location if shown else None
    hint = _minus_log(bench, location.name) if location and location.kind == "scale" else None
    asked = field("Quantity", quantity, edit("desk", field="quantity"), placeholder=hint)
    return join(
        tag("div.line", "In place of the parameters, show a quantity made of them:", asked),
        guarded(_found, bench, quantity.strip()),
    )
