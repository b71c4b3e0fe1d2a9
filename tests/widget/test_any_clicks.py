"""Use whatever controls the page offers, at random. Nothing may go wrong, and all can be undone."""

import json
import random
from html.parser import HTMLParser

import pytest

import nlwidgets as nl

TYPED = ["", "0", "1", "-2", "0.5", "30", "1e9", "abc", "2024-01-01", "1/x", "a*x**b + c"]
#: Slow, and tested on their own.
LEFT_OUT = ("suggest", "bootstrap", "report")


class Controls(HTMLParser):
    """Each enabled control, as its message and the values that it could send with it."""

    def __init__(self, markup):
        super().__init__()
        self.found, self._options = [], []
        self.feed(markup)

    def handle_starttag(self, name, attributes):
        given = dict(attributes)
        if name == "select":
            self._options = []
        if "disabled" in given:
            return
        if name == "option":
            value = json.loads(given["value"])
            if value not in nl.models or len(nl.models[value].names) < 4:
                self._options.append(value)
        elif "data-send" in given and not any(word in given["data-send"] for word in LEFT_OUT):
            kinds = {"select": self._options, "image": [[0.1, 0.9]], "text": TYPED}
            kinds |= {"checkbox": ["checked" not in given], "range": [0.1, 1.5]}
            is_card = "nl-card" in given.get("class", "")
            if not is_card:
                self.found.append(
                    (json.loads(given["data-send"]), kinds.get(given.get("type", name)))
                )


def wander(data, seed, steps):
    chance, w = random.Random(seed), nl.CurveFitter(nl.datasets.load(data))
    page, first, history = w.children[1], w.state, []
    for _ in range(steps):
        markup = page.toolbar + page.side + page.verdict + page.tabs
        assert "went wrong" not in markup, (
            history[-4:],
            markup[markup.index("went wrong") :][:3000],
        )
        assert json.dumps(page.scene, allow_nan=False)
        message, values = chance.choice(Controls(markup).found)
        message = message if values is None else {**message, "value": chance.choice(values)}
        if chance.random() < 0.2:
            message = chance.choice(
                [{"do": "fit"}, {"do": "toggle_rows", "rows": [chance.randrange(8)]}]
            )
        history.append(message)
        page._handle_custom_msg(message, [])
        w.bench.jobs.wait()
    assert nl.CurveFitter(w.data, state=w.state).state == w.state
    while w.bench.can_undo:
        w.bench.undo()
    assert w.state == first
    w.close()


@pytest.mark.parametrize("data", ["puromycin", "budworm", "orange"])
def test_wandering(data):
    wander(data, seed=0, steps=80)
