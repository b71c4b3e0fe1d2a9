"""NIST's 27 nonlinear problems, against their certified values."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.reference import SHARED, needs_shared, shared_json

pytestmark = needs_shared
PROBLEMS = shared_json("reference/external/nist.json")["problems"] if SHARED.is_dir() else []
every_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=[p["name"] for p in PROBLEMS])


def load(problem):
    path = SHARED / "reference" / problem["file"]
    data = pd.read_csv(path, skiprows=problem["skip_lines"], sep=r"\s+", names=problem["columns"])
    return f"{problem['response']} ~ {problem['formula']}", data


@every_problem
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (3e3, 2e-6), (7e-4, 5e4)])
def test_no_start_reaches_the_certified_fit_in_any_units(problem, x_unit, y_unit):
    formula, data = load(problem)
    # These formulas hold a period in months, a logarithm of y and an angle in units of y.
    x_unit = 1 if problem["name"] == "ENSO" else x_unit
    y_unit = 1 if problem["name"] in ("Nelson", "Roszman1") else y_unit
    fit = nl.fit(formula, (data * x_unit).assign(y=data.y * y_unit))
    assert fit.rss / y_unit**2 == pytest.approx(problem["certified_rss"], rel=1e-8, abs=1e-26)
    assert fit.flags == ()


@every_problem
def test_so_does_another_seed(problem):
    fit = nl.fit(*load(problem), seed=1 + len(problem["name"]))
    assert fit.rss == pytest.approx(problem["certified_rss"], rel=1e-8, abs=1e-26)


@every_problem
@pytest.mark.parametrize("start", ["start1", "start2"])
def test_downhill_from_the_given_starts(problem, start):
    fit = nl.fit(*load(problem), start=problem[start], search=False)
    assert fit.params.to_dict() == pytest.approx(problem["certified"], rel=1e-6)
    # Lanczos1's residuals are rounding errors, and so its standard errors are too.
    if problem["name"] != "Lanczos1":
        assert fit.se.to_dict() == pytest.approx(problem["certified_sd"], rel=1e-4)
    assert np.isfinite(fit.se).all()
