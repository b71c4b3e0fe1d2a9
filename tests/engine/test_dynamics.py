"""Rate equations. Apart from the reference cases, the data are simulated."""

import pickle
import threading
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

import nlwidgets as nl
from benchmarks.systems import SYSTEMS
from nlwidgets.dynamics import integration
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.parse import parse_curve
from nlwidgets.library.model import in_x
from nlwidgets.library.resolve import resolve
from nlwidgets.library.systems import Axis
from nlwidgets.progress import Cancelled, watched
from tests.reference import cases

quiet = pytest.mark.filterwarnings("ignore::nlwidgets.errors.FitWarning")
T = np.linspace(0, 12, 25)
#: Each pair is one curve, so everything that is said of the two fits must agree.
LOGISTIC = "N' = r*N*(1 - N/K); N(0) = N0; y ~ N", "y ~ K/(1 + (K/N0 - 1)*exp(-r*t))"
TRUTH = {"r": 0.8, "K": 200.0, "N0": 6.0}


def curve_of(lines):
    return resolve(parse_curve(lines), ["dose"], axis=Axis("t"))


def logistic(t, r, K, N0):
    return K / (1 + (K / N0 - 1) * np.exp(-r * t))


def growth(plots=1, spread=0.0, noise=4.0):
    rng, parts = np.random.default_rng(3), []
    for plot in range(plots):
        truth = TRUTH | {"K": 200 + 40 * (plot % 2) + rng.normal(0, spread)}
        y = logistic(T, **truth) + rng.normal(0, noise, len(T))
        parts.append(pd.DataFrame({"t": T, "y": y, "plot": f"p{plot}", "fed": f"f{plot % 2}"}))
    return pd.concat(parts, ignore_index=True)


def both(data, **options):
    return nl.fit(LOGISTIC[0], data, x="t", **options), nl.fit(LOGISTIC[1], data, **options)


def assert_alike(ours, theirs, rel=1e-4):
    theirs = theirs.loc[ours.index]
    np.testing.assert_allclose(ours.to_numpy(float), theirs.to_numpy(float), rtol=rel, atol=1e-6)


@pytest.mark.parametrize("case", cases("dynamics"))
def test_reference_cases_with_no_start(case):
    data = pd.DataFrame(case["data"], dtype=float).sample(frac=1, random_state=0)
    fit = nl.fit(case["formula"], data, x=case["x"], variance=nl.Constant())
    pooled = case["results"]["pooled"]
    assert (fit.n, fit.rss, fit.flags) == (pooled["n"], approx(pooled["rss"], rel=1e-6), ())
    assert fit.params.to_dict() == approx(pooled["params"], rel=1e-5)
    assert fit.se.to_dict() == approx(pooled["se"], rel=1e-5)
    if own := case["results"].get("sd_per_response"):
        fit = fit.update(variance=None)
        assert fit.loglik == approx(own["loglik"], abs=1e-5)
        assert fit.params.to_dict() == approx(own["params"], rel=1e-5)


@pytest.mark.parametrize(
    "name",
    ["sir", "prey alone", "pendulum", "virus", "infusion", "indirect response", "chain of 8"],
)
@quiet
def test_no_start_does_as_well_as_the_truth(name):
    truth, data = SYSTEMS[name].draw(np.random.default_rng(5))
    options = {"x": "t", "variance": nl.Constant()}
    near = nl.fit(SYSTEMS[name].formula, data, start=truth, search=False, **options)
    assert nl.fit(SYSTEMS[name].formula, data, **options).rss <= near.rss * (1 + 1e-6)


