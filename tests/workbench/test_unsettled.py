"""A search that is not sure says so, and can be made to go on. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.workbench import exporting
from nlwidgets.workbench.verdict import verdict
from tests.export.runners import run_fits
from tests.inference.test_rival_optima import WAVE, grouped, two_bursts
from tests.workbench.benches import bench_on, fitted

CHIRP = "a*sin(w*x + c*x**2 + d*x**3 + p)"


@pytest.fixture(scope="module")
def hopeless():
    """Noise, smoothed. Countless chirps each match a little of it."""
    y = np.convolve(np.random.default_rng(0).normal(size=302), np.ones(3), "valid")
    return pd.DataFrame({"x": np.arange(300.0), "y": y})


def codes(fit):
    return [flag.code for flag in fit.flags]


def test_the_flag_is_raised_alone_and_in_groups(hopeless):
    fit = nl.fit(f"y ~ {CHIRP}", hopeless)
    assert codes(fit)[0] == "search_unsettled"
    assert "`effort=4`" in fit.flags[0].message
    twice = pd.concat([hopeless.assign(g="a"), hopeless.assign(g="b", y=-hopeless.y)])
    assert "search_unsettled" in codes(nl.fit(f"y ~ {CHIRP}", twice, by="g"))
    assert nl.fit_each(f"y ~ {CHIRP}", twice, "g").status.str.contains("search_unsettled").all()


@pytest.mark.parametrize("model", ["gaussian", "logistic", "sinusoid", "two_gaussians", "ramp"])
def test_a_plain_misfit_is_not_blamed_on_the_search(model):
    x = np.linspace(0, 30, 150)
    y = 8 / (1 + (x - 8) ** 2) + 5 / (1 + (x - 19) ** 2 / 4) + x / 10
    y += np.random.default_rng(0).normal(0, 0.05, 150)
    assert "search_unsettled" not in codes(nl.fit(f"y ~ {model}(x)", {"x": x, "y": y}))


def test_searching_harder_is_offered_saved_and_exported(hopeless):
    bench = bench_on(hopeless, "x", "y", CHIRP)
    first, said = fitted(bench), verdict(bench)
    assert "Search harder, or drag the curve" in said.text
    assert said.steps[0].label == "Search harder"
    bench.receive(said.steps[0].message)
    harder = fitted(bench)
    assert (harder.spec.effort, len(bench.state.candidates)) == (4, 1)
    assert harder.rss <= first.rss
    assert "effort=4" in (code := exporting.cell(bench, embed_data=True))
    assert run_fits(code).fit.rss == pytest.approx(harder.rss)


def test_the_effort_is_kept_in_a_saved_state(hopeless):
    state = nl.CurveFitter(hopeless, "x", "y", "linear", effort=16).state
    assert nl.CurveFitter(hopeless, state=state).state["settings"]["draft"]["effort"] == 16


@pytest.mark.parametrize("effort", [0, 65, 1.5, True, "4"])
def test_an_effort_is_a_whole_number_in_its_range(hopeless, effort):
    with pytest.raises(nl.InputError, match="`effort` must be a whole number from 1 to 64"):
        nl.fit("y ~ linear(x)", hopeless, effort=effort)


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"variance": nl.Exponential("x")}], ids=str)
def test_the_other_curve_of_a_rival_optimum_can_be_shown(options):
    data = grouped(two_bursts(0), two_bursts(50)) if "by" in options else two_bursts(0)
    bench = bench_on(data, "x", "y", WAVE, **options)
    first, step = fitted(bench), verdict(bench).steps[0]
    assert step.label == "Show the other curve"
    bench.receive(step.message)
    other = fitted(bench)
    assert (other.params - first.params).filter(like="w").abs().max() > 0.1
    assert 0 < first.loglik - other.loglik < 3
