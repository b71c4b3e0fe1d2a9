"""Numbers as the page shows them."""

import math

import pandas as pd
import pytest

from nlwidgets.workbench.numbers import shown, typed

MARCH = pd.Timestamp("2024-03-01")


@pytest.mark.parametrize(
    ("value", "origin", "within", "text"),
    [
        (123169.7, None, math.inf, "123,170"),
        (0.00123456, None, math.nan, "0.001235"),
        (2001.2345, None, 0.3, "2,001.23"),
        (-0.0, None, 0, "0"),
        (1.5e-9, None, math.inf, "1.5e-09"),
        (10.3, MARCH, 5, "2024-03-11"),
        (10.25, MARCH, 0.1, "2024-03-11 06:00"),
        (1e6, MARCH, 5, "1,000,000"),
    ],
)
def test_what_is_shown_can_be_typed_back(value, origin, within, text):
    assert shown(value, origin, within) == text
    assert typed(text, origin) == pytest.approx(value, rel=1e-3, abs=0.5 if origin else 0)
