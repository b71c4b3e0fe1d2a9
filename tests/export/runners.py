"""Running exported cells for real, and checking their style."""

import io
import shutil
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.data.table import Table

needs_r = pytest.mark.skipif(
    not shutil.which("Rscript"), reason="needs R with nlme (Debian: r-base-core, r-cran-nlme)"
)

AWKWARD = [
    'say "hi" it\'s',
    "back`tick\\",
    "two\nlines",
    "<script>alert(1)</script>",
    "$x^2$ {0} %s",
    "土壤温度 (°C)",
    "# noqa \u202e",
    "lambda",
]


@contextmanager
def notebook(**variables):
    """As if these were the variables of a running notebook."""
    with mock.patch("IPython.get_ipython", return_value=SimpleNamespace(user_ns=variables)):
        yield variables


def fitted_on(fit, name="df"):
    """The fit, as if it had been made from the notebook variable `name`."""
    table = Table(fit.solution.problem.table, variable=name)
    return nl.Fit(replace(fit.solution, problem=replace(fit.solution.problem, table=table)))


def run(code, **variables):
    """The variables that a cell leaves, with what it printed as `printed`."""
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, variables)
    return SimpleNamespace(**variables, printed=printed.getvalue())


def run_fits(code, **variables):
    """As `run`, without the tables and figures at the end."""
    return run(code[: code.index("\nnl.show(")], **variables)


def assert_tidy(cells, folder, known=("df",)):
    """Under ruff's defaults, where an earlier cell has defined the `known` names."""
    for number, code in enumerate(cells):
        (folder / f"cell_{number}.py").write_text(code, encoding="utf-8")
    for command in (["check", "--config", f"builtins={list(known)}"], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", "."]
        done = subprocess.run(ruff, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


_R_DRIVER = """
for (file in list.files(pattern = "^cell_.*R$")) {
  rm(list = setdiff(ls(), "file"))
  tryCatch({
    capture.output(source(file, encoding = "UTF-8"))
    table <- data.frame(estimate = estimates[, 1], se = estimates[, 2], loglik = c(logLik(fit)))
    write.csv(cbind(name = rownames(estimates), table), paste0(file, ".csv"), row.names = FALSE)
  }, condition = function(problem) writeLines(conditionMessage(problem), paste0(file, ".txt")))
}
"""


def run_r(cells, folder):
    """For each cell, its estimates; or the text of its error or warning."""
    files = {name: folder / f"cell_{number}.R" for number, name in enumerate(cells)}
    for name, code in cells.items():
        files[name].write_text(code, encoding="utf-8")
    subprocess.run(["env", "LC_ALL=C.UTF-8", "Rscript", "-e", _R_DRIVER], cwd=folder, check=True)
    return {
        name: pd.read_csv(table, index_col="name", keep_default_na=False, na_values=["NA"])
        if (table := file.with_suffix(".R.csv")).exists()
        else file.with_suffix(".R.txt").read_text()
        for name, file in files.items()
    }


def assert_agrees(table, fit, in_se=1e-5, se_relative=1e-5):
    assert not isinstance(table, str), table
    ours = fit.params[table.index]
    se = fit.se[table.index]
    assert set(fit.se.dropna().index) <= set(table.index)
    np.testing.assert_allclose(table["se"], se, rtol=se_relative)
    allowed = np.maximum(in_se * se, 1e-6 * ours.abs())
    assert ((table["estimate"] - ours).abs() <= allowed)[se.notna()].all(), (table, ours)


def assert_same(found, expected):
    assert list(found.params.index) == list(expected.params.index)
    np.testing.assert_allclose([*found.params, *found.se], [*expected.params, *expected.se], 1e-8)
    assert (found.n, found.name) == (expected.n, expected.name)
    assert [flag.code for flag in found.flags] == [flag.code for flag in expected.flags]


def awkward_fit(text, **options):
    """Puromycin, with `text` in every column's name, a group's label and the fit's name."""
    data = nl.datasets.load("puromycin").replace({"treated": text})
    x, y, group = (f"{text} {word}" for word in ("x", "y", "g"))
    data = data.rename(columns={"conc": x, "rate": y, "state": group})
    options = {"x": x, "y": y, "by": group, "name": text} | options
    return nl.fit("michaelis_menten", data, **options), data
