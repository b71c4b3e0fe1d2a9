import pickle

import numpy as np
import pandas as pd
import pytest

from nlwidgets import InputError
from nlwidgets.data.table import Table
from tests.data.messy import ALL, CLEAN, DATED, DATES, EXTRA_ROWS, ORIGIN, read, with_lines


@pytest.mark.parametrize("kind", ALL)
def test_reads_as_the_clean_frame_does(kind):
    table = Table(ALL[kind]())
    day, mass = table.numbers("day"), table.numbers("mass")
    kept = np.flatnonzero(np.isfinite(day.values + mass.values))
    plot = table.factor("plot").take(kept)
    assert (len(kept) < len(table)) == (kind in EXTRA_ROWS)
    assert day.values.dtype == mass.values.dtype == np.float64
    assert day.values[kept].tolist() == CLEAN.day.tolist()
    assert mass.values[kept].tolist() == CLEAN.mass.tolist()
    assert plot.levels == ("north", "south")
    assert plot.codes.tolist() == [0] * 8 + [1] * 8
    assert (day.origin and day.origin.tz_localize(None)) == (ORIGIN if kind in DATED else None)
    assert table.number_names[:2] == ("day", "mass")
    dated = tuple(name for name in table.names if table.kind(name) == "date")
    assert dated == (("day",) if kind in DATED else ())
    assert "plot" in table.group_names
    assert "mass" not in table.group_names


@pytest.mark.parametrize("kind", ALL)
def test_the_callers_frame_is_not_changed(kind):
    data = ALL[kind]()
    before = repr(data)
    table = Table(data)
    table.numbers("day").values[:] = table.numbers("mass").values[:] = -1
    table.factor("plot").codes[:] = -1
    assert repr(data) == before
    assert np.nanmax(table.numbers("mass").values) == CLEAN.mass.max()


@pytest.mark.parametrize("repeats", [1, 5000])
def test_a_snapshot_is_out_of_the_callers_reach(repeats):
    frame = CLEAN.iloc[np.tile(np.arange(16), repeats)].reset_index(drop=True)
    whole, part = Table(frame).snapshot(), Table(frame).take([0, 1]).snapshot()
    frame.loc[0, ["mass", "plot"]] = 99.0, "east"
    frame["day"] *= 2
    for table in (whole, pickle.loads(pickle.dumps(part))):
        assert table.numbers("mass").values[0] == 12.5
        assert table.numbers("day").values[1] == 3
        assert table.factor("plot").levels[0] == "north"


def test_a_series_has_its_index_as_x():
    named = Table(pd.Series([4.0, 5.0], pd.Index([1, 3], name="day"), name="mass"))
    bare = Table(pd.Series([4.0, 5.0], DATES[:2].to_numpy()))
    assert (named.names, bare.names) == (("day", "mass"), ("x", "y"))
    assert named.numbers("day").values.tolist() == [1, 3]
    assert bare.numbers("x").values.tolist() == [0, 3]


def test_columns_answer_to_the_callers_own_labels():
    assert Table(np.eye(2)).name_of(1) == "1"
    table = Table(CLEAN.groupby("plot").agg({"day": ["mean"], "mass": ["mean", "max"]}))
    assert table.names == ("plot", "day_mean", "mass_mean", "mass_max")
    assert table.name_of(("mass", "max")) == "mass_max"
    assert Table({"mass ": [1]}).name_of("mass ") == "mass"


def test_a_part_reads_as_the_whole_does():
    table = Table(DATED["%d/%m/%Y"]())
    part = table.take([15, 9, 10]).select(["day", "plot"]).take(np.array([False, True, True]))
    assert part.names == ("day", "plot")
    assert part.index.tolist() == [9, 10]
    assert part.numbers("day").values.tolist() == [3, 7]
    assert part.factor("plot").levels == ("south",)
    assert "mass" not in part


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.rename(columns={"mass": "Mass"}), "no column `mass`. Did you mean `Mass`"),
        (CLEAN.set_axis(["mass", "mass", "plot"], axis=1), "2 different columns named `mass`"),
        (read("Trial 4,,\n" + CLEAN.to_csv(index=False)), "skiprows"),
        (read("day;mass\n1;1,05\n2;1,5"), 'sep=";".*decimal=","'),
        (read("day;mass\n1,5;7\n2,5;8"), 'sep=";"'),
        (read("day, from sowing;mass\n1;7"), 'sep=";"'),
        ({"day": [1, 2], "mass": [1]}, "`day` has 2, `mass` has 1"),
        ({"mass": [[1, 2], [3]]}, "`mass` holds collections"),
        ("trial.csv", "read_csv"),
        (None, "not NoneType"),
    ],
)
def test_an_unusable_table_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        Table(data).numbers("mass")


def test_rows_that_are_not_data_are_reported():
    assert "Row 0 holds units" in Table(EXTRA_ROWS["units row"]()).numbers("mass").notes[0]
    assert "row `Total`" in Table(EXTRA_ROWS["total row"]()).numbers("mass").notes[0]
    assert Table(EXTRA_ROWS["units row"]()).factor("plot").levels == ("north", "south")
    assert Table(CLEAN).numbers("mass").notes == Table(CLEAN).factor("plot").notes == ()


def test_a_group_called_total_is_data():
    table = Table({"part": ["leaf", "total", "leaf", "total"], "mass": [1, 2, 3, 6]})
    assert table.numbers("mass").values.tolist() == [1, 2, 3, 6]


def test_a_last_label_that_only_looks_like_a_statistic_is_data():
    table = Table({"state": ["IA", "MN", "ND", "SD"], "mass": [1, 2, 3, 2]})
    assert table.numbers("mass").values.tolist() == [1, 2, 3, 2]


def test_headers_that_pandas_shifted_are_reported():
    shifted = read("day,mass,height\n0.5,10,3,\n1.5,20,4,")
    assert "index_col=False" in Table(shifted).numbers("mass").notes[0]


@pytest.mark.parametrize("line", ["0,lost,north", ",<0.01,north"])
def test_a_bad_first_row_is_not_taken_for_units(line):
    with pytest.raises(InputError, match=r"`mass` holds .* \(row 0\)"):
        Table(with_lines(1, line)).numbers("mass")
