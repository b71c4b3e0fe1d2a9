"""Ranking fits, finding which are nested, and comparing groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nlwidgets as nl
from nlwidgets.inference.multiplicity import letters, tukey_critical, tukey_p
from tests.inference.zoo import MM, TREES, fit_named, load, sigmoid, simulated

GROWTH = simulated(lambda x: sigmoid(x) ** 1.3 + 0.3, np.linspace(0.5, 12, 40), 0.3)


def against(small, large):
    return nl.compare({"small": small, "large": large}).loc["large"]


@pytest.mark.parametrize(
    ("small", "large", "note"),
    [
        ("logistic(x)", "richards(x)", ""),
        ("gompertz(x)", "richards(x)", "limit"),
        ("A/(1 + exp((m - x)/s))", "logistic4(x)", ""),
        ("A/(1 + B*exp(-r*x))", "lo + (hi - lo)/(1 + exp((m - x)/s))", ""),
        ("mu", "a + b*x", ""),
        ("a + b*x", "p + q*(x - 5) + r*x**2", ""),
        ("c*x", "a*x**b", ""),
        ("mu", "logistic4(x)", "irregular"),
        ("logistic(x)", "gompertz4(x)", None),
        ("a*exp(k*x)", "a + b*x + c*x**2", None),
        ("a + b*x", "logistic(x)", None),
        ("a*x**b", "polynomial", None),
    ],
)
def test_only_special_cases_are_tested(small, large, note):
    large = large.replace("polynomial", " + ".join(f"b{k}*x**{k}" for k in range(6)))
    row = against(nl.fit(f"y ~ {small}", GROWTH), nl.fit(f"y ~ {large}", GROWTH))
    if note is None:
        assert row.against == "" and row[["f", "p_f", "lrt", "p_lrt"]].isna().all()
    else:
        assert (row.against, row.note) == ("small", note) and 0 <= row.p_f <= 1


def test_fixed_values_are_nested_unless_they_disagree():
    free = nl.fit("y ~ logistic(x)", GROWTH)
    held = free.update(fixed={"k": 1})
    assert_allclose(against(held, free).f, (held.rss - free.rss) / free.sigma**2)
    assert against(free.update(fixed={"k": 0.8, "tm": 5}), held).against == ""
    bounded = nl.fit("y ~ logistic(x) + c", GROWTH, bounds={"c": (0, None)})
    assert against(free, bounded).note == "boundary"


def test_groups_are_nested_only_in_finer_groups():
    data = load("soybean")
    variety, year = (
        nl.fit("weight ~ logistic(Time)", data, by={"ymax": by}) for by in ("Variety", "Year")
    )
    assert against(variety, year).against == ""
    shuffled = year.update(
        data=data.sample(frac=1, random_state=0).reset_index(drop=True), by={"ymax": "Plot"}
    )
    assert against(year, shuffled)[["against", "df1"]].tolist() == ["small", 45]


@pytest.mark.parametrize(
    ("name", "simpler", "note"),
    [
        ("strata", {"variance": None}, "small sample"),
        ("ar1", {"correlation": None}, "small sample"),
        ("mixed", {"random": None}, "boundary, small sample"),
        ("power", {"variance": nl.Power()}, "pseudo-likelihood"),
        ("negative_binomial", {"family": "poisson"}, "boundary"),
        ("binomial", {"by": None}, ""),
    ],
)
def test_error_models_get_a_likelihood_ratio_and_no_f(name, simpler, note):
    large = fit_named(name)
    small = large.update(**simpler)
    row = against(small, large)
    assert row.note == note and np.isnan(row.f)
    assert_allclose(row.lrt, 2 * (large.loglik - small.loglik))
    if "small sample" not in note:
        assert_allclose(row.p_lrt, stats.chi2.sf(row.lrt, row.df1))


def test_other_error_models_are_not_nested():
    assert (
        against(fit_named("ar1"), fit_named("symmetry").update(by={"ymax": "Tree"})).against == ""
    )
    assert (
        against(nl.fit(MM, load("puromycin"), weights="conc"), fit_named("grouped")).against == ""
    )


def test_fits_without_a_likelihood_are_not_ranked():
    table = nl.compare(fit_named("grouped"), fit_named("huber"))
    assert table.iloc[1][["rank", "loglik", "aic", "aicc", "bic", "weight", "lrt"]].isna().all()
    assert table.weight.iloc[0] == 1 and "no likelihood" in table.attrs["notes"][0]
    quasi = fit_named("quasi")
    row = against(flat := quasi.update("y ~ a"), quasi)
    assert_allclose(row.f, (flat.deviance - quasi.deviance) / quasi.sigma**2)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda fit: fit.update(exclude=[4]), "different rows"),
        (lambda fit: fit.update(exclude=[3, 4]), "different rows"),
        (lambda fit: fit.update(family="poisson"), "counts and the other a density"),
        (lambda fit: fit.update("conc ~ a*exp(b*rate)"), "different responses"),
        (lambda fit: fit.update("(rate - 150)**2 ~ a + b*conc"), "cannot be put on"),
        (lambda fit: nl.loess("rate ~ conc", load("puromycin")), "not a Loess"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, message):
    fit = nl.fit(MM, load("puromycin"), exclude=[3])
    with pytest.raises(nl.InputError, match=message):
        nl.compare(fit, other(fit))


def test_units_of_the_response_do_not_change_a_ranking():
    fit = nl.fit(MM, load("puromycin"))
    table = nl.compare(fit, fit.update(MM.replace("rate", "rate/60")), fit, fit)
    assert_allclose(table[["aic", "rmse", "weight"]], [[fit.aic, fit.goodness()["rmse"], 0.25]] * 4)
    assert table.index.is_unique and (table["rank"] == 1).all()


def test_one_quantity_is_averaged_over_the_candidates():
    fits = [nl.fit(f"y ~ {name}(x)", GROWTH) for name in ("logistic4", "richards")]
    table = nl.compare(fits, derive=["yinf", "ymax"])
    each, average = table.iloc[:2], table.loc["model average"]
    assert_allclose(
        each.upper, [fits[0].conf_int().upper["yinf"], fits[1].conf_int().upper["ymax"]], rtol=1e-5
    )
    assert_allclose(average.estimate, each.weight @ each.estimate)
    assert_allclose(
        average.se**2, each.weight @ (each.se**2 + (each.estimate - average.estimate) ** 2)
    )
    grouped = [fit_named("grouped"), fit_named("grouped").update(by=None)]
    found = nl.compare(grouped, derive=lambda fit: fit.inverse(100), group="untreated")
    assert found.estimate.iloc[0] == grouped[0].inverse(100).estimate["untreated"]
    with pytest.raises(nl.InputError, match="group="):
        nl.compare(grouped, derive="Vm")


@pytest.mark.parametrize(("k", "df"), [(2, 1), (3, 2), (5, 9), (12, 40), (60, 700), (4, np.inf)])
def test_the_studentised_range_is_scipys(k, df):
    t = np.array([0.3, 2, 3.5, 9])
    assert_allclose(tukey_p(t, k, df), stats.studentized_range.sf(t * 2**0.5, k, df), atol=1e-8)
    assert_allclose(stats.studentized_range.sf(tukey_critical(0.95, k, df) * 2**0.5, k, df), 0.05)


@pytest.mark.parametrize("seed", range(5))
def test_groups_share_a_letter_exactly_when_they_do_not_differ(seed):
    differ = np.triu(np.random.default_rng(seed).random((9, 9)) < 0.5, 1)
    names = letters(differ | differ.T, np.arange(9)[::-1])
    assert [[not set(a) & set(b) for a in names] for b in names] == (differ | differ.T).tolist()


def test_a_ratio_is_tested_on_the_log_scale():
    fit = fit_named("binomial")
    found = fit.contrasts("ed50", ratio=True).loc["F / M"]
    logged = fit.derive("log(ed50[F]/ed50[M])", method="wald").iloc[0]
    columns = ["estimate", "lower", "upper"]
    assert_allclose(found[columns].astype(float), np.exp(logged[columns]))


def test_contrasts_reach_across_blocks_and_can_have_a_reference():
    fit = fit_named("blocked")
    found = fit.contrasts("a", reference=7)
    assert len(found) == 29 and found.attrs["adjust"] == "holm"
    assert_allclose(found.se["3 - 7"], fit.derive("a[3] - a[7]", method="wald").se.item())


def test_an_additive_test_ignores_the_order_of_factors():
    fit = fit_named("additive")
    swapped = fit.update(by={"ymax": "Year + Variety"})
    pd.testing.assert_frame_equal(fit.anova().sort_index(), swapped.anova().sort_index(), rtol=1e-5)
    assert_allclose(fit.anova().f["ymax: Variety"], fit.tidy().statistic["ymax[+Variety=P]"] ** 2)


def test_a_group_with_no_standard_error_is_not_tested():
    fit = nl.fit(TREES, load("orange"), by={"ymax": "Tree"}, bounds={"ymax[4]": (None, 215)})
    found = fit.contrasts("ymax")
    assert (found.p.isna() == found.index.str.contains("4")).all()
    assert fit.means("ymax").letters["4"] == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "k"}, "same for all rows"),
        ({"parameter": "ymax", "factor": "Plot"}, "not by `Plot`"),
        ({"parameter": "ymax", "factor": "Year", "within": "Year"}, "another factor"),
        ({"parameter": "ymax", "factor": "Year", "reference": 1999}, "`1988`"),
        ({"parameter": "ymax - 18", "ratio": True}, "one sign"),
    ],
)
def test_bad_contrasts_are_named(options, message):
    with pytest.raises(nl.InputError, match=message):
        fit_named("additive").contrasts(**options)
