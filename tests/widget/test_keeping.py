"""Work outlives the kernel, and running a notebook again does not cost it."""

import json
import warnings
from unittest import mock

import pytest

import nlwidgets as nl
from nlwidgets.workbench.recovery import MOST_EARLIER
from tests.cells import run_cells
from tests.classroom.lessons import ENZYME
from tests.export.runners import notebook
from tests.widget.pages import (
    RATES,
    Controls,
    ask,
    control,
    fitter,
    page_of,
    send,
    text_of,
    type_in,
)


def worked_on():
    w = fitter()
    send(w, "toggle_rows", rows=[3, 17])
    send(w, "fit")
    send(w, "add", value="power")
    ask(w, tab="predict", at_x="0.5")
    return w


def test_the_browsers_record_brings_everything_back_in_one_click():
    before, after = worked_on(), fitter()
    send(after, "appear", record=page_of(before).record)
    assert "2 fitted models and 2 excluded rows" in page_of(after).offer
    assert after.result is None and page_of(after).record == ""
    send(after, "restore")
    assert (after.state, page_of(after).tabs) == (before.state, page_of(before).tabs)
    assert (page_of(after).offer, page_of(after).record) == ("", page_of(before).record)


def test_the_record_holds_no_data_and_code_alone_does_not_replace_it():
    assert "0.56" not in page_of(worked_on()).record
    w = fitter()
    ask(w, tab="summary")
    w.fit()
    assert page_of(w).record == ""


def test_work_on_other_data_is_offered_only_once_those_data_are_back():
    record = page_of(worked_on()).record
    w = fitter(RATES.assign(rate=RATES["rate"] + 1))
    send(w, "appear", record=record)
    assert page_of(w).offer == ""
    w.data = RATES
    assert "Bring it back" in page_of(w).offer
    send(w, "decline")
    assert page_of(w).offer == ""


@pytest.mark.parametrize("record", ["", "{", "[]", '{"state": "/etc"}', '{"state": {}}', None, 3])
def test_a_damaged_record_is_passed_over(record):
    send(w := fitter(), "appear", record=record)
    assert page_of(w).offer == "" and "first guess" in page_of(w).verdict


def test_an_exercise_gets_its_typed_answer_back():
    sheet = nl.Exercise("Km?", **{**ENZYME, "task": "estimate", "quantity": "km"}).for_student("s1")
    before, after = (nl.CurveFitter.from_exercise(sheet) for _ in range(2))
    type_in(before, "Estimate", "0,07")
    send(after, "appear", record=page_of(before).record)
    send(after, "restore")
    assert control(after, "Estimate")["value"] == "0,07"
    assert after.answer() == before.answer()


def test_an_untouched_widget_leaves_saved_work_alone_and_offers_it(tmp_path):
    (before := worked_on()).save(path := tmp_path / "growth.json")
    w = fitter()
    with pytest.warns(nl.FitWarning, match="left as it is"):
        w.save(path)
    assert json.loads(path.read_text()) == before.state
    assert text_of(page_of(w).offer).startswith("growth.json holds earlier work")
    w.save(path, overwrite=True)
    assert json.loads(path.read_text()) == w.state


def test_a_widget_that_only_code_has_changed_keeps_a_copy_of_other_work(tmp_path):
    (before := worked_on()).save(path := tmp_path / "growth.json")
    (w := fitter()).fit()
    with pytest.warns(nl.FitWarning, match="growth-before.json"):
        w.save(path)
    (rerun := fitter()).fit()
    rerun.save(path)
    assert json.loads(path.read_text()) == w.state
    assert json.loads((tmp_path / "growth-before.json").read_text()) == before.state


@pytest.mark.filterwarnings("error::nlwidgets.errors.FitWarning")
def test_saving_replaces_a_blank_file_a_widgets_own_and_work_that_was_brought_back(tmp_path):
    fitter(model="power").save(path := tmp_path / "growth.json")
    fitter().save(path)
    w = fitter()
    for w.model in ("power", "linear"):
        send(w, "fit")
        w.save(path)
    send(after := fitter(), "appear", record=page_of(w).record)
    send(after, "restore")
    send(after, "remove", name="power")
    after.save(path)
    assert [json.loads(file.read_text()) for file in tmp_path.iterdir()] == [after.state]


TOUCHES = {
    "log x": {"do": "set_view", "field": "log_x", "value": True},
    "a row": {"do": "toggle_rows", "rows": [0]},
    "a fit": {"do": "fit"},
}


