"""The main job in three engines, under the oldest and newest versions, installed in three ways."""

import json
import shutil
import sys
from contextlib import suppress

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.browser import drivers, versions
from tests.browser.conftest import require
from tests.browser.jupyter import serving

pytestmark = pytest.mark.xdist_group("browser")

OPEN = """import nlwidgets as nl
df = nl.datasets.load("xia_logistic")
w = nl.CurveFitter(df, x="Time", y="N", model="logistic")
w"""
REPORT = """import json, anywidget, bqplot, ipykernel, ipywidgets, traitlets
used = (anywidget, bqplot, ipykernel, ipywidgets, traitlets)
print(json.dumps({
    "versions": [f"{one.__name__}=={one.__version__}" for one in used],
    "home": nl.__file__, "shown": w.result.params.to_dict(), "exported": fit.params.to_dict(),
}))"""
IS_READY = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    return kernel?.status === "idle" && kernel.connectionStatus === "connected";
}"""
RUN = """(index) => {
    window.jupyterapp.shell.currentWidget.content.activeCellIndex = index;
    window.jupyterapp.commands.execute("notebook:run-cell");
}"""
CELLS = "() => JSON.stringify(window.jupyterapp.shell.currentWidget.model.sharedModel.cells)"
#: The middle of a control, once nothing covers it and the widget is at rest.
PLACE = """(selector, text) => {
    const one = [...document.querySelectorAll(selector)].find((e) => e.textContent === text);
    if (!one || document.querySelector(".nl-page").getAttribute("aria-busy") === "true") return;
    one.scrollIntoView({ block: "nearest" });
    const box = one.getBoundingClientRect();
    const place = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
    return one.contains(document.elementFromPoint(...place)) && place;
}"""
HANDLE = '.nl-handle[aria-valuetext^="ymax"]'
ADD_BOX = """() => {
    const box = document.body.appendChild(document.createElement("textarea"));
    Object.assign(box, { id: "pasted", style: "position: fixed; top: 0; z-index: 9999" }).focus();
}"""


class Job:
    def __init__(self, driver):
        self.driver = driver

    def wait(self, function, *arguments):
        return drivers.until(lambda: self.driver.run(function, *arguments), (function, arguments))

    def read(self, selector, attribute="textContent"):
        return self.driver.run(
            """(selector, name) => [...document.querySelectorAll(selector)].map(
                (one) => one[name] ?? one.getAttribute(name))""",
            selector,
            attribute,
        )

    def see(self, selector, text):
        drivers.until(lambda: text in "".join(self.read(selector)), f"{text!r} in {selector}")

    def place(self, selector, text=""):
        """It must be the same on two looks, since the page may still be laying itself out."""
        seen = [None]

        def is_still():
            seen.append(self.driver.run(PLACE, selector, text))
            return seen[-1] == seen[-2] and seen[-1]

        return drivers.until(is_still, f"{selector} {text}")

    def press(self, text):
        self.driver.stroke([self.place(".nl-page button", text)])

    def cells(self):
        return json.loads(self.driver.run(CELLS))

    def output(self, index):
        (output,) = drivers.until(lambda: self.cells()[index]["outputs"], f"cell {index}")
        assert output["output_type"] == "stream", output
        return output["text"]

    def do(self):
        driver = self.driver
        self.wait(IS_READY)
        driver.run(RUN, 0)
        self.wait("() => document.querySelectorAll('.nl-figure .dot').length === 20")
        (x, y), (before,) = self.place(HANDLE), self.read(HANDLE, "aria-valuenow")
        driver.stroke([(x, y), (x, y + 20), (x, y + 40)])
        self.see(".nl-verdict", "Press Fit to refine your curve")
        assert float(*self.read(HANDLE, "aria-valuenow")) < 0.9 * float(before)

        self.press("Fit")
        self.see(".nl-verdict", "Converged")
        self.press("Export cell")
        self.see(".nl-verdict", "The cell is below")
        assert self.read(".nl-estimate b") == ["123,170", "1.151", "7.315"]

        self.press("Code")
        self.press("Copy")
        self.see(".nl-verdict", "on the clipboard")
        driver.run(ADD_BOX)
        driver.paste()
        assert (
            self.wait("() => document.getElementById('pasted').value") == self.cells()[1]["source"]
        )

        driver.run(RUN, 1)
        driver.run(RUN, 2)
        report = json.loads(self.output(2))
        assert report["exported"] == pytest.approx(report["shown"], rel=1e-9)
        return report


def main_job(driver, server, *path):
    """From an empty page to a cell that is exported, copied and run. Returns what `REPORT` says."""
    name, job = server.write([OPEN, REPORT], path=path), Job(driver)
    driver.open(f"{server.url}/lab/workspaces/{name}/tree/{name}.ipynb?token={server.token}")
    try:
        return job.do()
    except AssertionError as error:
        with suppress(Exception):
            error.add_note("The page says: " + "".join(job.read(".jp-OutputArea", "innerText")))
        raise


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 2.0 has no wheel for this Python.")
def test_chromium_with_the_oldest_versions_from_a_wheel(browser, tmp_path):
    oldest, site = versions.folder_with(versions.OLDEST), tmp_path / "site"
    (wheel,) = WheelBuilder(str(versions.ROOT)).build(directory=tmp_path, versions=["standard"])
    versions.install(site, "--no-compile", wheel)
    extensions = {"JUPYTER_PATH": str(oldest / "share" / "jupyter")}
    with serving(tmp_path / "jupyter", extensions) as server, drivers.chromium(browser) as driver:
        report = main_job(driver, server, site, oldest)
    assert set(report["versions"]) <= set(versions.OLDEST)
    assert report["home"].startswith(str(site))


def test_firefox_with_a_kernel_that_kills_threads_from_a_git_url(server, tmp_path):
    require(drivers.FIREFOX and sys.platform == "linux", "Firefox, on Linux")
    require(shutil.which("git") and (versions.ROOT / ".git").exists(), "a git clone")
    site = tmp_path / "site"
    versions.install(site, "--no-compile", "--no-build-isolation", f"git+{versions.ROOT.as_uri()}")
    with drivers.firefox(tmp_path) as driver:
        report = main_job(driver, server, site, versions.folder_with(versions.STRICT_KERNEL))
    assert "ipykernel==7.0.0" in report["versions"]
    assert report["home"].startswith(str(site))


def test_webkit_with_the_newest_versions(server, tmp_path):
    require(drivers.WEBKIT, "WebKitWebDriver and Xvfb")
    with drivers.webkit(tmp_path) as driver:
        report = main_job(driver, server)
    assert set(report["versions"]).isdisjoint(versions.OLDEST + versions.STRICT_KERNEL)
