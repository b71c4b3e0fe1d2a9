"""A second predictor that takes a few levels, as an inhibitor does, and gets a curve at each."""

from collections.abc import Container, Mapping

import pandas as pd

from nlwidgets.arrays import Array

MOST_LEVELS = 12


def varying(columns: Mapping[str, Array], groups: Array) -> dict[str, Array]:
    """The columns that take more than one value within some group."""
    by_group = {name: pd.Series(values).groupby(groups) for name, values in columns.items()}
    return {name: columns[name] for name, own in by_group.items() if (own.min() < own.max()).any()}


def stepped(free: Mapping[str, Array], x: Array, dates: Container[str]) -> str | None:
    """The one predictor that is `free` besides x, if it has few levels and x varies within them."""
    if len(free) != 1:
        return None
    ((name, values),) = free.items()
    if name in dates or len(pd.unique(values)) > MOST_LEVELS:
        return None
    return name if pd.Series(x).groupby(values).nunique().median() > 1 else None
