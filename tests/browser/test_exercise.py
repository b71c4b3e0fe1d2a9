"""An exercise in real JupyterLab, from the prompt to a marked answer."""

import numpy as np
import pytest
from playwright.sync_api import expect

import nlwidgets as nl
from tests.browser.fitter import Fitter
from tests.classroom.lessons import ENZYME
from tests.reference import ROOT

pytestmark = pytest.mark.xdist_group("browser")

PROMPT = "Match the rates: $5 for <b>close</b>, $0 for far."
OPEN = "import nlwidgets as nl\nnl.CurveFitter.from_exercise('s042.json')"


def opened(open_notebook, lab, cell=OPEN, **options):
    exercise = nl.Exercise(PROMPT, **ENZYME)
    exercise.for_student("s042").save(lab.server.folder / "s042.json")
    return exercise, open_notebook([cell], **options)


def drag_to(fitter, name, wanted, right, down):
    """A small drag shows how far the handle must go."""
    before = fitter.value(name)
    fitter.drag(name, right, down)
    times = np.clip((wanted - fitter.value(name)) / (fitter.value(name) - before), -20, 20)
    fitter.drag(name, right * times, down * times)


def test_from_the_prompt_to_a_mark(open_notebook, lab):
    exercise, notebook = opened(open_notebook, lab)
    notebook.run(0)
    fitter = Fitter(notebook.page.locator(".nl-fitter"))
    feedback = fitter.root.locator(".nl-feedback")
    expect(fitter.root.locator(".nl-prompt")).to_have_text(PROMPT)
    expect(feedback).to_contain_text("The plateau is too")
    expect(fitter.root.get_by_role("button", name="Fit", exact=True)).to_be_disabled()
    expect(fitter.root.get_by_role("button", name="Guess")).to_have_count(0)
    fitter.press("Hint")
    expect(fitter.root.locator(".nl-hints li")).to_have_count(1)
    fitter.press("residuals as squares", "checkbox")
    squares = fitter.root.locator(".nl-squares").get_attribute("d")
    assert squares.count("z") == 6

    best = exercise.for_student("s042").best.params
    drag_to(fitter, "vmax", best["vmax"], 0, 10)
    drag_to(fitter, "km", best["km"], 10, 0)
    assert fitter.root.locator(".nl-squares").get_attribute("d") != squares
    expect(feedback).to_contain_text("The curve is close")
    fitter.press("Fit")
    assert float(fitter.estimates()[0]) == pytest.approx(best["vmax"], rel=1e-3)
    fitter.press("Submit")
    expect(fitter.verdict).to_contain_text("new cell below")
    notebook.run(1)
    assert exercise.check(notebook.value("answer"), "s042").score == 1
    notebook.close()


def test_voila_shows_the_answer_to_copy(open_notebook, lab):
    page = (ROOT / "docs/teaching.md").read_text().partition("## Serving with Voilà")[2]
    cell = page.partition("```python\n")[2].partition("```")[0]
    exercise, notebook = opened(open_notebook, lab, cell, host="voila")
    expect(notebook.page.locator("body")).to_contain_text("No such sheet")
    notebook.page.goto(f"{notebook.server.url}/voila/render/{notebook.name}.ipynb?student=s042")
    fitter = Fitter(notebook.page.locator(".nl-fitter"))
    fitter.press("Submit")
    mark = exercise.check(fitter.root.locator(".nl-answer").inner_text())
    assert (mark.student, mark.score) == ("s042", 0)
    assert "plateau" in mark.reasons[0]
    notebook.close()
