"""Static figures."""

from io import BytesIO

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import nlwidgets as nl
from nlwidgets.report.canvas import MARKERS
from tests.inference.zoo import EVERY, fit_named, load, simulated
from tests.report.figures import legend_of, lines


@pytest.mark.parametrize("name", EVERY)
def test_every_fit_draws_all_its_points(name):
    fit = fit_named(name)
    for ax in (fit.plot("prediction").axes[0], fit.plot_diagnostics().axes[0]):
        assert sum(len(line.get_xdata()) for line in lines(ax, *MARKERS)) == fit.n


def test_curves_and_bands_are_the_predictions():
    fit = fit_named("grouped")
    (ax,) = fit.plot().axes
    for state, line, band in zip(
        ["treated", "untreated"], lines(ax, "None"), ax.collections, strict=True
    ):
        expected = fit.predict({"conc": line.get_xdata(), "state": state})
        assert_allclose(line.get_ydata(), expected.fit)
        assert_allclose(band.get_paths()[0].vertices[:, 1].max(), expected.upper.max())
    assert legend_of(ax) == ["treated", "untreated", "95% confidence band"]


def test_units_flags_exclusions_and_light_points_show():
    assert len(lines(fit_named("mixed").plot().axes[0], "None")) == 1 + 5
    assert "no_response" in fit_named("flat").plot().axes[0].get_title("left")
    assert lines(fit_named("weighted").plot().axes[0], "x")[0].get_ydata().tolist() == [97]
    data = simulated(lambda x: x + 9 * (x == 4), range(12), 0.3)
    assert "down-weighted" in legend_of(nl.fit("y ~ a + b*x", data, loss="huber").plot().axes[0])


def test_panels():
    fit = fit_named("additive")
    assert len(fit.plot(panels=True).axes) == 6
    assert [ax.get_title("left") for ax in fit.plot(panels="Year").axes] == ["1988", "1989", "1990"]
    with pytest.raises(nl.InputError, match="own groups"):
        fit.plot(panels="Plot")


def test_a_zero_dose_stays_on_a_log_axis():
    data = simulated(lambda x: 9 / (1 + x), np.repeat([0, 0.01, 0.1, 1, 10, 100], 2), 0.2)
    (ax,) = nl.fit("y ~ a/(1 + x/e)", data).plot().axes
    assert ax.get_xscale() == "symlog" and ax.get_xlim()[0] < 0


def test_users_text_is_not_mathematics_and_no_label_is_dropped():
    name, data = r"$\broken{$ and $", load("puromycin")
    data = data.assign(state=np.where(data.state == "treated", "_low", r"$\frac$")).rename(
        columns={"rate": name}
    )
    fit = nl.fit(f"`{name}` ~ michaelis_menten(conc)", data, by="state")
    means = nl.fit(f"`{name}` ~ mu", data, by="state")
    assert {"_low", r"$\frac$"} < set(legend_of(fit.plot().axes[0]))
    for figure in (
        fit.plot(),
        fit.plot(panels=True),
        means.plot(),
        means.plot_diagnostics(),
        fit.plot_profile(),
    ):
        figure.savefig(image := BytesIO(), format="svg")
        assert rb"$\frac$" in image.getvalue().replace(rb"\$", b"$")


def test_a_figure_shows_once_and_changes_no_setting():
    settings, known = mpl.rcParams.copy(), plt.get_fignums()
    figure = fit_named("plain").plot_contours("Vm", "K")
    assert DisplayFormatter().format(figure)[0]["image/png"]
    assert plt.get_fignums() == known
    assert settings == mpl.rcParams.copy()


def test_a_plot_can_go_on_the_users_axes():
    ax = Figure().subplots()
    assert fit_named("plain").plot(ax=ax) is ax.figure and ax.get_xlabel() == "conc"


@pytest.mark.parametrize(
    ("options", "column", "key"),
    [
        ({"sd": "n"}, "n", "95% prediction band for n = 305"),
        ({"family": nl.Binomial("n")}, "n", "95% prediction band for n = 305"),
        ({"weights": "1/rate^2"}, "rate", "95% prediction band"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_prediction_band_is_for_the_observation_that_its_legend_names(options, column, key, step):
    """Its SD or trials are the lower median, and weights of y follow the curve."""
    data = nl.datasets.load("puromycin")[:12].assign(n=np.arange(300, 312))[::step]
    fit = nl.fit("rate ~ michaelis_menten(conc)", data, **options)
    (ax,) = fit.plot("prediction").axes
    x, y = lines(ax, "None")[0].get_data()
    expected = fit.predict({"conc": x, column: y if column == "rate" else 305}, "prediction")
    assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 1].max(), expected.upper.max())
    assert legend_of(ax) == [key]
