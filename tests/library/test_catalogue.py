"""The entries against the catalogue that they were written from, and against each other."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.library.catalogue.nestings import NESTINGS
from nlwidgets.library.model import conditions_in, position
from nlwidgets.library.nesting import nesting_between, simpler_model
from tests.formula.oracle import exact
from tests.library.scenes import CURVES, grid
from tests.reference import shared_json

EXPERIMENTAL = ("tb", "p", "et", "tinf", "period")
ADDED = {
    "voigt",
    "dose_response",
    "dose_response_log",
    "dose_response5",
    *nl.models.keys() - CURVES,
}


def converted(texts, values):
    return {name: evaluate(position(text), {}, values) for name, text in texts.items()}


def test_entries_match_the_catalogue():
    rows = shared_json("models/models.json")["models"]
    assert sorted(nl.models) == sorted([*ADDED, *(row["name"] for row in rows)])
    for row in rows:
        model, values = nl.models[row["name"]], row["params"] | row["fixed"]
        assert model.parameters == tuple(row["params"])
        assert model.constants == {
            name: None if name in EXPERIMENTAL else value for name, value in row["fixed"].items()
        }
        assert (model.equation, model.family) == (row["equation"], row["group"])
        assert model.reconstructed == (row["status"] == "reconstructed")
        assert model.variant_of == (row["variant_of"] or {}).get("model")
        x = grid(row["x_range"], row["x_scale"])
        expected = evaluate(position(row["formula"]), {"x": x}, values)
        np.testing.assert_allclose(model(x, **values), expected, 1e-9, 1e-12 * np.ptp(expected))
        for name, text in row["domains"].items():
            if name in model.usual_signs:
                assert text in (f"{name} > 0", f"{name} < 0", "ymax > yb")
            elif text != "real" and "!=" not in text:
                assert set(conditions_in(text)) <= set(model.conditions)
        corners = np.array([*itertools.product(*row["ranges"].values())]).T[..., None]
        extremes = row["fixed"] | dict(zip(row["ranges"], corners, strict=True))
        assert np.isfinite(model(x, **extremes)).all()
        assert all((evaluate(one.margin, {}, extremes) >= 0).all() for one in model.conditions)


def test_nestings_match_the_catalogue():
    rows = shared_json("models/models.json")["nestings"]
    listed = [(row["larger"], row["smaller"], row["kind"]) for row in rows]
    ours = [(one.larger, one.smaller, one.kind) for one in NESTINGS if one.larger not in ADDED]
    assert ours == listed


def test_forty_of_the_papers_equations_are_numbered():
    numbers = [model.equation for model in nl.models.values() if model.equation]
    assert (len(nl.models), len(numbers), len(set(numbers))) == (153, 40, 40)


@pytest.mark.parametrize("name", [name for name, model in nl.models.items() if model.variant_of])
def test_a_variant_draws_its_parents_curve(name):
    model = nl.models[name]
    parent, x = nl.models[model.variant_of], grid(model.x_range, model.x_scale)
    drawn = parent(x, **converted(model.conversion, model.example_values))
    np.testing.assert_allclose(drawn, model(x, **model.example), 1e-9, 1e-12)


@pytest.mark.parametrize("nesting", NESTINGS, ids=lambda one: f"{one.larger}-{one.smaller}")
def test_the_larger_model_becomes_the_smaller(nesting):
    larger, smaller = nl.models[nesting.larger], nl.models[nesting.smaller]
    values, x = smaller.example_values, grid(smaller.x_range, smaller.x_scale)
    given = dict(pair.split(" = ") for pair in nesting.parameters.split(", "))
    same = {name: values[name] for name in larger.names if name in values}
    expected = evaluate(smaller.tree, {"x": x, "i": 2.0}, values)
    tolerance = 2e-3 if nesting.kind == "limit" else 1e-9
    drawn = evaluate(
        larger.tree, {"x": x, "i": 2.0}, larger.constants | same | converted(given, values)
    )
    np.testing.assert_allclose(drawn, expected, atol=tolerance * np.ptp(expected))


@pytest.mark.parametrize(
    ("model", "parameter", "value", "simpler"),
    [
        ("richards", "v", 0, "gompertz"),
        ("richards", "v", 1, "logistic"),
        ("richards", "v", math.inf, None),
        (nl.models["nonrectangular_hyperbola"], "theta", 1.0, "blackman"),
        ("nonrectangular_hyperbola", "rd", 0, None),
        ("substrate_inhibition", "ki", math.inf, "michaelis_menten"),
        ("double_exponential_decay", "k2", "k1", "exponential_decay"),
        (nl.Model("richards", "v*x"), "v", 0, None),
        (None, "v", 0, None),
    ],
    ids=range(9),
)
def test_the_simpler_model_at_a_limit_is_named(model, parameter, value, simpler):
    assert simpler_model(model, parameter, value) == simpler


@pytest.mark.parametrize(
    ("larger", "smaller", "kind"),
    [
        ("richards", "logistic", "interior"),
        ("richards", "gompertz_lag", "limit"),
        ("cubic", "linear", "interior"),
        ("weibull_scale", "exponential_rise", "interior"),
        ("brain_cousens", "log_logistic3", "boundary"),
        ("michaelis_menten", "hyperbola_step2", "interior"),
        ("logistic", "richards", None),
        ("logistic", "gompertz", None),
        ("weibull", "weibull_scale", None),
        ("log_logistic3", "michaelis_menten", None),
        ("lloyd_taylor", "arrhenius", None),
    ],
)
def test_nestings_are_followed_through_chains_and_variants(larger, smaller, kind):
    found = nesting_between(larger, smaller)
    assert (found and found.kind) == kind


def test_a_nesting_may_need_a_constant_to_be_freed():
    assert nesting_between("lloyd_taylor", "arrhenius", freed=["tx"]).when == "tx = 0"
    assert nesting_between("cubic", "linear").when == "d = 0, then c = 0 in quadratic"


@pytest.mark.parametrize(
    ("name", "x", "changes"),
    [
        ("richards", 40, {"v": 1e-13}),
        ("richards", 10, {"v": 400, "k": 30}),
        ("logistic", -1e4, {}),
        ("expolinear", 1e5, {}),
        ("smooth_bilinear", 29, {"w": 1e-3}),
        ("baranyi", 30, {"mu": 50, "lag": 29.9}),
        ("baranyi", 2000, {}),
        ("modified_arrhenius", 30, {"S": 7000}),
        ("peaked_arrhenius", 54, {"D": 9e7, "E": 8.9e7}),
        ("hill", 5.1, {"n": 600}),
        ("hill_switch", 14.1, {"n": 600}),
        ("log_logistic5", 500, {"b": 400, "f": 1e-3}),
        ("exponential_rise", 1, {"k": 1e-14}),
        ("canopy_lai_nitrogen", 1, {"k": 1e-14}),
        ("asymptotic_exponential", 1, {"amax": 1e13, "rd": 0}),
        ("nonrectangular_hyperbola", 500, {"theta": 0}),
        ("nonrectangular_hyperbola", 600, {"theta": 1}),
        ("oral_one_compartment", 3, {"ka": 0.12 + 1e-14}),
        ("oral_one_compartment_lag", 3, {"ka": 0.12 + 1e-14}),
        ("exp_modified_gaussian", 25, {"k": 2}),
        ("mualem_conductivity", 1e9, {}),
        ("rational_power", 10, {"a2": 400, "a4": 401}),
        ("gamma_curve", 300, {"b": 200, "c": 3.8}),
        ("pearson7", 55, {"m": 1e13}),
        ("weibull", -1, {}),
        ("beta_growth", -1, {}),
    ],
)
def test_numerical_traps_keep_their_digits(name, x, changes):
    model = nl.models[name]
    values = model.example_values | changes
    expected = float(exact(model.tree, values | {"x": x}))
    assert model(x, **values) == pytest.approx(expected, rel=1e-9, abs=1e-300)


def test_a_peak_with_a_very_short_tail_is_a_gaussian():
    x = np.linspace(20, 40, 9)
    tailed = nl.models["exp_modified_gaussian"](x, area=1, x0=30, s=4, k=300)
    plain = nl.models["gaussian"](x, ymax=1 / (4 * np.sqrt(2 * np.pi)), x0=30, s=4)
    np.testing.assert_allclose(tailed, plain, rtol=0.01)


@pytest.mark.parametrize("name", [name for name, m in CURVES.items() if "x >= 0" in m.suits])
def test_a_zero_dose_has_the_limiting_value_and_derivatives(name):
    model = nl.models[name]
    x = {"x": [0, 1e-200]}
    heights, slopes = evaluate_with_slopes(model.tree, x, model.example_values, model.names)
    assert heights[0] == pytest.approx(heights[1], abs=1e-12)
    np.testing.assert_allclose(slopes[:, 0], slopes[:, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Logistic", "logistic"),
        ("michaelis-menten", "michaelis_menten"),
        ("monod", "michaelis_menten"),
        ("IC50", "dose_response"),
        ("EC50", "dose_response"),
        ("4PL", "dose_response"),
        ("ELISA", "dose_response"),
        ("5PL", "dose_response5"),
        ("competitive", "competitive_inhibition"),
        ("SSfol", "oral_one_compartment"),
        ("Eq. 2.11", "beta_growth_offset"),
        ("peak light", "platt_photoinhibition"),
    ],
)
def test_search_finds_names_aliases_numbers_and_shapes(text, first):
    assert next(iter(nl.models.search(text))) == first


def test_the_library_prints_as_a_table():
    assert list(nl.models.search("2.1")) == ["logistic"]
    assert all(name in repr(nl.models) for name in nl.models)
    assert nl.models.family("bell")._repr_html_().count("<svg") == 3
    assert "No model matches" in repr(nl.models.search("zzz"))


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(nl.InputError, match="Did you mean `gompertz`"):
        nl.models["gomperz"]
    with pytest.raises(nl.InputError, match="Did you mean `sigmoid`"):
        nl.models.family("sigmoidal")
    assert nl.models.get("gomperz") is None


def test_only_the_entries_in_use_are_parsed():
    code = "from nlwidgets.library.registry import _built, models; models['hill']; "
    code += "models.search('peak'); print(_built.cache_info().currsize)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"


@pytest.mark.parametrize(
    ("name", "flipped"),
    [("logistic", "k"), ("gompertz", "k"), ("gaussian", "ymax"), ("exponential_decay", "k")],
)
def test_a_usual_sign_may_flip(name, flipped):
    model = nl.models[name]
    truth, x = {**model.example, flipped: -model.example[flipped]}, grid(model.x_range)
    fit = nl.fit(f"y ~ {name}(x)", {"x": x, "y": model(x, **truth)})
    assert fit.params.to_dict() == pytest.approx(truth, rel=1e-6)
