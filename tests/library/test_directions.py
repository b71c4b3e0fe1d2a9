"""Models that their users need both ways up, and the way to an LD50."""

import numpy as np
import pytest

import nlwidgets as nl
from tests.library.scenes import grid

MOTHS = nl.datasets.load("budworm")
DEAD = nl.Binomial("n")
TURNED_BY = {
    "log_logistic2": "b",
    "log_logistic3": "b",
    "hill_switch": "n",
    "hill": "n",
    "extreme_value": "k",
    "normal_cdf": "s",
}


def test_log_logistic2_fits_mortality_that_rises_with_dose():
    """R's glm on log dose gives LD50 6.715, slope 1.453, deviance 16.98; by sex 9.876 and 4.720."""
    pooled = nl.fit("dead ~ log_logistic2(dose)", MOTHS, family=DEAD)
    assert pooled.deviance == pytest.approx(16.98403, rel=1e-4)
    assert pooled.params[["e", "b"]].to_numpy() == pytest.approx([6.71499, -1.45252], rel=1e-3)
    by_sex = pooled.update(by="sex")
    assert by_sex.params[["e[F]", "e[M]"]].to_numpy() == pytest.approx([9.8765, 4.7201], rel=1e-3)
    assert not pooled.flags and not by_sex.flags


def test_log_logistic3_fits_a_response_that_rises_with_dose():
    """R's nls of d/(1 + (x/e)^b) gives d 237.9, e 0.0859, b -0.739 and RSS 809.9."""
    treated = nl.datasets.load("puromycin").query("state == 'treated'")
    fit = nl.fit("rate ~ log_logistic3(conc)", treated)
    assert fit.rss == pytest.approx(809.8615, rel=1e-4)
    assert fit.params[["d", "e"]].to_numpy() == pytest.approx([237.947, 0.085883], rel=1e-3)


@pytest.mark.parametrize("name", TURNED_BY)
def test_a_sigmoid_runs_either_way_even_with_a_dose_of_zero(name):
    model, slope = nl.models[name], TURNED_BY[name]
    truth = {**model.example, slope: -model.example[slope]}
    x = np.append(0, grid(model.x_range, model.x_scale))
    y = model(x, **truth)
    y += np.random.default_rng(0).normal(0, 0.01 * np.ptp(y), len(x))
    fit = nl.fit(f"y ~ {name}(x)", {"x": x, "y": y})
    assert not fit.flags and {"rising", "falling"} <= set(model.shapes.split())
    assert fit.params.to_dict() == pytest.approx(truth, rel=0.05)
    assert (np.sign(fit.conf_int().loc[slope, ["lower", "upper"]]) == np.sign(truth[slope])).all()


@pytest.mark.parametrize("word", ["LD50", "LC50", "mortality", "logit", "probit"])
def test_the_words_of_a_bioassay_find_a_model_from_0_to_1(word):
    assert "log_logistic2" in nl.models.search(word)


def test_suggest_offers_the_ld50_model_first_for_a_binomial_response():
    names = ["logarithmic", "hill_switch", "log_logistic2", "log_logistic3"]
    ranked = nl.suggest(MOTHS, "dose", "dead", family=DEAD, models=names)
    assert ranked.model.tolist() == ["log_logistic2", "logarithmic", "log_logistic3"]
    assert ranked.delta_aicc[0] > ranked.delta_aicc[1] == 0


def test_suggest_does_not_put_it_first_where_the_data_rule_it_out():
    dose = np.geomspace(0.1, 100, 12)
    data = {"dose": dose, "dead": np.round(200 * (0.3 + 0.4 / (1 + (3 / dose) ** 4)))}
    names = ["log_logistic2", "log_logistic4"]
    ranked = nl.suggest(data, "dose", "dead", family=nl.Binomial(200), models=names)
    assert ranked.model[0] == "log_logistic4"
