"""Bad input gets an error that names the cause, and names are read as the user meant them."""

import warnings
from contextlib import suppress
from dataclasses import fields
from threading import Event

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.api.options import FitOptions
from nlwidgets.progress import Cancelled, watched

LOGISTIC = "mass ~ logistic(day)"


@pytest.fixture
def data(growth):
    extra = {"crop": ["a", "b"] * 12, "site": ["u"] * 23 + ["v"], "K": 1.0 + growth.index}
    return growth.rename(columns={"x": "day", "y": "mass"}).assign(**extra, count=range(24))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mas ~ logistic(day)", {}, "no column `mas`. Did you mean `mass`"),
        ("mass ~ logistic(dya)", {}, "no column `dya`"),
        ("mass ~ a*exp(-k*days)", {}, "Did you mean `day`"),
        ("mass ~ a*exp(-r*t)", {}, "there is no x"),
        ("mass ~ logistc(day)", {}, "Did you mean `logistic`"),
        ("mass ~ 2*day", {}, "no parameter"),
        ("mass ~ a*(day", {}, "Cannot read the formula"),
        ("mass ~ mass*day/(b + day)", {}, "`mass` is the response"),
        ("mass ~ a + b*log(day)", {}, "`day` is 0 there, and the model takes its logarithm"),
        ("log(day) ~ a + b*mass", {}, r"`log\(day\)` is undefined in 1 row"),
        ("mass ~ beta_growth_offset(day)", {}, "`tb`.*constant of your experiment"),
        ("mass ~ gaussian(day)", {"fixed": {"s": -1}}, "needs s > 0"),
        (LOGISTIC, {"exclude": range(3, 24)}, "Too few rows.*only 3 of the 24"),
        (LOGISTIC, {"exclude": [99]}, "99, which is not in the index"),
        (LOGISTIC, {"exclude": [True, False]}, "not True and False"),
        (LOGISTIC, {"exclude_rows": [True, False]}, "takes positions"),
        (LOGISTIC, {"start": {"ymx": 1}}, "Did you mean `ymax`"),
        (LOGISTIC, {"start": {"k": "fast"}}, "must be a finite number"),
        (LOGISTIC, {"start": [1, 2, 3]}, "`start` cannot be a list"),
        (LOGISTIC, {"start": {"k[c]": 1}, "by": "crop"}, r"no coefficient `k\[c\]`"),
        (LOGISTIC, {"bounds": {"k": (2, 1)}}, "must be below"),
        (LOGISTIC, {"bounds": {"k": 0}}, "must be a pair"),
        (LOGISTIC, {"fixed": {"k": 1, "tm": 1, "ymax": 1}}, "Every parameter is fixed"),
        (LOGISTIC, {"weigths": "K"}, "Did you mean `weights`"),
        (LOGISTIC, {"weights": "day"}, "zero or negative in 1 row"),
        (LOGISTIC, {"weights": "K", "sd": "K"}, "cannot be combined"),
        (LOGISTIC, {"known_sd": True}, "needs `sd`"),
        (LOGISTIC, {"by": "crop*site"}, "No row has `crop` = a and `site` = v"),
        (LOGISTIC, {"by": {"k": "crop"}, "fixed": {"k": 1}}, "`k` is fixed"),
        (LOGISTIC, {"variance": nl.Power}, "Write it as nl.Power"),
        (LOGISTIC, {"variance": nl.Power(), "loss": "huber"}, "a robust fit has none"),
        (LOGISTIC, {"correlation": nl.AR1(within="count")}, "has one row"),
        (LOGISTIC, {"random": nl.Random(["k"], by="count")}, "several levels"),
        (LOGISTIC, {"family": "poison"}, "Did you mean `poisson`"),
        ("mass - 5 ~ logistic(day)", {"family": "poisson"}, "is negative"),
        ("count/2 ~ logistic(day)", {"family": "poisson"}, "not a whole number"),
        ("count ~ logistic(day)", {"family": "gamma"}, "must be above zero"),
        ("count ~ logistic(day)", {"family": nl.Binomial(10)}, "more successes than trials"),
    ],
)
def test_the_error_names_the_cause(data, formula, options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.fit(formula, data, **options)


def test_a_series_with_repeated_times_needs_its_units(data):
    with pytest.raises(nl.InputError, match="`day` repeats within a unit"):
        nl.fit(LOGISTIC, pd.concat([data, data]), correlation=nl.AR1())


def test_a_one_letter_column_is_a_variable_with_a_warning_that_backticks_silence(data):
    with pytest.warns(nl.FitWarning, match="`K` is a column"):
        assert list(nl.fit("mass ~ Vm*day/(K + day)", data).params.index) == ["Vm"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        nl.fit("mass ~ Vm*day/(`K` + day)", data)


def test_a_declared_or_library_name_is_a_parameter_though_a_column_has_it(data):
    assert "K" in nl.fit("mass ~ Vm*day/(K + day)", data, start={"K": 50}).params
    assert "K" in nl.fit("mass ~ logistic_population(day)", data).params


def test_a_parameter_that_is_nearly_a_columns_name_is_queried(data):
    with pytest.warns(nl.FitWarning, match="`cuont` is fitted as a parameter.*`count`"):
        nl.fit("mass ~ b*day + cuont", data)


@pytest.mark.parametrize(
    "model",
    [
        "logistic",
        nl.models["logistic"],
        "ymax/(1 + exp(-K*(x - tm)))",
        "ymax/(1 + exp(-K*(day - tm)))",
        lambda t, ymax, k, tm: ymax / (1 + np.exp(-k * (t - tm))),
    ],
)
def test_a_model_may_be_given_apart_from_its_columns(data, model):
    assert nl.fit(model, data, x="day", y="mass").rss == pytest.approx(nl.fit(LOGISTIC, data).rss)


def test_dates_count_from_the_earliest_before_any_exclusion(data):
    dated = data.assign(day=pd.Timestamp("2024-05-01") + pd.to_timedelta(data.day, unit="D"))
    fit = nl.fit(LOGISTIC, dated, exclude=[0])
    assert fit.origins == {"day": pd.Timestamp("2024-05-01")}
    assert fit.params.to_dict() == pytest.approx(nl.fit(LOGISTIC, data[1:]).params.to_dict())
    assert fit.update(fixed={"tm": "2024-06-20"}).fixed["tm"] == 50
    assert fit.update(origin="2024-04-21").params["tm"] == pytest.approx(fit.params["tm"] + 10)


def test_a_fit_does_not_change_with_what_it_was_made_from_or_hands_out(data):
    fixed = {"k": 0.12}
    fit = nl.fit(LOGISTIC, data, fixed=fixed)
    before, handed = fit.params.to_dict(), fit.params
    data["mass"], fixed["k"], handed["tm"] = 0.0, 1.0, 0.0
    assert fit.params.to_dict() == before == fit.update().params.to_dict()


def test_a_fit_can_be_cancelled(data):
    cancel = Event()
    cancel.set()
    with watched(lambda label, fraction: None, cancel), pytest.raises(Cancelled):
        nl.fit(LOGISTIC, data)


@pytest.mark.parametrize("option", ["known_sd", "quasi", "search", "keep_start"])
@pytest.mark.parametrize("value", ["False", "", 2, [False], np.nan])
def test_only_true_and_false_are_switches(data, option, value):
    with pytest.raises(nl.InputError, match=f"`{option}` must be True or False"):
        nl.fit(LOGISTIC, data, sd="K", **{option: value})


def test_the_switches_of_other_calls_are_checked_too(data):
    fit = nl.fit(LOGISTIC, data, by="crop", sd="K", known_sd=np.True_, search=1)
    assert fit.spec.known_sd is fit.spec.search is True
    for call in (
        lambda: fit.contrasts("k", ratio="False"),
        lambda: fit.to_code("nlwidgets", "False"),
        lambda: fit.predict(original_scale="no"),
        lambda: fit.plot(log_y="False"),
        lambda: nl.loess("mass ~ day", data, robust="False"),
        lambda: nl.Random(["k"], "crop", correlated="False"),
    ):
        with pytest.raises(nl.InputError, match="must be True or False"):
            call()


ODD = ["False", 2, 2.5, True, ["day"], (["day"],), {1: 2}, np.arange(24), np.array(2), pd.NA, dict]
PARTS = {
    "variance": [nl.Power, nl.PerGroup],
    "correlation": [nl.AR1, nl.CAR1, nl.CompoundSymmetry],
    "family": [nl.Binomial],
}


@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
@pytest.mark.parametrize("value", [*ODD, pd.Series(range(24))], ids=lambda value: repr(value)[:12])
def test_an_argument_of_the_wrong_type_is_understood_or_is_an_input_error(data, value):
    for name in [*FitOptions.__annotations__, "each", "executor"]:
        with suppress(nl.InputError):
            nl.fit_each("mass ~ a + b*day", data, **{"each": "crop", name: value})
    for option, kinds in PARTS.items():
        for kind, part in [(one, part) for one in kinds for part in fields(one)]:
            with suppress(nl.InputError):
                nl.fit("mass ~ a + b*day", data, **{option: kind(**{part.name: value})})


def test_one_sd_can_be_given_for_all_rows(data):
    one, column = (nl.fit(LOGISTIC, data.assign(s=0.1), sd=s, known_sd=True) for s in (0.1, "s"))
    pd.testing.assert_frame_equal(one.tidy(), column.tidy())
    new = {"day": [5], "s": [0.1]}
    assert one.predict([5], "prediction").equals(column.predict(new, "prediction"))
    for sd in (0, -1, np.inf, np.nan):
        with pytest.raises(nl.InputError, match="above zero"):
            one.update(sd=sd)
