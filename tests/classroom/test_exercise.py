"""Writing an exercise, and marking a pile of answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.classroom.shapes import Contrast
from nlwidgets.classroom.tasks.diagnose import flaw_of, mends
from tests.classroom.lessons import ENZYME, exercise, written

TREATED = nl.datasets.load("puromycin").query("state == 'treated'")
REAL = {"model": "michaelis_menten", "data": TREATED, "x": "conc", "y": "rate"}


def best_match(sheet):
    return replace(sheet.blank(), start=sheet.best.params.to_dict()).to_cell()


def test_sheets_follow_the_seed_and_the_id_but_not_the_wording():
    sheet = exercise("match").for_student("s042")
    assert list(sheet.data) == ["x", "y"] and "simulated" in sheet.note
    assert written("match").for_student(" s042 ") == sheet
    assert nl.Exercise("Other words.", **ENZYME).check(best_match(sheet)).passed
    assert written("match", seed=8).for_student("s042").y != sheet.y
    assert exercise("match").for_student(42) == exercise("match").for_student("42")


def test_real_data_vary_a_little_or_not_at_all():
    varied = nl.Exercise("Real.", **REAL)
    sheets = [varied.for_student(number) for number in range(200)]
    assert len({sheet.y for sheet in sheets}) == 200 and "noise added" in sheets[0].note
    assert 1 < np.std([sheet.y for sheet in sheets] - TREATED.rate.to_numpy()) < 4
    same = nl.Exercise("Real.", **REAL, vary=False).for_student("a")
    assert same.data.to_dict("list") == TREATED[["conc", "rate"]].to_dict("list")


def test_own_models_constants_and_named_columns(tmp_path):
    def decay(x, top, k, floor):
        return floor + top * np.exp(-k * x)

    own = nl.Exercise(
        "Own.", model=decay, truth={"top": 10, "k": (0.2, 0.4)}, fixed={"floor": 2},
        x=range(12), noise="0.03*y", names=("time `h`", "<b>mass</b>"),
    )  # fmt: skip
    own.for_student("a").save(tmp_path / "a.json")
    widget = nl.CurveFitter.from_exercise(tmp_path / "a.json")
    assert list(widget.data) == ["time `h`", "<b>mass</b>"] and set(widget.start) == {"top", "k"}
    widget.start = own.for_student("a").best.params
    assert own.check(widget.answer()).passed

    # A student's own model is unknown to the marker, and is judged by its curve all the same.
    top, k = widget.start.values()
    widget.model = lambda x, a, life, c: c + a * 2 ** (-x / life)
    widget.start = {"a": top, "life": np.log(2) / k, "c": 2}
    assert own.check(widget.answer()).passed
    widget.close()


@pytest.mark.parametrize(
    ("flaw", "options"),
    [
        ("shape", {"shown": "linear", "candidates": ["exponential_growth"]}),
        ("correlation", {"flaw": "correlation", "x": np.linspace(0.02, 1.1, 50)}),
        ("variance", {"noise": "0.1*y"}),
    ],
)
def test_other_flaws(flaw, options):
    task = written("diagnose", **options)
    for student in range(8):
        sheet = task.for_student(student)
        assert flaw_of(sheet) == flaw
        assert any(task.check(answer.to_cell()) for answer in mends(sheet, flaw))
        assert task.check(replace(sheet.blank(), diagnosis=flaw).to_cell()).score == 0.5


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("match", {"truth": {"vmax": 1}}, "no range for `km`"),
        ("match", {"truth": {"vmax": 1, "kmm": 1}}, "Did you mean `km`"),
        ("match", {"truth": {"vmax": (2, 1), "km": 1}}, "a pair"),
        ("match", {"truth": {"vmax": 1, "km": -1}}, "outside the model's own ranges"),
        ("match", {"truth": {"vmax": 200}, "fixed": {"km": (0.1, 0.2)}}, "goes in `truth`"),
        ("match", {"x": "conc"}, "`x` must list"),
        ("match", {"x": [1, 2]}, "from 3 to"),
        ("match", {"noise": None}, "`noise` is an SD"),
        ("match", {"noise": "0.1*mu"}, "cannot use `mu`"),
        ("match", {"data": TREATED}, "either `data`"),
        ("match", {"model": "michaelis_mentem"}, "Did you mean"),
        ("match", {"quantity": "km"}, "is for the task `estimate`"),
        ("match", {"fixed": {"z": 1}}, "fixed parameter `z`"),
        ("match", {"tolerance": 0}, "`tolerance`"),
        ("choose", {"candidates": []}, "at least two"),
        ("diagnose", {"flaw": "varience"}, "Did you mean `variance`"),
        ("diagnose", {"flaw": "shape"}, "goes with `shown`"),
        ("diagnose", {"flaw": "variance", "x": [0.02, 0.1, 0.3, 1]}, "more values of `x`"),
        ("estimate", {"quantity": None}, "Say what to estimate"),
        ("estimate", {"quantity": "kn"}, "`kn`"),
        ("estimate", {"level": 95}, "such as 0.95"),
    ],
)
def test_mistakes_show_where_the_exercise_is_written(task, changes, message):
    with pytest.raises(nl.InputError, match=message):
        written(task, **changes)


def test_a_start_task_with_no_bad_start_warns_and_still_needs_work():
    with pytest.warns(nl.FitWarning, match="very easy"):
        task, marker = (written("start", model="a + b*x", truth={"a": 1, "b": 1}) for _ in "12")
    sheet = task.for_student("a")
    assert (
        "came with" in marker.check(replace(sheet.blank(), start=sheet.start).to_cell()).reasons[0]
    )
    assert marker.check(best_match(sheet)).passed


def test_marking_gives_a_row_for_every_answer():
    task = written("match")
    first, second = (best_match(exercise("match").for_student(name)) for name in "ab")
    names = {}
    exec(first, names)
    table = task.mark(
        {
            "a": names["answer"],
            "b": f"# My answer\n{second}\n",
            "copier": first,
            "absent": None,
            "cut": first[:-30],
            "code": "__import__('os').remove('x')",
            "forger": first.replace('"a"', '"forger"'),
        }
    )
    assert list(table["score"]) == [1, 1, 0, 0, 0, 0, 0]
    assert list(table["student"]) == ["a", "b", "copier", "absent", "cut", "code", "forger"]
    reasons = ["sheet of `a`", "No answer", "damaged", "not an answer", "not for the sheet"]
    assert all(words in row for words, row in zip(reasons, table["reasons"][2:], strict=True))
    listed = task.mark(pd.Series([first, np.nan], ["one.ipynb", "two.ipynb"]))
    assert listed["passed"].to_dict() == {"one.ipynb": True, "two.ipynb": False}
    assert task.mark([]).empty and not task.check("")


X = np.linspace(0, 10, 201)


def rise(top=1.0, middle=5.0, k=2.0):
    return top / (1 + np.exp(-k * (X - middle)))


def peak(top=1.0, middle=5.0, width=1.0):
    return top * np.exp(-(((X - middle) / width) ** 2))


@pytest.mark.parametrize(
    ("drawn", "wanted", "first"),
    [
        (rise(top=0.7), rise(), "The plateau is too low."),
        (rise(middle=6), rise(), "The curve rises too late."),
        (rise(k=6), rise(), "The curve rises too steeply."),
        (1 - rise(k=1), 1 - rise(), "The curve falls too gradually."),
        (0.3 + 0.7 * rise(), rise(), "The baseline is too high."),
        (X / 8, X / 10, "At the right-hand end the curve is too high."),
        (peak(top=1.4), peak(), "The peak is too high."),
        (peak(width=2), peak(), "The peak is too wide."),
        (-peak(middle=4), -peak(), "The trough is too far to the left."),
        (np.sin(4 * X), np.sin(2 * X), "The curve turns too often."),
        (np.where(X < 2, np.nan, X), X, "The curve is undefined at `t` = 0."),
    ],
)
def test_feedback_names_the_main_difference_first(drawn, wanted, first):
    assert Contrast("t", X, drawn, wanted).remarks(0.03)[0] == first
