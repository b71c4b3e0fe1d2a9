"""A field shows what is held, holds what was typed, and marks what it refuses."""

import copy

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from tests.export.runners import run_fits
from tests.widget.pages import RATES, ask, control, fitter, page_of, send, text_of, type_in


def simulated_line():
    x = np.linspace(1549.8, 1550.9, 80)
    y = 5 * np.exp(-((x - 1550.3217) ** 2) / 0.01) + np.random.default_rng(0).normal(0, 0.1, len(x))
    return {"nm": x, "signal": y}


def test_a_decimal_comma_is_what_is_fitted():
    w = fitter(fixed={"km": 0.1})
    type_in(w, "Value of km", "0,07")
    send(w, "fit")
    assert w.result.fixed["km"] == 0.07


@pytest.mark.parametrize(
    ("label", "text", "good"),
    [
        ("Value of km", "0..7", "0.07"),
        ("Start of vmax", "lots", "150"),
        ("Lower bound of vmax", "?", "1"),
        ("Weights", "1/nothing", "1/conc"),
        ("Formula", "a*(x", "a*x"),
    ],
)
def test_a_refused_field_is_marked_where_it_is_and_is_not_fitted_past(label, text, good):
    w = fitter(fixed={"km": 0.1})
    ask(w, bounds="vmax", tab="models" if label == "Formula" else "groups")
    type_in(w, label, text)
    send(w, "set_view", field="log_x", value=True)
    send(w, "fit")
    assert w.result is None
    assert (control(w, label)["value"], control(w, label)["aria-invalid"]) == (text, "true")
    assert "Correct the marked field" in page_of(w).verdict
    type_in(w, label, good)
    send(w, "fit")
    assert w.result.converged
    assert "aria-invalid" not in control(w, label)


@pytest.mark.parametrize("message", [{"do": "discard"}, {"do": "move", "values": {"km": 0.3}}])
def test_refused_text_goes_when_it_is_discarded_or_overtaken(message):
    w = fitter()
    type_in(w, "Start of km", "abc")
    type_in(w, "Start of vmax", "150")
    assert control(w, "Start of km")["value"] == "abc"
    send(w, **message)
    assert float(control(w, "Start of km")["value"]) == approx(w.start["km"], rel=1e-3)
    assert w.fit().converged


def test_a_place_far_from_zero_has_the_digits_of_its_axis():
    w = nl.CurveFitter(simulated_line(), "nm", "signal", "gaussian")
    assert float(control(w, "Start of x0")["value"]) == approx(w.start["x0"], abs=0.001)
    ask(w, bounds="x0")
    type_in(w, "Lower bound of x0", "1550.1")
    type_in(w, "Upper bound of x0", "1550.45")
    type_in(w, "Start of x0", "1550.32")
    assert control(w, "Start of x0")["value"] == "1550.32"
    assert control(w, "Upper bound of x0")["value"] == "1550.45"
    send(w, "fit")
    assert "1550.31 " in ask(w, tab="predict", at_x="1550.31")
    type_in(w, "Start of x0", "1551")
    assert "between 1550.1 and 1550.45" in page_of(w).side


@pytest.mark.parametrize("every", ["D", "7D", "10min"])
def test_a_date_that_is_fixed_is_the_one_that_is_shown(every):
    data = nl.datasets.load("xia_logistic")
    data["Time"] = pd.date_range("2024-04-01 09:00", periods=len(data), freq=every)
    w = nl.CurveFitter(data, "Time", "N", "logistic")
    shown = control(w, "Start of tm")["value"]
    send(w, "fix", name="tm", value=True)
    for text in (shown, "2024-04-01 10:30:15"):
        assert control(w, "Value of tm")["value"] == text
        held = data["Time"][0] + pd.Timedelta(days=w.fit().fixed["tm"])
        assert held.round("ms") == pd.Timestamp(text)
        type_in(w, "Value of tm", "2024-04-01 10:30:15")


