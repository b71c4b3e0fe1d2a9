"""Numbers as the page shows them."""

import math

import pandas as pd
import pytest

from nlwidgets.errors import InputError
from nlwidgets.workbench.numbers import shown, to_resolution, typed, typed_list

MARCH = pd.Timestamp("2024-03-01")


@pytest.mark.parametrize(
    ("value", "origin", "within", "text"),
    [
        (123169.7, None, math.inf, "123,170"),
        (0.00123456, None, math.nan, "0.001235"),
        (2001.2345, None, 0.3, "2,001.23"),
        (-0.0, None, 0, "0"),
        (1.82131623410376e40, None, 0.3, "1.821e+40"),
        (1.5e-9, None, math.inf, "1.5e-9"),
        (10.3, MARCH, 5, "2024-03-11"),
        (10.25, MARCH, 0.1, "2024-03-11 06:00"),
        (1e6, MARCH, 5, "1,000,000"),
    ],
)
def test_what_is_shown_can_be_typed_back(value, origin, within, text):
    assert shown(value, origin, within) == text
    assert typed(text, origin, value) == pytest.approx(value, rel=1e-3, abs=0.5 if origin else 0)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0,7", 0.7),
        ("-1,5e-3", -0.0015),
        ("0,125", 0.125),
        ("1.550", 1.55),
        ("1.550,32", 1550.32),
        ("1,550.32", 1550.32),
        ("123,170", 123_170),
    ],
)
def test_either_decimal_mark_is_read(text, value):
    assert typed(text, near=1e5) == value


def test_a_comma_before_three_digits_is_never_read_as_the_less_likely_size():
    assert typed("1,550", near=1200) == 1550
    for near in (1.2, 0, None, math.nan):
        with pytest.raises(InputError, match=r"could be 1550 or 1\.55"):
            typed("1,550", near=near)


@pytest.mark.parametrize("text", ["2024-02-31", "01/02/2024"])
def test_a_bad_date_gets_advice_about_the_field(text):
    with pytest.raises(InputError, match="Write the year first") as raised:
        typed(text, MARCH)
    assert "column" not in str(raised.value) and "cells" not in str(raised.value)


def test_a_list_that_cannot_be_read_is_told_how_to_write_one():
    assert typed_list("1; 2,5, 4", None, 3) == [1, 2.5, 4]
    with pytest.raises(InputError, match="as in 1; 2; 4"):
        typed_list("1,2,4", None, 3)


@pytest.mark.parametrize(
    ("value", "resolution", "text"),
    [
        (1550.32, 100, "1550.32"),
        (1550.32 + math.pi / 1e5, 0.004, "1550.32"),
        (1550 + math.pi, 0.004, "1553.142"),
        (math.pi * 1e5, 500, "314159"),
        (math.pi / 1e9, math.inf, "3.142e-9"),
    ],
)
def test_a_field_has_the_digits_that_were_typed_or_that_the_chart_can_show(value, resolution, text):
    assert to_resolution(value, resolution) == text
