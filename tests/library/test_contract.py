"""What must hold for every entry of the library."""

import json
import pickle
import re
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.library.display import thumbnail
from nlwidgets.library.model import X, position
from tests.browser_maths import ask
from tests.formula.oracle import Undefined, exact, exact_slope
from tests.library.scenes import CURVES, Scene, grid

pytestmark = pytest.mark.parametrize("name", CURVES)
scene_of = cache(Scene.of)


def slope_in_x(model, x):
    return evaluate_with_slopes(model.tree, {"x": x}, model.example_values, [X])[1][0]


def test_the_entry_is_complete(name):
    model = nl.models[name]
    assert model.title and model.shapes and model.reference
    assert all(model.meanings.get(one) for one in model.names)
    assert scene_of(name).in_domain(model.example_values)
    assert all(np.sign(model.example[one]) == sign for one, sign in model.usual_signs.items())
    assert pickle.loads(pickle.dumps(model)) == model
    assert nl.Model.from_json(json.loads(json.dumps(model.to_json(), sort_keys=True))) == model
    assert ElementTree.fromstring(thumbnail(model))[1].get("points").count(",") > 40
    assert model.formula in repr(model)
    assert ElementTree.fromstring(model._repr_html_()).find(".//math") is not None


def test_values_and_derivatives_are_those_of_the_formula_as_shown(name):
    model, compared = nl.models[name], 0
    values, xs = model.example_values, grid(model.x_range, model.x_scale, 48)[[5, 13, 24, 41]]
    heights, slopes = evaluate_with_slopes(model.tree, {"x": xs}, values, model.names)
    for x, height, row in zip(xs, heights, slopes.T, strict=True):
        at = values | {"x": x}
        assert height == pytest.approx(float(exact(model.tree, at)), rel=1e-11)
        try:
            expected = [exact_slope(model.tree, at, one) for one in model.names]
        except Undefined:
            continue
        assert row == pytest.approx(expected, rel=1e-7, abs=1e-11)
        compared += 1
    assert compared >= 3


def test_a_fit_with_no_start_recovers_the_example(name):
    model = nl.models[name]
    x = grid(model.x_range, model.x_scale)
    data = pd.DataFrame({"x": x, "y": model(x, **model.example)})
    if not model.parameters:
        with pytest.raises(nl.InputError):
            nl.fit(f"y ~ {name}(x)", data)
        return
    given = {one: value for one, value in model.example.items() if one in model.constants}
    found = nl.fit(f"y ~ {name}(x)", data, fixed=given).params.to_dict()
    for phase, turns in (("x0", 1), ("x2", 2)):
        if model.family == "periodic" and phase in found:
            period = model.example["period"] / turns
            cycles = round((found[phase] - model.example[phase]) / period)
            found[phase] -= cycles * period
    assert found == pytest.approx({one: model.example[one] for one in model.parameters}, rel=1e-5)


def test_the_browser_draws_the_same_curve_and_handles(name):
    scene = scene_of(name)
    shared = {"description": scene.description, "values": scene.values}
    drawn = np.array(ask("curve", xs=scene.x, **shared), float)
    np.testing.assert_allclose(drawn, scene.heights(scene.values), 1e-11, 1e-13 * scene.span)
    placed = np.reshape([list(one.values()) for one in ask("positions", **shared)], (-1, 4))
    np.testing.assert_allclose(placed, scene.positions(), 1e-10, 1e-13 * scene.span)


def test_handles_lie_where_their_labels_say(name):
    model = nl.models[name]
    values, span = model.example_values, scene_of(name).span
    width = np.ptp(model.x_range)
    for handle in model.handles:
        meaning = handle.meaning or model.meanings[handle.moves[0]]
        x, y = (text and evaluate(position(text), {}, values) for text in (handle.x, handle.y))
        if handle.kind == "level":
            far = np.array([-1e7, 0, 1e-12, 1e12]) * width
            ends = model(far[2 * bool(model.suits) :], **values)
            if meaning == "mean level":
                ends = [model(np.arange(1200) / 100 + 12_000, **values).mean()]
            assert np.nanmin(np.abs(np.subtract(ends, y))) < 1e-4 * span, meaning
            continue
        is_construction = re.search("tangent meets|extrapolates|lines meet|harmonic", meaning)
        if y is not None and not is_construction:
            assert model(x, **values) == pytest.approx(y, abs=1e-9 * span), meaning
        near = x + np.array([-1e-3, 0, 1e-3]) * (x or 1)
        if meaning in ("peak", "vertex", "crest", "next crest"):
            assert np.prod(np.diff(model(near, **values))) < 0, meaning
        if re.search("^(x of the )?inflection|x of fastest", meaning):
            assert np.argmax(np.abs(slope_in_x(model, near))) == 1, meaning


@pytest.mark.parametrize("typed", [False, True], ids=["library", "typed"])
def test_every_parameter_has_a_handle_that_follows_a_drag_there_and_back(name, typed):
    scene = scene_of(name, typed)
    x, y = scene.positions()[:, :2].T
    assert (np.clip(x, *scene.view["x_range"]) == x).all()
    assert (np.clip(y, *scene.view["y_range"]) == y).all()
    reached = set()
    for index, handle in enumerate(scene.handles):
        assert handle["label"].startswith(handle["moves"][0])
        axes = [0, 1] if handle["along"] == "xy" else ["xy".index(handle["along"])]
        for axis, own in zip(axes, handle["moves"], strict=False):
            misses = []
            for offset in np.outer([8, -8], np.eye(2)[axis]):
                there, travel = scene.drag(index, offset / 2, offset)
                assert scene.in_domain(there)
                changed = {one for one in there if there[one] != scene.values[one]}
                assert changed <= set(handle["moves"])
                reached |= changed & {own}
                misses.append(np.abs(travel - offset)[axes].max())
                back, _ = scene.drag(index, -travel, values=there, resume=True)
                restored = scene.heights(back) - scene.heights(scene.values)
                assert np.abs(restored).max() < 1e-5 * scene.span
            assert min(misses) < 0.5, handle["label"]  # A limit may stop it one way, but not both.
    assert reached == set(nl.models[name].parameters)
