"""Rows to predict at, made from the user's own so that labels keep their types."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.validity import columns_of


def new_rows(fitted: Fitted, like: Array, xs: Array, held: Mapping[str, float]) -> pd.DataFrame:
    """Each of the table's rows `like`, at every x."""
    state, source, candidate = fitted.state, fitted.source, fitted.candidate
    columns = dict.fromkeys(columns_of(candidate, state.x, source))
    rows = np.repeat(like, len(xs))
    new = pd.DataFrame({name: source.table.column(name).iloc[rows].array for name in columns})
    origins = source.points(state, candidate).origins
    for name, values in {state.x: np.tile(xs, len(like)), **held}.items():
        origin = origins[name]
        new[name] = values if origin is None else origin + pd.to_timedelta(values, unit="D")
    return new
