"""Summaries and tables, for every kind of fit."""

import pickle
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from tests.inference.zoo import EVERY, MM, fit_named, load, many_groups

HOSTILE = "<script>alert('$x$')</script>"


def words_of(result):
    """Parsing also shows that the HTML is well formed."""
    root = ElementTree.fromstring(result._repr_html_())
    assert {node.tag for node in root.iter()} <= {
        "div",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "code",
    }
    return " ".join(root.itertext())


@pytest.mark.parametrize("name", EVERY)
def test_every_fit_prints_and_tabulates(name):
    fit = fit_named(name)
    for result in (fit, fit.summary()):
        for text in (str(result), words_of(result)):
            assert all(parameter in text for parameter in fit.params.index)
            assert "nan" not in text.split()
    assert fit.diagnostics().verdict[:20] in words_of(fit.diagnostics())
    assert max(map(len, str(fit.diagnostics()).splitlines())) <= 120
    assert (len(fit.tidy()), len(fit.glance()), len(fit.augment())) == (len(fit.params), 1, fit.n)
    assert fit.anova().df["Residual"] == fit.df_resid and len(nl.compare(fit)) == 1
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_flags_come_before_the_estimates():
    fit = fit_named("unbounded")
    for text in (str(fit), str(fit.summary()), words_of(fit.summary())):
        assert text.index("no upper limit") < text.index("estimate")
    assert "inf" in str(fit.summary()).split()


def test_the_summary_says_what_each_name_is():
    summary = fit_named("grouped").summary()
    for line in (
        "Columns `rate` and `conc`",
        "`Vm` (linear); `K` (nonlinear)",
        "Vm by state",
        "profile",
    ):
        assert line in summary
    assert "Wald limits, as there is no exact likelihood" in fit_named("huber").summary()
    assert "not a share of variance" in summary
    assert "multiple R" in fit_named("multiple").summary()


def test_places_are_shown_as_dates():
    fit = fit_named("dated")
    day = pd.Timestamp("2024-04-01") + pd.Timedelta(days=round(fit.params["tm"]))
    assert "days since 2024-04-01" in fit.summary() and f"{day:%Y-%m-%d} (" in fit.summary()


def test_what_reading_changed_is_told():
    data = load("puromycin").astype({"state": object})
    data.loc[0, "state"] = "Treated "
    assert "were taken as one group" in nl.fit(MM, data, by="state").summary()


def test_a_sharp_estimate_keeps_its_digits():
    data = many_groups(1).eval("y = y + 2000")
    fit = nl.fit("y ~ c + a*exp(-k*x)", data)
    assert f"{fit.params['c']:.1f}"[:5] in str(fit) and "2000 " not in str(fit)


def test_users_text_stays_text():
    data = load("puromycin").rename(columns={"conc": HOSTILE})
    data.loc[3, "rate"] = 400
    data["state"] = data.state.astype(str).replace("treated", HOSTILE)
    fit = nl.fit(
        f"rate ~ michaelis_menten(`{HOSTILE}`)", data.set_index(data.state + "<b>"), by="state"
    )
    for result in (fit, fit.summary(), fit.diagnostics(), fit.bootstrap(20)):
        assert "<script" not in result._repr_html_()
        assert "<script>" in words_of(result)


def test_a_long_table_is_cut_short():
    summary = nl.fit("y ~ a*exp(-k*x)", many_groups(150, 6), by="g").summary()
    assert "And 240 more: see `fit.tidy()`" in summary


def test_augment_keeps_the_users_columns_order_and_index():
    data = load("puromycin").assign(fitted="mine").sample(frac=1, random_state=0)
    data.index = pd.Index(list("abc") * 7 + ["d", "e"], name="tube")
    rows = nl.fit(MM, data, exclude=["d"]).augment()
    pd.testing.assert_frame_equal(rows[data.columns], data.drop(index="d"))
    pd.testing.assert_series_equal(
        rows[".fitted"] + rows.residual, rows.rate, check_names=False, check_dtype=False
    )


def test_a_summary_loads_nothing_heavy():
    code = (
        "import sys, nlwidgets as nl\n"
        f"str(nl.fit({MM!r}, nl.datasets.load('puromycin')).summary())\n"
        "assert not {'matplotlib', 'scipy.stats', 'ipywidgets'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_summary_lists_every_row_when_asked():
    group, day = np.divmod(np.arange(70 * 15), 15)
    y = 10 / (1 + np.exp(4 + group / 10 - day)) + np.random.default_rng(0).normal(0, 0.01, day.size)
    dates = np.datetime64("2024-03-01") + day.astype("timedelta64[D]")
    fit = nl.fit("y ~ logistic(date)", {"date": dates, "y": y, "g": group}, by={"tm": "g"})
    short, whole = fit.summary(method="wald"), fit.summary(method="wald", every_row=True)
    assert "And 12 more" in short and "tm[69]" not in short
    assert "more: see" not in whole
    (last,) = (line for line in str(whole).splitlines() if line.startswith("tm[69]"))
    assert "2024-03-12 (2024-03-12 to 2024-03-12)" in last
    html = whole._repr_html_()
    assert html.count("<tr") == 1 + 72 and html.count("(2024-03-") == 70


def test_weights_from_the_observed_response_are_said_to_bias_the_curve():
    """Simulated, with a CV of 15%."""
    x = np.linspace(0, 8, 2_000)
    y = 10 * np.exp(-0.6 * x) * np.random.default_rng(0).lognormal(-(0.15**2) / 2, 0.15, len(x))
    observed = nl.fit("y ~ a*exp(-k*x)", {"x": x, "y": y}, weights="1/y^2")
    assert observed.params["a"] == pytest.approx(10 * (1 - 2 * 0.15**2), rel=0.015)
    assert "observed response" in words_of(observed.summary())
    assert "observed response" not in words_of(observed.update(weights="exp(1.2*x)").summary())
