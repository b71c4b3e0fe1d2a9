"""What kernels and pages other than JupyterLab's need of the widget."""

import sys
from threading import current_thread, main_thread
from time import monotonic
from unittest import mock

import ipywidgets
import pytest

from nlwidgets.progress import Cancelled, within
from tests.widget.pages import ask, controls, fitter, held_back, page_of, post, send


def until(condition, step=lambda: None):
    deadline = monotonic() + 60
    while not condition():
        assert monotonic() < deadline
        step()


@pytest.fixture
def outputs():
    """All that is displayed or updated, each with the thread that sent it."""
    sent = []

    def record(output, **_):
        sent.append((current_thread(), output))

    with mock.patch("IPython.display.display", record):
        yield sent


def test_polls_bring_every_result_and_no_worker_sends_anything(monkeypatch, outputs):
    senders = set()
    monkeypatch.setattr(ipywidgets.Widget, "_send", lambda *_, **__: senders.add(current_thread()))
    w = fitter()
    w._ipython_display_()
    page = page_of(w)
    for message in ("appear", "fit"):
        post(w, message)
        until(lambda: not page.busy, lambda: post(w, "poll"))
    assert "Converged" in page.verdict and " to " in page.side and not page.progress
    assert "vmax" in outputs[-1][1]["text/html"]
    assert senders | {thread for thread, _ in outputs} == {main_thread()}


def test_code_sees_a_result_that_no_page_has_asked_for():
    w = fitter()
    post(w, "fit")
    until(lambda: w.result is not None)
    assert "nl-estimate" in page_of(w).side


def test_a_fit_that_code_takes_over_still_reaches_the_page():
    w = fitter()
    with held_back(w):
        post(w, "fit")
        w.to_code()
    until(lambda: not page_of(w).busy, lambda: post(w, "poll"))
    assert "Converged" in page_of(w).verdict


@pytest.mark.parametrize(
    ("can_insert", "target", "label"),
    [(True, "scipy", "Export cell"), (True, "r", "Copy cell"), (False, "scipy", "Copy cell")],
)
def test_the_export_button_says_what_it_will_do(can_insert, target, label):
    w = fitter()
    send(w, "appear", can_insert=can_insert)
    ask(w, target=target)
    (button,) = (one for one in controls(w) if one["message"] == {"do": "export"})
    assert label in page_of(w).toolbar
    assert ("data-copies" in button) == (label == "Copy cell")


def test_a_picture_that_cannot_be_made_is_not_tried_for_ever(monkeypatch, outputs):
    w = fitter()
    w._ipython_display_()
    monkeypatch.setattr("nlwidgets.workbench.figure.Chart.still", lambda *_: 1 / 0)
    post(w, "fit")
    until(lambda: not page_of(w).busy, lambda: post(w, "poll"))
    assert w.result.converged


def test_a_picture_that_gave_way_to_other_work_is_made_afterwards(outputs):
    w = fitter()
    w._ipython_display_()
    with held_back(w):
        post(w, "fit")
        w.bench.fits()
        w.bench.refresh()
        with pytest.raises(Cancelled):
            within(-1, w._picture._maker(None))
    send(w, "dismiss")
    assert "vmax" in outputs[-1][1]["text/html"]


def test_the_still_output_has_the_estimates_and_the_doubts(outputs):
    w = fitter(model="a*b*x")
    w._ipython_display_()
    fit = w.fit()
    _, output = outputs[-1]
    assert output["text/plain"] == repr(fit)
    assert fit._repr_html_() in output["text/html"] and "not_identifiable" in output["text/html"]


def test_colabs_widget_manager_is_switched_on_before_anything_is_shown(monkeypatch):
    colab = mock.Mock()
    monkeypatch.setitem(sys.modules, "google.colab.output", colab)
    fitter()
    colab.enable_custom_widget_manager.assert_called_once_with()