@pytest.mark.parametrize("left", ["v =", "v=", "y =", "`v` =", "v(S) =", "v ~"])
def test_the_formula_box_takes_the_left_side_that_its_label_shows(left):
    w = nl.CurveFitter(RATES.rename(columns={"conc": "S", "rate": "v"}), "S", "v", "linear")
    assert "v = " in ask(w, tab="models")
    type_in(w, "Formula", f"{left} Vmax*S/(Km+S)")
    assert w.fit().params["Vmax"] == approx(190.8, abs=0.1)
    type_in(w, "Formula", "S = a*x")
    assert "Type only what follows the =" in text_of(page_of(w).tabs)


def test_an_equation_names_the_columns_when_a_widget_is_opened_on_it():
    w = nl.CurveFitter(RATES, model="rate = a*conc/(b + conc)")
    assert w.fit().formula == "rate ~ a*conc/(b + conc)"


def test_the_hint_for_weights_can_be_typed():
    w = nl.CurveFitter(RATES.rename(columns={"conc": "conc (M)"}), "conc (M)", "rate", "power")
    ask(w, tab="groups")
    type_in(w, "Weights", control(w, "Weights")["placeholder"].partition(", or ")[2])
    expected = nl.fit("rate ~ power(conc)", RATES, weights="1/conc")
    assert w.fit().params.to_dict() == approx(expected.params.to_dict())


def test_setting_an_item_of_start_moves_the_curve():
    w = fitter()
    vmax = w.start["vmax"]
    w.start["km"] = 2
    assert w.start == {"vmax": vmax, "km": 2}
    assert control(w, "Start of km")["value"] == "2"
    w.start.update(vmax=100)
    copy.copy(w.start)["vmax"] = 1
    assert w.start == {"vmax": 100, "km": 2}
    with pytest.raises(nl.InputError, match="no free parameter"):
        w.start["k"] = 2
    with pytest.raises(nl.InputError, match="has a start"):
        del w.start["km"]


def test_no_other_change_from_code_is_dropped_in_silence():
    w = fitter()
    w.state["settings"]["y"] = "conc"
    assert w.state["settings"]["y"] == "rate"
    with pytest.raises(nl.InputError, match="`fixed` cannot be assigned"):
        w.fixed = {"km": 1}


@pytest.mark.parametrize(("name", "power"), [("1/y", 0.5), ("1/y²", 1)])
def test_a_fixed_power_is_chosen_by_name_and_is_saved_and_exported(name, power):
    w = fitter()
    send(w, "set_errors", field="variance", value=name)
    assert f"Variance weights {name}," in ask(w, tab="groups")
    fit = w.fit()
    assert fit.spec.variance == nl.Power(power=power) and name in fit.name
    assert run_fits(fit.to_code(embed_data=True)).fit.spec.variance == fit.spec.variance
    assert nl.CurveFitter(RATES, state=w.state).fit().params.equals(fit.params)
    assert fitter(variance=nl.Power(power=power)).fit().name == fit.name
    type_in(w, "Power of the SD", "0,75")
    assert w.fit().spec.variance == nl.Power(power=0.75)
    send(w, "set_errors", field="variance", value="power")
    assert w.fit().spec.variance == nl.Power()


def test_one_sd_for_all_rows_is_typed_as_the_weights_and_is_saved_and_exported():
    w, given = fitter(), fitter(sd=2.5, known_sd=True)
    send(w, "set_errors", field="weights", value="2.5")
    send(w, "set_errors", field="weighting", value="known_sd")
    fit = w.fit()
    assert fit.se.equals(nl.CurveFitter(RATES, state=given.state).fit().se)
    assert run_fits(fit.to_code(embed_data=True)).fit.se.equals(fit.se)


def test_a_refused_power_is_marked_and_is_not_fitted_past():
    w = fitter(variance=nl.Power(power=1))
    ask(w, tab="groups")
    type_in(w, "Power of the SD", "abc")
    send(w, "fit")
    assert w.result is None
    assert control(w, "Power of the SD")["aria-invalid"] == "true"
    type_in(w, "Power of the SD", "0,5")
    send(w, "fit")
    assert w.result.error_params["power"] == 0.5
