"""The widget among others: second views, second widgets, reloads, slow work and users' text."""

import pytest
from playwright.sync_api import expect

from tests.browser.fitter import Fitter

pytestmark = pytest.mark.xdist_group("browser")

ODD = """
odd = nl.datasets.load("puromycin").set_axis(["$x$ `a`", "<b>y</b>", "<img src=x>"], axis=1)
odd["<img src=x>"] += "<script>window.ran = 1</script>"
"""
ENDLESS = """
from nlwidgets.progress import track
from nlwidgets.workbench import results
real_fit = results.fit_spec
results.fit_spec = lambda *_: [time.sleep(0.02) for _ in track(range(10**4), "")]
"""


def test_two_views_agree_and_another_widget_is_left_alone(lab, show):
    first = show()
    lab.run(2, "other = nl.CurveFitter(w.data)\ndisplay(w, other)")
    second, other = (Fitter(lab.cell(2).locator(".nl-fitter").nth(at)) for at in (0, 1))
    before = other.value("tm")
    second.drag("tm", -60, 0)
    assert first.value("tm") == second.value("tm") < before == other.value("tm")
    first.press("Fit")
    cells = lab.page.locator(".jp-Cell").count()
    first.press("Export cell")
    expect(first.verdict).to_contain_text("The cell is below")
    assert lab.page.locator(".jp-Cell").count() == cells + 1
    assert "nl.fit(" in lab.source(2)
    assert other.estimates() == []
    lab.run(3, "other.close()")


def test_export_from_python_and_the_report(lab, show):
    fitter = show()
    lab.run(2, "w.fit()\nw.export()")
    expect(lab.cell(3)).to_contain_text("nl.fit(")
    fitter.tab("Code")
    with lab.page.expect_download() as download:
        fitter.press("Download report")
    assert "123170" in download.value.path().read_text().replace(",", "")


def test_a_reload_restores_it_and_a_hidden_picture_follows_the_fit(lab, show):
    fitter = show()
    picture = lab.cell(1).get_by_alt_text("The data and the fitted curve")
    unfitted = picture.get_attribute("src")
    fitter.drag("tm", -60, 0)
    fitter.press("Fit")
    expect(picture).not_to_have_attribute("src", unfitted)
    tm = fitter.value("tm")
    lab.command("docmanager:save")
    lab.page.reload()
    lab.wait_for_kernel()
    fitter = Fitter(lab.cell(1).locator(".nl-fitter"))
    assert (fitter.value("tm"), len(fitter.estimates())) == (tm, 3)
    expect(picture).to_be_hidden()
    fitter.press("Guess")
    assert fitter.value("tm") > tm


def test_a_slow_fit_shows_progress_lets_the_curve_move_and_can_be_cancelled(lab, show):
    fitter = show(before=ENDLESS)
    fitter.root.get_by_role("button", name="Fit").click()
    expect(fitter.root.get_by_role("progressbar")).to_be_visible()
    before = fitter.value("tm")
    fitter.handle("tm").press("Shift+ArrowLeft")
    expect(fitter.root.get_by_role("button", name="Undo")).to_be_enabled()
    fitter.press("Cancel")
    expect(fitter.verdict).to_contain_text("cancelled")
    expect(fitter.root.get_by_role("progressbar")).to_have_count(0)
    assert lab.value("w.start['tm']") < before
    lab.run(2, "results.fit_spec = real_fit")
    fitter.press("Fit")
    assert len(fitter.estimates()) == 3


def test_an_edit_that_the_kernel_is_slow_to_answer_shows_that_it_is_waiting(lab, show):
    fitter = show()
    page = fitter.root.locator(".nl-page").element_handle()
    bar = """page => {
        const { content, visibility } = getComputedStyle(page, "::after");
        return content !== "none" && visibility === "visible";
    }"""
    lab.run(2, "w.bench.actions['undo'] = lambda _: time.sleep(2)")
    fitter.drag("tm", -60, 0)
    assert not lab.page.evaluate(bar, page)
    fitter.root.get_by_role("button", name="Undo").click()
    lab.page.wait_for_function(bar, arg=page)
    lab.page.wait_for_function(f"page => !({bar})(page)", arg=page)


def test_users_text_stays_text_in_every_tab(lab, show):
    fitter = show('odd, x="$x$ `a`", y="<b>y</b>", by="<img src=x>"', before=ODD)
    fitter.press("Fit")
    for name in fitter.root.get_by_role("tab").all_inner_texts():
        fitter.tab(name)
        expect(fitter.root.locator("img, script, mjx-container")).to_have_count(0)
        expect(fitter.root).not_to_contain_text("Something went wrong")
    expect(fitter.root.locator(".nl-figure .axislabel")).to_have_text(["$x$ `a`", "<b>y</b>"])
    expect(fitter.root.locator(".nl-legend")).to_contain_text("<script>")
    assert lab.page.evaluate("window.ran") is None


def test_many_rows_are_a_density_that_can_be_brushed(lab, show):
    before = "x = np.linspace(0, 10, 200_000)\nmany = {'x': x, 'y': x/(1 + x) + np.sin(999*x)/20}"
    fitter = show("many, model='michaelis_menten'", before=before)
    expect(fitter.root.locator(".nl-figure image")).to_be_visible()
    fitter.stroke([fitter.in_plot(0.9, 0.99), fitter.in_plot(0.999, 0.01)])
    fitter.press("Exclude these rows")
    fitter.press("Fit")
    assert 180_000 < lab.value("w.result.n") < 190_000


def test_long_labels_ticks_and_equations_cover_nothing(lab, show):
    fitter = show(
        'long, "Time", "conc", "exponential_decay(x) + gaussian(x) + linear(x)", by="Subject"',
        before="long = nl.datasets.load('theoph')[:88].eval('conc = conc / 1e5')\n"
        "long['Subject'] = 'A subject with a long description, ' + long['Subject'].astype(str)",
    )
    lab.page.wait_for_function(
        """() => {
            const all = (selector) => [...document.querySelectorAll(`.nl-fitter ${selector}`)];
            const box = (selector) => all(selector)[0].getBoundingClientRect();
            const texts = all(".nl-figure text").map((t) => [t, t.getBoundingClientRect()]);
            const name = texts.find(([text]) => text.textContent === "conc")[1];
            const ticks = texts.filter(([text]) => text.textContent.startsWith("0.0000"));
            const [equation] = all(".nl-equation");
            return box(".nl-legend").height > 40
                && box(".nl-legend").top >= box(".nl-toolbar").bottom - 1
                && box(".nl-legend").bottom <= box(".nl-surface").top
                && Math.abs(box(".nl-surface").top - box(".plotarea_background").top) < 1
                && Math.abs(box(".nl-surface").left - box(".plotarea_background").left) < 1
                && ticks.length && ticks.every(([, tick]) => tick.left > name.right)
                && equation.scrollWidth <= equation.clientWidth;
        }"""
    )
    expect(fitter.root.locator(".nl-key-start")).to_contain_text("e-6")
    expect(fitter.root.locator(".toolbar_div")).to_have_css("display", "none")


def test_a_click_that_ends_a_renaming_reaches_its_row(show, lab):
    fitter = show()
    for model in ("Logistic", "Gompertz"):
        fitter.choose("Model", model)
        fitter.press("Fit")
    fitter.control("Name of logistic").fill("mine")
    fitter.press("Select logistic")
    assert lab.value("w.result.name") == "mine"
