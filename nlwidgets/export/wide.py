"""A fit of a stacked table, in terms of the wide one that the user holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nlwidgets.data.wide import Stacking
from nlwidgets.engine.rows import excluded_by
from nlwidgets.spec import FitSpec


def written_wide(options: Mapping[str, Any], spec: FitSpec, stacking: Stacking) -> dict[str, Any]:
    """With `y`, and the excluded cells: by label if they can be, since that survives sorting."""
    given = {"y": stacking.y} | {n: v for n, v in options.items() if not n.startswith("exclude")}
    index = stacking.wide.index
    if not (cells := stacking.cells(np.flatnonzero(excluded_by(spec, stacking.index)))):
        return given
    if index.is_unique and index.inferred_type in ("integer", "string"):
        labels = index.tolist()
        return given | {"exclude": [(labels[row], name) for row, name in cells]}
    return given | {"exclude_rows": cells}
