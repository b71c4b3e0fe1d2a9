"""A plate: only the curves in view are built, and one is opened, edited and left by hand."""

from playwright.sync_api import expect

from tests.browser.fitter import middle

DATA = """
x, rng = np.geomspace(0.01, 100, 12), np.random.default_rng(0)
long = pd.DataFrame({"well": np.repeat([f"<i>{n}" for n in range(300)], 12), "x": np.tile(x, 300)})
long["y"] = 100 / (1 + long.x) + rng.normal(0, 1, len(long))
"""


def test_scroll_open_exclude_and_return(show, lab):
    fitter = show('long, x="x", y="y", model="dose_response", each="well"', DATA)
    cards, keys = fitter.root.locator(".nl-small-curve"), fitter.page.keyboard
    expect(cards.first).to_contain_text("<i>0")
    assert cards.count() < 100
    cards.first.focus()
    keys.press("End")
    keys.press("Enter")
    expect(fitter.root.locator(".nl-plate-bar b")).to_have_text("<i>299")
    expect(fitter.dots).to_have_count(12)
    fitter.settle()
    fitter.wait_for_layout()
    fitter.page.mouse.click(*middle(fitter.dots.last))
    expect(fitter.root.locator(".nl-count")).to_have_text("11 rows")
    fitter.press("← All curves")
    edited = cards.filter(has=fitter.page.locator(".nl-card-excluded"))
    expect(edited).to_be_focused()
    expect(edited).to_be_in_viewport()
    assert lab.value("int(w.result['<i>299'].n)") == 11
