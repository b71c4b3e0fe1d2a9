"""Functions as people write them for `curve_fit`, fitted with no start. All data are simulated."""

import functools
import math
import pickle
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy import linspace
from scipy import integrate, optimize, special, stats

import nlwidgets as nl
from tests.engine.test_interfaces import TYPED, assert_same, growth

TIMES = np.arange(120) * 0.1
RESPONSE = stats.norm.pdf(TIMES, 2, 0.3) / 10


def voigt(x, area, centre, sigma, gamma, floor):
    return area * special.voigt_profile(x - centre, sigma, gamma) + floor


def convolved(t, amplitude, tau, dark):
    return np.convolve(RESPONSE, amplitude * np.exp(-t / tau))[: len(t)] + dark


def diode(volts, i0=1e-9, rs=10.0, n=1.5):
    nvt = n * 0.02585
    return nvt / rs * special.lambertw(i0 * rs / nvt * np.exp((volts + i0 * rs) / nvt)).real - i0


def debye(temperatures, atoms, theta):
    def integrand(u):
        return u**4 * np.exp(-u) / np.expm1(-u) ** 2

    areas = [integrate.quad(integrand, 0, theta / t)[0] for t in temperatures]
    return 9 * 8.314 * atoms * (temperatures / theta) ** 3 * np.array(areas)


def depleted(t, vmax, km):
    return integrate.odeint(lambda s, _: -vmax * s / (km + s), 100, t).ravel()


def newton(x, a, k):
    """For one number, and it never returns for some values."""
    y = 1.0
    while abs(miss := y + k * math.exp(y) - a * x) > 1e-11:
        y -= miss / (1 + k * math.exp(y))
    return y


def overwriting(x, a, k):
    x -= x.min()
    return a * np.exp(-k * x)


def sigmoid(day, top, rate, middle):
    return top * stats.logistic.cdf(rate * (day - middle))


def elapsed(t, top, k):
    """Its clock begins at the first row that it is given."""
    return top * -np.expm1(-k * (t - t[0]))


class Erlang:
    def __call__(self, x, a, k):
        return a * special.gammainc(2, k * x)

    def method(self, x, a, k):
        return a * special.gammainc(3, k * x)


def staged(x, a, stages, k):
    return a * special.gammainc(stages, k * x)


def ringing(t, a, frequency, phase, tau):
    return (a * np.exp(1j * (2 * np.pi * frequency * t + phase) - t / tau)).real


def simulate(curve, x, truth, noise=0.02):
    y = np.asarray(curve(x.copy(), *truth))
    return pd.DataFrame({"x": x, "y": np.random.default_rng(1).normal(y, noise * np.ptp(y))})


def fitted(function, data, **options):
    return nl.fit(function, data, **{"x": "x", "y": "y", **options})


def exact_errors(curve, fit, x):
    """From long steps, by Richardson's extrapolation, which noise in the curve cannot reach."""
    best = fit.params.to_numpy()

    def slope(step):
        above, below = (np.asarray(curve(x.copy(), *(best + s))) for s in (step, -step))
        return (above - below) / (2 * step.sum())

    steps = np.diag(np.minimum(0.3 * fit.se, 0.01 * np.abs(best)))
    jacobian = np.array([(4 * slope(step / 2) - slope(step)) / 3 for step in steps]).T
    sizes = np.linalg.norm(jacobian, axis=0)
    return fit.sigma * np.linalg.norm(np.linalg.pinv(jacobian / sizes), axis=1) / sizes


