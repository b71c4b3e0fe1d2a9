"""The line above a plate: which curves are listed, or the way back from the one that is open."""

import json
from typing import Any

from nlwidgets.errors import counted
from nlwidgets.widget.markup import Html, button, checkbox, edit, field, join, menu, options, tag
from nlwidgets.workbench import plate_listing
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.plate_listing import BY_NAME, BY_SCATTER, BY_STATUS
from nlwidgets.workbench.plate_results import Overview
from nlwidgets.workbench.state import Kept

_KINDS: dict[Kept, str] = {
    "all": "all",
    "doubtful": "doubtful",
    "flat": "no response",
    "sound": "sound",
    "edited": "with excluded points",
}
_ORDERS = {BY_NAME: "name", BY_STATUS: "status", BY_SCATTER: "most scatter"}


def _filters(bench: Workbench, overview: Overview) -> Html:
    desk, count = bench.desk, len(plate_listing.listed(overview, bench.desk))
    kinds = {k: f"{_KINDS[k]} ({v.sum():,})" for k, v in plate_listing.kinds(overview).items()}
    orders = _ORDERS | {name: name for name in overview.fits.outcomes.params}
    chosen = desk.plate_order if desk.plate_order in orders else BY_NAME
    search = edit("desk", field="plate_search")
    live: dict[str, Any] = {"data_live": json.dumps(search), "placeholder": "Find by name"}
    return join(
        "Show",
        menu("Show", options(kinds, desk.plate_kept), edit("desk", field="plate_kept")),
        tag("span", "sorted by"),
        menu("Sort by", options(orders, chosen), edit("desk", field="plate_order")),
        checkbox("reversed", desk.plate_reversed, edit("desk", field="plate_reversed")),
        field("Find", desk.plate_search, search, **live),
        checkbox("compact", desk.plate_compact, edit("desk", field="plate_compact")),
        count < len(overview.placed)
        and tag("span.soft", f"{counted(count, 'curve')} listed", role="status"),
    )


def _steps(bench: Workbench, overview: Overview | None, group: str) -> Html:
    around = plate_listing.neighbours(overview, bench.desk, group) if overview else (None, None)
    before, after = (
        button(
            sign,
            edit("open_group", group=other),
            aria_label=label,
            title=other,
            disabled=other is None,
        )
        for sign, label, other in zip("‹›", ("Previous curve", "Next curve"), around, strict=True)
    )
    card = overview and next(one for one in overview.placed if one.label == group)
    return join(
        button("← All curves", edit("open_group", group=None)),
        before,
        after,
        tag("b", group),
        card and tag("span", card.reading),
        tag("span.soft", "The model and its settings hold for every curve."),
    )


def plate_bar(bench: Workbench) -> Html | None:
    plate, opened = bench.results.plate, bench.state.opened
    if plate is not None and opened:
        return tag("div.line.plate-bar", _steps(bench, plate.shown, opened.group))
    overview = bench.results.overview
    return tag("div.line.plate-bar", _filters(bench, overview)) if overview else None
