"""What the page needs to draw the small curves of a plate. See js/src/plate.ts."""

from base64 import b64encode
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.plate_listing import listed
from nlwidgets.workbench.plate_results import Overview

#: A place is one byte, from 0 to `_SIDE`. `_BREAK` stands where a line is undefined.
_SIDE, _BREAK = 250, 255


def _packed(x: Array, y: Array, *more: Array) -> str:
    places = np.array([x, y]).clip(0, 1) * _SIDE + 0.5
    rows = np.array([*np.where(np.isnan(places), _BREAK, places), *more], dtype=np.uint8)
    return b64encode(rows.T.tobytes()).decode()


def _cards(overview: Overview) -> list[list[Any]]:
    return [
        [
            one.label,
            one.reading,
            one.status_in_words,
            one.tone,
            _packed(one.x, one.y, one.marks + 1),
            [_packed(*line) for line in one.lines],
        ]
        for one in overview.placed
    ]


class PlateCards:
    def __init__(self) -> None:
        self._sent: Overview | None = None
        self._last_open: str | None = None

    def traits(self, bench: Workbench) -> dict[str, Any]:
        """The cards are large, so they go only when they are new and on show."""
        state, plate = bench.state, bench.results.plate
        if plate is None or state.opened:
            self._last_open = state.opened.group if state.opened else None
            return {"listing": {}}
        shown = plate.shown
        listing = {
            "order": listed(shown, bench.desk).tolist() if shown else [],
            "lastOpen": self._last_open,
            "isStale": plate.is_stale,
            "isCompact": bench.desk.plate_compact,
            "caption": shown.curves.described() if shown else "",
        }
        if shown is None or shown is self._sent:
            return {"listing": listing}
        self._sent = shown
        return {"listing": listing, "cards": _cards(shown)}
