"""`nl.fit_each` equals a loop of `nl.fit`. The plots are simulated."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.api import each_groups

FORMULA = "y ~ logistic(x)"


@pytest.fixture
def screen(plots, rng):
    """With a group of each kind that goes wrong."""
    plots = plots[plots["plot"] < 12].copy()
    group = plots["plot"]
    plots.loc[group == 1, "y"] = rng.normal(size=(group == 1).sum())
    plots.loc[group == 2, "y"] = 4.0
    plots.loc[plots.index[group == 3][0], "y"] = np.inf
    plots.loc[plots.index[group == 4][0], "y"] = np.nan
    return plots[~((group == 5) & (plots.x > 15)) & ~((group == 6) & (plots.x > 48))]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": {"ymax": 20, "k": 0.1, "tm": 50}, "search": False},
        {"weights": "1/(1 + x)", "bounds": {"k": (0, 0.1)}},
        {"loss": "huber"},
    ],
)
def test_each_group_is_as_if_fitted_alone(screen, options):
    fits = nl.fit_each(FORMULA, screen, each="plot", **options)
    table = fits.glance()
    assert list(table.index[table.status == "failed"]) == [2, 3, 5]
    assert "infinite" in table.message[3]
    for group, rows in screen.groupby("plot"):
        if group in fits:
            alone = nl.fit(FORMULA, rows, **options)
            assert table.status[group] == (
                ", ".join(dict.fromkeys(f.code for f in alone.flags)) or "ok"
            )
            if table.status[group] in ("ok", "rows_dropped"):
                assert fits.params.loc[group].to_dict() == pytest.approx(
                    alone.params.to_dict(), rel=1e-6
                )
                assert fits.se.loc[group].to_dict() == pytest.approx(alone.se.to_dict(), rel=1e-4)
                assert fits[group].rss == pytest.approx(alone.rss, rel=1e-9)
                for name in ("n", "sigma", "aicc", "bic", "pseudo_r2"):
                    assert table[name][group] == pytest.approx(getattr(alone, name), nan_ok=True)


def test_a_failed_group_has_a_row_and_a_reason_but_no_fit(screen):
    with pytest.warns(nl.FitWarning, match="of 12 groups failed or carry a flag"):
        fits = nl.fit_each(FORMULA, screen, each="plot")
    assert (len(fits), len(fits.params)) == (9, 12)
    assert fits.params.loc[5].isna().all()
    with pytest.raises(KeyError, match="Too few rows"):
        fits[5]


def test_rows_are_excluded_by_the_whole_tables_labels(plots):
    label = plots.index[plots["plot"] == 9][0]
    fits = nl.fit_each(FORMULA, plots, each=["plot"], exclude=[label])
    assert fits[9].n == fits.glance().n[9] == (plots["plot"] == 9).sum() - 1
    assert set(fits.status) == {"ok"}


def test_a_fault_of_the_call_is_raised_and_not_blamed_on_the_groups(plots):
    with pytest.raises(nl.InputError, match="Did you mean `plot`"):
        nl.fit_each(FORMULA, plots, each="plots")
    with pytest.raises(nl.InputError, match="no parameter `top`"):
        nl.fit_each(FORMULA, plots, each="plot", start={"top": 1})


def process_pool():
    return ProcessPoolExecutor(2, mp_context=get_context("spawn"))


def dask_cluster():
    distributed = pytest.importorskip("distributed")
    return distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None)


@pytest.mark.parametrize("start", [process_pool, dask_cluster])
def test_the_results_do_not_depend_on_the_executor(screen, monkeypatch, start):
    monkeypatch.setattr(each_groups, "_ROWS_PER_BATCH", 40)
    here = nl.fit_each(FORMULA, screen, each="plot")
    with start() as pool:
        executor = pool.get_executor() if start is dask_cluster else pool
        there = nl.fit_each(FORMULA, screen, each="plot", executor=executor)
    pd.testing.assert_frame_equal(here.params, there.params, check_exact=True)
    pd.testing.assert_frame_equal(here.glance(), there.glance(), check_exact=True)
