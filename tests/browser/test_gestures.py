"""Each gesture, by mouse, touch and keyboard."""

import math

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.fitter import middle

pytestmark = pytest.mark.xdist_group("browser")

DOSES = """
doses = pd.DataFrame({"dose": [0, 0.01, 0.1, 1, 10, 100], "y": [100, 98, 85, 48, 12, 3]})
"""


def test_the_overlay_lies_exactly_on_the_figure_at_any_width(lab, show):
    fitter = show()
    for width in (1650, 760, 1400):
        before = fitter.root.bounding_box()["width"]
        lab.page.set_viewport_size({"width": width, "height": 1300})
        # JupyterLab lays itself out a little later, and until then the old widths agree too.
        lab.page.wait_for_function(
            """(before) => {
                const wide = (name) => document.querySelector(name).getBoundingClientRect().width;
                const gap = wide(".nl-surface") - wide(".plotarea_background");
                return Math.abs(wide(".nl-fitter") - before) > 1 && Math.abs(gap) < 1;
            }""",
            arg=before,
        )
        box = fitter.root.bounding_box()
        for control in fitter.root.locator(".nl-page button:visible").all():
            assert box["x"] < middle(control)[0] < box["x"] + box["width"]
    dot = middle(fitter.dots.last)
    lab.page.mouse.move(dot[0] + 3, dot[1] + 3)
    assert middle(fitter.root.locator(".nl-ring")) == approx(dot, abs=0.6)
    expect(fitter.root.locator(".nl-tooltip")).to_contain_text("Time = 10")


def test_a_drag_moves_the_residuals_the_rmse_and_the_field_and_is_one_undo(lab, show):
    fitter = show()
    parts = [fitter.root.locator(name) for name in (".nl-sticks", ".nl-key-start")]

    def seen():
        start = fitter.control("Start of ymax").input_value()
        return [parts[0].get_attribute("d"), parts[1].inner_text(), start]

    before, (x, y) = seen(), middle(fitter.handle("ymax"))
    lab.page.mouse.move(x, y)
    expect(fitter.root.locator(".nl-tooltip")).to_contain_text("upper asymptote")
    lab.page.mouse.down()
    lab.page.mouse.move(x, y + 50, steps=5)
    during = seen()
    lab.page.mouse.up()
    fitter.settle()
    assert all(old != new for old, new in zip(before, during, strict=True))
    assert seen()[1:] == during[1:]
    assert middle(fitter.handle("ymax")) == approx((x, y + 50), abs=1)
    fitter.press("Undo")
    assert seen() == before


def test_keyboard_alone(lab, show):
    fitter, keys = show(), lab.page.keyboard
    cells, before = lab.page.locator(".jp-Cell").count(), fitter.value("tm")
    fitter.root.get_by_role("button", name="Export cell").focus()
    for key in ["Tab", "ArrowRight", "ArrowRight", "Enter"]:
        keys.press(key)
    fitter.settle()
    assert lab.value("w.state['settings']['excluded']") == [1]
    for key in ["Tab", "Tab", "Tab", "Shift+ArrowLeft", "a"]:
        keys.press(key)
    fitter.settle()
    expect(fitter.handle("tm")).to_be_focused()
    assert lab.value("w.start['tm']") == fitter.value("tm") < before - 0.1
    keys.press("Control+z")
    fitter.settle()
    assert fitter.value("tm") == approx(before, abs=0.01)
    fitter.root.get_by_role("button", name="Fit").focus()
    keys.press("Enter")
    fitter.settle()
    assert lab.value("w.result.n") == 19
    assert lab.page.locator(".jp-Cell").count() == cells


def test_a_parameter_lights_its_handle_and_a_fixed_one_has_none(show):
    fitter = show()
    fitter.control("Start of k").hover()
    expect(fitter.root.locator(".nl-handle.nl-lit")).to_have_attribute("aria-label", "k: steepness")
    fitter.press("Fix k", "checkbox")
    expect(fitter.handle("k")).to_have_count(0)


def test_a_handle_stops_at_a_bound(show):
    fitter = show()
    fitter.press("Bounds of ymax")
    fitter.type("Lower bound of ymax", "110,000")
    fitter.drag("ymax", 0, 150)
    assert fitter.value("ymax") == approx(110_000)


def test_click_and_brush_exclude_and_restore(lab, show):
    fitter, excluded = show(), "w.state['settings'].get('excluded', [])"
    last = middle(fitter.dots.last)
    for wanted in ([19], []):
        lab.page.mouse.click(*last)
        fitter.settle()
        assert lab.value(excluded) == wanted
        expect(fitter.dots).to_have_count(20)
    for choice, wanted in [("Exclude 3 points", [0, 1, 2]), ("Restore 3 points", [])]:
        fitter.stroke([fitter.in_plot(0.005, 0.3), fitter.in_plot(0.2, 0.005)])
        fitter.press(choice)
        assert lab.value(excluded) == wanted


