"""The tables of a standard curve: the unknown samples, and the standards read back from it."""

from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.labels import read_labels
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import units_of
from nlwidgets.errors import InputError, listing
from nlwidgets.inference.calibration.inversion import Curves
from nlwidgets.inference.calibration.oversights import oversights
from nlwidgets.inference.calibration.plate import (
    DISAGREEING,
    EXTRAPOLATED,
    OUT_OF_RANGE,
    STATUSES,
    Plate,
    numbered,
)
from nlwidgets.inference.calibration.wells import Wells, read_wells, without_x
from nlwidgets.inference.evaluation import first_rows, group_factors
from nlwidgets.inference.flag import codes_of
from nlwidgets.inference.trust import Trust
from nlwidgets.thresholds import GOOD_RECOVERY, LEVEL

MOST_WELLS = 50_000
OVERSIGHTS = "oversights"
COLUMNS = ["estimate", "se", "lower", "upper", "n", "status"]


class _Usual(str):
    """A column that is used if it is there."""

    __slots__ = ()


SAMPLE = _Usual("sample")


def _plate(trust: Trust, wells: Wells, between: Any, *keys: Array) -> Plate:
    if trust.is_void:
        raise InputError(
            "Nothing can be read from this curve, which is flagged "
            f"{listing(codes_of(trust.doubts))}. Choose a model that fits the standards."
        )
    if len(wells.y) > MOST_WELLS:
        raise InputError(f"At most {MOST_WELLS:,} wells can be read at once.")
    curves = (wells.rows.codes[name] for name in wells.curves)
    return Plate(Curves(trust, wells, between), numbered(*keys, *curves))


def _curve_levels(wells: Wells, firsts: Array) -> list[pd.Index]:
    return [pd.Index(wells.table.column(name).iloc[firsts], name=name) for name in wells.curves]


def _index(levels: list[pd.Index]) -> pd.Index:
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def sample_column(table: Table, sample: Any) -> Any:
    usual = (name for name in table.names if name.casefold() == SAMPLE)
    return next(usual, None) if sample is SAMPLE else sample


def _samples(wells: Wells, sample: Any) -> tuple[Array, pd.Index]:
    """A code and a label for each well. A row with no name is a sample of its own."""
    table, is_wide = wells.table, wells.lines is not None
    lines = np.arange(len(table)) if wells.lines is None else wells.lines
    index = table.index.droplevel(-1) if is_wide else table.index
    if (sample := sample_column(table, sample)) is None:
        return lines, index
    # In a Categorical, names that differ only in their capitals stay apart.
    name = table.name_of(sample)
    codes = read_labels(name, table.column(name).astype("category")).codes
    labels = pd.Index(table.column(name), name=name)
    if (codes < 0).any():
        spare = pd.Index([f"row {label}" for label in index])
        labels = labels.astype(object).where(codes >= 0, spare).rename(name)
    return np.where(codes < 0, -1 - lines, codes), labels


@np.errstate(all="ignore")
def calibrate(
    trust: Trust,
    unknowns: Any = None,
    sample: Any = SAMPLE,
    dilution: Any = None,
    level: float = LEVEL,
    x: Any = None,
    between: Any = None,
    response: Any = None,
) -> pd.DataFrame:
    """`COLUMNS`, and then the details."""
    wells = read_wells(trust.solution.problem, unknowns, dilution, x, response)
    codes, labels = _samples(wells, sample)
    plate = _plate(trust, wells, between, codes)
    firsts, (se, limits, is_odd) = first_rows(plate.sample), plate.limits(level)
    is_estimated, details = plate.status <= EXTRAPOLATED, plate.details()
    index = labels[firsts]
    if len(np.unique(codes)) < len(firsts):
        index = _index(
            [*map(index.get_level_values, range(index.nlevels)), *_curve_levels(wells, firsts)]
        )
    columns = {
        "estimate": np.where(is_estimated, plate.found[0], np.nan),
        "se": np.where(is_estimated, se, np.nan),
        "lower": limits[:, 0],
        "upper": limits[:, 1],
        "n": details.pop("n"),
        "status": np.take(STATUSES, plate.status).astype(object),
    }
    found = pd.DataFrame(columns | details | {"note": plate.notes(limits, is_odd)}, index)
    found.attrs = {"method": "inversion", "level": level, "x": wells.x}
    found.attrs[OVERSIGHTS] = [*oversights(wells, sample_column(wells.table, sample), dilution)]
    return found


