"""What a cell or a report shows of a fit: its figure, its potencies and its unknowns."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.export.embedding import Column, as_given
from nlwidgets.export.literals import unused
from nlwidgets.inference.calibration.samples import SAMPLE, sample_column
from nlwidgets.inference.calibration.wells import as_table
from nlwidgets.thresholds import LEVEL


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.number | datetime.date)


def plain_keywords(method: Callable[..., Any], given: Any, *more: str) -> dict[str, Any]:
    """Those that are `given` for a method, if a cell can spell them out."""
    name, known = method.__name__, [*list(signature(method).parameters)[1:], *more]
    if not isinstance(given, Mapping):
        raise InputError(f"`{name}` takes a dict of the keywords of `{method.__qualname__}`.")
    for keyword, value in given.items():
        if keyword not in known:
            advice = did_you_mean(str(keyword), known)
            raise InputError(f"`{method.__qualname__}` has no keyword `{keyword}`.{advice}")
        if not _is_plain(value):
            raise InputError(
                f"A cell cannot hold that `{keyword}` for `{name}`: it takes only text, numbers, "
                "dates, True and False. Add it to the cell afterwards."
            )
    return dict(given)


@dataclass(frozen=True)
class Presentation:
    level: float = LEVEL
    #: Keywords of `Fit.plot`. `rivals=True` stands for those that the fit is compared with.
    plot: Mapping[str, Any] = field(default_factory=dict)
    #: Keywords of `Fit.calibrate`, or None if no unknowns are read.
    calibrate: Mapping[str, Any] | None = None
    #: Keywords of `Fit.potency`, and any `reference` for the ratios. None if none are listed.
    potency: Mapping[str, Any] | None = None

    @property
    def at_level(self) -> dict[str, float]:
        return {} if self.level == LEVEL else {"level": self.level}

    def plot_keywords(self, rivals: Any) -> dict[str, Any]:
        given = {**self.at_level, **self.plot}
        return given | {"rivals": rivals} if given.pop("rivals", False) and rivals else given

    @property
    def curve(self) -> dict[str, Any]:
        """Those keywords of `calibrate` that `back_calculate` takes too."""
        asked = self.calibrate or {}
        return {name: asked[name] for name in ("x", "between", "response") if name in asked}

    def calibration(self) -> dict[str, dict[str, Any]]:
        """The keywords for each method that a cell calls to read the unknowns."""
        if self.calibrate is None:
            return {}
        asked = {**self.at_level, "details": True, **self.calibrate}
        return {"fit.calibrate": asked, "fit.back_calculate": self.curve}

    def potencies(self) -> dict[str, dict[str, Any]]:
        """The keywords for each method of `Fit` that gives a table of them."""
        if self.potency is None:
            return {}
        asked = {**self.potency, **self.at_level}
        if "reference" not in asked:
            return {"potency": asked}
        ratios = {"reference": asked.pop("reference"), **self.at_level}
        return {"potency": asked, "relative_potency": ratios}

    def embedded(
        self, problem: Problem, columns: Mapping[str, Column]
    ) -> tuple["Presentation", dict[str, Column]]:
        """For a cell that holds the `columns` of a fit, and must hold those of its unknowns too."""
        shown = replace(self, plot=_with_long_unknowns(problem, self.plot))
        if self.calibrate is None:
            return shown, dict(columns)
        table, asked = problem.table, _with_long_unknowns(problem, self.calibrate, has_samples=True)
        if asked.get("unknowns") is not None:
            return replace(shown, calibrate=asked), dict(columns)
        sample = sample_column(table, asked.get("sample", SAMPLE))
        named = [name for name in (sample, asked.get("dilution")) if name and name in table]
        more = {name: as_given(table, name) for name in map(table.name_of, named)}
        if sample is None and (names := _row_names(problem)):
            asked["sample"] = unused("row", {*columns, *more})
            more[asked["sample"]] = names
        return replace(shown, calibrate=asked), {**more, **columns}


def _with_long_unknowns(
    problem: Problem, keywords: Mapping[str, Any], has_samples: bool = False
) -> dict[str, Any]:
    """An embedded fit is of one stacked column, so its unknowns must be stacked too."""
    if not isinstance(given := keywords.get("unknowns"), Mapping):
        return dict(keywords)
    table, lines = as_table(problem, given, "")
    if table is None or lines is None:
        return dict(keywords)
    long, more = {name: list(as_given(table, name).values) for name in table.names}, {}
    if has_samples and sample_column(table, keywords.get("sample", SAMPLE)) is None:
        more["sample"] = unused("row", set(long))
        long[more["sample"]] = lines.tolist()
    return {**keywords, **more, "unknowns": long}


def _row_names(problem: Problem) -> Column | None:
    """Embedded columns have no index, and no longer show which wells were side by side."""
    table, stacking = problem.table, problem.table.cells_in_wide
    index = stacking.wide.index if stacking else table.index
    if not stacking and index.equals(pd.RangeIndex(len(index))):
        return None
    is_plain = index.is_unique and index.inferred_type in ("integer", "string")
    labels = index.to_numpy() if is_plain else np.arange(len(index))
    return Column((labels[stacking.row] if stacking else labels).tolist())
