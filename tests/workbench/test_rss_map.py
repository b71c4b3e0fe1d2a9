"""The map in the Start tab shows what is being fitted, and a click moves only what it shows."""

import numpy as np
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.workbench.rss_map import criterion_name, mapped, mapped_names
from tests.workbench.benches import (
    bench_on,
    enzyme,
    fitted,
    growth,
    refused,
    send,
    settled,
    start_of,
)

RATES = nl.datasets.load("puromycin")


def map_of(bench, names=None):
    return settled(bench, lambda bench: mapped(bench, names or mapped_names(bench)[1:]))


def test_its_floor_is_at_the_optimum_and_the_path_leads_there():
    bench = enzyme(start={"vmax": 120, "km": 0.1})
    found, fit = map_of(bench), fitted(bench)
    assert found.path[0] == approx([120, 0.1])
    assert found.path[-1] == approx(fit.params.to_numpy(), rel=1e-4)
    assert fit.rss <= found.rss.min() < 1.02 * fit.rss


def huber(fit):
    size = np.abs(fit.residuals) / fit.sigma
    return np.where(size < 1.345, size**2, 2 * 1.345 * size - 1.345**2).sum()


def bisquare(fit):
    share = np.minimum((fit.residuals / fit.sigma / 4.685) ** 2, 1)
    return 4.685**2 / 3 * (1 - (1 - share) ** 3).sum()


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [
        ({"sd": "conc"}, "weighted sum of squares", lambda fit: fit.rss),
        ({"variance": nl.Power()}, "weighted sum of squares", lambda fit: fit.rss),
        ({"family": "poisson"}, "deviance", lambda fit: fit.deviance),
        ({"family": "gamma"}, "deviance", lambda fit: fit.deviance),
        ({"loss": "huber"}, "Huber loss", huber),
        ({"loss": "bisquare"}, "bisquare loss", bisquare),
        ({"loss": "absolute"}, "sum of absolute residuals", lambda fit: fit.residuals.abs().sum()),
        (
            {"correlation": nl.CompoundSymmetry("state")},
            "generalised sum of squares",
            lambda f: f.rss,
        ),
        (
            {"random": nl.Random("vmax", "state")},
            "penalised sum of squares",
            lambda f: f.solution.value,
        ),
    ],
)
def test_the_star_is_the_estimate_under_any_error_model(options, name, value):
    bench = enzyme(**options)
    found, fit = map_of(bench), fitted(bench)
    start, end, best = found.scores
    assert criterion_name(bench.state.draft.errors) == name
    assert found.optimum == approx(fit.params.to_dict(), rel=1e-4)
    assert start > end == approx(best, rel=1e-4)
    assert best == approx(value(fit), rel=1e-4)
    assert best <= found.rss.min() < 1.3 * best


def test_it_follows_the_group_that_the_handles_move():
    bench = enzyme(by="state")
    send(bench, "desk", field="map_x", value="km[treated]")
    send(bench, "set_view", field="group", value="untreated")
    found = map_of(bench)
    alone = nl.fit("rate ~ michaelis_menten(conc)", RATES.query("state == 'untreated'"))
    assert (found.x.name, found.y.name) == ("km[untreated]", "vmax[untreated]")
    assert found.is_one_group
    assert found.scores[2] == approx(alone.rss)


@pytest.mark.parametrize("names", [("vmax[treated]", "km"), ("vmax[treated]", "vmax[untreated]")])
def test_groups_that_share_a_parameter_are_scored_together(names):
    found = map_of(enzyme(by={"vmax": "state"}), names)
    cells = zip(names, (found.x, found.y), (70, 40), found.rss.shape[::-1], strict=True)
    values = found.optimum | {n: a.low + (i + 0.5) / m * (a.high - a.low) for n, a, i, m in cells}
    vmax = np.array([values[f"vmax[{state}]"] for state in RATES["state"]])
    residuals = RATES["rate"] - vmax * RATES["conc"] / (values["km"] + RATES["conc"])
    assert found.rss[40, 70] == approx(np.sum(residuals**2))


def test_a_place_spans_the_data_however_far_they_lie_from_zero():
    data = nl.datasets.load("xia_logistic").assign(Time=lambda d: d["Time"] + 2000)
    years = map_of(bench_on(data, "Time", "N", "logistic"), ("ymax", "tm")).y
    assert years.high - years.low == approx(9.5)


def test_a_click_moves_the_two_parameters_and_no_other():
    bench = growth(start={"ymax": 9e4, "k": 2.0, "tm": 3.0})
    send(bench, "pick_start", ranges={"ymax": [0, 2e5], "k": [0, 1]}, value=[0.25, 0.5])
    assert start_of(bench) == {"ymax": 5e4, "k": 0.5, "tm": 3.0}


def test_a_click_where_the_curve_is_undefined_or_out_of_bounds_is_refused():
    bench = bench_on("puromycin", "conc", "rate", "a*log(x - b)", bounds={"a": (0, 100)})
    ranges = {"a": [0, 200], "b": [-1, 1]}
    assert "undefined" in refused(bench, "pick_start", ranges=ranges, value=[0.1, 0.9])
    assert "outside the bounds" in refused(bench, "pick_start", ranges=ranges, value=[0.9, 0.1])