@np.errstate(all="ignore")
def places(trust: Trust, unknowns: Any = None, x: Any = None, response: Any = None) -> pd.DataFrame:
    """For a figure: the `x` at which each well's reading `y` meets the curve of its `group`.

    Where it does not, `beyond` is 1 for too great an amount and -1 for too small a one. The fitted
    table's own unknowns are indexed by their positions.
    """
    problem = trust.solution.problem
    wells = read_wells(problem, unknowns, None, x, response)
    plate = _plate(trust, wells, None, np.arange(len(wells.y)))
    columns = {
        "x": np.where(plate.grade <= EXTRAPOLATED, plate.crossing.x, np.nan),
        "y": wells.y,
        "beyond": np.where(plate.grade == OUT_OF_RANGE, plate.beyond, 0),
        "group": units_of(wells.rows, group_factors(problem)).labels(),
    }
    index = without_x(problem, wells.x) if unknowns is None else None
    return pd.DataFrame(columns, index)[plate.is_read]


def _standards(problem: Problem, x: Any, response: Any) -> Wells:
    at = 0 if response is None else problem.responses.number_of(response)
    positions = np.sort(problem.rows.positions[problem.which == at])
    return read_wells(problem, problem.table.take(positions), None, x, response)


@np.errstate(all="ignore")
def back_calculate(
    trust: Trust, x: Any = None, between: Any = None, response: Any = None
) -> pd.DataFrame:
    wells = _standards(trust.solution.problem, x, response)
    nominal = wells.table.numbers(wells.x).values
    others = [name for name in wells.problem.curve.variables if name != wells.x]
    plate = _plate(trust, wells, between, nominal, *(wells.rows.numbers[n] for n in others))
    firsts, details = first_rows(plate.sample), plate.details()
    estimate = np.where(plate.status <= EXTRAPOLATED, plate.found[0], np.nan)
    nominal, (low, high) = nominal[firsts], GOOD_RECOVERY
    is_blank = (nominal == 0) & (not wells.is_log)
    recovery = 100 * (10.0 ** (estimate - nominal) if wells.is_log else estimate / nominal)
    recovery = np.where(is_blank, np.nan, recovery)
    status = np.select(
        [is_blank, np.isnan(estimate), (recovery < low) | (recovery > high)],
        ["blank", np.take(STATUSES, plate.status), "poor"],
        "ok",
    )
    levels = [
        *_curve_levels(wells, firsts),
        *(pd.Index(wells.rows.numbers[name][firsts], name=name) for name in others),
        pd.Index(nominal, name=wells.x),
    ]
    columns = {"reading": details["reading"], "estimate": estimate, "recovery": recovery}
    columns |= {"cv": np.where(is_blank, np.nan, details["cv"]), "n": details["n"]}
    found = pd.DataFrame(columns | {"status": status.astype(object)}, _index(levels))
    keys = [wells.rows.codes[name][firsts] for name in wells.curves] + levels[len(wells.curves) :]
    return found.iloc[np.lexsort(keys[::-1])]


def doubts(table: pd.DataFrame) -> list[str]:
    """What the usual columns of `calibrate` do not show."""
    odd = table.index[table["note"].str.contains(DISAGREEING)]
    names = (", ".join(map(str, one)) if isinstance(one, tuple) else one for one in odd)
    text = (
        f"The wells of {listing(names)} differ far more than those of the standards, so the "
        "interval is too narrow. Look for a faulty well, or for dilutions that disagree."
    )
    return [*table.attrs[OVERSIGHTS], *[text] * bool(len(odd))]
