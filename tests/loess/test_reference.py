"""Agreement with R's loess(surface = "direct")."""

import shutil
import subprocess
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.reference import all_cases, case_named, data_of

DIRECT = [
    name
    for name, case in all_cases("smoothers_linear").items()
    if case["kind"] == "loess" and case["model"]["surface"] == "direct"
]


@pytest.mark.parametrize("name", DIRECT)
def test_reference_case(name):
    case = case_named("smoothers_linear", name)
    model, expected = case["model"], case["results"]
    smooth = nl.loess(
        f"{model['response']} ~ {' + '.join(model['predictors'])}",
        data_of(case),
        span=model["span"],
        degree=model["degree"],
        robust=model["family"] == "symmetric",
        normalize=model["normalize"],
    )
    new = smooth.predict(expected["new"]["at"])
    assert_allclose(smooth.fitted, expected["fitted"], 1e-9)
    assert_allclose(new.fit, expected["new"]["fit"], 1e-9)
    assert_allclose(smooth.trace_hat, expected["trace_hat"], 1e-9)
    if smooth.robust:
        # R divides by an approximation of the tr(R) that is exact here.
        delta1 = smooth.n - 2 * smooth.trace_hat + smooth.enp
        scale = np.sqrt(delta1 / expected["delta1"])
        assert_allclose(smooth.robustness_weights, expected["robustness_weights"], 1e-8)
    else:
        scale = 1
        assert_allclose([smooth.df_resid, smooth.enp], [expected["df"], expected["enp"]], 1e-9)
    assert_allclose(smooth.sigma * scale, expected["residual_scale"], 1e-9)
    assert_allclose(smooth.predict().se * scale, expected["se_fit"], 1e-9)
    assert_allclose(new.se * scale, expected["new"]["se_fit"], 1e-9)


def test_span_criteria():
    case = case_named("smoothers_linear", "gese_span_choice")
    expected = pd.DataFrame(case["results"]["table"]).rename(columns={"loo_from_hat": "cv"})
    found = nl.loess("SE ~ GE", data_of(case)).span_criteria(expected.span)
    assert_allclose(found[expected.columns], expected, 1e-9)


OTHERS = [
    ("y ~ a", 0.3, 2, False),
    ("y ~ a", 0.06, 1, True),
    ("y ~ skewed", 0.2, 2, True),
    ("y ~ dose", 0.6, 2, False),
    ("y ~ dose", 0.3, 2, False),
    ("y ~ year", 0.5, 2, False),
    ("y ~ a + b", 0.3, 2, True),
    ("y ~ a + year", 1.7, 1, False),
    ("y ~ a + b + skewed", 0.5, 2, False),
    ("y ~ a + b + dose + year", 2.0, 2, False),
]
R_SCRIPT = """
d <- read.csv(file("stdin"))
run <- function(case, formula, span, degree, robust) {
  m <- suppressWarnings(loess(formula, d, span = span, degree = degree, surface = "direct",
    statistics = "exact", family = if (robust) "symmetric" else "gaussian"))
  p <- suppressWarnings(predict(m, d, se = TRUE))
  cat(sprintf("%d,%.17g,%.17g,%.17g\\n", case, p$fit, p$se.fit, p$df), sep = "")
}
"""


@pytest.fixture(scope="module")
def simulated():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"a": rng.uniform(0, 6, 150), "b": rng.normal(0, 40, 150)})
    frame["skewed"], frame["year"] = rng.lognormal(0, 2, 150), rng.uniform(1990, 2020, 150)
    frame["dose"] = np.tile([0, 1, 2, 4, 8, 16], 25)
    return frame.assign(y=10 + np.sin(frame.a) + frame.b / 80 + rng.standard_t(3, 150) / 5)


@pytest.fixture(scope="module")
def answers_from_r(simulated, tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("needs Rscript")
    calls = [f"run({at}L, {f}, {s}, {d}, {int(r)})" for at, (f, s, d, r) in enumerate(OTHERS)]
    script = tmp_path_factory.mktemp("r") / "loess.R"
    script.write_text(R_SCRIPT + "\n".join(calls))
    data = simulated.to_csv(index=False)
    output = subprocess.check_output(["Rscript", script], input=data, text=True)
    return pd.read_csv(StringIO(output), names=["case", "fit", "se", "df"], index_col="case")


@pytest.mark.parametrize("at", range(len(OTHERS)), ids=[str(case) for case in OTHERS])
def test_other_data_against_r(at, simulated, answers_from_r):
    formula, span, degree, robust = OTHERS[at]
    smooth, expected = nl.loess(formula, simulated, span, degree, robust), answers_from_r.loc[at]
    assert_allclose(smooth.fitted, expected.fit, 1e-8)
    if not robust:
        assert_allclose(smooth.predict().se, expected.se, 1e-7)
        assert_allclose(smooth.df_resid, expected.df.iloc[0], 1e-8)
