"""A short digest of the data behind a fit, by which an exported cell notices a change."""

import warnings
from collections.abc import Iterable
from hashlib import blake2b
from typing import Protocol

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import FitWarning, InputError

CHANGED = "The data have changed since this cell was exported."
#: Another machine may parse or compute a column differently in its last digits.
_IGNORED_BITS = np.uint64(16)


def _leading_bits(values: Array) -> Array:
    bits = (values + 0.0).view(np.uint64)
    return (bits + (np.uint64(1) << (_IGNORED_BITS - np.uint64(1)))) >> _IGNORED_BITS


def _digest(rows: Rows) -> int:
    """Of the rows that were used, in any order."""
    columns = [_leading_bits(rows.numbers[name]) for name in sorted(rows.numbers, key=str)]
    for name in sorted(rows.factors, key=str):
        factor = rows.factors[name]
        columns.append(pd.util.hash_array(np.array(factor.levels, dtype=object))[factor.codes])
    frame = pd.DataFrame(dict(enumerate(columns)))
    return int(pd.util.hash_pandas_object(frame, index=False).to_numpy().sum())


def fingerprint(each: Iterable[Rows]) -> str:
    digests = sorted({(len(rows.index), _digest(rows)) for rows in each})
    return blake2b(repr(digests).encode(), digest_size=5).hexdigest()


class HasSolution(Protocol):
    @property
    def solution(self) -> Solution: ...


def check_data(expected: str, *fits: HasSolution) -> bool:
    """Whether the `fits` used the data whose digest an exported cell `expected`. Warns if not."""
    if strange := [type(fit).__name__ for fit in fits if not hasattr(fit, "solution")]:
        raise InputError(f"`check_data` takes a digest and then fits, not a {strange[0]}.")
    same = fingerprint(fit.solution.problem.rows for fit in fits) == expected
    if not same:
        advice = "The results are those of the new data. Check that any excluded rows are right."
        warnings.warn(f"{CHANGED} {advice}", FitWarning, stacklevel=2)
    return same
