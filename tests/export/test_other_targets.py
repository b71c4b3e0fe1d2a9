"""The SciPy and R cells, run for real."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.data.messy import ALL
from tests.export.runners import (
    AWKWARD,
    assert_agrees,
    assert_tidy,
    awkward_fit,
    fitted_on,
    needs_r,
    notebook,
    run,
    run_r,
)
from tests.library.scenes import CURVES
from tests.reference import all_cases, fit_of

pytestmark = pytest.mark.xdist_group("export")

RATES, SOYBEAN, TREES = map(nl.datasets.load, ["puromycin", "soybean", "trees"])
MENTEN, LOGISTIC = "rate ~ Vm*conc/(K + conc)", "weight ~ logistic(Time)"
rates, soybean = partial(nl.fit, MENTEN, RATES), partial(nl.fit, LOGISTIC, SOYBEAN)


def library_fit(name):
    model = nl.models[name]
    x = (np.geomspace if model.x_scale == "log" else np.linspace)(*model.x_range, 40)
    y = model(x, **model.example_values)
    y = y + np.random.default_rng(1).normal(0, 0.002 * np.ptp(y), x.size)
    values = model.example_values
    start, fixed = ({n: values[n] for n in names} for names in (model.parameters, model.constants))
    return nl.fit(f"y ~ {name}(x)", {"x": x, "y": y}, start=start, fixed=fixed, search=False)


def simulated(formula, x, y, **options):
    noise = np.random.default_rng(0).normal(0, 0.02 * np.ptp(y), len(x))
    return nl.fit(formula, {"x": x, "y": y + noise}, **options)


X = np.linspace(0, 10, 30)
DAYS = np.flatnonzero(np.arange(60) % 7 < 5) * 2.0
LEAST_SQUARES = {
    "weights": partial(rates, weights="1/conc"),
    "sd": partial(rates, sd="sqrt(rate)"),
    "known sd": partial(rates, sd="sqrt(rate)", known_sd=True),
    "one sd": partial(rates, sd=8, known_sd=True),
    "excluded": partial(rates, exclude=[0, 5], fixed={"K": 0.06}),
    "slack bounds": partial(rates, bounds={"K": (0, 1)}, by="state"),
    "binding bound": partial(rates, bounds={"Vm": (None, 200)}, by="state"),
    "fixed in a group": partial(rates, fixed={"Vm[treated]": 210}, by="state"),
    "crossed": partial(soybean, by={"ymax": "Variety*Year", "k": "Year"}),
    "additive": partial(soybean, by={"ymax": "Variety + Year"}, fixed={"ymax[+Year=1989]": -6}),
    "numbers as groups": partial(
        nl.fit, "rate ~ m + b*conc*rate0", RATES.assign(rate0=range(23)), by={"m": "conc"}
    ),
    "no predictor": partial(nl.fit, "rate ~ level", RATES),
    "means": partial(nl.fit, "log(rate) ~ level", RATES, by="state"),
    "two predictors": partial(nl.fit, "Volume ~ a*Girth**b*Height**c", TREES),
    "reserved names": partial(
        simulated, "y ~ lambda + function*exp(-np*x) + _rows*x**-0.5", X + 1, np.exp(-X)
    ),
    "greek names": partial(simulated, "y ~ α*exp(-β*x)", X, np.exp(-X)),
    "test without x": partial(simulated, "y ~ where(a > 0, a*x, 0) + b", X, X),
    "special functions": partial(
        simulated, "y ~ a*erf(x/s) + b*normcdf(x - pi) + c*arctan(x)", X, np.tanh(X / 3)
    ),
    "dose of zero": partial(simulated, "y ~ log_logistic4(x)", X, 1 / (1 + (X / 3) ** 2)),
    "calendar years": partial(simulated, "y ~ logistic(x)", X + 2000, 1 / (1 + np.exp(5 - X))),
    "tiny units": partial(simulated, "y ~ michaelis_menten(x)", X * 1e-9, 1e-7 * X / (2 + X)),
    **{f"name {at}": lambda text=text: awkward_fit(text)[0] for at, text in enumerate(AWKWARD)},
    **{name: partial(library_fit, name) for name in CURVES if CURVES[name].parameters},
}
GENERALISED = {
    "groups and a power variance": partial(soybean, by="Variety*Year", variance=nl.Power()),
    "additive, by strata": partial(
        soybean, by={"ymax": "Variety + Year"}, variance=nl.Power(by="Variety*Year")
    ),
    "weights and variance": partial(rates, weights="1/conc", variance=nl.PerGroup("state")),
    "gaps in AR(1)": partial(soybean, correlation=nl.AR1("Plot"), exclude=[2, 3, 14], sd="Time"),
    "fixed power": partial(rates, variance=nl.Power(power=1), sd=2.5),
    "fixed power and AR(1)": partial(
        soybean, variance=nl.Power(power=1), correlation=nl.AR1("Plot")
    ),
    "fixed power and random effects": partial(
        soybean, variance=nl.Power("Time", power=2), random=nl.Random(["ymax"], "Plot")
    ),
    "weights and random effects": partial(
        soybean, weights="1/Time**4", random=nl.Random(["ymax"], "Plot")
    ),
    "whole times": partial(soybean, correlation=nl.AR1("Plot", "Time")),
    "missing days": partial(
        simulated, "y ~ a*exp(-k*x)", DAYS, np.exp(-DAYS / 40), correlation=nl.AR1()
    ),
    "one series": partial(simulated, "y ~ a*exp(-k*x)", X, np.exp(-X / 3), correlation=nl.AR1()),
    "awkward strata": lambda: awkward_fit(AWKWARD[0], variance=nl.Power(by=f"{AWKWARD[0]} g"))[0],
}
REFERENCE = {
    name: partial(fit_of, case)
    for topic in ("gnls", "mixed")
    for name, case in all_cases(topic).items()
    if case["data"]["file"].startswith("open/")
}
EVERY = LEAST_SQUARES | GENERALISED | REFERENCE
IN_R = [name for name in EVERY if name != "voigt"]


@cache
def fit_named(name):
    return EVERY[name]()


@pytest.mark.parametrize("name", LEAST_SQUARES)
def test_scipy_agrees(name):
    fit = fit_named(name)
    code = fit.to_code("scipy")
    assert "import nlwidgets" not in code
    done = run(code)
    assert_agrees(done.estimates, fit)
    assert 2 * done.fit.cost == pytest.approx(fit.rss, rel=1e-9)
    assert done.printed == f"{done.estimates}\n"


def test_scipy_cells_are_tidy(tmp_path):
    assert_tidy([fit_named(name).to_code("scipy") for name in LEAST_SQUARES], tmp_path)


def test_scipy_reads_named_frames_or_embeds_what_was_tidied(tmp_path):
    cells = {}
    for kind, make in ALL.items():
        data = make()
        fit = nl.fit("mass ~ top*(1 - exp(-k*day))", data, by={"top": "plot"}, exclude_rows=[2])
        with notebook(df=data):
            cells[kind] = fitted_on(fit).to_code("scipy")
        done = run(cells[kind], df=data)
        assert_agrees(done.estimates, fit)
        assert "changed" not in done.printed
    assert all("= fit(df)" in cells[kind] for kind in ("datetimes", "nullable gap"))
    assert "rows = pd.DataFrame(" in cells["total row"]
    assert_tidy(cells.values(), tmp_path)


def test_scipy_reports_changed_data_and_fits_them():
    code = rates(by="state").to_code("scipy", data_name="df")
    changed = RATES.assign(rate=RATES.rate + (RATES.index == 4))
    done = run(code, df=changed)
    assert "data have changed" in done.printed
    assert_agrees(done.estimates, nl.fit(MENTEN, changed, by="state"))


def test_doubts_and_what_is_left_out_are_stated():
    fit = fit_named("binding bound")
    code = fit.to_code("scipy", rivals=[rates(name="the rival")])
    assert "# Caution:" in code and "the rival" in code
    assert_agrees(run(code).estimates, fit)
    assert "tm < te" in fit_named("beta_growth").to_code("r")


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    return run_r({n: fit_named(n).to_code("r") for n in IN_R}, tmp_path_factory.mktemp("r"))


def test_r_refuses_the_voigt_by_name():
    with pytest.raises(nl.InputError, match="`voigt_profile`, which R lacks"):
        fit_named("voigt").to_code("r")


@needs_r
@pytest.mark.parametrize("name", IN_R)
def test_r_agrees(name, in_r):
    fit = fit_named(name)
    in_se, se, loglik = (1e-5, 1e-5, 1e-6) if name in LEAST_SQUARES else (1e-3, 1e-3, 1e-4)
    in_se, se, loglik = (0.02, 1e-2, 0.01) if fit.spec.random else (in_se, se, loglik)
    assert_agrees(in_r[name], fit, in_se, se)
    if not fit.spec.known_sd:
        assert in_r[name]["loglik"].iloc[0] == pytest.approx(fit.loglik, abs=loglik)


@pytest.mark.parametrize(
    ("target", "options", "named"),
    [
        ("scipy", {"variance": nl.Power()}, "variance=nl.Power"),
        ("scipy", {"correlation": nl.CompoundSymmetry("state")}, "CompoundSymmetry"),
        ("scipy", {"random": nl.Random("Vm", "state")}, "random effects"),
        ("scipy", {"family": "poisson"}, "poisson `family`"),
        ("scipy", {"loss": "huber"}, "huber `loss`"),
        ("r", {"family": "gamma"}, "gamma `family`"),
        ("r", {"loss": "absolute"}, "absolute `loss`"),
        ("r", {"variance": nl.Power(), "bounds": {"K": (0, 1)}}, "`bounds`.*gnls"),
        ("r", {"variance": nl.Power(), "by": "state", "fixed": {"K[treated]": 0.06}}, "one group"),
    ],
)
def test_refusals_name_the_option(target, options, named):
    with pytest.raises(nl.InputError, match=named):
        rates(**options).to_code(target)


@pytest.mark.parametrize("target", ["scipy", "r"])
@pytest.mark.parametrize(
    ("curve", "flag"),
    [("a*b*conc/(K + conc)", "not_identifiable"), ("substrate_inhibition(conc)", "unbounded")],
)
def test_a_fit_with_no_clear_optimum_is_refused(curve, flag, target):
    with pytest.raises(nl.InputError, match=flag):
        nl.fit(f"rate ~ {curve}", RATES).to_code(target)


def test_r_refuses_an_x_that_its_differences_cannot_resolve():
    fit = simulated("y ~ logistic(x)", 1.7e9 + 100 * X, 1 / (1 + np.exp(5 - X)))
    assert_agrees(run(fit.to_code("scipy")).estimates, fit, se_relative=1e-4)
    with pytest.raises(nl.InputError, match="Subtract 1700000000"):
        fit.to_code("r")


@pytest.mark.parametrize("target", ["scipy", "r"])
def test_a_condition_that_binds_is_refused(target):
    tied = nl.Model("tied", "a + b*x", domain=["a < b"])
    data = pd.DataFrame({"x": X, "y": 5 + X + np.cos(7 * X)})
    with pytest.raises(nl.InputError, match="a < b"):
        nl.fit(tied, data, x="x", y="y").to_code(target)
