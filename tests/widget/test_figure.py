"""The chart as a figure: saved, exported in a cell, and given titles."""

from base64 import b64decode
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.report.files import as_file
from nlwidgets.workbench.figure import chart_of
from tests.export.runners import assert_tidy, run
from tests.inference.zoo import dated
from tests.report.figures import legend_of, lines
from tests.widget import test_peaks, test_plates, test_responses, test_unknowns
from tests.widget.pages import RATES, ask, control, fitter, page_of, send, text_of, type_in


def figure_of(widget):
    return chart_of(widget.bench, widget.bench.chosen_fit()).figure()


def shown_by(code, **variables):
    """All that an exported cell shows."""
    with mock.patch("nlwidgets.show") as show:
        run(code, **variables)
    return [one for call in show.call_args_list for one in call.args]


def replies(widget, do, **arguments):
    with mock.patch.object(page_of(widget), "send") as sent:
        send(widget, do, **arguments)
    return [call.args[0] for call in sent.call_args_list]


def viewed(widget, **view):
    send(widget, "fit")
    for field, value in view.items():
        send(widget, "set_view", field=field, value=value)
    return widget


def busy():
    w = viewed(fitter(by="state"))
    w.model = "a*x**b"
    viewed(w, log_x=True, smoother=True, span=1.2, rivals=True, level=0.9, band="prediction")
    send(w, "toggle_rows", rows=[3])
    send(w, "zoom", x=[0.0312345, 0.9], y=[61.23456, 220])
    send(w, "set_title", axis="conc", value='"S" ($\\mu$M)')
    for field, value in {"size": "column", "residuals": True, "estimates": True}.items():
        send(w, "set_figure", field=field, value=value)
    return w


def zoomed_dates():
    send(w := viewed(nl.CurveFitter(dated(), "x", "y", "logistic")), "zoom", x=[10.5, 70])
    return w


def held():
    w = viewed(nl.CurveFitter(nl.datasets.load("trees"), "Girth", "Volume", "a*x**b*`Height`"))
    send(w, "hold", name="Height", value="70")
    return w


CHARTS = {
    "busy": busy,
    "dates": zoomed_dates,
    "held": held,
    "means": lambda: viewed(fitter(by="state"), bars="se", band="none", log_y=True),
    "panels": lambda: viewed(test_responses.fitter(test_responses.FAR)),
    "states": lambda: viewed(test_responses.chain(), states=True),
    "peaks": test_peaks.found,
    "unknowns": test_unknowns.opened,
}


@pytest.mark.parametrize("name", CHARTS)
def test_the_exported_cell_draws_the_figure_that_is_saved(name, tmp_path):
    w = CHARTS[name]()
    (reply,) = replies(w, "save_figure", kind="svg")
    code = w.to_code()
    assert as_file(shown_by(code)[-2], "svg") == b64decode(reply["text"])
    assert_tidy([code], tmp_path)


@pytest.mark.filterwarnings("ignore::nlwidgets.FitWarning")
def test_a_plate_is_saved_and_exported_as_it_is_listed():
    w = viewed(test_plates.opened(), share_y=False)
    listed = test_plates.arranged(w, search="c1", reversed=True)
    (reply,) = replies(w, "save_figure", kind="svg")
    figure = shown_by(w.to_code())[-1]
    assert as_file(figure, "svg") == b64decode(reply["text"])
    names = [text.get_text().split("\n")[0] for text in figure.axes[0].texts]
    assert [name for name in names if name in listed] == listed == ["c11", "c10", "c1"]
    assert "Save PDF" in ask(w, tab="figure") and "<image" in page_of(w).tabs
    send(w, "open_group", group="c10")
    assert replies(w, "save_figure", kind="svg")[0]["text"] != reply["text"]


def test_the_figure_has_what_the_screen_has():
    ax, strip = (figure := figure_of(w := busy())).axes
    assert (ax.get_xscale(), strip.get_xlabel()) == ("log", '"S" ($\\mu$M)')
    assert [*ax.get_xlim(), *ax.get_ylim()] == approx([0.0312345, 0.9, 61.23456, 220], rel=1e-2)
    assert figure.get_figwidth() == approx(85 / 25.4, rel=0.01)
    keys = {"treated", "90% prediction band", "smoother", "michaelis_menten by state", "excluded"}
    assert keys < set(legend_of(strip))
    hidden = page_of(w).scene["legend"][-1]["text"]
    assert "not shown, but fitted" in hidden and hidden in legend_of(strip)


def test_a_linear_axis_stays_so_where_code_would_choose_a_log_one():
    w = viewed(test_unknowns.opened(), log_x=False)
    assert w.result.plot().axes[0].get_xscale() == "log"
    assert figure_of(w).axes[0].get_xscale() == "linear"


def test_points_stay_where_they_are_when_a_predictor_is_held():
    (ax,) = figure_of(w := held()).axes
    assert sorted(lines(ax, "o")[0].get_ydata()) == sorted(w.data["Volume"])
    x, y = lines(ax, "None")[0].get_data()
    assert y == approx(w.result.predict({"Girth": x, "Height": 70})["fit"].to_numpy())
    assert ax.get_ylabel() == "Volume" and "curve at Height = 70" in legend_of(ax)


