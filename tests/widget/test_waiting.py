"""What the page says while work is under way, and after it is cancelled."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from tests.widget.pages import RATES, ask, fitter, held_back, page_of, post, reply_to, send, text_of


def fitted(**keywords):
    w = fitter(**keywords)
    send(w, "fit")
    return w


def test_the_residual_figures_are_dimmed_until_they_are_those_of_the_present_fit():
    w = fitted()
    ask(w, tab="residuals")
    figures = w.children[-1]
    with held_back(w):
        post(w, "toggle_rows", rows=[0])
        assert "nl-stale-figures" in figures._dom_classes
        w.bench.fits()
        w.bench.refresh()
        assert "nl-stale-figures" in figures._dom_classes
    w.bench.jobs.wait()
    assert "nl-stale-figures" not in figures._dom_classes
    assert len(figures.children[0].marks[1].x) == 22


def test_new_data_take_the_old_results_away_at_once_and_their_fit_can_be_cancelled():
    w = fitted()
    with held_back(w):
        w.data = RATES.head(12)
        assert text_of(page_of(w).verdict) == "Fitting…"
        assert "nl-estimate" not in page_of(w).side
        post(w, "cancel")
    assert "was cancelled" in page_of(w).verdict
    assert w.result is None
    send(w, "resume")
    assert w.result.n == 12


def test_code_that_reads_the_result_after_new_data_gets_the_new_one():
    w = fitted()
    with held_back(w):
        w.data = RATES.head(12)
        assert w.result.params["vmax"] == approx(212.68, rel=1e-4)


def test_cancelled_intervals_are_not_taken_for_none_and_can_be_resumed():
    w = fitter(loss="huber")
    send(w, "set_view", field="smoother", value=True)
    with held_back(w):
        post(w, "toggle_rows", rows=[0])
        w.fit()
        post(w, "cancel")
    page = page_of(w)
    assert "no interval" not in page.side and "cancelled" in page.side
    assert "finding intervals" in page.verdict and "nl-good" not in page.verdict
    assert "too few" not in str(page.scene["legend"])
    send(w, "resume")
    assert "ancelled" not in page.side + page.verdict and " to " in page.side


def test_after_a_cancelled_fit_the_tabs_say_so_and_nothing_is_exported():
    w = fitted()
    with held_back(w):
        post(w, "set_model", value="power", refit=True)
        post(w, "cancel")
    assert "Fitting power was cancelled. Other fits can be selected" in ask(w, tab="predict")
    assert reply_to(w, "export") is None
    with pytest.raises(nl.InputError, match="cancelled"):
        w.to_code()
    send(w, "select", name="michaelis_menten")
    assert "power" not in reply_to(w, "export")
    send(w, "delivered", how="inserted")
    assert "leaves out power, for want of a fit" in text_of(page_of(w).verdict)


@pytest.mark.parametrize("button", ["export", "copy", "report"])
def test_a_button_waits_for_the_fits_in_the_background(button):
    w = fitter()
    with mock.patch.object(page_of(w), "send") as sent:
        with held_back(w):
            post(w, "fit")
            post(w, "add", value="power")
            post(w, button, ticket="asker.1")
            post(w, "desk", field="tab", value="summary", ticket="other.1")
            assert not w.bench.results.fits and page_of(w).busy and not sent.called
        w.bench.jobs.wait()
    ((reply,),) = [call.args for call in sent.call_args_list]
    assert reply["ticket"] == "asker.1" and "power" in reply["text"]


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("then", [{"do": "cancel"}, {"do": "toggle_rows", "rows": [0]}])
def test_a_waiting_button_is_called_off_by_cancel_or_by_another_fit(is_fitted, then):
    w = fitted() if is_fitted else fitter()
    with mock.patch.object(page_of(w), "send") as sent:
        with held_back(w):
            post(w, "fit")
            post(w, "report")
            post(w, **then)
            assert "Nothing was exported" in page_of(w).verdict
        send(w, "resume")
    assert not sent.called and w.result is not None


def test_many_groups_share_one_dashed_curve_until_their_guess_is_ready():
    x, heights = np.linspace(1, 10, 8), np.linspace(5, 15, 80)
    rows = [(f"g{g}", at, h * at / (2 + at)) for g, h in enumerate(heights) for at in x]
    data = pd.DataFrame(rows, columns=["g", "conc", "rate"])
    w = fitter(data, model="linear", by="g")
    send(w, "dismiss")
    with held_back(w):
        post(w, "set_model", value="michaelis_menten")
        assert w.bench.jobs.progress[0] == "Guessing a start"
        assert w.start["vmax[g0]"] == w.start["vmax[g79]"] == approx(10, rel=0.05)
    w.bench.jobs.wait()
    assert (w.start["vmax[g0]"], w.start["vmax[g79]"]) == approx((5, 15), rel=1e-3)
