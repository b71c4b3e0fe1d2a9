"""Sketches, and the axes during a drag. Simulated data."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.widget.pages import page_of, send, text_of

DOSES = np.repeat([0, 0.001, 0.01, 0.1, 1, 10, 100], 3)
DOSE_DATA = pd.DataFrame({"x": DOSES, "y": 10 + 90 / (1 + DOSES / 0.05) + np.sin(np.arange(21))})
X = np.linspace(400, 700, 61)
PEAK_DATA = pd.DataFrame({"x": X, "y": 3 * np.exp(-((X - 480) ** 2) / 800) + np.sin(X) / 20})


def sketch(widget, x, y):
    send(widget, "sketch", points=np.c_[x, y].tolist())
    return widget.start


def test_an_s_drawn_from_the_zero_dose_on_a_log_axis():
    widget = nl.CurveFitter(DOSE_DATA, x="x", y="y", model="log_logistic4")
    send(widget, "view", field="log_x", value=True)
    x = np.append([0, 0, 0], np.geomspace(5e-4, 100, 50))
    start = sketch(widget, x, 20 + 70 / (1 + (x / 2) ** 1.5))
    assert dict(start) == pytest.approx({"b": 1.5, "c": 20, "d": 90, "e": 2}, rel=0.05)


@pytest.mark.parametrize("model", ["gaussian", "ymax*exp(-(x-x0)^2/(2*s^2))"])
def test_one_flank_of_a_peak_gives_a_peak_of_moderate_height(model):
    widget = nl.CurveFitter(PEAK_DATA, x="x", y="y", model=model)
    x = np.linspace(540, 620, 40)
    y = 2.5 * np.exp((x - 620) / 25)
    start = sketch(widget, x, y)
    assert 2 < start["ymax"] < 30
    assert nl.models["gaussian"](x, **start) == pytest.approx(y, abs=0.2)


def test_a_shape_that_the_model_cannot_take_is_refused():
    widget = nl.CurveFitter(PEAK_DATA, x="x", y="y", model="linear")
    before = dict(widget.start)
    assert sketch(widget, X, 1.5 + 1.4 * np.sin(X / 15)) == before
    assert "cannot take that shape" in text_of(page_of(widget).verdict)


def test_a_drag_leaves_the_axis_still_and_a_typed_value_stretches_it():
    widget = nl.CurveFitter(PEAK_DATA, x="x", y="y", model="gaussian")
    axis = page_of(widget).scene["y"]
    send(widget, "move", values={"ymax": axis["high"]})
    assert page_of(widget).scene["y"] == axis
    widget.start["ymax"] = 1.2 * axis["high"]
    stretched = page_of(widget).scene["y"]
    assert stretched["high"] > 1.2 * axis["high"]
    send(widget, "move", values={"ymax": 1})
    assert page_of(widget).scene["y"] == stretched
