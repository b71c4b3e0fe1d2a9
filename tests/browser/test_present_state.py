"""After any sequence of actions, the pixels and ticks are those of a widget opened afresh.

Widgets send their changes in the order of a set, so the kernels have several hash seeds.
"""

import random
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.conftest import SETUP
from tests.browser.fitter import Fitter

pytestmark = pytest.mark.xdist_group("browser")

SIMULATED = """
def simulated(rows, seed=0):
    dose = np.resize([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], rows)
    noise = np.exp(np.random.default_rng(seed).normal(0, 0.08, (3, rows)))
    day = pd.Timestamp("2024-03-01") + pd.to_timedelta(dose, unit="D")
    dose = dose * noise[2]
    up, down = 5 + 90 * dose / (1 + dose), 2 + 50 / (1 + dose)
    return pd.DataFrame({"dose": dose, "day": day, "y": up * noise[0], "z": down * noise[1]})
"""
#: bqplot ends its transitions a frame or two after the last message.
FRAMES = "() => new Promise((done) => setTimeout(() => requestAnimationFrame(done), 150))"
ON_A_WHOLE_PIXEL = """(figure) => {
    const { style } = figure.parentElement;
    style.marginTop = "0";
    style.marginTop = `${1 - (figure.getBoundingClientRect().top % 1)}px`;
}"""


def ticks(fitter):
    return [
        axis.locator(".tick").all_text_contents()
        for axis in fitter.root.locator(".nl-figure .axis").all()
    ]


def pixels(fitter):
    """Of the figure alone: the handles of a typed formula stay where the user left them."""
    hidden = ".nl-chart, .nl-page::after { visibility: hidden !important }"
    fitter.root.locator(".nl-figure").evaluate(ON_A_WHOLE_PIXEL)
    shot = fitter.root.locator(".nl-figure").screenshot(style=hidden)
    return np.asarray(Image.open(BytesIO(shot)).convert("L"), dtype=int)


def assert_as_if_fresh(lab, fitter):
    lab.run(2, "fresh = nl.CurveFitter(w.data, state=w.state)\nfresh")
    fresh = Fitter(lab.cell(2).locator(".nl-fitter"))
    expect(fresh.root.locator(".nl-estimate", has_text="…")).to_have_count(0)
    fresh.settle()
    lab.page.evaluate(FRAMES)
    assert ticks(fitter) == ticks(fresh)
    assert ticks(fitter) == lab.value("[list(a.tick_labels.values()) for a in w.figure.axes]")
    assert np.mean(np.abs(pixels(fitter) - pixels(fresh)) > 25) < 2e-4
    lab.value("fresh.close()")


def zoom(fitter):
    fitter.root.locator(".nl-surface").press("+")
    fitter.settle()


def replace_data(lab, fitter):
    lab.run(3, "w.data = simulated(len(w.data) - 3, len(w.data)).eval('y = y / 2')")
    fitter.settle()


@pytest.mark.parametrize(("hash_seed", "rows"), [(1, 40), (2, 5000), (3, 40)])
def test_pixels_and_ticks_follow_the_state(open_notebook, hash_seed, rows):
    view = {"viewport": {"width": 1200, "height": 1900}}
    lab = open_notebook([SETUP + SIMULATED, "", "", ""], hash_seed=hash_seed, **view)
    lab.run(0)
    assert lab.value("__import__('os').environ['PYTHONHASHSEED']") == str(hash_seed)
    chance = random.Random(hash_seed)
    lab.run(1, f"w = nl.CurveFitter(simulated({rows}), 'dose', 'y', 'a + b*x/(c + x)')\nw")
    fitter = Fitter(lab.cell(1).locator(".nl-fitter"))
    for wanted in (
        ["0", "0.01", "0.1", "1", "10", "100"],
        ["0", "20", "40", "60", "80", "100"],
    ):
        fitter.press("log x", "checkbox")
        lab.page.evaluate(FRAMES)
        assert ticks(fitter)[0][:6] == wanted
    actions = [
        lambda f: (f.choose("y column", "z"), f.press("Fit")),
        lambda f: (f.choose("x column", "day"), zoom(f)),
        lambda f: f.press("log y", "checkbox"),
        lambda f: (f.press("log x", "checkbox"), f.press("Fit"), f.press("Undo")),
        lambda f: replace_data(lab, f),
    ]
    for action in chance.sample(actions, len(actions)):
        action(fitter)
        assert_as_if_fresh(lab, fitter)
    lab.close()
