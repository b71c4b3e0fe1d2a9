"""The bootstrap's limits for y at x, and the standard errors in its tables."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.inference.zoo import EVERY, MM, SOUND, fit_named, load, simulated

ENDS = ["lower", "upper"]


@cache
def replicates_of(name):
    return fit_named(name).bootstrap(60 if name in ("mixed", "power") else 400)


def width(table):
    return table["upper"] - table["lower"]


def test_the_band_is_the_percentiles_of_each_groups_curves():
    found, new = replicates_of("grouped"), {"conc": [0.1, 3.0], "state": ["untreated", "treated"]}
    table, drawn = found.predict(new, level=0.9), found.params
    curves = pd.concat(
        [drawn[f"Vm[{state}]"] * x / (drawn.K + x) for x, state in zip(*new.values(), strict=True)],
        axis=1,
    )
    assert_allclose(table[ENDS], curves.quantile([0.05, 0.95]).T)
    assert_allclose(table["se"], curves.std())
    wald = fit_named("grouped").predict(new)
    assert list(table) == list(wald)
    assert table[["fit", "extrapolated"]].equals(wald[["fit", "extrapolated"]])
    assert (table.attrs["method"], table.attrs["level"]) == ("bootstrap", 0.9)


def test_a_fit_takes_the_method():
    fit = fit_named("plain")
    assert fit.predict([0.2], method="bootstrap").equals(fit.bootstrap().predict([0.2]))
    assert fit.predict([0.2], method="wald").equals(fit.predict([0.2]))
    assert fit.predict([0.2], method="wald").attrs["method"] == "wald"
    assert list(fit.predict([0.2], None, method="bootstrap")) == ["fit", "extrapolated"]
    assert fit.predict([], method="bootstrap").shape == (0, 5)
    assert fit.predict([np.nan, 1], method="bootstrap").lower.isna().tolist() == [True, False]


def test_standard_errors_are_the_replicates_own():
    found = replicates_of("plain")
    Vm, K = found.params.Vm, found.params.K
    assert_allclose(found.derive("Vm/K").se, (Vm / K).std())
    assert_allclose(found.inverse(99).se, (99 * K / (Vm - 99)).std())


@pytest.mark.parametrize("name", ["at_bound", "unbounded", "redundant", "flat"])
def test_a_parameter_has_one_standard_error_however_it_is_asked_for(name):
    found = replicates_of(name)
    assert_allclose([found.derive(one).se.iloc[0] for one in found.se.index], found.se)


@pytest.mark.parametrize("name", SOUND)
def test_every_error_model_gives_bands_near_walds(name):
    fit, found = fit_named(name), replicates_of(name)
    for interval, least, most in (("confidence", 0.5, 1.5), ("prediction", 0.75, 1.4)):
        ours = found.predict(None, interval, per_unit=False)
        wald = fit.predict(None, interval, per_unit=False)
        assert ours.index.equals(wald.index) and ours[ENDS].notna().all(axis=None)
        assert least < (width(ours) / width(wald)).median() < most


@pytest.mark.parametrize("options", [{}, {"weights": "1/x**2"}, {"sd": "x", "known_sd": True}])
def test_a_parametric_prediction_band_of_a_line_is_the_exact_one(options):
    fit = nl.fit("y ~ a + b*x", simulated(lambda x: x, np.linspace(1, 4, 10), 1), **options)
    ours = fit.bootstrap(20_000, "parametric").predict([2, 3], "prediction")
    assert_allclose(width(ours), width(fit.predict([2, 3], "prediction")), rtol=0.025)


def test_a_prediction_band_follows_skewed_errors():
    x = np.linspace(0, 1, 3000)
    fit = nl.fit("y ~ a + b*x", {"x": x, "y": x + np.random.default_rng(0).exponential(size=3000)})
    limits = fit.bootstrap(1000).predict([0.5], "prediction", 0.9)[ENDS].iloc[0]
    assert_allclose(limits, 0.5 - np.log([0.95, 0.05]), atol=0.12)


def test_a_prediction_band_follows_a_variance_function():
    data = simulated(lambda x: 0 * x, np.linspace(1, 10, 400), 0.1).eval("y = 2*x*(1 + y)")
    table = nl.fit("y ~ b*x", data, variance=nl.Power()).bootstrap().predict([1, 10], "prediction")
    assert_allclose(width(table), 2 * 1.96 * 0.1 * np.array([2, 20]), rtol=0.15)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_limits_do_not_depend_on_the_other_rows(interval):
    found, x = replicates_of("plain"), np.linspace(0.01, 1, 6000)
    whole, alone = found.predict(x, interval), found.predict(x[-1:], interval)
    assert_allclose(whole[ENDS].iloc[-1], alone[ENDS].iloc[0])


def test_families_stay_in_their_range():
    new = {"dose": [0.01, 4, 1e4], "sex": load("budworm").sex[0], "n": 20}
    table = replicates_of("binomial").predict(new, "prediction")
    assert (table.lower[0], table.upper[2]) == (0, 1)
    assert_allclose(20 * table[ENDS], np.rint(20 * table[ENDS]))
    line = nl.fit("y ~ a + b*x", {"x": range(6), "y": [3, 9, 12, 22, 24, 35]}, family="poisson")
    table = line.bootstrap(300).predict([-0.4, -50])
    assert table.lower[0] == 0 and table.loc[1, ["se", *ENDS]].isna().all()


def test_the_original_scale_has_the_undone_replicates():
    found = replicates_of("logged")
    table = found.predict([30], original_scale=True).iloc[0]
    volumes = np.exp(found.params.a + found.params.b * np.log(30))
    assert_allclose(table[ENDS].astype(float), np.exp(np.log(volumes).quantile([0.025, 0.975])))
    assert_allclose(table["se"], volumes.std())


def test_a_curve_that_no_coefficient_moves_is_certain():
    found = replicates_of("plain")
    assert found.predict([0])[["se", *ENDS]].iloc[0].tolist() == [0, 0, 0]
    assert width(found.predict([0], "prediction"))[0] > 2 * fit_named("plain").sigma


def test_flags_hold_as_for_any_other_quantity():
    found = replicates_of("unbounded")
    table = found.predict([6, 1e12])
    for at, x in enumerate([6, 1e12]):
        same = found.derive(f"V*{x}/(K + {x})").iloc[0]
        assert_allclose(table.loc[at, ["se", *ENDS]].astype(float), same[["se", *ENDS]])
    assert np.isfinite(table.loc[0, ENDS].astype(float)).all()
    assert replicates_of("flat").predict([9], "prediction")[["se", *ENDS]].isna().all(axis=None)
    assert replicates_of("redundant").predict([1])[ENDS].notna().all(axis=None)


def test_a_curve_that_the_data_do_not_limit_has_no_limit():
    fit = fit_named("unbounded")
    table = fit.bootstrap(200).predict([np.finfo(float).max ** 0.25], "prediction")
    assert table.upper[0] == np.inf and np.isnan(table.se[0])


@pytest.mark.parametrize("name", sorted(set(EVERY) - set(SOUND)))
def test_doubtful_fits_give_a_row_for_each_observation(name):
    table = replicates_of(name).predict(None, "prediction")
    assert_allclose(table["fit"], fit_named(name).fitted)
    assert not (table.lower > table.upper).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_named("plain").predict(method="profile"), "wald.*bootstrap"),
        (lambda: fit_named("mixed").predict(method="bootstrap"), "per_unit=False"),
        (lambda: fit_named("plain").bootstrap(9, "wild").predict([1], "prediction"), "no model"),
        (lambda: replicates_of("plain").predict(level=95), "between 0 and 1"),
        (
            lambda: (
                nl.fit(MM, load("puromycin").assign(w=2), weights="w")
                .bootstrap(9)
                .predict([1], "prediction")
            ),
            "depends on `w`",
        ),
    ],
)
def test_refusals_give_their_reason(call, message):
    with pytest.raises(nl.InputError, match=message):
        call()