def test_zoom_and_reset(lab, show):
    fitter, ends = show(), "[w.figure.axes[0].scale.min, w.figure.axes[0].scale.max]"
    low, high = lab.value(ends)
    fitter.stroke([fitter.in_plot(0.5, 0.95), fitter.in_plot(0.9, 0.1)])
    fitter.press("Zoom here")
    assert lab.value(ends) == approx([low + f * (high - low) for f in (0.5, 0.9)], abs=0.05)
    fitter.press("Reset zoom")
    assert lab.value(ends) == [low, high]


PEAK = """
x = np.linspace(400, 700, 61)
peak = pd.DataFrame({"x": x, "y": 1 + 3 * np.exp(-((x - 480) ** 2) / 800) + np.sin(x) / 10})
"""


def test_a_typed_peak_is_dragged_by_its_top_its_flank_and_its_line(lab, show):
    fitter = show('peak, x="x", y="y", model="a*exp(-(x-m)^2/(2*s^2)) + c"', PEAK)
    (x, y), width = middle(fitter.handle("m")), fitter.value("s")
    fitter.drag("m", 150, 30)
    assert middle(fitter.handle("m")) == approx((x + 150, y + 30), abs=1)
    assert fitter.value("s") == approx(width, rel=0.01)
    centre, level = fitter.value("m"), middle(fitter.handle("c"))[1]
    on_line = fitter.in_plot(0.15, 0)[0]
    fitter.stroke([(on_line, level), (on_line - 60, level - 20)])
    assert middle(fitter.handle("m")) == approx((x + 90, y + 10), abs=2)
    assert fitter.value("m") < centre
    flank = middle(fitter.handle("s"))
    lab.page.mouse.move(*flank)
    lab.page.mouse.down()
    lab.page.mouse.move(2 * (x + 90) - flank[0], flank[1], steps=4)
    expect(fitter.root.locator(".nl-tooltip")).to_contain_text("cannot bend further")
    lab.page.mouse.up()


def test_sketch(show):
    fitter = show()
    fitter.press("Sketch")
    shape = [(i / 12, 0.05 + 0.5 / (1 + math.exp(-14 * (i / 12 - 0.4)))) for i in range(1, 12)]
    fitter.stroke([fitter.in_plot(*place) for place in shape], steps=2)
    assert middle(fitter.handle("tm")) == approx(fitter.in_plot(0.4, 0.3), abs=10)


def test_a_click_on_the_rss_map_sets_the_start(lab, show):
    fitter = show()
    fitter.tab("Start")
    box = fitter.root.locator(".nl-map image").bounding_box()
    place = box["x"] + 0.3 * box["width"], box["y"] + 0.2 * box["height"]
    lab.page.mouse.click(*place)
    fitter.settle()
    assert middle(fitter.root.locator(".nl-map .nl-knob")) == approx(place, abs=1.5)
    assert fitter.value("ymax") < 100_000


def test_a_residual_lights_its_row(lab, show):
    fitter = show()
    fitter.press("Fit")
    fitter.tab("Residuals")
    dots = fitter.root.locator(".nl-residual-figures .bqplot").first.locator(".dot")
    expect(dots).to_have_count(20)
    dots.first.hover()
    expect(fitter.root.locator(".nl-tooltip")).to_contain_text("row 18")


def test_zero_doses_lie_beyond_a_gap_on_a_log_axis(lab, show):
    fitter = show('doses, x="dose", y="y", model="log_logistic4"', before=DOSES)
    expect(fitter.root.locator(".nl-figure .axis").first.locator(".tick")).to_have_text(
        ["0", "0.01", "0.1", "1", "10", "100"]
    )
    assert fitter.curve.get_attribute("d").count("M") == 2
    lab.page.mouse.move(*middle(fitter.dots.first))
    expect(fitter.root.locator(".nl-tooltip")).to_contain_text("dose = 0\n")


def test_the_formula_box_points_at_errors_while_typing(lab, show):
    fitter = show()
    fitter.tab("Models")
    fitter.control("Formula").fill("a*exp(k$x)")
    expect(fitter.root.locator("mark")).to_have_text("$")
    assert lab.value("w.model") == "logistic"
    fitter.type("Formula", "a*exp(k*x)")
    expect(fitter.root.get_by_role("slider")).to_have_count(2)
    fitter.control("Search the models").fill("gompertz")
    fitter.root.locator(".nl-card", has_text="Gompertz").first.click()
    fitter.settle()
    assert lab.value("w.model") == "gompertz"


@pytest.mark.parametrize("group", ["all groups", "untreated"])
def test_other_groups_end_a_drag_where_they_were_shown_during_it(lab, show, group):
    fitter = show('nl.datasets.load("puromycin"), by={"vmax": "state"}, model="michaelis_menten"')
    fitter.choose("Handles move", group)
    x, y = middle(fitter.handle("vmax"))
    lab.page.mouse.move(x, y)
    lab.page.mouse.down()
    lab.page.mouse.move(x, y + 30, steps=3)
    followers = fitter.root.locator(".nl-follower")
    during = followers.evaluate_all("paths => paths.map(path => path.getAttribute('d'))")
    lab.page.mouse.up()
    fitter.settle()
    assert followers.evaluate_all("paths => paths.map(path => path.getAttribute('d'))") == during
