"""bqplot's marks, in the colours of the theme and with a symbol for each group."""

from collections.abc import Iterator
from typing import Any

import bqplot as bq
import numpy as np
from traitlets import List

from nlwidgets.arrays import Array

#: One for each colour of the palette. js/src/legend.ts draws the same.
SYMBOLS = (
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "cross",
    "triangle-down",
    "ellipse",
    "crosshair",
)


# ipywidgets 7 does not take `var(--name)` for a colour, so these do not ask it.
class Lines(bq.Lines):
    colors: "List[str]" = List().tag(sync=True)
    fill_colors: "List[str]" = List().tag(sync=True)


class Scatter(bq.Scatter):
    colors: "List[str]" = List().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        has_no_inside = traits.get("marker") == "crosshair"
        super().__init__(**traits | ({"fill": False, "stroke_width": 2} if has_no_inside else {}))


def by_symbol(shades: Array, n_groups: int) -> Iterator[tuple[str, Array]]:
    """Each symbol and its points, since a mark has only one. Too many groups to name share one."""
    if not 1 < n_groups <= len(SYMBOLS):
        shades = np.zeros_like(shades)
    for shade in np.unique(shades):
        yield SYMBOLS[shade % len(SYMBOLS)], np.flatnonzero(shades == shade)
