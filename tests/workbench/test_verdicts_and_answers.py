"""The verdict and its next step, the list of candidates, and the questions of the tabs."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import nlwidgets as nl
from nlwidgets.workbench import answers, exporting
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import (
    bench_on,
    enzyme,
    fitted,
    growth,
    refused,
    send,
    settled,
    soybean,
)


def simulated(model, noise=0.1, **values):
    x = np.linspace(0.2, 10, 60)
    y = nl.models[model](x, **values) + np.random.default_rng(3).normal(0, noise, len(x))
    return pd.DataFrame({"x": x, "y": y})


def take_step(bench, label):
    send(bench, "fit")
    found = settled(bench, verdict)
    assert found.tone == "warning"
    assert "=" not in found.text
    send(bench, **{step.label: step.message for step in found.steps}[label])
    return bench.results.current.fit


def test_a_sound_fit_is_called_good_until_the_settings_change():
    bench = bench_on(simulated("logistic", ymax=10, k=1, tm=5), "x", "y", "logistic")
    assert "press Fit" in verdict(bench).text
    send(bench, "fit")
    send(bench, "move", values={"tm": 3})
    assert settled(bench, verdict).tone == "good"
    send(bench, "fix", name="k", value=True)
    assert verdict(bench).text.startswith("Stale")
    assert bench.results.is_stale


def test_scatter_that_grows_leads_to_a_variance_function():
    assert take_step(soybean(), "Model the variance").spec.variance == nl.Power()


def test_a_curve_of_the_wrong_shape_is_not_blamed_on_the_variance():
    peaks = simulated("gaussian", ymax=5, x0=3, s=0.5)
    peaks["y"] += nl.models["gaussian"](peaks["x"].to_numpy(), ymax=3, x0=7, s=0.6)
    line = bench_on("soybean", "Time", "weight", "linear")
    for bench in bench_on(peaks, "x", "y", "gaussian(x) + c"), line:
        assert "constant_variance" in fitted(bench).diagnostics().failed
        assert [step.label for step in settled(bench, verdict).steps] == ["Suggest models"]


def test_a_fit_that_a_rival_far_outdoes_is_not_called_good():
    bench = bench_on(simulated("logistic", ymax=10, k=1, tm=5), "x", "y", "logistic")
    send(bench, "fit")
    send(bench, "set_model", value="gompertz")
    assert take_step(bench, "Select the rival").name == "logistic"
    assert settled(bench, verdict).tone == "good"


def test_rows_with_no_variance_can_be_excluded_in_one_step():
    data = pd.concat(
        [nl.datasets.load("puromycin"), pd.DataFrame({"conc": [0, 0], "rate": [0, 0]})]
    )
    bench = bench_on(data, "conc", "rate", "michaelis_menten", variance=nl.Power())
    send(bench, "fit")
    (step,) = verdict(bench).steps
    send(bench, **step.message)
    assert (bench.state.excluded, bench.results.current.fit.n) == ((23, 24), 23)


def test_a_limit_of_the_model_leads_to_the_simpler_one():
    data = simulated("gompertz", noise=0.0, ymax=10, k=0.8, tm=3)
    data["y"] += 0.3 * np.tanh((data["x"] - 3) / 4) ** 3 + 0.01 * np.sin(40 * data["x"])
    assert take_step(bench_on(data, "x", "y", "richards"), "Switch to Gompertz").name == "gompertz"


def test_a_redundant_parameter_leads_to_fixing_it():
    bench = bench_on("puromycin", "conc", "rate", "a*b*x/(k + x)")
    assert not take_step(bench, "Fix b").flags


def test_overdispersed_counts_lead_to_quasi_likelihood():
    x = np.repeat(np.arange(1.0, 11), 8)
    counts = np.random.default_rng(0).negative_binomial(8, 8 / (8 + 200 * x / (2 + x)))
    bench = bench_on({"x": x, "y": counts}, "x", "y", "michaelis_menten", family="poisson")
    assert take_step(bench, "Allow for overdispersion").spec.quasi


def test_candidates_are_added_renamed_selected_and_removed():
    bench = growth()
    send(bench, "fit")
    send(bench, "add", value="gompertz")
    send(bench, "rename", name="logistic", value=" first ")
    assert "taken" in refused(bench, "rename", name="gompertz", value="first")
    send(bench, "move", values={"tm": 6})
    send(bench, "fit")
    assert list(bench.results.comparison().index) == ["first", "gompertz"]
    send(bench, "select", name="gompertz")
    assert (bench.state.draft.model, bench.results.is_stale) == ("gompertz", False)
    send(bench, "remove", name="gompertz")
    assert bench.results.current.fit.name == "first"
    send(bench, "remove", name="first")
    assert bench.results.comparison() is bench.results.shown is None


def test_a_candidate_that_loses_too_many_rows_fails_alone():
    bench = growth()
    send(bench, "fit")
    send(bench, "add", value="linear")
    send(bench, "toggle_rows", rows=list(range(17)))
    assert (list(bench.results.fits), list(bench.results.failures)) == (["linear"], ["logistic"])


def ask(bench, question, **desk):
    for field, value in desk.items():
        send(bench, "desk", field=field, value=value)
    return settled(bench, question)


def test_the_questions_of_the_tabs_get_the_fits_own_answers():
    bench = enzyme(by="state")
    fit = fitted(bench)
    new = pd.DataFrame({"conc": [0.1, 2] * 2, "state": np.repeat(["treated", "untreated"], 2)})
    found = ask(bench, answers.y_at_x, at_x="0.1, 2")
    assert list(found["upper"]) == approx(list(fit.predict(new, interval="confidence")["upper"]))
    assert_frame_equal(ask(bench, answers.x_at_y, at_y="100"), fit.inverse([100.0]))
    assert_frame_equal(ask(bench, answers.derived, quantity="vmax/km"), fit.derive("vmax/km"))
    ratios = ask(bench, answers.contrasted, contrast="km", contrast_kind="ratio")
    assert_frame_equal(ratios, fit.contrasts("km", ratio=True))
    limits = ask(bench, answers.bootstrapped, bootstrap=True)[["lower", "upper"]]
    assert limits.to_numpy() == approx(fit.bootstrap(2000, seed=0).conf_int().to_numpy())


def test_contrasts_of_one_factor_within_or_over_the_other():
    bench = soybean(by={"ymax": "Variety*Year"})
    fit = fitted(bench)
    averaged = ask(bench, answers.contrasted, contrast_factor="Variety")
    assert_frame_equal(averaged, fit.contrasts("ymax", "Variety"))
    within = ask(bench, answers.contrasted, contrast_within=True)
    assert_frame_equal(within, fit.contrasts("ymax", "Variety", within="Year"))


@pytest.mark.parametrize("target", ["nlwidgets", "scipy", "r", "widget"])
def test_the_preview_is_the_cell_that_is_exported(target):
    bench = enzyme(exclude=[2])
    send(bench, "fit")
    assert ask(bench, exporting.preview, target=target) == exporting.cell(bench, target)


def test_a_rival_that_cannot_be_compared_is_left_out_of_the_cell_by_name():
    bench = enzyme()
    send(bench, "fit")
    send(bench, "set_errors", field="family", value="poisson", refit=True)
    assert "rivals" not in exporting.cell(bench)
    exporting.delivered(bench, "inserted")
    assert "leaves out `michaelis_menten`" in bench.notice.text


def test_too_long_a_list_of_values_is_refused_and_not_cut_short():
    bench = enzyme()
    send(bench, "fit")
    send(bench, "desk", field="at_x", value="; ".join(map(str, range(21))))
    with pytest.raises(nl.InputError, match="at most 20"):
        answers.y_at_x(bench)
