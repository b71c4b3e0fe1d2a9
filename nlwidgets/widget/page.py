"""The one widget that has code in the browser. Its traits go one way, from here to the page."""

from pathlib import Path
from typing import Any

import anywidget
from traitlets import Bool, Dict, List, Unicode

_STATIC = Path(__file__).parent / "static"


class Page(anywidget.AnyWidget):
    _esm = (_STATIC / "page.js").read_text(encoding="utf-8")
    _css = (_STATIC / "page.css").read_text(encoding="utf-8")

    #: Markup for each region.
    offer = Unicode().tag(sync=True)
    banner = Unicode().tag(sync=True)
    toolbar = Unicode().tag(sync=True)
    side = Unicode().tag(sync=True)
    verdict = Unicode().tag(sync=True)
    progress = Unicode().tag(sync=True)
    tabs = Unicode().tag(sync=True)

    scene = Dict().tag(sync=True)
    rows = Dict().tag(sync=True)
    #: A plate's small curves, and which of them are on show.
    cards: "List[list[Any]]" = List().tag(sync=True)
    listing = Dict().tag(sync=True)
    #: Whether results are still to come.
    busy = Bool().tag(sync=True)
    #: The ticket of the last message that has been acted on.
    handled = Unicode().tag(sync=True)
    #: The model id of the whole widget.
    owner = Unicode().tag(sync=True)
    #: Names the widget by the cell that made it, so it is the same after a restart.
    place = Unicode().tag(sync=True)
    #: The work for the browser to keep, and the key to keep it under.
    record = Unicode().tag(sync=True)
    record_key = Unicode().tag(sync=True)
    #: The calls of `export()` that no page has answered. A message would miss a page not yet up.
    exports: "List[dict[str, Any]]" = List().tag(sync=True)

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """The page sends messages, which are checked. It may not write traits."""
