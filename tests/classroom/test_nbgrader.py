"""The manual's recipe, through nbgrader's own commands."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import chdir

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import nlwidgets as nl
from tests.reference import ROOT

Gradebook = pytest.importorskip("nbgrader.api").Gradebook

PAGE = (ROOT / "docs/teaching.md").read_text(encoding="utf-8")
TESTS_CELL = {"grade": True, "grade_id": "fit", "points": 2, "locked": True, "solution": False}


def blocks(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```python\n(.*?)\n```", section, re.DOTALL)


def nbgrader(course, *arguments):
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(course / f".{name}") for name in private}
    # nbgrader runs the `alembic` command, which is installed beside this Python.
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments],
        cwd=course,
        env=environment | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def submitted_cell(sheet, height):
    """What Submit adds once the curve is the best one, times `height`."""
    widget = nl.CurveFitter.from_exercise(sheet)
    widget.start = sheet.best.params * [height, 1]
    cell = widget.attempt.submit()
    widget.close()
    return cell


def test_only_a_students_own_answer_gets_marks(tmp_path):
    source, names = tmp_path / "source/ps1", {}
    source.mkdir(parents=True)
    with chdir(source):
        exec("\n".join(blocks("From a class list to marks")[:2]), names)
    exercise = names["exercise"]
    opening, tests = map(new_code_cell, blocks("nbgrader"))
    tests.metadata.nbgrader = TESTS_CELL | {"schema_version": 3}
    notebook = new_notebook(cells=[opening, tests])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, source / "fit.ipynb")
    (tmp_path / "nbgrader_config.py").write_text('c.CourseDirectory.course_id = "curves"\n')
    nbgrader(tmp_path, "generate_assignment", "ps1")
    assert "seed" not in (tmp_path / "release/ps1/fit.ipynb").read_text()

    right = submitted_cell(exercise.for_student("s042"), 1)
    near = submitted_cell(exercise.for_student("s041"), 1.06)
    partial = exercise.check(near).score
    assert 0 < partial < 0.5
    # The copier hands in the whole of a classmate's notebook, with the classmate's id in it.
    work = {"s042": [right], "s041": [near], "copier": [right], "blank": []}
    for student, cells in work.items():
        folder = shutil.copytree(tmp_path / "release/ps1", tmp_path / "submitted" / student / "ps1")
        notebook = nbformat.read(folder / "fit.ipynb", 4)
        notebook.cells[1:1] = map(new_code_cell, cells)
        nbformat.write(notebook, folder / "fit.ipynb")
    nbgrader(tmp_path, "autograde", "ps1")

    with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}", "curves") as book:
        points = {student: book.find_submission("ps1", student).score for student in work}
    assert points == {"s042": 2, "s041": 2 * partial, "copier": 0, "blank": 0}
    for student, reason in {"copier": "sheet of `s042`", "blank": "No answer was given"}.items():
        marked = nbformat.read(tmp_path / "autograded" / student / "ps1/fit.ipynb", 4)
        assert reason in marked.cells[-1].outputs[0].text
