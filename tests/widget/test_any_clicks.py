"""Random sequences of edits, fits, cancels, undos, new data and exports.

After each step the widget must look as one does that is opened afresh on its state, and the cell
that it exports must give the numbers that it shows.
"""

import json
import random
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.workbench.checked import to_plain
from nlwidgets.workbench.numbers import typed
from tests.export.runners import run_fits
from tests.widget.pages import controls, drawn, held_back, page_of, post, reply_to, send, text_of
from tests.widget.test_plates import assert_same_fits, run
from tests.widget.test_wording import PYTHON

TYPED = ["", "0", "1", "-2", "0,5", "30", "1e9", "abc", "2024-01-01", "1/x", "a*x**b + c"]
#: Slow, and tested on their own.
LEFT_OUT = ("suggest", "bootstrap", "report")


@pytest.fixture(autouse=True)
def nothing_counts_as_slow(monkeypatch):
    """On a busy machine, one of two widgets would draw a coarser curve or put off its guess."""
    for name in ("tangents._SLOW_POINT", "source._QUICK_SECONDS", "starts._QUICK_SECONDS"):
        monkeypatch.setattr(f"nlwidgets.workbench.{name}", np.inf)


def simulated_long_table():
    x, chance = np.linspace(0, 10, 3_200), np.random.default_rng(0)
    noise = chance.normal(0, 0.2, (2, len(x)))
    return pd.DataFrame(
        {"x": x, "z": 6 * np.exp(-x / 3) + noise[0], "y": 5 * x / (2 + x) + noise[1]}
    )


def is_quick(value):
    return value not in nl.models or len(nl.models[value].names) < 4


