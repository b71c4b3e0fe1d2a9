"""The tabs answer what they are asked, and say which method and level they show."""

from unittest import mock

import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.formula.tree import substitute
from nlwidgets.widget.panels import equation
from nlwidgets.workbench import answers, results
from nlwidgets.workbench.averaging import across_candidates
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.state import Candidate
from tests.classroom.lessons import ENZYME
from tests.library.scenes import CURVES
from tests.widget.pages import (
    RATES,
    ask,
    control,
    fitter,
    page_of,
    reply_to,
    send,
    text_of,
    type_in,
)

LIMITS = ["lower", "upper"]


def test_another_fixed_value_or_bound_is_another_row_and_takes_no_name():
    w = fitter(fixed={"km": 1})
    send(w, "fit")
    send(w, "rename", name="michaelis_menten, km = 1", value="k = 1")
    type_in(w, "Value of km", "2")
    send(w, "fit")
    send(w, "bound", name="vmax", side="upper", value="300")
    send(w, "fit")
    names = ["k = 1", "michaelis_menten, km = 2", "michaelis_menten, km = 2, vmax ≤ 300"]
    assert list(w.comparison.index) == names
    send(w, "select", name="k = 1")
    assert w.result.fixed["km"] == 1


def test_a_setting_that_is_put_back_leaves_the_fit_as_it_was():
    w = fitter()
    send(w, "fit")
    for value in (True, False):
        send(w, "set_random", name="vmax", value=value)
    assert "Stale" not in page_of(w).verdict
    send(w, "fit")
    assert len(w.comparison) == 1


def test_a_rename_fits_nothing_again():
    w = fitter()
    send(w, "fit")
    side = page_of(w).side
    with mock.patch.object(results, "fit_spec") as fit, mock.patch.object(nl.Fit, "conf_int") as ci:
        send(w, "rename", name="michaelis_menten", value="mine")
    assert not fit.called and not ci.called
    assert (w.result.name, page_of(w).side) == ("mine", side)
    assert 'name="mine"' in w.to_code()


def test_candidates_that_can_be_compared_are_ranked_and_the_rest_are_told_why_not():
    w = fitter()
    send(w, "fit")
    send(w, "add", value="power")
    both = w.comparison["weight"].to_dict()
    send(w, "set_errors", field="family", value="poisson", refit=True)
    assert w.comparison.query("set == 1")["weight"].to_dict() == both
    assert w.comparison.query("set == 2")["weight"].isna().all()
    text = ask(w, tab="compare")
    assert text.index(f"{both['power']:.2f}") < text.index("Apart from the rest")
    assert "one gives probabilities of counts and the other a density" in text


def test_a_candidate_on_other_rows_is_set_apart():
    w = fitter(RATES.assign(batch=["a", "b"] * 11 + [None]))
    send(w, "fit")
    send(w, "add", value="power")
    send(w, "set_group", value="batch", refit=True)
    assert w.comparison["set"].tolist() == [1, 1, 2]
    assert "different rows (23 and 22)" in ask(w, tab="compare")


def test_a_quantity_is_compared_group_by_group_and_under_any_of_its_names():
    w = fitter(by="state")
    grouped = w.fit()
    send(w, "set_group", value=None)
    pooled = w.fit()
    send(w, "add", value="top*x/(h + x)")
    text = ask(w, tab="compare", rival_quantity="vmax")
    assert "has no parameter vmax" in text and "The average is of" in text
    ask(w, rival_quantity="vmax; top")
    found, weights = across_candidates(w.bench).table["estimate"], w.comparison["weight"]
    values = [grouped.params["vmax[treated]"], pooled.params["vmax"], pooled.params["vmax"]]
    assert found["michaelis_menten by state: vmax, treated"] == approx(values[0])
    assert found["top*x/(h + x): top"] == approx(values[2])
    assert found["model average, treated"] == approx(weights @ values)


def test_the_level_reaches_every_interval_the_state_the_cell_and_the_report():
    w = fitter(by="state")
    fit = w.fit()
    send(w, **control(w, "Level")["message"], value=0.9)
    lower = fit.conf_int(0.9).loc["vmax[treated]", "lower"]
    assert "90% profile interval" in text_of(page_of(w).side)
    assert f"{lower:.1f} to" in page_of(w).side
    assert "90% band" in str(page_of(w).scene["legend"])
    assert "90% profile likelihood" in ask(w, tab="summary")
    assert "90% Wald interval" in ask(w, tab="groups")
    assert "95%" not in ask(w, tab="predict", at_x="1", at_y="100", quantity="km")
    assert answers.derived(w.bench)[LIMITS].to_numpy() == approx(
        fit.derive("km", 0.9)[LIMITS].to_numpy()
    )
    assert "level=0.9" in w.to_code() and "90% profile" in reply_to(w, "report")
    assert "90% " in text_of(page_of(nl.CurveFitter(RATES, state=w.state)).side)


