"""Every handle of every model, named and typed, on linear and log axes, zoomed and not."""

import numpy as np
import pytest

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate
from tests.browser_maths import HEIGHT, WIDTH
from tests.library.scenes import CURVES, Scene, grid

#: In pixels.
PATH = np.array([2, 12, 30])


def scenes(name, typed):
    model = nl.models[name]
    (low, high), values = model.x_range, model.example_values
    formula = model.formula if typed else f"{name}(x)"
    xs = grid(model.x_range, model.x_scale)
    views = {
        "whole": (model.x_range, model.x_scale, "linear"),
        "zoomed": ((xs[2], xs[13]), model.x_scale, "linear"),
    }
    if high > 0:
        other = (max(low, high / 200), high)
        is_positive = (model(grid(other), **values) > 0).all()
        scale = "linear" if model.x_scale == "log" else "log"
        views["other axes"] = (other, scale, "log" if is_positive else "linear")
    for view, (x_range, x_scale, y_scale) in views.items():
        heights = model(grid(x_range, x_scale), **values)
        if np.ptp(heights) > 1e-6 * np.abs(heights).max():
            held = tuple(model.constants)
            yield view, Scene(formula, values, x_range, x_scale, y_scale, held=held)


def drawn(scene, values):
    """Points along the curve, in pixels. What leaves the chart is held at its edge."""
    x = grid(scene.x[[0, -1]], scene.view["x_scale"], 600)
    with np.errstate(all="ignore"):
        across, down = scene.spots(x, evaluate(scene.curve.tree, {"x": x}, values) + 0 * x)
    down = np.nan_to_num(down, nan=HEIGHT).clip(0, HEIGHT)
    along = np.append(0, np.hypot(np.diff(across), np.diff(down)).cumsum())
    even = np.linspace(0, along[-1], int(along[-1] / 8))
    points = np.interp(even, along, across) + 1j * np.interp(even, along, down)
    # With the chart's sides, so that a steep part may leave by one without a jump.
    return np.append(points, np.add.outer(across[[0, -1]], 1j * np.linspace(0, HEIGHT, 30)))


def apart(one, other):
    """The Hausdorff distance."""
    distances = np.abs(one[:, None] - other)
    return max(distances.min(axis=0).max(), distances.min(axis=1).max())


def faults(scene, index, way):
    spot = scene.spots(*scene.positions()[index, :2])
    offsets = np.outer(PATH, way)
    offsets = offsets[(np.abs(spot + offsets - [WIDTH / 2, HEIGHT / 2]) < [300, 200]).all(axis=1)]
    if not len(offsets):
        return
    moves = scene.gesture(index, offsets)
    first = before = drawn(scene, scene.values)
    for offset, moved in zip(offsets, moves, strict=True):
        miss = abs(np.dot(np.array(moved["travel"], float) - offset, way))
        if not (miss < 1.01 or moved["limit"]):
            yield f"is {miss:.1f} px from the pointer, and names no limit"
        if not scene.in_domain(moved["values"]):
            yield "leaves the domain"
    for step, moved in zip(np.diff(PATH, prepend=0), moves, strict=False):
        # At a limit, such as a width of zero, the curve may become too thin to draw.
        if not moved["limit"]:
            before, last = drawn(scene, moved["values"]), before
            if apart(before, last) > 12 * step + 5:
                yield f"moves the curve by {apart(before, last):.0f} px in {step} px"
    there = moves[-1]
    back, _ = scene.drag(
        index, -np.array(there["travel"], float), values=there["values"], resume=True
    )
    if apart(first, drawn(scene, back)) > 0.1:
        yield "does not restore the curve when taken back"


@pytest.mark.parametrize("typed", [False, True], ids=["named", "typed"])
@pytest.mark.parametrize("name", CURVES)
def test_a_handle_follows_the_pointer_gently_and_comes_back(name, typed):
    found = [
        f"{view}: {handle['name']} dragged {way} {fault}"
        for view, scene in scenes(name, typed)
        for index, handle in enumerate(scene.handles)
        for axis in handle["along"]
        for way in np.outer([1, -1], [axis == "x", axis == "y"])
        for fault in faults(scene, index, way)
    ]
    assert not found, "\n".join(found)
