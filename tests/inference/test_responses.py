"""Several responses: each has its own SD and gaps, and nothing depends on its unit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import nlwidgets as nl
from tests.export.runners import run_fits

BOTH = "a ~ A*exp(-k*t); b ~ B*(1 - exp(-k*t))"
OPTIONS = {
    "plain": {},
    "power": {"variance": nl.Power()},
    "fixed power": {"variance": nl.Power(power=0.5)},
    "power by response": {"variance": nl.Power(by="response")},
    "exponential": {"variance": nl.Exponential()},
    "of a column": {"variance": nl.Exponential(of="t", by="g")},
    "per group": {"variance": nl.PerGroup("g")},
    "per cell": {"variance": nl.PerGroup("g*response")},
    "weights": {"weights": "1/t"},
    "serial": {"correlation": nl.AR1(within="unit")},
    "continuous": {"correlation": nl.CAR1(within="unit")},
    "symmetry": {"correlation": nl.CompoundSymmetry(within="unit")},
    "huber": {"loss": "huber"},
    "bisquare": {"loss": "bisquare"},
    "random": {"random": nl.Random(["k"], by="unit")},
    "groups": {"by": {"k": "g"}},
}


def simulated(seed=0, units=6, spread=0.03):
    rng = np.random.default_rng(seed)
    unit, t = np.repeat(np.arange(units), 10), np.tile(np.arange(1.0, 11), units)
    left = np.exp(-rng.normal(0.3, spread, units)[unit] * t)
    a, b = rng.normal(10 * left, 0.1), rng.normal(4 * (1 - left), 0.25)
    frame = pd.DataFrame(
        {"t": t, "a": a, "b": b, "unit": unit, "g": np.array(["u", "v"])[unit % 2]}
    )
    frame.loc[[3, 14], "a"], frame.loc[7, "b"] = np.nan, np.nan
    return frame.set_index(frame.index + 100)


@pytest.fixture(scope="module")
def data():
    return simulated(spread=0)


@pytest.fixture(scope="module")
def fit(data):
    return nl.fit(BOTH, data)


@pytest.mark.parametrize("option", OPTIONS)
def test_nothing_depends_on_a_unit(option):
    data, results = simulated(), []
    for unit in (1.0, 1e12):
        fit = nl.fit(BOTH, data.assign(b=data["b"] * unit), **OPTIONS[option])
        new = data.iloc[:3].drop(columns=["a", "b"])
        band = fit.predict(new, "prediction")
        scale = np.where(fit.params.index == "B", unit, 1)
        assert not fit.flags
        results.append(
            [
                fit.params / scale,
                fit.se / scale,
                fit.sigmas / [1, unit],
                band["upper"] / np.where(band["response"] == "b", unit, 1),
                np.nan_to_num([fit.loglik + 59 * np.log(unit), fit.pseudo_r2]),
                fit.diagnostics().table["statistic"].fillna(0),
                fit.residual_table()["studentised"],
            ]
        )
    for mine, theirs in zip(*results, strict=True):
        assert np.asarray(mine) == pytest.approx(np.asarray(theirs), rel=2e-3, abs=1e-4)
    assert "an SD for each response" in repr(fit.summary(method="wald"))


def test_the_likelihood_is_the_best_with_a_correlation_within_each_response(data):
    fit = nl.fit(BOTH, data, correlation=nl.AR1(within="unit"))

    def cost(p):
        left, total = np.exp(-p[1] * data["t"]), 0.0
        for errors, log_sd in (
            (data["a"] - p[0] * left, p[3]),
            (data["b"] - p[2] * (1 - left), p[4]),
        ):
            for _, own in errors.dropna().groupby(data["unit"]):
                t = data.loc[own.index, "t"].to_numpy()
                cov = np.exp(2 * log_sd) * np.tanh(p[5]) ** np.abs(t[:, None] - t).astype(int)
                e = own.to_numpy()
                total += np.linalg.slogdet(2 * np.pi * cov)[1] + e @ np.linalg.solve(cov, e)
        return total / 2

    ml = np.log(fit.sigmas * np.sqrt(fit.df_resid / fit.n))
    at = [*fit.params, *ml, np.arctanh(fit.error_params["rho"])]
    assert cost(at) == pytest.approx(-fit.loglik, abs=1e-7)
    assert minimize(cost, at, options={"maxiter": 3}).fun > -fit.loglik - 1e-5


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"variance": nl.Power(by="response")}])
def test_responses_that_share_nothing_are_fitted_as_if_alone(data, options):
    lines = ["a ~ A*exp(-k*t)", "b ~ B*(1 - exp(-m*t))"]
    both = nl.fit("; ".join(lines), data, **options)
    own = {"variance": nl.Power()} if "variance" in options else options
    alone = [nl.fit(line, data, **own) for line in lines]
    assert both.params.to_numpy() == pytest.approx(np.concatenate([f.params for f in alone]), 1e-4)
    assert both.loglik == pytest.approx(sum(f.loglik for f in alone), abs=1e-3, nan_ok=True)
    table, checks = both.residual_table(), both.diagnostics().table
    for name, one in zip("ab", alone, strict=True):
        mine = table[table["response"] == name]
        assert mine["studentised"].to_numpy() == pytest.approx(
            one.residual_table()["studentised"].to_numpy(), abs=2e-3
        )
        theirs = one.diagnostics().table["p"].dropna()
        assert checks[checks["response"] == name]["p"][theirs.index].to_numpy() == pytest.approx(
            theirs.to_numpy(), abs=0.02
        )


def test_tables_name_the_response(fit, data):
    assert fit.n == 117
    for table in (fit.augment(), fit.residual_table(), fit.predict(), fit.diagnostics().qq):
        assert table["response"].tolist() == ["a"] * 58 + ["b"] * 59
        assert table.index[:58].equals(data["a"].dropna().index)
    wide = (fit.fitted + fit.residuals).unstack()
    assert wide.to_numpy() == pytest.approx(data[["a", "b"]].to_numpy(), nan_ok=True)
    assert fit.goodness()["b", "rmse"] == pytest.approx(
        np.sqrt((fit.residuals[:, "b"] ** 2).mean())
    )
    assert np.isnan(fit.glance()["rmse"].iloc[0])
    assert fit.errors_by_range().loc["a", "n"].sum() == 58
    assert fit.anova().loc[("a", "Total"), "ss"] == pytest.approx(57 * data["a"].var())
    assert fit.error_params["ratio[b]"] == pytest.approx(fit.sigmas["b"] / fit.sigma)
    assert "117 values from 60 rows" in repr(fit) and "SD of a 0." in repr(fit)
    assert "58 of `a` and 59 of `b`" in fit.methods()


def test_predictions(fit):
    (height, rate, other), band = fit.params, fit.predict([2.0, 20.0], "prediction")
    left = np.exp(-rate * np.array([2, 20]))
    assert band["fit"].tolist() == pytest.approx([*height * left, *other * (1 - left)])
    assert band["extrapolated"].tolist() == [False, True] * 2
    reach = (band["upper"] - band["fit"]).to_numpy()
    assert reach == pytest.approx(2 * np.repeat(fit.sigmas.to_numpy(), 2), rel=0.08)
    chosen = fit.predict({"t": [2.0, 20.0], "response": ["b", "a"]}, "prediction")
    assert chosen["upper"].tolist() == pytest.approx(band["upper"].iloc[[2, 1]].tolist())
    resampled = fit.bootstrap(300).predict([2.0, 20.0], "prediction")
    assert (resampled["upper"] - band["fit"]).to_numpy() == pytest.approx(reach, rel=0.3)
    with pytest.raises(nl.InputError, match="no response `c`"):
        fit.predict({"t": [1], "response": ["c"]})
    with pytest.raises(nl.InputError, match="by its name"):
        fit.features(response=np.array(["a", "b"]))


def test_inverse_and_features(fit):
    height, rate, other = fit.params
    found = fit.inverse(2)
    assert found["estimate"].tolist() == pytest.approx(-np.log([2 / height, 1 - 2 / other]) / rate)
    derived = fit.derive("-log(1 - 2/B)/k")
    assert fit.inverse(2, response="b")["upper"].iloc[0] == pytest.approx(
        derived["upper"].iloc[0], 1e-3
    )
    with pytest.warns(nl.FitWarning, match="response="):
        assert fit.inverse(6)["estimate"].isna().tolist() == [False, True]
    with pytest.raises(nl.InputError, match="for `a` and from"):
        fit.inverse(-1, between=(1, 10))
    assert fit.features().loc[("b", "maximum"), "estimate"] == pytest.approx(
        other * (1 - np.exp(-10 * rate))
    )


def test_a_fault_is_found_in_the_response_that_has_it(data):
    assert nl.fit(BOTH, data).diagnostics().passed
    checks = nl.fit("a ~ A*exp(-k*t); b ~ B*t", data).diagnostics()
    assert set(checks.table.query("status == 'failed'")["response"]) == {"b"}
    assert checks.verdict.startswith("In `b`, ")
    pooled = nl.fit(BOTH, data, variance=nl.Constant()).diagnostics()
    assert "equal_variance" in pooled.failed and "nl.Constant()" in pooled.verdict
    spoilt = data.assign(a=data["a"] + 0.7 * (data.index == 120))
    assert nl.fit(BOTH, spoilt).diagnostics().outliers.tolist() == [120]


def test_noise_at_two_levels_is_no_response():
    rng = np.random.default_rng(1)
    noise = {"t": np.arange(30.0), "a": rng.normal(100, 1, 30), "b": rng.normal(5, 1, 30)}
    fit = nl.fit("a ~ c + A*exp(-k*t); b ~ d + B*exp(-k*t)", noise)
    assert "no_response" in [flag.code for flag in fit.flags]


def test_a_clear_response_does_not_vouch_for_one_that_is_noise():
    rng, t = np.random.default_rng(0), np.linspace(0.3, 20, 50)
    data = {"t": t, "a": rng.normal(5 * np.exp(-0.3 * t), 0.05), "b": rng.normal(1e4, 1e3, 50)}
    (flag, *_) = nl.fit("a ~ A*exp(-k*t); b ~ c + B*sin(w*t + p)", data).flags
    assert (flag.code, flag.params) == ("no_response", ("w", "p")) and "For `b`" in flag.message
    # A rate that the clear one determines is not in doubt.
    assert not nl.fit("a ~ A*exp(-k*t); b ~ c + B*exp(-k*t)", data).flags


def test_one_response_without_noise_is_flagged_but_not_all_of_them(data):
    t = np.arange(15.0)
    exact = nl.fit(BOTH, {"t": t, "a": 10 * np.exp(-0.3 * t), "b": 4 * (1 - np.exp(-0.3 * t))})
    assert not exact.flags and exact.params.tolist() == pytest.approx([10, 0.3, 4])
    (flag,) = nl.fit(BOTH, data.assign(b=4 * (1 - np.exp(-0.3 * data["t"])))).flags
    assert flag.params == ("ratio[b]",) and "every value of one response" in flag.message


def test_comparison(fit, data):
    pooled = fit.update(variance=nl.Constant())
    apart = fit.update("b ~ B*(1 - exp(-m*t)); a ~ A*exp(-k*t)")
    table = nl.compare({"pooled": pooled, "own": fit, "apart": apart})
    assert table["against"].tolist() == ["", "pooled", "own"]
    assert table.loc["own", "lrt"] == pytest.approx(2 * (fit.loglik - pooled.loglik))
    logged = fit.update("log(a) ~ log(A) - k*t; b ~ B*(1 - exp(-k*t))")
    both = nl.compare(fit, logged)
    assert both["loglik"].iloc[1] == pytest.approx(logged.loglik - np.log(data["a"]).sum())
    undone = logged.predict([1.0], original_scale=True)
    assert undone["fit"].tolist() == pytest.approx(fit.predict([1.0])["fit"].tolist(), rel=0.05)
    with pytest.raises(nl.InputError, match="different responses"):
        nl.compare(fit, nl.fit("a ~ A*exp(-k*t)", data))


def test_resampling_takes_whole_rows(fit, data):
    held = fit.cross_validate()
    assert held.n_folds == 60 and held.rmse.index.tolist() == ["a", "b"]
    without = fit.update(exclude=[110]).predict(data.loc[[110]])
    assert held.table.loc[110, "predicted"].tolist() == pytest.approx(without["fit"].tolist(), 1e-5)
    assert "b, held out" in repr(held)
    # Errors that cancel within a row leave nothing in doubt, if rows are drawn whole.
    e = np.random.default_rng(0).normal(size=40)
    twins = {"t": np.arange(40.0), "a": 3 + e, "b": 3 - e}
    assert nl.fit("a ~ m; b ~ m", twins).bootstrap(50, "case").se["m"] < 1e-6


def test_fit_each_pickling_and_export(fit, data):
    fits = nl.fit_each(BOTH, data, "g")
    alone = nl.fit(BOTH, data[data["g"] == "v"])
    assert fits.params.loc["v"].tolist() == pytest.approx(alone.params.tolist())
    again = pickle.loads(pickle.dumps(fit))
    assert again.predict([1.0]).equals(fit.predict([1.0]))
    varied = fit.update(variance=nl.Power(by="response"), exclude=[101])
    assert run_fits(varied.to_code(embed_data=True)).fit.loglik == pytest.approx(varied.loglik)
    with pytest.raises(nl.InputError, match="several responses"):
        fit.to_code("r")
    assert fit.report().count("<math") == 2


def test_plots(fit, data):
    assert len(fit.plot().axes) == 1 and len(fit.plot(panels="response").axes) == 2
    far = fit.update(data=data.assign(b=data["b"] * 1e6), exclude=[101]).plot("prediction")
    assert [ax.get_ylabel() for ax in far.axes] == ["a", "b"]
    assert far.axes[0].get_ylim()[1] < 20
    assert len(fit.update(by="g").plot(panels=True).axes) == 2
    assert fit.plot(response="b").axes[0].get_ylabel() == "b"
    assert len(fit.plot_diagnostics().axes) == len(fit.plot_diagnostics("b").axes) == 6


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma"},
        {"family": "negative_binomial"},
        {"family": "poisson", "quasi": True},
        {"loss": "absolute"},
    ],
)
def test_what_has_one_scatter_must_be_told_to_pool(data, options):
    counts = data.assign(a=(20 * data["a"]).round() + 1, b=(20 * data["b"]).round())
    with pytest.raises(nl.InputError, match=r"several responses.*nl\.Constant"):
        nl.fit(BOTH, counts, **options)
    fit = nl.fit(BOTH, counts, variance=nl.Constant(), **options)
    assert fit.params["k"] == pytest.approx(0.3, rel=0.05)
    assert set(fit.diagnostics().table["response"]) >= {"a", "b"}


def test_one_sd_for_one_response_is_the_default(data):
    plain, told = (nl.fit("a ~ A*exp(-k*t)", data, variance=v) for v in (None, nl.Constant()))
    assert repr(told.summary()) == repr(plain.summary()) and told.methods() == plain.methods()
    assert told.to_code("r") == plain.to_code("r")


def test_no_start_is_needed_for_unlike_curves_in_unlike_units():
    rng, t = np.random.default_rng(0), np.linspace(0.2, 40, 80)
    data = {
        "t": t,
        "wave": rng.normal(3e-9 * np.exp(-0.05 * t) * np.sin(2.3 * t + 1), 1e-10),
        "peak": rng.normal(5e6 * np.exp(-((t - 27) ** 2) / 2) + 1e6 * np.exp(-0.05 * t), 1e5),
        "size": np.exp(rng.normal(np.log(4e3 / (1 + np.exp(-0.4 * (t - 12)))), 0.05)),
    }
    lines = "wave ~ A*exp(-k*t)*sin(w*t + p); peak ~ gaussian(t) + B*exp(-k*t);"
    fit = nl.fit(lines + "log(size) ~ log(K/(1 + exp(-r*(t - m))))", data)
    assert fit.params[["w", "k", "x0", "K"]].abs().tolist() == pytest.approx(
        [2.3, 0.05, 27, 4e3], 0.05
    )
    assert not fit.flags