CASES = {
    "special": (voigt, linspace(6550, 6580, 90), [30, 6562.8, 0.9, 0.6, 5]),
    "stats": (
        lambda x, shape, median: stats.lognorm.cdf(x, shape, scale=median),
        np.geomspace(3e5, 3e7, 24),
        [0.7, 2.8e6],
    ),
    "convolution": (convolved, TIMES, [900, 2.6, 15]),
    "defaults": (diode, linspace(0.3, 1.1, 65), [6e-9, 22, 1.85]),
    "quad": (debye, linspace(15, 300, 15), [2, 345]),
    "odeint": (depleted, linspace(0, 300, 25), [0.5, 20]),
    "raising": (
        lambda x, a, b: [a * math.log(1 + b * t) for t in x],
        linspace(5, 600, 25),
        [7, 0.04],
    ),
    "interp": (
        lambda x, k, a, b: np.interp(x, [0, k, 10], [a, b, 0]),
        linspace(0, 10, 40),
        [3.3, 1, 5],
    ),
    "complex": (ringing, linspace(0, 1e-3, 120), [2, 7300, 1, 4e-4]),
    "overwriting": (overwriting, linspace(1, 10, 30), [3, 0.5]),
    "timestamps": (
        lambda x, at, s: stats.norm.cdf(x, at, s),
        1.7e9 + linspace(0, 600, 50),
        [1.7e9 + 250, 30],
    ),
    "object": (Erlang(), linspace(0, 10, 30), [3, 0.6]),
    "method": (Erlang().method, linspace(0, 10, 30), [3, 0.6]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_function_needs_no_start_and_has_errors_good_to_four_digits(case):
    function, x, truth = CASES[case]
    data = simulate(function, x, truth, 0.002 if case == "defaults" else 0.02)
    fit = fitted(function, data)
    best = optimize.least_squares(
        lambda p: function(x.copy(), *p) - data.y, truth, x_scale=np.abs(truth), ftol=1e-13
    )
    assert fit.curve.externals
    assert fit.flags == ()
    assert fit.rss <= 2 * best.cost * (1 + 1e-6)
    assert fit.se.to_numpy() == pytest.approx(exact_errors(function, fit, x), rel=1e-4)
    from_start = fitted(function, data, start=truth, search=False)
    assert from_start.se.to_numpy() == pytest.approx(fit.se.to_numpy(), rel=2e-4)


@pytest.mark.parametrize("noise", [1e-10, 1e-8])
@pytest.mark.parametrize(
    "options", [{}, {"start": [2, 1], "search": False}], ids=["search", "start"]
)
def test_errors_survive_a_curve_that_is_computed_to_a_tolerance(noise, options):
    def noisy(x, a, k):
        return a * np.exp(-k * x) * (1 + noise * stats.uniform.cdf((1e13 * a * k * (1 + x)) % 1))

    data = simulate(noisy, linspace(0, 8, 40), [3, 0.5])
    fit, typed = fitted(noisy, data, **options), nl.fit("y ~ a*exp(-k*x)", data)
    assert fit.flags == ()
    assert fit.se.to_dict() == pytest.approx(typed.se.to_dict(), rel=1e-4)


def test_a_function_of_one_number_that_may_never_return():
    data = simulate(np.vectorize(newton), linspace(0, 10, 12), [3, 1.5])
    best = optimize.curve_fit(np.vectorize(newton), data.x, data.y, [3, 1.5])[0]
    assert fitted(newton, data).params.to_numpy() == pytest.approx(best, rel=1e-4)


def test_a_jump_has_no_slope_and_is_still_placed():
    def step(x, at, before, after):
        return [before if t < at else after for t in x]

    with pytest.warns(nl.FitWarning, match="`at`"):
        fit = fitted(step, simulate(step, np.arange(200.0), [77.5, 1, 3]))
    assert 77 < fit.params["at"] <= 78


def test_arguments_are_told_apart():
    data = simulate(staged, linspace(0, 10, 30), [3, 2, 0.9])
    held = fitted(staged, data, fixed={"stages": 2})
    assert fitted(functools.partial(staged, stages=2), data).params.to_dict() == pytest.approx(
        held.params.to_dict()
    )

    def series(x, a, k, terms=2, kind="lower", unused=1.0):
        return a * (1 - sum(stats.poisson.pmf(n, k * x) for n in range(terms)))

    assert fitted(series, data).params.to_dict() == pytest.approx(held.params.to_dict())

    def counted(x, a, k, terms):
        return series(x, a, k, terms)

    assert fitted(counted, data, fixed={"terms": 2}).rss == pytest.approx(held.rss)


def test_star_parameters_take_their_count_and_their_order_from_the_start():
    def peaks(x, *p):
        return sum(p[at] * stats.norm.pdf(x, p[at + 1], p[at + 2]) for at in range(0, len(p), 3))

    data = simulate(peaks, linspace(0, 100, 80), [5, 25, 3, 8, 50, 4])
    fit = fitted(peaks, data, start=[6, 53, 5, 6, 23, 5], bounds=(0, np.inf))
    assert fit.params[["p1", "p4"]].tolist() == pytest.approx([50, 25], abs=0.3)
    named = fitted(peaks, data, start={"area": 8, "at": 50, "s": 4})
    assert list(named.params.index) == ["area", "at", "s"]


def test_defaults_are_starts_only_without_the_search():
    def wave(x, a=1.0, w=1.0):
        return a * np.sin(w * x)

    data = simulate(wave, linspace(0, 20, 80), [2, 3.1])
    fit = fitted(wave, data)
    assert (fit.params["w"], fit.flags) == (pytest.approx(3.1, abs=0.01), ())
    with warnings.catch_warnings(action="ignore"):
        assert fitted(wave, data, search=False).params["w"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    "function",
    [
        lambda u, v, a, b: a * u * np.exp(-b * v),
        lambda p, q, a, b: a * p * stats.expon.sf(b * q),
        lambda a, v, b, u: a * u * stats.expon.sf(b * v),
        lambda X, a, b: a * X[0] * np.exp(-b * X[1]),
        lambda X, a, b: a * X[0, :] * np.exp(-b * X[1, :]),
        lambda X, a, b: a * X[:, 0] * np.exp(-b * X[:, 1]),
        lambda X, a, b: a * X.u * np.exp(-b * X["v"]),
        lambda X, a, b: a * float(X[0]) * math.exp(-b * X[1]),
    ],
    ids=range(8),
)
def test_several_predictors(function):
    rng = np.random.default_rng(0)
    u, v = rng.uniform(1, 10, 40), rng.uniform(0, 3, 40)
    data = pd.DataFrame({"u": u, "v": v, "z": rng.normal(2 * u * np.exp(-0.7 * v), 0.1)})
    fit, typed = nl.fit(function, data, x=["u", "v"], y="z"), nl.fit("z ~ a*`u`*exp(-b*`v`)", data)
    new = {"u": [2.0, 3.0], "v": [0.5, 4.0]}
    pd.testing.assert_frame_equal(fit.predict(new), typed.predict(new), rtol=1e-5)


def test_a_column_is_not_estimated_in_silence():
    data = growth()
    with pytest.raises(nl.InputError, match=r"x=\['day', 'kind'\]"):
        nl.fit(lambda day, kind, a: a * day + kind, data, x="day", y="y")
    with pytest.warns(nl.FitWarning, match="`kind` is fitted as a parameter"):
        nl.fit(lambda day, a, kind: a * day + kind, data, x="day", y="y")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": {"top": "kind"}},
        {"fixed": {"middle": 55}},
        {"bounds": {"rate": (0.1, None)}},
        {"variance": nl.Power()},
        {"correlation": nl.AR1(within="plot")},
        {"loss": "huber"},
        {"random": nl.Random(["top"], by="plot")},
        {"family": "poisson"},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_batched", [True, False], ids=["batched", "singly"])
@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
def test_a_function_meets_every_option(options, is_batched):
    def singly(day, top, rate, middle):
        return float(top) / (1 + np.exp(-rate * (day - middle)))

    data = growth().assign(y=lambda d: d["count"] if "family" in options else d.y)
    fit = nl.fit(sigmoid if is_batched else singly, data, x="day", y="y", **options)
    assert_same(fit, nl.fit(TYPED, data, **options))


def test_all_that_follows_a_fit_agrees_with_the_formula():
    fit, typed = nl.fit(sigmoid, growth(), x="day", y="y"), nl.fit(TYPED, growth())
    fit = pickle.loads(pickle.dumps(fit))
    for ask in (lambda f: f.inverse(10), lambda f: f.derive("top*rate"), lambda f: f.augment()):
        pd.testing.assert_frame_equal(ask(fit), ask(typed), rtol=1e-4, atol=1e-5)
    assert fit.features().estimate.tolist() == pytest.approx(typed.features().estimate, rel=1e-4)
    tests = [nl.compare(f, f.update(by={"top": "kind"})).p_f.dropna() for f in (fit, typed)]
    assert tests[0].tolist() == pytest.approx(tests[1].tolist(), rel=1e-4)
    assert "sigmoid(day, top, rate, middle)" in fit.methods()


def test_a_function_may_be_a_term_and_have_ties():
    def line(x, area, centre, width):
        return area * stats.norm.pdf(x, centre, width)

    def both(x, a1, c1, a2, c2, width):
        return line(x, a1, c1, width) + line(x, a2, c2, width) + 0.1 + 0.002 * x

    data = simulate(both, linspace(0, 100, 120), [5, 30, 8, 55, 3])
    fit = nl.fit("y ~ line(x) + line(x) + linear(x); width_2 = width_1", data, models=[line])
    typed = nl.fit("y ~ gaussian(x) + gaussian(x) + linear(x); s_2 = s_1", data)
    assert fit.rss == pytest.approx(typed.rss)
    assert fit.se["width_1"] == pytest.approx(typed.se["s_1"], rel=1e-4)


def test_a_convolution_sees_excluded_and_missing_rows_in_the_tables_order():
    data = simulate(convolved, TIMES, [900, 2.6, 15])
    data.loc[40, "y"] = np.nan
    fit, used = fitted(convolved, data, exclude=range(25)), (TIMES > 2.45) & data.y.notna()
    best = optimize.curve_fit(lambda _, *p: convolved(TIMES, *p)[used], 0, data.y[used], fit.params)
    assert fit.params.to_numpy() == pytest.approx(best[0], rel=1e-6)
    between = fit.predict([5.0, 5.05, 5.1])["fit"]
    assert between[[0, 2]].tolist() == pytest.approx(convolved(TIMES, *fit.params)[[50, 51]])
    assert between[1] == pytest.approx(between.mean(), rel=1e-3)

    falling = simulate(elapsed, linspace(10, 0, 30), [-2, 0.2])
    assert fitted(elapsed, falling).params.tolist() == pytest.approx([-2, 0.2], rel=0.1)


@pytest.mark.parametrize(
    "options", [{"by": {"top": "run"}}, {"random": nl.Random(["top"], by="run")}], ids=str
)
def test_each_group_is_a_series_of_its_own(options):
    rng, run = np.random.default_rng(0), np.tile(np.arange(4), 15)
    x = run + np.repeat(np.arange(15.0), 4)
    y = rng.normal((5 + run) * -np.expm1(-0.3 * (x - run)), 0.1)
    data = pd.DataFrame({"x": x, "y": y, "run": run, "first": run * 1.0})
    fit = fitted(elapsed, data, exclude=[0, 1], **options)
    typed = nl.fit("y ~ top*(1 - exp(-k*(x - first)))", data, exclude=[0, 1], **options)
    assert fit.params.to_dict() == pytest.approx(typed.params.to_dict(), rel=1e-5)
    pd.testing.assert_frame_equal(fit.conf_int(), typed.conf_int(), rtol=1e-4)
    new = pd.DataFrame({"x": [4.5, 4.5, 30], "run": [0, 3, 3], "first": [0, 3, 3]})
    mine, theirs = (one.predict(new)[["fit", "se"]] for one in (fit, typed))
    pd.testing.assert_frame_equal(mine, theirs, rtol=1e-4)
    if "by" in options:
        found, wanted = fit.inverse(4), [typed.inverse(4, at={"first": n}, x="x") for n in range(4)]
        assert found.estimate.tolist() == pytest.approx(
            [wanted[n].estimate.iloc[n] for n in range(4)]
        )


def test_rows_with_one_x_may_differ():
    def both(x, a, b, k):
        return np.concatenate([a * np.exp(-k * x[:20]), b * -np.expm1(-k * x[20:])])

    data = simulate(both, np.tile(linspace(0, 10, 20), 2), [3, 5, 0.4])
    fit = fitted(both, data)
    assert fit.params.tolist() == pytest.approx([3, 5, 0.4], rel=0.05)
    assert fit.predict(data)["fit"].tolist() == pytest.approx(both(data.x.to_numpy(), *fit.params))
    assert fit.predict([1.0])["fit"].isna().all()


def test_an_excluded_row_may_be_one_that_the_function_refuses():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0.1, 1.3, 2.3, 2.7, 3.3, 3.5, 3.9]})
    fit = fitted(lambda x, a: [a * math.log(t) for t in x], data, exclude=[0])
    assert fit.params["a"] == pytest.approx(nl.fit("y ~ a*log(x)", data[1:]).params["a"])


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_each_group_alone_with_an_executor(pool):
    parts = [simulate(convolved, TIMES, [900, tau, 15]).assign(tau0=tau) for tau in (1, 2, 4)]
    with pool(2) as executor:
        fits = nl.fit_each(convolved, pd.concat(parts), "tau0", x="x", y="y", executor=executor)
        if pool is ProcessPoolExecutor:
            with pytest.raises(nl.InputError, match="not a lambda"):
                nl.fit_each(CASES["stats"][0], parts[0], "tau0", x="x", y="y", executor=executor)
    assert fits.params.loc[2].tolist() == pytest.approx(fitted(convolved, parts[1]).params)