def integrated(lines, theta, end):
    """By SciPy's DOP853, from one jump of the rates to the next."""
    equations = curve_of(lines).system.equations

    def at(now, states, trees, span=(-np.inf, np.inf)):
        known = theta | dict(zip(equations.states, states, strict=False))
        columns = {"t": np.clip(now, min(span) + 1e-12, max(span) - 1e-12), "dose": 5.0}
        return [float(evaluate(tree, columns, known)) for tree in trees]

    (origin,) = at(0, (), [equations.origin])
    jumps = [theta["c"], theta["c"] + 0.05] if "0.05" in lines else []
    states = at(origin, (), equations.initials)
    for span in pairwise([origin, *(jump for jump in jumps if jump < end), end]):
        more = {"args": (equations.rates, span), "rtol": 1e-11, "atol": 1e-12}
        states = solve_ivp(at, span, states, "DOP853", **more).y[:, -1]
    return at(end, states, [in_x(parse_curve(lines).args[0])])[0]


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        ("u; u' = -a*u + b*v; v' = a*u - b*v - c*v + 2; u(1) = dose; v(1) = c", {}),
        ("v; u' = -a*u; v' = a*u - b*v; u(0) = c; v(0) = 0", {"b": 0.7}),
        ("u; u' = v; v' = -a*u - b*v/9; u(0) = c; v(0) = 0", {}),
        ("u*v; u' = a*u - b*u*v; v' = u*v/9 - v; u(2) = c; v(2) = 1", {}),
        ("u; u' = a*sin(b*t) - u^2/90; u(c) = dose/a", {}),
        ("v; u' = a; v' = u^b/(1 + u^b) - c*v; u(0) = 0; v(0) = 0", {"t": T}),
        ("u; u' = 9*(t > c)*(t < c + 0.05) - a*u + b; u(0) = 0", {}),
    ],
    ids=["linear", "equal rates", "complex", "backward", "forced", "power of zero", "pulse"],
)
@pytest.mark.parametrize("count", [1, 20])
def test_states_and_sensitivities_agree_with_another_integrator(lines, values, count):
    curve, t = curve_of(lines), values.get("t", np.array([3.0, -0.5, 7.0, 3.0, 0.0]))
    theta = {"a": 0.7, "b": 1.3, "c": 1.9} | {k: v for k, v in values.items() if k != "t"}

    def other(theta):
        return np.array([integrated(lines, theta, end) for end in t[:5]])

    many = {name: value * np.linspace(1, 1.2, count)[:, None] for name, value in theta.items()}
    value, slopes = curve.with_slopes({"t": t, "dose": 5.0}, many, list(theta))
    assert value[0, :5] == approx(other(theta), rel=1e-6, abs=1e-8)
    name = "c" if count == 1 else "b"
    step = (other(theta | {name: theta[name] + s}) for s in (1e-4, -1e-4))
    expected = (next(step) - next(step)) / 2e-4
    assert slopes[list(theta).index(name), 0, :5] == approx(expected, rel=1e-4, abs=1e-5)


def test_all_that_is_said_of_a_system_is_said_of_its_solution():
    ours, theirs = both(growth())
    new = pd.DataFrame({"t": [-1.0, 4.2, 20.0]})
    for ask in (
        lambda fit: fit.conf_int(),
        lambda fit: fit.derive("log(2)/r"),
        lambda fit: fit.predict(new, "prediction"),
        lambda fit: fit.inverse(100),
        lambda fit: fit.features().drop(columns="at_edge"),
    ):
        assert_alike(ask(ours), ask(theirs), 2e-4)
    assert_alike(*(fit.bootstrap(60, seed=1).conf_int() for fit in (ours, theirs)), 1e-3)
    again = pickle.loads(pickle.dumps(ours))
    assert_alike(again.predict(new, "confidence"), ours.predict(new, "confidence"))
    assert "N' = r*N*(1 - N/K)" in ours.methods()
    assert "N' = r*N*(1 - N/K)" in str(ours.summary())
    assert str(ours.diagnostics()) == str(theirs.diagnostics()).replace(theirs.name, ours.name)


