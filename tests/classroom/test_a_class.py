"""Each kind of task for 200 students: right, equivalent and typical wrong answers."""

from dataclasses import replace

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.classroom.tasks.diagnose import mends
from nlwidgets.workbench.state import Errors
from tests.classroom.lessons import exercise

STUDENTS = [f"s{number:03}" for number in range(200)]


def sheets(task):
    found = [exercise(task).for_student(student) for student in STUDENTS]
    assert len({sheet.y for sheet in found}) == len(STUDENTS)
    return found


def marked(sheet, **work):
    return exercise(sheet.task).check(replace(sheet.blank(), **work).to_cell(), sheet.student)


def assert_passes(sheet, **work):
    mark = marked(sheet, **work)
    assert mark.score == 1, mark


def assert_fails(sheet, reason, **work):
    mark = marked(sheet, **work)
    assert mark.score <= 0.5 and reason in " ".join(mark.reasons), mark


def test_match():
    for sheet in sheets("match"):
        vmax, km = np.array(sheet.best.params)
        assert_passes(sheet, start={"vmax": vmax * 1.01, "km": km})
        assert_passes(sheet, model="x/(a + b*x)", start={"a": km / vmax, "b": 1 / vmax})
        assert_fails(sheet, "plateau is too low", start={"vmax": 0.8 * vmax, "km": km})
        assert_fails(sheet, "plateau is too high", start={"vmax": 1.2 * vmax, "km": km})
        assert_fails(sheet, "rises too early", start={"vmax": 0.9 * vmax, "km": km / 4})
        assert_fails(sheet, "the data rise", model="a - b*x", start={"a": vmax, "b": vmax})
        assert marked(sheet, start=sheet.start).score == 0


def test_start():
    for sheet in sheets("start"):
        a, m, s = np.array(sheet.best.params)
        assert_passes(sheet, start={"a": a / 2, "m": m + 1, "s": 1.5 * s})
        assert_passes(
            sheet, model="exp(c - k*(x - m)**2)", start={"c": 1.5, "k": s**-2, "m": m - 1}
        )
        assert_fails(sheet, "From this start the solver", start=sheet.start)


def test_a_start_beside_the_peak_is_told_which_way_to_go():
    marks = [marked(s, start={"a": 5.0, "m": 57.0, "s": 1.0}) for s in sheets("start")[:20]]
    failed = [mark for mark in marks if not mark.passed]
    assert len(failed) > 15
    assert all("The peak is too far to the right." in mark.reasons for mark in failed)


def test_choose():
    for sheet in sheets("choose"):
        assert_passes(sheet, model="michaelis_menten")
        assert_passes(sheet, model="x/(a + b*x)")
        assert_fails(sheet, "more parameters", model="a*x/(b + x) + c")
        assert_fails(sheet, "AICc that is lower", model="linear")


def test_diagnose():
    flaws = []
    for sheet in sheets("diagnose"):
        flaws.append(flaw := exercise("diagnose")._flaw_of(sheet.student))
        (mend,) = mends(sheet, flaw)
        right = {"diagnosis": flaw, "errors": mend.errors, "excluded": mend.excluded}
        assert_passes(sheet, **right)
        assert_passes(sheet, **right, model="top/(1 + half/x)")
        assert_fails(sheet, "diagnosis is wrong", **right | {"diagnosis": "shape"})
        sign = "fan out" if flaw == "variance" else "far from all the others"
        assert_fails(sheet, sign, diagnosis=flaw)
        assert_fails(sheet, "not outliers", diagnosis=flaw, excluded=tuple(range(40, 48)))
    assert 70 < flaws.count("variance") < 130 and set(flaws) == {"variance", "outlier"}


def test_the_wrong_remedy_does_not_mend_a_fan():
    for sheet in sheets("diagnose")[:20]:
        if exercise("diagnose")._flaw_of(sheet.student) == "variance":
            assert_fails(sheet, "fan out", diagnosis="variance", errors=Errors(loss="huber"))


def test_estimate():
    for sheet in sheets("estimate"):
        # The quantity is a parameter of this form of the model.
        fit = nl.fit("y ~ slope*x/(1 + x/km)", sheet.data)
        estimate, se = fit.params["slope"], fit.se["slope"]

        def within(errors, centre=estimate, se=se):
            return {
                "estimate": centre,
                "lower": centre - errors * se,
                "upper": centre + errors * se,
            }

        assert_passes(sheet, estimate=estimate, **fit.conf_int().loc["slope"])
        assert_passes(sheet, **within(2.776))
        assert_fails(sheet, "one standard error each way", **within(1))
        assert_fails(sheet, "use t on 4 degrees", **within(1.96))
        assert_fails(sheet, "the estimate of `vmax`", **within(2.776, sheet.best.params["vmax"]))


@pytest.mark.parametrize("task", ["match", "start", "choose", "diagnose", "estimate"])
def test_an_untouched_sheet_earns_nothing(task):
    widget = nl.CurveFitter.from_exercise(exercise(task).for_student("s001"))
    assert exercise(task).check(widget.answer()).score == 0
    widget.close()