@pytest.mark.parametrize("touch", TOUCHES)
def test_no_touch_costs_work_that_was_not_brought_back(tmp_path, touch):
    (before := worked_on()).save(path := tmp_path / "g.json")
    send(w := fitter(), "appear", record=page_of(before).record)
    send(w, **TOUCHES[touch])
    with pytest.warns(nl.FitWarning, match="holds work that this widget does not"):
        w.save(path)
    kept = path if touch == "log x" else tmp_path / "g-before.json"
    assert json.loads(kept.read_text()) == before.state

    send(later := fitter(), "appear", record=page_of(w).record or page_of(before).record)
    buttons = Controls(page_of(later).offer).found
    assert len(buttons) == (2 if touch == "log x" else 4)
    send(later, **buttons[-2]["message"])
    assert later.state == before.state


def test_the_browser_keeps_the_most_work_until_it_is_declined():
    record = page_of(worked_on()).record
    for row in range(MOST_EARLIER + 3):
        send(w := fitter(), "appear", record=record)
        send(w, "toggle_rows", rows=[row])
        record = page_of(w).record
    send(w := fitter(), "appear", record=record)
    assert page_of(w).offer.count("Bring it back") == MOST_EARLIER + 1
    assert "2 fitted models" in page_of(w).offer
    while page_of(w).offer:
        send(w, "decline")
    send(w, "fit")
    assert json.loads(page_of(w).record)["earlier"] == []


def test_no_backup_is_replaced_or_repeated(tmp_path):
    states = []
    for model in ["power", "linear", "hill", "power", "linear", "hill"]:
        (w := fitter(model=model)).fit()
        w.save(tmp_path / "g[1].json")
        states.append(w.state)
    names = ["g[1]-before", "g[1]-before-2", "g[1]-before-3", "g[1]"]
    found = {file.stem: json.loads(file.read_text()) for file in tmp_path.iterdir()}
    assert found == dict(zip(names, [*states[:3], states[-1]], strict=True))


def test_the_manuals_recipe_survives_run_all(tmp_path):
    from tests.test_docs import BLOCKS

    opening, *_, recipe = BLOCKS["docs/widget.md"]
    by_hand = "w.children[1]._handle_custom_msg({'do': 'toggle_rows', 'rows': [18]}, [])\nw.fit()"
    run_cells([opening, by_hand, recipe], tmp_path)
    with warnings.catch_warnings(action="ignore"):
        run_cells([opening, recipe, "assert again.result.n == 19"], tmp_path)


def test_a_cell_names_only_the_variable_that_the_widget_was_opened_on():
    with notebook(nl=nl, twin=RATES, df=RATES, fit_data=RATES.copy()) as names:
        exec("w = nl.CurveFitter(df, 'conc', 'rate', 'power')", names)
        exec("other = nl.CurveFitter(df.copy(), 'conc', 'rate', 'power')", names)
        w, other = names["w"], names["other"]
        w.fit(), other.fit()
        assert '"rate ~ power(conc)", df)' in w.to_code()
        assert "76, 47, 97" in other.to_code()
        exec("later = df.head(12)\nw.data = later", names)
        assert "76, 47, 97" in w.to_code() and "later" not in w.to_code()
        w.undo()
        assert ", df)" in w.to_code()
        names["df"] = RATES.head(5)
        assert "76, 47, 97" in w.to_code()


@pytest.mark.parametrize(
    ("metadata", "said", "is_for_the_page"),
    [
        ({"cellId": "c", "deletedCells": []}, None, True),
        ({"cellId": "c", "deletedCells": []}, False, False),
        ({"cellId": "c"}, True, True),
        ({"cellId": "c"}, None, False),
        ({}, None, False),
    ],
)
def test_an_export_from_code_waits_for_a_page_that_can_insert(metadata, said, is_for_the_page):
    (w := fitter()).fit()
    if said is not None:
        send(w, "appear", can_insert=said)
    request = mock.patch("nlwidgets.widget.running_cell._request", lambda: {"metadata": metadata})
    with request, mock.patch("IPython.get_ipython") as shell:
        w.export(), w.export()
    assert shell().set_next_input.called != is_for_the_page
    assert [one["text"] for one in page_of(w).exports] == [w.to_code()] * is_for_the_page
    send(w, "placed", number=2, how="inserted")
    assert page_of(w).exports == []
