"""A `CurveFitter`'s page with no browser: its markup as text and controls, and its messages."""

import json
import re
from contextlib import contextmanager
from html import unescape
from html.parser import HTMLParser
from unittest import mock

import numpy as np

import nlwidgets as nl

RATES = nl.datasets.load("puromycin")


def fitter(data=RATES, model="michaelis_menten", **keywords):
    return nl.CurveFitter(data, x="conc", y="rate", model=model, **keywords)


def page_of(widget):
    return widget.children[1]


def post(widget, do, **arguments):
    page_of(widget)._handle_custom_msg({"do": do, **arguments}, [])


def send(widget, do, **arguments):
    """As the page does, and wait for the work that follows."""
    post(widget, do, **arguments)
    widget.bench.jobs.wait()


def ask(widget, **desk):
    """Open a tab or fill in its fields. Returns the tab's text."""
    for field, value in desk.items():
        send(widget, "desk", field=field, value=value)
    return text_of(page_of(widget).tabs)


@contextmanager
def held_back(widget):
    """No work in the background begins, so the page is as it would be while that runs."""
    with mock.patch.object(widget.bench.jobs, "run"):
        yield


def reply_to(widget, do):
    """The text that the page is sent: a cell, or a report. None if the message is refused."""
    with mock.patch.object(page_of(widget), "send") as sent:
        send(widget, do)
    return sent.call_args and sent.call_args.args[0]["text"]


def text_of(markup):
    shown = re.sub(r"<option(?![^>]* selected)[^>]*>.*?</option>", "", markup)
    return " ".join(unescape(re.sub(r"</?(?:code|b|i)\b[^>]*>|(<[^>]+>)", _gap, shown)).split())


def _gap(found):
    return " " if found[1] else ""


class Controls(HTMLParser):
    """The attributes of each control. A menu also has its enabled `options`."""

    def __init__(self, markup):
        super().__init__()
        self.found = []
        self.feed(markup)

    def handle_starttag(self, name, attributes):
        given = dict(attributes)
        if name == "option" and "disabled" not in given:
            self.found[-1]["options"].append(json.loads(given["value"]))
        elif "data-send" in given:
            message = json.loads(given["data-send"])
            self.found.append({**given, "tag": name, "message": message, "options": []})

    def handle_data(self, data):
        if self.lasttag == "textarea":
            self.found[-1].setdefault("value", data.removeprefix("\n"))


def controls(widget):
    page = page_of(widget)
    return Controls(page.banner + page.toolbar + page.side + page.verdict + page.tabs).found


def control(widget, label):
    return next(one for one in controls(widget) if one.get("aria-label") == label)


def type_in(widget, label, text):
    send(widget, **control(widget, label)["message"], value=text)


def drawn(figure):
    """All that decides the look of a bqplot figure, as values that can be compared."""
    looks = [[axis.label, axis.tick_labels, axis.scale.min, axis.scale.max] for axis in figure.axes]
    for mark in figure.marks:
        places = [
            np.nan_to_num(np.asarray(v, dtype=float), nan=-7).tolist() for v in (mark.x, mark.y)
        ]
        if hasattr(mark, "image"):
            looks.append([*places, bytes(mark.image.value)])
        else:
            looks.append([*places, mark.colors, list(mark.opacities)])
    return looks
