"""Choosing columns, models, groups and the error model, and that the fit is `nl.fit`'s."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.library.composing import MODIFICATIONS
from nlwidgets.workbench.edits.scatter import refusal
from nlwidgets.workbench.state import Errors
from nlwidgets.workbench.suggesting import suggested
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import (
    bench_on,
    enzyme,
    fitted,
    growth,
    refused,
    send,
    settled,
    soybean,
    start_of,
)


@pytest.mark.parametrize(
    ("name", "x", "y", "model"),
    [
        ("xia_logistic", "Time", "N", "logistic"),
        ("puromycin", "conc", "rate", "michaelis_menten"),
        ("soybean", "Time", "weight", "logistic"),
        ("loblolly", "age", "height", "quadratic"),
    ],
)
def test_columns_and_a_model_are_chosen_if_left_out(name, x, y, model):
    state = bench_on(name).state
    assert (state.x, state.y, state.draft.model) == (x, y, model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "conk"}, "Did you mean `conc`"),
        ({"x": "rate", "y": "rate"}, "both x and y"),
        ({"x": "state"}, "`state`"),
        ({"model": "logistc"}, "Did you mean `logistic`"),
        ({"model": "a*(x"}, r"\)"),
        ({"x": "conc", "model": "logistic(state)"}, "needs `x`"),
        ({"x": "conc", "model": "a*t + b"}, "needs `x`"),
        ({"model": "log(rate) ~ a*conc"}, "response"),
        ({"model": "2*x"}, "no parameter"),
        ({"model": "logistic", "start": {"ymx": 1}}, "Did you mean `ymax`"),
        ({"fixd": {}}, "Did you mean `fixed`"),
        ({"by": "stat"}, "Did you mean `state`"),
        ({"family": "poisson", "loss": "huber"}, "cannot be combined"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(nl.InputError, match=message):
        bench_on("puromycin", **arguments)


def test_too_few_rows_are_named_in_place_as_nl_fit_names_them():
    data = nl.datasets.load("xia_logistic").head(2)
    with pytest.raises(nl.InputError) as raised:
        nl.fit("N ~ logistic(Time)", data)
    bench = bench_on(data, "Time", "N", "logistic")
    assert verdict(bench).text == refused(bench, "fit") == str(raised.value)


def test_a_bad_formula_stays_in_its_box_and_the_work_stays_too():
    bench = growth(start={"tm": 5})
    fit = fitted(bench)
    refused(bench, "set_model", value="a*exp(-k*x", typed=True)
    assert bench.desk.formula == "a*exp(-k*x"
    assert bench.results.current.fit is fit


@pytest.mark.parametrize("text", ["V*x/(K + x)", "V*conc/(K + conc)", "rate ~ V*conc/(K + conc)"])
def test_a_formula_may_name_x_or_its_column(text):
    bench = enzyme()
    send(bench, "set_model", value=text)
    assert fitted(bench).formula == "rate ~ V*conc/(K + conc)"


def test_a_whole_formula_names_the_columns_and_a_name_goes_to_the_first_fit():
    bench = bench_on("trees", model="Girth ~ a*Height**b", name="allometry")
    assert (bench.state.x, bench.state.y, fitted(bench).name) == ("Height", "Girth", "allometry")
    send(bench, "fix", name="b", value=True)
    assert fitted(bench).name == "a*x**b, b = 1.4902"


def test_only_chosen_columns_are_variables_until_the_user_says_otherwise():
    bench = bench_on("trees", "Girth", "Volume", "a*x**b*Height")
    assert list(start_of(bench)) == list(fitted(bench).params.index) == ["a", "b", "Height"]
    send(bench, "use_as_predictor", column="Height")
    expected = nl.fit("Volume ~ a*Girth**b*Height", nl.datasets.load("trees"))
    assert fitted(bench).params.to_dict() == approx(expected.params.to_dict())


def test_columns_may_have_the_names_of_parameters_or_odd_ones():
    data = nl.datasets.load("puromycin").set_axis(["a", "y ~ `z`", "b*c"], axis="columns")
    bench = bench_on(data, "a", "y ~ `z`", "a*x/(k + x)", by="b*c")
    assert fitted(bench).params["a[treated]"] == approx(212.68, rel=1e-4)


@pytest.mark.parametrize("how", MODIFICATIONS)
def test_each_modification_adds_a_parameter(how):
    bench = enzyme()
    send(bench, "modify", how=how)
    assert len(start_of(bench)) == 3


def test_a_dose_response_model_on_doses_that_span_decades_turns_on_log_x():
    bench = bench_on("dnase", "conc", "density", "linear")
    assert not bench.state.view.log_x
    send(bench, "set_model", value="log_logistic4")
    assert bench.state.view.log_x


def test_choosing_the_other_axis_swaps_them_and_can_be_undone():
    bench = enzyme()
    fit = fitted(bench)
    send(bench, "set_column", axis="x", value="rate")
    assert (bench.state.x, bench.state.y, bench.results.shown) == ("rate", "conc", None)
    send(bench, "undo")
    assert bench.results.current.fit is fit


def test_sharing_and_a_second_factor():
    bench = soybean()
    send(bench, "set_group", value="Variety")
    send(bench, "set_group", value="Year", second=True)
    for name, way in {"ymax": "additive", "k": "shared", "tm": "second"}.items():
        send(bench, "share", name=name, value=way)
    assert fitted(bench).spec.by == {"ymax": "Variety + Year", "tm": "Year"}
    assert soybean(by={"ymax": "Variety + Year", "tm": "Year"}).state.draft == bench.state.draft
    send(bench, "set_group", value=None)
    assert fitted(bench).spec.by is None


ERROR_MODELS = [
    ({"weights": "1/Time"}, {"weights": "1/Time"}),
    ({"weights": "Time", "weighting": "known_sd"}, {"sd": "Time", "known_sd": True}),
    ({"variance": "power", "variance_by": "Variety"}, {"variance": nl.Power(by="Variety")}),
    ({"variance": "exponential", "variance_of": "Time"}, {"variance": nl.Exponential("Time")}),
    ({"variance": "per_group", "variance_by": "Year"}, {"variance": nl.PerGroup("Year")}),
    ({"correlation": "ar1"}, {"correlation": nl.AR1(within="Plot")}),
    ({"correlation": "car1"}, {"correlation": nl.CAR1(within="Plot")}),
    ({"correlation": "compound"}, {"correlation": nl.CompoundSymmetry("Plot")}),
    (
        {"variance": "power", "variance_by": "Variety*Year"},
        {"variance": nl.Power(by="Variety*Year")},
    ),
    ({"family": "gamma"}, {"family": "gamma"}),
    ({"loss": "huber"}, {"loss": "huber"}),
    ({"random": ["ymax"]}, {"random": nl.Random(["ymax"], by="Plot")}),
]


@pytest.mark.parametrize(("controls", "keywords"), ERROR_MODELS)
def test_controls_and_keywords_give_the_fit_of_nl_fit(controls, keywords):
    bench = soybean()
    for field, value in controls.items():
        send(bench, "set_errors", field=field, value=value)
    assert soybean(**keywords).state == bench.state
    expected = nl.fit("weight ~ logistic(Time)", nl.datasets.load("soybean"), **keywords)
    assert fitted(bench).params.to_dict() == approx(expected.params.to_dict())


def test_a_binomial_finds_its_trials_and_is_drawn_as_proportions():
    bench = bench_on("budworm", "dose", "dead", "1/(1 + (e/x)**b)")
    send(bench, "set_errors", field="family", value="binomial")
    send(bench, "set_errors", field="quasi", value=True)
    assert bench.source.points(bench.state).y.max() == 1
    assert fitted(bench).spec.family == nl.Binomial("n")
    send(bench, "set_errors", field="family", value="normal")
    assert bench.state.draft.errors == Errors()


def test_an_illegal_combination_has_its_reason_and_is_refused():
    bench = soybean(loss="huber")
    reason = refusal(bench.state, bench.source, "variance", "power")
    assert "robust" in reason
    assert refused(bench, "set_errors", field="variance", value="power") == reason
    assert "robust" in refused(bench, "set_random", name="ymax", value=True)
    assert "No column" in refused(growth(), "set_errors", field="variance", value="per_group")


def test_suggestions_are_ranked_and_follow_the_family():
    bench = enzyme()
    send(bench, "suggest")
    send(bench, "desk", field="family", value="enzyme")
    found = settled(bench, lambda bench: suggested(bench)[0] if suggested(bench)[1] else None)
    expected = nl.suggest(nl.datasets.load("puromycin"), "conc", "rate", family="enzyme")
    assert [one.model for one in found] == list(expected["model"])[: len(found)]


def test_a_million_rows_are_guessed_from_a_sample_with_every_group_in_it():
    random = np.random.default_rng(0)
    x, kind = random.uniform(0, 10, 1_000_000), np.zeros(1_000_000, dtype=int)
    kind[:15] = 1
    y = (2 + kind) * x / (1 + x) + random.normal(0, 0.01, len(x))
    bench = bench_on(
        pd.DataFrame({"x": x, "y": y, "kind": kind}), "x", "y", "michaelis_menten", by="kind"
    )
    assert len(bench.source.points(bench.state).spanning) < 1100
    assert start_of(bench)["vmax[1]"] == approx(3, rel=0.02)
