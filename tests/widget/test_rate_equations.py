"""Rate equations in the widget, in its saved state and in exported cells."""

import numpy as np
import pytest
from pytest import approx

import nlwidgets as nl
from benchmarks.systems import SYSTEMS
from nlwidgets.workbench.verdict import verdict
from tests.export.runners import assert_agrees, assert_same, assert_tidy, run, run_fits
from tests.widget.pages import ask, control, page_of, reply_to, send, text_of, type_in

FLU = nl.datasets.load("influenza")
SIR = """
    infection = beta*S*I/763
    S' = -infection                 # those who can still fall ill
    I' = infection - gamma*I
    S(0) = 762
    I(0) = 1
    in_bed ~ I
"""
RATES = {"beta": 1.66922614, "gamma": 0.443450194}


def test_the_lines_of_nl_fit_are_fitted_saved_and_exported():
    w = nl.CurveFitter(FLU, model=SIR)
    assert (w.bench.state.x, w.bench.state.y) == ("day", "in_bed")
    assert "S&#x27;" in page_of(w).side
    send(w, "fit")
    assert w.result.params.to_dict() == approx(RATES, rel=1e-6)
    assert_same(run_fits(reply_to(w, "export"), df=FLU).fit, w.result)
    again = nl.CurveFitter(FLU, state=w.state)
    again.bench.jobs.wait()
    assert page_of(again).side == page_of(w).side
    for tab in ("models", "start", "groups", "summary", "residuals", "compare", "predict", "code"):
        assert "Error" not in ask(w, tab=tab).replace("Errors", "")
    assert "R cell cannot express rate equations" in ask(w, target="r")
    assert "<mi>S&#x27;</mi>" in reply_to(w, "report")


def test_a_named_system_opens_as_text_that_can_be_edited():
    w = nl.CurveFitter(FLU, x="day", y="in_bed")
    assert "SIR epidemic" in ask(w, tab="models", search="outbreak")
    send(w, "set_model", value="sir")
    text = control(w, "Formula")["value"]
    assert "I(1) = I0" in text
    assert "rate of recovery" in text_of(page_of(w).side)
    send(w, "tie", name="N", value="763")
    send(w, "fit")
    assert w.result.name == "SIR epidemic"
    text = control(w, "Formula")["value"]
    type_in(w, "Formula", text.replace("- gamma*I", "- gamma*I^p"))
    send(w, "fit")
    assert list(w.result.params.index) == ["beta", "gamma", "p", "I0"]
    assert "rate of recovery" in str(run_fits(reply_to(w, "export"), df=FLU).fit.summary())


def test_initial_values_that_no_line_gives_are_written_out_at_the_first_x():
    w = nl.CurveFitter(FLU.iloc[5:], x="day", y="in_bed", model="x' = -k*x*day; x")
    assert w.bench.state.draft.model == "x' = -k*x*`day`; x\nx(6) = x_0"
    send(w, "fit")
    expected = nl.fit("in_bed ~ x_0*exp(-k*(day^2 - 36)/2)", FLU.iloc[5:])
    assert w.result.params.to_dict() == approx(expected.params.to_dict(), rel=1e-5)


@pytest.mark.parametrize("name", ["pendulum", "progress curves", "infusion", "indirect response"])
def test_the_scipy_cell_reproduces_a_system(name, tmp_path):
    _, data = SYSTEMS[name].draw(np.random.default_rng(1), noise=0.01)
    data["batch"] = np.arange(len(data)) % 2
    options = {"by": {"c": "batch"}, "fixed": {"v_0": 1}} if name == "pendulum" else {}
    fit = nl.fit(SYSTEMS[name].formula, data, x="t", **options)
    code = fit.to_code("scipy")
    assert_agrees(run(code).estimates, fit, 1e-3, 1e-3)
    assert_tidy([code, fit.to_code(), nl.fit(SIR, FLU).to_code("scipy")], tmp_path)


def test_the_verdict_doubts_a_column_in_a_rate_that_changes_with_time():
    warming = FLU.assign(heat=1 + FLU.day / 10)
    w = nl.CurveFitter(warming, x="day", y="in_bed", model="I' = (r - q*day)*heat*I; I")
    send(w, "fit")
    assert not w.result.flags
    assert "`heat`" in verdict(w.bench).text and verdict(w.bench).tone == "warning"
