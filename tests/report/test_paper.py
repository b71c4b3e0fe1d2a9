"""Figures for a paper: the user's style and axes, and the options. The doses are simulated."""

import re
from functools import cache
from itertools import product

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from PIL import Image
from pytest import approx

import nlwidgets as nl
from nlwidgets.report.files import DARK_HOSTS, as_file
from tests.engine.test_peaks import spectrum
from tests.inference.test_calibration import ELISA, UNKNOWNS
from tests.inference.zoo import dated, fit_named, load
from tests.reference import ROOT
from tests.report.figures import legend_of, lines, pixels_of

DOSES = pd.DataFrame(product("ABC", [0, *np.logspace(-9, -5, 5)], range(3)), None, [*"gxn"])
DOSES["y"] = np.random.default_rng(0).normal(
    100 / (1 + DOSES["x"] / DOSES["g"].map({"A": 1e-8, "B": 6e-8, "C": 4e-7})), 4
)


@cache
def doses():
    return nl.fit("y ~ dose_response(x)", DOSES, by={"ec50": "g"})


FIGURES = {
    "curve": lambda **place: doses().plot(bars="sd", residuals=True, **place),
    "unknowns": lambda **place: ELISA.plot(unknowns=UNKNOWNS, **place),
    "diagnostics": lambda **place: doses().plot_diagnostics(**place),
    "profile": lambda **place: fit_named("plain").plot_profile("K", **place),
    "contours": lambda **place: fit_named("plain").plot_contours("Vm", "K", **place),
    "plate": lambda **place: nl.fit_each("y ~ dose_response(x)", DOSES, "g").plot(**place),
    "loess": lambda **place: nl.loess("rate ~ conc", load("puromycin"), 1).plot(**place),
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_follows_the_style(name):
    with mpl.style.context(["grayscale", {"font.family": "serif", "figure.dpi": 40}]):
        figure = FIGURES[name]()
        assert not np.ptp(pixels_of(figure), axis=2).any()
    assert {text.get_fontfamily()[0] for text in figure.findobj(Text)} == {"serif"}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_goes_on_given_axes_whose_labels_take_mathematics(name):
    ax = Figure().subplots()
    assert FIGURES[name](ax=ax) is ax.figure and ax.has_data()
    assert ax.set_xlabel(r"$\mu$M").get_parse_math()


@pytest.mark.parametrize("fit", [doses, lambda: fit_named("plain")])
def test_limits_grow_with_later_data(fit):
    ax = Figure().subplots()
    ax.set_ylabel("mine")
    fit().plot(ax=ax)
    ax.plot([5], [900])
    assert ax.get_xlim()[1] > 5 and ax.get_ylim()[1] > 900 and ax.get_ylabel() == "mine"


def test_fits_share_axes_and_a_legend_with_the_users_lines():
    ax = Figure().subplots()
    ax.plot([0, 1], [50, 200], label="$v_0$")
    for name in ("plain", "gamma"):
        fit_named(name).plot(ax=ax, label=name)
    assert legend_of(ax) == ["$v_0$", "plain", "gamma", "95% confidence band"]
    assert len({line.get_color() for line in lines(ax, "None")}) == 3


def test_at_a_columns_width_all_is_legible_inside_the_figure_and_told_apart_in_grey():
    figure = doses().plot(size="column", estimates=["ec50"], xlabel="Agonist (M)")
    figure.draw_without_rendering()
    ax, whole = figure.axes[0], figure.get_tightbbox()
    assert figure.get_figwidth() == approx(85 / 25.4, rel=0.005)
    assert min(whole.min) >= 0 and (whole.max <= figure.get_size_inches()).all()
    texts = [*ax.get_legend().get_texts(), *ax.get_xticklabels(), ax.xaxis.label]
    assert min(text.get_fontsize() for text in texts) >= 7
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)
    assert len({line.get_marker() for line in ax.get_legend().legend_handles[:3]}) == 3
    assert len({line._unscaled_dash_pattern[1].__repr__() for line in lines(ax, "None")}) == 3


