"""Several responses in the widget: their colours and panels, handles, tabs and saved state."""

import numpy as np
import pandas as pd
import pytest

import nlwidgets as nl
from nlwidgets.workbench.drawing import draw
from tests.export.runners import run_fits
from tests.inference.test_responses import BOTH, simulated
from tests.widget.pages import ask, drawn, page_of, send, text_of, type_in

DATA = simulated(units=2, spread=0).reset_index(drop=True)
FAR = DATA.assign(b=DATA["b"] * 1e9)
CHAIN = "A' = -k*A; B' = k*A - m*B; C' = m*B; A(0) = A0; B(0) = 0; C(0) = 0; a ~ A; c ~ C"


def fitter(data=DATA, model=BOTH, **keywords):
    return nl.CurveFitter(data, x="t", model=model, **keywords)


def chain():
    rng, t = np.random.default_rng(0), np.arange(1.0, 21)
    a, b = 10 * np.exp(-0.4 * t), 16 * (np.exp(-0.15 * t) - np.exp(-0.4 * t))
    data = {"t": t, "a": rng.normal(a, 0.1), "c": rng.normal(10 - a - b, 0.1)}
    return fitter(pd.DataFrame(data), CHAIN)


def hands(widget):
    scene = page_of(widget).scene
    return [one["description"] for one in (scene, *scene["further"])]


@pytest.mark.parametrize(
    "options",
    [
        {"variance": nl.Constant(), "loss": "huber"},
        {"variance": nl.Power(by="response"), "by": {"k": "g"}},
        {"random": nl.Random(["A"], by="unit"), "sd": "t"},
    ],
)
def test_every_tab_works_and_the_fit_is_that_of_code(options):
    widget = fitter(DATA if "loss" in options else FAR, **options)
    fit = widget.fit()
    assert fit.params.tolist() == pytest.approx(
        nl.fit(BOTH, widget.data, **options).params.tolist(), 1e-4
    )
    for field, value in {"band": "prediction", "smoother": True, "rivals": True}.items():
        send(widget, "set_view", field=field, value=value)
    for tab in ("models", "groups", "start", "summary", "residuals", "compare", "predict", "code"):
        assert "went wrong" not in ask(widget, tab=tab, at_x="2", at_y="3")
    assert widget.bench.notice is None
    assert run_fits(fit.to_code(embed_data=True)).fit.params.tolist() == pytest.approx(
        fit.params.tolist(), 1e-5
    )
    again = nl.CurveFitter(widget.data, state=widget.state)
    again.bench.jobs.wait()
    assert drawn(again.children[0]) == drawn(widget.children[0])


def test_like_scales_share_a_panel_and_unlike_ones_do_not():
    near, far = fitter(), fitter(FAR)
    assert not page_of(near).scene["panels"]
    assert [key["text"] for key in page_of(near).scene["legend"]] == ["a", "b"]
    assert (
        "a and b against" in text_of(page_of(near).toolbar) and "20 rows" in page_of(near).toolbar
    )
    far.fit()
    far.bench.jobs.wait()
    drawing, panels = draw(far.bench), page_of(far).scene["panels"]
    assert [panel["name"] for panel in panels] == ["a", "b"]
    for at, (line, band) in enumerate(zip(drawing.lines, drawing.bands, strict=True)):
        low, high = panels[at]["span"]
        dots = drawing.places(np.flatnonzero(drawing.points.which == at))[1]
        for places in (dots, line.y, band.y):
            assert low <= np.nanmin(places) < np.nanmax(places) <= high
        assert np.ptp(dots) > (high - low) / 2 and line.color == at
    send(near, "set_view", field="panels", value=True)
    assert len(page_of(near).scene["panels"]) == 2


