"""Replicates and compounds in columns. All data are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.data.replicates import means_of
from tests.data.plates import REPS, SETS, long_form, wide_plate

pytestmark = pytest.mark.filterwarnings("error::nlwidgets.FitWarning")
PLATE = wide_plate()


def fitted(data=PLATE, y=REPS, **options):
    return nl.fit("dose_response", data, x="conc", y=y, **options)


def assert_same(fit, other):
    assert (fit.n, fit.rss) == (other.n, pytest.approx(other.rss, rel=1e-9))
    assert fit.params.to_dict() == pytest.approx(other.params.to_dict(), rel=1e-6)


@pytest.mark.parametrize("y", [REPS, tuple(REPS), PLATE.columns[1:4], {"A": REPS}])
def test_several_columns_are_replicates(y):
    assert_same(fitted(y=y), fitted(long_form(PLATE, REPS), "od"))


def test_a_dict_says_which_belong_together_and_keeps_its_order():
    fit = fitted(y={"B": SETS["B"], "A": REPS}, by={"ec50": "series"})
    assert_same(fit, fitted(long_form(PLATE), "od", by={"ec50": "series"}))
    assert [name for name in fit.params.index if "ec50" in name] == ["ec50[B]", "ec50[A]"]
    assert_same(pickle.loads(pickle.dumps(fit)).update(), fit)


def test_a_formula_names_the_stacked_column():
    fit = nl.fit("od ~ dose_response(conc)", PLATE, y=REPS)
    assert_same(fit, fitted())
    assert fit.augment().loc[(3, "A2"), ["od", "series"]].tolist() == [PLATE.A2[3], "A2"]


def test_headers_that_are_numbers_can_be_a_predictor():
    s = np.array([0.5, 1, 2, 4, 8, 16, 32])
    rates = {i: 100 * s / (4 * (1 + i / 2) + s) + np.sin(s + i) / 10 for i in (0, 2.5, 10)}
    fit = nl.fit("competitive_inhibition", {"s": s, **rates}, x=["s", "series"], y=list(rates))
    assert fit.params["ki"] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(
    "left_out",
    [
        {"exclude": [(3, "A2"), 5]},
        {"exclude_rows": [(3, "A2"), 5]},
        {"exclude": (3, "A2"), "exclude_rows": 5},
    ],
)
def test_one_cell_or_a_whole_row_can_be_excluded_and_stays_so(left_out):
    without = PLATE.assign(A2=PLATE.A2.mask(PLATE.index == 3)).drop(5)
    fit = fitted(**left_out)
    assert_same(fit, fitted(without))
    assert_same(fit.update(data=PLATE.assign(A1=PLATE.A1 + 1)), fitted(without.eval("A1 = A1 + 1")))
    assert_same(fit.update(y=["A2", "A3"]), fitted(without, ["A2", "A3"]))
    assert_same(fit.update(y=["A1", "A3"]), fitted(without, ["A1", "A3"]))
    assert_same(fit.update(exclude=None, exclude_rows=None), fitted())


def test_a_sheet_with_units_a_total_and_text_is_read_as_its_numbers():
    sheet = PLATE.astype(object)
    sheet.loc[2, "A1"], sheet.loc[4, "A2"] = f" {PLATE.A1[2]} ", ""
    edges = [
        pd.DataFrame([row], columns=PLATE.columns) for row in (["M", *"%" * 5], ["Mean", *[50] * 5])
    ]
    fit = fitted(pd.concat([edges[0], sheet, edges[1]], ignore_index=True))
    assert_same(fit, fitted(exclude=(4, "A2")))
    assert all(word in str(fit.summary()) for word in ("units", "`Mean`", "1 empty cell"))


def test_the_other_entry_points_take_several_columns():
    ranked = nl.suggest(PLATE, "conc", REPS, models=["dose_response", "linear"])
    assert ranked.aicc[0] == pytest.approx(fitted().aicc)
    found = nl.starts("dose_response", PLATE, x="conc", y=REPS).rss_downhill
    assert found.to_numpy() == pytest.approx([fitted().rss] * 2)
    x = np.arange(60.0)
    scans = np.random.default_rng(0).normal(10 * np.exp(-((x - 30) ** 2) / 18), 0.2, (2, 60))
    peaks = nl.fit_peaks({"x": x, "a": scans[0], "b": scans[1]}, "x", ["a", "b"])
    assert peaks.n == 120 and peaks.peaks().center.tolist() == [pytest.approx(30, abs=0.1)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": []}, "at least one column"),
        ({"y": ["A1", "A4"]}, "no column `A4`"),
        ({"y": {"A": REPS, "B": ["A1"]}}, "`A1` more than once"),
        ({"y": {"A": REPS, "B": []}}, "`B` has no column"),
        ({"y": ["conc", "A1"]}, "both x and"),
        ({"data": PLATE.assign(series=1)}, "have one already"),
        ({"data": PLATE.assign(A2=pd.Timestamp("2020"))}, "`A2` holds dates"),
        ({"data": PLATE.assign(A2=[*PLATE.A2[:-1], "spilt"])}, "spilt.*A2"),
        ({"exclude_rows": [10]}, "from 0 to 9"),
        ({"exclude_rows": [(1, "B1")]}, "not among the y columns"),
    ],
)
def test_what_cannot_be_stacked_is_named(changes, message):
    with pytest.raises(nl.InputError, match=message):
        fitted(**changes)


def test_means_have_the_sd_or_the_se_of_their_own_replicates():
    y, x, group = np.array([[1, 9, 3, 5, 7, 4.0], [2, 1, 2, 2, 1, 2], [0, 0, 0, 0, 0, 1]])
    sd, se = (means_of(y, [x, group], bars) for bars in ("sd", "se"))
    assert (sd.first.tolist(), sd.mean.tolist(), sd.n.tolist()) == ([0, 1, 5], [3, 8, 4], [3, 2, 1])
    assert sd.bar == pytest.approx([2, 2**0.5, np.nan], nan_ok=True)
    assert se.bar == pytest.approx([2 / 3**0.5, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize("y", [np.array(REPS), dict.fromkeys(REPS).keys()])
def test_the_names_may_be_an_array_or_keys(y):
    assert_same(fitted(y=y), fitted())


def test_advice_on_nested_lists_and_on_naming_a_stacked_column():
    with pytest.raises(nl.InputError, match="in a dict"):
        fitted(y=list(SETS.values()))
    with pytest.raises(nl.InputError, match=r"one of the y columns.*`response`"):
        fitted(weights=f"1/{REPS[0]}")


def test_a_series_with_no_values_is_named():
    with pytest.warns(nl.FitWarning, match="no values for `C`"):
        nl.fit_each(
            "od ~ dose_response(conc)", PLATE.assign(C=np.nan), "series", y={"A": REPS, "C": "C"}
        )


def test_an_excluded_cell_may_have_a_number_for_its_header_or_be_empty():
    plate = PLATE.rename(columns={name: at for at, name in enumerate(REPS, 1)})
    plate.loc[4, 2] = np.nan
    whole, less = (fitted(plate, [1, 2], exclude=cells) for cells in ([], [(3, 1), [4, 2]]))
    assert set(whole.fitted.index) - set(less.fitted.index) == {(3, "1")}
