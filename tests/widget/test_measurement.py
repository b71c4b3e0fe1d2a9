"""Limits such as `<0.05` and `ND`, and SDs of x, with no Python. The decays are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.engine.test_censored import decay
from tests.export.runners import run, run_fits
from tests.widget.pages import ask, control, controls, drawn, page_of, send, text_of, type_in

MODEL = "exponential_decay"
CASES = json.loads((Path(__file__).parents[1] / "answers" / "errors_in_x.json").read_text())
YORK = pd.DataFrame(CASES["cases"][0]["data"])
LIMITED = decay()
WORDED = LIMITED.replace({"<0.1": "ND"}).assign(lod=0.1)
BELOW = np.flatnonzero(LIMITED["y"] == "<0.1")
EXPECTED = nl.fit(MODEL, LIMITED, x="x", y="y")


def opened(data, **keywords):
    return nl.CurveFitter(data, x="x", y="y", model=MODEL, **keywords)


def mark(w, name):
    found = w._screen.chart._marks[name]
    assert found in w.figure.marks
    return found


def verdict(w):
    return text_of(page_of(w).verdict)


def assert_it_lasts(w, data):
    """In a saved state, in a cell that opens the widget, and in a cell that fits."""
    again = nl.CurveFitter(data, state=json.dumps(w.state))
    ask(again, tab=w.bench.desk.tab)
    w.bench.jobs.wait()
    assert drawn(again.figure) == drawn(w.figure) and verdict(again) == verdict(w)
    reopened = run(w.to_code(target="widget", embed_data=True)).fitter
    reopened.bench.jobs.wait()
    refitted = run_fits(w.to_code(embed_data=True)).fit
    for fit in (reopened.result, refitted):
        assert fit.loglik == pytest.approx(w.result.loglik, rel=1e-9)


def test_limits_are_arrows_and_enter_the_fit():
    w = nl.CurveFitter(LIMITED)
    send(w, "fit")
    assert w.result.params.to_dict() == pytest.approx(EXPECTED.params.to_dict())
    arrows = mark(w, "limits 0").y.reshape(len(BELOW), -1)
    assert (arrows[:, 0] == 0.1).all() and (arrows[:, 3] < 0.1).all()
    assert len(mark(w, "points circle").x) == len(LIMITED) - len(BELOW)
    assert np.flatnonzero(page_of(w).rows["side"]).tolist() == BELOW.tolist()
    assert "detection limit" not in page_of(w).side
    assert_it_lasts(w, LIMITED)


@pytest.mark.parametrize("tab", ["groups", "start", "summary", "residuals", "predict", "figure"])
def test_every_tab_takes_limits(tab):
    w = opened(WORDED, detection_limit="lod", by="g", variance=nl.Power(power=0.5))
    send(w, "fit")
    for field, value in [("smoother", True), ("bars", "sd"), ("log_y", True)]:
        send(w, "set_view", field=field, value=value)
    text = ask(w, tab=tab, at_x="3", at_y="0.5", bootstrap=tab == "predict")
    assert w.bench.notice is None and "wrong" not in text and "holds" not in text


def test_replicates_with_a_limit_have_no_mean():
    w = opened(LIMITED)
    send(w, "set_view", field="bars", value="sd")
    assert set(mark(w, "means circle").x) == set(LIMITED["x"]) - set(LIMITED["x"][BELOW])


@pytest.mark.parametrize("text", ["0,1", "<0.1", "lod"])
def test_a_word_waits_for_its_limit(text):
    w = nl.CurveFitter(WORDED, x="x", y="y")
    send(w, "fit")
    assert w.result is None and f"in {len(BELOW)} rows" in verdict(w)
    assert verdict(nl.CurveFitter(WORDED, state=w.state)).startswith("⚠ A word such as ND")
    type_in(w, "Detection limit", "LOD")
    assert "lod" in page_of(w).side and control(w, "Detection limit")["aria-invalid"]
    type_in(w, "Detection limit", text)
    send(w, "fit")
    assert w.result.loglik == pytest.approx(EXPECTED.loglik)
    assert_it_lasts(w, WORDED)
    type_in(w, "Detection limit", "0.15")
    assert w.result.loglik != pytest.approx(EXPECTED.loglik)
    send(w, "undo")
    assert w.result.loglik == pytest.approx(EXPECTED.loglik)


def test_a_word_may_mean_that_nothing_was_measured():
    w = opened(WORDED)
    send(w, **next(one for one in controls(w) if one["message"]["do"] == "set_rows")["message"])
    assert w.fit().n == len(WORDED) - len(BELOW)
    type_in(w, "Detection limit", "0.1")
    assert len(mark(w, "excluded circle").x) == len(BELOW)


def test_the_limit_goes_with_its_column():
    w = opened(WORDED, detection_limit="lod")
    w.data = WORDED.drop(columns="lod")
    assert control(w, "Detection limit")["placeholder"] == "needed"


def test_what_limits_rule_out_is_disabled_with_the_reason():
    w = opened(LIMITED)
    assert "a robust fit has none" in ask(w, tab="groups") and "disabled" in control(w, "Loss")
    send(w, "set_rows", rows=BELOW.tolist(), exclude=True)
    type_in(w, "Loss", "huber")
    send(w, "restore_rows")
    assert "censored values" in verdict(w)
    type_in(w, "Loss", "squares")
    assert w.fit().converged


def test_a_plate_and_a_wide_table_take_a_limit():
    wide = WORDED.pivot(index="x", columns="g", values="y").reset_index()
    w = nl.CurveFitter(wide, x="x", y=["p", "q"], model=MODEL)
    type_in(w, "Detection limit", "0.1")
    assert w.fit().loglik == pytest.approx(EXPECTED.loglik)
    assert_it_lasts(w, wide)
    w = opened(WORDED, each="g")
    type_in(w, "Detection limit", "0.1")
    send(w, "fit")
    assert "2 curves: 2 sound" in verdict(w)


def test_an_unknown_may_be_a_limit():
    more = pd.DataFrame({"x": np.nan, "y": ["0.5", "ND", ">3"], "sample": [*"abc"]})
    data = pd.concat([WORDED, more], ignore_index=True)
    w = opened(data, detection_limit=0.1)
    send(w, "fit")
    assert ask(w, tab="unknowns").count("only a limit") >= 1
    assert_it_lasts(w, data)


def test_yorks_line_has_bars_both_ways_and_chi_squared():
    w = nl.CurveFitter(YORK, x="x", y="y", model="linear")
    assert "SDs of x need SDs of y" in ask(w, tab="groups")
    type_in(w, "Weights", "sy")
    type_in(w, "Weights are read", "known_sd")
    type_in(w, "SDs of x", "sx")
    send(w, "fit")
    assert w.result.params.tolist() == pytest.approx([5.4799, -0.4805], abs=1e-4)
    assert "χ² = 11.87 on 8 df, P = 0.16" in text_of(page_of(w).side)
    across, up = (
        np.diff(v.reshape(2, -1, 3)[..., :2])[..., 0]
        for v in (mark(w, "bars").x, mark(w, "bars").y)
    )
    assert [*up[0], *across[1]] == pytest.approx([*2 * YORK["sy"], *2 * YORK["sx"]])
    assert "weights" not in control(w, "Weights are read")["options"]
    assert_it_lasts(w, YORK)
    assert "would take each x as exact" in ask(w, tab="code", target="scipy")
    ask(w, tab="groups")
    type_in(w, "Weights", "")
    assert w.fit().spec.sd_x is None and "χ²" not in page_of(w).side
