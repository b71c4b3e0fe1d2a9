"""Nothing hides, cuts off or discolours anything else."""

from io import BytesIO
from itertools import product

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.test_pointing import SLOW

pytestmark = pytest.mark.xdist_group("browser")


def boxes(locator):
    return [one.bounding_box() for one in locator.all()]


def overlap(a, b):
    sides = ("x", "width"), ("y", "height")
    return all(a[at] + 2 < b[at] + b[size] and b[at] + 2 < a[at] + a[size] for at, size in sides)


def test_the_guess_does_not_discolour_the_fit_that_it_lies_on(show):
    fitter = show()
    fitter.press("Fit")
    surface = fitter.root.locator(".nl-surface")
    shots = [surface.screenshot(style=css) for css in ("", ".nl-start-curve { display: none }")]
    with_guess, without = (np.asarray(Image.open(BytesIO(s)).convert("RGB"), int) for s in shots)
    assert np.abs(with_guess - without).max() < 10


def test_no_handle_or_label_hides_a_label(show):
    fitter = show(
        'nl.datasets.load("theoph"), "Time", "conc", "gaussian(x) + gaussian(x) + linear(x)"'
    )
    labels, knobs = (boxes(fitter.root.locator(name)) for name in (".nl-handle-label", ".nl-knob"))
    assert len(labels) > 4
    assert not any(a is not b and overlap(a, b) for a, b in product(labels, labels + knobs))


def test_the_dashed_curve_is_broken_at_a_pole(show):
    fitter = show(
        '{"x": [1, 2, 4, 6], "y": [-1, -2, 1, 0.3]}, "x", "y", "a/(x - b)", start={"a": 1, "b": 3}'
    )
    assert fitter.curve.get_attribute("d").count("M") == 2


def test_long_equations_and_names_are_whole(lab, show):
    names = ["Temperature of the water bath (°C)", "y", "g"]
    data = f'nl.datasets.load("puromycin").set_axis({names}, axis=1)'
    fitter = show(f'{data}, y="y", model="michaelis_menten", by="g"')
    fitter.press("Fit")
    fitter.tab("Compare")
    fitter.type(
        "Name of michaelis_menten by g", "A name that goes on and on, " * 4 + "and ends here"
    )
    is_whole = "e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight + 1"
    for part in (".nl-candidate", ".nl-tab-body .nl-scroll"):
        assert fitter.root.locator(part).evaluate(is_whole)
    equation = fitter.root.locator(".nl-equation")
    for model in ("sharpe_schoolfield", "farquhar", "baranyi", "exp_modified_gaussian"):
        fitter.control("Model").select_option(value=f'"{model}"')
        fitter.settle()
        assert equation.evaluate(is_whole)
        assert equation.evaluate("e => parseFloat(getComputedStyle(e).fontSize)") > 13


@pytest.mark.parametrize("width", [1400, 1130, 900])
def test_the_progress_bar_covers_no_control(lab, show, width):
    lab.page.set_viewport_size({"width": width, "height": 1300})
    fitter = show()
    fitter.press("Fit")
    fitter.tab("Compare")
    lab.run(2, SLOW)
    fitter.control("Add a rival").select_option(label="Gompertz")
    expect(fitter.root.get_by_role("progressbar")).to_be_visible()
    progress = boxes(fitter.root.locator(".nl-progress > *"))
    others = boxes(fitter.root.locator(".nl-message :is(p, button), .nl-tab"))
    (lab.server.folder / "go").touch()
    fitter.settle()
    lab.page.set_viewport_size({"width": 1400, "height": 1300})
    assert not any(overlap(a, b) for a, b in product(progress, others))
