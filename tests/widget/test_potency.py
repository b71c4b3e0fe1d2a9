"""The Potency tab, and molar doses in fields. All data are simulated."""

import numpy as np
import pytest

import nlwidgets as nl
from tests.data.plates import REPS, SETS, inhibited, wide_plate
from tests.widget.pages import ask, control, controls, page_of, reply_to, send, text_of, type_in

PLATE = wide_plate()


def test_potencies_are_a_click_away_and_are_saved_and_exported():
    w = nl.CurveFitter(PLATE, "conc", SETS, "dose_response", by={"ec50": "series"})
    fit = w.fit()
    text = ask(w, tab="potency")
    assert f"A, EC50 {fit.params['ec50[A]'] * 1e9:.4g} nM" in text
    assert f"B, pEC50 {-np.log10(fit.params['ec50[B]']):.4g}" in text
    assert "B / A" in text
    assert "not parallel" not in text
    type_in(w, "Effects", "80%, 50")
    type_in(w, "Unit of the doses", "mM")
    type_in(w, "Reference", "B")
    text = ask(w)
    assert "A, EC80" in text
    assert f"B, pEC50 {3 - np.log10(fit.params['ec50[B]']):.4g}" in text
    assert "A / B" in text
    again = nl.CurveFitter(PLATE, state=w.state)
    assert ask(again, tab="potency") == text
    code = w.to_code(data_name="plate")
    assert 'fit.potency(percent=[50, 80], unit="mM")' in code
    assert 'fit.relative_potency(reference="B")' in code
    assert "Potency ratios" in reply_to(w, "report")
    type_in(w, "Effects", "150")
    assert "between 0 and 100" in ask(w)


def test_the_tab_is_only_for_doses_and_says_when_curves_are_not_parallel():
    w = nl.CurveFitter(PLATE, "conc", SETS, "dose_response", by="series")
    w.fit()
    assert "own bottom, top and hill, so the curves are not parallel" in ask(w, tab="potency")
    assert "Potency" not in ask(nl.CurveFitter(PLATE, "conc", "A1", "linear"))


@pytest.mark.parametrize(
    ("header", "written", "model", "name", "expected"),
    [
        ("conc", lambda c: c, "dose_response", "ec50", "3e-9"),
        ("conc (µM)", lambda c: c * 1e6, "log_logistic4", "e", "0.003"),
        ("log conc", np.log10, "dose_response_log", "log_ec50", "-8.523"),
    ],
)
def test_a_dose_is_typed_with_its_unit(header, written, model, name, expected):
    data = PLATE[1:].assign(**{header: lambda table: written(table.conc)})
    w = nl.CurveFitter(data, header, REPS, model)
    type_in(w, f"Start of {name}", "3 nM")
    assert control(w, f"Start of {name}")["value"] == expected
    fit = w.fit()
    at = fit.predict({header: [written(2e-9)]})["fit"].iloc[0]
    assert f"{at:.4g}" in ask(w, tab="predict", at_x="2nM; 1 uM")


def test_a_unit_is_refused_where_it_cannot_be_converted():
    w = nl.CurveFitter(inhibited().rename(columns={"i": "i_uM"}), "s", "v", "mixed_inhibition")
    type_in(w, "Start of kic", "500 nM")
    assert control(w, "Start of kic")["value"] == "0.5"
    type_in(w, "Start of km", "3 nM")
    assert "s is not known to be molar" in text_of(page_of(w).side)
    type_in(w, "Start of vmax", "3 nM")
    assert "“3 nM” is not a number" in text_of(page_of(w).side)


def test_a_weak_compound_gets_no_number_until_it_shares_the_plateau():
    weak = 100 / (1 + (PLATE.conc.to_numpy()[:, None] / 5e-6) ** 0.9) + [-2, 2]
    weak[-1] -= 4
    plate = PLATE.assign(B1=weak[:, 0], B2=weak[:, 1])
    w = nl.CurveFitter(plate)
    assert w.model == "dose_response"
    w.fit()
    assert "B, EC50 * – –" in ask(w, tab="potency")
    (share,) = (one for one in controls(w) if one["message"]["do"] == "share")
    send(w, **share["message"])
    assert not w.result.flags
    assert f"B, EC50 * {w.result.params['ec50[B]'] * 1e6:.4g} µM" in ask(w)


def test_the_parameters_that_are_named_choose_the_model_and_a_slip_is_refused():
    assert nl.CurveFitter(PLATE, by={"ec50": "series"}).model == "dose_response"
    with pytest.raises(nl.InputError, match=r"`ic50`.*`ec50`"):
        nl.CurveFitter(PLATE, model="dose_response", by={"ic50": "series"})


def test_an_ec50_with_no_upper_limit_gets_no_number_even_among_the_doses():
    conc = np.repeat(30 / 3.0 ** np.arange(8), 2)
    y = np.random.default_rng(0).normal(100 / (1 + conc / 25), 5)
    w = nl.CurveFitter({"conc": conc, "y": y}, "conc", "y", "dose_response")
    ec50 = w.fit().potency().loc["EC50"]
    assert ec50["upper"] == np.inf and not ec50["extrapolated"]
    assert "EC50 – –" in ask(w, tab="potency")