@pytest.mark.parametrize(
    ("function", "message", "cause"),
    [
        (lambda x, a: a * math.exp(x) + {}["rate"], "KeyError: 'rate'", KeyError),
        (lambda x, a: None, "returns nothing", ValueError),
        (
            lambda x, a: a * np.arange(3),
            r"30 values of x it returns an array of shape \(3,\)",
            ValueError,
        ),
        (lambda x, a: a / (1 + 1j * (1 + x)), "complex numbers", ValueError),
        (lambda x, a: np.full(len(x), np.nan), "no finite value", type(None)),
        (
            lambda x, a: a * np.random.default_rng().random(len(x)),
            "other values than it did",
            type(None),
        ),
    ],
    ids=range(6),
)
def test_a_function_that_gives_no_curve_says_why(function, message, cause):
    with pytest.raises(nl.InputError, match=message) as refusal:
        fitted(function, simulate(elapsed, linspace(0, 9, 30), [2, 0.3]))
    assert isinstance(refusal.value.__cause__, cause)


def test_a_fit_notices_that_its_functions_variables_have_changed():
    def scaled(x, a, k):
        return factor * elapsed(x, a, k)

    data, fits = simulate(elapsed, linspace(0, 9, 30), [2, 0.3]), []
    for factor in (1, 2):  # noqa: B007
        fits.append(fitted(scaled, data))
    assert fits[1].conf_int().lower["a"] < 1
    with pytest.raises(nl.InputError, match="may have changed"):
        fits[0].conf_int()


