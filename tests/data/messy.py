"""One clean frame, and the same data as people really have it."""

import datetime as dt
from decimal import Decimal
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

DAYS = [0, 3, 7, 12, 18, 25, 31, 40]
MASS = [12.5, 310.25, 705.5, 1100.75, 1420.5, 1690.25, 1800.5, 1935.75]
CLEAN = pd.DataFrame({"day": DAYS * 2, "mass": MASS + [mass - 10 for mass in MASS[:7]] + [1400]})
CLEAN["plot"] = ["north"] * 8 + ["south"] * 8
ORIGIN = pd.Timestamp("2024-03-01")
DATES = ORIGIN + pd.to_timedelta(CLEAN.day, unit="D")


def mass_as(spell):
    return CLEAN.assign(mass=[spell(mass) for mass in CLEAN.mass])


def day_as(spell):
    return CLEAN.assign(day=[spell(date) for date in DATES])


def read(text, **options):
    return pd.read_csv(StringIO(text), **options)


def with_lines(at, *lines):
    rows = CLEAN.to_csv(index=False).splitlines()
    return read("\n".join([*rows[:at], *lines, *rows[at:]]))


def continental(mass):
    return f"{mass:,}".translate(str.maketrans(",.", ".,"))


SAME_ROWS = {
    "float32": lambda: CLEAN.astype({"day": "float32", "mass": "float32"}),
    "small integers": lambda: CLEAN.astype({"day": "uint8"}),
    "nullable": CLEAN.convert_dtypes,
    "arrow-backed": lambda: CLEAN.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda: CLEAN.astype("category"),
    "object": lambda: CLEAN.astype(object),
    "sparse": lambda: CLEAN.astype({"mass": pd.SparseDtype(float)}),
    "decimal": lambda: mass_as(Decimal),
    "polars": lambda: pl.from_pandas(CLEAN),
    "lazy polars": lambda: pl.from_pandas(CLEAN).lazy(),
    "polars types": lambda: pl.from_pandas(CLEAN).cast(
        {"mass": pl.Decimal(12, 4), "plot": pl.Enum(["north", "south"])}
    ),
    "arrow table": lambda: pa.Table.from_pandas(CLEAN),
    "dict of arrays": lambda: {name: CLEAN[name].to_numpy() for name in CLEAN},
    "list of dicts": lambda: CLEAN.to_dict("records"),
    "record array": lambda: CLEAN.to_records(index=False),
    "named index": lambda: CLEAN.set_index(["plot", "day"]),
    "duplicated index": lambda: CLEAN.set_axis([5] * 16),
    "text": lambda: CLEAN.astype(str),
    "text categories": lambda: CLEAN.astype(str).astype("category"),
    "stray spaces": lambda: mass_as(lambda mass: f" {mass}\xa0"),
    "decimal commas": lambda: mass_as(lambda mass: str(mass).replace(".", ",")),
    "either mark": lambda: mass_as(lambda m: str(m).replace(".", "," if m > 900 else ".")),
    "thousands commas": lambda: mass_as("{:,}".format),
    "thousands points": lambda: mass_as(continental),
    "thousands spaces": lambda: mass_as(lambda mass: continental(mass).replace(".", "\u202f")),
    "thousands apostrophes": lambda: mass_as(lambda mass: f"{mass:,}".replace(",", "'")),
    "exponents": lambda: mass_as(lambda mass: f"{mass:.9E}".replace(".", ",")),
    "full-width digits": lambda: mass_as(lambda mass: str(mass).replace("1", "１")),
    "numbers among text": lambda: mass_as(lambda mass: mass if mass > 900 else str(mass)),
    "percent": lambda: mass_as("{} %".format),
    "semicolons": lambda: read(CLEAN.to_csv(index=False, sep=";")),
    "tabs": lambda: read(CLEAN.to_csv(index=False, sep="\t")),
    "blanks between": lambda: read(CLEAN.to_csv(index=False, sep=" ")),
    "commas read as semicolons": lambda: read(CLEAN.to_csv(index=False), sep=";"),
    "semicolons and commas": lambda: read(CLEAN.to_csv(index=False, sep=";", decimal=",")),
    "spaces in headers": lambda: CLEAN.set_axis(["\ufeffday", " mass", "plot "], axis=1),
    "repeated column": lambda: pd.concat([CLEAN, CLEAN.mass], axis=1),
    "clash elsewhere": lambda: CLEAN.join(pd.DataFrame([[1, 2]], columns=["a", "a"])),
    "units level": lambda: CLEAN.set_axis(
        pd.MultiIndex.from_arrays([CLEAN.columns, ["d", "g", ""]]), axis=1
    ),
    "heading level": lambda: pd.concat({"trial": CLEAN}, axis=1),
    "label case": lambda: CLEAN.assign(plot=["North", " north ", "NORTH", *CLEAN["plot"][3:]]),
    "durations": lambda: CLEAN.assign(day=DATES - ORIGIN),
    "durations as text": lambda: day_as(lambda date: str(date - ORIGIN)),
    "hours as text": lambda: day_as(lambda date: f"{(date - ORIGIN).days * 24}:00:00"),
    "arrow durations": lambda: CLEAN.assign(day=DATES - ORIGIN).convert_dtypes(
        dtype_backend="pyarrow"
    ),
}

