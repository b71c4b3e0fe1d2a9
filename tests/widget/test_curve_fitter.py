"""`nl.CurveFitter` from Python."""

import gc
import json
import re
import subprocess
import sys
import threading
import warnings
import weakref
from base64 import b64decode
from pathlib import Path

import ipywidgets
import nbformat
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import nlwidgets as nl
from nlwidgets.widget.markup import tag
from nlwidgets.widget.panels.tabs import TABS
from tests.library.scenes import CURVES
from tests.widget.pages import RATES as DATA
from tests.widget.pages import ask, fitter, page_of, send, text_of


def test_traits_follow_the_state_and_tell_their_observers():
    w, changed = fitter(), []
    w.observe(lambda change: changed.append(change.name), ["start", "result", "model"])
    assert w.result is w.comparison is None
    w.start = {"km": 0.3}
    assert w.start["km"] == 0.3
    assert w.fit() is w.result
    w.model = "power"
    w.fit()
    assert changed == ["start", "result", "model", "start", "result"]
    assert list(w.comparison.index) == ["michaelis_menten", "power"]
    w.undo()
    assert w.result.name == "michaelis_menten"
    w.redo()
    assert w.result.name == "power"
    with pytest.raises(Exception, match="read-only"):
        w.result = None


def test_a_widget_that_nobody_has_opened_starts_no_thread(monkeypatch):
    started = []
    monkeypatch.setattr(
        threading.Thread, "start", lambda thread: started.append(thread) or thread.run()
    )
    w = fitter()
    w.fit()
    assert not started
    send(w, "appear")
    assert started
    assert " to " in page_of(w).side


def saturating(x, top, half):
    return top * x / (half + x)


@pytest.mark.parametrize(
    "model", ["top*x/(half + x)", saturating, nl.Model("mine", "top*x/(half + x)")]
)
def test_any_kind_of_model_fits_and_survives_the_state(model):
    assigned = fitter()
    assigned.model = model
    expected = nl.fit("rate ~ top*conc/(half + conc)", DATA).params.to_dict()
    for w in (fitter(model=model), assigned):
        w.fit()
        again = nl.CurveFitter(DATA, state=json.loads(json.dumps(w.state)))
        assert again.result.params.to_dict() == approx(expected)
        assert again.state == w.state


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("model", "a*exp(-k*x", "character 11"),
        ("model", "michaelis_mentn", "Did you mean"),
        ("model", 3, "not int"),
        ("start", {"kn": 1}, "no free parameter"),
        ("start", {"km": np.nan}, "finite"),
        ("state", {"version": 1}, "not a state"),
        ("data", pd.DataFrame({"a": ["u", "v"]}), "two columns"),
    ],
)
def test_a_bad_assignment_is_raised_and_shown_and_the_work_stays(trait, value, message):
    w = fitter(start={"km": 0.1})
    fit, state = w.fit(), w.state
    with pytest.raises(nl.InputError, match=f"(?i){message}") as raised:
        setattr(w, trait, value)
    assert (w.result, w.state) == (fit, state)
    assert w.bench.notice.text == str(raised.value)
    assert 'role="alert"' in page_of(w).verdict


def test_new_data_are_refitted_at_once_and_later_changes_to_a_frame_do_not_reach_it():
    data = DATA.copy()
    w = fitter(data)
    data["rate"] = 0
    read = w.data
    read["conc"] = 0
    assert_frame_equal(w.data, DATA)
    assert w.fit().params["vmax"] > 100
    w.data = DATA.head(12)
    assert w.result.params["vmax"] == approx(212.68, rel=1e-4)


def test_saving_and_reopening(tmp_path):
    w = fitter(by="state", exclude=[1])
    w.fit()
    w.save(tmp_path / "fit.json")
    assert_frame_equal(nl.CurveFitter(DATA, state=tmp_path / "fit.json").comparison, w.comparison)
    with pytest.warns(nl.FitWarning, match="data have changed"):
        assert nl.CurveFitter(DATA.iloc[1:], state=tmp_path / "fit.json").result.n == 22
    with pytest.raises(nl.InputError, match="alone"):
        nl.CurveFitter(DATA, x="conc", state=w.state)


@pytest.mark.filterwarnings("error::nlwidgets.errors.FitWarning")
def test_the_cell_that_reopens_the_widget(tmp_path):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(100 * DATA["conc"], unit="D")
    kinds = pd.Categorical(DATA["state"], ["untreated", "treated"])
    w = fitter(DATA.assign(conc=dates, state=kinds), saturating, by="state", exclude=[4])
    w.start = {"half": 3}
    w.fit()
    (tmp_path / "cell.py").write_text(code := w.to_code("widget"))
    exec(code, namespace := {})
    assert namespace["fitter"].start == w.start
    assert_frame_equal(namespace["fitter"].result.tidy(), w.result.tidy())
    formatted = [sys.executable, "-m", "ruff", "format", "--isolated", "--check", tmp_path]
    assert subprocess.run(formatted, capture_output=True).returncode == 0


