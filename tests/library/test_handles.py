import json

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.formula.parse import parse_expression
from nlwidgets.library.placing import describe
from nlwidgets.library.resolve import resolve
from tests.library.scenes import Scene

GROWTH = {"ymax": 25, "k": 0.12, "tm": 50}
DECAY = {"a": 5, "k": 0.4, "c": 1}


def kinds(scene):
    return {handle["name"]: handle["kind"] for handle in scene.handles}


def test_a_logistic_has_a_level_a_tangent_and_a_point():
    scene = Scene.of("logistic")
    assert kinds(scene) == {"ymax": "level", "k": "tangent", "tm": "point"}
    level, (x, y, *anchor), point = scene.positions()
    assert (level[1], *point[:2], *anchor) == (25, 50, 12.5, 50, 12.5)
    assert (y - 12.5) / (x - 50) == pytest.approx(25 * 0.12 / 4)
    assert json.loads(json.dumps(scene.description, allow_nan=False)) == scene.description


def test_a_drag_changes_only_its_own_parameter_and_ignores_the_other_axis():
    scene = Scene.of("logistic")
    values, _ = scene.drag("tm", (60, 35))
    assert values == pytest.approx(GROWTH | {"tm": 50 + np.ptp(scene.view["x_range"]) / 10}, 1e-5)


def test_tilting_the_tangent_can_make_the_curve_fall():
    assert Scene.of("logistic").drag("k", (0, 120))[0]["k"] < 0


def test_a_tangent_is_straight_on_logarithmic_axes():
    scene = Scene.of("log_logistic3", y_scale="log")
    x, y, anchor_x, anchor_y = scene.positions()[scene.index("b")]
    assert np.log(y / anchor_y) / np.log(x / anchor_x) == pytest.approx(-2 / 2)


def test_a_dose_can_be_dragged_across_decades():
    scene = Scene.of("log_logistic4")
    low, high = scene.view["x_range"]
    values, _ = scene.drag("e", (-250, 0))
    assert values["e"] == pytest.approx(5 * (low / high) ** (250 / 600), rel=1e-4)


@pytest.mark.parametrize(
    ("argument", "extra", "x"),
    [
        ("x - c", {"c": 20}, 70),
        ("c*x", {"c": 2}, 25),
        ("(160 - x)/2", {}, 60),
        ("x**c", {"c": 2}, 50**0.5),
        ("30*log10(x)", {}, 10 ** (5 / 3)),
    ],
)
def test_handles_follow_a_changed_argument_and_a_changed_height(argument, extra, x):
    scene = Scene(f"2*logistic({argument}) + d", GROWTH | extra | {"d": 3}, (0.1, 120))
    positions = scene.positions()
    assert positions[scene.index("tm"), :2] == pytest.approx([x, 28])
    assert positions[scene.index("ymax"), 1] == 53
    assert set(kinds(scene)) == set(scene.values)


def test_summed_parts_keep_their_points_on_the_whole_curve_but_not_their_levels():
    values = GROWTH | {"a": 2, "b": 0.1}
    scene = Scene("logistic(x) + linear(x)", values, (0, 120))
    assert kinds(scene)["ymax"] == "point"
    assert scene.positions()[scene.index("tm"), :2] == pytest.approx([50, 12.5 + 7])


def test_a_feature_out_of_view_gives_way_to_a_point_on_the_curve():
    scene = Scene("logistic(x)", GROWTH, (0, 30))
    assert set(kinds(scene).values()) == {"point"}
    x, y = scene.positions()[:, :2].T
    assert y == pytest.approx(nl.models["logistic"](x, **GROWTH))


def test_dragging_one_point_of_a_typed_formula_leaves_the_others():
    scene = Scene("a*exp(-k*x) + c", DECAY, (0, 10))
    values, travel = scene.drag("a", (0, -25))
    assert travel == pytest.approx([0, -25], abs=1e-3)
    level = scene.index("c")
    assert scene.positions(values)[level] == pytest.approx(scene.positions()[level], abs=1e-3)
    assert values["k"] == pytest.approx(0.4, rel=0.01)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e12), (1e7, 1e-13)])
