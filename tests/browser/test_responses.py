"""Two responses of one system: a handle on each follows the pointer, in one panel or in two."""

import pytest
from playwright.sync_api import expect

from tests.browser.fitter import middle

LINES = (
    "hare' = a*hare - b*hare*lynx; lynx' = d*hare*lynx - c*lynx; hare(1900) = H0; "
    "lynx(1900) = L0; hare ~ hare; lynx ~ lynx"
)
START = {"a": 0.48, "b": 0.025, "d": 0.027, "c": 0.91, "H0": 35.7, "L0": 4.0}


def test_handles_follow_the_pointer_and_a_click_excludes_the_row(show):
    fitter = show(f'nl.datasets.load("lynx_hare"), x="year", model="{LINES}", start={START}')
    expect(fitter.curve).to_have_count(2)
    handles = fitter.root.locator('[role="slider"][data-along$="y"]')
    for handle, panels in ((handles.first, 0), (handles.last, 2)):
        if panels:
            fitter.press("panels", "checkbox")
        expect(fitter.root.locator(".nl-panel-name")).to_have_count(panels)
        x, y = middle(handle)
        fitter.stroke([(x, y), (x, y + 8)])
        assert middle(handle) == pytest.approx((x, y + 8), abs=2)
    fitter.page.mouse.click(*middle(fitter.dots.nth(37)))
    expect(fitter.root.locator(".nl-count")).to_have_text("20 rows")