def test_the_time_and_height_of_a_peak():
    y = 10 * (np.exp(-0.2 * T) - np.exp(-T)) + np.random.default_rng(0).normal(0, 0.1, len(T))
    fit = nl.fit("one_compartment_oral", {"t": T, "y": y}, x="t", y="y")
    bent = fit.update("G' = -ka*G; C' = ka*G - ke*abs(C); G(0) = c0; C(0) = 0; y ~ C")
    expected = fit.derive("log(ka/ke)/(ka - ke)").iloc[0][["estimate", "se"]].tolist()
    for one in (fit, bent):
        found = one.features().loc["x_at_maximum", ["estimate", "se"]].tolist()
        assert found == approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"by": {"K": "fed"}},
        {"by": "fed", "fixed": {"N0": 6}},
        {"variance": nl.Power()},
        {"correlation": nl.AR1(within="plot")},
        {"loss": "huber"},
        {"family": "poisson"},
        {"random": nl.Random(["K"], by="plot")},
        {"bounds": {"r": (0, 0.7)}, "exclude": [0, 7]},
    ],
    ids=lambda options: "+".join(options),
)
@quiet
def test_every_option_gives_what_it_gives_for_the_solution(options):
    data = growth(4, spread=15)
    ours, theirs = both(data.assign(y=data.y.abs().round()), **options)
    assert_alike(ours.params, theirs.params)
    assert_alike(ours.se.dropna(), theirs.se, 1e-3)
    assert [flag.code for flag in ours.flags] == [flag.code for flag in theirs.flags]


@pytest.mark.parametrize("formula", ["u' = -k*u; y ~ u", "y ~ u\nu' = -k*u  # decay\n"])
def test_groups_that_begin_at_different_times_share_the_time_of_their_initial_values(formula):
    t = np.r_[1.0:9, 3:11]
    y = np.random.default_rng(0).normal(100 * np.exp(-0.3 * t), 0.3)
    data = pd.DataFrame({"t": t, "y": y, "plot": np.repeat(["early", "late"], 8)})
    each = nl.fit_each(formula, data, "plot", x="t")
    solved = nl.fit("y ~ u_0*exp(-k*(t - 1))", data[8:])
    assert_alike(each.params.loc["late"], solved.params)
    assert_alike(each["late"].params, solved.params)


def test_the_summary_says_where_initial_values_hold():
    fit = nl.fit("N' = r*N*(1 - N/K); y ~ N", growth().query("t >= 2"), x="t")
    assert "N(2) = N_0" in str(fit.summary())


@quiet
@pytest.mark.parametrize(
    ("heat", "by", "is_doubted"),
    [
        (np.tile(np.linspace(1, 2, 6), 2), None, True),
        (np.linspace(1, 2, 12), None, True),
        (np.tile([1, 1, 2, 2, 1, 1], 2), {"k": "run"}, True),
        (np.repeat([1, 2], 6), None, False),
        (np.repeat([1, 2], 6), {"k": "run"}, False),
        (np.ones(12), None, False),
    ],
    ids=["logged", "logged in each run", "steps", "two runs", "two groups", "constant"],
)
def test_a_column_in_a_rate_that_changes_with_time_is_doubted(heat, by, is_doubted):
    t = np.tile(np.arange(1.0, 7), 2)
    y = np.random.default_rng(0).normal(10 * np.exp(-0.2 * heat * t), 0.1)
    data = {"t": t, "y": y, "heat": heat, "run": np.repeat(["a", "b"], 6)}
    fit = nl.fit("u' = -k*heat*u; u(0) = 10; y ~ u", data, x="t", by=by)
    assert ("`heat` changes along `t`" in str(fit.summary())) == is_doubted


def test_groups_apart_and_a_nested_system():
    data = growth(2)
    each = nl.fit_each(LOGISTIC[0], data, x="t", each="plot")
    assert_alike(
        each.params, nl.fit_each(LOGISTIC[1], data, each="plot").params[each.params.columns]
    )
    small = nl.fit(LOGISTIC[0], growth(), x="t")
    large = small.update("N' = r*N*(1 - (N/K)^v); N(0) = N0; y ~ N")
    expected = (small.rss - large.rss) / (large.rss / 21)
    assert nl.compare([small, large])["f"].dropna().tolist() == approx([expected])


@quiet
def test_what_the_data_cannot_determine_is_flagged():
    y = 10 * np.exp(-0.3 * T) + np.random.default_rng(2).normal(0, 0.1, len(T))
    data = {"t": T, "y": y}
    (flag,) = nl.fit("A' = -(k1 + k2)*A; y ~ A", data).flags
    assert (flag.code, flag.params) == ("not_identifiable", ("k1", "k2"))
    (flag,) = nl.fit("saturable_elimination", data, x="t", y="y").flags
    assert (flag.code, set(flag.params)) == ("unbounded", {"Vmax", "Km"})


