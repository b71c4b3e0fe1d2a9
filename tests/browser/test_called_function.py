"""Dragging a curve that only the kernel can compute. The data are simulated."""

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.fitter import middle

pytestmark = pytest.mark.xdist_group("browser")

DECAY = """
from scipy import stats
t = np.arange(120) * 0.1
response, delay = stats.norm.pdf(t, 2, 0.3) / 10, [0]
def counts(t, amplitude, tau, dark):
    time.sleep(delay[0])
    print("chatter")
    return np.convolve(response, amplitude * np.exp(-t / tau))[: len(t)] + dark
y = np.convolve(response, 900 * np.exp(-t / 2.6))[:120] + 15
decay = pd.DataFrame({"t": t, "y": np.random.default_rng(0).normal(y, 12)})
"""


def test_the_curve_follows_at_once_and_then_settles_on_the_true_one(lab, show):
    fitter = show('decay, x="t", y="y", model=counts', DECAY)
    resting = fitter.curve.get_attribute("d")
    lab.run(2, "delay[0] = 0.03")
    x, y = middle(fitter.handle("tau"))
    lab.page.mouse.move(x, y)
    lab.page.mouse.down()
    lab.page.mouse.move(x + 70, y)
    linearised = fitter.curve.get_attribute("d")
    assert linearised != resting
    assert middle(fitter.handle("tau")) == approx((x + 70, y), abs=1.5)
    expect(fitter.curve).not_to_have_attribute("d", linearised)
    lab.page.mouse.up()
    fitter.settle()
    assert middle(fitter.handle("tau")) == approx((x + 70, y), abs=1.5)
    assert fitter.value("tau") > 3
    lab.run(2, "delay[0] = 0")
    fitter.press("Fit")
    assert float(fitter.estimates()[1]) == approx(2.6, abs=0.1)
    assert "chatter" not in lab.cell(1).locator(".jp-OutputArea").inner_text()
