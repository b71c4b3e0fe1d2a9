"""Rows with no x are read from the curve. The data are simulated."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.inference.test_calibration import ELISA, STANDARDS, UNKNOWNS
from tests.widget.pages import ask, fitter, page_of, send, text_of, type_in

PLATE = pd.concat([STANDARDS, UNKNOWNS], ignore_index=True).rename(columns={"sample": "tube"})
PLATE["fold"] = 10


def opened(data=PLATE):
    w = nl.CurveFitter(data, x="x", y="y", model="dose_response")
    send(w, "fit")
    ask(w, tab="unknowns")
    type_in(w, "Sample column", "tube")
    type_in(w, "Dilution column", "fold")
    return w


def test_the_tab_is_there_only_for_rows_with_no_x():
    assert "Unknowns" not in ask(fitter())


def test_unknowns_are_no_mark_against_a_candidate():
    assert "⚠" not in ask(opened(), tab="compare")


def test_the_samples_follow_the_choices_and_undo_and_are_saved():
    w = opened()
    text = ask(w)
    assert "A 215.5 179.3 to 253.7 ✓ ok 2" in text and "above the curve's range" in text
    assert "out of range" in text
    assert "8.192 8.74 107%" in text
    assert "The 14 rows with no x can be read from the curve." in text_of(page_of(w).verdict)
    assert "left out" not in text_of(page_of(w).verdict)
    assert ask(nl.CurveFitter(PLATE, state=w.state), tab="unknowns") == text
    send(w, "use_row", row=16, value=False)
    alone = ELISA.calibrate([0.4436], dilution=10).iloc[0]
    assert f"A {alone['estimate']:.4g} {alone['lower']:.4g} to" in ask(w, wells=True)
    send(w, "undo")
    send(w, "undo")
    assert "A 21.55 17.93 to 25.37 ✓ ok 2" in ask(w)


def test_the_wells_lie_on_the_curve_or_at_the_edge():
    w = opened()
    on_curve, beyond = w.figure.marks[-2:]
    assert len(on_curve.x) + len(beyond.x) == len(UNKNOWNS)
    assert_allclose(ELISA.predict(10**on_curve.x)["fit"], on_curve.y, rtol=1e-6)
    send(w, "set_unknowns", field="read", value=False)
    assert on_curve not in w.figure.marks and "14 rows with missing" in page_of(w).verdict


def test_new_data_keep_the_choices_that_apply():
    w = opened()
    w.data = PLATE.drop(columns="fold").assign(y=np.where(PLATE["tube"] == "A", 1.3791, PLATE["y"]))
    assert "A 102.5" in ask(w, tab="unknowns")
    assert "A 102.5" in ask(nl.CurveFitter(w.data, state=w.state), tab="unknowns")


def test_a_dilution_written_as_a_fraction_is_pointed_out():
    assert "concentrated" not in ask(opened())
    assert "holds 0.1, which was read as a sample" in ask(opened(PLATE.assign(fold=0.1)))
