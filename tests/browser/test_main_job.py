"""From a dataframe to an exported cell, in real JupyterLab, Notebook 7 and Voilà."""

import pytest
from playwright.sync_api import expect

from tests.browser.fitter import Fitter, middle

pytestmark = pytest.mark.xdist_group("browser")

DATA = 'import time\nimport nlwidgets as nl\ndf = nl.datasets.load("{}")'
GROWTH = 'w = nl.CurveFitter(df, x="Time", y="N", model="logistic")\nw'
# The kernel stays busy until the test makes this file.
BUSY = "import os\nprint('busy')\nwhile not os.path.exists('release'): time.sleep(0.02)"


def test_drag_fit_export_and_restart(open_notebook):
    lab = open_notebook([DATA.format("xia_logistic"), GROWTH, BUSY])
    lab.run(0)
    lab.run(1)
    fitter, mouse = Fitter(lab.page.locator(".nl-fitter")), lab.page.mouse
    lab.run(2, wait=False)
    expect(lab.cell(2).locator(".jp-OutputArea")).to_contain_text("busy")

    x, y = middle(fitter.handle("tm"))
    path, sent, tm = fitter.curve.get_attribute("d"), len(lab.sent), fitter.value("tm")
    mouse.move(x, y)
    mouse.down()
    mouse.move(x - 80, y, steps=8)
    assert fitter.curve.get_attribute("d") != path
    assert middle(fitter.handle("tm"))[0] == pytest.approx(x - 80, abs=1)
    assert len(lab.sent) == sent
    mouse.up()
    (lab.server.folder / "release").touch()
    fitter.settle()
    assert len(lab.sent) == sent + 1
    assert lab.value("w.start['tm']") == fitter.value("tm") < tm - 0.5

    fitter.press("Fit")
    assert fitter.estimates() == ["123,170", "1.151", "7.315"]
    estimates = lab.value("w.result.params.to_dict()")
    fitter.press("Export cell")
    expect(fitter.verdict).to_contain_text("The cell is below")
    assert "nl.fit(" in lab.source(2)
    assert lab.source(3) == BUSY

    lab.restart()
    lab.run(0)
    lab.run(2)
    assert lab.value("fit.params.to_dict()") == pytest.approx(estimates, rel=1e-10)
    assert lab.value("'w' in globals()") is False
    lab.close()


def test_soybean_to_a_grouped_fit_with_a_power_variance_by_clicks(lab, show):
    fitter = show("soy", before='soy = nl.datasets.load("soybean")')
    fitter.drag("ymax", 0, -20)
    fitter.choose("Group column", "Variety")
    fitter.press("Fit")
    fitter.press("Model the variance")
    assert lab.value("w.result.spec.variance == nl.Power()")

    lab.page.mouse.click(*min(map(middle, fitter.dots.all()[-60:]), key=lambda place: place[1]))
    fitter.settle()
    assert lab.value("w.result.n") == 411
    fitter.press("Undo")
    assert lab.value("w.result.n") == 412

    fitter.choose("Model", "Gompertz")
    expect(fitter.verdict).to_contain_text("Stale")
    fitter.press("Fit")
    expect(fitter.root.locator(".nl-tab-body tbody tr")).to_have_count(3)
    fitter.press("Select logistic by Variety, power variance")
    fitter.press("Export cell")
    expect(fitter.verdict).to_contain_text("The cell is below")
    lab.run(2)
    assert lab.value("fit.spec.by") == "Variety"
    for exported, shown in [
        ("fit.params", "w.result.params"),
        ("fit.se", "w.result.se"),
        ("comparison['aicc']", "w.comparison['aicc']"),
    ]:
        expected = pytest.approx(lab.value(f"{shown}.to_dict()"), rel=1e-8)
        assert lab.value(f"{exported}.to_dict()") == expected


@pytest.mark.parametrize("host", ["notebook", "voila"])
def test_other_hosts(open_notebook, host):
    notebook = open_notebook([DATA.format("xia_logistic"), GROWTH], host=host)
    if host == "notebook":
        notebook.run(0)
        notebook.run(1)
    fitter = Fitter(notebook.page.locator(".nl-fitter"))
    before = fitter.value("ymax")
    fitter.drag("ymax", 0, 40)
    assert fitter.value("ymax") < 0.9 * before
    fitter.press("Fit")
    assert fitter.estimates() == ["123,170", "1.151", "7.315"]
    fitter.press("Export cell" if host == "notebook" else "Copy cell")
    outcome = "The cell is below" if host == "notebook" else "on the clipboard"
    expect(fitter.verdict).to_contain_text(outcome)
    notebook.close()


def test_the_formula_box_takes_another_line_and_a_row_takes_a_tie(lab, show):
    fitter = show(
        'soy, x="Time", y="weight", model="logistic"', before='soy = nl.datasets.load("soybean")'
    )
    fitter.tab("Models")
    box = fitter.control("Formula")
    height = box.bounding_box()["height"]
    box.press("End")
    box.press("Shift+Enter")
    box.press_sequentially("k = 1/tau")
    box.press("Enter")
    fitter.settle()
    assert box.bounding_box()["height"] > 1.5 * height
    fitter.press("Tie ymax")
    fitter.type("Expression for ymax", "exp(log_top)")
    fitter.press("Fit")
    expect(box).to_have_value("logistic(x)\nk = 1/tau\nymax = exp(log_top)")
    _, tau, _, k, _ = map(float, fitter.estimates())
    assert k * tau == pytest.approx(1, rel=0.01)