class User:
    def __init__(self, data, seed, **keywords):
        self.chance, self.data = random.Random(seed), data
        self.w = nl.CurveFitter(data, **keywords)
        self.history = []
        send(self.w, "appear")

    def _any_control(self):
        usable = [
            one
            for one in controls(self.w)
            if "disabled" not in one
            and "nl-card" not in one.get("class", "")
            and not any(word in one["data-send"] for word in LEFT_OUT)
        ]
        one = self.chance.choice(usable)
        values = {
            "select": list(filter(is_quick, one["options"])) or one["options"],
            "image": [[0.1, 0.9], [0.6, 0.4]],
            "text": TYPED,
            "textarea": [
                *TYPED,
                "a*exp(-k*x) + c\nk = 1/tau  # a lifetime",
                "logistic(x); tm = 2/k",
            ],
            "checkbox": ["checked" not in one],
            "range": [0.1, 1.5],
        }.get(one.get("type", one["tag"]))
        return one["message"] | ({"value": self.chance.choice(values)} if values else {})

    def _message(self):
        rows = [self.chance.randrange(8)]
        usual = [{"do": "fit"}, {"do": "fit"}, {"do": "toggle_rows", "rows": rows}, {"do": "undo"}]
        if (page := page_of(self.w)).listing.get("order"):
            usual[2] = {"do": "open_group", "group": self.chance.choice(page.cards)[0]}
        message = self.chance.choice(usual) if self.chance.random() < 0.4 else self._any_control()
        self.history.append(message)
        return message

    def edit(self):
        send(self.w, **self._message())

    def cancel(self):
        """During the fits, or during what follows them."""
        with held_back(self.w):
            post(self.w, **self._message())
            self.check_while_waiting()
            if self.chance.random() < 0.5:
                self.w.bench.fits()
                self.w.bench.refresh()
            post(self.w, "cancel")
        self.w.bench.jobs.wait()
        self.check_while_waiting()
        cancelled = text_of(page_of(self.w).side).count("no interval")
        send(self.w, "resume")
        assert cancelled <= text_of(page_of(self.w).side).count("no interval")

    def change_data(self):
        changed = self.data.sample(frac=0.97, random_state=self.chance.randrange(3))
        with held_back(self.w):
            self.w.data = self.chance.choice([changed, changed.sort_index(), self.data])
            if self.w.bench.results.current is None and not self.w.bench.state.each:
                assert "nl-estimate" not in page_of(self.w).side
        self.w.bench.jobs.wait()

    def step(self):
        action = self.chance.choices([self.edit, self.cancel, self.change_data], [16, 3, 1])[0]
        self.history.append(action.__name__)
        action()
        self.check_words()
        if list(self.w.bench.refusals):
            send(self.w, "discard")
        send(self.w, "dismiss")
        self.check_against_a_fresh_widget()
        self.check_export()

    def check_while_waiting(self):
        page = page_of(self.w)
        if self.w.bench.results.current is None and not self.w.bench.state.is_overview:
            assert "Converged" not in page.verdict
            assert "nl-estimate" not in page.side or "nl-stale" in page.side
        if self.w.bench.state.candidates:
            assert "Nothing is fitted" not in page.tabs

    def check_words(self):
        page = page_of(self.w)
        markup = (
            page.side + page.verdict + re.sub("<pre[^>]*nl-code.*</pre>", "", page.tabs, flags=re.S)
        )
        assert "went wrong" not in markup, markup[markup.index("went wrong") :][:3000]
        assert not PYTHON.search(text_of(markup))
        assert json.dumps(page.scene, allow_nan=False)

    def _looks(self, widget):
        page = page_of(widget)
        toolbar = re.sub('<button[^>]*aria-label="(Un|Re)do"[^>]*>', "", page.toolbar)
        if widget.bench.state.each:
            # A group that is fitted again by itself may differ from the batch in its last digits.
            return [
                [page.cards[at][0] for at in sorted(page.listing.get("order", []))],
                page.verdict,
            ]
        # Handles that the formula does not place stay where the user left them.
        scene = {name: value for name, value in page.scene.items() if name != "description"}
        below = [[drawn(one) for one in box.children] for box in widget.children[2:]]
        dimmed = [box._dom_classes for box in widget.children[2:]]
        parts = toolbar, page.side, page.verdict, page.tabs, scene, page.rows, drawn(widget.figure)
        return [*parts, below, dimmed, widget.start, widget.model]

    def check_against_a_fresh_widget(self):
        fresh = nl.CurveFitter(self.w.data, state=json.loads(json.dumps(self.w.state)))
        fresh.bench.desk = self.w.bench.desk
        send(fresh, "appear")
        for ours, theirs in zip(self._looks(self.w), self._looks(fresh), strict=True):
            assert ours == theirs, to_plain(self.w.bench.desk)
        fresh.close()

    def check_export(self):
        w, desk = self.w, self.w.bench.desk
        if w.result is None or desk.target != "nlwidgets":
            return
        if w.bench.state.each:
            return assert_same_fits(run(reply_to(w, "export"))["fits"], w.result)
        cell = run_fits(reply_to(w, "export"))
        assert cell.fit.name == w.result.name
        assert cell.fit.params.to_dict() == approx(w.result.params.to_dict(), rel=1e-8)
        if hasattr(cell, "comparison"):
            shown = w.comparison.loc[cell.comparison.index, ["aicc", "weight"]].to_numpy()
            assert cell.comparison[["aicc", "weight"]].to_numpy() == approx(shown, nan_ok=True)
        for text in re.findall(r"<b(?: style=[^>]*)?>([-\d][^<]*)</b>", page_of(w).side):
            assert np.isclose(
                cell.fit.params, typed(unescape(text), near=np.inf), rtol=6e-4, atol=0
            ).any()


def wander(data, seed, steps, **keywords):
    table = simulated_long_table() if data == "long" else nl.datasets.load(data)
    user = User(table, seed, **keywords)
    first = user.w.state
    for _ in range(steps):
        try:
            user.step()
        except Exception as error:
            error.add_note(f"After {user.history[-8:]}")
            raise
    while user.w.bench.can_undo:
        user.w.undo()
    assert user.w.state == first
    user.w.close()


@pytest.mark.parametrize(
    ("data", "seed", "steps"),
    [
        ("puromycin", 0, 60),
        ("puromycin", 1, 60),
        ("budworm", 2, 60),
        ("orange", 3, 60),
        ("long", 4, 30),
    ],
)
def test_wandering(data, seed, steps):
    wander(data, seed, steps)


def test_wandering_over_a_plate():
    wander("puromycin", 5, 30, each="state", model="michaelis_menten")
