"""An action does what it said, to what was pointed at, and the keys stay with the widget."""

import pytest
from playwright.sync_api import expect

from tests.browser.fitter import middle

pytestmark = pytest.mark.xdist_group("browser")

EXCLUDED = "w.state['settings'].get('excluded', [])"
SIMULATED = """
def doses(times):
    dose = np.repeat([0, 0.01, 0.1, 1, 10, 100], times)
    return pd.DataFrame({"dose": dose, "y": 100 / (1 + dose) + np.resize([-2, 0, 2], len(dose))})
"""
DOSES = 'doses({}), x="dose", y="y", model="log_logistic4"'
#: Fits wait until the test makes this file.
SLOW = """
import os
from nlwidgets.workbench import results
def slow_fit(*given, real=results.fit_spec):
    while not os.path.exists("go"): time.sleep(0.02)
    os.remove("go")
    results.fit_spec = real
    return real(*given)
results.fit_spec = slow_fit
"""


def tick(fitter, text):
    return middle(fitter.root.locator(".nl-figure .axis").first.get_by_text(text, exact=True))[0]


@pytest.mark.parametrize(
    ("times", "choice"), [(3, "Exclude 3 points"), (600, "Exclude these rows")]
)
def test_a_box_that_starts_left_of_the_break_leaves_the_controls_that_it_misses(
    lab, show, times, choice
):
    fitter = show(DOSES.format(times), before=SIMULATED)
    top, bottom = fitter.in_plot(0, 0.99)[1], fitter.in_plot(0, 0.5)[1]
    fitter.stroke([(tick(fitter, "0") + 15, top), (tick(fitter, "0.01") + 15, bottom)])
    fitter.press(choice)
    assert lab.value(EXCLUDED) == list(range(times, 2 * times))


def test_zooming_in_and_out_by_keys_shows_the_zero_doses_again(show):
    fitter = show(DOSES.format(3), before=SIMULATED)
    for key, hidden in [("+", 1), ("-", 0), ("-", 0)]:
        fitter.root.locator(".nl-surface").press(key)
        fitter.settle()
        expect(fitter.root.locator(".nl-key", has_text="not shown")).to_have_count(hidden)
    assert tick(fitter, "0") < tick(fitter, "0.01")


def test_each_of_two_identical_rows_can_be_clicked(lab, show):
    fitter = show('{"x": [1, 2, 3, 3, 4, 5, 6], "y": [1, 3, 6, 6, 5, 6, 7]}, model="linear"')
    place = middle(fitter.dots.nth(2))
    for wanted, text in [
        ([2], "2 rows lie here, 1 excluded"),
        ([2, 3], "restore them"),
        ([], "exclude"),
    ]:
        lab.page.mouse.click(*place)
        fitter.settle()
        assert lab.value(EXCLUDED) == wanted
        expect(fitter.root.locator(".nl-tooltip")).to_contain_text(text)


def test_an_excluded_outlier_can_be_clicked_back_at_the_edge(lab, show):
    fitter = show('{"x": range(6), "y": [1, 2, 900, 4, 5, 7]}, "x", "y", "linear", exclude=[2]')
    lab.page.mouse.click(*min(map(middle, fitter.dots.all()), key=lambda place: place[1]))
    fitter.settle()
    assert lab.value(EXCLUDED) == []


def test_the_focus_stays_in_the_widget_so_that_undo_is_its_own(lab, show):
    fitter = show()
    source, first = lab.source(1), lab.value("w.state")

    def box():
        fitter.stroke([fitter.in_plot(0.3, 0.5), fitter.in_plot(0.5, 0.01)])

    fitter.tab("Start")
    for action in [
        lambda: fitter.root.locator(".nl-map image").click(position={"x": 150, "y": 90}),
        lambda: fitter.press("Guess again"),
        lambda: (box(), fitter.root.get_by_role("button", name="Exclude").click()),
        lambda: fitter.press("Restore all"),
        lambda: (box(), fitter.press("Zoom here")),
        lambda: fitter.press("Reset zoom"),
        lambda: (fitter.drag("tm", -30, 0), fitter.press("Guess")),
    ]:
        action()
        fitter.settle()
        assert fitter.root.evaluate("root => root.contains(document.activeElement)")
    for _ in range(7):
        lab.page.keyboard.press("Control+z")
        fitter.settle()
    fitter.press("Undo")
    assert lab.value("w.state") == first
    lab.page.keyboard.press("Control+z")
    lab.page.keyboard.press("Control+Shift+z")
    fitter.settle()
    assert lab.value("w.state") != first and lab.source(1) == source


def test_a_click_on_fit_takes_what_was_being_typed_or_stops_at_it(lab, show):
    fitter = show()
    fitter.press("Fix k", "checkbox")
    for text, result in [("0,,7", None), ("0,7", 0.7)]:
        fitter.control("Value of k").fill(text)
        fitter.press("Fit")
        assert lab.value("w.result and w.result.fixed['k']") == result
        expect(fitter.root.locator("[aria-invalid]")).to_have_count(int(result is None))
    expect(fitter.control("Value of k")).to_have_value("0.7")


def test_a_name_that_is_typed_while_the_rows_reorder_stays_with_its_model(lab, show):
    fitter = show()
    fitter.press("Fit")
    fitter.tab("Compare")
    fitter.choose("Add a rival", "Straight line")
    lab.run(2, SLOW)
    fitter.control("Add a rival").select_option(label="Gompertz")
    fitter.control("Name of linear").fill("")
    lab.page.keyboard.type("my li")
    (lab.server.folder / "go").touch()
    expect(fitter.root.locator("tbody tr").first).to_contain_text("gompertz")
    fitter.settle()
    lab.page.keyboard.type("ne\n")
    fitter.settle()
    named = "{c['name']: c['model'] for c in w.state['settings']['candidates']}"
    assert lab.value(named) == {"logistic": "logistic", "my line": "linear", "gompertz": "gompertz"}