def test_a_trace_that_numbers_contradict_is_not_used():
    def moody(x, a, k):
        return a * np.exp(-k * x) if isinstance(x, np.ndarray) else a + k * x

    fit = fitted(moody, simulate(moody, linspace(0, 9, 30), [2, 0.3]))
    assert fit.params.tolist() == pytest.approx([2, 0.3], rel=0.05)


def test_its_warnings_are_dropped_and_nothing_else_is_touched():
    def grumbling(x, a, k):
        warnings.warn("no convergence", stacklevel=1)
        return elapsed(x, a, k)

    data, before = simulate(elapsed, linspace(0, 9, 30), [2, 0.3]), sys.stdout
    with warnings.catch_warnings(action="error"):
        filters = list(warnings.filters)
        assert fitted(grumbling, data).rss == pytest.approx(fitted(elapsed, data).rss)
        assert (warnings.filters, sys.stdout) == (filters, before)


@pytest.mark.parametrize("pole", [None, 10.4])
@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
def test_a_pole_among_the_data_is_treated_as_a_formulas_is(pole):
    x = np.arange(1.0, 21)
    y = np.random.default_rng(0).normal(5 + (3 / (x - pole) if pole else 2 / (x + 2)), 0.1)
    y[[11, 12]] += [0, 0] if pole else [-0.7, 0.7]
    fit = fitted(lambda x, a, at, c: a / (x - float(at)) + c, {"x": x, "y": y})
    typed = nl.fit("y ~ a/(x - at) + c", {"x": x, "y": y})
    assert fit.params["at"] == pytest.approx(typed.params["at"], rel=1e-4)
    assert bool(fit.flags) == bool(typed.flags)
    assert fit.solution.degeneracy == typed.solution.degeneracy


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, at, s, c: a * stats.norm.pdf(x, at, s) + c,
        lambda x, a, w, phase, c: [a * math.sin(w * t + phase) + c for t in x],
        lambda x, a, at, c: a / (x - float(at)) + c,
    ],
    ids=["peak", "wave", "pole"],
)
@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
def test_noise_is_not_passed_off_as_a_curve(function):
    rng, x = np.random.default_rng(0), linspace(1, 50, 25)
    fits = [fitted(function, {"x": x, "y": rng.normal(10, 1, 25)}) for _ in range(5)]
    assert sum(bool(fit.flags) for fit in fits) >= 4
