import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlwidgets import InputError
from nlwidgets.data.table import Table


def numbers(cells, origin=None, **others):
    return Table({"v": cells, "row": range(len(cells)), **others}).numbers("v", origin)


def factor(cells):
    return Table({"v": cells, "row": range(len(cells))}).factor("v")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([True, False], [1, 0]),
        (pd.array([True, None]), [1, np.nan]),
        (["TRUE", "false"], [1, 0]),
        (["−1,5", "+,5", "inf", ""], [-1.5, 0.5, np.inf, np.nan]),
        (["1,234", "0,567"], [1.234, 0.567]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "2.345", "n.a."], [1.234, 2.345, np.nan]),
        (["1,23,456", "12"], [123456, 12]),
        ([dt.time(6), dt.time(18)], [0.25, 0.75]),
        (["01.02.2024", "01.03.2024"], [0, 29]),
        (["01/01/2024", "02/02/2024", None], [0, 32, np.nan]),
        (["1600-01-01", "2000-01-01"], [0, 146097]),
        ([None, None], [np.nan, np.nan]),
        (pd.to_datetime([None, None]), [np.nan, np.nan]),
    ],
)
def test_values(cells, expected):
    np.testing.assert_array_equal(numbers(cells).values, expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "<0.01", "2"], r"`<0.01` \(row 1\).*limit.*Only the response"),
        (["1", "BDL", "> 5"], "`BDL` and `> 5`.*limit"),
        (["1,234", "2,345"], "`1,234`.*1234 or 1.234.*thousands="),
        (["1,234", "2,5", "3.5"], "1234 or 1.234"),
        (["1", "about 3"], "`about 3`.*not a number"),
        (["1", "10²"], "`10²`"),
        (["1", "2 3"], "`2 3`"),
        (["1", "1_000"], "`1_000`"),
        (["0.5", "60%"], "`60%`.*scale"),
        ([1j, 2], "not a number"),
        (["01/02/2024", "03/02/2024"], "`01/02/2024`.*day/month/year or month/day/year.*dayfirst"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "`02/15/2024`.*same format"),
        (["24-03-01", "24-03-15"], "or year/month/day"),
        (["2024-02-01", "2024-02-30"], "`2024-02-30`"),
        (["2024-02-01", "2024-02-02", "today"], "`today`"),
        (["2024-02-01", "2024-02-02T00:00Z"], "time zone"),
        (["12:30", "13:45"], "hours and minutes, or minutes and seconds"),
    ],
)
def test_what_is_ambiguous_or_censored_is_refused(cells, message):
    with pytest.raises(InputError, match=f"`v` holds .*{message}"):
        numbers(cells)


def test_other_columns_settle_the_decimal_mark():
    comma = numbers(["1,234", "2,345"], other=["0,5", "1,25"])
    point = numbers(["950", "2,345"], other=[0.5, 1.25])
    assert comma.values.tolist() == [1.234, 2.345]
    assert point.values.tolist() == [950, 2345]
    assert point.notes == ("In `v`, `2,345` was read as 2345.",)
    with pytest.raises(InputError, match=r"1\.2 or 1200"):
        numbers(["950", "1.200"], other=["0,5", "1,25"])


def test_a_long_column_reads_as_a_short_one_does():
    cells = [f" {at / 4}" for at in range(200)]
    assert numbers(cells).values.tolist() == numbers([*cells, "-"]).values[:-1].tolist()
    assert numbers([cell.strip() for cell in cells]).values[-1] == 49.75
    with pytest.raises(InputError, match="`1_0`"):
        numbers([*(cell.strip() for cell in cells), "1_0"])


@pytest.mark.parametrize("cell", ["ND", "n.d.", "N/D", " nd ", "N. D."])
def test_not_detected_is_refused_and_not_dropped(cell):
    """Leaving out the lowest values biases a fit, as it does for `<LOD`."""
    with pytest.raises(InputError, match=r"row 1.*not detected.*empty those cells"):
        numbers(["1", cell])


def test_among_dates_nd_is_no_date():
    assert np.isnan(numbers(["2024-03-01", "n.d."]).values[1])


def test_days_are_elapsed_time_from_the_origin():
    dates = pd.to_datetime(["2024-03-30", "2024-04-01"])
    zoned = dates.tz_localize("Europe/Paris")
    assert numbers(dates, origin="2024-03-29").values.tolist() == [1, 3]
    assert numbers(dates, origin=dt.date(2024, 3, 31)).values.tolist() == [-1, 1]
    for cells, origin in [(zoned, None), (zoned, "2024-03-30"), (dates, zoned[0])]:
        assert numbers(cells, origin).values.tolist() == [0, 47 / 24]
    assert numbers([5.0], origin="2024-03-29").origin is None


@pytest.mark.parametrize("origin", [3, "spring", "01/02/2024", pd.NaT, [1]])
def test_an_unclear_origin_is_refused(origin):
    with pytest.raises(InputError, match="`origin`"):
        numbers(["2024-03-01"], origin)


@pytest.mark.parametrize(
    ("cells", "levels", "codes"),
    [
        (["b", None, " ", "None", "A"], ("A", "b", "None"), [1, -1, -1, 2, 0]),
        (["Plot 1", "Plot1", "Plot 1", "plot  2"], ("Plot 1", "plot 2"), [0, 0, 0, 1]),
        (["wet.", "wet"], ("wet",), [0, 0]),
        (["1 11", "11 1"], ("1 11", "11 1"), [0, 1]),
        (["é", "e\u0301", "é"], ("é",), [0, 0, 0]),
        ([10, np.nan, 2], ("2", "10"), [1, -1, 0]),
        ([0.5, 1e-6], ("1e-06", "0.5"), [1, 0]),
        (["10", 2, "2"], ("2", "10"), [1, 0, 0]),
        ([True, False], ("False", "True"), [1, 0]),
        (pd.to_datetime(["2024-03-01"]), ("2024-03-01",), [0]),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ("low", "high"), [0, 1]),
        (pd.Categorical(["AA", "Aa", "aa"]), ("AA", "Aa", "aa"), [0, 1, 2]),
    ],
)
def test_labels(cells, levels, codes):
    found = factor(cells)
    assert (found.levels, found.codes.tolist()) == (levels, codes)


def test_a_slip_of_the_shift_key_is_joined_and_reported():
    found = factor(["Wet", *["wet"] * 4])
    assert found.levels == ("wet",)
    assert found.doubts == ("In `v`, `Wet` and `wet` were taken as one group.",)


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"],
        ["Bt", *["bt"] * 20],
        ["1 MM", *["1 mM"] * 20],
        ["lacZ", *["lacz"] * 20],
        ["Waxy", "waxy"],
        [*["Waxy"] * 3, *["waxy"] * 40],
    ],
)
def test_capitals_that_could_be_meant_are_kept_and_reported(cells):
    found = factor(cells)
    assert found.labels() == cells
    assert "kept as separate groups" in found.doubts[0]
    assert not factor(pd.Categorical(cells)).doubts


PIECES = [*"0123456789.,-/: %e<", "2024", "12", "00", "Mar", " days", "T", "Z", "9" * 20]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), max_size=3))
def test_any_text_is_read_or_refused(cells):
    try:
        found = numbers(cells).values
    except InputError as error:
        assert "`v`" in str(error)
    else:
        assert found.shape == (len(cells),)
