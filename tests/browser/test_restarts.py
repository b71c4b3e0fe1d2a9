"""Exports, restarts and Run All end on what the user last saw, and lose no work."""

import re

import pytest
from playwright.sync_api import expect
from pytest import approx

import nlwidgets as nl
from tests.browser.fitter import Fitter
from tests.classroom.lessons import ENZYME

pytestmark = pytest.mark.xdist_group("browser")

DATA = 'import nlwidgets as nl\ndf = nl.datasets.load("puromycin")'
OPEN = 'w = nl.CurveFitter(df, x="conc", y="rate", model="michaelis_menten")\nw'


def widget_in(notebook):
    return Fitter(notebook.page.locator(".nl-fitter"))


def export(fitter, outcome):
    fitter.press("Export cell")
    expect(fitter.verdict).to_contain_text(outcome)


def test_export_twice_restart_and_run_all(open_notebook):
    lab = open_notebook([DATA, OPEN, "twin = df\nw.save('rates.json')"])
    lab.run_all()
    fitter = widget_in(lab)
    fitter.press("Fit")
    fitter.root.get_by_role("button", name="Export cell").dblclick()
    expect(fitter.verdict).to_contain_text("The cell is below")
    fitter.settle()
    assert len(lab.sources()) == 4
    lab.run(2)
    fitter.choose("Group column", "state")
    fitter.press("Fit")
    export(fitter, "now up to date")
    assert len(lab.sources()) == 4
    expect(lab.cell(2).locator(".jp-OutputArea-child")).to_have_count(0)

    edited = lab.source(2) + "# mine"
    lab.run(2, edited)
    fitter.root.locator(".nl-surface").press("ArrowRight")
    fitter.root.locator(".nl-surface").press("Enter")
    fitter.settle()
    export(fitter, "The cell is below")
    assert (len(lab.sources()), lab.source(2)) == (5, edited)
    lab.run(4)
    seen, state = fitter.estimates(), lab.value("w.state")
    estimates = lab.value("w.result.params.to_dict()")

    lab.restart()
    expect(fitter.root).to_contain_text("this widget no longer works")
    expect(fitter.root).not_to_contain_text("Converged")
    lab.run_all()
    assert lab.value("fit.params.to_dict()") == approx(estimates, rel=1e-8)
    assert lab.value("nl.CurveFitter(df, state='rates.json').state") == state
    fitter = widget_in(lab)
    fitter.press("Bring it back")
    assert (fitter.estimates(), lab.value("w.state")) == (seen, state)
    fitter.press("Restore all")
    export(fitter, "now up to date")
    assert len(lab.sources()) == 5 and "exclude" not in lab.source(3)

    for model in ("power", "linear"):
        lab.run(4, f"w.model = '{model}'\nw.fit()\nw.export()")
        expect(lab.cell(5)).to_contain_text(f"{model}(conc)")
    assert len(lab.sources()) == 6
    lab.close()


def exported(lab):
    """The chosen model of each exported cell, from the top."""
    found = (re.search(r'fit = nl\.fit\(\s*"rate ~ (\w+)', source) for source in lab.sources())
    return [one[1] for one in found if one]


def test_exports_from_code_and_by_button_end_on_the_latest(open_notebook):
    call = "w.model = '{}'\nw.fit()\nw.export()"
    lab = open_notebook([DATA, OPEN, call.format("hill")])
    lab.run_all()
    expect(lab.cell(3)).to_contain_text("hill(conc)")
    lab.run(2, call.format("power"), wait=False)
    expect(lab.cell(3)).to_contain_text("power(conc)")

    lab.restart()
    lab.page.evaluate(
        "code => jupyterapp.shell.currentWidget.model.sharedModel.cells[2].setSource(code)",
        call.format("linear"),
    )
    lab.command("notebook:run-all-cells")
    expect(widget_in(lab).verdict).to_contain_text("Run it again")
    assert exported(lab) == ["linear"]
    expect(lab.cell(3).locator(".jp-OutputArea-child")).to_have_count(0)

    fitter = widget_in(lab)
    fitter.control("Model").select_option(value='"michaelis_menten"')
    fitter.press("Fit")
    export(fitter, "The cell is below")
    lab.restart()
    lab.run_all()
    widget_in(lab)
    assert exported(lab) == ["linear", "michaelis_menten"]
    assert lab.value("fit.name") == "michaelis_menten"
    lab.close()


