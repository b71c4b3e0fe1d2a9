from pathlib import Path

import numpy as np
import pytest

import nlwidgets as nl

LISTING = nl.datasets.available()


def test_every_table_that_ships_is_listed_with_its_credit():
    tables = Path(nl.datasets.__file__).parent / "tables"
    assert sorted(LISTING.index) == sorted(path.stem for path in tables.iterdir())
    assert list(LISTING.columns) == ["description", "credit", "licence"]
    assert LISTING.notna().all(axis=None)


@pytest.mark.parametrize("name", LISTING.index)
def test_a_table_is_complete_and_carries_its_credit(name):
    frame = nl.datasets.load(name)
    assert frame.notna().all(axis=None)
    assert frame.attrs["credit"] == LISTING.credit[name]


def test_none_is_a_diet_of_the_corncrakes():
    assert (nl.datasets.load("corncrake").Supplement == "None").sum() == 8


def test_generated_data_say_so():
    frame = nl.datasets.load("lecture_exponential")
    np.testing.assert_allclose(frame.N, 200 * np.exp(0.25 * frame.t))
    assert "Generated" in frame.attrs["description"]


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(nl.InputError, match="Did you mean `puromycin`"):
        nl.datasets.load("Puromicin")
