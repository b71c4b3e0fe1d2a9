"""A plate is a table whose groups are fitted apart. One group at a time can be opened.

While one is open, the state's source is that group's rows alone, and `excluded` counts among
them. So the chart, the handles and every tab work on it as they do on any table.
"""

from dataclasses import replace

import numpy as np

from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Opened, State


def closed(state: State, source: Source) -> State:
    """The same work, as it speaks of the whole table."""
    if state.opened is None:
        return state
    own = source.stacked_for(state).rows[list(state.excluded)].tolist()
    return replace(state, opened=None, excluded=tuple(sorted([*state.opened.elsewhere, *own])))


def with_open(state: State, source: Source, group: str | None) -> State:
    """The same work, as it speaks of this group; or with None, of the whole table."""
    state = closed(state, source)
    if group is None:
        return state
    rows = source.stacked_for(state).of_group(state.each, group).rows
    elsewhere = np.setdiff1d(np.array(state.excluded, dtype=int), rows).tolist()
    own = np.flatnonzero(np.isin(rows, state.excluded)).tolist()
    return replace(state, opened=Opened(group, tuple(elsewhere)), excluded=tuple(own))


def with_usable_each(state: State, source: Source) -> State:
    """After the columns or the data have changed: without `each`, if its columns are not free."""
    table = source.stacked_for(state).table
    is_free = all(name in table and name not in (state.x, state.y) for name in state.each)
    return state if is_free else replace(state, each=())


def liveliest(state: State, source: Source, count: int) -> list[str]:
    """A few groups from those whose y varies most, which show the shape of the curve."""
    factor, points = source.groups(state.each).factor, source.points(state)
    codes = factor.codes[points.positions] + 1
    sizes, sums, squares = (np.bincount(codes, points.y**power)[1:] for power in range(3))
    present = np.flatnonzero(sizes)
    spread = squares[present] - sums[present] ** 2 / sizes[present]
    upper = present[np.argsort(-spread)][: max(len(present) // 3, count)]
    return [factor.levels[at] for at in upper[:: max(len(upper) // count, 1)][:count]]
