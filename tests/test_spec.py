"""The options that are objects check what they are given."""

import pytest

import nlwidgets as nl

GROWTH = "circumference ~ logistic(age)"


def test_a_random_effect_named_twice_counts_once():
    once, twice = (
        nl.fit(GROWTH, nl.datasets.load("orange"), random=random)
        for random in (nl.Random("ymax", "Tree"), nl.Random(["ymax", "ymax"], "Tree"))
    )
    assert twice.aic == once.aic == pytest.approx(2 * 5 - 2 * once.loglik)


@pytest.mark.parametrize("params", [[], None, 5, [["ymax"]]])
def test_random_effects_need_names(params):
    with pytest.raises(nl.InputError, match="takes parameters"):
        nl.fit(GROWTH, nl.datasets.load("orange"), random=nl.Random(params, "Tree"))
