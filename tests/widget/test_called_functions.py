"""A function that cannot be traced: in the widget, in cells and in exercises. Simulated data."""

import functools
import json
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nlwidgets as nl
from tests.engine.test_python_functions import TIMES, convolved, depleted, simulate, staged, voigt
from tests.export.runners import assert_tidy, notebook, run, run_fits
from tests.widget.pages import ask, page_of, post, send, text_of

DECAY = simulate(convolved, TIMES, [900, 2.6, 15])


def opened(function=convolved, data=DECAY, **keywords):
    return nl.CurveFitter(data, **{"x": "x", "y": "y", **keywords}, model=function)


def handles(widget):
    """The values, and where the grips are on the true curve."""
    scene = page_of(widget).scene
    values = scene["groups"][scene["lead"]]["values"]
    return values, [handle["grip"]["x"] for handle in scene["description"]["handles"]]


def heights(values, xs):
    return np.interp(xs, TIMES, convolved(TIMES, **values))


def assert_is_well(widget):
    page = page_of(widget)
    assert "went wrong" not in text_of(page.verdict + page.side + page.tabs)
    json.dumps(page.scene, allow_nan=False)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_handle_pulls_the_true_curve_through_the_pointer(grouped):
    data = pd.concat([DECAY.assign(g="a"), DECAY[:100].assign(g="b", y=DECAY.y * 1.4)])
    widget = opened(data=data, by={"amplitude": "g"}) if grouped else opened()
    values, places = handles(widget)
    aims = heights(values, places) * np.where(np.arange(len(places)) == 1, 0.7, 1)
    pull = {
        "values": values,
        "stages": [[[1, x, y] for x, y in zip(places, aims.tolist(), strict=True)]],
        "anchors": {name: [value, 1, 0] for name, value in values.items()},
    }
    with mock.patch.object(page_of(widget), "send") as sent:
        post(widget, "follow", ticket="view.", **pull)
    answer = sent.call_args.args[0]["curve"]["tangents"][0]
    assert answer["rows"]["heights"][:120] == pytest.approx(convolved(TIMES, **answer["values"][0]))
    assert not widget.bench.can_undo
    send(widget, "pull", **pull)
    assert heights(handles(widget)[0], places) == pytest.approx(aims, abs=3)
    assert_is_well(widget)


def test_the_other_handles_give_way_before_a_parameter_runs_off():
    widget = opened(depleted, simulate(depleted, np.linspace(0, 300, 25), [0.5, 20]))
    values, times = handles(widget)[0], np.array([0.0, 30, 60])
    aims = depleted(times, **values) + np.array([0, 0, 25])
    marks = np.c_[[0.03, 0.03, 1], times, aims].tolist()
    anchors = {name: [value, value, 1e-4] for name, value in values.items()}
    send(widget, "pull", values=values, stages=[marks], anchors=anchors)
    assert depleted(times, **widget.start)[2] == pytest.approx(aims[2], abs=0.3)
    assert widget.start["km"] < 1000 * values["km"]


def test_every_tab_and_edit_works(capsys):
    def chatty(t, amplitude, tau, dark):
        print("called")
        if tau > 40:
            raise RuntimeError("too slow")
        return convolved(t, amplitude, tau, dark)

    widget = opened(chatty)
    send(widget, "toggle_rows", rows=[3, 50])
    send(widget, "sketch", points=np.c_[TIMES, convolved(TIMES, 500, 2, 9)].tolist())
    assert widget.start["tau"] == pytest.approx(2, rel=0.1)
    send(widget, "fit")
    direct = nl.fit(convolved, DECAY, x="x", y="y", exclude=[3, 50])
    assert widget.result.params.to_dict() == pytest.approx(direct.params.to_dict(), rel=1e-6)
    for tab in ("models", "groups", "start", "summary", "residuals", "compare", "predict", "code"):
        ask(widget, tab=tab)
        assert_is_well(widget)
    for edit, given in [
        ("set_start", {"values": {"tau": 50}}),
        ("guess", {}),
        ("modify", {"how": "scale_y"}),
        ("set_model", {"value": "gaussian"}),
        ("set_model", {"value": "chatty"}),
        ("tie", {"name": "dark", "value": "amplitude/60"}),
        ("fit", {}),
    ]:
        send(widget, edit, **given)
        assert_is_well(widget)
    assert list(widget.result.params.index) == ["amplitude", "tau"]
    assert "called" not in capsys.readouterr().out


def test_a_slow_function_is_guessed_and_fitted_in_the_background_and_can_be_cancelled():
    calls = []

    def slow(t, amplitude, tau, dark):
        calls.append(time.sleep(0.01))
        return convolved(t, amplitude, tau, dark)

    widget = opened(slow)
    assert len(calls) < 100
    post(widget, "fit")
    while "Cancel" not in page_of(widget).progress:
        time.sleep(0.01)
    send(widget, "cancel")
    assert len(calls) < 160
    assert widget.result is None
    assert "cancelled" in text_of(page_of(widget).verdict)
    with mock.patch("time.sleep"):
        send(widget, "guess")
    assert widget.start["tau"] == pytest.approx(2.6, rel=0.05)


