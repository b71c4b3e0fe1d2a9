"""From `ND` in a table to a fit that allows for it. The data are simulated."""

from playwright.sync_api import expect

DECAY = """
day = np.repeat(np.arange(12.0), 2)
conc = np.random.default_rng(0).normal(np.exp(-0.3 * day), 0.04).round(3)
df = pd.DataFrame({"day": day, "conc": ["ND" if c < 0.1 else c for c in conc]})
"""


def test_the_limit_is_typed_and_a_curve_below_it_misses_nothing(show):
    fitter = show("df", DECAY)
    expect(fitter.verdict).to_contain_text("type the detection limit")
    fitter.type("Detection limit", "0.1")
    fitter.press("Fit")
    expect(fitter.verdict).to_contain_text("Converged")
    expect(fitter.root).to_contain_text("↓ below a limit")
    sticks = fitter.root.locator(".nl-sticks").first.get_attribute("d").split("M")[1:]
    assert len(sticks) == 24 and all(float(one.split("v")[1]) == 0 for one in sticks[-2:])
