"""Pointer to paint, and time to first paint, in real JupyterLab and Chromium.

Run it from the checkout: `python -m benchmarks.widget_latency`. It needs the `test` and `bench`
extras. Each move waits for its paint before the next is made, for both widgets alike.
"""

import tempfile
from pathlib import Path

import numpy as np

from tests.browser.fitter import Fitter, middle
from tests.browser.jupyter import Notebook, browsing, serving

MOVES, OPENINGS = 40, 5
SETUP = """
import os, time
import numpy as np
import pandas as pd
import nlwidgets as nl

def logistic(x, ymax, k, tm):
    return ymax / (1 + np.exp(-k * (x - tm)))

def simulated(rows):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, rows)
    return pd.DataFrame({"x": x, "y": logistic(x, 10, 1, 5) + random.normal(0, 0.5, rows)})

data = {rows: simulated(rows) for rows in (100, 1_000_000)}
"""
OURS = 'w = nl.CurveFitter(data[{}], x="x", y="y", model="logistic")\nw'
PEAKS = """
x, places = np.linspace(0, 310, 5000), np.arange(10, 310, 10)
y = sum((30 + at % 40) * np.exp(-((x - at) ** 2) / 6) for at in places)
spectrum = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(y, 1)})
found = nl.fit_peaks(spectrum, "x", "y")
w = nl.CurveFitter(spectrum, "x", "y", found.formula.split("~")[1], start=found.params.to_dict())
w
"""
IMINUIT = """
from iminuit import Minuit
from iminuit.cost import LeastSquares
minuit = Minuit(LeastSquares(data[100].x, data[100].y, 0.5, logistic), ymax=10, k=1, tm=5)
minuit.limits["ymax"] = (0, 20)
minuit.interactive()
"""
BUSY = "print('busy')\nwhile not os.path.exists('release'): sum(range(10_000))"

# A message posted from a frame's callback is delivered once that frame has been painted.
PAINTED = """() => {
    window.painted = () => new Promise((done) => requestAnimationFrame(() => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => done(performance.now());
        port2.postMessage(0);
    }));
}"""
WATCH_MOVE = """([root, selector, attribute]) => {
    const look = () => root.querySelector(selector)?.getAttribute(attribute);
    const before = look();
    let moved;
    addEventListener("pointermove", (e) => { moved = e.timeStamp }, { capture: true, once: true });
    window.latency = new Promise((done) => {
        const watcher = new MutationObserver(async () => {
            if (!look() || look() === before) return;
            watcher.disconnect();
            await root.querySelector(selector).decode?.();
            done(await painted() - moved);
        });
        watcher.observe(root, { subtree: true, childList: true, attributes: true });
    });
}"""
FIRST_PAINT = """async ([cell, source]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.activeCellIndex = 1;
    notebook.activeCell.model.sharedModel.setSource(source);
    const began = performance.now();
    const ran = jupyterapp.commands.execute("notebook:run-cell");
    const has = (selector) => cell.querySelector(selector);
    while (!(has(".nl-start-curve[d^=M]") && has(".nl-figure .dot, .nl-figure image[href]"))) {
        await painted();
    }
    const took = await painted() - began;
    await ran;
    return took;
}"""


def drag(
    notebook: Notebook, grip: tuple[float, float], selector: str, attribute: str
) -> list[float]:
    page, (x, y) = notebook.page, grip
    root, times = notebook.cell(1).element_handle(), []
    page.mouse.move(x, y)
    page.mouse.down()
    for move in range(MOVES):
        page.evaluate(WATCH_MOVE, [root, selector, attribute])
        page.mouse.move(x + 10 + 3 * (move % 10), y)
        times.append(page.evaluate("window.latency"))
    page.mouse.up()
    return times


def drag_ours(notebook: Notebook, fitter: Fitter) -> list[float]:
    return drag(notebook, middle(fitter.handle("tm")), ".nl-start-curve", "d")


def opened(notebook: Notebook, rows: int) -> tuple[Fitter, list[float]]:
    """The widget, and its times to first paint, without the first, which loads the code."""
    times = []
    for _ in range(OPENINGS + 1):
        notebook.run(1, "'w' in globals() and w.close()")
        cell = notebook.cell(1).element_handle()
        times.append(notebook.page.evaluate(FIRST_PAINT, [cell, OURS.format(rows)]))
        fitter = Fitter(notebook.cell(1).locator(".nl-fitter"))
    return fitter, times[1:]


def measure(notebook: Notebook) -> dict[str, list[float]]:
    times = {}
    notebook.page.evaluate(PAINTED)
    notebook.run(0)
    for rows in (1_000_000, 100):
        fitter, times[f"First paint, {rows:,} rows"] = opened(notebook, rows)
        times[f"Drag, {rows:,} rows"] = drag_ours(notebook, fitter)
        fitter.settle()
    notebook.run(2, BUSY, wait=False)
    notebook.cell(2).locator(".jp-OutputArea").get_by_text("busy").wait_for()
    times["Drag, 100 rows, busy kernel"] = drag_ours(notebook, fitter)
    (notebook.server.folder / "release").touch()
    notebook.run(1, PEAKS)
    grip = middle(Fitter(notebook.cell(1).locator(".nl-fitter")).handle("Peak 15, top"))
    times["Drag, 30 peaks on 5,000 rows"] = drag(notebook, grip, ".nl-start-curve", "d")
    notebook.run(1, IMINUIT)
    notebook.cell(1).locator("img").wait_for()
    slider = middle(notebook.cell(1).locator(".noUi-handle").first)
    times["iminuit's slider, 100 rows"] = drag(notebook, slider, "img", "src")
    return times


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder)) as server,
        browsing() as browser,
    ):
        times = measure(Notebook(browser, server, [SETUP, "", ""]))
    print("| What | Median, ms | 95th percentile, ms |\n|---|--:|--:|")
    for name, each in times.items():
        print(f"| {name} | {np.median(each):.1f} | {np.quantile(each, 0.95):.1f} |")


if __name__ == "__main__":
    main()
