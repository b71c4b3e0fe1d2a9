"""Doing what the widget asks earns the marks, and answering another question does not."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nlwidgets.classroom.tasks import TASKS
from nlwidgets.classroom.tasks.diagnose import flaw_of
from nlwidgets.widget.panels.exercise import exercise_banner
from nlwidgets.widget.panels.tables import with_interval
from nlwidgets.workbench.state import Errors
from tests.classroom.lessons import attempt_at, exercise, written
from tests.workbench.benches import send

LEVELS = (0.8, 0.9, 0.95, 0.98, 0.99)
X = np.repeat([0.02, 0.06, 0.1, 0.2, 0.6, 1.1], 3)
STUDENTS = range(20)


@cache
def asking(level, noise, quantity="vmax"):
    truth = {"vmax": (500, 560), "km": (0.05, 0.2)}
    return written("estimate", truth=truth, x=X, noise=noise, quantity=quantity, level=level)


def digits_asked(sheet):
    text = TASKS["estimate"].instruction(sheet)
    least, more = re.search(r"(\d) significant digits(?:, and (\d+) in the limits)?", text).groups()
    return int(least), int(more or least)


def marked(task, sheet, estimate, lower, upper):
    numbers = {"estimate": float(estimate), "lower": float(lower), "upper": float(upper)}
    return task.check(replace(sheet.blank(), **numbers).to_cell(), sheet.student)


def found(sheet, level, method=None):
    row = sheet.best.derive(sheet.quantity, level, method).iloc[0]
    return row[["estimate", "lower", "upper"]].tolist()


def rounded(values, digits):
    return [float(f"{value:.{digits}g}") for value in values]


def printed(sheet, level):
    estimate, limits = with_interval(*found(sheet, level))
    return [estimate, *limits.split(" to ")]


def copied(sheet, level):
    return [float(text.replace(",", "")) for text in printed(sheet, level)]


def test_an_estimate_to_three_digits_is_right_however_small_its_error():
    task = asking(0.95, 0.05)
    for sheet in map(task.for_student, STUDENTS):
        estimate, *limits = found(sheet, 0.95)
        assert marked(task, sheet, round(estimate), *limits).score == 1
        for wrong in (round(estimate) - 2, round(estimate) + 2, estimate + 0.3):
            assert marked(task, sheet, wrong, *limits).score == 0.5


def test_a_95_percent_interval_does_not_answer_a_90_percent_question():
    task = asking(0.9, 5)
    for sheet in map(task.for_student, STUDENTS):
        assert marked(task, sheet, *found(sheet, 0.95)).reasons == (
            "The estimate is right.",
            "That is the 95% interval, but the question asks for 90%.",
        )


@pytest.mark.parametrize("level", [0.9, 0.95, 0.99])
@pytest.mark.parametrize(
    ("noise", "quantity"),
    [
        (60, "vmax/km"),
        (20, "vmax"),
        (5, "1e-9*vmax"),
        (5, "vmax - 530"),
        (2, "-1.88*vmax"),
        (0.3, "1e13*km"),
        (1e-3, "vmax"),
        (5, "1e6 + vmax"),
    ],
)
def test_any_rounding_that_is_asked_for_tells_the_levels_apart(level, noise, quantity):
    task = asking(level, noise, quantity)
    for sheet in map(task.for_student, range(2)):
        least, digits = digits_asked(sheet)
        for given in LEVELS:
            for method in ("profile", "wald"):
                estimate, *limits = found(sheet, given, method)
                for more in (0, 1, 6):
                    numbers = *rounded([estimate], least + more), *rounded(limits, digits + more)
                    mark = marked(task, sheet, *numbers)
                    assert mark.score == (1 if given == level else 0.5), (given, numbers, mark)


@pytest.mark.parametrize("noise", [40, 8, 4, 1, 0.4, 0.01])
def test_the_figures_in_the_widget_earn_full_marks(noise):
    task = asking(0.9, noise, "2*vmax")
    for sheet in map(task.for_student, range(6)):
        attempt = attempt_at(sheet)
        for field, text in zip(("estimate", "lower", "upper"), printed(sheet, 0.9), strict=True):
            send(attempt.bench, "enter", field=field, value=text)
        assert task.check(attempt.submit(), sheet.student).score == 1
        attempt.bench.close()

        least, digits = digits_asked(sheet)
        estimate, *limits = copied(sheet, 0.9)
        assert marked(task, sheet, *rounded([estimate], least), *rounded(limits, digits)).score == 1
        # The last hint's way, from the printed estimate and standard error.
        t, se = rounded([stats.t.ppf(0.95, len(X) - 2), 2 * sheet.best.se["vmax"]], 3)
        worked = rounded([estimate - t * se, estimate + t * se], digits)
        assert marked(task, sheet, estimate, *worked).score == 1
        for other in (0.8, 0.95, 0.99):
            is_same = copied(sheet, other) == copied(sheet, 0.9)
            assert marked(task, sheet, *copied(sheet, other)).score == (1 if is_same else 0.5)


def test_more_digits_are_asked_for_only_where_three_will_not_do():
    assert digits_asked(asking(0.95, 60).for_student(0)) == (3, 3)
    task = asking(0.95, 0.05)
    sheet = task.for_student(0)
    # The 95% and 97.5% limits lie about 0.01 apart, near 500.
    assert digits_asked(sheet) == (3, 6)
    assert "and 6 in the limits" in exercise_banner(attempt_at(sheet))
    mark = marked(task, sheet, *rounded(found(sheet, 0.95), 3))
    assert mark.score == 0.5 and "need 6 significant digits" in mark.reasons[1]


def test_fewer_digits_than_were_asked_for_count_only_if_they_leave_no_doubt():
    task, scores = asking(0.9, 3), set()
    for sheet in map(task.for_student, STUDENTS):
        assert digits_asked(sheet) == (3, 4)
        estimate, *limits = rounded(found(sheet, 0.9), 3)
        others = [
            numbers[1:]
            for level in (0.85, 0.95)
            for numbers in (found(sheet, level), found(sheet, level, "wald"), copied(sheet, level))
        ]
        is_in_doubt = np.abs(np.subtract(others, limits)).max(axis=1).min() <= 0.5
        score = marked(task, sheet, estimate, *limits).score
        assert score == (0.5 if is_in_doubt else 1)
        scores.add(score)
    assert scores == {0.5, 1}


@pytest.mark.parametrize("level", [0.5, 0.6827, 0.94, 0.999])
def test_unusual_levels(level):
    task = asking(level, 5)
    sheet = task.for_student(0)
    digits = digits_asked(sheet)[1]
    assert digits <= 5
    assert marked(task, sheet, *rounded(found(sheet, level), digits)).score == 1
    assert marked(task, sheet, *rounded(found(sheet, 0.95), digits)).score == 0.5


def test_typing_the_hinted_values_leads_to_full_marks_however_sharp_the_curve():
    task = written(
        "match",
        model="a*exp(-((x - m)/s)**2)",
        truth={"a": (5, 10), "m": (1540.2, 1540.4), "s": (0.1, 0.2)},
        x=np.linspace(1539.5, 1541, 30),
        noise=0.1,
    )
    for sheet in map(task.for_student, range(3)):
        attempt = attempt_at(sheet)
        for _ in sheet.start:
            if attempt.is_locked:
                _, name, advice = attempt.hints[-1].split("`")
                send(attempt.bench, "type_value", name=name, value=advice.split()[-1].rstrip("."))
        assert task.check(attempt.submit()).score == 1
        attempt.bench.close()


def test_every_remedy_that_the_hint_allows_earns_full_marks():
    remedies = {
        "outlier": [Errors(loss=loss) for loss in ("huber", "bisquare", "absolute")],
        "variance": [Errors(variance=kind) for kind in ("power", "exponential", "const_power")],
    }
    task = exercise("diagnose")
    for sheet in map(task.for_student, range(6)):
        for errors in remedies[flaw := flaw_of(sheet)]:
            answer = replace(sheet.blank(), diagnosis=flaw, errors=errors)
            assert task.check(answer.to_cell()).score == 1


@pytest.mark.parametrize(
    ("errors", "ending"),
    [
        (Errors(correlation="ar1"), "orders them under “along”."),
        (Errors(weights="x"), "exclude those rows by clicking them."),
        (Errors(variance="power"), "choose “constant plus power”, which keeps a floor."),
    ],
)
def test_feedback_gives_the_reason_without_advice_to_call_python(errors, ending):
    task = written("diagnose", flaw="outlier", x=np.repeat([0, 0.02, 0.05, 0.1, 0.3, 1.1], 8))
    answer = replace(task.for_student("a").blank(), errors=errors)
    (reason,) = task.check(answer.to_cell()).reasons
    assert reason.startswith("The answer cannot be used.") and reason.endswith(ending)


@pytest.mark.parametrize(
    "errors",
    [Errors(), Errors(loss="huber"), Errors(loss="absolute"), Errors(variance="exponential")],
)
def test_no_model_of_the_errors_mends_a_wrong_shape(errors):
    """The student swaps one wrong curve for another, which earns half for the diagnosis."""
    design = np.repeat([0.02, 0.05, 0.1, 0.3, 1.1], 8)
    task = written("diagnose", shown="linear", candidates=["power"], x=design, seed=0)
    sheet = task.for_student("s1")
    for model, score in {"michaelis_menten": 1, "power": 0.5}.items():
        answer = replace(sheet.blank(model), diagnosis="shape", errors=errors)
        assert task.check(answer.to_cell()).score == score


def test_a_robust_loss_does_not_excuse_a_new_curve_of_the_wrong_shape():
    task = written("diagnose", flaw="outlier")
    sheet, robust = task.for_student("a"), Errors(loss="huber")
    answer = replace(sheet.blank("power"), diagnosis="outlier", errors=robust)
    assert task.check(answer.to_cell()).score == 0.5


@pytest.mark.parametrize(
    ("author", "index", "scores"),
    [
        ("s1", ["s1", "s2"], [1, 0]),
        ("s1", ["s2", "s3"], [0, 0]),
        (101, [101, 102], [1, 0]),
        (0, [0, 1], [1, 0]),
        (101, [0, 1], [1, 1]),
        ("s1", [3, 7], [1, 1]),
    ],
)
def test_a_series_by_student_notices_a_copied_answer(author, index, scores):
    task = exercise("choose")
    answer = task.for_student(author).blank("michaelis_menten").to_cell()
    assert task.mark(pd.Series([answer, answer], index))["score"].tolist() == scores