def test_nothing_is_exported_before_a_fit():
    with pytest.raises(nl.InputError, match="Press Fit"):
        fitter().to_code()


SOY = nl.datasets.load("soybean")
DATED = SOY.assign(Time=pd.Timestamp("2020-05-01", tz="UTC") + pd.to_timedelta(SOY["Time"], "D"))
CASES = {
    "dates": (DATED, "Time", "weight", "logistic", {"by": "Variety + Year"}),
    "gls": (
        SOY,
        "Time",
        "weight",
        "logistic",
        {"variance": nl.Power(), "correlation": nl.AR1("Plot")},
    ),
    "mixed": ("orange", "age", "circumference", "logistic", {"random": nl.Random("ymax", "Tree")}),
    "binomial": (
        "budworm",
        "dose",
        "dead",
        "1/(1 + (e/x)**b)",
        {"family": nl.Binomial("n"), "by": "sex"},
    ),
    "robust": ("puromycin", "conc", "rate", "michaelis_menten", {"loss": "absolute"}),
    "weights": ("puromycin", "conc", "rate", "michaelis_menten", {"weights": "1/conc"}),
    "predictors": ("trees", "Girth", "Volume", "a*x**b*`Height`**c", {}),
    "redundant": ("onofri_mm", "X", "Y", "a*b*x", {}),
    "means": ("puromycin", "conc", "rate", "mu", {"by": "state"}),
    "noise": ({"x": range(9), "y": [2, 3, 1] * 3}, "x", "y", "logistic", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_tab_draws_before_and_after_a_fit(case):
    data, x, y, model, keywords = CASES[case]
    w = nl.CurveFitter(
        nl.datasets.load(data) if isinstance(data, str) else data, x, y, model, **keywords
    )
    for field, value in {"at_x": "1", "at_y": "1"}.items():
        send(w, "desk", field=field, value=value)
    for step in ("dismiss", "fit"):
        send(w, step)
        for tab in TABS:
            send(w, "desk", field="tab", value=tab)
            page = page_of(w)
            assert "went wrong" not in page.toolbar + page.side + page.verdict + page.tabs
            assert json.dumps([page.scene, page.rows], allow_nan=False)
    assert w.result is not None


@pytest.mark.parametrize("rows", [[], [np.nan] * 4, [1.0], [1e300, -1e300, 1e300, 0, 5]])
def test_data_that_cannot_be_fitted_still_open(rows):
    w = nl.CurveFitter(pd.DataFrame({"x": np.arange(len(rows)), "y": np.array(rows)}), "x", "y")
    for tab in TABS:
        send(w, "desk", field="tab", value=tab)
        assert "went wrong" not in page_of(w).side + page_of(w).verdict + page_of(w).tabs


def test_every_library_model_can_be_chosen():
    w = fitter()
    for name in (name for name, model in CURVES.items() if model.names):
        w.model = name
        assert w.bench.notice is None, (name, w.bench.notice)
        assert "went wrong" not in page_of(w).side + page_of(w).verdict


def test_panels_can_be_added_and_controls_hidden_and_a_fault_shows_in_place():
    w = fitter()
    w.panels["banner"] = lambda bench: tag("p", f"Fit <{bench.state.y}>")
    w.panels["side"] = lambda bench: 1 / 0
    w.bench.hidden = frozenset({"guess", "export", *TABS})
    w.bench.refresh()
    page = page_of(w)
    assert (page.banner, page.tabs) == ("<p>Fit &lt;rate&gt;</p>", "")
    assert "Guess" not in page.toolbar
    assert "ZeroDivisionError" in page.side


def test_a_fault_in_an_observer_is_shown_in_the_page():
    w = fitter()
    w.observe(lambda _: 1 / 0, "result")
    send(w, "fit")
    assert "ZeroDivisionError" in page_of(w).verdict
    assert w.result.converged


def test_close_frees_every_widget_and_the_data():
    from ipywidgets.widgets.widget import _instances

    before = set(_instances)
    w = fitter(DATA.copy(), by="state", exclude=[1])
    w.fit()
    for tab in TABS:
        send(w, "desk", field="tab", value=tab)
    assert sum(isinstance(one, ipywidgets.Widget) for one in _instances.values()) > len(before) + 20
    source = weakref.ref(w.bench.source)
    w.close()
    assert set(_instances) <= before
    del w
    gc.collect()
    assert source() is None


def test_the_quickstart_runs_and_its_html_export_shows_the_fit(tmp_path):
    from nbclient import NotebookClient
    from nbconvert import HTMLExporter

    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "quickstart.ipynb", 4)
    notebook.cells += [
        nbformat.v4.new_code_cell("print(w._repr_mimebundle_()['image/png'], end='')"),
        nbformat.v4.new_code_cell("w.export()"),
    ]
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    picture = notebook.cells[-2].outputs[0].text
    assert b64decode(picture).startswith(b"\x89PNG")
    assert (
        f'src="data:image/png;base64,{picture}"' in HTMLExporter().from_notebook_node(notebook)[0]
    )


def dated(**keywords):
    data = nl.datasets.load("xia_logistic")
    data["Time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(10 * data["Time"] - 5, unit="D")
    data = data.assign(feed=["+N", "-N"] * 10, half=[*"aabb"] * 5)
    return nl.CurveFitter(data, "Time", "N", "logistic", **keywords)


def test_the_predict_tab_gives_dates_as_dates_and_says_where_days_count_from():
    w = dated()
    day = pd.Timestamp("2024-03-01") + pd.Timedelta(days=round(w.fit().params["tm"]))
    for field, value in {"tab": "predict", "bootstrap": True, "at_y": "5e4; 1e9"}.items():
        send(w, "desk", field=field, value=value)
    assert f"<b>{day:%Y-%m-%d}</b>" in page_of(w).tabs
    assert "days since 2024-03-01" in page_of(w).tabs
    assert "not found to reach" in page_of(w).tabs


def test_dates_under_a_residual_figure_are_thinned_to_fit():
    days = pd.Timestamp("2023-10-20") + pd.to_timedelta(130 * DATA["conc"], unit="D")
    w = fitter(DATA.assign(conc=days), "linear")
    w.fit()
    send(w, "desk", field="tab", value="residuals")
    labels = w.children[-1].children[1].axes[0].tick_labels
    assert list(labels.values()) == ["Nov 2023", "Feb 2024"]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_fixed_date_stays_that_date_when_new_data_begin_on_another_day(zone):
    data = nl.datasets.load("xia_logistic")
    data["Time"] = pd.date_range("2024-04-01", periods=len(data), tz=zone)
    w = nl.CurveFitter(data, "Time", "N", "logistic", fixed={"tm": "2024-04-15"})
    w.fit()
    w.data = data[5:]
    assert 'value="2024-04-15"' in page_of(w).side
    expected = nl.fit("N ~ logistic(Time)", data[5:], fixed={"tm": "2024-04-15"})
    assert w.result.rss == approx(expected.rss)


def test_a_quantity_on_an_axis_of_dates_is_a_date_or_has_its_unit():
    (w := dated()).fit()
    send(w, "add", value="gompertz")
    assert re.search(r"logistic 2024-0\d-\d\d [\d.]+ days", ask(w, rival_quantity="tm"))
    assert "days since 2024-03-01" in ask(w, rival_quantity="2*tm")
    assert re.search(r"2024-0\d-\d\d [\d.]+ days", ask(w, tab="predict", at_y="5e4"))


@pytest.mark.parametrize(
    ("by", "pattern"),
    [("feed", r"\+N 2024-.* -N 2024-"), ("feed + half", r"base 2024-.* \+half=b -?\d\.")],
)
def test_a_place_is_a_date_unless_it_is_an_offset_whatever_its_group_is_called(by, pattern):
    (w := dated(by={"tm": by})).fit()
    assert re.search(pattern, text_of(page_of(w).side))


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda data: data.assign(rate=data["rate"] / 60, conc=1000 * data["conc"]), [2, 17]),
        (lambda data: data.assign(rate=np.log(data["rate"])), [2, 17]),
        (lambda data: data.astype({"rate": "Float64"}).assign(note="x"), [2, 17]),
        (lambda data: data[::-1].reset_index(drop=True), [5, 20]),
        (lambda data: data.assign(rate=data["rate"].mask(data.index == 2, 100)), [17]),
        (lambda data: data.assign(rate=data["rate"] + data.index**2 + 0.5), []),
        (lambda data: data.rename(columns={"rate": "speed"}), []),
    ],
)
def test_new_data_keep_the_excluded_rows_that_are_the_same_and_warn_of_the_rest(change, kept):
    w = fitter(exclude=[2, 17])
    with warnings.catch_warnings(record=True, action="always") as said:
        w.data = change(DATA)
    assert list(w.bench.state.excluded) == kept
    is_warned = any("could not be found" in str(one.message) for one in said)
    assert is_warned == ("could not be found" in page_of(w).verdict) == (len(kept) < 2)


def test_an_estimate_that_the_data_leave_loose_has_few_digits():
    x = np.arange(1.0, 13)
    w = nl.CurveFitter({"x": x, "y": np.exp(x / 3) + np.sin(5 * x) / 9}, "x", "y", "gompertz")
    w.start = {"ymax": 60}
    w.fit()
    assert not re.search(r"[1-9]\.?\d{7}", text_of(page_of(w).side))


@pytest.mark.parametrize(("click", "left"), [("select", "mine"), ("remove", "michaelis_menten")])
def test_a_click_that_ends_a_renaming_reaches_its_row(click, left):
    (w := fitter()).fit()
    send(w, "add", value="power")
    send(w, "rename", name="power", value="mine")
    send(w, click, name="power")
    assert (w.bench.notice, w.result.name) == (None, left)
