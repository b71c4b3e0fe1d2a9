"""Guessing from their headers which columns of a wide table belong together."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nlwidgets.data.table import Table
from nlwidgets.data.wide import Columns
from nlwidgets.errors import InputError

_SEPARATORS = " _-.:#(["
_COUNTER = re.compile(r"(?:(?<![a-z])(?:rep(?:licate)?|[ry])[ _.#]*)?\d+[)\]]?$", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.,]+(?:e-?\d+)?", re.IGNORECASE)
#: With a number after it, such a word names a thing and not a repeat.
_THINGS = re.compile(r"c|cm?pd?|compound|drug|sample|strain|subject|patient|clone", re.IGNORECASE)
#: Replicates scatter less than this about their rows' means, as a share of all the values' SD.
_AGREEMENT = 0.5


def _stem(name: str) -> str:
    return name if _NUMBER.fullmatch(name) else _COUNTER.sub("", name).rstrip(_SEPARATORS)


def by_stem(names: Sequence[str]) -> Columns:
    """`A1` and `A2` are of `A`. So are `A.1` and `Unnamed: 2` after `A`, as pandas calls them."""
    stems, found = set(map(_stem, names)), list[str]()
    for name in names:
        if name.startswith("Unnamed: ") and found:
            found.append(found[-1])
        elif name in stems or (_THINGS.fullmatch(stem := _stem(name)) and _is_alone(stem, stems)):
            found.append(name)
        else:
            found.append(_stem(name) or "replicates")
    return tuple(zip(names, found, strict=True))


def with_further_replicates(columns: Columns, table: Table) -> Columns:
    """Those of the `columns` that this table has, and any such as `od3` after `od1` and `od2`."""
    known = dict(columns)
    series = {_stem(name): own for name, own in columns if _stem(name) != name}
    names = (n for n in table.names if n in known or (_stem(n) != n and _stem(n) in series))
    return tuple((name, known.get(name) or series[_stem(name)]) for name in names)


def _is_alone(stem: str, stems: set[str]) -> bool:
    """`C1` and `C2` are compounds, unless they stand beside `A1` and `B1`."""
    return len(stem) > 1 or len(stems) == 1


def in_sets_of(names: Sequence[str], size: int) -> Columns:
    """Each set is called by the stem that its headers share, or else by the first of them."""
    sets = [names[at : at + size] for at in range(0, len(names), size)]
    shared = [_stem(own[0]) * (len(set(map(_stem, own))) == 1) for own in sets]
    if not all(shared) or len(set(shared)) < len(sets):
        shared = [own[0] for own in sets]
    return tuple((name, series) for own, series in zip(sets, shared, strict=True) for name in own)


def evident_replicates(table: Table, x: str) -> Columns:
    """All the columns of numbers besides x, if their headers and values say they are replicates."""
    columns = by_stem([name for name in table.number_names if name != x])
    sizes = Counter(series for _, series in columns)
    if not sizes or min(sizes.values()) < 2 or "x" in map(str.lower, sizes):
        return ()
    head = table.take(np.arange(min(len(table), 1000)))
    try:
        values = np.ma.masked_invalid([head.numbers(name).values for name, _ in columns])
    except InputError:  # Text such as `<0.05`, which only a response has.
        return columns
    sets = np.array([series for _, series in columns])
    within = np.ma.mean([values[sets == one].var(axis=0, ddof=1).mean() for one in sizes])
    return columns if within < _AGREEMENT**2 * values.var() else ()
