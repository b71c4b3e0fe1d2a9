"""An inhibitor at four levels, in the page. The data are simulated."""

from playwright.sync_api import expect

RATES = """s, i = (one.ravel() for one in np.meshgrid([1, 2, 4, 8, 16, 32] * 2, [0, 2, 5, 15]))
v = np.random.default_rng(0).normal(100 * s / (4 * (1 + i / 3) + s), 2)
rates = pd.DataFrame({"s": s, "i": i, "v": v})"""


def test_the_other_levels_follow_the_handle_and_bars_are_solid(show):
    fitter = show('rates, x="s", y="v", model="competitive_inhibition"', RATES)
    followers = fitter.root.locator(".nl-follower")
    expect(followers).to_have_count(3)
    before = [one.get_attribute("d") for one in followers.all()]
    fitter.drag("km", 30, 0)
    after = [one.get_attribute("d") for one in followers.all()]
    assert len({*before, *after}) == 6
    fitter.press("Fit")
    fitter.choose("Replicates", "means ± SD")
    bars = fitter.root.locator('.nl-figure .line[style*="stroke-width: 1.25"]')
    expect(bars).to_have_count(4)
    expect(bars.last).to_have_css("stroke-dasharray", "none")
