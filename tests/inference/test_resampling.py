"""The bootstrap and cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.inference.zoo import MM, SOUND, TREES, fit_named, load, many_groups, simulated


@pytest.mark.parametrize("name", SOUND)
def test_the_default_bootstrap_is_near_the_standard_errors(name):
    fit = fit_named(name)
    found = fit.bootstrap(40 if name in ("mixed", "power") else 200)
    assert found.n_failed <= 4 and len(found.params) + found.n_failed == found.n_replicates
    assert (found.se / fit.se).between(0.3, 2).all()
    assert ((found.params.mean() - fit.params).abs() < fit.se).all()


@pytest.mark.parametrize("kind", ["residual", "case", "wild", "parametric"])
def test_each_kind_recovers_a_lines_standard_errors(kind):
    fit = nl.fit("y ~ a + b*x", simulated(lambda x: 1 + x, np.arange(300) / 30, 1))
    assert_allclose(fit.bootstrap(3000, kind).se, fit.se, rtol=0.08)


@pytest.mark.parametrize("name", ["ar1", "symmetry", "mixed", "strata"])
@pytest.mark.parametrize("kind", ["residual", "parametric"])
def test_new_errors_have_the_fits_own_structure(name, kind):
    fit = fit_named(name)
    assert (fit.bootstrap(80, kind).se / fit.se).between(0.6, 1.4).all()


def test_the_wild_bootstrap_gives_the_sandwich_errors():
    data = simulated(lambda x: 0 * x, np.linspace(0, 1, 80), 1).eval("y = x + y*x**3")
    fit, design = nl.fit("y ~ a + b*x", data), np.c_[np.ones(80), data.x]
    rows, solver = fit.augment(), np.linalg.pinv(design)
    expected = np.sqrt(solver**2 @ (rows.residual**2 / (1 - rows.leverage)))
    assert_allclose(fit.bootstrap(5000, "wild").se, expected, rtol=0.04)


def test_units_are_drawn_whole():
    data = load("orange")
    fit = nl.fit("circumference ~ mu", data, correlation=nl.CompoundSymmetry("Tree"))
    found = fit.bootstrap(600)
    assert found.kind == "case" and "by Tree" in repr(found)
    assert_allclose(
        found.se, data.groupby("Tree").circumference.mean().std(ddof=0) / 5**0.5, rtol=0.1
    )


def test_a_seed_repeats_and_limits_are_percentiles():
    fit = fit_named("plain")
    found = fit.bootstrap(300, seed=4)
    assert found.params.equals(fit.bootstrap(300, seed=4).params)
    assert not found.params.equals(fit.bootstrap(300, seed=5).params)
    Vm, K = found.params.Vm, found.params.K
    assert_allclose(found.conf_int(0.9), found.params.quantile([0.05, 0.95]).T)
    for table, values in ((found.derive("Vm/K"), Vm / K), (found.inverse(99), 99 * K / (Vm - 99))):
        assert_allclose(table[["lower", "upper"]].iloc[0], values.quantile([0.025, 0.975]))


def test_failures_are_counted_and_reported(monkeypatch):
    from nlwidgets.inference.resampling import bootstrap as resampling

    def failing(*args, refit=resampling.refit, **options):
        found = refit(*args, **options)
        found.converged[::10] = False
        return found

    monkeypatch.setattr(resampling, "refit", failing)
    with pytest.warns(nl.FitWarning, match="10 of 100"):
        found = fit_named("plain").bootstrap(100)
    assert (found.n_failed, len(found.params)) == (10, 90) and "10 replicates could not" in repr(
        found
    )


@pytest.mark.parametrize("name", ["grouped", "strata", "huber", "gamma"])
def test_a_fold_is_predicted_by_a_fit_without_it(name):
    fit = fit_named(name)
    table = fit.cross_validate(4).table
    out = table.index[table.fold == 2]
    expected = fit.update(exclude=out).predict(load("puromycin").loc[out]).fit
    assert_allclose(table.predicted[out], expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["ar1", "mixed"])
def test_units_are_held_out_whole(name):
    fit, data = fit_named(name), load("orange")
    found, out = fit.cross_validate(), data.index[data.Tree == 3]
    expected = fit.update(exclude=out).predict(data.age[out].to_numpy()).fit
    assert found.n_folds == 5
    assert_allclose(found.table.predicted[out], expected, rtol=2e-3)


def test_rows_that_leave_the_curve_undetermined_are_failures():
    fit = nl.fit("y ~ a + b*x", {"x": [0, 0, 0, 0, 0, 1], "y": [1, 2, 1.5, 1.2, 1.7, 5]})
    assert fit.cross_validate().errors.isna().tolist() == [False] * 5 + [True]
    assert_allclose(fit.bootstrap(3000, "case").n_failed / 3000, (5 / 6) ** 6, atol=0.03)


def test_a_group_of_one_row_cannot_be_predicted():
    fit = nl.fit("y ~ a*exp(-k*x)", many_groups(3)[:25], by={"a": "g"})
    assert fit.cross_validate().n_failed == 1 and "1 row could not" in repr(fit.cross_validate())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_named("plain").bootstrap(10**9), "from 2 to 100,000"),
        (lambda: fit_named("plain").bootstrap(seed=-1), "`seed`"),
        (lambda: fit_named("poisson").bootstrap(kind="residual"), "cannot have"),
        (lambda: fit_named("quasi").bootstrap(kind="parametric"), "no distribution"),
        (
            lambda: nl.fit(TREES, load("orange")[:7], correlation=nl.AR1()).bootstrap(9, "case"),
            "only one",
        ),
        (lambda: fit_named("grouped").cross_validate(by="state"), "too few rows"),
        (lambda: fit_named("ar1").cross_validate(by="age"), "whole units"),
        (lambda: nl.fit(MM, load("puromycin")).cross_validate(99), "from 2 to 23"),
    ],
)
def test_refusals_give_their_reason(call, message):
    with pytest.raises(nl.InputError, match=message):
        call()
