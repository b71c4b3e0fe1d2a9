"""Doubtful fits say so, and sound ones do not. All the data are simulated."""

import warnings

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from benchmarks.reliability import NOISE_MODELS, flagged_on_noise
from nlwidgets.inference.intervals.profile import profile_limits

X = np.linspace(0, 120, 20)
DOSES = {"dose": [0, 1, 2, 4, 8, 16], "n": [20] * 6}


def flagged(fit):
    return {flag.code: set(flag.params) for flag in fit.flags}


@pytest.mark.parametrize(
    ("curve", "mean", "code", "names"),
    [
        ("logistic(x)", 10.0 * (X > 50), "unbounded", {"k"}),
        ("logistic(x)", np.exp(X / 30), "unbounded", {"ymax", "tm"}),
        ("michaelis_menten(x)", X**1.1 / 9, "unbounded", {"vmax", "km"}),
        ("linear_plateau(x)", X**1.1 / 9, "unbounded", {"xs"}),
        ("log_logistic4(x)", 20 - np.exp(X / 45), "unbounded", {"c", "e"}),
        ("a*b*x", X, "not_identifiable", {"a", "b"}),
        ("a + b + c*x", X, "not_identifiable", {"a", "b"}),
        ("a*x/(b + c*x)", 9 * X / (20 + X), "not_identifiable", {"a", "b", "c"}),
        ("oral_one_compartment(x)", X**1.2 * np.exp(-X / 30), "at_bound", {"ka", "ke"}),
        ("a*sqrt(x - c)", np.sqrt(np.maximum(X - 4, 0)), "at_bound", {"c"}),
    ],
)
def test_the_flag_names_the_parameters_and_hides_their_errors(rng, curve, mean, code, names):
    fit = nl.fit(f"y ~ {curve}", {"x": X, "y": mean + rng.normal(0, 0.2, len(X))})
    assert flagged(fit) == {code: names}
    assert fit.se[list(names)].isna().all()
    assert all(f"`{name}`" in fit.flags[0].message for name in names)


def test_what_is_estimable_beside_a_redundant_pair_keeps_its_error(growth):
    twice, once = nl.fit("y ~ a + b + c*x", growth), nl.fit("y ~ a + c*x", growth)
    assert twice.se["c"] == pytest.approx(once.se["c"])
    assert (twice.df_resid, twice.aic) == (once.df_resid, pytest.approx(once.aic))


def test_a_limit_that_is_a_simpler_model_is_named(rng):
    y = 25 * np.exp(-np.exp(-0.08 * (X - 30))) * (1 + X / 900)
    (flag,) = nl.fit("y ~ richards(x)", {"x": X, "y": y + rng.normal(0, 0.05, len(X))}).flags
    assert (flag.code, flag.params, flag.simpler) == ("at_bound", ("v",), "gompertz")


def test_one_poor_group_among_many_is_named(plots):
    early = plots[(plots["plot"] != 7) | (plots.x < 40)]
    (flag,) = nl.fit("y ~ logistic(x)", early, by="plot").flags
    assert flag.code == "unbounded"
    assert {name[-3:] for name in flag.params} == {"[7]"}


def test_pure_noise_is_nearly_always_flagged(rng):
    assert np.mean([f for m in NOISE_MODELS for f in flagged_on_noise(m, rng, 6)]) >= 0.9


def test_a_linear_model_is_never_called_flat(rng):
    assert nl.fit("y ~ cubic(x)", {"x": X, "y": rng.normal(size=len(X))}).flags == ()


def test_the_warning_of_a_named_fit_says_which_fit_it_is_about(growth):
    with pytest.warns(nl.FitWarning, match="^In the fit “rival”: "):
        nl.fit("y ~ a*b*x", growth, name="rival")


def test_all_the_flags_make_one_warning_at_the_callers_line(growth):
    growth.loc[3, "y"] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = nl.fit("y ~ a*b*x", growth)
    (warning,) = caught
    assert (warning.category, warning.filename) == (nl.FitWarning, __file__)
    assert list(flagged(fit)) == ["not_identifiable", "rows_dropped"]
    assert "1 row with missing values was left out (1 in `y`)" in str(warning.message)


def test_complete_separation_is_named():
    data = {**DOSES, "dead": [0, 0, 0, 20, 20, 20]}
    (flag,) = nl.fit("dead ~ 1/(1 + (dose/e)**(-b))", data, family=nl.Binomial("n")).flags
    assert (flag.code, flag.params) == ("unbounded", ("b",))
    assert "complete separation" in flag.message


