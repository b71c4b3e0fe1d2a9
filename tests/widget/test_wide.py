"""Several y columns in the widget. All data are simulated."""

import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.data.headers import by_stem
from tests.data.plates import REPS, SETS, wide_plate
from tests.widget.pages import control, controls, page_of, send, text_of, type_in

PLATE = wide_plate()


def tick(w, column, value):
    (box,) = (one for one in controls(w) if one["message"].get("columns") == [column])
    send(w, **box["message"], value=value)


def in_code(y, **options):
    fit = nl.fit("dose_response", PLATE, x="conc", y=y, **options)
    return pytest.approx(fit.params.to_dict(), rel=1e-5)


@pytest.mark.parametrize(
    ("headers", "series"),
    [
        ("rep1|rep2|rep3", "replicates|replicates|replicates"),
        ("WT_1|WT_2|KO rep 1|KO rep 2", "WT|WT|KO|KO"),
        ("cmpd1|cmpd1.1|cmpd2|cmpd2.1", "cmpd1|cmpd1|cmpd2|cmpd2"),
        ("Drug|Unnamed: 2|Control|Unnamed: 4", "Drug|Drug|Control|Control"),
        ("A:Y1|A:Y2|Dry1|Dry2", "A|A|Dry|Dry"),
        ("B1|B2|C1|C2", "B|B|C|C"),
        ("compound 1|compound 2", "compound 1|compound 2"),
        ("0|0.5|10", "0|0.5|10"),
    ],
)
def test_headers_say_which_columns_belong_together(headers, series):
    assert [one for _, one in by_stem(headers.split("|"))] == series.split("|")


def test_a_plate_opens_on_its_replicates_and_other_tables_do_not():
    assert nl.CurveFitter(PLATE, model="dose_response").fit().params.to_dict() == in_code(
        SETS, by="series"
    )
    unrelated = PLATE[["conc", *REPS]].assign(A2=PLATE.A2[::-1].to_numpy())
    assert not nl.CurveFitter(unrelated).bench.state.y_columns


def test_columns_are_chosen_and_arranged_with_no_python():
    w = nl.CurveFitter(PLATE.assign(note=range(10)), "conc", "A1", "dose_response")
    send(w, "toggle_rows", rows=[4])
    type_in(w, "y column", None)
    assert w.fit().params.to_dict() == in_code(REPS, exclude=(4, "A1"))
    tick(w, "B1", True)
    tick(w, "B2", True)
    assert "replicates of A and B" in text_of(page_of(w).toolbar)
    assert w.fit().params.to_dict() == in_code(SETS, by="series", exclude=(4, "A1"))
    type_in(w, "Series of A3", "B")
    moved = {"A": ["A1", "A2"], "B": ["A3", "B1", "B2"]}
    assert w.result.params.to_dict() == in_code(moved, by="series", exclude=(4, "A1"))
    assert control(w, "What the columns are")["options"] == ["replicates", "each", "headers", None]
    w.undo()
    assert w.result.params.to_dict() == in_code(SETS, by="series", exclude=(4, "A1"))
    type_in(w, "y column", "A1")
    assert w.fit().params.to_dict() == in_code("A1", exclude=4)
    w.undo()
    w.undo()
    assert w.result.n == 49


def test_the_values_can_be_named_but_not_as_another_column():
    w = nl.CurveFitter(PLATE, "conc", REPS, "dose_response")
    send(w, "desk", field="choosing_y", value=True)
    type_in(w, "Name of the values", "B1")
    assert "have one already" in text_of(page_of(w).toolbar)
    type_in(w, "Name of the values", "viability (%)")
    assert w.fit().formula == "`viability (%)` ~ dose_response(conc)"


@pytest.mark.parametrize("index", [PLATE.index, pd.Index([0.5] * 10)], ids=["labels", "repeats"])
@pytest.mark.parametrize("embed_data", [False, True])
def test_an_excluded_cell_is_saved_and_exported(index, embed_data):
    sheet = PLATE.astype({"A1": object}).set_axis(index)
    sheet.iloc[1, 1] = "n/a"
    w = nl.CurveFitter(sheet, "conc", SETS, "dose_response", by={"ec50": "series"})
    send(w, "toggle_rows", rows=w.bench.source.table.stacking.positions([(3, "A2")]))
    expected = in_code(SETS, by={"ec50": "series"}, exclude=[(3, "A2"), (1, "A1")])
    assert w.fit().params.to_dict() == expected
    assert nl.CurveFitter(sheet, state=w.state).result.params.to_dict() == expected
    for target, result in (("nlwidgets", "fit"), ("widget", "fitter.result")):
        code = w.to_code(target, embed_data=embed_data, data_name=None if embed_data else "sheet")
        exec(code.partition("nl.show")[0], names := {"sheet": sheet})
        assert eval(result, names).params.to_dict() == expected
    exec(w.to_code("scipy", embed_data=embed_data, data_name="sheet"), names := {"sheet": sheet})
    assert names["estimates"].iloc[:, 0].to_dict() == expected


def test_new_data_keep_the_columns_that_remain_and_their_excluded_cells():
    w = nl.CurveFitter(PLATE, "conc", REPS, "dose_response", exclude=(3, "A2"))
    w.fit()
    w.data = PLATE.drop(columns="A1")[::-1]
    assert w.result.params.to_dict() == in_code(["A2", "A3"], exclude=(3, "A2"))
    with pytest.raises(nl.InputError, match=r"does not match the data.*`A3`"):
        nl.CurveFitter(PLATE.drop(columns="A3"), state=w.state)
    w.data = PLATE[["conc", "B1"]]
    assert w.fit().params.to_dict() == in_code("B1")
