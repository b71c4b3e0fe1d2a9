from threading import Event

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.progress import Cancelled, watched
from tests.library.scenes import grid


def simulated(name, x=None, noise=0.02):
    model = nl.models[name]
    x = grid(model.x_range, model.x_scale, 30) if x is None else x
    y = model(x, **model.example)
    scatter = np.random.default_rng(1).normal(0, noise * np.ptp(y), len(x))
    return pd.DataFrame({"x": x, "y": y + scatter})


@pytest.fixture(scope="module")
def growth():
    return simulated("gompertz")


@pytest.fixture(scope="module")
def whole(growth):
    return nl.suggest(growth, x="x", y="y")


def test_the_true_model_is_tied_for_best_in_the_whole_library(growth, whole):
    row = whole.set_index("model").loc["gompertz"]
    assert row.tied
    assert row.variants == "gompertz_lag"
    assert row.aicc == pytest.approx(nl.fit("y ~ gompertz(x)", growth).aicc)


def test_sound_fits_come_first_and_ties_are_within_two(whole):
    flagged = whole["flags"] != ""
    assert flagged.is_monotonic_increasing and 0 < flagged.sum() < len(whole)
    assert whole.aicc[~flagged].is_monotonic_increasing
    assert whole.aicc[flagged].is_monotonic_increasing
    assert (whole.tied == (~flagged & (whole.aicc <= whole.aicc[0] + 2))).all()


def test_every_model_is_ranked_once_or_named_as_a_variant_or_left_out(whole):
    listed = [*whole.model, *filter(None, ", ".join(whole.variants).split(", "))]
    assert len(listed) == len(set(listed))
    assert set(nl.models) - set(listed) <= {*whole.attrs["left_out"], "kosugi"}
    assert not any(nl.models[name].variant_of in set(whole.model) for name in whole.model)


def test_models_that_do_not_apply_are_left_out_with_a_reason(whole):
    reasons = whole.attrs["left_out"]
    assert "x > 0" in reasons["logarithmic"]
    assert "`tb`" in reasons["beta_growth_offset"]
    assert set(reasons).isdisjoint(whole.model)


def test_the_advice_is_shown_with_the_table(whole):
    assert "meaning matters more than its rank" in repr(whole.head())
    assert "meaning matters more than its rank" in whole._repr_html_()


def test_a_variant_stands_in_where_its_parent_cannot_draw_the_curve():
    ranked = nl.suggest(simulated("hill"), "x", "y", models=["log_logistic3", "hill"])
    assert (ranked.model.tolist(), ranked.variants[0]) == (["hill"], "log_logistic3")


def test_a_given_constant_lets_its_model_in():
    data = simulated("beta_growth_offset")
    names = ["logistic", "beta_growth_offset"]
    assert nl.suggest(data, "x", "y", models=names, fixed={"tb": 141}).model[0] == names[1]


def test_one_family_own_models_and_fit_options(growth):
    data = growth.rename(columns={"x": "s", "y": "dry mass"}).assign(w=np.linspace(1, 2, 30))
    data.loc[3, "dry mass"] = np.nan
    mine = nl.Model("mine", "a*tanh(b*x)")
    ranked = nl.suggest(data, "s", "dry mass", family="bell", models=[mine], weights="w")
    assert set(ranked.model) == {"mine", *nl.models.family("bell")}
    row = ranked.set_index("model").loc["gaussian"]
    assert row.aicc == pytest.approx(nl.fit("`dry mass` ~ gaussian(s)", data, weights="w").aicc)
    assert row["flags"] == ""


def test_a_family_of_errors_reaches_the_fits(growth):
    counts = growth.assign(y=growth.y.round().clip(0))
    ranked = nl.suggest(counts, "x", "y", family="poisson", models="logistic")
    assert ranked.aicc[0] == pytest.approx(nl.fit("y ~ logistic(x)", counts, family="poisson").aicc)


def test_few_rows_leave_only_small_models(growth):
    assert nl.suggest(growth[::6], "x", "y", family="polynomial").model.tolist() == ["linear"]
    with pytest.raises(nl.InputError, match="No model applies to these 4 rows"):
        nl.suggest(growth[::8], "x", "y", family="polynomial")


def test_among_exact_fits_the_simplest_wins():
    x = np.linspace(0, 10, 25)
    ranked = nl.suggest({"x": x, "y": 1 + 2 * x}, "x", "y", family="polynomial")
    assert ranked.parameters.tolist() == [2, 3, 3, 4]
    assert ranked.tied.tolist() == [True, False, False, False]


def test_a_long_table_is_screened_on_a_sample_and_ranked_on_all_its_rows():
    data = simulated("logistic", np.linspace(0, 120, 10_500))
    ranked = nl.suggest(data, "x", "y", family="sigmoid", exclude=[7])
    fit = nl.fit("y ~ logistic(x)", data, exclude=[7])
    assert ranked.set_index("model").loc["logistic"].aicc == pytest.approx(fit.aicc)
    assert "On a sample" in ranked.attrs["left_out"]["von_bertalanffy_mass"]


def test_progress_is_reported_and_can_be_cancelled(growth):
    seen, cancel = [], Event()

    def report(label, fraction):
        seen.append(fraction)
        if len(seen) == 2:
            cancel.set()

    with watched(report, cancel), pytest.raises(Cancelled):
        nl.suggest(growth, "x", "y", family="polynomial")
    assert seen == [0, 0.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "xx"}, "no column `xx`"),
        ({"family": "sigmod"}, "Did you mean `sigmoid`"),
        ({"loss": "huber"}, "no AICc"),
        ({"start": {"k": 1}}, "do not apply"),
        ({"fixed": {"periods": 12}}, "Did you mean `period`"),
    ],
)
def test_bad_input_names_its_cause(growth, options, message):
    with pytest.raises(nl.InputError, match=message):
        nl.suggest(growth, **{"x": "x", "y": "y"} | options)