def test_a_drag_does_not_depend_on_the_units(x_unit, y_unit):
    units = {"a": y_unit, "k": 1 / x_unit, "c": y_unit}
    start = DECAY | {"c": 0}
    plain, _ = Scene("a*exp(-k*x) + c", start, (0, 10)).drag(2, (0, -25))
    rescaled = {name: value * units[name] for name, value in start.items()}
    values, _ = Scene("a*exp(-k*x) + c", rescaled, (0, 10 * x_unit)).drag(2, (0, -25))
    assert {name: value / units[name] for name, value in values.items()} == pytest.approx(
        plain, 1e-4
    )


def test_held_parameters_lose_their_handle_or_their_axis():
    assert kinds(Scene.of("logistic", held=["k", "tm"])) == {"ymax": "level"}
    scene = Scene.of("gaussian", held=["x0"])
    assert (scene.handles[0]["along"], scene.handles[0]["label"][:4]) == ("y", "ymax")
    assert scene.drag("ymax", (50, 50))[0]["x0"] == 50
    assert Scene.of("gaussian", held=["x0", "ymax", "s"]).handles == []


def test_a_handle_stops_at_a_bound_and_slides_along_it():
    scene = Scene.of("gaussian", bounds={"x0": (None, 55), "ymax": (-np.inf, np.inf)})
    values, travel = scene.drag("x0", (200, 40))
    assert values["x0"] == 55
    assert travel[1] == pytest.approx(40, abs=0.1)


def test_a_handle_stops_at_the_edge_of_the_domain_and_can_be_fetched_back():
    scene = Scene.of("beta_growth")
    there, travel = scene.drag("tm", (100, 0), (300, 0))
    assert 99 < there["tm"] < there["te"] == 100
    assert scene.drag("tm", -travel, values=there)[0] == pytest.approx(scene.values, rel=1e-4)


def test_a_rate_dragged_towards_infinity_can_be_fetched_back():
    scene = Scene.of("exponential_decay")
    there, travel = scene.drag("k", *[(-offset, 0) for offset in range(10, 110, 5)])
    assert scene.drag("k", -travel, values=there)[0] == pytest.approx(scene.values, rel=1e-4)


def test_a_closed_limit_can_be_reached():
    values, _ = Scene.of("nonrectangular_hyperbola").drag("theta", (0, 100))
    assert 0 <= values["theta"] < 1e-6


PEAK = {"a": 3, "m": 480, "s": 20, "c": 1}


def test_a_typed_peak_is_moved_by_its_top_as_the_librarys_is():
    typed = Scene("a*exp(-(x-m)^2/(2*s^2)) + c", PEAK, (400, 700))
    named = Scene("gaussian(x) + c", {"ymax": 3, "x0": 480, "s": 20, "c": 1}, (400, 700))
    assert {h["name"]: h["along"] for h in typed.handles} == {"m, a": "xy", "s": "x", "c": "y"}
    across = 600 * 140 / np.ptp(typed.view["x_range"])
    values, _ = typed.drag("m", (across, 0))
    assert values == pytest.approx(PEAK | {"m": 620}, rel=0.01)
    for own, other, offset in ("m", "x0", (across, -40)), ("c", "c", (0, -30)):
        heights = named.heights(named.drag(other, offset)[0])
        assert typed.heights(typed.drag(own, offset)[0]) == pytest.approx(heights, abs=0.02)


def test_a_flank_stops_short_of_its_top():
    (moved,) = Scene("a*exp(-(x-m)^2/(2*s^2)) + c", PEAK, (400, 700)).gesture("s", [(-150, 0)])
    assert 0 < moved["values"]["s"] < 3 and "cannot bend" in moved["limit"]


def test_a_typed_wave_is_shifted_by_its_first_crest_and_stretched_by_its_last():
    wave = {"a": 2, "w": 3, "p": 0.5, "c": 1}
    scene = Scene("a*sin(w*x + p) + c", wave, (0, 10))
    shift = 100 / 600 * np.ptp(scene.view["x_range"])
    assert scene.drag("p", (100, 0))[0] == pytest.approx(wave | {"p": 0.5 - 3 * shift}, rel=0.01)
    stretched = scene.drag("w", (-100, 0))[0]
    assert stretched["w"] > 3.5 and stretched["a"] == pytest.approx(2, rel=0.01)