def test_each_parameter_has_one_handle_on_a_curve_that_it_moves():
    first, second = (sorted(h["name"] for h in one["handles"]) for one in hands(fitter(FAR)))
    assert "A" in first and "B" in second and sorted(first + second) == ["A", "B", "k"]
    library = hands(fitter(model="a ~ exponential_decay(t); b ~ michaelis_menten(t)"))
    assert [one["free"] for one in library] == [["y0", "k"], ["vmax", "km"]]


def test_a_pull_moves_only_its_own_curves_parameters():
    widget = chain()
    widget.bench.jobs.wait()
    before, (first, second) = widget.start, hands(widget)
    assert sorted(first["free"]) == ["A0", "k"] and second["free"] == ["m"]
    send(widget, "pull", values=before, stages=[[[1, 10, 5]]], anchors={"m": [1, 1, 0]}, response=1)
    after, curves = widget.start, widget.bench.source.curves(widget.bench.state)
    at = {"t": np.array([10.0]), **widget.bench.source.points(widget.bench.state).on(1)}
    assert curves.heights(after, at, np.zeros(1, int))[0] == pytest.approx(5, abs=1e-3)
    assert (after["k"], after["A0"]) == (before["k"], before["A0"])


def test_states_that_are_not_measured_are_drawn_on_request():
    widget = chain()
    fit = widget.fit()
    assert "other states" in page_of(widget).side
    send(widget, "set_view", field="states", value=True)
    drawing = draw(widget.bench)
    (line,) = (line for line in drawing.lines if line.kind == "state")
    assert [panel["name"] for panel in page_of(widget).scene["panels"]] == ["a, c", "B"]
    (k, m, size), t = fit.params[["k", "m", "A0"]], drawing.grid[100]
    height = size * k / (k - m) * (np.exp(-m * t) - np.exp(-k * t))
    assert line.y[100] == pytest.approx(drawing.y.placed(height, 2), abs=1e-5)


def test_a_sketch_is_of_one_response():
    widget, t = fitter(FAR), np.linspace(1, 10, 20)
    send(
        widget,
        "sketch",
        points=np.column_stack([t, 3e9 * (1 - np.exp(-0.5 * t))]).tolist(),
        response=1,
    )
    assert [widget.start[name] for name in "Bk"] == pytest.approx([3e9, 0.5], rel=0.02)


def test_typing_choosing_and_undoing():
    widget = nl.CurveFitter(DATA, x="t", y="a", model="A*exp(-k*x)")
    send(widget, "set_model", value="A*exp(-k*t)\nlog(b) ~ log(B*(1 - exp(-k*t)))")
    assert widget.fit().sigmas.index.tolist() == ["a", "log(b)"]
    send(widget, "move", values={"k": 0.5})
    send(widget, "set_model", value="A*exp(-k*t)\nlog(b) ~ log(B*(1 - exp(-m*t)))")
    assert widget.start["m"] == pytest.approx(0.5, rel=1e-3)
    send(widget, "set_model", value=BOTH)
    own = widget.fit()
    ask(widget, tab="groups")
    type_in(widget, "Variance", "pooled")
    assert widget.fit().spec.variance == nl.Constant()
    send(widget, "undo")
    send(widget, "undo")
    assert widget.bench.state.draft.errors.variance == "constant"
    send(widget, "set_column", axis="y", value="b")
    assert widget.fit().loglik == pytest.approx(own.loglik)
    send(widget, "toggle_rows", rows=[0])
    assert widget.result.n == own.n - 2
    for text, why in {"c\nb ~ d*x": "two lines", "c*x\nnone ~ d*x": "`none`"}.items():
        send(widget, "set_model", value=text)
        assert why in widget.bench.notice.text


def test_the_predict_tab_names_the_response():
    widget = fitter()
    fit = widget.fit()
    text = ask(widget, tab="predict", at_x="2", at_y="2", response="b")
    assert "a, 2" in text and "b, 2" in text
    assert f"{fit.inverse(2, response='b')['estimate'].iloc[0]:.3f}" in text
