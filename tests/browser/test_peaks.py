"""Placing peaks by hand. The data are simulated."""

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.fitter import middle

pytestmark = pytest.mark.xdist_group("browser")

SPECTRUM = """
x = np.linspace(0, 100, 300)
y = 5 + 40 * np.exp(-((x - 30) ** 2) / 18) + 25 * np.exp(-((x - 70) ** 2) / 32)
spectrum = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(y, 0.5)})
"""


def test_peaks_are_found_dragged_added_and_deleted(show):
    fitter = show('spectrum, x="x", y="y"', SPECTRUM)
    fitter.tab("Peaks")
    fitter.press("Find peaks")
    peaks, mouse = fitter.root.locator(".nl-peak"), fitter.page.mouse
    expect(peaks).to_have_count(2)
    mouse.move(*middle(fitter.handle("Peak 2, top")))
    expect(fitter.root.locator(".nl-peak-tab tr.nl-lit")).to_have_attribute("data-peak", "1")

    x, y = middle(fitter.handle("Peak 2, top"))
    fitter.drag("Peak 2, top", 30, -20)
    assert middle(fitter.handle("Peak 2, top")) == approx((x + 30, y - 20), abs=1)
    flank = middle(fitter.handle("Peak 2, right"))[0]
    fitter.drag("Peak 2, right", 25, 0)
    assert middle(fitter.handle("Peak 2, right"))[0] == approx(flank + 25, abs=1)
    assert middle(fitter.handle("Peak 2, top")) == approx((x + 30, y - 20), abs=1)

    # On a data point, which a single click would exclude.
    mouse.dblclick(*middle(fitter.dots.nth(150)))
    expect(peaks).to_have_count(3)
    fitter.page.wait_for_timeout(500)
    expect(fitter.root.locator(".nl-toolbar")).to_contain_text("300 rows")
    fitter.handle("Peak 2, top").click()
    fitter.page.keyboard.press("Delete")
    expect(peaks).to_have_count(2)
    fitter.press("Fit")
    assert fitter.value("Peak 2, top") == approx(70, abs=0.2)