def test_two_predictors_in_the_widget():
    def plane(X, a, b):
        return a * X[0] * stats.expon.sf(b * X[1])

    u, v = np.random.default_rng(0).uniform(1, 3, (2, 30))
    data = pd.DataFrame({"u": u, "v": v, "y": plane([u, v], 2, 0.7) + 0.01 * np.sin(9 * u)})
    widget = opened(plane, data, x=["u", "v"])
    assert widget.fit().params.tolist() == pytest.approx([2, 0.7], rel=0.02)
    assert len(handles(widget)[1]) == 2
    again = nl.CurveFitter(data, state=widget.state, models=[plane])
    assert again.result.params.equals(widget.result.params)
    assert run_fits(widget.to_code(), plane=plane).fit.rss == pytest.approx(widget.result.rss)


def test_a_state_holds_the_name_and_needs_the_function(tmp_path):
    widget = opened()
    widget.fit()
    widget.save(path := tmp_path / "state.json")
    assert "convolved" in path.read_text()
    assert "np.convolve" not in path.read_text()
    with pytest.raises(nl.InputError, match=r"models=\[convolved\]"):
        nl.CurveFitter(DECAY, state=path)
    assert nl.CurveFitter(DECAY, state=path, models=[convolved]).result.rss == widget.result.rss
    widget.state = json.loads(path.read_text())
    assert widget.result is not None

    def changed(t, amplitude, tau, dark):
        return 2 * convolved(t, amplitude, tau, dark)

    def renamed(t, amplitude, lifetime):
        return convolved(t, amplitude, lifetime, 0)

    changed.__name__ = renamed.__name__ = "convolved"
    with pytest.warns(nl.FitWarning, match="`convolved`.*has changed"):
        nl.CurveFitter(DECAY, state=path, models=[changed])
    with pytest.raises(nl.InputError, match="now has `amplitude` and `lifetime`"):
        nl.CurveFitter(DECAY, state=path, models=[renamed])


def test_a_cell_runs_in_the_notebook_that_defines_the_function(tmp_path):
    with notebook(convolved=convolved):
        widget = opened(exclude=[0, 1, 2])
        fit = widget.fit()
        cells = [widget.to_code(), widget.to_code("widget")]
    assert_tidy(cells[:1], tmp_path, ["convolved"])
    assert run_fits(cells[0], convolved=convolved).fit.rss == pytest.approx(fit.rss)
    assert run(cells[1], convolved=convolved).fitter.result.rss == pytest.approx(fit.rss)

    def other(t, amplitude, tau, dark):
        return convolved(t, amplitude, 2 * tau, dark)

    other.__name__ = "convolved"
    with pytest.warns(nl.FitWarning, match="`convolved`.*has changed since this cell"):
        run_fits(cells[0], convolved=other)
    for target in ("scipy", "r"):
        with pytest.raises(nl.InputError, match="`convolved` cannot be written as a formula"):
            fit.to_code(target)


def test_a_function_needs_a_name_for_a_cell_but_not_for_a_report():
    def local(t, a, tau):
        return convolved(t, a, tau, 15)

    nameless = nl.fit(lambda t, a, tau: local(t, a, tau), DECAY, x="x", y="y")
    with pytest.raises(nl.InputError, match="this `lambda` has none"):
        nameless.to_code()
    assert "your_function" in nameless.report()
    with notebook(local=voigt), pytest.raises(nl.InputError, match="`local` has changed"):
        nl.fit(local, DECAY, x="x", y="y").to_code()

    def starred(x, *p):
        return staged(x, *p)

    data = simulate(staged, np.linspace(0, 10, 30), [3, 2, 0.9])
    for given, start in ((functools.partial(staged, stages=2), None), (starred, [1, 1, 1])):
        with notebook(mine=given):
            widget = opened(given, data, start=start)
            widget.start = {}
            fit, code = widget.fit(), widget.to_code()
        assert run_fits(code, mine=given).fit.params.to_dict() == pytest.approx(
            fit.params.to_dict()
        )


@pytest.mark.parametrize("task", ["match", "estimate"])
def test_an_exercise_on_a_function(task, tmp_path):
    truth = {"amplitude": (800, 1000), "tau": (2, 3), "dark": (10, 20)}
    options = {"quantity": "tau"} if task == "estimate" else {}
    exercise = nl.Exercise("Fit it.", task, convolved, truth=truth, x=TIMES, noise=12, **options)
    exercise.for_student("ada").save(path := tmp_path / "ada.json")
    with pytest.raises(nl.InputError, match=r"models=\[convolved\]"):
        nl.CurveFitter.from_exercise(path)
    widget = nl.CurveFitter.from_exercise(path, models=[convolved])
    best = nl.fit(convolved, widget.data, x="x", y="y")
    if task == "match":
        assert exercise.check(widget.answer()).score < 1
        widget.start = best.params
        answer = widget.answer()
    else:
        answer = widget.answer(estimate=best.params["tau"], **best.conf_int().loc["tau"])
    assert exercise.check(answer).score == 1
    assert_is_well(widget)
