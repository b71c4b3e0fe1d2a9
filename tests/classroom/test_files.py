"""Sheets and answers as files: what they hold, old versions, and damage."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import nlwidgets as nl
from nlwidgets.classroom.answer import Answer
from nlwidgets.classroom.records import VERSION
from nlwidgets.classroom.sheet import Sheet
from nlwidgets.classroom.tasks import TASKS
from nlwidgets.widget.panels.exercise import exercise_banner
from nlwidgets.workbench.state import Errors
from tests.classroom.lessons import OPTIONS, attempt_at, exercise, written

SAVED = Path(__file__).parent / "saved"
JUNK = [None, True, -1, 0, 1e308, -1e-308, 10**400, float("nan"), "", "y", "x", "a*`y`", "1/0"]
JUNK += ["\ud800", "(" * 500, "__import__('os')", [], [1, 2], {}, {"a": 1}, "match", "estimate"]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_open_and_mark(version):
    sheet = Sheet.load(SAVED / f"sheet_v{version}.json")
    answer = (SAVED / f"answer_v{version}.txt").read_text()
    assert sheet.y == exercise("match").for_student("s042").y
    assert exercise("match").check(answer, "s042").passed


@pytest.mark.parametrize("task", OPTIONS)
def test_a_sheet_round_trips(task, tmp_path):
    sheet = exercise(task).for_student("s001")
    sheet.save(tmp_path / "sheet.json")
    assert Sheet.load(tmp_path / "sheet.json") == sheet


def test_a_sheet_holds_no_secret(tmp_path):
    task = written("choose", truth={"vmax": 198.7654, "km": 0.12345}, seed=987654321)
    task.for_student("a").save(tmp_path / "a.json")
    text = (tmp_path / "a.json").read_text()
    assert not [secret for secret in ("198.76", "0.1234", "987654321") if secret in text]
    held = "format version student prompt task names x y models note"
    assert set(json.loads(text)) == set(held.split())
    assert json.loads(text)["models"] == sorted(json.loads(text)["models"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\xff\xfe{", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * 1_000_001, "longer than"),
        (b'{"format": "nlwidgets-answer"}', "not an nlwidgets sheet"),
        (b'{"format": "nlwidgets-sheet", "version": 99}', "newer nlwidgets"),
        (b'{"format": "nlwidgets-sheet", "version": 1}', "lacks `student`"),
    ],
    ids=range(6),
)
def test_damaged_sheets(text, message, tmp_path):
    (tmp_path / "sheet.json").write_bytes(text)
    with pytest.raises(nl.InputError, match=message):
        nl.CurveFitter.from_exercise(tmp_path / "sheet.json")


def test_a_missing_sheet_and_an_oversized_answer(tmp_path):
    with pytest.raises(nl.InputError, match="cannot be read"):
        nl.CurveFitter.from_exercise(tmp_path / "absent.json")
    assert "longer than" in exercise("match").check('{"format"' + " " * 30_000 + "}").reasons[0]


def mutated(value, random):
    """With one part, at any depth, removed or replaced."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return random.choice(JUNK)
    value = value.copy()
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], random)
    return value


@pytest.mark.parametrize("task", OPTIONS)
def test_a_fuzzed_sheet_opens_or_is_refused(task, tmp_path):
    path, random, opened = tmp_path / "sheet.json", Random(task), 0
    exercise(task).for_student("s001").save(path)
    value = json.loads(path.read_text())
    for _ in range(120):
        path.write_text(json.dumps(mutated(value, random)))
        try:
            attempt = attempt_at(Sheet.load(path))
        except nl.InputError:
            continue
        assert "Submit" in exercise_banner(attempt)
        attempt.bench.close()
        opened += 1
    assert 0 < opened < 60


@pytest.mark.parametrize("task", TASKS)
def test_a_fuzzed_answer_always_gets_a_mark(task):
    sheet, random = exercise(task).for_student("s001"), Random(task)
    full = replace(
        sheet.blank(),
        start=sheet.best.params.to_dict(),
        errors=Errors(variance="power", variance_of="x", weights="x"),
        excluded=(1,),
        diagnosis="outlier",
        estimate=1.0,
        lower=0.0,
        upper=2.0,
    )
    assert Answer.read(full.to_cell()) == full
    value = json.loads(full.to_cell().split("'")[1])
    table = exercise(task).mark([json.dumps(mutated(value, random)) for _ in range(250)])
    assert table["score"].between(0, 1).all() and table["reasons"].map(bool).all()


@pytest.mark.parametrize("path", [None, 3, "a\0b.json"])
def test_what_is_no_path_is_refused(path):
    for use in (exercise("match").for_student("s042").save, Sheet.load):
        with pytest.raises(nl.InputError, match="The sheet"):
            use(path)
