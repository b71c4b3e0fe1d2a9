"""Remake the manual's pictures of the widget by using it in real JupyterLab.

python -m scripts.screenshots [stills] [exercise] [plate] [assay] [animation]
"""

import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

from tests.browser.fitter import Fitter, middle
from tests.browser.jupyter import Notebook, browsing, serving
from tests.test_docs import BLOCKS

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SETUP = """import nlwidgets as nl

df = nl.datasets.load("xia_logistic")"""
GROWTH = 'nl.CurveFitter(df, x="Time", y="N", model="logistic")'
SOYBEAN = 'nl.CurveFitter(nl.datasets.load("soybean"), x="Time", y="weight", model="logistic")'
ENZYME = (
    'nl.CurveFitter(nl.datasets.load("puromycin"), by={"vmax": "state"}, model="michaelis_menten")'
)
# A screenshot has no pointer, so the film draws one where the mouse is.
POINTER = """() => {
    const arrow = document.body.appendChild(document.createElement("div"));
    arrow.style.cssText = "position:fixed;z-index:99999;pointer-events:none;left:-50px";
    arrow.innerHTML = `<svg width="18" height="24"><path fill="#111" stroke="#fff"
        d="M1,1v18l4.5,-4l3,7l3,-1.3l-3,-6.7h6z"/></svg>`;
    const follow = (e) => Object.assign(arrow.style, { left: `${e.x}px`, top: `${e.y}px` });
    addEventListener("pointermove", follow, true);
}"""


def opened(notebook: Notebook, code: str) -> Fitter:
    notebook.run(1, code)
    return Fitter(notebook.cell(1).locator(".nl-fitter"))


def save(fitter: Fitter, name: str, below: str | None = None) -> None:
    """The whole widget, or the part from the element `below` down."""
    fitter.page.mouse.move(0, 0)
    fitter.page.evaluate("document.activeElement.blur()")
    fitter.page.wait_for_timeout(700)
    box = fitter.root.bounding_box()
    top = (fitter.root.locator(below).bounding_box() if below else box)["y"]
    clip = {**box, "y": top, "height": box["y"] + box["height"] - top}
    picture = Image.open(BytesIO(fitter.page.screenshot(clip=clip))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
        IMAGES / f"{name}.png", optimize=True
    )


def stills(notebook: Notebook) -> None:
    fitter = opened(notebook, GROWTH)
    fitter.press("Fit")
    fitter.tab("Compare")
    for rival in ("Gompertz", "Richards"):
        fitter.choose("Add a rival", rival)
    fitter.drag("tm", -50, 0)
    fitter.drag("ymax", 0, -30)
    save(fitter, "widget")
    fitter.tab("Start")
    save(fitter, "widget-start", ".nl-tab-list")
    fitter.tab("Residuals")
    save(fitter, "widget-residuals", ".nl-tab-list")

    fitter = opened(notebook, ENZYME)
    fitter.tab("Models")
    fitter.choose("Family of models", "Power laws and hyperbolas")
    fitter.press("Suggest")
    save(fitter, "widget-models", ".nl-tab-list")

    notebook.run(1, BLOCKS["docs/dose-response.md"][0])
    fitter = opened(notebook, 'nl.CurveFitter(pd.read_csv("assay.csv"), by={"ec50": "series"})')
    fitter.press("Fit")
    fitter.choose("Replicates", "means ± SD")
    fitter.tab("Potency")
    save(fitter, "widget-potency")

    notebook.page.emulate_media(color_scheme="dark")
    notebook.page.locator("body[data-jp-theme-light=false]").wait_for(state="attached")
    notebook.page.locator("#jupyterlab-splash").wait_for(state="hidden")
    fitter = opened(notebook, SOYBEAN)
    fitter.choose("Group column", "Variety")
    fitter.press("Fit")
    fitter.press("Model the variance")
    fitter.tab("Groups and errors")
    save(fitter, "widget-groups-dark")


