"""Saving the chart, and figures on a dark page."""

from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")
THEME = "light => { document.body.dataset.jpThemeLight = light }"


def test_a_titled_chart_is_saved(lab, show):
    fitter = show()
    fitter.press("Fit")
    fitter.tab("Figure")
    fitter.type("Title of x", "Time (h$^{-1}$) <b>")
    expect(fitter.root.locator(".nl-figure .axislabel").first).to_have_text("Time (h⁻¹) <b>")
    with lab.page.expect_download() as download:
        fitter.press("Save PDF")
    assert download.value.suggested_filename == "N_by_Time.pdf"
    assert download.value.path().read_bytes().startswith(b"%PDF")

    lab.run(2, "w.result.plot()")
    image, papers = lab.cell(2).locator("img"), []
    for is_light in ("false", "true"):
        lab.page.evaluate(THEME, is_light)
        image.evaluate("(e, c) => e.parentElement.style.background = c", "#203040")
        papers.append(Image.open(BytesIO(image.screenshot())).convert("RGB").getpixel((3, 3)))
    assert papers == [(0x20, 0x30, 0x40), (255, 255, 255)]
