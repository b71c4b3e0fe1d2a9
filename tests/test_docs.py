"""Every Python block of the README and the manual runs."""

import re
from textwrap import dedent

import pytest

from tests.cells import run_cells
from tests.reference import ROOT

BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
BLOCKS = {
    page.relative_to(ROOT).as_posix(): [dedent(code) for _, code in found]
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (found := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", BLOCKS)
def test_page_runs(page, tmp_path):
    run_cells(BLOCKS[page], tmp_path)


def test_each_flag_has_a_section():
    sources = "".join(
        path.read_text(encoding="utf-8") for path in (ROOT / "nlwidgets").rglob("*.py")
    )
    raised = set(re.findall(r'\bFlag\(\s*"(\w+)"', sources))
    page = (ROOT / "docs/flags.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^## `(\w+)`$", page, re.MULTILINE)) == raised


@pytest.mark.parametrize(
    "cell", ["1 / 0", "1 +", "type('Shown', (), {'_repr_html_': lambda self: 1 / 0})()"]
)
def test_a_broken_block_is_noticed(cell, tmp_path):
    with pytest.raises(AssertionError, match="This cell failed"):
        run_cells([cell], tmp_path)
