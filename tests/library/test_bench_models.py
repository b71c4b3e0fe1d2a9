"""Dose-response curves in the bench's words, and enzyme inhibition. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import nlwidgets as nl
from nlwidgets.library.display import thumbnail

DOSES = np.repeat([0, *np.geomspace(1e-10, 1e-5, 9)], 2)
RATE_LAWS = {
    "competitive": lambda s, i, v, km, ki: v * s / (km * (1 + i / ki) + s),
    "uncompetitive": lambda s, i, v, km, ki: v / (1 + i / ki) * s / (km / (1 + i / ki) + s),
    "noncompetitive": lambda s, i, v, km, ki: v / (1 + i / ki) * s / (km + s),
    "mixed": lambda s, i, v, km, kic, kiu: v / (km / s * (1 + i / kic) + 1 + i / kiu),
}


def assay(kind):
    s, i = (one.ravel() for one in np.meshgrid([0.5, 1, 2, 4, 8, 16, 32], [0, 1, 3, 10]))
    rate = RATE_LAWS[kind](s, i, *nl.models[f"{kind}_inhibition"].example.values())
    return pd.DataFrame({"s": s, "inh": i, "v": np.random.default_rng(0).normal(rate, 1)})


@pytest.mark.parametrize("hill", [1.4, -1.4])
@pytest.mark.parametrize("name", ["dose_response", "dose_response5"])
def test_top_is_above_bottom_and_the_slope_has_the_sign(name, hill):
    truth = nl.models[name].example | {"ec50": 3e-8, "hill": hill}
    y = np.random.default_rng(0).normal(nl.models[name](DOSES, **truth), 0.1)
    fit = nl.fit(name, {"dose": DOSES, "y": y}, x="dose", y="y")
    assert not fit.flags and fit.n == len(DOSES)
    assert fit.params.to_dict() == pytest.approx(truth, rel=0.05)
    halfway = fit.params[["bottom", "top"]].mean()
    assert fit.predict({"dose": [fit.params["ec50"]]}).fit[0] == pytest.approx(halfway)


def test_log_doses_give_the_same_curve():
    x = DOSES[2:]
    y = np.random.default_rng(0).normal(nl.models["dose_response"](x, 5, 90, 3e-8, -1), 3)
    plain = nl.fit("y ~ dose_response(x)", {"x": x, "y": y}).params
    logged = nl.fit("y ~ dose_response_log(log10(x))", {"x": x, "y": y}).params
    expected = [plain.bottom, plain.top, np.log10(plain.ec50), plain.hill]
    assert logged.to_numpy() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", RATE_LAWS)
def test_inhibition_is_fitted_with_no_start_as_scipy_does_from_the_truth(kind):
    data, model = assay(kind), nl.models[f"{kind}_inhibition"]
    law = lambda x, *values: RATE_LAWS[kind](*x, *values)  # noqa: E731
    best, covariance = curve_fit(law, (data.s, data.inh), data.v, list(model.example.values()))
    fit = nl.fit(model.name, data, x=["s", "inh"], y="v")
    assert not fit.flags and "polyline" in thumbnail(model)
    assert fit.params.to_numpy() == pytest.approx(best, rel=1e-5)
    assert fit.se.to_numpy() == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)


def test_the_widget_finds_the_inhibitors_column():
    w = nl.CurveFitter(assay("mixed").assign(run=range(28)), x="s", y="v")
    w.model = "mixed_inhibition"
    assert w.model == "mixed_inhibition(x, `inh`)"


def test_groups_may_rise_and_fall_and_a_start_may_point_the_wrong_way():
    curves = [nl.models["dose_response"](DOSES, 5, 90, 3e-8, hill) for hill in (1.5, -1)]
    up, down = np.random.default_rng(0).normal(curves, 1)
    data, wanted = {"x": DOSES, "up": up, "down": down}, {"x": "x", "y": ["up", "down"]}
    fit = nl.fit("dose_response", data, **wanted, by={"hill": "series"}, start={"hill": -2})
    assert not fit.flags
    assert fit.params.to_numpy() == pytest.approx([5, 90, 3e-8, 1.5, -1], rel=0.1)


def test_a_slope_that_is_fixed_the_wrong_way_is_flagged():
    y = np.random.default_rng(0).normal(nl.models["dose_response"](DOSES, 5, 90, 3e-8, -1), 1)
    fit = nl.fit("y ~ dose_response(x)", {"x": DOSES, "y": y}, fixed={"hill": 1})
    assert fit.flags and fit.params["top"] >= fit.params["bottom"]