def test_an_exercise_opens_at_its_level_and_what_the_page_shows_gets_full_marks():
    options = {**ENZYME, "task": "estimate", "quantity": "km", "level": 0.9}
    exercise = nl.Exercise("Estimate Km.", **options)
    w = nl.CurveFitter.from_exercise(exercise.for_student("s1"))
    send(w, "fit")
    row = ask(w, tab="predict", quantity="km").partition("90% profile interval km ")[2].split()
    for label, text in {"Estimate": row[0], "Lower limit": row[2], "Upper limit": row[4]}.items():
        type_in(w, label, text)
    assert exercise.check(reply_to(w, "submit"), "s1").score == 1
    type_in(w, "Estimate", "about 3")
    assert reply_to(w, "submit") is None


def test_the_bootstrap_reaches_every_question_and_each_heading_names_its_method():
    w = fitter()
    fit = w.fit()
    text = ask(w, tab="predict", at_x="0.5", at_y="100", quantity="vmax/km")
    assert (text.count("95% Wald interval"), text.count("95% profile interval")) == (1, 2)
    assert ask(w, bootstrap=True).count("95% bootstrap interval") == 4
    resampled = fit.bootstrap(answers.REPLICATES, seed=0)
    for question, expected in [
        (answers.y_at_x, resampled.predict([0.5])),
        (answers.x_at_y, resampled.inverse(100)),
        (answers.derived, resampled.derive("vmax/km")),
    ]:
        assert question(w.bench)[LIMITS].to_numpy() == approx(expected[LIMITS].to_numpy())


def test_many_groups_are_all_in_the_summary_and_can_be_contrasted():
    soybean = nl.datasets.load("soybean")
    w = nl.CurveFitter(soybean, "Time", "weight", "logistic", by={"ymax": "Plot", "tm": "Plot"})
    fit = w.fit()
    text = ask(w, tab="summary")
    assert len(fit.params) == 97 and all(name in text for name in fit.params.index)
    assert "1 of 48. The Summary tab has all." in text_of(page_of(w).side)
    assert ask(w, tab="groups", contrast_reference="1989P2").count(" - 1989P2") == 47


def test_a_binomial_fit_is_said_to_predict_a_proportion():
    budworm = nl.datasets.load("budworm")
    w = nl.CurveFitter(budworm, "dose", "dead", "1/(1 + (e/x)**b)", family=nl.Binomial("n"))
    w.fit()
    text = ask(w, tab="predict")
    assert "proportion dead / n at a given dose" in text
    assert "dose at a given proportion dead / n" in text


def test_the_report_holds_the_data_only_when_asked_and_says_when_it_is_stale():
    w = fitter()
    w.fit()
    page = reply_to(w, "report")
    assert "76, 47, 97" not in page and "have changed" not in page
    ask(w, embed_data=True)
    send(w, "set_model", value="power")
    page = reply_to(w, "report")
    assert "76, 47, 97" in page
    for text in (page, page_of(w).verdict):
        assert "those changes are not in it" in text


@pytest.mark.parametrize("name", [name for name, model in CURVES.items() if model.names])
def test_a_long_equation_is_broken_into_parts_that_fit_and_make_the_same_curve(name):
    tree = equation.as_shown(curve_of(Candidate(name), "Temperature").tree)
    main, parts = equation._with_named_parts(tree)
    assert not any(map(equation._excess, [main, *parts.values()]))
    for letter, part in reversed(parts.items()):
        main = substitute(main, {letter: part})
    assert main is tree


def test_a_disabled_control_names_the_choice_that_is_in_its_way():
    text = ask(fitter(variance=nl.Power()), tab="groups")
    assert "Not with this variance: a family has its own rule" in text
    assert "Not with this variance: with errors in x" in text
    assert "Not with a robust fit" in ask(fitter(loss="huber"), tab="groups")


def test_an_estimate_that_the_data_do_not_bound_is_played_down():
    line = {"conc": [1, 2, 3, 4, 5, 6], "rate": [2.1, 3.9, 6.2, 7.8, 10.1, 12.0]}
    loose, sound = fitter(line), fitter()
    for widget in (loose, sound):
        send(widget, "fit")
    assert page_of(loose).side.count("nl-loose") == 2 and "nl-loose" not in page_of(sound).side
