"""Groups, units and error models, beyond the reference cases. The plots are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.engine.error_models.correlations import Exchangeable, Serial
from nlwidgets.engine.estimators.mixed.mixed_effects import MixedModel
from nlwidgets.engine.estimators.refitting import refit
from nlwidgets.engine.problem import units
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.starts.starting import parameter_start
from tests.reference import case_named, data_of

LOGISTIC = "y ~ logistic(x)"
MODELS = {
    "plain": {},
    "blocked": {"by": {"ymax": "plot + half", "tm": "plot"}},
    "variance": {"variance": nl.Exponential(), "by": "half"},
    "serial": {"correlation": nl.AR1(within="plot"), "variance": nl.PerGroup("half")},
    "exchangeable": {"correlation": nl.CompoundSymmetry("plot")},
    "robust": {"loss": "huber"},
    "mixed": {"random": nl.Random(["ymax", "tm"], by="plot", correlated=True)},
}


@pytest.mark.parametrize("correlation", [None, nl.AR1(within="plot")])
@pytest.mark.parametrize("by", ["plot", {"ymax": "plot + half", "tm": "plot"}])
def test_blocked_equations_equal_the_dense_ones(plots, monkeypatch, by, correlation):
    blocked = nl.fit(LOGISTIC, plots, by=by, correlation=correlation)
    monkeypatch.setattr(units, "_MANY_COEFFICIENTS", 10**6)
    dense = nl.fit(LOGISTIC, plots, by=by, correlation=correlation)
    assert blocked.solution.problem.mean.blocks
    assert not dense.solution.problem.mean.blocks
    assert np.abs((blocked.params - dense.params) / dense.se).max() < 1e-4
    scale = np.outer(dense.se, dense.se)
    np.testing.assert_allclose(blocked.cov / scale, dense.cov / scale, atol=1e-4)


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_row_order_never_matters_and_a_fit_survives_pickling(plots, options):
    fit = nl.fit(LOGISTIC, plots, **options)
    assert nl.fit(LOGISTIC, plots.iloc[::-1], **options).params.equals(fit.params)
    assert pickle.loads(pickle.dumps(fit)).se.equals(fit.se)


@pytest.mark.parametrize("options", [o for n, o in MODELS.items() if n != "blocked"])
def test_counting_a_unit_twice_equals_copying_it(plots, options):
    fit = nl.fit(LOGISTIC, plots, **options)
    plot = plots["plot"].to_numpy()[fit.solution.problem.rows.positions]
    found = refit(fit.solution, counts=(1.0 + (plot == 3) - (plot == 5))[None], precise=True)
    copied = pd.concat([plots[plots["plot"] != 5], plots[plots["plot"] == 3].assign(plot=99)])
    expected = nl.fit(LOGISTIC, copied, **options)
    assert found.converged.all()
    assert np.abs((found.theta[0] - expected.params) / expected.se).max() < 5e-3


def test_groups_far_apart_share_one_labelling(rng):
    g, x = np.repeat(np.arange(6), 40), np.tile(np.linspace(0, 120, 40), 6)
    y = 10 * np.exp(-0.5 * ((x - 12 - 19 * g) / 4) ** 2) + rng.normal(0, 0.2, len(x))
    fit = nl.fit(
        "y ~ a*exp(-0.5*((x - m)/s)**2)", {"g": g, "x": x, "y": y}, by={"m": "g", "s": "g"}
    )
    assert fit.params.filter(like="m[").tolist() == pytest.approx(12 + 19 * np.arange(6), abs=0.3)
    assert fit.params.filter(like="s[").tolist() == pytest.approx([4] * 6, abs=0.3)


def test_one_groups_coefficient_can_be_fixed_or_bounded():
    data, formula = nl.datasets.load("puromycin"), "rate ~ Vm*conc/(K + conc)"
    fixed = nl.fit(formula, data, by="state", fixed={"Vm[treated]": 200})
    bounded = nl.fit(formula, data, by="state", bounds={"Vm[treated]": (None, 200)})
    assert fixed.fixed.to_dict() == {"Vm[treated]": 200}
    assert fixed.params["K[treated]"] == pytest.approx(0.0528, abs=1e-6)
    assert bounded.se.dropna().to_dict() == pytest.approx(fixed.se.to_dict())


def test_an_ordered_categorical_keeps_its_order(plots):
    dose = pd.Categorical(np.where(plots.half, "low", "high"), ["low", "high"], ordered=True)
    fit = nl.fit("y ~ mu", plots.assign(dose=dose), by="dose")
    assert list(fit.params.index) == ["mu[low]", "mu[high]"]


def test_a_row_left_out_leaves_a_gap_in_a_series():
    orange, formula = nl.datasets.load("orange"), "circumference ~ logistic(age)"
    gapped = nl.fit(formula, orange, correlation=nl.AR1(within="Tree"), exclude=[3, 11])
    ranked = orange.assign(rank=orange.groupby("Tree").age.rank()).drop(index=[3, 11])
    timed = nl.fit(formula, ranked, correlation=nl.CAR1(time="rank", within="Tree"))
    assert gapped.loglik == pytest.approx(timed.loglik, abs=1e-7)


@pytest.mark.parametrize(
    ("structure", "matrix"),
    [
        (
            Serial(np.array([np.inf, 1, 2]), False),
            0.6 ** np.abs(np.subtract.outer(*[[0, 1, 3]] * 2)),
        ),
        (Exchangeable(np.array([3]), 3), 0.6 + 0.4 * np.eye(3)),
    ],
)
def test_whitening_equals_the_full_matrix(structure, matrix):
    rho, unit = np.array([[0.6]]), np.eye(3)
    coloured = structure.colour(unit, rho)
    np.testing.assert_allclose(coloured.T @ coloured, matrix)
    inverse = structure.whiten_transposed(structure.whiten(unit, rho), rho)
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-12)
    assert structure.log_determinant(rho, np.ones(3)) == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_the_mixed_likelihoods_gradient_is_exact(plots):
    fit = nl.fit(LOGISTIC, plots, variance=nl.Exponential(), **MODELS["mixed"])
    solution, step = fit.solution, 1e-6
    model, eta = MixedModel.of(solution.problem), solution.eta[None]
    linear = model.linearise(ONE_SET, solution.theta[None], solution.effects.values.T[None])
    factor = solution.effects.factor[None] * 0.7
    cost, _, by_factor, by_eta = linear.likelihood(factor, eta)
    nudged = factor + step * np.array([[0, 0], [1, 0]])
    assert (linear.likelihood(nudged, eta)[0] - cost) / step == pytest.approx(
        by_factor[:, 1, 0], rel=1e-3
    )
    assert (linear.likelihood(factor, eta + step)[0] - cost) / step == pytest.approx(
        by_eta[:, 0], rel=1e-2
    )


def test_mixed_refits_in_a_batch_are_the_fits_of_each(plots):
    options = {"variance": nl.Exponential(), **MODELS["mixed"]}
    solution = nl.fit(LOGISTIC, plots, **options).solution
    problem = solution.problem
    ys = problem.y * np.random.default_rng(0).normal(1, 0.03, (4, solution.n))
    found = refit(solution, y=ys)
    for y, theta in zip(ys, found.theta, strict=True):
        alone = nl.fit(LOGISTIC, plots.iloc[problem.rows.positions].assign(y=y), **options)
        assert (np.abs(theta - alone.params) < 0.01 * alone.se).all()
    assert found.converged.all()


def test_random_effects_converge_where_a_correlation_is_one():
    soybean, curve = nl.datasets.load("soybean"), "weight ~ Asym/(1 + exp((xmid - Time)/scal))"
    random = nl.Random(["Asym", "xmid", "scal"], by="Plot", correlated=True)
    # About a third of these replicates end on the boundary, and dropping them shrinks the SEs.
    assert len(nl.fit(curve, soybean, random=random).bootstrap(40).params) == 40
    weighted = nl.fit(curve, soybean, random=random, variance=nl.Power())
    assert [flag.code for flag in weighted.flags] == ["at_bound"]


def test_the_papers_table_2_in_one_call():
    case = case_named("paper", "table2")
    options = {"fixed": {"tb": 141, "yb": 0}, "by": "Crop*Input", "variance": nl.Power(by="Crop")}
    fit = nl.fit("Yield ~ beta_growth_offset(DOY)", data_of(case), **options)
    expected = case["results"]["iterated"]
    for name, value in expected["estimates"].items():
        own = name.replace("Ymax", "ymax")
        assert fit.params[own] == pytest.approx(value, abs=1e-4 * expected["se"][name])
        assert fit.se[own] == pytest.approx(expected["se"][name], rel=1e-4)
    assert fit.error_params.to_dict() == pytest.approx(expected["error_parameters"], rel=1e-4)
    assert fit.flags == ()


def test_structural_zeros_under_a_power_variance_are_named(plots):
    with pytest.raises(nl.InputError, match=r"exactly zero in \d+ rows.*`x` = 0.*ConstPower"):
        nl.fit("y ~ hill(x)", plots, variance=nl.Power())
    assert nl.fit("y ~ hill(x)", plots, variance=nl.ConstPower()).converged


@pytest.mark.parametrize("seed", range(5))
def test_compound_symmetry_near_one_equals_a_random_level(seed):
    rng, unit, x = np.random.default_rng(seed), np.repeat(range(8), 6), np.tile(range(6), 8)
    y = 5 * np.exp(-0.5 * x) + rng.normal(0, 10, 8)[unit] + rng.normal(0, 0.2, 48)
    fit = nl.fit(
        "y ~ a*exp(-k*x) + c", {"u": unit, "x": x, "y": y}, correlation=nl.CompoundSymmetry("u")
    )
    mixed = fit.update(correlation=None, random=nl.Random(["c"], by="u"))
    assert fit.loglik == pytest.approx(mixed.loglik, abs=1e-3)
    assert fit.flags == ()
    assert np.isnan(fit.update(by={"c": "u"}).loglik)


def test_a_variance_may_follow_the_calendar_year(rng):
    age = np.repeat(np.arange(12.0), 4)
    data = {"age": age, "year": age + 2005, "y": 2 * age + rng.normal(0, np.exp(0.3 * age) / 9)}
    by_year, by_age = (
        nl.fit("y ~ a + b*age", data, variance=nl.Exponential(v)) for v in ("year", "age")
    )
    assert by_year.loglik == pytest.approx(by_age.loglik)
    assert by_year.se.to_dict() == pytest.approx(by_age.se.to_dict())


def test_a_stratum_of_one_row_is_refused(growth):
    with pytest.raises(nl.InputError, match="only one for `True`"):
        nl.fit(LOGISTIC, growth.assign(g=growth.index == 5), variance=nl.PerGroup("g"))


def test_an_ill_conditioned_family_gives_plain_doubles(rng):
    year = np.arange(1990.0, 2020)
    data = {"year": year, "y": rng.poisson(40 - (year - 2005) ** 2 / 10)}
    fit = nl.fit("y ~ quadratic(year)", data, family="poisson")
    assert fit.fitted.dtype == float
    assert fit.aic == pytest.approx(fit.update("y ~ quadratic(year - 2005)").aic, abs=1e-6)


def peaks(rng, groups):
    g = np.repeat(np.arange(groups), 25)
    x, height, place = (
        rng.uniform(0, 20, len(g)),
        rng.normal(5, 0.5, groups),
        rng.uniform(4, 16, groups),
    )
    y = height[g] * np.exp(-((x - place[g]) ** 2) / 3) + rng.normal(0, 0.2, len(g))
    start = {f"ymax[{at}]": value for at, value in enumerate(height)}
    start |= {f"x0[{at}]": value for at, value in enumerate(place)}
    return pd.DataFrame({"g": g, "x": x, "y": y}), start | {"s": 1.22}


@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
@pytest.mark.parametrize("groups", [100, 400])
def test_a_peak_of_shared_width_is_no_spike_in_a_group_with_few_points_on_it(rng, groups):
    data, truth = peaks(rng, groups)
    fit = nl.fit("y ~ gaussian(x)", data, by={"ymax": "g", "x0": "g"})
    assert fit.rss <= fit.update(start=truth, search=False).rss * (1 + 1e-6)
    assert "degenerate" not in [flag.code for flag in fit.flags]
    assert fit.params["s"] == pytest.approx(np.sqrt(1.5), abs=3 * fit.se["s"])


@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
@pytest.mark.parametrize("strays", [0, 0.03, 1])
def test_a_sample_of_many_groups_does_not_hide_those_that_differ(rng, strays):
    g, x = np.repeat(np.arange(300), 24), np.tile(np.linspace(0, 20, 24), 300)
    place = np.where(rng.random(300) < strays, rng.uniform(3, 17, 300), 10.0)
    y = 5 * np.exp(-((x - place[g]) ** 2) / 3) + rng.normal(0, 0.1, len(g))
    fit = nl.fit("y ~ gaussian(x)", {"g": g, "x": x, "y": y}, by={"ymax": "g", "x0": "g"})
    assert fit.params.filter(like="x0").to_numpy() == pytest.approx(place, abs=0.15)


def test_a_group_called_plus_n_is_no_offset(rng):
    day = pd.date_range("2024-04-01", periods=15, freq="7D")
    y = 10 / (1 + np.exp(-(np.arange(15) - 7))) + rng.normal(0, 0.1, (2, 15))
    data = {"day": np.tile(day, 2), "y": y.ravel(), "fed": np.repeat(["+N", "-N"], 15)}
    fit = nl.fit("y ~ logistic(day)", data, by="fed", start={"tm[+N]": 49})
    record = fit.solution.problem.coefficients[list(fit.params.index).index("tm[+N]")]
    assert (record.parameter, record.levels, record.is_offset) == ("tm", ("+N",), False)
    with np.errstate(invalid="ignore"):
        assert parameter_start(fit.solution.problem)[0, -1] == 49
    (line,) = (line for line in repr(fit.summary()).splitlines() if "tm[+N]" in line)
    assert "2024-05-20" in line


@pytest.mark.parametrize(("order", "step"), [("t", 1), (None, 1), ("t", 7)])
def test_ar1_counts_the_gaps_between_whole_number_times(order, step):
    """Days 0, 1, 2, 7, 12, 13, ... The values are those of R's gnls with corAR1(form = ~t)."""
    noise = np.random.default_rng(6).normal(0, 1, 120)
    for day in range(1, 120):
        noise[day] = 0.7 * noise[day - 1] + np.sqrt(1 - 0.7**2) * noise[day]
    t = np.array([day for day in range(120) if day % 12 in (0, 1, 2, 7)])
    data = {"t": t * step, "y": np.round(20 * np.exp(-0.02 * t) + noise[t], 2)}
    fit = nl.fit("y ~ a*exp(-k*t)", data, correlation=nl.AR1(order=order))
    found = [fit.error_params["rho"], fit.loglik, fit.se["a"]]
    assert found == pytest.approx([0.5788, -55.1868, 0.66965], abs=1e-3)