def test_a_probability_of_zero_in_the_controls_converges_on_that_limit():
    data = {**DOSES, "dead": [0, 1, 6, 11, 17, 18]}
    fit = nl.fit("dead ~ log_logistic4(dose)", data, family=nl.Binomial("n"))
    held = fit.update(fixed={"d": 0})
    assert flagged(fit) == {"at_bound": {"d"}}
    assert fit.deviance == pytest.approx(held.deviance, abs=1e-6)
    assert fit.se["e"] == pytest.approx(held.se["e"], rel=1e-3)


def test_a_poisson_line_that_least_squares_would_take_below_zero():
    data = pd.DataFrame({"x": DOSES["dose"], "count": [0, 0, 1, 6, 19, 40]})
    fit = nl.fit("count ~ a + b*x", data, family="poisson")
    assert fit.params["b"] == pytest.approx(data["count"].sum() / data.x.sum())
    assert flagged(fit) == {"at_bound": {"a"}}


def test_counts_with_no_extra_scatter_send_the_size_to_infinity():
    data = {"x": X, "count": np.rint(5 * np.exp(X / 50))}
    fit = nl.fit("count ~ a*exp(r*x)", data, family="negative_binomial")
    assert flagged(fit) == {"at_bound": {"size"}}
    assert fit.loglik == pytest.approx(fit.update(family="poisson").loglik, abs=1e-4)


