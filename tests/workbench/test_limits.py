"""What the verdict offers when a parameter runs into a limit."""

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.workbench.limits import natural_values
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import bench_on, enzyme, fitted, send, settled


def steps_of(bench):
    assert fitted(bench).flags[0].code == "at_bound"
    return {step.label: step.message for step in settled(bench, verdict).steps}


def test_a_mortality_is_fixed_at_0_or_1_and_not_at_its_estimate():
    """With both ends fixed this is R's glm on log dose, whose LD50s are 9.876 and 4.720."""
    bench = bench_on("budworm", "dose", "dead", "log_logistic4", family=nl.Binomial("n"), by="sex")
    steps = steps_of(bench)
    assert list(steps) == ["Fix d at 0", "Fix c at 1"]
    for message in steps.values():
        send(bench, **message)
    found = bench.results.current.fit.params[["e[F]", "e[M]"]].to_numpy()
    assert found == pytest.approx([9.8765, 4.7201], rel=1e-3)


def test_an_impossible_plateau_is_offered_when_it_leaves_the_ld50_unbounded():
    moths = nl.datasets.load("budworm")
    moths.loc[3, "n"] = 21
    bench = bench_on(moths, "dose", "dead", "log_logistic4", family=nl.Binomial("n"), by="sex")
    fitted(bench)
    assert [step.label for step in settled(bench, verdict).steps] == ["Fix d at 0", "Fix c at 1"]


def test_a_bound_is_offered_as_it_was_typed():
    assert steps_of(enzyme(bounds={"vmax": (0, 150)}))["Fix vmax at 150"]["at"] == 150


def test_a_bound_that_another_group_is_far_from_is_not_offered():
    assert list(steps_of(enzyme(by="state", bounds={"vmax": (0, 200)}))) == ["Suggest models"]


def test_a_limit_at_which_there_is_no_curve_is_not_offered():
    x = np.arange(1.0, 11)
    data = {"x": x, "y": 5 + 1 / x + 0.01 * (-1) ** x}
    fit = fitted(bench_on(data, "x", "y", "michaelis_menten"))
    assert fit.solution.at_bound.tolist() == [False, True]
    assert natural_values(fit, ["km"]) == {}
