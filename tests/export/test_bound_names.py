"""A cell binds its documented names and no others, and cells that were released still run."""

import builtins
import re
import subprocess
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from nlwidgets.data.table import Table
from nlwidgets.workbench import exporting
from tests.export.runners import assert_agrees, assert_tidy, fitted_on, needs_r, notebook, run
from tests.workbench.benches import enzyme, fitted

RATES = nl.datasets.load("puromycin")
EXCLUDED = list(range(0, 20, 2))
RESULTS = {
    "nlwidgets": {"fit", "rivals", "comparison"},
    "scipy": {"fit", "estimates"},
    "widget": {"fitter"},
}
IMPORTS = {"nl", "np", "pd"}
RELEASED = Path(__file__).parent / "released"


@cache
def busy_fit():
    """Its cells need many working names: dates, groups, weights, a bound and special functions."""
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(RATES.conc, unit="D")
    data = RATES.assign(day=day, w=2.0, state=pd.Categorical(RATES.state, ["untreated", "treated"]))
    options = {"by": {"top": "state"}, "bounds": {"top": (0, 180)}, "weights": "w"}
    return nl.fit("rate ~ base + top*erf(k*day)", data, exclude=EXCLUDED, **options), data


def cell_for(target, name, embed_data):
    if target == "widget":
        bench = enzyme()
        bench.source.table = Table(bench.source.table, variable=name)
        fitted(bench)
        with notebook(**{name: RATES}):
            return exporting.cell(bench, target, embed_data=embed_data), RATES
    fit, data = busy_fit()
    with notebook(**{name: data}):
        return fitted_on(fit, name).to_code(target, embed_data, rivals=[fit.update(by=None)]), data


def changed_by(code, **variables):
    """In a notebook where every word of the cell is already a variable."""
    words = set(re.findall(r"[^\W\d]\w*", code)) - {"printed", "code"}
    before = {word: getattr(builtins, word, object()) for word in words} | variables
    after = vars(run(code, **before))
    names = {*before, *after} - {"printed", "__builtins__", "__warningregistry__"}
    return {name for name in names if after.get(name, "deleted") is not before.get(name)}


@pytest.mark.parametrize("embed_data", [False, True])
@pytest.mark.parametrize("target", RESULTS)
def test_only_the_documented_names_change(target, embed_data, tmp_path):
    code, data = cell_for(target, "df", embed_data)
    assert bool(re.search(r"\bdf\b", code)) != embed_data
    assert changed_by(code, df=data) - IMPORTS == RESULTS[target]
    # Ruff allows a last bare value in a notebook, but not in a file.
    assert_tidy([code.removesuffix("fitter\n")], tmp_path)


@pytest.mark.parametrize(
    ("target", "name"),
    [("nlwidgets", name) for name in ("rivals", "comparison", "excluded", "fit_data")]
    + [("scipy", name) for name in ("estimates", "rows", "data", "rate", "start", "special")]
    + [("widget", name) for name in ("fitter", "fit_data")],
)
@pytest.mark.parametrize("embed_data", [False, True])
def test_the_data_survive_whatever_they_are_called(target, name, embed_data):
    code, data = cell_for(target, name, embed_data)
    kept = data.copy()
    expected = {f"{result}_2" if result == name else result for result in RESULTS[target]}
    assert changed_by(code, **{name: data}) - IMPORTS == expected
    assert data.equals(kept)


def test_the_manual_lists_them():
    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    for target, names in RESULTS.items():
        (results,) = re.findall(rf'^\| `"{target}"` \|(.*?)\|', manual, re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", results)) == names


_R_CHECK = """
local({
  cell <- parse("cell.R")
  words <- setdiff(all.names(cell), "...")
  for (word in words) assign(word, "mine", globalenv())
  capture.output(eval(cell, globalenv()))
  stopifnot(all.equal(c(logLik(update(fit))), c(logLik(fit))), length(predict(fit)) == 35)
  now <- mget(union(words, ls(globalenv(), all.names = TRUE)), globalenv())
  cat(names(Filter(function(value) !identical(value, "mine"), now)))
})
"""


@needs_r
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sd": "sqrt(age)", "known_sd": True},
        {"correlation": nl.AR1("Tree"), "variance": nl.Power()},
        {"random": nl.Random("ymax", "Tree")},
    ],
)
def test_r_binds_two_names_and_its_fit_can_still_be_used(options, tmp_path):
    fit = nl.fit("circumference ~ logistic(age)", nl.datasets.load("orange"), **options)
    (tmp_path / "cell.R").write_text(fit.to_code("r"), encoding="utf-8")
    (tmp_path / "check.R").write_text(_R_CHECK, encoding="utf-8")
    done = subprocess.run(["Rscript", "check.R"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {"fit", "estimates"}


@pytest.mark.filterwarnings("error:The data have changed")
@pytest.mark.parametrize("name", ["named", "embedded", "scipy", "widget_named", "widget_embedded"])
def test_cells_that_the_first_release_wrote_still_run(name):
    fit = nl.fit("rate ~ michaelis_menten(conc)", RATES, by={"vmax": "state"}, exclude=EXCLUDED)
    done = run((RELEASED / f"{name}.txt").read_text(encoding="utf-8"), df=RATES)
    assert "have changed" not in done.printed
    if name == "scipy":
        assert_agrees(done.estimates, fit)
    else:
        found = done.fitter.result if name.startswith("widget") else done.fit
        assert_allclose(found.params, fit.params, rtol=1e-6)
