import os

import pytest

from tests.browser.fitter import Fitter
from tests.browser.jupyter import CHROMIUM, Notebook, Reusable, browsing, serving

SETUP = "import time\nimport numpy as np\nimport pandas as pd\nimport nlwidgets as nl"
GROWTH = 'nl.datasets.load("xia_logistic"), x="Time", y="N", model="logistic"'


def require(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This needs {what}.")


@pytest.fixture(scope="package")
def browser():
    require(CHROMIUM, "`chromium` on PATH")
    with browsing() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture(scope="package")
def open_notebook(browser, server):
    """One server and one browser for all the tests."""
    last = None

    def open_notebook(cells, **options):
        nonlocal last
        if not options.keys() <= {"hash_seed", "viewport"}:
            return Notebook(browser, server, cells, **options)
        if last and last.is_free:
            last.open(cells, **options)
        else:
            last = Reusable(browser, server, cells, **options)
        return last

    return open_notebook


@pytest.fixture(scope="package")
def lab(open_notebook):
    """One JupyterLab page and kernel. Cell 1 is for the widget, and cell 2 for anything else."""
    notebook = open_notebook([SETUP, "", ""], has_touch=True)
    notebook.run(0)
    yield notebook
    notebook.close()


@pytest.fixture
def show(lab):
    """Display `w = nl.CurveFitter(arguments)`. No test may leave an error in the page."""
    errors = []

    def record(error):
        errors.append(error.stack)

    lab.page.on("pageerror", record)

    def show(arguments=GROWTH, before=""):
        lab.page.evaluate("localStorage.clear()")
        lab.run(1, f"{before}\nw = nl.CurveFitter({arguments})\nw")
        return Fitter(lab.cell(1).locator(".nl-fitter"))

    yield show
    assert "Something went wrong" not in lab.cell(1).inner_text()
    lab.run(2, "w.close()")
    # An exported cell that stayed would decide where the next test's export goes.
    lab.page.evaluate(
        """() => {
            const notebook = window.jupyterapp.shell.currentWidget.model.sharedModel;
            notebook.deleteCellRange(2, notebook.cells.length);
            notebook.insertCell(2, { cell_type: "code", source: "" });
        }"""
    )
    lab.page.remove_listener("pageerror", record)
    assert not errors
