"""A short digest of the data behind a fit, by which an exported cell notices a change."""

import warnings
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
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
    columns += [rows.sides[name] + 0.0 for name in sorted(rows.sides) if rows.sides[name].any()]
    for name in sorted(rows.factors, key=str):
        factor = rows.factors[name]
        columns.append(pd.util.hash_array(np.array(factor.levels, dtype=object))[factor.codes])
    frame = pd.DataFrame(dict(enumerate(columns)))
    return int(pd.util.hash_pandas_object(frame, index=False).to_numpy().sum())


def fingerprint(each: Iterable[Rows]) -> str:
    digests = sorted({(len(rows.index), _digest(rows)) for rows in each})
    return blake2b(repr(digests).encode(), digest_size=5).hexdigest()


def _rows_of(fit: Any) -> Rows:
    """Of a `Fit`, or of the result of `fit_each`."""
    if hasattr(fit, "fitted_apart"):
        return fit.fitted_apart.rows
    if not hasattr(fit, "solution"):
        raise InputError(f"`check_data` takes a digest and then fits, not a {type(fit).__name__}.")
    return fit.solution.problem.rows


def check_data(expected: str, *fits: object) -> bool:
    """Whether the `fits` used the data whose digest an exported cell `expected`. Warns if not."""
    same = fingerprint(map(_rows_of, fits)) == expected
    if not same:
        advice = "The results are those of the new data. Check that any excluded rows are right."
        warnings.warn(f"{CHANGED} {advice}", FitWarning, stacklevel=2)
    return same
