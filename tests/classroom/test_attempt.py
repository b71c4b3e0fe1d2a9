"""A student at work, through the messages that the page sends."""

import pytest

import nlwidgets as nl
from nlwidgets.widget.panels.exercise import exercise_banner
from tests.classroom.lessons import attempt_at, exercise, written
from tests.workbench.benches import refused, send, start_of


def begin(task, student="s007"):
    attempt = attempt_at(exercise(task).for_student(student))
    return attempt, attempt.bench


def score(attempt):
    return exercise(attempt.sheet.task).check(attempt.submit()).score


def test_fit_is_locked_until_the_curve_is_close_and_the_hints_lead_there():
    attempt, bench = begin("match")
    assert "locked" in refused(bench, "fit") and "locked" in refused(bench, "step")
    for control in ("guess", "suggest", "export"):
        assert "not available" in refused(bench, control)
    assert "not available" in refused(bench, "set_model", value="linear")
    assert "<li>" not in exercise_banner(attempt)
    for shown in (1, 2, 3, 3):
        send(bench, "hint")
        assert exercise_banner(attempt).count("<li>") == shown
    while attempt.is_locked:
        _, name, advice = attempt.hints[-1].split("`")
        before = attempt.answer()
        send(bench, "type_value", name=name, value=advice.split()[-1].rstrip("."))
        assert attempt.answer() != before
    send(bench, "fit")
    assert attempt.feedback.passed and score(attempt) == 1


def test_the_solver_steps_downhill_to_the_fit():
    attempt, bench = begin("start")
    best = attempt.sheet.best.params
    send(bench, "set_start", values={"a": 3, "m": best["m"] + 2, "s": 5})
    first, sums = start_of(bench), []
    for number in range(1, 50):
        send(bench, "step")
        if not bench.notice.text.startswith(f"Step {number}:"):
            break
        sums.append(float(bench.notice.text.split()[-1].rstrip(".")))
    assert len(sums) > 3 and sums == sorted(sums, reverse=True)
    assert start_of(bench) == pytest.approx(best.to_dict(), rel=1e-4)
    for _ in sums:
        send(bench, "undo")
    assert start_of(bench) == first


def test_fit_goes_only_downhill_and_feedback_follows_it():
    attempt, bench = begin("start")
    assert attempt.feedback is None
    send(bench, "fit")
    assert bench.results.current.fit.rss > 2 * attempt.sheet.best.rss
    assert "From this start" in attempt.feedback.reasons[0]
    send(bench, "set_start", values=attempt.sheet.best.params.to_dict())
    assert attempt.feedback is None and score(attempt) == 1


def test_choosing():
    attempt, bench = begin("choose")
    for model in attempt.sheet.models:
        send(bench, "try_model", model=model)
    assert len(bench.results.comparison()) == 3
    send(bench, "select", name="linear")
    assert score(attempt) == 0
    send(bench, "select", name="michaelis_menten")
    assert score(attempt) == 1
    assert "not one of" in refused(bench, "try_model", model="logistic")


def test_diagnosing():
    attempt = attempt_at((task := written("diagnose", flaw="variance")).for_student("a"))
    send(attempt.bench, "enter", field="diagnosis", value="variance")
    send(attempt.bench, "check")
    assert "fan out" in exercise_banner(attempt)
    send(attempt.bench, "set_errors", field="variance", value="power", refit=True)
    assert attempt.feedback is None and task.check(attempt.submit()).passed


def test_estimating_with_numbers_as_the_page_rounds_them():
    attempt, bench = begin("estimate")
    assert "not a number" in refused(bench, "enter", field="estimate", value="about 3")
    assert "does not ask" in refused(bench, "enter", field="diagnosis", value="shape")
    found = attempt.sheet.best.derive("vmax/km").iloc[0]
    for name in ("estimate", "lower", "upper"):
        send(bench, "enter", field=name, value=f"{found[name]:.3g}")
    assert score(attempt) == 1 and "answer = r" in exercise_banner(attempt)
    send(bench, "enter", field="upper", value="")
    assert "answer = r" not in exercise_banner(attempt) and score(attempt) == 0.5


def test_feedback_can_be_kept_back_and_the_teachers_words_stay_text():
    options = {"feedback": False, "hints": "<i>first</i>"}
    sheet = written("match", **options).for_student("<script>'\n")
    attempt = attempt_at(sheet)
    send(attempt.bench, "hint")
    banner = exercise_banner(attempt)
    assert "too " not in banner and "<i>" not in banner and "<script>" not in banner
    assert "&lt;i&gt;first" in banner
    names = {}
    exec(attempt.submit(), names)
    assert written("match", **options).check(names["answer"]).student == "<script>'"


def test_the_widget_takes_a_sheet_or_a_path_only():
    with pytest.raises(nl.InputError, match="for_student"):
        nl.CurveFitter.from_exercise(exercise("match"))


@pytest.mark.parametrize("field", ["estimate", "lower", "upper"])
def test_a_decimal_comma_is_never_taken_for_thousands(field):
    small = attempt_at(written("estimate", quantity="vmax/100").for_student("s1"))
    assert "2118 or 2.118" in refused(small.bench, "enter", field=field, value="2,118")
    send(small.bench, "enter", field=field, value="2,48")
    large, bench = begin("estimate")
    send(bench, "enter", field=field, value="2,118")
    assert [getattr(one.answer(), field) for one in (small, large)] == [2.48, 2118]
