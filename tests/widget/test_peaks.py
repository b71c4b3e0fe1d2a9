"""The workspace for peaks, driven by the page's messages. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate, from_json
from nlwidgets.library.peaks import SHAPES
from nlwidgets.workbench.edits.peaks import measures_of
from nlwidgets.workbench.peak_layout import layout_of
from nlwidgets.workbench.starts import hand_values
from tests.engine.test_peaks import assert_finds, spectrum
from tests.widget.pages import ask, control, held_back, page_of, post, reply_to, text_of, type_in
from tests.widget.pages import send as send_any

THREE = [(30, 40, 6), (55, 25, 8), (85, 50, 7)]
DATA = spectrum(THREE).rename(columns={"x": "shift", "y": "counts"})


def send(widget, do, **arguments):
    send_any(widget, do, **arguments)
    notice = widget.bench.notice
    assert notice is None or notice.tone != "error", notice


def opened(data=DATA, **keywords):
    widget = nl.CurveFitter(data, x="shift", y="counts", **keywords)
    send(widget, "desk", field="tab", value="peaks")
    return widget


def found(**keywords):
    send(widget := opened(**keywords), "find_peaks")
    return widget


def layout(widget):
    return layout_of(widget.bench.state.draft, "shift")


def placed(widget):
    """The centre, height and width of each hand-set peak."""
    values = hand_values(widget.bench.state, widget.bench.source)
    return np.array([measures_of(peak, values)[:3, 0] for peak in layout(widget).peaks])


def fit_of(widget):
    return widget.bench.chosen_fit().fit


def test_one_button_finds_and_fits_and_one_undo_takes_it_back():
    widget = opened()
    before = widget.bench.state
    send(widget, "find_peaks")
    expected = nl.fit_peaks(DATA, "shift", "counts").peaks()
    np.testing.assert_allclose(fit_of(widget).peaks(), expected, rtol=1e-5)
    np.testing.assert_allclose(placed(widget), expected.iloc[:, :3], rtol=1e-5)
    assert text_of(page_of(widget).tabs).count("±") == 3 * 4 + 1
    assert not page_of(widget).scene["description"]["handles"]
    after = widget.bench.state
    send(widget, "undo")
    assert widget.bench.state == before
    send(widget, "redo")
    assert widget.bench.state == after


def test_finding_follows_the_menus_and_says_when_there_is_nothing():
    widget = opened()
    ask(widget, peak_shape="lorentzian", peak_baseline="", peak_count="2")
    send(widget, "find_peaks")
    assert widget.bench.state.selected == "2 lorentzian peaks, no baseline"
    widget = found(data=spectrum([]).set_axis(["shift", "counts"], axis=1))
    assert widget.bench.notice.text == "No peak stands out from the noise."
    assert fit_of(widget).peaks().empty


@pytest.mark.parametrize("then", [{"do": "cancel"}, {"do": "set_model", "value": "quadratic"}])
def test_finding_can_be_cancelled_or_overtaken(then):
    widget = opened()
    with held_back(widget):
        post(widget, "find_peaks")
        post(widget, **then)
    send(widget, "dismiss")
    assert not widget.bench.state.candidates


def test_peaks_are_added_where_they_are_put_and_then_follow_the_fit():
    widget = opened()
    for x in (85, 30, 55):
        before = placed(widget) if layout(widget) else np.empty((0, 3))
        y = float(np.interp(x, DATA["shift"], DATA.counts))
        send(widget, "add_peak", x=x, y=y)
        curves, start = (
            widget.bench.source.curves(widget.bench.state),
            widget.bench.state.draft.start,
        )
        assert curves.heights(start, {"shift": np.array([x])}, np.zeros(1, int)) == pytest.approx(
            y, 1e-3
        )
        assert all(np.isclose(placed(widget), one).all(axis=1).any() for one in before)
    np.testing.assert_allclose(placed(widget), THREE, rtol=0.25)
    send(widget, "fit")
    assert_finds(fit_of(widget).peaks(), THREE)
    np.testing.assert_allclose(placed(widget), fit_of(widget).peaks().iloc[:, :3], rtol=1e-9)
    send(widget, "remove_peak", peak=1)
    send(widget, "add_peak")
    np.testing.assert_allclose(placed(widget), THREE, rtol=0.25)


def test_every_shape_keeps_a_peaks_place_and_has_its_handles_on_it():
    widget = found()
    before = placed(widget)
    for name in SHAPES:
        send(widget, "set_peak_shape", value=name, peak=1)
        np.testing.assert_allclose(placed(widget), before, rtol=1e-4)
        scene = page_of(widget).scene
        values, peak = scene["groups"][0]["values"], scene["peaks"]["each"][1]
        spots = np.reshape([evaluate(one, {}, values) for one in from_json(peak["spots"])], (3, 2))
        rises = evaluate(from_json(peak["curve"])[0], {"shift": spots[:, 0]}, values)
        np.testing.assert_allclose(rises / before[1, 1], [1, 0.5, 0.5], rtol=1e-4)


def test_ties_and_settings_stay_with_their_peaks_when_others_come_and_go():
    widget = found()
    send(widget, "fix", name="x0_3", value=True, at=85.0)
    send(widget, "tie_widths", value=True)
    send(widget, "add_peak", x=15, y=20)
    assert widget.bench.state.draft.fixed == {"x0_4": 85}
    assert len(set(placed(widget)[:, 2].round(6))) == 1
    for _ in range(2):
        send(widget, "remove_peak", peak=0)
    assert widget.bench.state.draft.fixed == {"x0_2": 85}
    assert layout(widget).has_one_width
    send(widget, "tie_widths", value=False)
    np.testing.assert_allclose(placed(widget)[:, 2], 7, rtol=0.02)
    send(widget, "tie", name="x0_1", value="x0_2 - gap")
    send(widget, "add_peak", x=30, y=45)
    assert "x0_2 = x0_3 - gap" in widget.bench.state.draft.model
    np.testing.assert_allclose(placed(widget)[:, 0], [30, 55, 85], rtol=0.01)
    for _ in range(3):
        send(widget, "remove_peak", peak=len(layout(widget).peaks) - 1)
    assert widget.bench.state.draft.model == "# no peaks\nlinear(x)"


def test_typing_a_baseline_or_another_peak_keeps_the_peaks_and_their_name_true():
    widget = found()
    before, text = placed(widget), widget.bench.state.draft.model
    send(widget, "set_model", value=text.replace("linear(x)", "top*exp(k*x)"))
    np.testing.assert_allclose(placed(widget), before)
    assert widget.bench.state.draft.start["top"] == pytest.approx(5.2, rel=0.1)
    send(widget, "set_model", value=text.replace("gaussian(x) + ", "", 1))
    assert widget.bench.state.draft.model.startswith("# 2 gaussian peaks\n")


def test_a_new_baseline_lies_along_the_old_one():
    widget = found()
    before, start = placed(widget), widget.bench.state.draft.start
    send(widget, "set_baseline", value="quadratic")
    now = widget.bench.state.draft.start
    assert [now["a"], now["b"], now["c"]] == pytest.approx([start["a"], start["b"], 0], abs=1e-9)
    for kind in ("constant", None, "linear"):
        send(widget, "set_baseline", value=kind)
        np.testing.assert_allclose(placed(widget), before)


def test_a_typed_sum_keeps_its_own_baseline_and_signs():
    dips = DATA.assign(counts=100 - DATA.counts)
    widget = opened(dips, model="top - slope*x - gaussian(x) - gaussian(x)")
    assert page_of(widget).scene["description"]["handles"]
    send(widget, "add_peak")
    send(widget, "fit")
    assert_finds(fit_of(widget).peaks(), [(c, -h, w) for c, h, w in THREE])
    send(widget, "find_peaks")
    assert fit_of(widget).params["slope"] == pytest.approx(0.03, abs=0.005)


def test_a_range_excludes_the_rest_and_the_peaks_out_there():
    widget = found()
    send(widget, "toggle_rows", rows=[20])
    type_in(widget, "Fit to", "70")
    assert control(widget, "Fit to")["value"] == "70"
    assert not widget.bench.state.candidates
    send(widget, "fit")
    assert fit_of(widget).n == np.count_nonzero(DATA["shift"] <= 70) - 1
    assert_finds(fit_of(widget).peaks(), THREE[:2])
    type_in(widget, "Fit from", "69.9")
    assert "fewer than four values" in text_of(page_of(widget).tabs)
    send(widget, "discard")
    type_in(widget, "Fit to", "")
    assert widget.bench.state.excluded == (20,)


def test_groups_have_their_own_peaks():
    other = spectrum([(c, h / 2, w) for c, h, w in THREE], seed=1).set_axis(DATA.columns, axis=1)
    widget = opened(pd.concat([DATA.assign(g="a"), other.assign(g="b")], ignore_index=True))
    send(widget, "set_group", value="g")
    send(widget, "find_peaks")
    assert len(fit_of(widget).peaks()) == 6
    send(widget, "remove_peak", peak=0)
    start = widget.bench.state.draft.start
    assert [start["ymax_1[a]"], start["ymax_1[b]"]] == pytest.approx([25, 12.5], rel=0.05)


def test_peaks_are_saved_and_exported():
    widget = opened(data := spectrum(THREE[:2], "voigt").set_axis(DATA.columns, axis=1))
    for x, y in ((30, 45), (55, 32)):
        send(widget, "add_peak", x=x, y=y, shape="voigt")
    send(widget, "tie_widths", value=True)
    send(widget, "set_search", value=False)
    send(widget, "fit")
    assert nl.CurveFitter(data, state=widget.state).bench.state == widget.bench.state
    ask(widget, embed_data=True)
    exec(reply_to(widget, "export"), space := {})
    np.testing.assert_allclose(space["fit"].peaks(), fit_of(widget).peaks(), rtol=1e-4)
    ask(widget, target="scipy")
    exec(reply_to(widget, "export"), space := {})
    np.testing.assert_allclose(space["estimates"].se, fit_of(widget).se, rtol=1e-4)