@pytest.mark.parametrize("name", ["diagnostics", "profile", "contours", "loess", "plate"])
def test_the_other_figures_fit_a_column_too(name):
    (figure := FIGURES[name](size="column")).draw_without_rendering()
    labels = [text for ax in figure.axes for text in (ax._left_title, ax.yaxis.label)]
    corners = np.vstack([text.get_window_extent().corners() for text in labels if text.get_text()])
    assert figure.get_figwidth() == 3.35 and figure.bbox.count_contains(corners) == len(corners)


@pytest.mark.parametrize(("bars", "measure"), [("sd", "std"), ("se", "sem")])
def test_means_and_their_bars(bars, measure):
    (ax,) = doses().plot(None, bars=bars).axes
    own = DOSES[DOSES["g"] == "B"].groupby("x")["y"]
    assert_allclose(lines(ax, "s")[0].get_ydata(), own.mean())
    ends = np.array(ax.collections[1].get_segments())[:, :, 1]
    assert_allclose(np.ptp(ends, axis=1) / 2, own.agg(measure))
    assert f"mean ± {bars.upper()}, n = 3" in legend_of(ax)


def test_the_curve_stops_at_the_break_and_a_zoom_keeps_or_drops_it():
    (ax,) = doses().plot(xlim=(0, 1e-7)).axes
    x, y = lines(ax, "None")[-1].get_data()
    assert ax.get_xticklabels()[0].get_text() == "0" and ax.get_xlim()[0] < 0
    assert np.isnan(y).any() and x[np.isnan(y)].max() < 1e-9
    (ax,) = doses().plot(xlim=(1e-10, 2e-7)).axes
    assert ax.get_xscale() == "log" and "27 points not shown, but fitted" in legend_of(ax)


@pytest.mark.parametrize(
    ("xlim", "labels"),
    [
        ((0.017, 0.55), ["0.02", "0.05", "0.1", "0.2", "0.5"]),
        ((0.009, 1.5), ["0.01", "0.1", "1"]),
        ((0.19, 0.45), ["0.2", "0.3", "0.4"]),
        ((1.5e-6, 1.5e-5), [r"2\times10^{-6}", r"5\times10^{-6}", "10^{-5}"]),
    ],
)
def test_a_short_log_axis_has_enough_labels_and_no_more(xlim, labels):
    (ax,) = fit_named("plain").plot(log_x=True, xlim=xlim, size="column").axes
    shown = {one.get_position()[0]: one.get_text() for one in ax.get_xticklabels(which="both")}
    texts = (shown[x] for x in sorted(shown) if xlim[0] <= x <= xlim[1] and shown[x])
    assert [text.removeprefix(r"$\mathdefault{").removesuffix("}$") for text in texts] == labels


def test_the_strip_has_the_residuals():
    fit = fit_named("plain")
    ax, strip = fit.plot(residuals=True).axes
    assert_allclose(np.sort(lines(strip, "o")[0].get_ydata()), np.sort(fit.residuals))
    assert (ax.get_xlabel(), strip.get_xlabel()) == ("", "conc")


def test_components_stand_on_their_baseline():
    fit = nl.fit_peaks(spectrum([(30, 40, 6), (55, 25, 8)]), x="x", y="y", shape="gaussian", n=2)
    _, first, _, baseline = lines(fit.plot(components=True).axes[0], "None")
    parts, is_drawn = fit.components({"x": first.get_xdata()}), np.isfinite(first.get_ydata())
    expected = parts["peak_1"] + baseline.get_ydata()
    assert_allclose(first.get_ydata()[is_drawn], expected[is_drawn])


def test_the_note_has_the_estimates_and_says_what_days_count_from():
    keys = legend_of(fit_named("plain").plot(estimates=True).axes[0])
    assert keys[-2:] == ["Vm = 213 (197 to 229)", "K = 0.064 (0.047 to 0.086)"]
    keys = legend_of(fit_named("dated").plot(estimates=["tm"]).axes[0])
    assert keys[-1] == "x in days since 2024-04-01"