def test_ar1_counts_the_gaps_of_a_schedule_in_any_unit():
    hours = np.array([hour for hour in range(150) if hour % 10 < 6 or hour % 10 == 8])
    noise = np.convolve(np.random.default_rng(2).normal(size=170), 0.7 ** np.arange(20), "valid")
    data = {
        "y": 0.05 * hours + noise[hours],
        "hours": hours,
        "days": (hours / 24).round(4),
        "clock": np.datetime64("2024-05-01T00") + hours,
    }
    whole, *others = (
        nl.fit(f"y ~ a + b*{x}", data, correlation=nl.AR1()) for x in ("hours", "days", "clock")
    )
    for fit in others:
        assert fit.loglik == pytest.approx(whole.loglik, abs=0.01)


def test_ar1_along_irregular_whole_times_is_the_continuous_form():
    fit = nl.fit("weight ~ logistic(Time)", nl.datasets.load("soybean"))
    whole = fit.update(correlation=nl.AR1("Plot", "Time"))
    assert whole.error_params.equals(fit.update(correlation=nl.CAR1("Time", "Plot")).error_params)


def test_the_power_of_a_variance_function_can_be_fixed():
    """The values are curve_fit's, reweighted by the fitted values until it settles."""
    rates = nl.datasets.load("puromycin").query("state == 'treated'")
    fit = nl.fit("rate ~ Vm*conc/(K + conc)", rates, variance=nl.Power(power=1))
    assert [*fit.params, *fit.se] == pytest.approx([202.540, 0.050743, 13.0550, 0.0085988], 1e-4)
    assert fit.error_params.to_dict() == {"power": 1}
    assert fit.aic == pytest.approx(2 * 3 - 2 * fit.loglik)
    assert "the power 1 of the fitted value" in fit.methods()
    constant, free = fit.update(variance=None), fit.update(variance=nl.Power())
    assert not nl.compare(constant, fit)["against"].any()
    assert nl.compare(fit, free)["against"].any()


def test_a_fixed_power_of_a_column_is_a_weight():
    fit = nl.fit("rate ~ Vm*conc/(K + conc)", nl.datasets.load("puromycin"), weights="1/conc")
    fixed = fit.update(weights=None, variance=nl.Power("conc", power=0.5))
    pd.testing.assert_frame_equal(fixed.tidy(), fit.tidy(), rtol=1e-5)
    assert fixed.aicc == pytest.approx(fit.aicc)


@pytest.mark.parametrize("options", [{"power": "1"}, {"power": np.nan}, {"power": 1, "by": "g"}])
def test_a_fixed_power_is_one_number(options):
    with pytest.raises(nl.InputError, match="A fixed power"):
        nl.Power(**options)
