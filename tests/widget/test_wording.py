"""No message in the page tells the user to call Python."""

import ast
import re

import pytest

from nlwidgets.workbench.wording import for_the_page
from tests.reference import ROOT
from tests.widget.pages import RATES, ask, fitter, page_of, send, text_of

PYTHON = re.compile(
    r"\b(?:nl|pandas|w|fit)\.[a-z_A-Z]+\b|[a-z_]=(?:[\"'`{(]|True|False|nl|\.\.)|`\.\w+\("
)
#: Folders whose messages can reach the page.
SPOKEN = ["data", "engine", "inference", "workbench", "widget/panels", "library", "export"]
#: Each is about an argument that only code can pass, or names another program's model.
ONLY_IN_CODE = (
    "and was given none",
    "`exclude` takes index labels",
    "`nl.PerGroup` needs the column",
    ", or `nl.Binomial(",
    'nl.Random(["ymax"]',
    'nl.AR1(within="plot")',
    "per_unit=False",
    "lmfit StepModel(",
    "Read a file with `pandas.read_csv` first",
    "in at={",
    "which leaves no exact likelihood to profile",
    "Narrow the list with",
    "is called with `where=`",
    "A model is a library name",
    "to say how many parameters there are",
    "can be combined or modified only in a formula",
    "`data_name` is the name of a variable",
    "For a new observation, use method=",
    "This fit has no groups to test",
    "Name each set of replicates in a dict",
    "was not used, so the results are for the samples",
)
#: These write code or markup, or hold the table that is being tested.
NOT_MESSAGES = (
    "own_cell.py",
    "scipy_cell.py",
    "scipy_system.py",
    "r_cell.py",
    "reopening.py",
    "wording.py",
    "display.py",
)


def messages(path):
    """Each text of several words, with `x` for the parts that vary."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values}
    for node in nodes:
        if id(node) not in skipped and isinstance(node, ast.Constant | ast.JoinedStr):
            pieces = [
                p.value if isinstance(p, ast.Constant) else "x"
                for p in getattr(node, "values", [node])
            ]
            if all(isinstance(piece, str) for piece in pieces) and " " in (text := "".join(pieces)):
                yield text


@pytest.mark.parametrize("folder", SPOKEN)
def test_every_message_that_can_reach_the_page_is_reworded(folder):
    files = [p for p in (ROOT / "nlwidgets" / folder).rglob("*.py") if p.name not in NOT_MESSAGES]
    texts = [text for path in files for text in messages(path)]
    reworded = [for_the_page(t) for t in texts if not any(known in t for known in ONLY_IN_CODE)]
    assert len(reworded) > 5
    assert [text for text in reworded if PYTHON.search(text)] == []


@pytest.mark.parametrize("target", ["scipy", "r"])
def test_a_cell_that_is_refused_names_the_other_targets_as_the_menu_does(target):
    w = fitter(family="gamma")
    send(w, "fit")
    text = ask(w, tab="code", target=target)
    assert "Use the cell for nlwidgets." in text
    assert not PYTHON.search(text)


def test_the_verdict_on_outliers_is_a_sentence_and_its_advice_names_a_control():
    treated = RATES.head(12)
    data = treated.loc[treated.index.repeat(3)].reset_index(drop=True)
    data["rate"] = 200 * data["conc"] / (0.06 + data["conc"]) + [-1, 0, 1] * 12
    data.loc[19, "rate"] += 9
    w = fitter(data)
    send(w, "fit")
    verdict = text_of(page_of(w).verdict)
    assert "Converged, but the curve misses 1 row (19) by too much for chance." in verdict
    assert "a fit that ignores outliers (bisquare)" in ask(w, tab="residuals")