def test_exact_data_are_fitted_exactly_and_not_flagged():
    fit = nl.fit(LOGISTIC[0], {"t": T, "y": logistic(T, **TRUTH)})
    assert (fit.params.to_dict(), fit.flags) == (approx(TRUTH, rel=1e-6), ())
    assert fit.conf_int().to_numpy() == approx(np.repeat([*TRUTH.values()], 2).reshape(3, 2), 1e-5)


@pytest.mark.parametrize(
    ("unit", "scale", "shift"), [(1e5, 1e-12, 0), (1e-4, 1e9, 0), (1, 1, 1.7e9)]
)
def test_units_and_origins_change_nothing(unit, scale, shift):
    data = growth()
    plain = nl.fit("N' = r*N*(1 - N/K); y ~ N", data, x="t")
    fit = plain.update(data=data.assign(t=data.t * unit + shift, y=data.y * scale))
    assert list(fit.params.index) == ["r", "K", "N_0"]
    assert_alike(fit.params * [unit, 1 / scale, 1 / scale], plain.params)
    assert_alike(fit.se * [unit, 1 / scale, 1 / scale], plain.se)


def test_dates_and_states_named_x_and_y():
    data = growth().assign(t=pd.Timestamp("2024-05-01") + pd.to_timedelta(T, "D"))
    fit = nl.fit("x' = r*x*(1 - x/K); y' = x; x(0) = N0; y(0) = 0; y ~ x", data, x="t")
    assert_alike(fit.params, both(growth())[1].params)


def test_a_series_that_blows_up_or_stalls_is_lost_alone_and_in_silence(capfd):
    rates = np.append(np.linspace(-1, -0.1, 30), [0.4, np.nan])[:, None]
    found = curve_of("u; u' = k*u^2; u(0) = 1").evaluate({"t": np.array([1, 2, 5.0])}, {"k": rates})
    assert found[:30] == approx(1 / (1 - rates[:30] * [1, 2, 5]))
    assert found[30] == approx([1 / 0.6, 5, np.nan], nan_ok=True)
    frantic = curve_of("u; u' = v; v' = -k*sin(u); u(0) = 1; v(0) = 0")
    found = frantic.evaluate({"t": np.array([5.0])}, {"k": np.append(-rates[:30], 1e12)[:, None]})
    assert np.isfinite(found[:, 0]).tolist() == [True] * 30 + [False]
    assert capfd.readouterr() == ("", "")


def test_an_integration_can_be_cancelled(monkeypatch):
    looks, cancel = [], threading.Event()
    look = integration._Run._look

    def looking(run, y, t):
        looks.append(t)
        cancel.set()
        look(run, y, t)

    monkeypatch.setattr(integration._Run, "_look", looking)
    curve = curve_of("u; u' = v; v' = -k*sin(u); u(0) = 1; v(0) = 0")
    with watched(lambda *_: None, cancel), pytest.raises(Cancelled):
        curve.evaluate({"t": np.array([100.0])}, {"k": 9.0})
    assert len(looks) == 1
    assert np.isfinite(curve.evaluate({"t": np.array([100.0])}, {"k": 9.0}))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dN/dt = r*N; y ~ N", "as in `N' = ...`"),
        ("N'' = -r*N; y ~ N", "two states"),
        ("N' = r*N", "such as `y ~ N`"),
        ("N' = r*N; N' = 1; y ~ N", "The rate of `N` is given twice"),
        ("N' = r*N; M(0) = 1; y ~ N", "`M` has an initial value, but is not a state"),
        ("N' = r*N; N = 2; y ~ N", "`N` is a state"),
        ("N' = M; M' = r; N(0) = 1; M(1) = 1; y ~ N", "at one x"),
        ("N' = r*N(t - 1); y ~ N", "no delays"),
        ("N' = M; M' = r; N(0) = M; y ~ N", "write `M\\(0\\)`"),
        ("N' = r; N(t) = 1; y ~ N", "one value of `t`"),
        ("N' = r*N; y ~ a*t", "No response depends on a state"),
        ("N' = r*N; y ~ N; 0 < rr", "`rr` has a limit"),
        ("N' = r*N; y ~ N; 0 < N", "`N` has a limit, but is not a parameter"),
        ("N' = log(-r^2 - 1)*N; y ~ N", "rate equations"),
        ("y ~ sir(t) + sir(t)", "one system"),
        (";".join(f"s{i}' = r" for i in range(51)) + "; y ~ s0", "at most 50 states"),
    ],
    ids=range(16),
)
def test_a_system_that_cannot_be_used_is_refused_with_its_cause(formula, message):
    with pytest.raises(nl.InputError, match=message):
        nl.fit(formula, growth(), x="t")


