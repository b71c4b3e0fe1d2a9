"""Every example notebook is valid, and runs from top to bottom."""

import nbformat
import pytest

from tests.cells import run_cells
from tests.reference import ROOT

NOTEBOOKS = [
    path
    for path in sorted((ROOT / "examples").rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert cells
    run_cells(cells, tmp_path)
