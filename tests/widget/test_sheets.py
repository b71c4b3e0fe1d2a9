"""Every table can be copied into a spreadsheet, or saved as CSV."""

import csv
from io import StringIO
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from nlwidgets.export.spreadsheet import as_text
from tests.widget.pages import RATES, ask, controls, fitter, page_of, send, text_of


def sheets(widget, is_file=False):
    """What each button of the page hands over, by the table's name."""
    found = {}
    for message in (one["message"] for one in controls(widget)):
        if message["do"] == "sheet" and message.get("is_file", False) == is_file:
            with mock.patch.object(page_of(widget), "send") as sent:
                send(widget, **message)
            found[message["name"]] = sent.call_args.args[0]
    return found


@pytest.mark.parametrize("tab", ["summary", "residuals", "compare", "predict", "groups"])
def test_each_table_has_its_buttons(tab):
    w = fitter(by="state")
    send(w, "fit")
    ask(w, tab=tab, at_x="0.5")
    assert page_of(w).tabs.count("Save as CSV") >= page_of(w).tabs.count("<table") > 0
    for reply in sheets(w).values():
        assert reply["kind"] == "copy" and len(pd.read_csv(StringIO(reply["text"]), sep="\t"))


def test_a_file_has_every_digit_and_its_labels_stay_text():
    w = fitter(RATES.replace({"treated": "=1+1", "untreated": 'µ, "x"'}), by="state")
    send(w, "fit")
    ask(w, tab="predict", quantity="vmax")
    reply = sheets(w, is_file=True)["table"]
    table = pd.read_csv(StringIO(reply["text"]), index_col=0)
    assert (reply["kind"], reply["name"], reply["text"][0]) == ("download", "table.csv", "\ufeff")
    assert table.index.tolist() == ["'=1+1", 'µ, "x"']
    assert np.allclose(table, w.result.derive("vmax"), rtol=1e-14, atol=0)


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    texts = ["=A1", " +A1", "-A1", "@A1", "\t=A1", "a;=A1", "a\n=A1", -np.inf]
    cells = [*texts, -2.5, "-3", np.float64(1e-9), np.nan]
    expected = ["'=A1", "'+A1", "'-A1", "'@A1", "'=A1", "a;'=A1", "a =A1", "'-inf"]
    assert next(csv.reader([as_text([cells], ",")])) == [*expected, "-2.5", "-3", "1e-09", ""]


def test_a_table_that_has_gone_or_is_not_for_export_is_refused():
    w = fitter()
    send(w, "fit")
    ask(w, tab="compare")
    message = next(one["message"] for one in controls(w) if one["message"]["do"] == "sheet")
    w.bench.hidden = frozenset({"export"})
    assert "CSV" not in ask(w, tab="compare")
    send(w, **message)
    assert "That table has just changed" in text_of(page_of(w).verdict)
