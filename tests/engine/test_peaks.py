"""Finding peaks, and measuring them. All the data are simulated."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.library.peaks import MEASURES, SHAPES

CASES = json.loads((Path(__file__).parents[1] / "answers" / "peaks.json").read_text())["cases"]
X = np.linspace(10, 110, 301)
TWO = [(40, 50, 9), (75, 30, 12)]


def spectrum(peaks=TWO, shape="gaussian", x=X, seed=0, sd=0.5, level=5.0, slope=0.03):
    own = SHAPES[shape]
    y = level + slope * x + sum(evaluate(own.tree, {"x": x}, own.placed(*one)) for one in peaks)
    return pd.DataFrame({"x": x, "y": y + np.random.default_rng(seed).normal(0, sd, len(x))})


def assert_finds(table, peaks):
    assert len(table) == len(peaks)
    for name, true in zip(MEASURES, np.transpose(peaks), strict=False):
        assert (np.abs(table[name] - true) < 4 * table[f"{name}_se"]).all(), table


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
@pytest.mark.parametrize("is_told", [False, True])
def test_peaks_and_their_errors_match_the_reference(case, is_told):
    answer = case["results"]
    n = answer["n_peaks"] if is_told else None
    fit = nl.fit_peaks(pd.DataFrame(case["data"]), x="x", y="y", n=n, **case["options"])
    assert fit.rss == pytest.approx(answer["rss"], rel=1e-9)
    expected = pd.DataFrame(answer["peaks"])
    np.testing.assert_allclose(fit.peaks()[expected.columns], expected, rtol=1e-5)
    np.testing.assert_allclose(fit.components().sum(axis=1), fit.fitted, rtol=1e-12)
    assert list(fit.components().columns[-2:]) == [f"peak_{answer['n_peaks']}", "linear"]


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_is_measured_as_by_quadrature_and_roots(name):
    shape, values = SHAPES[name], SHAPES[name].placed(50, -7, 6)

    def measures(given):
        def curve(x):
            return float(evaluate(shape.tree, {"x": x}, given))

        top = optimize.minimize_scalar(curve, (45, 50, 55), tol=1e-12).x
        left, right = (
            optimize.brentq(lambda x: curve(x) - curve(top) / 2, top, end) for end in (20, 80)
        )
        ends = (0 if name == "log_gaussian" else -np.inf, 30, 50, 70, np.inf)
        area = sum(integrate.quad(curve, *ends[at : at + 2])[0] for at in range(4))
        return np.array([top, curve(top), right - left, area])

    def ours(given):
        return shape.measured({n: np.array([value]) for n, value in given.items()})

    found, slopes = ours(values)
    np.testing.assert_allclose(found[:, 0], measures(values), rtol=1e-5)
    np.testing.assert_allclose(found[:3, 0], [50, -7, 6], rtol=1e-4)
    for at, own in enumerate(shape.names):
        step = 1e-5 * values[own]
        above, below = (ours(values | {own: values[own] + way * step})[0] for way in (1, -1))
        np.testing.assert_allclose(slopes[:, at], (above - below) / (2 * step), 1e-5, 1e-6)


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_is_found(name):
    fit = nl.fit_peaks(spectrum(shape=name, sd=0.2), "x", "y", shape=name)
    assert_finds(fit.peaks(), TWO)
    assert fit.components().shape[1] == 3


def test_the_voigt_is_scipys():
    x = np.linspace(-40, 40, 81)
    expected = special.voigt_profile(x - 1, 2, 0.7) / special.voigt_profile(0, 2, 0.7)
    np.testing.assert_allclose(nl.models["voigt"](x, ymax=1, x0=1, s=2, g=0.7), expected, 1e-12)


def test_a_shoulder_with_no_maximum_is_found():
    peaks = [(50, 100, 12), (58, 25, 10)]
    clean = spectrum(peaks, sd=0, slope=0).y.to_numpy()
    assert np.count_nonzero(np.diff(np.sign(np.diff(clean.round(6)))) < -1) == 1
    assert_finds(nl.fit_peaks(spectrum(peaks, sd=0.3), "x", "y").peaks(), peaks)


def test_dips_point_down_and_a_direction_can_be_insisted_on():
    dips = [(30, -20, 6), (60, -35, 8), (68, -15, 7)]
    data = spectrum(dips, level=60).sample(frac=1, random_state=1)
    table = nl.fit_peaks(data, "x", "y").peaks()
    assert_finds(table, dips)
    assert (table.area < 0).all()
    both = spectrum([(30, 25, 5), (80, -30, 5)])
    found = (nl.fit_peaks(both, "x", "y", n=1, direction=way).peaks() for way in ("up", "down"))
    assert [round(table.center.item()) for table in found] == [30, 80]


def test_noise_has_no_peaks():
    fits = [nl.fit_peaks(spectrum([], x=X[::3], seed=seed), "x", "y") for seed in range(30)]
    assert sum(len(fit.peaks()) > 0 for fit in fits) <= 1
    assert list(fits[0].peaks().columns[:4]) == list(MEASURES)
    assert list(fits[0].components([20.0]).columns) == ["linear"]


@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
@pytest.mark.parametrize("baseline", [None, "constant", "quadratic", "a + b*exp(-x/50)"])
def test_no_peak_is_a_fit_of_the_baseline(baseline):
    fit = nl.fit_peaks(spectrum([], level=0, slope=0), "x", "y", baseline=baseline)
    assert fit.peaks().empty
    assert abs(fit.predict([50.0]).fit.item()) < 0.2


def test_many_peaks_that_overlap_are_counted():
    rng = np.random.default_rng(3)
    peaks = [(14 + 5.2 * k + rng.uniform(-1.3, 1.3), rng.uniform(15, 80), 2.4) for k in range(18)]
    fit = nl.fit_peaks(spectrum(peaks, x=np.linspace(10, 110, 1500)), "x", "y")
    assert_finds(fit.peaks(), peaks)


def test_exact_data_have_their_own_number_of_peaks():
    table = nl.fit_peaks(spectrum(sd=0), "x", "y").peaks()
    np.testing.assert_allclose(table[list(MEASURES[:3])], TWO, rtol=1e-5)


def test_an_outlier_is_no_peak_and_hides_none():
    data = spectrum([(40, 5, 9)])
    data.loc[220, "y"] += 12
    with pytest.warns(nl.FitWarning, match="not counted as a peak"):
        assert_finds(nl.fit_peaks(data, "x", "y").peaks(), [(40, 5, 9)])


def test_the_wrong_shape_is_noticed():
    with pytest.warns(nl.FitWarning, match="Try another shape"):
        nl.fit_peaks(spectrum(TWO[:1], "lorentzian"), "x", "y")
    with pytest.raises(nl.InputError, match="is negative"):
        nl.fit_peaks(spectrum(x=X - 60), "x", "y", shape="log_gaussian")


def test_a_baseline_may_be_a_formula_and_columns_may_have_any_names():
    data = spectrum(level=0, slope=0)
    data = pd.DataFrame({"s": data.x, "my y": data.y + 80 * np.exp(-data.x / 30), "k": 1})
    fit = nl.fit_peaks(data, "s", "my y", baseline="top*exp(-x/tau)")
    assert_finds(fit.peaks(), TWO)
    assert fit.params["tau"] == pytest.approx(30, rel=0.02)


def test_widths_can_be_tied_and_x_limited():
    peaks = [(30, 50, 6), (50, 30, 6), (95, 40, 6)]
    fit = nl.fit_peaks(spectrum(peaks), "x", "y", same_width=True, between=(None, 75))
    assert_finds(table := fit.peaks(), peaks[:2])
    assert table.fwhm_se[1] == pytest.approx(table.fwhm_se[2])
    assert table.fwhm_se[1] == pytest.approx(fit.se["s_1"] * np.sqrt(8 * np.log(2)))
    assert fit.n == np.count_nonzero(X <= 75)


def test_the_result_is_an_ordinary_fit():
    fit = nl.fit_peaks(data := spectrum(), "x", "y")
    assert fit.rss == pytest.approx(nl.fit(fit.formula, data).rss, rel=1e-9)
    assert fit.rss == pytest.approx(pickle.loads(pickle.dumps(fit)).update().rss, rel=1e-9)
    assert_finds(fit.update(data=spectrum(seed=5)).peaks(), TWO)


@pytest.mark.parametrize("errors", ["poisson", "power", "ar1", "bisquare", "sd"])
def test_the_count_follows_the_error_model(errors):
    peaks, rng = [(40, 3000, 9), (75, 60, 12)], np.random.default_rng(1)
    data, noise = spectrum(peaks, sd=0, level=30), rng.normal(size=len(X))
    for at in range(1, len(X)) if errors == "ar1" else ():
        noise[at] += 0.8 * noise[at - 1]
    noise[::25] += 30 * (errors == "bisquare")
    data["sd"] = 0.04 * data.y if errors in ("power", "sd") else 1
    data["y"] = rng.poisson(data.y) if errors == "poisson" else data.y + data.sd * noise
    options = {
        "poisson": {"family": "poisson"},
        "power": {"variance": nl.Power()},
        "ar1": {"correlation": nl.AR1()},
        "bisquare": {"loss": "bisquare"},
        "sd": {"sd": "sd"},
    }[errors]
    assert_finds(nl.fit_peaks(data, "x", "y", **options).peaks(), peaks)


@pytest.mark.parametrize("seed", range(6))
def test_the_noise_of_a_tall_peak_is_not_taken_for_more_peaks(seed):
    data, rng = spectrum([(40, 5000, 7), (75, 800, 7)], sd=0, level=20), np.random.default_rng(seed)
    data["y"] = rng.poisson(data.y) if seed % 2 else rng.normal(data.y, 0.04 * data.y)
    with pytest.warns(nl.FitWarning, match="scatter changes with the height"):
        fit = nl.fit_peaks(data, "x", "y")
    assert fit.peaks()["center"].to_numpy() == pytest.approx([40, 75], abs=0.2)


def test_a_narrow_peak_is_found_among_broad_ones_on_many_rows():
    peaks = [(25, 50, 9), (40, 30, 7), (58, 6, 0.25), (75, 30, 12)]
    assert_finds(
        nl.fit_peaks(spectrum(peaks, x=np.linspace(10, 110, 2001)), "x", "y").peaks(), peaks
    )


def test_groups_have_a_row_for_each_peak():
    other = [(40, 20, 9), (75, 45, 12)]
    data = pd.concat([spectrum().assign(g="a"), spectrum(other, seed=1).assign(g="b")])
    fit = nl.fit_peaks(data, "x", "y", by={"ymax_1": "g", "ymax_2": "g"})
    table = fit.peaks()
    assert list(table.index) == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    assert_finds(table, TWO + other)
    derived = fit.derive("ymax_2*s_2*sqrt(2*pi)", method="wald")
    np.testing.assert_allclose(table.xs(2, level="peak")[["area", "area_se"]], derived.iloc[:, :2])
    new = pd.DataFrame({"x": [40, 75], "g": ["b", "a"]})
    np.testing.assert_allclose(fit.components(new).sum(axis=1), fit.predict(new).fit)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b*x + gaussian(x) + gaussian(x)",
        "y ~ two_gaussians(x) + linear(x)",
        "y ~ gaussian_baseline(x) + b*x + gaussian(x)",
        "y ~ linear(x) - 2*(gaussian(x/10 - 3) + gaussian(1 - x)/4)",
        "y ~ gaussian(x) + gaussian(x) + linear(x); x0_2 = x0_1 + gap; s_1 = exp(u)",
    ],
)
def test_any_way_of_writing_a_sum_gives_the_same_peaks(formula):
    data = spectrum()
    fit = nl.fit(formula, data)
    np.testing.assert_allclose(fit.peaks(), nl.fit_peaks(data, "x", "y").peaks(), rtol=1e-4)
    np.testing.assert_allclose(fit.components().sum(axis=1), fit.fitted)


def test_a_held_value_has_no_error_and_a_covariate_needs_a_value():
    fit = nl.fit("y ~ gaussian(x) + linear(x)", spectrum(TWO[:1]), fixed={"x0": 40})
    assert fit.peaks()[["center", "center_se"]].to_numpy().tolist() == [[40, 0]]
    data = pd.concat([spectrum([(40, 10 * d, 9)], seed=d).assign(dose=d) for d in (1, 2, 4)])
    fit = nl.fit("y ~ gaussian(x) + linear(x); ymax = gain*dose", data)
    assert_finds(fit.peaks(at={"dose": 3}), [(40, 30, 9)])
    with pytest.raises(nl.InputError, match="dose"):
        fit.peaks()


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ h*exp(-((x - m)/w)^2) + c", "calls no peak"),
        ("y ~ gaussian(x)*x + c", "not terms of a sum"),
    ],
)
def test_other_curves_have_no_table_of_peaks(formula, reason):
    with pytest.raises(nl.InputError, match=reason):
        nl.fit(formula, spectrum(TWO[:1])).peaks()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"shape": "voight"}, "Did you mean `voigt`"),
        ({"baseline": "linaer"}, "Did you mean `linear`"),
        ({"baseline": 3}, "right-hand side"),
        ({"n": 2.5}, "number of peaks"),
        ({"n": 3, "between": (10, 12)}, "too few"),
        ({"direction": 1}, "`up` and `down`"),
        ({"between": (5, 1)}, "low and a high"),
        ({"start": {"a": 1}}, "its own starts"),
        ({"fixed": {"nope": 1}}, "nope"),
    ],
)
def test_bad_input_is_named(options, reason):
    with pytest.raises(nl.InputError, match=reason):
        nl.fit_peaks(spectrum(), "x", "y", **options)