DATED = {
    "datetimes": lambda: CLEAN.assign(day=DATES),
    "time zone": lambda: CLEAN.assign(day=DATES.dt.tz_localize("Asia/Tokyo")),
    "date objects": lambda: CLEAN.assign(day=DATES.dt.date),
    "periods": lambda: CLEAN.assign(day=DATES.dt.to_period("D")),
    "date categories": lambda: CLEAN.assign(day=DATES.astype("category")),
    "arrow dates": lambda: CLEAN.assign(day=DATES.dt.date.astype("date32[pyarrow]")),
    "polars dates": lambda: pl.from_pandas(CLEAN.assign(day=DATES)).cast({"day": pl.Date}),
    "polars datetimes": lambda: pl.from_pandas(CLEAN.assign(day=DATES)),
    "polars time zone": lambda: pl.from_pandas(
        CLEAN.assign(day=DATES.dt.tz_localize("Asia/Tokyo"))
    ),
    "mixed offsets": lambda: day_as(
        lambda date: f"{date + dt.timedelta(hours=date.month - 3):%FT%T}+0{date.month - 2}:00"
    ),
} | {
    pattern: lambda pattern=pattern: day_as(lambda date: date.strftime(pattern))
    for pattern in (
        *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y %I:%M %p"),
    )
}

EXTRA_ROWS = {
    "blank rows": lambda: with_lines(4, ",,", " , , "),
    "units row": lambda: with_lines(1, "(d),g/m2,text"),
    "units row of dashes": lambda: with_lines(1, "-,-,"),
    "not determined": lambda: with_lines(3, "5,n.a.,north", "6,#DIV/0!,north", "n/a,7,north"),
    "total row": lambda: with_lines(17, f"{CLEAN.day.sum()},{CLEAN.mass.sum()},Total"),
    "mean and sd rows": lambda: with_lines(17, f"Mean,{CLEAN.mass.mean():.1f},", "SD,600,"),
    "nullable gap": lambda: with_lines(3, "5,,north").convert_dtypes(),
    "polars gap": lambda: pl.from_pandas(with_lines(3, ",5,north").convert_dtypes()),
    "masked array": lambda: {
        "day": np.ma.masked_equal([*CLEAN.day, -9], -9),
        "mass": [*CLEAN.mass, 1.0],
        "plot": [*CLEAN["plot"], None],
    },
}

ALL = SAME_ROWS | DATED | EXTRA_ROWS
