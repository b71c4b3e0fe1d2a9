"""A new mean function and a new variance function need no change to the package.

Each is checked against the same model written in a built-in way. All the data are simulated.
"""

import pickle
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import nlwidgets as nl
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.variance import VarianceFunction


class Sigmoid(MeanFunction):
    name, parameters = "sigmoid", ("top", "rate", "middle")

    def evaluate(self, variables, parameters):
        top, rate, middle = (parameters[name] for name in self.parameters)
        return top * special.expit(rate * (variables["x"] - middle))


class LinearInTop(Sigmoid):
    linear = ("top",)


class Bessel(MeanFunction):
    """No formula can say this."""

    name, parameters, linear = "bessel", ("height", "rate"), ("height",)

    def evaluate(self, variables, parameters):
        return parameters["height"] * special.i0e(parameters["rate"] * variables["x"])


class OwnPower(VarianceFunction):
    starts = MappingProxyType({"power": 0.0})

    def sd(self, v, power):
        return np.abs(v) ** power


class TwoComponents(VarianceFunction):
    """An error of constant size, and one in proportion to v."""

    starts, positive = MappingProxyType({"share": 0.1}), ("share",)
    title = "two components"

    def sd(self, v, share):
        return np.hypot(1, share * v)


TYPED = "y ~ top/(1 + exp(-rate*(day - middle)))"


def growth(x_unit=1.0, y_unit=1.0):
    rng, plot = np.random.default_rng(1), np.repeat(np.arange(8), 12)
    day = np.tile(np.linspace(5, 115, 12), 8)
    mean = (30 + rng.normal(0, 2, 8))[plot] * special.expit(0.09 * (day - 55))
    y = mean + rng.normal(0, 0.3 + 0.03 * mean)
    columns = {"day": day * x_unit, "y": y * y_unit, "plot": plot, "kind": plot % 2}
    return pd.DataFrame(columns | {"count": rng.poisson(mean)})


def assert_same(fit, typed):
    assert [flag.code for flag in fit.flags] == [flag.code for flag in typed.flags]
    assert fit.loglik == pytest.approx(typed.loglik, abs=1e-4, nan_ok=True)
    assert fit.error_params.to_dict() == pytest.approx(typed.error_params.to_dict(), rel=1e-3)
    tables = [(f.conf_int(), f.predict(interval="prediction")) for f in (fit, typed)]
    for mine, theirs in zip(*tables, strict=True):
        pd.testing.assert_frame_equal(mine, theirs, rtol=2e-4, atol=1e-4 * typed.sigma)
    pd.testing.assert_frame_equal(fit.bootstrap(20).params, typed.bootstrap(20).params, rtol=1e-3)


@pytest.mark.parametrize("function", [Sigmoid(), LinearInTop()])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-6, 1e5), (86_400, 1e-9)])
def test_a_mean_function_needs_no_start_in_any_units(function, x_unit, y_unit):
    data = growth(x_unit, y_unit)
    assert_same(nl.fit("y ~ sigmoid(day)", data, models=[function]), nl.fit(TYPED, data))


@pytest.mark.parametrize(
    "options",
    [
        {"by": {"top": "kind"}},
        {"by": "plot"},
        {"fixed": {"middle": 55}},
        {"bounds": {"rate": (0.1, None)}},
        {"variance": nl.Power()},
        {"correlation": nl.AR1(within="plot")},
        {"loss": "huber"},
        {"random": nl.Random(["top"], by="plot")},
    ],
    ids=str,
)
def test_a_mean_function_meets_every_option(options):
    fit = nl.fit("y ~ sigmoid(day)", growth(), models=[Sigmoid()], **options)
    assert_same(fit, nl.fit(TYPED, growth(), **options))


def test_a_mean_function_serves_counts_and_inverse_prediction():
    fit = nl.fit("count ~ sigmoid(day)", growth(), models=[Sigmoid()], family="poisson")
    typed = nl.fit(TYPED.replace("y ~", "count ~"), growth(), family="poisson")
    assert_same(fit, typed)
    pd.testing.assert_frame_equal(fit.inverse(10), typed.inverse(10), rtol=1e-4)
    features, wanted = fit.features(), typed.features()
    assert features.estimate.tolist() == pytest.approx(wanted.estimate.tolist(), rel=1e-4)
    # The steepest point is found by differences of differences, which leave its error two digits.
    assert features.se.tolist() == pytest.approx(wanted.se.tolist(), rel=2e-2, nan_ok=True)


@pytest.mark.parametrize("options", [{}, {"of": "day"}, {"by": "kind"}], ids=str)
@pytest.mark.parametrize("random", [None, nl.Random(["top"], by="plot")], ids=["fixed", "mixed"])
def test_a_variance_function_agrees_with_the_built_in_one(options, random):
    fit = nl.fit(TYPED, growth(), variance=OwnPower(**options), random=random)
    assert_same(fit, nl.fit(TYPED, growth(), variance=nl.Power(**options), random=random))


@pytest.fixture(scope="module")
def both():
    rng, x = np.random.default_rng(2), np.linspace(0, 40, 120)
    y = 50 * special.i0e(0.3 * x) + 0.2 * rng.normal(0, np.hypot(1, 0.15 * x))
    return nl.fit("y ~ bessel(x)", {"x": x, "y": y}, models=[Bessel()], variance=TwoComponents("x"))


def test_both_together_reach_the_maximum_likelihood(both):
    x, y = both.solution.problem.variables["x"], both.solution.y

    def cost(at):
        sd = at[3] * np.hypot(1, at[2] * x)
        z = (y - at[0] * special.i0e(at[1] * x)) / sd
        return np.sum(np.log(sd) + z**2 / 2 + np.log(2 * np.pi) / 2)

    options = {"xatol": 1e-9, "fatol": 1e-11, "maxfev": 5000}
    best = optimize.minimize(cost, [50, 0.3, 0.15, 0.2], method="Nelder-Mead", options=options)
    assert both.flags == ()
    assert both.loglik == pytest.approx(-best.fun, abs=1e-7)
    assert [*both.params, *both.error_params] == pytest.approx(best.x[:3], rel=1e-5)


def test_both_together_give_intervals_a_bootstrap_and_a_summary(both):
    limits = both.conf_int()
    assert limits.lower["rate"] < 0.3 < limits.upper["rate"]
    assert both.bootstrap(300).params.std().tolist() == pytest.approx(both.se.tolist(), rel=0.15)
    summary = repr(both.summary())
    assert "SD two components of x" in summary
    assert "share" in summary
    assert "bessel(x, height, rate)" in both.methods()
    assert "bessel" in both.summary()._repr_html_()
    assert pickle.loads(pickle.dumps(both)).params.equals(both.params)


def test_code_that_cannot_be_stored_is_refused_by_name(both):
    with pytest.raises(nl.InputError, match="`bessel` and `TwoComponents`"):
        both.to_code()
    with pytest.raises(nl.InputError, match="`OwnPower`"):
        nl.CurveFitter(growth(), x="day", y="y", variance=OwnPower())


def test_a_mean_function_may_be_a_term_of_a_formula():
    fit = nl.fit("y ~ a + sigmoid(day)", growth(), models=[LinearInTop()])
    assert_same(fit, nl.fit(TYPED.replace("~", "~ a +"), growth()))
