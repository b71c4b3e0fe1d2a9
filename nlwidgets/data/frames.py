"""Anything tabular as a pandas frame whose columns have text for names."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.data.cells import tidy
from nlwidgets.errors import InputError


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return _from_series(data)
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, np.ndarray | list | tuple):
        try:
            return pd.DataFrame(data, copy=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"The data do not form a table: {error}") from None
    return _from_other_library(data)


def _from_series(series: pd.Series) -> pd.DataFrame:
    """The index is x. Where they have no names, the index is `x` and the values are `y`."""
    name = "y" if series.name is None else series.name
    if series.index.names in ([None], [name]):
        series = series.rename_axis("index" if name == "x" else "x")
    return series.to_frame(name)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    listed = {key: pd.api.types.is_list_like(values) for key, values in columns.items()}
    try:
        return pd.DataFrame(dict(columns), index=None if any(listed.values()) else [0])
    except (TypeError, ValueError):
        shapes = ", ".join(
            f"`{key}` has {' by '.join(map(str, np.asarray(values, dtype=object).shape))}"
            for key, values in columns.items()
            if listed[key]
        )
        raise InputError(
            f"Each column must be a flat list with one value for each row, but {shapes}."
        ) from None


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        advice = " Read a file with `pandas.read_csv` first." if _is_path(data) else ""
        raise InputError(
            "The data must be a dataframe, a Series or a dict of columns, not "
            f"{type(data).__name__}.{advice}"
        )
    # Column by column, because Polars needs pyarrow for `to_pandas`.
    return pd.DataFrame(
        {column.name: _from_other_column(column) for column in frame.iter_columns()}
    )


def _is_path(data: Any) -> bool:
    return isinstance(data, str) or hasattr(data, "__fspath__")


def _from_other_column(column: Any) -> Any:
    import narwhals

    if column.dtype == narwhals.Enum:
        return pd.Categorical(column.to_list(), categories=column.dtype.categories)
    is_naive_date = column.dtype == narwhals.Datetime and column.dtype.time_zone is None
    if column.dtype.is_integer() or column.dtype.is_float() or is_naive_date:
        return column.to_numpy()
    return pd.Series(column.to_list())


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index can be used like a column, and so can dates, which are called `index`."""
    index = frame.index
    if index.nlevels == 1 and index.name is None:
        if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
            return frame
        index = index.rename("index")
    for level, name in reversed(list(enumerate(index.names))):
        if name is not None and joined_name(name) not in frame.columns:
            frame = frame.copy(deep=False)
            frame.insert(0, joined_name(name), index.get_level_values(level))
    return frame


def _parts(label: Hashable) -> list[str]:
    parts = [tidy(str(part)) for part in (label if isinstance(label, tuple) else [label])]
    return [part for part in parts if part and not part.startswith("Unnamed: ")] or parts[-1:]


def joined_name(label: Hashable) -> str:
    """A column's label as text, without stray spaces and with its levels joined by `_`."""
    if isinstance(label, str) and label.isidentifier():
        return label
    return "_".join(_parts(label))


def column_names(labels: list[Hashable]) -> list[str]:
    """Of a header with several levels, the top or the bottom is used if it tells columns apart."""
    if labels and isinstance(labels[0], tuple):
        for level in (0, -1):
            names = [_parts(label)[level] for label in labels]
            if len(set(names)) == len(names):
                return names
    return [joined_name(label) for label in labels]
