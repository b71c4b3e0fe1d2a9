"""Moving, typing, fixing, bounding and sketching the start, and carrying it to another model."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nlwidgets as nl
from nlwidgets.workbench.drawing import draw
from nlwidgets.workbench.verdict import verdict
from tests.workbench.benches import (
    bench_on,
    enzyme,
    fitted,
    growth,
    refused,
    send,
    settled,
    soybean,
    start_of,
)


def test_the_first_curve_lies_near_the_data_and_is_not_the_users_start():
    bench = growth()
    points = bench.source.points(bench.state)
    assert bench.source.curves(bench.state).rmse(start_of(bench), points) < 0.05 * points.y.max()
    assert not fitted(bench).spec.start


def test_a_drag_is_one_step_and_becomes_the_start_of_the_fit():
    bench = growth()
    guessed = start_of(bench)
    send(bench, "move", values={"ymax": 140_000, "tm": 6})
    assert start_of(bench) == {"ymax": 140_000, "k": guessed["k"], "tm": 6}
    spec = fitted(bench).spec
    assert (spec.start, spec.keep_start) == ({"ymax": 140_000, "k": 1.151, "tm": 6}, True)
    send(bench, "undo")
    send(bench, "undo")
    assert start_of(bench) == guessed
    send(bench, "redo")
    assert start_of(bench)["tm"] == 6


def test_a_start_keeps_the_digits_that_matter():
    data = nl.datasets.load("xia_logistic")
    bench = bench_on(data.assign(Time=data["Time"] + 1e6), "Time", "N", "logistic")
    send(bench, "move", values={"tm": 1e6 + 20 / 3, "ymax": 123_456})
    start = fitted(bench).spec.start
    assert (start["tm"], start["ymax"]) == (1_000_006.67, 123_456)


def test_guess_forgets_the_hand_and_says_how_it_works():
    bench = growth()
    guessed = start_of(bench)
    send(bench, "move", values={"tm": 2})
    send(bench, "guess")
    assert start_of(bench) == guessed
    assert "Guessed from the data" in bench.notice.text


@pytest.mark.parametrize(("text", "value"), [("138,000", 138e3), (" 1e5 ", 1e5), ("−3.5", -3.5)])
def test_typed_starts(text, value):
    bench = growth()
    send(bench, "type_value", name="ymax", value=text)
    assert start_of(bench)["ymax"] == value


@pytest.mark.parametrize("text", ["", "abc", "nan", "1,5,0", "5%", "true", "1 200", "1e999"])
def test_text_that_is_no_number_is_refused(text):
    assert "not a number" in refused(growth(), "type_value", name="ymax", value=text)


def test_a_partial_start_is_completed_around_the_given_value():
    start = start_of(growth(start={"ymax": 200_000}))
    held = nl.fit("N ~ logistic(Time)", nl.datasets.load("xia_logistic"), fixed={"ymax": 200_000})
    assert start == approx({"ymax": 200_000, **held.params}, rel=1e-2)


def test_a_fixed_parameter_is_held_by_the_handles_and_the_fit():
    bench = growth(start={"k": 1})
    send(bench, "fix", name="k", value=True)
    send(bench, "move", values={"k": 3, "tm": 5})
    assert fitted(bench).fixed["k"] == 1
    send(bench, "type_value", name="k", value="2")
    assert fitted(bench).fixed["k"] == 2
    send(bench, "fix", name="k", value=False)
    assert start_of(bench)["k"] == 2
    assert "k" in fitted(bench).params


def test_bounds_hold_the_start_and_the_fit():
    bench = growth(start={"ymax": 140_000})
    send(bench, "bound", name="ymax", side="upper", value="110000")
    assert start_of(bench)["ymax"] == 110_000
    send(bench, "move", values={"ymax": 200_000})
    assert start_of(bench)["ymax"] == 110_000
    assert "above 110000" in refused(bench, "type_value", name="ymax", value="120000")
    assert "below its upper" in refused(bench, "bound", name="ymax", side="lower", value="2e5")
    send(bench, "discard")
    assert fitted(bench).params["ymax"] == approx(110_000)
    send(bench, "bound", name="ymax", side="upper", value="")
    assert bench.state.draft.bounds == {}


def test_a_constant_of_the_experiment_is_asked_for():
    bench = soybean()
    send(bench, "set_model", value="beta_growth_offset")
    assert "`tb`" in verdict(bench).text
    assert "`tb`" in refused(bench, "fit")
    assert len(draw(bench).points.y) == 412
    send(bench, "type_value", name="tb", value="10")
    assert fitted(bench).fixed["tb"] == 10


def test_a_sketch_sets_the_parameters():
    bench, x = growth(), np.linspace(1, 10, 40)
    stroke = np.column_stack([x, nl.models["logistic"](x, ymax=90_000, k=2, tm=4)])
    send(bench, "desk", field="sketching", value=True)
    send(bench, "sketch", points=stroke[::-1].tolist())
    assert start_of(bench) == approx({"ymax": 90_000, "k": 2, "tm": 4}, rel=0.02)
    assert not bench.desk.sketching
    assert "one stroke" in refused(bench, "sketch", points=[[1, 2], [1, 5]])


def test_changing_the_model_keeps_the_shape_of_the_users_curve():
    bench = growth(start={"ymax": 70_000, "k": 1.5, "tm": 4})
    points = bench.source.points(bench.state)
    before = bench.source.curves(bench.state).at_points(start_of(bench), points)
    send(bench, "set_model", value="gompertz")
    after = bench.source.curves(bench.state).at_points(start_of(bench), points)
    assert np.abs(after - before).max() < 0.06 * 70_000


def test_handles_move_one_group_or_all_in_proportion():
    bench = enzyme(by={"vmax": "state"})
    before = start_of(bench)
    send(bench, "move", values={"vmax": 2 * before["vmax[treated]"]})
    assert start_of(bench)["vmax[untreated]"] == approx(2 * before["vmax[untreated]"])
    send(bench, "set_view", field="group", value="untreated")
    send(bench, "move", values={"vmax": 100, "km": 0.3})
    doubled = 2 * before["vmax[treated]"]
    assert start_of(bench) == {"vmax[treated]": doubled, "vmax[untreated]": 100, "km": 0.3}


def test_a_group_of_an_additive_model_lands_where_it_is_put():
    bench = soybean(by={"ymax": "Variety + Year"})
    send(bench, "set_view", field="group", value="P,1989")
    send(bench, "move", values={"ymax": 30})
    group = bench.source.points(bench.state).labels.index("P,1989")
    assert bench.source.curves(bench.state).values_in(group, start_of(bench))["ymax"] == approx(30)


def test_grouping_keeps_the_users_curve():
    bench = enzyme(start={"vmax": 150, "km": 0.2})
    send(bench, "set_group", value="state")
    assert set(start_of(bench).values()) == {150, 0.2}
    assert len(start_of(bench)) == 4


def two_peaks():
    x, peak = np.linspace(0, 20, 120), nl.models["gaussian"]
    noise = np.random.default_rng(1).normal(0, 0.05, len(x))
    return pd.DataFrame({"x": x, "y": peak(x, 5, 5, 1) + peak(x, 4, 15, 1) + noise})


def test_the_users_peak_is_kept_and_the_better_one_is_a_click_away():
    bench = bench_on(two_peaks(), "x", "y", "gaussian", start={"ymax": 4, "x0": 14.5, "s": 1})
    assert fitted(bench).params["x0"] == approx(15, abs=0.1)
    assert "better" in [line.kind for line in draw(bench).lines]
    (step,) = verdict(bench).steps
    send(bench, **step.message)
    assert bench.results.current.fit.params["x0"] == approx(5, abs=0.1)
    send(bench, "undo")
    assert bench.results.current.fit.params["x0"] == approx(15, abs=0.1)


def test_with_the_search_off_the_fit_sets_out_from_the_values_on_show():
    bench = growth()
    send(bench, "set_search", value=False)
    spec = fitted(bench).spec
    assert (spec.search, spec.start) == (False, start_of(bench))


def test_a_place_on_an_axis_of_dates_is_typed_as_a_date():
    data = nl.datasets.load("xia_logistic")
    data["Time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(10 * data["Time"] - 5, unit="D")
    bench = bench_on(data, "Time", "N", "logistic")
    send(bench, "type_value", name="tm", value="2024-03-11")
    assert start_of(bench)["tm"] == 10
    assert "Apr 2024" in draw(bench).x.ticks().values()


@pytest.mark.parametrize("place", [5, 14])
def test_a_position_given_alone_names_its_peak(place):
    x = np.linspace(0, 20, 120)
    y = 5 * np.exp(-((x - 5) ** 2) / 2) + 3 * np.exp(-((x - 14) ** 2) / 2)
    y += np.random.default_rng(0).normal(0, 0.1, len(x))
    bench = bench_on({"x": x, "y": y}, "x", "y", "gaussian", start={"x0": place})
    assert start_of(bench)["s"] == approx(1, abs=0.1)
    assert fitted(bench).params[["x0", "s"]].tolist() == approx([place, 1], abs=0.1)


def test_an_unknown_start_lists_each_parameter_once():
    assert refused(enzyme(), "set_start", values={"zzz": 1}).endswith("It has `vmax` and `km`.")


def test_the_guess_finds_the_few_groups_that_differ_among_many():
    g, x = np.repeat(np.arange(300), 24), np.tile(np.linspace(0, 20, 24), 300)
    place = np.where(np.isin(np.arange(300), [1, 2, 3]), 3.0, 15.0)
    y = 5 * np.exp(-((x - place[g]) ** 2) / 3) + np.random.default_rng(0).normal(0, 0.1, len(g))
    bench = bench_on({"g": g, "x": x, "y": y}, "x", "y", "gaussian", by={"ymax": "g", "x0": "g"})
    start = settled(bench, start_of)
    assert [start[f"x0[{at}]"] for at in range(300)] == approx(place, abs=0.2)
