"""Values beyond a limit, against R's survreg and against the likelihood written out in SciPy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import nlwidgets as nl
from nlwidgets.data.table import Table
from tests.export.runners import run_fits

CASES = json.loads((Path(__file__).parents[1] / "answers" / "censored.json").read_text())["cases"]
DECAY = "y ~ a*exp(-k*x)"


def recorded(y, low=-np.inf, high=np.inf):
    return [f"<{low}" if v < low else f">{high}" if v > high else f"{v:.5f}" for v in y]


def decay(seed=0, low=0.1):
    x = np.repeat(np.arange(12.0), 2)
    y = np.random.default_rng(seed).normal(np.exp(-0.3 * x), 0.04)
    return pd.DataFrame({"x": x, "y": recorded(y, low), "g": np.tile(["p", "q"], 12)})


def minus_loglik(cells, mean, sd):
    cells = pd.Series(cells)
    y = cells.str.lstrip("<>").astype(float)
    law, sign = stats.norm(mean, sd), cells.str[0]
    return -np.select(
        [sign == "<", sign == ">"], [law.logcdf(y), law.logsf(y)], law.logpdf(y)
    ).sum()


def least(function, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000}
    return optimize.minimize(function, start, method="Nelder-Mead", options=options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_estimates_and_standard_errors_are_those_of_maximum_likelihood(case):
    fit, right = nl.fit(case["formula"], case["data"]), case["results"]
    assert fit.params.to_dict() == pytest.approx(right["params"], rel=1e-6)
    assert fit.se.to_dict() == pytest.approx(right["se"], rel=1e-5)
    assert (fit.sigma, fit.loglik) == pytest.approx((right["sigma"], right["loglik"]), rel=1e-5)
    assert fit.n == len(case["data"]["y"])
    assert fit.diagnostics().passed


def test_every_spelling_of_a_limit_is_read():
    cells = [
        "<0,05",
        "< 0,05",
        "<=0,05",
        "≤ 0,05",
        "＜0,05",
        ">3,2",
        ">= 3,2",
        "≥3,2",
        "<-1",
        "1,5",
    ]
    read = Table({"y": cells, "x": 0}).numbers("y", censored=True)
    assert read.values.tolist() == [*[0.05] * 5, *[3.2] * 3, -1, 1.5]
    assert read.sides.tolist() == [*[-1] * 5, *[1] * 3, -1, 0]


@pytest.mark.parametrize("word", ["ND", "n.d.", "BLQ", "bql", "<LOD", "< LLOQ", "BDL"])
def test_a_word_needs_a_detection_limit(word):
    data = decay()
    worded, right = data.replace({"y": {"<0.1": word}}).assign(lod=0.1), nl.fit(DECAY, data)
    with pytest.raises(nl.InputError, match=f"`{word}`.*`detection_limit=`"):
        nl.fit(DECAY, worded)
    for limit in (0.1, "lod"):
        assert nl.fit(DECAY, worded, detection_limit=limit).params.equals(right.params)


def test_excluded_limits_leave_least_squares():
    data = decay()
    limits = data.index[data["y"] == "<0.1"]
    fit = nl.fit(DECAY, data, exclude=limits, loss="huber")
    plain = nl.fit(DECAY, data.drop(limits).astype({"y": float}), loss="huber")
    assert fit.params.to_numpy() == pytest.approx(plain.params.to_numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "`loss` cannot be combined with censored values"),
        ({"family": "gamma"}, "`family` cannot be combined with censored values"),
        ({"correlation": nl.AR1(within="g")}, "`correlation` cannot be combined with censored"),
        ({"random": nl.Random("a", by="g")}, "`random` cannot be combined with censored"),
        ({"sd": 1, "sd_x": 1}, "`sd_x` cannot be combined with censored"),
        ({"exclude": range(14)}, "Too few measured values"),
        ({"detection_limit": np.nan}, "finite number"),
    ],
)
def test_what_cannot_be_done_is_named(options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.fit(DECAY, decay(), **options)


def test_only_the_response_holds_limits():
    with pytest.raises(nl.InputError, match=r"`<0\.1`.*Only the response"):
        nl.fit("x ~ a + b*y", decay())
    with pytest.raises(nl.InputError, match=r"`TNTC`.*`>300`"):
        nl.fit(DECAY, decay().replace({"y": {"<0.1": "TNTC"}}))


def test_a_falling_transform_turns_the_limits_over():
    up, down = nl.fit("log(y) ~ a + b*x", decay()), nl.fit("-log(y) ~ a + b*x", decay())
    assert down.params.to_numpy() == pytest.approx(-up.params.to_numpy(), rel=1e-6)
    assert set(down.augment()["censored"]) == {"", ">"}


@pytest.mark.parametrize("kind", ["weights", "known", "exponential", "groups"])
def test_other_variances_maximise_their_own_likelihood(kind):
    data = decay().assign(s=lambda d: 0.03 + 0.002 * d["x"])
    options, sd, start = {
        "weights": ({"sd": "s"}, lambda p: np.exp(p[0]) * data["s"], [0]),
        "known": ({"sd": "s", "known_sd": True}, lambda p: data["s"], []),
        "exponential": (
            {"variance": nl.Exponential("x")},
            lambda p: np.exp(p[0] + p[1] * data["x"]),
            [-3, 0.1],
        ),
        "groups": (
            {"variance": nl.PerGroup("g")},
            lambda p: np.exp(np.where(data["g"] == "p", *p)),
            [-3, -3],
        ),
    }[kind]
    fit, x = nl.fit(DECAY, data, **options), data["x"].to_numpy()
    right = least(
        lambda p: minus_loglik(data["y"], p[0] * np.exp(-p[1] * x), sd(p[2:])), [1, 0.3, *start]
    )
    assert fit.params.to_numpy() == pytest.approx(right.x[:2], rel=1e-5)
    assert fit.loglik == pytest.approx(-right.fun, abs=1e-7)
    assert fit.aic == pytest.approx(2 * len(right.x) + 2 * right.fun)


def test_a_profile_limit_has_the_likelihood_ratio_of_the_measured_rows():
    data = decay()
    fit, m = nl.fit(DECAY, data), int((data["y"] != "<0.1").sum())
    critical = m * np.log1p(stats.t.ppf(0.975, m - 2) ** 2 / (m - 2))
    for k in fit.conf_int().loc["k"]:
        held = nl.fit(DECAY, data, fixed={"k": k})
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(critical, rel=1e-3)
        assert nl.compare(fit, held)["p_f"].max() == pytest.approx(0.05, rel=1e-2)
    half_lives = fit.derive("log(2)/k").iloc[0][["upper", "lower"]].to_numpy(float)
    assert half_lives == pytest.approx(np.log(2) / fit.conf_int().loc["k"].to_numpy(), rel=1e-3)


def test_a_clipped_peak_needs_no_start():
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(1).normal(10 * np.exp(-((x - 4) ** 2) / 2), 0.05)
    fit = nl.fit("y ~ h*exp(-(x - c)^2/(2*s^2))", {"x": x, "y": recorded(y, high=3)})
    assert fit.conf_int().loc["h", "lower"] < 10 < fit.conf_int().loc["h", "upper"] < 13


def test_a_group_that_is_all_below_the_limit_is_flagged():
    data = decay()
    data.loc[data["g"] == "q", "y"] = "<0.1"
    with pytest.warns(nl.FitWarning):
        fit = nl.fit("y ~ m", data[data["x"] < 6], by="g")
    assert fit.conf_int().loc["m[q]", "lower"] == -np.inf
    assert np.isfinite(fit.conf_int().loc["m[p]"]).all()


def test_fit_each_does_not_take_limits_for_values():
    data = pd.concat([decay(0).assign(g="p"), decay(1, low=-1).assign(g="q")], ignore_index=True)
    fits = nl.fit_each(DECAY, data, each="g")
    for group, own in data.groupby("g"):
        right = nl.fit(DECAY, own).params.to_numpy()
        assert fits.params.loc[group].to_numpy() == pytest.approx(right, rel=1e-6)


def test_each_of_several_responses_has_its_own_limits():
    data = decay().assign(z=decay(1, low=0.2)["y"])
    both = nl.fit(f"{DECAY}; z ~ b*exp(-r*x)", data)
    apart = [nl.fit(DECAY, data), nl.fit("z ~ b*exp(-r*x)", data)]
    assert both.loglik == pytest.approx(sum(one.loglik for one in apart))
    assert both.diagnostics().passed


@pytest.mark.parametrize("kind", [None, "residual", "case"])
def test_the_bootstrap_censors_its_samples(kind):
    fit = nl.fit(DECAY, decay(low=0.25))
    drawn = fit.bootstrap(300, kind=kind).params["k"]
    assert abs(drawn.median() - fit.params["k"]) < 0.3 * fit.se["k"]
    assert 0.7 < drawn.std() / fit.se["k"] < 1.5


def test_checks_see_a_wrong_shape_and_a_broken_limit():
    assert "lack_of_fit" in nl.fit("y ~ a + b*x", decay(low=0.05)).diagnostics().failed
    data = decay()
    data.loc[6, "y"] = "<0.1"
    assert nl.fit(DECAY, data).diagnostics().outliers.tolist() == [6]


def test_limits_are_not_compared_with_measurements():
    data = decay()
    with pytest.raises(nl.InputError, match="limits where the other has measurements"):
        nl.compare(nl.fit(DECAY, data), nl.fit(DECAY, data.replace({"y": {"<0.1": "0.1"}})))


def test_reports_and_figures_show_the_limits():
    data = decay()
    fit, count = nl.fit(DECAY, data), int((data["y"] == "<0.1").sum())
    assert f"{count} values below a limit" in str(fit.summary())
    assert "censoring" in fit.methods()
    lines = fit.plot().axes[0].lines
    (arrows,) = (line for line in lines if not isinstance(line.get_marker(), str))
    assert arrows.get_ydata().tolist() == [0.1] * count
    assert arrows.get_marker().vertices[:, 1].max() == 0


@pytest.mark.parametrize("limit", [0.1, "lod"])
@pytest.mark.parametrize("formula", [DECAY, "log(y) ~ a - k*x"])
def test_a_cell_holds_the_limits_as_limits(formula, limit):
    data = decay().assign(lod=0.1)
    data.loc[[0, 22, 23], "y"] = [">0.9", "BLQ", "n.d."]
    fit = nl.fit(formula, data, detection_limit=limit, exclude=[22])
    code = fit.to_code(embed_data=True)
    again = run_fits(code).fit
    assert '"<0.1"' in code and f"detection_limit={json.dumps(limit)}" in code
    assert again.params.equals(fit.params) and again.loglik == fit.loglik
    for target in ("scipy", "r"):
        with pytest.raises(nl.InputError, match="would take each limit for a measurement"):
            fit.to_code(target=target)


def test_peaks_are_counted_where_the_tallest_is_clipped():
    x = np.linspace(0, 10, 150)
    curve = 6 * np.exp(-((x - 3) ** 2)) + 2 * np.exp(-2 * (x - 7) ** 2)
    y = recorded(np.random.default_rng(0).normal(curve, 0.1), high=4)
    fit = nl.fit_peaks({"x": x, "y": y}, "x", "y")
    assert fit.peaks()["height"].tolist() == pytest.approx([6, 2], abs=0.2)
    assert fit.n == len(x) and not fit.flags


def test_a_plateau_that_runs_off_behind_its_limit_still_has_a_lower_limit():
    x = np.resize(np.geomspace(0.01, 100, 12), 36)
    y = 0.1 + 2.5 / (1 + (2 / x) ** 1.2)
    y = np.random.default_rng(10).normal(y, 0.03 * np.ptp(y))
    data = {"x": x, "y": [">1.2" if one > 1.2 else one for one in y]}
    fit = nl.fit("y ~ dose_response(x)", data)
    assert [flag.code for flag in fit.flags] == ["unbounded"]
    # The curve that it runs towards.
    assert fit.loglik == pytest.approx(nl.fit("y ~ c + a*x^b", data).loglik, abs=1e-3)
    lower, upper = fit.conf_int().loc["top", ["lower", "upper"]]
    assert 1.2 < lower < 2.6 and upper == np.inf