def test_the_column_of_time_is_asked_for_where_it_is_not_evident():
    with pytest.raises(nl.InputError, match="Say which column"):
        nl.fit(LOGISTIC[0], growth().assign(other=1.0))
    with pytest.raises(nl.InputError, match="`N` is a state"):
        nl.fit(LOGISTIC[0], growth(), start={"N": 1})


@pytest.mark.parametrize("name", nl.systems)
@quiet
def test_a_named_system_has_meanings_and_limits_and_needs_no_start(name):
    system = nl.systems[name]
    curve, t = curve_of(system.text()), np.linspace(0, system.x_end, 30)
    assert set(curve.parameters) == set(curve.meanings) == set(system.example)
    exact = curve.evaluate({"t": t}, system.example)
    noise = np.random.default_rng(0).normal(0, 0.01 * np.ptp(exact), 30)
    fit = nl.fit(f"y ~ {name}(t)", {"t": t, "y": exact + noise})
    assert (fit.name, fit.solution.problem.mean.limits.lower.min()) == (system.title, 0)
    assert fit.rss < noise @ noise


def test_a_line_of_ones_own_replaces_that_of_a_named_system():
    fit = nl.fit("in_bed ~ sir(day); N = 763; S(0) = 762; I(0) = 1", nl.datasets.load("influenza"))
    assert fit.params.to_dict() == approx({"beta": 1.66922614, "gamma": 0.443450194}, rel=1e-6)
    assert fit.update().formula == fit.formula


def test_replicates_that_share_a_switch_agree_with_the_closed_form():
    t = np.linspace(0.25, 14, 28)
    closed = "y ~ 50/k*(1 - exp(-k*min(t, 3)))*exp(-k*max(t - 3, 0))/V"
    y = 14 * (1 - np.exp(-0.3 * np.minimum(t, 3))) * np.exp(-0.3 * np.maximum(t - 3, 0))
    data = {"t": t, "y": np.random.default_rng(0).normal(y, 0.1)}
    fits = nl.fit("A' = 50*(t < 3) - k*A; A(0) = 0; y ~ A/V", data, x="t"), nl.fit(closed, data)
    found, expected = (fit.bootstrap(200, seed=0).conf_int() for fit in fits)
    np.testing.assert_allclose(found.loc[expected.index], expected, rtol=1e-5)


@pytest.mark.parametrize("rate", [0.3, 4e3], ids=["slow", "stiff"])
@pytest.mark.parametrize("way", [1, -1], ids=["forward", "backward"])
def test_series_that_switch_at_their_own_times_go_in_one_stack(rate, way, monkeypatch):
    """Switches before the origin, on a time, past the end, in one gap, and in either order."""
    rng, stacks, solve = np.random.default_rng(0), [], integration._Run.solve
    on = np.append(rng.uniform(-1, 9, 37), [T[4], T[4], 2.1])[:, None]
    off = np.append(rng.uniform(2, 14, 37), [T[4], T[9], 2.2])[:, None]

    def counted(run, *given):
        stacks.append(run.count)
        return solve(run, *given)

    monkeypatch.setattr(integration._Run, "solve", counted)
    pulse = "(t > on)*(t < off)" if way > 0 else "(t < on)*(t > off)"
    curve = curve_of(f"A; A' = {way}*(50*{pulse} + 9*({way}*t < 5.2) - k*A); A(0) = 0")
    found = curve.evaluate({"t": way * T}, {"on": way * on, "off": way * off, "k": rate})

    def infused(first, last):
        left = [np.exp(-rate * np.maximum(T - at, 0)) for at in (np.maximum(first, last), first)]
        return (left[0] - left[1]) / rate

    expected = 50 * infused(np.maximum(on, 0), off) + 9 * infused(0, 5.2)
    assert stacks == [40]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7 * expected.max())
