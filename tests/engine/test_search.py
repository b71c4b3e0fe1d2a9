"""Which optimum the search reports. All the data are simulated."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from benchmarks.reliability import recoveries
from nlwidgets.formula.evaluate import evaluate
from tests.library.scenes import CURVES
from tests.reference import case_named, data_of, formula_of, shared_json


def peak(x, height, place, width):
    return height * np.exp(-0.5 * ((x - place) / width) ** 2)


@pytest.fixture
def two_peaks(rng):
    x = np.linspace(0, 120, 40)
    return {"x": x, "y": peak(x, 10, 30, 8) + peak(x, 6, 90, 8) + rng.normal(0, 0.1, 40)}


def codes(fit):
    return [flag.code for flag in fit.flags]


def test_every_library_model_is_found_called_or_typed(rng):
    entries = [one for one in shared_json("models/models.json")["models"] if one["ranges"]]
    table = pd.DataFrame(row for entry in entries for row in recoveries(entry, rng, 2))
    found = table.groupby("form").found.mean()
    assert found["called"] >= 0.99
    assert found["typed"] >= 0.97


@pytest.mark.parametrize(
    ("name", "model"), [("units_eq2_5", "beta_growth"), ("units_eq2_11", "beta_growth_offset")]
)
@pytest.mark.parametrize("typed", [False, True])
def test_all_plots_of_the_paper(name, model, typed):
    case = case_named("paper", name)
    constants = {"tb": 141} if "offset" in model else {}
    formula = formula_of(case) if typed else f"Yield ~ {model}(DOY)"
    fixed = case["model"].get("fixed") if typed else constants
    rss = nl.fit_each(formula, data_of(case), "Crop*Input*Block", fixed=fixed).glance().rss
    for unit in case["results"]["units"]:
        found = rss[unit["Crop"], unit["Input"], unit["Block"]]
        # Typed out, nothing keeps tm below te, and some plots fit better beyond that.
        assert found <= unit["rss"] * (1 + 1e-8) if typed else found == pytest.approx(unit["rss"])


def test_the_same_call_gives_the_same_answer_in_any_row_order(two_peaks):
    data = pd.DataFrame(two_peaks)
    first, shuffled = (
        nl.fit("y ~ two_gaussians(x)", d) for d in (data, data.sample(frac=1, random_state=0))
    )
    assert first.params.equals(shuffled.params)


def test_a_poor_start_is_overruled_unless_the_search_is_off(two_peaks):
    fit = nl.fit("y ~ gaussian(x)", two_peaks, start={"x0": 88, "s": 7})
    assert (codes(fit), round(fit.params["x0"])) == (["start_overruled"], 30)
    assert round(fit.update(search=False).params["x0"]) == 90


def test_a_kept_start_names_the_better_fit(two_peaks):
    fit = nl.fit("y ~ gaussian(x)", two_peaks, start={"x0": 88, "s": 7}, keep_start=True)
    assert (codes(fit)[0], round(fit.params["x0"])) == ("better_fit_exists", 90)
    assert round(fit.better.params["x0"]) == 30


def test_a_start_that_leads_nowhere_is_not_kept(two_peaks):
    start = {"ymax": 1, "x0": 900, "s": 1}
    fit = nl.fit("y ~ gaussian(x)", two_peaks, start=start, keep_start=True)
    assert (codes(fit), round(fit.params["x0"])) == (["start_overruled"], 30)


@pytest.mark.parametrize("row", [0, 24, 27, 29])
@pytest.mark.parametrize("curve", ["gaussian(x)", "ymax*exp(-((x - x0)/s)**2) + c"])
def test_a_spike_on_an_outlier_does_not_win(rng, curve, row):
    x = np.linspace(0, 100, 30)
    y = peak(x, 3, 40, 10) + rng.normal(0, 0.2, 30) + 7.5 * (np.arange(30) == row)
    spike = nl.fit(f"y ~ {curve}", {"x": x, "y": y}, start={"x0": x[row], "s": 0.5}, search=False)
    fit = spike.update(start=None, search=True)
    assert spike.rss < fit.rss
    assert "degenerate" in codes(spike)
    assert fit.params["x0"] == pytest.approx(40, abs=4)


def test_a_real_pole_is_found_and_flagged(rng):
    x = np.linspace(0, 120, 20)
    fit = nl.fit("y ~ a/(x - c) + b", {"x": x, "y": 50 / (x - 47) + rng.normal(0, 0.1, 20)})
    assert (codes(fit), round(fit.params["c"])) == (["degenerate"], 47)


def test_a_divisor_whose_zero_cancels_is_no_pole(rng):
    x = np.linspace(0, 120, 20)
    data = {"x": x, "y": np.sinc((x - 47) / 20) + rng.normal(0, 0.02, 20)}
    fit = nl.fit("y ~ a*sin(w*(x - c))/(w*(x - c))", data)
    assert (codes(fit), round(fit.params["c"])) == ([], 47)


@pytest.mark.parametrize("period", [2.7, 11, 90])
def test_a_wave_on_a_regular_grid_is_not_reported_as_its_alias(rng, period):
    x = np.arange(120.0)
    y = 3 - 2 * np.sin(2 * np.pi * x / period + 0.5) + rng.normal(0, 0.3, 120)
    fit = nl.fit("y ~ m + A*sin(w*x + phi)", {"x": x, "y": y})
    expected = {"m": 3, "A": 2, "w": 2 * np.pi / period, "phi": 0.5 - np.pi}
    assert fit.params.to_dict() == pytest.approx(expected, rel=0.06)


def test_ties_go_to_rising_values_or_to_the_start(rng):
    x = np.linspace(0, 60, 40)
    data = {"x": x, "y": 5 * np.exp(-0.4 * x) + 3 * np.exp(-0.03 * x) + rng.normal(0, 0.02, 40)}
    for formula in ("y ~ a*exp(-k1*x) + b*exp(-k2*x)", "y ~ a*(f*exp(-k1*x) + (1 - f)*exp(-k2*x))"):
        plain, wished = nl.fit(formula, data), nl.fit(formula, data, start={"k1": 1.0})
        assert plain.params["k1"] < plain.params["k2"]
        assert wished.params["k1"] == pytest.approx(plain.params["k2"], rel=1e-5)
        assert wished.flags == ()


def test_only_the_usual_sign_may_flip(growth):
    assert nl.fit("y ~ logistic(-x)", growth).params["k"] < 0
    assert nl.fit("y ~ logistic4(-x)", growth).params["k"] > 0


def test_rounding_error_is_not_mistaken_for_a_better_fit(rng):
    x = np.linspace(0, 160, 14)
    for _ in range(4):
        y = 1400 / (1 + np.exp(-0.07 * (x - 70))) + rng.normal(0, 100, 14)
        fit = nl.fit("y ~ expolinear_saturating(x)", {"x": x, "y": y})
        precise = fit.solution.objective.value(fit.solution.point[None].astype(np.longdouble), [0])
        assert fit.rss == pytest.approx(float(precise[0]), rel=1e-4)
        assert fit.params["cm"] < 1e12


@pytest.mark.parametrize("curve", ["linear_plateau(x)", "min(top, slope*x) + base"])
def test_an_optimum_on_a_corner_is_reached(curve):
    x, y = np.arange(9.0), np.array([0, 1, 2, 3, 4.6, 4, 3.9, 4.1, 4])
    design = np.stack([np.ones(9), np.minimum(x, 4)], axis=1)
    fit = nl.fit(f"y ~ {curve}", {"x": x, "y": y})
    assert fit.converged
    assert fit.rss == pytest.approx(np.linalg.lstsq(design, y)[1][0], rel=1e-7)


def test_a_long_table_gives_the_exact_optimum(rng):
    from scipy.optimize import curve_fit

    x = rng.uniform(0, 120, 60_000)
    y = peak(x, 5, 70, 0.5) + rng.normal(0, 0.2, len(x))
    best, cov = curve_fit(peak, x, y, [5, 70, 0.5], xtol=1e-13, ftol=1e-13)
    fit = nl.fit("y ~ gaussian(x)", {"x": x, "y": y})
    assert fit.params.to_numpy() == pytest.approx(best, rel=1e-7)
    assert fit.se.to_numpy() == pytest.approx(np.sqrt(np.diag(cov)), rel=1e-3)


@pytest.mark.parametrize("name", [name for name, m in CURVES.items() if len(m.conditions) > 1])
def test_a_models_limits_hold_on_data_that_it_does_not_suit(name):
    model = nl.models[name]
    constants = {n: model.example_values[n] for n, v in model.constants.items() if v is None}
    fit = nl.fit(f"rate ~ {name}(conc)", nl.datasets.load("puromycin"), fixed=constants)
    values = fit.fixed.to_dict() | fit.params.to_dict()
    assert min(evaluate(condition.margin, {}, values) for condition in model.conditions) >= 0


def test_a_rectified_wave_is_found_at_half_its_apparent_frequency(rng):
    x = np.linspace(0, 30, 400)
    data = {"x": x, "y": np.abs(np.sin(2 * x)) + rng.normal(0, 0.1, 400)}
    assert nl.fit("y ~ A*abs(sin(w*x + p)) + c", data).params["w"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    "name", ["triangular_cardinal", "trapezoid_cardinal", "hockey_stick_decay"]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_profile_is_not_caught_between_two_corners(name, seed):
    model = nl.models[name]
    x = np.linspace(*model.x_range, 20)
    y = model(x, **model.example_values)
    y += np.random.default_rng(seed).normal(0, 0.04 * np.ptp(y), 20)
    fit = nl.fit(f"y ~ {name}(x)", {"x": x, "y": y})
    last = fit.params.index[-1]
    for limit in fit.conf_int().loc[last, ["lower", "upper"]]:
        tau = np.sqrt(fit.update(fixed={last: limit}).rss - fit.rss) / fit.sigma
        assert tau == pytest.approx(fit.solution.critical(0.95), abs=1e-3)


@pytest.mark.parametrize("start", [{"h1": 10}, {"h2": 6}, {"s1": 8}, {"x1": 30}])
def test_a_good_partial_start_is_not_blamed_for_how_it_was_filled_in(two_peaks, start):
    assert nl.fit("y ~ two_gaussians(x)", two_peaks, start=start).flags == ()


def test_a_rival_of_the_other_sign_does_not_take_all_the_starts():
    """With a negative n, and its ends swapped, this curve has a second and poorer optimum."""
    formula = "y ~ tr + (ts - tr)/(1 + (alpha*x)**n)**(1 - 1/n)"
    x, truth = np.geomspace(1, 15_000, 40), {"tr": 0.08, "ts": 0.45, "alpha": 0.035, "n": 1.3}
    curve = nl.models["van_genuchten"](x, **truth)
    for seed in range(20):
        data = {"x": x, "y": np.random.default_rng(seed).normal(curve, 0.006)}
        best = nl.fit(formula, data, start=truth, search=False)
        assert nl.fit(formula, data).rss <= best.rss * (1 + 1e-6), seed
