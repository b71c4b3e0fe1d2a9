"""The candidates in sets whose members can be compared, each set ranked on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.api.comparing import compare
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError

_RELATIVE = ["rank", "delta_aic", "delta_aicc", "delta_bic", "weight"]


@dataclass(frozen=True, eq=False)
class Ranked:
    #: As from `nl.compare`, by the candidates' names.
    table: pd.DataFrame
    #: Why these cannot be ranked with the first set.
    apart: str = ""


@dataclass(frozen=True, eq=False)
class Standings:
    #: The largest first.
    sets: tuple[Ranked, ...]

    def with_member(self, name: str) -> pd.DataFrame:
        return next(one.table for one in self.sets if name in one.table.index)

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """Of several sets, with their numbers in a column `set`."""
        if len(self.sets) < 2:
            return self.sets[0].table if self.sets else None
        joined = pd.concat([one.table.assign(set=n) for n, one in enumerate(self.sets, 1)])
        notes = (note for one in self.sets for note in (one.apart, *one.table.attrs["notes"]))
        joined.attrs = {
            **self.sets[0].table.attrs,
            "notes": list(dict.fromkeys(filter(None, notes))),
        }
        return joined


def _compared(fits: Mapping[str, Fit], names: list[str]) -> pd.DataFrame:
    return compare({name: fits[name] for name in names})


def _obstacle(fits: Mapping[str, Fit], names: list[str]) -> str:
    try:
        _compared(fits, names)
    except InputError as error:
        return str(error)
    return ""


def _ranked(fits: Mapping[str, Fit], names: list[str], first: list[str]) -> Ranked:
    table = _compared(fits, names)
    if len(names) == 1:
        # A weight of 1 would read as a win.
        table[_RELATIVE] = np.nan
    return Ranked(table, "" if names is first else _obstacle(fits, [first[0], names[0]]))


def standings(fits: Mapping[str, Fit]) -> Standings:
    if not fits:
        return Standings(())
    try:
        return Standings((Ranked(compare(fits)),))
    except InputError:
        sets: list[list[str]] = []
    for name in fits:
        if home := next((one for one in sets if not _obstacle(fits, [one[0], name])), None):
            home.append(name)
        else:
            sets.append([name])
    sets.sort(key=len, reverse=True)
    return Standings(tuple(_ranked(fits, names, sets[0]) for names in sets))
