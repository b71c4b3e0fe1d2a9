"""Several responses in the SciPy cell. Simulated data."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.export.runners import assert_agrees, assert_tidy, notebook, run

_RNG, _T = np.random.default_rng(0), np.tile(np.arange(1.0, 16), 2)
DATA = pd.DataFrame(
    {
        "t": _T,
        "run": np.repeat(["a", "b"], 15),
        "w": _RNG.uniform(0.5, 2, 30),
        "s": _RNG.normal(10 * np.exp(-0.3 * _T), 0.2),
        "p": np.where(_T == 5, np.nan, _RNG.normal(10 * (1 - np.exp(-0.3 * _T)), 0.6)),
    }
)
CURVES = "s ~ S*exp(-k*t); p ~ P*(1 - exp(-k*t))"
RATES = "A' = -k*A; B' = f*k*A; A(0) = A0; B(0) = 0; s ~ A; p ~ B"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (CURVES, {}),
        (CURVES, {"variance": nl.Constant()}),
        (CURVES, {"by": {"k": "run"}, "weights": "w", "exclude": [2]}),
        (CURVES, {"sd": "w", "known_sd": True}),
        ("s ~ S*exp(-k*t); log(p) ~ P + log(1 - exp(-k*t))", {}),
        (RATES, {"x": "t"}),
    ],
)
def test_the_cell_gives_the_same_estimates_and_standard_errors(formula, options, tmp_path):
    with notebook(df=DATA):
        fit = nl.fit(formula, DATA, **options)
        code = fit.to_code(target="scipy")
    assert_agrees(run(code, df=DATA).estimates, fit, in_se=1e-3, se_relative=1e-3)
    assert_tidy([code], tmp_path)
