"""`Fit.solver_path` reads its start as `nl.fit` does."""

import pytest

import nlwidgets as nl


@pytest.fixture(scope="module")
def fit():
    return nl.fit("rate ~ Vm*conc/(K + conc)", nl.datasets.load("puromycin"), by="state")


def test_it_goes_downhill_from_the_start_to_the_estimates(fit):
    path = fit.solver_path(2 * fit.params)
    assert path.iloc[0, :-1].tolist() == pytest.approx((2 * fit.params).tolist())
    assert path["rss"].is_monotonic_decreasing and path["rss"].iloc[-1] == pytest.approx(fit.rss)


def test_a_parameter_starts_every_group(fit):
    first = fit.solver_path({"Vm": 50}).iloc[0]
    assert first["Vm[treated]"] == first["Vm[untreated]"] == 50
    assert first["K[treated]"] == fit.params["K[treated]"]


@pytest.mark.parametrize(
    ("start", "message"),
    [({"vm": 50}, "Did you mean `Vm`"), ({"Vm": "high"}, "finite number"), ([50], "by name")],
)
def test_a_bad_start_is_refused(fit, start, message):
    with pytest.raises(nl.InputError, match=message):
        fit.solver_path(start)
