"""`each=` in the widget: the small curves, opening one, and what is saved and exported."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.plates import DOSES, plate
from tests.widget.pages import ask, control, held_back, page_of, post, reply_to, send, text_of

pytestmark = pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
FORMULA = "od ~ dose_response(conc)"
LONG = plate(11)
#: The fifth row of c3.
OUTLIER = 2 * len(DOSES) + 4


def opened(data=LONG, **keywords):
    usual = {"x": "conc", "y": "od", "each": "compound", "model": "dose_response"}
    return nl.CurveFitter(data, **usual | keywords)


def cards(widget):
    page = page_of(widget)
    return {page.cards[at][0]: page.cards[at][1:] for at in page.listing["order"]}


def arranged(widget, **desk):
    ask(widget, **{f"plate_{name}": value for name, value in desk.items()})
    return list(cards(widget))


def verdict(widget):
    return text_of(page_of(widget).verdict)


def run(cell):
    with mock.patch.object(nl, "show"):
        exec(cell, names := {})
    return names


def assert_same_fits(one, other):
    assert one.status.to_dict() == other.status.to_dict()
    sound = one.status == "ok"
    pd.testing.assert_frame_equal(one.params[sound], other.params[sound], rtol=1e-4)


def test_it_opens_fitted_with_a_card_for_every_group_in_natural_order():
    widget = opened(model=None)
    assert widget.model == "dose_response"
    assert_same_fits(widget.result, nl.fit_each(FORMULA, LONG, each="compound"))
    shown = cards(widget)
    assert list(shown)[:11] == [f"c{number}" for number in range(1, 12)]
    assert shown["inactive"][:3] == ["ec50 > 10", "no response", "flat"]
    assert shown["empty"][1:3] == ["failed", "error"]
    assert "16 curves: 11 sound, 2 with no response and 3 doubtful." in verdict(widget)


def test_sorting_and_filtering():
    widget = opened()
    assert arranged(widget, kept="doubtful") == ["empty", "half", "partial"]
    assert arranged(widget, kept="all", search="C1") == ["c1", "c10", "c11"]
    by_potency = arranged(widget, search="", order="ec50")
    active = widget.result.params["ec50"][:11].sort_values().index.tolist()
    assert [name for name in by_potency if name in (*active, "potent")] == ["potent", *active]
    assert by_potency[-1] == "empty"
    assert by_potency.index("inactive") > 11
    assert arranged(widget, reversed=True)[-1] == "empty"
    assert arranged(widget, reversed=False, order="by status")[:3] == ["empty", "half", "partial"]


def test_exclude_in_two_curves_return_export_and_undo():
    data = LONG.copy()
    data.loc[OUTLIER, "od"] = 20
    widget = opened(data)
    before = widget.result
    assert arranged(widget, order="by scatter")[0] == "c3"
    for group, row in (("c3", 4), ("c10", 0)):
        send(widget, "open_group", group=group)
        assert page_of(widget).rows["total"] == len(DOSES)
        send(widget, "toggle_rows", rows=[row])
    assert page_of(widget).rows["label"][0] == "180"
    wanted = nl.fit_each(FORMULA, data, each="compound", exclude=[OUTLIER, 180])
    np.testing.assert_allclose(widget.bench.results.current.fit.params, wanted["c10"].params, 1e-5)
    assert_same_fits(run(reply_to(widget, "export"))["fits"], wanted)
    send(widget, "open_group", group=None)
    assert_same_fits(widget.result, wanted)
    assert set(arranged(widget, kept="edited")) == {"c3", "c10"}
    # Going from curve to curve is no step, and Undo shows the curve that it changes.
    widget.undo()
    assert (widget.state["opened"], widget.state["settings"]["excluded"]) == ("c10", [OUTLIER])
    widget.undo()
    assert_same_fits(widget.result, before)
    assert not widget.bench.can_undo
    assert "c7" not in [before.groups.labels[at] for at in before.outcomes.fits]


def test_next_goes_through_the_listed_curves_and_one_that_failed_says_why():
    widget = opened()
    arranged(widget, kept="doubtful")
    send(widget, "open_group", group="empty")
    assert "No row is left" in verdict(widget)
    assert "disabled" in control(widget, "Previous curve")
    send(widget, **control(widget, "Next curve")["message"])
    assert widget.state["opened"] == "half"
    send(widget, "open_group", group="c99")
    assert "There is no group c99" in verdict(widget)


def test_a_saved_state_and_the_widgets_cell_open_as_they_were_left():
    widget = opened(exclude=[3])
    send(widget, "open_group", group="c3")
    send(widget, "toggle_rows", rows=[4])
    state = json.loads(json.dumps(widget.state))
    assert state["settings"]["excluded"] == [3, OUTLIER]
    for again in (nl.CurveFitter(LONG, state=state), run(widget.to_code("widget"))["fitter"]):
        assert again.bench.state == widget.bench.state
        assert_same_fits(again.result, widget.result)
    with pytest.warns(nl.FitWarning, match="have changed"):
        other = nl.CurveFitter(LONG[LONG.compound != "c3"], state=state)
    assert "c3" not in cards(other)


def test_new_data_keep_the_exclusions_of_every_curve():
    widget = opened(exclude=[3])
    send(widget, "open_group", group="c3")
    send(widget, "toggle_rows", rows=[4])
    widget.data = LONG[::-1]
    assert widget.result.glance().n[["c1", "c2", "c3"]].tolist() == [19, 20, 19]
    widget.data = LONG[LONG.compound == "c1"].drop(columns="compound")
    assert widget.result.n == 19


def test_it_is_reached_and_left_with_no_python():
    widget = opened(plate(11, ()), each=None, model="dose_response", by="compound")
    assert "Fit each group apart" in verdict(widget)
    send(widget, **control(widget, "Together or apart")["message"], value=True)
    assert len(cards(widget)) == len(widget.result) == 11
    send(widget, "fit_apart", value=False)
    assert not page_of(widget).listing
    assert widget.bench.state.draft.groups == ("compound",)


def test_settings_hold_for_every_curve():
    widget = opened(few := plate(3, ()))
    send(widget, **control(widget, "Fix top")["message"], value=True)
    assert page_of(widget).listing["isStale"]
    send(widget, "type_value", name="top", value="100")
    send(widget, "set_errors", field="loss", value="huber")
    send(widget, "fit")
    wanted = nl.fit_each(FORMULA, few, each="compound", fixed={"top": 100}, loss="huber")
    assert_same_fits(widget.result, wanted)


def test_a_wide_table_has_a_curve_for_each_series():
    long = plate(3, ()).assign(row=lambda rows: rows.index % len(DOSES))
    wide = long.pivot(index="row", columns="compound", values="od").assign(conc=DOSES)
    wide = wide.reset_index(drop=True)
    widget = nl.CurveFitter(wide, x="conc", each="series", model="dose_response")
    send(widget, "open_group", group="c2")
    send(widget, "toggle_rows", rows=[5])
    send(widget, "tick_y", columns=["c1"], value=False)
    assert list(cards(widget)) == ["c2", "c3"]
    options = {"x": "conc", "y": ["c2", "c3"], "exclude": [(5, "c2")]}
    wanted = nl.fit_each("dose_response", wide, each="series", **options)
    assert_same_fits(widget.result, wanted)
    assert_same_fits(run(widget.to_code())["fits"], wanted)
    send(widget, "arrange_y", value="replicates")
    assert widget.fit().n == 2 * len(DOSES) - 1


def test_the_summary_has_intervals_bounds_and_any_quantity():
    widget = opened()
    arranged(widget, search="c1")
    row = widget.result.tidy().loc[("c10", "ec50")]
    assert f"{row.estimate:.4g} {row.lower:.4g} to {row.upper:.4g}" in ask(widget, tab="summary")
    assert "inactive < -1 no response" in ask(widget, plate_search="", quantity="-log10(ec50)")


def test_a_filter_that_lists_nothing_still_exports_every_curve():
    widget = opened(plate(2, ()))
    assert arranged(widget, kept="doubtful") == []
    assert len(run(reply_to(widget, "export"))["fits"]) == 2


def test_fitting_can_be_cancelled_and_resumed():
    widget = opened(plate(3, ()))
    with held_back(widget):
        post(widget, "set_model", value="log_logistic4", refit=True)
        assert "Fitting 3 curves" in page_of(widget).progress
        post(widget, "cancel")
    ask(widget, tab="summary")
    assert "was cancelled" in verdict(widget)
    send(widget, "resume")
    assert sorted(widget.result.params) == ["b", "c", "d", "e"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"each": "compund"}, "Did you mean `compound`"), ({"by": "compound"}, "only once")],
)
def test_bad_choices_are_named(keywords, cause):
    with pytest.raises(nl.InputError, match=cause):
        opened(**keywords)


def test_the_quantity_that_is_hinted_at_is_the_pec50_in_the_unit_of_the_doses():
    widget = opened(LONG.rename(columns={"conc": "conc (uM)"}), x="conc (uM)")
    widget.bench.jobs.wait()
    ask(widget, tab="summary")
    assert control(widget, "Quantity")["placeholder"] == "6 - log10(ec50)"