def test_a_power_laws_handles_are_gentle():
    scene = Scene("power(x)", {"a": 0.02, "b": 2.96}, (0.5, 60))
    for name in "ab":
        assert 1.5 < scene.drag(name, (0, -40))[0]["b"] < 5


def test_the_foot_of_a_logistic_does_not_lever_its_top():
    scene = Scene("logistic(x)", {"ymax": 123_000, "k": 0.12, "tm": 80}, (0, 25))
    for index, handle in enumerate(scene.handles):
        for sign in (1, -1):
            offset = (40 * sign, 0) if handle["along"] == "x" else (0, 40 * sign)
            assert 40_000 < scene.drag(index, offset)[0]["ymax"] < 370_000


@pytest.mark.parametrize("formula", ["gaussian(x) + c", "ymax*exp(-(x-x0)^2/(2*s^2)) + c"])
def test_the_curve_itself_moves_as_a_whole(formula):
    values = {"ymax": 3, "x0": 480, "s": 8, "c": 1}
    scene = Scene(formula, values, (400, 700))
    across, up = (np.ptp(scene.view[f"{axis}_range"]) for axis in "xy")
    moved, _ = scene.drag({"x": 500, "y": 300}, (240, -40))
    assert moved == pytest.approx(values | {"x0": 480 + 0.4 * across, "c": 1 + up / 10}, rel=0.01)


@pytest.mark.parametrize("typed", [False, True])
def test_a_handle_names_the_bound_that_it_meets(typed):
    scene = Scene.of("gaussian", typed, bounds={"x0": (None, 55)})
    near, far = scene.gesture("x0", [(10, 0), (200, 40)])
    assert (near["limit"], far["limit"]) == (None, "x0 is at its upper bound")
    assert far["values"]["x0"] == pytest.approx(55, abs=0.1)
    assert far["travel"][1] == pytest.approx(40, abs=0.6)


def test_a_handle_names_the_condition_that_it_meets():
    (moved,) = Scene.of("beta_growth").gesture("tm", [(300, 0)])
    assert moved["limit"] == "The model needs tm < te"


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("a*exp(-k*x) + c", {"a": 0, "k": 0, "c": 0}),
        ("a*k*c*x", DECAY),
        ("a*log(k - 100*c - x)", DECAY),
        ("a*exp(k*x) + c", DECAY | {"k": 1e4}),
        ("logistic(x)", {"ymax": 0, "k": 0, "tm": 0}),
        ("logistic(x + sin(x))", GROWTH),
    ],
)
def test_degenerate_curves_still_get_a_handle_for_each_parameter(formula, values):
    curve = resolve(parse_expression(formula), ["x"])
    description = describe(curve, "x", values, (0, 10))
    assert sorted(handle["name"] for handle in description["handles"]) == sorted(values)
    json.dumps(description, allow_nan=False)


def test_other_predictors_are_held_at_their_given_values():
    curve = resolve(parse_expression("logistic(t - z) + b*z"), ["t", "z"])
    description = describe(curve, "t", GROWTH | {"b": 1}, (0, 120), others={"z": 4})
    assert ["var", "z"] not in description["curve"]["steps"] + description["positions"]["steps"]
    assert [one["kind"] for one in description["handles"]] == ["level", "tangent", "point", "point"]


def test_a_users_handle_is_dragged_like_the_librarys():
    handle = nl.Handle("point", "half", x="half", meaning="half-life")
    model = nl.Model("halving", "y0*2**(-x/half)", handles=[handle])
    scene = Scene("halving(x)", {"y0": 8, "half": 3}, (0, 10), models=[model])
    assert scene.handles[scene.index("half")]["label"] == "half: half-life"
    assert scene.drag("half", (60, 0))[0] == pytest.approx({"y0": 8, "half": 4.06}, rel=1e-4)