def test_the_latest_export_of_two_widgets_in_one_cell_runs_last(open_notebook):
    both = (
        "for model in ('power', 'linear'):\n    display(nl.CurveFitter(df, 'conc', 'rate', model))"
    )
    lab = open_notebook([DATA, both, "fit = None"])
    lab.run_all()
    first, second = (Fitter(lab.page.locator(".nl-fitter").nth(at)) for at in (0, 1))
    for fitter in (first, second):
        fitter.press("Fit")
        export(fitter, "The cell is below")
    export(first, "now up to date")
    assert exported(lab) == ["linear", "power"] and lab.source(4) == "fit = None"
    lab.close()


def test_work_that_was_not_brought_back_outlives_other_work(open_notebook):
    lab = open_notebook([DATA, OPEN, "w.save('kept.json')"])
    lab.run_all()
    widget_in(lab).press("Fit")
    lab.run(2)
    state = lab.value("w.state")
    lab.restart()
    lab.run_all()
    fitter = widget_in(lab)
    fitter.press("log x", "checkbox")
    lab.run(2)
    assert lab.value("nl.CurveFitter(df, state='kept.json').state") == state
    fitter.choose("Group column", "state")
    lab.restart()
    lab.run_all()
    fitter = widget_in(lab)
    offers = fitter.root.locator(".nl-offer .nl-message")
    expect(offers).to_have_count(2)
    offers.filter(has_text="1 fitted model").get_by_text("Bring it back").click()
    fitter.settle()
    assert lab.value("w.state") == state
    lab.close()


def test_a_new_export_goes_below_one_that_the_release_made(open_notebook):
    lab = open_notebook([DATA, OPEN, "# Exported by nlwidgets 0.1.0.\nfit = None", "fit"])
    lab.run_all()
    fitter = widget_in(lab)
    fitter.press("Fit")
    export(fitter, "The cell is below")
    assert ["nl.fit(" in source for source in lab.sources()] == [False] * 3 + [True, False]
    lab.command("kernelmenu:interrupt")
    expect(fitter.root).not_to_contain_text("no longer works")
    lab.page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(fitter.root).to_contain_text("no longer works")
    lab.close()


def test_a_reload_under_voila_offers_the_work(open_notebook):
    notebook = open_notebook([DATA, OPEN], host="voila")
    fitter = widget_in(notebook)
    fitter.choose("Group column", "state")
    fitter.press("Fit")
    seen = fitter.estimates()
    notebook.page.reload()
    fitter = widget_in(notebook)
    fitter.press("Bring it back")
    assert fitter.estimates() == seen
    notebook.close()


def test_the_last_answer_that_is_submitted_is_the_one_that_is_marked(open_notebook, lab):
    exercise = nl.Exercise("Km?", **{**ENZYME, "task": "estimate", "quantity": "km"})
    (sheet := exercise.for_student("s7")).save(lab.server.folder / "s7.json")
    notebook = open_notebook(["import nlwidgets as nl\nnl.CurveFitter.from_exercise('s7.json')"])
    notebook.run(0)
    fitter = widget_in(notebook)
    for estimate, outcome in [(99, "new cell below"), (sheet.best.params["km"], "now holds")]:
        fitter.type("Estimate", f"{estimate:.3g}")
        fitter.press("Submit")
        expect(fitter.verdict).to_contain_text(outcome)
    notebook.restart()
    notebook.run_all()
    assert exercise.check(notebook.value("answer"), "s7").reasons[0] == "The estimate is right."
    notebook.close()
