"""Tables of unknowns as people lay them out. All the data are simulated."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.inference.test_calibration import ELISA, STANDARDS

pytestmark = pytest.mark.filterwarnings("error::nlwidgets.FitWarning")
PAIRS = STANDARDS["y"].to_numpy().reshape(-1, 2)
WIDE = pd.DataFrame({"x": STANDARDS["x"].unique(), "od1": PAIRS[:, 0], "od2": PAIRS[:, 1]})
SIDE_BY_SIDE = nl.fit("y ~ dose_response(x)", WIDE, y=["od1", "od2"])
PLAIN = ELISA.calibrate([1.0])["estimate"].item()


def test_a_group_of_a_wide_table_keeps_its_replicates_together():
    unknown = pd.DataFrame({"od1": [1.0], "od2": [1.1]}, index=["P1"])
    plate = pd.concat([WIDE, unknown]).rename(index=str)
    both = plate.assign(other1=plate["od1"] / 2, other2=plate["od2"] / 2)
    y = {"other": ["other1", "other2"], "ours": ["od1", "od2"]}
    with pytest.warns(nl.FitWarning):
        fit = nl.fit_each("y ~ dose_response(x)", both, "series", y=y)["ours"]
    expected = SIDE_BY_SIDE.calibrate(unknown)
    for found in fit.calibrate(), fit.calibrate(both.tail(1)):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)
    assert "'P1'" in fit.to_code(calibrate={}).replace('"', "'")


def test_a_wide_row_with_no_reading_is_listed_as_missing():
    found = SIDE_BY_SIDE.calibrate({"sample": ["a", "b"], "od1": [None, 1], "od2": [None, 1.1]})
    assert found["status"].to_dict() == {"a": "missing", "b": "ok"}
    assert found["n"].tolist() == [0, 2]


@pytest.mark.parametrize(("fit", "column"), [(SIDE_BY_SIDE, "od1"), (ELISA, "y")])
def test_readings_that_go_unused_are_named(fit, column):
    unknowns = pd.DataFrame({column: [0.5, 2.0], "age": [41, 67]})
    fit.calibrate(unknowns)
    with pytest.warns(nl.FitWarning, match="`repeat` look like further readings"):
        fit.calibrate(unknowns.assign(repeat=[0.55, 1.9]))


def test_dilutions_that_go_unused_or_are_fractions_are_named():
    unknowns = {"y": [1.0], "Dilution": [10]}
    with pytest.warns(nl.FitWarning, match="`Dilution` was not used"):
        ELISA.calibrate(unknowns)
    assert ELISA.calibrate(unknowns, dilution=1)["estimate"].item() == PLAIN
    with pytest.warns(nl.FitWarning, match="holds 0.1, which was read as"):
        ELISA.calibrate({"y": [1.0], "d": [0.1]}, dilution="d")


def test_dilutions_with_separators():
    spelt = {"1:1,000": 1e3, "1:1.000": 1e3, "1:10 000": 1e4, "1:2,5": 2.5, "2.5 x": 2.5, "4": 4}
    found = ELISA.calibrate({"y": 1.0, "d": list(spelt)}, dilution="d")
    assert_allclose(found["estimate"], PLAIN * np.array(list(spelt.values())))
    assert_allclose(ELISA.calibrate([1.0], dilution="1:10")["estimate"], 10 * PLAIN)


@pytest.mark.parametrize("cell", ["01:10:00", datetime.time(1, 10), "2027-01-10", "2:5"])
def test_a_dilution_that_a_spreadsheet_made_a_time_or_date_is_refused(cell):
    with pytest.raises(nl.InputError, match="Write a dilution as"):
        ELISA.calibrate({"y": 1.0, "d": [cell, "1:100", "neat"]}, dilution="d")


@pytest.mark.parametrize("embed_data", [False, True])
def test_a_cell_warns_of_rows_left_out_unless_they_are_its_unknowns(embed_data):
    def run(plate):
        with pytest.warns(nl.FitWarning):
            fit = nl.fit("y ~ dose_response(x)", plate)
        code = fit.to_code(embed_data=embed_data, data_name="plate", calibrate={})
        exec(code.partition("nl.show(")[0], {"plate": plate})

    plate = pd.concat([STANDARDS, pd.DataFrame({"y": [1.0, 1.1]})], ignore_index=True)
    run(plate)
    with pytest.warns(nl.FitWarning, match="3 rows with missing"):
        run(plate.assign(y=plate["y"].mask(plate.index == 3)))


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_cell_that_holds_its_data_reads_unknowns_that_are_written_in_it(is_wide, monkeypatch):
    labelled = nl.fit("y ~ dose_response(x)", STANDARDS.rename(index=str))
    fit = SIDE_BY_SIDE if is_wide else labelled
    given = {"unknowns": {"od1": [1.0, 2], "od2": [1.1, None]} if is_wide else {"y": [1.0, 2]}}
    shown = []
    monkeypatch.setattr(nl, "show", lambda *values: shown.extend(values))
    exec(fit.to_code(embed_data=True, calibrate=given, plot=given), {})
    assert_allclose(shown[1][["estimate", "n"]], fit.calibrate(**given)[["estimate", "n"]])
