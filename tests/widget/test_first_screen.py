"""The first screen is a chart, a model and Fit. The rest comes when it is of use."""

import numpy as np
import pandas as pd

import nlwidgets as nl
from tests.widget.pages import ask, controls, fitter, page_of, send

USUAL = ["models", "start", "groups", "summary", "residuals", "compare", "predict", "code"]
#: A simulated ELISA: seven twofold standards and a blank, and one unknown, in duplicate.
CONC = np.repeat([0, *1000 / 2 ** np.arange(7), 200], 2)
ELISA = pd.DataFrame(
    {
        "conc": [*CONC[:-2], None, None],
        "od": np.random.default_rng(0).normal(0.05 + 2.8 * CONC / (CONC + 450), 0.02),
    }
)


def tabs(widget):
    return [one["message"]["value"] for one in controls(widget) if one.get("role") == "tab"]


def labels(widget):
    return {one.get("aria-label") for one in controls(widget)}


def test_what_is_about_a_result_waits_for_the_first_fit():
    w = nl.CurveFitter(ELISA, "conc", "od", "dose_response")
    assert tabs(w) == USUAL and not {"Level", "Replicates"} & labels(w)
    send(w, "fit")
    assert set(tabs(w)) - set(USUAL) == {"potency", "unknowns", "figure"}
    assert {"Level", "Replicates"} <= labels(w)
    ask(w, tab="figure")
    send(w, "undo")
    assert set(tabs(w)) - set(USUAL) == {"figure"}


def test_peaks_are_offered_for_many_values_of_x_or_a_model_that_has_one():
    assert "peaks" not in tabs(fitter())
    assert "peaks" in tabs(fitter(model="gaussian"))
    x = np.linspace(1, 9, 40)
    assert "peaks" in tabs(fitter(pd.DataFrame({"conc": x, "rate": np.sqrt(x)})))


def test_twofold_standards_open_on_a_log_axis():
    assert nl.CurveFitter(ELISA, "conc", "od", "dose_response").bench.state.view.log_x


def test_brackets_stretch_only_round_a_fraction():
    assert "<mo>(" not in page_of(fitter(model="logistic")).side
    assert "<mo>(" in page_of(fitter(model="dose_response")).side
