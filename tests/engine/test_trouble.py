"""Inputs of the kinds that trip other programs. All the data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import nlwidgets as nl
from nlwidgets.engine.estimators.refitting import refit
from tests.reference import cases


def fit_of(case):
    options, data = case["options"], pd.DataFrame(case["data"])
    if case["x_kind"] == "date":
        data[case["x"]] = pd.to_datetime(data[case["x"]])
    data = data.astype(options.get("dtypes", {}))
    return nl.fit(case["formula"], data, bounds=options.get("bounds"), sd=options.get("sigma"))


@pytest.mark.parametrize("case", cases("trouble"))
def test_each_gives_its_answer_or_its_flag(case):
    fit, expected = fit_of(case), case["expect"]
    assert [flag.code for flag in fit.flags] == expected.get("flag_code", "").split()
    assert fit.converged
    if "params" in expected:
        assert fit.params.to_dict() == pytest.approx(expected["params"], rel=1e-6, abs=0)
        assert fit.se.dropna().to_dict() == pytest.approx(
            expected["se"], rel=1e-5, abs=1e-14 * (not expected["rss"])
        )
        assert fit.rss == pytest.approx(
            expected["rss"], rel=1e-8, abs=1e-28 * (not expected["rss"])
        )
        assert fit.n == expected["n_used"]
    else:
        assert fit.rss <= expected["evidence"]["best_rss_found"] * (1 + 1e-6)
        assert fit.se[list(fit.flags[0].params)].isna().all()
    if "se_if_sd_is_absolute" in expected:
        known = fit.update(known_sd=True).se.to_dict()
        assert known == pytest.approx(expected["se_if_sd_is_absolute"], rel=1e-5)


@pytest.mark.parametrize(
    ("x_unit", "origin", "y_unit"), [(1e-15, 0, 1e-30), (1e15, 0, 1e30), (1, 1.7e9, 1)]
)
def test_units_and_origin_do_not_matter(growth, x_unit, origin, y_unit):
    plain = nl.fit("y ~ logistic(x)", growth)
    moved = nl.fit("y ~ logistic(x)", {"x": growth.x * x_unit + origin, "y": growth.y * y_unit})
    assert moved.params["k"] * x_unit == pytest.approx(plain.params["k"], rel=1e-6)
    assert moved.se["ymax"] / y_unit == pytest.approx(plain.se["ymax"], rel=1e-5)
    assert moved.flags == ()


@pytest.mark.parametrize(("rate", "noise"), [(0.2, 0.02), (-0.3, 0.02), (0.08, 0.15)])
def test_an_exponential_in_calendar_years(rng, rate, noise):
    year = np.linspace(2000, 2010, 25)
    data = {"year": year, "y": 1e6 * np.exp(rate * (year - 2000)) * rng.normal(1, noise, 25)}
    raw, centred = nl.fit("y ~ a*exp(r*year)", data), nl.fit("y ~ a*exp(r*(year - 2005))", data)
    assert raw.flags == ()
    assert raw.se["r"] == pytest.approx(centred.se["r"], rel=1e-5)
    limits = raw.conf_int()[["lower", "upper"]]
    assert limits.loc["r"].tolist() == pytest.approx(
        centred.conf_int().loc["r", ["lower", "upper"]].tolist(), rel=1e-5
    )
    assert 0 < limits.lower["a"] < limits.upper["a"] < np.inf


@pytest.mark.filterwarnings("error::nlwidgets.FitWarning")
@pytest.mark.parametrize("groups", [2, 30])
def test_exponentials_in_calendar_years_by_group(rng, groups):
    year, group = np.tile(np.linspace(2000, 2010, 12), groups), np.repeat(np.arange(groups), 12)
    rates = np.linspace(-0.25, 0.25, groups) + 0.004
    y = 100 * np.exp(rates[group] * (year - 2005)) + rng.normal(0, 0.5, len(year))
    data = {"year": year, "y": y, "group": group}
    raw = nl.fit("y ~ a*exp(r*year)", data, by="group")
    centred = nl.fit("y ~ a*exp(r*(year - 2005))", data, by="group")
    assert raw.rss == pytest.approx(centred.rss, rel=1e-8)
    assert raw.se[groups:].tolist() == pytest.approx(centred.se[groups:].tolist(), rel=1e-4)


def test_a_multiplier_beyond_the_range_of_numbers_is_explained():
    year = np.arange(2000.0, 2012)
    fit = nl.fit("y ~ a*exp(r*year)", {"year": year, "y": np.exp(0.8 * (year - 2000))})
    assert not fit.converged
    assert "Subtract a reference from x" in fit.flags[0].message


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"correlation": nl.AR1()}])
def test_a_polynomial_in_calendar_years_equals_the_centred_one(rng, degree, options):
    year = np.arange(1990.0, 2020)
    data = {"raw": year, "centred": year - 2005, "y": np.sin(year / 6) + rng.normal(0, 0.1, 30)}
    raw, centred = (
        nl.fit("y ~ " + " + ".join(f"b{k}*{x}**{k}" for k in range(degree + 1)), data, **options)
        for x in ("raw", "centred")
    )
    assert raw.flags == ()
    assert raw.rss == pytest.approx(centred.rss, rel=1e-5)
    assert raw.params.iloc[-1] == pytest.approx(centred.params.iloc[-1], rel=1e-5)
    assert raw.se.iloc[-1] == pytest.approx(centred.se.iloc[-1], rel=1e-4)
    other = [
        refit(f.solution, y=data["y"][None] ** 2, precise=True).theta[0, -1] for f in (raw, centred)
    ]
    assert other[0] == pytest.approx(other[1], rel=1e-4)


def test_huber_stays_with_the_bulk_of_the_data_despite_two_gross_outliers():
    """Two of 30 points are 1,000 SDs too high. Huber's iteration from the truth stays within 0.3
    SD of the clean fit, Vm 10 and K 2."""
    x = np.linspace(0.5, 20, 30)
    y = 10 * x / (2 + x) + np.random.default_rng(6).normal(0, 0.2, 30)
    clean, _ = optimize.curve_fit(lambda x, vm, k: vm * x / (k + x), x, y, [10, 2])
    y[[12, 29]] += 200
    fit = nl.fit("y ~ Vm*x/(K + x)", {"x": x, "y": y}, loss="huber")
    assert fit.params[["Vm", "K"]].to_numpy() == pytest.approx(clean, rel=0.1)
