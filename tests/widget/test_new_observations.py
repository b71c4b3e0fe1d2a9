"""Prediction intervals take nothing from the row that happens to come first."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from nlwidgets.workbench.answers import y_at_x
from nlwidgets.workbench.drawing import draw
from tests.widget.pages import RATES, ask, fitter, send
from tests.workbench.benches import refused, settled

DATA = RATES.assign(
    sd=1 + 20 * RATES["conc"],
    own=np.where(RATES["state"] == "treated", 2.0, 9.0),
    day=np.resize(["mon", "tue"], len(RATES)),
    date=pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(len(RATES)) % 5, unit="D"),
    n=250 + 10 * (np.arange(len(RATES)) % 4),
)
NEEDING = {
    "sd": ({"sd": "sd"}, "sd", "5", 5),
    "weights": ({"weights": "1/sd"}, "sd", "5", 5),
    "covariate": ({"variance": nl.Power(of="sd")}, "sd", "5", 5),
    "dates": ({"variance": nl.Exponential(of="date")}, "date", "2024-05-03", DATA["date"][2]),
    "trials": ({"family": nl.Binomial("n")}, "n", "40", 40),
}
KNOWN = {
    "strata": ({"variance": nl.PerGroup("state")}, 2),
    "strata_in_groups": ({"variance": nl.PerGroup("day"), "by": "state"}, 4),
    "strata_are_groups": ({"variance": nl.PerGroup("state"), "by": "state"}, 2),
    "an_sd_for_each_group": ({"sd": "own", "by": "state"}, 2),
    "weights_of_x": ({"weights": "1/conc"}, 1),
    "weights_of_y": ({"weights": "1/rate^2"}, 1),
}


def predicting(data, options):
    widget = fitter(data, **options)
    widget.fit()
    send(widget, "set_view", field="band", value="prediction")
    ask(widget, tab="predict", at_x="0.5")
    return widget


def seen(widget, view):
    """The widget's own views stay connected."""
    on_change = widget.bench.on_change
    found = settled(widget.bench, view)
    widget.bench.on_change = on_change
    return found


def legend_of(widget):
    return [key.text for key in seen(widget, draw).legend]


@pytest.mark.parametrize("case", NEEDING)
def test_a_value_that_varies_between_rows_is_asked_for_used_and_saved(case):
    options, name, text, value = NEEDING[case]
    widget = predicting(DATA, options)
    assert not seen(widget, draw).bands
    assert f"for a prediction band, give the new observation's {name}" in legend_of(widget)
    assert f"depends on its {name}" in ask(widget)
    send(widget, "hold", name=name, value=text)
    expected = widget.result.predict({"conc": [0.5], name: value}, "prediction")
    assert_allclose(seen(widget, y_at_x)[["lower", "upper"]], expected[["lower", "upper"]])
    assert f"95% prediction band for {name} = {text}" in legend_of(widget)
    again = nl.CurveFitter(DATA, state=json.loads(json.dumps(widget.state)))
    assert_allclose(seen(again, draw).bands[0].y, seen(widget, draw).bands[0].y)
    send(widget, "hold", name=name, value="")
    assert not seen(widget, draw).bands


@pytest.mark.parametrize("case", KNOWN)
def test_reversing_the_table_changes_no_band_and_no_interval(case):
    options, count = KNOWN[case]
    widgets = [predicting(data, options) for data in (DATA, DATA[::-1])]
    tables = [seen(widget, y_at_x).sort_index() for widget in widgets]
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)
    bands = [np.sort([band.y for band in seen(widget, draw).bands], axis=0) for widget in widgets]
    assert len(bands[0]) == len(tables[0]) == count
    assert_allclose(*bands, atol=0.01)


def test_each_stratum_has_its_own_interval_and_key():
    widget = predicting(DATA, KNOWN["strata"][0])
    states = ["treated", "untreated"]
    expected = widget.result.predict({"conc": 0.5, "state": states}, "prediction")
    found = seen(widget, y_at_x).loc[[f"{state}, 0.5" for state in states]]
    assert_allclose(found["upper"], expected["upper"])
    assert set(states) <= set(legend_of(widget))


@pytest.mark.parametrize(("case", "text"), [("sd", "0"), ("trials", "2.5"), ("trials", "-3")])
def test_an_impossible_value_is_refused(case, text):
    options, name, *_ = NEEDING[case]
    assert "must be" in refused(predicting(DATA, options).bench, "hold", name=name, value=text)
