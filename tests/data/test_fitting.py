"""Data as people have them, all the way through `nl.fit`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.data.messy import ALL, CLEAN, DATED, EXTRA_ROWS, with_lines

FORMULA = "mass ~ top*(1 - exp(-k*day))"


def fit(data, **options):
    return nl.fit(FORMULA, data, **options)


def codes(result):
    return [flag.code for flag in result.flags]


def assert_same(found, expected):
    assert found.n == expected.n
    assert list(found.params.index) == list(expected.params.index)
    assert_allclose([*found.params, *found.se], [*expected.params, *expected.se], 1e-7)


@pytest.fixture(scope="module")
def clean():
    return fit(CLEAN, by={"top": "plot"})


@pytest.mark.parametrize("kind", ALL)
def test_gives_the_clean_frames_fit(kind, clean):
    found = fit(ALL[kind](), by={"top": "plot"})
    assert_same(found, clean)
    assert codes(found) == (["rows_dropped"] if kind in EXTRA_ROWS else [])


def test_the_order_of_rows_does_not_matter(clean):
    assert_same(fit(CLEAN.sample(frac=1, random_state=0), by={"top": "plot"}), clean)


def test_a_series_and_integer_names():
    expected = fit(CLEAN)
    assert_same(fit(CLEAN.set_index("day").mass), expected)
    bare = pd.Series(CLEAN.mass.to_numpy(), CLEAN.day.to_numpy())
    assert_same(nl.fit("y ~ top*(1 - exp(-k*x))", bare), expected)
    numbered = CLEAN.set_axis(range(3), axis=1)
    assert_same(nl.fit("`1` ~ top*(1 - exp(-k*`0`))", numbered), expected)
    assert_same(nl.fit("top*(1 - exp(-k*x))", numbered, x=0, y=1), expected)


def test_a_missing_label_leaves_its_row_out(clean):
    found = fit(with_lines(3, "5,400,", "6,500, "), by={"top": "plot"})
    assert_same(found, clean)
    assert "`plot`" in found.flags[0].message


def test_excluding_a_row_gets_past_a_cell_that_cannot_be_read():
    assert_same(fit(with_lines(3, "1,<0.01,north"), exclude=[2]), fit(CLEAN))


def test_the_origin_is_stated_and_reused():
    dated = fit(DATED["%d/%m/%Y"](), origin="2024-03-01")
    assert "2024-03-01" in str(dated.summary())
    assert_allclose(
        dated.predict({"day": ["2024-03-11"]}).fit, fit(CLEAN).predict({"day": [10]}).fit
    )


def test_the_summary_says_how_the_data_were_read():
    assert "`n.a.`" in str(fit(EXTRA_ROWS["not determined"]()).summary())


def test_a_fit_and_its_frame_leave_each_other_alone():
    frame = CLEAN.copy()
    found, expected = fit(frame), fit(CLEAN)
    pd.testing.assert_frame_equal(frame, CLEAN)
    frame.loc[:, "mass"] = 0.0
    frame.loc[0, "plot"] = "east"
    assert_same(found.update(by="plot"), expected.update(by="plot"))
    pd.testing.assert_frame_equal(found.augment(), expected.augment())


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_lines(3, "5,inf,north"), {}, "`mass` is infinite.*`2`"),
        (with_lines(3, "5,BLQ,north"), {}, "`mass` holds `BLQ`"),
        (CLEAN.assign(w=[1] * 15 + [-2]), {"weights": "w"}, "`w`.*15"),
        (CLEAN.assign(s=[1] * 15 + [0]), {"sd": "s"}, "`s`.*15"),
        (CLEAN.assign(day=3), {}, "`day`"),
        (CLEAN.assign(mass=3), {}, "`mass`"),
        (CLEAN.assign(mass=np.nan), {}, "`mass`"),
        (CLEAN[1:3], {}, "at least 3, and there are 2"),
        (CLEAN[:0], {}, "rows"),
    ],
)
def test_what_cannot_be_fitted_is_explained(data, options, message):
    with pytest.raises(nl.InputError, match=message):
        fit(data, **options)


def test_labels_that_differ_in_case_are_two_groups_in_new_data_too():
    data = {"line": ["Waxy"] * 3 + ["waxy"] * 3, "damage": [1, 2, 3, 8, 9, 10]}
    with pytest.warns(nl.FitWarning, match="`Waxy` and `waxy`.*separate groups"):
        found = nl.fit("damage ~ mu", data, by="line")
    assert_allclose(found.predict({"line": ["Waxy"] * 8 + ["waxy"]}).fit, [2] * 8 + [9])
    with pytest.warns(nl.FitWarning, match="separate groups"):
        assert len(nl.fit_each("damage ~ mu", data, "line")) == 2


def test_excluding_a_label_that_several_rows_have_is_not_silent():
    joined = pd.concat([CLEAN[:8], CLEAN[8:].reset_index(drop=True)])
    with pytest.warns(nl.FitWarning, match="`0`.*several rows.*exclude_rows"):
        found = fit(joined, exclude=[0])
    assert found.n == 14
    assert "exclude_rows=[0, 8]" in found.to_code(data_name="df")
    with pytest.warns(nl.FitWarning, match="several rows"):
        nl.fit_each("mass ~ a + b*day", joined, "plot", exclude=[0])
