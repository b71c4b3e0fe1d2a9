"""Formulas of several lines, and the rarer functions. The data are simulated."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special
from scipy.optimize import curve_fit

import nlwidgets as nl
from nlwidgets.errors import FormulaError
from nlwidgets.formula.parse import parse_formula
from nlwidgets.formula.text import to_text
from tests.export.runners import (
    assert_agrees,
    assert_same,
    assert_tidy,
    needs_r,
    run,
    run_fits,
    run_r,
)

DOUBLET = """
    y ~ gaussian(x) + gaussian(x) + linear(x)
    s_2 = s_1                       # one width; "quoted" ~ `
    x0_2 = x0_1 + gap
"""


def doublet(x, ymax_1, x0_1, s_1, ymax_2, gap, a, b):
    bell = lambda at: np.exp(-0.5 * ((x - at) / s_1) ** 2)  # noqa: E731
    return ymax_1 * bell(x0_1) + ymax_2 * bell(x0_1 + gap) + a + b * x


def simulated(curve, x, truth, sd, seed=0):
    y = curve(x, *truth) + np.random.default_rng(seed).normal(0, sd, np.shape(x)[-1])
    best, covariance = curve_fit(curve, x, y, truth, xtol=1e-13, ftol=1e-13)
    return y, best, covariance


def growth():
    day, nitrogen = np.tile(np.arange(0, 60, 4.0), 4), np.repeat([0, 50, 100, 200.0], 15)

    def curve(x, a, b, k, tm):
        return (a + b * x[1]) / (1 + np.exp(-k * (x[0] - tm)))

    mass, best, covariance = simulated(curve, np.array([day, nitrogen]), [20, 0.1, 0.2, 30], 0.7)
    return pd.DataFrame({"day": day, "nitrogen": nitrogen, "mass": mass}), best, covariance


X = np.linspace(0, 20, 120)
Y, BEST, COVARIANCE = simulated(doublet, X, [5, 8, 0.9, 3, 2.6, 1, 0.1], 0.1)
SPECTRUM = pd.DataFrame({"x": X, "y": Y})
GROWTH = growth()[0]


def test_ties_give_the_fit_of_the_formula_written_out():
    fit = nl.fit(DOUBLET, SPECTRUM)
    assert list(fit.params.index) == ["ymax_1", "x0_1", "s_1", "ymax_2", "gap", "a", "b"]
    assert fit.rss == approx(np.sum((Y - doublet(X, *BEST)) ** 2), rel=1e-9)
    fit = fit.update(bounds={"gap": (0, None)})
    assert [*fit.params, *fit.se] == approx([*BEST, *np.sqrt(np.diag(COVARIANCE))], rel=1e-4)
    second = fit.derive("x0_2").iloc[0]
    assert second["estimate"] == approx(BEST[1] + BEST[4])
    assert second["se"] == approx(np.sqrt(COVARIANCE[np.ix_([1, 4], [1, 4])].sum()), rel=1e-4)
    assert fit.derive("s_2").iloc[0][["lower", "upper"]].tolist() == approx(
        fit.conf_int().loc["s_1"].tolist(), rel=1e-5
    )
    summary = str(pickle.loads(pickle.dumps(fit)).summary())
    assert "x0_1 + gap" in summary
    assert f"{second['estimate']:.3f}" in summary
    assert "one width" not in summary


def test_a_tie_is_nested_in_the_model_without_it():
    free = nl.fit("y ~ gaussian(x) + gaussian(x) + linear(x)", SPECTRUM)
    tied = nl.fit(DOUBLET, SPECTRUM)
    expected = (tied.rss - free.rss) / (free.rss / (free.n - len(free.params)))
    assert nl.compare([tied, free])["f"].dropna().tolist() == approx([expected])


def test_a_covariate_on_a_parameter_of_a_library_model():
    data, best, covariance = growth()
    fit = nl.fit("mass ~ logistic(day); ymax = a + b*nitrogen", data)
    assert [*fit.params, *fit.se] == approx([*best, *np.sqrt(np.diag(covariance))], rel=1e-4)
    late = fit.predict(pd.DataFrame({"day": [500], "nitrogen": [80]}))
    assert np.ravel(late)[0] == approx(best[0] + 80 * best[1])
    with pytest.raises(nl.InputError, match="changes with `nitrogen`"):
        fit.derive("ymax")
    apart = nl.fit("logistic(x); ymax = a + b*nitrogen", data, x="day", y="mass")
    assert apart.params.tolist() == approx(fit.params.tolist())


def test_a_models_limits_hold_for_what_takes_a_parameters_place():
    x = np.tile(np.linspace(-3, 3, 25), 3)
    z = np.repeat([0, 1, 2.0], 25)
    y = np.exp(-0.5 * (x / (1.5 - z + 1e-3)) ** 2) + np.random.default_rng(0).normal(0, 0.02, 75)
    fit = nl.fit("y ~ gaussian(x); s = s0 + slope*`z`", {"x": x, "z": z, "y": y})
    assert fit.params["s0"] + 2 * fit.params["slope"] >= 0
    lifetime = nl.fit("y ~ gaussian(x); s = log(2)/w", {"x": x, "y": y})
    limits = lifetime.solution.problem.mean.limits
    assert (limits.lower.tolist(), limits.conditions) == ([-np.inf, -np.inf, 0], ())


def test_a_log_normal_effect_and_groups():
    data = nl.datasets.load("soybean")
    random = nl.Random(["ly"], by="Plot")
    fit = nl.fit(
        "weight ~ logistic(Time); ymax = exp(ly)", data, random=random, by={"ly": "Variety"}
    )
    typed = fit.update("weight ~ exp(ly)/(1 + exp(-k*(Time - tm)))")
    assert fit.loglik == approx(typed.loglik, abs=1e-3)
    assert fit.derive("ymax")["estimate"].tolist() == approx(np.exp(typed.params[:2]), rel=1e-3)
    assert "ymax[P]" in str(fit.summary())


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("k = 1/tau\ny ~ a*k", "a*k; k = 1/tau"),
        ("y ~ a*x +\n  b", "a*x + b"),
        ("y\n ~ a*x\n  - b # less\n\n;;", "a*x - b"),
        ("y ~ a*(x\n)*exp(\nb)\r\nb = c;c = 2", "a*x*exp(b); b = c; c = 2"),
        ("b = 2\n-y ~ b*x", "b*x; b = 2"),
        ("y ~ `a;#b`*c", "`a;#b`*c"),
        ("y ~ (0 < x <= c)*a + (x == 1)", "(0 < x)*(x <= c)*a + (x == 1)"),
    ],
)
def test_where_lines_end(text, reading):
    assert to_text(parse_formula(text)[1]) == reading


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ peak + linear(x); peak = a*exp(-(x - m)^2)", "a m a_1 b"),
        (
            "y ~ one + two; one = gaussian(x); two = gaussian(x); s_1 = s_2",
            "ymax_1 x0_1 s_2 ymax_2 x0_2",
        ),
        ("y ~ gaussian(u); u = log(x + 1)", "ymax x0 s"),
        ("y ~ a + b*x; x = sqrt(`x`)", "a b"),
        ("y ~ gaussian(x) + s; s = w/2", "ymax x0 w"),
    ],
)
@pytest.mark.filterwarnings("ignore::nlwidgets.errors.FitWarning")
def test_what_the_names_mean(formula, names):
    assert list(nl.fit(formula, SPECTRUM).params.index) == names.split()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a*x; a = b; b = 2*a", {}, "`a` and `b` are defined in terms of each other"),
        ("y ~ a*x; x = log(x)", {}, "`x` is defined in terms of itself"),
        ("y ~ a*x; half = 1/a", {}, "`half` is defined, but the curve does not use it"),
        ("y ~ gaussian(x) + gaussian(x); s = 2", {}, "call theirs `s_1` and `s_2`"),
        ("y ~ a*x; a = b; a = c", {}, "`a` is given twice"),
        ("y ~ a*x\na + 1", {}, "line 2, character 1.*needs a `~`"),
        ("y ~ a*(x\na = 2*b", {}, "line 1.*ends where `\\)`"),
        ("y ~ a*x; 2*a = b", {}, "A definition is one name"),
        ("y ~ a*x; a = 2*b", {"start": {"a": 1}}, "`a` is defined as `2\\*b`"),
        ("y ~ gaussian(x); s = -1", {}, "needs -1 > 0"),
        ("y ~ a*x; a = y", {}, "`y` is the response"),
        ("y ~ a0*x;" + ";".join(f"a{i} = a{i + 1}*a{i + 1}" for i in range(60)), {}, "too long"),
        ("# nothing", {}, "It ends where"),
    ],
    ids=range(13),
)
def test_a_line_that_cannot_be_used_is_named(formula, options, message):
    with pytest.raises(nl.InputError, match=message) as caught:
        nl.fit(formula, SPECTRUM, **options)
    assert not isinstance(caught.value, FormulaError) or caught.value.position <= len(formula)


def test_a_model_may_have_several_lines():
    model = nl.Model("lifetime", "exponential_decay(x); k = 1/tau")
    assert "tau" in model.names
    assert nl.Model.from_json(model.to_json())(2.0, 3, tau=4) == approx(3 * np.exp(-0.5))


def test_a_model_of_the_users_keeps_its_name_from_a_rarer_function():
    own = nl.Model("sinc", "h*sinc(x/w) + c")
    data = {"x": X, "y": 3 * np.sinc(X / 2 / np.pi) + np.random.default_rng(0).normal(0, 0.02, 120)}
    assert nl.fit("y ~ sinc(x)", data, models=[own]).params.abs()[:2].tolist() == approx(
        [3, 2], 0.01
    )
    assert nl.fit("y ~ expit*sinc(x/sinc)", data).params.abs().tolist() == approx([3, 2], 0.01)


RARER = {
    "sinc": lambda u: np.sinc(u / np.pi),
    "erfc": special.erfc,
    "erfcx": special.erfcx,
    "gammaln": special.gammaln,
    "lambertw": lambda u: special.lambertw(u).real,
    "besselj0": special.j0,
    "besselj1": special.j1,
    "expit": special.expit,
    "arcsin": np.arcsin,
    "arccos": np.arccos,
    "0.4 < ": lambda u: u > 0.4,
}


def rarer_fit(name):
    x, rate = X + 0.5, 0.045 if name.startswith("arc") else 0.3
    y = 4 * RARER[name](rate * x) + np.random.default_rng(1).normal(0, 0.01, 120)
    term = f"{name}(k*x)" if name.isidentifier() else "((0.4 < 0.3*x) - (x > 99))*k/0.3"
    formula = f"y ~ {'a' if name.isidentifier() else 4}*{term}"
    return nl.fit(formula, {"x": x, "y": y}), rate


@pytest.mark.parametrize("name", RARER)
def test_a_rarer_function_is_fitted_with_no_start_and_exported(name):
    fit, rate = rarer_fit(name)
    assert abs(fit.params["k"]) == approx(rate, rel=0.01)
    assert_agrees(run(fit.to_code("scipy")).estimates, fit)


@needs_r
def test_r_has_the_lines_and_the_functions_but_one(tmp_path):
    fits = {name: rarer_fit(name)[0] for name in RARER}
    with pytest.raises(nl.InputError, match="`lambertw`"):
        fits.pop("lambertw").to_code("r")
    fits["doublet"] = nl.fit(DOUBLET, SPECTRUM)
    for name, table in run_r({n: fit.to_code("r") for n, fit in fits.items()}, tmp_path).items():
        assert_agrees(table, fits[name], 1e-4, 1e-4)


def test_the_cells_of_several_lines_reproduce_the_fit(tmp_path):
    fit = nl.fit(DOUBLET, SPECTRUM)
    own, scipy = (fit.to_code(target) for target in ("nlwidgets", "scipy"))
    assert_same(run_fits(own).fit, fit)
    assert_agrees(run(scipy).estimates, fit)
    assert_tidy([own, scipy], tmp_path)


def test_comparison_as_a_factor():
    def curve(x, base, lag, gain, k):
        return base + (x > lag) * gain * (1 - np.exp(-k * (x - lag)))

    x = np.linspace(0, 24, 49)
    y, best, _ = simulated(curve, x, [0.4, 6.25, 3, 0.3], 0.04)
    fit = nl.fit("y ~ base + (x > lag)*gain*(1 - exp(-k*(x - lag)))", {"x": x, "y": y})
    assert fit.params.tolist() == approx(best, rel=1e-5)


def test_spreadsheet_times_past_24_hours_are_one_duration():
    cells = [dt.time(6), dt.time(18), dt.datetime(1900, 1, 1, 12), dt.datetime(1900, 3, 1)]
    cells.append(pd.Timestamp(1900, 1, 3))
    days = np.array([0.25, 0.75, 1.5, 61, 3])
    fit = nl.fit("y ~ a + b*x", {"x": cells, "y": 1 + 2 * days + [0, 1e-9, 0, 0, 0]})
    assert fit.params.tolist() == approx([1, 2])
