"""Fingers, narrow screens, and the themes of other hosts, which are imitated on this page."""

import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.browser.fitter import middle

pytestmark = pytest.mark.xdist_group("browser")

GROUPS = 'nl.datasets.load("puromycin"), "conc", "rate", "michaelis_menten", by="state"'
#: What each host sets on the root element, with its paper. Jupyter's variables stay white.
THEMES = [
    ("", "", "", "#ffffff"),
    ("data-jp-theme-light", "true", "--jp-layout-color0", "#ffffff"),
    ("data-jp-theme-light", "false", "--jp-layout-color0", "#111111"),
    ("class", "vscode-light", "--vscode-editor-background", "#fdf6e3"),
    ("class", "vscode-dark", "--vscode-editor-background", "#1f1f1f"),
    ("class", "vscode-dark", "", "#1e1e1e"),
    ("class", "vscode-high-contrast", "--vscode-editor-background", "#000000"),
    ("class", "vscode-high-contrast vscode-high-contrast-light", "", "#ffffff"),
    ("theme", "dark", "--colab-primary-surface-color", "#383838"),
]
INKS = ["ink", "soft", "fit", "hand", "alarm", "caution", "well"]
GROUP_INKS = [f"group-{number}" for number in range(8)]
GROUNDS = ["paper", "fill", "tint", "warn", "good", "bad"]
COLOURS = """(root, [[attribute, value, variable, paper], names]) => {
    const { body } = document, html = document.documentElement, own = body.dataset.jpThemeLight;
    delete body.dataset.jpThemeLight;
    if (attribute) html.setAttribute(attribute, value);
    if (variable) body.style.setProperty(variable, paper);
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const found = names.map((name) => {
        pen.fillStyle = getComputedStyle(root).getPropertyValue(`--nl-${name}`);
        pen.fillRect(0, 0, 1, 1);
        return [name, [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3)];
    });
    if (attribute) html.removeAttribute(attribute);
    body.style.removeProperty(variable);
    body.dataset.jpThemeLight = own;
    return Object.fromEntries(found);
}"""


def contrast(ink, ground, opacity=1):
    """As WCAG 2 defines it."""

    def luminance(colour):
        shares = [value / 255 for value in colour]
        linear = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in shares]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    seen = [opacity * over + (1 - opacity) * under for over, under in zip(ink, ground, strict=True)]
    ratio = luminance(seen) / luminance(ground)
    return max(ratio, 1 / ratio)


def test_text_and_marks_stand_out_in_every_theme_and_groups_differ_in_shape(show):
    fitter = show(GROUPS)
    for theme in THEMES:
        names = [*INKS, *GROUP_INKS, *GROUNDS, "point", "field-edge"]
        colours = fitter.root.evaluate(COLOURS, [theme, names])
        paper = colours["paper"]
        assert f"#{bytes(paper).hex()}" == theme[-1]
        ratios = {(a, b): contrast(colours[a], colours[b]) for a in INKS for b in GROUNDS}
        ratios |= {(name, "paper"): contrast(colours[name], paper) for name in GROUP_INKS}
        assert not {pair: ratio for pair, ratio in ratios.items() if ratio < 4.5}, theme
        marks = [*GROUP_INKS, "point", "hand", "fit", "well"]
        assert min(contrast(colours[name], paper, 0.75) for name in marks) >= 3, theme
        assert contrast(colours["field-edge"], paper) >= 3, theme

    fitter.press("Fit")
    dashes = "all => new Set(all.map((one) => getComputedStyle(one).strokeDasharray)).size"
    assert fitter.root.locator('.nl-figure .line[style*="2.2"]').evaluate_all(dashes) == 2
    shapes = "all => new Set(all.map((one) => one.getAttribute('d'))).size"
    assert fitter.dots.evaluate_all(shapes) == 2


def test_a_finger_on_a_narrow_screen(lab, show):
    lab.page.set_viewport_size({"width": 560, "height": 800})
    try:
        fitter = show()
        session = lab.page.context.new_cdp_session(lab.page)

        def touch(*places):
            kinds = ["touchStart", *["touchMove"] * (len(places) - 1), "touchEnd"]
            for kind, place in zip(kinds, [*places, None], strict=True):
                fingers = [{"x": place[0], "y": place[1]}] if place else []
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            fitter.settle()

        fitter.root.locator(".nl-chart").scroll_into_view_if_needed()
        (x, y), top = middle(fitter.handle("ymax")), fitter.root.bounding_box()["y"]
        touch((x + 18, y), (x + 18, y + 30), (x + 18, y + 60))
        assert middle(fitter.handle("ymax"))[1] == approx(y + 60, abs=1)
        assert lab.value("w.start['ymax']") == fitter.value("ymax")
        assert fitter.root.bounding_box()["y"] == top

        x, y = middle(fitter.dots.last)
        touch((x, y + 12))
        expect(fitter.root.locator(".nl-tooltip")).to_contain_text("Tap again to exclude")
        assert lab.value("len(w.bench.state.excluded)") == 0
        touch((x, y + 12))
        expect(fitter.root.locator(".nl-legend")).to_contain_text("1 excluded")
        expect(fitter.control("Bounds of k")).to_have_css("opacity", "1")
        assert fitter.root.evaluate("root => root.scrollWidth <= root.clientWidth")
    finally:
        lab.page.set_viewport_size({"width": 1400, "height": 1300})