@pytest.mark.parametrize("loss", ["huber", "bisquare", "absolute"])
def test_a_wild_outlier_does_not_cast_doubt_on_a_robust_fit(growth, loss):
    growth.loc[8, "y"] += 300
    fit = nl.fit("y ~ logistic(x)", growth, loss=loss)
    assert fit.flags == ()
    assert fit.params.to_dict() == pytest.approx({"ymax": 25, "k": 0.12, "tm": 50}, rel=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_a_group_with_no_response_is_named_and_spares_the_others(growth, seed):
    dead = growth.assign(y=np.random.default_rng(seed).normal(0, 0.5, len(growth)))
    data = pd.concat(
        [growth.assign(g="a"), growth.assign(g="b", y=growth.y + 1), dead.assign(g="c")]
    )
    fit = nl.fit("y ~ logistic(x)", data, by="g")
    assert {name[-3:] for flag in fit.flags for name in flag.params} == {"[c]"}
    assert fit.params["k[a]"] == pytest.approx(
        nl.fit("y ~ logistic(x)", growth).params["k"], rel=1e-5
    )


@pytest.mark.parametrize("model", ["linear_plateau", "logistic4", "gaussian"])
def test_an_infinite_limit_always_has_its_flag(rng, model):
    x, entry = np.linspace(*nl.models[model].x_range, 9), nl.models[model]
    mean, endless = entry(x, **entry.example_values), 0
    for _ in range(25):
        fit = nl.fit(f"y ~ {model}(x)", {"x": x, "y": mean + rng.normal(0, 0.13 * np.ptp(mean), 9)})
        limits = profile_limits(fit.solution, fit.estimated, 0.95)
        endless += np.isinf(limits).any()
        assert fit.flags or np.isfinite(limits).all()
    assert endless


@pytest.mark.parametrize("curve", ["b*z + A*sin(w*x + p)", "linear(z) + gaussian(x)"])
def test_a_wave_or_peak_in_noise_is_flagged_beside_a_real_trend(rng, curve):
    x, z = np.linspace(0, 50, 60), rng.uniform(0, 10, 60)
    fits = [
        nl.fit(f"y ~ {curve}", {"x": x, "z": z, "y": 3 * z + rng.normal(size=60)})
        for _ in range(10)
    ]
    assert sum(bool(fit.flags) for fit in fits) >= 9


def test_a_jump_lies_between_two_samples(rng):
    fit = nl.fit("y ~ where(x < c, a, b)", {"x": X, "y": 3.0 * (X > 50) + rng.normal(0, 0.1, 20)})
    assert (flagged(fit), fit.df_resid) == ({"unbounded": {"c"}}, 17)
    assert fit.conf_int().loc["c", ["lower", "upper"]].tolist() == pytest.approx(X[7:9], rel=1e-4)


def test_a_robust_scale_that_collapses_gives_no_standard_errors():
    fit = nl.fit("y ~ a + b*x", {"x": range(9), "y": [5, 5, 4, 5, 5, 7, 5, 5, 5]}, loss="huber")
    assert flagged(fit) == {"at_bound": {"a", "b"}}
    assert fit.se.isna().all()


def test_a_bound_on_a_parameter_outside_the_library_model(growth):
    fit = nl.fit(
        "y ~ logistic(b*x)", growth, fixed={"k": 0.1}, bounds={"b": (0, 0.2), "tm": (0, 5)}
    )
    assert {flag.simpler for flag in fit.flags if flag.code == "at_bound"} == {None}


@pytest.mark.parametrize("first", [0, 1990])
@pytest.mark.parametrize("seed", range(4))
def test_a_runaway_plateau_still_has_a_lower_limit(first, seed):
    age = np.arange(15.0)
    y = 1e9 * np.exp(0.05 * age + age**2 / 5000) * np.random.default_rng(seed).normal(1, 0.01, 15)
    fit = nl.fit("y ~ logistic(x)", {"x": age + first, "y": y})
    limits = fit.conf_int()
    assert flagged(fit) == {"unbounded": {"ymax", "tm"}}
    assert limits.upper[["ymax", "tm"]].tolist() == [np.inf, np.inf]
    at_limit = fit.update(fixed={"ymax": limits.lower["ymax"]})
    tau = np.sqrt(at_limit.rss - fit.rss) / fit.sigma
    assert tau == pytest.approx(fit.solution.critical(0.95), abs=1e-3)


def test_an_estimate_that_happens_to_be_zero_has_finite_limits():
    data = {"x": np.arange(-4.0, 5), "y": [0.3, 0.2, 2.4, 3.8, 5.3, 3.8, 2.4, 0.2, 0.3]}
    fit = nl.fit("y ~ gaussian(x)", data)
    lower, upper = fit.conf_int().loc["x0", ["lower", "upper"]]
    assert fit.flags == ()
    assert -lower == pytest.approx(upper) == pytest.approx(2.45 * fit.se["x0"], rel=0.1)


@pytest.mark.parametrize("top_dose", [0.2, 0.4, 0.8])
@pytest.mark.parametrize("seed", range(4))
def test_an_ec50_far_past_the_top_dose_is_never_passed_as_sound(top_dose, seed):
    dose = np.geomspace(0.05, top_dose, 8).repeat(2)
    y = 10 + 90 / (1 + (dose / 5) ** 2)
    y += np.random.default_rng(seed).normal(0, 0.06 * np.ptp(y), 16)
    fit = nl.fit("y ~ log_logistic4(dose)", {"dose": dose, "y": y})
    assert fit.flags or np.isfinite(fit.conf_int()[["lower", "upper"]]).all(axis=None)
    assert fit.flags or fit.params["e"] < 2 * top_dose


@pytest.mark.parametrize("by", [None, "sex"])
def test_a_falling_model_on_rising_data_is_told_so(by):
    dead = [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16]
    data = {"dose": [1, 2, 4, 8, 16, 32] * 2, "dead": dead, "sex": list("MMMMMMFFFFFF")}
    fit = nl.fit("dead ~ reciprocal_yield(dose)", data, family=nl.Binomial(20), by=by)
    assert "The data rise along `dose`" in fit.flags[0].message
    assert "Choose a rising one" in fit.flags[0].message


@pytest.mark.parametrize("seed", range(25))
def test_the_flag_names_every_side_that_the_intervals_leave_open(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0.5, 10, 8)
    y = 9 * np.exp(-np.exp(2 - x * rng.uniform(0.2, 0.4))) + rng.normal(0, 0.4, 8)
    fit = nl.fit("y ~ gompertz(x)", {"x": x, "y": y})
    shown = fit.conf_int()[["lower", "upper"]]
    assert np.isinf(shown).to_numpy().tolist() == fit.trust.unbounded.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_a_step_lies_between_the_samples_on_either_side(seed):
    y = 10.0 * (X > 50) + np.random.default_rng(seed).normal(0, 0.2, len(X))
    limits = nl.fit("y ~ logistic(x)", {"x": X, "y": y}).conf_int().loc["tm", ["lower", "upper"]]
    assert limits.tolist() == pytest.approx([X[7], X[8]], rel=1e-3)


@pytest.mark.parametrize(
    ("lines", "bounds", "can_widen"),
    [("; c >= 0", {}, False), ("", {"c": (0, None)}, True), ("; c >= -9", {"c": (0, None)}, True)],
)
def test_only_a_bound_of_the_user_is_said_to_be_widened(lines, bounds, can_widen):
    y = np.random.default_rng(0).normal(5 * np.exp(-X / 9) - 0.5, 0.02)
    (flag,) = nl.fit(f"y ~ c + a*exp(-k*x){lines}", {"x": X, "y": y}, bounds=bounds).flags
    assert (flag.code, "widen" in flag.message) == ("at_bound", can_widen)
