"""Several lines in the formula box, and ties from a parameter's row."""

import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.library.placing import describe
from tests.export.runners import assert_same, run_fits
from tests.formula.test_lines import DOUBLET, GROWTH, SPECTRUM
from tests.widget.pages import ask, control, page_of, reply_to, send, text_of, type_in


def tie(widget, name, text):
    send(widget, **control(widget, f"Tie {name}")["message"])
    type_in(widget, f"Expression for {name}", text)


def test_the_lines_of_nl_fit_open_in_the_widget_and_come_back_from_its_state_and_cell():
    w = nl.CurveFitter(SPECTRUM, model=DOUBLET)
    send(w, "fit")
    assert w.result.rss == approx(nl.fit(DOUBLET, SPECTRUM).rss)
    assert "# one width" in ask(w, tab="models")
    second = w.result.derive("x0_2").iloc[0]
    assert f"{second['lower']:.2f}" in text_of(page_of(w).side).partition("x0_2 ")[2]
    assert_same(run_fits(reply_to(w, "export"), df=SPECTRUM).fit, w.result)
    again = nl.CurveFitter(SPECTRUM, state=w.state)
    again.bench.jobs.wait()
    assert page_of(again).side == page_of(w).side


def test_a_parameter_is_tied_to_a_column_retied_and_freed_from_its_row():
    w = nl.CurveFitter(GROWTH, x="day", y="mass", model="logistic")
    tie(w, "ymax", "= a + b*nitrogen")
    send(w, "fit")
    expected = nl.fit("mass ~ logistic(day); ymax = a + b*nitrogen", GROWTH)
    assert w.result.params.to_dict() == approx(expected.params.to_dict(), rel=1e-5)
    tie(w, "a", "2*half")
    type_in(w, "Expression for ymax", "a*(1 + gain*nitrogen)")
    assert list(w.start) == ["half", "gain", "k", "tm"]
    send(w, **control(w, "Untie ymax")["message"])
    assert w.bench.state.draft.model == "logistic"
    send(w, "undo")
    assert "gain" in w.start


@pytest.mark.parametrize(
    ("text", "reason"),
    [("2*k", "in terms of itself"), ("a +", "It ends"), ("a; b = 1", "Only one")],
)
def test_a_refused_tie_stays_in_its_field(text, reason):
    w = nl.CurveFitter(GROWTH, x="day", y="mass", model="logistic")
    tie(w, "k", text)
    assert control(w, "Expression for k")["value"] == text
    assert reason in text_of(page_of(w).side)
    assert w.bench.state.draft.model == "logistic"


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        ("k = 1/tau\nmass = a*exp(-k*day)  # decay", "k = 1/tau\na*exp(-k*x)  # decay"),
        ("f = 1/T; y ~ a*sin(f*x)", "f = 1/T; a*sin(f*x)"),
        ("y = logistic(day)\nymax = a*nitrogen", "logistic(x)\nymax = a*`nitrogen`"),
    ],
)
def test_the_box_takes_the_curve_on_any_line(typed, held):
    w = nl.CurveFitter(GROWTH, x="day", y="mass", model="logistic")
    ask(w, tab="models")
    type_in(w, "Formula", typed)
    assert w.bench.state.draft.model == held


@pytest.mark.parametrize(
    ("typed", "marked"),
    [
        ("  y = logistic(x)\nk = 2 tau", 'Line 2: </span><code>k = 2 <mark class="nl-caret">t<'),
        ("logistic(x)\n\nkk = 2 # c", 'Line 3: </span><code><mark class="nl-caret">kk = 2<'),
    ],
)
def test_the_box_marks_the_line_of_an_error(typed, marked):
    w = nl.CurveFitter(GROWTH, x="day", y="mass", model="logistic")
    ask(w, tab="models", formula=typed)
    assert marked in page_of(w).tabs


def test_x_and_y_are_found_in_the_lines():
    for model in ("ymax = a*nitrogen; mass ~ logistic(day)", "mass ~ nitrogen*u; u = a*day"):
        state = nl.CurveFitter(GROWTH, model=model).bench.state
        assert (state.x, state.y) == ("day", "mass")


def test_the_handle_of_a_tied_position_moves_the_gap():
    fit = nl.fit(DOUBLET, SPECTRUM)
    handles = describe(fit.curve, "x", fit.params.to_dict(), (0, 20))["handles"]
    (second,) = (one for one in handles if "gap" in one["name"])
    assert (sorted(second["moves"][:2]), sorted(second["along"])) == (["gap", "ymax_2"], ["x", "y"])
