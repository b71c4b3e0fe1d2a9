"""Finding the excluded rows again in a new table."""

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.errors import counted
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

#: So few distinct values can match another column's by chance.
_TOO_FEW_VALUES = 3


def _by_label(was: Array, before: pd.Index, after: pd.Index) -> Array:
    """Where these rows are now, or -1."""
    if before.equals(after):
        return was
    if after.is_unique and before.nlevels == after.nlevels:
        return after.get_indexer(before[was])
    return np.full(len(was), -1)


def _by_values(was: Array, before: pd.Index, after: pd.Index) -> Array:
    """Where these rows are now, if their values set them apart in both tables; or -1."""
    alone = np.flatnonzero(~after.duplicated(keep=False))
    now = np.append(alone, -1)[after[alone].get_indexer(before[was])]
    return np.where(before.duplicated(keep=False)[was], -1, now)


def _is_rescaled(before: Array, after: Array) -> bool:
    """Whether a whole column is the old one in other units, or its logarithm."""
    if before.dtype.kind != "f" or after.dtype.kind != "f":
        return False
    for scaled in (before, np.log(before)):
        known = np.isfinite(scaled) & np.isfinite(after)
        if len(pd.unique(scaled[known])) > _TOO_FEW_VALUES:
            one, other = ((v - v.min()) / np.ptp(v) for v in (scaled[known], after[known]))
            if np.allclose(one, other, rtol=0, atol=1e-9):
                return True
    return False


def _columns(state: State, source: Source) -> list[Array]:
    given = (source.table.column(name) for name in (state.x, state.y))
    return [
        one.to_numpy(float, na_value=np.nan) if one.dtype.kind in "iuf" else one.to_numpy()
        for one in given
    ]


def _hashes(columns: list[Array]) -> pd.Index:
    """One for each row, so that a blank equals a blank."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return pd.Index(pd.util.hash_pandas_object(frame, index=False))


@np.errstate(all="ignore")
def still_excluded(state: State, old: Source, new: Source) -> tuple[int, ...]:
    """The rows that are evidently the same: by label with the same x and y, or by x and y alone."""
    if not state.excluded or not len(new.table):
        return ()
    before, after = _columns(state, old), _columns(state, new)
    if old.table.index.equals(new.table.index):
        after = [a if _is_rescaled(a, b) else b for a, b in zip(before, after, strict=True)]
    was, old_rows, new_rows = np.array(state.excluded), _hashes(before), _hashes(after)
    now = _by_label(was, old.table.index, new.table.index)
    is_same = (now >= 0) & (old_rows[was] == new_rows[now])
    if not is_same.all():
        now = np.where(is_same, now, _by_values(was, old_rows, new_rows))
    return tuple(np.unique(now[now >= 0]).tolist())


def lost_exclusions(before: State, after: State) -> str | None:
    """A warning, if new data have ended the exclusion of any row."""
    if (lost := len(before.excluded) - len(after.excluded)) <= 0:
        return None
    return (
        f"Of {counted(len(before.excluded), 'excluded row')}, {lost:,} could not be found in the "
        f"new data with the same `{before.x}` and `{before.y}`. Any that are still there are now "
        "included in the fits."
    )