def test_the_estimates_stay_under_their_heading():
    (figure := doses().plot(estimates=True, legend="below", size="page")).draw_without_rendering()
    texts = [one for one in figure.axes[0].get_legend().get_texts() if "(" in one.get_text()]
    assert len(texts) == 7 and len({one.get_window_extent().x0 for one in texts}) == 1


def test_unknowns_lie_on_the_curve():
    x, y = lines(FIGURES["unknowns"]().axes[0], "d")[0].get_data()
    assert len(x) == 7 and y == approx(ELISA.predict(x)["fit"].to_numpy())


def test_a_loess_draws_its_prediction():
    smooth = nl.loess("y ~ x", data := dated())
    (ax,) = smooth.plot().axes
    y, ends = lines(ax, "None")[0].get_ydata(), smooth.predict(data.iloc[[0, -1]])
    assert_allclose(y[[0, -1]], ends["fit"])
    assert_allclose(lines(ax, "o")[0].get_xdata(), mpl.dates.date2num(data["x"]))
    with pytest.raises(nl.InputError, match="several predictors"):
        nl.loess("Volume ~ Girth + Height", load("trees")).plot()


def test_a_file_for_print_keeps_its_words_and_has_600_dots_an_inch(tmp_path):
    figure = fit_named("plain").plot(size="column", xlabel="Substrate")
    assert b">Substrate</text>" in as_file(figure, "svg")
    (path := tmp_path / "figure.png").write_bytes(as_file(figure, "png"))
    assert Image.open(path).width == 2010


def test_only_a_figure_on_white_follows_the_dark_pages_that_the_widget_knows():
    theme = (ROOT / "js/src/styles/theme.css").read_text()
    assert tuple(re.search(r":is\(\s+(.*?)\n  \)", theme, re.S)[1].split(",\n    ")) == DARK_HOSTS
    assert "invert" in DisplayFormatter().format(fit_named("plain").plot())[0]["text/html"]
    with mpl.style.context("dark_background"):
        assert "invert" not in DisplayFormatter().format(fit_named("plain").plot())[0]["text/html"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "colum"}, "column"),
        ({"size": (0, 3)}, "inches"),
        ({"size": "page", "ax": Figure().subplots()}, "figure is yours"),
        ({"ax": "left"}, "matplotlib Axes"),
        ({"xlabel": r"$\frac$"}, "cannot be set"),
        ({"ylabel": 3}, "must be text"),
        ({"xlim": (2, 1)}, "a low and a high"),
        ({"color": "reddish"}, "colour"),
        ({"bars": "ci"}, "`bars`"),
        ({"estimates": ["Km"]}, "no `Km`"),
        ({"components": True}, "not a sum"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(nl.InputError, match=message):
        fit_named("plain").plot(**options)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"plot": {"xlable": "x"}}, "Did you mean `xlabel`"),
        ({"plot": {"ax": Figure().subplots()}}, "cannot hold that `ax`"),
        ({"calibrate": True}, "takes a dict"),
        ({"plot": {"log_y": True}, "target": "r"}, "Only the nlwidgets cell"),
    ],
)
def test_a_cell_refuses_what_it_cannot_draw(given, message):
    with pytest.raises(nl.InputError, match=message):
        fit_named("plain").to_code(**given)


def test_none_leaves_one_end_of_an_axis_to_the_data():
    fit = fit_named("plain")
    (whole,), (part,) = fit.plot().axes, fit.plot(xlim=(None, 2), ylim=(0, None)).axes
    assert part.get_xlim()[0] < 0.1 and part.get_xlim()[1] == 2
    assert part.get_ylim()[0] == 0 and part.get_ylim()[1] >= whole.get_ylim()[1] * 0.99
    low, high = fit.plot(log_y=True, ylim=(0, 500)).axes[0].get_ylim()
    assert low > 0 and high == 500


def test_an_unmeasured_state_is_drawn_with_the_parameters_that_are_fixed():
    flu = nl.datasets.load("influenza")
    fit = nl.fit("in_bed ~ sir(day)", flu, fixed={"N": 763, "I0": 1})
    (susceptible,) = fit.plot(states=True).axes[1].lines
    assert susceptible.get_ydata()[0] == pytest.approx(762)
