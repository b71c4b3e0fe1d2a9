"""A simulated plate in real JupyterLab and Chromium: from the cell, or a click, to the paint.

Run it from the checkout: `python -m benchmarks.plate_latency`. It needs the `test` extra.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.widget_latency import PAINTED
from tests.browser.fitter import Fitter, middle
from tests.browser.jupyter import Notebook, browsing, serving

SIZES, TURNS = (384, 1536), 3
SETUP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import numpy as np
import nlwidgets as nl
from benchmarks.plates import WIDE, as_table, screen

plates = {{n: as_table(*screen(np.random.default_rng(0), n, WIDE)) for n in {SIZES}}}
"""
OPEN = 'w = nl.CurveFitter(plates[{}], x="x", y="y", model="dose_response", each="g")\nw'
CARD = ".nl-plate:not([hidden], .nl-plate-stale) .nl-small-curve"
FIRST_PAINT = """async ([cell, source, card]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.activeCellIndex = 1;
    notebook.activeCell.model.sharedModel.setSource(source);
    const began = performance.now();
    const ran = jupyterapp.commands.execute("notebook:run-cell");
    while (!cell.querySelector(card)) await painted();
    const took = await painted() - began;
    await ran;
    return took;
}"""
# From the user's event until the part of the page that answers it has changed, and is painted.
WATCH = """([root, selector]) => {
    const look = () => [...root.querySelectorAll(selector)].map((one) => one.outerHTML).join();
    const before = look();
    let began;
    for (const kind of ["pointerup", "change"]) {
        addEventListener(kind, (e) => { began ??= e.timeStamp }, { capture: true, once: true });
    }
    window.latency = (async () => {
        while (!began || !look() || look() === before) await new Promise(requestAnimationFrame);
        return await painted() - began;
    })();
}"""
SCROLL = """async (view) => {
    const frames = [];
    for (let last = await painted(); frames.length < 40; ) {
        view.scrollTop += 150;
        const now = await painted();
        frames.push(now - last);
        last = now;
    }
    view.scrollTop = 0;
    return frames;
}"""


def one_turn(notebook: Notebook, size: int) -> dict[str, float]:
    page, cell = notebook.page, notebook.cell(1)
    notebook.run(1, "'w' in globals() and w.close()")
    opening = page.evaluate(FIRST_PAINT, [cell.element_handle(), OPEN.format(size), CARD])
    times = {"Run the cell, until the fitted curves are painted": opening}
    fitter = Fitter(root := cell.locator(".nl-fitter"))

    def timed(name: str, selector: str, act: Callable[[], object]) -> None:
        page.evaluate(WATCH, [root.element_handle(), selector])
        act()
        times[name] = page.evaluate("window.latency")
        fitter.settle()

    frames = root.locator(".nl-plate-window").evaluate(SCROLL)
    times["A frame while scrolling, 95th percentile"] = float(np.quantile(frames, 0.95))
    titles = f"{CARD} b"
    timed("Sort", titles, lambda: fitter.control("Sort by").select_option(label="ec50"))
    timed("Filter", titles, lambda: fitter.control("Show").select_option('"sound"'))
    timed("Open a curve", ".nl-start-curve[d^=M]", root.locator(CARD).first.click)
    fitter.wait_for_layout()
    place = middle(fitter.dots.last)
    timed("Exclude a point", ".nl-count", lambda: page.mouse.click(*place))
    timed("Return", CARD, root.get_by_role("button", name="All curves").click)
    return times


def main() -> None:
    times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder)) as server,
        browsing() as browser,
    ):
        notebook = Notebook(browser, server, [SETUP, "", ""])
        notebook.page.evaluate(PAINTED)
        notebook.run(0)
        first = next(iter(one_turn(notebook, SIZES[0]).values()))
        for size in SIZES * TURNS:
            for name, took in one_turn(notebook, size).items():
                times[name][size].append(took)
    print("| Median, ms |", *(f"{size:,} curves |" for size in SIZES), "\n|---|--:|--:|")
    for name, by_size in times.items():
        print(f"| {name} |", *(f"{np.median(each):,.0f} |" for each in by_size.values()))
    print(f"\nThe first plate in a new kernel and page, which load the code, took {first:,.0f} ms.")


if __name__ == "__main__":
    main()
