"""A `CurveFitter` in a page, used as a person would use it."""

from playwright.sync_api import expect

# The plotting area is where the page expects it, and the last point is where it was last time.
LAID_OUT = """root => {
    const box = (element) => element.getBoundingClientRect();
    const [drawn, expected] = [".nl-figure .plotarea_background", ".nl-surface"].map(
        (selector) => box(root.querySelector(selector))
    );
    const before = root.lastPoint;
    root.lastPoint = JSON.stringify(box([...root.querySelectorAll(".nl-figure .dot")].pop()));
    const agree = (edge) => Math.abs(drawn[edge] - expected[edge]) < 1;
    return ["top", "right", "bottom", "left"].every(agree) && root.lastPoint === before;
}"""


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Fitter:
    def __init__(self, root):
        self.root, self.page = root, root.page
        self.curve = root.locator("path.nl-start-curve")
        self.verdict = root.locator(".nl-verdict")
        self.dots = root.locator(".nl-figure .dot")
        expect(root.locator(".nl-figure .tick").first).to_be_attached()
        expect(root.locator(".nl-toolbar button").first).to_be_visible()
        self.settle()

    def settle(self):
        """Wait until the kernel has answered and has no work left."""
        expect(self.root.locator(".nl-page")).not_to_have_attribute("aria-busy", "true")

    def wait_for_layout(self):
        """bqplot follows a change of the chart's size only after a pause."""
        self.page.wait_for_function(LAID_OUT, arg=self.root.element_handle(), polling=150)

    def press(self, name, role="button"):
        self.root.get_by_role(role, name=name, exact=True).click()
        self.settle()

    def tab(self, name):
        self.press(name, "tab")

    def control(self, label):
        return self.root.get_by_label(label, exact=True)

    def choose(self, label, option):
        self.control(label).select_option(label=option)
        self.settle()

    def type(self, label, text):
        self.control(label).fill(text)
        self.control(label).press("Enter")
        self.settle()

    def handle(self, name):
        return self.root.locator(f'[role="slider"][aria-label^="{name}"]')

    def value(self, name):
        return float(self.handle(name).get_attribute("aria-valuenow"))

    def stroke(self, places, steps=4):
        self.page.mouse.move(*places[0])
        self.page.mouse.down()
        for place in places[1:]:
            self.page.mouse.move(*place, steps=steps)
        self.page.mouse.up()
        self.settle()

    def drag(self, name, right, down):
        x, y = middle(self.handle(name))
        self.stroke([(x, y), (x + right, y + down)])

    def in_plot(self, across, up):
        """A place on the screen, from fractions of the plotting area."""
        box = self.root.locator(".nl-surface").bounding_box()
        return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]

    def estimates(self):
        return self.root.locator(".nl-estimate b").all_inner_texts()