def test_limits_and_errors_in_x_are_in_the_figure():
    limited = RATES.assign(rate=[rate if rate > 60 else "<60" for rate in RATES["rate"]])
    assert "below a limit" in legend_of(figure_of(viewed(fitter(limited))).axes[0])
    (ax,) = figure_of(viewed(fitter(sd=8, sd_x=0.01))).axes
    up, across = (np.ptp(bars.get_segments(), axis=1) for bars in ax.collections[:2])
    assert up == approx(np.tile([0, 16], (23, 1))) and across == approx(np.tile([0.02, 0], (23, 1)))


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_a_file_is_of_its_kind(kind, start):
    (reply,) = replies(viewed(fitter()), "save_figure", kind=kind)
    assert (reply["kind"], reply["name"]) == ("file", f"rate_by_conc.{kind}")
    assert b64decode(reply["text"]).startswith(start)


def test_there_is_no_figure_without_a_fit_and_a_stale_one_says_so():
    w = fitter()
    assert "Nothing is fitted yet" in ask(w, tab="figure")
    assert not replies(w, "save_figure", kind="pdf")
    assert not replies(viewed(w), "save_figure", kind="exe")
    w.model = "logistic"
    assert replies(w, "copy_figure")[0]["kind"] == "copy"
    assert "settings have changed since" in w.bench.notice.text


def test_a_title_is_on_the_chart_saved_undone_and_stays_with_its_column():
    w = viewed(fitter(RATES.assign(other=RATES["conc"] ** 2)))
    ask(w, tab="figure")
    before = page_of(w).tabs
    type_in(w, "Title of x", r"CO$_2$ ($\mu$mol m$^{-2}$) <b>")
    assert w.figure.axes[0].label == "CO₂ (μmol m⁻²) <b>" and "<b>" not in page_of(w).tabs
    again = nl.CurveFitter(w.data, state=w.state)
    assert figure_of(again).axes[0].get_xlabel() == r"CO$_2$ ($\mu$mol m$^{-2}$) <b>"
    send(again, "set_column", axis="x", value="other")
    assert again.figure.axes[0].label == "other"
    send(w, "undo")
    assert w.figure.axes[0].label == "conc" and page_of(w).tabs == before


def test_each_panel_has_its_title():
    w = CHARTS["panels"]()
    ask(w, tab="figure")
    type_in(w, "Title of b", "Product")
    assert [ax.get_ylabel() for ax in figure_of(w).axes] == ["a", "Product"]
    assert [panel["name"] for panel in page_of(w).scene["panels"]] == ["a", "Product"]


def test_mathematics_that_cannot_be_set_stays_in_its_field_and_stops_no_fit():
    w = fitter()
    ask(w, tab="figure")
    type_in(w, "Title of y", r"$\frac$")
    assert control(w, "Title of y")["value"] == r"$\frac$"
    assert "cannot be set" in text_of(page_of(w).tabs)
    assert figure_of(viewed(w)).axes[0].get_ylabel() == "rate"


def wide_plate():
    pairs = test_unknowns.STANDARDS["y"].to_numpy().reshape(-1, 2)
    wide = pd.DataFrame([*pairs, [0.44, 0.45], [1.3, 1.4], [2.0, 2.1]], columns=["a", "b"])
    wide["x"] = [*test_unknowns.STANDARDS["x"][::2], *[np.nan] * 3]
    return viewed(nl.CurveFitter(wide.set_axis([*"ABCDEFGHijk"]), "x", ["a", "b"], "dose_response"))


@pytest.mark.parametrize("opened", [test_unknowns.opened, wide_plate])
@pytest.mark.parametrize("named", [{"embed_data": True}, {"data_name": "df"}])
def test_the_cell_reads_the_unknowns_as_the_widget_does(opened, named):
    w = viewed(opened(), level=0.9)
    _, samples, standards, *_ = shown_by(w.to_code(**named), df=w.data)
    columns = ("tube", "fold") if "tube" in w.data else ()
    expected = w.result.calibrate(None, *columns, level=0.9, details=True)
    pd.testing.assert_frame_equal(samples, expected, check_names=False, check_index_type=False)
    pd.testing.assert_frame_equal(standards, w.result.back_calculate())


def test_the_report_has_the_samples_and_other_cells_say_that_they_lack_them():
    w = test_unknowns.opened()
    (report,) = replies(w, "report")
    assert "<h2>Samples</h2>" in report["text"] and "215.5" in report["text"]
    assert "0.4434" not in report["text"]
    ask(w, target="scipy")
    send(w, "delivered", how="copied")
    assert "does not read the unknowns" in w.bench.notice.text


def test_a_curve_that_cannot_read_the_unknowns_is_still_exported():
    data = test_unknowns.PLATE[::2]
    w = viewed(nl.CurveFitter(data, "x", "y", "dose_response", correlation=nl.AR1()))
    assert "calibrate" not in (code := w.to_code()) and shown_by(code)[-2].axes
