"""Intervals of parameters, derived quantities, crossings and the curve."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nlwidgets as nl
from tests.inference.zoo import MM, SOUND, fit_named, load, many_groups, sigmoid, simulated

LIMITS = ["lower", "upper"]
WITH_LIKELIHOOD = ["plain", "weighted", "known_sd", "strata", "gamma"]


def reparametrised(fit, formula):
    return fit.update(f"{fit.formula.partition('~')[0]} ~ {formula}")


@pytest.mark.parametrize("name", SOUND)
def test_every_fit_has_labelled_limits_around_its_estimates(name):
    fit = fit_named(name)
    table, wald_only = fit.tidy(), name in ("power", "huber", "bisquare", "absolute", "mixed")
    assert table.attrs["method"] == ("wald" if wald_only else "profile")
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    assert (fit.conf_int(0.5).upper < table.upper).all()
    if wald_only:
        with pytest.raises(nl.InputError, match="no exact likelihood"):
            fit.conf_int(method="profile")


@pytest.mark.parametrize("name", WITH_LIKELIHOOD)
def test_a_derived_profile_is_that_of_the_reparametrised_model(name):
    fit = fit_named(name)
    expected = reparametrised(fit, "s*K*conc/(K + conc)").tidy().loc["s"]
    found = fit.derive("Vm/K").iloc[0]
    assert_allclose(found, expected[found.index], rtol=0, atol=1e-4 * expected.se)


@pytest.mark.parametrize("name", WITH_LIKELIHOOD)
def test_a_crossings_profile_is_that_of_the_reparametrised_model(name):
    fit = fit_named(name)
    expected = reparametrised(fit, "140*(K + c)/c*conc/(K + conc)").tidy().loc["c"]
    found = fit.inverse(140).iloc[0][["estimate", "se", *LIMITS]].astype(float)
    assert_allclose(found, expected[found.index], rtol=0, atol=1e-4 * expected.se)


@pytest.mark.parametrize(
    "name", ["binomial", "blocked", "ar1", "held", "quasi", "negative_binomial"]
)
def test_a_parameter_derived_from_itself_keeps_its_limits(name):
    fit = fit_named(name)
    parameter = fit.params.index[0].partition("[")[0]
    expected = fit.tidy().filter(regex=f"^{parameter}", axis=0)
    assert_allclose(np.exp(fit.derive(f"log({parameter})")[LIMITS]), expected[LIMITS], rtol=2e-5)


@pytest.mark.parametrize(
    "options", [{"weights": "1 + x", "fixed": {"k[2]": 0.6}}, {"family": "poisson"}]
)
def test_separate_groups_have_the_same_limits_apart_as_together(options, monkeypatch):
    data = many_groups(9).assign(y=lambda d: np.rint(10 * d.y).abs())

    def limits():
        fit = nl.fit("y ~ a*exp(-k*x)", data, by="g", **options)
        tables = (
            fit.conf_int(),
            fit.derive("a/k"),
            fit.inverse([20, 30]),
            fit.inverse(20, interval="prediction"),
        )
        return pd.concat([table[LIMITS] for table in tables]).to_numpy()

    apart = limits()
    monkeypatch.setattr("nlwidgets.inference.intervals.independent_groups._FEWEST_GROUPS", 99)
    assert_allclose(apart, limits(), rtol=1e-5)


def test_groups_can_be_named_in_an_expression():
    fit = fit_named("blocked")
    found, cov = fit.derive("a[3] - a[7]", method="wald"), fit.cov
    assert len(found) == 1
    assert_allclose(
        found.se**2, cov["a[3]"]["a[3]"] + cov["a[7]"]["a[7]"] - 2 * cov["a[3]"]["a[7]"]
    )
    assert fit_named("grouped").derive("9*K").index.tolist() == ["treated", "untreated"]
    assert fit_named("held").derive("K").loc["treated"].tolist() == [0.06, 0, 0.06, 0.06]


def test_an_additive_parameter_is_summed_for_each_group():
    fit = fit_named("additive")
    parts = ["ymax[base]", "ymax[+Variety=P]", "ymax[+Year=1990]"]
    found = fit.derive("ymax", method="wald").loc["P,1990"]
    assert_allclose(
        [found.estimate, found.se**2],
        [fit.params[parts].sum(), fit.cov.loc[parts, parts].sum().sum()],
    )


@pytest.mark.parametrize("method", ["profile", "wald", "bootstrap"])
def test_no_limit_is_infinite_but_what_is_estimable_keeps_its_own(method):
    fit = fit_named("unbounded")
    assert "unbounded" in [flag.code for flag in fit.flags]
    assert (fit.conf_int(method=method).upper == np.inf).all()
    assert fit.derive("9*K", method=method).upper.item() == np.inf
    assert np.isnan(fit.derive("9*K", method=method).se.item())
    for found in (fit.derive("V/K", method=method), fit.inverse(10, method=method)):
        assert (found.estimate * 0.8 < found.lower).all() and (
            found.upper < found.estimate * 1.2
        ).all()
    assert np.isfinite(fit.predict()[LIMITS]).all(axis=None)


def test_only_the_identifiable_combination_has_an_interval():
    fit = fit_named("redundant")
    plain = fit.update("y ~ c*exp(-k*x)")
    assert fit.conf_int().loc[["a", "b"]].isna().all(axis=None)
    assert fit.derive("a/b")[["se", *LIMITS]].isna().all(axis=None)
    assert_allclose(fit.derive("a*b"), plain.derive("c"), rtol=1e-4)
    assert_allclose(fit.predict()[LIMITS], plain.predict()[LIMITS], rtol=1e-5)


def test_a_curve_through_noise_gives_no_limits_for_its_shape():
    fit = fit_named("flat")
    assert fit.derive("2*x0")[["se", *LIMITS]].isna().all(axis=None)
    assert fit.conf_int(method="wald").loc["x0"].isna().all()


def test_a_bound_is_one_end_of_the_profile():
    fit = fit_named("at_bound")
    assert fit.conf_int().upper["Vm"] == 170
    assert_allclose(fit.derive("2*Vm")[LIMITS], 2 * fit.conf_int().loc[["Vm"]], rtol=1e-4)
    assert np.isnan(fit.derive("2*Vm").se.item())


def test_a_crossing_near_the_plateau_has_no_upper_limit():
    fit = fit_named("plain")
    found = fit.inverse(205).iloc[0]
    assert found.upper == np.inf and found.extrapolated and 0.5 < found.lower < found.estimate
    with pytest.raises(nl.InputError, match="never reaches `250`"):
        fit.inverse(250)
    with pytest.warns(nl.FitWarning, match="never reaches"):
        assert fit_named("grouped").inverse(190).estimate.isna().tolist() == [False, True]


@pytest.mark.parametrize("expression", ["(K - 0.06)**2", "sqrt(K - 0.06)", "abs(K - 0.06)"])
def test_a_profile_stops_at_the_end_of_the_quantitys_range(expression):
    found = fit_named("plain").derive(expression).iloc[0]
    assert 0 <= found.lower < 1e-3 * found.estimate < found.upper < np.inf


def test_a_step_between_two_samples_gives_no_false_precision():
    fit = nl.fit("y ~ logistic(x)", simulated(lambda x: 5.0 * (x > 4.5), range(10), 0.1))
    found = fit.inverse(2.5).iloc[0]
    assert 4 <= found.estimate <= 5 and not found.upper - found.lower < 0.5
    assert not abs(fit.features().estimate["steepest_slope"]) < 5


def test_complete_separation_leaves_only_the_profile():
    data = {"x": range(10), "y": [0] * 5 + [1] * 5}
    fit = nl.fit("y ~ 1/(1 + exp(-k*(x - m)))", data, family=nl.Binomial())
    assert_allclose(fit.inverse(0.5)[LIMITS], fit.conf_int().loc[["m"]], rtol=1e-4)
    assert fit.se.isna().all() and fit.bootstrap(30).conf_int().loc["m"].isna().all()


def test_a_polynomial_in_years_is_as_exact_as_a_centred_one():
    data = simulated(lambda x: 0.05 * x**2, np.arange(-15, 16), 1).eval("year = x + 2005")
    raw, centred = (nl.fit(f"y ~ a + b*{v} + c*{v}**2 + d*{v}**3", data) for v in ("year", "x"))
    assert_allclose(raw.inverse(5)[LIMITS] - 2005, centred.inverse(5)[LIMITS], rtol=1e-6)
    assert_allclose(raw.predict()[LIMITS], centred.predict()[LIMITS], atol=1e-6)
    assert nl.compare(centred.update("y ~ a + b*x + c*x**2"), raw).df1.iloc[1] == 1


def test_a_crossing_of_dates_is_given_as_a_date():
    found = fit_named("dated").inverse(5).iloc[0]
    assert_allclose(
        (found.date - pd.Timestamp("2024-04-01")) / pd.Timedelta(days=1), found.estimate, atol=1e-4
    )


def test_a_peak_is_crossed_twice():
    fit = nl.fit(
        "y ~ gaussian(x)",
        simulated(lambda x: 9 * np.exp(-((x - 5) ** 2) / 4), np.arange(40) / 4, 0.2),
    )
    ymax, x0, s = fit.params
    reach = s * np.sqrt(2 * np.log(ymax / 4))
    assert_allclose(fit.inverse(4).estimate, [x0 - reach, x0 + reach])
    assert_allclose(fit.inverse(4, between=(5, 10)).estimate, [x0 + reach])


def test_other_predictors_must_be_held():
    fit = fit_named("multiple")
    a, b, c = fit.params
    assert_allclose(fit.inverse(30, at={"Girth": 13}).estimate, (30 - a - 13 * b) / c)
    with pytest.raises(nl.InputError, match="`Height` in `at`"):
        fit.inverse(30, x="Girth")


def test_features_agree_with_their_formulas():
    fit = fit_named("dated")
    found = fit.features().drop(columns="at_edge")
    formulas = {
        "steepest_slope": "ymax*k/4",
        "x_at_steepest": "tm",
        "area": "ymax/k*(log1p(exp(k*(100 - tm))) - log1p(exp(-k*tm)))",
    }
    for feature, formula in formulas.items():
        assert_allclose(found.loc[feature], fit.derive(formula, method="wald").iloc[0], rtol=1e-3)
    assert fit.features().at_edge["maximum"] and np.isnan(found.se["x_at_maximum"])


@pytest.mark.parametrize(
    ("formula", "place"),
    [("a + b*x + c*x**2", "-b/(2*c)"), ("a + b*min(x, xs)", "xs"), ("a - b*abs(x - m)", "m")],
)
def test_the_maximum_is_found_at_a_peak_a_corner_or_the_start_of_a_plateau(formula, place):
    fit = nl.fit(
        f"y ~ {formula}", simulated(lambda x: 30 - 0.5 * (x - 6.5) ** 2, np.arange(11), 0.5)
    )
    found = fit.features().loc["x_at_maximum", ["estimate", "se"]].astype(float)
    assert_allclose(found, fit.derive(place)[["estimate", "se"]].iloc[0], rtol=2e-3)


def test_a_trace_reaches_the_critical_value_at_the_limits():
    fit = fit_named("plain")
    trace = fit.profile("K", level=0.95)
    assert_allclose(trace.tau.iloc[[0, -1]], stats.t.ppf([0.025, 0.975], 10), rtol=1e-5)
    assert_allclose(trace.Vm.iloc[5], fit.update(fixed={"K": trace.K.iloc[5]}).params["Vm"])


def test_contours_hold_two_parameters_and_refit_the_rest():
    fit = fit_named("dated")
    table = fit.contours("k", "tm", points=7)
    held = fit.update(fixed={"k": table.columns[1], "tm": table.index[4]})
    assert_allclose(table.iloc[4, 1], held.rss)
    assert_allclose(table.attrs["levels"][0.95], fit.rss * (1 + 2 / 18 * stats.f.ppf(0.95, 2, 18)))


def test_very_many_coefficients_default_to_wald():
    fit = nl.fit("y ~ a*exp(-k*x)", many_groups(210, 5), by={"a": "g"})
    assert fit.conf_int().attrs["method"] == "wald" and "Wald limits, as profiling" in fit.summary()


@pytest.mark.parametrize("name", SOUND)
def test_predictions_at_the_data_are_the_fitted_values(name):
    fit = fit_named(name)
    rows = fit.augment()
    curve, new = fit.predict(rows), fit.predict(rows, "prediction")
    pd.testing.assert_frame_equal(curve, fit.predict())
    assert_allclose(curve.fit, rows.fitted, rtol=1e-9)
    assert not curve.extrapolated.any()
    inside = fit.residual_table().observed.between(new.lower, new.upper)
    assert inside.mean() > 0.8 and (new.upper - new.lower > curve.upper - curve.lower).all()


def test_new_rows_keep_their_index_gaps_and_dates():
    found = fit_named("plain").predict(pd.DataFrame({"conc": [0.5, np.nan, 9]}, list("abc")))
    assert found.index.tolist() == list("abc") and found.loc["b", :"upper"].isna().all()
    assert found.extrapolated.tolist() == [False, False, True]
    fit = fit_named("dated")
    assert_allclose(fit.predict({"x": pd.to_datetime(["2024-05-01"])}).fit, fit.predict([30]).fit)
    assert fit_named("grouped").predict(load("puromycin")[:0], "prediction").empty


def test_a_band_widens_with_the_variance_function():
    fit = fit_named("power")
    found = fit.predict({"Time": [20, 70], "Variety": "F", "Year": 1989}, "prediction")
    sd = fit.sigma * found.fit ** fit.error_params["power[1989]"]
    assert_allclose(
        found.upper - found.fit, stats.t.ppf(0.975, fit.df_resid) * np.hypot(sd, found.se)
    )
    with pytest.raises(nl.InputError, match="depends on `Year`"):
        fit.predict({"Time": [20], "Variety": "F"}, "prediction")


def test_a_familys_bands_stay_in_range():
    for interval in ("confidence", "prediction"):
        new = {"dose": [0, 0.01, 3, 1e4], "sex": "F", "n": [20, 1, 5000, 20]}
        found = fit_named("binomial").predict(new, interval)
        assert found.lower.ge(0).all() and found.upper.le(1).all()
    counts = fit_named("poisson").predict([-30, 2], "prediction")
    assert counts[LIMITS].iloc[0].tolist() == [0, 0]
    assert_allclose(
        counts[LIMITS].iloc[1], stats.poisson.ppf([0.025, 0.975], counts.fit[1]), atol=1
    )


def test_a_mixed_fit_predicts_for_units_and_for_the_population():
    fit = fit_named("mixed")
    own, population = fit.predict({"age": [1000], "Tree": 2}), fit.predict([1000], "prediction")
    share = population.fit.item() / fit.params["ymax"]
    assert_allclose(own.fit - population.fit, share * fit.random_effects.ymax["2"])
    assert own.se.item() < population.se.item() / 2
    sd = np.linalg.norm([population.se.item(), fit.sigma, share * fit.error_params["sd[ymax]"]])
    # Nearly all of the variance is between the five trees; `test_units.py` has an exact case.
    reach = (population.upper - population.fit).item() / sd
    assert stats.t.ppf(0.975, 4) < reach < stats.t.ppf(0.975, 4) * np.sqrt(5 / 4)
    with pytest.raises(nl.InputError, match="per_unit=False"):
        fit.predict({"age": [1000], "Tree": 9})


def test_a_transformed_response_can_be_undone():
    fit = fit_named("logged")
    columns = ["fit", *LIMITS]
    assert_allclose(fit.predict(original_scale=True)[columns], np.exp(fit.predict()[columns]))
    inverted = nl.fit("1/rate ~ a + b/conc", load("puromycin"))
    found, raw = (
        inverted.predict([0.02, 1], "prediction", 0.9999, original_scale=o) for o in (True, False)
    )
    assert_allclose(found.lower, 1 / raw.upper)
    assert raw.lower[1] < 0 and found.upper[1] == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.conf_int(95), "between 0 and 1"),
        (lambda fit: fit.conf_int(method="profil"), "Did you mean `profile`"),
        (lambda fit: fit.derive("Vn/K"), "no parameter `Vn`"),
        (lambda fit: fit.derive("conc/K"), "is a column"),
        (lambda fit: fit.derive("__import__('os')"), "."),
        (lambda fit: fit.inverse("half"), "must be a number"),
        (lambda fit: fit.predict({"conc": [1], "state": "treatd"}), "Did you mean `treated`"),
        (lambda fit: fit.predict([1]), "no column `state`"),
        (lambda fit: fit.predict(interval="both"), "The choices are"),
        (lambda fit: fit.features(between=(3, 1)), "a low and a high"),
        (lambda fit: fit.features(between=(1, [2])), "one finite value"),
        (lambda fit: fit.errors_by_range((1, [2])), "`ranges`"),
        (lambda fit: fit.plot(smoother=np.ones(2)), "True, or a span"),
        (lambda fit: fit.contours("K", "K"), "two different"),
        (lambda fit: fit.profile("K", points=10**9), "from 3 to 1,000"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(nl.InputError, match=message):
        call(fit_named("grouped"))


def test_row_order_changes_nothing():
    data = simulated(sigmoid, np.repeat(np.arange(11), 3), 0.3)
    fit, mixed_up = (
        nl.fit("y ~ logistic(x)", d) for d in (data, data.sample(frac=1, random_state=1))
    )
    pd.testing.assert_frame_equal(fit.diagnostics().table, mixed_up.diagnostics().table)
    pd.testing.assert_frame_equal(fit.augment(), mixed_up.augment().sort_index())
    pd.testing.assert_frame_equal(fit.bootstrap(50).params, mixed_up.bootstrap(50).params)
    assert fit.cross_validate(4).rmse == mixed_up.cross_validate(4).rmse


def test_tables_are_the_callers_own():
    fit = nl.fit(MM, load("puromycin"))
    limits, rows = fit.conf_int(), fit.augment()
    limits.iloc[:], rows["rate"] = 0.0, 0
    assert fit.conf_int().all(axis=None) and fit.augment().rate.all()