def exercise(notebook: Notebook) -> None:
    fitter = opened(notebook, "\n".join(BLOCKS["docs/teaching.md"][:3]))
    fitter.drag("vmax", 0, -20)
    fitter.press("residuals as squares", "checkbox")
    save(fitter, "widget-exercise")


def assay(notebook: Notebook) -> None:
    notebook.page.set_viewport_size({"width": 1250, "height": 2100})
    blocks = BLOCKS["docs/standard-curves.md"]
    fitter = opened(notebook, "\n".join([blocks[0], blocks[-1]]))
    fitter.press("Fit")
    fitter.press("Show the unknowns")
    save(fitter, "widget-unknowns", ".nl-tab-list")
    fitter.tab("Figure")
    fitter.type("Title of x", "Concentration (pg mL$^{-1}$)")
    fitter.type("Title of y", "OD$_{450}$")
    save(fitter, "widget-figure", ".nl-tab-list")


def plate(notebook: Notebook) -> None:
    save(opened(notebook, "\n".join(BLOCKS["docs/plates.md"][:2])), "widget-plate")


class Film:
    def __init__(self, notebook: Notebook, height: int) -> None:
        self.page, self.frames, self.delays = notebook.page, [], []
        box = notebook.cell(1).bounding_box()
        self.clip, self.at = {**box, "height": height}, (box["x"] + 500, box["y"] + 380)
        self.page.evaluate(POINTER)

    def hold(self, milliseconds: int) -> None:
        self.frames.append(Image.open(BytesIO(self.page.screenshot(clip=self.clip))).convert("RGB"))
        self.delays.append(milliseconds)

    def glide(self, x: float, y: float, steps: int = 8) -> None:
        (from_x, from_y), self.at = self.at, (x, y)
        for step in range(1, steps + 1):
            share = (step / steps) ** 2 * (3 - 2 * step / steps)
            self.page.mouse.move(from_x + share * (x - from_x), from_y + share * (y - from_y))
            self.hold(50)

    def save(self, path: Path) -> None:
        """One palette for all frames, so that only what changes is stored."""
        palette = self.frames[-1].quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
        first, *rest = (f.quantize(palette=palette, dither=Image.Dither.NONE) for f in self.frames)
        first.save(path, save_all=True, append_images=rest, duration=self.delays, loop=0)


def animation(notebook: Notebook) -> None:
    fitter = opened(notebook, GROWTH)
    level, midpoint = (middle(fitter.handle(name)) for name in ("ymax", "tm"))
    fitter.drag("tm", -170, 0)
    fitter.drag("ymax", 0, 110)
    film, mouse = Film(notebook, 880), notebook.page.mouse
    film.hold(700)
    for name, to in (("ymax", (level[0], level[1] - 12)), ("tm", (midpoint[0] - 18, midpoint[1]))):
        film.glide(*middle(fitter.handle(name)))
        film.hold(400)
        mouse.down()
        film.glide(*to, steps=16)
        mouse.up()
        fitter.settle()
    for name, pause in (("Fit", 1800), ("Export cell", 3500)):
        film.glide(*middle(fitter.root.get_by_role("button", name=name, exact=True)))
        fitter.press(name)
        notebook.page.wait_for_timeout(1000)
        film.hold(pause)
    film.save(IMAGES / "widget.gif")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder)) as server,
        browsing() as browser,
    ):
        for make, scale in (
            (stills, 1.5),
            (exercise, 1.5),
            (plate, 1.5),
            (assay, 1.5),
            (animation, 1),
        ):
            if sys.argv[1:] and make.__name__ not in sys.argv:
                continue
            view = {"viewport": {"width": 1150, "height": 1700}, "device_scale_factor": scale}
            notebook = Notebook(browser, server, [SETUP, ""], **view)
            notebook.run(0)
            make(notebook)
            notebook.close()


if __name__ == "__main__":
    main()
