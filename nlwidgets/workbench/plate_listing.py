"""Which of a plate's groups are listed, and in what order."""

import numpy as np

from nlwidgets.api.each_outcomes import STATISTICS
from nlwidgets.arrays import Array
from nlwidgets.workbench.plate_results import Overview
from nlwidgets.workbench.state import Desk, Kept

#: Orders that are no parameter's. Each has a space, so that it cannot be taken for one.
BY_NAME, BY_STATUS, BY_SCATTER = "by name", "by status", "by scatter"
_MOST_URGENT_FIRST = ["error", "warning", "flat", "good"]


def kinds(overview: Overview) -> dict[Kept, Array]:
    """A mask of the groups for each filter."""
    tones = overview.tones
    return {
        "all": np.ones(len(tones), dtype=bool),
        "doubtful": np.isin(tones, ["warning", "error"]),
        "flat": tones == "flat",
        "sound": tones == "good",
        "edited": overview.n_excluded > 0,
    }


def _values(overview: Overview, order: str) -> Array:
    """To sort by. A bound such as "> 10" lies beyond every number, and no value is NaN."""
    outcomes, readings = overview.fits.outcomes, overview.fits.readings
    if order == BY_STATUS:
        return np.array([_MOST_URGENT_FIRST.index(tone) for tone in overview.tones], dtype=float)
    if order == BY_SCATTER:
        return np.asarray(-outcomes.statistics[STATISTICS.index("sigma")])
    if order not in outcomes.params:
        return np.arange(len(overview.placed), dtype=float)
    is_open = np.isinf(readings.bounds_of(order))
    ends = [is_open.all(axis=1), is_open[:, 0], is_open[:, 1]]
    return np.select(ends, [np.nan, -np.inf, np.inf], readings.estimates(order))


def _in_order(overview: Overview, desk: Desk) -> tuple[Array, Array]:
    """All the groups, and beside them whether each is listed."""
    values = _values(overview, desk.plate_order) * (-1 if desk.plate_reversed else 1)
    order, is_listed = np.argsort(values, kind="stable"), kinds(overview)[desk.plate_kept]
    if sought := desk.plate_search.strip().casefold():
        is_listed = is_listed & [sought in one.label.casefold() for one in overview.placed]
    return order, is_listed[order]


def listed(overview: Overview, desk: Desk) -> Array:
    order, is_listed = _in_order(overview, desk)
    return np.asarray(order[is_listed])


def neighbours(overview: Overview, desk: Desk, group: str) -> tuple[str | None, str | None]:
    """The listed groups before and after this one, which may itself have left the list."""
    order, is_listed = _in_order(overview, desk)
    labels = [overview.placed[at].label for at in order.tolist()]
    here, places = labels.index(group), np.flatnonzero(is_listed)
    before, after = places[places < here], places[places > here]
    return labels[before[-1]] if len(before) else None, labels[after[0]] if len(after) else None
